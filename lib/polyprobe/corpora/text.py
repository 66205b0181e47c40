"""Running text, a line at a time, in memory that does not grow with the corpus."""

import csv
import gzip
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import fsspec
import pyarrow.parquet
import regex

from polyprobe import sources
from polyprobe.errors import InputError
from polyprobe.sheets import tidy, wrong_encoding

MAX_LINE = 1_000_000  # characters
HELD_OUT = 20  # one distinct line in so many is for validation, until there are enough
NOT_TEXT = {".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".conllu", ".xml", ".html", ".docx", ".pdf"}
SENTENCE_END = regex.compile(r"(?<=\w{3}[.!?])\s+(?!\p{Ll})")


def stream_lines(reference: str, encoding: str | None = None) -> Iterator[str]:
    """The lines of a text file, of Parquet documents, or of a Hugging Face data set."""
    lines = (tidy(line) for text in _documents(reference, encoding) for line in text.split("\n"))
    if not (first := next(filter(None, lines), None)):
        raise InputError(f"{reference} holds no text. Fill it, or take it out of the profile.")
    yield first
    yield from filter(None, lines)


def split_corpus(
    lines: Iterable[str], folder: Path, max_lines: int, validation_lines: int
) -> dict[str, int]:
    """Write train.txt and validation.txt, which share no line, and count what went into them."""
    held_out: dict[str, None] = {}
    counts = {"lines": 0, "characters": 0}
    with (folder / "train.txt").open("w", encoding="utf-8") as train:
        for line in islice(lines, max_lines):
            # By content, so that every copy of a repeated line goes the same way.
            eligible = zlib.crc32(line.encode()) % HELD_OUT == 0
            if eligible and (len(held_out) < validation_lines or line in held_out):
                held_out[line] = None
            else:
                train.write(line + "\n")
                counts["lines"] += 1
                counts["characters"] += len(line)
    if not held_out or counts["lines"] < 100:
        raise InputError(
            f"The text has only {counts['lines']} lines to train on and {len(held_out)} to "
            "validate on. Give a few hundred different lines or more, one sentence on each."
        )
    (folder / "validation.txt").write_text("\n".join(held_out) + "\n", encoding="utf-8")
    return counts | {"validation_lines": len(held_out)}


def _documents(reference: str, encoding: str | None) -> Iterator[str]:
    if reference.startswith(sources.HUB):
        shards = fsspec.open_files(sources.pin_revision(reference))
        if not shards:
            raise InputError(f"{reference} matches no file. Check the path on the hub.")
        for shard in shards:
            with shard as file:
                yield from _parquet(reference, file)
        return
    for path in sources.locate(reference):
        if reference.startswith("source:hplt/"):
            yield from _hplt(path)
        elif path.suffix.lower() == ".parquet":
            with path.open("rb") as file:
                yield from _parquet(reference, file)
        elif (kind := Path(path.name.lower().removesuffix(".gz")).suffix) in NOT_TEXT:
            raise InputError(
                f"{path}: a {kind} file is not running text. Save the sentences alone, one on "
                "each line, as .txt."
            )
        else:
            yield from _plain(path, encoding)


def _plain(path: Path, encoding: str | None) -> Iterator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    # Undecodable bytes come through as surrogates, so that the error can name their row.
    with opener(path, "rt", encoding=encoding or "utf-8", errors="surrogateescape") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 2), ""), 1):
            if regex.search(r"[\udc80-\udcff\0]", line):
                raise wrong_encoding(path, number, encoding)
            if len(line.rstrip("\n")) > MAX_LINE:
                raise InputError(
                    f"{path}, row {number}: over {MAX_LINE:,} characters in a line. "
                    "Write one sentence or paragraph on each."
                )
            yield line.removeprefix("\ufeff")


def _parquet(reference: str, file: IO[bytes]) -> Iterator[str]:
    try:
        table = pyarrow.parquet.ParquetFile(file)
    except ValueError as error:
        raise InputError(f"{reference} is not a whole Parquet file. Save it again.") from error
    if "text" not in table.schema_arrow.names:
        raise InputError(f"{reference} has no column `text`. Rename the one with the documents.")
    for batch in table.iter_batches(batch_size=1000, columns=["text"]):
        yield from filter(None, batch.column(0).to_pylist())


def _hplt(path: Path) -> Iterator[str]:
    """HPLT's inspected samples: excerpts of web pages, which we cut into sentences."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.reader(file, delimiter="\t")
        column = next(rows).index("text_show")
        for row in rows:
            if any(flag.strip() not in ("", "0") for flag in row[:2]):  # pornographic or unnatural
                continue
            for line in row[column].split("\n"):
                if line.strip(". "):  # a line of dots joins two excerpts
                    yield from SENTENCE_END.split(line)

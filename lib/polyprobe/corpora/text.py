"""Running text, a line at a time, in memory that does not grow with the corpus."""

import bz2
import csv
import gzip
import lzma
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import fsspec
import regex

from polyprobe import sources
from polyprobe.errors import InputError, refusing_broken
from polyprobe.parquet import stream_texts
from polyprobe.sheets import MAX_LINE, PACKED, check_line, tidy, unknown_charset, wrong_charset

HELD_OUT = 20  # one distinct line in so many is for validation, until there are enough
NOT_TEXT = {".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".conllu", ".xml", ".html", ".docx", ".pdf"}
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
SENTENCE_END = regex.compile(r"(?<=\w{3}[.!?])\s+(?!\p{Ll})")


def stream_lines(reference: str, charset: str | None = None) -> Iterator[str]:
    """The lines of a text file, of Parquet documents, or of a Hugging Face data set."""
    lines = _lines(reference, charset)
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


def _lines(reference: str, charset: str | None) -> Iterator[str]:
    for name, documents in _files(reference, charset):
        for row, text in enumerate(documents, 1):
            for line in text.split("\n"):
                check_line(name, row, line)
                yield tidy(line)


def _files(reference: str, charset: str | None) -> Iterator[tuple[str, Iterator[str]]]:
    """Each file's name, and the text of each of its rows."""
    if reference.startswith(sources.HUB):
        shards = fsspec.open_files(sources.pin_revision(reference))
        if not shards:
            raise InputError(f"{reference} matches no file. Check the path on the hub.")
        for shard in shards:
            with shard as file:
                yield shard.path, stream_texts(shard.path, file)
        return
    for path in sources.locate(reference):
        if reference.startswith("source:hplt/"):
            yield str(path), _hplt(path)
        elif reference.startswith("source:cc100/"):
            yield str(path), _cc100(path)
        elif path.suffix.lower() == ".parquet":
            with path.open("rb") as file:
                yield str(path), stream_texts(str(path), file)
        else:
            yield str(path), _plain(path, charset)


def _plain(path: Path, charset: str | None) -> Iterator[str]:
    suffix = path.suffix.lower()
    kind = Path(path.stem).suffix.lower() if suffix in OPENERS else suffix
    if kind in NOT_TEXT | PACKED:
        raise InputError(
            f"{path}: a {kind} file is not running text. {'Unpack it. ' * (kind in PACKED)}"
            "Save the sentences alone, one on each line, as .txt."
        )
    number, opener = 0, OPENERS.get(suffix, open)
    with refusing_broken(path, f"{suffix} file"):
        try:
            # Undecodable bytes come through as surrogates, so that the error can name their row.
            with opener(path, "rt", encoding=charset or "utf-8", errors="surrogateescape") as file:
                for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 2), ""), 1):
                    if regex.search(r"[\udc80-\udcff]", line):
                        raise wrong_charset(path, number, charset)
                    if "\0" in line:
                        advice = "If it is, delete the NUL character in this row."
                        raise InputError(f"{wrong_charset(path, number, charset)} {advice}")
                    yield line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise wrong_charset(path, number + 1, charset) from error
        except LookupError as error:
            raise unknown_charset(path, charset) from error


def _cc100(path: Path) -> Iterator[str]:
    """Paragraphs of web pages, which we cut into sentences. A few hold NUL characters."""
    with path.open(encoding="utf-8") as file:
        yield from (part for line in file if "\0" not in line for part in SENTENCE_END.split(line))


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

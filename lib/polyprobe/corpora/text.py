"""Running text, a line at a time, in memory that does not grow with the corpus."""

import bz2
import csv
import gzip
import lzma
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

import fsspec
import numpy as np
import regex

from polyprobe.corpora.conllu import read_conllu
from polyprobe.errors import InputError, refusing_broken
from polyprobe.io import sources
from polyprobe.io.files import flush, read_json, write_json
from polyprobe.io.parquet import stream_texts
from polyprobe.io.sheets import MAX_LINE, PACKED, check_line, tidy, unknown_charset, wrong_charset
from polyprobe.io.sources import patiently

BOOKMARK = "bookmark.json"
TRAIN = "train.txt"
HELD_OUT = 20  # one distinct line in so many is for validation, until there are enough
LINES_AT_ONCE = 10_000
PINNED_LINES = 50_000  # no text in data/sources.csv has more
NOT_TEXT = {".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".conllu", ".xml", ".html", ".docx", ".pdf"}
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
SENTENCE_END = regex.compile(r"(?<=\w{3}[.!?])\s+(?!\p{Ll})")
LINE_NUMBER = regex.compile(r"^ *(\d{1,15})[.):]?[\t ]+")
# Letters and digits. A shorter sentence, such as "Thank you.", is inside many lines by chance.
TELLING = 20
IGNORED = regex.compile(r"[^\p{L}\p{M}\p{N}]+")


@dataclass
class Bookmark:
    """How far a corpus has been read and split, so that an interrupted reading can carry on."""

    # The next line to read: of which reference, which of its files, and which document in that.
    source: int = 0
    shard: int = 0
    row: int = 0
    line: int = 0
    # What the lines before it have come to.
    taken: int = 0
    lines: int = 0
    characters: int = 0
    train_bytes: int = 0
    held_out: dict[str, None] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        flush(folder / TRAIN)
        self.train_bytes = (folder / TRAIN).stat().st_size
        write_json(folder / BOOKMARK, vars(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """The saved one if the text that it counts is still there, and else the beginning."""
        with suppress(OSError, ValueError, TypeError):
            saved = cls(**read_json(folder / BOOKMARK))
            if (folder / TRAIN).stat().st_size >= saved.train_bytes:
                return saved
        (folder / BOOKMARK).unlink(missing_ok=True)
        return cls()


def stream_lines(
    reference: str,
    charset: str | None = None,
    place: Bookmark | None = None,
    is_treebank: bool = False,
) -> Iterator[str]:
    """The lines of a text file, of Parquet documents, of a Hugging Face data set or of a treebank.

    They begin at `place`, which moves along with them.
    """
    place = place or Bookmark()
    has_text = bool(place.shard or place.row or place.line)
    for name, documents in (_treebanks if is_treebank else _files)(reference, charset, place):
        for text in documents:
            for line in text.split("\n")[place.line :]:
                check_line(name, place.row + 1, line)
                place.line += 1
                if line := tidy(line):
                    has_text = True
                    yield line
            place.row = place.row + 1
            place.line = 0
        place.shard = place.shard + 1
        place.row = 0
    if not has_text:
        raise InputError(f"{reference} holds no text. Fill it, or take it out of the profile.")


def most_lines(reference: str, limit: int) -> int:
    """No fewer than it has, found without a download. Counting stops past `limit`."""
    if reference.startswith(sources.PINNED):
        return PINNED_LINES
    if reference.startswith(sources.HUB) or reference.lower().endswith((*OPENERS, ".parquet")):
        return limit + 1
    with open(reference, encoding="latin-1") as file:  # which takes any bytes
        return sum(1 for _ in islice(file, limit + 1))


def even_shares(counts: list[int], total: int) -> list[int]:
    """How many lines to take of each file. What a small one lacks, the others make up."""
    shares = [0] * len(counts)
    for done, file in enumerate(np.argsort(counts, kind="stable")):
        shares[file] = min(counts[file], (total - sum(shares)) // (len(counts) - done))
    return shares


def split_corpus(
    lines: Iterable[str],
    folder: Path,
    max_lines: int,
    validation_lines: int,
    place: Bookmark | None = None,
    now_and_then: Callable[[], None] = lambda: None,
) -> dict[str, int]:
    """Write train.txt and validation.txt, which share no line, and count what went into them.

    This carries on from `place`, which is fit to be saved whenever `now_and_then` is called.
    """
    place = place or Bookmark()
    held_out = place.held_out
    with (folder / TRAIN).open("a", encoding="utf-8", newline="") as train:
        train.truncate(place.train_bytes)
        for line in islice(lines, max_lines - place.taken):
            # By content, so that every copy of a repeated line goes the same way.
            eligible = zlib.crc32(line.encode()) % HELD_OUT == 0
            if eligible and (len(held_out) < validation_lines or line in held_out):
                held_out[line] = None
            else:
                train.write(line + "\n")
                place.lines += 1
                place.characters += len(line)
            place.taken += 1
            if place.taken % LINES_AT_ONCE == 0:
                train.flush()
                now_and_then()
    if not held_out or place.lines < 100:
        raise InputError(
            f"The text has only {place.lines} lines to train on and {len(held_out)} to "
            "validate on. Give a few hundred different lines or more, one sentence on each."
        )
    (folder / "validation.txt").write_bytes(("\n".join(held_out) + "\n").encode())
    return {"lines": place.lines, "characters": place.characters, "validation_lines": len(held_out)}


def _files(
    reference: str, charset: str | None, place: Bookmark
) -> Iterator[tuple[str, Iterator[str]]]:
    """Each file's name and the text of each of its rows, from `place` on."""
    if reference.startswith(sources.HUB):
        shards = patiently(fsspec.open_files, reference)(sources.pin_revision(reference))
        if not shards:
            raise InputError(f"{reference} matches no file. Check the path on the hub.")
        for shard in list(shards)[place.shard :]:
            with patiently(shard.fs.open, shard.path)(shard.path) as file:
                file.read = patiently(file.read, shard.path)
                yield shard.path, stream_texts(shard.path, file, place.row)
        return
    for path in sources.locate(reference)[place.shard :]:
        if reference.startswith("source:hplt/"):
            yield str(path), islice(_hplt(path), place.row, None)
        elif reference.startswith("source:cc100/"):
            yield str(path), islice(_cc100(path), place.row, None)
        elif path.suffix.lower() == ".parquet":
            with path.open("rb") as file:
                yield str(path), stream_texts(str(path), file, place.row)
        else:
            lines = islice(_plain(path, charset), place.row, None)
            is_bare = not is_numbered(path, charset)
            yield str(path), lines if is_bare else (LINE_NUMBER.sub("", line) for line in lines)


def _treebanks(
    reference: str, charset: str | None, place: Bookmark
) -> Iterator[tuple[str, Iterator[str]]]:
    """As `_files`, with a row for each sentence."""
    for path in sources.locate(reference)[place.shard :]:
        trees = read_conllu(path, charset)[place.row :]
        yield str(path), (" ".join(tree.words) for tree in trees)


def is_numbered(path: Path, charset: str | None) -> bool:
    """Whether its lines start with a number and a tab, as Leipzig's do, or count up by one."""
    first = islice(filter(str.strip, _plain(path, charset)), 50)
    starts = [LINE_NUMBER.match(line) for line in first]
    numbers = [int(start[1]) for start in starts if start]
    have_tabs = all(start and "\t" in start[0] for start in starts)
    return len(numbers) == len(starts) > 1 and (have_tabs or set(np.diff(numbers)) == {1})


def _plain(path: Path, charset: str | None) -> Iterator[str]:
    suffix = path.suffix.lower()
    kind = Path(path.stem).suffix.lower() if suffix in OPENERS else suffix
    if kind in NOT_TEXT | PACKED:
        unpack = "Unpack it. " if kind in PACKED else ""
        raise InputError(
            f"{path}: a {kind} file is not running text. {unpack}"
            "Save the sentences alone, one on each line, as .txt."
        )
    number = 0
    opener = OPENERS.get(suffix, open)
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


def without_sentences(lines: Iterable[str], sentences: Iterable[str]) -> Iterator[str]:
    """The lines that neither are one of the sentences nor contain one that is long enough to tell.

    Spaces, punctuation and case do not count, so a treebank's words may be joined in any way.
    """
    held_out = set(map(_letters, sentences)) - {""}
    by_opening = defaultdict(list)
    for sentence in held_out:
        if len(sentence) >= TELLING:
            by_opening[sentence[:TELLING]].append(sentence)
    for line in lines:
        letters = _letters(line)
        stretches = {letters[i : i + TELLING] for i in range(len(letters) - TELLING + 1)}
        suspects = (s for opening in by_opening.keys() & stretches for s in by_opening[opening])
        if letters not in held_out and not any(sentence in letters for sentence in suspects):
            yield line


def _letters(text: str) -> str:
    # Turkish pairs I with ı and İ with i, where other languages pair I with i: all four are one.
    folded = unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i")
    return IGNORED.sub("", folded.replace("ı", "i"))

"""Files of minimal pairs: BLiMP, MultiBLiMP, TurBLiMP, CLAMS, BL2MP, or anyone's sheet."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from polyprobe.corpora.tasks import refuse_lookalikes
from polyprobe.delimited import Grid, read_delimited
from polyprobe.errors import InputError
from polyprobe.sheets import Row, read_sheet, read_text, tidy

MAX_CHARACTERS = 10_000  # in a sentence
SENTENCES = {
    "sentence_good": ["sen", "good_sentence", "good", "grammatical", "acceptable"],
    "sentence_bad": ["wrong_sen", "bad_sentence", "bad", "ungrammatical", "unacceptable"],
}
PHENOMENON = {"phenomenon": ["linguistics_term", "type"]}  # as BLiMP and BL2MP call it
# In a folder. The last two cannot be read, but their pairs must not go missing unannounced.
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".parquet", ".xls", ".ods")
# Hidden files, Excel's lock files and the papers that come with a data set.
NOT_DATA = re.compile(r"\.|~\$|(readme|licen[cs]e|citation|requirements)(\.|$)", re.IGNORECASE)


class MinimalPair(NamedTuple):
    good: str
    bad: str
    phenomenon: str


class Located(NamedTuple):
    pair: MinimalPair
    file: Path
    row: int


def read_minimal_pairs(path: Path, charset: str | None = None) -> list[MinimalPair]:
    """The pairs of a file, or of all files in and below a folder, in the order of their names."""
    return [found.pair for found in locate_pairs(path, charset)]


def locate_pairs(path: Path, charset: str | None = None) -> list[Located]:
    found = []
    for file, name in _files(path).items():
        rows = _rows(file, charset)
        refuse_lookalikes({str(file): filter(None, (row.get("phenomenon") for _, row in rows))})
        for number, row in rows:
            good, bad = (_sentence(file, number, column, row[column]) for column in SENTENCES)
            pair = MinimalPair(good, bad, row.get("phenomenon") or name)
            found.append(Located(pair, file, number))
    return found


def _files(path: Path) -> dict[Path, str]:
    """Each file, with the phenomenon of those pairs that name none."""
    if not path.is_dir():
        return {path: tidy(path.stem)}
    files = {}
    for file in sorted(path.rglob("*")):
        below = file.relative_to(path)
        if file.suffix.lower() in SUFFIXES and not any(map(NOT_DATA.match, below.parts)):
            files[file] = tidy(below.with_suffix("").as_posix())
    if not files:
        raise InputError(f"{path} holds no minimal pairs. Add a .csv, .tsv, .xlsx or .jsonl file.")
    return files


def _rows(file: Path, charset: str | None) -> list[tuple[int, Row]]:
    if file.suffix.lower() in (".txt", ".tsv", ".csv"):
        text = read_text(file, charset)
        if start := re.match(r'[\s,;]*"?(?:true|false)"? *([\t,;])', text, re.IGNORECASE):
            return list(_alternating(file, read_delimited(file, text, start[1], any)))
    return read_sheet(file, SENTENCES, PHENOMENON, charset)


def _alternating(file: Path, grid: Grid) -> Iterator[tuple[int, Row]]:
    """CLAMS has no header: a line marked True, then its twin marked False."""
    lines = (line for line in grid if line[1] is None or any(map(str.strip, line[1])))
    for first, second in zip_longest(lines, lines):
        good = _marked(file, "True", *first)
        if second is None:
            raise InputError(f"{file}, row {first[0]}: no twin follows. Add one, marked False.")
        yield first[0], {"sentence_good": good, "sentence_bad": _marked(file, "False", *second)}


def _marked(file: Path, expected: str, number: int, cells: list[str] | None) -> str:
    mark, sentence, *rest = map(tidy, [*(cells or []), "", ""])
    if mark.title() != expected or any(rest):
        raise InputError(
            f"{file}, row {number}: write {expected}, a tab and a sentence, with no stray quote or "
            "further cell. Lines marked True and False take turns."
        )
    return _sentence(file, number, "the sentence", sentence)


def _sentence(file: Path, number: int, name: str, text: str) -> str:
    if not text:
        raise InputError(f"{file}, row {number}: {name} is empty. Fill or delete the row.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"{file}, row {number}: {name} has over {MAX_CHARACTERS:,} characters. Shorten it."
        )
    return text

"""Text with separators, whose quotation marks either enclose cells or are part of them."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from polyprobe.errors import InputError
from polyprobe.io.files import write_text

if TYPE_CHECKING:
    import pandas as pd

FORMULA = r"'*[=+\-@\t\r]"
# These start as formulas do, and are none: a lone sign, a dash, and a number with its punctuation.
HARMLESS = r"[=+@]|-+|[+-]\d+([.,]\d+)*%?[.,;:!?]?"

type Grid = Iterator[tuple[int, list[str] | None]]  # None where the quotes make no sense


def read_delimited(
    path: Path,
    text: str,
    separator: str,
    is_header: Callable[[list[str]], bool],
    quoted: bool | None = None,
) -> Grid:
    """A format that says whether cells are `quoted` also keeps the spaces that start them."""
    stream = io.StringIO(text)
    start = 0
    if quoted is not None:
        yield from _rows(stream, separator, 1, quoted, trim=False)
        return
    for number, cells in _rows(stream, separator, 1):
        yield number, cells
        end = stream.tell()
        if cells and is_header(cells):
            quoted = '"' in text[start:end] or _encloses(path, text[end:], separator, number + 1)
            yield from _rows(stream, separator, number + 1, quoted)
            return
        start = end


def _rows(
    stream: io.StringIO, separator: str, first: int, quoted: bool = True, trim: bool = True
) -> Grid:
    reader = csv.reader(
        stream,
        delimiter=separator,
        skipinitialspace=trim,
        strict=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    for number in count(first):
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            yield number, None
            continue
        # A stray quote that a later one happens to close swallows rows, separators and all.
        swallowed = any("\n" in c and c.count(separator) >= max(len(cells) - 1, 1) for c in cells)
        yield number, None if swallowed else cells


def _encloses(path: Path, body: str, separator: str, first_row: int) -> bool:
    """Whether quotation marks enclose cells, as they do in a CSV but only in some TSVs.

    A program that encloses cells does so wherever one holds a quotation mark, and doubles that.
    """
    if '"' not in body:
        return True
    inside = rf"[^{separator}\n]"
    cell = rf'(?<!{inside}) *+(?:"((?:[^"]++|"")*+)"(?!{inside})|[^{separator}\n"]++"{inside}*)'
    cells = list(re.finditer(cell, body))
    enclosed = [match for match in cells if match[1]]
    bare = any(match[1] is None for match in cells)
    if separator == "\t":
        # A tab and a line break together are two rows that each have a stray mark.
        if not any('""' in m[1] or ("\t" in m[1]) != ("\n" in m[1]) for m in enclosed):
            if bare:
                return False
            if len(enclosed) >= len(re.findall(r"\S.*", body)):  # in every row, by habit
                return True
        elif not bare:
            return True
    elif not bare:
        return True
    # Excel encloses every cell with a comma, whatever the separator.
    enclosed_commas = sum(match[1].count(",") for match in enclosed)
    commas = "," if enclosed_commas == body.count(",") else ""
    if needless := next(
        (m for m in enclosed if not set(m[1]) & {*f'"\n{separator}{commas}'}), None
    ):
        breaks = sum(m[1].count("\n") for m in enclosed if m.start() < needless.start())
        row = first_row + body.count("\n", 0, needless.start()) - breaks
        raise InputError(
            f"{path}, row {row}: the quotation marks around {needless[1][:60]!r} could be part of "
            'the text, or only enclose the cell. Delete them, write """…""" to keep them, or '
            "save the sheet as .xlsx."
        )
    return True


def keep_as_text(cell: str) -> str:
    """For writing: a spreadsheet would run "=…" as a formula, but not with an apostrophe first."""
    is_formula = re.match(FORMULA, cell) and not re.fullmatch(HARMLESS, cell)
    return f"'{cell}" if is_formula else cell


def write_csv(frame: "pd.DataFrame", path: Path) -> None:
    write_text(path, as_csv(frame))


def as_csv(frame: "pd.DataFrame", header: bool = True, float_format: str | None = None) -> str:
    """No cell and no column's name is one that a spreadsheet would run as a formula."""
    safe = frame.rename(columns=lambda name: keep_as_text(str(name)))
    for name in safe.select_dtypes(["object", "string", "category"]):
        texts = {value for value in safe[name].to_numpy() if isinstance(value, str)}
        if risky := {text: keep_as_text(text) for text in texts if keep_as_text(text) != text}:
            safe[name] = safe[name].astype(object).replace(risky)
    return safe.to_csv(index=False, header=header, float_format=float_format, lineterminator="\n")

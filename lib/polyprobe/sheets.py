"""Tables as people save them: .csv, .tsv, .xlsx, .jsonl and .parquet, read as text."""

import csv
import io
import json
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any

from polyprobe.errors import InputError, first_line

MAX_BYTES = 200 * 2**20
HEADER_WITHIN = 30  # rows that a title and notes may take up above the header
FORMULA = r"'*[=+\-@\t\r]"

type Row = dict[str, str]
type Columns = Mapping[str, Sequence[str]]  # our name for a column -> the headers that mean it
type Grid = Iterator[tuple[int, list[str] | None]]  # None where the quotes make no sense


def check_file(path: Path, max_bytes: int = MAX_BYTES) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path} is over the limit of {max_bytes // 2**20} MB. Split the file.")


def read_text(path: Path, encoding: str | None = None) -> str:
    check_file(path)
    try:
        text = path.read_text(encoding=encoding or "utf-8")
    except UnicodeError as error:
        row = path.read_bytes().count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise wrong_encoding(path, row, encoding) from error
    except LookupError as error:
        raise InputError(f"{path}: unknown encoding {encoding!r}. Try utf-8 or cp1252.") from error
    return text.removeprefix("\ufeff")


def wrong_encoding(path: Path, row: int, encoding: str | None) -> InputError:
    return InputError(
        f"{path}, row {row}: this is not {encoding or 'UTF-8'} text. Save the file as UTF-8, or "
        "name its encoding, such as encoding='cp1252' or 'utf-16' (`encoding:` in a profile, "
        "--encoding on the command line)."
    )


def read_records(path: Path, encoding: str | None = None) -> list[tuple[int, dict[str, Any]]]:
    """The numbered records of a .jsonl or .parquet file."""
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet

        check_file(path)
        try:
            return list(enumerate(pyarrow.parquet.read_table(path).to_pylist(), 1))
        except (ValueError, OSError) as error:
            raise InputError(f"{path} is not a whole Parquet file. Save it again.") from error
    records = []
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        if line.strip():
            try:
                records.append((number, dict(json.loads(line))))
            except (ValueError, TypeError) as error:
                raise InputError(f"{path}, row {number}: write one JSON object a line.") from error
    return records


def read_sheet(
    path: Path, required: Columns, optional: Columns | None = None, encoding: str | None = None
) -> list[tuple[int, Row]]:
    """Each row below the header, with the number that a spreadsheet shows beside it."""
    nearest: list[str] = list(required)
    for grid in _readings(path, encoding):
        for number, cells in islice(grid, HEADER_WITHIN):
            if cells is None:
                continue
            places = _find_columns({**required, **(optional or {})}, cells)
            missing = [name for name in required if name not in places]
            if not missing:
                return _rows_below(path, number, cells, places, grid)
            nearest = min(nearest, missing, key=len)
    raise InputError(
        f"{path}: the header has no column {', '.join(nearest)}. One of the first "
        f"{HEADER_WITHIN} rows must name the columns {', '.join(required)}."
    )


def tidy(cell: object) -> str:
    """One spelling for text that looks the same: composed accents and single plain spaces."""
    return "" if cell is None else " ".join(unicodedata.normalize("NFC", str(cell)).split())


def keep_as_text(cell: str) -> str:
    """For writing: a spreadsheet would run "=…" as a formula, but not with an apostrophe first."""
    return f"'{cell}" if re.match(FORMULA, cell) else cell


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def _find_columns(columns: Columns, cells: list[str]) -> dict[str, list[int]]:
    places = {}
    for name, others in columns.items():
        # A header spelt exactly wins over a lookalike: SAW-C has both Sentence_1 and sentence1.
        for header in (name, *others):
            exact = [i for i, cell in enumerate(cells) if cell.strip().casefold() == header]
            alike = [i for i, cell in enumerate(cells) if _plain(cell) == _plain(header)]
            if found := exact or alike:
                places[name] = found
                break
    return places


def _rows_below(
    path: Path, header_row: int, header: list[str], places: dict[str, list[int]], grid: Grid
) -> list[tuple[int, Row]]:
    for name, found in places.items():
        if len(found) > 1:
            raise InputError(f"{path}, row {header_row}: two columns are {name}. Rename one.")
    width = max(i for i, cell in enumerate(header) if cell.strip()) + 1
    rows = []
    for number, cells in grid:
        if cells is None:
            raise InputError(
                f"{path}, row {number}: a quote starts a cell but does not end it, or the cell is "
                "far too long. Correct the cell, or save the sheet as .xlsx or .csv."
            )
        if not any(cell.strip() for cell in cells) or cells == header:
            continue
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{path}, row {number}: more cells than the header has names. Put quotes around "
                "a cell that holds the separator, or give every column a name."
            )
        cells = cells + [""] * (width - len(cells))
        rows.append((number, {name: tidy(cells[i]) for name, (i,) in places.items()}))
    if not rows:
        raise InputError(f"{path}: there are no rows below the header. Add some.")
    return rows


def _readings(path: Path, encoding: str | None) -> Iterator[Grid]:
    """The grids that a file may stand for: one for each worksheet, or for each separator."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        yield from _worksheets(path)
    elif suffix in (".jsonl", ".parquet"):
        records = read_records(path, encoding)
        names = list(dict.fromkeys(name for _, record in records for name in record))
        body = [(number, [tidy(record.get(name)) for name in names]) for number, record in records]
        yield iter([(0, names), *body])
    elif suffix in (".csv", ".tsv", ".txt"):
        text = read_text(path, encoding)
        for separator in ",;\t|":
            yield _delimited(text, separator)
    else:
        raise InputError(f"{path}: cannot read this kind of file. Save it as .csv, .tsv or .xlsx.")


def _delimited(text: str, separator: str) -> Grid:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    for number in count(1):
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


def _worksheets(path: Path) -> Iterable[Grid]:
    import openpyxl

    check_file(path)
    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, OSError) as error:
        raise InputError(
            f"{path} is not a whole workbook ({first_line(error)}). Save it again as .xlsx."
        ) from error
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs record a wrong size, which would hide rows
        yield enumerate(([tidy(cell) for cell in row] for row in sheet.values), 1)

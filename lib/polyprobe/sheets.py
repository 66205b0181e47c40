"""Tables as people save them: .csv, .tsv, .xlsx, .jsonl and .parquet, read as text."""

import csv
import io
import json
import os
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import regex

from polyprobe.delimited import Grid, read_delimited
from polyprobe.errors import InputError, NoHeader, first_line, refusing_broken

MAX_BYTES = 200 * 2**20
MAX_CELL = csv.field_size_limit()  # characters
MAX_LINE = 1_000_000  # characters
HEADER_WITHIN = 30  # rows that a title and notes may take up above the header
FORMULA = r"'*[=+\-@\t\r]"
PACKED = {".gz", ".bz2", ".xz", ".zip", ".zst", ".7z", ".rar", ".tar", ".tgz"}
NESTED = "\0nested"  # stands for a record's list, object or bytes, which are no text

type Row = dict[str, str]
type Columns = Mapping[str, Sequence[str]]  # our name for a column -> the headers that mean it


def check_file(path: Path, max_bytes: int = MAX_BYTES) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: you may not read this file. Check its permissions.")
    if path.suffix.lower() in PACKED:
        raise InputError(
            f"{path} is compressed or an archive. Unpack it, and name the file inside."
        )
    check_size(path, path.stat().st_size, max_bytes)


def check_size(path: Path | str, size: int, max_bytes: int, state: str = "") -> None:
    if size > max_bytes:
        raise InputError(
            f"{path} is over the limit of {max_bytes // 2**20} MB{state}. Split the file, or "
            "delete the columns and sheets that are not needed."
        )


def read_text(path: Path, charset: str | None = None) -> str:
    check_file(path)
    try:
        text = path.read_text(encoding=charset or "utf-8")
    except UnicodeError as error:
        row = path.read_bytes().count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise wrong_charset(path, row, charset) from error
    except LookupError as error:
        raise unknown_charset(path, charset) from error
    return text.removeprefix("\ufeff")


def wrong_charset(path: Path, row: int, charset: str | None) -> InputError:
    return InputError(
        f"{path}, row {row}: this is not {charset or 'UTF-8'} text. Save the file as UTF-8, or "
        "name its encoding, such as encoding='cp1252' or 'utf-16' (`encoding:` in a profile, "
        "--encoding on the command line)."
    )


def unknown_charset(path: Path, charset: str | None) -> InputError:
    return InputError(f"{path}: unknown encoding {charset!r}. Try utf-8 or cp1252.")


def check_line(path: Path | str, row: int, line: str) -> None:
    if len(line) > MAX_LINE:
        raise InputError(
            f"{path}, row {row}: over {MAX_LINE:,} characters in a line. "
            "Write one sentence or paragraph on each."
        )


def read_records(
    path: Path, charset: str | None = None, max_bytes: int = MAX_BYTES
) -> list[tuple[int, dict[str, Any]]]:
    """The numbered records of a .jsonl or .parquet file."""
    check_file(path, max_bytes)
    if path.suffix.lower() == ".parquet":
        from polyprobe.parquet import read_rows

        return list(enumerate(read_rows(path, max_bytes), 1))
    records = []
    for number, line in enumerate(read_text(path, charset).split("\n"), 1):
        if line.strip():
            check_line(path, number, line)
            try:
                record = {**json.loads(line)}
                json.dumps(record, ensure_ascii=False).encode()  # JSON can spell half a character
            except (ValueError, TypeError, RecursionError) as error:
                cause = getattr(error, "msg", None) or first_line(error)
                raise InputError(
                    f"{path}, row {number}: write one JSON object a line ({cause})."
                ) from error
            records.append((number, record))
    return records


def read_sheet(
    path: Path,
    required: Columns,
    optional: Columns | None = None,
    charset: str | None = None,
    max_bytes: int = MAX_BYTES,
    *,
    others: bool = False,
    quoted: bool | None = None,
) -> list[tuple[int, Row]]:
    """Each row below the header, with the number that a spreadsheet shows beside it.

    `others` keeps the remaining columns too. Where offsets count a cell's characters, say whether
    cells are `quoted`: they are then left as written.
    """

    def is_header(cells: list[str]) -> bool:
        return len(_find_columns(required, cells)) == len(required)

    check_file(path, max_bytes)
    nearest: list[str] = list(required)
    for grid in _readings(path, charset, max_bytes, is_header, quoted):
        for number, cells in islice(grid, HEADER_WITHIN):
            if cells is None:
                continue
            places = _find_columns({**required, **(optional or {})}, cells)
            missing = [name for name in required if name not in places]
            if not missing:
                rest = _other_columns(cells, places) if others else {}
                clean = tidy if quoted is None else str
                return _rows_below(path, number, cells, places, rest, grid, max_bytes, clean)
            nearest = min(nearest, missing, key=len)
    raise NoHeader(
        f"{path}: the header has no column {', '.join(nearest)}. One of the first "
        f"{HEADER_WITHIN} rows must name the columns {', '.join(required)}."
    )


def tidy(cell: object) -> str:
    """One spelling for text that looks the same: composed accents and single plain spaces."""
    return "" if cell is None else " ".join(unicodedata.normalize("NFC", str(cell)).split())


def visible(text: str) -> str:
    """For comparing names: without control characters, soft hyphens and zero-width marks."""
    return regex.sub(r"[\p{Cc}\p{Cf}]", "", text)


def keep_as_text(cell: str) -> str:
    """For writing: a spreadsheet would run "=…" as a formula, but not with an apostrophe first."""
    return f"'{cell}" if re.match(FORMULA, cell) else cell


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def _find_columns(columns: Columns, cells: list[str]) -> dict[str, list[int]]:
    cells = [cell[:1000] for cell in cells]  # no header is longer, and a cell can be huge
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


def _other_columns(header: list[str], places: dict[str, list[int]]) -> dict[str, int]:
    """The named columns that were not asked for. A name that is taken gains its column's number."""
    taken, others = {i for found in places.values() for i in found}, {}
    for i, cell in enumerate(header):
        if i not in taken and (name := tidy(cell[:1000])):
            others[f"{name} ({i + 1})" if name in others or name in places else name] = i
    return others


def _rows_below(
    path: Path,
    header_row: int,
    header: list[str],
    places: dict[str, list[int]],
    others: dict[str, int],
    grid: Grid,
    max_bytes: int,
    clean: Callable[[str], str],
) -> list[tuple[int, Row]]:
    for name, found in places.items():
        if len(found) > 1:
            raise InputError(f"{path}, row {header_row}: two columns are {name}. Rename one.")
    width = max(i for i, cell in enumerate(header) if cell.strip()) + 1
    kept, rows, size = {name: i for name, (i,) in places.items()} | others, [], 0
    for number, cells in grid:
        if cells is None:
            raise InputError(
                f"{path}, row {number}: a quote starts a cell but does not end it, or the cell is "
                "far too long. Correct the cell, or save the sheet as .xlsx or .csv."
            )
        # A workbook stores a text once, however many cells repeat it, and no empty cell at all.
        size += max(len(cells), 1) + sum(len(cells[i]) for i in kept.values() if i < len(cells))
        check_size(path, size, max_bytes, " once unpacked")
        if not any(cell.strip() for cell in cells) or cells == header:
            continue
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{path}, row {number}: more cells than the header has names. Put quotes around "
                "a cell that holds the separator, or give every column a name."
            )
        cells = cells + [""] * (width - len(cells))
        for name, (i,) in places.items():
            if cells[i] == NESTED or len(cells[i]) > MAX_CELL:
                raise InputError(
                    f"{path}, row {number}: {name} must be one text or number, of {MAX_CELL:,} "
                    "characters at most. Correct the cell."
                )
        row = {name: "" if cells[i] == NESTED else clean(cells[i]) for name, i in kept.items()}
        rows.append((number, row))
    if not rows:
        raise InputError(f"{path}: there are no rows below the header. Add some.")
    return rows


def _readings(
    path: Path,
    charset: str | None,
    max_bytes: int,
    is_header: Callable[[list[str]], bool],
    quoted: bool | None,
) -> Iterator[Grid]:
    """The grids that a file may stand for: one for each worksheet, or for each separator."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        yield from _worksheets(path, max_bytes)
    elif suffix in (".jsonl", ".parquet"):
        records = read_records(path, charset, max_bytes)
        names = list(dict.fromkeys(name for _, record in records for name in record))
        body = ((number, [_text(row.get(name)) for name in names]) for number, row in records)
        yield chain([(0, names)], body)
    elif suffix in (".csv", ".tsv", ".txt"):
        text = read_text(path, charset)
        for separator in ",;\t|":
            yield read_delimited(path, text, separator, is_header, quoted)
    else:
        raise InputError(f"{path}: cannot read this kind of file. Save it as .csv, .tsv or .xlsx.")


def _text(cell: object) -> str:
    if isinstance(cell, list | dict | bytes):
        return NESTED
    return "" if cell is None or cell != cell else str(cell)  # pandas writes NaN for an empty cell


def _worksheets(path: Path, max_bytes: int) -> Iterable[Grid]:
    import openpyxl

    with refusing_broken(path, "workbook"):
        file = io.BytesIO(path.read_bytes())
        size = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
        check_size(path, size, max_bytes, " once unpacked")  # zipfile stops at the stated size
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
    return (_worksheet(path, sheet) for sheet in sheets)


def _worksheet(path: Path, sheet: Any) -> Grid:
    with refusing_broken(path, "workbook"):  # the sheet is parsed as its rows are asked for
        sheet.reset_dimensions()  # some programs record a wrong size, which would hide rows
        for number, row in enumerate(sheet.values, 1):
            yield number, [_unescaped(_text(cell)) for cell in row]


def _unescaped(cell: str) -> str:
    """A workbook writes the characters that XML cannot hold as _x000D_, a carriage return."""
    if "_x" not in cell:
        return cell
    return re.sub(r"_x(00[0-9A-Fa-f]{2})_", lambda code: chr(int(code[1], 16)), cell)

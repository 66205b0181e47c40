"""Tables as people save them: .csv, .tsv, .xlsx, .json, .jsonl and .parquet, read as text."""

import csv
import difflib
import io
import json
import os
import re
import sys
import unicodedata
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import regex

from polyprobe.errors import InputError, NoHeader, first_line, refusing_broken, require_one_of
from polyprobe.io.delimited import Grid, read_delimited
from polyprobe.io.files import check_size

MAX_BYTES = 200 * 2**20
MAX_CELL = csv.field_size_limit()  # characters
MAX_LINE = 1_000_000  # characters
HEADER_WITHIN = 30  # rows that a title and notes may take up above the header
PACKED = {".gz", ".bz2", ".xz", ".zip", ".zst", ".7z", ".rar", ".tar", ".tgz"}
RECORDS = (".json", ".jsonl", ".parquet")
# How R, pandas, SPSS and Excel write a missing number, in lower case.
MISSING = {"", "-", ".", "na", "n/a", "nan", "null", "#n/a", "#div/0!", "#num!", "#value!"}
NESTED = "\0nested"  # stands for a record's list, object or bytes, which are no text

type Row = dict[str, str]
type Columns = Mapping[str, Sequence[str]]  # our name for a column -> the headers that mean it


class RowOfSheet(int):
    """A row's number in a workbook of several sheets. In a message it names its sheet."""

    sheet = ""

    def __format__(self, spec: str) -> str:
        return f"{int(self)} of sheet {self.sheet!r}"


class InMemory(Path):
    """A DataFrame, where a file is expected. Its rows count from 0."""

    frame: Any
    unread: list[int]  # the places of the columns that are the user's own, once it has been read

    def is_dir(self) -> bool:
        return False


class Only(tuple[str]):
    """The one header that the user has given for a column. It replaces all the usual ones."""


def is_table(source: Any) -> bool:
    """Whether it is a DataFrame, or what one is made from: columns by name, or a list of rows."""
    is_rows = isinstance(source, list) and bool(source) and isinstance(source[0], Mapping)
    return is_rows or isinstance(source, Mapping) or hasattr(source, "itertuples")


def as_path(source: Any) -> Path:
    if isinstance(source, str | os.PathLike):
        return Path(source).expanduser()
    if not is_table(source):
        raise InputError(f"Cannot read a {type(source).__name__}. Give a path or a DataFrame.")
    import pandas as pd  # training needs torch alone

    try:
        frame = source if isinstance(source, pd.DataFrame) else pd.DataFrame(source)
    except (TypeError, ValueError) as error:
        raise InputError(f"This is no table ({first_line(error)}). Give a DataFrame.") from error
    named = [name for name in frame.index.names if name is not None and name not in frame]
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"The DataFrame has two columns named {twice}. Rename one.")
    path = InMemory("DataFrame")
    path.frame = frame.reset_index(named) if named else frame
    return path


def with_headers(
    required: Columns, optional: Columns, given: Mapping[str, str] | None
) -> tuple[Columns, Columns]:
    """The required and the optional columns, once the user has named the headers of some."""
    given = given or {}
    if not isinstance(given, Mapping) or len({*map(str, given.values())}) < len(given):
        raise InputError("`columns` must map each of our names to a header of its own.")
    names = {name.removeprefix("sentence_"): name for name in {**required, **optional}}
    for name in given:
        require_one_of("column", str(name).removeprefix("sentence_"), names)
    named = {names[name.removeprefix("sentence_")]: Only([str(h)]) for name, h in given.items()}
    return {**required, **named}, {k: v for k, v in optional.items() if k not in named}


def check_file(path: Path, max_bytes: int = MAX_BYTES) -> None:
    if isinstance(path, InMemory):
        return
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file inside it.")
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: you may not read this file. Check its permissions.")
    if path.suffix.lower() in PACKED:
        raise InputError(
            f"{path} is compressed or an archive. Unpack it, and name the file inside."
        )
    check_size(path, path.stat().st_size, max_bytes)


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
    """The numbered records of a .json, .jsonl or .parquet file."""
    check_file(path, max_bytes)
    if path.suffix.lower() == ".parquet":
        from polyprobe.io.parquet import read_rows  # training needs torch alone

        return list(enumerate(read_rows(path, max_bytes), 1))
    text = read_text(path, charset)
    if path.suffix.lower() != ".jsonl" and text.lstrip().startswith("["):
        return list(enumerate(_objects(text, f"{path} is no JSON list of objects"), 1))
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            check_line(path, number, line)
            complaint = f"{path}, row {number}: write one JSON object a line"
            records += [(number, record) for record in _objects(f"[{line}]", complaint)]
    return records


def _objects(text: str, complaint: str) -> list[dict[str, Any]]:
    try:
        records = [{**record} for record in json.loads(text)]
        json.dumps(records, ensure_ascii=False).encode()  # JSON can spell half a character
    except (ValueError, TypeError, RecursionError) as error:
        cause = getattr(error, "msg", None) or first_line(error)
        raise InputError(f"{complaint} ({cause}).") from error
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

    A workbook gives the rows of all its visible sheets that have the header. `others` keeps the
    remaining columns too. Where offsets count a cell's characters, say whether cells are `quoted`:
    they are then left as written.
    """

    def is_header(cells: list[str]) -> bool:
        return len(_find_columns(required, cells)) == len(required)

    check_file(path, max_bytes)
    is_workbook = path.suffix.lower() == ".xlsx"
    clean = tidy_lines if quoted is None else str
    max_bytes = sys.maxsize if isinstance(path, InMemory) else max_bytes  # it fits already
    rows: list[tuple[int, Row]] = []
    nearest = list(required)  # the fewest columns that any row lacks
    slips = []  # worksheets whose header lacks just one
    for grid in _readings(path, charset, max_bytes, is_header, quoted):
        almost = []
        for number, cells in islice(grid, 1 if isinstance(path, InMemory) else HEADER_WITHIN):
            places = _find_columns({**required, **(optional or {})}, cells or [])
            missing = [name for name in required if name not in places]
            nearest = min(nearest, missing, key=len)
            if cells and not missing:
                rest = _other_columns(path, cells, places) if others else {}
                rows += _rows_below(path, number, cells, places, rest, grid, max_bytes, clean)
                break
            if sum(map(bool, cells or [])) >= len(required):
                almost.append((number, missing, cells or []))
        else:
            slips += [
                (n, lacks[0]) for n, lacks, cells in almost[:1] if _is_slip(required, lacks, cells)
            ]
        if not nearest and not is_workbook:
            break
    if nearest:
        shown = {name: h[0] if isinstance(h, Only) else name for name, h in required.items()}
        raise NoHeader(
            f"{path}: the header has no column {', '.join(shown[name] for name in nearest)}. One "
            f"of the first {HEADER_WITHIN} rows must name the columns {', '.join(shown.values())}."
        )
    if is_workbook and slips:
        number, column = slips[0]
        raise InputError(f"{path}, row {number}: no column is {column}. Add it, or hide the sheet.")
    if not rows:
        raise InputError(f"{path}: there are no rows below the header. Add some.")
    return rows


def tidy(cell: object) -> str:
    """One spelling for text that looks the same: composed accents and single plain spaces."""
    return "" if cell is None else " ".join(unicodedata.normalize("NFC", str(cell)).split())


def tidy_lines(cell: str) -> str:
    """As `tidy`, but a line break is part of the text."""
    return "\n".join(map(tidy, re.split(r"\r\n?|\n", cell.strip())))


def visible(text: str) -> str:
    """For comparing names: without control characters, soft hyphens and zero-width marks."""
    return regex.sub(r"[\p{Cc}\p{Cf}]", "", text)


def _plain(header: str) -> str:
    """A separator stays, or `sentence;` would pass for the whole header of a file with commas."""
    return re.sub(r"[^\w,;\t|]|_|, ", "", header.casefold())


def _is_slip(required: Columns, missing: list[str], cells: list[str]) -> bool:
    """Whether a row was meant as the header. A sheet of notes has nothing like one."""
    if len(required) > 1:
        return len(missing) == 1
    headers = [_plain(cell[:1000]) for cell in cells]
    return bool(difflib.get_close_matches(missing[0], headers, cutoff=0.8))


def _find_columns(columns: Columns, cells: list[str]) -> dict[str, list[int]]:
    cells = [cell[:1000] for cell in cells]  # no header is longer, and a cell can be huge
    places = {}
    for name, others in columns.items():
        # A header spelt exactly wins over a lookalike: SAW-C has both Sentence_1 and sentence1.
        for header in others if isinstance(others, Only) else (name, *others):
            exact = [
                i for i, cell in enumerate(cells) if cell.strip().casefold() == header.casefold()
            ]
            alike = [i for i, cell in enumerate(cells) if _plain(cell) == _plain(header)]
            if matching := [i for i in exact if cells[i] == header] or exact or alike:
                places[name] = matching
                break
    return places


def _other_columns(path: Path, header: list[str], places: dict[str, list[int]]) -> dict[str, int]:
    """The named columns that were not asked for. One that has a name of ours gains `_own`."""
    taken = {i for matching in places.values() for i in matching}
    if isinstance(path, InMemory):  # they are never turned into text
        path.unread = [i for i in range(len(header)) if i not in taken]
        return {}
    others = {}
    for i, cell in enumerate(header):
        if i not in taken and (name := tidy(cell[:1000])):
            name = f"{name}_own" if name in places else name
            others[f"{name} ({i + 1})" if name in others else name] = i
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
    for name, matching in places.items():
        if len(matching) > 1:
            raise InputError(f"{path}, row {header_row}: two columns are {name}. Rename one.")
    width = (
        max(i for i, cell in enumerate(header) if cell.strip() or isinstance(path, InMemory)) + 1
    )
    kept = {name: i for name, (i,) in places.items()} | others
    rows = []
    size = 0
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
    if isinstance(path, InMemory):
        cells = path.frame.astype(object).where(path.frame.notna(), None).to_numpy().tolist()
        yield enumerate(([*map(_text, row)] for row in [path.frame.columns, *cells]), -1)
    elif suffix == ".xlsx":
        yield from _worksheets(path, max_bytes)
    elif suffix in RECORDS:
        records = read_records(path, charset, max_bytes)
        names = list(dict.fromkeys(name for _, record in records for name in record))
        body = ((number, [_text(row.get(name)) for name in names]) for number, row in records)
        yield chain([(0, names)], body)
    elif suffix in (".csv", ".tsv", ".txt"):
        text = read_text(path, charset)
        for separator in ",;\t|" if suffix == ".csv" else "\t,;|":
            yield read_delimited(path, text, separator, is_header, quoted)
    else:
        raise InputError(f"{path}: cannot read this kind of file. Save it as .csv, .tsv or .xlsx.")


def _text(cell: object) -> str:
    if isinstance(cell, list | dict | bytes):
        return NESTED
    is_nan = (cell != cell) is True  # which pandas writes for an empty cell
    return "" if cell is None or is_nan else str(cell)


def _worksheets(path: Path, max_bytes: int) -> Iterator[Grid]:
    import openpyxl

    with refusing_broken(path, "workbook"):
        file = io.BytesIO(path.read_bytes())
        archive = zipfile.ZipFile(file)
        size = sum(part.file_size for part in archive.infolist())
        check_size(path, size, max_bytes, " once unpacked")  # zipfile stops at the stated size
        every = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
    shown = [sheet for sheet in every if sheet.sheet_state == "visible"]
    for sheet in shown:
        yield _worksheet(path, archive, sheet, named=len(shown) > 1)


def _worksheet(path: Path, archive: zipfile.ZipFile, sheet: Any, named: bool) -> Grid:
    """A merged cell's value stands in each of its rows, and in each column unless it is a title."""
    from openpyxl.utils import range_boundaries

    with refusing_broken(path, "workbook"):  # the sheet is parsed as its rows are asked for
        # openpyxl lists merged cells only after it has made each one, and there may be billions.
        xml = archive.read(sheet._worksheet_path)
        starting = defaultdict(list)
        for area in re.findall(rb"<(?:\w+:)?mergeCell\s+ref=.([A-Z]+\d+:[A-Z]+\d+)", xml):
            left, top, right, bottom = range_boundaries(area.decode())
            starting[top].append((left, right if left > 1 else left, bottom))
        sheet.reset_dimensions()  # some programs record a wrong size, which would hide rows
        merged: dict[int, tuple[str, int]] = {}  # a column's value, and its last row
        for number, row in enumerate(sheet.values, 1):
            cells = dict(enumerate((_unescaped(_text(cell)) for cell in row), 1))
            merged = {column: held for column, held in merged.items() if held[1] >= number}
            for left, right, bottom in starting.get(number, ()):
                merged |= dict.fromkeys(range(left, right + 1), (cells.get(left, ""), bottom))
            if any(cells.values()):
                cells |= {column: value for column, (value, _) in merged.items()}
            if named:
                number = RowOfSheet(number)
                number.sheet = sheet.title
            yield number, [cells.get(i, "") for i in range(1, max(cells, default=0) + 1)]


def _unescaped(cell: str) -> str:
    """A workbook writes the characters that XML cannot hold as _x000D_, a carriage return."""
    if "_x" not in cell:
        return cell
    return re.sub(r"_x(00[0-9A-Fa-f]{2})_", lambda code: chr(int(code[1], 16)), cell)

"""A table as CSV and back, with every column, and with text that stays text."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api import types

from polyprobe.book.contents import TABLES
from polyprobe.errors import InputError
from polyprobe.io.delimited import FORMULA, as_csv

# In the tables that we ship these stay text, even when a word is "null", "NA" or "true".
TEXT = {"source", "stimuli", "language", "model", "family", "kind", "sibling", "word", "sentence"}
TEXT |= {"factor", "condition", "quantity", "measure", "encoding", "task", "metric", "dial"}
TEXT |= {"study", "claim", "interval", "verdict", "scope", "rule", "profile", "reason"}
TEXT |= {"control", "name", "set", "phenomenon", "start"}
TEXT |= {"instrument", "order", "words", "check", "repeats", "by", "group", "section", "subset"}
TEXT |= {"readout", "cue", "id", "mixture", "test", "positions", "encoder", "result"}

# What a user's column holds: "number", "text", "text with gaps", "date", its categories (under
# "ordered" if they are), or the name of one of pandas' own types.
type Kinds = Mapping[str, Any]
PLAIN = ("number", "text", "text with gaps", "date")
NULLABLE = ("Int8", "Int16", "Int32", "Int64", "UInt64", "Float32", "Float64", "boolean")
DIGITS = "%.9g"  # of our own numbers; a user's keep all of theirs


def our_columns(name: str) -> list[str]:
    """Those that later notebooks count on. A user's own table has none."""
    return TABLES[name].columns.split() if name in TABLES else []


def empty(name: str) -> pd.DataFrame:
    columns = our_columns(name)
    return pd.DataFrame({c: pd.Series(dtype="str" if c in TEXT else float) for c in columns})


def flattened(frame: Any) -> pd.DataFrame:
    """With a named index as columns, and with one name in text for each column."""
    frame = frame.to_frame() if isinstance(frame, pd.Series) else frame
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Cannot save a {type(frame).__name__} as a table. Give a DataFrame.")
    names = [" ".join(map(str, n)).strip() if isinstance(n, tuple) else str(n) for n in frame]
    frame = frame.set_axis(names, axis=1)
    named = [name for name in frame.index.names if name is not None and name not in frame]
    has_labels = frame.index.names == [None] and not types.is_integer_dtype(frame.index)
    if named or (has_labels and len(frame)):
        frame = frame.reset_index(named or None)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"The table has two columns named {twice}. Rename one.")
    return frame.reset_index(drop=True)


def as_table(name: str, frame: Any) -> pd.DataFrame:
    """Our columns come first, and then any others."""
    frame = flattened(frame)
    ours = our_columns(name)
    if frame.empty and ours:
        return empty(name)
    if frame.columns.empty:
        raise InputError(f"The table {name} has no columns. Give it some.")
    if missing := [column for column in ours if column not in frame]:
        raise InputError(
            f"Later notebooks need the columns {', '.join(missing)} of the table {name}. Keep "
            "them, or give your table another name."
        )
    # Joined to an empty frame, numbers become objects, which a reader cannot round.
    return frame[ours].infer_objects().join(frame.drop(columns=ours))


def kinds_of(name: str, frame: pd.DataFrame) -> Kinds:
    return {c: _kind(frame[c]) for c in frame.columns.drop(our_columns(name))}


def _kind(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories
        plain = (levels if levels.dtype.kind in "biuf" else levels.astype(str)).tolist()
        return {"ordered": plain} if column.cat.ordered else plain
    if column.dtype.kind in "biuf":
        return str(column.dtype)
    held = types.infer_dtype(column)
    if held in ("integer", "floating", "mixed-integer-float", "boolean", "empty"):
        return "number"
    if held in ("datetime", "datetime64"):
        return "date"
    return "text with gaps" if column.hasnans else "text"


def read_csv(path: Path, kinds: Kinds | None = None) -> pd.DataFrame:
    escaped = f"^'({FORMULA})"
    header = pd.read_csv(path, nrows=0).columns.str.replace(escaped, r"\1", regex=True)
    usual = {column: "text" if column in TEXT else "number" for column in header}
    kinds = {column: (kinds or {}).get(column, usual[column]) for column in header}
    numbers = {c: kind for c, kind in kinds.items() if isinstance(kind, str) and kind not in PLAIN}
    texts = [column for column in header if kinds[column] != "number" and column not in numbers]
    frame = pd.read_csv(
        path,
        header=0,
        names=list(header),
        dtype=dict.fromkeys(texts, "str") | {c: k for c, k in numbers.items() if k in NULLABLE},
        keep_default_na=False,
        na_values={column: [""] for column in header if kinds[column] != "text"},
        float_precision="round_trip",
    )
    for column in texts:
        if frame[column].str.startswith("'").any():
            frame[column] = frame[column].str.replace(escaped, r"\1", regex=True)
        if kinds[column] == "date":
            frame[column] = pd.to_datetime(frame[column], format="ISO8601")
        elif not isinstance(kind := kinds[column], str):
            is_ordered = isinstance(kind, dict)
            levels = kind["ordered"] if is_ordered else kind
            values = frame[column].map({str(level): level for level in levels})
            frame[column] = pd.Categorical(values, levels, is_ordered)
    # Another language's rows may lack a column, which then has gaps.
    return frame.astype({c: kind for c, kind in numbers.items() if not frame[c].hasnans})


def as_cells(name: str, frame: pd.DataFrame) -> pd.DataFrame:
    """Each value as it is written."""
    ours = frame[our_columns(name)].select_dtypes(float)
    written = ours.map(lambda number: DIGITS % number, na_action="ignore")
    return read_cells(as_csv(frame.assign(**{column: written[column] for column in ours})))


def read_cells(text: str) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def languages_of(frame: pd.DataFrame) -> pd.Series:
    """Each row's, or "" where a table has none."""
    return frame.get("language", pd.Series("", frame.index)).astype(str).fillna("")


def is_same(name: str, old: pd.DataFrame, new: pd.DataFrame, code: str) -> bool:
    """Whether a language's rows agree in our columns, or in all those of a user's table."""
    columns = our_columns(name) or sorted({*old, *new})
    parts = [cells[languages_of(cells) == code] if code else cells for cells in (old, new)]
    before, after = (
        row_values(name, part.reindex(columns=columns, fill_value="")) for part in parts
    )
    return before == after and len(parts[0]) == len(parts[1])


def row_values(name: str, cells: pd.DataFrame) -> set[int]:
    """A number for each row. In our columns, rounding in the last digits is no change."""
    ours = cells.columns.intersection([c for c in our_columns(name) if c not in TEXT])
    numbers = cells[ours].replace({"True": "1", "False": "0"})
    rounded = {
        c: pd.to_numeric(numbers[c], errors="coerce").astype(float).round(7) + 0 for c in numbers
    }
    return set(pd.util.hash_pandas_object(cells.assign(**rounded), index=False))

"""A user's own columns, which travel beside ours from a sheet or a frame to the result."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
from pandas.api import types

from polyprobe.io.sheets import MISSING, InMemory, tidy

THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"  # 1,250 is a thousand to some, and one to others
# An identifier such as 007 is no number, and neither is one too long for a float.
_NUMBER = r"[+-]?((0|[1-9]\d{0,14})(\.\d+)?|\.\d+)([eE][+-]?\d{1,3})?"
_GROUPINGS = [(",", "."), (".", ","), (" ", "."), (" ", ","), ("'", ".")]  # thousands, decimals


def with_numbers(
    table: pd.DataFrame, names: Iterable[str], source: Path, decimal_comma: bool = False
) -> pd.DataFrame:
    """These columns as numbers, where all their cells plainly are."""
    special = _special_columns(source)
    plain = [name for name in names if name not in special]
    return table.assign(**{name: typed(table[name], decimal_comma) for name in plain})


def with_given_types(table: pd.DataFrame, names: Iterable[str], source: Path) -> pd.DataFrame:
    """A frame's categories, booleans and dates were read as text. This gives them back."""
    table = table.copy()
    special = _special_columns(source)
    for name in special.keys() & set(names):
        given = special[name]
        values = table[name].map({tidy(value): value for value in given.dropna().unique()})
        has_gaps = given.dtype == bool and values.hasnans
        table[name] = values.astype("boolean" if has_gaps else given.dtype)
    return table


def _special_columns(source: Path) -> dict[str, pd.Series]:
    if not isinstance(source, InMemory):
        return {}
    kinds = ["category", "bool", "boolean", "datetime", "datetimetz", "timedelta"]
    return {tidy(name): column for name, column in source.frame.select_dtypes(kinds).items()}


def typed(column: pd.Series, decimal_comma: bool) -> pd.Series:
    """Numbers if all its cells plainly are, and otherwise text as written.

    1,200 is plain only where the ratings have a `decimal_comma`, and 1.200 only where they do not.
    """
    if not types.is_string_dtype(column):
        return column
    is_filled = column.notna() & ~column.str.lower().isin(MISSING)
    cells = _ungrouped(column[is_filled].str.replace("−", "-"))
    if cells is None:
        cells = _with_decimal_points(column[is_filled].str.replace("−", "-"), decimal_comma)
    if cells is None or cells.empty or not cells.str.fullmatch(_NUMBER).all():
        return column
    is_whole = cells.str.fullmatch(r"[+-]?\d+").all()
    numbers = cells.map(int if is_whole else float)  # pandas' own parser can miss the last digit
    fractions = numbers % 1 != 0
    if numbers[fractions].nunique() < cells[fractions].nunique():  # the items 1.1 and 1.10
        return column
    return numbers.reindex(column.index)


def _ungrouped(cells: pd.Series) -> pd.Series | None:
    """Numbers such as 1,250.5 without their separators, if some cell leaves no doubt about them."""
    for thousands, decimal in _GROUPINGS:
        group = rf"[{thousands}]\d{{3}}"
        number = rf"[+-]?([1-9]\d{{0,2}}({group})+|\d+)([{decimal}]\d+)?"
        telling = rf".*{group}({group}|[{decimal}]\d).*"
        if cells.str.fullmatch(number).all() and cells.str.fullmatch(telling).any():
            return cells.str.replace(thousands, "").str.replace(decimal, ".")
    return None


def _with_decimal_points(cells: pd.Series, decimal_comma: bool) -> pd.Series | None:
    """None where the marks could be read in two ways."""
    usual, other = (",", ".") if decimal_comma else (".", ",")
    odd = cells[cells.str.contains(other, regex=False)]
    if len(odd):
        is_mixed = cells.str.contains(usual, regex=False).any()
        if is_mixed or odd.str.replace(".", ",").str.fullmatch(THOUSANDS).all():
            return None
    return cells.str.replace(",", ".")


def set_apart(table: pd.DataFrame, ours: Sequence[str]) -> pd.DataFrame:
    """Make room for our columns: a user's of the same name gains `_own`."""
    for name in ours:
        if name in table:
            table = set_apart(table, [f"{name}_own"]).rename(columns={name: f"{name}_own"})
    return table

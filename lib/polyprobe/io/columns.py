"""A user's own columns, which travel beside ours from a sheet or a frame to the result."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from pandas.api import types

from polyprobe.io.sheets import MISSING, InMemory

THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"  # 1,250 is a thousand to some, and one to others
# An identifier such as 007 is no number, and neither is one too long for a float.
_NUMBER = r"[+-]?((0|[1-9]\d{0,14})(\.\d+)?|\.\d+)([eE][+-]?\d{1,3})?"
_INFINITY = r"[+-]?[Ii]nf"
_GROUPINGS = [(",", "."), (".", ","), (" ", "."), (" ", ","), ("'", ".")]  # thousands, decimals


def own_columns(
    source: Path, cells: pd.DataFrame, rows: Sequence[int], decimal_comma: bool = False
) -> pd.DataFrame:
    """A frame's own columns in these rows, untouched; or a file's `cells`, as numbers and text."""
    if isinstance(source, InMemory):
        own = source.frame.iloc[list(rows), source.unread].reset_index(drop=True)
        own.attrs = {}
        return own
    return cells.assign(**{name: typed(cells[name], decimal_comma) for name in cells})


def typed(column: pd.Series, decimal_comma: bool) -> pd.Series:
    """Numbers if all its cells plainly are, and otherwise text as written. A blank is missing.

    1,200 is plain only where the ratings have a `decimal_comma`, and 1.200 only where they do not.
    """
    if not types.is_string_dtype(column):
        return column
    column = column.where(column != "")
    is_filled = column.notna() & ~column.str.lower().isin(MISSING)
    cells = _ungrouped(column[is_filled].str.replace("−", "-"))
    if cells is None:
        cells = _with_decimal_points(column[is_filled].str.replace("−", "-"), decimal_comma)
    if cells is None:
        return column
    finite = cells[~cells.str.fullmatch(_INFINITY)]  # `inf` alone may well be the infinitive
    if finite.empty or not finite.str.fullmatch(_NUMBER).all():
        return column
    if cells.str.fullmatch(r"[+-]?\d+").all():  # as floats, ids would gain a ".0" or an exponent
        return cells.map(int).astype("int64" if is_filled.all() else "Int64").reindex(column.index)
    numbers = cells.map(float)  # pandas' own parser can miss the last digit
    fractions = numbers % 1 > 0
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

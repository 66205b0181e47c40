"""From a row for each rater to a row for each pair, and how well the raters agree."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from polyprobe.errors import InputError

RATER = re.compile(r"(rater|participant|annotator|subject|worker)[\W_]*(id)?", re.IGNORECASE)
THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"
# An identifier such as 007 is no number, and neither is one too long for a float.
_NUMBER = r"[+-]?((0|[1-9]\d{0,14})(\.\d+)?|\.\d+)([eE][+-]?\d{1,2})?"


def parse_rating(text: str, where: str) -> float:
    written = unicodedata.normalize("NFKC", text).replace(",", ".").replace("−", "-")
    is_number = re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", written)
    if not is_number or not math.isfinite(float(written)):
        raise InputError(
            f"{where}: the relatedness {text!r} is no number. "
            "Write one such as 3.5, or delete the row."
        )
    return float(written)


def typed(column: pd.Series, decimal_comma: bool) -> pd.Series:
    """A user's own column: numbers if all its cells plainly are, and otherwise text as written.

    1,200 is plain only where the ratings have a `decimal_comma`, and 1.200 only where they do not.
    """
    if not pd.api.types.is_string_dtype(column):
        return column
    cells = column[column.notna() & ~column.isin(["", "NA", "N/A", "NaN"])].str.replace("−", "-")
    mark, other = (",", ".") if decimal_comma else (".", ",")
    if len(odd := cells[cells.str.contains(other, regex=False)]):
        mixed = cells.str.contains(mark, regex=False).any()
        if mixed or odd.str.replace(".", ",").str.fullmatch(THOUSANDS).all():
            return column
    cells = cells.str.replace(",", ".")
    if cells.empty or not cells.str.fullmatch(_NUMBER).all():
        return column
    return pd.to_numeric(cells).reindex(column.index)


def set_apart(table: pd.DataFrame, ours: Sequence[str]) -> pd.DataFrame:
    """Make room for our columns: a user's of the same name gains `_own`."""
    for name in ours:
        if name in table:
            table = set_apart(table, [f"{name}_own"]).rename(columns={name: f"{name}_own"})
    return table


def average(
    pairs: pd.DataFrame, sides: np.ndarray, own: Sequence[str]
) -> tuple[pd.DataFrame, float]:
    """A row for each pair, in either order, with its mean and number of `ratings`; the agreement.

    `own` names the user's columns.
    """
    pair = pd.Series(pd.factorize(sides.min(1) * (sides.max() + 1) + sides.max(1))[0])
    groups, first = pairs.groupby(pair), ~pair.duplicated().to_numpy()
    written = zip(sides.flat, pairs[["cue1", "cue2"]].to_numpy().flat, strict=True)
    cues = {stimulus: cue for stimulus, cue in written if cue}  # perhaps in one of its rows only
    about = _in_one_order(pairs[list(own)], sides[:, 0] != sides[first][pair, 0])
    merged = pairs[first].reset_index(drop=True)
    merged["relatedness"] = groups["relatedness"].mean()
    merged["same"] = groups["same"].first().where(groups["same"].nunique() == 1)
    for i in (0, 1):
        merged[f"cue{i + 1}"] = [cues.get(stimulus, "") for stimulus in sides[first, i]]
    for name in own:
        merged[name] = _summary(about[name], pair)

    # A grammatical `subject` is the same in all of a pair's rows, and a rater is not.
    named = [n for n in own if RATER.fullmatch(n) and groups[n].nunique().max() > 1]
    rater = next((pairs[n] for n in named if pairs[n].fillna("").ne("").all()), None)
    counted = set_apart(merged, ["ratings"]).assign(ratings=groups.size())
    return counted, agreement(pairs["relatedness"], pair, rater)


def agreement(ratings: pd.Series, pair: pd.Series, rater: pd.Series | None) -> float:
    """The correlation of a rating with the mean of the pair's other raters. NaN if there is none.

    It is the mean over raters where they are named, and is taken over all ratings where not.
    """
    if rater is None and (pair.value_counts() > 1).mean() < 0.5:
        return math.nan  # a few rows that repeat are a slip, and no second rater
    table = pd.DataFrame(
        {"own": ratings, "pair": pair, "rater": ratings.index if rater is None else rater}
    )
    table = table.groupby(["pair", "rater"], as_index=False)["own"].mean()
    groups = table.groupby("pair")["own"]
    count = groups.transform("size")
    table["others"] = (groups.transform("sum") - table["own"]) / (count - 1).where(count > 1)
    table = table.dropna()
    parts = [table] if rater is None else [rows for _, rows in table.groupby("rater")]
    each = [p[["own", "others"]].corr().iloc[0, 1] for p in parts if p["pair"].nunique() >= 3]
    return float(pd.Series(each, dtype=float).mean())


def _in_one_order(table: pd.DataFrame, flipped: np.ndarray) -> pd.DataFrame:
    """Columns such as length1 and length2 follow their sentences into the first row's order."""
    swapped = table.copy()
    for name in table:
        if name.endswith("1") and (twin := f"{name[:-1]}2") in table:
            swapped[name] = np.where(flipped, table[twin], table[name])
            swapped[twin] = np.where(flipped, table[name], table[twin])
    return swapped


def _summary(column: pd.Series, pair: pd.Series) -> pd.Series:
    """What a pair's rows share. Where they differ, the mean of numbers or a list of texts."""
    groups = column.where(column.ne("")).groupby(pair)
    is_text = not pd.api.types.is_numeric_dtype(column)
    if groups.nunique().max() <= 1:
        return groups.first().fillna("") if is_text else groups.first()
    if not is_text and not RATER.fullmatch(str(column.name)):
        return groups.mean()
    texts: list[dict[str, None]] = [{} for _ in range(groups.ngroups)]
    for number, cell in zip(pair, column, strict=True):
        if cell == cell and cell != "":
            texts[number][str(cell)] = None
    return pd.Series(["; ".join(listed) for listed in texts])

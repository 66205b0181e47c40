"""From a row for each rater to a row for each pair, and how well the raters agree."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from polyprobe.errors import InputError
from polyprobe.io.columns import set_apart

# Headers, in lower case and with letters only.
RATER = re.compile(
    r"(rater|participant|annotator|subj(ect)?|worker|respondent|prolific)(p?id|code|name|n[or])?"
)
PERSONAL = re.compile(
    r".*(email|ipaddr|latitude|longitude|(first|last|full|user|sur)name|prolific|mturk).*"
    r"|ip|(response|session|assignment|submission|student|user)id"
)
# These may also describe a word or a sentence, so they count only if they go with the rater.
OF_A_PERSON = re.compile(r"age|gender|sex|.*(city|town|birth|country|postcode|zip|education).*")
ADDRESS = r"[^\s@]+@[^\s@]+\.\w+|\d{1,3}(\.\d{1,3}){3}|([\da-fA-F]{0,4}:){4,7}[\da-fA-F]{0,4}"
MISSING_CODES = {-1, -7, -8, -9, 9, 66, 77, 88, 96, 97, 98, 99, 777, 888, 997, 998, 999, 9999}
MISSING_CODES |= {-code for code in MISSING_CODES if code > 9}


def parse_rating(text: str, where: str) -> float:
    written = unicodedata.normalize("NFKC", text).replace(",", ".").replace("−", "-")
    is_number = re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", written)
    if not is_number or not math.isfinite(float(written)):
        raise InputError(
            f"{where}: the relatedness {text!r} is no number. "
            "Write one such as 3.5, or delete the row."
        )
    return float(written)


def refuse_missing_codes(ratings: pd.Series, places: Sequence[str]) -> None:
    """Surveys write 99 or -9 for no answer, and a few of those outweigh all real ratings."""
    is_code = ratings.isin(MISSING_CODES)
    scale = ratings[~is_code].dropna()
    if scale.nunique() < 2:
        return
    low = scale.min()
    high = scale.max()
    for code in sorted(set(ratings[is_code]), key=abs):  # one near the scale is part of it
        is_near = max(low - code, code - high) < max(2, 0.75 * (high - low))
        if (is_near and not code < 0 < low) or (abs(code) <= 9 and len(scale) < 10):
            low = min(low, code)
            high = max(high, code)
    odd = (ratings < low) | (ratings > high)
    if len(scale) >= 20:  # any other number too, if it lies ten times the scale's length away
        low, high = scale.quantile([0.05, 0.95], interpolation="nearest")
        odd |= (np.maximum(low - ratings, ratings - high) > 10 * (high - low)) & (low < high)
    if odd.any():
        raise InputError(
            f"{places[odd.argmax()]}: the rating {ratings[odd].iloc[0]:g} is far off the scale of "
            f"the others ({ratings[~odd].min():g} to {ratings[~odd].max():g}), like a code for a "
            f"missing answer. Leave such cells blank ({odd.sum():,} in all), or correct them."
        )


def number_pairs(sides: np.ndarray) -> pd.Series:
    """For each row, the number of its pair, in whichever order its two sentences stand."""
    return pd.Series(pd.factorize(sides.min(1) * (sides.max() + 1) + sides.max(1))[0])


def find_rater(extra: pd.DataFrame, pair: pd.Series) -> pd.Series | None:
    """The one among a user's columns that says who gave each rating."""
    extra = _comparable(extra)
    raters = (extra[name] for name in extra if _names_raters(extra[name], pair))
    return next((column for column in raters if column.notna().all()), None)


def about_raters(extra: pd.DataFrame, sides: np.ndarray) -> list[str]:
    """The user's columns that could tell who a rater is. Pairs get shared, so these are dropped.

    What stays is the same in all of a pair's rows, or is a number measured in each trial.
    """
    pair = number_pairs(sides)
    rater = find_rater(extra, pair)
    extra = _in_one_order(_comparable(extra), sides)

    def varies(column: pd.Series, within: pd.Series) -> bool:
        return column.groupby(within).nunique().max() > 1

    def could_tell(column: pd.Series) -> bool:
        if _names_raters(column, pair) or PERSONAL.fullmatch(_letters(column.name)):
            return True
        if not pd.api.types.is_numeric_dtype(column):
            if varies(column.fillna(""), pair) or column.astype(str).str.fullmatch(ADDRESS).any():
                return True
        elif varies(column, pair):
            is_rare = 2 * column.nunique() > column.count()  # as a time is, and an id is not
            return not (is_rare if rater is None else varies(column, rater))
        if rater is None or varies(column, rater):
            return False
        if OF_A_PERSON.fullmatch(_letters(column.name)):
            return True
        # Where a pair has one rater, what describes the rater does not vary in the pair.
        is_telling = column.nunique() > 1 and rater.nunique() <= len(rater) / 2
        return is_telling and (
            rater.groupby(pair).nunique().mean() < 2 or not varies(rater, column)
        )

    return [name for name in extra if could_tell(extra[name])]


def _comparable(extra: pd.DataFrame) -> pd.DataFrame:
    """A copy in which each column is plain numbers or plain text, whatever its type was."""
    numbers = extra.select_dtypes("number", exclude=["timedelta", "complex"])
    return extra.astype({name: float if name in numbers else str for name in extra})


def _names_raters(column: pd.Series, pair: pd.Series) -> bool:
    header = _letters(column.name)
    if header in ("subject", "subj"):  # a grammatical one is a word, and the same for a pair
        is_code = column.astype(str).str.contains(r"\d").all()
        return is_code or column.groupby(pair).nunique().max() > 1
    return bool(RATER.fullmatch(header))


def _letters(header: object) -> str:
    return re.sub(r"[\W\d_]", "", str(header).casefold())


def average(pairs: pd.DataFrame, sides: np.ndarray, extra: Sequence[str]) -> pd.DataFrame:
    """A row for each pair, with its mean, its number of `ratings` and the `extra` columns."""
    pair = number_pairs(sides)
    groups = pairs.groupby(pair)
    first = ~pair.duplicated().to_numpy()
    written = zip(sides.flat, pairs[["cue1", "cue2"]].to_numpy().flat, strict=True)
    cues = {stimulus: cue for stimulus, cue in written if cue}  # perhaps in one of its rows only
    merged = pairs[first].reset_index(drop=True)
    merged["relatedness"] = groups["relatedness"].mean()
    merged["same"] = groups["same"].first().where(groups["same"].nunique() == 1)
    for i in (0, 1):
        merged[f"cue{i + 1}"] = [cues.get(stimulus, "") for stimulus in sides[first, i]]
    numbers = _in_one_order(_comparable(pairs[list(extra)]), sides).select_dtypes("number")
    for name in numbers:  # all else is as in the pair's first row
        by_pair = numbers[name].groupby(pair)
        if by_pair.nunique().max() > 1:
            merged[name] = by_pair.mean()
        elif merged[name].hasnans:
            merged[name] = by_pair.first().astype(merged[name].dtype)
    return set_apart(merged, ["ratings"]).assign(ratings=groups["relatedness"].count())


def agreement(ratings: pd.Series, pair: pd.Series, rater: pd.Series | None) -> float:
    """The correlation of a rating with the mean of the pair's other raters. NaN if there is none.

    It is the mean over raters where they are named, and is taken over all ratings where not.
    """
    if rater is None and (pair.value_counts() > 1).mean() < 0.5:
        return math.nan  # a few rows that repeat are a slip, and no second rater
    table = pd.DataFrame(
        {"own": ratings, "pair": pair, "rater": ratings.index if rater is None else rater}
    )
    table = table.dropna().groupby(["pair", "rater"], as_index=False)["own"].mean()
    groups = table.groupby("pair")["own"]
    count = groups.transform("size")
    table["others"] = (groups.transform("sum") - table["own"]) / (count - 1).where(count > 1)
    table = table.dropna()
    parts = [table] if rater is None else [rows for _, rows in table.groupby("rater")]
    each = [p[["own", "others"]].corr().iloc[0, 1] for p in parts if p["pair"].nunique() >= 3]
    return float(pd.Series(each, dtype=float).mean())


def _in_one_order(table: pd.DataFrame, sides: np.ndarray) -> pd.DataFrame:
    """Columns such as length1 and length2 follow their sentences into the first row's order."""
    first = pd.Series(sides[:, 0])
    flipped = first != first.groupby(number_pairs(sides)).transform("first")
    swapped = table.copy()
    for name in table:
        second = f"{str(name)[:-1]}2"
        if str(name).endswith("1") and second in table and table[name].dtype == table[second].dtype:
            swapped[name] = table[name].mask(flipped, table[second])
            swapped[second] = table[second].mask(flipped, table[name])
    return swapped

"""Take a formula and a frame to R, and ask which rows and terms a model can use."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from polyprobe.errors import InputError, require_one_of
from polyprobe.stats.r_session import function, helper, listening

CONTRASTS = ("treatment", "sum", "helmert", "poly", "SAS")  # as in C(verb, contr.sum)
MAX_ID = 10**15  # R makes levels of numbers by their first 15 digits
NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
TIMES = ("datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period")
WRITTEN_NUMBER = re.compile(
    r"""[-+−]?(?=\D?\d)
    (\d{1,3} ([,.'’٬\s]\d{2,3})* [,.'’٬\s]\d{3} | \d*)  # 1,250 or 1 250 or 1,25,000 or 1250
    ([.,٫]\d+)? ([eE][-+]?\d+)? \s?%?""",
    re.VERBOSE,
)
SEPARATOR = re.compile(r"[,.'’٬٫\s]")


@dataclass(frozen=True, eq=False)
class Design:
    """A formula with its data, as R has read them. Use R's objects inside `plain_r`."""

    formula: str
    fitted_formula: str  # without the constant terms
    constants: tuple[str, ...]
    is_mixed: bool
    data: Any  # R's data frame, with its incomplete rows
    kept: Any  # R's logical vector: the complete rows of `data`
    terms: Any  # R's data frame of the terms' values in those rows
    rows: pd.DataFrame  # the formula's columns in those rows, indexed by position in the frame
    outcome: np.ndarray  # a column, or two for cbind(right, wrong)


def design_of(formula: str, frame: pd.DataFrame, family: str) -> Design:
    """R works out terms such as scale(x) on all rows, and only then drops the incomplete ones."""
    columns = frame[variables_of(formula, frame)].reset_index(drop=True)
    columns = columns.replace([np.inf, -np.inf], np.nan)
    too_little = InputError(
        f"{formula} cannot be estimated: it needs three complete rows, and an outcome that varies."
    )
    if len(columns) < 3 or columns.isna().all().any():
        raise too_little
    with listening(formula):
        data = helper("usable_rows")(formula, for_r(formula, columns))
        terms = helper("complete_frame")(formula, data)
        if terms.nrow < 3:
            raise too_little
        if infinite := list(helper("infinite_terms")(terms)):
            raise InputError(
                f"{formula}: {infinite[0]} is infinite in some rows, as log(0) is. Drop those "
                "rows, or change the term."
            )
        outcome = _outcome(formula, terms, family)
        if (outcome == outcome[0]).all():
            raise too_little
        constants = helper("constant_terms")(formula, terms)
        fitted = helper("without_terms")(formula, constants)[0] if len(constants) else formula
    numbers = function("function(d) as.integer(attr(d, 'row.names'))")
    return Design(
        formula=formula,
        fitted_formula=fitted,
        constants=tuple(constants),
        is_mixed=bool(helper("is_mixed")(formula)[0]),
        data=data,
        kept=function("`%in%`")(numbers(data), numbers(terms)),
        terms=terms,
        rows=columns.iloc[np.asarray(numbers(terms)) - 1],
        outcome=outcome,
    )


def variables_of(formula: str, frame: pd.DataFrame) -> list[str]:
    """The columns that a formula uses. Its other names must be R's constants, such as F or pi."""
    names = list(helper("names_in")(formula))
    if not names:
        raise InputError(f"{formula!r} is no formula. Write one like y ~ x + (1|group).")
    for contrast in helper("contrasts_named_in")(formula):
        require_one_of("contrast", contrast.removeprefix("contr."), CONTRASTS)
        names = [name for name in names if name != contrast or name in frame]
    is_constant = function("function(name) is.atomic(get0(name, baseenv(), ifnotfound = list()))")
    for name in names:
        if name not in frame and not is_constant(name)[0]:
            known = ", ".join(map(str, frame.columns))
            raise InputError(f"{formula}: the frame has no column {name}. It has {known}.")
    return [name for name in names if name in frame]


def for_r(formula: str, data: pd.DataFrame) -> Any:
    """R's data frame. Text goes as factor levels, in an order that does not depend on locale."""
    from rpy2.robjects import ListVector

    roles = helper("uses")(formula)
    uses = list(zip(roles, roles.names, strict=True))
    columns = {}
    for name, column in data.infer_objects().items():
        try:
            columns[name] = _variable(column, {role for used, role in uses if used == name})
        except InputError as error:
            raise InputError(f"{formula}: the column {name} {error}") from None
    return function("list2DF")(ListVector(columns))


def _outcome(formula: str, terms: Any, family: str) -> np.ndarray:
    values = helper("outcome_of")(terms, 2 if family == "binomial" else 1)
    if not len(values):
        raise InputError(
            f"{formula}: the outcome must be one number for each row, and not text, categories "
            "or several columns. Convert it, for example with pandas.to_numeric."
        )
    rows = np.array(values).reshape(values.nrow, -1)
    are_counts = (rows % 1 == 0).all() and (rows >= 0).all()
    most = 1 if rows.shape[1] == 1 else np.inf
    if family == "binomial" and not (are_counts and (rows <= most).all()):
        raise InputError(
            f"{formula}: a binomial outcome is 0 or 1, true or false, or counts written as "
            "cbind(right, wrong). Convert it, or use family='gaussian'."
        )
    if family == "poisson" and not are_counts:
        raise InputError(f"{formula}: a poisson outcome is a count. Try family='Gamma'.")
    if family in ("Gamma", "inverse.gaussian") and (rows <= 0).any():
        raise InputError(
            f"{formula}: the outcome must be above 0 for family={family!r}, and in "
            f"{(rows <= 0).sum():,} rows it is not. Drop those rows, or use family='gaussian'."
        )
    return rows


def _variable(column: pd.Series, roles: set[str]) -> Any:
    known = column.dropna().infer_objects()
    kind = types.infer_dtype(known)
    if kind == "boolean":
        return function("as.logical")(_numbers(known, column.index))
    if kind in NUMBERS:
        largest = known.astype(float).abs().max()
        if "label" not in roles or largest < MAX_ID:
            return _numbers(known, column.index)
        if roles != {"label"} or (kind != "integer" and largest > 2**53):
            raise InputError("has ids that are too long to keep apart as numbers. Read it as text.")
    elif kind in TIMES and roles != {"label"}:
        raise InputError("holds dates or times. Convert them to numbers, or to a Categorical.")
    elif kind != "categorical" and "cast" in roles:
        raise InputError("is text, which R would number by its levels. Use pandas.to_numeric.")
    elif kind != "categorical" and "plain" in roles:
        _refuse_written_numbers(known)
        _refuse_spoilt_numbers(known)
    return _factor(known, column.index)


def _numbers(known: pd.Series, index: pd.Index) -> Any:
    """A vector with NA in the other rows. NaN would not do: factor() makes a level of it."""
    from rpy2.rinterface import FloatSexpVector

    values = np.array(known.astype(float).reindex(index))
    vector = FloatSexpVector.from_memoryview(values.data)
    return function("function(x) replace(x, is.na(x), NA)")(vector)


def _factor(known: pd.Series, index: pd.Index) -> Any:
    from rpy2.robjects import StrVector

    factor = known.astype("category").cat.remove_unused_categories().cat
    levels = [str(level) for level in factor.categories]
    if types.is_bool_dtype(factor.categories):
        levels = [level.upper() for level in levels]
    if len(set(levels)) < len(levels):
        raise InputError("has different values that read alike, such as 1 and '1'. Use one type.")
    make = (
        "function(codes, names) structure(as.integer(codes) + 1L, levels = names, class = 'factor')"
    )
    return function(make)(_numbers(factor.codes, index), StrVector(levels))


def _refuse_written_numbers(column: pd.Series) -> None:
    """Only the user knows whether 1,250 is above a thousand or below two."""
    counts = column.astype(str).str.strip().value_counts(sort=False)
    numbers = counts[[bool(WRITTEN_NUMBER.fullmatch(text)) for text in counts.index]]
    are_most = 2 * len(numbers) >= len(counts) or 2 * numbers.sum() >= counts.sum()
    with_separator = [text for text in numbers.index if SEPARATOR.search(text)]
    if not are_most or not with_separator:
        return
    # The best example is a cell that kept the column from being read as numbers.
    unread = counts.index[pd.to_numeric(counts.index, errors="coerce").isna()]
    example = [*unread.intersection(with_separator), *unread, *with_separator][0]
    raise InputError(
        f"is text, such as {example!r}, though it looks like numbers. Read the file with pandas' "
        "thousands= and decimal=, or correct it and use pandas.to_numeric. If these are names of "
        "categories, write factor() around it."
    )


def _refuse_spoilt_numbers(column: pd.Series) -> None:
    """One stray cell makes text of a covariate, and R would give each value its own term."""
    numbers = pd.to_numeric(column, errors="coerce")
    spoilt = column[numbers.isna()]
    if len(spoilt) and numbers.nunique() >= 5 and numbers.notna().mean() >= 0.8:
        raise InputError(
            f"is text, such as {spoilt.iloc[0]!r}, though it looks like numbers. Correct it and "
            "use pandas.to_numeric, or write factor() around it."
        )

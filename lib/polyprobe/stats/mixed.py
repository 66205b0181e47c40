"""Mixed models, fitted by R. A number that is returned is right, and notes say what is missing."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from polyprobe.errors import InputError
from polyprobe.stats import diagnostics
from polyprobe.stats.coding import Contrasts, describe_coding, with_contrasts
from polyprobe.stats.estimation import Estimate, Family, estimate
from polyprobe.stats.fit import COLUMNS, CORRELATIONS, VARIANCES, Fit
from polyprobe.stats.formulas import Design, design_of
from polyprobe.stats.r_session import function, helper, listening, named, plain_r

LEAST_DF = 0.9  # two groups give 1, and below that an interval grows beyond all meaning
TESTS = ["se", "df", "p", "low", "high"]
SINGULAR = {
    "variance": "a random effect's variance is estimated as zero",
    "correlation": "random effects are perfectly correlated, or one is a combination of the others",
}


def fit_mixed(
    formula: str,
    frame: pd.DataFrame,
    reml: bool = True,
    family: str = "gaussian",
    link: str | None = None,
    contrasts: Contrasts = "treatment",
) -> Fit:
    """Fit an lme4 formula, with Satterthwaite's p-values. Without random terms: least squares.

    Incomplete rows are dropped and counted. A factor's reference level is the first category of a
    pandas Categorical, and otherwise the first in sorted order. Any other `family` or `link` is
    fitted by maximum likelihood: by glmer if binomial or poisson, and otherwise by glmmTMB.
    A model that does not converge is refused. `contrasts` is "treatment", "sum", "helmert" or
    "poly", for all factors or as a dict by factor.
    """
    chosen = Family.of(family, link)
    with plain_r() as tidystats:
        design = with_contrasts(design_of(formula, frame, chosen.name), contrasts)
        with listening(formula):
            columns = _fixed_columns(design)
            separated = _separated(design, chosen, columns)
            found = estimate(tidystats, design, chosen, reml)
            return _report(found, chosen, columns, separated, frame.index)


def try_fit(formula: str, frame: pd.DataFrame, reml: bool = True, family: str = "gaussian") -> Fit:
    """For notebooks, which go on when a small run cannot support a model, and show why."""
    try:
        return fit_mixed(formula, frame, reml, family)
    except InputError as error:
        return Fit(formula, notes=(str(error),))


class Comparison(NamedTuple):
    chisq: float
    df: int
    p: float


def compare_fits(smaller: Fit, larger: Fit) -> Comparison:
    """The likelihood-ratio test against a fit that adds terms. Their ML fits are compared."""
    small = smaller._estimate
    large = larger._estimate
    are_alike = smaller.family == larger.family and smaller.link == larger.link
    if small is None or large is None or not are_alike:
        raise InputError("Only two finished fits of one family can be compared. Fit them alike.")
    with plain_r():
        have_same_rows = _same_rows(small.design.rows, large.design.rows)
        if not have_same_rows or not diagnostics.same_outcome(small.by_ml, large.by_ml):
            raise InputError(
                f"The fits have different outcomes or rows ({smaller.rows:,} and {larger.rows:,}). "
                "Fit both to the same data, and drop incomplete rows first."
            )
        parameters = function("function(m) attr(logLik(m), 'df')")
        df = int(parameters(large.by_ml)[0] - parameters(small.by_ml)[0])
        if df <= 0 or not diagnostics.is_nested(small.by_ml, large.by_ml):
            raise InputError(
                f"{smaller.formula} is not nested in {larger.formula}. Give the smaller model "
                "first, and one that adds terms to it second; or compare their AICs."
            )
    gain = larger.loglik - smaller.loglik
    if gain < -0.01:  # a larger model can always fit as well
        raise InputError(
            f"{larger.formula} did not converge to its best fit, so it cannot be tested. "
            "Drop a random slope from both models."
        )
    chisq = max(0.0, 2 * gain)
    return Comparison(chisq, df, float(stats.chi2.sf(chisq, df)))


def _same_rows(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    """By their values, since dropping incomplete rows can change a column's type."""
    shared = one.columns.intersection(other.columns)
    values = [rows[shared].astype(object).reset_index(drop=True) for rows in (one, other)]
    return values[0].equals(values[1])


def _fixed_columns(design: Design) -> pd.DataFrame:
    matrix = helper("fixed_design")(design.fitted_formula, design.data, design.kept)
    if not matrix.ncol:
        return pd.DataFrame(index=range(matrix.nrow))
    return pd.DataFrame(np.array(matrix), columns=list(matrix.colnames))


def _separated(design: Design, family: Family, columns: pd.DataFrame) -> list[str]:
    """The terms whose estimate is infinite. With random terms, the rest then cannot be trusted."""
    if family.has_dispersion or family.link in ("identity", "sqrt", "inverse", "1/mu^2"):
        return []
    hits = design.outcome[:, 0]
    misses = design.outcome[:, 1] if design.outcome.shape[1] == 2 else 1 - hits
    has_ceiling = family.name == "binomial" and family.link != "log"
    pull = (has_ceiling & (misses == 0)).astype(float) - (hits == 0)
    has_trials = hits + misses > 0
    is_infinite = diagnostics.separated(columns.to_numpy()[has_trials], pull[has_trials])
    terms = list(columns.columns[is_infinite])
    if terms and design.is_mixed:
        raise InputError(
            f"{design.formula} cannot be estimated: {_separation(terms)} Drop the term, or leave "
            "out or merge the conditions in which the outcome never varies."
        )
    if design.is_mixed and family.name == "binomial":
        groups = helper("unanimous_groups")(design.terms, design.fitted_formula)
        if len(groups):
            raise InputError(
                f"{design.formula} cannot be estimated: the outcome never varies within a "
                f"{groups[0]}. Keep one row for each, and drop that random term."
            )
    return terms


def _separation(terms: list[str]) -> str:
    return (
        "the predictors separate some outcomes perfectly, so there is no finite estimate of "
        f"{', '.join(terms)}."
    )


def _report(
    found: Estimate, family: Family, columns: pd.DataFrame, separated: list[str], index: pd.Index
) -> Fit:
    design = found.design
    model = found.model
    table = _coefficients(model).reindex(columns.columns)
    variances = _variances(model, family)
    notes = _notes_on_data(design, family, len(index))

    aliased = list(table.index[table["estimate"].isna()])
    notes += [f"{term} cannot be estimated: other terms determine it." for term in aliased]
    confounded = []
    if aliased:  # R drops a term, and credits its effect to the rest
        entangled = columns.columns[diagnostics.entangled(columns.to_numpy())]
        confounded = [term for term in entangled if term not in aliased]
    if confounded:
        notes.append(f"So {', '.join(confounded)} cannot be told apart from what was left out.")

    if separated:
        table.loc[separated] = np.nan
        notes.append(f"In these data {_separation(separated)} compare_fits can still test a term.")
    if design.is_mixed:
        notes += _withhold_saturated(model, family, table, variances)
    elif family.has_dispersion and helper("is_exact")(model)[0]:
        table[TESTS] = np.nan
        notes.append("No term can be tested: the model fits every row exactly.")
    if baseless := list(table.index[table["se"].notna() & (table["df"] < LEAST_DF)]):
        table.loc[baseless] = np.nan
        notes.append(
            f"{', '.join(baseless)} cannot be tested: the data leave less than one degree of "
            "freedom. Add more groups, or drop a term."
        )
    untestable = [term for term in table.index[table["p"].isna()] if term not in aliased]

    why_singular = helper("why_singular")(model)[0]
    if why_singular:
        notes.append(f"Singular fit: {SINGULAR[why_singular]}.")
    if found.searched_again:
        notes.append(
            "lme4's own fit had not settled at the likelihood's maximum, so polyprobe searched "
            "again and refitted it. Estimates and degrees of freedom can differ from plain R's."
        )
    if found.warnings:
        notes.append(f"R says: {' '.join(found.warnings)}")

    def by_row(name: str) -> pd.Series:
        values = pd.Series(np.array(helper(name)(model)), design.rows.index)
        return values.reindex(range(len(index))).set_axis(index)

    method = _method(found, family)
    aic = function("function(m) AIC(m)")
    table = table.reindex([*table.index, *design.constants])
    return Fit(
        formula=design.formula,
        coefficients=table.rename_axis("term").reset_index()[COLUMNS],
        aic=float(aic(found.by_ml)[0]),
        singular=bool(why_singular),
        method=method,
        rows=len(design.rows),
        notes=tuple(notes),
        family=family.name,
        variances=variances,
        correlations=_correlations(model),
        groups={group: int(size) for group, size in named(helper("group_sizes")(model))},
        coding=describe_coding(design),
        reml_aic=float(aic(model)[0]) if method == "REML" else np.nan,
        link=family.link,
        loglik=float(function("function(m) c(logLik(m))")(found.by_ml)[0]),
        fitted=by_row("fitted_values"),
        residuals=by_row("residual_values"),
        _confounded=tuple(confounded),
        _estimate=found,
        _untestable=tuple(untestable),
    )


def _method(found: Estimate, family: Family) -> str:
    if not family.is_linear:
        return "ML"
    if not found.design.is_mixed:
        return "least squares"
    return "REML" if function("lme4::isREML")(found.model)[0] else "ML"


def _notes_on_data(design: Design, family: Family, rows: int) -> list[str]:
    notes = []
    if dropped := rows - len(design.rows):
        notes.append(f"{dropped:,} incomplete rows were dropped.")
    if family.is_linear and len(np.unique(design.outcome)) == 2:
        notes.append(
            "The outcome has only two values, and was fitted as Gaussian. A binary outcome "
            "usually calls for family='binomial'."
        )
    for term in design.constants:
        notes.append(f"{term} cannot be estimated: the data has one level of it.")
    return notes


def _withhold_saturated(
    model: Any, family: Family, table: pd.DataFrame, variances: pd.DataFrame
) -> list[str]:
    """Blank what is arbitrary where fixed terms can mimic a random effect, and give the notes."""
    notes = []
    each = zip(helper("groups_of")(model), helper("mimics")(model), strict=True)
    for row, (group, mimics) in enumerate(each):
        terms = list(mimics)
        if not terms:
            continue
        # lmerTest would count the rows within each group, and give a falsely narrow interval.
        df = 0 if family.is_linear else np.nan
        table.loc[terms, TESTS] = [np.nan, df, np.nan, -np.inf, np.inf]
        variances.loc[row, ["variance", "sd"]] = np.nan
        notes.append(
            f"{', '.join(terms)} cannot be tested: they take up all the differences by {group}, "
            "and leave none to judge them by. Add more groups, or drop a term."
        )
    return notes


def _variances(model: Any, family: Family) -> pd.DataFrame:
    rows = []
    by_group = function("function(blocks) lapply(blocks, diag)")(helper("covariances_of")(model))
    for group, variances in named(by_group):
        rows += [(group, term, variance) for term, variance in named(variances)]
    if family.has_dispersion:
        rows.append(("Residual", "", function("function(m) sigma(m)^2")(model)[0]))
    return pd.DataFrame([(*row, row[2] ** 0.5) for row in rows], columns=VARIANCES)


def _correlations(model: Any) -> pd.DataFrame:
    rows = []
    for group, matrix in named(helper("correlations_of")(model)):
        for (i, first), (j, second) in combinations(enumerate(matrix.rownames), 2):
            rows.append((group, first, second, np.array(matrix)[i, j]))
    return pd.DataFrame(rows, columns=CORRELATIONS)


def _coefficients(model: Any) -> pd.DataFrame:
    found = helper("coefficient_table")(model)
    terms = list(found.rownames) if found.nrow else []
    table = pd.DataFrame(np.array(found).reshape(-1, 3), terms, ["estimate", "se", "df"])
    df = table["df"].fillna(np.inf)  # Wald's test
    margin = stats.t.ppf(0.975, df) * table["se"]
    return table.assign(
        p=2 * stats.t.sf((table["estimate"] / table["se"]).abs(), df),
        low=table["estimate"] - margin,
        high=table["estimate"] + margin,
    )

"""Type III tests of a fit's terms, and its estimated means with their differences."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from polyprobe.errors import InputError
from polyprobe.stats import diagnostics
from polyprobe.stats.estimation import Estimate
from polyprobe.stats.r_session import function, helper, listening, plain_r

TESTS = ["statistic", "df", "den_df", "p"]
MEANS = ["estimate", "se", "df", "low", "high"]
DIFFERENCES = ["estimate", "se", "df", "p", "low", "high"]
NO_GRID = (
    "For means, make each factor a column of the frame, as a pandas Categorical with its reference "
    "level first, and name it plainly in the formula."
)


def type_three_tests(found: Estimate, untestable: Collection[str]) -> pd.DataFrame:
    """Whether each term's coefficients under sum coding are all zero, whatever the fit's coding."""
    design = found.design
    inputs = (design.fitted_formula, design.data, design.kept)
    with plain_r(), listening(design.formula):
        sum_coded = helper("sum_coded")(*inputs)
        terms = np.array(sum_coded.colnames if sum_coded.ncol else [])
        coefficients = helper("coefficient_table")(found.model)
        names = list(coefficients.rownames) if coefficients.nrow else []
        tests = pd.DataFrame(np.nan, [*dict.fromkeys(terms.tolist()), *design.constants], TESTS)
        tests = tests.drop("(Intercept)", errors="ignore")
        if names and len(tests):
            fitted = helper("fixed_matrix")(found.model)
            columns = pd.DataFrame(np.array(fitted), columns=list(fitted.colnames))[names]
            is_blank = columns.columns.isin(untestable)
            hypotheses = _hypotheses(np.array(sum_coded), terms, columns.to_numpy(), is_blank)
            for term, test in _tests(found, hypotheses).items():
                tests.loc[term] = test
    return tests.rename_axis("term").reset_index()


def _hypotheses(
    sum_coded: np.ndarray, terms: np.ndarray, columns: np.ndarray, is_blank: np.ndarray
) -> dict[str, np.ndarray]:
    """For each term that can be tested, the combinations of coefficients that it asks about."""
    sum_sizes = np.linalg.norm(sum_coded, axis=0).clip(min=1e-300)
    sizes = np.linalg.norm(columns, axis=0)
    recoding = np.linalg.lstsq(sum_coded / sum_sizes, columns / sizes)[0]
    # An empty cell leaves a mean over cells undefined.
    is_unknown = diagnostics.entangled(sum_coded) | (abs(recoding[:, is_blank]) > 1e-8).any(axis=1)
    testable = set(terms) - set(terms[is_unknown]) - {"(Intercept)"}
    return {
        term: recoding[terms == term] * sizes / sum_sizes[terms == term, None] for term in testable
    }


def _tests(found: Estimate, hypotheses: dict[str, np.ndarray]) -> dict[str, list[float]]:
    from rpy2.robjects import FloatVector

    estimates, _, den_dfs = np.array(helper("coefficient_table")(found.model)).T
    covariance = np.array(helper("fixed_covariance")(found.model))
    tests = {}
    for term, hypothesis in hypotheses.items():
        effects = hypothesis @ estimates
        wald = effects @ np.linalg.solve(hypothesis @ covariance @ hypothesis.T, effects)
        df = len(effects)
        den_df = den_dfs[0]
        if "lmerModLmerTest" in found.model.rclass:
            den_df = helper("satterthwaite_df")(found.model, FloatVector(hypothesis.flat), df)[0]
        if np.isnan(den_df):
            tests[term] = [wald, df, np.nan, stats.chi2.sf(wald, df)]
        else:
            tests[term] = [wald / df, df, den_df, stats.f.sf(wald / df, df, den_df)]
    return tests


def marginal_means(
    found: Estimate,
    untestable: Collection[str],
    factors: Sequence[str],
    by: Sequence[str] = (),
    pairwise: bool = False,
) -> pd.DataFrame:
    """emmeans' table. A row that rests on a coefficient without a test has none either."""
    design = found.design
    with plain_r(), listening(design.formula, NO_GRID):
        from rpy2.robjects import StrVector

        inputs = (design.fitted_formula, design.data, design.kept)
        grid = helper("reference_grid")(found.model, *inputs)
        _require_factors(design.formula, factors, by, list(helper("factors_in")(grid)))
        labels, numbers, rests_on = helper("marginal_means")(
            grid, StrVector(factors), StrVector(by), pairwise
        )
        levels = pd.DataFrame(dict(enumerate(map(list, labels)))).set_axis(labels.names, axis=1)
        table = pd.DataFrame(np.array(numbers), columns=[*MEANS, "p"] if pairwise else MEANS)
        is_blank = np.isin(list(function("colnames")(rests_on)), list(untestable))
        table.loc[np.array(rests_on)[:, is_blank].any(axis=1)] = np.nan
    return pd.concat([levels, table[DIFFERENCES if pairwise else MEANS]], axis=1)


def _require_factors(
    formula: str, factors: Sequence[str], by: Sequence[str], valid: list[str]
) -> None:
    named = [*factors, *by]
    unknown = [name for name in named if name not in valid]
    if unknown:
        problem = f"{unknown[0]!r} is no factor among its fixed effects"
    elif not factors or len(set(named)) < len(named):
        problem = "name one factor or more, and each only once"
    else:
        return
    raise InputError(f"{formula}: {problem}. Its factors are: {', '.join(valid) or 'none'}.")

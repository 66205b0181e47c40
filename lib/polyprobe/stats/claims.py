"""From a finding to a verdict. A stated rule gives each one, and no judgement of ours."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats

from polyprobe.stats.fit import Fit
from polyprobe.stats.mixed import try_fit
from polyprobe.stats.r_session import r_problem

UNTESTED = "cannot be tested in this profile"
FAILED = "failed"  # said of a check whose model gave no test
ILLUSTRATION = "These data only illustrate the method, so they give no verdict."
IN_THE_PAPER = "From the paper's tables alone:"
TWO_OF_EACH = "It takes two monolingual models and two multilingual ones."
RULES = {
    "positive": "supported if the 95% interval lies above 0, contradicted if below",
    "negative": "supported if the 95% interval lies below 0, contradicted if above",
    "zero": "contradicted if the 95% interval excludes 0, not contradicted if it lies within ±{}",
}
LEAST_UNITS = 5  # models or languages


@dataclass(frozen=True)
class Finding:
    """An estimate with its 95% interval, and the same again in each of its `checks`."""

    estimate: float = np.nan
    low: float = np.nan
    high: float = np.nan
    source: str = ""  # the data, in words
    checks: Mapping[str, "Finding"] = field(default_factory=dict)
    obstacle: str = ""  # why it can give no verdict
    illustration: bool = False
    failed: bool = False  # there were units enough, but their model gave no test
    attempted: bool = True  # False if the run has too few models or languages to ask
    from_paper: bool = False  # our test on a paper's own tables
    units: int = 0  # the models or languages that were fitted
    test: str = ""  # a formula, or words that can follow "by"

    @classmethod
    def of(cls, row: Any, **more: Any) -> Self:
        return cls(row["estimate"], row["low"], row["high"], **more)

    def __format__(self, digits: str) -> str:
        """Without `digits`, it has as many as its interval's width warrants."""
        if np.isnan(self.estimate):
            return "no estimate"
        digits = digits or _digits_for((self.high - self.low) / 2)
        shown = f"{self.estimate:z{digits}} [{_bound(self.low, digits)}, "
        shown += f"{_bound(self.high, digits)}]"
        return shown.removesuffix(" [nan, nan]").replace("-", "−")


NO_DATA = Finding(source="no data", obstacle="This run lacks the data for it.", attempted=False)


def as_rows(findings: Mapping[tuple[str, ...], Finding], labels: list[str]) -> pd.DataFrame:
    """The findings that have an interval, with the parts of their keys as the columns `labels`."""
    rows = [
        (*key, each.estimate, each.low, each.high, each.source) for key, each in findings.items()
    ]
    return pd.DataFrame(rows, columns=[*labels, "estimate", "low", "high", "data"]).dropna()


def _digits_for(half_width: float) -> str:
    """Enough decimals to show two figures of it."""
    if not 0 < half_width < np.inf:
        return ".3g"
    return f".{max(0, 1 - math.floor(math.log10(half_width)))}f"


def _bound(value: float, digits: str) -> str:
    """With more digits if rounding would hide on which side of zero it lies."""
    shown = f"{value:z{digits}}"
    return f"{value:.1g}" if value and not float(shown) else shown


def verdict(rule: str, finding: Finding, margin: float = np.nan) -> tuple[str, str]:
    """The verdict and its reason. A claim of no effect names the `margin` that would matter."""
    if finding.illustration or finding.obstacle:
        return UNTESTED, ILLUSTRATION if finding.illustration else finding.obstacle
    if not np.isfinite([finding.low, finding.high]).all():
        return UNTESTED, "This run has too little data for an interval."
    sign = _sign(finding)
    if not sign and rule == "zero" and -margin < finding.low and finding.high < margin:
        return "not contradicted", f"The interval rules out an effect as large as {margin:.2g}."
    if not sign:
        wide = f", and also an effect as large as {margin:.2g}" if rule == "zero" else ""
        return "inconclusive", f"The interval holds zero{wide}."

    held = [name for name, check in finding.checks.items() if _sign(check) == sign]
    against = [
        f"{name} it is {check}"
        for name, check in finding.checks.items()
        if name not in held and _is_clearly_smaller(check, finding.estimate, sign)
    ]
    if against:
        return "inconclusive", f"A check overturns it: {'; '.join(against)}."
    claimed = {"positive": 1, "negative": -1, "zero": 0}[rule]
    outcome = "supported" if sign == claimed else "contradicted"
    return outcome, _count_checks(finding.checks, held)


def _count_checks(checks: Mapping[str, Finding], held: list[str]) -> str:
    if not checks:
        return ""
    if len(held) == len(checks) == 1:
        return "It holds in its one check."
    failed = [name for name, check in checks.items() if check.failed]
    unclear = [name for name in checks if name not in held + failed]
    if len(held) == len(checks):
        return f"It holds in {len(held)} of {len(checks)} checks."
    sentences = [f"No check overturns it, and {len(held)} of {len(checks)} confirm it."]
    sentences += [f"The check “{name}” is too vague: {checks[name]}." for name in unclear]
    sentences += [f"The fit for the check “{name}” failed." for name in failed]
    return " ".join(sentences)


def _sign(finding: Finding) -> int:
    """1 if the interval lies above zero, -1 if below, and otherwise 0."""
    return int(finding.low > 0) - int(finding.high < 0)


def _is_clearly_smaller(check: Finding, estimate: float, sign: int) -> bool:
    """A check whose interval holds both zero and the estimate could not have told them apart."""
    return check.high < estimate if sign > 0 else check.low > estimate


class Claims:
    """The table of claims, and that of their checks. Stating an id anew replaces its rows."""

    def __init__(self) -> None:
        self._rows: dict[str, list[dict[str, Any]]] = {}
        self._checks: dict[str, list[dict[str, Any]]] = {}

    def add(
        self,
        id: str,
        claim: str,
        rule: str,
        findings: Iterable[Finding],
        headline: bool = False,
        margin: float = np.nan,
        **columns: Any,
    ) -> list[dict[str, Any]]:
        """`findings` come best source first. Each gets a row. The first with a verdict leads."""
        findings = list(findings)
        is_asked = any(finding.attempted and not finding.from_paper for finding in findings)
        rows = []
        checks = []
        for finding in findings:
            worded = f"{IN_THE_PAPER} {claim}" if finding.from_paper else claim
            about = {"id": id, "claim": worded, "source": finding.source}
            outcome, reason = verdict(rule, finding, margin)
            known = not np.isnan(finding.low)
            rows.append(
                about
                | {"run_value": finding.estimate, "verdict": outcome, "reason": reason}
                | {"interval": f"[{finding.low:.3g}, {finding.high:.3g}]" if known else ""}
                | {"result": f"{finding}" if known else ""}
                | {"rule": RULES[rule].format(f"{margin:.2g}"), "headline": False}
                | {"illustration": finding.illustration, "test": finding.test}
                | {"attempted": is_asked and finding.attempted, **columns}
            )
            if outcome == UNTESTED:
                continue
            for subset, check in finding.checks.items():
                numbers = {"estimate": check.estimate, "low": check.low, "high": check.high}
                said = FAILED if check.failed else verdict(rule, check, margin)[0]
                checks.append(about | numbers | {"subset": subset, "verdict": said})
        tested = [i for i, row in enumerate(rows) if row["verdict"] != UNTESTED]
        failed = [i for i, finding in enumerate(findings) if finding.failed]
        best = [*tested, *failed, 0][0]  # a fit that failed tells the reader what to mend
        rows[best]["headline"] = headline
        self._rows[id] = rows
        self._checks[id] = checks
        return rows

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame([row for rows in self._rows.values() for row in rows])

    def checks(self) -> pd.DataFrame:
        return pd.DataFrame([row for rows in self._checks.values() for row in rows])


def across(
    unit: str, formula: str, term: str, rows: pd.DataFrame, comparisons: int = 1
) -> tuple[Fit, Finding]:
    """Test a term with each `unit`, "model" or "language", as one observation.

    Where the rows name a `family`, a clear finding is checked without each family in turn.
    A family of one is no check, since leaving out one observation seldom changes anything.
    If the term is one of several `comparisons`, its interval is widened for them (Bonferroni).
    """
    fit, finding = _test(unit, formula, term, rows, comparisons)
    is_clear = _sign(finding) and not finding.obstacle
    if not is_clear or "family" not in rows:
        return fit, finding
    checks = {}
    sizes = rows.groupby("family", sort=False)[unit].nunique()
    for family in sizes.index[sizes > 1]:
        _, check = _test(unit, formula, term, rows[rows["family"] != family], comparisons)
        if check.failed:
            checks[f"without {family}"] = Finding(obstacle=check.obstacle, failed=True)
        elif not check.obstacle:  # with too few units left, there is no check to make
            checks[f"without {family}"] = check
    return fit, replace(finding, checks=checks)


def _test(
    unit: str, formula: str, term: str, rows: pd.DataFrame, comparisons: int
) -> tuple[Fit, Finding]:
    rows = rows.dropna(subset=rows.columns.intersection(re.findall(r"\w+", formula)))
    fit = try_fit(formula, rows)
    rows = rows[fit.residuals.notna().to_numpy()] if fit.rows else rows  # those that R has kept
    units = rows[unit].nunique()
    row = fit.term(term)
    # A singular fit counts rows as observations, and no test may claim more than its units give.
    estimated = 1 if term == "(Intercept)" else 2
    df = np.minimum(row["df"], units - estimated)
    half_width = row["se"] * stats.t.ppf(1 - 0.025 / comparisons, df)
    is_a_mean = formula.endswith("~ 1")
    finding = Finding(
        row["estimate"],
        row["estimate"] - half_width,
        row["estimate"] + half_width,
        test=f"Student's t over the {unit}s" if is_a_mean else formula,
        units=units,
    )
    if units < LEAST_UNITS:
        obstacle = f"It takes {LEAST_UNITS} {unit}s, and this run has the data for {units}."
        return fit, replace(finding, obstacle=obstacle, attempted=False)
    if unit == "model" and not has_two_of_each(rows):
        return fit, replace(finding, obstacle=TWO_OF_EACH, attempted=False)
    if not fit.rows and r_problem():
        return fit, replace(finding, obstacle="It needs R.", attempted=False)
    if not fit.rows:
        return fit, replace(finding, obstacle=f"The fit failed. {fit.notes[-1]}", failed=True)
    if term in fit._untestable:
        return fit, replace(finding, obstacle="The fit failed to give a test.", failed=True)
    if not np.isfinite(half_width):
        obstacle = "This run lacks the data to estimate it."
        return fit, replace(finding, obstacle=obstacle, attempted=False)
    return fit, finding


def has_two_of_each(rows: pd.DataFrame) -> bool:
    """With fewer models, being multilingual cannot be told from being that model."""
    models = rows.groupby("multilingual")["model"].nunique()
    return bool((models > 1).sum() == 2)


def mean_with_interval(values: Iterable[float]) -> dict[str, float]:
    """Student's 95% interval for the mean of independent values, such as one for each language."""
    known = pd.Series(list(values), dtype=float).dropna()
    half_width = stats.t.ppf(0.975, len(known) - 1) * known.sem() if len(known) > 1 else np.nan
    return {
        "estimate": known.mean(),
        "low": known.mean() - half_width,
        "high": known.mean() + half_width,
    }

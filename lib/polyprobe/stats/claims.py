"""From a finding to a verdict. A stated rule gives each one, and no judgement of ours."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats

from polyprobe.stats.fit import Fit
from polyprobe.stats.mixed import try_fit

UNTESTED = "cannot be tested in this profile"
FAILED = "failed"  # said of a check whose model gave no test
ILLUSTRATION = "These data only illustrate the method, so they give no verdict."
RULES = {
    "positive": "supported if the 95% interval lies above 0, contradicted if below",
    "negative": "supported if the 95% interval lies below 0, contradicted if above",
    "zero": "contradicted if the 95% interval excludes 0, not contradicted if it lies within ±{}",
}
CELL = ["language", "task"]
LEAST_LEAD = 0.02  # a rerun of one fine-tuning can differ by about this much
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

    @classmethod
    def of(cls, row: Any, **more: Any) -> Self:
        return cls(row["estimate"], row["low"], row["high"], **more)

    def __format__(self, digits: str) -> str:
        if np.isnan(self.estimate):
            return "no estimate"
        shown = f"{self.estimate:z{digits}} [{self.low:z{digits}}, {self.high:z{digits}}]"
        return shown.removesuffix(" [nan, nan]").replace("-", "−")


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

    # A check whose interval holds both zero and the estimate could not have told them apart.
    held = [name for name, check in finding.checks.items() if _sign(check) == sign]
    against = [
        f"{name} it is {check:.2g}"
        for name, check in finding.checks.items()
        if name not in held and _excludes(check, finding.estimate, sign)
    ]
    if against:
        return "inconclusive", f"It does not hold throughout: {'; '.join(against)}."
    claimed = {"positive": 1, "negative": -1, "zero": 0}[rule]
    outcome = "supported" if sign == claimed else "contradicted"
    return outcome, _count_checks(finding.checks, len(held))


def _count_checks(checks: Mapping[str, Finding], held: int) -> str:
    failed = [name for name, check in checks.items() if check.failed]
    if not held and not failed:
        return ""
    said = f"It holds in {held} of {len(checks)} checks"
    if failed:
        said += f"; {len(failed)} failed, since the model gives no test {' or '.join(failed)}"
    if held + len(failed) < len(checks):
        said += ", and the rest could not tell"
    return f"{said}."


def _sign(finding: Finding) -> int:
    return int(finding.low > 0) - int(finding.high < 0)


def _excludes(check: Finding, estimate: float, sign: int) -> bool:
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
    ) -> tuple[Finding, dict[str, Any]]:
        """`findings` come best source first. Gives the first that can be tested, and its row."""
        findings = list(findings)
        rows = []
        checks = []
        for finding in findings:
            about = {"id": id, "claim": claim, "source": finding.source}
            outcome, reason = verdict(rule, finding, margin)
            known = not np.isnan(finding.low)
            rows.append(
                about
                | {"run_value": finding.estimate, "verdict": outcome, "reason": reason}
                | {"interval": f"[{finding.low:.3g}, {finding.high:.3g}]" if known else ""}
                | {"rule": RULES[rule].format(f"{margin:.2g}"), "headline": False}
                | {"illustration": finding.illustration, **columns}
            )
            if outcome == UNTESTED:
                continue
            for subset, check in finding.checks.items():
                numbers = {"estimate": check.estimate, "low": check.low, "high": check.high}
                said = FAILED if check.failed else verdict(rule, check, margin)[0]
                checks.append(about | numbers | {"subset": subset, "verdict": said})
        best = next((i for i, row in enumerate(rows) if row["verdict"] != UNTESTED), 0)
        rows[best]["headline"] = headline
        self._rows[id] = rows
        self._checks[id] = checks
        return findings[best], rows[best]

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame([row for rows in self._rows.values() for row in rows])

    def checks(self) -> pd.DataFrame:
        return pd.DataFrame([row for rows in self._checks.values() for row in rows])


def across(unit: str, formula: str, term: str, rows: pd.DataFrame) -> tuple[Fit, Finding]:
    """Test a term with each `unit`, "model" or "language", as one observation.

    Where the rows name a `family`, a clear finding is checked without each family in turn.
    """
    fit, finding = _test(unit, formula, term, rows)
    is_clear = _sign(finding) and not finding.obstacle
    if not is_clear or "family" not in rows:
        return fit, finding
    checks = {}
    for family in rows["family"].unique():
        _, check = _test(unit, formula, term, rows[rows["family"] != family])
        if check.failed:
            checks[f"without {family}"] = Finding(obstacle=check.obstacle, failed=True)
        elif not check.obstacle:  # with too few units left, there is no check to make
            checks[f"without {family}"] = check
    return fit, replace(finding, checks=checks)


def _test(unit: str, formula: str, term: str, rows: pd.DataFrame) -> tuple[Fit, Finding]:
    rows = rows.dropna(subset=[column for column in rows if column in formula.split()])
    fit = try_fit(formula, rows)
    units = rows[unit].nunique()
    row = fit.term(term)
    # A singular fit counts rows as observations, and no test may claim more than its units give.
    estimated = 1 if term == "(Intercept)" else 2
    df = np.minimum(row["df"], units - estimated)
    margin = row["se"] * stats.t.ppf(0.975, df)
    finding = Finding(row["estimate"], row["estimate"] - margin, row["estimate"] + margin)
    if units < LEAST_UNITS:
        obstacle = f"It takes {LEAST_UNITS} {unit}s, and this run has the data for {units}."
    elif unit == "model" and (rows.groupby("multilingual")["model"].nunique() > 1).sum() < 2:
        obstacle = "It takes two monolingual models and two multilingual ones."
    elif not fit.rows:
        return fit, replace(finding, obstacle=fit.notes[-1], failed=True)
    elif not np.isfinite(margin):
        obstacle = "This run lacks the data to estimate it."
        finding = replace(finding, failed=term in fit._untestable)
    else:
        obstacle = ""
    return fit, replace(finding, obstacle=obstacle)


def gates(scores: pd.DataFrame, controls: pd.DataFrame) -> pd.DataFrame:
    """For each language, task and encoding: does it beat its untrained twin and the best baseline?

    It must lead by more than luck allows (one-sided, 5%): the luck of `items` test cases, and that
    of the seeds. Both frames hold one metric for each task.
    """
    rivals = controls.groupby([*CELL, "control", "name"])["value"].agg(["mean", "size"])
    baselines = controls[controls["control"] == "baseline"].groupby(CELL)
    best = baselines.agg({"value": "max", "items": "min"})
    rows = []
    for (*cell, encoding), by_seed in scores.groupby([*CELL, "encoding"], sort=False)["value"]:
        if encoding == "zeroed":  # it is judged by the absolute model that it was
            continue
        twin, seeds = rivals.reindex([(*cell, "untrained", encoding)]).iloc[0]
        baseline, items = best.reindex([tuple(cell)]).iloc[0]
        score = by_seed.mean()
        rival = np.max([twin, baseline])
        share = (score + rival) / 2
        spread = np.nan_to_num(by_seed.var()) * (1 / len(by_seed) + 1 / seeds)
        margin = np.max([LEAST_LEAD, 1.645 * np.sqrt(share * (1 - share) / items + spread)])
        rows.append((*cell, encoding, score, twin, baseline, margin, score - rival > margin))
    columns = [*CELL, "encoding", "score", "untrained", "baseline", "margin", "passed"]
    return pd.DataFrame(rows, columns=columns).astype({"passed": bool})


def failed_gates(
    table: pd.DataFrame, languages: Iterable[str], tasks: Iterable[str], encodings: Iterable[str]
) -> str:
    """Why these encodings cannot be compared on these tasks, or "" if they can.

    Each must pass in most of the languages. Gates never choose among the languages, since keeping
    only those that scored well would bias the test. A model without positions need not pass.
    """
    languages = set(languages)
    said = []
    for task in tasks:
        for encoding in sorted({e.replace("zeroed", "absolute") for e in encodings} - {"none"}):
            wanted = (table["task"] == task) & (table["encoding"] == encoding)
            rows = table[wanted & table["language"].isin(languages)]
            if (passed := rows["passed"].sum()) <= len(languages) / 2:
                score, twin, baseline = 100 * rows[["score", "untrained", "baseline"]].mean()
                said.append(
                    f"The gate for “{task}, {encoding}” is passed in {passed:.0f} of "
                    f"{len(languages)} languages: the models average {score:.1f}, against "
                    f"{twin:.1f} untrained and {baseline:.1f} for the baseline."
                    if len(rows)
                    else f"The controls for “{task}, {encoding}” have not been run."
                )
    return " ".join(said)


def mean_with_interval(values: Iterable[float]) -> dict[str, float]:
    """Student's 95% interval for the mean of independent values, such as one for each language."""
    known = pd.Series(list(values), dtype=float).dropna()
    margin = stats.t.ppf(0.975, len(known) - 1) * known.sem() if len(known) > 1 else np.nan
    return {"estimate": known.mean(), "low": known.mean() - margin, "high": known.mean() + margin}


def holm(p: pd.Series) -> pd.Series:
    """p-values adjusted for the number of tests made."""
    ranked = p.dropna().sort_values()
    return (ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def order_costs(scores: pd.DataFrame, order: str = "shuffled") -> pd.DataFrame:
    """Points lost under that order with `forms` and with `lemmas`, and what forms have `saved`."""
    wide = scores.pivot(
        index=["language", "instrument", "measure"], columns=["order", "words"], values="value"
    )
    wanted = pd.MultiIndex.from_product([["intact", order], ["forms", "lemmas"]])
    wide = 100 * wide.reindex(columns=wanted)
    costs = (wide["intact"] - wide[order]).dropna()
    return costs.assign(saved=costs["lemmas"] - costs["forms"]).reset_index()

"""The table of claims. A stated rule, and no judgement of ours, gives each verdict."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from polyprobe.errors import InputError

UNTESTED = "cannot be tested in this profile"
DECIDED = ("supported", "contradicted")
INTERVAL = ("estimate", "low", "high")
RULES = {
    "positive": "supported if the 95% interval lies above 0, contradicted if below",
    "negative": "supported if the 95% interval lies below 0, contradicted if above",
    "under -2": "supported if the change in AIC is below -2, contradicted if above 2",
    "over 0": "supported if the change in AIC is above 0, contradicted if below -2",
    "level": "contradicted if the 95% interval excludes 0; never supported",
    "none": "contradicted if any test is significant after Holm's correction; never supported",
}

# An estimate, and for most rules low and high. `gate` says why it cannot be judged, and `left_out`
# which of its data failed their gates. `checks()` maps words such as "in Spanish" to a refit, and
# is called only for a claim that is DECIDED so far. A `caveat` ends its reason.
type Finding = Mapping[str, Any]


def verdict(rule: str, estimate: float, low: float = np.nan, high: float = np.nan) -> str:
    if np.isnan(
        [estimate, low, high] if rule in ("positive", "negative", "level") else estimate
    ).any():
        return UNTESTED
    if rule in ("none", "level"):  # finding nothing does not show that there is nothing
        found = estimate if rule == "none" else low > 0 or high < 0
        return "contradicted" if found else "not contradicted"
    supported, contradicted = {
        "positive": (low > 0, high < 0),
        "negative": (high < 0, low > 0),
        "under -2": (estimate < -2, estimate > 2),
        "over 0": (estimate > 0, estimate < -2),
    }[rule]
    return "supported" if supported else "contradicted" if contradicted else "inconclusive"


class Claims:
    """`sources` words each source of data for readers. A claim has one row for each source.

    Stating a claim anew is an error, unless nothing changes or `may_replace()` allows it. A source
    whose words hold one of `illustrations` shows a method, and says nothing about real languages.
    New claims point to `section`: a notebook's number and a heading, joined by #. A finding with no
    estimate is put down to what the run `lacks`.
    """

    def __init__(
        self,
        study: str,
        sources: Mapping[str, str],
        may_replace: Callable[[], bool] = lambda: True,
        illustrations: Collection[str] = (),
        lacks: str = "the data",
    ) -> None:
        self.study, self.sources, self._may_replace = study, sources, may_replace
        self.illustrations, self.section, self._lacks = illustrations, "", lacks
        self._rows: dict[str, pd.DataFrame] = {}
        self._checks: dict[str, list[dict[str, Any]]] = {}

    def add(
        self,
        claim: str,
        rule: str,
        findings: Mapping[str, Finding] | pd.DataFrame,
        paper: float | None = None,
    ) -> None:
        """`findings` is by source, or has that column. Without `paper`, the claim is our own."""
        if isinstance(findings, pd.DataFrame):
            listed = [(row["source"], row) for row in findings.to_dict("records")]
        else:
            listed = list(findings.items())
        checks = {
            source: finding["checks"]()
            for source, finding in listed
            if "checks" in finding and verdict(rule, *interval(finding)) in DECIDED
        }
        rows = pd.DataFrame(
            {
                "study": self.study,
                "claim": claim,
                "paper_value": np.nan if paper is None else paper,
                "source": (words := self.sources.get(source, source)),
                "scope": "beyond the papers" if paper is None else "paper",
                "rule": RULES[rule],
                "section": self.section,
                "illustration": any(mark in words for mark in self.illustrations),
            }
            | _judged(rule, finding, checks.get(source), self._lacks)
            for source, finding in listed or [("no data", {})]
        )
        anew = claim in self._rows and not rows.equals(self._rows[claim])
        if rows["source"].duplicated().any() or anew and not self._may_replace():
            raise InputError(
                f"Two findings share the claim {claim!r} and a source. Name them apart."
            )
        self._rows[claim] = rows
        self._checks[claim] = [
            {"claim": claim, "source": self.sources.get(source, source), "subset": subset}
            | dict(zip(INTERVAL, interval(refit), strict=True))
            | {"verdict": verdict(rule, *interval(refit))}
            for source, refits in checks.items()
            for subset, refit in refits.items()
        ]

    def frame(self) -> pd.DataFrame:
        return pd.concat(self._rows.values(), ignore_index=True)

    def checks(self) -> pd.DataFrame:
        return pd.DataFrame([row for rows in self._checks.values() for row in rows])


def interval(finding: Finding) -> list[float]:
    return [finding.get(name, np.nan) for name in INTERVAL]


def _judged(
    rule: str, finding: Finding, checks: Mapping[str, Finding] | None, lacks: str
) -> dict[str, Any]:
    estimate, low, high = interval(finding)
    found, reason = verdict(rule, estimate, low, high), ""
    if found == UNTESTED:
        reason = "This run has too few observations for an interval."
        reason = f"This run lacks {lacks} to estimate it." if np.isnan(estimate) else reason
    elif np.isinf(high):
        reason = "This run has too few models or groups to bound it."
    elif found in ("inconclusive", "not contradicted") and np.isfinite(
        least := _detectable(finding)
    ):
        reason = f"The smallest effect that it had an 80% chance of showing is {least:.2g}."
    if checks:
        found, reason = _after_checks(rule, found, checks)
    if "gate" in finding:
        found, reason = UNTESTED, finding["gate"]
    elif "left_out" in finding:
        reason = f"{reason} Only what passed its gates is counted. {finding['left_out']}".strip()
    reason = f"{reason} {finding.get('caveat', '')}".strip()
    shown = "" if np.isnan([low, high]).any() else f"[{low:.3g}, {high:.3g}]"
    return {"run_value": estimate, "interval": shown, "verdict": found, "reason": reason}


def _after_checks(rule: str, so_far: str, checks: Mapping[str, Finding]) -> tuple[str, str]:
    """A verdict, for the claim or against it, stands unless the sign turns in one of the refits."""
    sign = 1 if (rule in ("positive", "over 0")) == (so_far == "supported") else -1
    faults: dict[str, list[str]] = {"turns": [], "is no longer clear": [], "cannot be checked": []}
    for subset, refit in checks.items():
        if (found := verdict(rule, *interval(refit))) == UNTESTED:
            faults["cannot be checked"].append(subset)
        elif found != so_far:
            fault = "turns" if sign * refit["estimate"] <= 0 else "is no longer clear"
            faults[fault].append(f"{subset} ({refit['estimate']:+.2g})")
    said = [
        f"It {fault} {'; '.join(where[:3])}{f'; and in {len(where) - 3} more' * (len(where) > 3)}."
        for fault, where in faults.items()
        if where
    ]
    held = len(checks) - sum(map(len, faults.values()))
    what = "It" if so_far == "supported" else "The evidence against it"
    reason = " ".join([f"{what} holds in {held} of {len(checks)} checks.", *said])
    return "inconclusive" if faults["turns"] else so_far, reason


def _detectable(finding: Finding) -> float:
    """2.8 standard errors, where a 95% interval spans 3.9. It is rough for small samples."""
    return finding.get(
        "detectable", (finding.get("high", np.nan) - finding.get("low", np.nan)) / 1.4
    )


def weakest(rows: pd.DataFrame, rule: str) -> pd.DataFrame:
    """For each source, the row least kind to the claim. One that is missing is the least kind."""
    end = "low" if rule == "positive" else "high"
    ordered = rows.sort_values(end, ascending=rule == "positive", na_position="first")
    return ordered.drop_duplicates("source").sort_values("source")


def mean_with_interval(values: Iterable[float]) -> dict[str, float]:
    """Student's 95% interval for the mean of independent values, such as one for each language."""
    known = pd.Series(list(values), dtype=float).dropna()
    margin = stats.t.ppf(0.975, len(known) - 1) * known.sem() if len(known) > 1 else np.nan
    return {"estimate": known.mean(), "low": known.mean() - margin, "high": known.mean() + margin}


def holm(p: pd.Series) -> pd.Series:
    """p-values adjusted for the number of tests made."""
    ranked = p.dropna().sort_values()
    return (ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1).reindex(p.index)

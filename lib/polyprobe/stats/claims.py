"""The table of claims. A stated rule, and no judgement of ours, gives each verdict."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

UNTESTED = "cannot be tested in this profile"
RULES = {
    "positive": "supported if the 95% interval lies above 0, contradicted if below",
    "negative": "supported if the 95% interval lies below 0, contradicted if above",
    "under -2": "supported if the change in AIC is below -2, contradicted if above 2",
    "over 0": "supported if the change in AIC is above 0, contradicted if below -2",
    "none": "contradicted if any test is significant after Holm's correction; never supported",
}

type Finding = Mapping[str, float]  # estimate, and for most rules low and high


def verdict(rule: str, estimate: float, low: float = np.nan, high: float = np.nan) -> str:
    if np.isnan([estimate, low, high] if rule in ("positive", "negative") else estimate).any():
        return UNTESTED
    if rule == "none":  # finding nothing does not show that there is nothing
        return "contradicted" if estimate else "not contradicted"
    supported, contradicted = {
        "positive": (low > 0, high < 0),
        "negative": (high < 0, low > 0),
        "under -2": (estimate < -2, estimate > 2),
        "over 0": (estimate > 0, estimate < -2),
    }[rule]
    return "supported" if supported else "contradicted" if contradicted else "inconclusive"


class Claims:
    """`sources` words each source of data for readers of the table."""

    def __init__(self, study: str, sources: Mapping[str, str]) -> None:
        self.study, self.sources = study, sources
        self._rows: dict[str, list[dict[str, Any]]] = {}

    def add(
        self, claim: str, rule: str, findings: Mapping[str, Finding], paper: float | None = None
    ) -> None:
        """A row for each source. A claim without a value from the paper goes beyond the papers."""
        self._rows[claim] = []  # so that running a cell twice adds nothing
        for source, finding in (findings or {"no data": {}}).items():
            estimate, low, high = (
                finding.get(name, np.nan) for name in ("estimate", "low", "high")
            )
            row = {
                "study": self.study,
                "claim": claim,
                "paper_value": np.nan if paper is None else paper,
                "run_value": estimate,
                "interval": "" if np.isnan([low, high]).any() else f"[{low:.3g}, {high:.3g}]",
                "source": self.sources.get(source, source),
                "verdict": verdict(rule, estimate, low, high),
                "scope": "beyond the papers" if paper is None else "paper",
                "rule": RULES[rule],
            }
            self._rows[claim].append(row)

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame([row for rows in self._rows.values() for row in rows])


def mean_with_interval(values: Iterable[float]) -> dict[str, float]:
    """Student's 95% interval for the mean of independent values, such as one for each language."""
    known = pd.Series(list(values), dtype=float).dropna()
    margin = stats.t.ppf(0.975, len(known) - 1) * known.sem() if len(known) > 1 else np.nan
    return {"estimate": known.mean(), "low": known.mean() - margin, "high": known.mean() + margin}


def holm(p: pd.Series) -> pd.Series:
    """p-values adjusted for the number of tests made."""
    ranked = p.dropna().sort_values()
    return (ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1).reindex(p.index)

"""The first paper's own analyses, refitted: its comparison by AIC, and each printed coefficient."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from polyprobe.evidence.models import Models, comparable
from polyprobe.stats import Finding, try_fit

BASELINE = "r2 ~ depth + size + (1|model)"
ADDED = {  # as the paper's text describes its Figure 3
    "CI": "centered_isotropy",
    "Tokens": "target_tokens",
    "Attention": "max_so_far",
    "Multilingual": "multilingual",
    "CI + tokens": "centered_isotropy + target_tokens",
    "CI + tokens + multilingual": "centered_isotropy + target_tokens + multilingual",
    "All three": "centered_isotropy + target_tokens + max_so_far",
    "All three + multilingual": "centered_isotropy + target_tokens + max_so_far + multilingual",
}
AIC_COLUMNS = ["added", "as released (REML)", "as described (REML)", "as described (ML)"]


class Printed(NamedTuple):
    formula: str
    rows: str  # which of the tables of `Models`
    reml: bool
    values: dict[str, float]


_TOKENS = "_tokens ~ multilingual + language + size + (1|model) + (1|sentence) + (1|word)"
PRINTED = {
    "R²": Printed(
        "r2 ~ multilingual + depth + size + (1|model)",
        "layers",
        True,
        {"multilingual": -0.16, "depth": 0.2, "size": 0.09},
    ),
    "Best R²": Printed(
        "r2 ~ size + multilingual + language",
        "best_layers",
        True,
        {"size": 0.15, "languagees": -0.1, "multilingual": -0.22},
    ),
    "CI": Printed(
        "centered_isotropy ~ z * multilingual + language + size + (1|word) + (1|model)",
        "sentences",
        False,
        {"multilingual": -0.02, "z:multilingual": -0.01},
    ),
    "Attention": Printed(
        "max_attention ~ z + multilingual * language + size + (1|model)",
        "attention",
        False,
        {"multilingual:languagees": -0.09},
    ),
    "Target's tokens": Printed(f"target{_TOKENS}", "tokens", True, {"multilingual": 0.23}),
    "Cue's tokens": Printed(f"cue{_TOKENS}", "tokens", True, {"multilingual": 0.43}),
    "R², full model": Printed(
        f"{BASELINE} + {ADDED['All three + multilingual']}",
        "factors",
        False,
        {"centered_isotropy": 1.2, "target_tokens": -0.58, "max_so_far": -0.14},
    ),
}


def changes_in_aic(models: Models) -> pd.DataFrame:
    """What each factor does to the baseline's AIC: as the authors released it, and as described."""
    sample = comparable(models.factors)
    if not models.can_be_compared or sample.empty:
        return pd.DataFrame(columns=AIC_COLUMNS)
    baseline = try_fit(BASELINE, sample)

    def change(terms: str) -> tuple[float, float]:
        """By REML and by ML. Every row of the table must rest on the same data."""
        if sample[terms.split(" + ")].isna().any(axis=None):
            return np.nan, np.nan
        fit = try_fit(f"{BASELINE} + {terms}", sample)
        return fit.reml_aic - baseline.reml_aic, fit.aic - baseline.aic

    rows = []
    for added, described in ADDED.items():
        # Their released code has the mean attention, and has it in place of the tokens too.
        released = described.replace("max_so_far", "mean_so_far")
        if added == "Tokens":
            released = "mean_so_far"
        rows.append((added, change(released)[0], *change(described)))
    table = pd.DataFrame(rows, columns=AIC_COLUMNS)
    return table.dropna(how="all", subset=AIC_COLUMNS[1:])


def coefficients(models: Models) -> pd.DataFrame:
    """`refit` is on the authors' measurements, and `measured` on this run's."""
    if not models.can_be_compared:
        return pd.DataFrame()
    rows = []
    for outcome, printed in PRINTED.items():
        by_source = getattr(models, printed.rows).groupby("source")
        fits = {source: try_fit(printed.formula, part, printed.reml) for source, part in by_source}
        for term, value in printed.values.items():
            found = {source: f"{Finding.of(fit.term(term)):.4f}" for source, fit in fits.items()}
            rows.append((outcome, term, value, found.get("published"), found.get("measured")))
    table = pd.DataFrame(rows, columns=["outcome", "term", "paper", "refit", "measured"])
    return table.replace("no estimate", None).fillna("–")

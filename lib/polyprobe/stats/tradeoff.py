"""What losing word order costs, with and without morphology, across related languages."""

from typing import Any

import numpy as np
import pandas as pd

from polyprobe.stats.mixed import try_fit

CELL = ["language", "instrument", "measure"]


def order_costs(scores: pd.DataFrame, order: str = "shuffled") -> pd.DataFrame:
    """Points lost under that order with `forms` and with `lemmas`, and what forms have `saved`."""
    wide = scores.pivot(index=CELL, columns=["order", "words"], values="value")
    wanted = pd.MultiIndex.from_product([["intact", order], ["forms", "lemmas"]])
    wide = 100 * wide.reindex(columns=wanted)
    costs = (wide["intact"] - wide[order]).dropna()
    return costs.assign(saved=costs["lemmas"] - costs["forms"]).reset_index()


def proxy_slope(formula: str, rows: pd.DataFrame) -> dict[str, float]:
    """The slope on `proxy`, and its range when each language is left out of the languages' means.

    A singular fit has lost sight of the languages, so a regression on their means stands in for it.
    """
    if rows["language"].nunique() < 4 or "task" in formula and rows["task"].nunique() < 2:
        return {}
    fit, outcome = try_fit(formula, rows), formula.split()[0]
    centred = rows[outcome] - rows.groupby("task")[outcome].transform("mean")
    means = rows.assign(mean=centred).groupby("language")[["mean", "proxy"]].mean()
    others = (means.drop(code).cov()["proxy"] for code in means.index)
    without = pd.Series([c["mean"] / (c["proxy"] or np.nan) for c in others])
    found = (try_fit("mean ~ proxy", means) if fit.singular else fit).term("proxy")
    return found | {"singular": fit.singular, "least": without.min(), "most": without.max()}


def across_families(formula: str, term: str, rows: pd.DataFrame) -> dict[str, Any]:
    """A term, with a random intercept for each family where some hold several languages."""

    def checks() -> dict[str, Any]:
        others = {family: rows[rows["family"] != family] for family in rows["family"].unique()}
        return {f"without {f}": across_families(formula, term, rest) for f, rest in others.items()}

    related = 2 < rows["family"].nunique() < len(rows)
    return {**try_fit(formula + " + (1|family)" * related, rows).term(term), "checks": checks}

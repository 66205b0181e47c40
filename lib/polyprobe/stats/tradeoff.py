"""What losing word order costs, with and without morphology, across related languages."""

import numpy as np
import pandas as pd

from polyprobe.stats.claims import weakest
from polyprobe.stats.mixed import try_fit

CELL = ["language", "instrument", "measure"]


def order_costs(scores: pd.DataFrame, order: str = "shuffled") -> pd.DataFrame:
    """Points lost under that order with `forms` and with `lemmas`, and what forms have `saved`."""
    wide = scores.pivot(index=CELL, columns=["order", "words"], values="value")
    wanted = pd.MultiIndex.from_product([["intact", order], ["forms", "lemmas"]])
    wide = 100 * wide.reindex(columns=wanted)
    costs = (wide["intact"] - wide[order]).dropna()
    return costs.assign(saved=costs["lemmas"] - costs["forms"]).reset_index()


def across_families(formula: str, term: str, rows: pd.DataFrame) -> dict[str, float]:
    """A term, with a random intercept for each family where some hold several languages."""
    related = 2 < rows["family"].nunique() < len(rows)
    return try_fit(formula + " + (1|family)" * related, rows).term(term)


def without_each_family(formula: str, term: str, rows: pd.DataFrame, rule: str) -> dict[str, float]:
    """The refit that is least kind to the claim."""
    refits = [
        across_families(formula, term, rows[rows["family"] != f]) for f in rows["family"].unique()
    ]
    if not refits:
        return {"estimate": np.nan}
    return weakest(pd.DataFrame(refits).assign(source=""), rule).iloc[0].to_dict()

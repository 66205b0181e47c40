"""Does a model beat its controls by more than luck, and what does losing word order cost it?"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

CELL = ["language", "task"]
LEAST_LEAD = 0.02  # a rerun of one fine-tuning can differ by about this much


def gate_margin(score: Any, rival: Any, items: Any, seed_variance: Any = 0) -> Any:
    """The lead that luck gives one time in twenty, on `items` test cases, and at least 0.02."""
    share = (score + rival) / 2
    variance = share * (1 - share) / items + seed_variance
    return np.maximum(LEAST_LEAD, 1.645 * np.sqrt(variance))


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
        spread = np.nan_to_num(by_seed.var()) * (1 / len(by_seed) + 1 / seeds)
        margin = gate_margin(score, rival, items, spread)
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
                what = f"{task} with {encoding} positions"
                said.append(
                    f"The gate for {what} is passed in {passed:.0f} of "
                    f"{len(languages)} languages: the models average {score:.1f}, against "
                    f"{twin:.1f} untrained and {baseline:.1f} for the baseline."
                    if len(rows)
                    else f"The controls for {what} have not been run."
                )
    return " ".join(said)


def order_costs(scores: pd.DataFrame, order: str = "shuffled") -> pd.DataFrame:
    """Points lost under that order with `forms` and with `lemmas`, and what forms have `saved`."""
    wide = scores.pivot(
        index=["language", "instrument", "measure"], columns=["order", "words"], values="value"
    )
    wanted = pd.MultiIndex.from_product([["intact", order], ["forms", "lemmas"]])
    wide = 100 * wide.reindex(columns=wanted)
    costs = (wide["intact"] - wide[order]).dropna()
    return costs.assign(saved=costs["lemmas"] - costs["forms"]).reset_index()

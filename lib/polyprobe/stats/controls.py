"""Does a model beat its controls by more than luck, and what does losing word order cost it?"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from polyprobe.names import name

CELL = ["language", "task"]
LEAST_LEAD = 0.02  # a rerun of one fine-tuning can differ by about this much
STANDARD_ERRORS = 1.645  # the lead that luck gives one time in twenty


def gates(scores: pd.DataFrame, controls: pd.DataFrame, by: str = "encoding") -> pd.DataFrame:
    """For each language, task and model: does it beat its untrained twin and the best baseline?

    It must lead by more than the luck of `items` test cases and of the seeds. A task none of whose
    models has a twin is judged by its baselines. Both frames hold one metric for each task.
    """
    rivals = controls.groupby([*CELL, "control", "name"])["value"].agg(["mean", "size"])
    baselines = controls[controls["control"] == "baseline"].groupby(CELL)
    best = baselines.agg({"value": "max", "items": "min"})
    with_twins = set(controls["task"][controls["control"] == "untrained"])
    rows = []
    for (*cell, model), by_seed in scores.groupby([*CELL, by], sort=False)["value"]:
        if model == "zeroed":  # it is judged by the absolute model that it was
            continue
        twin, seeds = rivals.reindex([(*cell, "untrained", model)]).iloc[0]
        baseline, items = best.reindex([tuple(cell)]).iloc[0]
        score = by_seed.mean()
        rival = np.max([twin, baseline]) if cell[1] in with_twins else baseline
        share = (score + rival) / 2
        variance = share * (1 - share) / items
        variance += np.nan_to_num(by_seed.var()) * np.nansum([1 / len(by_seed), 1 / seeds])
        margin = np.maximum(LEAST_LEAD, STANDARD_ERRORS * np.sqrt(variance))
        rows.append((*cell, model, score, twin, baseline, margin, score - rival > margin))
    columns = [*CELL, by, "score", "untrained", "baseline", "margin", "passed"]
    return pd.DataFrame(rows, columns=columns).astype({"passed": bool})


def failed_gates(gates: pd.DataFrame, languages: Iterable[str], tasks: Iterable[str]) -> str:
    """Why a claim on these tasks can have no verdict, or "" if it can.

    Each model in `gates` must pass in most of the languages. Gates never choose among the
    languages, since keeping only those that scored well would bias the test.
    """
    languages = set(languages)
    said = []
    for task in tasks:
        rows = gates[(gates["task"] == task) & gates["language"].isin(languages)]
        if rows.empty:
            said.append(f"The controls for {name(task)} have not been run.")
        for model, passed in rows.groupby(gates.columns[2])["passed"].sum().items():
            if passed <= len(languages) / 2:
                said.append(
                    f"{name(task)}: the model “{model}” passes its gate in {passed:.0f} of "
                    f"{len(languages)} languages, which is too few."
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

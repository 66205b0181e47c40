"""A score counts as evidence about pretraining only if it beats its controls."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from polyprobe.stats.claims import mean_with_interval

CELL = ["language", "task"]
LEAST_LEAD = 0.02  # a rerun of one fine-tuning can differ by about this much
LEAST_LANGUAGES = 3


def gates(scores: pd.DataFrame, controls: pd.DataFrame) -> pd.DataFrame:
    """For each language, task and encoding: does it beat its untrained twin and the best baseline?

    It must lead by more than luck allows (one-sided, 5%): the luck of `items` test cases, and that
    of the seeds. Both frames hold one metric for each task.
    """
    rivals = controls.groupby([*CELL, "control", "name"])["value"].agg(["mean", "size"])
    baselines = controls[controls["control"] == "baseline"].groupby(CELL)[["value", "items"]].max()
    rows = []
    for (*cell, encoding), own in scores.groupby([*CELL, "encoding"], sort=False)["value"]:
        twin, seeds = rivals.reindex([(*cell, "untrained", encoding)]).iloc[0]
        baseline, items = baselines.reindex([tuple(cell)]).iloc[0]
        if encoding == "zeroed":  # it is judged by the absolute model that it was
            continue
        score, rival = own.mean(), np.max([twin, baseline])
        share, spread = (score + rival) / 2, np.nan_to_num(own.var()) * (1 / len(own) + 1 / seeds)
        margin = np.max([LEAST_LEAD, 1.645 * np.sqrt(share * (1 - share) / items + spread)])
        rows.append((*cell, encoding, score, twin, baseline, margin, score - rival > margin))
    columns = [*CELL, "encoding", "score", "untrained", "baseline", "margin", "passed"]
    return pd.DataFrame(rows, columns=columns).astype({"passed": bool})


class Gated:
    """The gates that a claim about some tasks and encodings needs. Only our own runs have any."""

    def __init__(
        self, table: pd.DataFrame, tasks: Any, encodings: Iterable[str], name: Any = str
    ) -> None:
        self.name = name  # words a task's or a language's code for readers
        self.tasks, self.encodings = None if tasks is None else list(tasks), list(encodings)
        wanted = table["encoding"].isin(self.encodings)
        self.table = table[wanted & table["task"].isin(self.tasks or table["task"])]

    def keep(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows whose gates passed. With too few languages left, none of ours."""
        keys = CELL if self.tasks is None else ["language"]
        needed = len(self.tasks or [0]) * len(self.encodings)
        passed = self.table.groupby(keys)["passed"].sum().eq(needed).rename("passed").reset_index()
        good = rows[keys].merge(passed, how="left", on=keys)["passed"].eq(True).to_numpy()
        ours = (rows["source"] == "measured").to_numpy()
        least = min(LEAST_LANGUAGES, rows["language"][ours].nunique())
        return rows[~ours | good & (rows["language"][ours & good].nunique() >= least)]

    def judge(self, rows: pd.DataFrame, estimate: Any) -> dict[str, dict[str, Any]]:
        """For each source, `estimate` of the rows that passed, or of all with the failed gates."""
        found: dict[str, dict[str, Any]] = {"measured": {}}
        kept = self.keep(rows)
        for source, every in rows.groupby("source"):
            part = kept[kept["source"] == source]
            found[str(source)] = dict(estimate(part if len(part) else every))
            if len(part) < len(every):
                found["measured"]["left_out" if len(part) else "gate"] = self.failures(every)
        return found

    def over_languages(self, values: pd.Series) -> dict[str, dict[str, Any]]:
        """The mean of the languages' means. The index has source, language and perhaps task."""
        rows = values.dropna().rename("value").reset_index()
        return self.judge(rows, lambda r: mean_with_interval(r.groupby("language")["value"].mean()))

    def failures(self, rows: pd.DataFrame) -> str:
        own = self.table.merge(rows[[c for c in CELL if c in rows]].drop_duplicates())
        failed, said = own[~own["passed"].astype(bool)], []
        for task, part in failed.groupby("task", sort=False):
            score, twin, baseline, margin = 100 * part.loc[:, "score":"margin"].mean()
            where = ", ".join(map(self.name, part["language"].unique()))
            said.append(
                f"The gate for {self.name(task)} failed in {where}, where "
                f"pretrained models average {score:.1f}, against {twin:.1f} untrained and "
                f"{baseline:.1f} for the baseline, and must lead by {margin:.1f}."
            )
        return " ".join(said) or "Its gates are unknown: the controls have not been run."

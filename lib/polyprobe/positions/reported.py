"""The values that Tatariya et al. print, in the shape of this project's own tables."""

import pandas as pd

from polyprobe.files import DATA
from polyprobe.positions.tasks import TASKS

MAIN_METRIC = {name: task.metric for name, task in TASKS.items()}


def reported_typology() -> pd.DataFrame:
    """Table 1: language, measure, value."""
    table = pd.read_csv(DATA / "reported" / "table1.csv").drop(columns="order")
    return table.melt("language", var_name="measure").assign(source="paper")


def reported_sizes() -> pd.DataFrame:
    """Table 5: language, task, train, dev, test."""
    return pd.read_csv(DATA / "reported" / "table5.csv")


def reported_scores() -> pd.DataFrame:
    """Table 6: language, encoding, task, value (0 to 1), sd."""
    return pd.read_csv(DATA / "reported" / "table6.csv").assign(source="paper")


def main_metric(scores: pd.DataFrame) -> pd.DataFrame:
    return scores[scores["metric"] == scores["task"].map(MAIN_METRIC).astype("str")]


def as_table6(scores: pd.DataFrame) -> pd.DataFrame:
    """A run's scores in that shape: each task's main metric, as a mean and SD over seeds."""
    keys = ["language", "encoding", "task"]
    cells = main_metric(scores).groupby(keys, sort=False, as_index=False)["value"]
    return cells.agg(value="mean", sd="std").assign(source="measured")

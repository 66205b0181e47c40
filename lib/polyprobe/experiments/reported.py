"""The authors' own numbers, in the shape of our tables: measurements, and the papers' tables."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from polyprobe.errors import InputError
from polyprobe.io import sources
from polyprobe.io.files import DATA
from polyprobe.positions.tasks import TASKS

MAIN_METRIC = {name: task.metric for name, task in TASKS.items()}


def published_models(dataset: str) -> list[str]:
    """The models that they measured on "raw-c" or "saw-c", named without the owner."""
    prefix = f"published/tokens/{dataset}/"
    return [s.name.removeprefix(prefix) for s in sources.catalogue() if s.name.startswith(prefix)]


@dataclass(frozen=True, eq=False)
class Published:
    """Each table is fetched when first used, so that one missing file costs only its own table."""

    ALWAYS = ("distances", "isotropy", "tokens")  # a run can do without their attention
    causal = False
    readout = "in_place"
    model: str
    dataset: str
    pairs: pd.DataFrame

    def reference(self, table: str) -> str:
        return f"source:published/{table}/{self.dataset}/{self.model.rpartition('/')[2]}"

    def _read(self, table: str, columns: dict[str, str]) -> pd.DataFrame:
        (path,) = sources.locate(self.reference(table))
        frame = pd.read_csv(path, usecols=list(columns), keep_default_na=False, na_values=[""])
        return frame.rename(columns=columns)[list(columns.values())]

    @cached_property
    def parameters(self) -> int:
        # For DistilBETO their token file gives a count 0.6% lower. This one matches their Table 1.
        (path,) = sources.locate(self.reference("distances"))
        return int(pd.read_csv(path, nrows=1)["n_params"].iloc[0])

    @cached_property
    def distances(self) -> pd.DataFrame:
        sides = ["sentence1", "sentence2"]
        columns = {"Layer": "layer", "Distance": "distance"} | {side: side for side in sides}
        numbered = self.pairs[sides].assign(pair=range(len(self.pairs)))
        frame = self._read("distances", columns).merge(numbered, on=sides)
        if frame["pair"].nunique() != len(self.pairs):
            raise InputError(f"{self.reference('distances')} lacks some of these pairs.")
        return frame[["pair", "layer", "distance"]]

    @cached_property
    def _isotropy(self) -> pd.DataFrame:
        columns = {
            "sentence": "sentence",
            "Layer": "layer",
            "centered_isotropy": "centered_isotropy",
            "mean_dist": "mean_cosine_distance",
            "intra_sentence_similarity": "intra_sentence_similarity",
            "num_tokens_original": "input_tokens",
        }
        return self._read("isotropy", columns)

    @property
    def isotropy(self) -> pd.DataFrame:
        return self._isotropy.drop(columns="input_tokens")

    @cached_property
    def tokens(self) -> pd.DataFrame:
        columns = {
            "sentence": "sentence",
            "num_tokens_target": "target_tokens",
            "num_tokens_disambiguating": "cue_tokens",
            "num_tokens_total": "sentence_tokens",
            "word": "word",
        }
        lengths = self._isotropy[["sentence", "input_tokens"]].drop_duplicates()
        return self._read("tokens", columns).merge(lengths, on="sentence")

    @cached_property
    def attention(self) -> pd.DataFrame:
        columns = {
            "sentence": "sentence",
            "Layer": "layer",
            "Head": "head",
            "Attention": "attention",
        }
        frame = self._read("attention", columns)
        return frame.assign(layer=frame["layer"] + 1, head=frame["head"] + 1)  # theirs start at 0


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

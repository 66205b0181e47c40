"""The first study's tables, joined for tests in which a model is one observation."""

import pandas as pd

from polyprobe.book.chapter import Chapter
from polyprobe.experiments.entries import dataset
from polyprobe.experiments.measuring import once

EACH = ["source", "language", "model"]


class Models:
    """A row of `layers`, `isotropy`, `attention` or `factors` is a model's layer in one language.

    `sentences` and `tokens` have a row for each sentence, and `counts` a model's mean of those.
    """

    def __init__(self, run: Chapter) -> None:
        self.run = run
        self.model_labelled = {
            code for code, own in run.stimuli.items() if "model-labelled" in dataset(own).rated_by
        }
        self.layers = self._load("r2").eval("depth = (layer + 1) / (layers + 1)")
        self.best_layers = self._load("best_r2")
        self.tokens = self._load("tokens")
        self.counts = _mean_by(self.tokens)
        self.sentences = _with_z(self._load("isotropy"))
        self.sentences["bound"] = self.sentences.eval("input_tokens / (input_tokens - 1)")
        self.isotropy = _mean_by(self.sentences, "layer")
        self.attention = _by_layer(_with_z(self._load("attention")))
        self.factors = (
            self.layers.query("layer >= 1")
            .eval("depth = layer / layers")
            .merge(self.isotropy[[*EACH, "layer", "centered_isotropy"]])
            .merge(self.counts[[*EACH, "target_tokens"]])
            .merge(self.attention[[*EACH, "layer", "max_so_far", "mean_so_far"]], how="left")
        )

    def _load(self, table: str) -> pd.DataFrame:
        """The encoders' rows. Model-labelled stimuli count only if there are no others."""
        rows = self.run.read(table).dropna(subset="multilingual")
        real = rows[~rows["language"].isin(self.model_labelled)]
        rows = real if len(real) else rows
        english_first = sorted(rows["language"].unique(), key=lambda code: code != "en")
        return rows.assign(language=pd.Categorical(rows["language"], english_first))


def comparable(rows: pd.DataFrame) -> pd.DataFrame:
    """Each model once, in the languages that have both kinds of model."""
    rows = once(rows)
    return rows[rows.groupby("language")["multilingual"].transform("nunique") == 2]


def _with_z(rows: pd.DataFrame) -> pd.DataFrame:
    """`z` is depth, standardised within each model."""
    rows = rows[rows["layer"] >= 1]
    layers = rows.groupby(["source", "model"])["layer"]
    return rows.assign(z=(rows["layer"] - layers.transform("mean")) / layers.transform("std"))


def _mean_by(rows: pd.DataFrame, *more: str) -> pd.DataFrame:
    keys = [*EACH, "stimuli", "family", *more]
    return rows.groupby(keys, as_index=False, sort=False).mean(numeric_only=True)


def _by_layer(heads: pd.DataFrame) -> pd.DataFrame:
    """Each layer's strongest head, and the attention to the cue up to that layer."""
    strongest = heads.groupby([*EACH, "layer"])["attention"].transform("max")
    layers = _mean_by(heads.assign(max_attention=strongest), "layer")
    layers["max_so_far"] = layers.groupby(EACH)["max_attention"].cummax()
    layers["mean_so_far"] = layers.groupby(EACH)["attention"].cumsum() / layers["layer"]
    return layers

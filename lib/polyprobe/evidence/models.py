"""The first study's tables, made ready for tests in which a model is one observation."""

from dataclasses import replace

import pandas as pd
from IPython.display import display

from polyprobe.book import Chapter, counted, listed
from polyprobe.evidence.judge import NO_DATA
from polyprobe.experiments.measuring import once
from polyprobe.names import name
from polyprobe.stats.claims import LEAST_UNITS, TWO_OF_EACH, Finding, across, has_two_of_each

EACH = ["source", "language", "model"]
OVER_WORDS = "a paired jackknife over words"
WHY_LEFT_OUT = {
    "undeclared": "Give it a `language:` in the profile, or write `multilingual: true`.",
    "decoder": "It reads from left to right, and the paper is about encoders.",
    "model-labelled": "Its stimuli are model-labelled, and this run has people's ratings too.",
    "alone": "No model of the other kind, monolingual or multilingual, was measured there.",
}


class Models:
    """A row of `layers`, `isotropy`, `attention` or `factors` is a model's layer in one language.

    `sentences` and `tokens` have a row for each sentence, and `counts` a model's mean of those.
    """

    def __init__(self, run: Chapter) -> None:
        self.run = run
        r2 = run.read("r2")
        ratings = run.ratings([code for code in run.stimuli if code in set(r2["language"])])
        is_made_up = (ratings["stimuli"] + ratings["rated_by"]).str.contains("model-labelled")
        self.model_labelled = set(ratings["language"][is_made_up])

        self.layers = self._load("r2").eval("depth = (layer + 1) / (layers + 1)")
        self.best_layers = self._load("best_r2")
        self.siblings = once(run.read("siblings"))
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
        self._note_those_left_out(r2)

    @property
    def can_be_compared(self) -> bool:
        return has_two_of_each(comparable(self.layers))

    @property
    def are_enough_for_a_verdict(self) -> bool:
        return self.can_be_compared and comparable(self.layers)["model"].nunique() >= LEAST_UNITS

    def test(self, formula: str, term: str, rows: pd.DataFrame, show: bool = False) -> Finding:
        """The term's estimate across models. With `show`, the whole fit is displayed too."""
        rows = comparable(rows)
        if rows.empty:
            return NO_DATA
        sources = listed(map(name, rows["source"].unique()))
        models = counted(rows["model"].nunique(), "model")
        data = f"{sources}: {models} on {listed(rows['stimuli'].unique())}"
        if not has_two_of_each(rows):
            return Finding(source=data, obstacle=TWO_OF_EACH, attempted=False)
        if rows["model"].is_unique:  # as in one language, where a model's mean is its only row
            formula = formula.removesuffix(" + (1|model)")
        fit, finding = across("model", formula, term, rows)
        if show:
            display(fit)
        is_made_up = rows["language"].isin(self.model_labelled).any()
        return replace(finding, source=data, illustration=bool(is_made_up))

    def sibling_gaps(self) -> list[Finding]:
        """Each monolingual model's lead over its sibling, the least clear one first."""
        real = self.siblings[~self.siblings["language"].isin(self.model_labelled)]
        gaps = []
        for _, row in (real if len(real) else self.siblings).sort_values("low").iterrows():
            data = f"{row['model']} and {row['sibling']} on {row['stimuli']}"
            gap = Finding.of(row, source=f"{name(row['source'])}: {data}", test=OVER_WORDS)
            gaps.append(replace(gap, illustration=row["language"] in self.model_labelled))
        return gaps

    def _load(self, table: str) -> pd.DataFrame:
        """The encoders' rows. Model-labelled stimuli count only if there are no others."""
        rows = self.run.read(table).dropna(subset="multilingual")
        real = rows[~rows["language"].isin(self.model_labelled)]
        rows = real if len(real) else rows
        english_first = sorted(rows["language"].unique(), key=lambda code: code != "en")
        return rows.assign(language=pd.Categorical(rows["language"], english_first))

    def _note_those_left_out(self, r2: pd.DataFrame) -> None:
        in_one_notebook = set(self.layers["model"]) ^ set(self.counts["model"])
        if len(self.counts) and len(self.layers) and in_one_notebook:
            self.run.note(
                "different models",
                f"Only one of notebooks 02 and 03 has measured {listed(sorted(in_one_notebook))}. "
                "To count everywhere, a model must be in the profile.",
            )
        if r2["model"].nunique() < 2:  # nothing was to be compared
            return
        tested = comparable(self.layers).groupby("language")["model"].agg(set)
        for _, row in r2.drop_duplicates(["language", "model"]).iterrows():
            if row["model"] in tested.get(row["language"], ()):
                continue
            cause = "alone" if row["language"] in set(self.layers["language"]) else "model-labelled"
            why = WHY_LEFT_OUT.get(row["kind"], WHY_LEFT_OUT[cause])
            what = f"{row['model']} in {name(row['language'])}"
            self.run.note(what, f"It is in no test across models. {why}")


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

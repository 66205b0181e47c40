"""The second study's tables, beside the paper's, as its statistical models need them."""

from functools import partial
from typing import Any

import pandas as pd

from polyprobe import plots, stats
from polyprobe.book.chapter import Chapter
from polyprobe.positions import reported

CELL = ["source", "language", "task"]
PROXIES = ["av", "eta", "mattr", "fertility", "hde", "roe", "so_roe", "token_order"]


class PositionData:
    """The source of a row is "measured" here, or the "paper".

    | frame | a row for each | values |
    |---|---|---|
    | arms, sd | source, language and task (the index) | a column for each encoding |
    | costs | those, and absolute or relative | cost, and its share of the score |
    | proxies | source, language and measure | proxy, in standard deviations |
    | about | real treebank | case, family, the proxies |
    | losses | those, instrument and measure | forms, lemmas, saved |
    | all_losses | the same, with the generated languages | the same |
    """

    def __init__(self, run: Chapter) -> None:
        self.run = run
        scores = pd.concat([reported.reported_scores(), reported.as_table6(run.read("scores"))])
        encodings = ["none", "absolute", "relative", "rotary", "zeroed"]
        self.arms, self.sd = (
            scores.pivot(index=CELL, columns="encoding", values=values).reindex(columns=encodings)
            for values in ("value", "sd")
        )
        costs = self.arms[["absolute", "relative"]].sub(self.arms["none"], axis=0).stack().dropna()
        self.costs = costs.reset_index(name="cost").join(self.arms["none"], on=CELL)
        self.costs["share"] = self.costs["cost"] / (self.costs["cost"] + self.costs["none"])

        ours = run.read("typology").assign(source="measured")
        proxies = pd.concat([reported.reported_typology(), ours]).dropna(subset="value")
        proxies = proxies[proxies["measure"].isin(PROXIES)].reset_index()
        values = proxies.groupby(["source", "measure"])["value"]
        proxies["proxy"] = (proxies["value"] - values.transform("mean")) / values.transform("std")
        self.proxies = proxies[["source", "language", "measure", "proxy"]]
        self._gates = pd.concat([run.read("gates"), run.read("probe_gates")])

        self.treebanks, self.tradeoff = run.read("treebanks"), run.read("tradeoff")
        self.about = self.treebanks.query("generated == False and repeats == ''")
        self.about = self.about.assign(source="measured")
        self.losses = stats.order_costs(self.tradeoff).merge(self.about)
        self.all_losses = stats.order_costs(self.tradeoff).merge(self.treebanks)
        self._instrument_gates = run.read("tradeoff_gates")

        measured = ", ".join(scores["language"][scores["source"] == "measured"].unique())
        local = bool(run.languages) and run.settings.pretraining.start == "local"
        real = any(not run.settings.languages[code].generated for code in run.languages)
        self.illustrations = ["generated"] + [f"({measured}"] * (bool(measured) and not real)
        self.sources = plots.SOURCES | {
            "measured": f"measured here ({measured}{'; local start' * local})",
            "treebanks": f"measured here ({len(self.about)} treebanks)",
        }

    def gated(self, tasks: Any = None, encodings: Any = None) -> stats.Gated:
        """By default, for every task and for both of the paper's kinds of position."""
        usual = [e for e in ("absolute", "relative") if e in self.run.encodings] or ["relative"]
        return stats.Gated(self._gates, tasks, encodings or usual, plots.name)

    def passing(self, instruments: Any) -> stats.Gated:
        return stats.Gated(self._instrument_gates, instruments, ["intact"], plots.name)

    def over_treebanks(self, formula: str, rows: pd.DataFrame) -> dict[str, Any]:
        """A formula's one term, over the languages that passed their gates, allowing for kin."""
        term = formula.split("~ ")[1].replace("1", "(Intercept)")
        fit = partial(stats.across_families, formula, term)
        return {"treebanks": self.passing(rows["instrument"].unique()).judge(rows, fit)["measured"]}

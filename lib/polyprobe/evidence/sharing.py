"""The experiment on sharing, made ready for tests in which a language is one observation."""

from dataclasses import replace

import numpy as np

from polyprobe.book import Chapter, counted
from polyprobe.evidence.judge import NO_DATA
from polyprobe.names import name
from polyprobe.stats.claims import Finding, across
from polyprobe.stats.controls import LEAST_LEAD


class SharingScores:
    def __init__(self, run: Chapter) -> None:
        self.rows = run.read("sharing")
        self.origin = name(run.origin("sharing"))

    def lead(self, better: str, worse: str, measure: str = "auc", narrow: bool = False) -> Finding:
        """One condition minus another: the mean over languages, of the means over seeds."""
        widths = self.rows["width"]
        width = widths.min() if narrow else widths.max()
        means = self.rows[widths == width].pivot_table(
            "value", "language", ["measure", "condition"]
        )
        needed = {(measure, better), (measure, worse), ("auc", "own"), ("auc", "untrained")}
        if not needed <= set(means) or (narrow and widths.nunique() < 2):
            return NO_DATA
        leads = (means[measure, better] - means[measure, worse]).reset_index(name="lead")
        _, finding = across("language", "lead ~ 1", "(Intercept)", leads)

        control = np.maximum(means["auc", "untrained"], means["auc_bag_of_words", "own"])
        has_learnt = means["auc", "own"] - control > LEAST_LEAD
        if has_learnt.mean() <= 0.5:
            finding = replace(finding, obstacle="In most languages, training gained too little.")
        data = f"{self.origin}: {counted(len(leads), 'language')}, width {width:g}"
        return replace(finding, source=data)

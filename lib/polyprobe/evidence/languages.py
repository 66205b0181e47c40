"""The second study's scores, ours and the paper's, with a language as one observation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from polyprobe.book import Chapter, counted
from polyprobe.experiments import reported
from polyprobe.names import name
from polyprobe.stats.claims import Finding, across
from polyprobe.stats.controls import failed_gates

EACH = ["source", "language"]


class Languages:
    """Generated languages count only if the run has scored no real one."""

    def __init__(self, run: Chapter) -> None:
        self.run = run
        self.generated = [c for c in run.languages if run.settings.languages[c].generated]
        ours = reported.as_table6(run.read("scores"))
        real = ours[~ours["language"].isin(self.generated)]
        self.has_real = not real.empty
        self.has_scores = not ours.empty
        self.scores = pd.concat([real if self.has_real else ours, reported.reported_scores()])
        self.gates = run.read("gates")
        measured = pd.concat([run.read("typology"), run.read("type_token_ratio")])
        proxies = pd.concat([measured.assign(source="measured"), reported.reported_typology()])
        self.proxies = proxies.pivot_table("value", EACH, "measure")

    def points(self, task: str) -> pd.DataFrame:
        """A row for each source and language, with a column for each encoding and each proxy.

        `cost` is relative minus none, and `share` is that in percent of the score.
        """
        wide = 100 * self.scores[self.scores["task"] == task].pivot_table("value", EACH, "encoding")
        encodings = list(dict.fromkeys(["none", "absolute", "relative", *wide]))
        wide = wide.reindex(columns=encodings)
        wide["cost"] = wide["relative"] - wide["none"]
        wide["share"] = 100 * wide["cost"] / wide["relative"]
        return wide.join(self.proxies)

    def with_sizes(self, parsing: pd.DataFrame) -> pd.DataFrame:
        """With `log_size`, the logarithm of the number of training sentences."""
        codes = [code for source, code in parsing.index if source == "measured"]
        ours = self.run.splits(codes).assign(source="measured")
        sizes = pd.concat([reported.reported_sizes().assign(source="paper"), ours])
        sentences = sizes[sizes["task"] == "ud"].set_index(EACH)["train"].astype(float)
        return parsing.assign(log_size=np.log(sentences.reindex(parsing.index)))

    def test(
        self,
        formula: str,
        term: str,
        rows: pd.DataFrame,
        tasks: Sequence[str] = ("ud",),
        encodings: Sequence[str] = ("relative",),
        comparisons: int = 1,
    ) -> list[Finding]:
        """A finding for each source. Ours needs these encodings to pass their gates in `tasks`."""
        outcome = formula.split()[0]
        findings = []
        for source, part in rows.dropna(subset=outcome).reset_index().groupby("source"):
            _, finding = across("language", formula, term, part, comparisons)
            origin = self.run.origin("scores") if source == "measured" else source
            data = f"{name(origin)}: {counted(len(part), 'language')}"
            finding = replace(finding, source=data, from_paper=source == "paper")
            if source == "measured":
                gates = self.gates.assign(task=self.gates["task"].map(name))
                failed = failed_gates(gates, part["language"], map(name, tasks), encodings)
                is_made_up = bool(part["language"].isin(self.generated).any())
                obstacle = finding.obstacle or failed
                finding = replace(finding, obstacle=obstacle, illustration=is_made_up)
            findings.append(finding)
        return findings

"""Notebook 08's three instruments, for tests in which a treebank is one observation."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd
from IPython.display import display

from polyprobe.book import Chapter, counted
from polyprobe.evidence.judge import NO_DATA
from polyprobe.experiments.word_parser import position_costs
from polyprobe.names import name
from polyprobe.stats.claims import Finding, across
from polyprobe.stats.controls import failed_gates, order_costs

NO_FAMILY = (
    "It is in no test across treebanks, since its family of languages is unknown. Give it a "
    "`family:` in the profile. A language without relatives is a family of its own."
)


class Treebanks:
    """Tests take one real treebank of each language, if its family and its case are known."""

    def __init__(self, run: Chapter) -> None:
        self.described = run.read("treebanks")
        self.real = self.described.query("generated == False and repeats == ''")
        # Earlier releases wrote a treebank's own code for a family that was unknown.
        has_family = self.real.eval("family != '' and family != language")
        self.about = self.real[has_family & (self.real["case"] >= 0)]
        for code in self.real["language"][~has_family]:
            run.note(f"the treebank {code}", NO_FAMILY)
        self.origin = name(run.origin("treebanks", "tradeoff", "word_parser"))
        self.scores = run.read("tradeoff")
        self.gates = run.read("tradeoff_gates")
        self.parsed = position_costs(run.read("word_parser"), run.read("word_parser_samples"))
        self.word_parser = self.parsed.merge(self.about)

    def costs(
        self,
        instrument: str,
        measure: str,
        order: str = "shuffled",
        scores: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """What that `order` costs with `forms` and with `lemmas`, and what forms have `saved`."""
        costs = order_costs(self.scores if scores is None else scores, order).merge(self.about)
        return costs[(costs["instrument"] == instrument) & (costs["measure"] == measure)]

    @staticmethod
    def with_families(formula: str, rows: pd.DataFrame) -> str:
        """Related languages share a random intercept, if there are families enough to fit one."""
        return f"{formula} + (1|family)" if 2 < rows["family"].nunique() < len(rows) else formula

    def test(self, formula: str, term: str, rows: pd.DataFrame, show: bool = False) -> Finding:
        """The term's estimate across treebanks. With `show`, the whole fit is displayed too."""
        rows = rows.dropna(subset=formula.split()[0])
        if rows.empty:
            return replace(NO_DATA, obstacle="This run has no real treebanks for it.")
        families = rows["family"].nunique()
        fit, finding = across("language", self.with_families(formula, rows), term, rows)
        if show and finding.attempted:
            display(fit)
        if "instrument" in rows and not finding.obstacle:
            failed = failed_gates(self.gates, rows["language"], set(rows["instrument"]), ["intact"])
            finding = replace(finding, obstacle=failed)
        data = f"{counted(len(rows), 'treebank')} of {counted(families, 'family', 'families')}"
        return replace(finding, source=f"{self.origin}: {data}")


def with_checks(finding: Finding, checks: Mapping[str, Finding]) -> Finding:
    """Add other tests of the same quantity. One that this run is too small for is no check."""
    made = {name: check for name, check in checks.items() if check.attempted}
    return replace(finding, checks={**finding.checks, **made})

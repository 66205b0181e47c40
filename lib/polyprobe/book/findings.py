"""The table of claims, sorted for a reader: one finding for each claim, with all its sources."""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import pandas as pd

from polyprobe.plots.style import SOURCES
from polyprobe.stats.claims import UNTESTED

type Row = dict[Hashable, Any]

ILLUSTRATION = "illustration only"
WHY_ILLUSTRATION = (
    "These data only illustrate the method. Model-labelled words and generated languages neither "
    "support nor contradict a paper."
)

# The first study's claims are named for a table that is read from the top. Here each stands alone.
IN_FULL = {
    r"^They\b": "Multilingual models",
    r"^Their\b": "Multilingual models'",
    r"\btheir (?=strongest|mean)": "multilingual models' ",
    r"^CI\b": "Multilingual models' CI",
    r"\bCI\b": "centered isotropy",
}


class Finding(NamedTuple):
    study: str
    claim: str
    of_paper: bool
    section: str
    here: list[Row]  # measured by this run
    refits: list[Row]  # fitted by this run to the papers' own numbers

    @property
    def measured(self) -> bool:
        return bool(_verdicts(self.here))

    @property
    def outcome(self) -> str:
        """Any source can contradict a claim. Otherwise what was measured here comes first."""
        if "contradicted" in _verdicts(self.here + self.refits):
            return "disagrees"
        if not (verdicts := _verdicts(self.here) or _verdicts(self.refits)):
            return "untested"
        return "open" if "inconclusive" in verdicts else "agrees"

    @property
    def reason(self) -> str:
        return " ".join(dict.fromkeys(row["reason"] for row in self.here or self.refits))


def as_rows(claims: pd.DataFrame) -> list[Row]:
    """Numbered from 1. An illustration gives up its verdict."""
    rows = claims.astype(object).where(claims.notna(), "").to_dict("records")
    for number, row in enumerate(rows, 1):
        refit = row["source"].startswith((SOURCES["published"], SOURCES["paper"]))
        row |= {"number": number, "refit": refit}
        for short, words in IN_FULL.items() if row["study"] == "disambiguation" else ():
            row["claim"] = re.sub(short, words, row["claim"])
        marked = row.get("illustration", "")
        if marked == "":  # a table from before the column
            marked = row["profile"] == "demo" and not refit
        if marked and row["verdict"] != UNTESTED:
            row |= {"verdict": ILLUSTRATION, "reason": WHY_ILLUSTRATION}
    return rows


def gather(rows: list[Row]) -> list[Finding]:
    found: dict[tuple[str, str], Finding] = {}
    for row in rows:
        key = row["study"], row["claim"]
        new = Finding(*key, row["scope"] == "paper", row.get("section", ""), [], [])
        finding = found.setdefault(key, new)
        (finding.refits if row["refit"] else finding.here).append(row)
    return list(found.values())


def only_illustrates(findings: list[Finding]) -> bool:
    """Whether the run has illustrations, and nothing else of its own to say about the papers."""
    shown = any(row["verdict"] == ILLUSTRATION for finding in findings for row in finding.here)
    return shown and not any(finding.measured for finding in findings if finding.of_paper)


def _verdicts(rows: list[Row]) -> set[str]:
    return {row["verdict"] for row in rows} - {UNTESTED, ILLUSTRATION}

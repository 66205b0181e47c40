"""Enter claims in the run's table, and read the main ones out."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from polyprobe.book import Chapter, say
from polyprobe.stats.claims import UNTESTED, Claims, Finding

NO_DATA = Finding(source="no data", obstacle="This run lacks the data for it.", attempted=False)
APPENDIX = "Further claims"
# The second paper prints no such values, so they come from our tests on its tables.
PAPER_SAYS = {"disambiguation": "The paper has", "positions": "The paper's tables give"}


class Judge:
    def __init__(self, run: Chapter) -> None:
        self.run = run
        self.findings: dict[str, Finding] = {}  # by the claim's id, from its best source
        self.verdicts: dict[str, str] = {}
        self._claims = Claims()

    def __call__(
        self,
        id: str,
        claim: str,
        rule: str,
        *findings: Finding,
        heading: str = APPENDIX,
        headline: bool = False,
        paper: float | None = None,
        margin: float = np.nan,
    ) -> None:
        """`rule` is "positive", "negative" or "zero". `findings` come best source first.

        A claim is read out under its `heading`, and a `headline` one also leads the front page.
        `paper` is the paper's value, or NaN if it makes the claim without one.
        """
        study = "positions" if id.startswith("positions.") else "disambiguation"
        if not self._is_in_profile(id, study):
            return
        best, row = self._claims.add(
            id,
            claim,
            rule,
            findings or [NO_DATA],
            headline,
            margin,
            study=study,
            profile=self.run.name,
            section=f"09#{heading}",
            paper_value=paper,
            scope="beyond the papers" if paper is None else "paper",
        )
        self.findings[id] = best
        self.verdicts[id] = row["verdict"]
        if heading != APPENDIX:
            others = [finding for finding in findings if finding is not best]
            sentences = [f"“{row['claim']}”", _reading(best, row["reason"])]
            sentences += [_other_reading(other) for other in others if pd.notna(other.low)]
            has_own_sentence = any(finding.from_paper for finding in findings)
            if pd.notna(paper) and pd.notna(best.estimate) and not has_own_sentence:
                sentences.append(f"{PAPER_SAYS[study]} {paper:.3g}.")
            is_on_front_page = headline and row["attempted"]
            say(" ".join(sentences), _title(best, row["verdict"]), id if is_on_front_page else "")

    def finding(self, id: str) -> Finding:
        return self.findings.get(id, NO_DATA)

    def is_tested(self, id: str) -> bool:
        return self.verdicts.get(id, UNTESTED) != UNTESTED

    def is_supported(self, id: str) -> bool:
        return self.verdicts.get(id) == "supported"

    def write(self) -> pd.DataFrame:
        """Save `claim_checks` and `claims`, and give the latter."""
        self.run.write("claim_checks", self._claims.checks())
        return self.run.write("claims", self._claims.frame())

    def _is_in_profile(self, id: str, study: str) -> bool:
        if id.startswith("sharing."):
            return bool(self.run.codes("sharing"))
        return bool(getattr(self.run.profile, study))


def papers_value(findings: Iterable[Finding]) -> float:
    """What the same test gives on the paper's own tables."""
    return next((finding.estimate for finding in findings if finding.from_paper), np.nan)


def _title(finding: Finding, verdict: str) -> str:
    """The verdict is what stands in bold, or a reader would take each claim for a finding."""
    if finding.illustration:
        return "Illustration."
    return "No verdict." if verdict == UNTESTED else f"{verdict.capitalize()}."


def _reading(finding: Finding, reason: str) -> str:
    if pd.isna(finding.estimate):
        return reason
    return f"We find {finding} ({finding.source}). {reason}"


def _other_reading(finding: Finding) -> str:
    """The same test on a source that does not decide the verdict."""
    said = f"On other data, the same test gives {finding} ({finding.source})."
    if finding.illustration:
        return f"{said} Those only illustrate the method."
    return f"{said} That cannot count. {finding.obstacle}" if finding.obstacle else said

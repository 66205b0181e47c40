"""Enter claims in the run's table, and read each one out by one template."""

import numpy as np
import pandas as pd

from polyprobe.book.chapter import Chapter
from polyprobe.book.wording import say
from polyprobe.stats.claims import NO_DATA, UNTESTED, Claims, Finding
from polyprobe.stats.r_session import r_problem, r_versions

APPENDIX = "Further claims"  # which are in the table, and are not read out


class Judge:
    def __init__(self, run: Chapter) -> None:
        self.run = run
        self.heading = APPENDIX  # that of the notebook's section, to which the site links a claim
        self._claims = Claims()
        if problem := r_problem():
            run.skip("every test that needs a regression", problem)

    def __call__(
        self,
        id: str,
        claim: str,
        rule: str,
        *findings: Finding,
        headline: bool = False,
        paper: float | None = None,
        margin: float = np.nan,
    ) -> None:
        """`rule` is "positive", "negative" or "zero". `findings` come best source first.

        A `headline` claim leads the front page. `paper` is the paper's value, or NaN if it makes
        the claim without one. A claim that the run has no data for is entered in silence.
        """
        study = "positions" if id.startswith("positions.") else "disambiguation"
        is_sharing = id.startswith("sharing.")
        if not (self.run.codes("sharing") if is_sharing else getattr(self.run.profile, study)):
            return
        rows = self._claims.add(
            id,
            claim,
            rule,
            findings or [NO_DATA],
            headline,
            margin,
            study=study,
            profile=self.run.name,
            section=f"09#{self.heading}",
            paper_value=paper,
            scope="beyond the papers" if paper is None else "paper",
        )
        for row in rows:
            if row["attempted"] and self.heading != APPENDIX:
                verdict = "no verdict" if row["verdict"] == UNTESTED else row["verdict"]
                title = "illustration" if row["illustration"] else verdict
                found = f"The test gives {row['result'] or 'no interval'} ({row['source']})."
                text = f"“{row['claim']}” {found} {row['reason']}"
                say(text, f"{title.capitalize()}.", id if row["headline"] else "")

    def write(self) -> pd.DataFrame:
        """Save `claim_checks` and `claims`, and give the latter."""
        self.run.write("claim_checks", self._claims.checks())
        self.run.record(versions=r_versions())
        return self.run.write("claims", self._claims.frame())

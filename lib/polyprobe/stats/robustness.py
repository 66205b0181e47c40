"""Does a finding over many models hold in each language, and without any one of them?"""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import pandas as pd

from polyprobe.names import language_name
from polyprobe.stats.claims import Finding
from polyprobe.stats.mixed import Fit, Fits, try_fit


def subsets(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each language alone; all but each model; all but a family's multilingual models."""
    languages = rows["language"].unique()
    for code in languages if len(languages) > 1 else ():
        yield f"in {language_name(code)}", rows[rows["language"] == code]
    kin = rows[rows["multilingual"] == 1].groupby("family")["model"].unique()
    for models in [*([model] for model in rows["model"].unique()), *kin[kin.map(len) > 1]]:
        yield f"without {' and '.join(models)}", rows[~rows["model"].isin(models)]


class Pooled(Fits):
    """Fits over all models and languages, which can be repeated on each subset."""

    def __init__(self, formula: str, frame: pd.DataFrame, reml: bool = True) -> None:
        super().__init__(formula, frame, reml)

        @cache
        def refits(source: str) -> dict[str, Fit]:
            parts = subsets(frame[frame["source"] == source])
            return {subset: try_fit(formula, rows, reml) for subset, rows in parts}

        self.refits = refits

    def term(self, name: str, checked_by: "Pooled | None" = None) -> dict[str, dict[str, Any]]:
        """Each source's finding. A slow model can be `checked_by` a quicker form of itself."""
        checks = (self if checked_by is None else checked_by).checks
        found = super().term(name).items()
        return {source: {**row, "checks": partial(checks, name, source)} for source, row in found}

    def checks(self, term: str, source: str) -> dict[str, Finding]:
        """A contrast between languages cannot be checked within one."""
        return {
            subset: fit.term(term)
            for subset, fit in self.refits(source).items()
            if not ("language" in term and subset.startswith("in "))
        }

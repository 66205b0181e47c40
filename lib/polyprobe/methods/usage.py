"""What a run has really used, as far as its current results tell. A profile may ask for more."""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from polyprobe.book import records
from polyprobe.book.results import Results
from polyprobe.experiments.steps import Row
from polyprobe.names import SOURCES


class Usage:
    def __init__(self, results: Results, current: list[Row], provenance: Row) -> None:
        self.provenance = provenance
        self.table = cache(lambda name: results.read(name)[0])
        self._tables = results.index()["tables"]
        self.exhibits = {Path(name).name for name in records.merged(current, *records.EXHIBITS)}
        self.account = records.account(current)
        self.has_stored_results = bool(records.merged(current, "stored"))
        self.has_own_notebooks = any(results.root.glob("records/own.*"))
        self.jobs = {kind for kind, _ in records.merged(current, "jobs").values()}
        self.models: dict[str, str] = records.merged(current, "models")
        self.data: dict[str, str] = records.merged(current, "data")
        # No job reads the stimuli under the authors' measurements, and none reads Grambank.
        for code in self.values("language", "best_r2", "spread", "whole_words"):
            if file := self.setting("disambiguation", "stimuli", code, "file"):
                self.data.setdefault(file, "")
        if "p_fig8_coverage" in self.exhibits:
            self.data.setdefault("source:grambank/values", "")

    def setting(self, *path: str) -> Any:
        """None where the profile has no such setting."""
        value = self.provenance["settings"]
        for key in path:
            value = (value or {}).get(key)
        return value

    def has(self, *tables: str) -> bool:
        """Whether any of these tables has current rows."""
        return any(name in self._tables and len(self.table(name)) for name in tables)

    def values(self, column: str, *tables: str) -> list[Any]:
        """The distinct values that a column has in any of these tables."""
        columns = [self.table(name)[column] for name in filter(self.has, tables)]
        return list(pd.concat(columns).dropna().unique()) if columns else []

    def tested_claims(self) -> list[Any]:
        """The rows of the claims that this run has attempted, and has an estimate for."""
        claims = self.table("claims").dropna(subset="run_value")
        is_ours = ~claims["source"].str.startswith(SOURCES["paper"])
        return claims[is_ours & (claims["attempted"].astype(str) == "True")].to_dict("records")

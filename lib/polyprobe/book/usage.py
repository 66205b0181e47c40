"""What a run has really used, as far as its folder tells. A profile may ask for much more."""

import csv
import json
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from polyprobe.book import records
from polyprobe.book.results import read_table, whole_tables
from polyprobe.experiments.steps import Row
from polyprobe.io.files import read_json
from polyprobe.names import SOURCES

# A run that has any of these tables has read the stimuli of their languages.
ON_STIMULI = ("best_r2", "r2_by_cue", "spread", "attention", "whole_words", "interventions")


class Usage:
    def __init__(self, folder: Path) -> None:
        self._results = folder / "results"
        self._provenance = read_json(folder / "provenance.json")
        self._measured = set(filter(self._has_rows, whole_tables(self._results)))
        self._tables: dict[str, pd.DataFrame] = {}
        self.profile: str = self._provenance["profile"]
        self.versions: Row = self._provenance.get("versions", {})

        notebooks = [
            record
            for record in records.notebook_records(folder).values()
            if "notebook" in record and "damaged" not in record
        ]
        shown = records.merged(notebooks, "figures") | records.merged(notebooks, "tables")
        self.exhibits = {Path(name).name for name in shown}
        self.account = records.account(notebooks)
        self.has_stored_results = bool(records.merged(notebooks, "stored"))
        self.has_own_notebooks = any(folder.glob("records/own.*"))

        used = [record["used"] for record in notebooks if "used" in record]
        self.jobs = set(records.merged(used, "jobs"))
        self.models: dict[str, str] = records.merged(used, "models")
        self.data: dict[str, str] = records.merged(used, "data")
        if len(used) < len(notebooks):  # an earlier release did not record it by notebook
            self.models = self._still_in_profile("models") | self.models
            self.data = self._still_in_profile("data") | self.data

        # No job reads the stimuli under the authors' measurements, and none reads Grambank.
        for code in self.values("language", *ON_STIMULI):
            if file := self.setting("disambiguation", "stimuli", code, "file"):
                self.data.setdefault(file, "")
        if "p_fig8_coverage" in self.exhibits:
            self.data.setdefault("source:grambank/values", "")

    def setting(self, *path: str) -> Any:
        """None where the profile, or the release that wrote it, has no such setting."""
        value = self._provenance["settings"]
        for key in path:
            value = (value or {}).get(key)
        return value

    def measured(self, *tables: str) -> bool:
        return not self._measured.isdisjoint(tables)

    def table(self, name: str) -> pd.DataFrame:
        if name not in self._tables:
            self._tables[name] = read_table(self._results, name)
        return self._tables[name]

    def values(self, column: str, *tables: str) -> list[Any]:
        """The distinct values that a column has in any of these tables."""
        values = []
        for table in map(self.table, filter(self.measured, tables)):
            if column in table:
                values += list(table[column].dropna().unique())
        return list(dict.fromkeys(values))

    def tested_claims(self) -> list[Row]:
        """The rows of the claims that this run has attempted, and has an estimate for."""
        if not self.measured("claims"):
            return []
        claims = self.table("claims").dropna(subset="run_value")
        claims = claims[~claims["source"].str.startswith(SOURCES["paper"])]
        if "attempted" in claims:
            claims = claims[claims["attempted"].astype(str) != "False"]
        rows: list[Any] = claims.astype(object).where(claims.notna(), "").to_dict("records")
        return rows

    def _has_rows(self, table: str) -> bool:
        with (self._results / f"{table}.csv").open(encoding="utf-8", newline="") as file:
            return len(list(islice(csv.reader(file), 2))) == 2

    def _still_in_profile(self, section: str) -> dict[str, str]:
        """provenance.json also has the models and data of the folder's earlier profiles."""
        settings = json.dumps(self._provenance["settings"])
        natural = [f"comedi-{code}" for code in self.values("language", "natural_text")]
        return {
            reference: fingerprint
            for reference, fingerprint in self._provenance.get(section, {}).items()
            if json.dumps(reference) in settings or reference in natural
        }

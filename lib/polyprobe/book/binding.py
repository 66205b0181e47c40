"""A run with its tables. Rows are fresh as long as the profile plans the units that made them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from polyprobe.book.contents import GATHERED, OWNER, STUDY, TABLES, Part
from polyprobe.book.migration import first_release_stamp
from polyprobe.book.results import Results
from polyprobe.engine.units import Unit, describe, with_needs
from polyprobe.files import digest
from polyprobe.studies.run import Run


class Book(Run):
    def __init__(self, profile: str = "demo", language: Any = None, out: str | None = None) -> None:
        super().__init__(profile, language, out)
        self.results = Results(self.folder / "results", self._table_stamps)
        self._stamps: dict[tuple[Any, str], str] = {}

    def units(self, *parts: Part) -> list[Unit]:
        """All that these chapters need computed, needs first."""
        parts = tuple(part for part in parts if self.codes(part.study))
        return with_needs(unit for part in parts for _, unit in self.plan(part.request) if unit)

    def stamp(self, part: Part, code: str) -> str:
        """Of a chapter's figures and notes, for a language or for none ("")."""
        return digest([self._stamp(name, code) for name in part.tables])

    def shows(self, part: Part, code: str, stamp: str) -> bool:
        """Whether what a chapter recorded under this stamp belongs in the report."""
        if code and code not in self.profile.languages(part.study):
            return True
        return stamp == self.stamp(part, code) or stamp == first_release_stamp(self, part, code)

    def earlier_tables(self) -> list[Path]:
        return sorted((self.results.folder / "earlier").glob("[!.]*.csv"))

    def _table_stamps(self, name: str, code: str) -> Iterator[str]:
        if not code or code in self.profile.languages(STUDY[name]):
            yield self._stamp(name, code)
            yield first_release_stamp(self, OWNER[name], code)

    def _stamp(self, name: str, code: str) -> str:
        if OWNER[name].gathers:
            others = {n: e for n, e in self.results.listing().items() if n in GATHERED}
            return digest(
                {
                    other: [
                        entry["sha256"],
                        [self.results.holds(other, *s) for s in entry["stamps"].items()],
                    ]
                    for other, entry in others.items()
                }
            )
        if (request := TABLES[name].made_from, code) not in self._stamps:
            self._stamps[request, code] = digest(describe(self.plan(request, [code] * bool(code))))
        return self._stamps[request, code]

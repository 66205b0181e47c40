"""Whether what a notebook shows was `measured` in its run, or comes from `stored` results."""

from collections.abc import Iterable
from pathlib import Path

from polyprobe.book import records


class Origins:
    """Those of the results that one notebook has asked for or read."""

    def __init__(self) -> None:
        self.so_far: set[str] = set()
        self._latest: set[str] = set()
        self._is_closed = False

    def add(self, origins: set[str]) -> None:
        if origins and self._is_closed:
            self._latest = set()
            self._is_closed = False
        self._latest |= origins
        self.so_far |= origins

    def close(self) -> None:
        """After a table or a figure, what is asked for next belongs to another."""
        self._is_closed = True

    def of_new_table(self, is_ours: bool) -> list[str]:
        """Each of our tables is written just after its jobs are asked for. A user's may mix any."""
        self.close()
        return sorted(self._latest if is_ours else self.so_far)


def of_tables(folder: Path, tables: Iterable[str]) -> set[str]:
    """From every record, since a table may have been written a language at a time."""
    every = [record.get("origins", {}) for record in records.read_records(folder).values()]
    return {origin for table in tables for each in every for origin in each.get(table, ())}


def as_source(origins: set[str]) -> str:
    return "partly stored" if len(origins) > 1 else min(origins, default="measured")

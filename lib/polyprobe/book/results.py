"""The tables through which notebooks hand over, and the one rule for when a result is current."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from polyprobe.book import earlier, tables
from polyprobe.book.basis import Basis, Stamps
from polyprobe.book.contents import TABLES
from polyprobe.errors import InputError, require_one_of
from polyprobe.experiments.steps import LISTINGS, Row
from polyprobe.experiments.workspace import Workspace
from polyprobe.io.files import read_json, sha256, write_json, write_text
from polyprobe.jobs.job import Input
from polyprobe.jobs.store import locked
from polyprobe.jobs.unchanged import is_unchanged

FORMAT = 2


class Results:
    """A run's results/ folder, which runs for different languages can fill at the same time.

    Without a `run`, whose profile may be on another machine, the settings cannot be checked.
    """

    def __init__(self, folder: Path, run: Workspace | None = None) -> None:
        self.root = folder
        self.folder = folder / "results"
        self.stamps = Stamps(run) if run else None

    def is_current(self, basis: Basis, behind: tuple[str, ...] = ()) -> bool:
        """The profile lists the same jobs, the files are the same, and so are the tables read."""
        if not self.stamps:
            return not basis.void
        if basis.void or not all(is_unchanged(Input(**each)) for each in basis.inputs.values()):
            return False
        for listing, stamps in basis.asked.items():
            for languages, then in stamps.items():
                with suppress(InputError):  # a file that is only missing has not changed
                    if listing not in LISTINGS or self.stamps(listing, languages) != then:
                        return False
        for table in basis.tables.keys() - behind:  # two notebooks may read each other's tables
            now = self.versions(table, behind).items()
            was = basis.tables[table].items()
            if not (was == now if basis.gathers else was <= now):
                return False
        return True

    def versions(self, name: str, behind: tuple[str, ...] = ()) -> dict[str, str]:
        """For each language whose rows are current, a checksum that changes with their values."""
        return {
            code: part["version"]
            for code, part in self.parts(name).items()
            if self.is_current(Basis(**part["basis"]), (*behind, name))
        }

    def index(self) -> Row:
        try:
            index = read_json(self.folder / "index.json")
        except (FileNotFoundError, ValueError):  # without it no table can be trusted
            return {"format": FORMAT, "tables": {}}
        if index["format"] > FORMAT:
            raise InputError(f"{self.folder} comes from a later polyprobe. Upgrade to read it.")
        return index

    def entry(self, name: str) -> Row:
        """Empty for a table that is missing, damaged or edited by hand."""
        entry = self.index()["tables"].get(name, {})
        is_whole = entry and self._path(name).is_file()
        return entry if is_whole and sha256(self._path(name)) == entry["sha256"] else {}

    def parts(self, name: str) -> dict[str, Row]:
        """Each language's version and basis. A table without languages has one part, ""."""
        return self.entry(name).get("parts", {})

    def read(self, name: str) -> tuple[pd.DataFrame, dict[str, str]]:
        """The rows that are current, and their versions."""
        require_one_of("table", name, {**TABLES, **self.index()["tables"]})
        if not self._path(name).exists():
            return tables.empty(name), self.versions(name)
        with locked(self.folder / ".lock"):
            versions = self.versions(name)
            entry = self.entry(name)
            frame = tables.read_csv(self._path(name), entry.get("kinds")) if entry else None
        if frame is None or frame.empty and name in TABLES:
            return tables.empty(name), versions
        # An earlier release's table may lack some of our columns.
        frame = frame.assign(**{c: "" for c in tables.our_columns(name) if c not in frame})
        if "" not in versions:
            is_current = tables.languages_of(frame).isin(list(versions))
            frame = frame[is_current].reset_index(drop=True)
        return frame, versions

    def write(
        self, name: str, frame: pd.DataFrame, chosen: Collection[str], bases: Mapping[str, Basis]
    ) -> Path | None:
        """Replace the rows, or those of the `chosen` languages. Say where changed ones are kept."""
        with locked(self.folder / ".lock"):
            others = self.versions(name).keys() - {"", *bases} if chosen and "" not in bases else ()
            new = {code: asdict(basis) for code, basis in bases.items()}
            kinds = tables.kinds_of(name, frame)
            return self._replace(name, tables.as_cells(name, frame), others, new, kinds)

    def add_columns(self, name: str, frame: pd.DataFrame) -> None:
        """All that another notebook may do to one of our tables. Its rows rest on what they did."""
        rows = tables.as_cells(name, frame)
        with locked(self.folder / ".lock"):
            codes = set(tables.languages_of(rows))
            parts = self.parts(name)
            old = self._cells(name) if parts else rows[:0]
            if not all(tables.is_same(name, old, rows, code) for code in codes or {""}):
                raise InputError(
                    f"The table {name} belongs to notebook {TABLES[name].notebook}. You may add "
                    "columns to it. To change its values or rows, write it under another name."
                )
            new = {code: parts[code]["basis"] for code in codes}
            self._replace(name, rows, parts.keys() - codes, new, tables.kinds_of(name, frame))

    def retire(self, name: str, codes: Collection[str] | None = None) -> None:
        """Move these languages' rows to earlier/, or else all that are not current."""
        with locked(self.folder / ".lock"):
            parts = self.parts(name).keys()
            kept = self.versions(name).keys() if codes is None else parts - set(codes)
            if kept != parts:
                self._replace(name, self._cells(name)[:0], kept, {}, {})
                if not kept:
                    self._path(name).unlink()

    def _replace(
        self, name: str, rows: pd.DataFrame, kept: Collection[str], bases: Row, kinds: tables.Kinds
    ) -> Path | None:
        """Keep the languages in `kept`, and add `rows`. The same values leave the file as it is."""
        path = self._path(name)
        entry = self.entry(name)
        old = self._cells(name) if entry else rows[:0]
        if kept:
            others = old[tables.languages_of(old).isin(list(kept))]
            rows = pd.concat([rows[:0], others, rows]).fillna("")
        # A user may have added columns to one of our tables, which now gets the same values again.
        compared = [column for column in old if column in rows or name not in TABLES]
        before = tables.row_values(name, old[compared])
        after = tables.row_values(name, rows.reindex(columns=compared, fill_value=""))
        is_same = before == after and set(rows) <= set(old) if name in TABLES else old.equals(rows)
        loses_columns = not is_same and len(old) and not set(old) <= set(rows)

        copy = None
        if path.is_file() and (not entry or before - after or loses_columns):
            copy = earlier.keep_copy(self.root, path)
        if not (entry and is_same):
            write_text(path, rows.to_csv(index=False, lineterminator="\n"))
        was = entry.get("parts", {})
        parts = {code: was[code] for code in kept}
        for code, basis in bases.items():
            is_as_it_was = code in was and tables.is_same(name, old, rows, code)
            version = was[code]["version"] if is_as_it_was else sha256(path)[:16]
            parts[code] = {"version": version, "basis": basis}
        index = self.index()
        kinds = {**entry.get("kinds", {}), **kinds}
        index["tables"][name] = {"sha256": sha256(path), "kinds": kinds, "parts": parts}
        write_json(self.folder / "index.json", index, indent=None)
        return copy

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.csv"

    def _cells(self, name: str) -> pd.DataFrame:
        return tables.read_cells(self._path(name).read_text(encoding="utf-8"))

"""The tidy tables through which notebooks hand over. docs/results.md describes each.

One rule: a table is out of date when the settings, data or models behind it have changed.
index.json stamps each language's rows with a checksum of those. For the tables that we ship,
contents.py lists what they are. For a user's own, they are whatever the notebook has used.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import pandas as pd

from polyprobe.book import earlier, earlier_releases, tables
from polyprobe.book.contents import NOT_GATHERED, OWNER, STUDY, TABLES, Listing, list_steps
from polyprobe.book.tables import read_csv
from polyprobe.errors import InputError, require_one_of
from polyprobe.experiments.steps import Row, inputs_behind
from polyprobe.experiments.workspace import Workspace
from polyprobe.io.files import digest, read_json, sha256, write_json, write_text
from polyprobe.jobs.job import Input, describe
from polyprobe.jobs.store import locked
from polyprobe.jobs.unchanged import is_current

FORMAT = 1
FROM_A_CELL = "cell "  # starts the stamp of a language that the profile does not have
OWN = "own "  # starts the stamp of what a user's own notebook has made


@dataclass
class Basis:
    """What a notebook has used so far."""

    notebook: str
    tables: dict[str, dict[str, str]] = field(default_factory=dict)  # each language's version
    inputs: dict[str, Row] = field(default_factory=dict)  # files and models, by reference
    settings: str = ""  # the profile's checksum, once it has asked for a job

    def stamp(self, without: str = "") -> str:
        others = {name: versions for name, versions in self.tables.items() if name != without}
        return OWN + json.dumps(asdict(self) | {"tables": others})

    @classmethod
    def of(cls, stamp: str) -> Self:
        return cls(**json.loads(stamp.removeprefix(OWN)))


def read_index(folder: Path) -> Row:
    """`folder` is a run's results/."""
    try:
        index = read_json(folder / "index.json")
    except (FileNotFoundError, ValueError):  # without it no table can be trusted
        return {"format": FORMAT, "tables": {}}
    if index["format"] > FORMAT:
        raise InputError(f"{folder} comes from a later polyprobe. Upgrade to read it.")
    return index


def whole_tables(folder: Path) -> dict[str, Row]:
    """The index's entries, but for tables that are missing, damaged or edited by hand."""
    whole = {}
    for name, entry in read_index(folder)["tables"].items():
        file = folder / f"{name}.csv"
        if file.is_file() and sha256(file) == entry["sha256"]:
            whole[name] = entry
    return whole


def read_table(folder: Path, name: str) -> pd.DataFrame:
    """As it stands in a run's results/. An earlier release's may lack some of our columns."""
    entry = whole_tables(folder).get(name)
    frame = read_csv(folder / f"{name}.csv", entry.get("kinds")) if entry else tables.empty(name)
    return frame.assign(**{c: "" for c in tables.our_columns(name) if c not in frame})


class Results:
    """A run's results/ folder, which runs for different languages can fill at the same time."""

    def __init__(self, run: Workspace) -> None:
        self.run = run
        self.folder = run.folder / "results"
        self._stamps: dict[tuple[tuple[Listing, ...], str], tuple[str, set[Input]]] = {}

    def write(
        self, name: str, frame: pd.DataFrame, languages: Collection[str], basis: Basis
    ) -> Path | None:
        """Replace these languages' rows. If that changes any value, say where the old table is."""
        self._stamps.clear()  # a model that has just been downloaded changes the listing
        rows = tables.as_cells(name, frame)
        written = {*languages, *rows["language"]} if "language" in rows else {""}
        with locked(self.folder / ".lock"):
            others = {
                code: stamp
                for code, stamp in self._stamps_of(name).items()
                if code not in written
                and "language" in rows
                and self.holds(name, code, stamp) is not False
                and (self.run.chosen or not stamp.startswith((FROM_A_CELL, OWN)))
            }
            ours = {
                code: self._stamp(name, code) if name in TABLES else basis.stamp(without=name)
                for code in sorted(written or {""})
            }
            is_owner = name in TABLES and OWNER[name].number == basis.notebook
            kinds = tables.kinds_of(name, frame)
            return self._replace(name, rows, others, ours, kinds, keeps_added_columns=is_owner)

    def retire(self) -> dict[str, str]:
        """Move all rows that are out of date to earlier/. Gives each such table's notebook."""
        moved = {}
        with locked(self.folder / ".lock"):
            entries = whole_tables(self.folder)
            # The claims rest on our other tables, and a user's own may rest on any.
            for name in sorted(
                entries, key=lambda name: OWNER[name].number if name in OWNER else "z"
            ):
                stamps = entries[name]["stamps"]
                kept = {c: s for c, s in stamps.items() if self.holds(name, c, s) is not False}
                if kept == stamps:
                    continue
                if self._replace(name, self._cells(name)[:0], kept, {}, {}):
                    first = next(iter(stamps.values()))
                    moved[name] = OWNER[name].number if name in OWNER else Basis.of(first).notebook
                if not kept:
                    self._path(name).unlink()
        return moved

    def read(self, name: str) -> tuple[pd.DataFrame, set[str]]:
        """The rows that are up to date, and the languages that are."""
        require_one_of("table", name, {**TABLES, **read_index(self.folder)["tables"]})
        with locked(self.folder / ".lock"):
            stamps = self._stamps_of(name)
            fresh = {code for code, stamp in stamps.items() if self.holds(name, code, stamp)}
            frame = read_table(self.folder, name)
        if "language" in frame and fresh != set(stamps):
            frame = frame[frame["language"].astype(str).isin(list(fresh))].reset_index(drop=True)
        frame = frame if fresh else frame[:0]
        return (tables.empty(name) if frame.empty and name in TABLES else frame), fresh

    def versions(self, name: str) -> dict[str, str]:
        """For each language, a checksum that changes with its values, and with no added column."""
        return _versions(whole_tables(self.folder).get(name, {"stamps": {}}))

    def holds(self, name: str, code: str, stamp: str) -> bool | None:
        """Whether a stamp is up to date. None if that cannot be told."""
        if stamp.startswith(OWN):
            return self.supports(Basis.of(stamp))
        if name not in TABLES:  # one that only an earlier release wrote
            return None
        known = self.run.profile.languages(STUDY[name])
        if code and code not in known and not stamp.startswith(FROM_A_CELL):
            return False  # it has been taken out of the profile
        try:
            return stamp == self._stamp(name, code) or stamp in self._older_stamps(name, code)
        except InputError:  # a file is missing, which its own notebook will say
            return None if known else False  # or the whole study has left the profile

    def supports(self, basis: Basis) -> bool:
        """Whether all that a user's notebook has used is still as it was."""
        return (
            all(then.items() <= self.versions(name).items() for name, then in basis.tables.items())
            and all(is_current(Input(**given)) for given in basis.inputs.values())
            and basis.settings in ("", self.settings())
        )

    def settings(self) -> str:
        # The last two only say where results and models come from, and inputs are checked apart.
        aside = {"execution", "add_notebooks", "reuse_results", "commits"}
        return digest(self.run.profile.model_dump_json(exclude=aside))

    def stamp(self, listings: tuple[Listing, ...], code: str) -> str:
        """A checksum of the jobs and labels that these listings give for a language, or for all."""
        stamp, given = self._stamps.get((listings, code), ("", set()))
        if not stamp or not all(map(is_current, given)):  # a file may be edited at any time
            steps = list_steps(self.run.only([code] if code else []), listings)
            stamp = digest(describe(steps))
            self._stamps[listings, code] = stamp, inputs_behind(steps)
        return stamp

    def claims_stamp(self) -> str:
        """A checksum of the tables that the claims rest on, and of whether each is up to date."""
        state: Row = {}
        for name, entry in read_index(self.folder)["tables"].items():
            stamps = entry["stamps"]
            is_own = name not in TABLES and "versions" in entry
            if name not in NOT_GATHERED and not is_own:
                fresh = [name not in TABLES or self.holds(name, *stamp) for stamp in stamps.items()]
                versions = " ".join(sorted(set(_versions(entry).values())))
                state[name] = [versions or entry["sha256"], fresh]
        return digest(state)

    def older_claims_stamp(self) -> str:
        return earlier_releases.first_claims_stamp(self.run, read_index(self.folder)["tables"])

    def _stamp(self, name: str, code: str) -> str:
        if OWNER[name].gathers:
            return self.claims_stamp()
        if code and code not in self.run.profile.languages(STUDY[name]):
            return FROM_A_CELL + self.settings()
        return self.stamp(TABLES[name].listings, code)

    def _older_stamps(self, name: str, code: str) -> Iterator[str]:
        if OWNER[name].gathers:
            yield self.older_claims_stamp()
        elif not code or code in self.run.profile.languages(STUDY[name]):
            yield from earlier_releases.table_stamps(self.run, name, code)

    def _replace(
        self,
        name: str,
        rows: pd.DataFrame,
        kept: dict[str, str],
        new: dict[str, str],
        kinds: tables.Kinds,
        keeps_added_columns: bool = False,
    ) -> Path | None:
        """Keep the languages in `kept`, and add `rows`. The same values leave the file as it is."""
        path = self._path(name)
        entry = whole_tables(self.folder).get(name)
        old = self._cells(name) if entry else rows[:0]
        if kept and "language" in old:
            rows = pd.concat([rows[:0], old[old["language"].isin(list(kept))], rows]).fillna("")
        # A user may have added columns to a table whose own notebook now gives the same values.
        compared = [
            c for c in old if not keeps_added_columns or c in kinds or c not in _kinds(entry)
        ]
        before = tables.row_values(name, old[compared])
        after = tables.row_values(name, rows.reindex(columns=compared, fill_value=""))
        is_same = bool(entry) and before == after and set(rows) <= set(old)
        is_same = is_same if name in TABLES else bool(entry) and old.equals(rows)
        loses_columns = not is_same and len(old) and not set(old) <= set(rows)

        copy = None
        if path.is_file() and (not entry or before - after or loses_columns):
            copy = earlier.keep_copy(self.run.folder, path)
        if not is_same:
            write_text(path, rows.to_csv(index=False, lineterminator="\n"))
        stamps = kept | new
        versions = dict.fromkeys(stamps, sha256(path))
        for code, version in _versions(entry or {"stamps": {}}).items():
            if code in stamps and _of_language(name, old, code) == _of_language(name, rows, code):
                versions[code] = version
        index = read_index(self.folder)
        index["tables"][name] = {"sha256": sha256(path), "stamps": stamps, "versions": versions}
        index["tables"][name]["kinds"] = {**_kinds(entry), **kinds}
        write_json(self.folder / "index.json", index)
        return copy

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.csv"

    def _cells(self, name: str) -> pd.DataFrame:
        return tables.read_cells(self._path(name).read_text(encoding="utf-8"))

    def _stamps_of(self, name: str) -> dict[str, str]:
        """By language. A table that is damaged, or was edited, has none."""
        return whole_tables(self.folder).get(name, {}).get("stamps", {})


def _versions(entry: Row) -> dict[str, str]:
    return entry.get("versions") or {code: entry["sha256"] for code in entry["stamps"]}


def _kinds(entry: Row | None) -> Row:
    return (entry or {}).get("kinds", {})


def _of_language(name: str, cells: pd.DataFrame, code: str) -> set[int]:
    """Its values in the columns that later notebooks count on: of a user's table, all."""
    rows = cells[cells["language"] == code] if code and "language" in cells else cells
    return tables.row_values(name, rows.reindex(columns=tables.our_columns(name) or list(rows)))

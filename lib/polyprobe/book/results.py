"""The tidy tables through which notebooks hand over. docs/results.md describes each.

One rule: a table is out of date when the settings, data or models behind it have changed.
index.json stamps each language's rows with a checksum of those.
"""

import io
from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd

from polyprobe.book import earlier, earlier_releases
from polyprobe.book.contents import NOT_GATHERED, OWNER, STUDY, TABLES, Listing, list_steps
from polyprobe.errors import InputError, require_one_of
from polyprobe.experiments import Row, Workspace, inputs_behind
from polyprobe.io.delimited import FORMULA, as_csv
from polyprobe.io.files import digest, read_json, sha256, write_json, write_text
from polyprobe.jobs import Input, describe
from polyprobe.jobs.store import locked
from polyprobe.jobs.unchanged import is_current

FORMAT = 1
FROM_A_CELL = "cell "  # starts the stamp of a language that the profile does not have
# These stay text, even when a word is "null", "NA" or "true".
TEXT = {"source", "stimuli", "language", "model", "family", "kind", "sibling", "word", "sentence"}
TEXT |= {"factor", "condition", "quantity", "measure", "encoding", "task", "metric", "dial"}
TEXT |= {"study", "claim", "interval", "verdict", "scope", "rule", "profile", "reason"}
TEXT |= {"control", "name", "set", "phenomenon", "start"}
TEXT |= {"instrument", "order", "words", "check", "repeats", "by", "group", "section", "subset"}
TEXT |= {"readout", "cue", "id", "mixture"}


def read_csv(path: Path) -> pd.DataFrame:
    numeric = set(pd.read_csv(path, nrows=0).columns) - TEXT
    frame = pd.read_csv(
        path,
        dtype=dict.fromkeys(TEXT, "str"),
        keep_default_na=False,
        na_values=dict.fromkeys(numeric, [""]),
    )
    for name in TEXT & set(frame.columns):
        if frame[name].str.startswith("'").any():
            frame[name] = frame[name].str.replace(f"^'({FORMULA})", r"\1", regex=True)
    return frame


def empty(name: str) -> pd.DataFrame:
    columns = TABLES[name].columns.split()
    return pd.DataFrame({c: pd.Series(dtype="str" if c in TEXT else float) for c in columns})


def as_table(name: str, frame: pd.DataFrame) -> pd.DataFrame:
    require_one_of("table", name, TABLES)
    return frame[list(empty(name))].reset_index(drop=True) if len(frame) else empty(name)


class Results:
    """A run's results/ folder, which runs for different languages can fill at the same time."""

    def __init__(self, run: Workspace) -> None:
        self.run, self.folder = run, run.folder / "results"
        self._stamps: dict[tuple[tuple[Listing, ...], str], tuple[str, set[Input]]] = {}

    def write(self, name: str, frame: pd.DataFrame, languages: Collection[str]) -> Path | None:
        """Replace these languages' rows. If that changes any value, say where the old table is."""
        frame = as_table(name, frame)
        self._stamps.clear()  # a model that has just been downloaded changes the listing
        with locked(self.folder / ".lock"):
            index = self._index()
            stamps = self._stamps_of(name, index)
            written = {*languages, *frame["language"]} if "language" in frame else {""}
            others = {
                code: stamp
                for code, stamp in stamps.items()
                if code not in written
                and self.holds(name, code, stamp) is not False
                and (self.run.chosen or not stamp.startswith(FROM_A_CELL))
            }
            ours = {code: self._stamp(name, code) for code in sorted(written)}
            return self._replace(name, index, _cells(as_csv(frame)), others, ours)

    def retire(self) -> list[str]:
        """Move all rows that are out of date to earlier/, and name their tables."""
        moved = []
        with locked(self.folder / ".lock"):
            index = self._index()
            # The claims go last, since they rest on the others.
            for name in sorted(index["tables"].keys() & TABLES, key=lambda n: OWNER[n].number):
                stamps = self._stamps_of(name, index)
                kept = {c: s for c, s in stamps.items() if self.holds(name, c, s) is not False}
                nothing = _cells(as_csv(empty(name)))
                if kept != stamps and self._replace(name, index, nothing, kept, {}):
                    moved.append(name)
                if stamps and not kept:
                    self._path(name).unlink()
        return moved

    def read(self, name: str) -> tuple[pd.DataFrame, set[str]]:
        """The rows that are up to date, and the languages that are."""
        require_one_of("table", name, TABLES)
        with locked(self.folder / ".lock"):
            stamps = self._stamps_of(name, self._index())
            fresh = {code for code, stamp in stamps.items() if self.holds(name, code, stamp)}
            frame = read_csv(self._path(name)) if fresh else empty(name)
        frame = frame.assign(**{column: "" for column in empty(name) if column not in frame})
        if "language" in frame:
            frame = frame[frame["language"].isin(list(fresh))].reset_index(drop=True)
        return (frame if len(frame) else empty(name)), fresh

    def holds(self, name: str, code: str, stamp: str) -> bool | None:
        """Whether a stamp is up to date. None if that cannot be told."""
        known = self.run.profile.languages(STUDY[name])
        if not (code in known or known and not code or stamp.startswith(FROM_A_CELL)):
            return False  # it has been taken out of the profile
        try:
            return stamp == self._stamp(name, code) or stamp in self._older_stamps(name, code)
        except InputError:  # a file is missing, which its own notebook will say
            return None

    def stamp(self, listings: tuple[Listing, ...], code: str) -> str:
        """A checksum of the jobs and labels that these listings give for a language, or for all."""
        stamp, given = self._stamps.get((listings, code), ("", set()))
        if not stamp or not all(map(is_current, given)):  # a file may be edited at any time
            steps = list_steps(self.run.only([code] * bool(code)), listings)
            stamp = digest(describe(steps))
            self._stamps[listings, code] = stamp, inputs_behind(steps)
        return stamp

    def claims_stamp(self) -> str:
        """A checksum of the tables that the claims rest on, and of whether each is up to date."""
        state: Row = {}
        for name, entry in self._index()["tables"].items():
            if name not in NOT_GATHERED:  # an earlier release's table may be none of TABLES
                stamps = entry["stamps"].items()
                fresh = [name not in TABLES or self.holds(name, *stamp) for stamp in stamps]
                state[name] = [entry["sha256"], fresh]
        return digest(state)

    def older_claims_stamp(self) -> str:
        return earlier_releases.first_claims_stamp(self.run, self._index()["tables"])

    def _stamp(self, name: str, code: str) -> str:
        if OWNER[name].gathers:
            return self.claims_stamp()
        if code and code not in self.run.profile.languages(STUDY[name]):
            return FROM_A_CELL + digest(self.run.profile.model_dump_json(exclude={"execution"}))
        return self.stamp(TABLES[name].listings, code)

    def _older_stamps(self, name: str, code: str) -> Iterator[str]:
        if OWNER[name].gathers:
            yield self.older_claims_stamp()
        elif not code or code in self.run.profile.languages(STUDY[name]):
            yield from earlier_releases.table_stamps(self.run, name, code)

    def _replace(
        self, name: str, index: Row, rows: pd.DataFrame, kept: dict[str, str], new: dict[str, str]
    ) -> Path | None:
        """Keep the languages in `kept`, and add `rows`. The same values leave the file as it is."""
        path, copy = self._path(name), None
        is_whole = self._is_whole(name, index)
        old = _cells(path.read_text(encoding="utf-8")) if is_whole else rows[:0]
        if kept and "language" in old:
            rows = pd.concat([old[old["language"].isin(list(kept))], rows])
        before, after = _values(old), _values(rows)
        if path.is_file() and (not is_whole or before - after):
            copy = earlier.keep_copy(self.run.folder, path)
        if not is_whole or before != after or list(old) != list(rows):
            write_text(path, rows.to_csv(index=False, lineterminator="\n"))
        index["tables"][name] = {"sha256": sha256(path), "stamps": kept | new}
        write_json(self.folder / "index.json", index)
        return copy

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.csv"

    def _index(self) -> Row:
        try:
            index = read_json(self.folder / "index.json")
        except (FileNotFoundError, ValueError):  # without it no table can be trusted
            return {"format": FORMAT, "tables": {}}
        if index["format"] > FORMAT:
            raise InputError(f"{self.folder} comes from a later polyprobe. Upgrade to read it.")
        return index

    def _stamps_of(self, name: str, index: Row) -> dict[str, str]:
        """By language. A table that is damaged, or was edited, has none."""
        return index["tables"][name]["stamps"] if self._is_whole(name, index) else {}

    def _is_whole(self, name: str, index: Row) -> bool:
        entry, path = index["tables"].get(name), self._path(name)
        return bool(entry) and path.is_file() and sha256(path) == entry["sha256"]


def _cells(text: str) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def _values(cells: pd.DataFrame) -> set[int]:
    """A number for each row. Their order is no change, and nor is rounding in the last digits."""
    numbers = cells.drop(columns=list(TEXT), errors="ignore").replace({"True": "1", "False": "0"})
    rounded = {
        c: pd.to_numeric(numbers[c], errors="coerce").astype(float).round(7) + 0 for c in numbers
    }
    return set(pd.util.hash_pandas_object(cells.assign(**rounded), index=False))

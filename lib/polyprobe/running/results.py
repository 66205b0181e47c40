"""The tidy tables through which notebooks hand over. docs/results.md describes each."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from filelock import FileLock

from polyprobe.errors import InputError, require_one_of
from polyprobe.files import atomic, read_json, sha256, write_json
from polyprobe.sheets import FORMULA, keep_as_text

FORMAT = 1


class Table(NamedTuple):
    notebook: str
    columns: str


_MODEL = "source stimuli language model family kind multilingual size"
_PAIR = "source stimuli language model sibling"
TABLES = {
    "distances": Table("02", "source stimuli language model pair layer distance"),
    "r2": Table("02", f"{_MODEL} layer layers r2 low high spearman"),
    "best_r2": Table("02", f"{_MODEL} layer r2 low high spearman cross_validated"),
    "siblings": Table("02", f"{_PAIR} estimate low high"),
    "isotropy": Table(
        "03",
        f"{_MODEL} word sentence layer layers input_tokens centered_isotropy "
        "mean_cosine_distance intra_sentence_similarity",
    ),
    "spread": Table("03", f"{_MODEL} layer layers isoscore between_sentence_similarity tokens"),
    "attention": Table("03", f"{_MODEL} layer layers head attention summed relative"),
    "tokens": Table("03", f"{_MODEL} word sentence target_tokens cue_tokens sentence_tokens"),
    "interventions": Table("04", f"{_PAIR} factor condition quantity plain estimate low high"),
    "token_order": Table("05", "freedom case value"),
    "typology": Table("05", "language measure value low high"),
    "losses": Table("06", "language encoding step loss"),
    "scores": Table("07", "language encoding task seed metric value"),
    "baselines": Table("07", "language task metric value"),
    "sweep": Table("07", "dial setting seed none relative cost"),
    "probing": Table("08", "language encoding layer accuracy sentences"),
    "claims": Table(
        "09", "study claim paper_value run_value interval source verdict scope rule profile"
    ),
}
# These stay text, even when a word is "null", "NA" or "true".
TEXT = {"source", "stimuli", "language", "model", "family", "kind", "sibling", "word", "sentence"}
TEXT |= {"factor", "condition", "quantity", "measure", "encoding", "task", "metric", "dial"}
TEXT |= {"study", "claim", "interval", "verdict", "scope", "rule", "profile"}


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    safe = frame.copy()
    for name in safe.select_dtypes(["object", "string", "category"]):
        texts = [value for value in safe[name].unique() if isinstance(value, str)]
        if risky := {text: keep_as_text(text) for text in texts if keep_as_text(text) != text}:
            safe[name] = safe[name].astype(object).replace(risky)
    with atomic(path) as scratch:
        safe.to_csv(scratch, index=False, float_format="%.9g")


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


@dataclass(frozen=True)
class Results:
    """A run's results/ folder, which runs for different languages can fill at the same time.

    index.json stamps each language's rows with the settings and data that made them. `stamp` gives
    the present stamp for a notebook and a language, or None if the profile lacks that language.
    """

    folder: Path
    stamp: Callable[[str, str], str | None]

    def write(self, name: str, frame: pd.DataFrame, languages: Collection[str]) -> pd.DataFrame:
        """Replace these languages' rows, drop stale ones, and keep the others."""
        require_one_of("table", name, TABLES)
        notebook, columns = TABLES[name].notebook, TABLES[name].columns.split()
        frame = frame[columns].reset_index(drop=True) if len(frame) else empty(name)
        with self._lock():
            index = self._index()
            old, stamps = self._stored(name, index)
            if "language" in columns:
                stamps = {
                    code: stamp
                    for code, stamp in stamps.items()
                    if code not in languages and self.stamp(notebook, code) in (stamp, None)
                }
                kept = old[old["language"].isin(list(stamps))]
                whole = (
                    pd.concat([kept, frame])
                    if len(kept) and len(frame)
                    else max(kept, frame, key=len)
                )
                stamps |= {code: str(self.stamp(notebook, code)) for code in languages}
            else:
                whole, stamps = frame, {"": str(self.stamp(notebook, ""))}
            write_csv(whole, self._path(name))
            index["tables"][name] = {"sha256": sha256(self._path(name)), "stamps": stamps}
            write_json(self.folder / "index.json", index)
        return frame

    def read(self, name: str) -> tuple[pd.DataFrame, set[str]]:
        """The rows that are up to date, and the languages that are."""
        require_one_of("table", name, TABLES)
        with self._lock():
            frame, stamps = self._stored(name, self._index())
        notebook = TABLES[name].notebook
        fresh = {code for code, stamp in stamps.items() if self.stamp(notebook, code) == stamp}
        if "language" in frame:
            frame = frame[frame["language"].isin(list(fresh))].reset_index(drop=True)
        return (frame if fresh and len(frame) else empty(name)), fresh

    def checksums(self) -> dict[str, str]:
        return {name: entry["sha256"] for name, entry in self._index()["tables"].items()}

    def languages(self, notebook: str) -> list[str]:
        """Those that the notebook has ever written rows for."""
        tables = self._index()["tables"].items()
        own = [entry["stamps"] for name, entry in tables if TABLES[name].notebook == notebook]
        return sorted(set().union(*own))

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.csv"

    def _lock(self) -> FileLock:
        return FileLock(self.folder / ".lock")

    def _index(self) -> dict[str, Any]:
        try:
            index = read_json(self.folder / "index.json")
        except (FileNotFoundError, ValueError):  # without it no table can be trusted
            return {"format": FORMAT, "tables": {}}
        if index["format"] > FORMAT:
            raise InputError(f"{self.folder} comes from a later polyprobe. Upgrade to read it.")
        return index

    def _stored(self, name: str, index: dict[str, Any]) -> tuple[pd.DataFrame, dict[str, str]]:
        entry, path = index["tables"].get(name), self._path(name)
        if entry and path.is_file() and sha256(path) == entry["sha256"]:
            return read_csv(path), entry["stamps"]
        return empty(name), {}

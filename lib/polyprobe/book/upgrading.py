"""Bring a folder of releases 0.1.0 to 0.4.0, whose records have format 1, to today's format.

Those releases did not record what a result rests on, but provenance.json has each job's title and
key. If a profile gives those titles the same keys, the results are taken to be that profile's.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from polyprobe.book import records
from polyprobe.book.basis import Basis
from polyprobe.book.contents import CHAPTERS, JUDGE, TABLES
from polyprobe.book.provenance import read_provenance
from polyprobe.book.results import FORMAT, Results
from polyprobe.errors import InputError
from polyprobe.experiments.steps import LISTINGS, Row
from polyprobe.experiments.workspace import Workspace
from polyprobe.io.files import write_json
from polyprobe.jobs.job import with_needs
from polyprobe.jobs.store import locked

OWN = "own "  # starts the stamp of what a user's own notebook made
WITHDRAWN = {"token_order": "05", "order_by_task": "07"}  # tables that our notebooks once wrote


def upgrade(results: Results) -> None:
    """What the profile does not match waits, as out of date, for a profile that does."""
    if not _is_pending(results.index(), records.read_records(results.root)):
        return
    with locked(results.folder / ".lock"):
        index = results.index()
        every = records.read_records(results.root)
        for entry in index["tables"].values():
            for code, stamp in entry.pop("stamps", {}).items():
                version = entry.get("versions", {}).get(code, entry["sha256"])
                entry.setdefault("parts", {})[code] = {"version": version, "stamp": stamp}
        # The claims rest on our other tables, and so come last.
        for name in sorted(index["tables"], key=lambda name: _notebook_of(name) == JUDGE):
            for code, part in index["tables"][name].get("parts", {}).items():
                if "stamp" in part:
                    _adopt(results, index, part, _notebook_of(name), [code])
        for path, record in every.items():
            if record["format"] < FORMAT and path.stem.partition("+")[0] != "run":
                record |= _in_todays_shape(results.root, path, record)
            if "stamp" in record:
                _adopt(results, index, record, record["notebook"], record["languages"])
                write_json(path, record)
        write_json(results.folder / "index.json", index | {"format": FORMAT}, indent=None)


def _is_pending(index: Row, every: dict[Path, Row]) -> bool:
    parts = [part for entry in index["tables"].values() for part in entry.get("parts", {}).values()]
    is_old = any("stamp" in each or "stamps" in each for each in [*parts, *every.values()])
    return is_old or index["format"] < FORMAT


def _notebook_of(table: str) -> str:
    return TABLES[table].notebook if table in TABLES else WITHDRAWN.get(table, "")


def _in_todays_shape(folder: Path, path: Path, record: Row) -> Row:
    """The first releases said only in a record's name whose it was."""
    number, _, codes = path.stem.partition(".")
    page = record.get("page") or CHAPTERS[number].stem + path.stem.removeprefix(number)
    chosen = record.get("chosen", codes.split("+") if codes else [])
    shaped = records.blank(record.get("notebook", number), page, chosen)
    stamps = record.pop("stamps", {"": ""})
    executed = folder / "notebooks" / f"{page}.ipynb"
    shaped["executed"] = executed.is_file() and b'"stale": true' not in executed.read_bytes()
    shaped["written"] = {t: c for t, c in record.get("written", {}).items() if t not in TABLES}
    # The first releases listed models and data only for the whole folder, of any profile.
    known = read_provenance(folder)
    settings = json.dumps(known.get("settings"))
    for kind in ("models", "data"):
        named = {
            name: at for name, at in known.get(kind, {}).items() if json.dumps(name) in settings
        }
        shaped[kind] = record.get("used", {}).get(kind, named)
    return shaped | {"stamp": stamps.get("", ""), "languages": list(stamps)}


def _adopt(results: Results, index: Row, item: Row, notebook: str, codes: list[str]) -> None:
    """Give a record, or a language's rows, the basis that they would have if made today."""
    basis = Basis()
    listings: Iterable[str] = [
        each.__name__ for each in CHAPTERS.get(notebook, CHAPTERS[JUDGE]).listings
    ]
    if item["stamp"].startswith(OWN):
        was = json.loads(item["stamp"].removeprefix(OWN))
        basis = Basis(inputs=was["inputs"], tables=was["tables"])
        listings = LISTINGS if was["settings"] else ()
        codes = [""]
    elif notebook == JUDGE:
        basis.gathers = True
        for name in {name for name in TABLES if _notebook_of(name) != JUDGE}:
            parts = index["tables"].get(name, {}).get("parts", {})
            basis.tables[name] = {code: part["version"] for code, part in parts.items()}
    item["basis"] = asdict(basis)
    if not results.stamps:  # without its profile, the folder is shown as it is
        return
    try:
        runs = [results.stamps.run.only([code] if code else []) for code in codes]
        is_match = all(_has_the_same_jobs(run, listings) for run in runs)
        basis.asked = {
            each: {code: results.stamps(each, code) for code in codes} for each in listings
        }
    except InputError:
        is_match = False
    item["basis"] = asdict(basis if is_match else Basis(void=True))
    if is_match:
        del item["stamp"]


def _has_the_same_jobs(run: Workspace, listings: Iterable[str]) -> bool:
    units = read_provenance(run.folder).get("units", {})
    jobs = with_needs(job for each in listings for _, job in LISTINGS[each](run) if job)
    are_same = {units[str(job)]["key"] == job.key for job in jobs if str(job) in units}
    return are_same == {True} or not jobs

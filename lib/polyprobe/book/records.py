"""What a run records beside its tables: each notebook's figures and notes, and its provenance."""

import platform
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import pandas as pd

from polyprobe import __version__
from polyprobe.book import earlier, earlier_releases
from polyprobe.book.contents import CHAPTERS, Notebook
from polyprobe.book.results import Basis, Results
from polyprobe.book.wording import listed
from polyprobe.errors import InputError
from polyprobe.experiments.entries import rated_pairs
from polyprobe.experiments.steps import Row
from polyprobe.experiments.workspace import Workspace, by_activity
from polyprobe.io.columns import set_apart
from polyprobe.io.delimited import as_csv
from polyprobe.io.files import digest, read_json, write_json, write_text
from polyprobe.jobs.job import Job, inputs, with_needs
from polyprobe.jobs.store import locked

FORMAT = 1
ACCOUNT = {
    "measured": "Jobs computed in this run's folder",
    "stored": "Jobs taken from polyprobe's stored results, and not computed in this run",
}
LIBRARIES = "torch transformers tokenizers numpy pandas scikit-learn pymer4 minicons"


def record_file(folder: Path, notebook: Notebook, codes: list[str]) -> Path:
    prefix = ["own"] if notebook.is_own else []  # a user's notebook may well be called `run`
    return folder / "records" / ".".join([*prefix, notebook.number, *codes, "json"])


def notebook_records(folder: Path) -> dict[Path, Row]:
    """One that is damaged, as by a full disk, is empty. Earlier releases said less in theirs."""
    records: dict[Path, Row] = {}
    for path in sorted((folder / "records").glob("[!.]*.json")):
        number, _, codes = path.stem.partition(".")
        known: Row = {}
        if number in CHAPTERS:
            page = CHAPTERS[number].stem + path.stem.removeprefix(number)
            known = {"notebook": number, "page": page, "chosen": codes.split("+") if codes else []}
        try:
            records[path] = known | read_json(path)
        except FileNotFoundError:  # another run has just retired it
            continue
        except (ValueError, TypeError):
            records[path] = known | {"damaged": True}
    return records


def merged(records: Iterable[Row], section: str) -> Row:
    return {key: value for record in records for key, value in record.get(section, {}).items()}


def account(records: Iterable[Row]) -> list[str]:
    """In sentences, which of these notebooks' jobs were computed, and which were stored."""
    jobs = [(key, *job) for record in records for key, job in record.get("jobs", {}).items()]
    computed = {key for key, _, origin in jobs if origin == "measured"}  # by any of them
    kinds = defaultdict(list)
    for key, kind in {key: kind for key, kind, _ in jobs}.items():
        kinds["measured" if key in computed else "stored"].append(kind)
    return [
        f"{opening}: {by_activity(kinds[origin])}."
        for origin, opening in ACCOUNT.items()
        if origin in kinds
    ]


def has_dependents(folder: Path) -> bool:
    """Whether anything here rests on other tables: the claims, or a user's own notebook."""
    return (folder / "results/claims.csv").exists() or any(folder.glob("records/own.*"))


def notebook_stamp(results: Results, notebook: Notebook, code: str, tables: Iterable[str]) -> str:
    """A checksum of all that is behind a notebook's figures, for a language or for all ("").

    A record names its `tables`, so that one which a later release adds does not outdate it.
    """
    if notebook.gathers:
        return digest([results.claims_stamp()] * len(notebook.tables))
    listings = [*(notebook.tables[name].listings for name in tables), notebook.also]
    return digest([results.stamp(some, code) for some in listings])


def stale_records(results: Results) -> dict[Path, Row]:
    every = notebook_records(results.run.folder)
    stale = {path: record for path, record in every.items() if not _holds(results, record)}
    for path, record in every.items():
        # Earlier releases did not stamp notebook 01 with its data, so it goes with any other.
        if stale and record.get("notebook") == "01" and "tables" not in record:
            stale[path] = record
    return stale


def retire(results: Results) -> list[str]:
    """Move whatever is out of date to results/earlier/, and say in sentences what was moved."""
    folder = results.run.folder
    with locked(folder / ".retire.lock"):
        stale = stale_records(results)
        moved: dict[str, list[str]] = defaultdict(list)  # by the notebook that makes them
        for table, notebook in results.retire().items():
            moved[notebook].append(f"{table}.csv")
        if moved:  # a user's figures may rest on those tables
            stale |= stale_records(results)
        said = refresh_pairs(results.run)
        for path, record in stale.items():
            if _retire_record(folder, path, record):
                moved[record.get("notebook", path.stem)].append("its figures")
    return said + [
        f"Notebook {notebook} is out of date, so {listed(dict.fromkeys(what))} went to "
        "results/earlier/. Run it again."
        for notebook, what in sorted(moved.items())
    ]


def _retire_record(folder: Path, path: Path, record: Row) -> bool:
    """Move its figures away, and mark its page. Say whether it had any."""
    names = [*record.get("figures", ()), *record.get("tables", ())]
    for name in names:
        for file in [*earlier.figure_files(folder, name), *earlier.print_files(folder, name)]:
            earlier.move_away(folder, file)
    if "page" in record:
        mark_page(folder, record["page"])
    path.unlink()
    return bool(names)


def mark_page(folder: Path, page: str) -> None:
    """So that the site says that it is out of date."""
    executed = folder / "notebooks" / f"{page}.ipynb"
    with suppress(OSError, ValueError, KeyError):
        notebook = read_json(executed)
        notebook["metadata"]["polyprobe"] = {"stale": True}
        write_json(executed, notebook)


def export_pairs(run: Workspace) -> list[str]:
    """For joining a user's own columns to `distances`. No notebook reads them."""
    return [said for code in run.stimuli for said in _export_pairs(run, code)]


def refresh_pairs(run: Workspace) -> list[str]:
    every = run.only([])
    said = []
    for path in sorted(run.folder.glob("results/pairs/*.csv")):
        if path.stem in every.stimuli:
            with suppress(InputError):  # which the notebooks that need the stimuli will raise
                said += _export_pairs(every, path.stem)
        else:  # its language has left the profile
            said.append(_kept(run, earlier.move_away(run.folder, path), path.stem))
    return said


def _export_pairs(run: Workspace, code: str) -> list[str]:
    path = run.folder / f"results/pairs/{code}.csv"
    pairs = rated_pairs(run, run.stimuli[code])
    _drop_columns(path, pairs.attrs.get("about_raters", []))  # which release 0.2.0 wrote out
    copy = earlier.save(
        run.folder, path, as_csv(set_apart(pairs, ["pair"]).reset_index(names="pair"))
    )
    return [_kept(run, copy, code)] if copy else []


def _drop_columns(path: Path, names: list[str]) -> None:
    with suppress(OSError, ValueError):
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
        if table.columns.isin(names).any():
            write_text(path, table.drop(columns=names, errors="ignore").to_csv(index=False))


def _kept(run: Workspace, copy: Path, code: str) -> str:
    return f"The earlier results/pairs/{code}.csv is kept as {copy.relative_to(run.folder)}."


def record_provenance(run: Workspace, jobs: list[Job], **sections: Row) -> None:
    """Add these jobs, their inputs and any further facts. Other runs' entries stay."""
    path = run.folder / "provenance.json"
    versions = {"polyprobe": __version__}
    versions |= {name: metadata.version(name) for name in LIBRARIES.split()}
    versions |= {"python": platform.python_version(), "system": platform.platform(terse=True)}
    new: dict[str, Row] = {"versions": versions, "models": {}, "data": {}, "units": {}}
    asked = set(jobs)
    for job in with_needs(jobs):
        for given in inputs(job.arguments):
            new["models" if given.is_model else "data"][given.reference] = given.fingerprint
        if run.store.is_done(job):
            new["units"][str(job)] = {"key": job.key, "seconds": run.store.manifest(job)["seconds"]}
        elif job in asked and run.store.is_stored(job):
            new["units"][str(job)] = {"key": job.key, "stored": True}
    seeds: Row = {"sampling_and_bootstrap": 0}
    if run.profile.positions:
        seeds |= {"pretraining": run.settings.pretraining.seed, "finetuning": run.seeds}
    with locked(run.folder / ".provenance.lock"):
        try:
            known = read_json(path)
        except (FileNotFoundError, ValueError):
            known = {}
        known |= {"format": FORMAT, "profile": run.name, "source": run.source, "seeds": seeds}
        known["settings"] = run.profile.model_dump(mode="json", by_alias=True)
        for name in [*new, *sections]:
            known[name] = known.get(name, {}) | new.get(name, {}) | sections.get(name, {})
        write_json(path, known)


def _holds(results: Results, record: Row) -> bool:
    if "damaged" in record:
        return False
    if "notebook" not in record:
        return True  # the record of a command
    if record["notebook"] not in CHAPTERS:
        return results.supports(Basis.of(record["stamps"][""]))
    notebook = CHAPTERS[record["notebook"]]
    covered = record.get("covers") or earlier_releases.tables_of(notebook)
    with suppress(InputError):  # a file is missing, which its own notebook will say
        for code, stamp in record.get("stamps", {}).items():
            if code and code not in results.run.profile.languages(notebook.study):
                return False  # it has been taken out of the profile
            if stamp != notebook_stamp(results, notebook, code, covered):
                older = earlier_releases.notebook_stamps(results.run, notebook, code)
                if stamp not in ([results.older_claims_stamp()] if notebook.gathers else older):
                    return False
    return True

"""What a run records beside its tables: each notebook's figures and notes, and its provenance."""

import platform
from collections import defaultdict
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from polyprobe.book import earlier, earlier_releases
from polyprobe.book.contents import CHAPTERS, OWNER, Notebook
from polyprobe.book.results import Results
from polyprobe.errors import InputError
from polyprobe.experiments import Row, Workspace, penalty
from polyprobe.io.columns import set_apart
from polyprobe.io.delimited import as_csv
from polyprobe.io.files import digest, read_json, write_json, write_text
from polyprobe.jobs import Job, inputs, with_needs
from polyprobe.jobs.store import locked

FORMAT = 1
LIBRARIES = "polyprobe torch transformers tokenizers numpy pandas scikit-learn pymer4 minicons"


class Records(NamedTuple):
    figures: dict[str, str]  # captions, by the path within figures/
    answers: dict[str, Row]
    skipped: dict[str, str]
    notes: dict[str, str]
    failed: dict[str, str]
    stale: dict[Path, Row]  # the records that are out of date, and were left out


def notebook_stamp(results: Results, notebook: Notebook, code: str) -> str:
    """A checksum of all that is behind a notebook's figures, for a language or for all ("")."""
    if notebook.gathers:
        return digest([results.claims_stamp()] * len(notebook.tables))
    listings = [*(table.listings for table in notebook.tables.values()), notebook.also]
    return digest([results.stamp(some, code) for some in listings])


def read_records(results: Results) -> Records:
    records = Records({}, {}, {}, {}, {}, {})
    every = {}
    for path in sorted((results.run.folder / "records").glob("[!.]*.json")):
        try:
            every[path] = {**read_json(path)}
        except (ValueError, TypeError):  # as after a full disk, or a copy that was cut short
            records.stale[path] = {}
    records.stale.update({p: r for p, r in every.items() if not _holds(results, p, r)})
    for path, record in every.items():
        # Earlier releases did not stamp notebook 01 with its data, so it goes with any other.
        if records.stale and path.name.startswith("01") and "tables" not in record:
            records.stale[path] = record
        if path not in records.stale:
            for section in Records._fields[:-1]:
                getattr(records, section).update(record.get(section, {}))
    return records


def retire(results: Results) -> list[str]:
    """Move whatever is out of date to results/earlier/, and say in sentences what was moved."""
    folder = results.run.folder
    with locked(folder / ".retire.lock"):
        stale = read_records(results).stale
        moved: dict[str, list[str]] = defaultdict(list)  # by the notebook that makes them
        for name in results.retire():
            moved[OWNER[name].number].append(f"{name}.csv")
        said = refresh_pairs(results.run)
        for path, record in stale.items():
            number = path.stem.partition(".")[0]
            if _retire_record(folder, path, record):
                moved[number].append("its figures")
    return said + [
        f"Notebook {number} is out of date, so {', '.join(dict.fromkeys(what))} went to "
        "results/earlier/. Run it again."
        for number, what in sorted(moved.items())
    ]


def _retire_record(folder: Path, path: Path, record: Row) -> bool:
    """Move its figures away, and mark its page. Say whether it had any."""
    names = [*record.get("figures", ()), *record.get("tables", ())]
    for name in names:
        for file in [*earlier.figure_files(folder, name), *earlier.print_files(folder, name)]:
            earlier.move_away(folder, file)
    number, dot, codes = path.stem.partition(".")
    with suppress(OSError, ValueError, KeyError):
        executed = folder / "notebooks" / f"{CHAPTERS[number].source.stem}{dot}{codes}.ipynb"
        notebook = read_json(executed)
        notebook["metadata"]["polyprobe"] = {"stale": True}
        write_json(executed, notebook)
    path.unlink()
    return bool(names) or not record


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
    pairs = penalty.pairs(run, run.stimuli[code])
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
    versions = {name: metadata.version(name) for name in LIBRARIES.split()}
    versions |= {"python": platform.python_version(), "system": platform.platform(terse=True)}
    new: dict[str, Row] = {"versions": versions, "models": {}, "data": {}, "units": {}}
    for job in with_needs(jobs):
        for given in inputs(job.arguments):
            new["models" if given.is_model else "data"][given.reference] = given.fingerprint
        if run.store.is_done(job):
            new["units"][str(job)] = {"key": job.key, "seconds": run.store.manifest(job)["seconds"]}
    seeds: Row = {"sampling_and_bootstrap": 0}
    if run.profile.positions:
        seeds |= {"pretraining": run.settings.pretraining.seed, "finetuning": run.seeds}
    with locked(run.folder / ".provenance.lock"):
        try:
            known = read_json(path)
        except (FileNotFoundError, ValueError):
            known = {}
        known |= {"format": FORMAT, "profile": run.name, "seeds": seeds}
        known["settings"] = run.profile.model_dump(mode="json", by_alias=True)
        for name in [*new, *sections]:
            known[name] = known.get(name, {}) | new.get(name, {}) | sections.get(name, {})
        write_json(path, known)


def _holds(results: Results, path: Path, record: Row) -> bool:
    if not (notebook := CHAPTERS.get(path.name.partition(".")[0])):
        return True  # the record of a command, and of no notebook
    with suppress(InputError):  # a file is missing, which its own notebook will say
        for code, stamp in record.get("stamps", {}).items():
            if code and code not in results.run.profile.languages(notebook.study):
                return False  # it has been taken out of the profile
            if stamp != notebook_stamp(results, notebook, code):
                older = earlier_releases.notebook_stamps(results.run, notebook, code)
                if stamp not in ([results.older_claims_stamp()] if notebook.gathers else older):
                    return False
    return True

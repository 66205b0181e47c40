"""provenance.json: a run's settings, versions, models, data and jobs."""

import os
import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from polyprobe import __version__
from polyprobe.errors import InputError
from polyprobe.experiments.steps import Row
from polyprobe.experiments.workspace import Workspace
from polyprobe.io.files import read_json, write_json
from polyprobe.jobs.job import Job, inputs, with_needs
from polyprobe.jobs.store import locked
from polyprobe.profile import BUILT_IN, RETIRED

FORMAT = 1
LIBRARIES = "torch transformers tokenizers numpy pandas scikit-learn pymer4 minicons"


def read_provenance(folder: Path) -> Row:
    """Empty if there is none, or a damaged one."""
    with suppress(OSError, ValueError, TypeError):
        return {**read_json(folder / "provenance.json")}
    return {}


def about_profile(run: Workspace) -> Row:
    seeds: Row = {"sampling_and_bootstrap": 0}
    if run.profile.positions:
        seeds |= {"pretraining": run.settings.pretraining.seed, "finetuning": run.seeds}
    about = {"profile": run.name, "source": run.source, "source_from_here": "", "seeds": seeds}
    if run.source not in BUILT_IN + RETIRED:
        with suppress(ValueError):  # on Windows, another drive
            about["source_from_here"] = Path(os.path.relpath(run.source, run.folder)).as_posix()
    return about | {"settings": run.profile.model_dump(mode="json", by_alias=True)}


def record_provenance(run: Workspace, jobs: list[Job], is_guest: bool = False, **more: Row) -> None:
    """Add these jobs, their inputs and any further facts. Other runs' entries stay.

    A guest, such as a user's own notebook, leaves the folder with the profile that it has.
    """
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
    with locked(run.folder / ".provenance.lock"):
        known: Row = {"format": FORMAT} | read_provenance(run.folder)
        if not (is_guest and "settings" in known):
            known |= about_profile(run)
        for name in new:
            known[name] = known.get(name, {}) | new[name] | more.get(name, {})
        write_json(run.folder / "provenance.json", known)


def run_of(folder: Path) -> Workspace | None:
    """The folder under the profile that it was last run with, as that now is, if it is here.

    A project may have been moved or copied, so the profile is first sought from the folder.
    """
    known = read_provenance(folder)
    if not {"profile", "settings"} <= known.keys():
        raise InputError(
            f"{folder} has no whole provenance.json, so it is no run's folder, or a damaged one. "
            "Name one such as runs/demo, or run any notebook there."
        )
    beside = Path(os.path.normpath(folder / known.get("source_from_here", "")))
    source = str(beside) if beside.is_file() else known.get("source") or known["profile"]
    is_here = source in BUILT_IN + RETIRED or Path(source).is_file()
    return Workspace(source, out=str(folder)) if is_here else None

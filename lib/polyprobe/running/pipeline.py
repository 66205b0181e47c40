"""`polyprobe run` and `polyprobe fetch`, from start to end."""

import sys
import time
from collections import Counter

from polyprobe import pretrained, sources
from polyprobe.errors import InputError, Unavailable, require_one_of
from polyprobe.files import write_json
from polyprobe.running import local, notebooks, provenance, report, slurm
from polyprobe.running.run import STUDY, Run
from polyprobe.running.task_data import read_splits, read_task
from polyprobe.running.units import Outcome, Unit, with_needs
from polyprobe.stats.mixed import r_problem

# Notebooks work their examples out on these, whatever the profile.
EXAMPLE_MODELS = (
    "distilbert/distilbert-base-uncased",
    "distilbert/distilbert-base-multilingual-cased",
)


def run_profile(run: Run, only: str | None, executor: str, force: bool, dry_run: bool) -> int:
    numbers = _choose_notebooks(run, only)
    if "09" in numbers and (problem := r_problem()):
        print(f"{problem}\nEverything else will run.", file=sys.stderr, flush=True)
    if executor == "slurm" and not dry_run:
        slurm.require_slurm()
    since = time.time() if force else 0
    units = with_needs(unit for number in numbers for unit in run.units(number))
    for label, reason in run.penalty.unavailable.items():
        print(f"Skipped {label}. {reason}", file=sys.stderr)
    if dry_run:
        states = {unit: "done" if run.store.is_done(unit, since) else "to do" for unit in units}
        for unit, state in states.items():
            print(f"{state:6} {unit}")
        counts = Counter(states.values())
        print(f"{len(units)} units: {counts['done']} done, {counts['to do']} to do.")
        return 0

    _read_inputs(run, numbers)
    outcomes = run.compute(units, slurm if executor == "slurm" else local, since)
    provenance.record(run, units)
    record = _summarise(outcomes)
    for earlier in () if run.chosen else (run.folder / "records").glob("run+*.json"):
        earlier.unlink(missing_ok=True)  # this run covers those languages too
    for name, problem in notebooks.execute(run, numbers):
        print(f"Notebook {name}: {'failed' if problem else 'done'}.", flush=True)
        if problem:
            record["failed"][f"notebook {name}"] = problem
    write_json(
        run.folder / "records" / f"run{'+'.join(['', *run.chosen])}.json", {"format": 1, **record}
    )
    for what, cause in record["failed"].items():
        print(f"FAILED {what}: {cause}", file=sys.stderr, flush=True)
    print(f"Report: {report.write_report(run)}")
    return 1 if record["failed"] else 0


def fetch(run: Run) -> int:
    """Download all that the run needs. Streamed text goes into the run's folder."""
    _read_inputs(run, list(notebooks.SOURCES))
    examples = EXAMPLE_MODELS if run.penalty.languages else ()
    names = dict.fromkeys([*run.penalty.loadable, *examples])
    missing = dict(run.penalty.unavailable)
    for name in names:
        try:
            pretrained.load_tokenizer(name)
            pretrained.load_model(name)
        except Unavailable as error:
            missing[name] = str(error)
    try:
        for entry in run.penalty.published():
            sources.locate(entry.tables.reference("attention"))
    except Unavailable as error:
        missing["the authors' attention"] = str(error)
    for what, reason in missing.items():
        print(f"Skipped {what}. {reason}", file=sys.stderr)
    run.profile.execution.device = "cpu"  # text needs no GPU, and a login node has none
    failed = _summarise(run.compute(run.units("01")))["failed"]
    for what, cause in failed.items():
        print(f"FAILED {what}: {cause}", file=sys.stderr)
    if not failed:
        print("Fetched. Where there is no internet, run with HF_HUB_OFFLINE=1.")
    return 1 if failed else 0


def _choose_notebooks(run: Run, only: str | None) -> list[str]:
    asked = [word.strip()[:2].zfill(2) for word in only.split(",")] if only else notebooks.SOURCES
    for number in asked:
        require_one_of("notebook", number, notebooks.SOURCES)
    numbers = [n for n in notebooks.SOURCES if n in asked and run.languages(STUDY.get(n))]
    if not numbers:
        raise InputError(
            "These notebooks cover none of these languages. Widen --only or --language."
        )
    return numbers


def _read_inputs(run: Run, numbers: list[str]) -> None:
    """Fetch and read the small files now, so that a bad one does not turn up after hours."""
    if {"01", "02", "03", "04"} & set(numbers):
        for entry in run.penalty.published():
            for table in ("distances", "isotropy", "tokens"):
                sources.locate(entry.tables.reference(table))
    if {"01", "05", "07", "08"} & set(numbers):
        for plan in run.plans.values():
            for task, files in plan.task_files.items():
                read_splits(task, files)
            if plan.pairs_file:
                read_task("minimal_pairs", plan.pairs_file)
            if plan.settings.grambank:
                sources.locate("source:grambank/values")
                sources.locate("source:grambank/languages")


def _summarise(outcomes: dict[Unit, Outcome]) -> dict[str, dict[str, str]]:
    counts = Counter(outcome.status for outcome in outcomes.values())
    summary = ", ".join(f"{counts[s]} {s}" for s in ("computed", "reused", "skipped", "failed"))
    print(f"Units: {summary}.", flush=True)
    return {
        status: {str(unit): o.reason for unit, o in outcomes.items() if o.status == status}
        for status in ("skipped", "failed")
    }

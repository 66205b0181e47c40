"""`polyprobe run` computes a profile's jobs, executes its notebooks and builds its site."""

import sys
import time
from collections import Counter
from contextvars import copy_context
from dataclasses import replace

from polyprobe.book import earlier, pairs, records
from polyprobe.book.contents import CHAPTERS, JUDGE, Notebook, asked_jobs, choose
from polyprobe.book.provenance import record_provenance
from polyprobe.book.results import Results
from polyprobe.book.upgrading import upgrade
from polyprobe.disambiguation.stimuli import DATASETS, references
from polyprobe.errors import InputError
from polyprobe.experiments.workspace import by_activity
from polyprobe.io import sources
from polyprobe.io.files import write_json
from polyprobe.io.sheets import check_file
from polyprobe.jobs.job import Job, inputs
from polyprobe.jobs.store import Outcome, locked
from polyprobe.run import Run
from polyprobe.running.executing import execute_notebooks, page_of
from polyprobe.site import checking
from polyprobe.site.report import write_report
from polyprobe.stats.r_session import r_problem


def run_profile(run: Run, only: str | None, executor: str, force: bool, dry_run: bool) -> int:
    chosen = choose(only, run.profile.add_notebooks)
    notebooks = [notebook for notebook in chosen if run.codes(notebook.study)]
    if not notebooks:
        raise InputError(
            "These notebooks cover none of these languages. Widen --only or --language."
        )
    if any(notebook.gathers for notebook in notebooks) and (problem := r_problem()):
        print(f"{problem}\nEverything else will run.", file=sys.stderr, flush=True)
    run.executor = executor
    run.store = replace(run.store, since=time.time() if force else 0)
    if dry_run:
        copy_context().run(_tell_what_is_done, run.only(run.chosen), notebooks)
        return 0

    jobs = asked_jobs(run, notebooks)
    if executor == "slurm":
        from polyprobe.jobs.slurm import require_slurm

        require_slurm()
    run.claim_folder(*(page_of(run, notebook) for notebook in notebooks))
    check_inputs(run, notebooks, run.store.own_jobs(jobs))
    upgrade(Results(run.folder, run))
    # Before the work too, so that a run that is cut short keeps its models' commits.
    record_provenance(run, jobs)
    outcomes = run.compute(jobs)
    record_provenance(run, jobs)
    record = summarise(outcomes)
    run.failed = {job.key: outcome for job, outcome in outcomes.items() if not outcome.finished}
    record["failed"] |= _refresh_book(run, notebooks)
    status = exit_status(record["failed"], outcomes)
    if not run.chosen:  # this run covers those languages too
        for path in (run.folder / "records").glob("run+*.json"):
            path.unlink(missing_ok=True)
    file = f"run{'+'.join(['', *run.chosen])}.json"
    write_json(run.folder / "records" / file, {"format": 1, "notes": run.told["notes"], **record})
    report = write_report(run.folder, run)
    if len(distances := checking.distances(run.folder)):
        print(checking.HEADING, distances.to_string(index=False, float_format="%.2g"), sep="\n")
    print(f"Report: {report}")
    return status


def _tell_what_is_done(run: Run, notebooks: list[Notebook]) -> None:
    sources.MAY_ASK_HUB.set(False)
    jobs = asked_jobs(run, notebooks)
    states = {
        job: "done" if run.store.is_done(job) else "to do" for job in run.store.own_jobs(jobs)
    }
    states = {job: "stored" for job in jobs if job not in states} | states
    for job, state in states.items():
        print(f"{state:6} {job}")
    counts = Counter(states.values())
    stored = f"{counts['stored']} stored, " if counts["stored"] else ""
    print(f"{len(states)} jobs: {stored}{counts['done']} done, {counts['to do']} to do.")


def _refresh_book(run: Run, notebooks: list[Notebook]) -> dict[str, str]:
    """Execute the notebooks, and give the cause of each failure."""
    claims = run.folder / "results/claims.csv"
    had_claims = claims.exists()
    kept = earlier.folder_of(run.folder)
    copies = set(kept.rglob("*.*"))
    pairs.refresh_pairs(run)
    print("Executing the notebooks, which draw the figures.", file=sys.stderr, flush=True)
    failed = _execute_and_tell(run, notebooks)
    with locked(run.folder / ".gather.lock"):
        records.retire(Results(run.folder, run))
    judge = CHAPTERS[JUDGE]
    if had_claims and not claims.exists() and judge not in notebooks:
        failed |= _execute_and_tell(run, [judge])  # or the report would lose its answers
    replaced = {copy.stem.rpartition("-")[0] for copy in set(kept.rglob("*.*")) - copies}
    if replaced:
        print(f"The earlier {', '.join(sorted(replaced))} are kept in {kept}.")
    return failed


def _execute_and_tell(run: Run, notebooks: list[Notebook]) -> dict[str, str]:
    failed = {}
    for name, problem in execute_notebooks(run, notebooks):
        print(f"Notebook {name}: {'failed' if problem else 'done'}.", flush=True)
        if problem:
            failed[f"notebook {name}"] = problem
    return failed


def check_inputs(run: Run, notebooks: list[Notebook], jobs: list[Job]) -> None:
    """Fetch and read the small files now, so that a bad one does not turn up after hours."""
    for notebook in notebooks:
        check_file(notebook.source)
    studies = {
        notebook.study or "disambiguation positions"
        for notebook in notebooks
        if not notebook.gathers and not notebook.is_own
    }
    if any("disambiguation" in study for study in studies):
        run.ratings()
        for entry in run.published():
            for table in entry.tables.ALWAYS:
                sources.locate(entry.tables.reference(table))
    if any("positions" in study for study in studies) and run.languages:
        run.splits()
        if run.settings.grambank:
            sources.locate("source:grambank/values")
            sources.locate("source:grambank/languages")
    for given in set(inputs([job.arguments for job in jobs if not run.store.is_done(job)])):
        is_dataset = given.reference in DATASETS
        files = references(given.reference) if is_dataset else [given.reference]
        for reference in files:
            if reference.startswith(sources.PINNED):
                sources.locate(reference)


def summarise(outcomes: dict[Job, Outcome]) -> dict[str, dict[str, str]]:
    """Print the counts, and give the reasons of the jobs that were skipped or failed."""
    reasons: dict[str, dict[str, str]] = {
        s: {} for s in ("computed", "reused", "skipped", "failed")
    }
    counts: Counter[str] = Counter()
    for job, outcome in outcomes.items():
        status = {"refused": "failed", "stored": "reused"}.get(outcome.status, outcome.status)
        reasons[status][str(job)] = outcome.reason
        counts[status] += 1
    print(f"Jobs: {', '.join(f'{counts[status]} {status}' for status in reasons)}.", flush=True)
    for why, title in {why: title for title, why in reasons["skipped"].items()}.items():
        print(f"Skipped {title}, and any job like it. {why}", file=sys.stderr)
    if stored := [job.kind for job, outcome in outcomes.items() if outcome.status == "stored"]:
        print(
            f"Of those reused, {len(stored)} are polyprobe's stored results, and were not computed "
            f"here: {by_activity(stored)}.",
            flush=True,
        )
    return {status: reasons[status] for status in ("skipped", "failed")}


def exit_status(failed: dict[str, str], outcomes: dict[Job, Outcome]) -> int:
    for what, cause in failed.items():
        print(f"FAILED {what}: {cause}", file=sys.stderr, flush=True)
    bad_input = any(outcome.status == "refused" for outcome in outcomes.values())
    return 2 if bad_input else 1 if failed else 0

"""`polyprobe run` computes a profile's jobs, executes its notebooks and builds its site."""

import io
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import jupytext
import loky
import papermill
import psutil
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpec

from polyprobe.book import earlier, records
from polyprobe.book.chapter import COMMAND
from polyprobe.book.contents import PAPERS_FIGURES, Notebook, choose, list_jobs
from polyprobe.book.results import Results
from polyprobe.book.site import PAPERMILLS, write_report
from polyprobe.disambiguation.stimuli import DATASETS, references
from polyprobe.errors import InputError, plainly, require_one_of
from polyprobe.io import sources
from polyprobe.io.files import read_json, write_json, write_text
from polyprobe.jobs import Job, inputs, local, slurm
from polyprobe.jobs.store import Outcome, locked
from polyprobe.plots.printing import as_float, print_figure
from polyprobe.run import Run
from polyprobe.stats.r_session import r_problem

START_UP = [
    f"__import__('gc').set_threshold({local.GC_THRESHOLD})",
    # So that a kernel ends without one last search for garbage.
    "__import__('atexit').register(__import__('gc').freeze)",
]


def run_profile(run: Run, only: str | None, executor: str, force: bool, dry_run: bool) -> int:
    if not (notebooks := [notebook for notebook in choose(only) if run.codes(notebook.study)]):
        raise InputError(
            "These notebooks cover none of these languages. Widen --only or --language."
        )
    if any(notebook.gathers for notebook in notebooks) and (problem := r_problem()):
        print(f"{problem}\nEverything else will run.", file=sys.stderr, flush=True)
    run.executor, run.store = executor, replace(run.store, since=time.time() if force else 0)
    jobs = list_jobs(run, notebooks)
    if dry_run:
        done = list(map(run.store.is_done, jobs))
        for job, is_done in zip(jobs, done, strict=True):
            print(f"{'done' if is_done else 'to do':6} {job}")
        print(f"{len(jobs)} units: {sum(done)} done, {len(jobs) - sum(done)} to do.")
        return 0

    if executor == "slurm":
        slurm.require_slurm()
    run.claim_folder("notebooks/0[1-9]_*")
    check_inputs(run, notebooks, jobs)
    records.record_provenance(
        run, jobs
    )  # so that a run that is cut short keeps its models' commits
    outcomes, results = run.compute(jobs), Results(run)
    record, copies = summarise(outcomes), set(results.folder.glob("earlier/*.csv"))
    for sentence in records.retire(results):
        print(sentence.removesuffix(" Run it again."), file=sys.stderr)
    records.record_provenance(run, jobs)
    for path in () if run.chosen else (run.folder / "records").glob("run+*.json"):
        path.unlink(missing_ok=True)  # this run covers those languages too
    run.failed = {job.key: outcome for job, outcome in outcomes.items() if not outcome.finished}
    print("Executing the notebooks, which draw the figures.", file=sys.stderr, flush=True)
    for name, problem in execute(run, notebooks):
        print(f"Notebook {name}: {'failed' if problem else 'done'}.", flush=True)
        if problem:
            record["failed"][f"notebook {name}"] = problem
    status = exit_status(record["failed"], outcomes)
    if replaced := set(results.folder.glob("earlier/*.csv")) - copies:
        print(f"{len(replaced)} tables changed. The old ones are in {results.folder / 'earlier'}.")
    file = f"run{'+'.join(['', *run.chosen])}.json"
    write_json(run.folder / "records" / file, {"format": 1, "notes": run.told["notes"], **record})
    print(f"Report: {write_report(Results(run))}")
    return status


def check_inputs(run: Run, notebooks: list[Notebook], jobs: list[Job]) -> None:
    """Fetch and read the small files now, so that a bad one does not turn up after hours."""
    studies = {
        notebook.study or "disambiguation positions"
        for notebook in notebooks
        if not notebook.gathers
    }
    if any("disambiguation" in study for study in studies):
        run.ratings()
        for entry in run.published():
            for table in entry.tables.ALWAYS:
                sources.locate(entry.tables.reference(table))
    if any("positions" in study for study in studies) and run.languages:
        run.splits()
        for table in ("values", "languages") if run.settings.grambank else ():
            sources.locate(f"source:grambank/{table}")
    for given in set(inputs([job.arguments for job in jobs if not run.store.is_done(job)])):
        for reference in (
            references(given.reference) if given.reference in DATASETS else [given.reference]
        ):
            if reference.startswith(sources.PINNED):
                sources.locate(reference)


def summarise(outcomes: dict[Job, Outcome]) -> dict[str, dict[str, str]]:
    """Print the counts, and give the reasons of the jobs that were skipped or failed."""
    reasons: dict[str, dict[str, str]] = {
        s: {} for s in ("computed", "reused", "skipped", "failed")
    }
    counts: Counter[str] = Counter()
    for job, (status, reason) in outcomes.items():
        status = "failed" if status == "refused" else status
        reasons[status][str(job)] = reason
        counts[status] += 1
    print(f"Units: {', '.join(f'{counts[status]} {status}' for status in reasons)}.", flush=True)
    return {status: reasons[status] for status in ("skipped", "failed")}


def exit_status(failed: dict[str, str], outcomes: dict[Job, Outcome]) -> int:
    for what, cause in failed.items():
        print(f"FAILED {what}: {cause}", file=sys.stderr, flush=True)
    bad_input = any(outcome.status == "refused" for outcome in outcomes.values())
    return 2 if bad_input else 1 if failed else 0


def execute(run: Run, notebooks: list[Notebook]) -> Iterator[tuple[str, str | None]]:
    """Two at a time. Yield each notebook's name, and what went wrong in it, if anything did."""
    workers, futures = min(2, loky.cpu_count()), dict[str, Future[str | None]]()
    others = set(psutil.Process().children(recursive=True))

    def in_turn(notebook: Notebook) -> str | None:
        wait([futures[number] for number in notebook.after if number in futures])
        # Of runs that share the folder, the last to gather must be the last to write.
        with locked(run.folder / ".gather.lock") if notebook.gathers else nullcontext():
            return None if not command.exists() else _execute(run, notebook, environment)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(workers) as pool:
        command = Path(scratch, "command.json")
        options = {"executor": run.executor, "device": run.profile.execution.device}
        write_json(command, options | {"since": run.store.since, "failed": run.failed})
        environment = (
            os.environ | local.threads(loky.cpu_count() // workers) | {COMMAND: str(command)}
        )
        try:
            # Those that nothing waits for go last, to run beside the one that gathers.
            awaited = {number for notebook in notebooks for number in notebook.after}
            for notebook in sorted(notebooks, key=lambda n: not (n.number in awaited or n.gathers)):
                futures[notebook.number] = pool.submit(in_turn, notebook)
            for notebook in notebooks:
                yield notebook.source.stem, futures[notebook.number].result()
        finally:  # after Ctrl-C, no notebook starts and no kernel stays
            command.unlink()
            for child in set(psutil.Process().children(recursive=True)) - others:
                with suppress(psutil.Error):
                    child.kill()


def _execute(run: Run, notebook: Notebook, environment: dict[str, str]) -> str | None:
    codes = "" if notebook.gathers else "+".join(run.chosen)
    stem = ".".join(filter(None, [notebook.source.stem, codes]))
    (log := run.folder / "logs" / f"{stem}.log").parent.mkdir(exist_ok=True)

    class OurKernel(AsyncKernelManager):
        """This Python, lest a `python3` kernel that the user once registered point elsewhere."""

        @property
        def kernel_spec(self) -> KernelSpec:
            command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
            command += [f"--IPKernelApp.exec_lines={line}" for line in START_UP]
            return KernelSpec(argv=command, language="python")

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            await super().start_kernel(**options, env=environment, stdout=said, stderr=said)

    parameters = {"profile": run.source, "language": ",".join(run.chosen), "out": str(run.folder)}
    quiet = {"progress_bar": False, "request_save_on_cell_execute": False}
    # papermill takes braces in a path for a template, so it never sees the run's.
    with tempfile.TemporaryDirectory() as scratch, log.open("w", encoding="utf-8") as said:
        source, executed = jupytext.read(notebook.source), Path(scratch, "executed.ipynb")
        try:
            papermill.execute_notebook(
                source, executed, parameters, kernel_manager_class=OurKernel, **quiet
            )
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            if isinstance(error, papermill.PapermillExecutionError):
                cause = f"{error.ename}: {error.evalue}"
            said.write(f"{error}\n")
            return f"{plainly(cause, run.folder)} (log: {log})"
        finally:
            if executed.is_file() and executed.stat().st_size:
                _keep_page(run.folder, run.folder / "notebooks" / f"{stem}.ipynb", executed)
    return None


def _keep_page(folder: Path, page: Path, executed: Path) -> None:
    """Outputs differ in each run. Cells that differ may be a reader's edits, so those are kept."""

    def cells(file: Path) -> list[str]:
        return [
            cell["source"]
            for cell in read_json(file)["cells"]
            if PAPERMILLS.isdisjoint(cell["metadata"].get("tags", ()))
        ]

    with suppress(OSError, ValueError, KeyError):
        if cells(page) != cells(executed):
            print(f"The earlier {page.name} is kept as {earlier.keep_copy(folder, page)}.")
    write_text(page, executed.read_text("utf-8"))


def redraw(run: Run, width: str, stamp: str, names: list[str] | None = None) -> int:
    """`polyprobe figures`: these figures or the papers' for print, from what a run has stored."""
    recorded = records.read_records(Results(run))
    for name in names or ():
        require_one_of("figure", name, recorded.figures)
    names = names or [n for n in recorded.figures if Path(n).name.startswith(PAPERS_FIGURES)]
    captions_of = {name: recorded.figures[name] for name in names}
    if not captions_of:
        raise InputError(
            f"{run.folder} has none of the papers' figures under the profile {run.name}. "
            "Use `polyprobe run` first, or name the run's profile and its folder (--out)."
        )
    folder, lacking = run.folder / "print" / width, []
    for name, caption in captions_of.items():
        path = folder / f"{name}.pdf"
        try:
            recipe = (run.folder / "records/figures" / f"{name}.json").read_text(encoding="utf-8")
            origin, amiss = print_figure(recipe, width, stamp == "figure", page := io.BytesIO())
        except (FileNotFoundError, KeyError, ValueError):  # absent, or damaged
            lacking.append(name)
            continue
        caption += f" ({origin[0].upper()}{origin[1:]}.)" * (stamp == "caption")
        earlier.save(run.folder, path, page.getvalue())
        earlier.save(run.folder, path.with_suffix(".tex"), as_float(path.name, caption, width))
        print(path, flush=True)
        if amiss:
            print(f"Note: in {name}, {'; '.join([*dict.fromkeys(amiss)][:3])}.", file=sys.stderr)
    if stale := ", ".join(path.stem for path in recorded.stale):
        print(
            f"Note: the figures of notebook {stale} were made under other settings, and are left "
            "out. Run it again to draw them.",
            file=sys.stderr,
        )
    if lacking:
        print(
            f"polyprobe: this run has not stored what is needed to draw {', '.join(lacking)}. "
            "Run it again: its finished work is reused.",
            file=sys.stderr,
        )
    return 1 if lacking else 0

"""Execute notebooks with papermill, each in a kernel of this Python."""

import os
import sys
import tempfile
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress
from pathlib import Path
from threading import Event
from typing import IO, Any

import jupytext
import loky
import papermill
import psutil
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpec

from polyprobe.book import earlier, records
from polyprobe.book.chapter import COMMAND
from polyprobe.book.contents import Notebook
from polyprobe.book.results import Results
from polyprobe.errors import plainly
from polyprobe.experiments.steps import Row
from polyprobe.io.files import read_json, write_json, write_text
from polyprobe.jobs import local
from polyprobe.jobs.store import locked
from polyprobe.run import Run
from polyprobe.site.pages import PAPERMILLS
from polyprobe.start_up import GC_THRESHOLD

START_UP = [
    f"__import__('gc').set_threshold({GC_THRESHOLD})",
    # So that a kernel ends without one last search for garbage.
    "__import__('atexit').register(__import__('gc').freeze)",
]


def execute_notebooks(run: Run, notebooks: list[Notebook]) -> Iterator[tuple[str, str | None]]:
    """Two at a time. Yield each notebook's name, and what went wrong in it, if anything did."""
    workers = min(2, loky.cpu_count())
    threads = local.threads(loky.cpu_count() // workers)
    futures: dict[str, Future[str | None]] = {}
    others = set(psutil.Process().children(recursive=True))
    stopped = Event()

    def in_turn(notebook: Notebook) -> str | None:
        wait([futures[number] for number in notebook.after if number in futures])
        # Of runs that share the folder, the last to gather must be the last to write.
        with locked(run.folder / ".gather.lock") if notebook.gathers else nullcontext():
            if stopped.is_set():
                return None
            before = records.read_records(run.folder)
            problem = _execute(run, notebook, threads, execution := uuid.uuid4().hex)
            if not stopped.is_set():
                _withdraw_the_rest(run, notebook, before, execution)
            return problem

    # Those that the claims do not wait for go later, to run beside the one that gathers them.
    awaited = {number for notebook in notebooks if not notebook.is_own for number in notebook.after}
    in_order = sorted(notebooks, key=lambda n: (n.is_own, not (n.number in awaited or n.gathers)))
    with ThreadPoolExecutor(workers) as pool:
        try:
            for notebook in in_order:
                futures[notebook.number] = pool.submit(in_turn, notebook)
            for notebook in notebooks:
                yield notebook.stem, futures[notebook.number].result()
        finally:  # after Ctrl-C, no notebook starts and no kernel stays
            stopped.set()
            for child in set(psutil.Process().children(recursive=True)) - others:
                with suppress(psutil.Error):
                    child.kill()


def page_of(run: Run, notebook: Notebook) -> Path:
    """Where its executed copy goes."""
    codes = f".{'+'.join(run.chosen)}" if run.chosen and not notebook.gathers else ""
    return run.folder / "notebooks" / f"{notebook.stem}{codes}.ipynb"


def _withdraw_the_rest(
    run: Run, notebook: Notebook, before: dict[Path, Row], execution: str
) -> None:
    """What a notebook made last time and not now, since it failed or was edited, is not current."""
    page = page_of(run, notebook).stem
    chosen = [] if notebook.gathers else run.chosen
    after = records.read_records(run.folder)
    paths = [path for path, record in after.items() if record.get("page") == page]
    for path in paths or [records.record_file(run.folder, notebook, chosen)]:
        old = before.get(path, {})
        new = after.get(path, {})
        if new.get("execution") != execution:  # it has saved nothing
            new = records.blank(old.get("notebook", notebook.number), page, chosen)
            write_json(path, new | {"executed": True})
        records.withdraw_exhibits(run.folder, old, new)
        results = Results(run.folder, run)
        for table in old.get("written", {}).keys() - new.get("written", {}).keys():
            results.retire(table, [*chosen, ""] if chosen else results.parts(table))


def _execute(run: Run, notebook: Notebook, threads: dict[str, str], execution: str) -> str | None:
    page = page_of(run, notebook).stem
    log = run.folder / "logs" / f"{page}.log"
    log.parent.mkdir(exist_ok=True)
    parameters = {"profile": run.source, "language": ",".join(run.chosen), "out": str(run.folder)}
    command = {
        "executor": run.executor,
        "device": run.profile.execution.device,
        "since": run.store.since,
        "failed": run.failed,
        "page": page,
        "execution": execution,
    }
    # papermill takes braces in a path for a template, so it never sees the run's.
    with tempfile.TemporaryDirectory() as scratch, log.open("w", encoding="utf-8") as said:
        executed = Path(scratch, "executed.ipynb")
        write_json(Path(scratch, "command.json"), command | parameters)
        environment = os.environ | threads | {COMMAND: str(Path(scratch, "command.json"))}
        folder = notebook.source.parent if notebook.is_own else Path.cwd()  # as in JupyterLab
        try:
            papermill.execute_notebook(
                jupytext.read(notebook.source),
                executed,
                parameters,
                kernel_name="python3",
                language="python",
                kernel_manager_class=_our_kernel(environment, folder, said),
                progress_bar=False,
                request_save_on_cell_execute=False,
            )
        except Exception as error:
            said.write(f"{error}\n")
            return f"{plainly(_cause(error, executed), run.folder)} (log: {log})"
        finally:
            if executed.is_file() and executed.stat().st_size:
                _keep_page(run.folder, page_of(run, notebook), executed)
    return None


def _our_kernel(environment: dict[str, str], folder: Path, said: IO[str]) -> type:
    class OurKernel(AsyncKernelManager):
        """This Python, lest a `python3` kernel that the user once registered point elsewhere."""

        @property
        def kernel_spec(self) -> KernelSpec:
            command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
            command += [f"--IPKernelApp.exec_lines={line}" for line in START_UP]
            return KernelSpec(argv=command, language="python")

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            ours = {"env": environment, "cwd": str(folder), "stdout": said, "stderr": said}
            await super().start_kernel(**options | ours)

    return OurKernel


def _cause(error: Exception, executed: Path) -> str:
    """With the cell, counted among those of the source."""
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, papermill.PapermillExecutionError):
        cause = f"{error.ename}: {error.evalue}"
    with suppress(OSError, ValueError, KeyError):
        for number, cell in enumerate(_own_cells(executed), 1):
            if cell["metadata"].get("papermill", {}).get("status") in ("failed", "running"):
                first_line = "".join(cell["source"]).partition("\n")[0]
                return f"Cell {number}, which starts with `{first_line[:60]}`, stopped. {cause}"
    return cause


def _own_cells(executed: Path) -> list[dict[str, Any]]:
    cells = read_json(executed)["cells"]
    return [cell for cell in cells if PAPERMILLS.isdisjoint(cell["metadata"].get("tags", ()))]


def _keep_page(folder: Path, page: Path, executed: Path) -> None:
    """Outputs differ in each run. Cells that differ may be a reader's edits, so those are kept."""
    with suppress(OSError, ValueError, KeyError):
        old, new = ([cell["source"] for cell in _own_cells(file)] for file in (page, executed))
        if old != new:
            earlier.keep_copy(folder, page)
    write_text(page, executed.read_text("utf-8"))

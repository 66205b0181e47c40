"""Execute the notebooks into a run's folder, never in place."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

import jupytext
import nbformat
import psutil
from filelock import FileLock
from nbconvert import HTMLExporter

from polyprobe.files import NOTEBOOKS, atomic, write_json, write_text
from polyprobe.running import local
from polyprobe.running.run import ALREADY_TRIED, Run

SOURCES = {path.name[:2]: path for path in sorted(NOTEBOOKS.glob("0*.py"))}
READS = {"07": ["05"], "09": list(SOURCES)}  # whose tables a notebook reads


def execute(run: Run, numbers: list[str]) -> Iterator[tuple[str, str | None]]:
    """Yield each notebook's name, and what went wrong in it, if anything did."""
    workers = min(2, local.available_cores())
    threads = local.threads(local.available_cores() // workers)
    with tempfile.TemporaryDirectory(dir=run.folder, prefix=".") as scratch:
        # Our own kernel, lest a `python3` that the user once registered point elsewhere.
        kernel = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        spec = {"argv": kernel, "display_name": "Python 3", "language": "python"}
        write_json(Path(scratch, "kernels", "python3", "kernel.json"), spec)
        environment = os.environ | threads | {"JUPYTER_PATH": scratch, ALREADY_TRIED: "1"}
        futures: dict[str, Future[str | None]] = {}

        def after_earlier(number: str) -> str | None:
            for earlier in READS.get(number, ()):
                if earlier < number and earlier in futures:
                    futures[earlier].result()
            # Of runs that share the folder, the last to gather must be the last to write.
            with FileLock(run.folder / ".gather.lock") if number == "09" else nullcontext():
                return (
                    None if stopped else _execute(run, SOURCES[number], Path(scratch), environment)
                )

        stopped, pool = False, ThreadPoolExecutor(workers)
        try:
            for number in numbers:
                futures[number] = pool.submit(after_earlier, number)
            for number, future in futures.items():
                yield SOURCES[number].stem, future.result()
        except BaseException:
            stopped = True
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


def _execute(run: Run, source: Path, scratch: Path, environment: dict[str, str]) -> str | None:
    part = "" if source.name.startswith("09") else "+".join(run.chosen)
    stem = ".".join(filter(None, [source.stem, part]))
    clean, executed = scratch / f"{stem}.ipynb", scratch / f"{stem}.executed.ipynb"
    nbformat.write(jupytext.read(source), clean)
    parameters = {"profile": run.source, "language": ",".join(run.chosen), "out": str(run.folder)}
    command = [sys.executable, "-m", "papermill", str(clean), str(executed), "--no-progress-bar"]
    command += [word for pair in parameters.items() for word in ("-r", *pair)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    log = run.folder / "logs" / f"{stem}.log"
    write_text(log, done.stdout + done.stderr)
    cause = "Its process was killed."
    if executed.exists():
        notebook = nbformat.read(executed, as_version=4)
        with atomic(run.folder / "notebooks" / f"{stem}.ipynb") as path:
            nbformat.write(notebook, path)
        page, _ = HTMLExporter().from_notebook_node(notebook, {"metadata": {"name": stem}})
        write_text(run.folder / "notebooks" / f"{stem}.html", page)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
        cause = next((f"{o.ename}: {o.evalue}" for o in outputs if "evalue" in o), cause)
    return f"{cause} (log: {log})" if done.returncode else None

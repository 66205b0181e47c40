"""Execute the notebooks into a run's folder, never in place, each in a process of its own."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

from polyprobe.book.binding import Book
from polyprobe.book.contents import GATHERED, OWNER, Part
from polyprobe.engine import local
from polyprobe.engine.computing import TRIED
from polyprobe.engine.store import Outcome
from polyprobe.errors import plainly
from polyprobe.files import write_json, write_text
from polyprobe.locks import locked

START_UP = [
    f"__import__('gc').set_threshold({local.GC_THRESHOLD})",
    # So that a kernel ends without one last search for garbage.
    "__import__('atexit').register(__import__('gc').freeze)",
]


def execute(
    run: Book, parts: list[Part], tried: dict[str, Outcome]
) -> Iterator[tuple[str, str | None]]:
    """Yield each notebook's name, and what went wrong in it, if anything did."""
    workers = min(2, local.available_cores())
    threads = local.threads(local.available_cores() // workers)
    # A process ends with its kernel once this pipe closes, as it does however we end.
    lifeline, ours = os.pipe()
    with tempfile.TemporaryDirectory() as scratch:
        # Our own kernel, lest a `python3` that the user once registered point elsewhere.
        kernel = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        kernel += [f"--IPKernelApp.exec_lines={line}" for line in START_UP]
        spec = {"argv": kernel, "display_name": "Python 3", "language": "python"}
        write_json(Path(scratch, "kernels", "python3", "kernel.json"), spec)
        write_json(Path(scratch, "tried.json"), tried)
        environment = (
            os.environ | threads | {"JUPYTER_PATH": scratch, TRIED: f"{scratch}/tried.json"}
        )
        futures: dict[str, Future[str | None]] = {}
        stopped = threading.Event()

        def after_earlier(part: Part) -> str | None:
            for earlier in map(OWNER.__getitem__, GATHERED if part.gathers else part.reads):
                if earlier.number < part.number and earlier.number in futures:
                    futures[earlier.number].result()
            # Of runs that share the folder, the last to gather must be the last to write.
            with locked(run.folder / ".gather.lock") if part.gathers else nullcontext():
                return None if stopped.is_set() else _execute(run, part, lifeline, environment)

        pool = ThreadPoolExecutor(workers)
        try:
            # Those that no chapter waits for go last, to run beside the one that waits for most.
            awaited = {OWNER[table].number for table in GATHERED}
            for part in sorted(parts, key=lambda p: not (p.gathers or p.number in awaited)):
                futures[part.number] = pool.submit(after_earlier, part)
            for part in parts:
                yield part.source.stem, futures[part.number].result()
        finally:
            stopped.set()
            os.close(ours)
            pool.shutdown(cancel_futures=True)
            os.close(lifeline)


def _execute(run: Book, part: Part, lifeline: int, environment: dict[str, str]) -> str | None:
    stem = ".".join(filter(None, [part.source.stem, "" if part.gathers else "+".join(run.chosen)]))
    command = [sys.executable, "-m", "polyprobe.execute_notebook", str(part.source)]
    command += [
        str(run.folder / "notebooks" / stem),
        run.source,
        ",".join(run.chosen),
        str(run.folder),
    ]
    done = subprocess.run(command, stdin=lifeline, env=environment, capture_output=True, text=True)
    log = run.folder / "logs" / f"{stem}.log"
    with suppress(OSError) if done.returncode else nullcontext():  # the first fault says more
        write_text(log, done.stderr)
    cause = done.stdout.strip() or "Its process was killed."
    return f"{plainly(cause, run.folder)} (log: {log})" if done.returncode else None

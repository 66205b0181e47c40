"""Execute the notebooks into a run's folder, never in place, each in a process of its own."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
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
        awaited = {OWNER[table].number for table in GATHERED}
        for number in awaited & {part.number for part in parts}:
            Path(scratch, f"{number}.pending").touch()
        stopped = threading.Event()

        def one(part: Part) -> str | None:
            try:
                # Of runs that share the folder, the last to gather must be the last to write.
                with locked(run.folder / ".gather.lock") if part.gathers else nullcontext():
                    return None if stopped.is_set() else _execute(run, part, lifeline, environment)
            finally:
                Path(scratch, f"{part.number}.pending").unlink(missing_ok=True)

        # The one that gathers starts at once, and takes each table as it comes. Those that it does
        # not wait for go last, to run beside its end.
        pool, apart = ThreadPoolExecutor(workers), ThreadPoolExecutor(1)
        try:
            futures = {
                part.number: (apart if part.gathers else pool).submit(one, part)
                for part in sorted(parts, key=lambda part: part.number not in awaited)
            }
            for part in parts:
                yield part.source.stem, futures[part.number].result()
        finally:
            stopped.set()
            os.close(ours)
            pool.shutdown(cancel_futures=True)
            apart.shutdown()
            os.close(lifeline)


def wait_for(part: Part) -> None:
    """In a notebook that `execute` has started: until it has finished this other one."""
    tried = os.environ.get(TRIED)
    while tried and Path(tried).with_name(f"{part.number}.pending").exists():
        time.sleep(0.1)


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

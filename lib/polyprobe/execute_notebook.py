"""The process that runs one notebook with papermill, and saves it with its outputs.

It prints what went wrong, if anything did. It ends, with its kernel, when its input closes.
"""

import os
import signal
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path

import psutil

from polyprobe.files import write_text


def execute(source: str, stem: str, profile: str, language: str, out: str) -> None:
    import jupytext
    import papermill

    parameters = {"profile": profile, "language": language, "out": out}
    quiet = {"progress_bar": False, "request_save_on_cell_execute": False}
    # papermill takes braces in a path for a template, so it never sees the run's.
    with tempfile.TemporaryDirectory() as scratch:
        executed = Path(scratch, "executed.ipynb")
        try:
            papermill.execute_notebook(jupytext.read(source), executed, parameters, **quiet)
        finally:
            if executed.is_file() and executed.stat().st_size:
                write_text(Path(f"{stem}.ipynb"), executed.read_text(encoding="utf-8"))


def spare_nbformat() -> None:
    """Where it finds one, it spends seconds on a parser of web addresses that it never uses."""
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]


def _end_with_parent() -> None:
    os.read(0, 1)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os._exit(1)


if __name__ == "__main__":
    for ending in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):  # the kernel would outlive us
        signal.signal(ending, lambda *_: None)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    spare_nbformat()
    try:
        execute(*sys.argv[1:])
    except Exception as error:
        traceback.print_exc()
        print(f"{getattr(error, 'ename', type(error).__name__)}: {getattr(error, 'evalue', error)}")
        sys.exit(1)

"""What the kernel that runs a notebook can tell us: its parameters, and whether it was edited."""

import ast
from contextlib import suppress
from typing import Any

import psutil
from IPython import get_ipython

from polyprobe.book.contents import Part
from polyprobe.errors import InputError, require_one_of
from polyprobe.files import DATA, digest, read_json

PARAMETERS = ("profile", "language", "out")
# Saving in JupyterLab rewrites a notebook's source too, so its cells' checksums are kept apart.
CELLS = DATA / "cells.json"


def checksums(part: Part) -> list[str]:
    return [digest(cell.source.strip()) for cell in part.cells()]


def is_edited(part: Part) -> bool:
    """Whether anything has run here but the chapter's own cells, and settings of its parameters."""
    if not get_ipython():
        return True
    own = read_json(CELLS)[part.number]
    return any(
        digest(cell.strip()) not in own and not set(_assigned(cell)) <= set(PARAMETERS)
        for cell in _history()
    )


def check_parameters() -> None:
    """papermill only warns of a misspelt parameter, so look at the cell that it injected."""
    for cell in _history():
        for name in _assigned(cell) if cell.startswith("# Parameters\n") else ():
            require_one_of("parameter", name, PARAMETERS)


def as_typed(name: str, value: Any) -> str | None:
    """papermill reads `-p out 3.10` as the number 3.1. Its command line has what was meant."""
    if isinstance(value, int | float):
        with suppress(psutil.Error):
            words = psutil.Process(psutil.Process().ppid()).cmdline()
            for flag, given, typed in reversed(
                list(zip(words, words[1:], words[2:], strict=False))
            ):
                if flag in ("-p", "--parameters") and given == name:
                    return typed
        if type(value) is not int:
            raise InputError(f"{name} is {value!r}, which is no folder's or file's name. Quote it.")
    return None if value is None else str(value)


def _history() -> list[str]:
    shell = get_ipython()
    return shell.user_ns["In"] if shell else []


def _assigned(cell: str) -> list[str]:
    """The name that each statement sets, or "" for any other kind of statement."""
    try:
        statements = ast.parse(cell).body
    except SyntaxError:  # so none of it ran
        return []
    return [ast.unparse(s.targets[0]) if isinstance(s, ast.Assign) else "" for s in statements]

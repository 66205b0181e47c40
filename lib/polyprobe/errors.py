"""The errors that users are meant to read."""

import errno
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# Libraries report a full disk in errors of their own, but all quote the system.
NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


class InputError(ValueError):
    """Bad input. The message names the file, the row and the remedy."""

    def _render_traceback_(self) -> list[str]:
        """In a notebook, the message is all that a reader needs."""
        return [f"InputError: {self}"]


class Unavailable(InputError):
    """A model or a data file that cannot be had on this machine."""


class NoHeader(InputError):
    """A table lacks the columns that were asked for. It may be one of another kind."""


class InputWarning(UserWarning):
    """The result stands, but something about the input may make it misleading."""


def plainly(cause: str, folder: object = None) -> str:
    """A full disk reads the same, whichever library met it."""
    full = next((words for words in NO_ROOM if words in cause), None)
    if not full or "Free some space" in cause:
        return cause
    where = f" in {folder}" if folder else ""
    return f"{full}{where}. Free some space; finished results are unharmed."


def require_one_of(what: str, value: object, valid: Iterable[str]) -> None:
    """Refuse a misspelt name by listing the valid ones."""
    names = list(valid)
    if value not in names:
        raise InputError(f"Unknown {what} {value!r}. Valid names: {', '.join(names)}.")


def require_plain_name(what: str, name: object) -> None:
    """It becomes the name of a file, on any system, and must not lead out of its folder."""
    is_plain = isinstance(name, str) and re.fullmatch(
        r'(?![. ])[^\x00-\x1f/\\:*?"<>|]+(?<![. ])', name
    )
    if not is_plain or len(str(name).encode()) > 150:
        raise InputError(
            f"Cannot use {name!r} as the name of a {what}, since it names a file. Give a short "
            'text without / \\ : * ? " < > or |, and with no full stop at either end.'
        )


@contextmanager
def refusing_broken(path: object, kind: str) -> Iterator[None]:
    """Around a library that unpacks a file: each has errors of its own for one that is damaged."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        is_remote = type(error).__module__.startswith(("httpx", "huggingface_hub"))
        if is_remote or getattr(error, "errno", None):  # not the fault of what the file holds
            raise
        raise InputError(
            f"{path} is not a whole {kind} ({first_line(error)[:200]}). Save it again."
        ) from error


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside one of ours."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


def is_out_of_memory(error: BaseException) -> bool:
    """torch has a class for it on CUDA only. On a CPU and on MPS it is a RuntimeError."""
    said = f"{type(error).__name__} {error}".lower()
    signs = ("memoryerror", "allocate memory", "out of memory", "not enough memory", "paging file")
    return any(sign in said for sign in signs)

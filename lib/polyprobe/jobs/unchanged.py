"""A key holds its inputs' checksums, so a result must come from the files as they were then."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any

from polyprobe import pretrained
from polyprobe.errors import InputError
from polyprobe.io import sources
from polyprobe.io.files import state
from polyprobe.jobs.job import Input, inputs


class Changed(InputError):
    """A file is no longer what it was when its checksum was taken."""

    @classmethod
    def of(cls, given: Input) -> "Changed":
        return cls(
            f"{given.reference} has changed since it was first read, so this result is not stored. "
            "Compute it again, and the file is read as it now is."
        )


@contextmanager
def unchanged(arguments: Any) -> Iterator[None]:
    """Around work that reads the inputs among these arguments.

    Times of saving are compared too, since an edit may be undone before the work ends.
    """
    before = {given: _states(given) for given in inputs(arguments)}
    for given in before:
        if not is_unchanged(given):
            raise Changed.of(given)
    try:
        yield
    finally:  # a file that was half saved explains an error better than the error does
        for given, states in before.items():
            if _states(given) != states:
                raise Changed.of(given)


def remembered[T](size: int) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """As `lru_cache`, for a function that reads inputs. It keeps nothing of a changed file."""

    def decorate(read: Callable[..., T]) -> Callable[..., T]:
        @lru_cache(size)
        @wraps(read)
        def checked(*arguments: Any) -> T:
            with unchanged(arguments):
                return read(*arguments)

        return checked

    return decorate


def is_unchanged(given: Input) -> bool:
    """What comes from a pinned address or from the hub always is."""
    files = list(_local_files(given))
    if not files:
        return True
    if given.is_model:
        return pretrained.local_revision(given.reference) == given.fingerprint
    return all(sources.fingerprint(str(file)) in given.fingerprint for file in files)


def _states(given: Input) -> list[tuple[int, ...]]:
    return [state(file) for file in _local_files(given)]


def _local_files(given: Input) -> Iterable[Path]:
    if given.is_model and pretrained.is_folder(given.reference):
        files = sorted(Path(given.reference).expanduser().glob("*"))
    elif given.fingerprint.startswith("sha256:"):
        files = [Path(reference) for reference in given.parts or [given.reference]]
    else:
        files = []
    return filter(Path.is_file, files)

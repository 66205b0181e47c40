"""Where bundled files live, checksums, and writes that happen wholly or not at all."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from polyprobe.errors import InputError

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries data/ and notebooks/ inside the package; a checkout keeps them at its top.
ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]
DATA = ROOT / "data"
NOTEBOOKS = ROOT / "notebooks"
BOOK_FILES = ROOT / "figures"  # of the committed book
LARGE = 2**26  # bytes
ABSOLUTE = re.compile(r"(/|\\\\)[^/]|[A-Za-z]:([/\\]|$)")  # a path, on any system


def sha256(path: Path) -> str:
    """A file's checksum. A process reads each state of a file only once."""
    return _sha256(path, state(path))


@cache
def _sha256(path: Path, when: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_within(path: Path, place: Path) -> bool:
    """Whether `path` is `place` or lies inside it, under whichever name, link or letter case."""
    around = [path.resolve(), *path.resolve().parents]
    return place.exists() and any(each.exists() and each.samefile(place) for each in around)


def paths_in(value: Any) -> set[str]:
    """The absolute paths in anything that JSON can hold."""
    texts = re.findall(r'"(?:[^"\\]|\\.)*"', json.dumps(value))
    return set(filter(ABSOLUTE.match, map(json.loads, texts)))


def files_below(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """In the order of their names, and through links. A link back up is not followed."""
    above = (*above, folder.resolve())
    files = []
    for path in sorted(folder.iterdir()):
        if not path.is_dir():
            files.append(path)
        elif path.resolve() not in above and not path.name.startswith("."):
            files += files_below(path, above)
    return files


def digest(value: Any) -> str:
    """A short name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch file that replaces `path` once it has reached the disk whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        flush(scratch)
        scratch.replace(path)
    except OSError as error:
        remedy = "Free some space"
        if isinstance(error, PermissionError):  # Windows locks a file that a program has open
            remedy = "Close it if it is open, in Excel for instance,"
        remedy += " or choose another folder; what was there before is unharmed."
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}. {remedy}") from error
    finally:
        scratch.unlink(missing_ok=True)


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    """The same bytes on every system, since jobs' keys hold their files' checksums."""
    with atomic(path) as scratch:
        scratch.write_bytes(text.encode())


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    write_text(path, json.dumps(value, indent=indent, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def checksum(path: Path, notes: Path) -> str:
    """As `sha256`, but a large file is read again only if its size or time has changed."""
    if path.stat().st_size < LARGE:
        return sha256(path)
    note = notes / f"{digest(state(path))}.json"
    with suppress(OSError, ValueError):
        return read_json(note)["sha256"]
    with suppress(OSError):  # a folder that can only be read is merely slower
        write_json(note, {"sha256": sha256(path)})
    return sha256(path)


def state(path: Path) -> tuple[int, ...]:
    """What changes whenever the file is saved."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def check_size(path: Path | str, size: int, max_bytes: int, when: str = "") -> None:
    if size > max_bytes:
        raise InputError(
            f"{path} is over the limit of {max_bytes // 2**20} MB{when}. Split the file, or "
            "delete the columns and sheets that are not needed."
        )

"""Units of work, each stored under a key made of everything that determines its result."""

import dataclasses
import logging
import re
import shutil
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple

from filelock import FileLock
from pydantic import BaseModel

from polyprobe.errors import NO_ROOM, InputError, Unavailable
from polyprobe.files import digest, flush, read_json, sha256, write_json
from polyprobe.running.profile import Execution

FORMAT = 1
MANIFEST = "unit.json"
CHECKPOINT = "checkpoint.pt"
log = logging.getLogger("polyprobe")


@dataclasses.dataclass(frozen=True)
class Input:
    """Data or a model. Only its content counts toward a key, so moving it recomputes nothing."""

    reference: str
    fingerprint: str
    encoding: str | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Unit:
    """A call of the function `kind` in `work.py`. Arguments that are units arrive as folders."""

    kind: str
    name: str
    arguments: Mapping[str, Any]

    @cached_property
    def key(self) -> str:
        return digest([FORMAT, self.kind, describe(self.arguments)])

    @property
    def needs(self) -> list["Unit"]:
        return [value for value in self.arguments.values() if isinstance(value, Unit)]

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class Outcome(NamedTuple):
    status: Literal["computed", "reused", "skipped", "failed"]
    reason: str = ""


@dataclasses.dataclass(frozen=True)
class Job:
    """Where a unit writes, and how it may run. None of this changes its result."""

    folder: Path
    execution: Execution


def describe(value: Any) -> Any:
    """Settings as plain JSON, with each input and earlier unit reduced to what identifies it."""
    if isinstance(value, Unit):
        return value.key
    if isinstance(value, Input):
        return [value.fingerprint, value.encoding]
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return describe(vars(value))
    if isinstance(value, Mapping):
        return {name: describe(item) for name, item in value.items()}
    return [describe(item) for item in value] if isinstance(value, list | tuple) else value


def with_needs(units: Iterable[Unit]) -> list[Unit]:
    """The units and all that they need, once each, needs first."""
    ordered: dict[str, Unit] = {}
    for unit in units:
        for needed in [*with_needs(unit.needs), unit]:
            ordered.setdefault(needed.key, needed)
    return list(ordered.values())


@dataclasses.dataclass(frozen=True)
class Store:
    """The units of one run folder. Several processes may share it."""

    root: Path
    execution: Execution

    def folder(self, unit: Unit) -> Path:
        return self.root / "units" / unit.kind / unit.key

    def log_file(self, unit: Unit) -> Path:
        name = re.sub(r"[^\w-]+", "_", unit.name)[:60]
        return self.root / "logs" / f"{unit.kind}-{name}-{unit.key[:8]}.log"

    def manifest(self, unit: Unit) -> dict[str, Any]:
        return read_json(self.folder(unit) / MANIFEST)

    def is_done(self, unit: Unit, since: float = 0) -> bool:
        """Whether the unit is stored whole, from its needs as they are, and after `since`."""
        try:
            manifest, folder = self.manifest(unit), self.folder(unit)
            # A need that was computed again, on another device say, may have come out otherwise.
            made_from = manifest.get("needs", {})
            if any(made_from.get(key, now) != now for key, now in self._needs(unit).items()):
                return False
            return manifest["finished"] >= since and all(
                sha256(folder / name) == checksum for name, checksum in manifest["files"].items()
            )
        except (OSError, ValueError, KeyError, TypeError):
            return False

    def compute(self, unit: Unit, since: float = 0) -> Outcome:
        """Compute the unit here, unless another process has done so meanwhile. Never raises."""
        try:
            with FileLock(self.folder(unit).with_suffix(".lock")):
                if self.is_done(unit, since):
                    return Outcome("reused")
                with _logging_to(self.log_file(unit)):
                    self._compute(unit, since)
            return Outcome("computed")
        except Exception as error:
            if isinstance(error, Unavailable) and unit.kind in ("measure", "intervene"):
                return Outcome("skipped", str(error))
            known = isinstance(error, InputError | OSError)
            cause = str(error) if known else f"{type(error).__name__}: {error}"
            if full := next((words for words in NO_ROOM if words in cause), None):
                cause = f"{full} in {self.root}. Free some space; finished results are unharmed."
            return Outcome("failed", f"{cause} (log: {self.log_file(unit)})")

    def _needs(self, unit: Unit) -> dict[str, str]:
        found = {}
        for need in unit.needs:
            with suppress(OSError, ValueError):
                found[need.key] = digest(self.manifest(need)["files"])
        return found

    def _compute(self, unit: Unit, since: float) -> None:
        final, start = self.folder(unit), time.time()
        partial, old = final.with_suffix(".partial"), final.with_suffix(".old")
        partial.mkdir(exist_ok=True)
        for leftover in partial.iterdir():  # of an interrupted attempt, only its checkpoint counts
            if leftover.name != CHECKPOINT or leftover.stat().st_mtime < since:
                leftover.unlink()
        work: Callable[..., None] = getattr(import_module("polyprobe.running.work"), unit.kind)
        arguments = {
            name: self.folder(value) if isinstance(value, Unit) else value
            for name, value in unit.arguments.items()
        }
        work(Job(partial, self.execution), **arguments)

        files = sorted(file for file in partial.iterdir() if file.name != CHECKPOINT)
        for file in files:
            flush(file)
        manifest = {
            "format": FORMAT,
            "unit": str(unit),
            "arguments": describe(unit.arguments),
            "needs": self._needs(unit),
            "seconds": round(time.time() - start, 2),
            "finished": time.time(),
            "files": {file.name: sha256(file) for file in files},
        }
        write_json(partial / MANIFEST, manifest)
        shutil.rmtree(old, ignore_errors=True)
        if final.exists():
            final.rename(old)
        partial.rename(final)
        (final / CHECKPOINT).unlink(missing_ok=True)
        shutil.rmtree(old, ignore_errors=True)


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    handler, level = logging.FileHandler(path, encoding="utf-8"), log.level
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        log.info("Started.")
        yield
        log.info("Finished.")
    except Exception:
        log.error(traceback.format_exc())
        raise
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        handler.close()

"""Finished jobs on disk. A job appears there whole, or not at all."""

import dataclasses
import errno
import logging
import os
import re
import shutil
import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from filelock import FileLock, LeaseCompromise, SoftFileLease

from polyprobe.errors import InputError, Unavailable, plainly
from polyprobe.io.files import checksum, digest, flush, read_json, write_json
from polyprobe.jobs import stored_results
from polyprobe.jobs.execution import Execution
from polyprobe.jobs.job import FORMAT, RESULT, Job, describe, with_needs
from polyprobe.jobs.unchanged import Changed, unchanged

MANIFEST = "unit.json"
CHECKPOINT = "checkpoint.pt"
log = logging.getLogger("polyprobe")
NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
LEASE_SECONDS = 180.0  # NFS may show a file's old time for 60


class BadFile(InputError):
    """An input that is too large to check beforehand, and that a job then had to refuse."""


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error if isinstance(error, Unavailable) else BadFile(error) from error


class Outcome(NamedTuple):
    """A job is `reused` from the run's own folder, and `stored` if the project has its result."""

    status: Literal["computed", "reused", "stored", "skipped", "failed", "refused"]
    reason: str = ""

    @property
    def finished(self) -> bool:
        return self.status in ("computed", "reused", "stored")


@dataclasses.dataclass(frozen=True)
class Store:
    """The jobs of one run folder. Several processes may share it."""

    root: Path
    execution: Execution
    since: float = 0  # what was finished before this time is computed again
    reuses: bool = False  # whether the project's stored results stand in for what is not here

    def folder(self, job: Job) -> Path:
        return self.root / "units" / job.kind / job.key

    def log_file(self, job: Job) -> Path:
        name = re.sub(r"[^\w-]+", "_", job.title)[:60]
        return self.root / "logs" / f"{job.kind}-{name}-{job.key[:8]}.log"

    def manifest(self, job: Job) -> dict[str, Any]:
        return read_json(self.folder(job) / MANIFEST)

    def result(self, job: Job) -> Any:
        """What the job's function returned, or None if it did not finish."""
        is_known = self.is_stored(job) or self.is_done(job)
        return read_json(self.file(job, RESULT)) if is_known else None

    def file(self, job: Job, name: str) -> Path:
        """The job's own file of that name, or the stored one that stands in for it."""
        if self.is_stored(job):
            return stored_results.file(job.kind, job.key)
        return self.folder(job) / name

    def is_stored(self, job: Job) -> bool:
        """Whether the project's result stands in for the job. One that was computed here wins."""
        may_reuse = self.reuses and not self.since
        return may_reuse and bool(stored_results.entry(job)) and not self.is_done(job)

    def own_jobs(self, jobs: Iterable[Job]) -> list[Job]:
        """What this folder must hold for these jobs, needs first. A stored result needs nothing."""
        return with_needs(job for job in jobs if not self.is_stored(job))

    def is_done(self, job: Job) -> bool:
        """Whether it is whole in this folder, from its needs as they are, and after `since`."""
        try:
            manifest = self.manifest(job)
            folder = self.folder(job)
            if manifest.get("version", 1) != job.version:
                return False
            # A need that was computed again, on another device say, may have come out otherwise.
            made_from = manifest.get("needs", {})
            if any(made_from.get(key, now) != now for key, now in self._needs(job).items()):
                return False
            return manifest["finished"] >= self.since and all(
                self._checksum(folder / name) == then for name, then in manifest["files"].items()
            )
        except (OSError, ValueError, KeyError, TypeError):
            return False

    def compute(self, job: Job) -> Outcome:
        """Compute the job here, unless another process has done so meanwhile. Never raises."""
        whenever = dataclasses.replace(self, since=0)
        if unfinished := [need for need in job.needs if not whenever.is_done(need)]:
            return Outcome("skipped", f"It needs {unfinished[0]}, which did not finish.")
        try:
            with locked(self.folder(job).with_suffix(".lock")):
                if self.is_done(job):
                    return Outcome("reused")
                with _logging_to(self.log_file(job)):
                    self._compute(job)
            return Outcome("computed")
        except Exception as error:
            if isinstance(error, Unavailable) and job.stored.optional:
                return Outcome("skipped", str(error))
            known = isinstance(error, InputError | OSError)
            cause = str(error) if known else f"{type(error).__name__}: {error}"
            reason = f"{plainly(cause, self.root)} (log: {self.log_file(job)})"
            return Outcome("refused" if isinstance(error, BadFile) else "failed", reason)

    def _checksum(self, file: Path) -> str:
        return checksum(file, self.root / "checksums")

    def _needs(self, job: Job) -> dict[str, str]:
        checksums = {}
        for need in job.needs:
            with suppress(OSError, ValueError):
                checksums[need.key] = digest(self.manifest(need)["files"])
        return checksums

    def _compute(self, job: Job) -> None:
        final = self.folder(job)
        start = time.time()
        partial = final.with_suffix(".partial")
        old = final.with_suffix(".old")
        partial.mkdir(exist_ok=True)
        kept = (CHECKPOINT, *job.stored.resumes_from)
        for leftover in partial.iterdir():  # of an interrupted attempt
            if leftover.is_dir():
                shutil.rmtree(leftover)
            elif leftover.name not in kept or leftover.stat().st_mtime < self.since:
                leftover.unlink()
        arguments = job.with_each_need(self.folder)
        if "execution" in job.stored.signature.parameters:
            arguments["execution"] = self.execution
        try:
            with unchanged(job.arguments):
                result = job.stored.function(partial, **arguments)
        except Changed:
            shutil.rmtree(partial)  # so that no later attempt resumes from it
            raise
        if result is not None:
            write_json(partial / RESULT, result)

        files = sorted(file for file in partial.iterdir() if file.name != CHECKPOINT)
        for file in files:
            flush(file)
        manifest = {
            "format": FORMAT,
            "version": job.version,
            "unit": str(job),
            "arguments": describe(job.arguments),
            "needs": self._needs(job),
            "seconds": round(time.time() - start, 2),
            "finished": time.time(),
            "files": {file.name: self._checksum(file) for file in files},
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
    handler = logging.FileHandler(path, encoding="utf-8")
    level = log.level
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


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """A lock that ends with its holder: flock, or else a file that the holder keeps touching.

    filelock's own fallback is a plain file, on which any other node would wait for ever.
    """
    with ExitStack() as held:
        needs_lease = "SLURM_JOB_ID" in os.environ  # some mounts confine flock to one node
        try:
            held.enter_context(FileLock(path, fallback_to_soft=False))
        except OSError as error:
            if error.errno not in NO_FLOCK:
                raise
            needs_lease = True
        if needs_lease:
            lease = SoftFileLease(
                path.with_name(f"{path.name}.lease"),
                lease_duration=LEASE_SECONDS,
                heartbeat_interval=LEASE_SECONDS / 12,
                on_compromise=_give_way,
                poll_interval=0.5,
            )
            held.enter_context(lease)
        yield


def _give_way(lost: LeaseCompromise) -> None:
    """We stood still for so long that another took over. Tidying up would harm its files."""
    print(f"Stopping: {lost.lock_file} is no longer ours. Run again.", file=sys.stderr, flush=True)
    os._exit(1)

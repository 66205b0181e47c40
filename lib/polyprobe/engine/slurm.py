"""Compute units as Slurm job arrays, which resume after pre-emption or a time limit."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import batched
from typing import Any, NamedTuple

import submitit

from polyprobe.engine import sbatch
from polyprobe.engine.local import needs_failed, threads
from polyprobe.engine.settings import Resources
from polyprobe.engine.store import Outcome, Store
from polyprobe.engine.units import Demand, Unit, kinds
from polyprobe.errors import InputError, require_one_of

MAX_ARRAY = 1000  # Slurm's default limit
POLL_SECONDS = 5
PATIENCE_SECONDS = 1800  # with an squeue that fails: enough to outlast a restarting controller
ORDINARY_WAITS = ("None", "Priority", "Resources", "BeginTime", "JobArrayTaskLimit")


class Task(submitit.helpers.Checkpointable):
    """One element of an array. Requeued, it skips finished units and resumes from checkpoints."""

    def __call__(
        self, store: Store, units: tuple[Unit, ...], since: float, has_gpu: bool
    ) -> list[Outcome]:
        from polyprobe.devices import keep_freed_memory, require_given_gpu

        keep_freed_memory()
        try:
            if any(unit.demand.gpu for unit in units):
                require_given_gpu(store.execution.device, has_gpu)
        except InputError as error:
            return [Outcome("failed", str(error))] * len(units)
        return [store.compute(unit, since) for unit in units]


class Array(NamedTuple):
    asked: Resources
    shares: list[tuple[Unit, ...]]  # the units of each task


def require_slurm() -> None:
    if not shutil.which("sbatch"):
        raise InputError("Slurm's sbatch is not on the PATH. Run on a cluster's login node.")


def execute(store: Store, units: list[Unit], since: float = 0) -> Iterator[tuple[Unit, Outcome]]:
    """Submit, in waves, whatever has its needs met. Yield each unit's outcome."""
    for kind in store.execution.slurm.kinds:
        require_one_of("kind of unit under `slurm: kinds:`", kind, sorted(kinds()))
    waiting, broken = list(units), set()
    while waiting:
        unfinished = {unit.key for unit in waiting}
        wave = [u for u in waiting if not any(need.key in unfinished for need in u.needs)]
        blocked = {u: needs_failed(n) for u in wave for n in u.needs if n.key in broken}
        arrays = _arrays(store, [unit for unit in wave if unit not in blocked])
        for unit, outcome in [*blocked.items(), *_run(store, arrays, since)]:
            waiting.remove(unit)
            if not outcome.finished:
                broken.add(unit.key)
            yield unit, outcome


def _arrays(store: Store, units: list[Unit]) -> list[Array]:
    """One for the units that ask alike. Those that do not fit wait for the next wave."""
    settings = store.execution.slurm
    alike: dict[str, tuple[Resources, list[Unit]]] = {}
    for unit in units:
        asked = sbatch.resources(settings, unit.kind, unit.demand)
        alike.setdefault(repr(asked), (asked, []))[1].append(unit)
    arrays = [Array(a, list(batched(us, a.units_per_job))[:MAX_ARRAY]) for a, us in alike.values()]
    return sorted(arrays[: settings.parallel_jobs], key=lambda array: len(array.shares))


def _run(store: Store, arrays: list[Array], since: float) -> Iterator[tuple[Unit, Outcome]]:
    submitted: dict[str, list[Any]] = {}
    free = store.execution.slurm.parallel_jobs
    try:
        for number, array in enumerate(arrays):  # the smallest first, and what it leaves is shared
            at_once = min(len(array.shares), free // (len(arrays) - number))
            free -= at_once
            jobs = _submit(store, array, at_once, since)
            submitted[name := jobs[0].job_id.partition("_")[0]] = jobs
            count = sum(map(len, array.shares))
            print(f"Slurm job {name}: {count} units in {len(jobs)} tasks.", flush=True)
        _wait_for(set(submitted))
    except BaseException as error:
        if submitted and not isinstance(error, TimeoutError):  # unseen jobs may be doing well
            subprocess.run(["scancel", *submitted], check=False)
        raise
    for array, jobs in zip(arrays, submitted.values(), strict=True):
        for job, share in zip(jobs, array.shares, strict=True):
            yield from zip(share, _outcomes(store, job, share, since), strict=True)


def _submit(store: Store, array: Array, at_once: int, since: float) -> list[Any]:
    asked, shares = array
    executor = submitit.SlurmExecutor(store.root / "logs" / "slurm", max_num_timeout=100)
    executor.update_parameters(
        time=asked.minutes,
        wckey=None,  # submitit's own is refused where a site enforces keys
        array_parallelism=at_once,
        additional_parameters=sbatch.options(asked),
        setup=[f"export {name}={value}" for name, value in threads(asked.cpus).items()],
    )
    try:
        with sbatch.outside_any_job(), executor.batch():
            task, has_gpu = Task(), sbatch.has_gpu(asked)
            return [executor.submit(task, store, share, since, has_gpu) for share in shares]
    except submitit.core.utils.FailedJobError as error:
        # A partition for GPUs may take no job without one.
        whole = sbatch.resources(store.execution.slurm, shares[0][0].kind, Demand())
        if sbatch.has_gpu(asked) or not sbatch.has_gpu(whole):
            raise InputError(
                f"Slurm refused the jobs: {error} Check `execution: slurm:`."
            ) from error
        jobs = _submit(store, Array(whole, shares), at_once, since)
        _say(
            f"Slurm refused {shares[0][0]} without a GPU, so it asks for one that it will not use. "
            "To spare that, give its kind a partition under `slurm: kinds:`."
        )
        return jobs


def _wait_for(arrays: set[str]) -> None:
    """submitit would ask sacct, which knows nothing on a cluster without accounting."""
    answered, failing, told = time.monotonic(), False, set(ORDINARY_WAITS)
    while arrays:
        try:
            queue = [job for job in _queue() if job[0] in arrays]
        except subprocess.SubprocessError as error:
            cause = f"squeue fails ({str(getattr(error, 'stderr', '') or error).strip()})."
            if time.monotonic() - answered > PATIENCE_SECONDS:
                raise TimeoutError(
                    f"{cause} Slurm job {', '.join(sorted(arrays))} may still be running. Once "
                    "squeue answers, run again: all that has finished is reused."
                ) from error
            if not failing:
                _say(f"{cause} Trying again for {PATIENCE_SECONDS / 60:.0f} minutes.")
            failing = True
        else:
            answered, failing, arrays = time.monotonic(), False, {job[0] for job in queue}
            for name, state, reason in queue:
                if state == "PD" and reason not in told:
                    told.add(reason)
                    _say(f"Slurm job {name} waits: {reason}.")
        time.sleep(POLL_SECONDS if arrays else 0)


def _queue() -> list[list[str]]:
    """The user's jobs, each with its state and reason. --all shows those in hidden partitions."""
    command = ["squeue", "--all", "--noheader", "--format=%F|%t|%r", f"--user={os.getuid()}"]
    unfiltered = {name: v for name, v in os.environ.items() if not name.startswith("SQUEUE_")}
    queue = subprocess.run(
        command, capture_output=True, text=True, check=True, timeout=120, env=unfiltered
    )
    return [line.split("|", 2) for line in queue.stdout.splitlines()]


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _outcomes(store: Store, job: Any, units: tuple[Unit, ...], since: float) -> list[Outcome]:
    died = Outcome("failed", f"Slurm job {job.job_id} ended early. (log: {job.paths.stderr})")
    reported = [died] * len(units)
    if job.paths.result_pickle.exists():
        status, result = submitit.core.utils.pickle_load(job.paths.result_pickle)
        reported = result if status == "success" else reported
    return [
        Outcome("computed") if store.is_done(unit, since) else outcome
        for unit, outcome in zip(units, reported, strict=True)
    ]

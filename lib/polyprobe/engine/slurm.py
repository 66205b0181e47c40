"""Compute units as Slurm job arrays, which resume after pre-emption or a time limit."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from itertools import batched
from typing import Any

import submitit

from polyprobe.engine.local import needs_failed, threads
from polyprobe.engine.store import Outcome, Store
from polyprobe.engine.units import Unit
from polyprobe.errors import InputError

MAX_ARRAY = 1000  # Slurm's default limit
POLL_SECONDS = 5


class Task(submitit.helpers.Checkpointable):
    """One element of an array. Requeued, it skips finished units and resumes from checkpoints."""

    def __call__(self, store: Store, units: tuple[Unit, ...], since: float) -> list[Outcome]:
        from polyprobe.devices import keep_freed_memory

        keep_freed_memory()
        return [store.compute(unit, since) for unit in units]


def require_slurm() -> None:
    if not shutil.which("sbatch"):
        raise InputError("Slurm's sbatch is not on the PATH. Run on a cluster's login node.")


def execute(store: Store, units: list[Unit], since: float = 0) -> Iterator[tuple[Unit, Outcome]]:
    """Submit, in waves, whatever has its needs met. Yield each unit's outcome."""
    waiting, broken = list(units), set()
    while waiting:
        unfinished = {unit.key for unit in waiting}
        wave = [u for u in waiting if not any(need.key in unfinished for need in u.needs)]
        wave = wave[: MAX_ARRAY * store.execution.slurm.units_per_job]
        waiting = [unit for unit in waiting if unit not in wave]
        blocked = {u: needs_failed(n) for u in wave for n in u.needs if n.key in broken}
        ready = [unit for unit in wave if unit not in blocked]
        for unit, outcome in [*blocked.items(), *_array(store, ready, since)]:
            if not outcome.finished:
                broken.add(unit.key)
            yield unit, outcome


def _array(store: Store, units: list[Unit], since: float) -> Iterator[tuple[Unit, Outcome]]:
    if not units:
        return
    settings = store.execution.slurm
    executor = submitit.SlurmExecutor(store.root / "logs" / "slurm", max_num_timeout=100)
    options = {
        "partition": settings.partition,
        "account": settings.account,
        "gpus_per_node": settings.gpus,
        "mem": settings.memory_gb and f"{settings.memory_gb}G",
    }
    executor.update_parameters(
        job_name="polyprobe",
        time=settings.minutes,
        cpus_per_task=settings.cpus,
        array_parallelism=settings.parallel_jobs,
        additional_parameters={"requeue": True},
        setup=[f"export {name}={value}" for name, value in threads(settings.cpus).items()],
        **{name: value for name, value in options.items() if value},
    )
    shares = list(batched(units, settings.units_per_job))
    try:
        jobs = executor.map_array(Task(), [store] * len(shares), shares, [since] * len(shares))
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the jobs: {error} Check `execution: slurm:`.") from error
    array = jobs[0].job_id.partition("_")[0]
    print(f"Slurm job {array}: {len(units)} units in {len(jobs)} tasks.", flush=True)
    try:
        while _is_queued(array):
            time.sleep(POLL_SECONDS)
    except BaseException:
        subprocess.run(["scancel", array], check=False)
        raise
    for job, share in zip(jobs, shares, strict=True):
        yield from zip(share, _outcomes(store, job, share, since), strict=True)


def _is_queued(array: str) -> bool:
    """submitit would ask sacct, which knows nothing on a cluster without accounting."""
    command = ["squeue", "--noheader", "--format=%F", f"--user={os.getuid()}"]
    queue = subprocess.run(command, capture_output=True, text=True, check=False)
    return queue.returncode != 0 or array in queue.stdout.split()  # outlast a restarting controller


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

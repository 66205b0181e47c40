"""Compute jobs in Slurm's job arrays, which resume after pre-emption or a time limit."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched
from typing import Any, NamedTuple

import submitit

from polyprobe.errors import InputError, require_one_of
from polyprobe.jobs.execution import Options, Resources, Slurm
from polyprobe.jobs.job import KINDS, Demand, Job
from polyprobe.jobs.local import threads
from polyprobe.jobs.store import Outcome, Store

MAX_ARRAY = 1000  # Slurm's default limit
POLL_SECONDS = 5
PATIENCE_SECONDS = 1800  # with an squeue that fails: enough to outlast a restarting controller
ORDINARY_WAITS = ("None", "Priority", "Resources", "BeginTime", "JobArrayTaskLimit")
# What a job is told about itself, and the few among those that say how to reach the cluster.
OF_A_JOB = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", "CUDA_VISIBLE_", "ROCR_VISIBLE_", "GPU_DEV")
OF_THE_SITE = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_ACCOUNT")


class ArrayTask(submitit.helpers.Checkpointable):
    """One element of an array. Requeued, it skips finished jobs and resumes from checkpoints."""

    def __call__(self, store: Store, jobs: tuple[Job, ...], has_gpu: bool) -> list[Outcome]:
        from polyprobe.devices import keep_freed_memory, require_given_gpu

        keep_freed_memory()
        try:
            if any(job.stored.demand.gpu for job in jobs):
                require_given_gpu(store.execution.device, has_gpu)
        except InputError as error:
            return [Outcome("failed", str(error))] * len(jobs)
        return [store.compute(job) for job in jobs]


class Array(NamedTuple):
    asked: Resources
    shares: list[tuple[Job, ...]]  # the jobs of each task


def require_slurm() -> None:
    if not shutil.which("sbatch"):
        raise InputError("Slurm's sbatch is not on the PATH. Run on a cluster's login node.")


def execute(store: Store, jobs: list[Job]) -> Iterator[tuple[Job, Outcome]]:
    """Submit, in waves, whatever has its needs met. Yield each job's outcome."""
    for kind in store.execution.slurm.kinds:
        require_one_of("kind of job under `slurm: kinds:`", kind, sorted(KINDS))
    waiting = list(jobs)
    broken = set[Job]()
    while waiting:
        unfinished = set(waiting)
        wave = [job for job in waiting if unfinished.isdisjoint(job.needs)]
        blocked = {job: store.compute(job) for job in wave if not broken.isdisjoint(job.needs)}
        arrays = _arrays(store, [job for job in wave if job not in blocked])
        for job, outcome in [*blocked.items(), *_run(store, arrays)]:
            waiting.remove(job)
            broken |= set() if outcome.finished else {job}
            yield job, outcome


def _arrays(store: Store, jobs: list[Job]) -> list[Array]:
    """One for the jobs that ask alike. Those that do not fit wait for the next wave."""
    settings = store.execution.slurm
    alike: dict[str, tuple[Resources, list[Job]]] = {}
    for job in jobs:
        asked = resources(settings, job.kind, job.stored.demand)
        alike.setdefault(repr(asked), (asked, []))[1].append(job)
    arrays = [Array(a, list(batched(us, a.jobs_per_task))[:MAX_ARRAY]) for a, us in alike.values()]
    return sorted(arrays[: settings.parallel_jobs], key=lambda array: len(array.shares))


def _run(store: Store, arrays: list[Array]) -> Iterator[tuple[Job, Outcome]]:
    submitted: dict[str, list[Any]] = {}
    free = store.execution.slurm.parallel_jobs
    try:
        for number, array in enumerate(arrays):  # the smallest first, and what it leaves is shared
            at_once = min(len(array.shares), free // (len(arrays) - number))
            free -= at_once
            tasks = _submit(store, array, at_once)
            submitted[name := tasks[0].job_id.partition("_")[0]] = tasks
            count = sum(map(len, array.shares))
            print(f"Slurm array {name}: {count} jobs in {len(tasks)} tasks.", flush=True)
        _wait_for(set(submitted))
    except BaseException as error:
        if submitted and not isinstance(error, TimeoutError):  # unseen jobs may be doing well
            subprocess.run(["scancel", *submitted], check=False)
        raise
    for array, tasks in zip(arrays, submitted.values(), strict=True):
        for task, share in zip(tasks, array.shares, strict=True):
            yield from zip(share, _outcomes(store, task, share), strict=True)


def _submit(store: Store, array: Array, at_once: int) -> list[Any]:
    asked, shares = array
    executor = submitit.SlurmExecutor(store.root / "logs" / "slurm", max_num_timeout=100)
    executor.update_parameters(
        time=asked.minutes,
        wckey=None,  # submitit's own is refused where a site enforces keys
        array_parallelism=at_once,
        additional_parameters=options(asked),
        setup=[f"export {name}={value}" for name, value in threads(asked.cpus).items()],
    )
    try:
        with outside_any_job(), executor.batch():
            return [executor.submit(ArrayTask(), store, share, has_gpu(asked)) for share in shares]
    except submitit.core.utils.FailedJobError as error:
        # A partition for GPUs may take no job without one.
        whole = resources(store.execution.slurm, shares[0][0].kind, Demand())
        if has_gpu(asked) or not has_gpu(whole):
            raise InputError(
                f"Slurm refused the jobs: {error} Check `execution: slurm:`."
            ) from error
        tasks = _submit(store, Array(whole, shares), at_once)
        _say(
            f"Slurm refused {shares[0][0]} without a GPU, so it asks for one that it will not use. "
            "To spare that, give its kind a partition under `slurm: kinds:`."
        )
        return tasks


def _wait_for(arrays: set[str]) -> None:
    """submitit would ask sacct, which knows nothing on a cluster without accounting."""
    answered = time.monotonic()
    failing = False
    told = set(ORDINARY_WAITS)
    while arrays:
        try:
            queue = [job for job in _queue() if job[0] in arrays]
        except subprocess.SubprocessError as error:
            cause = f"squeue fails ({str(getattr(error, 'stderr', '') or error).strip()})."
            if time.monotonic() - answered > PATIENCE_SECONDS:
                raise TimeoutError(
                    f"{cause} Slurm array {', '.join(sorted(arrays))} may still be running. Once "
                    "squeue answers, run again: all that has finished is reused."
                ) from error
            if not failing:
                _say(f"{cause} Trying again for {PATIENCE_SECONDS / 60:.0f} minutes.")
            failing = True
        else:
            answered = time.monotonic()
            failing = False
            arrays = {job[0] for job in queue}
            for name, state, reason in queue:
                if state == "PD" and reason not in told:
                    told.add(reason)
                    _say(f"Slurm array {name} waits: {reason}.")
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


def _outcomes(store: Store, task: Any, jobs: tuple[Job, ...]) -> list[Outcome]:
    died = Outcome("failed", f"Slurm array {task.job_id} ended early. (log: {task.paths.stderr})")
    reported = [died] * len(jobs)
    if task.paths.result_pickle.exists():
        status, result = submitit.core.utils.pickle_load(task.paths.result_pickle)
        reported = result if status == "success" else reported
    return [
        Outcome("computed") if store.is_done(job) else outcome
        for job, outcome in zip(jobs, reported, strict=True)
    ]


def resources(settings: Slurm, kind: str, demand: Demand) -> Resources:
    """The profile's resources, less what the kind cannot use, and then its entry under `kinds`."""
    for_kind = settings.kinds.get(kind, Resources()).model_dump(exclude_unset=True)
    asked = settings.model_dump(include=set(Resources.model_fields))
    if has_gpu(settings) or not demand.gpu:  # a model's demand is what it needs beside a GPU
        count = for_kind.get("jobs_per_task", settings.jobs_per_task)
        limits = {"minutes": demand.minutes and demand.minutes * count}
        if settings.memory_gb:  # or else a site may hand out memory by the core
            limits |= {"cpus": demand.cpus, "memory_gb": demand.memory_gb}
        asked |= {name: min(asked[name], most) for name, most in limits.items() if most}
    if not for_kind.get("gpus", demand.gpu):
        about_gpus = _about_gpus(settings.extra)
        asked["gpus"] = 0
        asked["extra"] = {name: v for name, v in settings.extra.items() if name not in about_gpus}
    return Resources(**asked | for_kind | {"extra": asked["extra"] | for_kind.get("extra", {})})


def has_gpu(asked: Resources) -> bool:
    return bool(asked.gpus) or any(n.startswith(("gpus", "gres")) for n in _about_gpus(asked.extra))


def options(asked: Resources) -> dict[str, Any]:
    """By the names that submitit takes. Those in `extra` replace any that they conflict with."""
    extra = {name: v for name, v in asked.extra.items() if v is not None and v is not False}
    ours = {
        "job-name": "polyprobe",
        "requeue": True,
        "partition": asked.partition,
        "account": asked.account,
        "time": asked.minutes,
        "cpus-per-task": "cpus-per-gpu" not in extra and asked.cpus,
        "gpus-per-node": not has_gpu(Resources(extra=asked.extra)) and asked.gpus,
        "mem": not {"mem-per-cpu", "mem-per-gpu"} & set(extra) and asked.memory_gb,
    }
    ours["mem"] = ours["mem"] and f"{ours['mem']}G"
    every = {name: value for name, value in ours.items() if value} | extra
    return {name.replace("-", "_"): value for name, value in every.items()}


@contextmanager
def outside_any_job() -> Iterator[None]:
    """A job's own variables would size the jobs that it submits, and the steps inside them.

    submitit's `clean_env` also drops SLURM_CONF and the user's SBATCH_ defaults.
    """
    names = [n for n in os.environ if n.startswith(OF_A_JOB) and not n.startswith(OF_THE_SITE)]
    hidden = {name: os.environ.pop(name) for name in names if "SLURM_JOB_ID" in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _about_gpus(extra: Options) -> list[str]:
    given = {name: value for name, value in extra.items() if value}
    return [n for n, value in given.items() if "gpu" in n or n == "gres" and "gpu" in str(value)]

"""What to ask of sbatch for a kind of unit, and from which environment."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from polyprobe.engine.settings import Options, Resources, Slurm
from polyprobe.engine.units import Demand

# What a job is told about itself, and the few among those that say how to reach the cluster.
OF_A_JOB = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", "CUDA_VISIBLE_", "ROCR_VISIBLE_", "GPU_DEV")
OF_THE_SITE = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_ACCOUNT")


def resources(settings: Slurm, kind: str, demand: Demand) -> Resources:
    """The profile's resources, less what the kind cannot use, and then its entry under `kinds`."""
    own = settings.kinds.get(kind, Resources()).model_dump(exclude_unset=True)
    asked = settings.model_dump(include=set(Resources.model_fields))
    if has_gpu(settings) or not demand.gpu:  # a model's demand is what it needs beside a GPU
        units = own.get("units_per_job", settings.units_per_job)
        limits = {"minutes": demand.minutes and demand.minutes * units}
        if settings.memory_gb:  # or else a site may hand out memory by the core
            limits |= {"cpus": demand.cpus, "memory_gb": demand.memory_gb}
        asked |= {name: min(asked[name], most) for name, most in limits.items() if most}
    if not own.get("gpus", demand.gpu):
        about_gpus = _about_gpus(settings.extra)
        asked["gpus"] = 0
        asked["extra"] = {name: v for name, v in settings.extra.items() if name not in about_gpus}
    return Resources(**asked | own | {"extra": asked["extra"] | own.get("extra", {})})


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

"""Where and how jobs run. None of this is part of a job's key."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

type Options = dict[str, bool | int | str | None]

# Jobs are found, followed and requeued through these.
RESERVED = ("array", "output", "error", "open-mode", "signal", "parsable", "quiet", "wait", "wrap")


class Section(BaseModel):
    """A part of a profile. A misspelt key is an error."""

    model_config = ConfigDict(extra="forbid")


def _sbatch_options(given: Options) -> Options:
    options = {name.removeprefix("--").replace("_", "-"): value for name, value in given.items()}
    for name, value in options.items():
        if not re.fullmatch(r"[a-z][a-z-]+", name) or "\n" in str(value):
            raise ValueError(f"write {name!r} as a long option of sbatch, such as `qos: long`")
        if name in RESERVED:
            raise ValueError(f"polyprobe needs sbatch's --{name} left alone; take it out")
    return options


class Resources(Section):
    """What a job asks for."""

    partition: str | None = None
    account: str | None = None
    gpus: NonNegativeInt = 0
    cpus: PositiveInt = 1
    memory_gb: PositiveInt | None = None
    minutes: int = Field(default=120, ge=5)
    jobs_per_task: PositiveInt = 40
    extra: Annotated[Options, AfterValidator(_sbatch_options)] = {}


class Slurm(Resources):
    parallel_jobs: PositiveInt = 32
    kinds: dict[str, Resources] = {}  # of each, only what the profile names counts


class Execution(Section):
    device: str = "auto"
    workers: PositiveInt | None = None
    checkpoint_seconds: float = Field(default=60, ge=0)
    piece_tokens: PositiveInt | None = None
    slurm: Slurm = Slurm()

"""Where and how units run. None of this is part of a key."""

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt


class Section(BaseModel):
    """A part of a profile. A misspelt key is an error."""

    model_config = ConfigDict(extra="forbid")


class Slurm(Section):
    partition: str | None = None
    account: str | None = None
    gpus: NonNegativeInt = 0
    cpus: PositiveInt = 1
    memory_gb: PositiveInt | None = None
    minutes: int = Field(default=120, ge=5)
    parallel_jobs: PositiveInt = 32
    units_per_job: PositiveInt = 40


class Execution(Section):
    device: str = "auto"
    workers: PositiveInt | None = None
    checkpoint_seconds: float = Field(default=60, ge=0)
    slurm: Slurm = Slurm()

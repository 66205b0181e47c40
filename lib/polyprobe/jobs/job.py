"""A job is one call of a slow function. Its result is kept on disk under a key of its arguments."""

import dataclasses
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial, update_wrapper
from typing import Any, NamedTuple

from pydantic import BaseModel

from polyprobe import pretrained
from polyprobe.io.files import digest

FORMAT = 1
RESULT = "result.json"  # what a job's function has returned


@dataclasses.dataclass(frozen=True)
class Input:
    """Data or a model. Only its content counts toward a key, so moving it recomputes nothing."""

    reference: str
    fingerprint: str
    charset: str | None = None
    is_model: bool = False
    parts: tuple[str, ...] = ()  # the files behind it, where it is a folder or a name

    @property
    def name(self) -> str:
        """For a model: the name that loads just these weights."""
        return pretrained.at_revision(self.reference, self.fingerprint)


class Demand(NamedTuple):
    """The most that a job can use on a cluster. None is whatever the profile gives."""

    gpu: bool = True
    cpus: int | None = None
    memory_gb: int | None = None
    minutes: int | None = None


LIGHT = Demand(gpu=False, cpus=1, memory_gb=8, minutes=60)
KINDS: dict[str, "Stored"] = {}


@dataclasses.dataclass(eq=False)
class Stored:
    """A function that fills a folder. Called with a title and its arguments, it gives a job.

    When the job runs, each argument that is itself a job becomes that job's folder. What the
    function returns is kept as JSON. It gets the profile's `execution` if it asks for that.
    """

    function: Callable[..., Any]
    kind: str
    version: int = 1  # raise it when a fix changes the results, and they are computed again
    fixes_for_own_files: int = 0  # the same, for fixes that leave all public data as it was read
    optional: bool = False  # skipped, and not failed, where an input cannot be had
    demand: Demand = Demand(cpus=4, memory_gb=32, minutes=240)
    resumes_from: tuple[str, ...] = ()  # files that, like a checkpoint, outlast a kill

    def __post_init__(self) -> None:
        KINDS[self.kind] = self
        self.signature = inspect.signature(self.function)
        update_wrapper(self, self.function)

    def __call__(self, title: str, /, *args: Any, **kwargs: Any) -> "Job":
        _, *given = self.signature.bind_partial("folder", *args, **kwargs).arguments.items()
        defaults = self.signature.parameters
        return Job(self, title, {n: value for n, value in given if value != defaults[n].default})

    def __reduce__(self) -> str:
        return self.function.__name__  # a worker imports it by its name


def stored(kind: str, **options: Any) -> Callable[[Callable[..., Any]], Stored]:
    return partial(Stored, kind=kind, **options)


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    stored: Stored
    title: str  # for people, and no part of the key
    arguments: dict[str, Any]  # without those at their default, so that a new one changes no key

    @property
    def kind(self) -> str:
        return self.stored.kind

    @cached_property
    def key(self) -> str:
        return digest([FORMAT, self.kind, describe(self.arguments)])

    @cached_property
    def version(self) -> int:
        if not self.stored.fixes_for_own_files:
            return self.stored.version
        data = [i for i in inputs([job.arguments for job in with_needs([self])]) if not i.is_model]
        reads_own = any(os.path.isabs(given.reference) for given in data)
        return self.stored.version + self.stored.fixes_for_own_files * reads_own

    @cached_property
    def needs(self) -> list["Job"]:
        listed = (v if isinstance(v, list) else [v] for v in self.arguments.values())
        return list(dict.fromkeys(v for values in listed for v in values if isinstance(v, Job)))

    def with_each_need(self, change: Callable[["Job"], Any]) -> dict[str, Any]:
        """The arguments, with each job among them changed, whether alone or in a list."""

        def changed(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(changed, value))
            return change(value) if isinstance(value, Job) else value

        return {name: changed(value) for name, value in self.arguments.items()}

    def changed(self, **arguments: Any) -> "Job":
        return self.stored(self.title, **self.arguments | arguments)

    def __getitem__(self, argument: str) -> Any:
        return self.arguments[argument]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __str__(self) -> str:
        return f"{self.kind} {self.title}"


def describe(value: Any) -> Any:
    """Settings as plain JSON, with each input and earlier job reduced to what identifies it."""
    if isinstance(value, Job):
        return value.key
    if isinstance(value, Input):
        return [value.fingerprint, value.charset]
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return describe(_keyed(value))
    if isinstance(value, Mapping):
        return {name: describe(item) for name, item in value.items()}
    return [describe(item) for item in value] if isinstance(value, list | tuple) else value


def inputs(arguments: Any) -> Iterator[Input]:
    """The data and the models among a job's arguments."""
    if isinstance(arguments, Input):
        yield arguments
    elif isinstance(arguments, Mapping | list | tuple):
        for item in arguments.values() if isinstance(arguments, Mapping) else arguments:
            yield from inputs(item)


def with_needs(jobs: Iterable[Job]) -> list[Job]:
    """The jobs and all that they need, once each, needs first."""
    return list(dict.fromkeys(each for job in jobs for each in [*with_needs(job.needs), job]))


def _keyed(settings: Any) -> dict[str, Any]:
    """A field at its default is left out, so that adding a setting changes no stored key.

    A default must therefore never change. KEYED_AT_DEFAULT names those that format 1 always counts.
    """
    if isinstance(settings, BaseModel):
        defaults = {name: field.default for name, field in type(settings).model_fields.items()}
    else:
        defaults = {field.name: field.default for field in dataclasses.fields(settings)}
    always = getattr(settings, "KEYED_AT_DEFAULT", ())
    values = {name: getattr(settings, name) for name in defaults}
    return {n: value for n, value in values.items() if n in always or value != defaults[n]}

"""A step is a job with the labels of its rows. Each experiment lists its steps."""

import math
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, Concatenate, NamedTuple

from polyprobe.errors import InputError
from polyprobe.jobs.job import Input, Job, inputs, with_needs

type Row = dict[str, Any]
type Names = str | Iterable[str] | None  # one, several, or None for the profile's
type Numbers = float | Iterable[float] | None


class Step(NamedTuple):
    """A job, and the labels of the rows that are made from it. The authors' rows need no job."""

    labels: Row
    job: Job | None


type Listing = Callable[..., list[Step]]
LISTINGS: dict[str, Listing] = {}


def listing[**P](
    function: Callable[Concatenate[Any, P], list[Step]],
) -> Callable[Concatenate[Any, P], list[Step]]:
    """Marks a function that lists steps. A notebook that calls it then rests on that list."""

    @wraps(function)
    def consulted(run: Any, /, *args: P.args, **kwargs: P.kwargs) -> list[Step]:
        steps = function(run, *args, **kwargs)
        run.consult(function)
        return steps

    LISTINGS[function.__name__] = function
    return consulted


def inputs_behind(steps: Iterable[Step]) -> set[Input]:
    """The data and the models that these steps name, or that their jobs read."""
    steps = list(steps)
    jobs = with_needs(job for _, job in steps if job)
    return set(inputs([[labels for labels, _ in steps], [job.arguments for job in jobs]]))


def several(given: Any, default: Iterable[Any]) -> list[Any]:
    """An argument that may be one value, a collection, or None for the profile's values."""
    if given is None:
        return list(default)
    listed = isinstance(given, Iterable) and not isinstance(given, str)
    values = list(given) if listed else [given]
    return [value for i, value in enumerate(values) if value not in values[:i]]


def language_codes(language: Any) -> list[str]:
    """One code, several with commas, or a list. papermill turns `nan` and `no` into other types."""
    if isinstance(language, list | tuple):
        return [code for item in language for code in language_codes(item)]
    if isinstance(language, float) and math.isnan(language):
        return ["nan"]
    if language is False:
        return ["no"]
    if language is not None and not isinstance(language, str):
        raise InputError(f"{language!r} is no language code. Give one such as en, in quotes.")
    return [code.strip() for code in (language or "").split(",") if code.strip()]

"""All that the rest of the package knows about a task."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from polyprobe.positions.settings import Finetuning

type Scorer = Callable[[Sequence[Any], Sequence[Any]], dict[str, float]]
# For an encoder of base size that is well pretrained.
FOR_ENCODERS = Finetuning(2, 16, 1e-4, warmup_steps=10, drop_repeats=True, schedule="linear")


class Task(NamedTuple):
    label: str  # in figures
    read: Callable[[Path, str | None], list[Any]]  # a file and its character set, to examples
    metric: str  # the main one, which also chooses the epoch
    head: Any = None  # made from the encoder and the training examples; None needs no fine-tuning
    score: Any = None  # gold examples and predictions, to each metric's value
    baselines: Mapping[str, Scorer] = {}  # training and test examples, to the same; plainest first
    words: Callable[[Any], Sequence[str]] = lambda example: example.words  # noqa: E731
    items: Callable[[Any], int] = lambda example: 1  # how many answers an example is scored on
    classes: Callable[[Any], Iterable[str]] = lambda example: ()  # noqa: E731
    settings: Finetuning = Finetuning(4, 24, learning_rate=2e-3, warmup_steps=20, drop_repeats=True)
    encoder_settings: Finetuning = FOR_ENCODERS

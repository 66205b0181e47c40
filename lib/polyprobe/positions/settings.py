"""What a profile says about models and training, as dataclasses that need nothing installed."""

from dataclasses import dataclass, fields
from typing import Any, Literal

type Precision = Literal["auto", "fp32", "bf16", "native"]
type Optimizer = Literal["adamw", "muon"]
type Schedule = Literal["inverse_sqrt", "linear"]
type Start = Literal["random", "local"]


def _check_numbers(settings: Any, may_be_zero: tuple[str, ...] = ()) -> None:
    for field in fields(settings):
        value = getattr(settings, field.name)
        allowed = (0,) if field.name in may_be_zero else ()
        if (
            type(value) is not bool
            and isinstance(value, int | float)
            and not value > 0
            and value not in allowed
        ):
            raise ValueError(f"{field.name} must be above 0, not {value}")


@dataclass(frozen=True)
class Architecture:
    layers: int
    heads: int
    width: int
    max_length: int
    dropout: float
    initial_sd: float

    def __post_init__(self) -> None:
        _check_numbers(self, ("dropout",))
        if self.width % (2 * self.heads):  # rotary positions turn pairs of dimensions
            raise ValueError("width must be a multiple of twice the number of heads")
        if self.max_length < 8 or self.dropout >= 1:
            raise ValueError("max_length must be 8 or more, and dropout below 1")


@dataclass(frozen=True)
class Pretraining:
    KEYED_AT_DEFAULT = ("precision", "seed")
    steps: int  # updates of the weights
    batch_size: int
    accumulation: int  # batches in an update
    learning_rate: float
    warmup_steps: int
    weight_decay: float
    mask_probability: float
    evaluate_every: int
    precision: Precision = "auto"
    seed: int = 0
    optimizer: Optimizer = "adamw"
    muon_learning_rate: float = 0.01  # for the layers' matrices; AdamW trains the rest
    schedule: Schedule = "inverse_sqrt"
    start: Start = "random"
    unigram_bias: bool = False  # the output's bias starts at the tokens' log frequencies
    even_batches: bool = False  # as many tokens in each, and batch_size sequences on average

    def __post_init__(self) -> None:
        _check_numbers(self, ("weight_decay", "seed"))
        if self.mask_probability >= 1:
            raise ValueError("mask_probability must be below 1")


@dataclass(frozen=True)
class Finetuning:
    KEYED_AT_DEFAULT = ("weight_decay", "precision", "max_train", "max_dev", "max_test")
    epochs: int
    batch_size: int
    learning_rate: float
    warmup_steps: int
    weight_decay: float = 0.05
    precision: Precision = "auto"
    max_train: int | None = None  # sentences; a seeded sample is taken from a larger split
    max_dev: int | None = None
    max_test: int | None = None
    drop_repeats: bool = False  # of sentences, so that none stands twice or in two splits
    schedule: Schedule = "inverse_sqrt"

    def __post_init__(self) -> None:
        _check_numbers(self, ("weight_decay",))

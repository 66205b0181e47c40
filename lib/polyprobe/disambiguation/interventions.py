"""Ways to change isotropy, tokenization or attention. At dose 0, each is the plain run."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from polyprobe.disambiguation.forward import Nudge
from polyprobe.errors import InputError, require_one_of

ON_VECTORS = (
    *("center", "standardize", "remove_components", "first_token", "last_token"),
    *("center_other", "standardize_other", "remove_other"),
)
ON_TOKENS = ("split_target", "split_cue", "split_target_other", "split_cue_other")
ON_CUES = ("block_cue", "block_other", "boost_cue", "boost_other")
ON_ATTENTION = (*ON_CUES, "silence_heads")
# What tables and figures call the conditions that the book has.
LABELS = {
    ("center", 1): "centre",
    ("standardize", 0.5): "standardize halfway",
    ("split_target", 1): "split the target",
    ("split_target", 2): "split it twice as far",
    ("split_cue", 1): "split the cue",
    ("first_token", 1): "first token only",
    ("last_token", 1): "last token only",
    ("boost_cue", 1): "boost cue, dose 1",
    ("boost_cue", 3): "boost cue",
    ("boost_other", 1): "boost other, dose 1",
    ("boost_other", 3): "boost other",
}
# What does as much harm, where it should not matter.
CONTROLS = {name: f"{name}_other" for name in ("center", "standardize", *ON_TOKENS[:2])}
CONTROLS |= {"remove_components": "remove_other"}
CONTROLS |= {"block_cue": "block_other", "boost_cue": "boost_other"}
BLOCKED = -1e9  # exactly zero after the softmax


@dataclass(frozen=True)
class Intervention:
    """What `measure` should change. A bare name stands for that name at dose 1.

    | name | dose |
    |---|---|
    | center, standardize | 0 to 1: how far to go, over the target vectors of a layer |
    | remove_components | how many top principal components to project out |
    | first_token, last_token | 0 to 1: from the mean of the target's tokens to that one |
    | split_target, split_cue | times the extra pieces that the model `like` needs for the word |
    | block_cue, block_other | 0 to 1: the odds of attending there are multiplied by 1 - dose |
    | boost_cue, boost_other | the odds of attending there are multiplied by 1 + dose |
    | silence_heads | 0 to 1: the output of the `heads` is multiplied by 1 - dose |

    The `_other` kinds are controls, and `.control` gives an intervention's own:

    | control | does |
    |---|---|
    | center_other, standardize_other | uses another dimension's mean and spread for each |
    | remove_other | projects out random directions that hold as much variance |
    | split_target_other, split_cue_other | gives those extra pieces to the longest other token |
    | block_other, boost_other | aims at the nearest word that is neither target nor cue |

    `layers` limits a change of attention: one layer, a list of them or (first, last), counted from
    1, or the "early" or the "late" half. `heads` limits it to some (layer, head), both from 1.
    In a notebook, `like` is the model's sibling unless you name another.
    """

    name: str
    dose: float = 1
    layers: int | Iterable[int] | str | None = None
    like: str | None = None
    heads: Sequence[tuple[int, int]] = ()

    def __post_init__(self) -> None:
        require_one_of("intervention", self.name, ON_VECTORS + ON_TOKENS + ON_ATTENTION)
        counted = self.name in ("remove_components", "remove_other", *ON_TOKENS)
        most = math.inf if counted or self.name.startswith("boost") else 1
        if not (0 <= self.dose <= most and math.isfinite(self.dose)) or counted and self.dose % 1:
            kind = "whole number" if counted else "number"
            raise InputError(f"The dose of {self.name} must be a {kind} from 0 to {most}.")
        if self.like and self.name not in ON_TOKENS:
            raise InputError(f"{self.name} imitates no model. Leave out `like`.")
        object.__setattr__(self, "layers", _layers(self.layers))
        if self.layers and self.name not in ON_ATTENTION:
            raise InputError(f"{self.name} applies to every layer. Leave out `layers`.")
        object.__setattr__(self, "heads", _heads(self.heads))
        if self.heads and (self.layers or self.name not in ON_ATTENTION):
            raise InputError("`heads` is only for a change of attention that names no `layers`.")
        if self.name == "silence_heads" and not self.heads:
            raise InputError("silence_heads needs to know which. Write heads=[(layer, head)].")

    @property
    def factor(self) -> str:
        if self.name in ON_ATTENTION:
            return "attention"
        return (
            "tokenization" if self.name in (*ON_TOKENS, "first_token", "last_token") else "isotropy"
        )

    @property
    def control(self) -> "Intervention | None":
        return replace(self, name=CONTROLS[self.name]) if self.name in CONTROLS else None

    @property
    def label(self) -> str:
        """Its name in a table. Two interventions never share one."""
        for name, control in CONTROLS.items():
            if self.name == control and name not in ON_ATTENTION:
                return f"{replace(self, name=name).label}: control"
        plain = self.name.replace("_", " ")
        if self.dose != 1:
            plain += f", dose {self.dose:g}"
        if self.name == "remove_components":
            plain = f"remove {self.dose:g} components"
        parts = [LABELS.get((self.name, self.dose), plain)]
        if self.heads:
            parts.append(" ".join(f"{layer}.{head}" for layer, head in self.heads))
        elif isinstance(self.layers, tuple):
            parts.append("layers {} to {}".format(*self.layers))
        elif self.layers not in (None, "early", "late"):
            parts.append(f"layers {self.layers}")
        elif self.layers or self.name.startswith("block"):
            parts.append(f"{self.layers or 'all'} layers")
        if self.like:
            parts.append(f"like {self.like}")
        return ", ".join(parts)

    def nudge(self, depth: int, heads: int = 0) -> Nudge | None:
        """For a model with so many layers, and so many heads in each."""
        if self.name not in ON_ATTENTION:
            return None
        for layer, head in self.heads:
            if layer > depth or head > heads:
                raise InputError(
                    f"There is no head {head} in layer {layer}. The model has {depth} layers of "
                    f"{heads} heads, counted from 1."
                )
        layers = self._chosen_layers(depth)
        if layers[-1] > depth:
            raise InputError(
                f"Cannot change layers {layers[0]} to {layers[-1]}. Choose from 1 to {depth}."
            )
        action, toward = self.name.split("_")
        if action == "silence":
            return Nudge(None, 1 - self.dose, layers, tuple(self.heads))
        odds = 1 + self.dose if action == "boost" else 1 - self.dose
        return Nudge(toward, math.log(odds) if odds else BLOCKED, layers, tuple(self.heads))

    def _chosen_layers(self, depth: int) -> Sequence[int]:
        match self.layers:
            case "early":
                return range(1, max(depth // 2, 1) + 1)
            case "late":
                return range(depth // 2 + 1, depth + 1)
            case str(listed):
                return [int(layer) for layer in listed.split(", ")]
            case (first, last):
                return range(first, last + 1)
        return range(1, depth + 1)


def _layers(given: Any) -> tuple[int, int] | str | None:
    """A half, (first, last), or "1, 3" for some with gaps: each has one spelling, and one key."""
    if given is None or (isinstance(given, str) and re.fullmatch(r"[1-9]\d*(, \d+)+", given)):
        return given
    if isinstance(given, str):
        require_one_of("half of the layers", given, ("early", "late"))
        return given
    numbers = list(given) if isinstance(given, Iterable) else [given]
    is_span = isinstance(given, tuple) and len(given) == 2
    are_layers = numbers and all(isinstance(n, Integral) and int(n) >= 1 for n in numbers)
    if not are_layers or (is_span and numbers[0] > numbers[1]):
        raise InputError(
            f"Cannot use layers={given!r}. Give a layer, a list of layers or (first, last), "
            "counted from 1."
        )
    layers = sorted(set(map(int, numbers)))
    if is_span or layers[-1] - layers[0] + 1 == len(layers):
        return layers[0], layers[-1]
    return ", ".join(map(str, layers))


def _heads(given: Any) -> tuple[tuple[int, int], ...]:
    if given is None:
        return ()
    with suppress(TypeError, ValueError):
        heads = {(layer, head) for layer, head in given}
        if all(isinstance(n, Integral) and int(n) >= 1 for pair in heads for n in pair):
            return tuple(sorted((int(layer), int(head)) for layer, head in heads))
    raise InputError(f"Cannot use heads={given!r}. List (layer, head), both from 1: [(3, 2)].")


def target_vectors(tokens: Tensor, counts: Tensor, *changes: Intervention) -> Tensor:
    """One layer's vector for each target, from its tokens. Ratings play no part in any change."""
    tokens = tokens.double()
    owner = torch.arange(len(counts)).repeat_interleave(counts)
    x = tokens.new_zeros(len(counts), tokens.shape[1]).index_add(0, owner, tokens) / counts[:, None]
    for change in changes:
        x = _changed(x, change, tokens, counts)
    return x


def _changed(x: Tensor, change: Intervention, tokens: Tensor, counts: Tensor) -> Tensor:
    ends = counts.cumsum(0)
    match change:
        case Intervention("first_token", dose):
            return x.lerp(tokens[ends - counts], dose)
        case Intervention("last_token", dose):
            return x.lerp(tokens[ends - 1], dose)
        case Intervention("center" | "center_other" as name, dose):
            return x - dose * _columns(x, name).mean(0)
        case Intervention("standardize" | "standardize_other" as name, dose):
            like = _columns(x, name)
            return (x - dose * like.mean(0)) / like.std(0, correction=0).clamp(min=1e-12) ** dose
        case Intervention("remove_components" | "remove_other" as name, dose) if dose:
            if dose >= min(x.shape):
                raise InputError(f"Cannot remove {dose} components. Choose under {min(x.shape)}.")
            centred = x - x.mean(0)
            axes = torch.linalg.svd(centred, full_matrices=False).Vh[: int(dose)]
            if name == "remove_other":
                wanted = (centred @ axes.T).square().sum()
                axes = _random_axes(x.shape[1])
                held = (centred @ axes.T).square().sum(0).cumsum(0)
                axes = axes[: min(int((held < wanted).sum()) + 1, len(axes) - 1)]
            return x - x @ axes.T @ axes
    return x


def _columns(x: Tensor, name: str) -> Tensor:
    order = torch.randperm(x.shape[1], generator=torch.Generator().manual_seed(0))
    return x[:, order] if name.endswith("_other") else x


@cache
def _random_axes(width: int) -> Tensor:
    noise = torch.randn(width, width, generator=torch.Generator().manual_seed(0))
    return torch.linalg.qr(noise.double()).Q

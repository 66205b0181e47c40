"""What may make a measurement misleading, in plain sentences."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from polyprobe import pretrained
from polyprobe.disambiguation.forward import Pass
from polyprobe.disambiguation.stimuli import Stimulus
from polyprobe.disambiguation.tokens import Tokens


def list_notes(
    network: Any,
    stimuli: Sequence[Stimulus],
    tokens: Sequence[Tokens],
    sides: np.ndarray,
    unknown: Iterable[bool],
    result: Pass,
) -> tuple[str, ...]:
    def among(flags: Iterable[bool], finding: str) -> list[str]:
        found = [stimulus for stimulus, flag in zip(stimuli, flags, strict=True) if flag]
        share = f"In {len(found):,} of {len(stimuli):,} sentences"
        return [f"{share}, such as {first.sentence[:100]!r}, {finding}" for first in found[:1]]

    notes = among(unknown, "the target holds a token that the model does not know.")
    notes += among(
        (bool(s.located.cue and not own.cue) for s, own in zip(stimuli, tokens, strict=True)),
        "the cue shares a token with the target, or has none. They count as having no cue, and "
        "their attention is left out.",
    )
    if not result.attention.numel():
        notes.append(
            "Attention is left out: this model does not give weights from each token to each "
            "that sum to 1."
        )
    if repeats := len(sides) - len(np.unique(np.sort(sides), axis=0)):
        notes.append(
            f"{repeats:,} of {len(sides):,} rows repeat a pair, and each counts as an item of its "
            "own. Average their ratings, as read_pairs does."
        )
    late = sum(_decided_later(tokens[one], tokens[other]) for one, other in sides)
    if late and pretrained.is_causal(network):
        notes.append(
            f"This model is causal: it reads from left to right. In {late:,} of {len(sides):,} "
            "pairs a cue, or all that tells the sentences apart, comes after the target, where "
            "the model cannot see it. Their distances do not reflect it."
        )
    return tuple(notes)


def _decided_later(one: Tokens, other: Tokens) -> bool:
    if any(own.cue and own.cue[0] > own.target[-1] for own in (one, other)):
        return True
    seen = {own.ids[: own.target[-1] + 1] for own in (one, other)}
    return len(seen) == 1 and one.ids != other.ids

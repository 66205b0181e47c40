"""What may make a measurement misleading, in plain sentences."""

from collections.abc import Iterable, Sequence

import numpy as np

from polyprobe.disambiguation.forward import Pass
from polyprobe.disambiguation.stimuli import Stimulus
from polyprobe.disambiguation.tokens import Tokens

FEW_WORDS = 10


def list_notes(
    stimuli: Sequence[Stimulus],
    tokens: Sequence[Tokens],
    sides: np.ndarray,
    unknown: Iterable[bool],
    cut: Sequence[bool],
    result: Pass,
    looks_back_only: bool,
) -> tuple[str, ...]:
    def among(flags: Iterable[bool], finding: str) -> list[str]:
        found = [stimulus for stimulus, flag in zip(stimuli, flags, strict=True) if flag]
        share = f"In {len(found):,} of {len(stimuli):,} sentences"
        return [f"{share}, such as {_example(first)}, {finding}" for first in found[:1]]

    notes = among(unknown, "the target holds a token that the model does not know.")
    notes += among(
        (bool(s.located.cue and not own.cue) for s, own in zip(stimuli, tokens, strict=True)),
        "the cue shares a token with the target, or has none. They count as having no cue, and "
        "their attention is left out.",
    )
    if any(cut):
        window = max(stimulus.window or 0 for stimulus in stimuli)
        notes.append(
            f"{sum(cut):,} of {len(cut):,} contexts were cut to a window around the target: the "
            f"whole words within {window} tokens on each side, or as many as the model takes."
        )
    if any(own.cue for own in tokens) and not result.attention.numel():
        notes.append(
            "Attention is left out: this model does not give weights from each token to each "
            "that sum to 1."
        )
    if repeats := len(sides) - len(np.unique(np.sort(sides), axis=0)):
        notes.append(
            f"{repeats:,} of {len(sides):,} rows repeat a pair, and each counts as an item of its "
            "own. Average their ratings, as read_pairs does."
        )
    late = looks_back_only and sum(_decided_later(tokens[a], tokens[b]) for a, b in sides)
    if late or looks_back_only and any(stimulus.window for stimulus in stimuli):
        notes.append(
            f"This model is causal: it reads from left to right. In {late:,} of {len(sides):,} "
            "pairs a cue, or all that tells the sentences apart, comes after the target, where "
            "the model cannot see it. No distance reflects what follows a target. With the "
            "readout `repeat`, the model has read all of it."
        )
    words = len({stimulus.word for stimulus in stimuli})
    if words < FEW_WORDS and len(sides) >= 3:  # with fewer pairs there is no R² to be misled by
        notes.append(
            f"There are too few words ({words}) to say how R² would hold for others, and its "
            f"interval cannot be trusted. Use at least {FEW_WORDS}, and better 30."
        )
    return tuple(notes)


def _example(stimulus: Stimulus) -> str:
    """Natural text is long, and its licence may not let a report quote it."""
    return f"a use of {stimulus.word!r}" if stimulus.window else repr(stimulus.sentence[:100])


def _decided_later(one: Tokens, other: Tokens) -> bool:
    if any(own.cue and own.cue[0] > own.target[-1] for own in (one, other)):
        return True
    seen = {own.ids[: own.target[-1] + 1] for own in (one, other)}
    return len(seen) == 1 and one.ids != other.ids

"""What a model is given of a stimulus: a window around the target, once or twice."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any

from polyprobe.disambiguation.spans import Located
from polyprobe.disambiguation.tokens import Tokens, tokenize

READOUTS = ("in_place", "repeat")


def encode(tokenizer: Any, sentences: Sequence[Located], readout: str) -> list[Tokens]:
    """`repeat` is the start token, the sentence, a space and the sentence again."""
    if readout == "in_place":
        return tokenize(tokenizer, sentences)
    repeated = tokenize(tokenizer, [sentence.repeated() for sentence in sentences])
    start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    return [
        own
        if start is None or 0 not in own.text  # it has no start token, or has added it itself
        else Tokens((start, *own.ids), *(tuple(i + 1 for i in places) for places in own[1:]))
        for own in repeated
    ]


def in_window(
    tokenizer: Any, sentence: Located, reach: int, fits: Callable[[Located], bool]
) -> Located:
    """The target, with the whole words within `reach` tokens of it: fewer, if those do not fit."""
    text, (start, end) = sentence.text, sentence.target
    offsets = tokenizer(
        text,
        add_special_tokens=False,
        return_offsets_mapping=True,
        split_special_tokens=True,
        verbose=False,
    )["offset_mapping"]
    # Where the text begins and ends with 0, 1, 2, ... tokens beside the target.
    firsts = [start, *reversed([first for first, last in offsets if last <= start])]
    lasts = [end, *(last for first, last in offsets if first >= end)]
    firsts[-1], lasts[-1] = 0, len(text)

    def cut(tokens: int) -> Located:
        return sentence.between(*(ends[min(tokens, len(ends) - 1)] for ends in (firsts, lasts)))

    if fits(widest := cut(reach)):
        return widest
    too_many = bisect_left(range(reach), True, key=lambda tokens: not fits(cut(tokens)))
    return cut(max(too_many - 1, 0))

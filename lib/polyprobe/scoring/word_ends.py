"""A causal model's log-probability of each token of a text, however long, and of each word's end.

Where tokens start with their space, the sum over a word's tokens leaves out the event that the word
ends. Pimentel & Meister (2024) move that event from the next word to this one.
"""

from collections.abc import Iterator

import numpy as np
import torch

from polyprobe import pretrained
from polyprobe.marks import Span, is_spaced
from polyprobe.pretrained import Encoded, Network, Tokenizer
from polyprobe.scoring import causal, likelihood
from polyprobe.scoring.progress import Progress

SPACES = ("Ġ", "▁", " ")  # how tokenizers write the space that starts a word
# The columns of a step: the log-probability of the token, of a word's end, and of no space.
TOKEN, WORD_END, NO_SPACE = range(3)


def causal_terms(
    network: Network,
    tokenizer: Tokenizer,
    encoded: Encoded,
    start: str | None,
    correct_word_ends: bool,
    progress: Progress,
) -> list[np.ndarray]:
    """Each token's log-probability. With the correction, a word's tokens also cover its end."""
    first = causal.first_token(network, tokenizer, start)
    texts = likelihood.own_ids(encoded)
    space = _leading_space(tokenizer) if correct_word_ends else None
    if space is None:
        every_step = _steps(network, tokenizer, texts, first, None, progress)
        return [steps[:, TOKEN] for steps in every_step]

    spaced = np.zeros(max(len(tokenizer), len(network.get_output_embeddings().weight)), bool)
    spaced[[i for piece, i in tokenizer.get_vocab().items() if piece.startswith(space)]] = True
    ends_word = spaced.copy()
    ends_word[[token for token in (first, tokenizer.eos_token_id) if token is not None]] = True
    events = torch.tensor(np.stack([ends_word, ~spaced], 1), dtype=torch.float32)
    # One more step, for what follows the last token.
    every_step = _steps(
        network, tokenizer, [[*ids, first] for ids in texts], first, events, progress
    )
    has_space = [spaced[ids] for ids in texts]
    offsets = likelihood.own_offsets(encoded)
    return list(map(_corrected, every_step, has_space, encoded["texts"], offsets))


def _leading_space(tokenizer: Tokenizer) -> str | None:
    """The sign that it really puts before a word. In another vocabulary, Ġ is a Maltese letter."""
    later = tokenizer.tokenize("a a")[1:]
    return next((space for space in SPACES for piece in later if piece.startswith(space)), None)


def _corrected(
    steps: np.ndarray, has_space: np.ndarray, text: str, offsets: list[Span]
) -> np.ndarray:
    """Move the log-probability that a word ends from the next word to that one.

    A Chinese or a Thai word does not end at a space, so it gets no correction.
    """
    log_probs = steps[:-1, TOKEN].copy()
    ends_at_space = [is_spaced(text[end - 1 : end]) for _, end in offsets]
    for place in range(1, len(log_probs)):
        if has_space[place] and ends_at_space[place - 1]:
            log_probs[place] -= steps[place, WORD_END]
            log_probs[place - 1] += steps[place, WORD_END]
    if ends_at_space[-1]:
        log_probs[-1] += steps[-1, WORD_END]
    if is_spaced(text[0]):
        log_probs[0] -= steps[0, WORD_END if has_space[0] else NO_SPACE]
    return log_probs


def _steps(
    network: Network,
    tokenizer: Tokenizer,
    texts: list[list[int]],
    first: int,
    events: torch.Tensor | None,
    progress: Progress,
) -> list[np.ndarray]:
    """For each text, a row for each token."""
    room = pretrained.token_limit(network, tokenizer) - 1
    windows = [list(_windows(ids, room, first)) for ids in texts]
    every = [window for some in windows for window, _ in some]
    read = iter(causal.token_scores(network, every, events, progress))
    return [np.concatenate([next(read)[known:] for _, known in some]) for some in windows]


def _windows(ids: list[int], room: int, first: int) -> Iterator[tuple[causal.Ids, int]]:
    """Windows that overlap by half, each with the number of its predictions that are not new.

    A window holds one token more than the model reads, since its last is only predicted.
    """
    done = 0
    while done < len(ids):
        begin = max(0, done - room // 2)
        window = ids[begin : begin + room + 1]
        yield (first, *window), done - begin
        done = begin + len(window)

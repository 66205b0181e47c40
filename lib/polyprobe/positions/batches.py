"""Batches of sequences of like length, and one vector for each of their words."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from polyprobe.positions.subwords import END, PAD, START, UNKNOWN, encode

WINDOW = 50  # batches that are sorted by length together
type Encoder = Any  # as in encoder.py, whose import would cost every notebook seconds


class Batches:
    """Which sequences are in batch n. A training that resumes needs nothing but n.

    Each epoch visits every sequence once, in the order (a·i + b) mod N: unlike a shuffled list,
    that takes no memory. Windows of that order are sorted by length and cut into batches.
    `even` batches hold about as many tokens each, and `size` sequences on average.
    """

    def __init__(
        self,
        count: int,
        lengths: Callable[[np.ndarray], np.ndarray],
        size: int,
        seed: int,
        even: bool = False,
    ) -> None:
        self.count = count
        self.lengths = lengths
        self.seed = seed
        self.even = even
        self.size = min(size, count)
        self.window = min(WINDOW, count // self.size)
        self._current: tuple[int, list[np.ndarray]] = (-1, [])

    def __getitem__(self, number: int) -> np.ndarray:
        window, place = divmod(number, self.window)
        if self._current[0] != window:
            self._current = (window, self._cut(window))
        return self._current[1][place]

    def worst(self) -> np.ndarray:
        """A batch that needs as much memory as any: the longest sequence, `size` times."""
        parts = (np.arange(i, min(i + 2**20, self.count)) for i in range(0, self.count, 2**20))
        longest = np.array([part[self.lengths(part).argmax()] for part in parts])
        return np.full(self.size, longest[self.lengths(longest).argmax()])

    def _cut(self, window: int) -> list[np.ndarray]:
        span = self.window * self.size
        epochs, indices = np.divmod(np.arange(window * span, (window + 1) * span), self.count)
        for epoch in np.unique(epochs):
            rng = np.random.default_rng([self.seed, 0, epoch])
            stride, start = rng.integers(self.count, size=2)
            while math.gcd(stride, self.count) != 1:
                stride += 1
            indices[epochs == epoch] = (stride * indices[epochs == epoch] + start) % self.count
        rng = np.random.default_rng([self.seed, 1, window])
        indices = rng.permutation(indices)
        by_length = indices[np.argsort(self.lengths(indices), kind="stable")]
        if not self.even:
            return list(rng.permutation(by_length.reshape(self.window, self.size)))
        tokens = np.cumsum(self.lengths(by_length))
        cuts = np.arange(1, self.window)
        ends = np.searchsorted(tokens, tokens[-1] * cuts / self.window, side="right")
        # Each batch gets a sequence, even where a single one is longer than a batch's share.
        ends = np.maximum.accumulate((ends - cuts).clip(0, span - self.window)) + cuts
        batches = np.split(by_length, ends)
        return [batches[i] for i in rng.permutation(self.window)]


def within_budget(lengths: np.ndarray, tokens: int | None) -> Iterator[slice]:
    """Cut a batch into pieces of at most so many tokens once padded, or of one sequence."""
    start = 0
    width = 0
    for end, length in enumerate(lengths + 2):
        width = max(width, length)
        if tokens and end > start and (end + 1 - start) * width > tokens:
            yield slice(start, end)
            start = end
            width = length
    yield slice(start, len(lengths))


def pad(sequences: Sequence[np.ndarray]) -> np.ndarray:
    """Rows of <s> sequence </s>, filled up to the longest."""
    rows = np.full((len(sequences), max(map(len, sequences)) + 2), PAD, dtype=np.int64)
    for row, sequence in zip(rows, sequences, strict=True):
        row[0] = START
        row[1 : len(sequence) + 1] = sequence
        row[len(sequence) + 1] = END
    return rows


def is_text(rows: np.ndarray) -> np.ndarray:
    return (rows != START) & (rows != END) & (rows != PAD)


class Pieces(NamedTuple):
    ids: np.ndarray
    counts: np.ndarray  # how many of the ids belong to each word


def cut(tokenizer: Tokenizer, sentences: Sequence[Sequence[str]]) -> list[Pieces]:
    """A word that yields no token, such as a soft hyphen, gets <unk>: labels stay aligned."""
    types = list({word for words in sentences for word in words})
    name = getattr(tokenizer.model, "unk_token", None)
    unknown: Any = tokenizer.token_to_id(name) if name else UNKNOWN
    ids = {
        word: pieces or [unknown]
        for word, pieces in zip(types, encode(tokenizer, types), strict=True)
    }
    return [
        Pieces(
            np.array([i for word in words for i in ids[word]]),
            np.array([len(ids[word]) for word in words]),
        )
        for words in sentences
    ]


def by_length(sentences: Sequence[Pieces], size: int) -> Iterator[list[int]]:
    order = sorted(range(len(sentences)), key=lambda i: len(sentences[i].ids))
    return (order[start : start + size] for start in range(0, len(order), size))


def word_vectors(
    encoder: Encoder, batch: Sequence[Pieces], first: bool = False, all_layers: bool = False
) -> Tensor:
    """The batch's words, one after another: the mean of each word's subwords, or the first.

    A sentence too long for the encoder is read in consecutive windows, so no word is lost.
    """
    room = encoder.config.max_position_embeddings - 2
    device = encoder.device
    windows = [s.ids[i : i + room] for s in batch for i in range(0, len(s.ids), room)]
    rows = pad(windows)
    # By place and not by id, since another model's vocabulary gives our special ids to words.
    place = np.arange(rows.shape[1])
    ends = np.array([[len(window) + 1] for window in windows])
    counts = np.concatenate([sentence.counts for sentence in batch])
    places = np.flatnonzero((place > 0) & (place < ends))
    if first:
        places = places[np.cumsum(counts) - counts]
    ids = torch.from_numpy(rows).to(device)
    mask = torch.from_numpy(place <= ends).to(device)
    only = torch.from_numpy(places).to(device)
    if all_layers:
        layers = encoder(ids, mask, output_hidden_states=True).hidden_states
        vectors = torch.stack([layer.flatten(0, 1)[only] for layer in layers], dim=1)
    else:
        vectors = encoder(ids, mask, only=only).last_hidden_state
    if first:
        return vectors
    word = torch.from_numpy(np.repeat(np.arange(len(counts)), counts)).to(device)
    sums = vectors.new_zeros(len(counts), *vectors.shape[1:]).index_add(0, word, vectors)
    return sums / torch.from_numpy(counts).to(device).view(-1, *[1] * (sums.ndim - 1))

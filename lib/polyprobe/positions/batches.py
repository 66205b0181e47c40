"""Batches of sequences of like length, as a pure function of the seed and the step."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from polyprobe.positions.subwords import END, PAD, START

WINDOW = 50  # batches that are sorted by length together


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
        self.count, self.lengths, self.seed, self.even = count, lengths, seed, even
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
        tokens, cuts = np.cumsum(self.lengths(by_length)), np.arange(1, self.window)
        ends = np.searchsorted(tokens, tokens[-1] * cuts / self.window, side="right")
        # Each batch gets a sequence, even where a single one is longer than a batch's share.
        ends = np.maximum.accumulate((ends - cuts).clip(0, span - self.window)) + cuts
        batches = np.split(by_length, ends)
        return [batches[i] for i in rng.permutation(self.window)]


def within_budget(lengths: np.ndarray, tokens: int | None) -> Iterator[slice]:
    """Cut a batch into pieces of at most so many tokens once padded, or of one sequence."""
    start, width = 0, 0
    for end, length in enumerate(lengths + 2):
        width = max(width, length)
        if tokens and end > start and (end + 1 - start) * width > tokens:
            yield slice(start, end)
            start, width = end, length
    yield slice(start, len(lengths))


def pad(sequences: Sequence[np.ndarray]) -> np.ndarray:
    """Rows of <s> sequence </s>, filled up to the longest."""
    rows = np.full((len(sequences), max(map(len, sequences)) + 2), PAD, dtype=np.int64)
    for row, sequence in zip(rows, sequences, strict=True):
        row[0], row[1 : len(sequence) + 1], row[len(sequence) + 1] = START, sequence, END
    return rows


def is_text(rows: np.ndarray) -> np.ndarray:
    return (rows != START) & (rows != END) & (rows != PAD)

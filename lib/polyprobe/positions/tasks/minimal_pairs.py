"""Minimal pairs, which a pretrained model is asked about as it is, and what counting achieves."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from polyprobe.corpora.pairs import read_minimal_pairs
from polyprobe.io.sheets import tidy
from polyprobe.positions.subwords import END, START, Store, encode
from polyprobe.positions.tasks.task import Task
from polyprobe.scoring.preferences import preferences, tally

SEQUENCES_AT_ONCE = 10_000
PRIOR = 100  # a bigram's counts are padded with this many tokens, spread as the unigrams are


def count_baselines(
    store: Store, tokenizer: Tokenizer, pairs: Sequence[Sequence[str]]
) -> dict[str, dict[str, Any]]:
    """Accuracy by summed log-probability, with ties as halves, as in `pair_accuracies`.

    The unigram is add-one: p(b) = (c(b) + 1) / (N + V). The bigram leans on it:
    p(b | a) = (c(a b) + PRIOR · p(b)) / (c(a ·) + PRIOR). A sentence has a start and an end.
    """
    size = tokenizer.get_vocab_size()
    sentences = encode(tokenizer, [tidy(text) for pair in pairs for text in pair[:2]])
    lengths = np.array([len(ids) for ids in sentences])
    before, after = _bigrams(np.array([i for ids in sentences for i in ids]), lengths)
    # Only the bigrams that the pairs hold are counted, so a large vocabulary needs no square table.
    wanted, which = np.unique(before * size + after, return_inverse=True)
    together = np.zeros(len(wanted))
    as_first = np.zeros(size)
    as_second = np.zeros(size)
    for a, b in _stored_bigrams(store):
        as_first += np.bincount(a, minlength=size)
        as_second += np.bincount(b, minlength=size)
        seen, counts = np.unique(a * size + b, return_counts=True)
        _, there, here = np.intersect1d(seen, wanted, assume_unique=True, return_indices=True)
        together[here] += counts[there]
    unigram = (as_second[after] + 1) / (as_second.sum() + size)
    bigram = (together[which] + PRIOR * unigram) / (as_first[before] + PRIOR)
    owners = np.repeat(np.arange(len(lengths)), lengths + 1)
    return {
        name: tally(pairs, preferences(np.bincount(owners, np.log(probabilities))))
        for name, probabilities in {"unigram": unigram, "bigram": bigram}.items()
    }


def _bigrams(ids: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and second tokens, for sequences that are laid end to end in `ids`."""
    ids = ids.astype(np.int64)
    ends = np.cumsum(lengths)
    return np.insert(ids, ends - lengths, START), np.insert(ids, ends, END)


def _stored_bigrams(store: Store) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for first in range(0, len(store), SEQUENCES_AT_ONCE):
        ends = store.ends[first : first + SEQUENCES_AT_ONCE + 1]
        yield _bigrams(store.ids[ends[0] : ends[-1]], np.diff(ends))


TASK = Task(
    "Minimal pairs (accuracy)", read_minimal_pairs, "accuracy", words=lambda pair: [pair.good]
)

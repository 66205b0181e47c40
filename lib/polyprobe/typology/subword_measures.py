"""Morphological complexity and freedom of order, over the subwords that a model really sees."""

from collections.abc import Iterable
from itertools import batched
from typing import NamedTuple

import numpy as np
import regex
from tokenizers import Tokenizer

BLOCK = 1000  # successors, for accessor variety
WINDOW = 2000  # tokens, for MATTR


class Subwords(NamedTuple):
    """A corpus as one array of token ids, and for each token three facts."""

    ids: np.ndarray
    starts_line: np.ndarray
    starts_word: np.ndarray
    is_letters: np.ndarray  # it holds no digit, punctuation or symbol


def read_subwords(tokenizer: Tokenizer, lines: Iterable[str]) -> Subwords:
    """For a tokenizer that starts each word with ▁, as ours do."""
    encoded = [
        np.array(line.ids, dtype=np.int64)
        for some in batched(lines, 5000)
        for line in tokenizer.encode_batch_fast(list(some), add_special_tokens=False)
        if len(line)
    ]
    ids = np.concatenate(encoded)
    starts_line = np.zeros(len(ids), bool)
    starts_line[np.cumsum([0, *map(len, encoded[:-1])])] = True
    types = [str(tokenizer.id_to_token(i)) for i in range(tokenizer.get_vocab_size())]
    starts_word = np.array([piece.startswith("▁") for piece in types])
    is_letters = np.array([bool(regex.fullmatch(r"▁?[\p{L}\p{M}]+", piece)) for piece in types])
    return Subwords(ids, starts_line, starts_word[ids], is_letters[ids])


def corpus_measures(corpus: Subwords) -> dict[str, float]:
    return accessor_measures(corpus) | {
        "mattr": mattr(corpus.ids),
        "fertility": fertility(corpus),
        "token_order": token_order_freedom(corpus),
    }


def accessor_measures(corpus: Subwords, block: int = BLOCK) -> dict[str, float]:
    """Accessor variety and efficiency η, averaged over types, and weighted by their frequency."""
    inside = ~corpus.starts_word[1:] & corpus.is_letters[1:] & corpus.is_letters[:-1]
    types, successors = corpus.ids[:-1][inside], corpus.ids[1:][inside]
    successor_types = len(np.unique(successors))
    order = np.argsort(types, kind="stable")  # by type, and in corpus order within a type
    rows = []
    for followers in np.split(successors[order], np.flatnonzero(np.diff(types[order])) + 1):
        if n := len(followers):
            blocks = [followers[start : start + block] for start in range(0, n, block)]
            variety = sum(len(np.unique(some)) * len(some) for some in blocks) / n
            p = np.unique(followers, return_counts=True)[1] / n
            most = np.log2(min(successor_types, n))
            rows.append((n, variety, -(p * np.log2(p)).sum() / most if most else np.nan))
    counts, varieties, efficiencies = np.array(rows).reshape(-1, 3).T
    result = {}
    for name, values in {"av": varieties, "eta": efficiencies}.items():
        defined = ~np.isnan(values)  # one successor has no efficiency: 0 bits out of 0
        for suffix, weights in {"": defined * 1, "_weighted": defined * counts}.items():
            mean = np.nansum(values * weights) / weights.sum() if weights.sum() else np.nan
            result[name + suffix] = float(mean)
    return result


def mattr(ids: np.ndarray, window: int = WINDOW) -> float:
    """The mean share of distinct types in a window that slides over the corpus."""
    window, place = min(window, len(ids)), np.arange(len(ids))
    order = np.argsort(ids, kind="stable")
    previous = np.full(len(ids), -1)
    repeats = ids[order[1:]] == ids[order[:-1]]
    previous[order[1:][repeats]] = order[:-1][repeats]
    # A token is new in each window that starts after its previous occurrence, and reaches it.
    first, last = np.maximum(previous + 1, place - window + 1), np.minimum(place, len(ids) - window)
    return float((last - first + 1).clip(min=0).sum() / (len(ids) - window + 1) / window)


def fertility(corpus: Subwords) -> float:
    """Subwords per word, over the words that hold a letter."""
    word = np.cumsum(corpus.starts_word)
    return float(np.bincount(word)[np.bincount(word, corpus.is_letters) > 0].mean())


def token_order_freedom(corpus: Subwords) -> float:
    """0 if two subwords in neighbouring words always come in one order, 1 if it is a coin toss.

    It is twice the chance that two meetings of the same two subwords differ in order. Unlike a
    plug-in entropy, that chance can be estimated without bias from as few as two meetings.
    """
    ids, size = corpus.ids, int(corpus.ids.max()) + 1
    word = np.cumsum(corpus.starts_word) + 2 * np.cumsum(corpus.starts_line)
    meetings = []
    left = np.flatnonzero(corpus.is_letters)
    for gap in range(1, 33):  # two words of up to 16 subwords each
        left = left[left + gap < len(ids)]
        left = left[word[left + gap] <= word[left] + 1]
        near = left[(word[left + gap] == word[left] + 1) & corpus.is_letters[left + gap]]
        a, b = ids[near], ids[near + gap]
        meetings.append(((np.minimum(a, b) * size + np.maximum(a, b)) * 2 + (a < b))[a != b])
    codes, counts = np.unique(np.concatenate(meetings), return_counts=True)
    pair = np.unique(codes // 2, return_inverse=True)[1]
    n, forward = np.bincount(pair, counts), np.bincount(pair, counts * (codes % 2))
    n, forward = n[n > 1], forward[n > 1]
    if not len(n):
        return np.nan
    return float(np.average(4 * forward * (n - forward) / (n * (n - 1)), weights=n))

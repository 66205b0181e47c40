"""Morphological complexity, mostly over the subwords that a model really sees."""

from collections.abc import Iterable
from itertools import batched
from typing import NamedTuple

import numpy as np
import regex
from tokenizers import Tokenizer

BLOCK = 1000  # successors, for accessor variety
WINDOW = 2000  # tokens, for MATTR
WORD = r"[\p{L}\p{M}\u200c\u200d]+"  # Persian and Indic words hold zero-width joiners


class Subwords(NamedTuple):
    """A corpus as one array of token ids, and for each token two facts."""

    ids: np.ndarray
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
    types = [str(tokenizer.id_to_token(i)) for i in range(tokenizer.get_vocab_size())]
    starts_word = np.array([piece.startswith("▁") for piece in types])
    is_letters = np.array([bool(regex.fullmatch(rf"▁?{WORD}", piece)) for piece in types])
    return Subwords(ids, starts_word[ids], is_letters[ids])


def corpus_measures(corpus: Subwords) -> dict[str, float]:
    return accessor_measures(corpus) | {"mattr": mattr(corpus.ids), "fertility": fertility(corpus)}


def accessor_measures(corpus: Subwords, block: int = BLOCK) -> dict[str, float]:
    """Accessor variety and efficiency η, averaged over types, and weighted by their frequency."""
    inside = ~corpus.starts_word[1:] & corpus.is_letters[1:] & corpus.is_letters[:-1]
    types = corpus.ids[:-1][inside]
    successors = corpus.ids[1:][inside]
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
    window = min(window, len(ids))
    place = np.arange(len(ids))
    order = np.argsort(ids, kind="stable")
    previous = np.full(len(ids), -1)
    repeats = ids[order[1:]] == ids[order[:-1]]
    previous[order[1:][repeats]] = order[:-1][repeats]
    # A token is new in each window that starts after its previous occurrence, and reaches it.
    first = np.maximum(previous + 1, place - window + 1)
    last = np.minimum(place, len(ids) - window)
    return float((last - first + 1).clip(min=0).sum() / (len(ids) - window + 1) / window)


def fertility(corpus: Subwords) -> float:
    """Subwords per word, over the words that hold a letter."""
    word = np.cumsum(corpus.starts_word)
    return float(np.bincount(word)[np.bincount(word, corpus.is_letters) > 0].mean())


def type_token_ratio(sentences: Iterable[str], most: int | None = None) -> float:
    """Distinct words over all words, in lower case. It falls as a text grows, so take `most`."""
    words = regex.findall(WORD, " ".join(sentences).lower())[:most]
    return len(set(words)) / max(len(words), 1)

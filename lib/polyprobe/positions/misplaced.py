"""A probe on the vectors of single words: is this word out of place?

Two neighbours are read once in their order and once swapped, so the words themselves give nothing
away, and a model without positions scores one half by construction.
"""

import random
from collections.abc import Callable, Sequence
from itertools import accumulate, batched
from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from polyprobe.corpora.conllu import Tree
from polyprobe.errors import Unavailable
from polyprobe.positions.probing import swappable
from polyprobe.positions.words import cut, word_vectors

type Reader = Callable[[list[list[str]]], torch.Tensor]  # sentences to: word, layer, dimension
type Swap = tuple[list[str], int]  # a sentence, and the place of the first of its two words


def swaps(trees: Sequence[Tree], most: int) -> list[Swap]:
    """Sentences of 6 to 30 words, each first intact and then swapped."""
    rng = random.Random(0)
    eligible = [tree for tree in trees if 5 < len(tree.words) <= 30 and swappable(tree)]
    if not eligible:
        raise Unavailable("The probe needs sentences of 6 to 30 words. Add some trees.")
    found = []
    for tree in rng.sample(eligible, min(most, len(eligible))):
        words, i = tree.words, rng.choice(swappable(tree))
        found += [(words, i), ([*words[:i], words[i + 1], words[i], *words[i + 2 :]], i)]
    return found


def reader(encoder: Any, tokenizer: Any) -> Reader:
    @torch.inference_mode()
    def read(sentences: list[list[str]]) -> torch.Tensor:
        batches = batched(cut(tokenizer, sentences), 32)
        return torch.cat([word_vectors(encoder, batch, all_layers=True).cpu() for batch in batches])

    return read


def probe(
    read: Reader | None, train: Sequence[Tree], test: Sequence[Tree], most: int
) -> list[dict[str, float]]:
    """Each layer's test accuracy. Without a reader, the probe sees the neighbours' spelling."""
    parts = swaps(train, most), swaps(test, most)
    x_train, x_test = (_vectors(read, part) if read else [_letters(part)] for part in parts)
    y_train, y_test = (np.tile([0, 0, 1, 1], len(part) // 2) for part in parts)
    rows = []
    for layer, (seen, unseen) in enumerate(zip(x_train, x_test, strict=True)):
        steps = [StandardScaler()] * bool(read) + [LogisticRegression(C=0.1, max_iter=2000)]
        # Rounded, or noise in the last bits would break the ties of a model without positions.
        leanings = make_pipeline(*steps).fit(seen, y_train).decision_function(unseen).round(3)
        accuracy = float(np.mean((leanings > 0) == y_test))
        rows.append({"layer": layer, "accuracy": accuracy, "sentences": len(y_test) // 4})
    return rows


def _vectors(read: Reader, part: list[Swap]) -> Any:
    starts = accumulate((len(words) for words, _ in part), initial=0)
    places = [start + i + j for start, (_, i) in zip(starts, part, strict=False) for j in (0, 1)]
    return read([words for words, _ in part])[places].transpose(0, 1).numpy()


def _letters(part: list[Swap]) -> Any:
    def joints(words: list[str], i: int) -> list[str]:
        neighbours = {"before": words[i - 1 : i + 1], "after": words[i : i + 2]}
        ends = [slice(None), slice(-2, None), slice(1)]
        return [
            f"{side} {one} {other} {left[one]} {right[other]}"
            for side, (left, right) in neighbours.items()
            for one in ends
            for other in ends
        ]

    rows = (joints(words, i + j) for words, i in part for j in (0, 1))
    return FeatureHasher(2**16, input_type="string").transform(rows)

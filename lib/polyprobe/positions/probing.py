"""Can a linear probe tell that two neighbours were swapped: in a sentence, or in a word?"""

import random
from collections.abc import Callable, Sequence
from itertools import accumulate, batched, pairwise
from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tokenizers import Tokenizer

from polyprobe.corpora.conllu import Tree
from polyprobe.errors import InputError, Unavailable
from polyprobe.positions.batches import by_length, cut, word_vectors

type Reader = Callable[[list[list[str]]], torch.Tensor]  # sentences to: word, layer, dimension
type Swap = tuple[list[str], int]  # a sentence, and the place of the first of its two words


def swappable(tree: Tree) -> list[int]:
    """Each i for which words i and i + 1 are inside the sentence, differ, and are real words."""
    return [
        i
        for i, j in pairwise(range(1, len(tree.words) - 1))
        if tree.words[i] != tree.words[j] and not {tree.tags[i], tree.tags[j]} & {"PUNCT", "NUM"}
    ]


def bigram_shift(trees: Sequence[Tree], seed: int = 0) -> list[tuple[str, bool]]:
    """Sentences of more than five words, exactly half of them with one swap."""
    rng = random.Random(seed)
    # Sentences that allow no swap are left out of both halves, or their words would give it away.
    eligible = [tree for tree in trees if len(tree.words) > 5 and swappable(tree)]
    rng.shuffle(eligible)
    examples = []
    for number, tree in enumerate(eligible[: len(eligible) // 2 * 2]):
        words = list(tree.words)
        shifted = number % 2 == 1
        if shifted:
            i = rng.choice(swappable(tree))
            words[i], words[i + 1] = words[i + 1], words[i]
        examples.append((" ".join(words), shifted))
    return examples


def probe(
    encoder: Any, tokenizer: Tokenizer, train: Sequence[Tree], test: Sequence[Tree]
) -> list[dict[str, float]]:
    """The test accuracy of a logistic regression on each layer's mean vector."""
    (x_train, y_train), (x_test, y_test) = (
        _features(encoder, tokenizer, bigram_shift(trees)) for trees in (train, test)
    )
    rows = []
    for layer in range(x_train.shape[1]):
        classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
        accuracy = classifier.fit(x_train[:, layer], y_train).score(x_test[:, layer], y_test)
        rows.append({"layer": layer, "accuracy": accuracy, "sentences": len(y_test)})
    return rows


def _features(
    encoder: Any, tokenizer: Tokenizer, examples: list[tuple[str, bool]]
) -> tuple[np.ndarray, np.ndarray]:
    if not examples:
        raise InputError("Bigram Shift needs sentences of more than five words. Add some trees.")
    pieces = cut(tokenizer, [[text] for text, _ in examples])
    batches = list(by_length(pieces, 32))
    with torch.inference_mode():
        means = [
            word_vectors(encoder, [pieces[i] for i in b], all_layers=True).cpu() for b in batches
        ]
    return torch.cat(means).numpy(), np.array([examples[i][1] for batch in batches for i in batch])


def swaps(trees: Sequence[Tree], most: int) -> list[Swap]:
    """Sentences of 6 to 30 words, each first intact and then swapped."""
    rng = random.Random(0)
    eligible = [tree for tree in trees if 5 < len(tree.words) <= 30 and swappable(tree)]
    if not eligible:
        raise Unavailable("The probe needs sentences of 6 to 30 words. Add some trees.")
    examples = []
    for tree in rng.sample(eligible, min(most, len(eligible))):
        words = tree.words
        i = rng.choice(swappable(tree))
        examples += [(words, i), ([*words[:i], words[i + 1], words[i], *words[i + 2 :]], i)]
    return examples


def reader(encoder: Any, tokenizer: Any) -> Reader:
    @torch.inference_mode()
    def read(sentences: list[list[str]]) -> torch.Tensor:
        batches = batched(cut(tokenizer, sentences), 32)
        return torch.cat([word_vectors(encoder, batch, all_layers=True).cpu() for batch in batches])

    return read


def probe_words(
    read: Reader | None, train: Sequence[Tree], test: Sequence[Tree], most: int
) -> list[dict[str, float]]:
    """Is this word out of place? Each layer's test accuracy.

    Two neighbours are read once in their order and once swapped, so a model without positions
    scores one half by construction. Without a reader, the probe sees the neighbours' spelling.
    """
    parts = swaps(train, most), swaps(test, most)
    x_train, x_test = (_vectors(read, part) if read else [_letters(part)] for part in parts)
    y_train, y_test = (np.tile([0, 0, 1, 1], len(part) // 2) for part in parts)
    rows = []
    for layer, (seen, unseen) in enumerate(zip(x_train, x_test, strict=True)):
        steps = [StandardScaler()] if read else []
        steps.append(LogisticRegression(C=0.1, max_iter=2000))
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

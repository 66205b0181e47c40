"""Bigram Shift: can a linear probe tell that two neighbouring words were swapped?"""

import random
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tokenizers import Tokenizer

from polyprobe.corpora.conllu import Tree
from polyprobe.errors import InputError
from polyprobe.positions.encoder import Encoder
from polyprobe.positions.words import by_length, cut, word_vectors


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
        words, shifted = list(tree.words), number % 2 == 1
        if shifted:
            i = rng.choice(swappable(tree))
            words[i], words[i + 1] = words[i + 1], words[i]
        examples.append((" ".join(words), shifted))
    return examples


def probe(
    encoder: Encoder, tokenizer: Tokenizer, train: Sequence[Tree], test: Sequence[Tree]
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
    encoder: Encoder, tokenizer: Tokenizer, examples: list[tuple[str, bool]]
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

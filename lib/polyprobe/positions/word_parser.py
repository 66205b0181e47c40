"""A small parser that sees words, as frozen vectors which know nothing of their context.

It learns all its syntax itself, so taking its positions away damages nothing, and it reads no
annotated feature.
"""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from polyprobe import pretrained
from polyprobe.corpora.conllu import Tree
from polyprobe.positions.batches import Pieces
from polyprobe.positions.finetuning import train_head
from polyprobe.positions.pretraining import new_model
from polyprobe.positions.settings import Architecture, Finetuning
from polyprobe.positions.subwords import SPECIAL
from polyprobe.positions.tag_parser import ROLES, subject_leanings
from polyprobe.typology.word_order import NOUNS, lemmas

LENGTHS = range(6, 23)  # in words. Every treebank is asked for equally many sentences of each
LEEWAY = 2  # words, where a length has run out
DEV = 20  # sentences
DROPOUT = 0.2

type Splits = Mapping[str, Sequence[Tree]]


def matched_splits(trees: Sequence[Tree], train: int, test: int) -> dict[str, list[Tree]]:
    """Sentences of the same lengths in any treebank, taken in the order given.

    The splits take turns, so a treebank that runs out has less of each, and no other lengths.
    """
    by_length = defaultdict(list)
    for tree in reversed(trees):
        by_length[len(tree.words)].append(tree)
    requests = []
    for name, size in {"train": train, "dev": DEV, "test": test}.items():
        lengths = islice(cycle(random.Random(0).sample(LENGTHS, len(LENGTHS))), size)
        requests += [(turn / size, name, length) for turn, length in enumerate(lengths)]
    splits: dict[str, list[Tree]] = {"train": [], "dev": [], "test": []}
    for _, name, wanted in sorted(requests):
        near = sorted(range(wanted - LEEWAY, wanted + LEEWAY + 1), key=lambda n: abs(n - wanted))
        length = next((length for length in near if by_length[length]), None)
        if length:
            splits[name].append(by_length[length].pop())
    return splits


def plain_splits(trees: Sequence[Tree], train: int, test: int) -> dict[str, list[Tree]]:
    rest = iter(trees)
    return {
        name: list(islice(rest, n))
        for name, n in {"test": test, "dev": DEV, "train": train}.items()
    }


class StaticVectors:
    """A pretrained model's table of embeddings, without the layers above it."""

    def __init__(self, model: pretrained.Name) -> None:
        self.tokenizer = pretrained.load_tokenizer(model)
        self.table = pretrained.load_model(model).get_input_embeddings().weight.detach()

    def __call__(self, words: list[str], seed: int | None = None) -> Tensor:
        """Each word's mean over its pieces, beside its last piece, which keeps a suffix apart.

        With a `seed` the pieces get random vectors: words are still spelt alike, and mean nothing.
        """
        options = {"add_special_tokens": False, "split_special_tokens": True}
        cuts = self.tokenizer([f" {word}" for word in words], **options)["input_ids"]
        cuts = [ids or [self.tokenizer.unk_token_id or 0] for ids in cuts]
        used = sorted({piece for ids in cuts for piece in ids})
        table = self.table[used]
        if seed is not None:
            table = torch.randn(table.shape, generator=torch.Generator().manual_seed(seed))
        rows = [table[np.searchsorted(used, ids)] for ids in cuts]
        vectors = torch.stack([torch.cat([pieces.mean(0), pieces[-1]]) for pieces in rows])
        return (vectors - vectors.mean(0)) / vectors.std(0).clamp(min=1e-6)


class FrozenWords(nn.Module):
    """Stands in for the encoder's embeddings. Only the step down to its width is learnt."""

    def __init__(self, vectors: Tensor, width: int) -> None:
        super().__init__()
        special = torch.randn(len(SPECIAL), vectors.shape[1])
        self.vectors = nn.Buffer(torch.cat([special, vectors]), persistent=False)
        self.narrow = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(vectors.shape[1], width))

    def forward(self, ids: Tensor) -> Tensor:
        return self.narrow(self.vectors[ids])


def train_parser(
    splits: Splits,
    static: StaticVectors,
    words: str,
    positions: str,
    width: int,
    epochs: int,
    seed: int,
    device: Any = "cpu",
) -> tuple[dict[str, Any], Any, list[Pieces]]:
    """The test results, the parser, and the test sentences as it reads them.

    `words` is "forms", "lemmas" or "random", and `positions` is "relative" or "none".
    """

    def spelt(tree: Tree) -> list[str]:
        # In lower case, or a capital would give the first word away.
        return lemmas(tree) if words == "lemmas" else [word.lower() for word in tree.words]

    types = sorted({word for trees in splits.values() for tree in trees for word in spelt(tree)})
    ids = {word: number for number, word in enumerate(types, len(SPECIAL))}

    def as_ids(tree: Tree) -> Pieces:
        return Pieces(np.array([ids[word] for word in spelt(tree)]), np.ones(len(tree.words), int))

    pieces = {name: list(map(as_ids, trees)) for name, trees in splits.items()}
    longest = LENGTHS[-1] + LEEWAY + 2  # with the start and the end
    size = Architecture(2, 4, width, max_length=longest, dropout=0, initial_sd=0.05)
    encoder: Any = new_model(size, positions, 1, seed, "local").encoder
    encoder.words = FrozenWords(static(types, seed if words == "random" else None), width)
    settings = Finetuning(epochs, 16, learning_rate=3e-3, warmup_steps=20, schedule="linear")
    result, parser = train_head(encoder.to(device), pieces, "ud", splits, settings, seed)
    return result, parser, pieces["test"]


def measures(
    result: dict[str, Any], parser: Any, pieces: list[Pieces], test: Sequence[Tree]
) -> dict[str, float]:
    """LAS and UAS; and `role`, the balanced accuracy of subject against object, given the head."""
    leanings = subject_leanings(parser, pieces, test)
    right = defaultdict(list)
    for number, tree in enumerate(test):
        for place, (tag, relation) in enumerate(zip(tree.tags, tree.relations, strict=True)):
            if tag in NOUNS and relation in ROLES:
                says_subject = bool(leanings[number][place] > 0)
                right[relation].append(says_subject == (relation == "nsubj"))
    has_both = len(right) == len(ROLES)
    role = np.mean([np.mean(answers) for answers in right.values()]) if has_both else np.nan
    return result["scores"] | {"role": float(role)}

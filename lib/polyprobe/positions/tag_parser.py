"""A small parser that sees parts of speech and features, but no words. It scores roles apart."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from polyprobe.corpora.conllu import Tree, universal
from polyprobe.positions.batches import Pieces, by_length
from polyprobe.positions.finetuning import train_head
from polyprobe.positions.pretraining import new_model
from polyprobe.positions.settings import Architecture, Finetuning
from polyprobe.positions.subwords import SPECIAL
from polyprobe.typology.word_order import NOUNS, shuffled

LONGEST = 40  # words
SIZE = Architecture(layers=2, heads=4, width=64, max_length=LONGEST + 2, dropout=0, initial_sd=0.1)
ROLES = ("nsubj", "obj")
LENGTHS = {1: "1", 2: "2", 3: "3–4", 5: "5–8", 9: "9+"}  # of arcs, by the shortest of each group


class Bundles(nn.Module):
    """Each id stands for a part of speech with some features, and gets the sum of their vectors."""

    def __init__(self, bundles: Sequence[Sequence[str]], seen: Sequence[str]) -> None:
        super().__init__()
        number = {part: i for i, part in enumerate(seen, 1)}  # 0, for the unseen, adds nothing
        rows = [torch.tensor([number.get(part, 0) for part in bundle]) for bundle in bundles]
        self.parts = nn.Buffer(pad_sequence(rows, batch_first=True))
        self.vectors = nn.EmbeddingBag(len(seen) + 1, SIZE.width, mode="sum", padding_idx=0)
        nn.init.normal_(self.vectors.weight, std=SIZE.initial_sd)

    def forward(self, ids: Tensor) -> Tensor:
        return self.vectors(self.parts[ids.flatten()]).unflatten(0, ids.shape)


def train_and_parse(
    splits: Mapping[str, Sequence[Tree]],
    order: str,
    features: bool,
    epochs: int,
    device: Any = "cpu",
) -> pd.DataFrame:
    """Train under one condition. A row for each test word: was its arc right, and its role?

    `order` is intact, shuffled (the test sentences twice), or none: intact, but with no positions.
    """
    rng = random.Random(0)
    test = list(splits["test"]) * (2 if order == "shuffled" else 1)
    orders = {}
    for name, trees in {**splits, "test": test}.items():
        intact = (range(len(tree.words)) for tree in trees)
        orders[name] = [
            (t, rng.sample(p, len(p)) if order == "shuffled" else p)
            for t, p in zip(trees, intact, strict=True)
        ]
    shown = {name: [shuffled(*pair) for pair in pairs] for name, pairs in orders.items()}

    def bundles(tree: Tree) -> list[tuple[str, ...]]:
        given = tree.features if features and tree.features else ["_"] * len(tree.tags)
        return [(tag, *f.split("|") * (f != "_")) for tag, f in zip(tree.tags, given, strict=True)]

    ids: dict[tuple[str, ...], int] = {(token,): i for i, token in enumerate(SPECIAL)}
    pieces = {
        name: [
            Pieces(
                np.array([ids.setdefault(b, len(ids)) for b in bundles(t)]),
                np.ones(len(t.tags), int),
            )
            for t in trees
        ]
        for name, trees in shown.items()
    }
    seen = {part for tree in shown["train"] for bundle in bundles(tree) for part in bundle}
    encoder: Any = new_model(SIZE, "none" if order == "none" else "relative", 1, 0, "local").encoder
    encoder.words = Bundles(list(ids), [*SPECIAL, *sorted(seen)])
    settings = Finetuning(epochs, 16, learning_rate=5e-3, warmup_steps=20, schedule="linear")
    result, parser = train_head(encoder.to(device), pieces, "ud", shown, settings, seed=0)

    rows = []
    leanings = subject_leanings(parser, pieces["test"], shown["test"])
    for number, ((tree, places), gold) in enumerate(
        zip(orders["test"], shown["test"], strict=True)
    ):
        for i, (head, label) in enumerate(zip(*result["predictions"][number], strict=True)):
            relation = universal(gold.relations[i])
            old = places[i]
            right = (head, label) == (gold.heads[i], relation)
            has_role = gold.relations[i] in ROLES and gold.tags[i] in NOUNS
            role = float((leanings[number][i] > 0) == (relation == "nsubj")) if has_role else np.nan
            length = abs(tree.heads[old] - old - 1) if tree.heads[old] else 0
            rows.append((number % len(splits["test"]), relation, length, right, role))
    return pd.DataFrame(rows, columns=["sentence", "relation", "length", "right", "role"])


@torch.no_grad()
def subject_leanings(parser: Any, pieces: Sequence[Pieces], gold: Sequence[Tree]) -> dict[int, Any]:
    """Given each word's true head: its score as a subject, minus that as an object."""
    by_sentence: dict[int, Any] = {}
    signs = torch.tensor([(label == "nsubj") - (label == "obj") for label in parser.labels])
    for chosen in by_length(pieces, 32):
        _, dependent, head, real = parser([pieces[i] for i in chosen])
        heads = torch.tensor([h for i in chosen for h in gold[i].heads], device=real.device)
        leanings = parser.relations(dependent, head, real, heads).cpu() @ signs.float()
        by_sentence |= zip(
            chosen, leanings.split([len(gold[i].heads) for i in chosen]), strict=True
        )
    return by_sentence


def summary(words: pd.DataFrame) -> dict[str, Any]:
    """LAS and the balanced accuracy of roles, with bootstrap intervals over sentences; and LAS by
    relation and by the arc's length in the intact sentence."""
    count = words["sentence"].max() + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), 1000)
    weights = np.vstack([np.ones(count), draws])

    def resampled(rows: pd.DataFrame, column: str) -> np.ndarray:
        right, total = (
            weights @ np.bincount(rows["sentence"], w, count) for w in (rows[column], None)
        )
        return right / np.where(total, total, np.nan)

    nouns = words.dropna()
    measures = {
        "role": np.mean([resampled(nouns[nouns["relation"] == r], "role") for r in ROLES], axis=0),
        "las": resampled(words, "right"),
    }
    lengths = pd.cut(
        words["length"], [*LENGTHS, np.inf], right=False, labels=list(LENGTHS.values())
    )
    return {
        "measures": [
            {"measure": name, "items": len(nouns if name == "role" else words), "value": values[0]}
            | dict(
                zip(("low", "high"), pd.Series(values[1:]).quantile([0.025, 0.975]), strict=True)
            )
            for name, values in measures.items()
        ],
        "arcs": [
            {"by": by, "group": group, "arcs": len(rows), "value": rows.mean()}
            for by, groups in {"relation": words["relation"], "length": lengths}.items()
            for group, rows in words["right"].groupby(groups, observed=True)
        ],
    }

"""What a treebank shows of word order and case: Futrell et al.'s entropies, and its clauses."""

import os
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import xlogy

from polyprobe.corpora.conllu import Tree, read_conllu
from polyprobe.errors import InputError

type Event = tuple[Hashable, Hashable]  # a context, and the order seen in it
NOUNS = ("NOUN", "PROPN")


class WordOrder(NamedTuple):
    """Head direction, relation order and subject-object order. NaN where nothing was observed."""

    hde: float
    roe: float
    so_roe: float


def word_order(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    sentences: int | None = None,
    encoding: str | None = None,
) -> WordOrder:
    """The entropies of CoNLL-U files, taken together.

    ROE grows with the corpus, so to compare treebanks give `sentences`: a seeded sample's size.
    """
    files = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not files:
        raise InputError("word_order needs at least one CoNLL-U file.")
    trees = [tree for file in files for tree in read_conllu(Path(file).expanduser(), encoding)]
    if sentences is not None:
        if not 0 < sentences <= len(trees):
            raise InputError(f"Cannot sample {sentences} sentences. Choose 1 to {len(trees)}.")
        trees = [trees[i] for i in np.random.default_rng(0).permutation(len(trees))[:sentences]]
    return entropies(trees)


def entropies(trees: Sequence[Tree]) -> WordOrder:
    return WordOrder(*(_Counts(trees, events).entropy() for events in MEASURES.values()))


def word_order_intervals(trees: Sequence[Tree], resamples: int, sample: int) -> pd.DataFrame:
    """Each entropy with a 95% interval over sentences, and its mean over samples of equal size."""
    rng = np.random.default_rng(0)
    rows = []
    for measure, events in MEASURES.items():
        counts = _Counts(trees, events)
        n = len(trees)
        value = counts.entropy()
        draws = [
            counts.entropy(np.bincount(rng.integers(n, size=n), minlength=n))
            for _ in range(resamples)
        ]
        # Repeated sentences lower a plug-in entropy, so only the resamples' spread is used.
        spread = pd.Series(draws) - pd.Series(draws).mean()
        low, high = value + spread.quantile([0.025, 0.975])
        equal = pd.Series([counts.entropy(rng.permutation(n) < sample) for _ in range(20)]).mean()
        rows.append((measure, value, max(low, 0), high, equal))
    return pd.DataFrame(rows, columns=["measure", "value", "low", "high", "equal_sample"])


def _dependents(tree: Tree) -> dict[int, list[int]]:
    """Each head's dependents from left to right, counted from 0, without punctuation."""
    dependents = defaultdict(list)
    for i, (head, relation) in enumerate(zip(tree.heads, tree.relations, strict=True)):
        if head and relation != "punct" and "PUNCT" not in (tree.tags[i], tree.tags[head - 1]):
            dependents[head - 1].append(i)
    return dependents


def head_directions(tree: Tree) -> Iterator[Event]:
    for head, dependents in _dependents(tree).items():
        for i in dependents:
            yield (tree.relations[i], tree.tags[head], tree.tags[i]), i < head


def relation_orders(tree: Tree) -> Iterator[Event]:
    dependents = _dependents(tree)
    for head, tag in enumerate(tree.tags):
        if tag != "PUNCT":
            members = sorted([head, *dependents[head]])
            order = tuple(("" if i == head else tree.relations[i], tree.tags[i]) for i in members)
            yield tuple(sorted(order)), order


def subject_object_orders(tree: Tree) -> Iterator[Event]:
    for dependents in _dependents(tree).values():
        nouns = [tree.relations[i] for i in dependents if tree.tags[i] == "NOUN"]
        if nouns.count("nsubj") == nouns.count("obj") == 1:
            yield None, nouns.index("nsubj") < nouns.index("obj")


MEASURES = {"hde": head_directions, "roe": relation_orders, "so_roe": subject_object_orders}


class _Counts:
    """Events as numbers, so that weighing the sentences anew costs only two counts."""

    def __init__(self, trees: Sequence[Tree], events: Callable[[Tree], Iterator[Event]]) -> None:
        contexts: dict[Hashable, int] = {}
        orders: dict[Event, int] = {}
        rows = [
            (
                number,
                contexts.setdefault(event[0], len(contexts)),
                orders.setdefault(event, len(orders)),
            )
            for number, tree in enumerate(trees)
            for event in events(tree)
        ]
        self.sentence, self.context, self.order = np.array(rows, dtype=int).reshape(-1, 3).T

    def entropy(self, weights: np.ndarray | None = None) -> float:
        """H(order | context) = H(order, context) - H(context)."""
        each = None if weights is None else weights[self.sentence]
        contexts = np.bincount(self.context, each)
        orders = np.bincount(self.order, each)
        if not orders.sum():
            return np.nan
        nats = xlogy(contexts, contexts).sum() - xlogy(orders, orders).sum()
        return max(0.0, float(nats / orders.sum() / np.log(2)))


class Clause(NamedTuple):
    tree: Tree
    subject: int  # places in the sentence, from 0
    object: int


def transitive_clauses(trees: Iterable[Tree]) -> Iterator[Clause]:
    """Verbs with exactly one subject and one object, both of them nouns or names."""
    for tree in trees:
        roles = defaultdict(list)
        for place, (head, relation) in enumerate(zip(tree.heads, tree.relations, strict=True)):
            roles[head - 1, relation].append(place)
        for verb, tag in enumerate(tree.tags):
            subjects = roles[verb, "nsubj"]
            objects = roles[verb, "obj"]
            nouns = [place for place in subjects + objects if tree.tags[place] in NOUNS]
            if tag == "VERB" and len(subjects) == len(objects) == 1 and len(nouns) == 2:
                yield Clause(tree, *nouns)


def sample_clauses(trees: Iterable[Tree], most: int, longest: int = 30) -> list[Clause]:
    """One from each distinct sentence, so that folds of clauses are folds of sentences."""
    by_words: dict[tuple[str, ...], Clause] = {}
    for clause in transitive_clauses(tree for tree in trees if len(tree.words) <= longest):
        words = lemmas(clause.tree)
        if words[clause.subject] != words[clause.object]:  # or only order could tell them apart
            by_words.setdefault(tuple(word.lower() for word in clause.tree.words), clause)
    return random.Random(0).sample(list(by_words.values()), min(most, len(by_words)))


def lemmas(tree: Tree) -> list[str]:
    """In lower case, without the marks of compounds, or the suffixes that Korean adds with +."""
    given = zip(tree.words, tree.lemmas or tree.words, strict=True)
    plain = (word if lemma == "_" else lemma for word, lemma in given)
    return [re.sub(r"(?<=.)(\+.+|[_=#](?=.))", "", lemma).lower() for lemma in plain]


def case_marking(trees: Iterable[Tree]) -> float:
    """The total variation between subjects' and objects' Case: 0 if alike, 1 if disjoint.

    A treebank that gives no noun or verb any feature cannot say, and has no value.
    """
    trees = list(trees)
    balance = Counter[str]()
    tagged = (pair for tree in trees for pair in zip(tree.tags, tree.features or (), strict=False))
    if not any(tag in ("NOUN", "VERB") and features.strip("_") for tag, features in tagged):
        return np.nan
    clauses = list(transitive_clauses(trees))
    for tree, *nouns in clauses:
        for place, side in zip(nouns, (1, -1), strict=True):
            case = re.search(r"\bCase=([^|]+)", tree.features[place] if tree.features else "")
            balance[case[1] if case else ""] += side
    return sum(map(abs, balance.values())) / (2 * len(clauses)) if clauses else np.nan


def shuffled(tree: Tree, order: Sequence[int]) -> Tree:
    """The same tree, with its words in this order of their old places."""
    moved = {0: 0} | {old + 1: new for new, old in enumerate(order, 1)}
    columns = ([column[i] for i in order] if column else column for column in tree[:6])
    new = Tree(*columns)  # type: ignore[arg-type]
    return new._replace(heads=[moved[head] for head in new.heads])

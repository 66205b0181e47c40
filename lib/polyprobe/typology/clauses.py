"""Transitive clauses: who did what to whom, and how a language marks it."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from polyprobe.corpora.conllu import Tree

NOUNS = ("NOUN", "PROPN")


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
            subjects, objects = roles[verb, "nsubj"], roles[verb, "obj"]
            nouns = [place for place in subjects + objects if tree.tags[place] in NOUNS]
            if tag == "VERB" and len(subjects) == len(objects) == 1 and len(nouns) == 2:
                yield Clause(tree, *nouns)


def sample_clauses(trees: Iterable[Tree], most: int, longest: int = 30) -> list[Clause]:
    """One from each distinct sentence, so that folds of clauses are folds of sentences."""
    found: dict[tuple[str, ...], Clause] = {}
    for clause in transitive_clauses(tree for tree in trees if len(tree.words) <= longest):
        words = lemmas(clause.tree)
        if words[clause.subject] != words[clause.object]:  # or only order could tell them apart
            found.setdefault(tuple(word.lower() for word in clause.tree.words), clause)
    return random.Random(0).sample(list(found.values()), min(most, len(found)))


def lemmas(tree: Tree) -> list[str]:
    """In lower case, without the marks of compounds, or the suffixes that Korean adds with +."""
    given = zip(tree.words, tree.lemmas or tree.words, strict=True)
    plain = (word if lemma == "_" else lemma for word, lemma in given)
    return [re.sub(r"(?<=.)(\+.+|[_=#](?=.))", "", lemma).lower() for lemma in plain]


def case_marking(trees: Iterable[Tree]) -> float:
    """The total variation between subjects' and objects' Case: 0 if alike, 1 if disjoint."""
    balance: Counter[str] = Counter()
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

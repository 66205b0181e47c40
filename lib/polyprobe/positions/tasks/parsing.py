"""Dependency parsing."""

from collections import Counter
from collections.abc import Sequence

from polyprobe.corpora.conllu import Tree, read_conllu
from polyprobe.positions.heads import Parser
from polyprobe.positions.metrics import attachment_scores, universal
from polyprobe.positions.tasks.task import Task


def neighbour_baseline(train: Sequence[Tree], test: Sequence[Tree]) -> dict[str, float]:
    """Give every word the commonest arc to a neighbour: one side, one relation."""
    arcs = Counter(
        (head - i, universal(relation))
        for tree in train
        for i, (head, relation) in enumerate(zip(tree.heads, tree.relations, strict=True), 1)
        if head and abs(head - i) == 1
    )
    side, relation = max(arcs, key=arcs.__getitem__, default=(1, "dep"))
    parses = []
    for tree in test:
        heads = [(i + side) % (len(tree.words) + 1) for i in range(1, len(tree.words) + 1)]
        parses.append((heads, [relation if head else "root" for head in heads]))
    return attachment_scores(test, parses)


TASK = Task(
    "Parsing (LAS)",
    read_conllu,
    "las",
    Parser,
    attachment_scores,
    {"neighbour": neighbour_baseline},
)

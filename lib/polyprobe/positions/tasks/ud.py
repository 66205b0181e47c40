"""Dependency parsing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from polyprobe.corpora.conllu import Parse, Tree, read_conllu, universal
from polyprobe.positions.heads import Parser
from polyprobe.positions.tasks.task import FOR_ENCODERS, Task


def attachment_scores(gold: Sequence[Tree], predicted: Sequence[Parse]) -> dict[str, float]:
    """Over every word, punctuation included."""
    words = attached = labelled = 0
    for tree, parse in zip(gold, predicted, strict=True):
        for head, relation, guess, label in zip(tree.heads, tree.relations, *parse, strict=True):
            words += 1
            attached += head == guess
            labelled += head == guess and universal(relation) == universal(label)
    return {"las": labelled / words, "uas": attached / words}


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


def lookup_baseline(train: Sequence[Tree], test: Sequence[Tree]) -> dict[str, float]:
    """Give every word the commonest arc of that word in training, or else of its last letters."""

    def clues(word: str) -> list[str]:
        return [f" {word.lower()}", word[-3:], word[-2:], ""]

    counts = Counter(
        (clue, (head and head - i, universal(relation)))
        for tree in train
        for i, (word, head, relation) in enumerate(
            zip(tree.words, tree.heads, tree.relations, strict=True), 1
        )
        for clue in clues(word)
    )
    commonest = {clue: arc for (clue, arc), _ in reversed(counts.most_common())}
    parses = []
    for tree in test:
        arcs = [next(filter(None, map(commonest.get, clues(word)))) for word in tree.words]
        parses.append(
            ([far and i + far for i, (far, _) in enumerate(arcs, 1)], [r for _, r in arcs])
        )
    return attachment_scores(test, parses)


TASK = Task(
    "Parsing (LAS)",
    read_conllu,
    "las",
    Parser,
    attachment_scores,
    {"neighbour": neighbour_baseline, "word lookup": lookup_baseline},
    items=lambda tree: len(tree.words),
    encoder_settings=replace(FOR_ENCODERS, epochs=4, batch_size=8, learning_rate=2e-4),
)

"""Scores from 0 to 1, and what a model that has learnt nothing would get."""

from collections import Counter
from collections.abc import Sequence

from polyprobe.corpora.conllu import Tree
from polyprobe.corpora.tasks import Labelled, Tagged

type Parse = tuple[list[int], list[str]]  # heads and relations


def universal(relation: str) -> str:
    """`nmod:poss` is `nmod` to the official UD scorer."""
    return relation.partition(":")[0]


def attachment_scores(gold: Sequence[Tree], predicted: Sequence[Parse]) -> dict[str, float]:
    """Over every word, punctuation included."""
    words = attached = labelled = 0
    for tree, parse in zip(gold, predicted, strict=True):
        for head, relation, guess, label in zip(tree.heads, tree.relations, *parse, strict=True):
            words += 1
            attached += head == guess
            labelled += head == guess and universal(relation) == universal(label)
    return {"las": labelled / words, "uas": attached / words}


def spans(tags: Sequence[str]) -> set[tuple[int, int, str]]:
    """Entities as (start, end, type). As in CoNLL, an I- tag that continues nothing starts one."""
    found, start, kind = set(), 0, ""
    for i, tag in enumerate([*tags, "O"]):
        if not (kind and tag == f"I-{kind}"):
            if kind:
                found.add((start, i, kind))
            start, kind = i, tag[2:]
    return found


def span_scores(gold: Sequence[Tagged], predicted: Sequence[list[str]]) -> dict[str, float]:
    pairs = [(spans(s.tags), spans(tags)) for s, tags in zip(gold, predicted, strict=True)]
    correct = sum(len(true & guessed) for true, guessed in pairs)
    total = sum(len(true) + len(guessed) for true, guessed in pairs)
    return {"f1": 2 * correct / total if total else 0.0}


def topic_scores(gold: Sequence[Labelled], predicted: Sequence[str]) -> dict[str, float]:
    true = [example.label for example in gold]
    hits = Counter(label for label, guess in zip(true, predicted, strict=True) if label == guess)
    totals = Counter([*true, *predicted])
    macro_f1 = sum(2 * hits[label] / total for label, total in totals.items()) / len(totals)
    return {"accuracy": hits.total() / len(true), "macro_f1": macro_f1}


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


def lookup_baseline(train: Sequence[Tagged], test: Sequence[Tagged]) -> dict[str, float]:
    """Give every word its commonest tag in training. (The majority tag, O, would score 0.)"""
    counts = Counter(pair for sentence in train for pair in zip(*sentence, strict=True))
    commonest = {word: tag for (word, tag), _ in reversed(counts.most_common())}
    return span_scores(test, [[commonest.get(word, "O") for word in s.words] for s in test])


def majority_baseline(train: Sequence[Labelled], test: Sequence[Labelled]) -> dict[str, float]:
    ((majority, _),) = Counter(example.label for example in train).most_common(1)
    return topic_scores(test, [majority] * len(test))

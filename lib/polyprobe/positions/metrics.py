"""Scores from 0 to 1."""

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
    from sklearn.metrics import accuracy_score, f1_score  # training needs torch alone

    true = [example.label for example in gold]
    macro_f1 = f1_score(true, predicted, average="macro")
    return {"accuracy": accuracy_score(true, predicted), "macro_f1": float(macro_f1)}

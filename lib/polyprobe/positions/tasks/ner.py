"""Named entities."""

from collections import Counter
from collections.abc import Sequence

from polyprobe.corpora.tasks import Tagged, read_entities
from polyprobe.positions.heads import Tagger
from polyprobe.positions.tasks.task import Task


def spans(tags: Sequence[str]) -> set[tuple[int, int, str]]:
    """Entities as (start, end, type). As in CoNLL, an I- tag that continues nothing starts one."""
    entities = set()
    start = 0
    kind = ""
    for i, tag in enumerate([*tags, "O"]):
        if not (kind and tag == f"I-{kind}"):
            if kind:
                entities.add((start, i, kind))
            start = i
            kind = tag[2:]
    return entities


def span_scores(gold: Sequence[Tagged], predicted: Sequence[list[str]]) -> dict[str, float]:
    pairs = [(spans(s.tags), spans(tags)) for s, tags in zip(gold, predicted, strict=True)]
    correct = sum(len(true & guessed) for true, guessed in pairs)
    total = sum(len(true) + len(guessed) for true, guessed in pairs)
    return {"f1": 2 * correct / total if total else 0.0}


def lookup_baseline(train: Sequence[Tagged], test: Sequence[Tagged]) -> dict[str, float]:
    """Give every word its commonest tag in training. (The majority tag, O, would score 0.)"""
    counts = Counter(pair for sentence in train for pair in zip(*sentence, strict=True))
    commonest = {word: tag for (word, tag), _ in reversed(counts.most_common())}
    return span_scores(test, [[commonest.get(word, "O") for word in s.words] for s in test])


TASK = Task(
    "Entities (F1)",
    read_entities,
    "f1",
    Tagger,
    span_scores,
    {"word lookup": lookup_baseline},
    items=lambda sentence: len(spans(sentence.tags)),
    classes=lambda sentence: [tag[2:] for tag in sentence.tags if tag != "O"],
)

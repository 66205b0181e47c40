"""Named entities."""

from collections import Counter
from collections.abc import Sequence

from polyprobe.corpora.tasks import Tagged, read_entities
from polyprobe.positions.heads import Tagger
from polyprobe.positions.metrics import span_scores, spans
from polyprobe.positions.tasks.task import Task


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

"""The topic of a sentence."""

from collections import Counter
from collections.abc import Sequence

from polyprobe.corpora.tasks import Labelled, read_topics
from polyprobe.positions.heads import Classifier
from polyprobe.positions.metrics import topic_scores
from polyprobe.positions.tasks.task import Task


def majority_baseline(train: Sequence[Labelled], test: Sequence[Labelled]) -> dict[str, float]:
    ((majority, _),) = Counter(example.label for example in train).most_common(1)
    return topic_scores(test, [majority] * len(test))


TASK = Task(
    "Topics (accuracy)",
    read_topics,
    "accuracy",
    Classifier,
    topic_scores,
    {"majority": majority_baseline},
    words=lambda example: [example.text],
    classes=lambda example: [example.label],
)

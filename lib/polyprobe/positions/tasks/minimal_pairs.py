"""Minimal pairs, which a pretrained model is asked about as it is."""

from polyprobe.corpora.pairs import read_minimal_pairs
from polyprobe.positions.tasks.task import Task

TASK = Task(
    "Minimal pairs (accuracy)", read_minimal_pairs, "accuracy", words=lambda pair: [pair.good]
)

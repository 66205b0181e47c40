"""The tasks, by the name that profiles and tables give them. docs/code.md shows how to add one."""

from polyprobe.positions.tasks import entities, pairs, parsing, topics

TASKS = {
    "ud": parsing.TASK,
    "ner": entities.TASK,
    "topic": topics.TASK,
    "minimal_pairs": pairs.TASK,
}
FINETUNED = {name: task for name, task in TASKS.items() if task.head}

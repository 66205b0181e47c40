"""The tasks. Each has a file here, under the name that profiles and tables give it."""

from importlib import import_module

from polyprobe.positions.tasks.task import Task

NAMES = ("ud", "ner", "topic", "minimal_pairs")
TASKS: dict[str, Task] = {name: import_module(f"{__name__}.{name}").TASK for name in NAMES}
FINETUNED = {name: task for name, task in TASKS.items() if task.head}

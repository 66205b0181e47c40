"""A task's train, dev and test examples, as a profile names and limits them."""

import random
from collections.abc import Callable, Mapping
from typing import Any

from polyprobe import sources
from polyprobe.corpora.conllu import read_conllu
from polyprobe.corpora.tasks import read_entities, read_minimal_pairs, read_topics
from polyprobe.errors import InputError
from polyprobe.positions.settings import Finetuning
from polyprobe.running.units import Input

READERS: dict[str, Callable[..., list[Any]]] = {
    "ud": read_conllu,
    "ner": read_entities,
    "topic": read_topics,
    "minimal_pairs": read_minimal_pairs,
}


def read_task(task: str, file: Input) -> list[Any]:
    paths = sources.locate(file.reference)
    return [example for path in paths for example in READERS[task](path, file.encoding)]


def read_splits(
    task: str, files: Mapping[str, Input], limits: Finetuning | None = None
) -> dict[str, list[Any]]:
    splits = {name: read_task(task, file) for name, file in files.items()}
    if "dev" not in splits:
        shuffled = random.Random(0).sample(splits["train"], len(splits["train"]))
        if len(shuffled) < 10:
            raise InputError(
                f"{files['train'].reference}: {len(shuffled)} examples are too few to set a tenth "
                "aside for choosing the epoch. Add more, or name a `dev:` file."
            )
        splits["dev"], splits["train"] = (
            shuffled[: len(shuffled) // 10],
            shuffled[len(shuffled) // 10 :],
        )
    return {
        name: sample(splits[name], getattr(limits, f"max_{name}", None))
        for name in ("train", "dev", "test")
    }


def sample[T](examples: list[T], limit: int | None) -> list[T]:
    """The same examples for every encoding and seed."""
    if limit is None or len(examples) <= limit:
        return examples
    return random.Random(0).sample(examples, limit)

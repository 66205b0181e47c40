"""Fine-tune a pretrained encoder on a task, choose the epoch on dev data, and test once."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from polyprobe.devices import mixed_precision
from polyprobe.positions.batches import Batches, Pieces, by_length, cut, within_budget
from polyprobe.positions.settings import Finetuning
from polyprobe.positions.tasks import TASKS
from polyprobe.positions.training import Checkpoint, Trainer


def cut_splits(
    tokenizer: Tokenizer, task_name: str, splits: Mapping[str, Sequence[Any]]
) -> dict[str, list[Pieces]]:
    words = TASKS[task_name].words
    return {name: cut(tokenizer, list(map(words, split))) for name, split in splits.items()}


def finetune(
    encoder: Any,
    tokenizer: Tokenizer,
    task_name: str,
    splits: Mapping[str, Sequence[Any]],
    settings: Finetuning,
    seed: int,
    checkpoint: Checkpoint | None = None,
    piece_tokens: int | None = None,
) -> dict[str, Any]:
    """The test scores and predictions, the plainest baseline's, and the dev score by step."""
    pieces = cut_splits(tokenizer, task_name, splits)
    how = (settings, seed, checkpoint, piece_tokens)
    return train_head(encoder, pieces, task_name, splits, *how)[0]


def train_head(
    encoder: Any,
    pieces: Mapping[str, Sequence[Pieces]],
    task_name: str,
    splits: Mapping[str, Sequence[Any]],
    settings: Finetuning,
    seed: int,
    checkpoint: Checkpoint | None = None,
    piece_tokens: int | None = None,
) -> tuple[dict[str, Any], Any]:
    """The same, for sentences that are already cut; and the trained model."""
    task = TASKS[task_name]
    train = splits["train"]
    device = encoder.device
    torch.manual_seed(seed)
    model = task.head(encoder, train).to(device)
    lengths = np.array([len(sentence.ids) for sentence in pieces["train"]])
    batches = Batches(len(train), lengths.__getitem__, settings.batch_size, seed)
    # As in pretraining, the expected count weighs the words of long and short sentences alike.
    expected = batches.size * float(np.mean([len(s.counts) for s in pieces["train"]]))
    precision = mixed_precision(device, settings.precision, encoder.config.hidden_size)

    def losses(batch: np.ndarray) -> Iterator[Tensor]:
        for chosen in (batch[some] for some in within_budget(lengths[batch], piece_tokens)):
            with precision:
                loss = model.loss([pieces["train"][i] for i in chosen], [train[i] for i in chosen])
            yield loss / expected

    def predict(split: str) -> list[Any]:
        predictions: dict[int, Any] = {}
        for chosen in by_length(pieces[split], settings.batch_size):
            with torch.no_grad(), precision:
                guesses = model.predict([pieces[split][i] for i in chosen])
            predictions.update(zip(chosen, guesses, strict=True))
        return [predictions[i] for i in range(len(predictions))]

    def dev_score() -> float:
        return task.score(splits["dev"], predict("dev"))[task.metric]

    epoch = math.ceil(len(train) / batches.size)
    trainer = Trainer(model, settings)
    trainer.try_worst_case(lambda: next(losses(batches.worst())), piece_tokens)
    steps = settings.epochs * epoch
    trainer.fit(steps, lambda n: losses(batches[n]), dev_score, epoch, checkpoint, keep_best=True)
    predictions = predict("test")
    return {
        "scores": task.score(splits["test"], predictions),
        "baseline": next(iter(task.baselines.values()))(train, splits["test"]),
        "dev": trainer.history,
        "predictions": predictions,
    }, model

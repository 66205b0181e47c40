"""Fine-tune a pretrained encoder on a task, choose the epoch on dev data, and test once."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from polyprobe.devices import mixed_precision
from polyprobe.positions import metrics
from polyprobe.positions.batches import Batches
from polyprobe.positions.encoder import Encoder
from polyprobe.positions.heads import Classifier, Parser, Tagger
from polyprobe.positions.settings import Finetuning
from polyprobe.positions.training import Checkpoint, Trainer
from polyprobe.positions.words import by_length, cut


class Task(NamedTuple):
    head: Callable[..., Any]
    words: Callable[[Any], Sequence[str]]
    score: Callable[..., dict[str, float]]
    metric: str  # the one that chooses the epoch
    baseline: Callable[..., dict[str, float]]


TASKS = {
    "ud": Task(
        Parser, lambda s: s.words, metrics.attachment_scores, "las", metrics.neighbour_baseline
    ),
    "ner": Task(Tagger, lambda s: s.words, metrics.span_scores, "f1", metrics.lookup_baseline),
    "topic": Task(
        Classifier, lambda s: [s.text], metrics.topic_scores, "accuracy", metrics.majority_baseline
    ),
}


def zero_positions(encoder: Encoder) -> None:
    """Ghosh et al.'s ablation. Frozen, or fine-tuning would learn the positions again."""
    encoder.positions.weight.requires_grad_(False).zero_()


def finetune(
    encoder: Encoder,
    tokenizer: Tokenizer,
    task_name: str,
    splits: Mapping[str, Sequence[Any]],
    settings: Finetuning,
    seed: int,
    checkpoint: Checkpoint | None = None,
) -> dict[str, Any]:
    """The test scores and predictions, the baseline's scores, and the dev score by step."""
    task, train, device = TASKS[task_name], splits["train"], encoder.device
    torch.manual_seed(seed)
    model = task.head(encoder, train).to(device)
    pieces = {name: cut(tokenizer, list(map(task.words, split))) for name, split in splits.items()}
    lengths = np.array([len(sentence.ids) for sentence in pieces["train"]])
    batches = Batches(len(train), lengths.__getitem__, settings.batch_size, seed)
    # As in pretraining, the expected count weighs the words of long and short sentences alike.
    expected = batches.size * float(np.mean([len(s.counts) for s in pieces["train"]]))
    precision = mixed_precision(device, settings.precision, encoder.config.hidden_size)

    def losses(step: int) -> Iterator[Tensor]:
        chosen = batches[step]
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
    trainer.fit(settings.epochs * epoch, losses, dev_score, epoch, checkpoint, keep_best=True)
    predictions = predict("test")
    return {
        "scores": task.score(splits["test"], predictions),
        "baseline": task.baseline(train, splits["test"]),
        "dev": trainer.history,
        "predictions": predictions,
    }

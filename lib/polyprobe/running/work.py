"""What each kind of unit does. Each function reads earlier units' folders and fills its own."""

from itertools import chain
from pathlib import Path
from typing import Any

from polyprobe import pretrained
from polyprobe.corpora.text import split_corpus, stream_lines
from polyprobe.devices import choose_device
from polyprobe.disambiguation import measurement
from polyprobe.disambiguation.interventions import Intervention
from polyprobe.disambiguation.stimuli import read_pairs
from polyprobe.files import write_json
from polyprobe.positions import finetuning, likelihood, pretraining, probing, subwords
from polyprobe.positions.settings import Architecture, Finetuning, Pretraining
from polyprobe.positions.training import Checkpoint
from polyprobe.running.profile import MinimalPairs
from polyprobe.running.task_data import read_splits, read_task, sample
from polyprobe.running.units import CHECKPOINT, Input, Job

RESULT = "result.json"


def measure(job: Job, model: Input, stimuli: Input) -> None:
    pairs = read_pairs(stimuli.reference, stimuli.encoding)
    measured = measurement.measure(model.reference, pairs, device=job.execution.device)
    measurement.save_measurement(measured, job.folder)


def intervene(
    job: Job, model: Input, stimuli: Input, name: str, dose: int, layers: str, like: Input | None
) -> None:
    network = measurement.load_encoder(model.reference, job.execution.device)
    depth = network.config.num_hidden_layers
    halves = {"early": (1, max(depth // 2, 1)), "late": (depth // 2 + 1, depth)}
    change = Intervention(name, dose, halves.get(layers), like.reference if like else None)
    tokenizer = pretrained.load_tokenizer(model.reference)
    pairs = read_pairs(stimuli.reference, stimuli.encoding)
    measured = measurement.measure_loaded(network, tokenizer, pairs, change)
    measured.distances.to_parquet(job.folder / "distances.parquet")


def text(job: Job, files: list[Input], max_lines: int, validation_lines: int) -> None:
    lines = chain.from_iterable(stream_lines(file.reference, file.encoding) for file in files)
    write_json(job.folder / RESULT, split_corpus(lines, job.folder, max_lines, validation_lines))


def tokenize(job: Job, text: Path, vocabulary: int, max_length: int) -> None:
    tokenizer = subwords.train_tokenizer(text / "train.txt", vocabulary)
    tokenizer.save(str(job.folder / "tokenizer.json"))
    for split in ("train", "validation"):
        lines = subwords.lines_of(text / f"{split}.txt")
        subwords.write_store(lines, tokenizer, job.folder / split, max_length)


def pretrain(
    job: Job, tokens: Path, encoding: str, size: Architecture, settings: Pretraining
) -> None:
    tokenizer = subwords.read_tokenizer(tokens)
    model = pretraining.new_model(size, encoding, tokenizer.get_vocab_size(), settings.seed)
    train, validation = subwords.Store(tokens / "train"), subwords.Store(tokens / "validation")
    model.to(choose_device(job.execution.device))
    history = pretraining.pretrain(model, train, validation, settings, _checkpoint(job))
    with pretrained.quietly():
        model.save_pretrained(job.folder)
        subwords.for_transformers(tokenizer, size.max_length).save_pretrained(job.folder)
    write_json(job.folder / RESULT, history)


def finetune(
    job: Job,
    model: Path,
    zeroed: bool,
    task: str,
    files: dict[str, Input],
    settings: Finetuning,
    seed: int,
) -> None:
    encoder, splits = _encoder(job, model), read_splits(task, files, settings)
    if zeroed:
        finetuning.zero_positions(encoder)
    tokenizer = subwords.read_tokenizer(model)
    result = finetuning.finetune(encoder, tokenizer, task, splits, settings, seed, _checkpoint(job))
    write_json(job.folder / RESULT, result)


def minimal_pairs(job: Job, model: Path, file: Input, settings: MinimalPairs) -> None:
    network = pretrained.load_model(model, masked_lm=True).to(choose_device(job.execution.device))
    tokenizer = pretrained.load_tokenizer(model)
    pairs = sample(read_task("minimal_pairs", file), settings.max_pairs)
    scores = likelihood.pair_accuracies(network, tokenizer, pairs, settings.scorer)
    write_json(job.folder / RESULT, scores)


def probe(job: Job, model: Path, files: dict[str, Input], sentences: int) -> None:
    splits = read_splits("ud", files)
    train, test = (
        sample(splits["train"] + splits["dev"], sentences),
        sample(splits["test"], sentences),
    )
    layers = probing.probe(_encoder(job, model), subwords.read_tokenizer(model), train, test)
    write_json(job.folder / RESULT, layers)


def _encoder(job: Job, model: Path) -> Any:
    return pretrained.load_model(model).to(choose_device(job.execution.device))


def _checkpoint(job: Job) -> Checkpoint:
    return Checkpoint(job.folder / CHECKPOINT, job.execution.checkpoint_seconds)

"""The stored functions of the study of positions, from text to scores.

Each imports its heavy libraries when it runs, so that listing jobs stays quick.
"""

import random
import sys
import time
from collections.abc import Iterator, Mapping
from itertools import accumulate, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from polyprobe import pretrained
from polyprobe.corpora.contrasts import generate_pairs
from polyprobe.corpora.pairs import MinimalPair
from polyprobe.corpora.tasks import refuse_lookalikes
from polyprobe.corpora.text import (
    BOOKMARK,
    TRAIN,
    Bookmark,
    even_shares,
    split_corpus,
    stream_lines,
    without_sentences,
)
from polyprobe.devices import choose_device
from polyprobe.errors import InputError, Unavailable
from polyprobe.experiments.steps import Row
from polyprobe.io import sources
from polyprobe.io.files import read_json
from polyprobe.jobs.execution import Execution
from polyprobe.jobs.job import LIGHT, RESULT, Demand, Input, stored
from polyprobe.jobs.store import CHECKPOINT, log, reading
from polyprobe.jobs.unchanged import remembered
from polyprobe.positions import subwords
from polyprobe.positions.settings import Architecture, Finetuning, Pretraining, Start
from polyprobe.positions.tasks import TASKS
from polyprobe.positions.tasks.minimal_pairs import count_baselines
from polyprobe.pretrained import Network
from polyprobe.profile import MinimalPairs
from polyprobe.typology.subword_measures import corpus_measures, read_subwords
from polyprobe.typology.word_order import word_order_intervals

if TYPE_CHECKING:
    from polyprobe.positions.frozen import Frozen

type Files = Mapping[str, Input]  # by split

SPLITS = ("train", "dev", "test")
WITHOUT_REPEATS = Finetuning(1, 1, 1, 1, drop_repeats=True)
EQUAL_SAMPLE = 400  # sentences; the smallest of the paper's treebanks has 600
BOOKMARK_SECONDS = 60
OVER_A_CORPUS = Demand(gpu=False, cpus=2, memory_gb=16)


@stored("text", demand=LIGHT._replace(minutes=None), resumes_from=(BOOKMARK, TRAIN))
def split_text(
    folder: Path,
    files: list[Input],
    max_lines: int,
    validation_lines: int,
    without: tuple[tuple[str, Input], ...] = (),  # tasks, and their files whose sentences stay out
    shared: bool = False,  # whether the files share max_lines evenly, or the first take them all
    from_treebank: bool = False,
    reading_version: int = 1,  # only for the key, so that models of the older text stay in place
) -> Row:
    examples = [(task, example) for task, file in without for example in read_task(task, file)]
    tests = [" ".join(TASKS[task].words(example)) for task, example in examples]
    # Running text has `del` where a treebank's words are `de el`.
    tests += ["".join(tree.written) for task, tree in examples if task == "ud"]
    place = Bookmark.load(folder)
    saved = time.monotonic()
    if place.taken:
        log.info("Resumed at line %d.", place.taken)

    def read(file: Input, start: Bookmark) -> Iterator[str]:
        lines = stream_lines(file.reference, file.charset, start, from_treebank)
        return without_sentences(lines, tests) if tests else lines

    def every_line() -> Iterator[str]:
        with reading():
            ends = [max_lines] * len(files)
            if shared:
                counts = [sum(1 for _ in islice(read(f, Bookmark()), max_lines)) for f in files]
                ends = list(accumulate(even_shares(counts, max_lines)))
            for source in range(place.source, len(files)):
                yield from islice(read(files[source], place), ends[source] - place.taken)
                place.source = source + 1
                place.shard = 0
                place.row = 0
                place.line = 0

    def now_and_then() -> None:
        nonlocal saved
        if time.monotonic() - saved >= BOOKMARK_SECONDS:
            place.save(folder)
            saved = time.monotonic()
            progress = f"{place.taken:,} of at most {max_lines:,} lines"
            print(f"{files[place.source].reference}: {progress}.", file=sys.stderr, flush=True)

    try:
        counts = split_corpus(
            every_line(), folder, max_lines, validation_lines, place, now_and_then
        )
    except Unavailable:
        place.save(folder)
        raise
    (folder / BOOKMARK).unlink(missing_ok=True)
    return counts


@stored("tokenize", demand=Demand(gpu=False))
def tokenize_text(folder: Path, text: Path, vocabulary: int, max_length: int) -> None:
    tokenizer = subwords.train_tokenizer(text / TRAIN, vocabulary)
    tokenizer.save(str(folder / "tokenizer.json"))
    for split in ("train", "validation"):
        lines = subwords.lines_of(text / f"{split}.txt")
        subwords.write_store(lines, tokenizer, folder / split, max_length)


@stored("typology", version=2, demand=OVER_A_CORPUS)
def typology(folder: Path, text: Path, tokens: Path, lines: int, trees: Files | None) -> list[Row]:
    count = read_json(text / RESULT)["lines"]
    chosen = set(np.random.default_rng(0).choice(count, min(count, lines), replace=False))
    sampled = (line for i, line in enumerate(subwords.lines_of(text / TRAIN)) if i in chosen)
    corpus = read_subwords(subwords.read_tokenizer(tokens), sampled)
    rows = [{"measure": name, "value": value} for name, value in corpus_measures(corpus).items()]
    if trees:
        every = sum(read_splits("ud", trees).values(), [])
        entropies = word_order_intervals(every, resamples=200, sample=EQUAL_SAMPLE)
        rows += entropies.drop(columns="equal_sample").to_dict("records")
        if len(every) >= EQUAL_SAMPLE:
            equal = entropies.set_index("measure")["equal_sample"]["roe"]
            rows.append({"measure": "roe_equal", "value": equal})
    return rows


@stored("pretrain", demand=Demand())
def pretrain_model(
    folder: Path,
    tokens: Path,
    encoding: str,
    size: Architecture,
    settings: Pretraining,
    code: str = "",  # the checksum of an encoding that is new or edited
    *,
    execution: Execution,
) -> list[Row]:
    """The folder becomes a model and its tokenizer, as transformers saves them."""
    from polyprobe.positions import pretraining
    from polyprobe.positions.training import Checkpoint

    model = _new_model(tokens, encoding, size, settings.seed, settings.start)
    losses = pretraining.pretrain(
        model.to(choose_device(execution.device)),
        subwords.Store(tokens / "train"),
        subwords.Store(tokens / "validation"),
        settings,
        Checkpoint(folder / CHECKPOINT, execution.checkpoint_seconds),
        execution.piece_tokens,
    )
    save_model(folder, model, tokens)
    return losses


@stored("untrained", demand=LIGHT)
def untrained(
    folder: Path,
    tokens: Path,
    encoding: str,
    size: Architecture,
    seed: int,
    start: Start,
    code: str = "",
) -> None:
    """A model as its pretraining would begin."""
    save_model(folder, _new_model(tokens, encoding, size, seed, start), tokens)


@stored("finetune")
def finetune_model(
    folder: Path,
    model: Path,
    zeroed: bool,
    task: str,
    files: Files,
    settings: Finetuning,
    seed: int,
    execution: Execution,
) -> Row:
    from polyprobe.positions import finetuning
    from polyprobe.positions.training import Checkpoint
    from polyprobe.positions.zeroing import zero_positions

    encoder = _load(model, execution)
    tokenizer = subwords.read_tokenizer(model)
    if zeroed:
        zero_positions(encoder, encoder.config.max_position_embeddings)
    splits = read_splits(task, files, settings)
    checkpoint = Checkpoint(folder / CHECKPOINT, execution.checkpoint_seconds)
    return finetuning.finetune(
        encoder, tokenizer, task, splits, settings, seed, checkpoint, execution.piece_tokens
    )


@stored("baselines", demand=LIGHT)
def baselines(folder: Path, task: str, files: Files, limits: Finetuning) -> Row:
    train, _, test = read_splits(task, files, limits).values()
    items = sum(map(TASKS[task].items, test))
    methods = TASKS[task].baselines.items()
    return {name: {"scores": method(train, test), "items": items} for name, method in methods}


@stored("ceiling", optional=True)
def ceiling(
    folder: Path,
    model: Input,
    task: str,
    files: Files,
    limits: Finetuning,
    seed: int,
    execution: Execution,
) -> Row:
    splits = read_splits(task, files, limits)
    return {"scores": load_frozen(model, execution.device).score(task, splits, seed)}


@stored("generate_pairs", version=2, optional=True, demand=LIGHT)
def generated_pairs(folder: Path, trees: Files) -> list[Row]:
    # No model is fine-tuned for minimal pairs, so every split can serve.
    pairs = generate_pairs([tree for file in trees.values() for tree in read_task("ud", file)])
    if not pairs:
        raise Unavailable("The treebank gave no minimal pairs. They need lemmas and features.")
    return [pair._asdict() for pair in pairs]


@stored("minimal_pairs", version=3, fixes_for_own_files=1)
def score_pair_set(
    folder: Path, model: Path, file: Input | Path, settings: MinimalPairs, execution: Execution
) -> Row:
    from polyprobe.scoring.likelihood import pair_accuracies

    network = _load(model, execution, masked_lm=True)
    tokenizer = pretrained.load_tokenizer(model)
    return pair_accuracies(
        network, tokenizer, read_pairs(file, settings.max_pairs), settings.scorer
    )


@stored("counts", version=3, fixes_for_own_files=1, demand=OVER_A_CORPUS)
def count_pairs(folder: Path, tokens: Path, file: Input | Path, max_pairs: int | None) -> Row:
    """Minimal pairs, judged by counts of the pretraining text's tokens."""
    text = subwords.Store(tokens / "train")
    pairs = read_pairs(file, max_pairs)
    results = count_baselines(text, subwords.read_tokenizer(tokens), pairs)
    results["coin"] = {"scores": {"accuracy": 0.5}}
    return {name: result | {"items": len(pairs)} for name, result in results.items()}


@stored("probe", version=2)
def probe_bigram_shift(
    folder: Path, model: Path, files: Files, sentences: int, execution: Execution
) -> list[Row]:
    from polyprobe.positions.probing import probe

    encoder = _load(model, execution)
    return probe(encoder, subwords.read_tokenizer(model), *probing_splits(files, sentences))


def probing_splits(files: Files, sentences: int) -> tuple[list[Any], list[Any]]:
    train, dev, test = read_splits("ud", files, WITHOUT_REPEATS).values()
    return sample(train + dev, sentences), sample(test, sentences)


@stored("word_probe", version=2, optional=True)
def word_probe(
    folder: Path, model: Path | Input | None, files: Files, sentences: int, execution: Execution
) -> list[Row]:
    """Is this word out of place? Asked of one of our models, a frozen one, or letters alone."""
    from polyprobe.positions import probing

    read: probing.Reader | None = None
    if isinstance(model, Path):
        read = probing.reader(_load(model, execution), subwords.read_tokenizer(model))
    elif model:
        read = load_frozen(model, execution.device)
    train, dev, test = read_splits("ud", files, WITHOUT_REPEATS).values()
    return probing.probe_words(read, train + dev, test, sentences)


def _new_model(tokens: Path, encoding: str, size: Architecture, seed: int, start: Start) -> Network:
    from polyprobe.positions.pretraining import new_model

    return new_model(size, encoding, subwords.read_tokenizer(tokens).get_vocab_size(), seed, start)


def save_model(folder: Path, model: Network, tokens: Path) -> None:
    tokenizer = subwords.read_tokenizer(tokens)
    limit = model.config.max_position_embeddings
    with pretrained.quietly():
        model.save_pretrained(folder)
        subwords.for_transformers(tokenizer, limit).save_pretrained(folder)


def _load(model: Path, execution: Execution, masked_lm: bool = False) -> Network:
    return pretrained.load_model(model, masked_lm).to(choose_device(execution.device))


@remembered(1)
def load_frozen(model: Input, device: str) -> "Frozen":
    from polyprobe.positions.frozen import Frozen

    return Frozen(model.name, choose_device(device))


def read_pairs(file: Input | Path, most: int | None) -> list[MinimalPair]:
    if isinstance(file, Input):
        return sample(read_task("minimal_pairs", file), most)
    return sample([MinimalPair(**pair) for pair in read_json(file / RESULT)], most)


def read_task(task: str, file: Input) -> list[Any]:
    return list(_read(task, file))


@remembered(8)  # one process fine-tunes many models on the same files
def _read(task: str, file: Input) -> list[Any]:
    paths = sources.locate(file.reference)
    return [example for path in paths for example in TASKS[task].read(path, file.charset)]


def read_splits(task: str, files: Files, limits: Finetuning | None = None) -> dict[str, list[Any]]:
    splits = {name: read_task(task, file) for name, file in files.items()}
    classes = TASKS[task].classes
    words = TASKS[task].words
    refuse_lookalikes(
        {files[n].reference: {c: 0 for e in splits[n] for c in classes(e)} for n in files}
    )
    if limits and limits.drop_repeats:
        first: dict[Any, Any] = {}
        for name in filter(splits.__contains__, SPLITS):
            splits[name] = [
                e
                for e in splits[name]
                if first.setdefault(tuple(words(e)), (name, id(e))) == (name, id(e))
            ]
            if not splits[name]:
                raise InputError(
                    f"{files[name].reference} only repeats other splits. Name another."
                )
    if "dev" not in splits:
        shuffled = random.Random(0).sample(splits["train"], len(splits["train"]))
        if not (tenth := len(shuffled) // 10):
            raise InputError(
                f"{files['train'].reference}: {len(shuffled)} examples are too few to set a tenth "
                "aside for choosing the epoch. Add more, or name a `dev:` file."
            )
        splits["dev"] = shuffled[:tenth]
        splits["train"] = shuffled[tenth:]
    return {name: sample(splits[name], getattr(limits, f"max_{name}", None)) for name in SPLITS}


def sample[T](examples: list[T], limit: int | None) -> list[T]:
    """The same examples for every encoding and seed."""
    if limit is None or len(examples) <= limit:
        return examples
    return random.Random(0).sample(examples, limit)

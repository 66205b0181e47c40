"""The second paper's tasks and probe on encoders that exist, with positions intact and zeroed."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from polyprobe.errors import InputError, require_one_of
from polyprobe.experiments import training
from polyprobe.experiments.languages import (
    CONTROLS,
    LanguageJobs,
    checked_seeds,
    control_step,
    languages_of,
    limits_of,
)
from polyprobe.experiments.scores import score_rows
from polyprobe.experiments.steps import Names, Numbers, Row, Step, listing, several
from polyprobe.experiments.training import Files
from polyprobe.experiments.workspace import Workspace
from polyprobe.jobs.execution import Execution
from polyprobe.jobs.job import Input, stored
from polyprobe.jobs.store import CHECKPOINT
from polyprobe.positions.settings import Finetuning
from polyprobe.positions.tasks import TASKS
from polyprobe.profile import MinimalPairs

ENCODER_SCORES = "language encoder positions task seed metric value"
ENCODER_PROBING = "language encoder positions layer accuracy sentences"

# Stored functions. They are optional: a model may lack a head, or positions that can be zeroed.


@stored("encoder_task", optional=True)
def finetune_encoder(
    folder: Path,
    model: Input,
    zeroed: bool,
    task: str,
    files: Files,
    settings: Finetuning,
    seed: int,
    execution: Execution,
) -> Row:
    from polyprobe.positions.existing import Existing, load_existing
    from polyprobe.positions.finetuning import cut_splits, train_head
    from polyprobe.positions.training import Checkpoint

    encoder = Existing(*load_existing(model.name, zeroed, execution.device))
    splits = training.read_splits(task, files, settings)
    pieces = cut_splits(encoder.tokenizer, task, splits)
    encoder.keep_only(sum(pieces.values(), []))
    checkpoint = Checkpoint(folder / CHECKPOINT, execution.checkpoint_seconds)
    how = (settings, seed, checkpoint, execution.piece_tokens)
    return train_head(encoder, pieces, task, splits, *how)[0]


@stored("encoder_pairs", optional=True)
def score_encoder_pairs(
    folder: Path,
    model: Input,
    zeroed: bool,
    file: Input | Path,
    settings: MinimalPairs,
    execution: Execution,
) -> Row:
    from polyprobe.positions.existing import load_existing
    from polyprobe.scoring.likelihood import pair_accuracies

    loaded = load_existing(model.name, zeroed, execution.device, masked_lm=True)
    return pair_accuracies(*loaded, training.read_pairs(file, settings.max_pairs), settings.scorer)


@stored("encoder_probe", optional=True)
def probe_encoder(
    folder: Path, model: Input, zeroed: bool, files: Files, sentences: int, execution: Execution
) -> list[Row]:
    from polyprobe.positions.existing import Existing, load_existing
    from polyprobe.positions.probing import probe

    encoder = Existing(*load_existing(model.name, zeroed, execution.device))
    return probe(encoder, encoder.tokenizer, *training.probing_splits(files, sentences))


# The lists of jobs.


def _arms(
    run: Workspace, languages: Names, encoders: Names
) -> Iterator[tuple[LanguageJobs, Row, tuple[str, Input, bool]]]:
    """For each language, encoder and arm: its labels, and its jobs' title and first arguments."""
    for each in languages_of(run, languages):
        names = several(encoders, run.settings.encoders_of(each.code))
        for label, name in _labelled(list(map(str, names))).items():
            if weights := run.weights(name):
                for positions in ("intact", "zeroed"):
                    labels = {"language": each.code, "encoder": label, "positions": positions}
                    yield each, labels, (" ".join(labels.values()), weights, positions == "zeroed")


def _labelled(names: list[str]) -> dict[str, str]:
    """By the end of each name: as much of it as tells them apart."""
    for depth in (1, 2, 3):
        labelled = {"/".join(Path(name).parts[-depth:]): name for name in names}
        if len(labelled) == len(names):
            return labelled
    raise InputError(f"Cannot tell these encoders apart: {', '.join(names)}. Rename a folder.")


@listing
def encoder_jobs(
    run: Workspace,
    tasks: Names = None,
    languages: Names = None,
    encoders: Names = None,
    seeds: Numbers = None,
) -> list[Step]:
    tasks = several(tasks, TASKS)
    for task in tasks:
        require_one_of("task", task, TASKS)
    steps = []
    for each, labels, (title, *model) in _arms(run, languages, encoders):
        for task in [task for task in tasks if task in each.task_files]:
            data = (task, each.task_files[task], getattr(run.settings.encoder_finetuning, task))
            for seed in checked_seeds(several(seeds, run.seeds[: run.settings.encoder_seeds])):
                job = finetune_encoder(f"{title} {task} seed {seed}", *model, *data, seed)
                steps.append(Step(labels | {"task": task, "seed": seed}, job))
        if each.main_pairs and "minimal_pairs" in tasks:
            file = each.pair_sets[each.main_pairs]
            job = score_encoder_pairs(title, *model, file, run.settings.minimal_pairs)
            steps.append(Step(labels | {"task": "minimal_pairs", "seed": 0}, job))
    return steps


@listing
def encoder_baseline_jobs(run: Workspace, languages: Names = None) -> list[Step]:
    steps = []
    for each in languages_of(run, languages):
        for task, files in each.task_files.items() if run.settings.encoders_of(each.code) else ():
            limits = limits_of(getattr(run.settings.encoder_finetuning, task))
            job = training.baselines(f"{each.code} {task} for encoders", task, files, limits)
            steps.append(control_step(each, task, "baseline", "", job))
    return steps


@listing
def encoder_probe_jobs(
    run: Workspace, languages: Names = None, encoders: Names = None
) -> list[Step]:
    return [
        Step(labels, probe_encoder(*arm, each.trees, run.settings.probe_sentences))
        for each, labels, arm in _arms(run, languages, encoders)
        if each.trees
    ]


# What a cell calls.


def score_encoders(
    run: Workspace,
    tasks: Names = None,
    languages: Names = None,
    encoders: Names = None,
    seeds: Numbers = None,
) -> pd.DataFrame:
    """Test scores on the four tasks, with positions `intact` and `zeroed`."""
    steps = encoder_jobs(run, tasks, languages, encoders, seeds)
    return run.frame(steps, score_rows, ENCODER_SCORES)


def encoder_baselines(run: Workspace, languages: Names = None) -> pd.DataFrame:
    """What the trivial methods score on the examples that the encoders get."""
    return run.frame(encoder_baseline_jobs(run, languages), score_rows, CONTROLS)


def probe_encoders(run: Workspace, languages: Names = None, encoders: Names = None) -> pd.DataFrame:
    """Bigram Shift's accuracy by layer."""
    return run.frame(encoder_probe_jobs(run, languages, encoders), list, ENCODER_PROBING)

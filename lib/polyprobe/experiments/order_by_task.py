"""Which tasks need order? New heads on a frozen model, on intact and on shuffled words."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from polyprobe.devices import choose_device
from polyprobe.errors import require_one_of
from polyprobe.experiments.languages import language
from polyprobe.experiments.steps import Names, Numbers, Row, Step, listing, several
from polyprobe.experiments.training import Files, read_splits
from polyprobe.experiments.workspace import Workspace
from polyprobe.jobs.execution import Execution
from polyprobe.jobs.job import Input, stored
from polyprobe.jobs.unchanged import remembered
from polyprobe.positions.settings import Finetuning
from polyprobe.positions.tasks import FINETUNED, TASKS
from polyprobe.typology.word_order import shuffled

if TYPE_CHECKING:
    from polyprobe.positions.frozen import Frozen

ORDER_BY_TASK = "language task condition seed value items baseline"

# The stored function.


@stored("order_by_task", version=2, optional=True)
def train_heads(
    folder: Path,
    model: Input,
    task: str,
    files: Files,
    limits: Finetuning,
    seeds: list[int],
    execution: Execution,
) -> list[Row]:
    """A new head for each order and seed, and the best of the task's trivial baselines."""
    splits = read_splits(task, files, limits)
    metric = TASKS[task].metric
    # A sentence's meaning is best read at the top, and a word's syntax lower down.
    frozen = _frozen(model, execution.device, task == "topic")
    rows = []
    for condition in ("intact", "shuffled"):
        is_shuffled = condition == "shuffled"
        vectors = frozen.task_vectors(task, splits, shuffle=is_shuffled)
        baseline = _best_baseline(task, splits, is_shuffled)
        for seed in seeds:
            value = frozen.score_head(task, splits, vectors, seed)[metric]
            rows.append(
                {"condition": condition, "seed": seed, "value": value, "baseline": baseline}
            )
    best = rows[0]["baseline"]
    rows.append({"condition": "baseline", "seed": 0, "value": best, "baseline": best})
    items = sum(map(TASKS[task].items, splits["test"]))
    return [row | {"items": items} for row in rows]


def _best_baseline(task: str, splits: Mapping[str, list[Any]], is_shuffled: bool) -> float:
    """Only the baselines for parsing know the order of the words, which they then lose too."""
    parts = [splits["train"], splits["test"]]
    if is_shuffled and task == "ud":
        rng = np.random.default_rng(0)
        parts = [[shuffled(t, rng.permutation(len(t.words)).tolist()) for t in p] for p in parts]
    return max(method(*parts)[TASKS[task].metric] for method in TASKS[task].baselines.values())


@remembered(1)
def _frozen(model: Input, device: str, at_the_top: bool) -> "Frozen":
    from polyprobe.positions.frozen import Frozen

    return Frozen(model.name, choose_device(device), at_the_top)


# The list of jobs.


@listing
def order_jobs(
    run: Workspace, tasks: Names = None, languages: Names = None, seeds: Numbers = None
) -> list[Step]:
    """A pretrained model knows no generated language, so only real ones get these."""
    every = [language(run, code) for code in several(languages, run.languages)]
    real = [each for each in every if not run.settings.languages[each.code].generated]
    with_tasks = [each for each in real if each.task_files]
    design = run.settings.order_by_task
    weights = run.weights(design.model) if design and with_tasks else None
    if not weights:
        return []
    chosen = [int(seed) for seed in several(seeds, run.seeds)]
    steps = []
    for task in several(tasks, run.tasks):
        require_one_of("task to fine-tune", task, FINETUNED)
        for each in [each for each in with_tasks if task in each.task_files]:
            data = (task, each.task_files[task], each.limits(task))
            job = train_heads(f"{each.code} {task}", weights, *data, chosen)
            steps.append(Step({"language": each.code, "task": task}, job))
    return steps


# What a cell calls.


def order_by_task(
    run: Workspace, tasks: Names = None, languages: Names = None, seeds: Numbers = None
) -> pd.DataFrame:
    """Each task's main metric: `intact`, `shuffled`, and its best trivial `baseline`.

    The column `baseline` has what the best trivial method scores on words in the row's order.
    """
    return run.frame(order_jobs(run, tasks, languages, seeds), list, ORDER_BY_TASK)

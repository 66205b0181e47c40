"""Which tasks need order? New heads on a frozen model, on intact and on shuffled words."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from polyprobe.devices import choose_device
from polyprobe.errors import require_one_of
from polyprobe.experiments.languages import language_jobs
from polyprobe.experiments.steps import Names, Numbers, Row, Step, several
from polyprobe.experiments.training import Files, read_splits
from polyprobe.experiments.workspace import Workspace
from polyprobe.jobs.execution import Execution
from polyprobe.jobs.job import Input, stored
from polyprobe.jobs.unchanged import remembered
from polyprobe.positions.settings import Finetuning
from polyprobe.positions.tasks import FINETUNED, TASKS
from polyprobe.stats.controls import gate_margin

if TYPE_CHECKING:
    from polyprobe.positions.frozen import Frozen

ORDER_BY_TASK = "language task condition seed value items"

# The stored function.


@stored("order_by_task", optional=True)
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
        vectors = frozen.task_vectors(task, splits, shuffle=condition == "shuffled")
        for seed in seeds:
            value = frozen.score_head(task, splits, vectors, seed)[metric]
            rows.append({"condition": condition, "seed": seed, "value": value})
    baselines = TASKS[task].baselines.values()
    best = max(method(splits["train"], splits["test"])[metric] for method in baselines)
    rows.append({"condition": "baseline", "seed": 0, "value": best})
    items = sum(map(TASKS[task].items, splits["test"]))
    return [row | {"items": items} for row in rows]


@remembered(1)
def _frozen(model: Input, device: str, at_the_top: bool) -> "Frozen":
    from polyprobe.positions.frozen import Frozen

    return Frozen(model.name, choose_device(device), at_the_top)


# The list of jobs.


def order_jobs(
    run: Workspace, tasks: Names = None, languages: Names = None, seeds: Numbers = None
) -> list[Step]:
    """A pretrained model knows no generated language, so only real ones get these."""
    every = [language_jobs(run, code) for code in several(languages, run.languages)]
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
    """Each task's main metric: `intact`, `shuffled`, and its best trivial `baseline`."""
    return run.frame(order_jobs(run, tasks, languages, seeds), list, ORDER_BY_TASK)


def shuffling_costs(scores: pd.DataFrame) -> pd.DataFrame:
    """A row for each language and task, in points, as means over seeds.

    `lost` is `intact` minus `shuffled`. A head has `passed` its gate if `intact` clearly beats the
    `baseline`. Only then is there a `share`: the percentage of that lead which shuffling takes.
    """
    cell = ["language", "task"]
    conditions = ["intact", "shuffled", "baseline"]
    table = scores.pivot_table("value", cell, "condition", sort=False).reindex(columns=conditions)
    intact = scores[scores["condition"] == "intact"].groupby(cell)
    seed_variance = (intact["value"].var() / intact.size()).fillna(0).reindex(table.index)
    items = intact["items"].first().reindex(table.index)
    lead = table["intact"] - table["baseline"]
    passed = lead > gate_margin(table["intact"], table["baseline"], items, seed_variance)
    lost = table["intact"] - table["shuffled"]
    in_points = 100 * table.assign(lost=lost, share=(lost / lead).where(passed))
    return in_points.assign(passed=passed).rename_axis(columns=None).reset_index()

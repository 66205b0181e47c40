"""Score the pretrained models on the tasks and on minimal pairs, beside their controls."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from polyprobe import names
from polyprobe.experiments import training
from polyprobe.experiments.languages import (
    CONTROLS,
    control_step,
    each_model,
    finetuning_steps,
    languages_of,
    trained_encodings,
)
from polyprobe.experiments.steps import Names, Numbers, Row, Step, listing, several
from polyprobe.experiments.workspace import Workspace

SCORES = "language encoding task seed metric value"
PHENOMENA = "language set name phenomenon pairs accuracy"


@listing
def finetuning_jobs(
    run: Workspace,
    tasks: Names = None,
    languages: Names = None,
    encodings: Names = None,
    seeds: Numbers = None,
) -> list[Step]:
    every = languages_of(run, languages)
    return [step for each in every for step in finetuning_steps(run, each, tasks, encodings, seeds)]


@listing
def pair_jobs(run: Workspace, languages: Names = None, encodings: Names = None) -> list[Step]:
    return [
        Step(
            labels | {"task": "minimal_pairs", "seed": each.recipe.seed}, each.pairs(encoding, name)
        )
        for each, encoding, labels in each_model(run, languages, encodings)
        if (name := each.main_pairs)
    ]


@listing
def phenomena_jobs(run: Workspace, languages: Names = None, encodings: Names = None) -> list[Step]:
    steps = []
    for each in languages_of(run, several(languages, run.pretrained_languages)):
        for name in each.pair_sets:
            labels = {"language": each.code, "set": name}
            for encoding in trained_encodings(run, encodings):
                steps.append(Step(labels | {"name": encoding}, each.pairs(encoding, name)))
            steps.append(Step(labels, each.counts(name)))
    return steps


@listing
def control_jobs(
    run: Workspace, tasks: Names = None, languages: Names = None, encodings: Names = None
) -> list[Step]:
    steps = []
    for each in languages_of(run, several(languages, run.pretrained_languages)):
        seeds = run.seeds[: run.settings.controls.untrained_seeds]
        # Untrained, a zeroed model is the model with none.
        encodings = trained_encodings(run, several(encodings, run.twinned))
        twin = each.untrained()
        for labels, job in finetuning_steps(run, twin, tasks, encodings, seeds):
            steps.append(control_step(each, labels["task"], "untrained", labels["encoding"], job))
        for task in [task for task in several(tasks, run.tasks) if task in each.task_files]:
            title = f"{each.code} {task}"
            data = (task, each.task_files[task], each.limits(task))
            steps.append(control_step(each, task, "baseline", "", training.baselines(title, *data)))
            if frozen := run.weights(run.settings.controls.pretrained):
                job = training.ceiling(title, frozen, *data, run.seeds[0])
                steps.append(
                    control_step(each, task, "pretrained", Path(frozen.reference).name, job)
                )
        if name := each.main_pairs:
            for encoding in encodings:
                job = twin.pairs(encoding, name)
                steps.append(control_step(each, "minimal_pairs", "untrained", encoding, job))
            steps.append(control_step(each, "minimal_pairs", "baseline", "", each.counts(name)))
    return steps


def finetune(
    run: Workspace,
    tasks: Names = None,
    languages: Names = None,
    encodings: Names = None,
    seeds: Numbers = None,
) -> pd.DataFrame:
    """Test scores, each beside the task's plainest baseline."""
    steps = finetuning_jobs(run, tasks, languages, encodings, seeds)
    return run.frame(steps, score_rows, f"{SCORES} baseline")


def score_pairs(run: Workspace, languages: Names = None, encodings: Names = None) -> pd.DataFrame:
    """Accuracy on minimal pairs. The seed is that of pretraining."""
    steps = pair_jobs(run, languages, encodings)
    scores = run.frame(steps, score_rows, f"{SCORES} baseline pairs too_long unknown")
    causes = {"too_long": "are too long for the model", "unknown": "hold an unknown token"}
    for column, cause in causes.items():
        for _, row in scores[scores[column] > 0].iterrows():
            what = (
                f"{row[column]} of {row['pairs']} minimal pairs for {names.name(row['language'])}"
            )
            run.skip(what, f"They {cause}, and count as coin tosses.")
    return scores.drop(columns=["pairs", *causes])


def phenomena(run: Workspace, languages: Names = None, encodings: Names = None) -> pd.DataFrame:
    """Each set of minimal pairs, by phenomenon: for each encoding, and for counts of tokens."""

    def rows(results: Row) -> Iterator[Row]:
        for labels, result in _named(results):
            if "pairs" not in result:  # a coin
                continue
            for kind, part in _by_kind(result).items():
                whole = {"all": part["scores"] | {"pairs": part["pairs"]}}
                for name, row in (part["phenomena"] | whole).items():
                    yield labels | {"phenomenon": name, "kind": kind} | row

    table = run.frame(phenomena_jobs(run, languages, encodings), rows, f"{PHENOMENA} kind")
    table["set"] = (table["set"] + " " + table.pop("kind")).str.strip()
    return table


def controls(
    run: Workspace, tasks: Names = None, languages: Names = None, encodings: Names = None
) -> pd.DataFrame:
    """Untrained models, trivial methods and the ceiling, on the tasks and on minimal pairs."""
    return run.frame(control_jobs(run, tasks, languages, encodings), score_rows, CONTROLS)


def _named(results: Row) -> list[tuple[Row, Row]]:
    """A model's job gives one result, and a job of baselines gives one under each name."""
    return (
        [({}, results)] if "scores" in results else [({"name": n}, r) for n, r in results.items()]
    )


def _by_kind(result: Row) -> dict[str, Row]:
    """Pairs made from a treebank are two sets, since without positions a swap must be a tie."""
    kinds: dict[str, Row] = {"agreement": {}, "order": {}}
    for name, row in result.get("phenomena", {}).items():
        kinds.setdefault(name.partition(": ")[0] if ": " in name else "", {})[name] = row
    if len(kinds) > 2 or not any(kinds.values()):
        return {"": result}
    parts = {}
    for kind, rows in kinds.items():
        if pairs := sum(row["pairs"] for row in rows.values()):
            right = sum(row["pairs"] * row["accuracy"] for row in rows.values())
            scores = {"accuracy": right / pairs}
            parts[kind] = result | {"scores": scores, "pairs": pairs, "items": pairs}
            parts[kind]["phenomena"] = rows
    return parts


def score_rows(results: Row) -> list[Row]:
    rows = []
    for labels, whole in _named(results):
        parts = _by_kind(whole)
        result = parts.get("") or parts.get("agreement") or {"scores": {}}
        baseline = result.get("baseline", {"accuracy": 0.5})  # for minimal pairs, a coin
        for metric, value in result["scores"].items():
            score = {"metric": metric, "value": value, "baseline": baseline.get(metric)}
            rows.append(result | labels | score)
    return rows

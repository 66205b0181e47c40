"""Pretrain a model for each language and encoding."""

from pathlib import Path

import pandas as pd

from polyprobe.experiments.languages import each_model
from polyprobe.experiments.steps import Names, Step, listing, several
from polyprobe.experiments.workspace import Workspace


@listing
def pretraining_jobs(
    run: Workspace, languages: Names = None, encodings: Names = None, starts: Names = None
) -> list[Step]:
    return [
        Step(labels | {"start": start}, each.varied(start, each.recipe.seed).model(encoding))
        for code in several(languages, run.languages)
        for start in several(starts, [run.settings.pretraining.start])
        for each, encoding, labels in each_model(run, code, encodings)
    ]


@listing
def other_start_jobs(run: Workspace) -> list[Step]:
    codes = run.replicated
    return pretraining_jobs(run, codes, None, run.settings.replications.starts) if codes else []


def pretrain(
    run: Workspace, languages: Names = None, encodings: Names = None, starts: Names = None
) -> pd.DataFrame:
    """The validation loss by step."""
    steps = pretraining_jobs(run, languages, encodings, starts)
    if starts is not None:
        run.consult(other_start_jobs)
    losses = run.frame(steps, list, "language encoding start step value")
    return losses.rename(columns={"value": "loss"})


def pretrained(run: Workspace, language: Names = None, encodings: Names = None) -> dict[str, Path]:
    """Each encoding's model folder, for one language: by default the first that has any."""
    for code in several(language, run.languages):
        if done := run.finish(pretraining_jobs(run, code, encodings), whole=True):
            return {labels["encoding"]: run.store.folder(job) for labels, job in done}
    return {}

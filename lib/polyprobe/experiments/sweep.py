"""The positive control: generated languages, with one dial turned at a time."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from polyprobe.experiments.languages import LanguageJobs, finetuning_steps
from polyprobe.experiments.steps import Names, Numbers, Row, Step, listing, several
from polyprobe.experiments.training import read_splits
from polyprobe.experiments.workspace import Workspace
from polyprobe.profile import Language, load_profile, validated


def generated(run: Workspace, **dials: float) -> LanguageJobs:
    """A generated language. It trains as in `base` or in the demo, however large the profile."""
    name = run.settings.sweep_recipe
    code = ",".join(f"{dial}={float(setting)}" for dial, setting in dials.items())
    entry = validated(Language, {"generated": {"freedom": 0, "case": 0} | dials}, run.here)
    small = run.once("small", lambda: load_profile(name).positions)
    assert small
    # A profile that lets tests into training, to reuse older models, reuses these too.
    if not (run.settings.corpus.hold_out_tests and run.settings.finetuning.ud.drop_repeats):
        small.corpus.hold_out_tests = False
        small.finetuning.ud = replace(small.finetuning.ud, drop_repeats=False)
    return run.once(("dials", code), lambda: LanguageJobs(code, entry, small, run.folder))


@listing
def sweep_jobs(run: Workspace, dials: Numbers = None, seeds: Numbers = None) -> list[Step]:
    return [
        Step(labels | {"dial": dial, "setting": setting}, job)
        for dial in ("freedom", "case")
        for setting in several(dials, run.dials)
        for each in [generated(run, **{dial: setting})]
        for labels, job in finetuning_steps(run, each, "ud", ["none", "relative"], seeds)
    ]


def sweep(run: Workspace, dials: Numbers = None, seeds: Numbers = None) -> pd.DataFrame:
    """LAS without and with positions in generated languages, turning one dial at a time."""
    columns = "dial setting seed encoding las"
    scores = run.frame(sweep_jobs(run, dials, seeds), lambda result: [result["scores"]], columns)
    las = scores.pivot(index=["dial", "setting", "seed"], columns="encoding", values="las")
    las = las.reindex(columns=["none", "relative"]).dropna().rename_axis(columns=None)
    return las.assign(cost=las["relative"] - las["none"]).reset_index()


def parses(run: Workspace, encodings: Names, seed: int, **dials: float) -> pd.DataFrame:
    """A row for each word of a generated language's test sentences, as each model parsed it."""
    each = generated(run, **dials)
    columns = "sentence place word tag head relation correct"
    trees = read_splits("ud", each.task_files["ud"], each.limits("ud"))["test"]

    def words(result: Row) -> Iterator[Row]:
        for number, (tree, parse) in enumerate(zip(trees, result["predictions"], strict=True)):
            for i, (head, relation) in enumerate(zip(*parse, strict=True)):
                right = (head, relation) == (tree.heads[i], tree.relations[i])
                row = (number, i + 1, tree.words[i], tree.tags[i], head, relation, right)
                yield dict(zip(columns.split(), row, strict=True))

    return run.frame(
        finetuning_steps(run, each, "ud", encodings, seed), words, f"encoding {columns}"
    )

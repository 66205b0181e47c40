"""What do the pretrained models know of word order? Two probes, beside their controls."""

from pathlib import Path

import pandas as pd

from polyprobe.experiments.languages import (
    CONTROLS,
    control_step,
    each_model,
    languages_of,
    trained_encodings,
)
from polyprobe.experiments.steps import Names, Row, Step, listing, several
from polyprobe.experiments.workspace import Workspace

PROBES = "language encoding layer accuracy sentences"


@listing
def probe_jobs(run: Workspace, languages: Names = None, encodings: Names = None) -> list[Step]:
    models = each_model(run, languages, encodings)
    return [Step(labels, each.probe(encoding)) for each, encoding, labels in models if each.trees]


@listing
def word_probe_jobs(run: Workspace, languages: Names = None, encodings: Names = None) -> list[Step]:
    return [
        Step(labels, each.word_probe(each.model(encoding)))
        for each, encoding, labels in each_model(run, languages, encodings)
        if each.trees and run.settings.word_probe_sentences
    ]


@listing
def probe_control_jobs(
    run: Workspace, languages: Names = None, encodings: Names = None
) -> list[Step]:
    steps = []
    task = "out_of_place"
    every = languages_of(run, several(languages, run.pretrained_languages))
    for each in [each for each in every if each.trees]:
        twin = each.untrained()
        for name in trained_encodings(run, encodings):
            steps.append(control_step(each, "bigram_shift", "untrained", name, twin.probe(name)))
            steps.append(
                control_step(each, task, "untrained", name, each.word_probe(twin.model(name)))
            )
        steps.append(control_step(each, task, "baseline", "letters", each.word_probe(None)))
        if frozen := run.weights(run.settings.controls.pretrained):
            name = Path(frozen.reference).name
            steps.append(control_step(each, task, "pretrained", name, each.word_probe(frozen)))
    return [s for s in steps if s.labels["task"] != task or run.settings.word_probe_sentences]


def probe(run: Workspace, languages: Names = None, encodings: Names = None) -> pd.DataFrame:
    """Bigram Shift's accuracy by layer."""
    return run.frame(probe_jobs(run, languages, encodings), list, PROBES)


def probe_words(run: Workspace, languages: Names = None, encodings: Names = None) -> pd.DataFrame:
    """By layer: can a probe tell from a word's vector that the word is out of place?"""
    return run.frame(word_probe_jobs(run, languages, encodings), list, PROBES)


def probe_controls(
    run: Workspace, languages: Names = None, encodings: Names = None
) -> pd.DataFrame:
    """As `controls`, for the last layer of both probes."""

    def last(layers: list[Row]) -> list[Row]:
        row = layers[-1]
        return [{"metric": "accuracy", "value": row["accuracy"], "items": row["sentences"]}]

    rows = run.frame(probe_control_jobs(run, languages, encodings), last, CONTROLS)
    coins = rows[rows["task"] == "bigram_shift"].drop_duplicates("language")
    return pd.concat([rows, coins.assign(control="baseline", name="coin", value=0.5)])

"""How well does each model track the ratings, and does it beat its multilingual sibling?"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from polyprobe.disambiguation.measurement import Measurement
from polyprobe.errors import Unavailable, require_one_of
from polyprobe.experiments.entries import (
    Entry,
    Models,
    StimuliByLanguage,
    entries,
    measurement_jobs,
    models_of,
    published,
    sibling_pairs,
    stacked,
)
from polyprobe.experiments.interventions import Changes, as_interventions, changed_entries
from polyprobe.experiments.steps import Row, Step, listing
from polyprobe.experiments.workspace import Workspace
from polyprobe.profile import Model, declared_models
from polyprobe.stats.resampling import gap_in_best_r2, score_layers, with_interval

TABLES = ("r2", "distances", "isotropy", "spread", "attention", "tokens")


@listing
def readout_jobs(run: Workspace) -> list[Step]:
    return measurement_jobs(run, [*run.models, *_both_ways(run.decoders)])


def _both_ways(decoders: list[Model]) -> list[Model]:
    return [
        model.model_copy(update={"readout": readout, "label": f"{model.label}, {words}"})
        for model in decoders
        for readout, words in {"in_place": "in place", "repeat": "repeated"}.items()
    ]


def _gap(mono: Entry, multi: Entry) -> np.ndarray:
    return gap_in_best_r2(mono.tables.distances, multi.tables.distances, mono.pairs)


def papers_models(run: Workspace) -> pd.DataFrame:
    """The paper's 24, with their sizes where the authors' measurements are at hand."""
    declared = pd.DataFrame(declared_models().values()).set_index("name")
    sizes = {entry.model.name: entry.tables.parameters / 1e6 for entry in published(run)}
    asked = [m.name for m in run.models for code in run.stimuli if m.language in (None, code)]
    table = {
        "model": declared["label"],
        "hub name": declared.index,
        "family": declared["family"],
        "language": declared["language"].fillna("multilingual"),
        "sibling": declared["sibling"].map(declared["label"]).fillna(""),
        "millions of parameters": declared.index.map(sizes),
        "in this profile": np.where(declared.index.isin(asked), "yes", "no"),
    }
    return pd.DataFrame(table).dropna(axis=1, how="all").set_index("model")


def measure(
    run: Workspace,
    models: Models = None,
    stimuli: StimuliByLanguage = None,
    interventions: Changes = None,
    table: str | Callable[[Measurement, pd.DataFrame], pd.DataFrame] = "r2",
) -> pd.DataFrame:
    """One of a measurement's tables for every model, or what `table(measured, pairs)` gives.

    With `interventions`, the rows are those of the changed models, and gain a `condition`.
    """
    if not callable(table):
        require_one_of("table", table, TABLES if interventions is None else TABLES[:2])
    plain = [e for e in entries(run, models, stimuli) if e.job or table != "spread"]  # of vectors
    labelled: list[tuple[Entry, Row]] = [(entry, {}) for entry in plain]
    if interventions is not None:
        changed = changed_entries(run, plain, as_interventions(interventions))
        labelled = [(entry, {"condition": change.label}) for (_, change), entry in changed.items()]
    frames: list[pd.DataFrame] = []
    for entry, condition in labelled:
        try:
            if table == "r2":
                rows = score_layers(entry.tables.distances, entry.pairs)
            elif callable(table):
                rows = table(entry.tables, entry.pairs)
            else:
                rows = getattr(entry.tables, table)
        except Unavailable as error:  # one missing file would bias the authors' means
            run.skip("the authors' table", f"Only models measured here are used. {error}")
            return stacked(frames).query("source == 'measured'") if frames else stacked([])
        depth = {"layers": entry.tables.distances["layer"].max()} if "layer" in rows else {}
        frames.append(rows.assign(**entry.labels(), **depth, **condition))
    return stacked(frames)


def compare_siblings(
    run: Workspace, models: Models = None, stimuli: StimuliByLanguage = None
) -> pd.DataFrame:
    """The gap in best R² between siblings, with a paired interval."""
    return pd.DataFrame(
        mono.labels() | {"sibling": multi.model.label} | with_interval(_gap(mono, multi))
        for mono, multi in sibling_pairs(entries(run, models, stimuli))
    )


def compare_readouts(
    run: Workspace,
    models: Models = None,
    decoders: Models = None,
    stimuli: StimuliByLanguage = None,
) -> pd.DataFrame:
    """The best R² by the cue's side: of `models` as they are, and of `decoders` both ways."""
    both_ways = _both_ways(models_of(run, run.decoders if decoders is None else decoders))
    every = entries(run, [*models_of(run, models), *both_ways], stimuli)
    run.consult(readout_jobs)
    return stacked(
        entry.tables.r2_by_cue.assign(**entry.labels(), readout=entry.tables.readout)
        for entry in every
        if entry.job
    )


def once(rows: pd.DataFrame) -> pd.DataFrame:
    """A model that both the authors and we measured is one observation. Their rows stand for it."""
    rows = rows.sort_values("source", kind="stable")
    return rows[rows["source"] == rows.groupby(["language", "model"])["source"].transform("last")]

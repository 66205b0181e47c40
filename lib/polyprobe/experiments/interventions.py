"""Change one thing in a pair of siblings, and see what happens to the gap between them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from polyprobe import names
from polyprobe.disambiguation.interventions import ON_TOKENS, ON_VECTORS, Intervention
from polyprobe.disambiguation.stimuli import DATASETS
from polyprobe.experiments.entries import (
    Entry,
    Models,
    StimuliByLanguage,
    as_input,
    dataset,
    entries,
    list_entries,
    measure_pairs,
    published_entries,
    read_stimuli,
    sibling_pairs,
    stimuli_of,
    with_tables,
)
from polyprobe.experiments.steps import Step, listing, several
from polyprobe.experiments.workspace import Workspace
from polyprobe.jobs.execution import Execution
from polyprobe.jobs.job import Input, Job, stored
from polyprobe.profile import Stimuli
from polyprobe.stats.resampling import with_interval

type Changes = str | Intervention | Iterable[str | Intervention] | None

WHOLE_TARGETS = "whole words only"
WHOLE_CUES = "whole targets and cues only"
# Notebook 04's changes that need a forward pass, which `polyprobe run` starts early.
SPLITS = (Intervention("split_target"), Intervention("split_target", 2), Intervention("split_cue"))
NUDGES = (
    Intervention("block_cue", layers="early"),
    Intervention("block_cue", layers="late"),
    Intervention("block_cue"),
    Intervention("boost_cue", 3),
)
EFFECTS = "source stimuli language factor condition model sibling quantity plain estimate low high"


@stored("intervene", version=3, fixes_for_own_files=1, optional=True)
def measure_changed(
    folder: Path,
    model: Input,
    stimuli: Input,
    name: str,
    dose: float,
    layers: str | tuple[int, int],
    like: Input | None,
    readout: str = "auto",
    precision: str = "fp32",
    window: int | None = None,
    heads: tuple[tuple[int, int], ...] = (),
    *,
    execution: Execution,
) -> None:
    """An intervention that needs a forward pass of its own."""
    change = Intervention(name, dose, None if layers == "all" else layers, heads=heads)
    if like:
        change = replace(change, like=like.name)
    measured = measure_pairs(
        model, read_stimuli(stimuli)[0], change, readout, precision, window, execution
    )
    measured.distances.to_parquet(folder / "distances.parquet")


@listing
def intervention_jobs(run: Workspace) -> list[Step]:
    """A head start for notebook 04, on the stimuli that have cues."""
    changes = [*SPLITS, *NUDGES]
    changes += [change.control for change in changes if change.control]
    return [Step({"are_on": _are_on(run)}, None)] + [
        Step({}, _changed_job(run, entry, change))
        for pair in _experimental_siblings(run, list_entries(run))
        for entry, change in product(pair, changes)
        if _has_cues(entry.stimuli)
    ]


def _has_cues(stimuli: Stimuli) -> bool:
    if stimuli.file in DATASETS:  # which need not be downloaded to say
        return not stimuli.file.startswith("comedi")
    return bool(read_stimuli(as_input(stimuli))[0][["cue1", "cue2"]].ne("").any(axis=None))


def _changed_job(run: Workspace, entry: Entry, change: Intervention) -> Job | None:
    """None for a split of a model that has no sibling to imitate."""
    is_split = change.name in ON_TOKENS
    like = run.weights(change.like or entry.model.sibling) if is_split else None
    if not entry.job or is_split and not like:
        return None
    dose = change.dose if change.dose % 1 else int(change.dose)  # 1 and 1.0 share a key
    how = {"name": change.name, "dose": dose, "layers": change.layers or "all"}
    title = " ".join(map(str, [entry.job.title, *how.values(), *change.heads]))
    return measure_changed(title, **entry.job.arguments, **how, like=like, heads=change.heads)


def _experimental_siblings(run: Workspace, entries: list[Entry]) -> list[tuple[Entry, Entry]]:
    return sibling_pairs([entry for entry in entries if entry.job and _are_on(run)])


def _are_on(run: Workspace) -> bool:
    return getattr(run.profile.disambiguation, "interventions", True)


def intervene(
    run: Workspace,
    models: Models,
    stimuli: StimuliByLanguage,
    interventions: Changes,
    control: Changes | bool = None,
) -> pd.DataFrame:
    """How each intervention moves the siblings' best R² and their gap.

    It is measured from the plain run, from a `control`, or with `control=True` from its own.
    """
    changes = as_interventions(interventions)
    siblings = _siblings_to_change(run, models, stimuli)
    starts: dict[Intervention, Intervention | None]
    if control is True:
        starts = {change: change.control for change in changes if change.control}
    else:
        starts = dict.fromkeys(changes, as_interventions(control)[0] if control else None)
    plain = {entry.key: entry for pair in siblings for entry in pair}
    wanted = several([*starts, *filter(None, starts.values())], ())
    changed = changed_entries(run, plain.values(), wanted) | {
        (key, None): e for key, e in plain.items()
    }
    best = {key: entry.best() for key, entry in changed.items()}

    def scores(pair: tuple[Entry, Entry], change: Intervention | None) -> list[np.ndarray]:
        spared = change and change.name in ON_TOKENS  # only the monolingual model is split
        keys = [(pair[0].key, change), (pair[1].key, None if spared else change)]
        return [best[key] for key in keys] if all(key in best for key in keys) else []

    effects = []
    for pair, (change, start) in product(siblings, starts.items()):
        label = change.label
        label = f"{label.removesuffix(', all layers')}, minus control" if start else label
        if (before := scores(pair, start)) and (after := scores(pair, change)):
            effects.append((pair, change.factor, label, np.array([before, after])))
    return _effect_table(effects)


def keep_whole_words(
    run: Workspace,
    models: Models = None,
    stimuli: StimuliByLanguage = None,
    published: bool = False,
) -> pd.DataFrame:
    """As `intervene`, for leaving out the targets that either sibling cuts, and then the cues too.

    It needs no model, so it can be done on the authors' `published` measurements too.
    """
    siblings = _siblings_to_change(run, models, stimuli)
    effects = []
    sizes = {}
    siblings += sibling_pairs(
        [with_tables(run, e) for e in published_entries(run, stimuli) if published]
    )
    for pair in siblings:
        tokens = pd.concat(entry.tables.tokens for entry in pair)
        rated = pair[0].pairs
        whole = ~rated["word"].isin(tokens["word"][tokens["target_tokens"] > 1])
        samples = {WHOLE_TARGETS: whole}
        if (tokens["cue_tokens"] > 0).any():
            cut = list(tokens["sentence"][tokens["cue_tokens"] > 1])
            samples[WHOLE_CUES] = whole & ~rated[["sentence1", "sentence2"]].isin(cut).any(axis=1)
        for condition, kept in samples.items():
            if kept.sum() >= 3:
                scores = [[entry.best(k) for entry in pair] for k in (None, kept.to_numpy())]
                effects.append((pair, "tokenization", condition, np.array(scores)))
                sizes[*pair[0].key, condition] = kept.sum()
    table = _effect_table(effects)
    keys = table[["source", "language", "model", "condition"]].itertuples(index=False, name=None)
    return table.assign(pairs=[sizes.get(key, np.nan) for key in keys])


def _siblings_to_change(
    run: Workspace, models: Models, stimuli: StimuliByLanguage
) -> list[tuple[Entry, Entry]]:
    siblings = _experimental_siblings(run, entries(run, models, stimuli))
    why = "No two siblings were loaded." if _are_on(run) else "The profile turns them off."
    for code in set(stimuli_of(run, stimuli)) - {mono.language for mono, _ in siblings}:
        run.skip(f"interventions for {names.name(code)}", why)
    return siblings


def changed_entries(
    run: Workspace, plain: Iterable[Entry], changes: list[Intervention]
) -> dict[tuple[tuple[str, str, str], Any], Entry]:
    """Each entry under each change that applies to it, by its key and the change."""
    changed = {}
    steps = []
    for entry, change in product(plain, changes):
        if not (job := _changed_job(run, entry, change)):
            continue
        what = f"“{change.label}” for {names.name(entry.language)}"
        if change.name in ON_VECTORS and change.dose >= len(entry.tables.tokens) - 1:
            run.skip(what, "There are too few sentences for this dose.")
        elif change.name in ON_VECTORS:  # a cell asks again, for the difference from its control
            tables = run.once((entry.job, change), partial(entry.tables.transformed, change))
            changed[entry.key, change] = entry._replace(tables=tables)
        elif _has_cues(entry.stimuli) or change.name.startswith(("split_target", "silence")):
            steps.append(Step({"entry": entry, "change": change}, job))
        else:
            run.skip(what, "The stimuli name no cues.")
    for labels, job in run.finish(steps):
        entry = labels["entry"]
        distances = pd.read_parquet(run.store.file(job, "distances.parquet"))
        model = {"parameters": entry.tables.parameters, "causal": entry.tables.causal}
        tables = SimpleNamespace(distances=distances, **model)
        changed[entry.key, labels["change"]] = entry._replace(tables=tables)
    return changed


def _effect_table(effects: list[tuple[tuple[Entry, Entry], str, str, np.ndarray]]) -> pd.DataFrame:
    """The change in each sibling and in their gap: for each pair, and for a language's mean.

    An effect's scores are by [before or after, sibling, word left out].
    """
    grouped: dict[tuple[str, ...], dict[tuple[str, str], np.ndarray]] = defaultdict(dict)
    for (mono, multi), factor, condition, scores in effects:
        labels = (mono.source, dataset(mono.stimuli).title, mono.language, factor, condition)
        grouped[labels][mono.model.label, multi.model.label] = scores
    rows = []
    for about, by_pair in grouped.items():
        by_pair["All pairs", ""] = np.mean(list(by_pair.values()), axis=0)
        for models, scores in by_pair.items():
            one, other = scores.swapaxes(0, 1)
            quantities = {"monolingual": one, "multilingual": other, "gap": one - other}
            for quantity, (before, after) in quantities.items():
                change = with_interval(after - before).values()
                rows.append((*about, *models, quantity, before[0], *change))
    return pd.DataFrame(rows, columns=EFFECTS.split())


def as_interventions(given: Any) -> list[Intervention]:
    return [Intervention(c) if isinstance(c, str) else c for c in several(given, ())]

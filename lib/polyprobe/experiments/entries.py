"""One model on one language's rated pairs, where the first study's experiments start."""

import warnings
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyprobe import pretrained
from polyprobe.disambiguation import measurement
from polyprobe.disambiguation.interventions import Intervention
from polyprobe.disambiguation.measurement import Measurement
from polyprobe.disambiguation.stimuli import (
    DATASETS,
    Dataset,
    read_pairs,
    references,
    require_estimable,
)
from polyprobe.errors import InputError, InputWarning, require_one_of
from polyprobe.experiments.reported import Published, published_models
from polyprobe.experiments.steps import Names, Row, Step, listing, several
from polyprobe.experiments.workspace import Workspace
from polyprobe.io import sources
from polyprobe.jobs.execution import Execution
from polyprobe.jobs.job import Input, Job, stored
from polyprobe.jobs.unchanged import remembered
from polyprobe.pretrained import Network, Tokenizer
from polyprobe.profile import Model, Stimuli, declared_models, validated
from polyprobe.stats.resampling import best_r2

# As in a profile: hub names, folders or mappings; and a name or a file for each language's code.
type Models = str | Model | Mapping[str, Any] | Iterable[str | Model | Mapping[str, Any]] | None
type StimuliByLanguage = Mapping[str, str | Stimuli] | Names
KINDS = {False: "monolingual", True: "multilingual", None: "undeclared"}


@stored("measure", version=3, fixes_for_own_files=1, optional=True)
def measure_model(
    folder: Path,
    model: Input,
    stimuli: Input,
    readout: str = "auto",
    precision: str = "fp32",
    window: int | None = None,
    *,
    execution: Execution,
) -> None:
    measured = measure_pairs(
        model, read_stimuli(stimuli)[0], None, readout, precision, window, execution
    )
    measurement.save_measurement(measured, folder)


def measure_pairs(
    model: Input,
    pairs: pd.DataFrame,
    change: Intervention | None,
    readout: str,
    precision: str,
    window: int | None,
    execution: Execution,
) -> Measurement:
    pairs = pairs.assign(window_tokens=window) if window else pairs
    with pretrained.within_memory(model.reference):
        network, tokenizer = _load(model, execution.device, precision)
        return measurement.measure_loaded(network, tokenizer, pairs, change, readout)


@remembered(1)  # a model's interventions come one after another
def _load(model: Input, device: str, precision: str) -> tuple[Network, Tokenizer]:
    network = measurement.load_encoder(model.name, device, precision)
    return network, pretrained.load_tokenizer(model.name)


@remembered(4)
def read_stimuli(stimuli: Input) -> tuple[pd.DataFrame, list[str]]:
    """The pairs, and what reading them has warned of."""
    with warnings.catch_warnings(record=True, action="always", category=InputWarning) as said:
        pairs = read_pairs(stimuli.reference, stimuli.charset)
    return pairs, [str(warning.message) for warning in said if warning.category is InputWarning]


class Entry(NamedTuple):
    """One model on one language's pairs, "measured" here or "published" by the authors."""

    source: str
    stimuli: Stimuli
    language: str
    model: Model
    job: Job | None
    pairs: pd.DataFrame = None  # this and `tables` are filled in once the job is done
    tables: Any = None  # a Measurement, or the authors' tables under the same names

    @property
    def key(self) -> tuple[str, str, str]:
        return self.source, self.language, self.model.label

    def labels(self) -> Row:
        # Without a value of `multilingual`, a decoder stays out of the fits that need one.
        multilingual = None if self.tables.causal else self.model.multilingual
        return {
            "source": self.source,
            "stimuli": dataset(self.stimuli).title,
            "language": self.language,
            "model": self.model.label,
            "family": self.model.family,
            "kind": "decoder" if self.tables.causal else KINDS[multilingual],
            "multilingual": np.nan if multilingual is None else float(multilingual),
            "size": np.log10(self.tables.parameters),
        }

    def best(self, kept: np.ndarray | None = None) -> np.ndarray:
        return best_r2(self.tables.distances, self.pairs, kept)


def list_entries(
    run: Workspace, models: Models = None, stimuli: StimuliByLanguage = None
) -> list[Entry]:
    """Every model on every language: those to be measured here, then the authors'."""
    entries = []
    for (code, rated), model in product(stimuli_of(run, stimuli).items(), models_of(run, models)):
        if model.language in (None, code) and (weights := run.weights(model.name)):
            how = (model.readout, model.precision, rated.window)
            job = measure_model(f"{model.label} {code}", weights, as_input(rated), *how)
            entries.append(Entry("measured", rated, code, model, job))
    return entries + published_entries(run, stimuli)


@listing
def measurement_jobs(run: Workspace, models: Models = None) -> list[Step]:
    """The labels hold all that a row says or depends on. A model's place is no part of that."""
    entries = list_entries(run, models)
    steps = []
    labels = {m.name: m.label for m in [*models_of(run, models), *(e.model for e in entries)]}
    for entry in entries:
        about = entry.model.model_dump(exclude={"name", "readout", "precision"})
        about["sibling"] = labels.get(entry.model.sibling or "")
        about["entry"] = (entry.source, dataset(entry.stimuli).title, entry.language)
        steps.append(Step(about, entry.job))
    return steps


@listing
def rated_stimuli(run: Workspace) -> list[Step]:
    stimuli = {code: (as_input(rated), rated.rated_by) for code, rated in run.stimuli.items()}
    return [Step({"stimuli": stimuli, "models": [model.label for model in run.models]}, None)]


def dataset(stimuli: Stimuli) -> Dataset:
    unknown = Dataset(Path(stimuli.file).name, stimuli.rated_by or "not stated")
    return DATASETS.get(stimuli.file, unknown)


def as_input(stimuli: Stimuli) -> Input:
    parts = tuple(references(stimuli.file))
    checksums = " ".join(map(sources.fingerprint, parts))
    return Input(stimuli.file, checksums, stimuli.charset, parts=parts)


def published_entries(run: Workspace, stimuli: StimuliByLanguage = None) -> list[Entry]:
    return [
        Entry("published", rated, code, Model.model_validate(name), None)
        for code, rated in stimuli_of(run, stimuli).items()
        if getattr(run.profile.disambiguation, "published", False)
        for name in declared_models()
        if name.rpartition("/")[2] in published_models(rated.file)
    ]


def models_of(run: Workspace, given: Models) -> list[Model]:
    """A bare name of one of the profile's models keeps what the profile says of it."""
    known = {model.name: model for model in run.models}
    models = []
    for one in [given] if isinstance(given, Model | Mapping) else several(given, run.models):
        model = validated(Model, str(one) if isinstance(one, Path) else one, run.here)
        models.append(
            known.get(one, known.get(model.name, model)) if isinstance(one, str) else model
        )
    models = several(models, ())
    if len({model.label for model in models}) < len(models):
        raise InputError("Two models have one label. Write {'name': ..., 'label': ...}.")
    return models


def stimuli_of(run: Workspace, given: StimuliByLanguage) -> dict[str, Stimuli]:
    if isinstance(given, Mapping):
        return {code: validated(Stimuli, rated, run.here) for code, rated in given.items()}
    for code in (codes := several(given, run.stimuli)):
        require_one_of("language", code, run.stimuli)
    return {code: run.stimuli[code] for code in codes}


def sibling_pairs(entries: list[Entry]) -> list[tuple[Entry, Entry]]:
    """Each monolingual model with its multilingual sibling, on the same pairs."""
    return [
        (one, other)
        for one, other in product(entries, entries)
        if one[:3] == other[:3] and one.model.sibling == other.model.name
    ]


def pairs(run: Workspace, stimuli: Stimuli) -> pd.DataFrame:
    rated, notes = read_stimuli(as_input(stimuli))
    run.consult(rated_stimuli)
    for note in notes:
        run.note(dataset(stimuli).title, note)
    require_estimable(rated)
    return rated.copy()


def ratings(run: Workspace, stimuli: StimuliByLanguage = None) -> pd.DataFrame:
    """Every pair, with its language and who rated it."""
    frames = []
    for code, own in stimuli_of(run, stimuli).items():
        rated = pairs(run, own)
        title, rated_by, agreement = dataset(own)
        agreement = rated.attrs.get("agreement", agreement)
        labels = {"language": code, "stimuli": title, "rated_by": rated_by, "agreement": agreement}
        frames.append(rated.assign(**labels))
    columns = ["language", "stimuli", "rated_by", "agreement"]
    return stacked(frames or [pd.DataFrame(columns=columns)])


def published(run: Workspace, stimuli: StimuliByLanguage = None) -> list[Entry]:
    """The authors' measurements, if the profile asks for them."""
    run.consult(measurement_jobs)
    return [with_tables(run, entry) for entry in published_entries(run, stimuli)]


def entries(
    run: Workspace, models: Models = None, stimuli: StimuliByLanguage = None
) -> list[Entry]:
    """As `list_entries`, with each one's pairs and tables."""
    listed = list_entries(run, models, stimuli)
    codes = stimuli_of(run, stimuli)
    for model in models_of(run, models):
        if model.language not in (None, *codes, *run.profile.languages("disambiguation")):
            run.skip(model.label, f"There are no stimuli in its language, {model.language}.")
    done = {job for _, job in run.finish(Step({}, entry.job) for entry in listed)}
    run.consult(measurement_jobs)
    opened = [with_tables(run, entry) for entry in listed if entry.job in done or not entry.job]
    if codes and not opened:
        reasons = " ".join(run.told["skipped"].values())
        raise InputError(f"No model could be measured. {reasons} See `models:` in the profile.")
    return opened


def with_tables(run: Workspace, entry: Entry) -> Entry:
    rated = pairs(run, entry.stimuli)
    name = entry.model.name
    file = entry.stimuli.file
    if not entry.job:
        tables = run.once((name, file), lambda: Published(name, file, rated))
        return entry._replace(pairs=rated, tables=tables)
    folder = run.store.folder(entry.job)
    measured = run.once(folder, lambda: measurement.load_measurement(folder, rated))
    for note in measured.notes:
        run.note(f"{entry.model.label} on {dataset(entry.stimuli).title} ({entry.language})", note)
    return entry._replace(pairs=rated, tables=measured)


def stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True) if (frames := list(frames)) else pd.DataFrame()

"""The study of disambiguation: any models, on any stimuli, under any intervention."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyprobe import pretrained
from polyprobe.disambiguation import measurement
from polyprobe.disambiguation.datasets import sample_uses
from polyprobe.disambiguation.interventions import ON_TOKENS, ON_VECTORS, Intervention
from polyprobe.disambiguation.measurement import Measurement
from polyprobe.disambiguation.stimuli import (
    DATASETS,
    Dataset,
    read_pairs,
    references,
    require_estimable,
)
from polyprobe.errors import InputError, InputWarning, Unavailable, require_one_of
from polyprobe.experiments import Names, Row, Step, Workspace, several
from polyprobe.experiments.reported import Published, published_models
from polyprobe.io import sources
from polyprobe.jobs import Execution, Input, Job, stored
from polyprobe.jobs.store import reading
from polyprobe.jobs.unchanged import remembered
from polyprobe.pretrained import Network, Tokenizer
from polyprobe.profile import Model, NaturalText, Stimuli, declared_models, validated
from polyprobe.stats.resampling import (
    best_r2,
    gap_in_best_r2,
    r2_by_layer,
    score_layers,
    was_read,
    with_interval,
)

# As in a profile: hub names, folders or mappings; and a name or a file for each language's code.
type Models = str | Model | Mapping[str, Any] | Iterable[str | Model | Mapping[str, Any]] | None
type StimuliByLanguage = Mapping[str, str | Stimuli] | Names
type Changes = str | Intervention | Iterable[str | Intervention] | None

WHOLE_TARGETS, WHOLE_CUES = "whole words only", "whole targets and cues only"
KINDS = {False: "monolingual", True: "multilingual", None: "undeclared"}
TABLES = ("r2", "distances", "isotropy", "spread", "attention", "tokens")
EFFECTS = "source stimuli language factor condition model sibling quantity plain estimate low high"
NATURAL_TEXT = (
    "source stimuli language model sibling r2 sibling_r2 estimate low high pairs words uses "
    "target_tokens sibling_target_tokens cut_alike layer sibling_layer"
)

# Stored functions.


@stored("measure", version=3, optional=True)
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
    measured = _measure(model, _read(stimuli)[0], None, readout, precision, window, execution)
    measurement.save_measurement(measured, folder)


@stored("intervene", version=3, optional=True)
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
        change = replace(change, like=pretrained.at_revision(like.reference, like.fingerprint))
    measured = _measure(model, _read(stimuli)[0], change, readout, precision, window, execution)
    measured.distances.to_parquet(folder / "distances.parquet")


@stored("natural", version=3, optional=True)
def measure_uses(
    folder: Path,
    model: Input,
    stimuli: Input,
    max_uses: int | None = None,
    readout: str = "auto",
    precision: str = "fp32",
    window: int | None = None,
    *,
    execution: Execution,
) -> Row:
    """Natural text has too many vectors to keep. What is stored holds none of the text either."""
    with reading():
        pairs, data_notes = _read(stimuli)
        pairs = sample_uses(pairs, max_uses) if max_uses else pairs
        require_estimable(pairs)
    measured = _measure(model, pairs, None, readout, precision, window, execution)
    pd.DataFrame(dict(pairs[["word", "relatedness"]])).to_parquet(folder / "ratings.parquet")
    measured.distances.to_parquet(folder / "distances.parquet")
    tokens = measured.tokens["target_tokens"].tolist()
    return {"target_tokens": tokens, "notes": measured.notes, "data_notes": data_notes}


def _measure(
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
    name = pretrained.at_revision(model.reference, model.fingerprint)
    network = measurement.load_encoder(name, device, precision)
    return network, pretrained.load_tokenizer(name)


@remembered(4)
def _read(stimuli: Input) -> tuple[pd.DataFrame, list[str]]:
    """The pairs, and what reading them has warned of."""
    with warnings.catch_warnings(record=True, action="always", category=InputWarning) as said:
        pairs = read_pairs(stimuli.reference, stimuli.charset)
    return pairs, [str(warning.message) for warning in said if warning.category is InputWarning]


# The lists of jobs.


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
    for (code, rated), model in product(_stimuli(run, stimuli).items(), _models(run, models)):
        if model.language in (None, code) and (weights := run.weights(model.name)):
            how = (model.readout, model.precision, rated.window)
            job = measure_model(f"{model.label} {code}", weights, as_input(rated), *how)
            entries.append(Entry("measured", rated, code, model, job))
    return entries + _published(run, stimuli)


def measurement_jobs(run: Workspace, models: Models = None) -> list[Step]:
    """The labels hold all that a row says or depends on. A model's place is no part of that."""
    entries, steps = list_entries(run, models), []
    labels = {m.name: m.label for m in [*_models(run, models), *(e.model for e in entries)]}
    for entry in entries:
        about = entry.model.model_dump(exclude={"name", "readout", "precision"})
        about["sibling"] = labels.get(entry.model.sibling or "")
        about["entry"] = (entry.source, dataset(entry.stimuli).title, entry.language)
        steps.append(Step(about, entry.job))
    return steps


def readout_jobs(run: Workspace) -> list[Step]:
    return measurement_jobs(run, [*run.models, *_both_ways(run.decoders)])


def sibling_jobs(run: Workspace) -> list[Step]:
    siblings = _experimental_siblings(run, list_entries(run))
    return [*measurement_jobs(run), Step({"siblings": len(siblings)}, None)]


def intervention_jobs(run: Workspace) -> list[Step]:
    """A head start for notebook 04, on the stimuli that have cues."""
    changes = [Intervention("split_target", 2), Intervention("boost_cue", 3)]
    changes += [Intervention(name) for name in ("split_target", "split_cue")]
    changes += [Intervention("block_cue", layers=half) for half in ("early", "late", None)]
    changes += [change.control for change in changes if change.control]
    return [
        Step({}, _changed_job(run, entry, change))
        for pair in _experimental_siblings(run, list_entries(run))
        for entry, change in product(pair, changes)
        if _has_cues(entry.stimuli)
    ]


def _has_cues(stimuli: Stimuli) -> bool:
    if stimuli.file in DATASETS:  # which need not be downloaded to say
        return not stimuli.file.startswith("comedi")
    return bool(_read(as_input(stimuli))[0][["cue1", "cue2"]].ne("").any(axis=None))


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


def natural_text_jobs(run: Workspace, languages: Mapping[str, Any] | None = None) -> list[Step]:
    """For each language that has both: its own model, and then the multilingual one."""
    settings, steps = run.natural_text, []
    given = {"languages": run.natural_languages if languages is None else languages}
    for code, language in validated(NaturalText, given, run.here).languages.items():
        rated = language.stimuli or Stimuli(file=f"comedi-{code}")
        both = [(m, run.weights(m.name)) for m in (language.model, settings.multilingual)]
        for model, weights in both if all(weights for _, weights in both) else ():
            precision = (model if "precision" in model.model_fields_set else settings).precision
            how = (settings.max_uses, model.readout, precision, rated.window or settings.window)
            job = measure_uses(f"{model.label} {code}", weights, as_input(rated), *how)
            labels = {"stimuli": dataset(rated).title, "language": code, "model": model.label}
            steps.append(Step(labels, job))
    return steps


def dataset(stimuli: Stimuli) -> Dataset:
    unknown = Dataset(Path(stimuli.file).name, stimuli.rated_by or "not stated")
    return DATASETS.get(stimuli.file, unknown)


def as_input(stimuli: Stimuli) -> Input:
    parts = tuple(references(stimuli.file))
    checksums = " ".join(map(sources.fingerprint, parts))
    return Input(stimuli.file, checksums, stimuli.charset, parts=parts)


def _published(run: Workspace, stimuli: StimuliByLanguage = None) -> list[Entry]:
    return [
        Entry("published", rated, code, Model.model_validate(name), None)
        for code, rated in _stimuli(run, stimuli).items()
        if getattr(run.profile.disambiguation, "published", False)
        for name in declared_models()
        if name.rpartition("/")[2] in published_models(rated.file)
    ]


def _models(run: Workspace, given: Models) -> list[Model]:
    """A bare name of one of the profile's models keeps what the profile says of it."""
    known, models = {model.name: model for model in run.models}, []
    for one in [given] if isinstance(given, Model | Mapping) else several(given, run.models):
        model = validated(Model, str(one) if isinstance(one, Path) else one, run.here)
        models.append(
            known.get(one, known.get(model.name, model)) if isinstance(one, str) else model
        )
    models = several(models, ())
    if len({model.label for model in models}) < len(models):
        raise InputError("Two models have one label. Write {'name': ..., 'label': ...}.")
    return models


def _stimuli(run: Workspace, given: StimuliByLanguage) -> dict[str, Stimuli]:
    if isinstance(given, Mapping):
        return {code: validated(Stimuli, rated, run.here) for code, rated in given.items()}
    for code in (codes := several(given, run.stimuli)):
        require_one_of("language", code, run.stimuli)
    return {code: run.stimuli[code] for code in codes}


def _both_ways(decoders: list[Model]) -> list[Model]:
    return [
        model.model_copy(update={"readout": readout, "label": f"{model.label}, {words}"})
        for model in decoders
        for readout, words in {"in_place": "in place", "repeat": "repeated"}.items()
    ]


def _siblings(entries: list[Entry]) -> list[tuple[Entry, Entry]]:
    """Each monolingual model with its multilingual sibling, on the same pairs."""
    return [
        (one, other)
        for one, other in product(entries, entries)
        if one[:3] == other[:3] and one.model.sibling == other.model.name
    ]


def _gap(mono: Entry, multi: Entry) -> np.ndarray:
    return gap_in_best_r2(mono.tables.distances, multi.tables.distances, mono.pairs)


def _experimental_siblings(run: Workspace, entries: list[Entry]) -> list[tuple[Entry, Entry]]:
    wanted = getattr(run.profile.disambiguation, "interventions", True)
    return _siblings([entry for entry in entries if entry.job and wanted])


# What a cell calls.


def pairs(run: Workspace, stimuli: Stimuli) -> pd.DataFrame:
    rated, notes = _read(as_input(stimuli))
    for note in notes:
        run.note(dataset(stimuli).title, note)
    require_estimable(rated)
    return rated.copy()


def ratings(run: Workspace, stimuli: StimuliByLanguage = None) -> pd.DataFrame:
    """Every pair, with its language and who rated it."""
    frames = []
    for code, own in _stimuli(run, stimuli).items():
        rated = pairs(run, own)
        title, rated_by, agreement = dataset(own)
        agreement = rated.attrs.get("agreement", agreement)
        labels = {"language": code, "stimuli": title, "rated_by": rated_by, "agreement": agreement}
        frames.append(rated.assign(**labels))
    columns = ["language", "stimuli", "rated_by", "agreement"]
    return _stack(frames or [pd.DataFrame(columns=columns)])


def published(run: Workspace, stimuli: StimuliByLanguage = None) -> list[Entry]:
    """The authors' measurements, if the profile asks for them."""
    return [_open(run, entry) for entry in _published(run, stimuli)]


def entries(
    run: Workspace, models: Models = None, stimuli: StimuliByLanguage = None
) -> list[Entry]:
    """As `list_entries`, with each one's pairs and tables."""
    listed, codes = list_entries(run, models, stimuli), _stimuli(run, stimuli)
    for model in _models(run, models):
        if model.language not in (None, *codes, *run.profile.languages("disambiguation")):
            run.skip(model.label, f"There are no stimuli in its language, {model.language}.")
    done = {job for _, job in run.finish(Step({}, entry.job) for entry in listed)}
    opened = [_open(run, entry) for entry in listed if entry.job in done or not entry.job]
    if codes and not opened:
        reasons = " ".join(run.told["skipped"].values())
        raise InputError(f"No model could be measured. {reasons} See `models:` in the profile.")
    return opened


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
        changed = _changed(run, plain, _changes(interventions))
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
            return _stack(frames).query("source == 'measured'") if frames else _stack([])
        depth = {"layers": rows["layer"].max()} if "layer" in rows else {}
        frames.append(rows.assign(**entry.labels(), **depth, **condition))
    return _stack(frames)


def compare_siblings(
    run: Workspace, models: Models = None, stimuli: StimuliByLanguage = None
) -> pd.DataFrame:
    """The gap in best R² between siblings, with a paired interval."""
    return pd.DataFrame(
        mono.labels() | {"sibling": multi.model.label} | with_interval(_gap(mono, multi))
        for mono, multi in _siblings(entries(run, models, stimuli))
    )


def compare_readouts(
    run: Workspace,
    models: Models = None,
    decoders: Models = None,
    stimuli: StimuliByLanguage = None,
) -> pd.DataFrame:
    """The best R² by the cue's side: of `models` as they are, and of `decoders` both ways."""
    both_ways = _both_ways(_models(run, run.decoders if decoders is None else decoders))
    return _stack(
        entry.tables.r2_by_cue.assign(**entry.labels(), readout=entry.tables.readout)
        for entry in entries(run, [*_models(run, models), *both_ways], stimuli)
        if entry.job
    )


def compare_on_natural_text(
    run: Workspace, languages: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """Each language's gap in best R². `languages` maps a code to its own model, as in a profile."""
    if not languages and not run.profile.languages("natural_text"):
        why = "It needs a data set to be downloaded, and this profile asks for none."
        run.skip("natural text", why)
    by_language = defaultdict(list)
    for labels, job in run.finish(natural_text_jobs(run, languages)):
        by_language[labels["language"]].append((labels, job))
    rows = [_natural_row(run, both) for both in by_language.values() if len(both) == 2]
    return pd.DataFrame(rows, columns=NATURAL_TEXT.split())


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
    changes, siblings = _changes(interventions), _siblings_to_change(run, models, stimuli)
    starts: dict[Intervention, Intervention | None]
    if control is True:
        starts = {change: change.control for change in changes if change.control}
    else:
        starts = dict.fromkeys(changes, _changes(control)[0] if control else None)
    plain = {entry.key: entry for pair in siblings for entry in pair}
    wanted = several([*starts, *filter(None, starts.values())], ())
    changed = _changed(run, plain.values(), wanted) | {(key, None): e for key, e in plain.items()}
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
    siblings, effects, sizes = _siblings_to_change(run, models, stimuli), [], {}
    siblings += _siblings([_open(run, e) for e in _published(run, stimuli) if published])
    for pair in siblings:
        tokens, rated = pd.concat(entry.tables.tokens for entry in pair), pair[0].pairs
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


def _open(run: Workspace, entry: Entry) -> Entry:
    rated, name, file = pairs(run, entry.stimuli), entry.model.name, entry.stimuli.file
    if not entry.job:
        tables = run.once((name, file), lambda: Published(name, file, rated))
        return entry._replace(pairs=rated, tables=tables)
    folder = run.store.folder(entry.job)
    measured = run.once(folder, lambda: measurement.load_measurement(folder, rated))
    for note in measured.notes:
        run.note(f"{entry.model.label} on {dataset(entry.stimuli).title} ({entry.language})", note)
    return entry._replace(pairs=rated, tables=measured)


def _natural_row(run: Workspace, both: list[tuple[Row, Job]]) -> Row:
    pairs = pd.read_parquet(run.store.folder(both[0][1]) / "ratings.parquet")
    row = {"source": "measured", **both[0][0], "sibling": both[1][0]["model"]}
    best, tokens = [], []
    tables = {job: pd.read_parquet(run.store.folder(job) / "distances.parquet") for _, job in both}
    kept = was_read(*tables.values())
    for prefix, (labels, job) in zip(("", "sibling_"), both, strict=True):
        result, where = run.store.result(job), "{stimuli} ({language})".format_map(labels)
        for note in result["data_notes"]:
            run.note(where, note)
        for note in result["notes"]:
            run.note(f"{labels['model']} on {where}", note)
        distances = tables[job]
        best.append(best_r2(distances, pairs, kept))
        tokens.append(np.array(result["target_tokens"]))
        row[f"{prefix}r2"], row[f"{prefix}target_tokens"] = best[-1][0], tokens[-1].mean()
        row[f"{prefix}layer"] = r2_by_layer(distances, pairs)["r2"].fillna(0).argmax()
    row |= {"pairs": kept.sum(), "words": pairs["word"].nunique(), "uses": len(tokens[0])}
    return row | with_interval(best[0] - best[1]) | {"cut_alike": np.mean(tokens[0] == tokens[1])}


def _siblings_to_change(
    run: Workspace, models: Models, stimuli: StimuliByLanguage
) -> list[tuple[Entry, Entry]]:
    siblings = _experimental_siblings(run, entries(run, models, stimuli))
    for code in set(_stimuli(run, stimuli)) - {mono.language for mono, _ in siblings}:
        run.skip(f"interventions for {code}", "They are off, or no two siblings were loaded.")
    return siblings


def _changed(
    run: Workspace, plain: Iterable[Entry], changes: list[Intervention]
) -> dict[tuple[tuple[str, str, str], Any], Entry]:
    """Each entry under each change that applies to it, by its key and the change."""
    changed, steps = {}, []
    for entry, change in product(plain, changes):
        if not (job := _changed_job(run, entry, change)):
            continue
        what = f"“{change.label}” for {entry.language}"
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
        entry, distances = (
            labels["entry"],
            pd.read_parquet(run.store.folder(job) / "distances.parquet"),
        )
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
        for names, scores in by_pair.items():
            one, other = scores.swapaxes(0, 1)
            quantities = {"monolingual": one, "multilingual": other, "gap": one - other}
            for quantity, (before, after) in quantities.items():
                change = with_interval(after - before).values()
                rows.append((*about, *names, quantity, before[0], *change))
    return pd.DataFrame(rows, columns=EFFECTS.split())


def _changes(given: Any) -> list[Intervention]:
    return [Intervention(c) if isinstance(c, str) else c for c in several(given, ())]


def _stack(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True) if (frames := list(frames)) else pd.DataFrame()

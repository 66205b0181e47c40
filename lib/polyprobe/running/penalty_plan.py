"""The units of the study of disambiguation, and their results beside the authors'."""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyprobe import pretrained, sources
from polyprobe.disambiguation.datasets import DATASETS, Dataset
from polyprobe.disambiguation.published import Published, published_models
from polyprobe.disambiguation.stimuli import read_pairs, references, require_estimable
from polyprobe.errors import Unavailable
from polyprobe.running.profile import Disambiguation, Model, declared_models
from polyprobe.running.units import Input, Store, Unit


class Condition(NamedTuple):
    """An intervention that needs a forward pass of its own."""

    name: str
    dose: int
    layers: str = "all"  # or the "early" or the "late" half


SPLITS = [Condition("split_target", 1), Condition("split_target", 2), Condition("split_cue", 1)]
NUDGES = [
    Condition(f"block_{word}", 1, half)
    for half in ("early", "late", "all")
    for word in ("cue", "other")
]
NUDGES += [Condition("boost_cue", 3), Condition("boost_other", 3)]
KINDS = {False: "monolingual", True: "multilingual", None: "undeclared"}


class Entry(NamedTuple):
    """One model on one language's pairs, "measured" here or "published" by the authors."""

    source: str
    stimuli: str
    language: str
    model: Model
    pairs: pd.DataFrame
    tables: Any  # a Measurement, or the authors' tables under the same names

    def labels(self) -> dict[str, Any]:
        multilingual = self.model.multilingual
        return {
            "source": self.source,
            "stimuli": self.stimuli,
            "language": self.language,
            "model": self.model.label,
            "family": self.model.family,
            "kind": KINDS[multilingual],
            "multilingual": np.nan if multilingual is None else float(multilingual),
            "size": np.log10(self.tables.parameters),
        }


def stack(entries: Iterable[Entry], table: Callable[[Entry], pd.DataFrame]) -> pd.DataFrame:
    """Each entry's table, one below another, labelled with its model and language."""
    frames = [table(entry).assign(**entry.labels()) for entry in entries]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def siblings(entries: list[Entry]) -> list[tuple[Entry, Entry]]:
    """Each monolingual model with its multilingual sibling, on the same pairs."""
    return [
        (one, other)
        for one in entries
        for other in entries
        if one[:3] == other[:3] and one.model.sibling == other.model.name
    ]


class PenaltyPlan:
    def __init__(self, settings: Disambiguation | None, languages: list[str]) -> None:
        self._settings, self.languages = settings, languages
        self.unavailable: dict[str, str] = {}  # a model's label -> why

    @property
    def settings(self) -> Disambiguation:
        assert self._settings  # without settings there is no language to ask about
        return self._settings

    @cached_property
    def pairs(self) -> dict[str, pd.DataFrame]:
        named = {code: self.settings.stimuli[code] for code in self.languages}
        pairs = {code: read_pairs(own.file, own.encoding) for code, own in named.items()}
        for frame in pairs.values():
            require_estimable(frame)
        return pairs

    def dataset(self, language: str) -> Dataset:
        own = self.settings.stimuli[language]
        return DATASETS.get(own.file) or Dataset(Path(own.file).name, own.rated_by or "not stated")

    def stimuli(self, language: str) -> Input:
        own = self.settings.stimuli[language]
        checksums = " ".join(map(sources.fingerprint, references(own.file)))
        return Input(own.file, checksums, own.encoding)

    def models(self, language: str) -> list[Model]:
        return [model for model in self.settings.models if model.language in (None, language)]

    def determinants(self, language: str) -> list[Any]:
        """What a language's rows in the result tables depend on."""
        models = self.models(language)
        revisions = [pretrained.local_revision(model.name) for model in models]
        options = self.settings.model_dump(exclude={"stimuli", "models"})
        return [self.stimuli(language), models, revisions, options]

    @cached_property
    def loadable(self) -> dict[str, Input]:
        found = {}
        for model in {m.name: m for code in self.languages for m in self.models(code)}.values():
            try:
                found[model.name] = Input(model.name, pretrained.revision(model.name))
            except Unavailable as error:
                self.unavailable[model.label] = str(error)
        return found

    @cached_property
    def measurements(self) -> dict[tuple[str, str], Unit]:
        """By language and model name."""
        return {
            (code, model.name): Unit(
                "measure",
                f"{model.label} {code}",
                {"model": self.loadable[model.name], "stimuli": self.stimuli(code)},
            )
            for code in self.languages
            for model in self.models(code)
            if model.name in self.loadable
        }

    @cached_property
    def interventions(self) -> dict[tuple[str, str, Condition], Unit]:
        """For the siblings of which both can be loaded. Only the monolingual one is split."""
        units = {}
        for code in self.languages if self.languages and self.settings.interventions else ():
            cued = self.pairs[code][["cue1", "cue2"]].ne("").any(axis=None)
            for model in self.models(code):
                if not {(code, model.name), (code, model.sibling)} <= set(self.measurements):
                    continue
                wanted = [(model.name, c) for c in SPLITS if cued or c.name == "split_target"]
                wanted += [(n, c) for n in (model.name, str(model.sibling)) for c in NUDGES if cued]
                for name, condition in wanted:
                    plain = self.measurements[code, name]
                    like = self.loadable[str(model.sibling)] if condition in SPLITS else None
                    arguments = {**plain.arguments, "like": like, **condition._asdict()}
                    title = " ".join(map(str, [plain.name, *condition]))
                    units[code, name, condition] = Unit("intervene", title, arguments)
        return units

    def measured(self, store: Store) -> list[Entry]:
        from polyprobe.disambiguation.measurement import load_measurement

        return [
            Entry(
                "measured",
                self.dataset(code).title,
                code,
                model,
                pairs,
                load_measurement(store.folder(unit), pairs),
            )
            for code, pairs in self.pairs.items()
            for model in self.models(code)
            if (unit := self.measurements.get((code, model.name))) and store.is_done(unit)
        ]

    def published(self) -> list[Entry]:
        return [
            Entry(
                "published",
                self.dataset(code).title,
                code,
                Model.model_validate(name),
                pairs,
                Published(name, file, pairs),
            )
            for code, pairs in self.pairs.items()
            for file in [self.settings.stimuli[code].file]
            for name in declared_models()
            if self.settings.published and name.rpartition("/")[2] in published_models(file)
        ]

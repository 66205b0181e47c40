"""What the study of positions checks its models against, and how it repeats them."""

from pathlib import Path
from typing import Any

import pandas as pd

from polyprobe import pretrained
from polyprobe.engine.units import Input
from polyprobe.errors import Unavailable
from polyprobe.studies import control_units as units
from polyprobe.studies.language import LanguagePlan
from polyprobe.studies.positions import PositionStudy, score_rows
from polyprobe.studies.workspace import Step, several

CONTROLS = "language task metric control name seed value items"
REPLICATES = "language encoding start pretraining_seed task seed metric value"


class ControlledStudy(PositionStudy):
    @property
    def twinned(self) -> list[str]:
        """The encodings whose models get an untrained twin for the tasks, and so a gate."""
        named = self.settings.controls.encodings or ()
        return [encoding for encoding in self.encodings if encoding in named] or self.encodings

    def controls(
        self, tasks: Any = None, languages: Any = None, encodings: Any = None
    ) -> pd.DataFrame:
        """Untrained models, trivial methods and the ceiling, on the tasks and on minimal pairs."""
        steps, seeds = [], self.seeds[: self.settings.controls.untrained_seeds]
        encodings = several(encodings, self.twinned)
        for own in self._languages(languages):
            for labels, unit in self._finetunings([own.untrained()], tasks, encodings, seeds):
                if labels["encoding"] != "zeroed":  # which, untrained, is the model with none
                    steps.append(_step(own, labels["task"], "untrained", labels["encoding"], unit))
            for task in filter(own.task_files.__contains__, several(tasks, self.tasks)):
                data = (task, own.task_files[task], own.limits(task))
                steps.append(
                    _step(own, task, "baseline", "", units.Baselines(f"{own.code} {task}", *data))
                )
                for name, model in self.ceiling().items():
                    unit = units.Ceiling(f"{own.code} {task}", model, *data, self.seeds[0])
                    steps.append(_step(own, task, "pretrained", name, unit))
            for name in self._encodings(encodings, zeroed=False) if own.pairs_file else ():
                steps.append(
                    _step(own, "minimal_pairs", "untrained", name, own.untrained().pairs(name))
                )
            if own.pairs_file:
                steps.append(
                    _step(own, "minimal_pairs", "baseline", "", own.counts(own.pairs_file))
                )
        return self._frame(steps, _by_name(score_rows), CONTROLS)

    def phenomena(self, languages: Any = None, encodings: Any = None) -> pd.DataFrame:
        """Each set of minimal pairs, by phenomenon: for each encoding, and for counts of tokens."""
        steps = []
        for own in self._languages(languages):
            for name, file in own.pair_sets.items():
                labels = {"language": own.code, "set": name}
                for encoding in self._encodings(encodings, zeroed=False):
                    steps.append(Step(labels | {"name": encoding}, own.pairs(encoding, file)))
                steps.append(Step(labels, own.counts(file)))

        def rows(found: Any) -> list[dict[str, Any]]:
            whole = {"all": found["scores"] | {"pairs": found["pairs"]}} if "pairs" in found else {}
            return [
                {"phenomenon": p} | row for p, row in (found.get("phenomena", {}) | whole).items()
            ]

        return self._frame(steps, _by_name(rows), "language set name phenomenon pairs accuracy")

    def probe_words(self, languages: Any = None, encodings: Any = None) -> pd.DataFrame:
        """By layer: can a probe tell from a word's vector that the word is out of place?"""
        steps = [
            Step({"language": own.code, "encoding": encoding}, own.word_probe(own.model(encoding)))
            for own in self._languages(languages)
            for encoding in self._encodings(encodings, zeroed=False)
            if "ud" in own.task_files
        ]
        return self._frame(steps, list, "language encoding layer accuracy sentences")

    def probe_controls(self, languages: Any = None, encodings: Any = None) -> pd.DataFrame:
        """As `controls`, for the last layer of both probes."""
        steps, words = [], "out_of_place"
        for own in filter(lambda own: "ud" in own.task_files, self._languages(languages)):
            for name in self._encodings(encodings, zeroed=False):
                twin = own.untrained()
                steps.append(_step(own, "bigram_shift", "untrained", name, twin.probe(name)))
                steps.append(_step(own, words, "untrained", name, own.word_probe(twin.model(name))))
            steps.append(_step(own, words, "baseline", "letters", own.word_probe(None)))
            for name, model in self.ceiling().items():
                steps.append(_step(own, words, "pretrained", name, own.word_probe(model)))

        def last(layers: Any) -> list[dict[str, Any]]:
            found = layers[-1]
            return [{"metric": "accuracy", "value": found["accuracy"], "items": found["sentences"]}]

        found = self._frame(steps, last, CONTROLS)
        coins = found[found["task"] == "bigram_shift"].drop_duplicates("language")
        return pd.concat([found, coins.assign(control="baseline", name="coin", value=0.5)])

    @property
    def replicated(self) -> list[str]:
        """The languages whose pretraining the profile repeats, with other seeds or starts."""
        again = self.settings.replications
        chosen = [code for code in self.languages if code in (again.languages or self.languages)]
        return chosen if again.seeds or again.starts else []

    def replicate(
        self, languages: Any = None, seeds: Any = None, starts: Any = None
    ) -> pd.DataFrame:
        """The last loss and the parser's scores: as they are, and from each other seed or start."""
        again, recipe = self.settings.replications, self.settings.pretraining
        variants = [
            (recipe.start, s) for s in [recipe.seed, *self._seeds(several(seeds, again.seeds))]
        ]
        variants += [(start, recipe.seed) for start in several(starts, again.starts)]
        steps = []
        for own in self._languages(several(languages, self.replicated)):
            for start, seed in dict.fromkeys(variants):
                other, encodings = own.varied(start, seed), self._encodings(None, zeroed=False)
                about = {"language": own.code, "start": start, "pretraining_seed": seed}
                for encoding in encodings:
                    labels = {"encoding": encoding, "task": "pretraining", "seed": seed}
                    steps.append(Step(about | labels, other.model(encoding)))
                tuned = self._finetunings([other], "ud", encodings, None)
                steps += [Step(about | labels, unit) for labels, unit in tuned]

        def rows(found: Any) -> list[dict[str, Any]]:
            is_history = isinstance(found, list)
            return [{"metric": "loss"} | found[-1]] if is_history else score_rows(found)

        return self._frame(steps, rows, REPLICATES)

    def ceiling(self) -> dict[str, Input]:
        return (
            self.frozen(self.settings.controls.pretrained, "the ceiling") if self.languages else {}
        )

    def frozen(self, name: str | None, purpose: str) -> dict[str, Input]:
        """A pretrained model by its short name, if it can be had. Planning asks no server."""
        if name and self._planned is None:
            try:
                pretrained.revision(name)
            except Unavailable as error:
                self.skip(purpose, str(error))
        revision = name and pretrained.local_revision(name)
        return {Path(name).name: Input(name, revision, is_model=True)} if name and revision else {}


def _step(own: LanguagePlan, task: str, control: str, name: str, unit: Any) -> Step:
    labels = {"language": own.code, "task": task, "control": control, "name": name}
    return Step(labels | {"seed": getattr(unit, "seed", 0)}, unit)


def _by_name(rows: Any) -> Any:
    """For steps of which some report one result, and others one for each baseline."""

    def named(found: dict[str, Any]) -> list[dict[str, Any]]:
        if "scores" in found:
            return rows(found)
        return [row | {"name": name} for name, one in found.items() for row in rows(one)]

    return named

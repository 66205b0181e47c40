import html
from types import SimpleNamespace
from typing import Any

import pandas as pd
from IPython.display import Markdown, display

from polyprobe import book
from polyprobe.disambiguation.interventions import Intervention
from polyprobe.engine.units import Input
from polyprobe.studies.language import LanguagePlan
from polyprobe.studies.penalty import dataset
from polyprobe.studies.workspace import Step


def say(text: str) -> None:
    display(Markdown(html.escape(text, quote=False)))


class _Own(book.Chapter):
    def is_trial(self) -> bool:
        return False


class Chapter:
    def __init__(self, number: str, profile: str, language: Any, out: str | None) -> None:
        self._run = run = _Own(number, profile, language, out)
        self.languages, self.result = run.codes, run.store.result
        self._repr_markdown_ = run._repr_markdown_

    def __getattr__(self, name: str) -> Any:
        return getattr(self._run, name)

    def prepare(self) -> None:
        run, stages = self._run, {"typology": _tokens, "tasks": _tasks, "probing": _probes}
        run.finish(
            run.plan((stages | {"pretraining": _Own.pretrain}).get(run.part.name, run.part.request))
        )

    def entries(self) -> list[Any]:
        entries = self._run.entries()
        self.prepare()
        return entries

    def table(self, name: str, frame: pd.DataFrame, *caption: str, **source: str) -> None:
        self._run.table(name, frame.reset_index(drop=True), *caption, **source)

    @property
    def penalty(self) -> Any:
        run = self._run
        return SimpleNamespace(
            settings=run.profile.disambiguation,
            languages=list(run.stimuli),
            pairs={code: run.pairs(own) for code, own in run.stimuli.items()},
            dataset=lambda code: dataset(run.stimuli[code]),
            models=lambda code: [m for m in run.models if m.language in (None, code)],
            published=run.published,
            interventions=SimpleNamespace(get=self._intervention),
        )

    @property
    def plans(self) -> dict[str, Any]:
        return {code: self._plan(self._run.language(code)) for code in self._run.languages}

    @property
    def sweep(self) -> dict[tuple[str, float], LanguagePlan]:
        dials = [(dial, setting) for dial in ("freedom", "case") for setting in self._run.dials]
        return {(dial, setting): self._run.generated(**{dial: setting}) for dial, setting in dials}

    def sweep_units(self) -> dict[Any, Any]:
        return _by(self._run.plan(_Own.sweep), "dial", "setting", "seed", "encoding")

    def _intervention(self, key: tuple[str, str, Any]) -> Any:
        (code, model, (name, dose, layers)), run = key, self._run
        change = Intervention(name, dose, None if layers == "all" else layers)
        steps = run.plan(lambda run: run.measure(model, code, change))
        done = run.finish(step for step in steps if step.unit and step.unit.kind == "intervene")
        return done[0].unit if done else None

    def _plan(self, own: LanguagePlan) -> Any:
        run, encodings = self._run, [e for e in own.settings.encodings if e != "zeroed"]
        file = own.pairs_file if isinstance(own.pairs_file, Input) else None
        return SimpleNamespace(
            **vars(own)
            | {"text": lambda: own.text, "tokens": lambda: own.tokens, "pairs_file": file},
            encodings=encodings,
            models=lambda: {encoding: own.model(encoding) for encoding in encodings},
            tasks=lambda: _by(run.plan(_scores, [own.code]), "encoding", "task", "seed"),
            probes=lambda: {e: own.probe(e) for e in encodings if "ud" in own.task_files},
        )


def _by(steps: list[Step], *names: str) -> dict[Any, Any]:
    return {tuple(labels[name] for name in names): unit for labels, unit in steps}


def _tokens(run: Any) -> None:
    run.finish(Step({}, run.language(code).tokens) for code in run.languages)


def _scores(run: Any) -> Any:
    return run.finetune(), run.score_pairs()


def _tasks(run: Any) -> Any:
    return _scores(run), run.sweep()


def _probes(run: Any) -> Any:
    return run.pretrain(), run.probe()

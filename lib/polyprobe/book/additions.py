"""What a reader's profile adds to the real study, and where that stands among ours."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import pandas as pd

from polyprobe.book.contents import Notebook, asked_jobs
from polyprobe.experiments.workspace import Workspace
from polyprobe.names import name
from polyprobe.profile import Profile, load_profile


def added(run: Workspace, study: str | None) -> list[str]:
    """The codes of the languages and the labels of the models that `findings` lacks.

    `study` is as in a profile's `languages`, since a language can be new to one study and ours in
    another. One of ours with other data counts as added.
    """
    if not study or not run.profile.reuse_results:
        return []
    names = [
        key
        for part, entries in _entries(run.profile).items()
        for key, entry in entries.items()
        if part in study and entry != _ours()[part].get(key)
    ]
    return list(dict.fromkeys(names))


def companions(run: Workspace, notebook: Notebook) -> list[str]:
    """If a language that was added is chosen, ours come along wherever they cost nothing."""
    if set(run.chosen).isdisjoint(added(run, notebook.study)):
        return []
    return [
        code
        for code in run.profile.languages(notebook.study)
        if (jobs := asked_jobs(run.only([code]), [notebook])) and not run.store.own_jobs(jobs)
    ]


def standing(values: pd.Series, new: Iterable[str], what: str, digits: str) -> Iterator[str]:
    """A sentence for each of the `new` ones among these values, which are by language or model."""
    values = values.dropna()
    is_new = values.index.isin(list(new))
    ours = values[~is_new]
    for key, value in values[is_new].items():
        sentence = f"{name(key)}: {what} is {value:z{digits}}."
        if len(ours):
            sentence += (
                f" That is higher than {(ours < value).sum()} of our {len(ours)}, which range from "
                f"{ours.min():z{digits}} to {ours.max():z{digits}}."
            )
        yield sentence.replace(" -", " −")


@cache
def _ours() -> dict[str, dict[str, Any]]:
    return _entries(load_profile("findings"))


def _entries(profile: Profile) -> dict[str, dict[str, Any]]:
    entries: dict[str, dict[str, Any]] = {}
    if first := profile.disambiguation:
        models = {model.label: model for model in [*first.models, *first.decoders]}
        entries["disambiguation"] = {**first.stimuli, **models}
        entries["natural_text"] = getattr(first.natural_text, "languages", {})
    if second := profile.positions:
        entries |= {"positions": second.languages, "tradeoff": second.treebanks}
    return entries

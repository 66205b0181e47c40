"""How releases 0.1.0 to 0.4.0 stamped their results, so that their folders open whole."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from polyprobe.book.contents import CHAPTERS, OWNER, Notebook, Table, list_steps
from polyprobe.experiments.entries import as_input
from polyprobe.experiments.languages import language_jobs
from polyprobe.experiments.steps import Row, Step
from polyprobe.experiments.workspace import Workspace
from polyprobe.io.files import digest
from polyprobe.jobs.job import describe
from polyprobe.profile import profile_path, written_settings

NEW_IN_THIRD = ("type_token_ratio", "sharing", "mixtures")
NEW_IN_FOURTH = ("order_by_task", "word_parser", "word_parser_samples")


def tables_of(notebook: Notebook) -> list[str]:
    """Those of release 0.3.0, the last whose records did not name them."""
    return [name for name in notebook.tables if name not in NEW_IN_FOURTH]


def table_stamps(run: Workspace, name: str, code: str) -> Iterator[str]:
    yield _fourth(run, OWNER[name].tables[name], code)
    yield _third(run, OWNER[name].tables[name], code)
    for merged in (False, True):
        yield _second(run, OWNER[name].tables[name], code, merged)
    yield _first(run, OWNER[name], code)


def notebook_stamps(run: Workspace, notebook: Notebook, code: str) -> Iterator[str]:
    also = Table("", notebook.also)
    yield digest([_fourth(run, table, code) for table in [*notebook.tables.values(), also]])

    tables = [notebook.tables[name] for name in tables_of(notebook)]
    yield digest([_third(run, table, code) for table in [*tables, also]])

    tables = [notebook.tables[name] for name in tables_of(notebook) if name not in NEW_IN_THIRD]
    if notebook.name == "typology":
        tables.insert(0, Table("token_order"))
    for merged in (False, True):
        yield digest([_second(run, table, code, merged) for table in tables])
    yield _first(run, notebook, code)


def first_claims_stamp(run: Workspace, tables: dict[str, Row]) -> str:
    """`tables` is the index. Release 0.1.0's claims rested on every other table in it."""
    tables = {name: entry for name, entry in tables.items() if name != "claims"}
    stamps = []
    for notebook in [notebook for notebook in CHAPTERS.values() if notebook.study]:
        names = list(notebook.tables)
        if notebook.name == "typology":
            names.append("token_order")
        codes = {code for name in tables.keys() & names for code in tables[name]["stamps"]}
        for code in ["", *sorted(codes)]:
            known = code in ["", *run.profile.languages(notebook.study)]
            stamps.append(_first(run, notebook, code) if known else None)
    return digest([{name: entry["sha256"] for name, entry in tables.items()}, stamps])


def _resamples(run: Workspace) -> int:
    """A setting that those releases stamped, and that no longer exists."""
    written = run.once("written", lambda: written_settings(profile_path(run.source)))
    return written["disambiguation"].get("resamples", 1000)


def _steps(run: Workspace, table: Table, code: str) -> Iterator[Step]:
    """Up to release 0.4.0, natural text had a step for each model, and none for their gap."""
    for labels, job in list_steps(run.only([code] if code else []), table.listings):
        if job and job.kind == "natural_gap":
            where = {"stimuli": labels["stimuli"], "language": labels["language"]}
            yield Step(where | {"model": labels["model"]}, job["own"])
            yield Step(where | {"model": labels["sibling"]}, job["sibling"])
        else:
            yield Step(labels, job)


def _fourth(run: Workspace, table: Table, code: str) -> str:
    return digest(describe([*_steps(run, table, code)]))


def _third(run: Workspace, table: Table, code: str) -> str:
    """Release 0.3.0 listed the same steps, but for two conditions of sharing."""
    steps = []
    for step in _steps(run, table, code):
        condition = step.labels.get("condition")
        is_own_wide_start = condition == "own" and step.labels["suffix"]
        if condition != "matched_vocabulary" and not is_own_wide_start:
            steps.append(step)
    return digest(describe(steps))


def _second(run: Workspace, table: Table, code: str, merged: bool) -> str:
    """Release 0.2.0 listed the same steps, but for these details."""
    steps = []
    for labels, job in _steps(run, table, code):
        if run.profile.disambiguation and ("entry" in labels or "stimuli" in labels):
            labels = labels | {"resamples": _resamples(run)}
        if job and job.arguments.get("readout") == "in_place":  # the default then
            job = job.changed(readout="auto")
        if job and job.kind == "measure" and merged:  # where reading the stimuli had warned
            stimuli = job["stimuli"]
            job = job.changed(stimuli=replace(stimuli, fingerprint=f"{stimuli.fingerprint} merged"))
        steps.append(Step(labels, job))
    runs = groupby(steps, lambda step: step.labels.get("instrument") == "frozen")
    return digest(describe([s for frozen, some in runs for s in list(some) * (1 + frozen)]))


def _first(run: Workspace, notebook: Notebook, code: str) -> str:
    """Release 0.1.0 had one stamp for all of a notebook's tables."""
    if not code or not notebook.study:
        return digest(run.profile.positions and [run.settings.sweep, run.settings.seeds])
    if "disambiguation" in notebook.study and (study := run.profile.disambiguation):
        if code not in study.stimuli or study.stimuli[code].window:
            return ""
        models = [
            model.model_copy(update={"readout": model.readout.replace("in_place", "auto")})
            for model in study.models
            if model.language in (None, code)
        ]
        revisions = [getattr(run.only([]).weights(m.name), "fingerprint", None) for m in models]
        options = study.model_dump(include={"published", "interventions"})
        options["resamples"] = _resamples(run)
        return digest(describe([as_input(study.stimuli[code]), models, revisions, options]))
    if code not in run.profile.languages("positions"):
        return ""
    if notebook.name == "typology":
        language = language_jobs(run, code)
        corpus = run.settings.corpus.model_copy(update={"share_lines": True})
        return digest(describe([[language.tokens], [language.trees, corpus]]))
    steps = list_steps(run.only([code]), next(iter(notebook.tables.values())).listings)
    if notebook.name == "tasks":
        return digest(describe([[job for _, job in steps], []]))
    return digest(describe([{labels["encoding"]: job for labels, job in steps}, []]))

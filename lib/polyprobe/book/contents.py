"""Our nine notebooks, their tables, and the lists of the jobs behind those.

A user's notebook, table, column or figure needs no entry here.
"""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from polyprobe.errors import InputError
from polyprobe.experiments import (
    entries,
    interventions,
    languages,
    measuring,
    mixtures,
    natural_text,
    order_by_task,
    pretraining,
    probes,
    proxies,
    replications,
    scores,
    sharing,
    sweep,
    tradeoff,
    word_parser,
)
from polyprobe.experiments.steps import Step
from polyprobe.experiments.workspace import Workspace
from polyprobe.io.files import NOTEBOOKS
from polyprobe.jobs.job import Job

type Listing = Callable[[Workspace], list[Step]]


class Table(NamedTuple):
    """A table is out of date once its listings give other jobs or labels than they did."""

    columns: str
    listings: tuple[Listing, ...] = ()
    study: str | None = None  # whose languages it has, where its notebook covers two


class Notebook(NamedTuple):
    """One of ours, or a user's own, which needs no more than a name in place of its number."""

    number: str
    name: str = ""
    study: str | None = None
    tables: Mapping[str, Table] = {}
    also: tuple[Listing, ...] = ()  # what it shows, but writes to no table
    after: tuple[str, ...] = ()  # the notebooks whose tables it reads
    file: Path | None = None  # of a user's own

    @property
    def is_own(self) -> bool:
        return not self.name

    @property
    def stem(self) -> str:
        return self.number if self.is_own else f"{self.number}_{self.name}"

    @property
    def source(self) -> Path:
        return self.file or NOTEBOOKS / f"{self.stem}.py"

    @property
    def gathers(self) -> bool:
        """Whether it judges the claims, from the tables of whichever languages have been run."""
        return "claims" in self.tables


def list_steps(run: Workspace, listings: Iterable[Listing]) -> list[Step]:
    return [step for listing in listings for step in listing(run)]


def list_jobs(run: Workspace, notebooks: Iterable[Notebook]) -> list[Job]:
    """What the run's own folder must hold for these notebooks, needs first."""
    return run.store.own_jobs(asked_jobs(run, notebooks))


def asked_jobs(run: Workspace, notebooks: Iterable[Notebook]) -> list[Job]:
    """What these notebooks will ask for under the profile's values."""
    listings = [
        listing
        for notebook in notebooks
        if run.codes(notebook.study)
        for listing in [*sum((t.listings for t in notebook.tables.values()), ()), *notebook.also]
    ]
    return list(dict.fromkeys(job for _, job in list_steps(run, dict.fromkeys(listings)) if job))


def _data(run: Workspace) -> list[Step]:
    """What notebook 01 describes."""
    stimuli = {c: (entries.as_input(s), s.rated_by) for c, s in run.stimuli.items()}
    about = {"stimuli": stimuli, "models": [model.label for model in run.models]}
    every = [languages.language_jobs(run, code) for code in run.languages]
    tasks = [(each.task_files, each.pair_sets, *map(each.limits, run.tasks)) for each in every]
    return [Step({**about, "tasks": tasks}, None), *languages.text_jobs(run)]


def _other_starts(run: Workspace) -> list[Step]:
    return pretraining.pretraining_jobs(run, run.replicated, None, run.settings.replications.starts)


def _measured(columns: str) -> Table:
    return Table(columns, (entries.measurement_jobs,), "disambiguation")


_MODEL = "source stimuli language model family kind multilingual size"
_BY_CUE = f"{_MODEL} readout cue pairs layer r2 low high"
_PAIR = "source stimuli language model sibling"
_EFFECT = f"{_PAIR} factor condition quantity plain estimate low high"
_ISOTROPY = "input_tokens centered_isotropy mean_cosine_distance intra_sentence_similarity"
_CONTROLS = "language task metric control name seed value"
_GATES = "language task encoding score untrained baseline margin passed"
_TRADEOFF = "language instrument order words measure value low high"
_CLAIM = "paper_value run_value interval source verdict scope rule profile reason"
_SCORES = (scores.finetuning_jobs, scores.pair_jobs)
_PROBES = (probes.probe_jobs, probes.word_probe_jobs, probes.probe_control_jobs)
_INSTRUMENTS = (tradeoff.role_jobs, tradeoff.parser_jobs)
_WORD_PARSER = (word_parser.word_parser_jobs,)
_CHECKS = (*_INSTRUMENTS, tradeoff.second_model_jobs, tradeoff.description_jobs)

# fmt: off
CHAPTERS = {notebook.number: notebook for notebook in [
    Notebook("01", "datasets", None, also=(_data,)),
    Notebook("02", "disambiguation", "disambiguation", {
        "distances": _measured("source stimuli language model pair layer distance"),
        "r2": _measured(f"{_MODEL} layer layers r2 low high spearman"),
        "best_r2": _measured(f"{_MODEL} layer r2 low high spearman cross_validated"),
        "siblings": _measured(f"{_PAIR} estimate low high"),
        "auc": _measured(f"{_MODEL} layer auc"),
        "r2_by_cue": Table(_BY_CUE, (measuring.readout_jobs,)),
    }),
    Notebook("03", "capacity", "disambiguation natural_text", {
        "isotropy": _measured(f"{_MODEL} word sentence layer layers {_ISOTROPY}"),
        "spread": _measured(f"{_MODEL} layer layers isoscore between_sentence_similarity tokens"),
        "attention": _measured(f"{_MODEL} layer layers head attention summed relative"),
        "tokens": _measured(f"{_MODEL} word sentence target_tokens cue_tokens sentence_tokens"),
        "natural_text": Table(
            natural_text.NATURAL_TEXT, (natural_text.natural_text_jobs,), "natural_text"
        ),
    }),
    Notebook("04", "interventions", "disambiguation sharing", {
        "interventions": Table(_EFFECT, (interventions.sibling_jobs,), "disambiguation"),
        "whole_words": Table(f"{_EFFECT} pairs", (interventions.sibling_jobs,), "disambiguation"),
        "sharing": Table(sharing.SHARING, (sharing.sharing_jobs,), "sharing"),
    }, also=(interventions.intervention_jobs,)),
    Notebook("05", "typology", "positions", {
        "typology": Table("language measure value low high", (proxies.typology_jobs,)),
        "type_token_ratio": Table("language measure value", (proxies.parallel_texts,)),
    }),
    Notebook("06", "pretraining", "positions", also=(_other_starts,), tables={
        "losses": Table("language encoding step loss", (pretraining.pretraining_jobs,)),
        "mixtures": Table(mixtures.MIXTURES, (mixtures.mixture_jobs,)),
    }),
    Notebook("07", "tasks", "positions", also=(proxies.typology_jobs,), after=("05",), tables={
        "scores": Table("language encoding task seed metric value", _SCORES),
        "baselines": Table("language task metric value", _SCORES),
        "controls": Table(_CONTROLS, (scores.control_jobs,)),
        "gates": Table(_GATES, (*_SCORES, scores.control_jobs)),
        "phenomena": Table(scores.PHENOMENA, (scores.phenomena_jobs,)),
        "replications": Table(replications.REPLICATES, (replications.replication_jobs,)),
        "sweep": Table("dial setting seed none relative cost", (sweep.sweep_jobs,)),
        "order_by_task": Table(order_by_task.ORDER_BY_TASK, (order_by_task.order_jobs,)),
    }),
    Notebook("08", "probing", "positions tradeoff", {
        "probing": Table(probes.PROBES, (probes.probe_jobs,), "positions"),
        "word_probing": Table(probes.PROBES, (probes.word_probe_jobs,), "positions"),
        "probe_controls": Table(_CONTROLS, (probes.probe_control_jobs,), "positions"),
        "probe_gates": Table(_GATES, _PROBES, "positions"),
        "treebanks": Table(tradeoff.TREEBANKS, (tradeoff.description_jobs,), "tradeoff"),
        "tradeoff": Table(_TRADEOFF, _INSTRUMENTS, "tradeoff"),
        "tradeoff_checks": Table(f"check {_TRADEOFF}", _CHECKS, "tradeoff"),
        "tradeoff_gates": Table(_GATES, _INSTRUMENTS, "tradeoff"),
        "arcs": Table(tradeoff.ARCS, (tradeoff.parser_jobs,), "tradeoff"),
        "word_parser": Table(word_parser.WORD_PARSER, _WORD_PARSER, "tradeoff"),
        "word_parser_samples": Table(word_parser.SAMPLES, _WORD_PARSER, "tradeoff"),
    }),
    Notebook("09", "mixed_models", None, after=("02", "03", "04", "05", "07", "08"), tables={
        "claims": Table(f"study claim {_CLAIM} section illustration id headline attempted test"),
        "claim_checks": Table("claim source subset estimate low high verdict id"),
    }),
]}
# fmt: on
TABLES = {name: table for each in CHAPTERS.values() for name, table in each.tables.items()}
OWNER = {name: each for each in CHAPTERS.values() for name in each.tables}
STUDY = {name: table.study or OWNER[name].study for name, table in TABLES.items()}
NOT_GATHERED = ("losses", "mixtures", "claims", "claim_checks")  # no claim rests on these
STUDIES = {"disambiguation": "Trott & Rivière", "positions": "Tatariya, Poelman & de Lhoneux"}
PAPERS_FIGURES = {"disambiguation": "d_fig", "positions": "p_fig"}  # how their names start


def choose(only: str | None, own_files: Iterable[str] = ()) -> list[Notebook]:
    """The notebooks that `--only` names: numbers, ranges of them, or notebooks' names."""
    every = dict(CHAPTERS)
    for file in map(Path, own_files):
        if file.stem in every or file.stem in [notebook.stem for notebook in every.values()]:
            raise InputError(f"{file}: this run has another notebook of that name. Rename it.")
        every[file.stem] = Notebook(file.stem, after=tuple(every), file=file)
    own = {name: n.number for n in every.values() if n.is_own for name in (n.stem, n.source.name)}
    asked: set[str] = set()
    for word in map(str.strip, only.split(",")) if only else every:
        asked |= {own[word]} if word in own else _numbers(word, list(every))
    return [notebook for number, notebook in every.items() if number in asked]


def _numbers(word: str, valid: list[str]) -> set[str]:
    ends = [_number(end.strip()) for end in word.replace("–", "-").split("-")]
    if not all(ends):
        raise InputError(
            f"Unknown notebook {word!r}. Valid names: {', '.join(valid)}. Join them with commas, "
            "or write a range such as 02-05."
        )
    if len(ends) > 2 or ends[0] > ends[-1]:
        raise InputError(f"{word!r} is no range of notebooks. Write one such as 02-05.")
    return {number for number in CHAPTERS if ends[0] <= number <= ends[-1]}


def _number(word: str) -> str:
    for number, notebook in CHAPTERS.items():
        names = (f"{notebook.stem}.py", f"{notebook.stem}.ipynb")
        if word.zfill(2) == number or len(word) > 2 and any(n.startswith(word) for n in names):
            return number
    return ""

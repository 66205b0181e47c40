"""Our nine notebooks: what they will ask for, and the columns that their tables must have.

`--dry-run`, `fetch` and a cluster need to know that beforehand. A user's notebook needs no entry.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from polyprobe.errors import InputError
from polyprobe.experiments import (
    encoders,
    entries,
    interventions,
    languages,
    measuring,
    mixtures,
    natural_text,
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
from polyprobe.experiments.steps import Listing
from polyprobe.experiments.workspace import Workspace
from polyprobe.io.files import NOTEBOOKS
from polyprobe.jobs.job import Job


class Notebook(NamedTuple):
    """One of ours, or a user's own, which needs no more than a name in place of its number."""

    number: str
    name: str = ""
    study: str | None = None  # whose languages it has
    listings: tuple[Listing, ...] = ()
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
        return self.number == JUDGE


class Table(NamedTuple):
    notebook: str
    study: str | None
    columns: str


def list_jobs(run: Workspace, notebooks: Iterable[Notebook]) -> list[Job]:
    """What the run's own folder must hold for these notebooks, needs first."""
    return run.store.own_jobs(asked_jobs(run, notebooks))


def asked_jobs(run: Workspace, notebooks: Iterable[Notebook]) -> list[Job]:
    """What these notebooks will ask for under the profile's values."""
    listings = [each for n in notebooks if run.codes(n.study) for each in n.listings]
    jobs = (job for listing in dict.fromkeys(listings) for _, job in listing(run) if job)
    return list(dict.fromkeys(jobs))


JUDGE = "09"
_MODEL = "source stimuli language model family kind multilingual size"
_PAIR = "source stimuli language model sibling"
_EFFECT = f"{_PAIR} factor condition quantity plain estimate low high"
_ISOTROPY = "input_tokens centered_isotropy mean_cosine_distance intra_sentence_similarity"
_CONTROLS = "language task metric control name seed value"
_GATE = "score untrained baseline margin passed"
_GATES = f"language task encoding {_GATE}"
_TRADEOFF = "language instrument order words measure value low high"
_CLAIM = "paper_value run_value interval source verdict scope rule profile reason"

# fmt: off
CHAPTERS = {notebook.number: notebook for notebook in [
    Notebook("01", "datasets", None, (entries.rated_stimuli, languages.text_jobs)),
    Notebook("02", "disambiguation", "disambiguation", (
        entries.measurement_jobs, measuring.readout_jobs,
    )),
    Notebook("03", "capacity", "disambiguation natural_text", (
        entries.measurement_jobs, natural_text.natural_text_jobs,
    )),
    Notebook("04", "interventions", "disambiguation sharing", (
        entries.measurement_jobs, sharing.sharing_jobs, interventions.intervention_jobs,
    )),
    Notebook("05", "typology", "positions", (proxies.typology_jobs,)),
    Notebook("06", "pretraining", "positions", (
        pretraining.pretraining_jobs, mixtures.mixture_jobs, pretraining.other_start_jobs,
    )),
    Notebook("07", "tasks", "positions", after=("05",), listings=(
        scores.finetuning_jobs, scores.pair_jobs, scores.control_jobs, scores.phenomena_jobs,
        encoders.encoder_jobs, encoders.encoder_baseline_jobs, replications.replication_jobs,
        sweep.sweep_jobs, proxies.typology_jobs,
    )),
    Notebook("08", "probing", "positions tradeoff", (
        probes.probe_jobs, probes.word_probe_jobs, probes.probe_control_jobs,
        encoders.encoder_probe_jobs, tradeoff.description_jobs, tradeoff.role_jobs,
        tradeoff.parser_jobs, tradeoff.second_model_jobs, word_parser.word_parser_jobs,
    )),
    Notebook(JUDGE, "mixed_models", None, after=("02", "03", "04", "05", "07", "08")),
]}

_COLUMNS: dict[tuple[str, str | None], dict[str, str]] = {
    ("02", "disambiguation"): {
        "distances": "source stimuli language model pair layer distance",
        "r2": f"{_MODEL} layer layers r2 low high spearman",
        "best_r2": f"{_MODEL} layer r2 low high spearman cross_validated",
        "siblings": f"{_PAIR} estimate low high",
        "auc": f"{_MODEL} layer auc",
        "r2_by_cue": f"{_MODEL} readout cue pairs layer r2 low high",
    },
    ("03", "disambiguation"): {
        "isotropy": f"{_MODEL} word sentence layer layers {_ISOTROPY}",
        "spread": f"{_MODEL} layer layers isoscore between_sentence_similarity tokens",
        "attention": f"{_MODEL} layer layers head attention summed relative",
        "tokens": f"{_MODEL} word sentence target_tokens cue_tokens sentence_tokens",
    },
    ("03", "natural_text"): {"natural_text": natural_text.NATURAL_TEXT},
    ("04", "disambiguation"): {"interventions": _EFFECT, "whole_words": f"{_EFFECT} pairs"},
    ("04", "sharing"): {"sharing": sharing.SHARING},
    ("05", "positions"): {
        "typology": "language measure value low high",
        "type_token_ratio": "language measure value",
    },
    ("06", "positions"): {"losses": "language encoding step loss", "mixtures": mixtures.MIXTURES},
    ("07", "positions"): {
        "scores": scores.SCORES,
        "baselines": "language task metric value",
        "controls": _CONTROLS,
        "gates": _GATES,
        "phenomena": scores.PHENOMENA,
        "encoder_scores": encoders.ENCODER_SCORES,
        "encoder_gates": f"language task encoder {_GATE}",
        "replications": replications.REPLICATES,
        "sweep": "dial setting seed none relative cost",
    },
    ("08", "positions"): {
        "probing": probes.PROBES,
        "encoder_probing": encoders.ENCODER_PROBING,
        "word_probing": probes.PROBES,
        "probe_controls": _CONTROLS,
        "probe_gates": _GATES,
    },
    ("08", "tradeoff"): {
        "treebanks": tradeoff.TREEBANKS,
        "tradeoff": _TRADEOFF,
        "tradeoff_checks": f"check {_TRADEOFF}",
        "tradeoff_gates": _GATES,
        "arcs": tradeoff.ARCS,
        "word_parser": word_parser.WORD_PARSER,
        "word_parser_samples": word_parser.SAMPLES,
    },
    (JUDGE, None): {
        "claims": f"study claim {_CLAIM} section illustration id headline attempted test",
        "claim_checks": "claim source subset estimate low high verdict id",
    },
}
# fmt: on
TABLES = {
    name: Table(*owner, columns)
    for owner, tables in _COLUMNS.items()
    for name, columns in tables.items()
}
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

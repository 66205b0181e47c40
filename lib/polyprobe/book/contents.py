"""The table of chapters: the one place that knows a notebook's number, and what it asks for."""

import ast
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import polyprobe
from polyprobe.errors import InputError, first_line
from polyprobe.files import NOTEBOOKS
from polyprobe.studies.controls import REPLICATES
from polyprobe.studies.natural_text import NATURAL_TEXT
from polyprobe.studies.run import Run
from polyprobe.studies.tradeoff import TREEBANKS

type Request = Callable[[Run], Any]  # a notebook's calls, with the profile's values


def _nothing(run: Run) -> None:
    pass


class Table(NamedTuple):
    columns: str
    made_from: Request = _nothing
    study: str | None = None  # whose languages it has, where its chapter covers two
    gathered: bool = True  # whether the claims rest on it


class Part(NamedTuple):
    number: str
    name: str
    study: str | None
    tables: Mapping[str, Table] = {}
    also: Request = _nothing  # what it shows, but writes to no table
    gathers: bool = False  # it reads the GATHERED tables, for whichever languages have been run

    @property
    def source(self) -> Path:
        return NOTEBOOKS / f"{self.number}_{self.name}.py"

    def request(self, run: Run) -> None:
        for request in [*(table.made_from for table in self.tables.values()), self.also]:
            request(run)

    def cells(self) -> list[Any]:
        import jupytext

        return [cell for cell in jupytext.read(self.source).cells if cell.cell_type == "code"]

    def conditions(self) -> list[Any]:
        """A cell tagged `conditions` opens with a list of interventions, which needs only `pp`."""
        found = []
        for cell in self.cells():
            if "conditions" in cell.metadata.get("tags", ()):
                try:
                    opening: Any = ast.parse(cell.source).body[0]
                    found += eval(ast.unparse(opening.value), {"pp": polyprobe})
                except Exception as error:  # a reader may have written anything there
                    raise InputError(
                        f"{self.source}: {first_line(error)}. A cell tagged `conditions` must open "
                        "with `name = [pp.Intervention(...), ...]`."
                    ) from error
        return found


def _on_stimuli(columns: str) -> Table:
    return Table(f"{_MODEL} {columns}", Run.entries, "disambiguation")


def _intervene(run: Run) -> None:
    for control in (None, True):
        run.intervene(run.models, run.stimuli, OWNER["interventions"].conditions(), control)


def _scores(run: Run) -> Any:
    return run.finetune(), run.score_pairs()


def _gates(run: Run) -> Any:
    return _scores(run), run.controls()


def _probe_gates(run: Run) -> Any:
    return run.probe(), run.probe_words(), run.probe_controls()


def _instruments(run: Run) -> Any:
    return run.probe_roles(), run.parse_tags()


def _checks(run: Run) -> Any:
    return _instruments(run), run.repeat_roles(), run.describe_treebanks()


def _starts(run: Run) -> Any:
    return run.pretrain(run.replicated, starts=run.settings.replications.starts)


def _parses(run: Run) -> Any:
    return run.dials and run.parses(["none", "relative"], run.seeds[0], case=0)


_MODEL = "source stimuli language model family kind multilingual size"
_PAIR = "source stimuli language model sibling"
_EFFECT = f"{_PAIR} factor condition quantity plain estimate low high"
_ISOTROPY = "input_tokens centered_isotropy mean_cosine_distance intra_sentence_similarity"
_CONTROLS = "language task metric control name seed value"
_GATES = "language task encoding score untrained baseline margin passed"
_PROBE = "language encoding layer accuracy sentences"
_TRADEOFF = "language instrument order words measure value low high"
_CLAIM = "paper_value run_value interval source verdict scope rule profile reason"

# fmt: off
CHAPTERS = {part.number: part for part in [
    Part("01", "datasets", None, also=Run.text),
    Part("02", "disambiguation", "disambiguation", {
        "distances": Table("source stimuli language model pair layer distance", Run.entries),
        "r2": Table(f"{_MODEL} layer layers r2 low high spearman", Run.entries),
        "best_r2": Table(f"{_MODEL} layer r2 low high spearman cross_validated", Run.entries),
        "siblings": Table(f"{_PAIR} estimate low high", Run.entries),
        "auc": Table(f"{_MODEL} layer auc", Run.entries),
        "r2_by_cue": Table(f"{_MODEL} readout cue pairs layer r2 low high", Run.compare_readouts),
    }),
    Part("03", "capacity", "disambiguation natural_text", {
        "isotropy": _on_stimuli(f"word sentence layer layers {_ISOTROPY}"),
        "spread": _on_stimuli("layer layers isoscore between_sentence_similarity tokens"),
        "attention": _on_stimuli("layer layers head attention summed relative"),
        "tokens": _on_stimuli("word sentence target_tokens cue_tokens sentence_tokens"),
        "natural_text": Table(NATURAL_TEXT, Run.compare_on_natural_text, "natural_text"),
    }),
    Part("04", "interventions", "disambiguation", also=_intervene, tables={
        "interventions": Table(_EFFECT, Run.keep_whole_words),
        "whole_words": Table(_EFFECT, Run.keep_whole_words),
    }),
    Part("05", "typology", "positions", {
        "token_order": Table("freedom case value"),
        "typology": Table("language measure value low high", Run.typology),
    }),
    Part("06", "pretraining", "positions", also=_starts, tables={
        "losses": Table("language encoding step loss", Run.pretrain, gathered=False),
    }),
    Part("07", "tasks", "positions", also=_parses, tables={
        "scores": Table("language encoding task seed metric value", _scores),
        "baselines": Table("language task metric value", _scores),
        "controls": Table(_CONTROLS, Run.controls),
        "gates": Table(_GATES, _gates),
        "phenomena": Table("language set name phenomenon pairs accuracy", Run.phenomena),
        "replications": Table(REPLICATES, Run.replicate),
        "sweep": Table("dial setting seed none relative cost", Run.sweep),
    }),
    Part("08", "probing", "positions tradeoff", {
        "probing": Table(_PROBE, Run.probe, "positions"),
        "word_probing": Table(_PROBE, Run.probe_words, "positions"),
        "probe_controls": Table(_CONTROLS, Run.probe_controls, "positions"),
        "probe_gates": Table(_GATES, _probe_gates, "positions"),
        "treebanks": Table(TREEBANKS, Run.describe_treebanks, "tradeoff"),
        "tradeoff": Table(_TRADEOFF, _instruments, "tradeoff"),
        "tradeoff_checks": Table(f"check {_TRADEOFF}", _checks, "tradeoff"),
        "tradeoff_gates": Table(_GATES, _instruments, "tradeoff"),
        "arcs": Table("language order words by group arcs value", Run.parse_arcs, "tradeoff"),
    }),
    Part("09", "mixed_models", None, gathers=True, tables={
        "claims": Table(f"study claim {_CLAIM} section illustration"),
        "claim_checks": Table("claim source subset estimate low high verdict"),
    }),
]}
# fmt: on
TABLES = {name: table for part in CHAPTERS.values() for name, table in part.tables.items()}
OWNER = {name: part for part in CHAPTERS.values() for name in part.tables}
GATHERED = [name for name, table in TABLES.items() if table.gathered and not OWNER[name].gathers]
STUDY = {name: table.study or OWNER[name].study for name, table in TABLES.items()}
STUDIES = {"disambiguation": "Trott & Rivière", "positions": "Tatariya, Poelman & de Lhoneux"}
PAPERS_FIGURES = re.compile("[dp]_fig")  # how their names start


def section(table: str, heading: str) -> str:
    """Where a claim is shown: a heading in the chapter that writes this table."""
    return f"{OWNER[table].number}#{heading}"


def choose(only: str | None) -> list[Part]:
    """The chapters that `--only` names: numbers, ranges of them, or notebooks' names."""
    asked: set[str] = set()
    for word in map(str.strip, only.split(",")) if only else CHAPTERS:
        ends = [_number(end.strip(), word) for end in word.replace("–", "-").split("-")]
        if len(ends) > 2 or ends[0] > ends[-1]:
            raise InputError(f"{word!r} is no range of notebooks. Write one such as 02-05.")
        asked |= {number for number in CHAPTERS if ends[0] <= number <= ends[-1]}
    return [part for number, part in CHAPTERS.items() if number in asked]


def _number(word: str, within: str) -> str:
    for number, part in CHAPTERS.items():
        names = (part.source.name, part.source.with_suffix(".ipynb").name)
        if word.zfill(2) == number or len(word) > 2 and any(n.startswith(word) for n in names):
            return number
    raise InputError(
        f"Unknown notebook {within!r}. Valid names: {', '.join(CHAPTERS)}. Join them with commas, "
        "or write a range such as 02-05."
    )

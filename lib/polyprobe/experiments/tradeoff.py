"""Can morphology stand in for word order? Two instruments, on any treebanks."""

import random
import tempfile
from pathlib import Path

import pandas as pd

from polyprobe.corpora.conllu import Tree
from polyprobe.corpora.grammar import Grammar
from polyprobe.devices import choose_device
from polyprobe.errors import Unavailable, require_one_of
from polyprobe.experiments.steps import Names, Row, Step, listing, several
from polyprobe.experiments.training import load_frozen, read_task, sample
from polyprobe.experiments.workspace import Workspace
from polyprobe.io import sources
from polyprobe.jobs.execution import Execution
from polyprobe.jobs.job import LIGHT, Input, stored
from polyprobe.jobs.store import reading
from polyprobe.jobs.unchanged import remembered
from polyprobe.positions import subwords
from polyprobe.typology.subword_measures import corpus_measures, read_subwords, type_token_ratio
from polyprobe.typology.word_order import case_marking, entropies

type Treebank = tuple[Input, ...] | Grammar

GENERATED = 1500  # sentences
# Some proxies grow with either of these, so every treebank gets the same.
SAMPLE = 600  # sentences
VOCABULARY = 500  # subwords
WORDS = 3000  # for the type-token ratio
SCORES = "language instrument order words measure value low high items"
ARCS = "language order words by group arcs value"
TREEBANKS = "language family repeats generated sentences case so_roe hde roe av eta mattr ttr"

# Stored functions. Each is optional, because a treebank may be too small for it.


@stored("describe", version=3, optional=True, demand=LIGHT)
def describe_treebank(folder: Path, treebank: Treebank) -> Row:
    """Case marking, and the paper's proxies as far as a treebank's own text can give them."""
    trees = distinct_trees(treebank)
    equal = sample(trees, SAMPLE)
    lines = [" ".join(tree.words) for tree in equal]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        (text := Path(scratch, "text")).write_bytes("\n".join(lines).encode())
        tokenizer = subwords.train_tokenizer(text, VOCABULARY)
    morphology = corpus_measures(read_subwords(tokenizer, lines))
    proxies = entropies(equal)._asdict() | {"so_roe": entropies(trees).so_roe}
    proxies |= {name: morphology[name] for name in ("av", "eta", "mattr")}
    proxies["ttr"] = type_token_ratio(lines, WORDS)
    return {"sentences": len(trees), "case": case_marking(trees)} | proxies


@stored("roles", optional=True)
def frozen_roles(
    folder: Path, treebank: Treebank, model: Input, clauses: int, execution: Execution
) -> Row:
    from polyprobe.positions import frozen

    chosen = frozen.enough_clauses(distinct_trees(treebank), clauses, clauses, "The treebank")
    return frozen.probe_roles(load_frozen(model, execution.device), chosen)


@stored("parse_tags", optional=True)
def train_parsers(
    folder: Path, treebank: Treebank, train: int, test: int, epochs: int, execution: Execution
) -> list[Row]:
    """The parser under every condition. Each takes seconds, so they share a job."""
    from polyprobe.positions import tag_parser

    dev = 20
    needed = train + test + dev
    trees = tag_parsers_sample(distinct_trees(treebank), needed)
    if len(trees) < needed:
        raise Unavailable(
            f"{len(trees)} sentences of up to {tag_parser.LONGEST} words are too few, and "
            f"{needed} are needed. Add some, or lower `train` and `test`."
        )
    splits = {"train": trees[:train], "dev": trees[train:][:dev], "test": trees[-test:]}
    device = choose_device(execution.device)
    conditions = []
    for order in ("intact", "shuffled", "none"):
        for words in ("forms", "lemmas"):
            parsed = tag_parser.train_and_parse(splits, order, words == "forms", epochs, device)
            conditions.append({"order": order, "words": words} | tag_parser.summary(parsed))
    return conditions


def tag_parsers_sample(trees: list[Tree], most: int) -> list[Tree]:
    from polyprobe.positions.tag_parser import LONGEST

    short = [tree for tree in trees if len(tree.words) <= LONGEST]
    return random.Random(0).sample(short, min(most, len(short)))


@remembered(1)
def distinct_trees(treebank: Treebank) -> list[Tree]:
    """Each sentence once, so that none can be both learnt and tested."""
    if isinstance(treebank, Grammar):
        every = treebank.treebank(GENERATED)
    else:
        with reading():
            every = [tree for file in treebank for tree in read_task("ud", file)]
    return list({tuple(tree.words): tree for tree in every}.values())


# The lists of jobs.


@listing
def description_jobs(run: Workspace, treebanks: Names = None) -> list[Step]:
    steps = []
    for code, trees in treebanks_of(run, treebanks).items():
        entry = run.settings.treebanks[code]
        family = run.settings.family(code)
        labels = {"language": code, "family": family, "repeats": entry.repeats or ""}
        steps.append(
            Step({**labels, "generated": bool(entry.generated)}, describe_treebank(code, trees))
        )
    return steps


@listing
def role_jobs(run: Workspace, treebanks: Names = None, model: str | None = None) -> list[Step]:
    """A pretrained model knows no generated language, so only real treebanks get one."""
    real = {
        c: trees for c, trees in treebanks_of(run, treebanks).items() if isinstance(trees, tuple)
    }
    if not real or not (weights := run.weights(name := model or run.instruments.model)):
        return []
    return [
        Step(
            {"language": code, "instrument": "frozen", "measure": "role"},
            frozen_roles(f"{code} {Path(name).name}", trees, weights, run.instruments.clauses),
        )
        for code, trees in real.items()
    ]


@listing
def second_model_jobs(run: Workspace, treebanks: Names = None) -> list[Step]:
    chosen = [code for code in treebanks_of(run, treebanks) if code in run.instruments.again]
    return role_jobs(run, chosen, model) if (model := run.instruments.second_model) else []


@listing
def parser_jobs(run: Workspace, treebanks: Names = None) -> list[Step]:
    sizes = (run.instruments.train, run.instruments.test, run.instruments.epochs)
    return [
        Step({"language": code, "instrument": "parser"}, train_parsers(code, trees, *sizes))
        for code, trees in treebanks_of(run, treebanks).items()
    ]


def treebanks_of(run: Workspace, codes: Names) -> dict[str, Treebank]:
    treebanks: dict[str, Treebank] = {}
    for code in several(codes, run.treebanks):
        require_one_of("treebank", code, run.settings.treebanks)
        entry = run.settings.treebanks[code]
        files = (Input(file, sources.fingerprint(file), entry.charset) for file in entry.files)
        treebanks[code] = entry.generated or tuple(files)
    return treebanks


# What a cell calls.


def describe_treebanks(run: Workspace, treebanks: Names = None) -> pd.DataFrame:
    """Each one's family (blank if unknown), case marking and proxies, and what it `repeats`."""
    return run.frame(description_jobs(run, treebanks), lambda result: [result], TREEBANKS)


def probe_roles(run: Workspace, treebanks: Names = None, model: str | None = None) -> pd.DataFrame:
    """The frozen instrument. The rows of its two controls have their name in `words`."""
    return _role_frame(run, role_jobs(run, treebanks, model))


def repeat_roles(run: Workspace, treebanks: Names = None) -> pd.DataFrame:
    """The frozen instrument with the profile's second model, on the treebanks that it names."""
    return _role_frame(run, second_model_jobs(run, treebanks))


def parse_tags(run: Workspace, treebanks: Names = None) -> pd.DataFrame:
    """The parser: roles and LAS. `forms` have their features, and `lemmas` do not."""
    return _parser_frame(run, treebanks, "measures", SCORES)


def parse_arcs(run: Workspace, treebanks: Names = None) -> pd.DataFrame:
    """The same parsers' LAS, by relation and by the arc's length."""
    return _parser_frame(run, treebanks, "arcs", ARCS)


def _role_frame(run: Workspace, steps: list[Step]) -> pd.DataFrame:
    def rows(result: Row) -> list[Row]:
        controls = [
            {"order": "control", "words": name, "accuracy": accuracy}
            for name, accuracy in result["controls"].items()
        ]
        items = result["rows"][0]["clauses"]
        return [r | {"value": r["accuracy"], "items": items} for r in result["rows"] + controls]

    for labels, job in run.finish(steps):
        for note in run.store.result(job)["notes"]:
            run.note(f"roles in {labels['language']}", note)
    return run.frame(steps, rows, SCORES)


def _parser_frame(run: Workspace, treebanks: Names, part: str, columns: str) -> pd.DataFrame:
    def rows(conditions: list[Row]) -> list[Row]:
        return [condition | row for condition in conditions for row in condition[part]]

    return run.frame(parser_jobs(run, treebanks), rows, columns)

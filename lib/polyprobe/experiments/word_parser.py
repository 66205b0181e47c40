"""Does the need for positions follow morphology? A parser on frozen word vectors."""

import random
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from polyprobe.corpora.conllu import Tree
from polyprobe.corpora.grammar import Grammar
from polyprobe.devices import choose_device
from polyprobe.errors import Unavailable
from polyprobe.experiments.steps import Names, Numbers, Row, Step, listing, several
from polyprobe.experiments.tradeoff import (
    Treebank,
    distinct_trees,
    tag_parsers_sample,
    treebanks_of,
)
from polyprobe.experiments.workspace import Workspace
from polyprobe.jobs.execution import Execution
from polyprobe.jobs.job import Input, stored
from polyprobe.jobs.unchanged import remembered
from polyprobe.positions.tasks.ud import lookup_baseline
from polyprobe.stats.controls import gates

if TYPE_CHECKING:
    from polyprobe.positions.word_parser import StaticVectors

WORD_PARSER = "language words positions seed measure value"
SAMPLES = "language train_sentences train_words test_words length unseen lookup"
FEWEST = 0.25  # of the sentences that were asked for
PILOT = 770  # sentences: a pilot that shaped our test used the tag parser's sample of this size

# The stored function.


@stored("word_parser", optional=True)
def train_word_parsers(
    folder: Path,
    treebank: Treebank,
    model: Input,
    train: int,
    test: int,
    width: int,
    epochs: int,
    seed: int,
    execution: Execution,
) -> Row:
    """The parser under every condition. Each takes seconds, so they share a job."""
    from polyprobe.positions import word_parser

    trees = distinct_trees(treebank)
    seen = {tuple(tree.words) for tree in tag_parsers_sample(trees, PILOT)}
    shuffled = random.Random(1).sample(trees, len(trees))
    unseen_first = sorted(shuffled, key=lambda tree: tuple(tree.words) in seen)
    if isinstance(treebank, Grammar):  # its sentences are short, and it is compared with no other
        splits = word_parser.plain_splits(unseen_first, train, test)
    else:
        splits = word_parser.matched_splits(unseen_first, train, test)
    if len(splits["train"]) < FEWEST * train or not all(splits.values()):
        raise Unavailable(
            f"The treebank gives {len(splits['train'])} training sentences of the lengths that are "
            f"needed, of {train}. Add sentences, or lower `train` and `test` under `word_parser`."
        )
    kinds = ["forms", "lemmas", "random"] if _has_lemmas(splits["train"]) else ["forms", "random"]
    static = _static_vectors(model)
    device = choose_device(execution.device)
    scores = []
    for words, positions in product(kinds, ("relative", "none")):
        trained = word_parser.train_parser(
            splits, static, words, positions, width, epochs, seed, device
        )
        for measure, value in word_parser.measures(*trained, splits["test"]).items():
            scores.append(
                {"words": words, "positions": positions, "measure": measure, "value": value}
            )
    taken = [tree for split in splits.values() for tree in split]
    sample = {
        "train_sentences": len(splits["train"]),
        "train_words": sum(len(tree.words) for tree in splits["train"]),
        "test_words": sum(len(tree.words) for tree in splits["test"]),
        "length": float(np.mean([len(tree.words) for tree in splits["test"]])),
        "unseen": float(np.mean([tuple(tree.words) not in seen for tree in taken])),
        "lookup": lookup_baseline(splits["train"], splits["test"])["las"],
    }
    return {"scores": scores, "sample": sample}


def _has_lemmas(trees: list[Tree]) -> bool:
    given = sum(lemma != "_" for tree in trees for lemma in tree.lemmas)
    return 2 * given > sum(len(tree.words) for tree in trees)


@remembered(1)
def _static_vectors(model: Input) -> "StaticVectors":
    from polyprobe.positions.word_parser import StaticVectors

    return StaticVectors(model.name)


# The list of jobs.


@listing
def word_parser_jobs(run: Workspace, treebanks: Names = None, seeds: Numbers = None) -> list[Step]:
    """The generated languages are the control for real ones, and come alone only if asked for."""
    chosen = treebanks_of(run, treebanks)
    if not chosen or not (design := run.settings.word_parser):
        return []
    has_real = any(entry.files for entry in run.settings.treebanks.values())
    if not has_real and not design.model:
        return []
    weights = run.weights(design.model or run.instruments.model)
    if not weights:
        return []
    sizes = (design.train, design.test, design.width, design.epochs)
    return [
        Step(
            {"language": code, "seed": seed},
            train_word_parsers(f"{code} seed {seed}", trees, weights, *sizes, seed),
        )
        for seed in several(seeds, design.seeds)
        for code, trees in chosen.items()
    ]


# What a cell calls.


def parse_words(run: Workspace, treebanks: Names = None, seeds: Numbers = None) -> pd.DataFrame:
    """LAS, UAS and roles, on forms, lemmas and random vectors, with and without positions."""
    steps = word_parser_jobs(run, treebanks, seeds)
    return run.frame(steps, lambda result: result["scores"], WORD_PARSER)


def word_parser_samples(run: Workspace, treebanks: Names = None) -> pd.DataFrame:
    """How much text each parser had, how long its test sentences are, and its baseline's LAS."""

    def rows(result: Row) -> Iterator[Row]:
        yield result["sample"]

    samples = run.frame(word_parser_jobs(run, treebanks), rows, SAMPLES)
    return samples.drop_duplicates("language", ignore_index=True)  # each seed has the same


def position_costs(scores: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    """A row for each treebank, in points, as means over seeds.

    `intact` is the LAS with positions, on forms. `cost` is what it loses without them, and `share`
    the same in percent. `saved` is how much more it loses on lemmas than on forms.
    """
    means = 100 * scores.pivot_table("value", "language", ["measure", "words", "positions"])

    def points(measure: str, words: str, positions: str) -> pd.Series:
        return means.get((measure, words, positions), pd.Series(np.nan, means.index))

    def cost(measure: str, words: str) -> pd.Series:
        return points(measure, words, "relative") - points(measure, words, "none")

    costs = pd.DataFrame(
        {
            "intact": points("las", "forms", "relative"),
            "cost": cost("las", "forms"),
            "lemma_cost": cost("las", "lemmas"),
            "random_cost": cost("las", "random"),
            "role_cost": cost("role", "forms"),
        }
    )
    costs["share"] = 100 * costs["cost"] / costs["intact"]
    costs["saved"] = costs["lemma_cost"] - costs["cost"]
    table = samples.set_index("language").join(costs, how="inner").reset_index()
    return table.assign(lookup=100 * table["lookup"])


def word_parser_gates(scores: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    """The parser with positions, on forms, must beat looking each word up."""
    intact = scores.query("measure == 'las' and words == 'forms' and positions == 'relative'")
    lookup = samples.rename(columns={"lookup": "value", "test_words": "items"})
    return gates(
        intact.assign(task="word_parser", encoding="intact"),
        lookup.assign(task="word_parser", control="baseline", name="word lookup"),
    )

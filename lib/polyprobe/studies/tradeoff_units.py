"""The units that ask whether morphology can stand in for word order."""

import random
import tempfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from polyprobe.corpora.conllu import Tree
from polyprobe.corpora.grammar import Grammar
from polyprobe.devices import choose_device
from polyprobe.engine.store import Job, reading
from polyprobe.engine.units import LIGHT, Input, Unit
from polyprobe.errors import Unavailable
from polyprobe.positions import subwords
from polyprobe.studies.task_data import read_task, sample
from polyprobe.typology.clauses import case_marking
from polyprobe.typology.subword_measures import corpus_measures, read_subwords
from polyprobe.typology.word_order import entropies

GENERATED = 1500  # sentences
SAMPLE, VOCABULARY = 600, 500  # sentences and subwords, for the proxies that grow with either


@dataclass(frozen=True, eq=False)
class OnTreebank(Unit):
    optional = True  # a treebank may be too small
    treebank: tuple[Input, ...] | Grammar

    def trees(self) -> list[Tree]:
        return _trees(self.treebank)


@lru_cache(1)
def _trees(treebank: tuple[Input, ...] | Grammar) -> list[Tree]:
    """Each sentence once, so that none can be both learnt and tested."""
    if isinstance(treebank, Grammar):
        every = treebank.treebank(GENERATED)
    else:
        with reading():
            every = [tree for file in treebank for tree in read_task("ud", file)]
    return list({tuple(tree.words): tree for tree in every}.values())


@dataclass(frozen=True, eq=False)
class Describe(OnTreebank):
    """Case marking, and the paper's proxies as far as a treebank's own text can give them."""

    kind, demand = "describe", LIGHT

    def compute(self, job: Job) -> None:
        trees = self.trees()
        equal = sample(trees, SAMPLE)
        lines = [" ".join(tree.words) for tree in equal]
        with tempfile.TemporaryDirectory(dir=job.folder) as folder:
            (text := Path(folder, "text")).write_text("\n".join(lines), encoding="utf-8")
            tokenizer = subwords.train_tokenizer(text, VOCABULARY)
        morphology = corpus_measures(read_subwords(tokenizer, lines))
        found = entropies(equal)._asdict() | {"so_roe": entropies(trees).so_roe}
        found |= {name: morphology[name] for name in ("av", "eta", "mattr")}
        job.report({"sentences": len(trees), "case": case_marking(trees)} | found)


@dataclass(frozen=True, eq=False)
class ProbeRoles(OnTreebank):
    kind = "roles"
    model: Input
    clauses: int

    def compute(self, job: Job) -> None:
        from polyprobe.positions import roles

        clauses = roles.enough_clauses(self.trees(), self.clauses, self.clauses, "The treebank")
        job.report(roles.probe_roles(_frozen(self.model, job.store.execution.device), clauses))


@lru_cache(1)
def _frozen(model: Input, device: str) -> Any:
    from polyprobe.positions.frozen import Frozen

    return Frozen(model.reference, choose_device(device))


@dataclass(frozen=True, eq=False)
class ParseTags(OnTreebank):
    """The parser under every condition. Each takes seconds, so they share a unit."""

    kind = "parse_tags"
    train: int
    test: int
    epochs: int

    def compute(self, job: Job) -> None:
        from polyprobe.positions import tag_parser

        trees = [tree for tree in self.trees() if len(tree.words) <= tag_parser.LONGEST]
        if len(trees) < (needed := self.train + self.test + (dev := 20)):
            raise Unavailable(
                f"{len(trees)} sentences of up to {tag_parser.LONGEST} words are too few, and "
                f"{needed} are needed. Add some, or lower `train` and `test`."
            )
        trees = random.Random(0).sample(trees, needed)
        splits = {
            "train": trees[: self.train],
            "dev": trees[self.train :][:dev],
            "test": trees[-self.test :],
        }
        device, found = choose_device(job.store.execution.device), []
        for order in ("intact", "shuffled", "none"):
            for words in ("forms", "lemmas"):
                parsed = tag_parser.parse(splits, order, words == "forms", self.epochs, device)
                found.append({"order": order, "words": words} | tag_parser.summary(parsed))
        job.report(found)

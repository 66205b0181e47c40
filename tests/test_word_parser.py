"""The parser on frozen word vectors, and the vectors of shuffled words."""

import random
from collections import Counter

import pytest
import torch
from conftest import open_run

from polyprobe.corpora.conllu import Tree
from polyprobe.corpora.grammar import Grammar
from polyprobe.experiments.word_parser import position_costs, word_parser_gates
from polyprobe.positions import word_parser
from polyprobe.positions.batches import Pieces, word_vectors
from polyprobe.positions.frozen import Frozen


def chain(length, number):
    words = [f"w{number}"] * length
    return Tree(words, ["X"] * length, list(range(length)), ["dep"] * length)


def test_treebanks_of_short_and_of_long_sentences_give_the_same_lengths():
    rng = random.Random(0)
    lengths = []
    for usual in (8, 20):
        trees = [chain(max(1, round(rng.gauss(usual, 7))), number) for number in range(4000)]
        splits = word_parser.matched_splits(trees, 170, 85)
        lengths.append(Counter(len(tree.words) for tree in splits["test"] + splits["train"]))
        taken = [tree.words[0] for split in splits.values() for tree in split]
        assert len(set(taken)) == len(taken)
    assert lengths[0] == lengths[1] == dict.fromkeys(word_parser.LENGTHS, 15)


@pytest.mark.parametrize(("positions", "is_blind"), [("none", True), ("relative", False)])
def test_without_positions_the_parser_is_blind_to_order(tiny_bert, positions, is_blind):
    splits = word_parser.plain_splits(Grammar(0, 0).treebank(120), 60, 20)
    static = word_parser.StaticVectors(str(tiny_bert))
    _, parser, sentences = word_parser.train_parser(splits, static, "forms", positions, 32, 1, 0)
    sentence = max(sentences, key=lambda pieces: len(pieces.ids))
    backwards = Pieces(sentence.ids[::-1].copy(), sentence.counts)
    with torch.no_grad():
        one, other = (word_vectors(parser.eval().encoder, [s]) for s in (sentence, backwards))
    assert torch.allclose(one, other.flip(0), atol=1e-4) == is_blind


def test_it_finds_the_trade_off_that_is_there_by_construction(tmp_path, tiny_bert, in_process):
    settings = f"{{model: {tiny_bert}, train: 250, test: 60, width: 48, epochs: 8}}"
    run = open_run(tmp_path, f"disambiguation: null\npositions: {{word_parser: {settings}}}")
    codes = ["fixed-case", "fixed-nocase"]
    tables = run.parse_words(codes), run.word_parser_samples(codes)
    costs = position_costs(*tables).set_index("language")
    assert word_parser_gates(*tables).passed.all()
    assert costs.cost["fixed-nocase"] > costs.cost["fixed-case"] + 10
    assert costs.saved["fixed-case"] > costs.saved["fixed-nocase"] + 10


def test_shuffled_vectors_stay_with_their_words(tiny_bert):
    frozen = Frozen(str(tiny_bert), torch.device("cpu"))
    sentences = ["the lamb chased a bat by the river", "bats fly well"]
    trees = [chain(len(text.split()), 0)._replace(words=text.split()) for text in sentences]

    def both():
        return [frozen.task_vectors("ud", {"train": trees}, shuffle) for shuffle in (False, True)]

    assert not torch.allclose(*both(), atol=1e-3)
    with frozen.without_positions():
        torch.testing.assert_close(*both(), atol=1e-3, rtol=0)

"""Controls, gates and replications of the study of positions."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import TINY, open_run, write

from polyprobe import pretrained, stats
from polyprobe.corpora.conllu import Tree
from polyprobe.corpora.grammar import Grammar, write_language
from polyprobe.corpora.tasks import Labelled, Tagged
from polyprobe.experiments.scores import control_jobs
from polyprobe.experiments.training import read_splits
from polyprobe.positions import probing
from polyprobe.positions.frozen import Frozen
from polyprobe.positions.tasks import topic, ud


def gates_of(**languages):
    """Each language gives its pretrained, untrained and baseline score, on 400 items."""
    cells = [{"language": code, "task": "ud", "items": 400} for code in languages]
    scores, controls = [], []
    for cell, (score, untrained, baseline) in zip(cells, languages.values(), strict=True):
        scores.append(cell | {"encoding": "relative", "value": score})
        controls.append(cell | {"control": "untrained", "name": "relative", "value": untrained})
        controls.append(cell | {"control": "baseline", "name": "best", "value": baseline})
        controls.append(cell | {"control": "baseline", "name": "worst", "value": 0})
        controls.append(cell | {"control": "pretrained", "name": "ceiling", "value": 1})
    return stats.gates(pd.DataFrame(scores), pd.DataFrame(controls))


def test_a_gate_needs_a_clear_lead_over_both_controls():
    gates = gates_of(
        a=(0.55, 0.45, 0.3), b=(0.52, 0.48, 0.3), c=(0.55, 0.3, 0.6), d=(0.9, np.nan, 0)
    )
    assert list(gates.passed) == [True, False, False, False]
    assert gates.margin[0] == pytest.approx(1.645 * 0.5 / 20)


def test_the_two_kinds_of_seed_are_told_apart():
    rng, axes = np.random.default_rng(0), [["xx"], range(300), range(3), range(3)]
    index = pd.MultiIndex.from_product(
        axes, names=["language", "encoding", "pretraining_seed", "seed"]
    )
    value = np.repeat(rng.normal(0, 2, 900), 3) + rng.normal(0, 1, 2700)
    noise = stats.seed_noise(pd.DataFrame({"value": value}, index).reset_index())
    np.testing.assert_allclose(noise.loc["xx"], [1, 2, 13**0.5], rtol=0.08)


def test_the_stronger_baselines_use_spelling():
    train = [Tree(["dogs", "barked"], ["", ""], [2, 0], ["nsubj", "root"])]
    test = [Tree(["then", "hogs", "walked"], ["", "", ""], [3, 3, 0], ["advmod", "nsubj", "root"])]
    assert ud.lookup_baseline(train, test)["las"] == pytest.approx(2 / 3)
    train = [Labelled("sailing boats", "sea"), Labelled("farming fields", "land")]
    test = [Labelled("a sailor", "sea"), Labelled("a farmer", "land")]
    assert topic.ngram_baseline(train, test)["accuracy"] == 1


def test_a_frozen_models_words_are_those_of_a_plain_pass(tiny_bert):
    network, tokenizer = pretrained.load_model(tiny_bert), pretrained.load_tokenizer(tiny_bert)
    ids = tokenizer("the cab bank", return_tensors="pt")
    states = network(**ids, output_hidden_states=True).hidden_states[2][0].detach()
    frozen = Frozen(tiny_bert, torch.device("cpu"))
    vectors = frozen([["river"] * 150, ["the", "cab", "\xad", "bank"]])[:, 0]
    expected = [states[1], states[2:5].mean(0), torch.zeros(24), states[5]]
    torch.testing.assert_close(vectors[150:], torch.stack(expected), atol=1e-5, rtol=0)
    assert (vectors[:150].norm(dim=1) > 1).all()  # also past the model's limit of 64 tokens
    sentences = [
        Tagged(["the", word], ["O", tag]) for word, tag in [("bat", "B-X"), ("lamb", "B-Y")]
    ]
    splits = {"train": sentences * 200, "dev": sentences, "test": sentences}
    assert frozen.score("ner", splits, seed=0) == {"f1": 1}


def test_the_word_probe_is_at_chance_without_positions_and_not_with_order_in_sight(
    tmp_path, in_process
):
    run = open_run(tmp_path)
    assert list(run.probe_words("fixed-nocase", "none").accuracy) == [0.5, 0.5]
    trees = [sentence.tree for sentence in Grammar(0, 1).sentences(600)]
    assert probing.probe_words(None, trees[:400], trees[400:], 400)[0]["accuracy"] > 0.7


def test_an_untrained_model_has_the_weights_that_pretraining_begins_with(tmp_path, in_process):
    still = "steps: 1, learning_rate: 1.0e-12, start: local, seed: 3"
    run = open_run(tmp_path, TINY.replace("steps: 20", still))
    own = run.language("free-case")
    run.pretrain("free-case", "relative"), run.controls("topic", "free-case", "relative")
    one, other = (
        pretrained.load_model(run.store.folder(plan.model("relative"))).state_dict()
        for plan in (own, own.untrained())
    )
    torch.testing.assert_close(one, other)


@pytest.mark.parametrize(
    ("profile", "twinned"),
    [
        (TINY, ["relative"]),
        (TINY.replace("none, relative", "none, rotary"), ["none", "rotary"]),
        (TINY + "  controls: {encodings: null}", ["none", "relative"]),
    ],
)
def test_a_profile_chooses_the_encodings_that_get_an_untrained_twin(tmp_path, profile, twinned):
    steps = control_jobs(open_run(tmp_path, profile))
    assert sorted({s["name"] for s, _ in steps if s["control"] == "untrained"}) == twinned


def test_replications_vary_one_thing_at_a_time(tmp_path, in_process):
    run = open_run(
        tmp_path, TINY + "  replications: {languages: [free-case], seeds: [4], starts: [local]}"
    )
    losses = run.replicate().query("metric == 'loss'")
    losses = losses.pivot_table("value", ["start", "pretraining_seed"], "encoding")
    assert list(losses.index) == [("local", 0), ("random", 0), ("random", 4)]
    assert losses.nunique().to_dict() == {"none": 2, "relative": 3}  # a start needs positions


def test_test_sentences_stay_out_of_the_text_and_of_train(tmp_path, in_process):
    write_language(Grammar(0, 1), tmp_path)
    tests = [" ".join(s.tree.words) for s in Grammar(0, 1).sentences(5, "test")]
    write(tmp_path / "more.txt", "\n".join([*tests, "and one more line"]))
    with (tmp_path / "test.bio").open("a") as file:
        file.write((tmp_path / "train.bio").read_text())
    language = {"text": ["more.txt", "text.txt"], "ner": {"train": "train.bio", "test": "test.bio"}}
    study = {"languages": {"xx": language}, "corpus": {"hold_out_tests": True}}
    run = open_run(
        tmp_path, json.dumps({"positions": study | {"finetuning": {"ner": {"drop_repeats": True}}}})
    )
    own = run.language("xx")
    run.text("xx")
    kept = "".join(file.read_text() for file in run.store.folder(own.text).glob("*.txt"))
    assert "and one more line" in kept and not set(tests) & set(kept.splitlines())
    splits = read_splits("ner", own.task_files["ner"], own.limits("ner"))
    sentences = [tuple(sentence.words) for split in splits.values() for sentence in split]
    assert len(set(sentences)) == len(sentences) and 290 <= len(splits["test"]) <= 300


@pytest.mark.slow
def test_untrained_models_get_no_supported_verdict(tmp_path, in_process):
    """In fixed order, fine-tuning alone shows a large cost of removing positions."""
    fixed = {f"fixed{n}": {"generated": {"freedom": 0, "case": 0, "seed": n}} for n in (1, 2)}
    gone = dict.fromkeys(["fixed-case", "free-case", "free-nocase"])
    small = {"max_train": 300, "max_dev": 20, "max_test": 100}
    study = {
        "languages": gone | fixed,
        "encodings": ["none", "absolute"],
        "sweep": [],
        "model": {"layers": 1, "width": 32},
        "pretraining": {"steps": 1, "learning_rate": 1e-9},
        "finetuning": {"ud": small, "ner": small | {"epochs": 1}, "topic": small},
        "minimal_pairs": {"max_pairs": 20},
    }
    run = open_run(tmp_path, json.dumps({"disambiguation": None, "positions": study}))
    scores, controls = run.finetune("ud"), run.controls("ud")
    las = scores.query("metric == 'las'")
    wide = las.pivot_table("value", "language", "encoding")
    cost = stats.mean_with_interval(wide.absolute - wide.none)
    assert cost["low"] > 0, "Without its gates, this claim would be supported."
    gates = stats.gates(las, controls.query("metric == 'las'"))
    assert "in 0 of 3" in stats.failed_gates(
        gates[gates.encoding == "absolute"], wide.index, ["ud"]
    )

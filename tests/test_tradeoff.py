"""Roles with and without order and morphology: the clauses, both instruments, and the fits."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import open_run, plain_r, polyprobe_here, write
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModel, AutoTokenizer

import polyprobe as pp
from polyprobe import stats
from polyprobe.book.tables import read_csv
from polyprobe.corpora.conllu import Tree, format_conllu
from polyprobe.corpora.grammar import Grammar
from polyprobe.positions import frozen, tag_parser
from polyprobe.positions.frozen import Frozen
from polyprobe.typology import word_order

TREES = Grammar(0, 1).treebank(400)


def treebank(folder, trees=TREES):
    return write(folder / "own.conllu", format_conllu(trees))


@given(st.sampled_from(TREES), st.randoms(use_true_random=False))
def test_a_shuffled_tree_keeps_its_arcs(tree, rng):
    def arcs(t):
        heads = [["", *t.words][head] for head in t.heads]
        return sorted(zip(t.words, t.lemmas, t.features, t.relations, heads, strict=True))

    order = rng.sample(range(len(tree.words)), len(tree.words))
    moved = word_order.shuffled(tree, order)
    assert arcs(moved) == arcs(tree) and moved.words == [tree.words[i] for i in order]


def test_case_marking_is_the_share_of_marked_nouns():
    for case in (0, 0.5, 1):
        assert word_order.case_marking(Grammar(1, case).treebank(900)) == pytest.approx(
            case, abs=0.04
        )


def test_lemmas_lose_their_suffixes_and_marks():
    tree = Tree(["A", "b", "+", "Cs"], [], [], [], ["집+에", "kodu_maa", "+", "_"])
    assert word_order.lemmas(tree) == ["집", "kodumaa", "+", "cs"]


def test_without_positions_a_frozen_model_ignores_order_and_afterwards_does_not(tiny_bert):
    frozen, words = Frozen(tiny_bert, torch.device("cpu")), ["the", "bat", "chased", "a", "cab"]
    before = frozen([words])
    with frozen.without_positions() as blind:
        assert blind
        torch.testing.assert_close(
            frozen([words]), frozen([words[::-1]]).flip(0), atol=1e-4, rtol=0
        )
    assert torch.equal(frozen([words]), before)
    assert not torch.allclose(before, frozen([words[::-1]]).flip(0), atol=0.01)


def test_even_an_untrained_encoder_gives_the_known_answer(tmp_path, tiny_bert):
    """It spells every word, so a suffix shows in the word's vector, and so does its place."""
    table = pp.roles(tiny_bert, [treebank(tmp_path)])
    assert list(table) == ["order", "words", "accuracy", "low", "high", "clauses"]
    assert set(table.clauses) == {200} and table.accuracy.between(table.low, table.high).all()
    found = table.set_index(["words", "order"]).accuracy
    assert found["forms", "none"] > 0.9 and found["lemmas", "intact"] > 0.75
    chance = [
        found["lemmas", "shuffled"],
        found["lemmas", "none"],
        *table.attrs["controls"].values(),
    ]
    np.testing.assert_allclose(chance, 0.5, atol=0.12)


def test_choosing_among_many_layers_of_noise_gains_nothing():
    rng = np.random.default_rng(0)
    found = [frozen._cross_validated(rng.normal(size=(24, 40, 8))) for _ in range(12)]
    assert np.mean(found) == pytest.approx(0.5, abs=0.06)  # the best of 24 would score 0.65


def test_what_cannot_be_measured_is_left_out_with_a_note(tmp_path, tiny_bert):
    tokenizer = AutoTokenizer.from_pretrained(tiny_bert)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = AutoConfig.for_model("modernbert", vocab_size=len(tokenizer), pad_token_id=0, **sizes)
    config.initializer_range = 0.3
    AutoModel.from_config(config).save_pretrained(tmp_path / "rotary")
    tokenizer.save_pretrained(tmp_path / "rotary")
    bare = treebank(tmp_path, [Tree(*tree[:4]) for tree in TREES[:60]])
    with pytest.warns(UserWarning) as said:
        table = pp.roles(tmp_path / "rotary", bare)
    assert list(zip(table.order, table.words, strict=True)) == [
        ("intact", "forms"),
        ("shuffled", "forms"),
    ]
    assert "no lemmas" in str(said[0].message) and "switched off" in str(said[1].message)
    with pytest.raises(pp.InputError, match=r"own\.conllu: \d+ clauses are too few"):
        pp.roles("never-loaded", treebank(tmp_path, TREES[:20]))


def test_the_parser_without_positions_ignores_order():
    splits = {"train": TREES[:160], "dev": TREES[160:170], "test": TREES[300:]}
    backwards = [word_order.shuffled(t, range(len(t.words))[::-1]) for t in splits["test"]]
    found = {
        (order, turned): tag_parser.train_and_parse(splits | {"test": test}, order, False, epochs=4)
        for order in ("intact", "none")
        for turned, test in {False: splits["test"], True: backwards}.items()
    }
    score = {key: tag_parser.summary(words)["measures"][0]["value"] for key, words in found.items()}
    assert score["none", True] == score["none", False] == pytest.approx(0.5, abs=0.1)
    assert score["intact", False] > 0.8 > 0.5 > score["intact", True]


def test_the_cost_of_shuffling_and_what_forms_save():
    values = {"intact": (0.9, 0.8), "shuffled": (0.85, 0.6)}
    rows = [
        ("hu", "frozen", "role", order, words, value)
        for order, both in values.items()
        for words, value in zip(("forms", "lemmas"), both, strict=True)
    ]
    columns = ["language", "instrument", "measure", "order", "words", "value"]
    costs = stats.order_costs(pd.DataFrame(rows, columns=columns))
    np.testing.assert_allclose(costs[["forms", "lemmas", "saved"]], [[5, 20, 15]])


@pytest.fixture
def answers():
    rng, group = np.random.default_rng(1), np.repeat(np.arange(15), 20)
    frame = pd.DataFrame({"x": rng.normal(size=300), "z": rng.normal(size=300), "g": group})
    odds = np.exp(frame.x + rng.normal(size=15)[group])
    return frame.assign(
        hit=rng.random(300) < odds / (1 + odds),
        n=rng.binomial(9, odds / (1 + odds)),
        y=np.log(odds) + rng.normal(size=300),
    )


@pytest.mark.parametrize(
    ("outcome", "random", "fitter"),
    [
        ("hit", " + (1|g)", "lme4::glmer"),
        ("cbind(n, 9 - n)", " + (1|g)", "lme4::glmer"),
        ("hit", "", "glm"),
        ("y", " + (1|g)", "lme4::lmer"),
    ],
)
def test_fits_and_their_comparison_equal_plain_r(r, answers, tmp_path, outcome, random, fitter):
    family = "gaussian" if outcome == "y" else "binomial"
    formulas = [f"{outcome} ~ {terms}{random}" for terms in ("x", "x + z")]
    small, large = (f"{fitter}({f}, d{', family = binomial' * (outcome != 'y')})" for f in formulas)
    script = f"""a <- {small}; b <- {large}
        test <- suppressMessages(anova(a, b{", test = 'Chisq'" * (not random)}))
        variances <- if (isS4(b)) as.data.frame(lme4::VarCorr(b))$vcov
        aic <- if (isS4(b)) extractAIC(b)[2] else AIC(b)
        found <- c(coef(summary(b))[, 1:2], aic, variances, test[2, ncol(test)])
        cat(format(found, digits = 12))"""
    printed = plain_r(tmp_path, answers.assign(hit=answers.hit * 1), script)
    small, large = (pp.fit_mixed(formula, answers, family=family) for formula in formulas)
    table, test = large.coefficients, pp.compare_fits(small, large)
    found = [*table.estimate, *table.se, large.aic, *large.variances.variance, test.p]
    np.testing.assert_allclose(found, np.array(printed.split(), float), rtol=1e-4)
    assert test.df == 1 and table.p.notna().all() and (table.low < table.high).all()


def test_fits_that_cannot_be_made_or_compared_say_why(r, answers):
    with pytest.raises(pp.InputError, match="0 or 1"):
        pp.fit_mixed("n ~ x + (1|g)", answers, family="binomial")
    separated = pp.fit_mixed("hit ~ x", answers.assign(hit=answers.x > 0), family="binomial")
    assert "separate" in " ".join(separated.notes)
    small = pp.fit_mixed("y ~ x + (1|g)", answers)
    for formula, frame, message in [
        ("y ~ 1 + (1|g)", answers, "not nested"),
        ("y ~ z + n + (1|g)", answers, "not nested"),
        ("y ~ x + z + (1|g)", answers[1:], "different outcomes or rows"),
        ("n ~ x + z + (1|g)", answers, "different outcomes or rows"),
    ]:
        with pytest.raises(pp.InputError, match=message):
            pp.compare_fits(small, pp.fit_mixed(formula, frame))


@pytest.mark.slow
def test_one_line_adds_a_treebank_and_it_runs_alone(tmp_path, tiny_bert, in_process):
    treebank(tmp_path)
    sizes = {"clauses": 40, "train": 100, "test": 50, "epochs": 1, "model": str(tiny_bert)}
    profile = {"positions": {"tradeoff": sizes | {"treebanks": {"xx": "own.conllu"}}}}
    run = open_run(tmp_path, json.dumps(profile))
    only = ["--language", "xx", "--only", "01-08"]
    done = polyprobe_here("run", run.source, "--out", run.folder, *only)
    assert done.returncode == 0, done.stderr
    found = read_csv(run.folder / "results/tradeoff.csv")
    assert found.groupby(["language", "instrument"]).size().to_dict() == {
        ("xx", "frozen"): 6,
        ("xx", "parser"): 12,
    }

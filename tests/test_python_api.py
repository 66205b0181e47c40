"""What a researcher brings: loaded models, revisions, frames. And vectors, heads and fits."""

import copy
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import ROOT, make_pairs, real_file, real_model
from huggingface_hub import constants
from transformers import AutoModel, AutoTokenizer, GPT2Config, GPT2LMHeadModel

import polyprobe as pp
from polyprobe import pretrained
from polyprobe.stats.r_session import function, plain_r

PAIRS = make_pairs("bank", "the river bank", "by the bank", "a bank fly", cues=("", ""))


@pytest.fixture
def encoder(tiny_bert):
    return AutoModel.from_pretrained(tiny_bert), AutoTokenizer.from_pretrained(tiny_bert)


@pytest.fixture
def decoder():
    torch.manual_seed(0)
    config = GPT2Config(n_embd=24, n_layer=3, n_head=2, initializer_range=0.3)
    tokenizer = AutoTokenizer.from_pretrained(real_model("openai-community/gpt2"))
    return GPT2LMHeadModel(config).eval(), tokenizer


@torch.no_grad()
def plainly(network, tokenizer, text, word):
    inputs = tokenizer(text, return_tensors="pt")
    letters = range(start := text.rindex(word), start + len(word))
    places = sorted({inputs.char_to_token(i) for i in letters})
    return torch.cat(network(**inputs, output_hidden_states=True).hidden_states)[:, places].mean(1)


@pytest.mark.parametrize("kind", ["encoder", "decoder"])
def test_vectors_equal_plain_transformers(request, kind):
    model = request.getfixturevalue(kind)
    texts = ["the [[riverbank]] by a bat", "a [[bank]]", "the [[riverbank]] by a bat"]
    ours = pp.vectors(model, texts)
    for vector, text in zip(ours, texts, strict=True):
        plain, word = re.sub(r"[\[\]]", "", text), re.findall(r"\[\[(.*)\]\]", text)[0]
        plain = f"<|endoftext|>{plain} {plain}" if kind == "decoder" else plain
        np.testing.assert_allclose(vector, plainly(*model, plain, word), atol=1e-4)


@pytest.mark.parametrize("kind", ["encoder", "decoder"])
def test_a_silenced_head_equals_zeroing_its_output(request, kind):
    network, tokenizer = model = request.getfixturevalue(kind)
    change = pp.Intervention("silence_heads", heads=[(2, 2)])
    ours = pp.measure(model, PAIRS, change, readout="in_place").vectors[0]
    cut = copy.deepcopy(network).requires_grad_(False)
    if kind == "encoder":
        cut.encoder.layer[1].attention.output.dense.weight[:, 12:] = 0
    else:
        cut.transformer.h[1].attn.c_proj.weight[12:] = 0
    np.testing.assert_allclose(ours, plainly(cut, tokenizer, "the river bank", "bank"), atol=1e-4)
    assert not np.allclose(ours, plainly(*model, "the river bank", "bank"), atol=1e-2)


def test_heads_limit_a_block(encoder):
    pairs = make_pairs("bank", "the river bank", "a river by the bank", cues=("river", "river"))
    blocked = pp.measure(encoder, pairs, pp.Intervention("block_cue", heads=[(3, 1)])).attention
    assert set(blocked.query("attention == 0")[["layer", "head"]].apply(tuple, axis=1)) == {(3, 1)}


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_loaded_model_is_left_as_it_was(tiny_bert, encoder, precision):
    network, tokenizer = encoder
    network.train()

    def state():
        weights = [(w.dtype, w.requires_grad, w.sum().item()) for w in network.parameters()]
        modules = [(m.training, len(m._forward_hooks), *vars(m)) for m in network.modules()]
        return (
            weights,
            modules,
            network.config._attn_implementation,
            tokenizer.backend_tokenizer.to_str(),
        )

    before = state()
    ours, named = (pp.measure(model, PAIRS, precision=precision) for model in (encoder, tiny_bert))
    assert state() == before
    pd.testing.assert_frame_equal(ours.distances, named.distances, atol=1e-6)


def test_a_revision_names_its_own_weights(tiny_bert, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    (refs := tmp_path / "models--some--one/refs").mkdir(parents=True)
    for branch, commit in {"main": "a" * 40, "step1": "b" * 40}.items():
        (refs / branch).write_text(commit)
        folder = shutil.copytree(tiny_bert, refs.parent / "snapshots" / commit)
    encoder[0].embeddings.word_embeddings.weight.data.neg_()
    encoder[0].save_pretrained(folder)
    for name, same in {"some/one": tiny_bert, "some/one@step1": encoder}.items():
        np.testing.assert_allclose(*(pp.vectors(m, "a [[bank]]") for m in (name, same)), atol=1e-5)
    assert pretrained.revision("some/one@step1") == "b" * 40
    with pytest.raises(pp.InputError, match="the revision"):
        pp.vectors("some/one@step2", "a [[bank]]")


def test_a_frame_with_other_headers_reads_as_a_file_does(decoder, tmp_path):
    rated = pp.read_pairs("demo-en")
    other = rated.rename(columns={"word": "Lemma", "relatedness": "score"}).assign(word="x")
    again = pp.read_pairs(other, columns={"word": "Lemma", "relatedness": "score"})
    pd.testing.assert_frame_equal(again[list(rated)], rated)

    frame = pd.DataFrame({"source": ["Bats fly.", "A bat."], "good": ["Bats flies up.", "A bats."]})
    frame.to_csv(tmp_path / "p.csv", index=False)
    columns = {"good": "source", "bad": "good"}
    sums = pp.minimal_pairs(decoder, tmp_path / "p.csv", columns=columns).items
    means = pp.minimal_pairs(decoder, frame, columns=columns, per_token=True).items
    assert list(sums.good) == list(frame.source)
    assert list(sums.bad_tokens) == [len(decoder[1](text).input_ids) for text in frame.good]
    np.testing.assert_allclose(means.bad_score, sums.bad_score / sums.bad_tokens)


def test_a_comparison_equals_a_jackknife_by_hand(tiny_bert):
    pairs = pp.read_pairs("demo-en").head(60)
    one, other = (pp.measure(tiny_bert, pairs, change) for change in (None, "standardize"))

    def best(measured, word):
        layers = measured.items.query("word != @word").groupby("layer")
        return (layers.distance.corr(measured.items.relatedness) ** 2).max()

    gaps = np.array([best(one, word) - best(other, word) for word in ["", *pairs.word.unique()]])
    margin = 2.2622 * np.sqrt(9 * gaps[1:].var())  # Student's t for ten words
    assert pp.compare(one, other) == pytest.approx(
        gaps[0] + margin * np.array([0, -1, 1]), abs=1e-4
    )
    assert ((one.r2.low <= one.r2.r2) & (one.r2.r2 <= one.r2.high)).all()
    (axes,) = (figure := pp.plot_layers({"plain": one, "_standardized": other})).axes
    np.testing.assert_allclose(axes.lines[1].get_ydata(), other.r2.r2)
    assert len(axes.get_legend().texts) == len(axes.collections) == 2 and not figure.texts
    with pytest.raises(pp.InputError, match="different pairs"):
        pp.compare(one, pp.measure(tiny_bert, pairs.head(30)))


@pytest.mark.parametrize(
    ("family", "link", "in_r"),
    [
        ("gaussian", None, "lme4::lmer(f, d, REML = FALSE)"),
        ("poisson", None, "lme4::glmer(f, d, poisson)"),
    ],
)
def test_a_fit_equals_plain_r(r, family, link, in_r):
    rng, groups = np.random.default_rng(0), np.repeat(range(12), 10)
    x = rng.normal(size=120)
    y = 1.0 + rng.poisson(np.exp(2 + x / 3 + rng.normal(0, 0.3, 12)[groups]))
    frame = pd.DataFrame({"y": y, "x": x, "g": groups}, index=[7] * 120)
    frame.iloc[3, 1] = np.nan
    reml = family != "gaussian"  # which must make no difference there
    fit = pp.fit_mixed("y ~ x + (1|g)", frame, reml, family, link)
    columns = ", ".join(f"{c} = c({', '.join(map(repr, frame[c]))})" for c in frame)
    script = f"d <- data.frame({columns.replace('nan', 'NA')}); f <- y ~ x + (1|g); m <- {in_r}"
    with plain_r():
        plain = function(f"function() {{ {script}; c(logLik(m), fitted(m), residuals(m)) }}")()
    ours = [fit.loglik, *fit.fitted.dropna(), *fit.residuals.dropna()]
    np.testing.assert_allclose(ours, list(plain), atol=1e-3)
    assert fit.fitted.index.equals(frame.index) and np.isnan(fit.residuals.iloc[3])
    assert pp.fit_mixed("y ~ x + (1|g)", frame, True, family, link).loglik == pytest.approx(
        fit.loglik
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: pp.measure(m[0], PAIRS), r"pair \(model, tokenizer\)"),
        (lambda m: pp.measure(m[::-1], PAIRS), r"pair \(model, tokenizer\)"),
        (lambda m: pp.surprisal(m, "a"), "has no head"),
        (lambda m: pp.vectors(m, ["a [[b]]", "c"]), "Sentence 1 .* no marked word"),
        (lambda m: pp.vectors(m, ["[[a]] [[b]]"]), "Sentence 0 .* exactly one"),
        (lambda m: pp.vectors(m, "[[a]]" + " b" * 99), "Sentence 0 .* limit"),
        (lambda m: pp.vectors(m, []), "no sentences"),
        (lambda m: pp.compare(m, m), "results of pp.measure"),
        (lambda m: pp.plot_layers({"a": m}), "results of pp.measure"),
        (lambda m: pp.Intervention("silence_heads"), "which"),
        (lambda m: pp.Intervention("silence_heads", heads=(3, 2)), "both from 1"),
        (lambda m: pp.Intervention("block_cue", heads=[(0, 1)]), "both from 1"),
        (lambda m: pp.Intervention("center", heads=[(1, 1)]), "change of attention"),
        (
            lambda m: pp.measure(m, PAIRS, pp.Intervention("silence_heads", heads=[(1, 3)])),
            "no head 3",
        ),
        (lambda m: pp.read_pairs(PAIRS, columns={"lemma": "word"}), "Unknown column 'lemma'"),
        (lambda m: pp.read_pairs(PAIRS, columns={"cue1": "hint"}), "no column hint"),
        (lambda m: pp.read_pairs(PAIRS.assign(relatedness="x")), "DataFrame, row 0"),
        (lambda m: pp.minimal_pairs(m, [("a", "b")]), "a path or a DataFrame"),
    ],
)
def test_bad_input_gets_its_cause(encoder, call, message):
    with pytest.raises(pp.InputError, match=message):
        call(encoder)


@pytest.mark.slow
def test_the_tutorial_prints_what_it_promises(r, tmp_path, monkeypatch, capsys):
    real_file("provo/en")
    real_file("sap/items")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/tutorial.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    promised = "".join(re.findall(r"```text\n(.*?)```", page, re.DOTALL))
    assert capsys.readouterr().out.split() == promised.split()
    for figure in ("reading_times.pdf", "garden_paths.pdf"):
        assert (tmp_path / figure).stat().st_size > 1000


@pytest.mark.slow
def test_the_references_examples_run(r):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    exec("\n".join(blocks), names := {})
    assert names["t"].accuracy == 1 and names["words"].marked.sum() == 4
    assert [
        name for name in pp.__all__ if f"pp.{name}" not in (ROOT / "docs/python.md").read_text()
    ] == []

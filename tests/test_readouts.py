"""Decoders, windows, precision and what a measurement hands over, against plain passes."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import tokenizers
import torch
import transformers
from conftest import make_pairs, open_run, write
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import polyprobe as pp
from polyprobe import devices, pretrained
from polyprobe.book.contents import choose, list_jobs
from polyprobe.cli import main
from polyprobe.disambiguation.measurement import load_encoder, measure_loaded
from polyprobe.profile import load_profile

pytestmark = pytest.mark.filterwarnings("ignore::polyprobe.errors.InputWarning")

CUES, NOUNS = ["old", "wet", "red", "big"], [f"n{letter}" for letter in "abcdefghij"]
WORDS = ["<s>", "?", "the", "was", *CUES, *NOUNS]


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoder")
    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "?")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    saved = transformers.PreTrainedTokenizerFast(tokenizer_object=words, bos_token="<s>")
    saved.save_pretrained(folder)
    sizes = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 16, "initializer_range": 0.3}
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=len(WORDS), bos_token_id=0, eos_token_id=0, **sizes)
    transformers.GPT2Model(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def loaded(decoder):
    return load_encoder(decoder, "cpu"), pretrained.load_tokenizer(decoder)


@pytest.fixture(scope="module")
def pairs():
    """Four words with the cue after them, and six with it before."""
    rows = [
        (word, frame.format(CUES[0]), frame.format(cue), CUES[0], cue)
        for i, word in enumerate(NOUNS)
        for frame in [f"the {word} was {{}}" if i < 4 else f"the {{}} {word}"]
        for cue in CUES[1:]
    ]
    table = pd.DataFrame(rows, columns=["word", "sentence1", "sentence2", "cue1", "cue2"])
    return table.assign(relatedness=np.random.default_rng(0).uniform(size=len(rows)).round(2))


@torch.no_grad()
def plain(network, words):
    ids = torch.tensor([[WORDS.index(word) for word in words]])
    output = network(ids, output_hidden_states=True, output_attentions=True)
    return torch.cat(output.hidden_states), torch.cat(output.attentions)


def test_repeat_reads_the_second_copy_and_the_last_cue_before_it(loaded, pairs):
    blind, measured = (measure_loaded(*loaded, pairs, None, r) for r in ("in_place", "repeat"))
    assert "In 12 of 30 pairs" in blind.notes[0] and measured.notes == ()
    for sentence, target, cue in [("the na was old", 6, 4), ("the wet nj", 6, 5)]:
        states, weights = plain(loaded[0], ["<s>", *sentence.split() * 2])
        use = list(measured.tokens.sentence).index(sentence)
        np.testing.assert_allclose(measured.vectors[use], states[:, target], atol=1e-5)
        found = measured.attention.query("sentence == @sentence").attention
        np.testing.assert_allclose(found, weights[:, :, target, cue].flatten(), atol=1e-5)


def test_r2_by_the_cues_side(loaded, pairs):
    measured = measure_loaded(*loaded, pairs, None, "repeat")
    found, items = measured.r2_by_cue.set_index("cue"), measured.items.query("layer > 0")
    for side, rows in {"after": items[items.pair < 12], "before": items[items.pair >= 12]}.items():
        r = rows.groupby("layer").apply(lambda own: own.distance.corr(own.relatedness))
        assert (found.r2[side], found.layer[side]) == (pytest.approx(max(r**2)), (r**2).idxmax())
    assert list(found.pairs) == [30, 18, 12]
    in_place = measure_loaded(*loaded, pairs, None, "in_place")
    assert np.isnan(in_place.r2_by_cue.set_index("cue").r2["after"])


SIDE = st.lists(st.sampled_from(CUES), max_size=20)


@given(SIDE, SIDE, st.integers(1, 20), st.sampled_from(["in_place", "repeat"]))
def test_a_window_is_the_widest_that_fits_and_keeps_its_target(loaded, left, right, reach, readout):
    sentence = " ".join([*left, "[[na]]", *right])
    pairs = make_pairs("na", sentence, sentence).assign(window_tokens=reach)
    measured = measure_loaded(*loaded, pairs, None, readout)
    for tokens in range(reach, -1, -1):
        before, after = left[max(len(left) - tokens, 0) :], right[:tokens]
        words = [*before, "na", *after]
        if len(given := ["<s>", *words * 2] if readout == "repeat" else words) <= 16:
            break
    expected = plain(loaded[0], given)[0][:, -len(after) - 1]
    np.testing.assert_allclose(measured.vectors[0], expected, atol=1e-5)
    was_cut = any(note.startswith("1 of 1 contexts were cut") for note in measured.notes)
    assert was_cut == (len(words) < len(sentence.split()))


def test_a_window_cuts_no_word_however_long_the_context(tiny_bert):
    long = "river " * 2000 + "zzzz the [[bank]] by zzzz" + " river" * 2000
    pairs = make_pairs("bank", long, "the bank by")
    measured = pp.measure(tiny_bert, pairs.assign(window_tokens=3))
    assert measured.distances.distance.max() == 0
    with pytest.raises(pp.InputError, match="over 10,000 characters"):
        pp.measure(tiny_bert, pairs)
    with pytest.raises(pp.InputError, match="window_tokens is '0'"):
        pp.measure(tiny_bert, pairs.assign(window_tokens=0))


def test_a_use_is_run_once_however_many_pairs_it_is_in(loaded):
    uses = [f"{one} {other} na" for one in CUES for other in CUES]
    pairs = pd.concat(make_pairs("na", *uses[i:]) for i in range(15)).assign(window_tokens=5)
    measure_loaded(*loaded, pairs.head(1))  # whether it is causal is now known
    rows = []
    with loaded[0].wte.register_forward_hook(lambda _, ids, __: rows.append(len(ids[0]))):
        measured = measure_loaded(*loaded, pairs)
    assert (sum(rows), len(measured.tokens), len(pairs)) == (16, 16, 120)
    assert "too few words (1)" in measured.notes[-1]


@pytest.mark.parametrize("native", [True, False])
def test_bf16_rounds_only_when_asked(tiny_bert, decoder, pairs, monkeypatch, native):
    monkeypatch.setattr(devices, "uses_bf16", lambda *_: native)
    for model in (tiny_bert, decoder):
        exact, rounded = (pp.measure(model, pairs, precision=p) for p in ("fp32", "bf16"))
        assert 1e-4 < np.abs(exact.vectors - rounded.vectors).mean() < 0.03
        pd.testing.assert_frame_equal(exact.attention, rounded.attention, atol=0.02)
    with pytest.raises(pp.InputError, match="Valid names: fp32, bf16"):
        pp.measure(decoder, pairs, precision="auto")


def test_items_and_vectors_give_the_distances(tiny_bert, pairs, monkeypatch):
    monkeypatch.setattr("polyprobe.disambiguation.measurement.PAIRS_AT_ONCE", 7)
    own = pairs.assign(distance="far", item=range(30))[::-1]
    measured = pp.measure(tiny_bert, own, "standardize")
    items, use = measured.items, {s: i for i, s in enumerate(measured.tokens.sentence)}
    one, other = (measured.vectors[items[f"sentence{i}"].map(use), items.layer] for i in "12")
    cosines = torch.cosine_similarity(torch.tensor(one), torch.tensor(other))
    np.testing.assert_allclose(items.distance, 1 - cosines, atol=1e-5)
    assert list(items.item) == list(29 - items.pair) and set(items.distance_own) == {"far"}


def test_score_gives_auc_for_yes_or_no_and_writes_items(decoder, pairs, tmp_path, capsys):
    pairs.assign(relatedness=pairs.relatedness.round()).to_csv(tmp_path / "a.csv", index=False)
    command = ["score", str(tmp_path / "a.csv"), "--model", str(decoder), "--readout", "repeat"]
    assert main([*command, "--items", str(tmp_path / "items.csv")]) == 0
    printed, items = capsys.readouterr(), pd.read_csv(tmp_path / "items.csv")
    expected = items.groupby("layer").apply(
        lambda rows: roc_auc_score(rows.relatedness, -rows.distance.round(7))
    )
    np.testing.assert_allclose(pd.read_csv(io.StringIO(printed.out)).auc, expected, atol=1e-4)
    assert "with the cue after the target" in printed.err and "causal" not in printed.err
    assert main([*command, "--items", str(tmp_path / "a.csv")]) == 2


def study(tmp_path, pairs, chosen=None, **settings):
    pairs.to_csv(tmp_path / "a.csv", index=False)
    first = {"stimuli": {"en": "a.csv"}, **settings}
    run = open_run(tmp_path, json.dumps({"positions": None, "disambiguation": first}))
    run.chosen = chosen or []
    return run


def test_a_decoder_in_a_profile_is_told_apart(tmp_path, tiny_bert, decoder, pairs, in_process):
    models = [{"name": str(m), "language": "en", "readout": "repeat"} for m in (tiny_bert, decoder)]
    run = study(tmp_path, pairs, models=models, decoders=[str(decoder)])
    r2 = run.measure().query("layer == 2")
    assert list(r2.kind) == ["monolingual", "decoder"]
    assert list(r2.multilingual.isna()) == [False, True]
    assert r2.r2.iloc[1] == pytest.approx(pp.measure(decoder, pairs, readout="repeat").r2.r2[2])
    blocked = run.measure(models[1], interventions="block_cue")
    expected = pp.measure(decoder, pairs, "block_cue", readout="repeat").r2.r2
    np.testing.assert_allclose(blocked.r2, expected)
    late = run.compare_readouts([]).query("cue == 'after'").set_index("readout").r2
    assert np.isnan(late["in_place"]) and late["repeat"] > 0


def test_natural_text_from_a_profile(tmp_path, tiny_bert, decoder, pairs, in_process):
    own = {"model": {"name": str(decoder), "readout": "repeat"}, "stimuli": "a.csv"}
    natural = {"languages": {"xx": own}, "multilingual": str(tiny_bert), "window": 3}
    run = study(tmp_path, pairs, ["xx"], natural_text=natural)
    assert [unit.kind for unit in list_jobs(run, choose("02,03"))] == ["natural"] * 2 + [
        "natural_gap"
    ]
    assert run.measure().empty
    (row,) = run.compare_on_natural_text().itertuples()
    cut = pairs.assign(window_tokens=3)
    one, other = pp.measure(decoder, cut, readout="repeat"), pp.measure(tiny_bert, cut)
    assert row.estimate == pytest.approx(one.r2.r2.max() - other.r2.r2.max())
    assert (row.pairs, row.words, row.target_tokens, row.sibling_target_tokens) == (30, 10, 1, 2)
    assert row.low < row.high and row.cut_alike == 0


def test_a_language_needs_only_its_models_name(tmp_path):
    text = "extends: laptop\ndisambiguation: {natural_text: {languages: {%s: a/b, de: null}}}"
    profile = load_profile(write(tmp_path / "p.yml", text % "no"))
    assert profile.languages("natural_text") == ["en", "zh", "no"]
    with pytest.raises(pp.InputError, match="row 2.*CoMeDi has no language fi"):
        load_profile(write(tmp_path / "p.yml", text % "fi"))
    for name in ("demo", "laptop-1"):
        assert load_profile(name).languages("natural_text") == []

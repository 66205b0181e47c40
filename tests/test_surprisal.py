"""Word surprisal, against published values and plain transformers."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import real_file, real_model, write
from transformers import AutoTokenizer, BertConfig, BertForMaskedLM, GPT2Config, GPT2LMHeadModel

import polyprobe as pp
from polyprobe import cli, pretrained
from polyprobe.scoring import causal

GPT2 = "openai-community/gpt2"
TEXT = "The old man the boats, unsurprisingly, and ꙮ𓀀 by the river bank."


def tiny_decoder(limit):
    torch.manual_seed(0)
    size = {"n_embd": 8, "n_layer": 1, "n_head": 2, "initializer_range": 0.5}
    network = GPT2LMHeadModel(GPT2Config(n_positions=limit, **size)).eval()
    return network, pretrained.load_tokenizer(real_model(GPT2))


def tiny_masked(tiny_bert, limit):
    torch.manual_seed(0)
    config = BertConfig.from_pretrained(tiny_bert, max_position_embeddings=limit)
    return BertForMaskedLM(config).eval(), AutoTokenizer.from_pretrained(tiny_bert)


@pytest.mark.parametrize(("correct", "column"), [(True, "surprisal"), (False, "surprisal_buggy")])
def test_gpt2_on_provo_gives_pimentel_and_meisters_values(correct, column):
    provo = pd.read_csv(real_file("provo/en"), sep="\t", keep_default_na=False)
    provo = provo[provo.text_id <= 12]  # benchmarks/surprisal.py checks all 55
    texts = provo.groupby("text_id").word.agg(" ".join)
    table = pp.surprisal(real_model(GPT2), texts, correct)
    assert list(table.word) == list(provo.word)
    np.testing.assert_allclose(table.surprisal, provo[column].astype(float), atol=0.01)


@torch.no_grad()
@pytest.mark.parametrize("limit", [64, 9, 8])
def test_a_long_text_is_read_in_windows_and_loses_no_word(limit, monkeypatch):
    monkeypatch.setattr(causal, "MAX_LOGITS", 3 * 50257)  # so that the logits come in turns
    network, tokenizer = model = tiny_decoder(limit)
    ids, start, room = tokenizer(TEXT).input_ids, tokenizer.eos_token_id, limit - 1
    expected, begin = 0, 0
    for place, token in enumerate(ids):
        begin = begin if place - begin <= room else place - room // 2
        logits = network(torch.tensor([[start, *ids[begin:place]]])).logits[0, -1]
        expected -= logits.log_softmax(-1)[token].item()
    table = pp.surprisal(model, TEXT, correct=False)
    assert list(table.word) == TEXT.split() and table.tokens.sum() == len(ids)
    assert table.surprisal.sum() == pytest.approx(expected, rel=1e-5)
    assert np.isfinite(pp.surprisal(model, TEXT).surprisal).all()


def test_without_punctuation_a_masked_models_words_add_up_to_its_likelihood(tiny_bert):
    model, texts = tiny_masked(tiny_bert, 64), ["the old man", "[[Bats fly]] by", "the old man"]
    table = pp.surprisal(model, texts)
    expected = pp.pseudo_log_likelihood(model, texts, "within_word_l2r")
    np.testing.assert_allclose(-table.groupby("sentence").surprisal.sum(), expected, rtol=1e-5)
    second = table.query("sentence == 1")[["position", "word", "tokens", "marked"]]
    assert second.to_numpy().tolist() == [
        [0, "Bats", 1, True],
        [1, "fly", 1, True],
        [2, "by", 1, False],
    ]


@torch.no_grad()
def test_a_masked_model_reads_a_long_text_around_each_token(tiny_bert):
    network, tokenizer = model = tiny_masked(tiny_bert, 9)
    table = pp.surprisal(model, "the bat chased a lamb by the river bank")
    ids = tokenizer("bat chased a [MASK] by the river", return_tensors="pt").input_ids
    expected = network(ids).logits[0, 4].log_softmax(-1)[tokenizer.vocab["lamb"]]
    assert len(table) == 9 and table.surprisal[4] == pytest.approx(-expected.item(), rel=1e-5)


def test_bf16_halves_the_weights_and_barely_moves_a_word():
    exact, rounded = (pp.surprisal(real_model(GPT2), TEXT, precision=p) for p in ("fp32", "bf16"))
    assert 0 < (exact.surprisal - rounded.surprisal).abs().max() < 0.3
    network = pretrained.load_model(GPT2, causal_lm=True, precision="bf16")
    assert sum(w.nbytes for w in network.parameters()) < 2.02 * network.num_parameters()


@pytest.mark.parametrize(
    ("sentences", "message"),
    [
        ([], "no sentences"),
        (["a", None], "Sentence 1 .* is None"),
        (["a", " "], "Sentence 1 .* is empty"),
        ("a [[b", "not closed"),
        ("a\0b", "control character"),
        (pd.DataFrame({"stimulus": ["a"]}), "no column sentence"),
        (7, "list of sentences"),
    ],
)
def test_bad_sentences_are_refused_before_a_model_is_sought(sentences, message):
    with pytest.raises(pp.InputError, match=message):
        pp.surprisal("no/such-model", sentences)


def test_the_command_keeps_a_sheets_own_columns(tmp_path, capsys):
    sheet = write(tmp_path / "s.csv", "item;Sentence;word\n7;=The [[old,]] man.;x\n8;Hi;y\n")
    assert cli.main(["surprisal", str(sheet), "--model", real_model(GPT2), "--device", "cpu"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(table.word) == ["'=The", "old,", "man.", "Hi"]
    assert list(table["item"]) == [7, 7, 7, 8] and list(table.marked) == [False, True, False, False]
    expected = pp.surprisal(GPT2, ["=The old, man.", "Hi"]).surprisal
    np.testing.assert_allclose(table.surprisal, expected, atol=1e-3)


def test_a_command_prints_utf_8_whatever_the_locale(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252"))
    text = write(tmp_path / "s.txt", "El niño 银行\n")
    assert cli.main(["surprisal", str(text), "--model", real_model(GPT2)]) == 0
    assert list(pd.read_csv(io.BytesIO(printed.getvalue())).word) == ["El", "niño", "银行"]

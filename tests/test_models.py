"""A model of any family gives the numbers of a plain forward pass, or is refused with the cause."""

import numpy as np
import pandas as pd
import pytest
import tokenizers
import torch
import transformers
from conftest import make_pairs, real_model
from hypothesis import given
from hypothesis import strategies as st
from IsoScore.IsoScore import IsoScore
from safetensors.torch import load_file, save_file

import polyprobe as pp
from polyprobe import pretrained
from polyprobe.disambiguation import measurement
from polyprobe.disambiguation.spans import locate
from polyprobe.disambiguation.tokens import tokenize
from polyprobe.errors import InputWarning

pytestmark = pytest.mark.filterwarnings("ignore::polyprobe.errors.InputWarning")

PIECES = "[PAD] [UNK] [CLS] [SEP] [MASK] a the tall rusty crane flew fell over us , ##s".split()
SENTENCES = ["a tall crane flew over us", "the rusty crane fell"]
CRANES = make_pairs("crane", *SENTENCES, cues=("tall", "rusty"))  # tokens 2 and 3
SMALL = {
    **dict.fromkeys(["hidden_size", "d_model", "n_embd", "dim", "emb_dim", "embedding_size"], 16),
    **dict.fromkeys(["intermediate_size", "hidden_dim", "d_inner", "ffn_dim", "d_ff"], 16),
    **dict.fromkeys(["num_hidden_layers", "n_layer", "n_layers", "num_layers"], 2),
    **dict.fromkeys(["num_attention_heads", "num_key_value_heads", "n_head", "n_heads"], 2),
    **{"head_dim": 8, "d_head": 8, "word_embed_proj_dim": 8, "attention_window": 8},
    **{"vocab_size": 20, "pad_token_id": 0, "initializer_range": 0.3, "init_std": 0.3},
}


def save(folder, family, loader=transformers.AutoModel, **settings):
    known = transformers.AutoConfig.for_model(family).to_dict()
    sizes = {name: size for name, size in SMALL.items() if name in known}
    config = transformers.AutoConfig.for_model(family, **sizes | settings)
    torch.manual_seed(1)
    network = loader.from_config(config, attn_implementation="eager").eval().requires_grad_(False)
    network.save_pretrained(folder)
    transformers.BertTokenizer(vocab={p: i for i, p in enumerate(PIECES)}).save_pretrained(folder)
    return network


def plain_pass(network, words):
    ids = torch.tensor([[PIECES.index(word) for word in ["[CLS]", *words, "[SEP]"]]])
    return network(input_ids=ids, output_hidden_states=True, output_attentions=True)


def distances(one, other):
    layers = zip(one.hidden_states, other.hidden_states, strict=True)
    return [1 - torch.cosine_similarity(x[0, 3], y[0, 3], dim=0).item() for x, y in layers]


@pytest.mark.parametrize(
    "family",
    "albert bloom deberta-v2 distilbert electra gpt2 gpt_neox llama modernbert mpnet opt roformer "
    "xlm xlnet".split(),
)
def test_a_family_gives_the_numbers_of_a_plain_pass(tmp_path, family):
    network = save(tmp_path, family)
    outputs = [plain_pass(network, sentence.split()) for sentence in SENTENCES]
    measured = pp.measure(tmp_path, CRANES, readout="in_place")
    np.testing.assert_allclose(measured.distances.distance, distances(*outputs), atol=1e-5)
    weights = [layer[0, :, 3, 2] for output in outputs for layer in output.attentions]
    np.testing.assert_allclose(measured.attention.attention, torch.cat(weights), atol=1e-5)
    assert measured.notes == ()


@pytest.mark.parametrize("family", ["fnet", "longformer", "mamba", "squeezebert"])
def test_attention_that_is_no_weights_is_left_out(tmp_path, family):
    network = save(tmp_path, family)
    with pytest.warns(InputWarning, match="Attention is left out"):
        measured = pp.measure(tmp_path, CRANES, readout="in_place")
    expected = distances(*(plain_pass(network, sentence.split()) for sentence in SENTENCES))
    np.testing.assert_allclose(measured.distances.distance, expected, atol=1e-5)
    assert measured.attention.empty


def test_a_window_as_wide_as_the_sentence_is_still_a_window(tmp_path):
    save(tmp_path, "longformer")
    nine_tokens = [f"a {cue} crane flew over the us" for cue in ("tall", "rusty")]
    pairs = make_pairs("crane", *nine_tokens, cues=("tall", "rusty"))
    assert pp.measure(tmp_path, pairs).attention.empty
    with pytest.raises(pp.InputError, match="attention cannot be changed"):
        pp.measure(tmp_path, pairs, "block_cue")


def test_a_narrower_last_layer_is_measured_at_its_own_width(tmp_path):
    network = save(tmp_path, "opt")
    pairs = pd.concat(
        [CRANES] * 2 + [make_pairs(w, SENTENCES[0], SENTENCES[0]) for w in ("a", "us")]
    )
    last = [plain_pass(network, s.split()).hidden_states[-1][0, 1:-1] for s in SENTENCES]
    expected = float(IsoScore(torch.cat(last).numpy()))
    spread = pp.measure(tmp_path, pairs, readout="in_place").spread
    assert spread.isoscore.iloc[-1] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("family", "settings", "cause"),
    [
        ("xmod", {}, "language"),
        ("canine", {}, "for each token"),
        ("bert", {"position_embedding_type": "rotary"}, "rotary positions"),
        ("bert", {"vocab_size": 8}, "only 8 tokens"),
    ],
)
def test_a_model_that_cannot_be_measured_is_refused(tmp_path, family, settings, cause):
    save(tmp_path, family, **settings)
    with pytest.raises(pp.InputError, match=cause):
        pp.measure(tmp_path, CRANES)


@pytest.mark.parametrize(
    ("weight", "measured", "scored"),
    [
        ("bert.encoder.layer.0.output.adapter.weight", False, False),
        ("bert.encoder.layer.2.output.dense.bias", False, False),
        ("bert.prefix.weight", False, False),
        ("cls.predictions.transform.gate.weight", True, False),
        ("cls.seq_relationship.weight", True, True),
        ("classifier.weight", True, True),
        ("bert.pooler.dense.bias", True, True),
        ("bert.embeddings.position_ids", True, True),
    ],
)
def test_only_weights_that_nothing_reads_may_be_dropped(tmp_path, weight, measured, scored):
    save(tmp_path, "bert", transformers.AutoModelForMaskedLM)
    file = tmp_path / "model.safetensors"
    weights = {name: tensor.clone() for name, tensor in load_file(file).items()}
    save_file(weights | {weight: torch.ones(16)}, file, {"format": "pt"})
    for masked_lm, loads in [(False, measured), (True, scored)]:
        if loads:
            assert pretrained.load_model(tmp_path, masked_lm).config.model_type == "bert"
        else:
            with pytest.raises(pp.InputError, match=f"drops .{weight}"):
                pretrained.load_model(tmp_path, masked_lm)


@pytest.mark.parametrize(("family", "settings"), [("llama", {}), ("bert", {"is_decoder": True})])
def test_a_causal_model_is_known_by_what_it_does(tmp_path, family, settings):
    save(tmp_path, family, transformers.AutoModelForCausalLM, **settings)
    late = make_pairs("crane", "a crane flew", "a crane fell", "the crane flew")
    after = make_pairs("crane", "tall crane flew", "rusty crane fell", cues=("flew", "fell"))
    pairs = pd.concat([CRANES, late, after])
    assert pp.measure(tmp_path, pairs).readout == "repeat"
    note, _ = pp.measure(tmp_path, pairs, readout="in_place").notes  # and one word is too few
    assert "causal" in note and "In 2 of 4 pairs" in note
    with pytest.raises(pp.InputError, match="a masked language model is needed"):
        pp.pseudo_log_likelihood(tmp_path, "a crane")
    assert pretrained.load_model(tmp_path, causal_lm=True).can_generate()


def test_an_encoder_is_no_causal_model(tmp_path):
    save(tmp_path, "bert", transformers.AutoModelForMaskedLM)
    assert pp.measure(tmp_path, make_pairs("crane", "a crane flew", "a crane fell")).notes == ()
    with pytest.raises(pp.InputError, match="a causal language model is needed"):
        pretrained.load_model(tmp_path, causal_lm=True)


def test_an_adapter_is_not_left_out(tmp_path):
    save(tmp_path, "bert")
    (tmp_path / "adapter_config.json").write_text("{}")
    with pytest.raises(pp.InputError, match="adapter"):
        pp.measure(tmp_path, CRANES)


def test_a_frame_that_repeats_a_pair_is_averaged(tmp_path):
    save(tmp_path, "esm", position_embedding_type="rotary")  # a family that reads this setting
    pairs = pd.concat([CRANES, make_pairs("crane", *SENTENCES[::-1])])
    assert pp.measure(tmp_path, pairs).items.ratings.unique() == [2]


def test_the_saved_tokenizer_decides(tmp_path):
    network = save(tmp_path, "bert")
    saved = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    saved.normalizer = tokenizers.normalizers.Replace("huge", "tall")
    saved.save(str(tmp_path / "tokenizer.json"))
    pairs = make_pairs("crane", SENTENCES[0].replace("tall", "huge"), SENTENCES[1])
    expected = distances(*(plain_pass(network, sentence.split()) for sentence in SENTENCES))
    np.testing.assert_allclose(pp.measure(tmp_path, pairs).distances.distance, expected, atol=1e-5)
    (tmp_path / "tokenizer_config.json").unlink()
    assert pretrained.load_tokenizer(tmp_path).mask_token_id == PIECES.index("[MASK]")


@pytest.fixture(scope="module")
def sentencepiece():
    return pretrained.load_tokenizer(real_model("albert/albert-base-v2"))


INVISIBLE = st.text("\x01\x07\x1b\x7f\x8f\u200b\u200e\ufeff", max_size=4)


@given(before=INVISIBLE, between=INVISIBLE, after=INVISIBLE)
def test_invisible_characters_move_no_span(sentencepiece, before, between, after):
    sentence = locate(
        f"{before}a {between} tall {{{{old}}}} [[crane]] flew{after}", "crane", from_corpus=True
    )
    (tokens,) = tokenize(sentencepiece, [sentence])
    pieces = sentencepiece.convert_ids_to_tokens(list(tokens.ids))
    assert [pieces[i] for i in tokens.cue + tokens.target] == ["▁old", "▁crane"]


def test_notes_are_warned_of_and_stored(tmp_path):
    save(tmp_path / "model", "bert")
    pairs = make_pairs("crane", "a tall crane", "a {{ta}}[[ll]] crane", "a tall [[heron]]")
    pairs["cue1"] = "tall"
    with pytest.warns(InputWarning) as heard:
        measured = pp.measure(tmp_path / "model", pairs)
    unknown, shared = measured.notes
    assert "heron" in unknown and "shares a token" in shared
    assert all(any(note in str(w.message) for w in heard) for note in measured.notes)
    assert set(measured.attention.sentence) == {"a tall crane"}
    measurement.save_measurement(measured, tmp_path)
    assert measurement.load_measurement(tmp_path, pairs).notes == measured.notes


def test_the_control_word_is_not_part_of_the_targets_token():
    model = tokenizers.models.Unigram(
        [(piece, -1.0) for piece in ["?", "去", "银行", "大", "了"]], 0
    )
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(model))
    (tokens,) = tokenize(tokenizer, [locate("去大银行了", "银", "大")])
    assert (tokens.target, tokens.cue, tokens.other) == ((2,), (1,), (0,))


def test_targets_that_share_a_sentence_each_get_their_own_attention(tmp_path):
    network = save(tmp_path, "bert")
    words = SENTENCES[0].split()
    pairs = pd.concat(make_pairs(w, SENTENCES[0], SENTENCES[0], cues=("a", "a")) for w in words[1:])
    weights = torch.cat(plain_pass(network, words).attentions)[:, :, 2:-1, 1].permute(2, 0, 1)
    found = pp.measure(tmp_path, pairs).attention.attention
    np.testing.assert_allclose(found, weights.flatten(), atol=1e-6)

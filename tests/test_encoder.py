"""The encoder, against its formulas and against transformers' RoBERTa."""

from itertools import product

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForMaskedLM, RobertaConfig, RobertaForMaskedLM

from polyprobe.positions import encoder
from polyprobe.positions.encodings import ENCODINGS
from polyprobe.positions.pretraining import new_model
from polyprobe.positions.settings import Architecture
from polyprobe.positions.zeroing import zero_positions

SIZE = Architecture(layers=2, heads=2, width=16, max_length=12, dropout=0, initial_sd=0.4)
IDS = torch.tensor([[0, 7, 8, 9, 10, 11, 2], [0, 12, 13, 2, 1, 1, 1]])


def model_for(encoding):
    model = new_model(SIZE, encoding, vocabulary=30, seed=0).eval()
    with torch.no_grad():  # biases and norms start at 0 and 1, which would hide a mix-up
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    return model


@pytest.mark.parametrize("encoding", [*ENCODINGS, "zeroed"])
def test_only_a_model_without_positions_is_permutation_equivariant(encoding):
    model = model_for("absolute" if encoding == "zeroed" else encoding)
    if encoding == "zeroed":
        zero_positions(model.encoder, SIZE.max_length)
        assert not model.encoder.positions.weight.requires_grad
    order = [3, 0, 6, 1, 5, 2, 4]
    gap = (model(IDS[:1, order]).logits - model(IDS[:1]).logits[:, order]).abs().max()
    assert gap < 1e-4 if encoding in ("none", "zeroed") else gap > 0.05


@pytest.mark.parametrize("encoding", ["relative", "rotary"])
def test_attention_and_its_gradients_equal_the_formula(encoding):
    model = model_for(encoding).encoder.double()
    layer, output = (
        model.layers[0],
        model(IDS[:1], output_hidden_states=True, output_attentions=True),
    )
    q, k, _ = layer.qkv(output.hidden_states[0][0]).view(7, 3, 2, 8).unbind(1)
    scores = torch.zeros(2, 7, 7, dtype=torch.double)
    for h, i, j in product(range(2), range(7), range(7)):
        if encoding == "relative":
            a = layer.offsets.weight[i - j + SIZE.max_length - 1]
            scores[h, i, j] = q[i, h] @ k[j, h] + q[i, h] @ a + k[j, h] @ a
        else:
            turn = torch.exp(1j * (i - j) * 10_000 ** -(torch.arange(4) / 4))
            zq, zk = torch.complex(*q[i, h].chunk(2)), torch.complex(*k[j, h].chunk(2))
            scores[h, i, j] = (zq * zk.conj() * turn).real.sum()
    expected = (scores / 8**0.5).softmax(-1)
    torch.testing.assert_close(output.attentions[0][0], expected, atol=1e-6, rtol=0)
    weights = [layer.qkv.weight, *([layer.offsets.weight] if encoding == "relative" else [])]
    ours, theirs = (
        torch.autograd.grad(found.square().sum(), weights, retain_graph=True)
        for found in (output.attentions[0], expected)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)


def test_the_absolute_model_is_roberta():
    ours = model_for("absolute")
    config = RobertaConfig(
        vocab_size=30,
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=64,
        max_position_embeddings=14,
        layer_norm_eps=1e-5,
    )
    theirs = RobertaForMaskedLM(config).eval().requires_grad_(False)
    embeddings, head = theirs.roberta.embeddings, theirs.lm_head
    embeddings.position_embeddings.weight[2:] = ours.encoder.positions.weight.detach()
    embeddings.token_type_embeddings.weight.zero_()
    head.decoder.bias[:] = ours.word_bias.detach()
    twins = [
        (embeddings.word_embeddings, ours.encoder.words),
        (embeddings.LayerNorm, ours.encoder.norm),
    ]
    twins += [(head.dense, ours.head[0]), (head.layer_norm, ours.head[2])]
    for their, our in zip(theirs.roberta.encoder.layer, ours.encoder.layers, strict=True):
        for i, name in enumerate(["query", "key", "value"]):
            third = {key: value.chunk(3)[i] for key, value in our.qkv.state_dict().items()}
            getattr(their.attention.self, name).load_state_dict(third)
        twins += [(their.attention.output.dense, our.mix), (their.intermediate.dense, our.up)]
        twins += [
            (their.attention.output.LayerNorm, our.attention_norm),
            (their.output.dense, our.down),
        ]
        twins += [(their.output.LayerNorm, our.output_norm)]
    for their, our in twins:
        their.load_state_dict(our.state_dict())
    real = IDS != 1
    torch.testing.assert_close(
        ours(IDS, real).logits[real], theirs(IDS, real).logits[real], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_shortcuts_change_nothing(encoding, monkeypatch):
    model, only = model_for(encoding), torch.tensor([1, 4, 9])
    plain = model(IDS, IDS != 1, output_attentions=True).logits
    close = {"atol": 1e-4, "rtol": 1e-4}
    torch.testing.assert_close(model(IDS[1:, :4]).logits, plain[1:, :4], **close)  # padding
    monkeypatch.setattr(encoder, "FUSES_LEARNT_BIAS", ("cpu",))  # the path that a GPU takes
    quick, wanted = model(IDS, IDS != 1, only=only).logits, plain.flatten(0, 1)[only]
    torch.testing.assert_close(quick, wanted, **close)
    gradients = [torch.autograd.grad(x.sum(), list(model.parameters())) for x in (quick, wanted)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_saved_model_loads_through_the_auto_classes(encoding, tmp_path):
    model = model_for(encoding)
    model.save_pretrained(tmp_path)
    assert (tmp_path / "model.safetensors").is_file()
    assert torch.equal(
        AutoModelForMaskedLM.from_pretrained(tmp_path)(IDS).logits, model(IDS).logits
    )
    assert torch.equal(AutoModel.from_pretrained(tmp_path)(IDS)[0], model.encoder(IDS)[0])


def test_encodings_start_from_the_same_shared_weights():
    none, *others = (new_model(SIZE, encoding, 30, seed=3).state_dict() for encoding in ENCODINGS)
    assert all(torch.equal(none[name], other[name]) for other in others for name in none)
    assert np.isclose(others[1]["encoder.layers.0.offsets.weight"].std(), 0.4, atol=0.1)


@pytest.mark.parametrize("encoding", ["absolute", "relative"])
@pytest.mark.parametrize(
    ("width", "heads", "initial_sd"),
    [(32, 1, 0.05), (32, 4, 0.05), (48, 4, 0.05), (128, 4, 0.05), (128, 2, 0.02), (384, 6, 0.02)],
)
def test_with_a_local_start_heads_look_at_their_neighbours(encoding, width, heads, initial_sd):
    size = Architecture(1, heads, width, max_length=40, dropout=0, initial_sd=initial_sd)
    model = new_model(size, encoding, 100, seed=0, start="local")
    attention = model(torch.randint(5, 100, (8, 40)), output_attentions=True).attentions[0].mean(0)
    for head, offset in zip(attention, (-1, 1, -2, 2), strict=False):
        assert head[2:-2].argmax(-1).tolist() == list(range(2 + offset, 38 + offset))
        assert head.diagonal(offset).mean() > 0.3


@pytest.mark.parametrize("encoding", ["none", "rotary"])
def test_a_local_start_leaves_other_encodings_as_they_are(encoding):
    plain, local = (new_model(SIZE, encoding, 30, 0, s).state_dict() for s in ("random", "local"))
    torch.testing.assert_close(plain, local, atol=0, rtol=0)


@pytest.mark.parametrize(("width", "heads"), [(8, 4), (16, 1)])
@pytest.mark.parametrize("encoding", ["absolute", "relative"])
def test_a_local_start_runs_in_the_narrowest_models(width, heads, encoding):
    size, ids = Architecture(1, heads, width, 12, 0, 0.05), torch.arange(5, 15)[None]
    plain, local = (new_model(size, encoding, 30, 0, s)(ids).logits for s in ("random", "local"))
    assert local.isfinite().all() and not torch.allclose(plain, local)

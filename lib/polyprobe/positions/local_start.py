"""Initial weights with which the first layer's heads begin by looking at their neighbours.

A small model can spend its whole budget on finding them. All weights are still learnt, but this is
a prior: docs/training.md shows how much it does for each encoding.
"""

from typing import cast

import torch

from polyprobe.positions.encoder import Encoder, Layer

OFFSETS = (-1, 1, -2, 2)  # where the first four heads look; further heads start at random


@torch.no_grad()
def start_locally(encoder: Encoder) -> None:
    config = encoder.config
    if config.encoding not in ("absolute", "relative"):
        return
    d = config.hidden_size // config.num_attention_heads
    offsets = OFFSETS[: min(config.num_attention_heads, d)]
    (_absolute if config.encoding == "absolute" else _relative)(encoder, offsets, d)


def _absolute(encoder: Encoder, offsets: tuple[int, ...], d: int, score: float = 12.0) -> None:
    """Positions start as waves. A key copies them, and a query turns them by its head's offset."""
    D, waves = encoder.config.hidden_size, min(d // 2, 16)
    speed = 0.15 * (2.6 / 0.15) ** torch.linspace(0, 1, waves)  # radians a token
    angle = torch.arange(len(encoder.positions.weight))[:, None] * speed
    # Eight times the words' variance: fainter waves would drown as the word embeddings grow.
    amplitude = encoder.config.initializer_range * (8 * D / waves) ** 0.5
    encoder.positions.weight.zero_()
    encoder.positions.weight[:, : 2 * waves] = amplitude * torch.cat([angle.cos(), angle.sin()], 1)
    gain = (score * d**0.5 / D) ** 0.5
    qkv = cast(Layer, encoder.layers[0]).qkv.weight
    queries, keys, _ = qkv.view(3, -1, d, D)[..., : 2 * waves, : 2 * waves]
    for head, offset in enumerate(offsets):
        cos, sin = (offset * speed).cos().diag(), (offset * speed).sin().diag()
        queries[head] += gain * torch.cat([torch.cat([cos, -sin], 1), torch.cat([sin, cos], 1)])
        keys[head] += gain * torch.eye(2 * waves)


def _relative(encoder: Encoder, offsets: tuple[int, ...], d: int, score: float = 4.4) -> None:
    """A head's query bias and its offset's row of the table share one large entry."""
    layer, entry = cast(Layer, encoder.layers[0]), (score * d**0.5) ** 0.5
    table = layer.offsets.weight
    for head, offset in enumerate(offsets):
        layer.qkv.bias[head * d + head] = entry
        table[len(table) // 2 - offset, head] = entry  # rows go by i - j

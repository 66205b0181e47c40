"""The positional encodings. Each is one class, which holds all that is particular to it.

`polyprobe export` copies this file, so it imports nothing of ours.
Shapes: B sentences, T tokens, D width, H heads of d dimensions each.
"""

from typing import Any

import torch
from torch import Tensor, nn

ENCODINGS: dict[str, "Encoding"] = {}
OFFSETS = (-1, 1, -2, 2)  # where a local start makes the first four heads look


class Encoding:
    """The places where an encoding can step in. A subclass with a `name` is one that runs."""

    def __init_subclass__(cls, name: str) -> None:
        cls.name = name
        ENCODINGS[name] = cls()

    name: str

    def add_to_encoder(self, encoder: Any) -> None:
        """Give the encoder the weights that `embed` needs."""

    def add_to_layer(self, layer: nn.Module, config: Any) -> None:
        """Give a layer the weights that `terms` needs."""

    def embed(self, encoder: Any, x: Tensor) -> Tensor:
        """Change the tokens' embeddings: B, T, D."""
        return x

    def turn(self, x: Tensor) -> Tensor:
        """Change the queries and the keys: B, H, T, d."""
        return x

    def terms(self, layer: Any, q: Tensor, k: Tensor) -> list[Tensor]:
        """What to add to the attention scores. Each term must broadcast to B, H, T, T."""
        return []

    def start_locally(self, encoder: Any, offsets: tuple[int, ...], d: int) -> None:
        """Make the first layer's heads begin by looking at these offsets: docs/training.md."""

    @property
    def has_local_start(self) -> bool:
        return type(self).start_locally is not Encoding.start_locally


class NoPositions(Encoding, name="none"):
    """The model sees a bag of tokens."""


class Absolute(Encoding, name="absolute"):
    """A learnt vector for each place is added to the embedding, as in RoBERTa."""

    def add_to_encoder(self, encoder: Any) -> None:
        config = encoder.config
        encoder.positions = nn.Embedding(config.max_position_embeddings, config.hidden_size)

    def embed(self, encoder: Any, x: Tensor) -> Tensor:
        return x + encoder.positions.weight[: x.shape[1]]

    def start_locally(self, encoder: Any, offsets: tuple[int, ...], d: int) -> None:
        """Positions start as waves. A key copies them, and a query turns them by its offset."""
        D, waves, score = encoder.config.hidden_size, min(d // 2, 16), 12.0
        speed = 0.15 * (2.6 / 0.15) ** torch.linspace(0, 1, waves)  # radians a token
        table = encoder.positions.weight.zero_()
        angle = torch.arange(len(table))[:, None] * speed
        # Eight times the words' variance: fainter waves would drown as the word embeddings grow.
        amplitude = encoder.config.initializer_range * (8 * D / waves) ** 0.5
        table[:, : 2 * waves] = amplitude * torch.cat([angle.cos(), angle.sin()], 1)
        gain, qkv = (score * d**0.5 / D) ** 0.5, encoder.layers[0].qkv.weight
        queries, keys, _ = qkv.view(3, -1, d, D)[..., : 2 * waves, : 2 * waves]
        for head, offset in enumerate(offsets):
            cos, sin = (offset * speed).cos().diag(), (offset * speed).sin().diag()
            queries[head] += gain * torch.cat([torch.cat([cos, -sin], 1), torch.cat([sin, cos], 1)])
            keys[head] += gain * torch.eye(2 * waves)


class Relative(Encoding, name="relative"):
    """Huang et al.: q[i]·a / √d and k[j]·a / √d, with a learnt vector a for each offset i - j."""

    def add_to_layer(self, layer: nn.Module, config: Any) -> None:
        d = config.hidden_size // config.num_attention_heads
        layer.offsets = nn.Embedding(2 * config.max_position_embeddings - 1, d)

    def turn(self, x: Tensor) -> Tensor:
        return x.contiguous()  # once, and not in each product

    def terms(self, layer: Any, q: Tensor, k: Tensor) -> list[Tensor]:
        both = self.products(q.flatten(0, 1), k.flatten(0, 1), layer.offsets.weight)
        return [term.unflatten(0, q.shape[:2]) for term in both]

    @staticmethod
    def products(q: Tensor, k: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
        """Laying out the table by offset, once for a batch, is cheaper than gathering scores."""
        T, d = q.shape[-2:]
        rows = table[len(table) // 2 - T + 1 : len(table) // 2 + T] * d**-0.5  # 1 - T to T - 1
        for_q, for_k = (r.unfold(0, T, 1).flip(0) for r in (rows.flip(0), rows))  # i,d,j and j,d,i
        from_q, from_k = q.transpose(0, 1) @ for_q, k.transpose(0, 1) @ for_k
        if from_k.requires_grad:  # its gradient arrives transposed, and two products would copy it
            from_k.register_hook(lambda grad: grad.transpose(0, 1).contiguous().transpose(0, 1))
        return from_q.transpose(0, 1), from_k.permute(1, 2, 0)  # each B·H, T, T

    def start_locally(self, encoder: Any, offsets: tuple[int, ...], d: int) -> None:
        """A head's query bias and its offset's row of the table share one large entry."""
        layer, entry = encoder.layers[0], (4.4 * d**0.5) ** 0.5
        table = layer.offsets.weight
        for head, offset in enumerate(offsets):
            layer.qkv.bias[head * d + head] = entry
            table[len(table) // 2 - offset, head] = entry  # rows go by i - j


class Rotary(Encoding, name="rotary"):
    """Su et al.: turn each pair of dimensions by an angle that grows with the position."""

    def turn(self, x: Tensor) -> Tensor:
        T, d = x.shape[-2:]
        speed = 10_000 ** (-torch.arange(0, d, 2, device=x.device) / d)
        angle = torch.arange(T, device=x.device)[:, None] * speed  # T, d/2
        cos, sin = angle.cos().to(x.dtype), angle.sin().to(x.dtype)
        first, second = x.chunk(2, dim=-1)
        return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)

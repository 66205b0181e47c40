"""Take a pretrained model's positions away, as Ghosh et al. (2024) do: set them to zero."""

import re
from typing import Any

import torch

from polyprobe import pretrained
from polyprobe.errors import Unavailable

POSITIONS = re.compile(r"position|offsets|rel_embeddings|relative_attention_bias")


def position_tables(network: Any) -> list[torch.Tensor]:
    return [weight for name, weight in network.named_parameters() if POSITIONS.search(name)]


def ignores_order(network: Any, limit: int) -> bool:
    """Whether each token keeps its vector when up to `limit` tokens are put in another order."""
    middle = network.config.vocab_size // 2  # far from the special tokens
    ids = middle + torch.arange(min(limit, 160), device=network.device)[None] % 7
    with pretrained.running(network), torch.no_grad():
        one, other = (network(input_ids=x)[0] for x in (ids, ids.roll(3, 1).flip(1)))
    return bool((one.roll(3, 1).flip(1) - other).norm() <= 1e-5 * one.norm())


def zero_positions(network: Any, limit: int) -> None:
    """They are frozen too, or fine-tuning would learn them again."""
    for table in position_tables(network):
        table.requires_grad_(False).zero_()
    if not ignores_order(network, limit):
        raise Unavailable(
            "Its positions cannot be zeroed: with every table of positions at zero, it still "
            "sees the order of the tokens, as a rotary model does. It gets only the intact arm."
        )

"""An encoder that someone else has pretrained, made to fit the heads and probes of our own."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import torch
from tokenizers import normalizers
from torch import Tensor, nn

from polyprobe import pretrained
from polyprobe.errors import Unavailable
from polyprobe.positions.batches import Pieces
from polyprobe.positions.zeroing import zero_positions

LONGEST = 512  # tokens; a longer sentence is read in windows


def load_existing(
    model: pretrained.Name, zeroed: bool, device: str, masked_lm: bool = False
) -> tuple[Any, Any]:
    """The network and its tokenizer."""
    network = pretrained.load_model(model, masked_lm, device=device)
    tokenizer = pretrained.load_tokenizer(model, masked_lm)
    if pretrained.is_causal(network):
        raise Unavailable("It reads from left to right only. Name an encoder.")
    if zeroed:
        zero_positions(network, pretrained.token_limit(network, tokenizer))
    return network, tokenizer


class Existing(nn.Module):
    """It is called as our Encoder is, and puts its own special tokens in place of ours."""

    def __init__(self, network: Any, tokenizer: Any) -> None:
        super().__init__()
        self.network = network
        self.device = network.device
        self.config = SimpleNamespace(
            hidden_size=network.config.hidden_size,
            max_position_embeddings=min(pretrained.token_limit(network, tokenizer), LONGEST),
        )
        self.padding = tokenizer.pad_token_id or 0
        example = tokenizer.backend_tokenizer.encode("a")
        self.start = example.ids[0]
        self.end = example.ids[-1]
        self.has_start = example.special_tokens_mask[0]
        self.has_end = example.special_tokens_mask[-1]
        # Words are cut one by one, and a byte-level tokenizer knows a word by the space before it.
        self.tokenizer = tokenizer.backend_tokenizer
        own = [self.tokenizer.normalizer] if self.tokenizer.normalizer else []
        self.tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend(" "), *own])
        self.tokenizer.encode_special_tokens = True

    def forward(
        self, ids: Tensor, mask: Tensor, only: Tensor | None = None, **options: Any
    ) -> SimpleNamespace:
        ends = (torch.arange(len(ids), device=ids.device), mask.sum(1) - 1)
        ids = ids.masked_fill(~mask, self.padding)
        ids[:, 0] = self.start
        ids[ends] = self.end
        mask = mask.long()
        mask[:, 0] = self.has_start  # T5, for one, has no start token
        mask[ends] = self.has_end
        output = self.network(input_ids=ids, attention_mask=mask, **options)
        last = output.last_hidden_state.flatten(0, 1)[only]
        return SimpleNamespace(last_hidden_state=last, hidden_states=output.hidden_states)

    def keep_only(self, sentences: Iterable[Pieces]) -> None:
        """Drop the embeddings of all other tokens, which would get no gradient anyway.

        In a multilingual model they are most of the weights, and so of the optimizer's work.
        """
        used = {int(i) for sentence in sentences for i in sentence.ids}
        kept = torch.tensor(sorted(used | {self.start, self.end, self.padding}), device=self.device)
        table = self.network.get_input_embeddings()
        table.weight = nn.Parameter(table.weight[kept])
        table.padding_idx = None
        table.register_forward_pre_hook(lambda _, given: torch.searchsorted(kept, given[0]))

"""RoBERTa, with the positional encoding as one switch: none, absolute, relative or rotary.

transformers 5 ignores its own switch for this. Importing this file registers the model with the
Auto classes. Shapes: B sentences, T tokens, D width, H heads of d dimensions each.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForMaskedLM,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers.modeling_outputs import BaseModelOutput, MaskedLMOutput

ENCODINGS = ("none", "absolute", "relative", "rotary")
# The fused kernel never shows its weights, and only on these devices can it learn a bias.
FUSES_LEARNT_BIAS = ("cuda",)
# Flash takes no bias on a GPU, and the efficient kernel can also learn one. Not cuDNN's, which
# plans anew for each shape: our lengths change at every step.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class EncoderConfig(PreTrainedConfig):
    model_type = "polyprobe-encoder"

    def __init__(
        self,
        encoding: str = "absolute",
        vocab_size: int = 50_000,
        hidden_size: int = 768,
        num_hidden_layers: int = 12,
        num_attention_heads: int = 12,
        max_position_embeddings: int = 512,
        dropout: float = 0.1,
        initializer_range: float = 0.02,
        format_version: int = 1,
        **kwargs: Any,
    ) -> None:
        if encoding not in ENCODINGS:
            raise ValueError(f"Unknown encoding {encoding!r}. Valid: {', '.join(ENCODINGS)}.")
        self.encoding = encoding
        self.vocab_size = vocab_size
        self.hidden_size = hidden_size
        self.num_hidden_layers = num_hidden_layers
        self.num_attention_heads = num_attention_heads
        self.max_position_embeddings = max_position_embeddings
        self.dropout = dropout
        self.initializer_range = initializer_range
        self.format_version = format_version
        super().__init__(**kwargs)


def rotate(x: Tensor) -> Tensor:
    """Su et al.: turn each pair of dimensions by an angle that grows with the position."""
    T, d = x.shape[-2:]
    speed = 10_000 ** (-torch.arange(0, d, 2, device=x.device) / d)
    angle = torch.arange(T, device=x.device)[:, None] * speed  # T, d/2
    cos, sin = angle.cos().to(x.dtype), angle.sin().to(x.dtype)
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)


def relative_terms(q: Tensor, k: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    """Huang et al.: q[i]·a / √d and k[j]·a / √d, where a is the table's row for the offset i - j.

    Laying out the table by offset, once for the whole batch, is cheaper than gathering scores.
    """
    T, d = q.shape[-2:]
    rows = table[len(table) // 2 - T + 1 : len(table) // 2 + T] * d**-0.5  # offsets 1-T to T-1
    for_q, for_k = (r.unfold(0, T, 1).flip(0) for r in (rows.flip(0), rows))  # [i,d,j] and [j,d,i]
    from_q, from_k = q.transpose(0, 1) @ for_q, k.transpose(0, 1) @ for_k
    if from_k.requires_grad:  # its gradient arrives transposed, and two products would each copy it
        from_k.register_hook(lambda grad: grad.transpose(0, 1).contiguous().transpose(0, 1))
    return from_q.transpose(0, 1), from_k.permute(1, 2, 0)  # each B·H, T, T


class Layer(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        D, self.heads = config.hidden_size, config.num_attention_heads
        self.encoding, self.dropout = config.encoding, nn.Dropout(config.dropout)
        self.qkv, self.mix = nn.Linear(D, 3 * D), nn.Linear(D, D)
        self.up, self.down = nn.Linear(D, 4 * D), nn.Linear(4 * D, D)
        self.attention_norm, self.output_norm = nn.LayerNorm(D), nn.LayerNorm(D)
        if self.encoding == "relative":
            self.offsets = nn.Embedding(2 * config.max_position_embeddings - 1, D // self.heads)

    def forward(
        self, x: Tensor, bias: Tensor | None, only: Tensor | None, weights: list[Tensor] | None
    ) -> Tensor:
        B, T, D = x.shape
        q, k, v = (
            part.transpose(1, 2) for part in self.qkv(x).view(B, T, 3, self.heads, -1).unbind(2)
        )
        if self.encoding == "rotary":
            q, k = rotate(q), rotate(k)
        terms: tuple[Tensor, ...] = ()
        if self.encoding == "relative":
            q, k = q.contiguous(), k.contiguous()
            terms = relative_terms(q.flatten(0, 1), k.flatten(0, 1), self.offsets.weight)

        if weights is None and (not terms or x.device.type in FUSES_LEARNT_BIAS):
            if terms:
                both = (terms[0].contiguous() + terms[1]).view(B, -1, T, T)
                bias = both if bias is None else both.add_(bias)
            heard = F.scaled_dot_product_attention(q, k, v, bias, self.dropout.p * self.training)
        else:
            start = (x.new_zeros(()) if bias is None else bias).expand(B, self.heads, 1, T)
            start, q, k = (part.flatten(0, 1) for part in (start, q, k))
            scores = torch.baddbmm(start, q, k.mT, alpha=q.shape[-1] ** -0.5)
            for term in terms:
                scores += term
            attention = F.softmax(scores.view(B, -1, T, T), dim=-1)
            heard = self.dropout(attention) @ v
            if weights is not None:
                weights.append(attention)
        heard = heard.transpose(1, 2).reshape(B, T, D)

        if only is not None:  # from here on tokens do not interact, so the rest can be dropped
            x, heard = (part.flatten(0, 1).index_select(0, only) for part in (x, heard))
        x = self.attention_norm(x + self.dropout(self.mix(heard)))
        return self.output_norm(x + self.dropout(self.down(F.gelu(self.up(x)))))


class Encoder(PreTrainedModel):
    config_class = EncoderConfig
    base_model_prefix = "encoder"

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.words = nn.Embedding(config.vocab_size, config.hidden_size)
        if config.encoding == "absolute":
            self.positions = nn.Embedding(config.max_position_embeddings, config.hidden_size)
        self.norm, self.dropout = nn.LayerNorm(config.hidden_size), nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.num_hidden_layers))
        self.post_init()

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        only: Tensor | None = None,
        output_hidden_states: bool = False,
        output_attentions: bool = False,
        **ignored: Any,
    ) -> BaseModelOutput:
        """With `only`, indices among the B·T tokens, the last layer is finished for those alone."""
        x = self.words(input_ids)  # B, T, D
        if self.config.encoding == "absolute":
            x = x + self.positions.weight[: x.shape[1]]
        states = [self.dropout(self.norm(x))]
        bias = None if attention_mask is None else attention_mask[:, None, None].to(x.dtype).log()
        weights: list[Tensor] | None = [] if output_attentions else None
        with sdpa_kernel(KERNELS):
            for layer in self.layers:
                states.append(
                    layer(states[-1], bias, only if layer is self.layers[-1] else None, weights)
                )
        return BaseModelOutput(
            last_hidden_state=states[-1],
            hidden_states=tuple(states) if output_hidden_states else None,
            attentions=tuple(weights) if weights else None,
        )


class EncoderForMaskedLM(PreTrainedModel):
    config_class = EncoderConfig
    base_model_prefix = "encoder"

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        D = config.hidden_size
        self.encoder = Encoder(config)
        self.head = nn.Sequential(nn.Linear(D, D), nn.GELU(), nn.LayerNorm(D))
        self.word_bias = nn.Parameter(torch.zeros(config.vocab_size))
        self.post_init()

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, **options: Any
    ) -> MaskedLMOutput:
        output = self.encoder(input_ids, attention_mask, **options)
        x = self.head(output.last_hidden_state)
        logits = F.linear(x, self.encoder.words.weight, self.word_bias)  # tied to the input
        return MaskedLMOutput(
            logits=logits, hidden_states=output.hidden_states, attentions=output.attentions
        )


AutoConfig.register(EncoderConfig.model_type, EncoderConfig, exist_ok=True)
AutoModel.register(EncoderConfig, Encoder, exist_ok=True)
AutoModelForMaskedLM.register(EncoderConfig, EncoderForMaskedLM, exist_ok=True)

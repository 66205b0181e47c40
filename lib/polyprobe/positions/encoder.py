"""RoBERTa, with the positional encoding as one switch. encodings.py has each encoding.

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

from polyprobe.positions.encodings import ENCODINGS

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


class Layer(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        D = config.hidden_size
        self.heads = config.num_attention_heads
        self.encoding = ENCODINGS[config.encoding]
        self.dropout = nn.Dropout(config.dropout)
        self.qkv = nn.Linear(D, 3 * D)
        self.mix = nn.Linear(D, D)
        self.up = nn.Linear(D, 4 * D)
        self.down = nn.Linear(4 * D, D)
        self.attention_norm = nn.LayerNorm(D)
        self.output_norm = nn.LayerNorm(D)
        self.encoding.add_to_layer(self, config)

    def forward(
        self, x: Tensor, bias: Tensor | None, only: Tensor | None, weights: list[Tensor] | None
    ) -> Tensor:
        B, T, D = x.shape
        q, k, v = (
            part.transpose(1, 2) for part in self.qkv(x).view(B, T, 3, self.heads, -1).unbind(2)
        )
        q = self.encoding.turn(q)
        k = self.encoding.turn(k)
        terms = self.encoding.terms(self, q, k)

        if weights is None and (not terms or x.device.type in FUSES_LEARNT_BIAS):
            for term in terms:
                bias = term.contiguous() if bias is None else bias + term
            bias = (
                bias.expand(B, self.heads, T, T).contiguous()
                if terms and bias is not None
                else bias
            )
            heard = F.scaled_dot_product_attention(q, k, v, bias, self.dropout.p * self.training)
        else:
            start = (x.new_zeros(()) if bias is None else bias).expand(B, self.heads, 1, T)
            start, q, k = (part.flatten(0, 1) for part in (start, q, k))
            scores = torch.baddbmm(start, q, k.mT, alpha=q.shape[-1] ** -0.5)
            scores = scores.view(B, -1, T, T)
            for term in terms:
                scores += term
            attention = F.softmax(scores, dim=-1)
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
    _input_embed_layer = "words"

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.words = nn.Embedding(config.vocab_size, config.hidden_size)
        ENCODINGS[config.encoding].add_to_encoder(self)
        self.norm = nn.LayerNorm(config.hidden_size)
        self.dropout = nn.Dropout(config.dropout)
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
        x = ENCODINGS[self.config.encoding].embed(self, self.words(input_ids))  # B, T, D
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
    accepts_loss_kwargs = False  # so that transformers' Trainer itself averages over batches

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        D = config.hidden_size
        self.encoder = Encoder(config)
        self.head = nn.Sequential(nn.Linear(D, D), nn.GELU(), nn.LayerNorm(D))
        self.word_bias = nn.Parameter(torch.zeros(config.vocab_size))
        self.post_init()

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        **options: Any,
    ) -> MaskedLMOutput:
        """As in RoBERTa, the loss is the mean over the tokens whose label is not -100."""
        output = self.encoder(input_ids, attention_mask, **options)
        x = self.head(output.last_hidden_state)
        logits = F.linear(x, self.encoder.words.weight, self.word_bias)  # tied to the input
        loss = None if labels is None else F.cross_entropy(logits.flatten(0, -2), labels.flatten())
        return MaskedLMOutput(
            loss=loss,
            logits=logits,
            hidden_states=output.hidden_states,
            attentions=output.attentions,
        )


AutoConfig.register(EncoderConfig.model_type, EncoderConfig, exist_ok=True)
AutoModel.register(EncoderConfig, Encoder, exist_ok=True)
AutoModelForMaskedLM.register(EncoderConfig, EncoderForMaskedLM, exist_ok=True)

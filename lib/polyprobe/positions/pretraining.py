"""Masked language modelling from scratch."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from polyprobe.devices import mixed_precision
from polyprobe.positions.batches import Batches, is_text, pad, within_budget
from polyprobe.positions.encoder import EncoderConfig, EncoderForMaskedLM
from polyprobe.positions.encodings import ENCODINGS, OFFSETS
from polyprobe.positions.settings import Architecture, Pretraining, Start
from polyprobe.positions.subwords import MASK, PAD, SPECIAL, Store
from polyprobe.positions.training import Checkpoint, Trainer

COUNTED = 10_000_000  # tokens: enough for their frequencies
log = logging.getLogger("polyprobe")


def new_model(
    size: Architecture, encoding: str, vocabulary: int, seed: int, start: Start = "random"
) -> EncoderForMaskedLM:
    """With one seed, all encodings draw the same values for the weights that they share."""
    config = {
        "vocab_size": vocabulary,
        "hidden_size": size.width,
        "num_hidden_layers": size.layers,
        "num_attention_heads": size.heads,
        "max_position_embeddings": size.max_length,
        "dropout": size.dropout,
        "initializer_range": size.initial_sd,
    }
    torch.manual_seed(seed)
    shared = EncoderForMaskedLM(EncoderConfig("none", **config))  # type: ignore[arg-type]
    model = EncoderForMaskedLM(EncoderConfig(encoding, **config))  # type: ignore[arg-type]
    model.load_state_dict(shared.state_dict(), strict=False)
    if start == "local":
        d = size.width // size.heads
        with torch.no_grad():
            ENCODINGS[encoding].start_locally(model.encoder, OFFSETS[: min(size.heads, d)], d)
    torch.manual_seed(seed)
    return model


def mask(
    rows: np.ndarray, probability: float, vocabulary: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """BERT's recipe: of the chosen tokens, 80% become <mask>, 10% another token, and 10% stay."""
    chosen = np.flatnonzero(is_text(rows) & (rng.random(rows.shape) < probability))
    fate = rng.random(len(chosen))
    inputs = rows.copy()
    inputs.flat[chosen[fate < 0.8]] = MASK
    inputs.flat[chosen[fate >= 0.9]] = rng.integers(len(SPECIAL), vocabulary, (fate >= 0.9).sum())
    return inputs, chosen


class MaskedText:
    """The losses of a model on a store. Batches and masks depend on the seed, not on the model."""

    def __init__(
        self,
        model: EncoderForMaskedLM,
        store: Store,
        settings: Pretraining,
        piece_tokens: int | None = None,
    ) -> None:
        self.model = model
        self.store = store
        self.settings = settings
        self.batches = Batches(
            len(store), store.lengths, settings.batch_size, settings.seed, settings.even_batches
        )
        self.piece_tokens = piece_tokens
        self.tokens_read = 0

    def losses(self, step: int) -> Iterator[Tensor]:
        settings = self.settings
        store = self.store
        # Dividing by a batch's own count would favour the tokens of short sentences, because
        # batches are sorted by length. The expected count weighs every token alike.
        sequences = self.batches.size * settings.accumulation
        expected = settings.mask_probability * sequences * len(store.ids) / len(store)
        for number in range(step * settings.accumulation, (step + 1) * settings.accumulation):
            self.tokens_read += int(store.lengths(self.batches[number]).sum())
            for loss, _ in self._summed_losses(self.batches[number], number):
                yield loss / expected

    def worst_loss(self) -> Tensor:
        return next(self._summed_losses(self.batches.worst(), 0))[0]

    def mean_loss(self) -> float:
        """Over the whole store, with the same masks every time."""
        by_length = np.argsort(self.store.lengths(np.arange(len(self.store))), kind="stable")
        batches = np.array_split(by_length, -(-len(by_length) // self.batches.size))
        losses = [part for n, batch in enumerate(batches) for part in self._summed_losses(batch, n)]
        return sum(float(loss) for loss, _ in losses) / max(1, sum(count for _, count in losses))

    def _summed_losses(self, batch: np.ndarray, number: int) -> Iterator[tuple[Tensor, int]]:
        """A piece at a time. The batch is masked as a whole, so the pieces add up to its loss."""
        rows = pad([self.store[index] for index in batch])
        lengths = self.store.lengths(batch)
        rng = np.random.default_rng([self.settings.seed, 2, number])
        inputs, chosen = mask(
            rows, self.settings.mask_probability, self.model.config.vocab_size, rng
        )
        is_chosen = np.zeros(rows.shape, bool)
        is_chosen.flat[chosen] = True
        for some in within_budget(lengths, self.piece_tokens):
            piece = some, slice(lengths[some].max() + 2)
            yield self._summed_loss(rows[piece], inputs[piece], np.flatnonzero(is_chosen[piece]))

    def _summed_loss(
        self, rows: np.ndarray, inputs: np.ndarray, chosen: np.ndarray
    ) -> tuple[Tensor, int]:
        config = self.model.config
        device = self.model.device
        ids, only, answers = (
            torch.from_numpy(array).to(device) for array in (inputs, chosen, rows.flat[chosen])
        )
        with mixed_precision(device, self.settings.precision, config.hidden_size):
            logits = self.model(ids, ids != PAD if (rows == PAD).any() else None, only=only).logits
            return cross_entropy(logits, answers, reduction="sum"), len(chosen)


class Part(NamedTuple):
    """One language of a pretraining. Parts may have the same model, or share its layers."""

    model: EncoderForMaskedLM
    train: Store
    validation: Store
    share: float = 1  # of each update's sequences, and of its loss

    def share_of(self, settings: Pretraining) -> Pretraining:
        return replace(settings, batch_size=max(1, round(settings.batch_size * self.share)))


def pretrain(
    model: EncoderForMaskedLM,
    train: Store,
    validation: Store,
    settings: Pretraining,
    checkpoint: Checkpoint | None = None,
    piece_tokens: int | None = None,
) -> list[dict[str, float]]:
    """Train the model in place, and return its validation loss by step."""
    return pretrain_together([Part(model, train, validation)], settings, checkpoint, piece_tokens)


def pretrain_together(
    parts: Sequence[Part],
    settings: Pretraining,
    checkpoint: Checkpoint | None = None,
    piece_tokens: int | None = None,
) -> list[dict[str, float]]:
    models = list(dict.fromkeys(part.model for part in parts))
    if settings.unigram_bias:
        for model in models:
            _start_at_frequencies(model, [part for part in parts if part.model is model])
    texts = [MaskedText(p.model, p.train, p.share_of(settings), piece_tokens) for p in parts]

    def losses(step: int) -> Iterator[Tensor]:
        for part, text in zip(parts, texts, strict=True):
            yield from (part.share * loss for loss in text.losses(step))

    def evaluate() -> float:
        return sum(part.share * held_out_loss(part, settings, piece_tokens) for part in parts)

    trainer = Trainer(models[0] if len(models) == 1 else torch.nn.ModuleList(models), settings)
    trainer.try_worst_case(texts[0].worst_loss, piece_tokens)
    trainer.fit(settings.steps, losses, evaluate, settings.evaluate_every, checkpoint)
    log.info("Read %(tokens)d tokens.", {"tokens": sum(text.tokens_read for text in texts)})
    return trainer.history


@torch.no_grad()
def held_out_loss(part: Part, settings: Pretraining, piece_tokens: int | None = None) -> float:
    same_masks = replace(part.share_of(settings), seed=0)
    return MaskedText(part.model.eval(), part.validation, same_masks, piece_tokens).mean_loss()


def _start_at_frequencies(model: EncoderForMaskedLM, parts: list[Part]) -> None:
    """Set the output's bias to each token's log frequency, which it would spend steps learning."""
    ids = np.concatenate([part.train.ids[:COUNTED] for part in parts])
    counts = 1 + np.bincount(ids, minlength=model.config.vocab_size)
    model.word_bias.detach().copy_(torch.from_numpy(np.log(counts / counts.sum())))

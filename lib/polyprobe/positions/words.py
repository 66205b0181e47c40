"""One vector for each word, from an encoder that reads subwords."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from polyprobe.positions.batches import is_text, pad
from polyprobe.positions.subwords import PAD, UNKNOWN, encode

type Encoder = Any  # as in encoder.py, whose import would cost every notebook seconds


class Pieces(NamedTuple):
    ids: np.ndarray
    counts: np.ndarray  # how many of the ids belong to each word


def cut(tokenizer: Tokenizer, sentences: Sequence[Sequence[str]]) -> list[Pieces]:
    """A word that yields no token, such as a soft hyphen, gets <unk>: labels stay aligned."""
    types = list({word for words in sentences for word in words})
    ids = {
        word: found or [UNKNOWN]
        for word, found in zip(types, encode(tokenizer, types), strict=True)
    }
    return [
        Pieces(
            np.array([i for word in words for i in ids[word]]),
            np.array([len(ids[word]) for word in words]),
        )
        for words in sentences
    ]


def by_length(sentences: Sequence[Pieces], size: int) -> Iterator[list[int]]:
    order = sorted(range(len(sentences)), key=lambda i: len(sentences[i].ids))
    return (order[start : start + size] for start in range(0, len(order), size))


def word_vectors(
    encoder: Encoder, batch: Sequence[Pieces], first: bool = False, all_layers: bool = False
) -> Tensor:
    """The batch's words, one after another: the mean of each word's subwords, or the first.

    A sentence too long for the encoder is read in consecutive windows, so no word is lost.
    """
    room, device = encoder.config.max_position_embeddings - 2, encoder.device
    rows = pad([s.ids[i : i + room] for s in batch for i in range(0, len(s.ids), room)])
    counts = np.concatenate([sentence.counts for sentence in batch])
    places = np.flatnonzero(is_text(rows))
    if first:
        places = places[np.cumsum(counts) - counts]
    ids, only = torch.from_numpy(rows).to(device), torch.from_numpy(places).to(device)
    if all_layers:
        layers = encoder(ids, ids != PAD, output_hidden_states=True).hidden_states
        vectors = torch.stack([layer.flatten(0, 1)[only] for layer in layers], dim=1)
    else:
        vectors = encoder(ids, ids != PAD, only=only).last_hidden_state
    if first:
        return vectors
    word = torch.from_numpy(np.repeat(np.arange(len(counts)), counts)).to(device)
    sums = vectors.new_zeros(len(counts), *vectors.shape[1:]).index_add(0, word, vectors)
    return sums / torch.from_numpy(counts).to(device).view(-1, *[1] * (sums.ndim - 1))

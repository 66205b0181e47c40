"""A real pretrained model as a ceiling: its word vectors stay fixed, and only a head is trained."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from polyprobe import pretrained
from polyprobe.devices import mixed_precision
from polyprobe.positions.finetuning import train_head
from polyprobe.positions.settings import Finetuning
from polyprobe.positions.subwords import SPECIAL
from polyprobe.positions.tasks import TASKS
from polyprobe.positions.words import Pieces

BATCH = 32
HEAD_ONLY = Finetuning(epochs=5, batch_size=16, learning_rate=2e-3, warmup_steps=50)


class Frozen:
    """Reads words two thirds of the way up, where encoders tend to know syntax best."""

    def __init__(self, model: pretrained.Name, device: torch.device) -> None:
        self.tokenizer, network = pretrained.load_tokenizer(model), pretrained.load_model(model)
        self.network, self.limit = (
            network.to(device),
            pretrained.token_limit(network, self.tokenizer),
        )
        self.layer = max(1, 2 * (depth := network.config.num_hidden_layers) // 3)
        if network.config.model_type in ("bert", "roberta", "xlm-roberta") and depth > 1:
            del network.encoder.layer[self.layer :]  # those above would only cost time

    @torch.no_grad()
    def __call__(self, sentences: Sequence[Sequence[str]]) -> Tensor:
        """The words of all sentences in turn, each the mean of its subwords: word, 1, dimension."""
        starts = [0, *accumulate(map(len, sentences))]
        # A sentence that is too long comes back as several rows.
        options = {"truncation": True, "return_overflowing_tokens": True}
        options |= {"is_split_into_words": True, "split_special_tokens": True}
        rows = self.tokenizer(
            list(map(list, sentences)), max_length=min(self.limit, 512), **options
        )
        owner, device = rows["overflow_to_sample_mapping"], self.network.device
        width = self.network.config.hidden_size
        sums, counts = torch.zeros(starts[-1], width), torch.zeros(starts[-1], 1)
        order = sorted(range(len(owner)), key=lambda row: len(rows["input_ids"][row]))
        for batch in (order[i : i + BATCH] for i in range(0, len(order), BATCH)):
            ids = {"input_ids": [rows["input_ids"][row] for row in batch]}
            inputs = self.tokenizer.pad(ids, padding_side="right", return_tensors="pt").to(device)
            with mixed_precision(device, "auto", width):
                states = self.network(**inputs, output_hidden_states=True).hidden_states[self.layer]
            cells = [
                (i, place, starts[owner[row]] + word)
                for i, row in enumerate(batch)
                for place, word in enumerate(rows.word_ids(row))
                if word is not None
            ]
            i, place, word = torch.tensor(cells, dtype=torch.long).view(-1, 3).T
            sums.index_add_(0, word, states.float().cpu()[i, place])
            counts.index_add_(0, word, torch.ones(len(word), 1))
        return (sums / counts.clamp(min=1))[:, None]

    def score(self, task_name: str, splits: Mapping[str, Sequence[Any]], seed: int) -> Any:
        """Test scores of the task's own head, trained on these vectors."""
        words = {name: list(map(TASKS[task_name].words, split)) for name, split in splits.items()}
        vectors = self([sentence for split in words.values() for sentence in split])[:, 0]
        vectors = (vectors - vectors.mean(0)) / vectors.std(0).clamp(min=1e-6)
        numbers = iter(range(len(SPECIAL), len(SPECIAL) + len(vectors)))
        pieces = {
            name: [Pieces(np.fromiter(numbers, int, len(s)), np.ones(len(s), int)) for s in split]
            for name, split in words.items()
        }
        lookup = _Lookup(vectors.to(self.network.device))
        settings = replace(HEAD_ONLY, precision="fp32", schedule="linear")
        return train_head(lookup, pieces, task_name, splits, settings, seed)["scores"]


class _Lookup(nn.Module):
    """Stands in for an encoder, to which every word of the corpus is a token of its own."""

    def __init__(self, vectors: Tensor) -> None:
        super().__init__()
        self.vectors, self.device = vectors, vectors.device
        self.config = SimpleNamespace(hidden_size=vectors.shape[1], max_position_embeddings=2**20)

    def forward(self, ids: Tensor, mask: Tensor, only: Tensor) -> Any:
        return SimpleNamespace(last_hidden_state=self.vectors[ids.flatten()[only] - len(SPECIAL)])

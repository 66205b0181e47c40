"""Check each path on a GPU against the CPU, then time it against plain transformers.

It needs only torch and transformers, and downloads nothing: all models are randomly initialised.
Run it from the checkout, with `PYTHONPATH=lib`. `--small` shows that it works, on any machine.
"""

import argparse
import copy
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import transformers
from timing import machine, seconds

from polyprobe.devices import choose_device, mixed_precision
from polyprobe.disambiguation.forward import forward_pass
from polyprobe.disambiguation.tokens import Tokens
from polyprobe.positions.encodings import ENCODINGS
from polyprobe.positions.pretraining import MaskedText, new_model
from polyprobe.positions.settings import Architecture, Pretraining
from polyprobe.positions.training import Trainer
from polyprobe.scoring.causal import causal_scores
from polyprobe.scoring.likelihood import fast_scores

BASE = SimpleNamespace(layers=12, heads=12, width=768, vocabulary=50_000, line=128, batch=128)
SMALL = SimpleNamespace(layers=2, heads=2, width=32, vocabulary=200, line=16, batch=4)
MASK = 4
BATCH = 64  # of the plain loops
PAPER_LINES = 21 * 37_500 * 512  # pretrainings, updates, lines
type Ids = tuple[int, ...]


def sentences(count: int, vocabulary: int) -> list[Ids]:
    """Of 8 to 15 tokens, like the papers' stimuli."""
    rng = np.random.default_rng(0)
    return [tuple(rng.integers(5, vocabulary, 8 + i % 8).tolist()) for i in range(count)]


def in_batches(texts: list[Ids], device: torch.device) -> list[torch.Tensor]:
    """Of one length each, which is the best case for a plain loop."""
    by_length = [[ids for ids in texts if len(ids) == n] for n in sorted({*map(len, texts)})]
    return [part for some in by_length for part in torch.tensor(some, device=device).split(BATCH)]


def extract(network: Any, texts: list[Ids]) -> np.ndarray:
    stimuli = [Tokens(ids, tuple(range(len(ids))), (3,), (2,), (4,)) for ids in texts]
    return forward_pass(network, stimuli).targets.numpy()


@torch.no_grad()
def extract_plainly(network: Any, texts: list[Ids]) -> None:
    for ids in in_batches(texts, network.device):
        output = network(ids, output_hidden_states=True, output_attentions=True)
        for layer in (*output.hidden_states, *output.attentions):
            layer.cpu()


def score_masked(network: Any, texts: list[Ids]) -> np.ndarray:
    encoded: Any = {"input_ids": texts, "texts": list(map(str, texts))}
    encoded["special_tokens_mask"] = [[0] * len(ids) for ids in texts]
    tokenizer = SimpleNamespace(mask_token_id=MASK, model_max_length=512)
    return fast_scores(network, tokenizer, encoded, "original", 8192)


@torch.no_grad()
def score_masked_plainly(network: Any, texts: list[Ids]) -> None:
    for text in texts:
        ids = torch.tensor(text, device=network.device)
        places = torch.arange(len(ids), device=network.device)
        logits = network(ids.repeat(len(ids), 1).fill_diagonal_(MASK)).logits
        logits[places, places].log_softmax(-1)[places, ids].sum().item()


@torch.no_grad()
def score_causal_plainly(network: Any, texts: list[Ids]) -> None:
    for ids in in_batches(texts, network.device):
        network(ids[:, :-1]).logits.log_softmax(-1).gather(2, ids[:, 1:, None]).sum((1, 2)).cpu()


class Lines:
    """Stands in for a store of tokenized text."""

    def __init__(self, size: Any) -> None:
        self.rows = np.random.default_rng(0).integers(5, size.vocabulary, (2048, size.line - 2))
        self.ids = self.rows.ravel()

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, line: int) -> np.ndarray:
        return self.rows[line]

    def lengths(self, lines: np.ndarray) -> np.ndarray:
        return np.full(len(lines), self.rows.shape[1])


def rate(work: Callable[[], object], budget: float) -> float:
    """Calls a second, after one to warm up."""
    work()
    laps = []
    end = time.monotonic() + budget
    while not laps or time.monotonic() < end:
        laps.append(seconds(work))
    return 1 / float(np.median(laps))


def inference(size: Any, device: torch.device, budget: float) -> None:
    shape = {"vocab_size": size.vocabulary, "hidden_size": size.width}
    shape |= {"num_hidden_layers": size.layers, "num_attention_heads": size.heads}
    bert = partial(transformers.BertConfig, **shape, intermediate_size=4 * size.width)
    encoder = transformers.BertModel(bert(attn_implementation="eager"))
    masked = transformers.BertForMaskedLM(bert())
    causal = transformers.GPT2LMHeadModel(transformers.GPT2Config(**shape))
    for name, (network, ours, plain, batches) in {
        "extraction": (encoder, extract, extract_plainly, 32),
        "masked scoring": (masked, score_masked, score_masked_plainly, 2),
        "causal scoring": (causal, causal_scores, score_causal_plainly, 16),
    }.items():
        texts = sentences(batches * size.batch, size.vocabulary)
        here = ours(network.eval(), texts[:4])
        there = ours(network.to(device), texts[:4])
        np.testing.assert_allclose(there, here, atol=5e-3, err_msg=name)
        fast, slow = (len(texts) * rate(partial(f, network, texts), budget) for f in (ours, plain))
        print(f"| {name}, sentences | {fast:,.0f} | {slow:,.0f} | {fast / slow:.2f} |")


def plain_pretraining(size: Any, device: torch.device, budget: float) -> float:
    config = transformers.RobertaConfig(
        vocab_size=size.vocabulary,
        hidden_size=size.width,
        num_hidden_layers=size.layers,
        num_attention_heads=size.heads,
        intermediate_size=4 * size.width,
    )
    model = transformers.RobertaForMaskedLM(config).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    ids = torch.randint(5, size.vocabulary, (size.batch, size.line))

    def update() -> None:
        hidden = torch.rand(ids.shape) < 0.15
        inputs = ids.masked_fill(hidden, MASK)
        labels = ids.masked_fill(~hidden, -100)
        with mixed_precision(device, "auto", size.width):
            loss = model(inputs.to(device), labels=labels.to(device)).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return ids.numel() * rate(update, budget)


def pretraining(encoding: str, size: Any, device: torch.device, budget: float) -> float:
    shape = Architecture(size.layers, size.heads, size.width, 512, 0.1, 0.02)
    recipe = Pretraining(10**6, size.batch, 1, 1e-4, 1500, 0.01, 0.15, 10**6)
    lines = Lines(size)
    on_cpu = new_model(shape, encoding, size.vocabulary, 0).eval()
    model = copy.deepcopy(on_cpu).to(device)
    few = replace(recipe, batch_size=2)
    exact = next(MaskedText(on_cpu, lines, replace(few, precision="fp32")).losses(0))
    mixed = next(MaskedText(model, lines, few).losses(0))
    np.testing.assert_allclose(mixed.item(), exact.item(), rtol=0.02, err_msg=encoding)
    text = MaskedText(model.train(), lines, recipe)
    trainer = Trainer(model, recipe)
    return size.batch * size.line * rate(lambda: trainer.update(text.losses(trainer.step)), budget)


def main(small: bool, device: torch.device) -> None:
    if device.type == "cpu" and not small:
        raise SystemExit("There is no GPU, and base size would take hours. Try --small.")
    size, budget = (SMALL, 0.05) if small else (BASE, 10)
    torch.manual_seed(0)
    print(
        f"{machine(device)}\n\n| a second | polyprobe | transformers | ratio |\n|---|---|---|---|"
    )
    inference(size, device, budget)
    slow = plain_pretraining(size, device, budget)
    rates = {encoding: pretraining(encoding, size, device, budget) for encoding in ENCODINGS}
    for name, fast in rates.items():
        print(f"| pretraining, {name}, tokens | {fast:,.0f} | {slow:,.0f} | {fast / slow:.2f} |")
    each = np.mean([1 / rates[name] for name in ("none", "absolute", "relative")])
    print(
        f"\nEvery path agrees with the CPU. A relative step takes "
        f"{rates['absolute'] / rates['relative']:.2f} times an absolute one. At this size, with "
        f"{size.line} tokens a line, `paper` would pretrain for "
        f"{PAPER_LINES * size.line * each / 3600:,.0f} hours."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="tiny models, for a CPU")
    parser.add_argument("--device", help="default: the accelerator")
    options = parser.parse_args()
    main(options.small, choose_device(options.device))

"""Pretraining speed on whichever device is present, and the hours that `paper` would take on it.

Ours runs against transformers' RobertaForMaskedLM with its stock collator, at the same size,
dropout, precision and text, with AdamW. With --text, this needs only torch and transformers.
"""

import argparse
import random
import tempfile
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import torch
import yaml
from timing import machine, seconds
from transformers import DataCollatorForLanguageModeling, RobertaConfig, RobertaForMaskedLM

from polyprobe.devices import choose_device, keep_freed_memory, mixed_precision
from polyprobe.io.files import DATA
from polyprobe.positions import subwords
from polyprobe.positions.encodings import ENCODINGS
from polyprobe.positions.pretraining import MaskedText, new_model
from polyprobe.positions.settings import Architecture, Pretraining
from polyprobe.positions.training import Trainer

type Step = Callable[[int], int]  # takes a step, and says how many real tokens that covered


def profile(name: str) -> tuple[Architecture, Pretraining, int]:
    base, own = (
        yaml.safe_load((DATA / "profiles" / f"{n}.yml").read_text())["positions"]
        for n in ("base", name)
    )
    size, training = (base[key] | own[key] for key in ("model", "pretraining"))
    return Architecture(**size), Pretraining(**training), own["corpus"]["vocabulary"]


def ours(model: torch.nn.Module, store: subwords.Store, settings: Pretraining) -> Step:
    text = MaskedText(model, store, settings)
    trainer = Trainer(model.train(), settings)

    def step(number: int) -> int:
        trainer.update(text.losses(number))
        return int(store.lengths(text.batches[number]).sum())

    return step


def stock(
    ours: torch.nn.Module, store: subwords.Store, settings: Pretraining, tokenizer: object
) -> Step:
    config = ours.config
    device = ours.device
    model = RobertaForMaskedLM(
        RobertaConfig(
            vocab_size=config.vocab_size,
            hidden_size=config.hidden_size,
            intermediate_size=4 * config.hidden_size,
            num_hidden_layers=config.num_hidden_layers,
            num_attention_heads=config.num_attention_heads,
            max_position_embeddings=config.max_position_embeddings + 2,
            hidden_dropout_prob=config.dropout,
            attention_probs_dropout_prob=config.dropout,
        )
    ).to(device)
    collate = DataCollatorForLanguageModeling(tokenizer, mlm_probability=settings.mask_probability)
    trainer = Trainer(model.train(), settings)

    def step(number: int) -> int:
        chosen = random.Random(number).sample(range(len(store)), settings.batch_size)
        batch = collate(
            [{"input_ids": [subwords.START, *store[i].tolist(), subwords.END]} for i in chosen]
        )
        with mixed_precision(device, settings.precision, config.hidden_size):
            loss = model(**batch.to(device)).loss
        trainer.update([loss])
        return int(store.lengths(np.array(chosen)).sum())

    return step


def compare(name: str, text: Path, steps: int, batch_size: int | None, compiled: bool) -> None:
    size, planned, vocabulary = profile(name)
    batch_size = batch_size or planned.batch_size
    settings = replace(planned, accumulation=1, batch_size=batch_size, optimizer="adamw")
    tokenizer = subwords.train_tokenizer(text, vocabulary)
    device = choose_device()
    subwords.write_store(subwords.lines_of(text), tokenizer, text.with_name(name), size.max_length)
    store = subwords.Store(text.with_name(name))
    models = {e: new_model(size, e, vocabulary, seed=0).to(device) for e in ENCODINGS}
    wrapped = subwords.for_transformers(tokenizer, size.max_length)
    contestants = {"transformers": stock(models["absolute"], store, settings, wrapped)}
    contestants |= {encoding: ours(model, store, settings) for encoding, model in models.items()}
    if compiled:
        model = new_model(size, "absolute", vocabulary, seed=0).to(device)
        model.compile(dynamic=True)
        contestants["absolute, compiled"] = ours(model, store, settings)

    warm_up = {who: seconds(lambda step=step: step(steps)) for who, step in contestants.items()}
    totals = {who: np.zeros(2) for who in contestants}
    for number in range(steps):  # in turns, so that a slow spell hits them all
        for who, step in contestants.items():
            counted: list[int] = []
            taken = seconds(lambda s=step, n=number, c=counted: c.append(s(n)))
            totals[who] += (counted[0], taken)
    rates = {who: tokens / taken for who, (tokens, taken) in totals.items()}
    print(f"\n{name} size, {steps} steps of {settings.batch_size} sequences")
    for who, rate in rates.items():
        print(
            f"{who:20}{rate:9.0f} tokens/s {rate / rates['transformers']:5.2f}× transformers; a "
            f"step costs {rates['absolute'] / rate:.2f}× an absolute one; the first took "
            f"{warm_up[who]:.1f} s"
        )
    if name == "paper":
        per_line = len(store.ids) / len(store)
        tokens = planned.steps * planned.accumulation * planned.batch_size * per_line
        hours = 7 * sum(tokens / rates[e] for e in ("none", "absolute", "relative")) / 3600
        print(
            f"Pretraining 7 × 3 models at this text's {per_line:.0f} tokens a line: {hours:,.0f} "
            "hours"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="a sentence a line (default: laptop's English)")
    parser.add_argument("--size", choices=["laptop", "paper"], action="append")
    parser.add_argument("--compile", action="store_true", help="try torch.compile too")
    options = parser.parse_args()
    device = choose_device()
    if options.text:
        lines = subwords.lines_of(options.text)
    else:
        from polyprobe.corpora.text import stream_lines

        lines = chain(stream_lines("source:hplt/en"), stream_lines("source:ntrex/en"))
    keep_freed_memory()  # as in our workers; here transformers gains from it too
    print(machine(device))
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, "text.txt")
        text.write_text("\n".join(lines), encoding="utf-8")
        for name in options.size or ["laptop", "paper"]:
            # The paper's batch of 128 would take a CPU minutes a step.
            small = name == "paper" and device.type != "cuda"
            compare(name, text, 4 if small else 50, 16 if small else None, options.compile)


if __name__ == "__main__":
    main()

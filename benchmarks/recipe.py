"""What each part of `laptop`'s pretraining recipe is worth: validation loss, CPU seconds, dev LAS.

A row changes the recipe as it says, such as "width=128,steps=500". No test split is read.
"""

import argparse
import random
import tempfile
import time
from dataclasses import asdict, replace
from itertools import chain, product
from pathlib import Path
from typing import Any

import torch
import yaml
from tokenizers import Tokenizer

from polyprobe.corpora.conllu import Tree, read_conllu
from polyprobe.corpora.text import split_corpus, stream_lines
from polyprobe.devices import keep_freed_memory
from polyprobe.io import sources
from polyprobe.io.files import DATA
from polyprobe.positions import subwords
from polyprobe.positions.finetuning import finetune
from polyprobe.positions.pretraining import MaskedText, new_model, pretrain
from polyprobe.positions.settings import Architecture, Finetuning, Pretraining

GRID = [
    "",
    "start=random",
    "optimizer=adamw",
    "unigram_bias=false",
    "even_batches=false",
    "mask_probability=0.2",
    "learning_rate=0.015",
    "width=128",
]
DEMO, LAPTOP = (
    yaml.safe_load((DATA / "profiles" / f"{name}.yml").read_text(encoding="utf-8"))["positions"]
    for name in ("base", "laptop")
)
PARSING = Finetuning(**LAPTOP["finetuning"]["ud"])


def recipe(row: str) -> tuple[Architecture, Pretraining]:
    size, training = (DEMO[key] | LAPTOP[key] for key in ("model", "pretraining"))
    for change in filter(None, row.split(",")):
        key, value = change.split("=")
        (size if key in size else training)[key] = yaml.safe_load(value)
    return Architecture(**size), Pretraining(**training)


def tokenize(language: str, folder: Path) -> Tokenizer:
    corpus = DEMO["corpus"] | LAPTOP["corpus"]
    lines = chain.from_iterable(map(stream_lines, LAPTOP["languages"][language]["text"]))
    split_corpus(lines, folder, corpus["max_lines"], corpus["validation_lines"])
    return subwords.train_tokenizer(folder / "train.txt", corpus["vocabulary"])


def dev_splits(language: str) -> dict[str, list[Tree]]:
    files = LAPTOP["languages"][language]["ud"]
    train = read_conllu(sources.locate(files["train"])[0])
    if "dev" in files:
        dev = read_conllu(sources.locate(files["dev"])[0])
    else:
        train = random.Random(0).sample(train, len(train))
        dev = train[: len(train) // 10]
        train = train[len(train) // 10 :]
    train, dev = (
        random.Random(0).sample(trees, limit) if limit and limit < len(trees) else trees
        for trees, limit in ((train, PARSING.max_train), (dev, PARSING.max_dev))
    )
    return {"train": train, "dev": dev, "test": dev[:1]}


def trial(folder: Path, tokenizer: Tokenizer, encoding: str, row: str, splits: Any) -> str:
    size, settings = recipe(row)
    for split in ("train", "validation"):
        lines = subwords.lines_of(folder / f"{split}.txt")
        subwords.write_store(lines, tokenizer, folder / split, size.max_length)
    train = subwords.Store(folder / "train")
    validation = subwords.Store(folder / "validation")
    untrained, model = (
        new_model(size, encoding, tokenizer.get_vocab_size(), settings.seed, settings.start)
        for _ in range(2)
    )
    start = time.process_time()
    pretrain(model, train, validation, replace(settings, evaluate_every=settings.steps))
    seconds = time.process_time() - start
    alike = {"mask_probability": 0.2, "batch_size": 32, "precision": "fp32", "seed": 0}
    with torch.no_grad():  # the same masks for every row
        loss = MaskedText(model, validation, Pretraining(**asdict(settings) | alike)).mean_loss()
    found = f"loss {loss:.3f} in {seconds:.0f} s"
    parsers = {"untrained": untrained, "pretrained": model} if splits else {}
    for name, one in parsers.items():
        start = time.process_time()
        epochs = finetune(one.encoder, tokenizer, "ud", splits, PARSING, seed=1)["dev"]
        best = max(epoch["value"] for epoch in epochs)
        found += f"; {name} LAS {best:.3g} in {time.process_time() - start:.0f} s"
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=GRID)
    parser.add_argument("--languages", nargs="+", default=["ta", "tr"])
    parser.add_argument("--encodings", nargs="+", default=["none", "absolute", "relative"])
    parser.add_argument("--parse", action="store_true", help="fine-tune a parser too")
    options = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(1)
    for language in options.languages:
        with tempfile.TemporaryDirectory() as folder:
            tokenizer = tokenize(language, Path(folder))
            splits = dev_splits(language) if options.parse else None
            for row, encoding in product(options.rows, options.encodings):
                found = trial(Path(folder), tokenizer, encoding, row, splits)
                print(f"{language} {encoding:9}{row or 'the recipe':24} {found}", flush=True)


if __name__ == "__main__":
    main()

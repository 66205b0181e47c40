"""Minimal pairs against minicons with batches sorted by length, in fp32.

The pairs are drawn from all of BLiMP, so they share less than those of one paradigm would.
"""

import argparse
import random
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
import timing
from minicons.scorer import IncrementalLMScorer, MaskedLMScorer

from polyprobe.corpora.pairs import PairInFile, locate_pairs
from polyprobe.devices import choose_device
from polyprobe.io import sources
from polyprobe.scoring.minimal_pairs import load_language_model, score_pairs

# A model, how many pairs it scores, and the batch sizes that minicons tries.
RACES = {
    "openai-community/gpt2": (150, (16, 64)),
    "google-bert/bert-base-cased": (16, (2, 8)),
    "FacebookAI/roberta-base": (16, (2, 8)),
    "FacebookAI/xlm-roberta-base": (6, (1, 4)),
}


def race(model: str, found: list[PairInFile], sizes: tuple[int, ...]) -> None:
    network, tokenizer, masked = load_language_model(model)
    network.to(device := choose_device())
    scorer = (MaskedLMScorer if masked else IncrementalLMScorer)(network, str(device), tokenizer)
    sentences = [sentence for pair, _, _ in found for sentence in pair[:2]]
    by_length = sorted(sentences, key=lambda sentence: len(tokenizer(sentence).input_ids))
    ours = {}
    theirs = {}

    def total(scores: Any) -> float:
        return scores.sum().item()

    def polyprobe(some: list[PairInFile]) -> None:
        scores, _ = score_pairs(network, tokenizer, masked, some, "original")
        ours.update(zip(sentences, scores, strict=False))

    def minicons(some: list[str], size: int) -> None:
        for batch in map(list, batched(some, size)):
            if masked:
                scores = scorer.sequence_score(tokenizer(batch, padding=True), total)
            else:
                scores = scorer.sequence_score(batch, total, bos_token=True)
            theirs.update(zip(batch, scores, strict=True))

    polyprobe(found[:1])  # to warm up
    minicons(by_length[:2], 2)
    contestants = {f"minicons, {n} a call": partial(minicons, by_length, n) for n in sizes}
    times = timing.race({"polyprobe": partial(polyprobe, found), **contestants}, rounds=1)
    print(f"{model}, {len(found)} pairs; {timing.machine(device)}")
    for name, taken in times.items():
        print(f"  {name:24}{taken:6.1f} s {taken / times['polyprobe']:5.2f}×")
    gap = np.abs([ours[sentence] - theirs[sentence] for sentence in sentences]).max()
    print(f"  largest difference in score {gap:.1e}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=RACES, nargs="+", default=list(RACES))
    options = parser.parse_args()
    files = [sources.fetch(s) for s in sources.catalogue() if s.name.startswith("blimp/")]
    blimp = [found for file in files for found in locate_pairs(file)]
    for model in options.model:
        count, sizes = RACES[model]
        race(model, random.Random(0).sample(blimp, count), sizes)


if __name__ == "__main__":
    main()

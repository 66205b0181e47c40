"""Pseudo-log-likelihood against minicons: xlm-roberta-base on English MultiBLiMP sentences."""

import random
from itertools import batched

import numpy as np
from minicons.scorer import MaskedLMScorer
from timing import machine, race

from polyprobe import pretrained
from polyprobe.corpora.pairs import read_minimal_pairs
from polyprobe.devices import choose_device
from polyprobe.io import sources
from polyprobe.scoring.likelihood import (
    encode_within_limit,
    fast_scores,
    minicons_scores,
    token_counts,
)

MODEL = "FacebookAI/xlm-roberta-base"


def main() -> None:
    pairs = read_minimal_pairs(sources.locate("source:multiblimp/en")[0])
    sentences = [sentence for pair in random.Random(0).sample(pairs, 4) for sentence in pair[:2]]
    network = pretrained.load_model(MODEL, masked_lm=True).to(choose_device())
    tokenizer = pretrained.load_tokenizer(MODEL)
    encoded = encode_within_limit(tokenizer, sentences, 512)
    scores = {}
    scorer = MaskedLMScorer(network, str(network.device), tokenizer=tokenizer)

    def in_batches() -> None:
        for batch in batched(sentences, 4):
            scorer.sequence_score(tokenizer(list(batch), padding=True), PLL_metric="original")

    fast_scores(network, tokenizer, encode_within_limit(tokenizer, ["Warm up."], 512), "original")
    times = race(
        {
            "polyprobe": lambda: scores.update(
                ours=fast_scores(network, tokenizer, encoded, "original")
            ),
            "minicons, one sentence a call": lambda: scores.update(
                theirs=minicons_scores(network, tokenizer, encoded, "original")
            ),
            "minicons, four a call": in_batches,
        },
        rounds=1,
    )
    print(
        f"{machine(network.device)}; {len(sentences)} sentences, {token_counts(encoded).sum()} "
        "tokens"
    )
    for name, taken in times.items():
        print(f"{name:32}{taken:6.1f} s {taken / times['polyprobe']:5.2f}×")
    print(f"largest difference in score {np.abs(scores['ours'] - scores['theirs']).max():.1e}")


if __name__ == "__main__":
    main()

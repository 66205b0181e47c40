"""Accuracy on BLiMP against Kauf & Ivanova's, for the paradigms that cost least to score.

    python benchmarks/blimp.py TABLE

TABLE is tab-separated, with a column `paradigm` and one for each model and variant, such as
`roberta-base_original`. Its source is the result files of carina-kauf/better-mlm-scoring.
"""

import argparse
import csv
import time
from pathlib import Path

from polyprobe import pretrained
from polyprobe.corpora.pairs import read_minimal_pairs
from polyprobe.devices import choose_device, keep_freed_memory
from polyprobe.io import sources
from polyprobe.scoring.likelihood import encode_within_limit, fast_scores
from polyprobe.scoring.preferences import preferences

MODELS = ("google-bert/bert-base-cased", "FacebookAI/roberta-base")
TOLERANCE = 0.003


def sentences_of(paradigm: str) -> list[str]:
    pairs = read_minimal_pairs(sources.locate(f"source:blimp/{paradigm}")[0])
    return [sentence for good, bad, _ in pairs for sentence in (good, bad)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--paradigms", type=int, default=5, help="how many")
    options = parser.parse_args()
    with options.table.open(encoding="utf-8", newline="") as file:
        reference = {row["paradigm"]: row for row in csv.DictReader(file, delimiter="\t")}
    sentences = {paradigm: sentences_of(paradigm) for paradigm in reference}
    tokenizers = {model: pretrained.load_tokenizer(model) for model in MODELS}

    def masked_tokens(paradigm: str) -> int:
        cut = (tokenizer(list(set(sentences[paradigm]))) for tokenizer in tokenizers.values())
        return sum(len(ids) * (len(ids) - 2) for encoded in cut for ids in encoded.input_ids)

    cheapest = sorted(reference, key=masked_tokens)[: options.paradigms]
    keep_freed_memory()
    misses = 0
    print("model\tparadigm\tours\treference\tdifference\tcpu_seconds", flush=True)
    for model, tokenizer in tokenizers.items():
        network = pretrained.load_model(model, masked_lm=True).to(choose_device())
        name = model.split("/")[1]
        for paradigm in cheapest:
            start = time.process_time()
            encoded = encode_within_limit(tokenizer, sentences[paradigm], 512)
            ours = (preferences(fast_scores(network, tokenizer, encoded, "original")) > 0).mean()
            theirs = float(reference[paradigm][f"{name}_original"])
            misses += round(abs(ours - theirs), 6) > TOLERANCE
            figures = f"{ours:.3f}\t{theirs:.3f}\t{ours - theirs:+.3f}"
            print(f"{name}\t{paradigm}\t{figures}\t{time.process_time() - start:.0f}", flush=True)
    print(f"{misses} of {len(MODELS) * len(cheapest)} differ by more than {TOLERANCE}")
    return int(misses > 0)


if __name__ == "__main__":
    raise SystemExit(main())

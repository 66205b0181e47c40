"""Word surprisal: against published values, against minicons, by the text's length, and in bf16."""

import argparse
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pandas as pd
import psutil
from timing import peak_gb, race, seconds

import polyprobe as pp
from polyprobe.io.sources import locate
from polyprobe.scoring.minimal_pairs import load_language_model

GPT2 = "openai-community/gpt2"
SMALL = "distilbert/distilgpt2"
MASKED = "distilbert/distilbert-base-uncased"
SAVED_IN_BF16 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROVO = pd.read_csv(locate("source:provo/en")[0], sep="\t", keep_default_na=False)
# Three words are stored as GPT-2 spells their bytes.
PROVO["word"] = PROVO.word.str.replace("Ãĳ", "Ñ").str.replace("Ãķ", "Õ")
TEXTS = PROVO.groupby("text_id").word.agg(" ".join)
SAP = pd.read_csv(locate("source:sap/items")[0]).sort_values("item")
GARDEN_PATHS = SAP.Sentence


def with_late_differences() -> list[str]:
    """Four conditions that part only at the critical word, where SAP's part near the start."""
    texts = []
    for row in SAP.query("condition == 'NPZ_AMB'").itertuples():
        words = row.Sentence.split()
        place = row.disambPosition_0idx
        for verb in (words[place], "and", "slowly", "yesterday"):
            texts.append(" ".join([*words[:place], verb, *words[place + 1 :]]))
    return texts


def published() -> None:
    for correct, column in {True: "surprisal", False: "surprisal_buggy"}.items():
        ours = pp.surprisal(GPT2, TEXTS, correct).surprisal
        print(f"{column}: {len(ours)} words, within {(ours - PROVO[column]).abs().max():.4f} nats")


def minicons() -> None:
    from minicons.scorer import IncrementalLMScorer

    scorer = IncrementalLMScorer(SMALL)
    model = scorer.model, scorer.tokenizer

    def theirs(texts: list[str], size: int) -> None:
        texts = sorted(texts, key=len)
        for i in range(0, len(texts), size):
            scorer.token_score(texts[i : i + size], True, bos_token=True, bow_correction=True)

    sets = {
        "garden paths": list(GARDEN_PATHS),
        "items that differ late": with_late_differences(),
        "unrelated sentences": [sentence for text in TEXTS for sentence in text.split(". ")],
        "long texts": [" ".join(TEXTS[i : i + 12]) for i in (0, 12)],  # minicons stops at the limit
    }
    for name, texts in sets.items():
        sizes = (1,) if name == "long texts" else (8, 32)
        contestants = {f"minicons, {n} a call": partial(theirs, texts, n) for n in sizes}
        report(f"{len(texts)} {name}", partial(pp.surprisal, model, texts), contestants)


def masked() -> None:
    from minicons.scorer import MaskedLMScorer

    scorer = MaskedLMScorer(MASKED)
    model = scorer.model, scorer.tokenizer
    texts = list(GARDEN_PATHS[:18])

    def theirs() -> None:
        for text in texts:  # nothing is padded, which is its fastest way on a CPU
            scorer.token_score(scorer.tokenizer([text]), PLL_metric="within_word_l2r")

    report(f"{len(texts)} garden paths", partial(pp.surprisal, model, texts), {"minicons": theirs})


def report(what: str, ours: Callable[[], object], others: dict[str, Callable[[], object]]) -> None:
    times = race({"polyprobe": ours} | others, 3)
    ratio = min(times[name] for name in others) / times["polyprobe"]
    listed = ", ".join(f"{who} {taken:.2f} s" for who, taken in times.items())
    print(f"{what}: {listed}; ratio {ratio:.2f}")


def items() -> None:
    """Each copy of the sheet opens with a word of its own, so that no copy shares with another."""
    model = load_language_model(SMALL)[:2]
    openings = "So Then But And Now Yet Later Still Also Today".split()
    sheets = [
        [f"{word}, {text}" for word in openings[:n] for text in GARDEN_PATHS] for n in (1, 10)
    ]
    few, many = (seconds(partial(pp.surprisal, model, sheet)) for sheet in sheets)
    print(
        f"{len(sheets[0])} sentences {few:.1f} s, ten times as many {many:.1f} s: {many / few:.1f}"
    )


def cost(model: str, words: int, precision: str) -> str:
    from transformers import AutoModelForCausalLM  # noqa: F401  (no part of the model's memory)

    before = psutil.Process().memory_info().rss / 1e9
    text = " ".join((list(PROVO.word) * 10)[:words])
    loaded = load_language_model(model)[:2] if words > 100 else model  # long texts are timed
    taken = seconds(lambda: pp.surprisal(loaded, text, precision=precision))
    return f"{model}, {words} words, {precision}: {taken:.1f} s, {peak_gb() - before:.2f} GB"


def size() -> None:
    cases = [(SMALL, words, "fp32") for words in (2000, 20_000)]
    cases += [(model, 20, each) for model in (SAVED_IN_BF16, GPT2) for each in ("fp32", "bf16")]
    for case in cases:  # each in a fresh process, since peak memory never goes down
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(process.submit(cost, *case).result())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (published, minicons, masked, items, size)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=parts)
    parts[parser.parse_args().what]()

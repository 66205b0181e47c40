"""What a measurement costs: by precision, by its size, and against another checkout.

Times are the process's CPU seconds, with the model already loaded.
"""

import argparse
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

SMALL = "distilbert/distilbert-base-uncased"
MODELS = ["google-bert/bert-base-cased", "google-bert/bert-base-multilingual-cased"]
MODELS += ["openai-community/gpt2"]
NAMES = ["Ann", "Bob", "Carl", "Dan", "Eve", "Fred", "Grace", "Henry", "Jane", "Kate"]


@cache
def loaded(model: str, **options: str) -> tuple:
    # polyprobe is imported late throughout, so that a process can first choose its checkout.
    from polyprobe.disambiguation.measurement import load_encoder, measure_loaded
    from polyprobe.pretrained import load_tokenizer

    both = load_encoder(model, "cpu", **options), load_tokenizer(model)
    measure_loaded(*both, raw_c().head(2))
    return both


def raw_c() -> Any:
    import polyprobe as pp

    return pp.read_pairs("raw-c")


def timed(model: str, pairs: Any, **options: str) -> tuple[float, Any]:
    from polyprobe.disambiguation.measurement import measure_loaded

    both = loaded(model, **options)
    start = time.process_time()
    measured = measure_loaded(*both, pairs)
    _ = measured.r2, measured.isotropy, measured.attention
    return time.process_time() - start, measured


def precision() -> None:
    for model in MODELS:
        (slow, exact), (fast, rounded) = (
            timed(model, raw_c(), precision=p) for p in ("fp32", "bf16")
        )
        print(
            f"{model}: {slow:.1f} s to {fast:.1f} s ({slow / fast:.1f}×); best R² "
            f"{exact.r2.r2.max():.4f} to {rounded.r2.r2.max():.4f}; no layer's moves by more than "
            f"{(exact.r2.r2 - rounded.r2.r2).abs().max():.4f}"
        )


def at_size(copies: int, partners: int) -> str:
    """Copies of RAW-C's sentences, each with a name in front and in a pair with some others."""
    import numpy as np
    import pandas as pd
    from timing import peak_gb

    from polyprobe.disambiguation.stimuli import list_stimuli

    marked = [stimulus.located.marked() for stimulus in list_stimuli(raw_c())[0]]
    uses = np.array(
        [f"{name} {sentence}" for name in NAMES[:copies] for sentence in marked], object
    )
    others = np.concatenate([np.roll(uses, shift + 1) for shift in range(partners)])
    pairs = pd.DataFrame({"sentence1": np.tile(uses, partners), "sentence2": others})
    pairs = pairs.assign(word="any", relatedness=pairs.index % 4, window_tokens=40)
    seconds, measured = timed(SMALL, pairs)
    memory = f"peak {peak_gb() * 1e3:.0f} MB, vectors {measured._pass.targets.nbytes / 1e6:.0f} MB"
    return f"{len(uses):,} uses, {len(pairs):,} pairs: {seconds:.1f} s, {memory}"


def size() -> None:
    for arguments in [(1, 2), (1, 20), (10, 2)]:
        with fresh_process() as process:  # peak memory never goes down
            print(process.submit(at_size, *arguments).result())


def from_checkout(folder: Path) -> float:
    sys.path.insert(0, str(folder / "lib"))
    seconds, _ = timed(SMALL, raw_c())
    assert Path(sys.modules["polyprobe"].__path__[0]).is_relative_to(folder)
    return seconds


def against(other: Path) -> None:
    with fresh_process() as one, fresh_process() as two:
        processes = {Path(__file__).resolve().parents[1]: one, other.resolve(): two}
        laps = [[p.submit(from_checkout, f).result() for f, p in processes.items()] for _ in "123"]
    for name, times in zip(["this checkout", "the other"], zip(*laps, strict=True), strict=True):
        print(f"{name}: median {median(times):.2f} s, from {min(times):.2f} to {max(times):.2f}")


def fresh_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", help="precision, size, or the folder of another checkout")
    what = parser.parse_args().what
    os.environ["TQDM_DISABLE"] = "1"
    {"precision": precision, "size": size}.get(what, lambda: against(Path(what)))()

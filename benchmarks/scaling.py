"""Time and peak memory at ten times RAW-C, and at ten times the laptop's English text."""

import json
import multiprocessing
import tempfile
from itertools import chain
from pathlib import Path

import pandas as pd
from timing import peak_gb, seconds

import polyprobe as pp
from polyprobe.corpora.text import stream_lines
from polyprobe.jobs.job import with_needs
from polyprobe.run import Run

NAMES = ["Ann", "Bob", "Carl", "Dan", "Eve", "Fred", "Grace", "Henry", "Jane", "Kate"]


def disambiguation(times: int) -> tuple[float, float]:
    """Each copy of RAW-C starts with another name, so that no sentence repeats."""
    pairs = pp.read_pairs("raw-c")
    copies = [
        pairs.assign(sentence1=f"{name} " + pairs.sentence1, sentence2=f"{name} " + pairs.sentence2)
        for name in NAMES[:times]
    ]
    many = pd.concat(copies, ignore_index=True)

    def run() -> tuple:
        m = pp.measure("google-bert/bert-base-cased", many)
        return m.r2, m.isotropy, m.attention, m.tokens, m.spread

    pp.measure("google-bert/bert-base-cased", pairs.head(3))  # imports and loading are no work
    return seconds(run), peak_gb()


def corpus(times: int) -> tuple[float, float]:
    """From raw text to a trained model, in 100 updates for each copy of the text."""
    lines = list(chain(stream_lines("source:hplt/en"), stream_lines("source:ntrex/en")))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "raw.txt").open("w", encoding="utf-8") as file:
            file.writelines(f"{copy} {line}\n" for copy in NAMES[:times] for line in lines)
        study = {"languages": {"en": {"text": "raw.txt"}}, "pretraining": {"steps": 100 * times}}
        (folder / "p.yml").write_text(json.dumps({"extends": "laptop", "positions": study}))
        study = Run(str(folder / "p.yml"), out=name)

        def run() -> None:
            for unit in with_needs([study.language("en").model("absolute")]):
                assert study.store.compute(unit).finished

        return seconds(run), peak_gb()


def main() -> None:
    # A fresh process for each, because peak memory never goes down.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for job in (disambiguation, corpus):
            (time, memory), (time10, memory10) = (pool.apply(job, [times]) for times in (1, 10))
            print(
                f"{job.__name__}: {time:.1f} s to {time10:.1f} s ({time10 / time:.1f}×), "
                f"{memory:.2f} GB to {memory10:.2f} GB ({memory10 / memory:.2f}×)"
            )


if __name__ == "__main__":
    main()

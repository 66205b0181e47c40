"""The results of slow jobs that the project carries in data/stored/, so that nobody need wait.

scripts/store_results.py writes them, from a run of the profile `laptop`.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyprobe.io.files import DATA, read_json
from polyprobe.jobs.job import RESULT, Job

FORMAT = 1
FOLDER = DATA / "stored"
# The one file that is stored for each kind of job. It holds only numbers that we have computed.
# The other kinds leave sentences, vectors or weights, which are never stored.
FILES = {
    "intervene": "distances.parquet",
    **dict.fromkeys(["natural_gap", "share", "text", "typology", "pretrain"], RESULT),
    **dict.fromkeys(["finetune", "baselines", "minimal_pairs", "counts"], RESULT),
    **dict.fromkeys(["probe", "word_probe", "describe", "roles", "parse_tags"], RESULT),
    **dict.fromkeys(["word_parser", "encoder_task", "encoder_pairs", "encoder_probe"], RESULT),
}


@cache
def index() -> dict[str, Any]:
    """`jobs` lists the results by key, and `made_with` the software that computed them."""
    return read_json(FOLDER / "index.json")


def entry(job: Job) -> dict[str, Any]:
    """Empty if the job has no stored result, or has one from before its code was corrected."""
    found = index()["jobs"].get(job.key, {})
    return found if found.get("version") == job.version else {}


def file(kind: str, key: str) -> Path:
    return (FOLDER / kind / key).with_suffix(Path(FILES[kind]).suffix)


def difference(stored: Path, computed: Path) -> float:
    """The most by which any number differs between two results of one job."""
    theirs = _numbers(stored)
    ours = _numbers(computed).reindex(theirs.index)
    gaps = (theirs - ours).abs()
    gaps[theirs.isna() != ours.isna()] = np.inf  # a number that only one of them has
    return gaps.max()


def _numbers(path: Path) -> pd.Series:
    if path.suffix == ".parquet":
        return pd.read_parquet(path).set_index(["pair", "layer"])["distance"]
    return pd.Series(dict(_leaves(read_json(path))), dtype=float)


def _leaves(value: Any, place: str = "") -> Iterator[tuple[str, float]]:
    if isinstance(value, dict | list):
        for name, part in value.items() if isinstance(value, dict) else enumerate(value):
            if name != "predictions":  # a head's place in its sentence is no quantity
                yield from _leaves(part, f"{place}/{name}")
    elif isinstance(value, int | float):
        yield place, value

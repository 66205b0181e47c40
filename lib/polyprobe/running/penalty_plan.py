from collections.abc import Callable, Iterable
from typing import NamedTuple

import pandas as pd

from polyprobe.studies.penalty import Entry as Entry
from polyprobe.studies.penalty import siblings as siblings


class Condition(NamedTuple):
    name: str
    dose: int
    layers: str = "all"


def stack(entries: Iterable[Entry], table: Callable[[Entry], pd.DataFrame]) -> pd.DataFrame:
    frames = [table(entry).assign(**entry.labels()) for entry in entries]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

"""Ploeger et al.'s sampling of typologically diverse languages, from Grambank."""

import numpy as np
import pandas as pd

from polyprobe.errors import require_one_of
from polyprobe.io import sources

# Which comes first: 1 for one order, 2 for the other, 3 for both. Each becomes two bits.
MANY_VALUED = ["GB024", "GB025", "GB065", "GB130", "GB193", "GB203"]
BINARY = ["GB131", "GB132", "GB133", "GB134", "GB136", "GB260"]
PAPER_SAMPLE = {
    "eu": "basq1248",
    "en": "stan1293",
    "he": "hebr1245",
    "hu": "hung1274",
    "it": "ital1282",
    "ta": "tami1289",
    "tr": "nucl1301",
}


def read_grambank() -> tuple[pd.DataFrame, pd.Series]:
    """The 18 word-order bits, NaN where unknown, and the languages' names: both by Glottocode."""
    (values,), (languages,) = (
        sources.locate(f"source:grambank/{t}") for t in ("values", "languages")
    )
    table = pd.read_csv(
        values,
        index_col="Lang_ID",
        usecols=["Lang_ID", *MANY_VALUED, *BINARY],
        na_values=["?", "no_cov"],
    )
    bits = {feature: table[feature] for feature in BINARY}
    for feature in MANY_VALUED:
        bits[f"{feature}a"] = table[feature] % 2
        bits[f"{feature}b"] = table[feature] // 2
    return pd.DataFrame(bits), pd.read_csv(languages, index_col="ID", keep_default_na=False)["Name"]


def distances(bits: pd.DataFrame) -> np.ndarray:
    """Euclidean, over the bits known for both languages, scaled up to all of them."""
    from sklearn.metrics.pairwise import nan_euclidean_distances

    return np.nan_to_num(nan_euclidean_distances(bits))


def sample_languages(bits: pd.DataFrame, size: int, method: str) -> list[str]:
    """Greedily add the language whose summed (MaxSum) or least (MaxMin) distance is largest."""
    require_one_of("sampling method", method, ("MaxSum", "MaxMin"))
    apart = distances(bits)
    chosen = [int(apart.sum(axis=1).argmax())]
    while len(chosen) < min(size, len(bits)):
        gain = apart[chosen].sum(axis=0) if method == "MaxSum" else apart[chosen].min(axis=0)
        gain[chosen] = -1
        chosen.append(int(gain.round(9).argmax()))  # ties go to the first listed
    return list(bits.index[chosen])


def coverage(bits: pd.DataFrame) -> float:
    """The share of the bits' values that occur in these languages."""
    return float(bits.nunique().mean() / 2)

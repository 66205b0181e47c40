"""R² with honest uncertainty. Pairs of one word are not independent, so words are resampled."""

import numpy as np
import pandas as pd


def r2_by_layer(distances: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    r2 = _r2(_sums_by_word(distances, pairs).sum(axis=1))
    return pd.DataFrame({"layer": range(len(r2)), "r2": r2})


def resampled_r2(
    distances: pd.DataFrame, pairs: pd.DataFrame, resamples: int, kept: np.ndarray | None = None
) -> np.ndarray:
    """R² by [resample, layer]. Row 0 is the data as it is.

    The draws depend on the words alone, so two models' rows can be subtracted: a paired bootstrap.
    That holds too when only the pairs marked in `kept` are scored.
    """
    sums = _sums_by_word(distances, pairs, kept)
    words = sums.shape[1]
    draws = np.random.default_rng(0).multinomial(words, np.full(words, 1 / words), resamples)
    r2 = _r2(np.vstack([np.ones(words), draws]) @ sums)
    if words < 2:
        r2[1:] = np.nan  # one word says nothing about how words vary
    return r2


def best_r2(
    distances: pd.DataFrame, pairs: pd.DataFrame, resamples: int, kept: np.ndarray | None = None
) -> np.ndarray:
    """The best layer's R², chosen afresh in each resample. Item 0 is the data as it is."""
    return np.fmax.reduce(resampled_r2(distances, pairs, resamples, kept), axis=1)


def with_interval(resampled: np.ndarray) -> dict[str, float]:
    """Item 0 as the estimate, with the central 95% of the others."""
    low, high = pd.Series(resampled[1:]).quantile([0.025, 0.975])
    return {"estimate": float(resampled[0]), "low": low, "high": high}


def score_layers(distances: pd.DataFrame, pairs: pd.DataFrame, resamples: int) -> pd.DataFrame:
    """Each layer's R², its interval, and Spearman's ρ."""
    table = pd.DataFrame(map(with_interval, resampled_r2(distances, pairs, resamples).T))
    ranks = _wide(distances).round(7).rank()  # rounded, so that float noise breaks no tie
    varied = ranks.loc[:, ranks.nunique() > 1]
    table["spearman"] = varied.corrwith(pairs["relatedness"].rank().set_axis(ranks.index))
    return table.rename(columns={"estimate": "r2"}).rename_axis("layer").reset_index()


def cross_validated_r2(distances: pd.DataFrame, pairs: pd.DataFrame) -> float:
    """Leave each word out: choose the layer and fit its line on the rest, then predict the word."""
    sums, x, y = _sums_by_word(distances, pairs), _wide(distances).to_numpy(), _ratings(pairs)
    rest = sums.sum(axis=1, keepdims=True) - sums
    r2 = _r2(rest)
    if np.isnan(r2).all(axis=1).any():
        return np.nan
    word = _word_numbers(pairs)
    layer = np.nanargmax(r2, axis=1)[word]
    n, sx, sy, sxx, _, sxy = rest[:, word, layer]
    slope = (n * sxy - sx * sy) / (n * sxx - sx**2)
    predicted = sy / n + slope * (x[np.arange(len(y)), layer] - sx / n)
    return 1 - float(np.mean((y - predicted) ** 2) / y.var())


def error_by_word(distances: pd.DataFrame, pairs: pd.DataFrame) -> pd.Series:
    """Each word's mean squared error from the best layer's line. Over all pairs, it is 1 - R²."""
    r2, y = r2_by_layer(distances, pairs)["r2"].fillna(0), _ratings(pairs)
    x = _wide(distances).to_numpy()[:, r2.argmax()]
    line = np.column_stack([np.ones_like(x), x])
    errors = pd.Series((y - line @ np.linalg.lstsq(line, y)[0]) ** 2, name="error")
    return errors.groupby(pairs["word"].reset_index(drop=True)).mean()


def _wide(distances: pd.DataFrame) -> pd.DataFrame:
    return distances.pivot(index="pair", columns="layer", values="distance")


def _ratings(pairs: pd.DataFrame) -> np.ndarray:
    ratings = pairs["relatedness"].to_numpy(float)
    return (ratings - ratings.mean()) / (ratings.std() or 1)


def _word_numbers(pairs: pd.DataFrame) -> np.ndarray:
    return pd.factorize(pairs["word"], sort=True, use_na_sentinel=False)[0]


def _sums_by_word(
    distances: pd.DataFrame, pairs: pd.DataFrame, kept: np.ndarray | None = None
) -> np.ndarray:
    """[n, Σx, Σy, Σx², Σy², Σxy] by word and layer: all that a correlation needs."""
    x, y = np.broadcast_arrays(_wide(distances).to_numpy(), _ratings(pairs)[:, None])
    word = _word_numbers(pairs)
    sums = np.zeros((6, word.max() + 1, x.shape[1]))
    terms = np.stack([np.ones_like(x), x, y, x * x, y * y, x * y])
    terms = terms if kept is None else terms * kept[:, None]
    np.add.at(sums.swapaxes(0, 1), word, terms.swapaxes(0, 1))
    return sums


def _r2(sums: np.ndarray) -> np.ndarray:
    """NaN where distances or ratings do not vary."""
    n, sx, sy, sxx, syy, sxy = sums
    spread_x, spread_y = n * sxx - sx**2, n * syy - sy**2
    varies = (spread_x > 1e-12 * n * sxx + 1e-18 * n**2) & (spread_y > 1e-12 * n * syy)
    return (n * sxy - sx * sy) ** 2 / np.where(varies, spread_x * spread_y, np.nan)

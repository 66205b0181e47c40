"""Scores with 95% intervals. Pairs of one word are not independent, so words are the units.

The intervals come from the jackknife: leave each word out in turn, and see how the score moves.
Such an array has the score on all the words first, and then the score without each.
"""

import numpy as np
import pandas as pd
from scipy import stats


def r2_by_layer(distances: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    r2 = _r2(_sums_by_word(distances, pairs).sum(axis=1))
    return pd.DataFrame({"layer": range(len(r2)), "r2": r2})


def jackknifed_r2(
    distances: pd.DataFrame, pairs: pd.DataFrame, kept: np.ndarray | None = None
) -> np.ndarray:
    """R² by [word left out, layer], on the pairs marked in `kept`. Row 0 leaves none out."""
    sums = _sums_by_word(distances, pairs, kept)
    whole = sums.sum(axis=1, keepdims=True)
    return _r2(np.hstack([whole, whole - sums]))


def best_r2(
    distances: pd.DataFrame, pairs: pd.DataFrame, kept: np.ndarray | None = None
) -> np.ndarray:
    """The best layer's R², chosen afresh without each word. Two models' can be subtracted."""
    return np.fmax.reduce(jackknifed_r2(distances, pairs, kept), axis=1)


def was_read(*distances: pd.DataFrame) -> np.ndarray:
    """For each pair, whether all these models could read it. Otherwise its distances are NaN."""
    return np.all([_wide(table).notna().all(axis=1) for table in distances], axis=0)


def gap_in_best_r2(one: pd.DataFrame, other: pd.DataFrame, pairs: pd.DataFrame) -> np.ndarray:
    """From two models' distances, on the pairs that both could read."""
    kept = was_read(one, other)
    return best_r2(one, pairs, kept) - best_r2(other, pairs, kept)


def with_interval(jackknifed: np.ndarray) -> dict[str, float]:
    """A jackknifed score's 95% interval. A word that changes nothing is no observation."""
    estimate = float(jackknifed[0])
    without = jackknifed[1:]
    without = without[without != estimate]
    if not (words := len(without)):
        return {"estimate": estimate, "low": estimate, "high": estimate}
    margin = stats.t.ppf(0.975, words - 1) * np.sqrt((words - 1) * without.var())
    return {"estimate": estimate, "low": estimate - margin, "high": estimate + margin}


def r2_interval(jackknifed: np.ndarray) -> dict[str, float]:
    """For R² itself: on Fisher's z, where a correlation's errors are even on both sides."""
    r = np.sqrt(jackknifed.clip(max=1 - 1e-12))  # z is infinite at 1
    z = with_interval(np.arctanh(r))
    low, high = np.tanh([z["low"], z["high"]]).clip(min=0) ** 2
    return {"r2": float(jackknifed[0]), "low": low, "high": high}


def accuracy_interval(correct: pd.Series, paradigms: pd.Series) -> tuple[float, float]:
    """Wilson's, for as many independent pairs as would vary as much as these paradigms do."""
    pairs = len(correct)
    share = correct.mean()
    quantile = stats.norm.ppf(0.975)
    groups = correct.groupby(paradigms)
    if groups.ngroups > 1 and 0 < share < 1:
        without = (correct.sum() - groups.sum()) / (pairs - groups.size())
        variance = (groups.ngroups - 1) * without.var(ddof=0)
        if variance > share * (1 - share) / pairs:
            pairs = share * (1 - share) / variance
            quantile = stats.t.ppf(0.975, groups.ngroups - 1)
    pull = quantile**2 / pairs
    margin = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (share + pull / 2 - margin) / (1 + pull), (share + pull / 2 + margin) / (1 + pull)


def score_layers(distances: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Each layer's R², its interval, and Spearman's ρ."""
    table = pd.DataFrame(map(r2_interval, jackknifed_r2(distances, pairs).T))
    distances, pairs = _those_read(distances, pairs)
    ranks = _wide(distances).round(7).rank()  # rounded, so that float noise breaks no tie
    varied = ranks.loc[:, ranks.nunique() > 1]
    table["spearman"] = varied.corrwith(pairs["relatedness"].rank().set_axis(ranks.index))
    return table.rename_axis("layer").reset_index()


def cross_validated_r2(distances: pd.DataFrame, pairs: pd.DataFrame) -> float:
    """Leave each word out: choose the layer and fit its line on the rest, then predict the word."""
    distances, pairs = _those_read(distances, pairs)
    x = _wide(distances).to_numpy()
    y = _ratings(pairs)
    sums = _sums_by_word(distances, pairs)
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


def _those_read(distances: pd.DataFrame, pairs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    return distances.dropna(subset="distance"), pairs[was_read(distances)]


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
    """[n, Σx, Σy, Σx², Σy², Σxy] by word and layer, for distances x and ratings y."""
    x, y = np.broadcast_arrays(_wide(distances).to_numpy(), _ratings(pairs)[:, None])
    word = _word_numbers(pairs)
    sums = np.zeros((6, word.max() + 1, x.shape[1]))
    terms = np.stack([np.ones_like(x), x, y, x * x, y * y, x * y])
    counted = np.isfinite(x) if kept is None else np.isfinite(x) & kept[:, None]
    terms = np.where(counted, terms, 0)
    np.add.at(sums.swapaxes(0, 1), word, terms.swapaxes(0, 1))
    return sums


def _r2(sums: np.ndarray) -> np.ndarray:
    """NaN where distances or ratings do not vary."""
    n, sx, sy, sxx, syy, sxy = sums
    spread_x = n * sxx - sx**2
    spread_y = n * syy - sy**2
    # Smaller spreads are rounding errors.
    varies = (spread_x > 1e-12 * n * sxx + 1e-18 * n**2) & (spread_y > 1e-12 * n * syy)
    return (n * sxy - sx * sy) ** 2 / np.where(varies, spread_x * spread_y, np.nan)


def auc(distances: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """layer, auc: how often a related pair is closer than an unrelated one, with ties as half.

    There are no rows unless the ratings take exactly two values.
    """
    distances, pairs = _those_read(distances, pairs)
    ratings = pairs["relatedness"].to_numpy()
    if len(np.unique(ratings)) != 2:
        return pd.DataFrame({"layer": pd.Series(dtype=int), "auc": pd.Series(dtype=float)})
    wide = _wide(distances)
    ranks = wide.round(7).rank()[ratings == ratings.min()]  # rounded: float noise breaks no tie
    unrelated = len(ranks)
    related = len(wide) - len(ranks)
    wins = ranks.sum() - unrelated * (unrelated + 1) / 2
    return (wins / (unrelated * related)).rename("auc").reset_index()


def with_auc(layers: pd.DataFrame, distances: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    return layers.merge(areas) if len(areas := auc(distances, pairs)) else layers


def seed_noise(scores: pd.DataFrame) -> pd.DataFrame:
    """For each language, both standard deviations, by a one-way analysis of variance.

    `understated` is how many times too small the standard error of a mean over fine-tunings is.
    """
    models = scores.groupby(["language", "encoding", "pretraining_seed"])["value"]
    within = models.var().groupby("language").mean()
    of_means = models.mean().groupby(["language", "encoding"]).var().groupby("language").mean()
    expected = within / models.size().groupby("language").mean()  # were all pretrainings alike
    between = (of_means - expected).clip(lower=0)
    table = {"finetuning": within, "pretraining": between, "understated": 1 + between / expected}
    return np.sqrt(pd.DataFrame(table).dropna())


def within_item_intervals(scores: pd.DataFrame) -> pd.DataFrame:
    """mean, low and high for each column (a condition), where each row is an item.

    Cousineau's method takes each item's own mean away, and Morey's factor corrects its bias.
    """
    conditions = scores.shape[1]
    errors = scores.sem()
    if conditions > 1:
        centred = scores.sub(scores.mean(axis=1), axis=0)
        errors = centred.sem() * np.sqrt(conditions / (conditions - 1))
    margin = stats.t.ppf(0.975, scores.count() - 1) * errors
    means = scores.mean()
    return pd.DataFrame({"mean": means, "low": means - margin, "high": means + margin})

"""How much of a score's noise comes from pretraining, and how much from fine-tuning."""

import numpy as np
import pandas as pd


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

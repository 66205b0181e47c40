"""From the scores of minimal pairs to an accuracy."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np


def preferences(scores: np.ndarray) -> np.ndarray:
    """From the scores of good and bad sentences in turn: 1 for a win, 0 for a tie, or -1."""
    # Rounded, or floating-point noise would decide between reorderings without positions.
    return np.sign((scores[::2] - scores[1::2]).round(4))


def tally(pairs: Sequence[Sequence[str]], signs: np.ndarray) -> dict[str, Any]:
    """Accuracy with ties as halves: over all pairs, and for each phenomenon that they name."""

    def accuracy(some: Any) -> float:
        return 0.5 + float(np.sum(some)) / (2 * len(some))

    groups = defaultdict(list)
    for (_, _, *named), sign in zip(pairs, signs, strict=True):
        for phenomenon in named:
            groups[phenomenon].append(sign)
    phenomena = {
        name: {"pairs": len(some), "accuracy": accuracy(some)}
        for name, some in sorted(groups.items())
    }
    return {"scores": {"accuracy": accuracy(signs)}, "pairs": len(pairs), "phenomena": phenomena}

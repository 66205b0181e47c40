"""What a model's data cannot tell, and whether one model lies within another."""

from typing import Any

import numpy as np
from scipy import linalg, optimize

from polyprobe.stats.r_session import helper

SAMPLE = 2000  # rows, which are enough to rule out separation in most data


def entangled(columns: np.ndarray) -> np.ndarray:
    """Which columns are in any linear dependence, so that their own effect is unknown."""
    columns = _unit_columns(columns)
    dependences = linalg.null_space(columns.T @ columns, rcond=1e-12)
    return np.abs(dependences).sum(axis=1) > 1e-6


def separated(columns: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Which columns have no finite estimate, as when a condition has only right answers.

    `pull` is 1 for a row that fits the better the higher its prediction, -1 for the lower, and 0
    for a row whose best prediction is finite.
    """
    nothing = np.zeros(columns.shape[1], bool)
    if not columns.size:
        return nothing
    basis = linalg.orth(_unit_columns(columns), rcond=1e-9) * np.sqrt(len(columns))
    sample = slice(None, None, max(1, len(basis) // SAMPLE))
    spans_all = np.linalg.matrix_rank(basis[sample], tol=1e-6) == basis.shape[1]
    if spans_all and not _run_away(basis[sample], pull[sample]).any():
        return nothing
    _, rest = np.unique(np.column_stack([columns, pull]), axis=0, return_index=True)
    distinct = len(rest)
    while len(rest) and (gone := _run_away(basis[rest], pull[rest])).any():
        rest = rest[~gone]
    return entangled(columns[rest]) if len(rest) < distinct else nothing


def _run_away(rows: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Rows that some change of the coefficients improves without end, while it harms no row."""
    gains = rows * pull[:, None]
    fixed = rows[pull == 0]
    best = optimize.linprog(
        -gains.sum(axis=0),
        A_ub=-gains,
        b_ub=np.zeros(len(gains)),
        A_eq=fixed,
        b_eq=np.zeros(len(fixed)),
        bounds=(-1, 1),
    )
    return gains @ best.x > 1e-6 if best.success else np.zeros(len(rows), bool)


def same_outcome(one: Any, other: Any) -> bool:
    return np.array_equal(helper("response_of")(one), helper("response_of")(other))


def is_nested(small: Any, large: Any) -> bool:
    fixed = helper("fixed_matrix")
    random = helper("covariance_columns")
    shift = np.subtract(helper("offset_of")(small), helper("offset_of")(large))
    has_its_fixed = _spans(fixed(large), np.column_stack([fixed(small), shift]))
    return has_its_fixed and _spans(random(large), random(small))


def _spans(large: Any, small: Any) -> bool:
    large = _unit_columns(large)
    small = _unit_columns(small)
    return bool(np.linalg.norm(small - large @ np.linalg.lstsq(large, small)[0]) < 1e-6)


def _unit_columns(matrix: Any) -> np.ndarray:
    return np.asarray(matrix) / np.linalg.norm(matrix, axis=0).clip(min=1e-300)

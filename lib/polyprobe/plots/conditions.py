"""An experiment by condition: the means, with intervals for comparing conditions within items."""

import math
import warnings
from collections.abc import Hashable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyprobe.errors import InputError, InputWarning, require_one_of
from polyprobe.plots.style import SPARE, find_fonts, style
from polyprobe.stats.resampling import within_item_intervals

LOOKS = [("#0072B2", "o"), ("#D55E00", "s"), ("#009E73", "D"), ("#E69F00", "^"), *SPARE]


def plot_conditions(
    words: pd.DataFrame,
    x: str = "region",
    hue: str | Sequence[str] | None = None,
    within: str | None = "item",
    y: str = "surprisal",
    col: str | None = None,
) -> Figure:
    """The mean of `y` at each `x`, with a line for each `hue` and a panel for each `col` and model.

    `within` names the items, in which the conditions are paired. The 95% intervals leave out what
    items differ by (Cousineau 2005, Morey 2008). With `within=None`, each row counts on its own.
    """
    hues = [hue] if isinstance(hue, str) else list(hue or ())
    table = _under_our_names(words, x, hues, within, y, col)
    means = _means(table, within)
    places = _reading_order(words, x, set(means["x"]))
    conditions = _levels(table["hue"])
    rows = _levels(table["row"])
    columns = _levels(table["col"])
    with style():
        entry = 0.8 + 0.09 * max(len(str(label)) for label in [*conditions, ", ".join(hues)])
        width = max(1.2 + max(2.4, 0.55 * len(places)) * len(columns), entry)  # inches
        across = min(int(width / entry), len(conditions))  # so that the legend fits
        size = (width, 0.6 + 2.4 * len(rows) + 0.2 * math.ceil(len(conditions) / across))
        figure, grid = pyplot.subplots(
            len(rows), len(columns), figsize=size, sharey=True, squeeze=False, layout="constrained"
        )
        pyplot.close(figure)  # or a notebook would show it twice
        marks: dict[Hashable, Any] = {}
        for axes, (row, column) in zip(grid.flat, product(rows, columns), strict=True):
            panel = means[(means["row"] == row) & (means["col"] == column)]
            marks |= _draw(axes, panel, places, conditions)
            axes.set_title(", ".join(str(part) for part in (row, column) if part != ""))
        for axes in grid[-1]:
            axes.set_xlabel(x)
        for axes in grid[:, 0]:
            axes.set_ylabel("Surprisal (nats)" if y == "surprisal" else y)
        if hues:
            handles = [marks[condition] for condition in conditions if condition in marks]
            labels = [str(condition) for condition in conditions if condition in marks]
            where: dict[str, Any] = {"loc": "outside upper center", "ncols": across}
            figure.legend(handles, labels, title=", ".join(hues), **where)
        find_fonts(figure)
    return figure


def _under_our_names(
    words: pd.DataFrame, x: str, hues: list[str], within: str | None, y: str, col: str | None
) -> pd.DataFrame:
    """The columns x, hue, item, y, col and row. Words outside the marks are in no region."""
    if not isinstance(words, pd.DataFrame):
        raise InputError("plot_conditions takes a DataFrame, such as pp.surprisal gives.")
    named = [name for name in (x, *hues, within, y, col) if name is not None]
    for name in named:
        require_one_of("column", name, map(str, words.columns))
    if not pd.api.types.is_numeric_dtype(words[y]):
        raise InputError(f"The column {y} holds no numbers. Name another as y.")
    rows = words.reset_index(drop=True).dropna(subset=named)
    rows = rows[rows[x] != ""]
    if rows.empty:
        raise InputError(f"No row has both {x} and {y}. Mark regions as in [[verb:fell]].")
    table = pd.DataFrame({"x": rows[x].astype(object), "y": rows[y].astype(float)})
    table["item"] = rows[within] if within else rows.index
    table["col"] = rows[col] if col else ""
    table["hue"] = rows[hues[0]] if hues else ""
    for name in hues[1:]:
        table["hue"] = table["hue"].astype(str) + ", " + rows[name].astype(str)
    # Two models' numbers are never averaged.
    has_models = "model" in rows and "model" not in named and rows["model"].nunique() > 1
    table["row"] = rows["model"] if has_models else ""
    return table


def _means(table: pd.DataFrame, within: str | None) -> pd.DataFrame:
    """The conditions are the hues at each x. Without hues, they are the places along x."""
    compared, fixed = ("hue", "x") if table["hue"].nunique() > 1 else ("x", "hue")
    parts = []
    left_out = set()
    too_sparse = []
    for (row, col, place), rows in table.groupby(["row", "col", fixed], sort=False, observed=True):
        by_item = rows.pivot_table("y", "item", compared, observed=True)
        # Sentences differ in length, so along x an item need not be at every place.
        least = by_item.shape[1] if compared == "hue" else min(by_item.shape[1], 2)
        paired = by_item.dropna(thresh=least)
        if not within:
            intervals = pd.concat(within_item_intervals(by_item[[c]].dropna()) for c in by_item)
        elif len(paired) < min(2, len(by_item)):
            too_sparse.append(place)
            continue
        else:
            left_out |= set(by_item.index) - set(paired.index)
            intervals = within_item_intervals(paired)
        parts.append(
            intervals.reset_index(names=compared).assign(row=row, col=col, **{fixed: place})
        )
    if not parts:
        raise InputError(
            f"Too few values of {within} occur in every condition. Name the column that pairs the "
            "conditions, or give within=None if nothing does."
        )
    notes = []
    if too_sparse:
        places = ", ".join(dict.fromkeys(map(str, too_sparse)))
        notes.append(
            f"Too few values of {within} have every condition at {places}: it is left out."
        )
    if left_out:
        notes.append(
            f"{len(left_out)} of the values of {within}, such as {min(map(str, left_out))}, lack a "
            "condition somewhere. They are left out there, so that the means are comparable."
        )
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=3)
    return pd.concat(parts)


def _levels(column: pd.Series) -> list[Any]:
    """Categories and numbers in their order, and text as it first occurs."""
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_numeric_dtype(
        column
    )
    return list((column.sort_values() if is_ordered else column).dropna().unique())


def _reading_order(words: pd.DataFrame, x: str, drawn: set[Hashable]) -> list[Any]:
    """A region that the first sentence lacks goes after the one that it follows elsewhere."""
    if x != "region" or "sentence" not in words or words[x].dtype == "category":
        return [level for level in _levels(words[x]) if level in drawn]
    order: list[Any] = []
    for regions in words.groupby("sentence")[x].agg(tuple).unique():
        place = 0
        for region in [region for region in regions if region in drawn]:
            if region not in order:
                order.insert(place, region)
            place = order.index(region) + 1
    return order


def _draw(
    axes: Axes, means: pd.DataFrame, places: list[Any], conditions: list[Any]
) -> dict[Any, Any]:
    """Give each condition's marks, for the legend."""
    marks = {}
    for number, condition in enumerate(conditions):
        rows = means[means["hue"] == condition]
        if rows.empty:
            continue
        rows = rows.set_index("x").reindex(places)
        color, marker = LOOKS[number % len(LOOKS)]
        shift = 0.2 * ((number + 0.5) / len(conditions) - 0.5)  # so that intervals do not overlap
        marks[condition] = axes.errorbar(
            np.arange(len(places)) + shift,
            rows["mean"],
            rows["high"] - rows["mean"],
            color=color,
            marker=marker,
            capsize=2,
            label=str(condition),
        )
    labels = list(map(str, places))
    is_long = max(map(len, labels)) > 7
    axes.set_xticks(
        range(len(places)), labels, rotation=30 * is_long, ha="right" if is_long else "center"
    )
    axes.set_xlim(-0.5, len(places) - 0.5)
    return marks

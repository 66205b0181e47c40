"""Tatariya et al.'s figures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from polyprobe.plots.charts import intervals
from polyprobe.plots.style import Drawing, Panels, look, name, plot, style


def _with_spread(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.assign(low=scores["value"] - scores["sd"], high=scores["value"] + scores["sd"])


def scores_by_task(scores: pd.DataFrame, baselines: pd.DataFrame | None = None) -> Drawing | None:
    """Each language's scores, ± one SD over seeds, and the baseline as a grey bar."""
    table = _with_spread(scores).rename(columns={"value": "estimate"})
    drawing = intervals(table, "language", "Score", "encoding", "task", zero=None, sharex=False)
    if drawing is None or baselines is None:
        return drawing
    place = {code: i for i, code in enumerate(table["language"].unique())}
    with style():
        for axes, task in zip(drawing.figure.axes, table["task"].unique(), strict=True):
            rows = baselines[baselines["task"] == task]
            y = rows["language"].map(place)
            axes.vlines(rows["value"], y - 0.42, y + 0.42, color="#aaaaaa", linewidth=2.5, zorder=1)
    base = baselines[["language", "task", "value"]].rename(columns={"value": "baseline"})
    return Drawing(drawing.figure, table.merge(base, how="left"))


def scores_by_proxy(
    scores: pd.DataFrame, typology: pd.DataFrame, measures: Sequence[str]
) -> Drawing | None:
    """A row of panels for each proxy, and a column for each task."""
    proxies = pd.DataFrame({"measure": measures}).merge(typology[["language", "measure", "value"]])
    trained = _with_spread(scores[scores["encoding"] != "zeroed"])
    return _against_proxy(
        trained.merge(proxies.dropna().rename(columns={"value": "proxy"}), on="language")
    )


@plot
def _against_proxy(table: pd.DataFrame) -> Drawing:
    panels = Panels(table, "task", "measure", size=(2.75, 2.75), sharex="row", sharey="col")
    for axes, part in panels:
        for encoding, rows in part.sort_values("proxy").groupby("encoding", sort=False):
            axes.errorbar(rows["proxy"], rows["value"], rows["sd"], linewidth=0.7, **look(encoding))
        places = part.groupby("language")["proxy"].first().sort_values()
        whole = table.loc[table["measure"] == part["measure"].iloc[0], "proxy"]
        gap = 0.075 * (whole.max() - whole.min() or 1)
        for (code, x), clear in zip(places.items(), _apart(places.to_numpy(), gap), strict=True):
            axes.annotate(
                code,
                (x, 1),
                (clear, 1.07),
                xycoords=axes.get_xaxis_transform(),
                rotation=90,
                ha="center",
                va="bottom",
                size=8,
                arrowprops={"arrowstyle": "-", "color": "#aaaaaa", "shrinkA": 0, "shrinkB": 0},
            )
        axes.set_title("")
        axes.set_xlabel(name(part["measure"].iloc[0]))
        axes.set_ylabel(name(part["task"].iloc[0]))
        axes.locator_params(nbins=4)
    return Drawing(panels.figure, table)


def _apart(places: np.ndarray, gap: float) -> np.ndarray:
    """The nearest places, in the same order, that lie at least `gap` apart."""
    from scipy.optimize import isotonic_regression

    steps = gap * np.arange(len(places))
    return isotonic_regression(places - steps).x + steps

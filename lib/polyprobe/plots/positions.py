"""Tatariya et al.'s figures."""

import inspect
from collections.abc import Sequence

import numpy as np
import pandas as pd

from polyprobe.names import name
from polyprobe.plots.charts import intervals, shifts_in_a_row
from polyprobe.plots.style import SHEET, Drawing, Panels, look, name_points, plot

BARS = {"baseline": ("best baseline", "#bbbbbb"), "pretrained": ("frozen large model", "#D55E00")}
INSTRUMENTS = {
    ("frozen", "role"): "Roles, frozen model",
    ("parser", "role"): "Roles, tag parser",
    ("parser", "las"): "Attachment (LAS), tag parser",
}


def _with_spread(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.assign(low=scores["value"] - scores["sd"], high=scores["value"] + scores["sd"])


def _task_title(rows: pd.DataFrame) -> str:
    has_failed = "passed" in rows and not rows["passed"].any()
    title = name(rows["task"].iloc[0])
    return f"{title}\ngate not passed" if has_failed else title


@plot
def scores_by_task(scores: pd.DataFrame, controls: pd.DataFrame | None = None) -> Drawing:
    """Each language's scores, ± one SD over seeds, beside their controls. Without that column, a
    control is a baseline."""
    table = _with_spread(scores).rename(columns={"value": "estimate"})
    draw = inspect.unwrap(intervals)  # the legend must wait for the controls
    figure = draw(table, "language", "Score", "encoding", "task", zero=None, sharex=False).figure
    for axes, (_, rows) in zip(figure.axes, table.groupby("task", sort=False), strict=True):
        axes.set_title(_task_title(rows))
    if controls is None:
        return Drawing(figure, table)
    controls = controls if "control" in controls else controls.assign(control="baseline", name="")
    by_control = controls.groupby(["language", "task", "control", "name"], as_index=False)
    means = by_control["value"].mean()
    place = {code: i for i, code in enumerate(table["language"].unique())}
    encodings = table["encoding"].unique()
    shifts = dict(zip(encodings, shifts_in_a_row(len(encodings)), strict=True))
    for axes, task in zip(figure.axes, table["task"].unique(), strict=True):
        of_task = means[(means["task"] == task) & means["language"].isin(list(place))]
        for control, (label, color) in BARS.items():
            best = of_task[of_task["control"] == control].groupby("language")["value"].max()
            y = best.index.map(place).to_numpy()
            if len(y):
                axes.vlines(best, y - 0.42, y + 0.42, color, linewidth=2.5, zorder=1, label=label)
        for encoding, rows in of_task[of_task["control"] == "untrained"].groupby("name"):
            hollow = look(encoding) | {"label": None, "markerfacecolor": "white", "linestyle": ""}
            heights = rows["language"].map(place) + shifts[encoding]
            axes.plot(rows["value"], heights, **hollow, zorder=1.5)
            axes.plot([], [], "o", color="#777777", markerfacecolor="white", label="untrained")
    beside = means.rename(columns={"name": "encoding", "value": "estimate"})
    return Drawing(figure, pd.concat([table, beside]))


def scores_by_proxy(
    scores: pd.DataFrame, typology: pd.DataFrame, measures: Sequence[str]
) -> Drawing | None:
    """A row of panels for each proxy, and a column for each task."""
    proxies = pd.DataFrame({"measure": measures}).merge(typology[["language", "measure", "value"]])
    trained = _with_spread(scores[scores["encoding"] != "zeroed"])
    known = proxies.dropna().rename(columns={"value": "proxy"})
    return _against_proxy(trained.merge(known, on="language"))


@plot
def _against_proxy(table: pd.DataFrame) -> Drawing:
    panels = Panels(table, "task", "measure", size=(2.75, 2.75), sharex="row", sharey="col")
    for axes, part in panels:
        for encoding, rows in part.sort_values("proxy").groupby("encoding", sort=False):
            axes.errorbar(rows["proxy"], rows["value"], rows["sd"], linewidth=1, **look(encoding))
        places = part.groupby("language")["proxy"].first().sort_values()
        whole = table.loc[table["measure"] == part["measure"].iloc[0], "proxy"]
        span = whole.max() - whole.min() or 1
        gap = span * (0.13 if SHEET.get() else 0.095)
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
        axes.set_ylabel(_task_title(part))
        axes.locator_params(nbins=4)
    return Drawing(panels.figure, table)


def _apart(places: np.ndarray, gap: float) -> np.ndarray:
    """The nearest places, in the same order, that lie at least `gap` apart."""
    from scipy.optimize import isotonic_regression

    steps = gap * np.arange(len(places))
    return isotonic_regression(places - steps).x + steps


def case_kind(case: pd.Series) -> pd.Series:
    return (case > 0.5).map({True: "with case", False: "with little or no case"})


@plot
def order_cost_by_language(costs: pd.DataFrame) -> Drawing:
    """A row for each language: the cost with morphology, and a line to the cost without it."""
    cells = zip(costs["instrument"], costs["measure"], strict=True)
    table = costs.assign(panel=[INSTRUMENTS[cell] for cell in cells])
    order = list(INSTRUMENTS.values())
    table = table.sort_values("panel", key=lambda titles: titles.map(order.index))
    case = table.groupby("language")["case"].first().sort_values(ascending=False)
    place = pd.Series(np.arange(len(case)), case.index)
    panels = Panels(table, "panel", size=(3.2, 0.9 + 0.165 * len(case)))
    for axes, part in panels:
        axes.axvline(0, color="#888888", linewidth=0.8)
        for kind, rows in part.groupby(case_kind(part["case"])):
            marks = look(kind)
            y = place[rows["language"]]
            axes.hlines(y, rows["forms"], rows["lemmas"], marks["color"], linewidth=1)
            axes.plot(rows["lemmas"], y, marks["marker"], color=marks["color"], mfc="white")
            axes.plot(rows["forms"], y, linestyle="", **marks)
        axes.plot(
            [], [], "o", color="#777777", markerfacecolor="white", label="morphology taken away"
        )
        axes.set_yticks(place, [f"{name(code)}  {share:.2f}" for code, share in case.items()])
        axes.set_ylim(len(case) - 0.4, -0.6)
    return panels.finish("Points lost by shuffling", "Case marking")


@plot
def cost_by_case(parsers: pd.DataFrame) -> Drawing:
    """The word parser's cost in each treebank, against its case and its freedom of order."""
    measures = {"case": "Case marking", "hde": "Freedom of head direction (HDE)"}
    table = parsers.rename(columns=measures).assign(kind=case_kind(parsers["case"]))
    table = table.melt(["language", "kind", "cost"], list(measures.values()), "measure", "proxy")
    panels = Panels(table.dropna(), "measure", size=(5.2, 2.6 + 0.07 * len(parsers)), sharex=False)
    for axes, part in panels:
        for kind, rows in part.groupby("kind"):
            axes.plot(rows["proxy"], rows["cost"], linestyle="", **look(kind))
        if len(part) > 2 and part["proxy"].nunique() > 1:
            line = np.polynomial.Polynomial.fit(part["proxy"], part["cost"], 1)
            axes.plot(*line.linspace(2), color="#555555", linewidth=1, label="least squares")
        axes.margins(0.16, 0.08)
        axes.set(title="", xlabel=part["measure"].iloc[0])
    drawing = panels.finish(y="LAS points lost without positions")
    drawing.figure.draw_without_rendering()
    for axes, part in panels:
        axes.set_title("")
        name_points(axes, part["language"], part["proxy"], part["cost"])
    return drawing

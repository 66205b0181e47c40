"""Charts that serve both studies, and pictures of single examples."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Arc

from polyprobe.names import name
from polyprobe.plots.style import LOOKS, Drawing, Panels, canvas, look, plot, whiskers


@plot
def intervals(
    table: pd.DataFrame,
    label: str,
    x: str,
    hue: str | None = None,
    column: str | None = None,
    zero: float | None = 0,
    sharex: bool = True,
    dodge: bool = True,
) -> Drawing:
    """A row for each `label`: its `estimate` as a dot, and `low` to `high` as a line.

    `label` and `column` are columns, or templates of them such as "{model} ({language})".
    """
    table, label = _filled(table, label, "row")
    if column:
        table, column = _filled(table, column, "panel")
    table = _with_reference(table, zero)
    labels = list(table[label].unique())
    hues = list(table[hue].unique()) if hue else [None]
    columns = table[column].nunique() if column else 1
    label_width = 0.075 * max(len(name(text)) for text in labels)
    panel_width = {1: 4.6, 2: 2.9, 3: 2.9}.get(columns, 2.2)
    width = label_width / min(columns, 4) + panel_width
    marks_in_a_row = len(hues) if dodge else 1
    height = 0.7 + len(labels) * (0.17 + 0.08 * marks_in_a_row)
    shifts = shifts_in_a_row(len(hues)) if dodge else np.zeros(len(hues))
    panels = Panels(table, column, size=(width, height), sharex=sharex)
    for axes, part in panels:
        if zero is not None:
            axes.axvline(zero, color="#888888", linewidth=0.8)
        if dodge and len(hues) > 2:  # or one row's marks would run into the next's
            axes.grid(False, axis="y")
            for row in range(0, len(labels), 2):
                axes.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
        for value, shift in zip(hues, shifts, strict=True):
            rows = part[part[hue] == value] if hue else part
            place = np.array([labels.index(text) for text in rows[label]]) + shift
            errors = whiskers(rows, "estimate") if "low" in rows else None
            if len(rows):
                axes.errorbar(
                    rows["estimate"],
                    place,
                    xerr=errors,
                    linestyle="",
                    elinewidth=1.2,
                    **look(value, hues),
                )
        axes.set_yticks(range(len(labels)), map(name, labels))
        axes.set_ylim(len(labels) - 0.5, -0.5)
        axes.locator_params("x", nbins=5)
    return panels.finish(x)


def shifts_in_a_row(marks: int) -> np.ndarray:
    """How far each of a row's marks lies from its middle, so that none hides another."""
    return np.linspace(-0.5, 0.5, marks + 2)[1:-1]


def _with_reference(table: pd.DataFrame, line: float | None) -> pd.DataFrame:
    """A line such as that of chance belongs in the figure's CSV. One at zero is only an axis."""
    return table.assign(reference_line=line) if line else table


def _filled(table: pd.DataFrame, template: str, column: str) -> tuple[pd.DataFrame, str]:
    if template in table:
        return table, template
    texts = [template.format_map(row) for row in table.map(name).to_dict("records")]
    return table.assign(**{column: texts}), column


@plot
def lines(
    table: pd.DataFrame,
    x: str,
    y: str,
    hue: str | None,
    labels: tuple[str, str] | None = None,
    level: float | None = None,
    **grid: Any,
) -> Drawing:
    """A line for each `hue`, in a band from `low` to `high` if the table has those."""
    if grid.get("column") == "language":
        grid.setdefault("size", (2.7, 2.4))
    else:
        grid.setdefault("size", (3.6, 2.7) if grid else (6, 3))
    panels = Panels(_with_reference(table, level), **grid)
    hues = table[hue] if hue else ()
    for axes, part in panels:
        if level is not None:
            axes.axhline(level, color="#888888", linewidth=0.8, linestyle="--")
        curves = part.groupby(hue, sort=False) if hue else [(None, part)]
        for value, rows in curves:
            appearance = look(value, hues)
            rows = rows.sort_values(x)
            axes.plot(rows[x], rows[y], markevery=max(1, len(rows) // 8), **appearance)
            if "low" in rows:
                axes.fill_between(
                    rows[x],
                    rows["low"],
                    rows["high"],
                    color=appearance["color"],
                    alpha=0.18,
                    linewidth=0,
                )
        if pd.api.types.is_integer_dtype(table[x]):
            axes.locator_params("x", integer=True, nbins=5)
    labels = labels or (name(x).capitalize(), name(y).capitalize())
    return panels.finish(*labels)


@plot
def word_pieces(table: pd.DataFrame) -> Drawing:
    """`table` has model, kind, word and pieces (separated by spaces)."""
    models = list(table["model"].unique())
    words = list(table["word"].unique())
    figure = canvas(1.5 + 2.1 * len(words), 0.4 + 0.36 * len(models))
    axes = figure.subplots()
    for row in table.itertuples():
        color = look(row.kind)["color"]
        before = None
        box = {"boxstyle": "round,pad=0.2", "facecolor": color + "22", "edgecolor": color}
        for piece in row.pieces.split():
            at: Any = {
                "xy": (1, 0.5),
                "xycoords": before,
                "xytext": (6, 0),
                "textcoords": "offset points",
            }
            if before is None:
                at = {"xy": (words.index(row.word), models.index(row.model))}
            before = axes.annotate(
                piece, **at, va="center", bbox=box, family="DejaVu Sans Mono", size=8.5
            )
    axes.set(xlim=(-0.05, len(words)), ylim=(len(models) - 0.5, -0.6))
    axes.set_yticks(range(len(models)), models)
    axes.set_xticks(range(len(words)), words, ha="left", style="italic")
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.grid(False)
    return Drawing(figure, table)


@plot
def heat_maps(
    table: pd.DataFrame, panel: str, x: str, y: str, value: str, key: str, ticks: str | None = None
) -> Drawing:
    """A map for each `panel`. `ticks` names a column that labels the places along x."""
    panels = Panels(
        table,
        panel,
        size=(3.9 if ticks else 2.5, 3.0 if ticks else 2.3),
        sharex=False,
        sharey=False,
    )
    limit = table[value].abs().max()
    signed = table[value].min() < 0
    colors = {"cmap": "RdBu_r", "vmin": -limit} if signed else {"cmap": "Blues", "vmin": 0}
    for axes, part in panels:
        grid = part.pivot(index=y, columns=x, values=value)
        mesh = axes.pcolormesh(grid.columns, grid.index, grid, vmax=limit, **colors)
        axes.invert_yaxis()
        axes.locator_params(integer=True)
        if ticks:
            axes.set_xticks(
                grid.columns,
                part.groupby(x)[ticks].first(),
                rotation=60,
                ha="right",
                rotation_mode="anchor",
            )
    panels.figure.colorbar(mesh, ax=panels.figure.axes, label=key, shrink=0.85)
    return panels.finish("" if ticks else x.capitalize(), y.capitalize())


@plot
def parses(table: pd.DataFrame) -> Drawing:
    """`table` has parse, place (from 1), word, head, relation, and correct."""
    longest = table["place"].max()
    panels = Panels(table, row="parse", size=(longest + 0.5, 1.75))
    for axes, part in panels:
        for row in part.itertuples():
            color = "#333333" if row.correct else LOOKS["multilingual"][0]
            axes.text(row.place, -0.15, row.word, ha="center", va="top")
            axes.text(
                row.place,
                -0.62,
                row.relation,
                ha="center",
                va="top",
                size=8.5,
                color=color,
                weight="normal" if row.correct else "bold",
            )
            if row.head:
                span = abs(row.head - row.place)
                arc = Arc(
                    ((row.head + row.place) / 2, 0.1),
                    span,
                    1.25 * span**0.6,
                    theta2=180,
                    color=color,
                )
                arc.set_linestyle("-" if row.correct else "--")
                axes.add_patch(arc)
                axes.plot(row.place, 0.1, "v", color=color)
        axes.set_xlim(0.4, longest + 0.6)
        axes.set_ylim(-1.1, 0.3 + 0.625 * longest**0.6)
        axes.axis("off")
    return panels.finish()

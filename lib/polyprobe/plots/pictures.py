"""Pictures of single examples: a word's pieces, a word's attention, a sentence's parse."""

from typing import Any

import pandas as pd
from matplotlib.patches import Arc

from polyprobe.plots.style import LOOKS, Drawing, Panels, canvas, look, plot


@plot
def word_pieces(table: pd.DataFrame) -> Drawing:
    """`table` has model, kind, word and pieces (separated by spaces)."""
    models, words = list(table["model"].unique()), list(table["word"].unique())
    figure = canvas(1.5 + 2.1 * len(words), 0.4 + 0.36 * len(models))
    axes = figure.subplots()
    for row in table.itertuples():
        color, before = look(row.kind)["color"], None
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
    limit, signed = table[value].abs().max(), table[value].min() < 0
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
    panels = Panels(table, row="parse", size=(1.0 * table["place"].max() + 0.5, 1.75))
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
        axes.set(
            xlim=(0.4, table["place"].max() + 0.6),
            ylim=(-1.1, 0.3 + 0.625 * table["place"].max() ** 0.6),
        )
        axes.axis("off")
    return panels.finish()

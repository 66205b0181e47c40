"""Two kinds of chart that serve both studies."""

from typing import Any

import numpy as np
import pandas as pd

from polyprobe.plots.style import Drawing, Panels, look, name, plot, whiskers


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
    table, column = _filled(table, column, "panel") if column else (table, None)
    labels = list(table[label].unique())
    hues = list(table[hue].unique()) if hue else [None]
    columns = table[column].nunique() if column else 1
    width = (max(len(name(text)) for text in labels) * 0.075) / min(columns, 4) + (
        4.6 if columns < 2 else 2.9 if columns < 4 else 2.2
    )
    height = 0.7 + len(labels) * (0.17 + 0.08 * (len(hues) if dodge else 1))
    panels = Panels(table, column, size=(width, height), sharex=sharex)
    for axes, part in panels:
        if zero is not None:
            axes.axvline(zero, color="#888888", linewidth=0.8)
        for value, shift in zip(hues, np.linspace(-0.5, 0.5, len(hues) + 2)[1:-1], strict=True):
            rows = part[part[hue] == value] if hue else part
            place = np.array([labels.index(text) for text in rows[label]]) + shift * dodge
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
    size = (2.7, 2.4) if grid.get("column") == "language" else (3.6, 2.7) if grid else (6, 3)
    grid.setdefault("size", size)
    panels = Panels(table, **grid)
    for axes, part in panels:
        if level is not None:
            axes.axhline(level, color="#888888", linewidth=0.8, linestyle="--")
        for value, rows in part.groupby(hue, sort=False) if hue else [(None, part)]:
            appearance = look(value, table[hue] if hue else ())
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
    return panels.finish(*labels or (name(x).capitalize(), name(y).capitalize()))

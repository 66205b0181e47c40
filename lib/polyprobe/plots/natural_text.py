"""The penalty in natural text."""

import pandas as pd

from polyprobe.plots.style import Drawing, canvas, look, name, plot, whiskers


@plot
def natural_text(table: pd.DataFrame) -> Drawing:
    """A row for each language: both models' best R², their gap, and how they cut the target."""
    figure, place = canvas(8.4, 0.8 + 0.45 * len(table)), pd.Series(range(len(table)))
    scores, gaps, cuts = figure.subplots(1, 3, sharey=True)
    for axes, column in {scores: "r2", cuts: "target_tokens"}.items():
        # A little apart, so that equal values both show.
        axes.plot(table[column], place - 0.1, linestyle="", **look("monolingual"))
        axes.plot(table[f"sibling_{column}"], place + 0.1, linestyle="", **look("multilingual"))
    gaps.axvline(0, color="#888888", linewidth=0.8)
    errors = whiskers(table, "estimate")
    gaps.errorbar(table["estimate"], place, xerr=errors, fmt="o", color="#333333", elinewidth=1.2)
    scores.set(
        xlabel="R² of the best layer", xlim=(0, 1.1 * table[["r2", "sibling_r2"]].max(axis=None))
    )
    gaps.set(xlabel="Gap in best R²")
    cuts.set(xlabel=name("target_tokens"), xlim=(0.9, None))
    labels = [f"{name(row.language)}\n{row.words} words" for row in table.itertuples()]
    scores.set_yticks(place, labels)
    scores.set_ylim(len(table) - 0.5, -0.5)
    return Drawing(figure, table)

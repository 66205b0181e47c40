"""Trott & Rivière's figures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator, StrMethodFormatter

from polyprobe.errors import InputError
from polyprobe.names import name
from polyprobe.plots.charts import intervals, lines
from polyprobe.plots.style import (
    ADDED,
    SPARE,
    Drawing,
    Panels,
    canvas,
    find_fonts,
    look,
    plot,
    style,
    whiskers,
)
from polyprobe.stats.claims import mean_with_interval

FAMILIES = {"BERT": "o", "DistilBERT": "s", "ALBERT": "^", "RoBERTa": "D"}


def _once(table: pd.DataFrame) -> pd.DataFrame:
    """Without our rows, if the authors have measured all the same models."""
    if not {"source", "stimuli", "model"} <= set(table):
        return table
    ours = table[table["source"] == "measured"]
    theirs = table[table["source"] == "published"]
    our_models = set(zip(ours["stimuli"], ours["model"], strict=True))
    their_models = set(zip(theirs["stimuli"], theirs["model"], strict=True))
    return theirs if their_models and our_models <= their_models else table


@plot
def best_r2_by_size(table: pd.DataFrame, ceilings: Mapping[str, float]) -> Drawing:
    """`ceilings` has the raters' agreement for each language where it is known, as an R²."""
    shown = _once(table)
    shown = shown.assign(
        millions_of_parameters=10 ** (shown["size"] - 6),
        human_agreement=[ceilings.get(code, np.nan) for code in shown["language"]],
    )
    panels = Panels(shown, "language", "source", size=(4.2, 2.9))
    for axes, part in panels:
        for (kind, family), rows in part.groupby(["kind", "family"]):
            axes.errorbar(
                rows["millions_of_parameters"],
                rows["r2"],
                whiskers(rows, "r2"),
                fmt=FAMILIES.get(family, "P"),
                color=look(kind)["color"],
                elinewidth=0.7,
                markersize=6,
                markeredgecolor="white",
                markeredgewidth=0.5,
            )
        for model, *place in part[["model", "millions_of_parameters", "r2"]].to_numpy():
            # Hidden, unless `mark` picks it as one that a reader has added.
            arrow = {"arrowstyle": "->", "color": ADDED, "shrinkB": 3}
            where: Any = {"xytext": (0, -30), "textcoords": "offset points", "ha": "center"}
            axes.annotate(model, tuple(place), **where, arrowprops=arrow, visible=False)
        ceiling = part["human_agreement"].iloc[0]
        if ceiling > 0:
            axes.axhline(ceiling, color="#888888", linestyle="--", label="human agreement")
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_locator=NullLocator())
        axes.xaxis.set_major_locator(FixedLocator([0.1, 1, 5, 10, 20, 50, 100, 200, 500, 1000]))
    key = panels.figure.axes[0]
    sizes = table["size"].agg(["min", "max"]) + [-0.2, 0.2]
    key.set(ylim=(0, None), xlim=10 ** (sizes - 6))
    for kind in table["kind"].unique():
        key.plot([], [], color=look(kind)["color"], linewidth=4, label=kind)
    for family in table["family"].unique():
        key.plot([], [], FAMILIES.get(family, "P"), color="#555555", label=family)
    return panels.finish("Parameters (millions)", "R² of the best layer")


def by_depth(
    table: pd.DataFrame, measures: Mapping[str, str] | list[str] | str, first: int = 1
) -> Drawing | None:
    """The mean over models, with its standard error, on a common scale of depth.

    One measure gets a row of panels for each source. Several, with their titles, get one each.
    """
    single = isinstance(measures, str)
    listed = [measures] if isinstance(measures, str) else measures
    titles = listed if isinstance(listed, Mapping) else {m: name(m) for m in listed}
    if table.empty:
        return None
    keys = ["source", "stimuli", "language", "kind"]
    depths = np.arange(2 * first, 13) / 12  # from a sixth, the first layer of a small model
    rows = []
    shown = _once(table).query("layer >= @first")
    for (*labels, _), model in shown.groupby([*keys, "model"], sort=False):
        for measure, title in titles.items():
            layers = model.groupby("layer")[measure].mean()
            values = np.interp(depths, layers.index / layers.index.max(), layers, left=np.nan)
            rows += [(*labels, title, *point) for point in zip(depths, values, strict=True)]
    curves = pd.DataFrame(rows, columns=[*keys, "measure", "depth", "value"]).dropna(subset="value")
    groups = curves.groupby([*keys, "measure", "depth"], sort=False, as_index=False)["value"]
    means = groups.agg(value="mean", se="sem", models="size")
    means = means.assign(low=means["value"] - means["se"], high=means["value"] + means["se"])
    return lines(
        means,
        "depth",
        "value",
        "kind",
        ("Depth (layer / number of layers)", name(measures) if single else ""),
        column="language",
        row="source" if single else "measure",
        sharey=single or "row",
        size=(4.0, 2.4),
    )


def plot_layers(measurements: Mapping[str, Any]) -> Figure:
    """Each measurement's R² by depth, in its 95% band. The keys are the legend."""
    named = measurements.items() if isinstance(measurements, Mapping) else ()
    if not named or not all(isinstance(getattr(m, "r2", None), pd.DataFrame) for _, m in named):
        raise InputError('plot_layers takes results of pp.measure by name, as in {"BERT": m}.')
    labels = list(measurements)
    with style():
        figure, axes = pyplot.subplots(figsize=(6, 3.6), layout="constrained")
        pyplot.close(figure)  # or a notebook would show it twice
        for number, (label, measured) in enumerate(named):
            marks = look(label, labels)
            rows = measured.r2
            if len(labels) > len(SPARE):  # as with a model's checkpoints
                marks["color"] = pyplot.get_cmap("viridis")(number / len(labels))
            depth = rows["layer"] / rows["layer"].max()
            axes.plot(depth, rows["r2"], **marks)
            axes.fill_between(
                depth, rows["low"], rows["high"], color=marks["color"], alpha=0.15, lw=0
            )
        axes.set(xlabel="Depth (layer / number of layers)", ylabel="R²", ylim=(0, None))
        axes.legend(axes.lines, map(str, labels))
        find_fonts(figure)
    return figure


@plot
def isotropy_bound(table: pd.DataFrame) -> Any:
    table = _once(table).assign(stimuli=", ".join(table["stimuli"].unique()))
    keys = ["source", "stimuli", "kind", "input_tokens"]
    groups = table.groupby(keys, sort=False, as_index=False)["centered_isotropy"]
    summary = groups.agg(
        median="median", low=lambda v: v.quantile(0.05), high=lambda v: v.quantile(0.95)
    )
    return _under_the_bound(summary.eval("bound = input_tokens / (input_tokens - 1)"))


@plot
def _under_the_bound(summary: pd.DataFrame) -> Drawing:
    panels = Panels(summary, "source", size=(4.2, 3))
    for axes, part in panels:
        n = np.linspace(part["input_tokens"].min() - 0.3, part["input_tokens"].max() + 0.3)
        axes.plot(n, n / (n - 1), color="#333333", linewidth=1, label="the bound, n / (n − 1)")
        for shift, (kind, rows) in enumerate(part.groupby("kind")):
            place = rows["input_tokens"] + 0.14 * shift - 0.14  # leftward, to stay under the bound
            axes.errorbar(
                place, rows["median"], whiskers(rows, "median"), linestyle="", **look(kind)
            )
        axes.locator_params("x", integer=True)
    return panels.finish("Tokens in the sentence, n", "Centered isotropy")


@plot
def ratings(table: pd.DataFrame) -> Any:
    """`table` has language, stimuli, relatedness, and `same` or the `sense` in words."""
    if "sense" not in table:
        senses = table["same"].map({True: "same sense", False: "different senses"})
        table = table.assign(sense=senses.fillna("sense not given"))
    rows = []
    for (language, stimuli), pairs in table.groupby(["language", "stimuli"], sort=False):
        edges = np.histogram_bin_edges(pairs["relatedness"], 16)
        for sense, part in pairs.groupby("sense"):
            counts = np.histogram(part["relatedness"], edges)[0]
            for bar in zip(edges[:-1], edges[1:], counts, strict=True):
                rows.append((language, stimuli, sense, *bar))
    columns = ["language", "stimuli", "sense", "from", "to", "pairs"]
    return _histograms(pd.DataFrame(rows, columns=columns))


@plot
def _histograms(bars: pd.DataFrame) -> Drawing:
    panels = Panels(bars, "language", sharex=False)
    for axes, part in panels:
        for sense, some in part.groupby("sense"):
            color = look(sense, bars["sense"])["color"]
            edges = np.array([*some["from"], some["to"].iloc[-1]])
            axes.stairs(some["pairs"], edges, fill=True, alpha=0.65, color=color, label=sense)
    return panels.finish("Rated relatedness", "Pairs")


def gap_closed(table: pd.DataFrame) -> Drawing | None:
    """Each intervention's change to the gap, as a percentage of the gap without any."""
    share = 100 / table["plain"].abs()
    scaled = table.assign(
        **{column: table[column] * share for column in ("estimate", "low", "high")}
    )
    panel = "{model}, {language}\ngap = {gap}"
    scaled["gap"] = table["plain"].map("{:.2f}".format)
    options = {"sharex": False, "dodge": False}
    return intervals(scaled, "condition", "Change in the gap (%)", "factor", panel, **options)


def effects(*tables: pd.DataFrame) -> Drawing | None:
    """What each condition does to each sibling."""
    rows = pd.concat(tables).query("quantity != 'gap' and model != 'All pairs'")
    panel = "{model}, {sibling}\n{language}"
    return intervals(rows, "condition", "Change in best R²", "quantity", panel)


def tokens_per_word(tokens: pd.DataFrame) -> Drawing | None:
    """The mean over models, with its 95% interval."""
    keys = ["source", "stimuli", "language", "kind"]
    by_model = _once(tokens).groupby([*keys, "model"], sort=False)
    means = by_model[["target_tokens", "cue_tokens"]].mean()
    counts = pd.DataFrame(
        dict(zip(keys, labels, strict=True)) | {"word": word} | mean_with_interval(models[word])
        for word in means
        for labels, models in means.groupby(keys, sort=False)
    ).dropna(subset="estimate")
    return intervals(
        counts, "{word}, {language}", "Mean number of tokens", "kind", "source", zero=1
    )


@plot
def natural_text(table: pd.DataFrame) -> Drawing:
    """A row for each language: both models' best R², their gap, and how they cut the target."""
    figure = canvas(8.4, 0.8 + 0.45 * len(table))
    place = pd.Series(range(len(table)))
    scores, gaps, cuts = figure.subplots(1, 3, sharey=True)
    for axes, column in {scores: "r2", cuts: "target_tokens"}.items():
        # A little apart, so that equal values both show.
        axes.plot(table[column], place - 0.1, linestyle="", **look("monolingual"))
        axes.plot(table[f"sibling_{column}"], place + 0.1, linestyle="", **look("multilingual"))
    gaps.axvline(0, color="#888888", linewidth=0.8)
    errors = whiskers(table, "estimate")
    gaps.errorbar(table["estimate"], place, xerr=errors, fmt="o", color="#333333", elinewidth=1.2)
    highest = table[["r2", "sibling_r2"]].max(axis=None)
    scores.set(xlabel="R² of the best layer", xlim=(0, 1.1 * highest))
    gaps.set(xlabel="Gap in best R²")
    cuts.set(xlabel=name("target_tokens"), xlim=(0.9, None))
    labels = [f"{name(row.language)}\n{row.words} words" for row in table.itertuples()]
    scores.set_yticks(place, labels)
    scores.set_ylim(len(table) - 0.5, -0.5)
    return Drawing(figure, table)

"""The palette, the names, and the grid of panels that every figure is drawn on."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, Concatenate, NamedTuple

import matplotlib
import pandas as pd
import seaborn
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyprobe.files import DATA
from polyprobe.positions.tasks import TASKS

# Okabe & Ito's colours, which colour-blind readers can tell apart. Shapes repeat the message.
LOOKS = {
    "monolingual": ("#0072B2", "o"),
    "multilingual": ("#D55E00", "s"),
    "undeclared": ("#888888", "X"),
    "none": ("#333333", "X"),
    "absolute": ("#E69F00", "o"),
    "relative": ("#009E73", "s"),
    "rotary": ("#CC79A7", "D"),
    "zeroed": ("#56B4E9", "v"),
    "measured": ("#333333", "o"),
    "published": ("#CC79A7", "D"),
    "paper": ("#CC79A7", "D"),
}
SPARE = [
    ("#333333", "o"),
    ("#56B4E9", "s"),
    ("#CC79A7", "D"),
    ("#009E73", "^"),
    ("#E69F00", "v"),
    ("#999999", "P"),
]
SOURCES = {
    "measured": "measured here",
    "published": "authors' measurements",
    "paper": "paper's tables",
}
NAMES = SOURCES | {
    **pd.read_csv(DATA / "languages.csv", index_col="code", keep_default_na=False)["name"],
    "case": "Case marking",
    **{key: task.label for key, task in TASKS.items()},
    "hde": "HDE",
    "roe": "ROE",
    "roe_equal": "ROE, equal samples",
    "so_roe": "SO-ROE",
    "av": "AV",
    "av_weighted": "AV, weighted",
    "eta": "η",
    "eta_weighted": "η, weighted",
    "mattr": "MATTR",
    "fertility": "Fertility",
    "token_order": "Token order",
    "centered_isotropy": "Centered isotropy",
    "mean_cosine_distance": "Mean cosine distance",
    "intra_sentence_similarity": "Intra-sentence similarity",
    "isoscore": "IsoScore",
    "between_sentence_similarity": "Between-sentence similarity",
    "target_tokens": "Tokens in the target",
    "cue_tokens": "Tokens in the cue",
    "r2": "R²",
    "bigram_shift": "Bigram Shift",
    "out_of_place": "A word out of place",
    "cue_attention": "Attention to the cue",
    "step": "updates",
    "loss": "validation loss",
}
FOOTER = 0.22  # inches


class Drawing(NamedTuple):
    figure: Figure
    table: pd.DataFrame  # the numbers that it shows


def name(code: Any) -> str:
    return NAMES.get(code, str(code))


def look(value: Any, among: Iterable[Any] = ()) -> dict[str, Any]:
    """Colour and marker. A value without its own takes them by its place `among` others."""
    color, marker = (
        LOOKS.get(value) or SPARE[[*dict.fromkeys(among), value].index(value) % len(SPARE)]
    )
    return {"color": color, "marker": marker, "label": name(value)}


def style() -> AbstractContextManager[None]:
    settings = seaborn.axes_style("ticks") | {
        "font.family": "DejaVu Sans",
        "font.size": 9.5,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "grid.color": "#eeeeee",
        "legend.frameon": False,
        "lines.markersize": 4.5,
        "pdf.fonttype": 42,  # journals refuse Type 3 fonts
        "text.parse_math": False,  # a $ in a user's label is a dollar sign
    }
    return matplotlib.rc_context(settings)


def plot[**P](
    draw: Callable[Concatenate[pd.DataFrame, P], Drawing],
) -> Callable[Concatenate[pd.DataFrame, P], Drawing | None]:
    """Draw in the house style, with one legend on top. An empty table draws nothing."""

    @wraps(draw)
    def styled(table: pd.DataFrame, /, *args: P.args, **kwargs: P.kwargs) -> Drawing | None:
        if table.empty:
            return None
        with style():
            drawing = draw(table, *args, **kwargs)
            found = (axes.get_legend_handles_labels() for axes in drawing.figure.axes)
            entries = {
                label: h
                for handles, labels in found
                for h, label in zip(handles, labels, strict=True)
            }
            if set(entries) <= set(LOOKS):
                entries = {label: entries[label] for label in LOOKS if label in entries}
            if len(entries) > 1:
                fit = int(drawing.figure.get_figwidth() / (0.6 + 0.075 * max(map(len, entries))))
                drawing.figure.legend(
                    entries.values(), entries, loc="outside upper center", ncols=max(fit, 1)
                )
        return drawing

    return styled


def canvas(width: float, height: float) -> Figure:
    figure = Figure((max(width, 6.4), height + 0.6))
    margin = FOOTER / figure.get_figheight()
    figure.set_layout_engine("constrained", rect=(0, margin, 1, 1 - margin))
    return figure


def sign(figure: Figure, origin: str) -> None:
    figure.text(0.995, 0.008, origin, ha="right", va="bottom", size=7.5, color="#666666")


class Panels:
    """A panel for each value of `column`, in a row for each value of `row`, or wrapped at four."""

    def __init__(
        self,
        table: pd.DataFrame,
        column: str | None = None,
        row: str | None = None,
        size: tuple[float, float] = (3.6, 2.7),
        sharex: Any = True,
        sharey: Any = True,
    ) -> None:
        self.table, self.keys = table, [key for key in (column, row) if key]
        columns = list(table[column].unique()) if column else [None]
        rows = list(table[row].unique()) if row else [None]
        cells = [{column: c, row: r} for r in rows for c in columns]
        across = len(columns) if row else min(len(columns), 4)
        down = -(-len(cells) // across)
        self.figure = canvas(size[0] * across, size[1] * down)
        grid = self.figure.subplots(down, across, sharex=sharex, sharey=sharey, squeeze=False)
        for number in range(len(cells), grid.size):
            grid.flat[number].remove()
            grid.flat[number - across].tick_params(labelbottom=True)
        self.cells = list(zip(grid.flat, cells, strict=False))
        self.varied = [key for key in self.keys if table[key].nunique() > 1 or key == "language"]

    def __iter__(self) -> Iterator[tuple[Axes, pd.DataFrame]]:
        for axes, cell in self.cells:
            axes.set_title(", ".join(name(cell[key]) for key in self.varied))
            part = self.table
            for key in self.keys:
                part = part[part[key] == cell[key]]
            if len(part):
                yield axes, part
            else:
                axes.text(
                    0.5, 0.5, "no data", ha="center", color="#888888", transform=axes.transAxes
                )

    def finish(self, x: str = "", y: str = "") -> Drawing:
        for axes, _ in self.cells:
            place = axes.get_subplotspec()
            axes.set_xlabel(x if place.is_last_row() else axes.get_xlabel())
            axes.set_ylabel(y if y and place.is_first_col() else axes.get_ylabel())
        return Drawing(self.figure, self.table)


def whiskers(table: pd.DataFrame, value: str) -> list[pd.Series]:
    """matplotlib's error bars, from the columns low and high."""
    return [
        (table[value] - table["low"]).clip(lower=0),
        (table["high"] - table[value]).clip(lower=0),
    ]

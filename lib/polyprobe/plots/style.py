"""The palette, and the grid of panels that every figure is drawn on."""

import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from itertools import product
from pathlib import Path
from typing import Any, Concatenate, NamedTuple
from weakref import WeakKeyDictionary

import matplotlib
import numpy as np
import pandas as pd
import seaborn
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from polyprobe.names import OWN_SOURCES, name

# Okabe & Ito's colours, which colour-blind readers can tell apart. Shapes repeat the message.
LOOKS = {
    "monolingual": ("#0072B2", "o"),
    "multilingual": ("#D55E00", "s"),
    "undeclared": ("#888888", "X"),
    "none": ("#333333", "X"),
    "absolute": ("#E69F00", "o"),
    "relative": ("#009E73", "s"),
    "rotary": ("#7B3294", "^"),
    "intact": ("#E69F00", "o"),
    "zeroed": ("#56B4E9", "v"),
    **dict.fromkeys(OWN_SOURCES, ("#333333", "o")),
    "published": ("#CC79A7", "D"),
    "paper": ("#CC79A7", "D"),
    "with case": ("#332288", "o"),  # these two are Paul Tol's
    "with little or no case": ("#999933", "s"),
    "without case": ("#999933", "s"),
}
SPARE = [  # after the first, Paul Tol's, so that none is mistaken for one of the above
    ("#333333", "o"),
    ("#44AA99", "s"),
    ("#882255", "D"),
    ("#6699CC", "^"),
    ("#999999", "v"),
    ("#661100", "P"),
    ("#DDCC77", "X"),
]
ADDED = "#B2182B"  # what a reader has added
FOOTER = 0.22  # inches
FONT = "DejaVu Sans"
TEXT = 9.5  # points, on a screen
SMALL_TEXT = 7  # points, in print
PAGE = 16 / 2.54  # inches: the width of ACL's text
TALLEST = 8.4  # inches, which leaves room for a caption on ACL's page


class Sheet(NamedTuple):
    """The room that a figure has in print, and its type."""

    width: float  # inches
    across: int  # the most panels in a row
    stamped: bool
    font: str = FONT
    font_size: float = SMALL_TEXT  # points

    @property
    def zoom(self) -> float:
        """How much larger than usual the type is, and with it all that must make room for it."""
        return self.font_size / SMALL_TEXT


SHEET: ContextVar[Sheet | None] = ContextVar("sheet", default=None)
PLOTS: dict[str, Callable[..., "Drawing | None"]] = {}  # by name
CALLS: WeakKeyDictionary[Figure, tuple[str, tuple[Any, ...], dict[str, Any]]] = WeakKeyDictionary()


class Drawing(NamedTuple):
    figure: Figure
    table: pd.DataFrame  # the numbers that it shows


def look(value: Any, among: Iterable[Any] = ()) -> dict[str, Any]:
    """Colour and marker. A value without its own takes them by its place `among` others."""
    if value in LOOKS:
        color, marker = LOOKS[value]
    else:
        place = [*dict.fromkeys(among), value].index(value)
        color, marker = SPARE[place % len(SPARE)]
    return {"color": color, "marker": marker, "label": name(value)}


@contextmanager
def style(sheet: Sheet | None = None) -> Iterator[None]:
    """The house style. With a `sheet`, all that is drawn meanwhile is drawn for print."""
    sheet = sheet or SHEET.get()
    settings = seaborn.axes_style("ticks") | {
        "font.family": FONT,
        "font.size": TEXT,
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
    if sheet:
        settings |= dict.fromkeys(["font.size", "axes.titlesize"], sheet.font_size)
        # Ours supplies what the chosen font lacks, such as a minus sign.
        settings["font.family"] = list(dict.fromkeys([sheet.font, FONT]))
        settings |= {"axes.linewidth": 0.5, "grid.linewidth": 0.5, "axes.titlepad": 3}
        settings |= {"legend.columnspacing": 1, "legend.handletextpad": 0.4, "axes.labelpad": 2}
        for axis in "xy":
            ticks = {"size": 2, "width": 0.5, "pad": 2}
            settings |= {f"{axis}tick.major.{key}": value for key, value in ticks.items()}
    before = SHEET.set(sheet)
    try:
        with matplotlib.rc_context(settings):
            yield
    finally:
        SHEET.reset(before)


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
            # A plot may sum its rows up for another. Only that call is kept, for drawing it again
            # for print, since the rows may be other people's data.
            if drawing.figure not in CALLS:
                _add_legend(drawing.figure)
                CALLS[drawing.figure] = draw.__name__, (table, *args), kwargs
        return drawing

    PLOTS[draw.__name__] = styled
    return styled


def _add_legend(figure: Figure) -> None:
    """One for all the panels, in rows of even length."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    if set(entries) <= set(LOOKS):
        entries = {label: entries[label] for label in LOOKS if label in entries}
    if len(entries) < 2:
        return
    room = figure.get_figwidth() * TEXT / matplotlib.rcParams["font.size"]
    widest = 0.6 + 0.075 * max(map(len, entries))
    most_in_a_row = max(int(room / widest), 1)
    rows = math.ceil(len(entries) / most_in_a_row)
    across = math.ceil(len(entries) / rows)
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=across)


def canvas(width: float, height: float) -> Figure:
    size = (max(width, 6.4), height + 0.6)
    footer = FOOTER
    if sheet := SHEET.get():
        # Panels shrink less in height than in width, since their text hardly shrinks at all.
        scale = max(1.2 * sheet.width / width, 0.55 * sheet.zoom)
        scale = min(scale, sheet.font_size / TEXT)
        footer = 0.15 * sheet.zoom if sheet.stamped else 0
        tallest = TALLEST * max(sheet.width / PAGE, 1)  # a poster has more room
        size = (sheet.width, min(height * scale + 0.35 * sheet.zoom + footer, tallest))
    figure = Figure(size)
    margin = footer / figure.get_figheight()
    figure.set_layout_engine("constrained", rect=(0, margin, 1, 1 - margin))
    return figure


def lay_out(figure: Figure, dpi: float) -> None:
    """Once and for all. Each saving would otherwise lay it out twice, and draw it twice."""
    if engine := figure.get_layout_engine():
        figure.set_dpi(dpi)
        engine.execute(figure)
    figure.set_layout_engine(None)


def sign(figure: Figure, origin: str) -> None:
    sheet = SHEET.get()
    size = 5.5 * sheet.zoom if sheet else 7.5
    figure.text(0.995, 0.008, origin, ha="right", va="bottom", size=size, color="#666666")


def name_points(axes: Axes, codes: pd.Series, x: pd.Series, y: pd.Series) -> None:
    """After the layout, put each point's name in the nearest free place, with a line to it."""
    size = getattr(SHEET.get(), "font_size", 7.5)
    em = size * axes.figure.dpi / 72
    points = axes.transData.transform(np.column_stack([x, y]))
    taken = [Bbox([point - 0.4 * em, point + 0.4 * em]) for point in points]
    steps = product([0.6, 2, 4, 6, -0.6, -2, -4, -6], np.arange(-6, 6.5, 0.5))
    offsets = sorted(steps, key=lambda step: math.hypot(*step))
    for code, point, place in zip(codes, points, zip(x, y, strict=True), strict=True):
        extent = em * np.array([0.62 * len(name(code)), 1.1])
        boxes = {
            step: Bbox.from_bounds(
                *(point + em * np.array(step) - extent * [step[0] < 0, 0.5]), *extent
            )
            for step in offsets
        }
        inside = [step for step in offsets if axes.bbox.count_contains(boxes[step].corners()) == 4]
        step = min(inside or offsets, key=lambda step: boxes[step].count_overlaps(taken))
        taken.append(boxes[step])
        line = {"arrowstyle": "-", "color": "#bbbbbb", "shrinkA": 0, "linewidth": 0.5}
        axes.annotate(
            name(code),
            place,
            size * np.array(step),
            textcoords="offset points",
            ha="right" if step[0] < 0 else "left",
            va="center",
            size=size,
            arrowprops=line | {"relpos": (int(step[0] < 0), 0.5)},
        )


def mark(figure: Figure, codes: Iterable[str]) -> list[str]:
    """Set every label that names one of these languages or models in bold red. Give those found."""
    for axes in figure.axes:
        axes.get_yticklabels()  # which fills them in
    found = []
    for code, text in product(codes, figure.findobj(Text)):
        # One part of a label such as "Finnish  0.93", "English: BERT" or "BERT (0.38), mBERT".
        part = rf"(^|[,:] |\n){re.escape(name(code))}($|[,:] |\n|  | \(\d)"
        if text.get_text() == code or re.search(part, text.get_text()):
            is_named_point = getattr(text, "arrow_patch", None) is not None
            text.set(color=ADDED, weight="bold", visible=is_named_point or text.get_visible())
            found.append(code)
    return list(dict.fromkeys(found))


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
        self.table = table
        self.keys = [key for key in (column, row) if key]
        columns = list(table[column].unique()) if column else [None]
        rows = list(table[row].unique()) if row else [None]
        cells = [{column: c, row: r} for r in rows for c in columns]
        whole = len(columns) if row else min(len(columns), 4)  # panels in an unbroken row
        sheet = SHEET.get()
        across = min(whole, sheet.across) if sheet else whole
        down = math.ceil(len(cells) / across)
        self.figure = canvas(size[0] * across, size[1] * down)
        shares: dict[str, Any] = {"sharex": sharex, "sharey": sharey}
        # Where print breaks a row in two, matplotlib's rows and columns are no longer ours.
        broken = {k: how for k, how in shares.items() if across < whole and how in ("row", "col")}
        shares |= dict.fromkeys(broken, False)
        grid = self.figure.subplots(down, across, **shares, squeeze=False)
        for (share, how), number in product(broken.items(), range(len(cells))):
            first = number - number % whole if how == "row" else number % whole
            if first != number:
                getattr(grid.flat[number], share)(grid.flat[first])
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
            axes.set_xlabel(x if x and place.is_last_row() else axes.get_xlabel())
            axes.set_ylabel(y if y and place.is_first_col() else axes.get_ylabel())
        return Drawing(self.figure, self.table)


def whiskers(table: pd.DataFrame, value: str) -> list[pd.Series]:
    """matplotlib's error bars, from the columns low and high."""
    return [
        (table[value] - table["low"]).clip(lower=0),
        (table["high"] - table[value]).clip(lower=0),
    ]


def find_fonts(figure: Figure) -> str:
    """Give each text fonts for all its characters. Return those that no font here has."""
    lacking = ""
    for text in figure.findobj(Text):
        fonts = {c: _font_with(c) for c in text.get_text() if not c.isascii() and c.isprintable()}
        lacking += "".join(character for character, font in fonts.items() if not font)
        families = [*text.get_fontfamily(), *filter(None, fonts.values())]
        text.set_fontfamily(list(dict.fromkeys(families)))
    return " ".join(dict.fromkeys(lacking))


@cache
def _font_with(character: str) -> str | None:
    known: list[str] = [font_manager.findfont(FONT)]
    known += sorted(map(str, Path(sys.prefix, "fonts").glob("NotoSans*.ttf")))  # conda's
    known += [f.fname for f in font_manager.fontManager.ttflist if f.style == "normal"]
    for path in known:
        font = font_manager.get_font(path)
        if font.get_char_index(ord(character)) and font.scalable and "Last" not in font.family_name:
            font_manager.fontManager.addfont(path)
            return font.family_name
    return None

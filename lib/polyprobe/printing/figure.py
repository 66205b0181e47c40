"""Draw a figure at the width that it is printed in, in type that can be read there."""

import json
import re
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise
from typing import IO, Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis, Tick
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from polyprobe.errors import InputError
from polyprobe.plots.style import (
    CALLS,
    FONT,
    PAGE,
    PLOTS,
    SMALL_TEXT,
    Sheet,
    find_fonts,
    mark,
    sign,
    style,
)

WIDTHS = {"column": 7.7 / 2.54, "page": PAGE}  # inches
PER_INCH = {"cm": 2.54, "mm": 25.4, "in": 1, "pt": 72.27}  # TeX's point, as in \the\columnwidth
WIDE = 10 / 2.54  # inches: more than a column of any page that has two
NARROWEST = 0.75  # inches: a panel any narrower shows nothing
FORMAT = 1
# The few symbols of our tables that pdfLaTeX lacks.
TYPESET = {"η": r"\eta", "ρ": r"\rho", "Δ": r"\Delta", "−": "-", "²": "^2", "±": r"\pm"}
ESCAPES = {sign: f"\\{sign}" for sign in "&%$#_{}"}
ESCAPES |= {sign: f"\\symbol{{{ord(sign)}}}" for sign in "~^"}
ESCAPES |= {sign: f"${tex}$" for sign, tex in TYPESET.items()}
ESCAPES |= {"\\": r"\textbackslash{}", "<": "$<$", ">": "$>$", "|": "$|$"}


class Width(NamedTuple):
    name: str  # of its folder under print/
    inches: float


def read_width(typed: str) -> Width:
    """`column`, `page`, or a length such as `12cm` or `3.3in`. A bare number is in centimetres."""
    text = typed.strip().lower()
    if text in WIDTHS:
        return Width(text, WIDTHS[text])
    length = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(cm|mm|in|pt)?", text)
    if not length:
        raise InputError(
            f"Unknown width {typed!r}. Give column, page, or a length such as 12cm, 85mm, 3.3in "
            "or 240pt."
        )
    number = float(length[1])
    unit = length[2] or "cm"
    inches = number / PER_INCH[unit]
    centimetres = inches * PER_INCH["cm"]
    if not 2 <= round(centimetres, 6) <= 150:
        raise InputError(f"The width {typed} is {centimetres:.3g} cm. Give one from 2 to 150 cm.")
    return Width(f"{number:.10g}{unit}", inches)


def print_figure(
    recipe: str,
    inches: float,
    stamped: bool,
    page: IO[bytes],
    font: str = FONT,
    font_size: float = SMALL_TEXT,
) -> tuple[str, list[str]]:
    """Save it as PDF, with as many panels in a row as fit. Give its stamp, and what is amiss."""
    tried = []
    most_across = 4 if inches * SMALL_TEXT / font_size > WIDE else 2
    with warnings.catch_warnings():  # what these say is among the flaws
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently|constrained_layout")
        for across in range(most_across, 0, -1):
            sheet = Sheet(inches, across, stamped, font, font_size)
            with style(sheet):
                figure, origin = follow(recipe)
                _resize(figure, sheet)
                if stamped:
                    sign(figure, origin)
                lacking = find_fonts(figure)
                _fit(figure)
                amiss = flaws(figure)
            tried.append((amiss, figure))
            if not amiss:
                break
        amiss, figure = min(tried, key=lambda attempt: len(attempt[0]))
        with style(sheet):
            figure.savefig(page, format="pdf", metadata={"CreationDate": None})
    if lacking:
        amiss.append(f"no font here has {lacking}")
    return origin, amiss


def _resize(figure: Figure, sheet: Sheet) -> None:
    """A plot has sized its text and its marks for a screen."""
    for text in figure.findobj(Text):
        text.set_fontsize(sheet.font_size)
    for line in figure.findobj(Line2D):
        line.set_markersize(0.75 * sheet.zoom * line.get_markersize())
        line.set_linewidth(0.7 * sheet.zoom * line.get_linewidth())


def _fit(figure: Figure) -> None:
    """Break labels that outgrow their panels."""
    FigureCanvasAgg(figure)
    figure.draw_without_rendering()
    for axes in figure.axes:
        _thin_ticks(axes)
        for label, side in [(axes.title, 0), (axes.xaxis.label, 0), (axes.yaxis.label, 1)]:
            length = label.get_window_extent().size[side] or 1
            _wrap(label, 1.1 * axes.bbox.size[side] / length)
    for text in figure.texts:
        length = text.get_window_extent().width or 1
        _wrap(text, 0.98 * figure.bbox.width / length)
    figure.draw_without_rendering()


def _thin_ticks(axes: Axes) -> None:
    """Where the numbers along x touch, keep every other one. Words must all stay."""
    ticks = [tick for tick in _ticks(axes.xaxis) if tick.label1.get_visible()]
    boxes = [tick.label1.get_window_extent().padded(axes.figure.dpi / 72) for tick in ticks]
    numbers = not any(c.isalpha() for tick in ticks for c in tick.label1.get_text())
    if numbers and any(one.overlaps(other) for one, other in pairwise(boxes)):
        axes.set_xticks([tick.get_loc() for tick in ticks[::2]])


def _wrap(text: Text, share: float) -> None:
    lines = text.get_text().splitlines()
    if lines and share < 1:
        room = max(int(share * max(map(len, lines))), 8)
        text.set_text("\n".join(textwrap.fill(n, room, break_long_words=False) for n in lines))


def flaws(figure: Figure) -> list[str]:
    """Text that is cut off or runs into other text, and panels that are too narrow."""
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.texts)]
    texts += [text for axes in figure.axes for text in _labels(axes)]
    # A text's box has some air around its letters, which may overlap.
    boxes = [
        (text.get_text(), Text.get_window_extent(text).padded(-figure.dpi / 72))
        for text in texts
        if text.get_visible() and text.get_text() and text.get_rotation() % 90 == 0
    ]
    problems = [
        f"{words!r} is cut off"
        for words, box in boxes
        if not all(figure.bbox.contains(*corner) for corner in (box.min, box.max))
    ]
    problems += [
        f"{first!r} runs into {second!r}"
        for (first, one), (second, other) in combinations(boxes, 2)
        if one.overlaps(other)
    ]
    panels = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
    narrow = [axes for axes in panels if axes.bbox.width < NARROWEST * figure.dpi]
    return problems + ["a panel is too small" for _ in narrow]


def _labels(axes: Axes) -> list[Text]:
    texts = [axes.title, *axes.texts]
    if not axes.axison:
        return texts
    for axis in (axes.xaxis, axes.yaxis):
        texts += [axis.label, *(tick.label1 for tick in _ticks(axis))]
    return texts


def _ticks(axis: Axis) -> list[Tick]:
    low, high = sorted(axis.get_view_interval())
    return [tick for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]


def recipe(figure: Figure, origin: str, marked: Sequence[str] = ()) -> str | None:
    """None for a figure that a reader drew by other means."""
    try:
        plot, args, kwargs = CALLS[figure]
        call = {"format": FORMAT, "origin": origin, "plot": plot, "args": args, "kwargs": kwargs}
        return json.dumps(call | {"marked": marked}, default=_plain, ensure_ascii=False)
    except (KeyError, TypeError):
        return None


def follow(text: str) -> tuple[Figure, str]:
    """The figure, and the stamp that names its profile."""
    call = json.loads(text, object_hook=_restored)
    drawing: Any = PLOTS[call["plot"]](*call["args"], **call["kwargs"])
    mark(drawing.figure, call.get("marked", ()))
    return drawing.figure, call["origin"]


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        orders = {c: value[c].cat.categories for c in value.select_dtypes("category")}
        return {"frame": value.to_dict("tight"), "orders": orders}
    if isinstance(value, pd.Series | Mapping):
        return dict(value.items())
    return value.tolist() if hasattr(value, "tolist") else list(value)


def _restored(value: dict[str, Any]) -> Any:
    if set(value) != {"frame", "orders"}:
        return value
    kinds = {column: pd.CategoricalDtype(order) for column, order in value["orders"].items()}
    return pd.DataFrame.from_dict(value["frame"], "tight").astype(kinds)


def escaped(text: str) -> str:
    """For LaTeX."""
    return " ".join(text.split()).translate(str.maketrans(ESCAPES))


def as_float(file: str, caption: str, inches: float) -> str:
    kind = "figure*" if inches > WIDE else "figure"
    return (
        f"\\begin{{{kind}}}[t]\n  \\centering\n  \\includegraphics{{{file}}}\n"
        f"  \\caption{{{escaped(caption)}}}\n\\end{{{kind}}}\n"
    )

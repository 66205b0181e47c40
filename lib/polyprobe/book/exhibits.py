"""A notebook's figures and tables, as the files that are saved of them."""

import io
import warnings
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

from polyprobe.errors import InputError
from polyprobe.names import OWN_SOURCES, SOURCES, name
from polyprobe.plots.printing import TYPESET
from polyprobe.plots.style import CALLS, find_fonts, lay_out, sign, style

DPI = 130


class Picture(NamedTuple):
    png: bytes
    pdf: bytes
    lacking: str  # the characters that no font here has


def figure_of(drawn: Any) -> Figure:
    """A matplotlib Figure, or that of some axes, of a grid of seaborn's, or of our own drawing."""
    figure = drawn if isinstance(drawn, Figure) else getattr(drawn, "figure", None)
    if not isinstance(figure, Figure):
        raise InputError(f"Cannot save a {type(drawn).__name__}. Give a matplotlib Figure.")
    return figure


def render(figure: Figure, origin: str) -> Picture:
    """With its `origin` at its foot."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the caller says which
        return _render_ours(figure, origin) if figure in CALLS else _render_any(figure, origin)


def _render_ours(figure: Figure, origin: str) -> Picture:
    with style():
        sign(figure, origin)
        lacking = find_fonts(figure)
        lay_out(figure, DPI)
        return Picture(*_files(figure), lacking)


def _render_any(figure: Figure, origin: str) -> Picture:
    """It has no room for a stamp, so that goes below it, and only into the files."""
    pyplot.close(figure)  # or a notebook would show it twice
    find_fonts(figure)
    figure.draw_without_rendering()
    box = figure.get_tightbbox()
    right = box.x1 / figure.get_figwidth()
    below = (box.y0 - 0.05) / figure.get_figheight()
    stamp = figure.text(right, below, origin, ha="right", va="top", size=7.5, color="#666666")
    stamp.set_parse_math(False)
    lacking = find_fonts(figure)
    try:
        with matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
            return Picture(*_files(figure, bbox_inches="tight"), lacking)
    finally:
        stamp.remove()


def _files(figure: Figure, **options: Any) -> tuple[bytes, bytes]:
    png = io.BytesIO()
    pdf = io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI, **options)
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None}, **options)
    return png.getvalue(), pdf.getvalue()


def origin_of(table: pd.DataFrame, source: str, profile: str) -> str:
    """The profile, whose numbers these are, and the stimuli."""
    sources = [s for s in table.get("source", [source]) if s in SOURCES] or [source]
    if source in OWN_SOURCES:  # our tables say `measured`, whether the job was stored or computed
        sources = [source if s == "measured" else s for s in sources]
    stimuli = dict.fromkeys(s for s in table.get("stimuli", ()) if isinstance(s, str))
    stimuli = stimuli if len(stimuli) <= 8 else {}  # a user's column of sentences, and no data sets
    return "; ".join(
        [f"profile {profile}", *dict.fromkeys(SOURCES.get(s, s) for s in sources), *stimuli]
    )


def as_latex(frame: pd.DataFrame, label: str, caption: str) -> str:
    styled = frame.style.hide().set_uuid(label).format(precision=3, na_rep="--", escape="latex")
    latex = styled.format_index(escape="latex", axis=1).to_latex(hrules=True)
    latex = latex.translate({ord(symbol): f"${tex}$" for symbol, tex in TYPESET.items()})
    return f"% {' '.join(caption.split())}\n{latex}"


def as_html(frame: pd.DataFrame) -> str:
    plain = ["tex2jax_ignore", "mathjax_ignore"]  # a $ in a cell is a dollar sign
    if "stimuli" in frame and frame["stimuli"].nunique() == 1 < len(frame):
        frame = frame.drop(columns="stimuli")  # the caption names them
    with pd.option_context("display.max_colwidth", None):
        return frame.to_html(index=False, float_format=_number, na_rep="–", border=0, classes=plain)


def _number(value: float) -> str:
    """Three decimals, or one figure where those would show a zero that is none."""
    is_small = 1e-9 < abs(value) < 0.0005  # below that, it is an error of rounding
    shown = np.format_float_positional(value, 1, fractional=False) if is_small else f"{value:z.3f}"
    return shown.replace("-", "−")


def in_words(wide: pd.DataFrame) -> pd.DataFrame:
    """A pivoted table, with names in place of codes."""
    flat = (
        wide.rename(columns=name).rename_axis(columns=[None] * wide.columns.nlevels).reset_index()
    )
    return flat.assign(**{c: flat[c].map(name) for c in ("language", "measure") if c in flat})

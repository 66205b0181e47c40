"""A notebook's figures and tables, as the files that are saved of them."""

import io
import warnings
from typing import Any, NamedTuple

import matplotlib
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure
from pandas.api import types

from polyprobe.errors import InputError
from polyprobe.names import LANGUAGES, OWN_SOURCES, SOURCES, name
from polyprobe.plots.style import CALLS, find_fonts, lay_out, sign, style
from polyprobe.printing.figure import escaped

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


def as_latex(frame: pd.DataFrame, caption: str) -> str:
    def cell(value: Any) -> str:
        if pd.isna(value) is True:
            return "--"
        text = escaped(_number(value) if isinstance(value, float) else str(value))
        return "{}" + text if text.startswith(("*", "[")) else text  # or \\ would take the sign

    header, *rows = (
        " & ".join(map(cell, row)) + r" \\"
        for row in [frame.columns, *frame.astype(object).to_numpy()]
    )
    sides = "".join("r" if types.is_numeric_dtype(kind) else "l" for kind in frame.dtypes)
    lines = [
        f"% {' '.join(caption.split())}",
        rf"\begin{{tabular}}{{{sides}}}",
        r"\toprule",
        header,
    ]
    return "\n".join([*lines, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def as_html(frame: pd.DataFrame) -> str:
    plain = ["tex2jax_ignore", "mathjax_ignore"]  # a $ in a cell is a dollar sign
    if "stimuli" in frame and frame["stimuli"].nunique() == 1 < len(frame):
        frame = frame.drop(columns="stimuli")  # the caption names them
    with pd.option_context("display.max_colwidth", None):
        return frame.to_html(index=False, float_format=_number, na_rep="–", border=0, classes=plain)


def _number(value: float) -> str:
    """Three decimals, or two figures and an exponent where those would show a zero that is none."""
    return f"{value:{'.1e' if 0 < abs(value) < 0.0005 else 'z.3f'}}".replace("-", "−")


def in_words(wide: pd.DataFrame) -> pd.DataFrame:
    """One of our pivoted tables, with names in place of our codes. `it` may also be a pronoun."""
    are_languages = wide.columns.names == ["language"]
    named = wide.rename(columns=lambda c: c if c in LANGUAGES and not are_languages else name(c))
    flat = named.rename_axis(columns=[None] * wide.columns.nlevels).reset_index()
    return flat.assign(**{c: flat[c].map(name) for c in ("language", "measure") if c in flat})

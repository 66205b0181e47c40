"""Prose with computed numbers in it, which must stay true for one language as for forty."""

import html
import re
from collections.abc import Iterable
from urllib.parse import quote

import pandas as pd
from IPython.display import Markdown, display

from polyprobe.names import name


def say(text: str, title: str = "", claim: str = "") -> None:
    """It is shown as typed, since it may hold a user's names.

    On the site, it leads back to the headline `claim` of that id.
    """
    heading = f"**{as_text(title)}** " if title else ""
    links = {"links": [["Back to the claims", f"report.html#{quote(claim)}"]]} if claim else {}
    with_minus_signs = re.sub(r"(?<=[ (\[])-(?=\d)", "−", text)
    display(Markdown(heading + as_text(with_minus_signs)), metadata=links)


def as_text(text: str) -> str:
    """For Markdown."""
    # Either of these two could open a formula, even behind a backslash.
    plain = {"$": "<span>&#36;</span>", "\\": "&#92;"}
    escaped = html.escape(" ".join(text.split()), quote=False)
    return re.sub(r"[\\$`*_\[\]#|~]", lambda sign: plain.get(sign[0], f"\\{sign[0]}"), escaped)


def counted(number: float, noun: str, plural: str = "") -> str:
    """As in "1 language" and "7 languages", with the number rounded."""
    shown = f"{number:z,.0f}".replace("-", "−")
    return f"{shown} {noun}" if shown.lstrip("−") == "1" else f"{shown} {plural or noun + 's'}"


def listed(names: Iterable[str]) -> str:
    """As in "Basque, Hebrew and Tamil"."""
    *others, last = list(names) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def ranging(values: pd.Series, digits: str) -> str:
    """As in "0.2 to 0.9", or one number if the least and the most read alike."""
    ends = dict.fromkeys(f"{end:z{digits}}" for end in (values.min(), values.max()))
    return " to ".join(ends).replace("-", "−")


def by_language(values: pd.Series, digits: str, unit: str) -> str:
    """The mean and both extremes of a value for each language, or the value of the only one."""

    def shown(value: float) -> str:
        return f"{value:z{digits}}".replace("-", "−")

    if len(values) == 1:
        return f"{shown(values.iloc[0])} {unit} in {name(values.index[0])}"
    if shown(values.min()) == shown(values.max()):
        return f"{shown(values.mean())} {unit} in each language"
    return (
        f"{shown(values.mean())} {unit} on average, from {shown(values.min())} in "
        f"{name(values.idxmin())} to {shown(values.max())} in {name(values.idxmax())}"
    )

"""Sentences with a run's numbers and a user's names in them."""

import html
import re
from collections.abc import Iterable
from urllib.parse import quote

from IPython.display import Markdown, display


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

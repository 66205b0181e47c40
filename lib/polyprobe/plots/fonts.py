"""Fonts for the scripts that the house font lacks."""

import sys
from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text


def find_fonts(figure: Figure) -> str:
    """Give each text fonts for all its characters. Return those that no font here has."""
    lacking = ""
    for text in figure.findobj(Text):
        fonts = {c: _font_with(c) for c in text.get_text() if not c.isascii() and c.isprintable()}
        lacking += "".join(character for character, font in fonts.items() if not font)
        text.set_fontfamily(
            [*dict.fromkeys([*text.get_fontfamily(), *filter(None, fonts.values())])]
        )
    return " ".join(dict.fromkeys(lacking))


@cache
def _font_with(character: str) -> str | None:
    known: list[str] = [font_manager.findfont("DejaVu Sans")]
    known += sorted(map(str, Path(sys.prefix, "fonts").glob("NotoSans*.ttf")))  # conda's
    known += [f.fname for f in font_manager.fontManager.ttflist if f.style == "normal"]
    for path in known:
        font = font_manager.get_font(path)
        if font.get_char_index(ord(character)) and font.scalable and "Last" not in font.family_name:
            font_manager.fontManager.addfont(path)
            return font.family_name
    return None

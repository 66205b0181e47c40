"""The font that a user asks for, as a family that matplotlib can find."""

import difflib
import os
import sys
from contextlib import suppress
from pathlib import Path

from matplotlib import font_manager

from polyprobe.errors import InputError
from polyprobe.io.files import sha256

FILES = (".ttf", ".otf", ".ttc")
BUNDLED = ("DejaVu Sans", "DejaVu Serif", "STIXGeneral")  # matplotlib brings these along


def choose_font(typed: str) -> str:
    """`typed` is an installed family, in any letter case, or a font file."""
    file = Path(os.path.expanduser(typed))
    if file.is_file() or file.suffix.lower() in FILES:
        return _family_of(file)
    wanted = typed.strip().lower()
    if wanted not in _families():
        _add_installed_fonts()
    families = _families()
    if wanted in families:
        return families[wanted]
    close = [families[name] for name in difflib.get_close_matches(wanted, families)]
    some = ", ".join(dict.fromkeys([*close, *BUNDLED]))
    raise InputError(
        f"No font called {typed!r} is installed. Name one such as {some}, or give a .ttf file."
    )


def has_postscript_outlines(family: str) -> bool:
    """As most .otf files have. matplotlib embeds them under the label of TrueType."""
    file = font_manager.findfont(font_manager.FontProperties(family=[family]))
    with open(file, "rb") as opened:
        return opened.read(4) == b"OTTO"


def _families() -> dict[str, str]:
    """A family of which only the italics are installed would slant the whole figure."""
    upright = [font for font in font_manager.fontManager.ttflist if font.style == "normal"]
    return {font.name.lower(): font.name for font in upright}


def _add_installed_fonts() -> None:
    """matplotlib's list is a cache, which lacks conda's fonts and any installed since."""
    known = {font.fname for font in font_manager.fontManager.ttflist}
    files = font_manager.findSystemFonts()
    files += font_manager.findSystemFonts([str(Path(sys.prefix, "fonts"))])
    for file in sorted(set(files) - known):
        with suppress(OSError, RuntimeError):  # damaged, or made of bitmaps
            font_manager.fontManager.addfont(file)


def _family_of(file: Path) -> str:
    """A name for this very file. Its own family's name could lead to another weight or release."""
    if not file.is_file():
        raise InputError(f"{file}: no such font file. Check the path.")
    try:
        font = font_manager.get_font(str(file))
        is_usable = font.scalable and font.get_sfnt_table("head") is not None
    except (OSError, RuntimeError):
        is_usable = False
    if not is_usable:
        raise InputError(f"{file} is no font that a PDF can embed. Give a .ttf or an .otf file.")
    family = f"file {sha256(file)[:16]}"
    entry = font_manager.FontEntry(fname=str(file.resolve()), name=family, size="scalable")
    font_manager.fontManager.ttflist.append(entry)
    return family

"""A site is made to be passed on, so it shows no path of the machine that made it."""

import html
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from polyprobe.io.files import ABSOLUTE, ROOT

SLASH = r"(?:/|\\+)"  # JSON and Python double a backslash
BEFORE = r"(?<![\w/\\.…])"


def without_paths(page: str, folders: Iterable[object], inputs: Iterable[object]) -> str:
    """Make paths into the run's `folders` relative, and cut any other down to its last name.

    A path is known by how it starts. The folders of `inputs` are named since they may hold spaces.
    """
    places = {str(place) for place in (Path.home(), Path.cwd(), ROOT, sys.prefix)}
    places |= {re.sub(r"[/\\][^/\\]*$", "", str(path)) for path in inputs}
    places |= {PureWindowsPath(place).drive for place in places}
    places |= {f"/{top}" for top in [*os.listdir("/"), "home", "Users"]}
    in_the_run = re.compile(rf"{BEFORE}({_any_of(folders)})({SLASH}|(?![\w-]|\.\w))")
    other = re.compile(rf"{BEFORE}({_any_of(places)})({SLASH}[^\s/\\\"'<>,;:()]+)+")

    def shorten(match: re.Match[str]) -> str:
        text = html.unescape(match[0])
        short = in_the_run.sub(lambda path: "" if path[2] else "the run's folder", text)
        short = other.sub(lambda path: "…" + path[2] * (Path(path[0]) != Path.home()), short)
        return match[0] if short == text else html.escape(short)

    return re.sub(r'(?<=>)[^</\\]*[/\\][^<]*|(?<= alt=")[^"]+', shorten, page)


def _any_of(paths: Iterable[object]) -> str:
    absolute = sorted(filter(ABSOLUTE.match, map(str, paths)), key=len, reverse=True)
    parts = (re.split(r"[/\\]+", path) for path in absolute)
    return "|".join(SLASH.join(map(re.escape, each)) for each in parts) or "(?!)"

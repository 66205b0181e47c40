"""Keep the machine out of the pages: its paths, progress bars and tracebacks."""

import html
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import new_output

from polyprobe.files import ROOT

PAPERMILLS = {"injected-parameters", "papermill-error-cell-tag"}
WIDGET = "application/vnd.jupyter.widget-view+json"
BAR = re.compile(r"^.*\[\d[\d:]+(<[\d:?]+)?, .*(/s|s/\w+).*\].*\n?", re.MULTILINE)  # tqdm's
WARNING = re.compile(r"^.+?:\d+: \w*Warning: (.+)", re.MULTILINE)


def clean(notebook: NotebookNode) -> None:
    """Leave only what a reader needs. The .ipynb beside the page has the rest."""
    notebook.cells = [c for c in notebook.cells if not PAPERMILLS & {*c.metadata.get("tags", ())}]
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [kept for output in cell.outputs if (kept := _essence(output))]


def _essence(output: NotebookNode) -> NotebookNode | None:
    if output.output_type == "error":
        stream, text = "stderr", f"{output.ename}: {output.evalue}"
    elif output.output_type != "stream":
        return None if WIDGET in output.data else output
    elif (stream := output.name) == "stderr":
        text = "\n".join(f"Take care: {words}" for words in WARNING.findall(output.text))
    else:
        text = BAR.sub("", output.text)
    return new_output("stream", name=stream, text=text) if text.strip() else None


def without_paths(page: str, folders: Iterable[object], inputs: Iterable[object]) -> str:
    """Make paths into the run's `folders` relative, and cut any other down to its last name.

    A path is known by how it starts. The folders of `inputs` are named since they may hold spaces.
    """
    places = {Path.home(), Path.cwd(), ROOT, sys.prefix, *(Path(str(i)).parent for i in inputs)}
    places |= {f"/{top}" for top in [*os.listdir("/"), "home", "Users"]}
    own = re.compile(rf"(?<![\w/.])({_any_of(folders)})(/|(?![\w-]|\.\w))")
    other = re.compile(rf"(?<![\w/.…])({_any_of(places)})(/[^\s/\"'<>,;:()]+)+")

    def shorten(found: re.Match[str]) -> str:
        text = html.unescape(found[0])
        short = own.sub(lambda path: "" if path[2] else "the run's folder", text)
        short = other.sub(lambda path: "…" + path[2] * (Path(path[0]) != Path.home()), short)
        return found[0] if short == text else html.escape(short)

    return re.sub(r'(?<=>)[^</]*/[^<]*|(?<= alt=")[^"]+', shorten, page)


def _any_of(paths: Iterable[object]) -> str:
    absolute = [text for text in map(str, paths) if text.startswith("/") and text != "/"]
    return "|".join(map(re.escape, sorted(absolute, key=len, reverse=True))) or "(?!)"

"""`polyprobe copy` gives the notebooks to work on, for a reader or for a class."""

import re
import shutil
from pathlib import Path

import jupytext
import nbformat
from nbformat import NotebookNode

from polyprobe.errors import InputError
from polyprobe.io.files import NOTEBOOKS, ROOT

ANSWER = re.compile(r"\n*<details><summary>Answer</summary>.*?</details>", re.DOTALL)
ON_ANSWERS = "The answers are for the demo"


def copy_notebooks(folder: Path, for_students: bool) -> None:
    """The manual goes with them, since they link to it. No file is replaced."""
    notebooks = {folder / f"{source.stem}.ipynb": source for source in NOTEBOOKS.glob("0*.py")}
    pages = {folder / "docs" / page.name: page for page in (ROOT / "docs").glob("*.md")}
    if taken := sorted(path for path in notebooks | pages if path.exists()):
        raise InputError(f"{taken[0]} exists, and may hold your work. Name a new folder.")
    (folder / "docs").mkdir(parents=True, exist_ok=True)
    for copy, page in pages.items():
        shutil.copyfile(page, copy)
    for copy, source in notebooks.items():
        nbformat.write(_notebook(source, for_students), copy)


def _notebook(source: Path, for_students: bool) -> NotebookNode:
    executed = source.with_suffix(".ipynb")  # which only a checkout has
    notebook = jupytext.read(executed if executed.is_file() and not for_students else source)
    notebook.metadata.pop("jupytext", None)  # or JupyterLab would look for its other half
    for cell in notebook.cells:
        if cell.cell_type != "markdown":
            continue
        cell.source = cell.source.replace("](../docs/", "](docs/")
        if for_students:
            cell.source = ANSWER.sub("", cell.source).replace(ON_ANSWERS, "They are for the demo")
    return notebook

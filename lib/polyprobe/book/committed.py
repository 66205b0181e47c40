"""The committed book: the outputs of the profile `findings`, which come with the package.

Its notebooks are the .ipynb files in notebooks/. figures/ has all else, with records as in a run.
"""

from functools import cache
from pathlib import Path

import nbformat

from polyprobe.book import earlier, records
from polyprobe.book.contents import CHAPTERS
from polyprobe.book.pages import Page, render
from polyprobe.experiments.ownership import BOOK
from polyprobe.io.files import BOOK_FILES


@cache
def book_pages() -> list[Page]:
    """Its notebooks as pages, with the links that they have in any run's site."""
    by_number = {each["notebook"]: each for each in records.notebook_records(BOOK_FILES).values()}
    pages = []
    for part in CHAPTERS.values():
        notebook = nbformat.read(part.source.with_suffix(".ipynb"), 4)
        for cell in notebook.cells:
            for output in cell.get("outputs", ()):
                for link in output.get("metadata", {}).get("links", ()):
                    link[1] = link[1].replace("figures/", f"{BOOK}/").replace("#", "#book-")
        path = Path(BOOK, f"{part.stem}.html")
        pages.append(Page(part, "", path, notebook, by_number.get(part.number, {})))
    render(pages)
    return pages


def copy_book(folder: Path) -> None:
    """Put its tables, figures and methods into a run's site, so that the site can be passed on."""
    for file in BOOK_FILES.glob("*.*"):
        if file.suffix != ".png":  # the pages hold the pictures
            earlier.save(folder, folder / BOOK / file.name, file.read_bytes())

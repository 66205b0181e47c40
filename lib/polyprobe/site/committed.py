"""The committed book: the outputs of the profile `findings`, which come with the package.

figures/ has them, with records as in a run. Its pages are rendered beforehand, by
scripts/refresh_book.py, since JupyterLab saves a reader's own outputs into notebooks/.
"""

from pathlib import Path

from nbformat.v4 import new_notebook

from polyprobe.book import earlier, records
from polyprobe.book.contents import CHAPTERS
from polyprobe.experiments.ownership import BOOK
from polyprobe.experiments.steps import Row
from polyprobe.io.files import BOOK_FILES
from polyprobe.site.pages import Page
from polyprobe.site.prose import Heading


def book_records() -> list[Row]:
    return list(records.read_records(BOOK_FILES).values())


def book_answers() -> Row:
    """Each study's question and its answer, from the end of notebook 09."""
    return records.merged(book_records(), "answers")


def book_pages() -> list[Page]:
    pages = []
    for record in book_records():
        part = CHAPTERS[record["notebook"]]
        page = Page(part, "", Path(BOOK, f"{part.stem}.html"), new_notebook(), record)
        page.body = (BOOK_FILES / "records" / page.path.name).read_text(encoding="utf-8")
        page.headings = [Heading(*heading) for heading in record["headings"]]
        pages.append(page)
    return pages


def copy_book(folder: Path) -> None:
    """Put its figures, tables and methods into a run's site, so that the site can be passed on."""
    for file in BOOK_FILES.glob("*.*"):
        earlier.save(folder, folder / BOOK / file.name, file.read_bytes())

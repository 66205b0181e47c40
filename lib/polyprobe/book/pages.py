"""The executed notebooks in a run's folder, as pages that lead to one another."""

import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import nbformat
from nbconvert import HTMLExporter

from polyprobe.book.cleaning import clean
from polyprobe.book.contents import CHAPTERS, OWNER, Part
from polyprobe.book.prose import Heading, Prose


@dataclass(eq=False)
class Page:
    part: Part
    languages: str  # as in its file's name: "en+es", or "" for all
    path: Path
    notebook: nbformat.NotebookNode
    stale: bool
    body: str = ""
    headings: list[Heading] = field(default_factory=list)

    @property
    def address(self) -> str:
        return quote(self.path.name)

    @property
    def title(self) -> str:
        title = next((h.text for h in self.headings if h.level == 1), self.part.source.stem)
        return title + f" ({self.languages})" * bool(self.languages)


def read_pages(folder: Path, stale: set[str]) -> list[Page]:
    """`stale` names the records, such as 02.es, that were made under other settings."""
    pages = []
    for part in CHAPTERS.values():
        files = folder.glob(f"{part.source.stem}.*ipynb")
        for file in sorted(files, key=lambda file: file.stem):
            rest = file.stem.removeprefix(part.source.stem)
            with suppress(ValueError, nbformat.ValidationError):  # a damaged one gets no page
                notebook, path = nbformat.read(file, 4), file.with_suffix(".html")
                pages.append(Page(part, rest[1:], path, notebook, part.number + rest in stale))
    # A virtual environment that borrows its base's nbconvert does not see its templates.
    borrowed = f"{sys.base_prefix}/share/jupyter/nbconvert/templates"
    exporter = HTMLExporter(
        template_name="basic",
        template_file="cells.html",
        extra_template_paths=[str(Path(__file__).parent), borrowed],
        extra_template_basedirs=[borrowed],
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        optimistic_validation=True,
    )
    for page in pages:
        chain = reading_order(pages, page.languages)
        prose = Prose({f"{other.part.source.stem}.ipynb": other.address for other in chain})
        clean(page.notebook)
        page.body = exporter.from_notebook_node(page.notebook, {"prose": prose.to_html})[0]
        page.headings = prose.headings
    return pages


def reading_order(pages: list[Page], languages: str = "") -> list[Page]:
    """One page for each chapter: of these languages if there is one, or else an up-to-date one."""
    ranked = sorted(pages, key=lambda p: (p.languages != languages or not languages, p.stale))
    first = {page.part.number: page for page in reversed(ranked)}
    return [first[number] for number in sorted(first)]


def find_section(pages: list[Page], section: str) -> str | None:
    """The address of a section, such as `04#Tokenization: cut the word up`, or of the verdicts."""
    number, _, wanted = section.partition("#")
    chain = {page.part.number: page for page in reading_order(pages)}
    if not (page := chain.get(number) or chain.get(OWNER["claims"].number)):
        return None
    found = [h.id for h in page.headings if _letters(h.text) == _letters(wanted)]
    return page.address + (f"#{found[0]}" if found and page.part.number == number else "")


def _letters(heading: str) -> str:
    """So that a heading can be named with its Markdown or without."""
    return re.sub(r"[\W_]", "", heading).casefold()

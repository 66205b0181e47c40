"""The site's page for each notebook, ours or a user's."""

import base64
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import nbformat
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from polyprobe.book import earlier, exhibits
from polyprobe.book.contents import CHAPTERS, JUDGE, TABLES, Notebook
from polyprobe.book.records import EXHIBITS, account, merged
from polyprobe.book.tables import read_csv
from polyprobe.book.wording import as_text, listed
from polyprobe.experiments.steps import Row
from polyprobe.site.prose import TERMS, Heading, Prose

PAPERMILLS = {"injected-parameters", "papermill-error-cell-tag"}
WIDGET = "application/vnd.jupyter.widget-view+json"
BAR = re.compile(r"^.*\[\d[\d:]+(<[\d:?]+)?, .*(/s|s/\w+).*\].*\n?", re.MULTILINE)  # tqdm's
WARNING = re.compile(r"^.+?:\d+: \w*Warning: (.+)", re.MULTILINE)


@dataclass(eq=False)
class Page:
    part: Notebook
    languages: str  # as in its file's name: "en+es", or "" for all
    path: Path  # in the run's folder
    notebook: NotebookNode
    record: Row
    stale: bool = False
    without: str = ""  # the languages that have been run since
    is_executed: bool = True  # or else it is made from the notebook's record
    body: str = ""
    headings: list[Heading] = field(default_factory=list)

    @property
    def address(self) -> str:
        return quote(self.path.name)

    @property
    def account(self) -> list[str]:
        """Which of the results on the page were computed, and which are stored ones."""
        stored = listed(self.record.get("stored_tables", ()))
        read = [f"It reads tables that hold stored results: {stored}."] if stored else []
        return account([self.record]) + read

    @property
    def parameters(self) -> Row:
        return self.notebook.metadata.get("papermill", {}).get("parameters", {})

    @property
    def title(self) -> str:
        title = next((h.text for h in self.headings if h.level == 1), self.part.stem)
        return f"{title} ({self.languages})" if self.languages else title


def read_pages(folder: Path, records: list[Row], current: list[Row]) -> list[Page]:
    """A page for each record. A notebook run by hand or by papermill has left only that."""
    pages = {}
    for record in [record for record in records if "page" in record]:
        name = record["page"]
        languages = "+".join(record["chosen"])
        part = CHAPTERS.get(record["notebook"]) or Notebook(name.removesuffix(f".{languages}"))
        path = Path("notebooks", f"{name}.html")
        executed = None
        if record["executed"]:
            with suppress(OSError, ValueError, nbformat.ValidationError):  # it may be damaged
                executed = nbformat.read(folder / path.with_suffix(".ipynb"), 4)
        if executed or merged([record], *EXHIBITS, "written"):
            notebook = executed or _from_record(folder, record)
            without = ", ".join(later_languages(record, records))
            is_stale = record not in current
            pages[name] = Page(
                part, languages, path, notebook, record, is_stale, without, bool(executed)
            )
    in_order = sorted(pages.values(), key=lambda p: (p.part.is_own, p.part.stem, p.languages))
    render(in_order)
    return in_order


def later_languages(record: Row, records: list[Row]) -> list[str]:
    """Those that a notebook has been run for on their own, and that its run of all did not have."""
    if record["chosen"] or "languages" not in record:
        return []
    runs = [other for other in records if other.get("notebook") == record["notebook"]]
    return sorted({code for other in runs for code in other["chosen"]} - set(record["languages"]))


def _from_record(folder: Path, record: Row) -> NotebookNode:
    def caption(words: str, place: str, kinds: list[str]) -> NotebookNode:
        links = [[kind.upper(), f"{quote(place)}.{kind}"] for kind in kinds if kind != "png"]
        text = {"text/markdown": f"*{as_text(words)}*"}
        return new_output("display_data", text, metadata={"links": links})

    outputs = []
    for name, words in (record.get("figures", {}) | record.get("tables", {})).items():
        files = {path.suffix[1:]: path for path in earlier.figure_files(folder, name)}
        if "png" in files:
            picture = {"image/png": base64.b64encode(files["png"].read_bytes()).decode()}
            about = {"image/png": {"alt": words or name}}
            outputs.append(new_output("display_data", picture, metadata=about))
        elif "csv" in files:
            table = read_csv(files["csv"]).drop(columns="profile", errors="ignore")
            outputs.append(new_output("display_data", {"text/html": exhibits.as_html(table)}))
        outputs.append(caption(words or name, f"figures/{name}", list(files)))
    for table, columns in record.get("written", {}).items():
        if table not in TABLES:
            words = f"{table}.csv has the columns {', '.join(columns)}."
            outputs.append(caption(words, f"results/{table}", ["csv"]))
    title = new_markdown_cell(
        f"# {as_text(record['page'].removesuffix('.' + '+'.join(record['chosen'])))}"
    )
    shown = new_code_cell(outputs=outputs, metadata={"transient": {"remove_source": True}})
    return new_notebook(cells=[title, shown])


def render(pages: list[Page]) -> None:
    # A virtual environment that borrows its base's nbconvert does not see its templates.
    borrowed = f"{sys.base_prefix}/share/jupyter/nbconvert/templates"
    exporter = HTMLExporter(
        template_name="basic",
        template_file="cells.html",
        extra_template_paths=[str(Path(__file__).with_name("templates")), borrowed],
        extra_template_basedirs=[borrowed],
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        optimistic_validation=True,
    )
    for page in pages:
        chain = reading_order(pages, page.languages)
        prose = Prose({f"{other.part.stem}.ipynb": other.address for other in chain}, TERMS)
        clean(page.notebook)
        if page.stale:  # its files may have gone to results/earlier/
            for output in [o for cell in page.notebook.cells for o in cell.get("outputs", ())]:
                output.get("metadata", {}).pop("links", None)
        page.body = exporter.from_notebook_node(page.notebook, {"prose": prose.to_html})[0]
        page.headings = prose.headings


def reading_order(pages: list[Page], languages: str = "") -> list[Page]:
    """One page for each chapter: of these languages if there is one, or else an up-to-date one."""
    ranked = sorted(pages, key=lambda p: (p.languages != languages or not languages, p.stale))
    first = {page.part.number: page for page in reversed(ranked)}
    return [page for page in pages if first[page.part.number] is page]


def find_section(pages: list[Page], section: str) -> str | None:
    """The address of a section, such as `04#Tokenization: cut the word up`, or of the verdicts."""
    number, _, wanted = section.partition("#")
    chain = {page.part.number: page for page in reading_order(pages)}
    page = chain.get(number) or chain.get(JUDGE)
    if not page:
        return None
    anchors = [h.id for h in page.headings if _letters(h.text) == _letters(wanted)]
    return page.address + (f"#{anchors[0]}" if anchors and page.part.number == number else "")


def _letters(heading: str) -> str:
    """So that a heading can be named with its Markdown or without."""
    return re.sub(r"[\W_]", "", heading).casefold()


def clean(notebook: NotebookNode) -> None:
    """Leave only what a reader needs. The .ipynb beside the page has the rest."""
    notebook.cells = [c for c in notebook.cells if not PAPERMILLS & {*c.metadata.get("tags", ())}]
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [kept for output in cell.outputs if (kept := _essence(output))]


def _essence(output: NotebookNode) -> NotebookNode | None:
    if output.output_type == "error":
        stream = "stderr"
        text = f"{output.ename}: {output.evalue}"
    elif output.output_type != "stream":
        return None if WIDGET in output.data else output
    elif (stream := output.name) == "stderr":
        text = "\n".join(f"Take care: {words}" for words in WARNING.findall(output.text))
    else:
        text = BAR.sub("", output.text)
    return new_output("stream", name=stream, text=text) if text.strip() else None

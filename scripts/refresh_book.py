"""Copy a run's outputs into the checkout: `python scripts/refresh_book.py runs/findings`."""

import base64
import copy
import json
import re
import shutil
import sys
from pathlib import Path

import jupytext
import nbformat
from jupytext.config import load_jupytext_config

from polyprobe.book import contents
from polyprobe.experiments.ownership import BOOK
from polyprobe.io.files import read_json
from polyprobe.names import SOURCES
from polyprobe.site.pages import Page, render

TABLES = ["claims", "claim_checks", "natural_text", "whole_words", "scores", "controls", "gates"]
TABLES += ["losses", "phenomena", "tradeoff", "treebanks", "sharing"]
TABLES += [
    "encoder_scores",
    "encoder_gates",
    "encoder_probing",
    "word_parser",
    "word_parser_samples",
]
# Of a notebook's record, what the site and `polyprobe figures` read. The rest has local paths.
RECORDED = ["format", "notebook", "page", "chosen", "figures", "notes_on_figures", "tables"]
RECORDED += ["jobs", "stored_tables"]
ROOT = Path(__file__).resolve().parents[1]


def with_outputs(source: Path, executed: Path) -> nbformat.NotebookNode:
    """The source's cells with the run's outputs, and none of papermill's paths or timings."""
    # Keep jupytext's own metadata: without it, a reader's first save would reflow the source.
    book = jupytext.read(source, config=load_jupytext_config(str(source)))
    run = nbformat.read(executed, as_version=4)
    ran = [
        c
        for c in run.cells
        if c.cell_type == "code" and "injected-parameters" not in c.metadata.tags
    ]
    code = [cell for cell in book.cells if cell.cell_type == "code"]
    if run.metadata.papermill.exception or [c.source for c in ran] != [c.source for c in code]:
        sys.exit(f"{executed} failed, or is older than {source.name}. Run it again.")
    for count, (cell, twin) in enumerate(zip(code, ran, strict=True), 1):
        cell.execution_count = count
        cell.outputs = twin.outputs
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
            if len(output.get("data", ())) > 1 and " at 0x" in output.data["text/plain"]:
                del output.data["text/plain"]  # an address that would change with every run
    for number, cell in enumerate(book.cells):
        cell.id = f"cell-{number}"
    book.metadata.language_info = run.metadata.language_info
    return book


def as_pages(
    books: list[tuple[contents.Notebook, nbformat.NotebookNode]], figures: Path
) -> list[Page]:
    """With the links that they have in any run's site, and with their pictures as files."""
    pages = [Page(p, "", Path(f"{p.stem}.html"), copy.deepcopy(b), {}) for p, b in books]
    outputs = [o for page in pages for cell in page.notebook.cells for o in cell.get("outputs", ())]
    for link in [
        link for output in outputs for link in output.get("metadata", {}).get("links", ())
    ]:
        link[1] = link[1].replace("figures/", f"{BOOK}/").replace("#", "#book-")
    render(pages)
    for picture in figures.glob("*.png"):
        embedded = f"data:image/png;base64,{base64.b64encode(picture.read_bytes()).decode()}"
        for page in pages:
            page.body = page.body.replace(embedded, picture.name)
    return pages


def answers(notebook: nbformat.NotebookNode) -> dict[str, dict[str, str]]:
    """For the front page: each study's question and first paragraph, from the conclusion."""
    conclusion = notebook.cells[-1].source
    found = re.findall(r"### (.+)\n\n((?:.+\n)+)", conclusion)
    return {
        study: {"question": question, "answer": " ".join(answer.replace("*", "").split())}
        for study, (question, answer) in zip(contents.STUDIES, found, strict=True)
    }


def copy_records(run: Path, pages: list[Page], records: Path) -> None:
    (records / "figures").mkdir(parents=True)
    for page in pages:
        (records / page.path).write_text(page.body, "utf-8")
        file = f"{page.part.number}.json"
        record = read_json(run / "records" / file)
        kept = {key: record[key] for key in RECORDED} | {"headings": page.headings}
        if page.part.gathers:
            kept["answers"] = answers(page.notebook)
        (records / file).write_text(json.dumps(kept) + "\n", "utf-8")
    for path in (run / "records/figures").glob("*.json"):
        recipe = read_json(path)
        origin = recipe["origin"].replace(SOURCES["measured"], SOURCES["stored"])
        recipe["origin"] = f"polyprobe's committed book, {origin}"  # for whoever prints it
        (records / "figures" / path.name).write_text(json.dumps(recipe) + "\n", "utf-8")


def main(run: Path) -> None:
    provenance = read_json(run / "provenance.json")
    if provenance["source"] != "findings":
        sys.exit(f"{run} is a run of {provenance['profile']}. The book is that of findings.")
    books = [
        (part, with_outputs(part.source, run / "notebooks" / f"{part.stem}.ipynb"))
        for part in contents.CHAPTERS.values()
    ]
    for part, book in books:
        jupytext.write(book, part.source.with_suffix(".ipynb"))

    figures = ROOT / "figures"
    shutil.rmtree(figures, ignore_errors=True)
    figures.mkdir()
    tables = [run / f"results/{name}.csv" for name in TABLES]
    for path in [*(run / "figures").iterdir(), *tables, run / "methods.md", run / "references.bib"]:
        if path.is_file():
            shutil.copy(path, figures)
    copy_records(run, as_pages(books, figures), figures / "records")
    provenance["data"] = {k: v for k, v in provenance["data"].items() if not Path(k).is_absolute()}
    (figures / "provenance.json").write_text(json.dumps(provenance, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

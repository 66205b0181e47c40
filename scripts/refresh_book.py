"""Copy a run's outputs into the checkout: `python scripts/refresh_book.py runs/findings`."""

import json
import shutil
import sys
from pathlib import Path

import jupytext
import nbformat
from jupytext.config import load_jupytext_config

from polyprobe.book import contents, records
from polyprobe.io.files import read_json
from polyprobe.names import SOURCES

TABLES = ["claims", "claim_checks", "natural_text", "whole_words", "scores", "controls", "gates"]
TABLES += ["losses", "phenomena", "tradeoff", "treebanks", "sharing"]
TABLES += ["order_by_task", "word_parser", "word_parser_samples"]
# Of a notebook's record, what the site and `polyprobe figures` read. The rest has local paths.
RECORDED = ["format", "notebook", "page", "chosen", "figures", "notes_on_figures", "answers"]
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


def main(run: Path) -> None:
    provenance = read_json(run / "provenance.json")
    if provenance["source"] != "findings":
        sys.exit(f"{run} is a run of {provenance['profile']}. The book is that of findings.")
    sources = [part.source for part in contents.CHAPTERS.values()]
    books = {
        source: with_outputs(source, run / "notebooks" / f"{source.stem}.ipynb")
        for source in sources
    }
    for source, book in books.items():
        jupytext.write(book, source.with_suffix(".ipynb"))

    figures = ROOT / "figures"
    shutil.rmtree(figures, ignore_errors=True)
    figures.mkdir()
    for path in [*(run / "figures").iterdir(), *(run / f"results/{name}.csv" for name in TABLES)]:
        if path.is_file():
            shutil.copy(path, figures)
    for name in ("methods.md", "references.bib"):
        shutil.copy(run / name, figures)
    (figures / "records/figures").mkdir(parents=True)
    for path in (run / "records/figures").glob("*.json"):
        recipe = read_json(path)
        # Whoever prints it has not measured it.
        recipe["origin"] = "polyprobe's committed book, " + recipe["origin"]
        recipe["origin"] = recipe["origin"].replace(SOURCES["measured"], SOURCES["stored"])
        (figures / "records/figures" / path.name).write_text(json.dumps(recipe) + "\n", "utf-8")
    for path, record in records.notebook_records(run).items():
        if record.get("notebook") in contents.CHAPTERS and not record["chosen"]:
            kept = json.dumps({key: record[key] for key in RECORDED}, ensure_ascii=False)
            (figures / "records" / path.name).write_text(kept + "\n", "utf-8")
    provenance["data"] = {k: v for k, v in provenance["data"].items() if not Path(k).is_absolute()}
    (figures / "provenance.json").write_text(json.dumps(provenance, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

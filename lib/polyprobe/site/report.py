"""A run as a site that needs no network: a front page, and a page for each notebook."""

import base64
import json
import sys
from collections.abc import Hashable
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader
from pygments.formatters import HtmlFormatter

from polyprobe.book import earlier, records
from polyprobe.book.contents import CHAPTERS, JUDGE, STUDIES
from polyprobe.book.provenance import about_profile, read_provenance
from polyprobe.book.results import Results
from polyprobe.book.tables import read_csv
from polyprobe.book.upgrading import upgrade
from polyprobe.experiments import ownership
from polyprobe.experiments.steps import Row
from polyprobe.experiments.workspace import Workspace
from polyprobe.io.files import BOOK_FILES, paths_in, write_text
from polyprobe.jobs.store import locked
from polyprobe.methods.writing import write_methods
from polyprobe.names import SOURCES
from polyprobe.site import checking
from polyprobe.site.committed import book_answers, book_pages, book_records, copy_book
from polyprobe.site.pages import Page, find_section, later_languages, read_pages, reading_order
from polyprobe.site.paths import without_paths
from polyprobe.site.prose import GLOSSARY, Prose

# The figure that stands for each study on the front page: the first of these that a run has.
LEADING = {
    "disambiguation": ["sibling_gaps", "d_fig1_best_r2"],
    "positions": ["p_fig3_encoders", "tradeoff_summary", "p_fig3_scores"],
}


def write_report(folder: Path, run: Workspace | None) -> Path:
    """From what is in a run's folder. Every page is written anew, since each lists the others."""
    ownership.claim(folder, None, [])
    with locked(folder / ".site.lock"):  # the last of several runs sees all their notebooks
        provenance = read_provenance(folder) | (about_profile(run) if run else {})
        upgrade(results := Results(folder, run))
        current = list(records.current_records(results).values())
        pages = read_pages(folder, list(records.read_records(folder).values()), current)
        write_methods(results, current, provenance)
        templates = Environment(loader=PackageLoader("polyprobe.site"), autoescape=True)
        templates.globals |= {"profile": provenance["profile"], "book_folder": ownership.BOOK}
        templates.globals["colours"] = HtmlFormatter().get_token_style_defs(".highlight")
        # A folder may have been moved, or made on another machine, since a notebook ran.
        given = [page.parameters for page in pages]
        folders = {folder, folder.resolve(), *(each.get("out") for each in given)}
        inputs = paths_in([provenance, given])

        def write(path: Path, template: str, **values: Any) -> None:
            page = templates.get_template(template).render(values)
            if ownership.is_foreign(path, ownership.SIGNED["report.html"]):
                print(
                    f"Your {path.name} is kept as {earlier.keep_copy(folder, path)}.",
                    file=sys.stderr,
                )
            write_text(path, without_paths(page, folders, inputs))

        for page in pages:
            chain = reading_order(pages, page.languages)
            write(folder / page.path, "page.html", page=page, pages=pages, chain=chain)
        copy_book(folder)
        book = book_pages()
        for page in book:  # which holds no path of this machine
            values = {"page": page, "pages": book, "chain": book, "is_book": True}
            write_text(folder / page.path, templates.get_template("page.html").render(values))
        write(folder / "glossary.html", "glossary.html", body=Prose({}).to_html(GLOSSARY))
        write(
            folder / "report.html",
            "report.html",
            book=_findings(BOOK_FILES, book_records(), read_csv(BOOK_FILES / "claims.csv"), book),
            own=_findings(folder / "figures", current, results.read("claims")[0], pages),
            **{name: records.merged(current, name) for name in ("skipped", "notes", "failed")},
            papers=STUDIES,
            answers=book_answers(),
            judge=JUDGE,
            distances=checking.distances(folder),
            about_distances=checking.HEADING,
            tables=sorted(filter(results.versions, results.index()["tables"])),
            earlier=[path.name for path in sorted(results.folder.glob("earlier/[!.]*.csv"))],
            missing=[n for n in CHAPTERS if n not in {page.part.number for page in pages}],
            provenance=provenance,
            settings=json.dumps(provenance["settings"], indent=1, ensure_ascii=False),
        )
    if stale := [page.path.stem for page in pages if page.stale]:
        print(f"Note: out of date, and to be run again: {', '.join(stale)}.", file=sys.stderr)
    return folder / "report.html"


def _findings(figure_files: Path, every: list[Row], claims: pd.DataFrame, pages: list[Page]) -> Row:
    """What the front page shows of a run, or of the committed book."""
    figures = _figures(figure_files, every)
    rows = _claims(claims)
    asked = [row for row in rows if row["attempted"]]
    headlines = {row["id"]: row for row in rows if row["headline"]}
    not_asked = [row for row in headlines.values() if row["id"] not in {r["id"] for r in asked}]
    return {
        "added": records.merged(every, "added"),
        "leading": {study: _first(names, figures) for study, names in LEADING.items()},
        "figures": figures,
        "rows": asked,
        "has_claims": bool(rows),
        "not_asked": list(dict.fromkeys(row["section"].partition("#")[2] for row in not_asked)),
        "illustrates": any(row["illustration"] for row in rows),
        "account": records.account(every),
        "pages": pages,
        "section": partial(find_section, pages),
    }


def _figures(folder: Path, every: list[Row]) -> list[Row]:
    figures = {}
    for record in every:
        for name, caption in record.get("figures", {}).items():
            if (picture := folder / f"{name}.png").is_file():
                figures[name] = {
                    "name": name,
                    "caption": caption or name,
                    "languages": ", ".join(record["chosen"]),
                    "without": ", ".join(later_languages(record, every)),
                    **record.get("notes_on_figures", {}).get(name, {}),
                    "png": base64.b64encode(picture.read_bytes()).decode(),
                    "files": [k for k in ("pdf", "csv") if (folder / f"{name}.{k}").is_file()],
                }
    return list(figures.values())


def _claims(claims: pd.DataFrame) -> list[dict[Hashable, Any]]:
    rows = claims.astype(object).where(claims.notna(), "").to_dict("records")
    for row in rows:
        row["from_paper"] = row["source"].startswith(SOURCES["paper"])
    return rows


def _first(names: list[str], figures: list[Row]) -> Row | None:
    """A figure of all languages if there is one, and otherwise one of some."""
    ranked = sorted(figures, key=lambda figure: "/" in figure["name"])
    return next((f for name in names for f in ranked if PurePath(f["name"]).name == name), None)

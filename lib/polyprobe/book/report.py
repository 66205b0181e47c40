"""A run as a site that needs no network: a front page, and a page for each notebook."""

import base64
import json
import re
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from filelock import FileLock
from jinja2 import Environment, PackageLoader
from pygments.formatters import HtmlFormatter

from polyprobe.book import findings
from polyprobe.book.binding import Book
from polyprobe.book.cleaning import without_paths
from polyprobe.book.contents import CHAPTERS, OWNER, STUDIES
from polyprobe.book.pages import find_section, read_pages, reading_order
from polyprobe.book.records import Records, read_records
from polyprobe.files import read_json, write_text


def write_report(run: Book) -> Path:
    """Every page is written anew, since each lists the others."""
    with FileLock(run.folder / ".site.lock"):  # the last of several runs sees all their notebooks
        records, provenance = read_records(run), read_json(run.folder / "provenance.json")
        pages = read_pages(run.folder / "notebooks", records.stale)
        templates = Environment(loader=PackageLoader("polyprobe.book", "."), autoescape=True)
        templates.globals |= {"profile": run.name, "pages": pages}
        templates.globals["colours"] = HtmlFormatter().get_token_style_defs(".highlight")
        # A folder may have been moved, or made on another machine, since a notebook ran.
        given = [
            page.notebook.metadata.get("papermill", {}).get("parameters", {}) for page in pages
        ]
        folders = {run.folder, run.folder.resolve(), *(each.get("out") for each in given)}
        inputs = {run.source, *re.findall('"(/[^"]+)"', json.dumps(provenance, ensure_ascii=False))}

        def write(path: Path, template: str, **values: Any) -> None:
            page = templates.get_template(template).render(values)
            write_text(path, without_paths(page, folders, inputs))

        for page in pages:
            write(page.path, "page.html", page=page, chain=reading_order(pages, page.languages))
        write(
            run.folder / "report.html",
            "report.html",
            **_front_page(run, records),
            section=partial(find_section, pages),
            missing=[n for n in CHAPTERS if n not in {page.part.number for page in pages}],
            provenance=provenance,
            settings=json.dumps(provenance["settings"], indent=1, ensure_ascii=False),
        )
    return run.folder / "report.html"


def _front_page(run: Book, records: Records) -> dict[str, Any]:
    figures = [
        {"name": name, "caption": caption, "png": base64.b64encode(path.read_bytes()).decode()}
        | {"files": [kind for kind in ("pdf", "csv") if path.with_suffix(f".{kind}").is_file()]}
        for name, caption in records.figures.items()
        if (path := run.folder / "figures" / f"{name}.png").is_file()
    ]
    rows = findings.as_rows(run.results.read("claims")[0])
    found = findings.gather(rows)
    return {
        "records": records,
        "papers": STUDIES,
        "studies": [s for s in STUDIES if s in records.answers or run.profile.languages(s)],
        "leading": {s: _first(a["figures"], figures) for s, a in records.answers.items()},
        "figures": figures,
        "rows": rows,
        "findings": found,
        "only_illustrates": findings.only_illustrates(found),
        "earlier": [path.name for path in run.earlier_tables()],
        "judge": OWNER["claims"].number,
    }


def _first(names: list[str], figures: list[dict[str, Any]]) -> dict[str, Any] | None:
    """A figure of all languages if there is one, and otherwise one of some."""
    ranked = sorted(figures, key=lambda figure: "/" in figure["name"])
    return next((f for name in names for f in ranked if PurePath(f["name"]).name == name), None)

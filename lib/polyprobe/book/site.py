"""A run as a site that needs no network: a front page, and a page for each notebook."""

import base64
import html
import json
import os
import re
import sys
from collections.abc import Hashable, Iterable
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader
from pygments.formatters import HtmlFormatter

from polyprobe.book import checking, records
from polyprobe.book.committed import book_pages, book_records, copy_book
from polyprobe.book.contents import CHAPTERS, OWNER, STUDIES
from polyprobe.book.methods import write_methods
from polyprobe.book.pages import Page, find_section, later_languages, read_pages, reading_order
from polyprobe.book.prose import GLOSSARY, Prose
from polyprobe.book.results import read_table, whole_tables
from polyprobe.book.tables import read_csv
from polyprobe.errors import InputError
from polyprobe.experiments import ownership
from polyprobe.experiments.steps import Row
from polyprobe.io.files import BOOK_FILES, ROOT, read_json, write_text
from polyprobe.jobs.store import locked
from polyprobe.names import SOURCES
from polyprobe.stats.claims import ILLUSTRATION, UNTESTED


def write_report(folder: Path) -> Path:
    """From what is in a run's folder. Every page is written anew, since each lists the others."""
    provenance = _provenance(folder)
    ownership.claim(folder, None, [])
    with locked(folder / ".site.lock"):  # the last of several runs sees all their notebooks
        write_methods(folder)
        every = list(records.notebook_records(folder).values())
        pages = read_pages(folder, every)
        templates = Environment(loader=PackageLoader("polyprobe.book"), autoescape=True)
        templates.globals |= {"profile": provenance["profile"], "book_folder": ownership.BOOK}
        templates.globals["colours"] = HtmlFormatter().get_token_style_defs(".highlight")
        # A folder may have been moved, or made on another machine, since a notebook ran.
        given = [page.parameters for page in pages]
        folders = {folder, folder.resolve(), *(each.get("out") for each in given)}
        inputs = {*re.findall('"(/[^"]+)"', json.dumps([provenance, given], ensure_ascii=False))}

        def write(path: Path, template: str, **values: Any) -> None:
            page = templates.get_template(template).render(values)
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
        results = folder / "results"
        write(
            folder / "report.html",
            "report.html",
            book=_findings(BOOK_FILES, book_records(), read_csv(BOOK_FILES / "claims.csv"), book),
            own=_findings(folder / "figures", every, read_table(results, "claims"), pages),
            **{name: records.merged(every, name) for name in ("skipped", "notes", "failed")},
            papers=STUDIES,
            judge=OWNER["claims"].number,
            distances=checking.distances(folder),
            about_distances=checking.HEADING,
            tables=sorted(whole_tables(results)),
            earlier=[path.name for path in sorted(results.glob("earlier/[!.]*.csv"))],
            missing=[n for n in CHAPTERS if n not in {page.part.number for page in pages}],
            provenance=provenance,
            settings=json.dumps(provenance["settings"], indent=1, ensure_ascii=False),
        )
    return folder / "report.html"


def _provenance(folder: Path) -> Row:
    try:
        provenance = read_json(folder / "provenance.json")
        return provenance | {"profile": provenance["profile"], "settings": provenance["settings"]}
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder} has no whole provenance.json, so it is no run's folder, or a damaged one. "
            "Name one such as runs/demo, or run any notebook there."
        ) from None


def _findings(figure_files: Path, every: list[Row], claims: pd.DataFrame, pages: list[Page]) -> Row:
    """What the front page shows of a run, or of the committed book."""
    figures = _figures(figure_files, every)
    answers = records.merged(every, "answers")
    rows = _claims(claims)
    asked = [row for row in rows if row["attempted"]]
    headlines = {row["id"]: row for row in rows if row["headline"]}
    not_asked = [row for row in headlines.values() if row["id"] not in {r["id"] for r in asked}]
    return {
        "answers": answers,
        "leading": {study: _first(answers[study]["figures"], figures) for study in answers},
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
        later = later_languages(record, every)
        for name, caption in record.get("figures", {}).items():
            if (picture := folder / f"{name}.png").is_file():
                figures[name] = {
                    "name": name,
                    "caption": caption or name,
                    "languages": ", ".join(record["chosen"]),
                    "without": ", ".join(later),
                    **record.get("notes_on_figures", {}).get(name, {}),
                    "png": base64.b64encode(picture.read_bytes()).decode(),
                    "files": [k for k in ("pdf", "csv") if (folder / f"{name}.{k}").is_file()],
                }
    return list(figures.values())


def _claims(claims: pd.DataFrame) -> list[dict[Hashable, Any]]:
    rows = claims.astype(object).where(claims.notna(), "").to_dict("records")
    for row in rows:  # earlier releases gave illustrations a verdict, and the first marked none
        if row["illustration"] == "":
            row["illustration"] = row["profile"] == "demo" and "measured here" in row["source"]
        if row["illustration"]:
            row |= {"verdict": UNTESTED, "reason": ILLUSTRATION}
        if row.get("result", "") == "" and row["run_value"] != "":  # nor had they this column
            row["result"] = f"{row['run_value']:.3g} {row['interval']}"
        row["attempted"] = row.get("attempted", "") is not False
        row["from_paper"] = row["source"].startswith(SOURCES["paper"])
    return rows


def _first(names: list[str], figures: list[Row]) -> Row | None:
    """A figure of all languages if there is one, and otherwise one of some."""
    ranked = sorted(figures, key=lambda figure: "/" in figure["name"])
    return next((f for name in names for f in ranked if PurePath(f["name"]).name == name), None)


def without_paths(page: str, folders: Iterable[object], inputs: Iterable[object]) -> str:
    """Make paths into the run's `folders` relative, and cut any other down to its last name.

    A path is known by how it starts. The folders of `inputs` are named since they may hold spaces.
    """
    places = {Path.home(), Path.cwd(), ROOT, sys.prefix, *(Path(str(i)).parent for i in inputs)}
    places |= {f"/{top}" for top in [*os.listdir("/"), "home", "Users"]}
    in_the_run = re.compile(rf"(?<![\w/.])({_any_of(folders)})(/|(?![\w-]|\.\w))")
    other = re.compile(rf"(?<![\w/.…])({_any_of(places)})(/[^\s/\"'<>,;:()]+)+")

    def shorten(match: re.Match[str]) -> str:
        text = html.unescape(match[0])
        short = in_the_run.sub(lambda path: "" if path[2] else "the run's folder", text)
        short = other.sub(lambda path: "…" + path[2] * (Path(path[0]) != Path.home()), short)
        return match[0] if short == text else html.escape(short)

    return re.sub(r'(?<=>)[^</]*/[^<]*|(?<= alt=")[^"]+', shorten, page)


def _any_of(paths: Iterable[object]) -> str:
    absolute = [text for text in map(str, paths) if text.startswith("/") and text != "/"]
    return "|".join(map(re.escape, sorted(absolute, key=len, reverse=True))) or "(?!)"

"""A run's pages, built from notebooks and tables that are made up here, so that none need run."""

import html
import shutil
import sys
from unittest.mock import patch

import jupytext
import nbformat
import pandas as pd
import pytest
import reader
from bs4 import BeautifulSoup
from conftest import ROOT, open_run, write
from nbconvert.filters import markdown2html
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from polyprobe.book import records, wording
from polyprobe.book.asides import as_markdown
from polyprobe.book.basis import Basis
from polyprobe.book.contents import CHAPTERS, TABLES
from polyprobe.book.provenance import record_provenance
from polyprobe.book.results import Results
from polyprobe.io.files import write_json
from polyprobe.site.paths import without_paths
from polyprobe.site.prose import Prose
from polyprobe.site.report import write_report
from polyprobe.stats.claims import UNTESTED

HERE = "measured here (en)"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "my work").mkdir()
    run = open_run(tmp_path / "my work")
    run.claim_folder()
    (run.folder / "notebooks").mkdir()
    record_provenance(run, [])
    return run


def store(run, name, *cells):
    """An executed notebook, and its record. A string is a cell of Markdown."""
    cells = [new_markdown_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    nbformat.write(new_notebook(cells=cells), run.folder / "notebooks" / f"{name}.ipynb")
    record = records.blank(name[:2], name, name.split(".")[1:]) | {"executed": True}
    write_json(records.record_file(run.folder, CHAPTERS[name[:2]], record["chosen"]), record)


def claim(text, verdict="supported", **more):
    row = dict.fromkeys([*TABLES["claims"].columns.split(), "result"], "")
    row |= {"study": "positions", "claim": text, "source": HERE, "verdict": verdict}
    return row | {"paper_value": 1.0, "run_value": 1.0, "attempted": True} | more


def front_page(run, *claims):
    rows = pd.DataFrame(claims, columns=list(claim("")))
    Results(run.folder).write("claims", rows, [], {"": Basis()})
    return reader.parse(write_report(run.folder, run)).find(id="Your-run")


def test_pages_are_built_in_an_environment_that_borrows_its_packages(run):
    store(run, "01_datasets", "# Title", new_code_cell("1 + 1", id="sum"))
    write_report(run.folder, run)
    page = run.folder / "notebooks/01_datasets.html"
    expected = page.read_text()
    page.unlink()
    with (
        patch("nbconvert.HTMLExporter.get_prefix_root_dirs", return_value=[]),
        patch("sys.base_prefix", sys.prefix),
    ):
        write_report(run.folder, run)
    assert page.read_text() == expected


def test_the_books_own_text_makes_a_site_that_can_be_moved(run, tmp_path):
    for part in CHAPTERS.values():
        store(run, part.source.stem, *jupytext.read(part.source).cells)
    write_report(run.folder, run)
    moved = shutil.move(run.folder, tmp_path / "moved")
    assert reader.faults(moved, tmp_path) == []
    pages = sorted(moved.glob("notebooks/*.html"))
    names = [None, *(path.name for path in pages), None]
    for path, before, after in zip(pages, names, names[2:], strict=False):
        page = reader.parse(path)
        links = [page.select_one(f"a[rel={way}]") for way in ("prev", "next")]
        assert [link and link["href"] for link in links] == [before, after]
        contents = [link.text for link in page.select('nav.contents a[href^="#"]')]
        assert contents == [heading.text for heading in page.select("h2, h3")] != []
        assert page.select('a[href="../report.html#Your-run"]') and len(page.select("script")) == 1
    assert len(pages) == 9 and reader.parse(pages[2]).select("math mfrac")


def test_a_partial_run_has_no_dead_link_and_a_later_run_joins_it(run):
    links = (
        "[earlier](02_disambiguation.ipynb), [later](07_tasks.ipynb#Gates), [docs](../docs/x.md)"
    )
    for code in ("fixed-nocase", "free-case"):
        store(run, f"05_typology.{code}", "# Five", links)
        store(run, f"07_tasks.{code}", "# Seven", "## Gates")
    write(run.folder / "notebooks/06_pretraining.ipynb", '{"cells": [')
    assert not front_page(run, claim("a", section="04#Gone")).select_one(".claims td").a
    assert reader.faults(run.folder) == []
    five = run.folder / "notebooks/05_typology.free-case.html"
    assert [a["href"] for a in reader.parse(five).select(".prose a, header [rel]")] == [
        "07_tasks.free-case.html",
        "07_tasks.free-case.html#Gates",
    ]
    store(run, "06_pretraining", "# Six")
    write_report(run.folder, run)
    assert reader.parse(five).select_one("[rel=next]")["href"] == "06_pretraining.html"


def test_a_finding_leads_to_its_section_or_else_to_the_verdicts(run):
    store(run, "04_interventions", "# Four", "## Cut `it` up: why?", "## Cut `it` up: why?")
    store(run, "09_mixed_models", "# Nine", "## Gates")
    sections = {
        "04#Cut it up: why?": "04_interventions.html#Cut-it-up:-why?",
        "04#Reworded": "04_interventions.html",
        "07#Gates": "09_mixed_models.html",
        None: "09_mixed_models.html",
    }
    page = front_page(run, *(claim(str(section), section=section) for section in sections))
    links = [link["href"] for link in page.select(".claims td:first-child a")]
    assert links == [f"notebooks/{address}" for address in sections.values()]
    assert reader.faults(run.folder) == []


def test_headline_claims_stand_apart_with_their_reasons(run):
    gated = claim("<b>gated</b>", UNTESTED, reason="The gate failed.", headline=True, id="gated")
    page = front_page(run, claim("minor"), gated)
    assert (
        "<b>gated</b>" in page.find(id="gated").text and "gate failed" in page.find(id="gated").text
    )
    assert [row.td.text for row in page.select("details .claims tbody tr")] == ["minor"]


def test_an_illustration_neither_supports_nor_contradicts(run):
    marked = {"illustration": True}
    page = front_page(run, claim("for", **marked), claim("against", "contradicted", **marked))
    assert "only shows the method" in page.select_one(".notice").text
    assert "supported" not in page.text and "contradicted" not in page.text


def test_any_site_opens_on_the_committed_book_whose_claims_lead_to_their_tests_and_back(run):
    front = reader.parse(write_report(run.folder, run))
    assert [part["id"] for part in front.select(".part")] == ["The-real-study", "Your-run"]
    book = front.find(id="The-real-study")
    assert [len(s.select("h3, img")) for s in book.select(".studies section")] == [2, 2]
    assert "not your run" in book.select_one(".whose").text and "measured here" not in book.text
    assert all(
        "committed-book/09" in a["href"] and "#" in a["href"] for a in book.select(".claims a")
    )
    ninth = reader.parse(run.folder / "committed-book/09_mixed_models.html")
    assert len(book.select("tr[id]")) == 8
    for row in book.select("tr[id]"):
        heading = ninth.find(id=row.a["href"].partition("#")[2])
        back = heading.find_next("a", href=f"../report.html#{row['id']}")
        assert row.a.text in back.find_parent(class_="said").text
    for path in run.folder.glob("committed-book/*.html"):
        assert "not from your run" in reader.parse(path).select_one(".whose").text
    assert "stored results" in (run.folder / "committed-book/methods.md").read_text()
    assert reader.faults(run.folder, ROOT, book=True) == []


def test_an_edited_file_of_the_book_is_kept(run):
    write_report(run.folder, run)
    write(run.folder / "committed-book/claims.csv", "Mine.")
    write_report(run.folder, run)
    assert [path.read_text() for path in run.folder.glob("results/earlier/*/*")] == ["Mine."]


def test_no_page_shows_the_machine(run):
    own = f"{run.folder.parent}/models/mine"
    bar = "\rComputing:   0%|    | 0/2 [00:00<?, ?unit/s]\rComputing: 100%|██| 2/2 [00:09<00:00,  4.5s/unit]"  # noqa: E501
    warning = "/usr/lib/x.py:12: InputWarning: Two words are unknown.\n  warnings.warn(note)\n"
    outputs = [
        new_output("stream", text=f"{bar}\nkept: /ba/ and/or 1/2, https://example.org/tmp/x\n"),
        new_output("stream", name="stderr", text=warning),
        new_output("display_data", {"text/markdown": wording.as_text(f"No {own}.")}),
        new_output("error", ename="OSError", evalue="/home/ada/a.csv", traceback=["In[1], line 2"]),
    ]
    injected = new_code_cell(f'out = "{run.folder}"', metadata={"tags": ["injected-parameters"]})
    store(run, "05_typology", injected, new_code_cell("f()", outputs=outputs))
    write_json(
        run.folder / "records/run.json", {"failed": {own: f"(log: {run.folder}/logs/a.log)"}}
    )
    assert "…/mine: (log: logs/a.log)" in front_page(run).text
    assert reader.faults(run.folder, "my work", "/usr/lib", "/home/ada") == []
    page = reader.parse(run.folder / "notebooks/05_typology.html")
    assert [output.text.strip() for output in page.select(".output_area")] == [
        "kept: /ba/ and/or 1/2, https://example.org/tmp/x",
        "Take care: Two words are unknown.",
        "No …/mine.",
        "OSError: …/a.csv",
    ]


@pytest.mark.parametrize("label", ["$x$ <b>", r"\(x\) \begin{a}b\end{a}", "https://example.org"])
def test_a_users_label_stays_text(run, label):
    said = new_output("display_data", {"text/markdown": wording.as_text(label)})
    store(run, "05_typology", new_code_cell(outputs=[said]))
    write_report(run.folder, run)
    shown = reader.parse(run.folder / "notebooks/05_typology.html").select_one(".said")
    assert shown.text.strip() == label and not shown.select("math, code, b, a")


def test_a_cells_many_asides_are_named_in_one_sentence():
    entries = [(f"model_{n}", f"<b>Cause {n}</b>.") for n in range(3)]

    def shown(some):
        return BeautifulSoup(Prose({}).to_html(as_markdown("Skipped", some)), "html.parser")

    assert [p.text for p in shown(entries[:1])("p")] == ["Skipped model_0. <b>Cause 0</b>."]
    assert shown(entries).p.text == "Skipped model_0, model_1 and model_2."
    reasons = [item.text for item in shown(entries).select("details li")]
    assert reasons == [f"{what}. {why}" for what, why in entries]


@pytest.mark.parametrize("text", ["_a_ `b` ~~c~~ ![d](e) <i>f</i> &amp; \\*", "# a\n\n| b |"])
def test_prose_is_shown_as_typed(text):
    page = BeautifulSoup(markdown2html(wording.as_text(text)), "html.parser")
    assert [tag.name for tag in page.find_all()] == ["p"] and page.p.text == " ".join(text.split())


def test_no_page_shows_a_path_of_windows():
    page = r"<p>C:\Users\Ada\my run\logs\a.log, 'C:\\Users\\Ada\\x y\\a.csv', D:\b\c.csv, \n</p>"
    inputs = [r"C:\Users\Ada\x y\a.csv", r"D:\other.csv"]
    shown = html.unescape(without_paths(page, [r"C:\Users\Ada\my run"], inputs))
    assert shown == r"<p>logs\a.log, '…\\a.csv', …\c.csv, \n</p>"

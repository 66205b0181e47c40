"""What is committed: paired notebooks with real outputs, figures, docs, and the wheel."""

import base64
import filecmp
import os
import re
import shutil
import subprocess
import sys
import zipfile

import answers
import jupytext
import pandas as pd
import pytest
import reader
from conftest import ROOT, assert_table6_holds
from ipykernel.kernelspec import get_kernel_dict

from polyprobe.book.contents import CHAPTERS, TABLES
from polyprobe.book.tables import read_csv
from polyprobe.profile import Profile

SOURCES = sorted((ROOT / "notebooks").glob("*.py"))
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_a_pair_is_in_sync_and_holds_clean_outputs_of_findings(source):
    executed = jupytext.read(source.with_suffix(".ipynb"))
    ours, theirs = (
        [(c.cell_type, c.source, c.metadata.get("tags", [])) for c in n.cells]
        for n in (jupytext.read(source), executed)
    )
    assert ours == theirs, "Run `jupytext --sync`, or `./run_all.sh book` if the outputs change."
    outputs = [output for cell in executed.cells for output in cell.get("outputs", ())]
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    text = " ".join(
        o.get("text", "") + str({**o.get("data", {}), "image/png": ""}) for o in outputs
    )
    assert "profile **findings**" in text
    assert not re.search(r"/(home|root|tmp|work|Users)/|Warning|it/s| at 0x|np\.float", text)


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_a_committed_page_has_its_notebooks_code_and_pictures(source):
    cells = jupytext.read(source.with_suffix(".ipynb")).cells
    code = [cell for cell in cells if cell.cell_type == "code"]
    page = reader.parse(ROOT / f"figures/records/{source.stem}.html")
    shown = [block.text.split() for block in page.select(".code_cell .highlight")]
    assert shown == [cell.source.split() for cell in code]
    pictures = [
        o.data["image/png"] for c in code for o in c.outputs if "image/png" in o.get("data", ())
    ]
    files = [(ROOT / "figures" / picture["src"]).read_bytes() for picture in page.select("img")]
    assert files == [base64.b64decode(picture) for picture in pictures]


@pytest.mark.parametrize("saved", [".py", ".ipynb"])
def test_saving_either_half_of_a_pair_changes_nothing(tmp_path, saved):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    copies = shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks")
    for path in copies.glob("0*"):
        os.utime(path, (0, 2e9 if path.suffix == saved else 1e9))  # the newer half leads
    command = [sys.executable, "-m", "jupytext", "--quiet", "--sync", *copies.glob(f"*{saved}")]
    subprocess.run(command, check=True)
    names = [path.name for path in copies.glob("0*")]
    assert filecmp.cmpfiles(ROOT / "notebooks", copies, names, shallow=False)[1:] == ([], [])
    # JupyterLab also saves the kernel's own name.
    kernel = get_kernel_dict()["display_name"]
    assert {jupytext.read(s).metadata.kernelspec.display_name for s in SOURCES} == {kernel}


def test_each_committed_claim_names_a_heading_that_exists():
    headings = {
        f"{source.name[:2]}#{line.lstrip('# ')}"
        for source in SOURCES
        for line in source.read_text("utf-8").splitlines()
        if line.startswith("# ##")
    }
    assert set(read_csv(ROOT / "figures/claims.csv").section) - headings == set()


def test_the_book_is_whole_and_small():
    files = [*(ROOT / "notebooks").glob("*.ipynb"), *(ROOT / "figures").rglob("*.*")]
    assert len(SOURCES) == 9 and sum(path.stat().st_size for path in files) < 15e6
    pictures = [path for path in files if path.suffix == ".png"]
    assert pictures and all(
        p.with_suffix(kind).is_file() for p in pictures for kind in (".pdf", ".csv")
    )


def test_no_committed_table_or_record_holds_an_object_or_a_path():
    for path in [
        p for kind in ("csv", "json", "md", "html") for p in ROOT.glob(f"figures/**/*.{kind}")
    ]:
        assert not re.search(r" at 0x|/(home|root|tmp|work)/", path.read_text("utf-8")), path


def test_no_committed_figure_is_redrawn_from_rows_of_other_peoples_data():
    recipes = {path.stem: path.read_text("utf-8") for path in ROOT.glob("figures/records/*/*.json")}
    assert recipes.keys() == {path.stem for path in ROOT.glob("figures/*.png")}
    assert [n for n, text in recipes.items() if re.search('"(relatedness|sentence1)"', text)] == []
    assert max(map(len, recipes.values())) < 100_000


def test_table_6_holds_our_scores_and_the_papers():
    scores = read_csv(ROOT / "figures/scores.csv").query("task != 'minimal_pairs'")
    pairs = read_csv(ROOT / "figures/phenomena.csv").query("phenomenon == 'all'")
    pairs = pairs.query("set == 'MultiBLiMP' and name in ['none', 'absolute', 'relative']")
    pairs = pairs.assign(encoding=pairs.name, task="minimal_pairs", metric="accuracy")
    assert_table6_holds(ROOT / "figures", pd.concat([scores, pairs.eval("value = accuracy")]))


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_setting_and_table_is_documented():
    schema, manual = Profile.model_json_schema(), (ROOT / "docs/profiles.md").read_text("utf-8")
    manual += (ROOT / "docs/clusters.md").read_text("utf-8")  # Slurm's
    keys = {
        key for part in [schema, *schema["$defs"].values()] for key in part.get("properties", ())
    }
    assert {key for key in keys if f"`{key}`" not in manual} == set()
    manual = (ROOT / "docs/results.md").read_text("utf-8")
    assert {name for name in TABLES if f"`{name}`" not in manual} == set()


@pytest.mark.slow
def test_the_wheel_carries_what_a_run_needs(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT],
        check=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    script = (
        "import sys; sys.path.insert(0, 'site'); import polyprobe as pp\n"
        "from polyprobe.book import contents; from polyprobe import profile\n"
        "files = [part.source for part in contents.CHAPTERS.values()]\n"
        "assert all('site/polyprobe' in str(file) and file.is_file() for file in files)\n"
        "assert len(pp.read_pairs('demo-es')) == 120 and profile.load_profile('paper').positions\n"
        "from polyprobe.run import Run; assert len(Run('findings').parse_words('hu'))\n"
        "from polyprobe.site.committed import book_pages; assert len(book_pages()) == 9\n"
        "from polyprobe.cli import main; assert not main('figures findings --figure power'.split())"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    templates = [path.name for path in (ROOT / "lib/polyprobe/site/templates").glob("*.[hc]*")]
    assert {"report.html", "site.css"} < set(templates)
    assert all((tmp_path / "site/polyprobe/site/templates" / name).is_file() for name in templates)


@pytest.mark.parametrize("number", CHAPTERS)
def test_every_answer_ends_with_an_assert(number):
    found = answers.find(jupytext.read(CHAPTERS[number].source))
    assert found and [code for code in found if not answers.ends_with_a_check(code)] == []

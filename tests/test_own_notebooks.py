"""A researcher's own notebook, in a folder of their own, with the manual's example."""

import re

import jupytext
import nbformat
import pandas as pd
import pytest
import reader
from conftest import ROOT, polyprobe_here, write
from matplotlib.figure import Figure

import polyprobe as pp
from polyprobe.book import Chapter
from polyprobe.book.contents import choose, list_jobs
from polyprobe.book.tables import read_csv
from polyprobe.run import Run

EXAMPLE = re.search(r"(?s)```py\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"))[1]
FAILING = "# %%\nprint('fine')\n\n# %%\nratio = 1 / 0\n"


@pytest.fixture
def study(tmp_path, tiny_bert, monkeypatch, one_worker):
    """One model on one language."""
    monkeypatch.chdir(tmp_path)
    pairs = pp.read_pairs("demo-en")[["word", "sentence1", "sentence2", "relatedness"]]
    pairs.to_csv("rated.csv", index=False)
    models = f"[{{name: {tiny_bert}, label: mono, language: de}}]"
    text = f"positions: null\ndisambiguation:\n  stimuli: {{de: rated.csv}}\n  models: {models}\n"
    return write(tmp_path / "mine.yml", text)


@pytest.mark.slow
def test_own_notebooks_join_the_site_and_a_failing_one_loses_nothing(study, tmp_path):
    write(tmp_path / "optimism.py", EXAMPLE)
    write(tmp_path / "broken.py", FAILING)
    write(study, study.read_text() + "add_notebooks: [broken.py, optimism.py]\n")
    done = polyprobe_here("run", study, "--only", "02,09,broken,optimism")
    assert done.returncode == 1 and "Cell 2, which starts with `ratio = 1 / 0`" in done.stderr
    folder = tmp_path / "runs/mine"

    best = read_csv(folder / "results/best_r2.csv")
    expected = pytest.approx(list(best.r2 - best.cross_validated))
    assert list(best.optimism) == expected
    assert list(read_csv(folder / "results/optimism.csv").optimism) == expected
    assert list(read_csv(folder / "figures/optimism.csv").optimism) == expected
    page = reader.parse(folder / "notebooks/optimism.html")
    assert page.select("img") and page.select('a[href="../figures/optimism.pdf"]')
    assert reader.faults(folder, tmp_path) == []

    front = reader.parse(folder / "report.html").find(id="Your-run")
    assert front.select('a[href="notebooks/optimism.html"]')
    assert front.select(".studies img")
    assert not front.select(".claims")


@pytest.mark.parametrize("name", ["../x", "a/b", "..", "", "C:\\x"])
def test_a_name_cannot_lead_out_of_the_folder(study, tmp_path, name):
    run = Chapter("mine", str(study))
    before = set(tmp_path.rglob("*"))
    frame = pd.DataFrame({"x": [1]})
    for attempt in (
        lambda: Chapter(name, str(study)),
        lambda: run.write(name, frame),
        lambda: run.table(name, frame),
        lambda: run.figure(name, Figure()),
    ):
        with pytest.raises(pp.InputError, match="names a file"):
            attempt()
    assert set(tmp_path.rglob("*")) == before


def test_a_notebook_run_by_hand_keeps_earlier_values_and_its_caption_stays_text(study, tmp_path):
    run = Chapter("mine", str(study))
    run.write("counts", pd.DataFrame({"word": ["null"], "n": [1]}))
    run.write("counts", pd.DataFrame({"word": ["null"], "n": [2]}))
    (earlier,) = (run.folder / "results/earlier").glob("counts*.csv")
    assert list(read_csv(earlier).n) == [1]
    assert run.read("counts").to_dict("list") == {"word": ["null"], "n": [2]}

    caption = "<script>alert(1)</script> & <b>bold</b>"
    figure = Figure()
    figure.subplots().plot([1, 2])
    run.figure("line", figure, caption=caption)
    assert polyprobe_here("report", run.folder).returncode == 0
    for page in ("report.html", "notebooks/mine.html"):
        shown = reader.parse(run.folder / page)
        assert caption in shown.text and not shown.select("main script")


def test_a_profile_that_changes_nothing_is_its_base(tmp_path):
    same = write(tmp_path / "same.yml", "extends: demo\n")
    keys = [
        {job.key for job in list_jobs(Run(profile, out=str(tmp_path / "run")), choose("05-08"))}
        for profile in ("demo", str(same))
    ]
    assert keys[0] == keys[1]


@pytest.mark.parametrize("for_students", [True, False])
def test_a_copy_has_every_cell_and_a_students_has_no_answer(tmp_path, for_students):
    options = ["--student"] if for_students else []
    assert polyprobe_here("copy", tmp_path / "course", *options).returncode == 0
    copies = sorted((tmp_path / "course").glob("*.ipynb"))
    assert len(copies) == 9
    for path in copies:
        cells = nbformat.read(path, 4).cells
        source = jupytext.read(ROOT / f"notebooks/{path.stem}.py").cells
        code = [[c.source for c in each if c.cell_type == "code"] for each in (cells, source)]
        assert code[0] == code[1]
        prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        assert "## Exercises" in prose and "**1.**" in prose and "**2.**" in prose
        assert ("assert " in prose) != for_students
        assert any(cell.get("outputs") for cell in cells) != for_students
        for link in re.findall(r"\]\((?!http)([^)#]+)", prose):
            assert (path.parent / link).is_file()

    write(copies[0], "my work")
    assert polyprobe_here("copy", tmp_path / "course", *options).returncode == 2
    assert copies[0].read_text() == "my work"

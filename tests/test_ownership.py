"""Each file of a run has one owner, and nothing of a user's is replaced."""

import json
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from conftest import chapter, open_run, polyprobe_here, write
from matplotlib.figure import Figure

import polyprobe as pp
from polyprobe import plots
from polyprobe.book import Chapter
from polyprobe.cli import main
from polyprobe.io.files import write_text

ROWS = pd.DataFrame({"x": [1, 2]})


@pytest.mark.parametrize(
    ("mine", "is_input"),
    [("results/pairs/en.csv", True), ("figures/ratings.png", False), ("report.html", False)],
)
def test_a_run_never_replaces_a_file_of_the_users(tmp_path, capsys, mine, is_input):
    (file := tmp_path / "run" / mine).parent.mkdir(parents=True)
    write(file, text := "word,sentence1,sentence2,rating\nbat,a bat,the bat,1\n")
    if is_input:  # though the folder is a run's
        (tmp_path / "run/units").mkdir()
    study = {"stimuli": {"en": str(file) if is_input else "demo-en"}, "models": []}
    run = open_run(tmp_path, json.dumps({"positions": None, "disambiguation": study}))
    assert main(["run", run.source, "--out", str(run.folder), "--only", "01"]) == 2
    assert "is yours" in capsys.readouterr().err and file.read_text() == text


def test_a_figure_that_changes_keeps_its_old_files_and_loses_its_print(tmp_path):
    def draw(estimate):
        table = pd.DataFrame({"label": ["a"], "estimate": estimate})
        chapter(tmp_path, "05").figure("f", plots.intervals(table, "label", "x"), "A point.")

    draw(1.5)
    (printed := tmp_path / "run/print/page/f.pdf").parent.mkdir(parents=True)
    write(printed, "old")
    draw(1.5)
    assert printed.exists() and not (tmp_path / "run/results/earlier").exists()
    draw(2.5)
    assert not printed.exists() and list(tmp_path.glob("run/results/earlier/print/page/f-*"))
    assert pd.read_csv(*tmp_path.glob("run/results/earlier/figures/f-*.csv")).estimate[0] == 1.5


@pytest.mark.parametrize("mine", ["report.html", "provenance.json", "figures/a.png"])
def test_a_folder_named_units_does_not_make_a_run(tmp_path, mine):
    (tmp_path / "run/units").mkdir(parents=True)
    (tmp_path / "run/figures").mkdir()
    write(tmp_path / "run" / mine, "What I found in my own study.")
    with pytest.raises(pp.InputError, match=" is yours"):
        chapter(tmp_path, "mine").write("numbers", ROWS)


@pytest.mark.parametrize("damage", ["", '{"format": 1, "fig', "[]"])
def test_a_damaged_record_is_written_anew(tmp_path, damage):
    chapter(tmp_path, "mine").write("numbers", ROWS)
    write(record := tmp_path / "run/records/own.mine.json", damage)
    chapter(tmp_path, "mine").write("numbers", ROWS)
    assert json.loads(record.read_text())["written"] == {"numbers": ["x"]}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_opening_a_notebook_changes_nothing_even_with_another_profile(tmp_path):
    chapter(tmp_path, "mine")
    assert not (tmp_path / "run").exists()
    chapter(tmp_path, "mine").figure("line", Figure(), data=ROWS)
    before = files(tmp_path / "run")
    for name in ("mine", "05"):
        Chapter(name, "demo", None, str(tmp_path / "run"))
    assert files(tmp_path / "run") == before


@pytest.mark.parametrize("name", ["sibling_gaps", "coefficients", "Sibling_Gaps", "line", "LINE"])
def test_a_notebook_cannot_take_the_name_of_anothers_figure_or_table(tmp_path, name):
    chapter(tmp_path, "first").figure("line", Figure(), data=ROWS)
    before = files(tmp_path / "run/figures")
    with pytest.raises(pp.InputError, match="belongs to notebook"):
        chapter(tmp_path, "second").figure(name, Figure())
    with pytest.raises(pp.InputError, match="belongs to notebook"):
        chapter(tmp_path, "second").table(name, ROWS + 1)
    assert files(tmp_path / "run/figures") == before


def test_a_table_does_not_take_the_data_of_a_figure_of_its_name(tmp_path):
    run = chapter(tmp_path, "mine")
    run.figure("effects", Figure(), data=ROWS)
    with pytest.raises(pp.InputError, match="share a CSV"):
        run.table("effects", ROWS + 1)
    assert list(pd.read_csv(run.folder / "figures/effects.csv").x) == [1, 2]


def test_another_notebook_may_add_columns_to_our_table_and_change_no_value(tmp_path):
    ratios = pd.DataFrame({"language": ["free-case"], "measure": "ttr", "value": 0.123})
    chapter(tmp_path, "05").write("type_token_ratio", ratios)
    with pytest.raises(pp.InputError, match="belongs to notebook 05"):
        chapter(tmp_path, "mine").write("type_token_ratio", ratios.round(1))
    chapter(tmp_path, "mine").write("type_token_ratio", ratios.assign(mine=7))
    read = chapter(tmp_path, "09").read("type_token_ratio")
    assert (read.value[0], read.mine[0]) == (0.123, 7)


def test_a_renamed_figure_leaves_the_site_and_is_kept(tmp_path):
    for name in ("old", "new"):
        chapter(tmp_path, "mine").figure(name, Figure(), f"The {name} figure.")
    assert polyprobe_here("report", tmp_path / "run").returncode == 0
    page = (tmp_path / "run/notebooks/mine.html").read_text("utf-8")
    assert "The new figure" in page and "The old figure" not in page
    assert list(tmp_path.glob("run/results/earlier/figures/old-*.png"))


def test_a_users_own_page_and_notebook_are_neither_replaced_nor_published(tmp_path):
    chapter(tmp_path, "mine").write("numbers", ROWS)
    (folder := tmp_path / "run/notebooks").mkdir()
    nbformat.write(nbformat.v4.new_notebook(), folder / "participants.ipynb")
    page = write(folder / "participants.html", "Edited by hand.")
    assert polyprobe_here("report", folder.parent).returncode == 0
    assert page.read_text() == "Edited by hand."
    assert "participants" not in (tmp_path / "run/report.html").read_text("utf-8")


def test_a_file_that_another_program_holds_is_not_blamed_on_the_disk(tmp_path, monkeypatch):
    def locked(*_):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(OSError, match="Close it .* Excel") as refusal:
        write_text(tmp_path / "r2.csv", "a")
    assert "space" not in str(refusal.value)

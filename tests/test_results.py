"""A notebook writes to its run however it is run, and nothing old passes for new."""

import json
import re
import shutil

import jupytext
import pandas as pd
import pytest
import reader
from conftest import TINY, open_run, papermill, polyprobe_here
from nbformat.v4 import new_code_cell

import polyprobe as pp
from polyprobe.book import Chapter
from polyprobe.book.contents import CHAPTERS, TABLES
from polyprobe.book.tables import read_csv

BOTH = ["fixed-nocase", "free-case"]
CLAIMS = pd.DataFrame([dict.fromkeys(TABLES["claims"].columns.split(), 1)])


def notebook(folder, number, language=None, text=TINY):
    run = open_run(folder, text)
    return Chapter(number, run.source, language, str(run.folder))


def probed(codes, accuracy=0.5):
    row = {"encoding": "none", "accuracy": accuracy, "sentences": 9}
    return pd.DataFrame({"language": code, "layer": n} | row for n in (1, 2) for code in codes)


def earlier(folder, name):
    return [read_csv(path) for path in folder.glob(f"run/results/earlier/{name}-*.csv")]


def test_only_a_change_of_values_keeps_a_copy_and_outdates_the_claims(tmp_path):
    notebook(tmp_path, "08").write("probing", probed(BOTH))
    notebook(tmp_path, "09").write("claims", CLAIMS)
    notebook(tmp_path, "08", BOTH[0]).write("probing", probed(BOTH[:1], 0.5 + 1e-9))
    assert len(notebook(tmp_path, "09").read("claims")) == 1 and not earlier(tmp_path, "*")
    notebook(tmp_path, "08", BOTH[0]).write("probing", probed(BOTH[:1], 0.75))
    assert [list(table.accuracy) for table in earlier(tmp_path, "probing")] == [[0.5] * 4]
    assert list(notebook(tmp_path, "09").read("probing").accuracy) == [0.75, 0.75, 0.5, 0.5]
    assert earlier(tmp_path, "claims") and not (tmp_path / "run/results/claims.csv").exists()


@pytest.mark.parametrize(
    ("old", "new", "outdated"),
    [("steps: 20", "steps: 9", True), ("ner: {epochs: 1", "ner: {epochs: 2", False)],
)
def test_a_table_goes_with_the_settings_behind_it_and_no_others(tmp_path, old, new, outdated):
    notebook(tmp_path, "08").write("probing", probed(BOTH))
    notebook(tmp_path, "05", text=TINY.replace(old, new))  # any notebook will do
    assert bool(earlier(tmp_path, "probing")) == outdated
    assert (tmp_path / "run/results/probing.csv").exists() != outdated


def test_a_language_that_a_cell_adds_is_read_until_the_notebook_is_restored(tmp_path):
    for codes in ([*BOTH, "nan"], BOTH):
        notebook(tmp_path, "08").write("probing", probed(codes))
        assert list(notebook(tmp_path, "09").read("probing").language.unique()) == codes


def test_a_table_that_was_edited_is_not_read_and_not_lost(tmp_path):
    notebook(tmp_path, "08").write("probing", probed(BOTH))
    probed(BOTH, 0.9).to_csv(tmp_path / "run/results/probing.csv", index=False)
    assert notebook(tmp_path, "09").read("probing").empty
    notebook(tmp_path, "08").write("probing", probed(BOTH))
    assert [table.accuracy[0] for table in earlier(tmp_path, "probing")] == [0.9]


@pytest.mark.slow
def test_after_the_stimuli_change_nothing_old_passes_for_new(tmp_path, tiny_bert, in_process):
    def save(rows):
        pp.read_pairs("demo-en")[rows].to_csv(tmp_path / "pairs.csv", index=False)

    study = {"stimuli": {"en": "pairs.csv"}, "models": [str(tiny_bert)]}
    run = open_run(tmp_path, text := json.dumps({"positions": None, "disambiguation": study}))
    save(slice(18))
    assert polyprobe_here("run", run.source, "--out", run.folder, "--only", "01").returncode == 0
    second = notebook(tmp_path, "02", text=text)
    second.write("distances", second.measure(table="distances"))
    save(slice(18, 42))
    second = notebook(tmp_path, "02", text=text)
    assert not [*run.folder.glob("results/*.csv"), *run.folder.glob("figures/*.*")]
    assert len(read_csv(run.folder / "results/pairs/en.csv")) == 24
    assert "other settings" in reader.parse(run.folder / "notebooks/01_datasets.html").text
    assert not reader.parse(run.folder / "report.html").select("#Your-run img")
    distances = second.write("distances", second.measure(table="distances"))
    assert set(read_csv(run.folder / "results/pairs/en.csv").pair) == set(distances.pair)


@pytest.mark.slow
def test_the_edits_that_comments_suggest_run_and_reach_the_claims(demo, tmp_path, one_worker):
    shutil.copytree(demo, tmp_path / "run")
    edits = 0
    for number, chapter in CHAPTERS.items():
        source = chapter.source.read_text("utf-8")
        edited, count = re.subn(r"(?m)^(\w+ = ).*  # try (.*)$", r"\1\2", source)
        if count or chapter.gathers:
            edits, book = edits + count, jupytext.reads(edited, "py:percent")
            book.cells.insert(6, new_code_cell("scratch = run.name\nscratch"))
            jupytext.write(book, tmp_path / "edited.ipynb")
            one_language = ["-p", "language", "fixed-nocase"] * (number == "07")  # it trains
            papermill(tmp_path, "edited.ipynb", "-r", "out", "run", *one_language)
    assert edits == sum(c.source.read_text("utf-8").count("# try") for c in CHAPTERS.values()) > 3
    drawn = set(pd.read_csv(tmp_path / "run/figures/intervening_on_tokenization.csv").condition)
    assert "split target, dose 3" in drawn and "split it twice as far" not in drawn
    assert "split it twice as far" in set(earlier(tmp_path, "interventions")[0].condition)
    assert set(read_csv(tmp_path / "run/results/scores.csv").query("task == 'ud'").seed) == {1, 2}
    last = (tmp_path / "out.ipynb").read_text("utf-8")
    assert "ALBERT base v2" in last and "Run notebook" not in last


def test_numbers_stay_numbers_beside_an_empty_frame(tmp_path):
    joined = pd.concat([pd.DataFrame(columns=["value"]), pd.DataFrame({"value": [0.123]})])
    assert list(notebook(tmp_path, "06").write("own", joined).round(1).value) == [0.1]


def test_an_empty_table_written_again_is_no_change(tmp_path):
    for _ in range(2):
        notebook(tmp_path, "06").write("sharing", pd.DataFrame())
    assert not earlier(tmp_path, "*")

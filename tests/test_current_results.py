"""When a result is current: docs/code.md has the rule."""

import json
import re
import shutil

import jupytext
import pandas as pd
import pytest
import reader
from conftest import TINY, chapter, open_run, papermill, polyprobe_here, write
from nbformat.v4 import new_code_cell

import polyprobe as pp
from polyprobe.book import pairs, records
from polyprobe.book.contents import CHAPTERS, TABLES
from polyprobe.book.tables import read_csv
from polyprobe.experiments.probes import probe_jobs

BOTH = ["fixed-nocase", "free-case"]
CLAIMS = pd.DataFrame([dict.fromkeys(TABLES["claims"].columns.split(), 1)])


def probed(codes, accuracy=0.5):
    row = {"encoding": "none", "accuracy": accuracy, "sentences": 9}
    return pd.DataFrame({"language": code, "layer": n} | row for n in (1, 2) for code in codes)


def earlier(folder, name):
    return [read_csv(path) for path in folder.glob(f"run/results/earlier/{name}-*.csv")]


def test_only_a_change_of_values_keeps_a_copy_and_outdates_the_claims(tmp_path):
    chapter(tmp_path, "08").write("probing", probed(BOTH))
    judge = chapter(tmp_path, "09")
    judge.read("probing")
    judge.write("claims", CLAIMS)
    chapter(tmp_path, "08", language=BOTH[0]).write("probing", probed(BOTH[:1], 0.5 + 1e-9))
    assert len(chapter(tmp_path, "09").read("claims")) == 1 and not earlier(tmp_path, "*")
    chapter(tmp_path, "08", language=BOTH[0]).write("probing", probed(BOTH[:1], 0.75))
    assert [list(table.accuracy) for table in earlier(tmp_path, "probing")] == [[0.5] * 4]
    assert list(chapter(tmp_path, "09").read("probing").accuracy) == [0.75, 0.75, 0.5, 0.5]
    assert chapter(tmp_path, "mine").read("claims").empty


@pytest.mark.parametrize(
    ("old", "new", "outdated"),
    [("steps: 20", "steps: 9", True), ("ner: {epochs: 1", "ner: {epochs: 2", False)],
)
def test_a_table_goes_with_the_settings_behind_it_and_no_others(tmp_path, old, new, outdated):
    eighth = chapter(tmp_path, "08")
    probe_jobs(eighth)
    eighth.write("probing", probed(BOTH))
    assert chapter(tmp_path, "09", TINY.replace(old, new)).read("probing").empty == outdated
    assert len(chapter(tmp_path, "09").read("probing")) == 4  # with the settings put back


def test_a_language_that_a_cell_adds_is_read_until_the_notebook_is_restored(tmp_path):
    for codes in ([*BOTH, "nan"], BOTH):
        chapter(tmp_path, "08").write("probing", probed(codes))
        assert list(chapter(tmp_path, "09").read("probing").language.unique()) == codes


def test_a_table_that_was_edited_is_not_read_and_not_lost(tmp_path):
    chapter(tmp_path, "08").write("probing", probed(BOTH))
    probed(BOTH, 0.9).to_csv(tmp_path / "run/results/probing.csv", index=False)
    assert chapter(tmp_path, "09").read("probing").empty
    chapter(tmp_path, "08").write("probing", probed(BOTH))
    assert [table.accuracy[0] for table in earlier(tmp_path, "probing")] == [0.9]


@pytest.mark.slow
def test_after_the_stimuli_change_nothing_old_passes_for_new(tmp_path, tiny_bert, in_process):
    def save(rows):
        pp.read_pairs("demo-en")[rows].to_csv(tmp_path / "pairs.csv", index=False)

    study = {"stimuli": {"en": "pairs.csv"}, "models": [str(tiny_bert)]}
    run = open_run(tmp_path, text := json.dumps({"positions": None, "disambiguation": study}))
    save(slice(18))
    assert polyprobe_here("run", run.source, "--out", run.folder, "--only", "01").returncode == 0
    second = chapter(tmp_path, "02", text=text)
    second.write("distances", second.measure(table="distances"))
    save(slice(18, 42))
    second = chapter(tmp_path, "02", text=text)
    assert second.read("distances").empty
    assert "out of date" in polyprobe_here("report", run.folder).stderr
    assert "measured nothing yet" in (run.folder / "methods.md").read_text("utf-8")
    assert "out of date" in reader.parse(run.folder / "notebooks/01_datasets.html").text
    assert not reader.parse(run.folder / "report.html").select("#Your-run img")
    distances = second.write("distances", second.measure(table="distances"))
    assert set(read_csv(run.folder / "results/pairs/en.csv").pair) == set(distances.pair)


@pytest.mark.slow
def test_the_edits_that_comments_suggest_run_and_reach_the_claims(demo, tmp_path, one_worker):
    shutil.copytree(demo, tmp_path / "run")
    edits = 0
    for number, part in CHAPTERS.items():
        source = part.source.read_text("utf-8")
        edited, count = re.subn(r"(?m)^(\w+ = ).*?(\.split\(\))?  # try (.*)$", r"\1\3\2", source)
        edited, features = re.subn(r'"Case=Acc"(.*)  # try (.*)', r"\2\1", edited)
        count += features
        if count or part.gathers:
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
    assert "Run notebook" not in (tmp_path / "out.ipynb").read_text("utf-8")
    sources = (
        read_csv(run / "results/claims.csv").set_index("id").source["penalty"]
        for run in (demo, tmp_path / "run")
    )
    before, after = (int(re.search(r"(\d+) models", source)[1]) for source in sources)
    assert after == before + 1  # ALBERT has joined the test


def test_our_numbers_stay_numbers_beside_an_empty_frame(tmp_path):
    joined = pd.concat([pd.DataFrame(columns=["accuracy"]), probed(BOTH, 0.123)])
    assert set(chapter(tmp_path, "08").write("probing", joined).round(1).accuracy) == {0.1}


def test_an_empty_table_written_again_is_no_change(tmp_path):
    for _ in range(2):
        chapter(tmp_path, "06").write("mixtures", pd.DataFrame())
    assert not earlier(tmp_path, "*")


def first_study(folder, model, *codes):
    for code in codes:
        if not (folder / f"{code}.csv").exists():
            pp.read_pairs("demo-en")[:12].to_csv(folder / f"{code}.csv", index=False)
    study = {"stimuli": {code: f"{code}.csv" for code in codes}, "models": [str(model)]}
    return chapter(folder, "02", json.dumps({"positions": None, "disambiguation": study}))


def test_rows_from_before_an_edit_are_neither_written_nor_read(tmp_path, tiny_bert, in_process):
    run = first_study(tmp_path, tiny_bert, "en")
    r2 = run.write("r2", run.measure())
    assert len(run.read("r2")) == 4
    pp.read_pairs("demo-en")[12:24].to_csv(tmp_path / "en.csv", index=False)
    assert run.read("r2").empty
    with pytest.raises(pp.InputError, match="has changed since this notebook read"):
        run.write("r2", r2)
    assert not run.write("r2", run.measure()).equals(r2)


def test_a_language_that_leaves_the_profile_leaves_the_results(tmp_path, tiny_bert, in_process):
    run = first_study(tmp_path, tiny_bert, "en", "de")
    run.write("distances", run.measure(table="distances"))
    run = first_study(tmp_path, tiny_bert, "en")
    assert set(run.read("distances").language) == {"en"}
    records.retire(run.results)  # as `polyprobe run` does
    pairs.refresh_pairs(run)
    assert set(read_csv(run.folder / "results/distances.csv").language) == {"en"}
    assert [path.name for path in run.folder.glob("results/pairs/*")] == ["en.csv"]
    (kept,) = run.folder.glob("results/earlier/distances-*")
    assert set(read_csv(kept).language) == {"en", "de"}


def test_edits_to_the_exported_pairs_are_kept(tmp_path, tiny_bert):
    run = first_study(tmp_path, tiny_bert, "en")
    run.export_pairs()
    pd.read_csv(path := run.folder / "results/pairs/en.csv").assign(mine=1).to_csv(path)
    first_study(tmp_path, tiny_bert, "en").export_pairs()
    assert "mine" in pd.read_csv(*run.folder.glob("results/earlier/pairs/en-*"))


@pytest.mark.slow
def test_the_table_of_a_notebook_that_now_fails_is_not_current(tmp_path):
    text = TINY + "add_notebooks: [first.py]"
    source = "# %%\nimport pandas as pd\nfrom polyprobe.book import Chapter\n"
    source += "Chapter('first').write('doses', pd.DataFrame({'dose': [1]}))\n"
    write(tmp_path / "first.py", source)
    run = open_run(tmp_path, text)
    command = ["run", run.source, "--out", run.folder, "--only", "first"]
    assert polyprobe_here(*command).returncode == 0
    second = chapter(tmp_path, "second", text)
    second.write("doubled", 2 * second.read("doses"))
    write(tmp_path / "first.py", source.replace("[1]", "[undefined]"))
    assert polyprobe_here(*command).returncode == 1
    for name in ("doses", "doubled"):
        assert chapter(tmp_path, "third", text).read(name).empty
        assert len(earlier(tmp_path, name)) == 1

"""A stored result belongs to its inputs, and nothing is left out or overwritten unsaid."""

import json

import pandas as pd
import pytest
from conftest import TINY, open_run, write

import polyprobe as pp
from polyprobe import plots
from polyprobe.book import Chapter
from polyprobe.book.tables import read_csv
from polyprobe.experiments import training

OWN_TEXT = json.dumps(
    {"disambiguation": None, "positions": {"languages": {"xx": {"text": "t.txt"}}}}
)


def lines(folder, count):
    write(folder / "t.txt", "".join(f"line {i}\n" for i in range(count)))


def chapter(folder, number, text=TINY):
    run = open_run(folder, text)
    return Chapter(number, run.source, None, str(run.folder))


def first_study(folder, model, *codes):
    for code in codes:
        if not (folder / f"{code}.csv").exists():
            pp.read_pairs("demo-en")[:12].to_csv(folder / f"{code}.csv", index=False)
    study = {"stimuli": {code: f"{code}.csv" for code in codes}, "models": [str(model)]}
    return chapter(folder, "02", json.dumps({"positions": None, "disambiguation": study}))


def test_a_file_that_is_saved_before_its_job_starts_is_not_stored_under_the_old_key(tmp_path):
    lines(tmp_path, 300)
    run = open_run(tmp_path, OWN_TEXT)
    job = run.language("xx").text
    lines(tmp_path, 400)
    assert "t.txt has changed" in run.store.compute(job).reason
    lines(tmp_path, 300)
    assert run.store.compute(job).status == "computed"


def test_an_edit_that_is_undone_while_the_job_runs_is_noticed(tmp_path, monkeypatch):
    def edited_meanwhile(*arguments):
        lines(tmp_path, 400)
        counts = split_corpus(*arguments)
        lines(tmp_path, 300)
        return counts

    split_corpus = training.split_corpus
    monkeypatch.setattr(training, "split_corpus", edited_meanwhile)
    lines(tmp_path, 300)
    run = open_run(tmp_path, OWN_TEXT)
    assert run.store.compute(run.language("xx").text).status == "failed"
    assert not list(run.folder.glob("units/text/*/"))


def test_a_kernel_reads_an_edited_file_again(tmp_path, in_process):
    lines(tmp_path, 300)
    run = open_run(tmp_path, OWN_TEXT)
    before = run.text("xx").lines[0]
    lines(tmp_path, 600)
    assert run.text("xx").lines[0] > before + 250


def test_rows_from_before_an_edit_are_neither_written_nor_read(tmp_path, tiny_bert, in_process):
    run = first_study(tmp_path, tiny_bert, "en")
    r2 = run.write("r2", run.measure())
    assert len(run.read("r2")) == 4
    pp.read_pairs("demo-en")[12:24].to_csv(tmp_path / "en.csv", index=False)
    assert run.read("r2").empty
    with pytest.raises(pp.InputError, match="en.csv has changed"):
        run.write("r2", r2)
    assert not run.write("r2", run.measure()).equals(r2)


def test_a_language_that_leaves_the_profile_leaves_the_results(tmp_path, tiny_bert, in_process):
    run = first_study(tmp_path, tiny_bert, "en", "de")
    run.write("distances", run.measure(table="distances"))
    first_study(tmp_path, tiny_bert, "en")
    assert set(read_csv(run.folder / "results/distances.csv").language) == {"en"}
    assert [path.name for path in run.folder.glob("results/pairs/*")] == ["en.csv"]
    (kept,) = run.folder.glob("results/earlier/distances-*")
    assert set(read_csv(kept).language) == {"en", "de"}


def test_edits_to_the_exported_pairs_are_kept(tmp_path, tiny_bert):
    run = first_study(tmp_path, tiny_bert, "en")
    run.export_pairs()
    pd.read_csv(path := run.folder / "results/pairs/en.csv").assign(mine=1).to_csv(path)
    first_study(tmp_path, tiny_bert, "en")
    assert "mine" in pd.read_csv(*run.folder.glob("results/earlier/pairs/en-*"))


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
        chapter(tmp_path, "05")


@pytest.mark.parametrize("damage", ["", '{"format": 1, "fig', "[]"])
def test_a_damaged_record_is_written_anew(tmp_path, damage):
    chapter(tmp_path, "05")
    write(record := tmp_path / "run/records/05.json", damage)
    chapter(tmp_path, "05")
    assert json.loads(record.read_text())["stamps"]

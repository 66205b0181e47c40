"""A job's result comes from its input files as they were when its key was made."""

import json

from conftest import open_run, write

from polyprobe.experiments import training

OWN_TEXT = json.dumps(
    {"disambiguation": None, "positions": {"languages": {"xx": {"text": "t.txt"}}}}
)


def lines(folder, count):
    write(folder / "t.txt", "".join(f"line {i}\n" for i in range(count)))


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


def test_work_of_an_earlier_version_is_done_again(tmp_path):
    run = open_run(tmp_path)
    run.store.compute(text := run.language("free-case").text)
    manifest = run.store.manifest(text)
    write(run.store.folder(text) / "unit.json", json.dumps(manifest | {"version": 0}))
    assert [run.store.compute(text).status for _ in range(2)] == ["computed", "reused"]

"""`polyprobe rehearse`, and the arithmetic of its estimates."""

import re
from dataclasses import replace

import pytest
from conftest import TINY, open_run, write

from polyprobe import cli
from polyprobe.book.contents import choose, list_jobs
from polyprobe.corpora.grammar import Grammar
from polyprobe.io import sources
from polyprobe.io.files import write_json
from polyprobe.jobs.job import with_needs
from polyprobe.preparing import abridging
from polyprobe.preparing.abridging import RehearsingStore
from polyprobe.run import Run

OWN = """
disambiguation: null
positions:
  languages:
    {fixed-case: null, fixed-nocase: null, free-case: null, free-nocase: null, xx: {text: xx.txt}}
  encodings: [relative]
  sweep: []
  model: {layers: 1, width: 16, heads: 2}
execution: {workers: 1}
"""


def write_text(folder, sentences):
    lines = (" ".join(sentence.tree.words) for sentence in Grammar(0, 1).sentences(sentences))
    write(folder / "xx.txt", "\n".join(lines) + "\n")


@pytest.mark.slow
def test_a_rehearsal_kills_and_resumes_and_leaves_the_run_alone(tmp_path, capsys):
    write_text(tmp_path, 400)
    run = open_run(tmp_path, OWN)
    run.store.compute(run.language("xx").text)
    before = {file: file.stat().st_mtime_ns for file in run.folder.rglob("*")}
    assert cli.main(["rehearse", run.source, "--out", str(run.folder), "--steps", "3"]) == 0
    said = capsys.readouterr().out
    assert "Killed pretrain xx relative, which resumed at step 1." in said
    assert re.search(r"(?s)Device: .*Peak memory.* tokens a second.* hours on .* take about", said)
    assert all(
        re.search(rf"\b{unit.kind} +(CPU|device)", said) for unit in list_jobs(run, choose(None))
    )
    after = {f: f.stat().st_mtime_ns for f in run.folder.rglob("*") if "rehearsal" not in f.parts}
    assert after == before and not (run.folder / "rehearsal/units").exists()


def test_a_rehearsal_that_fails_says_why_and_estimates_nothing(tmp_path, in_process, capsys):
    write_text(tmp_path, 5)
    run = open_run(tmp_path, OWN)
    assert cli.main(["rehearse", run.source, "--out", str(run.folder)]) == 1
    said = capsys.readouterr()
    assert "FAILED text xx: The text has only" in said.err and "hours" not in said.out


def test_the_papers_units_are_abridged_at_their_real_size(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_hub_revision", lambda repository: "main")
    run = Run("paper", "eu,ta", str(tmp_path))
    units = list_jobs(run, choose("05-08"))
    first = {abridging.shape(unit): unit for unit in reversed(units)}
    short = with_needs(abridging.abridged(unit, 7, run.store) for unit in first.values())
    assert {unit.kind for unit in short} == {unit.kind for unit in units} and len(short) < 35
    trainings = sorted((unit for unit in short if unit.kind == "pretrain"), key=str)
    recipe = replace(run.settings.pretraining, steps=7, evaluate_every=7)
    assert [(unit["encoding"], unit["size"], unit["settings"]) for unit in trainings] == [
        (encoding, run.settings.model, recipe) for encoding in ("absolute", "none", "relative")
    ]
    assert {unit["max_lines"] for unit in short if unit.kind == "text"} == {abridging.LINES}


def test_estimates_grow_with_steps_evaluations_and_data(tmp_path):
    run = open_run(tmp_path, TINY.replace("ud: {epochs: 1", "ud: {epochs: 3"))
    tuning = run.language("free-case").finetuning("none", "ud", 1)
    store = RehearsingStore(run.folder, run.profile.execution)

    def seconds(real, steps):
        short = abridging.abridged(real, steps, store)
        timed = {"seconds": 10, "training": 2, "evaluating": 1, "steps": steps - 1, "bytes": 0}
        write_json(run.folder / f"measured/{short.key}.json", timed)
        return abridging.cost(real, short, store)[0]

    # The killed training timed 4 steps. The real one has 20, and two evaluations.
    assert seconds(tuning["model"], 5) == 7 + 5 * 2 + 2 * 1
    # Three epochs of 50 sentences, from one of 24.
    assert seconds(tuning, 1) == pytest.approx(7 + 150 / 24 * 2 + 3 * 1)


def test_a_rehearsal_uses_the_device_that_the_command_names(tmp_path, monkeypatch):
    devices = []
    monkeypatch.setattr(
        "polyprobe.preparing.rehearsing._rehearse",
        lambda run, *_: devices.append(run.store.execution.device),
    )
    cli.main(["rehearse", "--out", str(tmp_path), "--device", "cuda:1"])
    assert devices == ["cuda:1"]

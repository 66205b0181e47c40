"""What each release gave and stored keeps working. tests/release/record.py makes an archive."""

import json
import re
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT, polyprobe_here, real_model
from release import observe
from ruamel.yaml import YAML
from transformers import AutoModelForMaskedLM, AutoTokenizer

from polyprobe.book import Chapter, records
from polyprobe.book.contents import choose, list_jobs
from polyprobe.book.results import Results
from polyprobe.book.tables import read_csv
from polyprobe.book.upgrading import upgrade
from polyprobe.experiments.order_by_task import order_jobs
from polyprobe.io import sources
from polyprobe.positions import encoder  # noqa: F401  (registers our models)
from polyprobe.run import Run

PROFILE = "profile/small.yml"
# What CHANGELOG.md tells a profile to say, so that it reuses its training.
OLD_VALUES = {
    "positions": {
        "corpus": {"hold_out_tests": False},
        "finetuning": {task: {"drop_repeats": False} for task in ("ud", "ner", "topic")},
    }
}
OLD_LAPTOP = {"positions": {"finetuning": {t: {"drop_repeats": False} for t in ("ud", "topic")}}}
THIRD_LAPTOP = {
    "positions": {
        "controls": {"pretrained": "google-bert/bert-base-multilingual-cased"},
        "sharing": {"checks": ["narrow", "wide_start"], "again": ["eu", "en"]},
    }
}
THIRD_PAPER = {"positions": {"sharing": {"again": ["eu", "en"]}}}
OLD_PAPER = {"extends": "paper-extended", "positions": {"corpus": {"keep_old_text": True}}}
THIRD = "0.3.0"
TRAINING = ("text", "tokenize", "pretrain", "untrained", "finetune", "parse_tags")


def merged(base, more):
    if not isinstance(base, dict) or not isinstance(more, dict):
        return more
    return base | {key: merged(base.get(key), value) for key, value in more.items()}


@pytest.fixture(params=["0.1.0", "0.2.0", "0.3.0", "0.4.0"])
def recorded(request, tmp_path, monkeypatch):
    """Work in a copy of what the release left behind."""
    with tarfile.open(ROOT / f"tests/release/{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    if request.param < THIRD:
        profile = YAML(typ="safe").load(Path(PROFILE))
        Path(PROFILE).write_text(json.dumps(merged(profile, OLD_VALUES)))
    return json.loads(Path("recorded.json").read_text()) | {"release": request.param}


def assert_holds(now, then, where="", tolerance=1e-4):
    """Mappings may have gained keys. All else is as it was, but for a processor's rounding."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{where}.{key}", tolerance)
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for number, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{number}]", tolerance)
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=tolerance, abs=tolerance), where
    else:
        assert now == then, where


def tables():
    return {path.stem: read_csv(path) for path in Path("run/results").glob("*.csv")}


def test_arguments_keep_their_names_places_and_defaults(recorded):
    now = observe.signatures()
    for name, then in recorded["signatures"].items():
        then = [
            [*argument[:2], "'auto'"] if argument[0] == "readout" else argument for argument in then
        ]
        positional = [argument for argument in then if argument[1] != "KEYWORD_ONLY"]
        assert now[name][: len(positional)] == positional
        assert all(argument in now[name] for argument in then)
        assert all(argument[2] is not None for argument in now[name] if argument not in then)


def test_the_library_gives_what_it_gave(recorded):
    assert_holds(observe.first_study(), recorded["first_study"])
    now, then = observe.second_study(recorded["model"]), recorded["second_study"]
    for scores, old in zip(now["likelihood"], then["likelihood"], strict=True):
        assert pd.isna(scores.pop(0)) and old.pop(0)  # that sentence holds an unknown token
    assert_holds(now, then)


def test_fits_give_what_they_gave(recorded, r):
    assert_holds(observe.fits(), recorded["fits"])


def test_commands_give_what_they_gave(recorded):
    real_model("distilbert/distilbert-base-uncased")
    for what, now in observe.listings().items():
        now, then = (
            {re.sub("^(done|to do) +", "", x) for x in lines}
            for lines in (now, recorded["listings"][what])
        )
        assert then and then <= now, what
    if recorded["release"] < THIRD:
        for bound in ("low", "high"):  # they were a bootstrap's
            del recorded["commands"]["score"][1][bound]
    then = json.loads(json.dumps(recorded["commands"]).replace("Units:", "Jobs:"))
    assert_holds(observe.commands(), then, tolerance=2e-4)


@pytest.mark.parametrize("name", ["demo", "laptop", "paper"])
def test_profiles_keep_their_settings_and_their_work_its_keys(recorded, monkeypatch, name):
    monkeypatch.setattr(sources, "_hub_revision", lambda repository: "main")
    own = {"extends": name.replace("demo", "base")} | OLD_VALUES
    if name == "laptop":
        first = recorded["release"] == "0.1.0"
        own = {"extends": "laptop-1"} if first else {"extends": name} | OLD_LAPTOP
        own = own if first else merged(own, THIRD_LAPTOP)
    if recorded["release"] == THIRD:
        own = {"extends": name} | {"laptop": THIRD_LAPTOP, "paper": THIRD_PAPER}.get(name, {})
    if recorded["release"] > THIRD:
        own = {"extends": name}
    if name == "paper":
        own = merged(own, OLD_PAPER)
    Path("old.yml").write_text(json.dumps(own))
    run = Run("old.yml", out="scratch")
    now = run.profile.model_dump(mode="json", by_alias=True)
    settings = json.dumps(recorded["profiles"][name]).replace('"in_place"', '"auto"')
    settings = json.loads(settings.replace("units_per_job", "jobs_per_task"))
    settings["disambiguation"].pop("resamples", None)
    assert_holds(now, settings, tolerance=0)
    keys = {unit.key for unit in list_jobs(run, choose("07,08"))}
    keys |= {job.key for _, job in order_jobs(run)}  # which no notebook asks for
    assert [unit for unit, key in recorded["keys"][name].items() if key not in keys] == []


def test_all_training_is_reused_and_every_table_read(recorded):
    run, stored = Run(PROFILE, out="run"), list(Path("run/units").glob("*/*/"))
    units = list_jobs(run, choose(None))
    assert {unit.key for unit in units} >= {path.name for path in stored}
    reused = {unit.key for unit in units if run.store.is_done(unit)}
    assert reused >= {path.name for path in stored if path.parent.name in TRAINING} != set()
    before = tables()
    upgrade(results := Results(run.folder, run))
    assert len(before) >= 16 and records.current_records(results) == records.read_records(
        run.folder
    )
    for name, table in before.items():
        read, fresh = results.read(name)
        assert fresh or table.empty, name
        pd.testing.assert_frame_equal(read[list(table)], table, check_dtype=bool(len(table)))


@pytest.mark.parametrize("recorded", ["0.4.0"], indirect=True)
def test_a_users_own_table_column_and_figure_open_and_are_current(recorded):
    assert polyprobe_here("report", "run").returncode == 0
    assert "The R² of each layer of both models." in Path("run/report.html").read_text("utf-8")
    later = Chapter("later", PROFILE, None, "run")
    assert len(later.read("my_layers")) == 6 and later.read("best_r2").optimism.notna().all()
    pd.read_csv("pairs.csv")[1:].to_csv("pairs.csv", index=False)
    assert Chapter("later", PROFILE, None, "run").read("my_layers").empty


def test_an_old_folder_is_not_current_under_other_settings_and_loses_nothing(recorded):
    other = merged(YAML(typ="safe").load(Path(PROFILE)), {"positions": {"model": {"layers": 4}}})
    Path("profile/other.yml").write_text(json.dumps(other))
    assert Chapter("mine", "profile/other.yml", None, "run").read("losses").empty
    assert len(Chapter("mine", PROFILE, None, "run").read("losses"))


def test_every_pretrained_model_loads(recorded):
    folders = list(Path("run/units/pretrain").glob("*/"))
    assert len(folders) >= 3
    for folder in folders:
        model, report = AutoModelForMaskedLM.from_pretrained(folder, output_loading_info=True)
        assert not any(report.values())
        inputs = AutoTokenizer.from_pretrained(folder)("bado mize", return_tensors="pt")
        assert model(**inputs).logits.isfinite().all()


def test_half_finished_trainings_resume_and_end_as_they_would_have(recorded):
    run, whole = Run(PROFILE, out="halfway"), Run(PROFILE, out="run")
    units = {str(unit): unit for unit in list_jobs(run, choose("07"))}
    for name, step in {"pretrain toy relative": 13, "finetune toy none ud seed 1": 4}.items():
        assert run.store.compute(units[name]).status == "computed"
        assert f"Resumed at step {step}." in run.store.log_file(units[name]).read_text()
        now, then = (
            json.loads((r.store.folder(units[name]) / "result.json").read_text())
            for r in (run, whole)
        )
        assert_holds(now, then, tolerance=1e-3)


@pytest.mark.slow
def test_a_run_of_the_release_can_be_carried_on(recorded, r):
    then = tables()["siblings"].estimate[0]
    done = polyprobe_here("run", PROFILE, "--out", "run", "--only", "09", "--language", "en")
    assert done.returncode == 0, done.stderr
    now = tables()["claims"].set_index("id").run_value["siblings"]
    assert now == pytest.approx(then, abs=1e-3, nan_ok=True) and list(
        Path("run").glob("*/earlier/c*")
    )
    assert "Run notebook 02 first" not in Path("run/report.html").read_text()

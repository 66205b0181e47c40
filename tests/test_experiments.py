"""A cell asks for any condition, and trying things spoils nothing."""

import ast
import dataclasses
import json
import re
import shutil
import subprocess
import sys

import jupytext
import nbformat
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, TINY, open_run, write

import polyprobe as pp
from polyprobe.book import contents
from polyprobe.book.results import read_csv
from polyprobe.engine.units import Unit, describe
from polyprobe.files import sha256
from polyprobe.positions.settings import Pretraining


@pytest.fixture
def siblings(tmp_path, tiny_bert, in_process):
    pp.read_pairs("demo-en").head(18).to_csv(tmp_path / "pairs.csv", index=False)
    shutil.copytree(tiny_bert, tmp_path / "multi")
    write(tmp_path / "multi/README", "Another revision.")
    models = [{"name": str(tiny_bert), "label": "mono", "language": "en", "sibling": "multi"}]
    study = {"stimuli": {"en": "pairs.csv"}, "models": [*models, "multi"], "resamples": 100}
    return open_run(tmp_path, json.dumps({"positions": None, "disambiguation": study}))


def test_any_intervention_gives_what_the_library_does(siblings, tiny_bert):
    changes = [pp.Intervention("boost_cue", 2.5, (2, 3)), pp.Intervention("remove_components", 3)]
    effects = siblings.intervene(siblings.models, siblings.stimuli, changes)
    found = effects.query("model == 'mono' and quantity == 'monolingual'")
    pairs = pp.read_pairs("demo-en").head(18)
    best = [pp.measure(tiny_bert, pairs, change).r2.r2.max() for change in [None, *changes]]
    assert list(found.condition) == ["boost cue, dose 2.5, layers 2 to 3", "remove 3 components"]
    np.testing.assert_allclose(found.estimate, np.subtract(best[1:], best[0]), atol=1e-6)
    r2 = siblings.measure(str(tiny_bert), "en", changes[0])
    assert r2.r2.max() == pytest.approx(best[1]) and set(r2.model) == {"mono"}


def test_a_condition_that_cannot_be_had_is_named(siblings):
    assert siblings.intervene(None, None, pp.Intervention("remove_components", 99)).empty
    assert "too few sentences" in siblings.told["skipped"]["“remove 99 components” for en"]
    assert set(siblings.measure([*siblings.models, "./nowhere"]).model) == {"mono", "multi"}
    assert "nowhere" in siblings.told["skipped"]


def test_the_plan_follows_the_notebooks_own_conditions(siblings, tmp_path, monkeypatch):
    part = contents.OWNER["interventions"]
    before, source = set(map(str, siblings.units(part))), part.source.read_text("utf-8")
    monkeypatch.setattr(contents, "NOTEBOOKS", tmp_path)
    write(part.source, source.replace("for dose in (1, 2)", "for dose in (1, 5)"))
    assert before ^ set(map(str, siblings.units(part))) == {
        f"intervene mono en {name} {dose} all"
        for name in ("split_target", "split_target_other")
        for dose in (2, 5)
    }


def test_another_seed_is_computed_and_the_rest_reused(tmp_path, in_process):
    run = open_run(tmp_path)
    first = run.finetune("topic", "free-case", "none")
    stored = {path: path.stat().st_mtime_ns for path in run.folder.glob("units/*/*/unit.json")}
    both = run.finetune("topic", "free-case", "none", seeds=np.array([1, 7]))
    pd.testing.assert_frame_equal(both[both.seed == 1], first)
    assert set(both.seed) == {1, 7} and len(list(run.folder.glob("units/finetune/*/"))) == 2
    assert stored == {path: path.stat().st_mtime_ns for path in stored}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"languages": "fr"}, "Unknown language 'fr'. Valid names: fixed-nocase"),
        ({"encodings": ["sine"]}, "Valid names: none, absolute"),
        ({"tasks": "parsing"}, "Valid names: ud, ner, topic"),
        ({"seeds": [1.5]}, "whole numbers"),
    ],
)
def test_a_wrong_argument_is_one_line_in_a_notebook(tmp_path, arguments, message):
    with pytest.raises(pp.InputError, match=message) as caught:
        open_run(tmp_path).finetune(**arguments)
    assert caught.value._render_traceback_() == [f"InputError: {caught.value}"]


def test_a_new_setting_changes_a_key_only_once_it_is_used():
    values = (9, 8, 1, 0.1, 2, 0, 0.2, 9)
    later = dataclasses.make_dataclass(
        "Later", [("new", int, 3)], bases=(Pretraining,), frozen=True
    )
    assert describe(later(*values)) == describe(Pretraining(*values))
    assert describe(later(*values, new=4)) != describe(Pretraining(*values))


def test_a_unit_needs_the_units_inside_its_arguments():
    kind = dataclasses.make_dataclass(
        "Mean", [("parts", list)], bases=(Unit,), namespace={"kind": "mean"}, frozen=True, eq=False
    )
    one, two = kind("one", [1]), kind("two", [2])
    assert kind("both", [one, {"more": (two,)}]).needs == [one, two]


def test_a_table_of_other_settings_is_kept_when_it_is_replaced(tmp_path):
    losses = pd.DataFrame([{"language": "free-case", "encoding": "none", "step": 1, "loss": 2}])
    run = open_run(tmp_path)
    assert run.results.write("losses", losses, ["free-case"]) is None
    assert run.results.write("losses", losses.assign(loss=3), ["free-case"]) is None
    other = open_run(tmp_path, TINY.replace("steps: 20", "steps: 9"))
    kept = other.results.write("losses", losses.assign(loss=4), ["free-case"])
    assert list(read_csv(kept).loss) == [3] and other.earlier_tables() == [kept]
    assert list(other.results.read("losses")[0].loss) == [4]


@pytest.mark.parametrize(
    ("folders", "forbidden"),
    [
        ("corpora disambiguation positions typology stats", "engine studies book"),
        ("engine", "studies book corpora disambiguation positions typology"),
        ("studies plots", "book"),
        ("book", ""),
    ],
)
def test_a_layer_knows_only_those_below_it(folders, forbidden):
    files = [f for name in folders.split() for f in (ROOT / "lib/polyprobe" / name).rglob("*.py")]
    imports = re.compile(
        rf"polyprobe(\.| import .*)({'|'.join([*forbidden.split(), 'running'])})\b"
    )
    assert files and [file.name for file in files if imports.search(file.read_text("utf-8"))] == []
    for file in files:
        constants = [n for n in ast.walk(ast.parse(file.read_bytes())) if type(n) is ast.Constant]
        assert file.name == "contents.py" or not {n.value for n in constants} & {*contents.CHAPTERS}


@pytest.mark.slow
def test_an_edited_notebook_shows_its_result_and_leaves_the_run_alone(demo, tmp_path):
    def own_files():
        found = [demo / "report.html", demo / "provenance.json"]
        found += [f for name in ("results", "figures", "records") for f in demo.glob(f"{name}/*.*")]
        return {file: sha256(file) for file in found}

    source = contents.OWNER["interventions"].source.read_text("utf-8")
    edited = source.replace("for dose in (1, 2)", "for dose in (1, 3)")
    jupytext.write(jupytext.reads(edited, "py:percent"), tmp_path / "edited.ipynb")
    before, command = own_files(), [sys.executable, "-m", "papermill", "edited.ipynb", "out.ipynb"]
    # Up to the edit it is the book, whose figure would be drawn again; so edit an early cell too.
    notebook = nbformat.read(tmp_path / "edited.ipynb", 4)
    next(cell for cell in notebook.cells if cell.cell_type == "code").source += "\nmine = 1"
    nbformat.write(notebook, tmp_path / "edited.ipynb")
    subprocess.run([*command, "-p", "out", demo], cwd=tmp_path, check=True)
    assert own_files() == before and "has been edited" in (tmp_path / "out.ipynb").read_text()
    drawn = set(pd.read_csv(demo / "trials/figures/intervening_on_tokenization.csv").condition)
    assert "split target, dose 3" in drawn and "split it twice as far" not in drawn

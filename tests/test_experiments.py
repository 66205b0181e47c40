"""A cell asks for any condition, and a new encoding needs only its class."""

import ast
import dataclasses
import importlib
import json
import re
import shutil
import sys
from graphlib import TopologicalSorter

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, TINY, open_run, write

import polyprobe as pp
from polyprobe.jobs.job import describe
from polyprobe.positions.encodings import ENCODINGS
from polyprobe.positions.settings import Pretraining


@pytest.fixture
def siblings(tmp_path, tiny_bert, in_process):
    pp.read_pairs("demo-en").head(18).to_csv(tmp_path / "pairs.csv", index=False)
    shutil.copytree(tiny_bert, tmp_path / "multi")
    write(tmp_path / "multi/README", "Another revision.")
    models = [{"name": str(tiny_bert), "label": "mono", "language": "en", "sibling": "multi"}]
    study = {"stimuli": {"en": "pairs.csv"}, "models": [*models, "multi"]}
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


def test_a_table_of_one_layer_keeps_the_models_number_of_layers(siblings):
    first = siblings.measure(table=lambda measured, pairs: measured.r2.head(1))
    assert set(first.layer) == {0} and set(first.layers) == {siblings.measure().layer.max()}


def test_a_condition_that_cannot_be_had_is_named(siblings):
    assert siblings.intervene(None, None, pp.Intervention("remove_components", 99)).empty
    assert "too few sentences" in siblings.told["skipped"]["“remove 99 components” for English"]
    assert set(siblings.measure([*siblings.models, "./nowhere"]).model) == {"mono", "multi"}
    assert "nowhere" in siblings.told["skipped"]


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


def test_no_modules_import_one_another_in_a_circle():
    lib = ROOT / "lib"
    needs = {}
    paths = {".".join(f.relative_to(lib).with_suffix("").parts): f for f in lib.rglob("*.py")}
    paths = {module.removesuffix(".__init__"): path for module, path in paths.items()}
    for module, path in paths.items():
        imports = [n for n in ast.walk(ast.parse(path.read_bytes())) if type(n) is ast.ImportFrom]
        # `from package import module` needs that module, and not the package's own code.
        whole = {(f"{n.module}.{a.name}", n.module) for n in imports for a in n.names}
        named = {inner if inner in paths else outer for inner, outer in whole}
        needs[module] = named & paths.keys()
    assert len(list(TopologicalSorter(needs).static_order())) == len(paths)


@pytest.fixture
def alibi(tmp_path, monkeypatch):
    """Add the encoding of docs/code.md, with a text replaced."""
    (code,) = re.findall(
        r"```python\n(class Alibi.*?)```", (ROOT / "docs/code.md").read_text(), re.S
    )
    monkeypatch.syspath_prepend(tmp_path)

    def add(old="", new=""):
        name = f"alibi{len(list(tmp_path.glob('alibi*')))}"
        imports = "from polyprobe.positions.encodings import Encoding, torch\n"
        write(tmp_path / f"{name}.py", imports + code.replace(old, new))
        importlib.invalidate_caches()
        sys.modules.pop(name, None)
        importlib.import_module(name)
        return open_run(tmp_path, TINY.replace("none, relative", "relative, alibi"))

    yield add
    del ENCODINGS["alibi"]


def test_a_new_encoding_gets_its_controls_and_editing_it_recomputes_its_models(alibi, in_process):
    run = alibi()
    assert set(run.finetune("ud", "free-case").encoding) == {"relative", "alibi"}
    assert "alibi" in set(run.controls("ud", "free-case").name)
    for change, is_reused in {("name=", "name = "): True, ("-8", "-4"): False}.items():
        language = alibi(*change).language("free-case")
        assert run.store.is_done(language.finetuning("alibi", "ud", 1)) == is_reused
        assert run.store.is_done(language.finetuning("relative", "ud", 1))


def test_a_profile_can_add_to_the_models_that_it_inherits(tmp_path):
    run = open_run(tmp_path, "disambiguation: {add_models: [albert/albert-base-v2]}")
    assert [model.label for model in run.models][-2:] == ["mBERT", "ALBERT base v2"]

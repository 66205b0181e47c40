"""methods.md and references.bib say only what a run has used, and lose nothing of a user's."""

import json
import re
import tarfile

import pandas as pd
import pytest
from conftest import ROOT, write

import polyprobe as pp
from polyprobe.book import records
from polyprobe.book.basis import Basis
from polyprobe.book.provenance import read_provenance
from polyprobe.book.results import Results
from polyprobe.book.tables import our_columns
from polyprobe.experiments import ownership
from polyprobe.io.files import read_json, write_json
from polyprobe.methods import citations
from polyprobe.methods.writing import write_methods
from polyprobe.profile import declared_models, load_profile
from polyprobe.site.report import write_report

BERT = "google-bert/bert-base-cased"
MBERT = "google-bert/bert-base-multilingual-cased"
COMMIT = "c" * 40
CLAIM = {"study": "disambiguation", "source": "measured here", "run_value": 0.1, "attempted": True}
CLAIM |= {"rule": "", "reason": "", "illustration": False}
MIXED = "r2 ~ multilingual + (1|model)"


def make_run(folder, models=None, data=None, profile="laptop", settings=None, **tables):
    """A folder as a run leaves it, with only what the methods read."""
    settings = settings or settings_of(profile)
    versions = {"polyprobe": "9.9", "torch": "2.0", "lme4": "1.1", "R": "4.5"}
    provenance = {"format": 1, "profile": profile, "settings": settings, "versions": versions}
    write_json(folder / "provenance.json", provenance | {"models": {"gone/model": COMMIT}})
    used = {"models": models or {}, "data": data or {}}
    write_json(folder / "records/02.json", records.blank("02", "02_disambiguation", []) | used)
    for name, rows in tables.items():
        rows = pd.DataFrame(rows)
        rows = rows.assign(**{c: None for c in our_columns(name) if c not in rows})
        Results(folder).write(name, rows, [], {"": Basis()})


def settings_of(profile):
    return load_profile(profile).model_dump(mode="json", by_alias=True)


def methods_of(folder):
    """The text, once it is seen to cite just what the bibliography holds."""
    current = list(records.current_records(results := Results(folder)).values())
    write_methods(results, current, read_provenance(folder))
    text = (folder / "methods.md").read_text()
    prose = text.partition("## References")[0]
    held = set(re.findall(r"(?m)^@\w+\{(\w+),", (folder / "references.bib").read_text()))
    cited = set()
    for key in citations.bib_entries():
        authors, year = citations.authors_and_year(key)
        if f"{authors}, {year}" in prose or f"{authors} ({year})" in prose:
            cited.add(key)
    assert held == cited
    assert len(re.findall(r"\n\n## \w+.{0,20}\n\n", text)) == text.count("## ")
    return text


def two_models(folder, **more):
    best = [{"source": "measured", "language": "en", "model": "BERT"}]
    models = {BERT: COMMIT, MBERT: COMMIT}
    make_run(folder, models, {"raw-c": "sha256:0"}, best_r2=best, siblings=best, **more)


def test_two_models_are_described_and_nothing_else(tmp_path):
    claims = [
        CLAIM | {"claim": "A gap.", "test": "jackknife over words"},
        CLAIM | {"claim": "Too few.", "test": MIXED, "attempted": False},
        CLAIM | {"claim": "Theirs.", "test": "cost ~ 1", "source": "paper's tables: 7 languages"},
    ]
    two_models(tmp_path, claims=claims, losses={"language": [], "encoding": []})
    text = methods_of(tmp_path)
    assert (
        f"`{BERT}` (Devlin et al., 2019), from the Hugging Face hub at revision `{COMMIT}`" in text
    )
    assert "RAW-C (Trott & Bergen, 2021)" in text
    assert "- By jackknife over words:\n  - A gap." in text
    assert "polyprobe 9.9" in text
    for unused in ("retrain", "Mixed models", "SAW-C", "gone/model", "Too few", "Theirs", "Tatar"):
        assert unused not in text


def test_a_mixed_model_brings_its_formula_and_its_software(tmp_path):
    two_models(tmp_path, claims=[CLAIM | {"claim": "A penalty.", "test": MIXED}])
    text = methods_of(tmp_path)
    assert f"`{MIXED}`" in text
    assert "Bates et al., 2015" in text
    assert "lme4 1.1" in text


def test_what_is_the_users_own_has_no_path_and_stays_text(tmp_path):
    file = "/home/me/secret/`<b>pairs.csv"
    settings = settings_of("demo")
    settings["disambiguation"]["stimuli"] = {"de": {"file": file, "rated_by": "<i>*30*</i>\n# x"}}
    models = {"/home/me/secret/bert-base-cased": "0123456789abcdef"}
    models["google-bert/bert-base-german-cased@main"] = COMMIT
    make_run(tmp_path, models, {file: "sha256:" + "a" * 64}, settings=settings)
    text = methods_of(tmp_path)
    assert "secret" not in text
    assert "Devlin" not in text
    assert "`bert-base-cased`, a local folder with the checksum `0123456789abcdef`" in text
    assert "`` `<b>pairs.csv ``" in text
    assert r"rated by &lt;i&gt;\*30\*&lt;/i&gt; \# x" in text
    assert text.count("You must supply its citation") == 3


def test_the_demos_data_are_called_what_they_are(tmp_path):
    data = {"demo-en": "sha256:0", "/runs/demo/generated/0123456789abcdef/text.txt": "sha256:0"}
    losses = [{"language": "free-case", "encoding": "relative"}]
    make_run(tmp_path, data=data, profile="demo", losses=losses)
    text = methods_of(tmp_path)
    assert "model-labelled" in text
    assert "`free-case` (freedom 1, case 1)" in text
    assert "200 updates of 32 sequences, with 30% of the tokens masked" in text
    for unused in ("text.txt", "Muon", "fine-tuned", "`fixed-case`"):
        assert unused not in text


def test_experiments_on_frozen_models_and_on_sharing(tmp_path):
    settings = settings_of("laptop")
    settings["positions"]["word_parser"] = {"model": MBERT}
    zeroed = {"positions": "zeroed", "seed": 1}
    make_run(
        tmp_path,
        data={"source:ud/tr/dev": "", "source:panx/tr/dev": "", "source:kind/it/dev": ""},
        settings=settings,
        word_parser=[{"language": "tr", "words": "forms"}],
        tradeoff=[{"language": "tr", "instrument": "parser"}],
        encoder_scores=[{"language": "tr", "task": "ner", "encoder": "mine"} | zeroed],
        sharing=[{"language": "tr", "condition": "matched_vocabulary", "width": 64}],
    )
    text = methods_of(tmp_path)
    assert f"static word vectors of `{MBERT}`" in text
    assert "`mine`" in text and "Ghosh et al" in text
    assert "`matched_vocabulary`" in text
    assert "`shared_layers`" not in text
    assert "`UD_Turkish-Kenet`" in text
    assert "WikiANN" in text
    assert "The data set `kind`. We took it from `dhfbk/KIND`" in text


def test_an_edit_is_kept_and_our_own_earlier_text_is_not(tmp_path, capsys):
    make_run(tmp_path)
    assert "measured nothing yet" in methods_of(tmp_path)
    two_models(tmp_path)
    ours = methods_of(tmp_path)
    assert not (tmp_path / "results/earlier").exists()

    write(tmp_path / "methods.md", ours + "My own sentence.\n")
    write(tmp_path / "references.bib", "@misc{mine}")
    assert methods_of(tmp_path) == ours
    kept = {path.suffix: path.read_text() for path in tmp_path.glob("results/earlier/*")}
    assert kept == {".md": ours + "My own sentence.\n", ".bib": "@misc{mine}"}
    assert "Your methods.md is kept as results/earlier/" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["methods.md", "references.bib"])
def test_a_folder_with_the_users_own_file_is_refused(tmp_path, name):
    write(tmp_path / name, "All that I have written for my own paper.")
    with pytest.raises(pp.InputError, match=f"{name} is yours"):
        ownership.claim(tmp_path, None, [])


@pytest.mark.parametrize(
    "release", sorted(ROOT.glob("tests/release/*.tar.xz")), ids=lambda path: path.name
)
def test_a_folder_of_an_earlier_release_gets_both(tmp_path, release):
    with tarfile.open(release) as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / "run"
    provenance = read_json(folder / "provenance.json")
    provenance["models"]["gone/model"] = COMMIT
    write(folder / "provenance.json", json.dumps(provenance))
    page = write_report(folder, None).read_text()
    assert 'href="methods.md"' in page
    assert 'href="references.bib"' in page
    text = methods_of(folder)
    assert "`mono`, a local folder" in text
    assert "We pretrained" in text
    assert "gone/model" not in text


def test_every_model_that_we_ship_has_an_entry():
    assert all(map(citations.key_for_model, declared_models()))
    bundled = (ROOT / "data/references.bib").read_text()
    assert len(re.findall("(?m)^@", bundled)) == len(citations.bib_entries())
    # Or a reader could not tell which of two works is meant.
    short = [citations.authors_and_year(key) for key in citations.bib_entries()]
    assert len(set(short)) == len(short)

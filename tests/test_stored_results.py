"""The project's stored results: when they stand in for a job, and that ours are whole and right."""

import json
import re
import runpy
import shutil
import time
from dataclasses import replace

import pandas as pd
import pytest
from conftest import ROOT, TINY, open_run, polyprobe_here, real_file, real_model, write

from polyprobe import plots, pretrained
from polyprobe.book import Chapter, records
from polyprobe.book.additions import added
from polyprobe.book.contents import asked_jobs, choose, list_jobs
from polyprobe.io import sources
from polyprobe.io.files import read_json, write_json
from polyprobe.jobs import stored_results
from polyprobe.profile import load_profile
from polyprobe.run import Run
from polyprobe.site import checking
from polyprobe.site.report import write_report

REUSING = TINY + "reuse_results: true\n"
SCRIPT = runpy.run_path(str(ROOT / "scripts/store_results.py"))


@pytest.fixture
def ours(tmp_path, monkeypatch, in_process):
    """The run whose results stand in for the project's."""
    run = open_run(tmp_path, out="ours")
    run.finetune("ud", "free-case", "none")
    index = {"made_with": dict.fromkeys(["polyprobe", "torch", "transformers"], "0.1"), "jobs": {}}
    monkeypatch.setattr(stored_results, "FOLDER", tmp_path / "stored")
    monkeypatch.setattr(stored_results, "index", lambda: index)
    for job in list_jobs(run, choose("07")):
        if job.kind in stored_results.FILES and run.store.is_done(job):
            SCRIPT["store"](job, run)
            index["jobs"][job.key] = {"job": str(job), "version": job.version}
    return run


def computed(run):
    return sorted(path.parts[-3] for path in run.folder.glob("units/*/*/unit.json"))


def test_a_stored_result_needs_nothing_behind_it_and_says_so(tmp_path, ours, capsys):
    run = open_run(tmp_path, REUSING)
    scores = run.finetune("ud", "free-case", "none")
    assert "Stored results for fine-tuning" in capsys.readouterr().err
    pd.testing.assert_frame_equal(scores, ours.finetune("ud", "free-case", "none"))
    assert computed(run) == []


def test_another_seed_or_a_models_weights_are_computed(tmp_path, ours):
    run = open_run(tmp_path, REUSING)
    assert (run.pretrained("free-case", "none")["none"] / "model.safetensors").is_file()
    assert computed(run) == ["pretrain", "text", "tokenize"]
    assert set(run.finetune("ud", "free-case", "none", [1, 2]).seed) == {1, 2}
    assert computed(run).count("finetune") == 1


@pytest.mark.parametrize("why", ["profile", "force", "version"])
def test_a_job_is_computed_where_its_stored_result_must_not_count(tmp_path, ours, why):
    run = open_run(tmp_path, TINY if why == "profile" else REUSING)
    job = run.language("free-case").text
    if why == "force":
        run.store = replace(run.store, since=time.time())
    if why == "version":
        stored_results.index()["jobs"][job.key]["version"] += 1
    assert run.compute([job])[job].status == "computed"


def test_a_job_that_is_computed_anyway_is_compared_with_ours(tmp_path, ours):
    job = ours.language("free-case").model("none")
    file = stored_results.file(job.kind, job.key)
    losses = read_json(file)
    losses[-1]["value"] += 0.25
    write_json(file, losses)
    apart = checking.distances(ours.folder).set_index("kind").largest
    assert apart.to_dict() == {"finetune": 0, "pretrain": pytest.approx(0.25), "text": 0}
    write_json(file, [*losses, {"value": 1.0}])
    assert checking.distances(ours.folder).largest.max() == float("inf")


def test_figures_pages_and_methods_say_what_is_stored(tmp_path, ours):
    profile = str(write(tmp_path / "p.yml", REUSING))
    first = Chapter("first", profile, None, str(tmp_path / "run"))
    first.write("fresh", first.text("fixed-nocase"))
    first.write("mixed", first.pretrain("free-case", "none"))
    assert (first.origin("fresh"), first.origin("mixed")) == ("measured", "partly stored")

    second = Chapter("second", profile, None, str(tmp_path / "run"))
    losses = second.pretrain("free-case", "none")
    second.figure("loss", plots.lines(losses, "step", "loss", None), "The loss of one model.")
    assert read_json(second.folder / "records/figures/loss.json")["origin"].endswith(
        "; stored results"
    )
    third = Chapter("third", profile, None, str(tmp_path / "run"))
    third.table("again", third.read("mixed"))
    assert "partly stored results" in (third.folder / "figures/again.tex").read_text()

    write_report(first.folder, first)
    stored = "not computed in this run: pretraining small models (1)"
    for file in ("report.html", "notebooks/second.html", "methods.md"):
        assert stored in (first.folder / file).read_text(), file
    assert "hold stored results: mixed" in (first.folder / "notebooks/third.html").read_text()


def test_a_pinned_commit_asks_no_hub_and_gives_way_to_a_folders_own(tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "revision", None)
    monkeypatch.setattr(pretrained, "hub_revision", None)
    run = open_run(tmp_path, TINY + f"commits: {{a/b: {'c' * 40}}}")
    assert run.weights("a/b").fingerprint == "c" * 40
    write_json(run.folder / "provenance.json", {"models": {"a/b": "d" * 40}})
    assert run.only([]).weights("a/b").fingerprint == "d" * 40


def test_a_job_that_any_notebook_has_computed_is_not_called_stored():
    both = [{"jobs": {"key": ["text", origin]}} for origin in ("measured", "stored")]
    for order in (both, both[::-1]):
        assert records.account(order) == ["Jobs computed in this run's folder: preparing text (1)."]


def test_a_language_is_added_only_to_the_study_that_lacked_it(tmp_path):
    text = "extends: findings\npositions: {languages: {es: {text: es.txt}}}\n"
    run = open_run(tmp_path, text + "disambiguation: {add_models: [{name: a/b, language: en}]}")
    studies = ["disambiguation", "natural_text", "positions", "tradeoff"]
    assert [added(run, study) for study in studies] == [["b"], [], ["es"], []]


def test_findings_is_laptop_with_stored_results():
    findings, laptop = load_profile("findings"), load_profile("laptop")
    assert findings == laptop.model_copy(update={"reuse_results": True})
    assert not any(load_profile(name).reuse_results for name in ("demo", "laptop", "paper"))


def findings_in(folder):
    """With only the models that have a pinned commit, since no others have stored results."""
    run = Run("findings", out=str(folder))
    study = run.profile.disambiguation
    study.models = [model for model in study.models if model.name in run.profile.commits]
    return run


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    return findings_in(tmp_path_factory.mktemp("findings"))


def test_every_slow_job_of_findings_has_a_stored_result_and_none_is_left_over(tmp_path):
    findings = findings_in(tmp_path)
    to_do = [str(job) for job in list_jobs(findings, choose(None)) if job.kind != "measure"]
    assert to_do == [], "Run `./run_all.sh store`."
    jobs = [job for job in asked_jobs(findings, choose(None)) if job.kind != "measure"]
    assert {job.key for job in jobs} == set(stored_results.index()["jobs"])
    kept = [job for job in jobs if "skipped" not in stored_results.entry(job)]
    files = {stored_results.file(job.kind, job.key) for job in kept}
    assert files == set(stored_results.FOLDER.glob("*/*"))
    assert sum(file.stat().st_size for file in files) < 10e6


def test_no_stored_result_holds_a_sentence_or_a_path():
    """Its only long texts are our own notes."""
    for file in stored_results.FOLDER.glob("*/*.json"):
        result = read_json(file)
        for part in list(result) if isinstance(result, dict) else ():
            if part.endswith("notes"):
                del result[part]
        texts = re.findall(r'"([^"]*)"', json.dumps(result))
        assert max(len(text.split()) for text in texts) < 8, file
        assert not re.search("/(home|root|tmp|work)/", file.read_text("utf-8")), file


# How far each may lie from ours. Training depends on the processor's rounding.
CHEAP = {
    "text ta": 0,
    "describe hu": 1e-6,
    "baselines ta ud": 1e-9,
    "typology ta": 1e-6,
    "probe ta relative (untrained)": 0.03,
    "finetune ta relative ner seed 1 (untrained)": 0.08,
}


@pytest.mark.parametrize("title", CHEAP)
def test_a_cheap_job_comes_out_as_stored(findings, in_process, title):
    real_file("ud/ta/train")
    (job,) = [job for job in asked_jobs(findings, choose("01,05,07,08")) if str(job) == title]
    assert findings.compute([job], whole=True)[job].finished
    files = stored_results.file(job.kind, job.key), findings.store.folder(job) / "result.json"
    assert stored_results.difference(*files) <= CHEAP[title]


def test_a_new_treebank_costs_only_its_own_jobs(tmp_path):
    shutil.copy(real_file("ud/en/train"), tmp_path / "fi.conllu")
    text = "extends: findings\npositions: {tradeoff: {treebanks: {fi: fi.conllu}}}"
    profile = write(tmp_path / "p.yml", text)
    listed = polyprobe_here("run", profile, "--out", tmp_path / "run", "--only=05-08", "--dry-run")
    to_do = re.findall(r"(?m)^to do +(\w+ \w+)", listed.stdout)
    assert sorted(to_do) == ["describe fi", "parse_tags fi", "roles fi", "word_parser fi"]


@pytest.fixture(scope="module")
def real(tmp_path_factory, r):
    """The second study's notebooks on the real data, which `findings` has all the results for."""
    real_model("distilbert/distilbert-base-uncased")
    real_file("ud/hu/train")
    folder = tmp_path_factory.mktemp("real")
    profile = write(folder / "p.yml", "extends: findings\ndisambiguation: null")
    fourth = Chapter("04", str(profile), None, str(folder / "run"))  # its other cells need models
    fourth.write("sharing", fourth.compare_sharing())
    done = polyprobe_here("run", profile, "--out", folder / "run", "--only", "05,07,08,09")
    assert done.returncode == 0, done.stderr
    assert "Jobs: 0 computed" in done.stdout and "stored results" in done.stdout
    return folder / "run"


@pytest.mark.slow
def test_notebook_09_gives_the_committed_verdicts_on_the_real_tables(real):
    now, then = (
        pd.read_csv(file, index_col="id").filter(regex="^(positions|sharing)", axis=0)
        for file in (real / "results/claims.csv", ROOT / "figures/claims.csv")
    )
    columns = ["source", "run_value", "verdict", "headline"]
    pd.testing.assert_frame_equal(now[columns], then[columns], atol=1e-3)
    assert (now.verdict == "supported").sum() > 5 and not now.source.str.contains("here").any()
    assert not (real / "units/pretrain").exists()


@pytest.mark.slow
def test_a_readers_treebanks_join_ours_unless_their_family_is_unknown(real, tmp_path):
    """Copies of two of ours have the same keys, so that nothing need be computed."""
    folder = shutil.copytree(real, tmp_path / "run")
    for code in ("et", "lt"):
        for split in ("dev", "test"):
            shutil.copy(real_file(f"ud/{code}/{split}"), tmp_path / f"{code}-{split}.conllu")
    own = {"fi": ["et-dev.conllu", "et-test.conllu"], "xx": ["lt-dev.conllu", "lt-test.conllu"]}
    settings = {"extends": "findings", "disambiguation": None}
    settings["positions"] = {"tradeoff": {"treebanks": own}}
    profile = write(tmp_path / "mine.yml", json.dumps(settings))
    assert "xx" not in sources.families()
    chosen = ["--language", "fi,xx", "--only", "08,09"]
    done = polyprobe_here("run", profile, "--out", folder, *chosen)
    assert done.returncode == 0 and "Jobs: 0 computed" in done.stdout, done.stderr

    def treebanks_tested(run):
        source = pd.read_csv(run / "results/claims.csv", index_col="id").source
        return int(re.search(r"(\d+) treebanks", source["positions.tradeoff"])[1])

    assert treebanks_tested(folder) == treebanks_tested(real) + 1
    drawn = pd.read_csv(folder / "figures/fi+xx/word_parser_costs.csv").language
    assert {"fi", "xx", "hu"} < set(drawn)
    every = records.read_records(folder).values()
    figure = records.merged(every, "notes_on_figures")["fi+xx/word_parser_costs"]
    assert figure["marked"] == ["fi", "xx"]
    assert "family" in records.merged(every, "notes")["the treebank xx"]
    added = " ".join(records.merged(every, "added")["lines"])
    assert "Finnish is in the test" in added and "xx is not in the test" in added
    page = (folder / "report.html").read_text()
    assert page.index("Finnish is in the test") < page.index('id="The-real-study"')

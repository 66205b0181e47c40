"""The notebooks, executed, and the numbers that they produce."""

import json
import re
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
import reader
from conftest import (
    ROOT,
    assert_table6_holds,
    papermill,
    polyprobe_here,
    real_file,
    real_model,
    write,
)
from papermill import PapermillExecutionError

import polyprobe as pp
from polyprobe.book.contents import CHAPTERS, TABLES
from polyprobe.book.tables import read_csv
from polyprobe.io.files import read_json
from polyprobe.printing import figure as printing
from polyprobe.run import Run
from polyprobe.stats.claims import UNTESTED

pytestmark = pytest.mark.slow


def table(run, name):
    return read_csv(run / "results" / f"{name}.csv")


def test_the_demo_finds_the_trade_off_that_is_there_by_construction(demo):
    scores = table(demo, "scores")
    assert list(scores) == ["language", "encoding", "task", "seed", "metric", "value"]
    assert scores.value.between(0, 1).all()
    assert len(scores.groupby(["language", "encoding", "task"])) == 4 * 3 * 4
    las = scores.query("metric == 'las'").pivot_table("value", "language", "encoding")
    cost = las[["absolute", "relative"]].sub(las.none, axis=0)
    assert (cost.loc["fixed-nocase"] > 0.25).all() and (cost.loc["free-case"] < 0.05).all()
    parsed = table(demo, "word_parser").query("measure == 'las' and words == 'forms'")
    parsed = parsed.pivot_table("value", "language", "positions").eval("relative - none")
    assert parsed["fixed-nocase"] > 0.1 > parsed.filter(like="-case").max() + 0.05
    sweep = table(demo, "sweep").pivot_table("cost", "setting", "dial")
    assert (sweep.iloc[0] - sweep.iloc[-1] > 0.25).all() and sweep.case.is_monotonic_decreasing
    ratios = table(demo, "type_token_ratio").set_index("language").value
    assert ratios.filter(like="-case").min() > ratios.filter(like="nocase").max()
    probing = table(demo, "probing")
    assert len(probing) == 4 * 3 * 3
    assert probing.query("encoding == 'none'").accuracy.mean() == pytest.approx(0.5, abs=0.04)


def test_the_demos_parser_gives_the_known_answer_on_roles(demo):
    roles = table(demo, "tradeoff").query("measure == 'role'")
    roles = roles.pivot_table("value", ["language", "words"], "order")
    assert (roles.loc[[("fixed-case", "forms"), ("free-case", "forms")]] > 0.95).all(axis=None)
    # Without case, agreement in number still tells the roles in half of the clauses.
    for cell, most in {("fixed-case", "lemmas"): 0.6, ("fixed-nocase", "forms"): 0.8}.items():
        assert roles.intact[cell] > 0.9 and roles.loc[cell, ["shuffled", "none"]].max() < most
    assert roles.loc["free-nocase"].max(axis=None) < 0.8


def test_the_demos_wide_tables_hold_its_results(demo):
    assert_table6_holds(demo / "figures", table(demo, "scores"))
    final = pd.read_csv(demo / "figures/final_losses.csv", index_col="language")
    last = table(demo, "losses").query("step == step.max()")
    assert len(last) == 12
    for row in last.itertuples():
        assert final.loc[row.language, row.encoding] == pytest.approx(row.loss)


def test_the_demo_measures_what_the_library_does(demo):
    model, pairs = "distilbert/distilbert-base-uncased", pp.read_pairs("demo-en")
    plain = pp.measure(model, pairs).r2.r2
    np.testing.assert_allclose(
        table(demo, "r2").query("model == 'DistilBERT'").r2, plain, atol=1e-4
    )
    changes = table(demo, "interventions").query(
        "model == 'DistilBERT' and quantity == 'monolingual'"
    )
    for condition, change in {
        "standardize": "standardize",
        "block cue, late layers": pp.Intervention("block_cue", layers=(4, 6)),
    }.items():
        expected = pp.measure(model, pairs, change).r2.r2.max() - plain.max()
        assert changes.set_index("condition").estimate[condition] == pytest.approx(
            expected, abs=1e-4
        )


def test_the_demo_leaves_every_table_figure_and_record(demo):
    assert [name for name in TABLES if table(demo, name).empty] == [
        "auc",
        "natural_text",
        "sharing",
        "mixtures",
        "encoder_scores",
        "encoder_gates",
        "replications",
        "encoder_probing",
        "tradeoff_checks",
        "claim_checks",
    ]
    claims = table(demo, "claims")
    ours = claims[~claims.source.str.startswith("paper's")]
    theirs = claims[claims.source.str.startswith("paper's")]
    assert len(theirs) and theirs.claim.str.startswith("From the paper's tables").all()
    assert set(ours.verdict) == {UNTESTED} and table(demo, "claim_checks").empty
    assert 5 <= claims.headline.sum() <= 8 and claims.id[claims.headline].is_unique
    pictures = list((demo / "figures").glob("*.png"))
    assert all(path.with_suffix(kind).is_file() for path in pictures for kind in (".pdf", ".csv"))
    assert len(reader.parse(demo / "report.html").select("details img")) == len(pictures) > 30
    provenance = json.loads((demo / "provenance.json").read_text())
    assert re.fullmatch("[0-9a-f]{40}", provenance["models"]["google-bert/bert-base-cased"])
    assert {"torch", "R", "lme4"} <= set(provenance["versions"]) and provenance["data"]["demo-en"]
    for path in (demo / "notebooks").glob("*.ipynb"):
        outputs = [o for cell in nbformat.read(path, 4).cells for o in cell.get("outputs", ())]
        assert outputs and not [o for o in outputs if o.get("name") == "stderr"], path


def test_the_demos_site_is_whole(demo):
    assert reader.faults(demo, demo.parents[1], ROOT, sys.prefix, Path.home() / ".cache") == []
    assert len(list(demo.glob("notebooks/*.html"))) == 9
    front = reader.parse(demo / "report.html").find(id="Your-run")
    assert [len(s.select("h3, img")) for s in front.select(".studies section")] == [2, 2]
    assert "neither support nor contradict" in front.select_one(".notice").text
    # A link lacks its section if a claim names a heading that has since been reworded.
    ninth = reader.parse(demo / "notebooks/09_mixed_models.html")
    for row in front.select(".claims tr[id]"):
        heading = ninth.find(id=row.a["href"].partition("#")[2])
        result = heading.find_all_next("a", string="Back to the claims")
        back = next(link for link in result[:2] if link["href"] == f"../report.html#{row['id']}")
        assert row.a.text in back.find_parent(class_="said").text
    third = reader.parse(demo / "notebooks/03_capacity.html")
    assert len(third.select('a[href$="glossary.html#isotropy"]')) == 1
    assert third.select('a[href="../figures/d_fig2b_attention.csv"]')
    links = front.select('.claims a[href^="notebooks/"]')
    assert links and [link.text for link in links if "#" not in link["href"]] == []


@pytest.mark.parametrize("number", CHAPTERS)
def test_every_exercises_answer_holds(demo, answered, number):
    outcomes = read_json(answered / f"{number}.json")
    assert outcomes and not any(outcomes), "\n".join(outcomes)


def test_the_demo_stores_what_redraws_the_papers_figures(demo):
    drawn = list(demo.glob("figures/[dp]_fig*.pdf"))
    assert len(drawn) > 15
    for path in drawn:
        figure, origin = printing.follow((demo / f"records/figures/{path.stem}.json").read_text())
        assert figure.axes and origin.startswith("profile demo")


def test_a_repeated_demo_recomputes_nothing(demo):
    listed = polyprobe_here("run", "--out", demo, "--dry-run").stdout
    # A dry run asks no hub, and so cannot know that the Spanish model may not load.
    assert all("DistilBETO" in job or " es" in job for job in re.findall("(?m)^to do .*", listed))
    before = (demo / "results/typology.csv").read_bytes()
    assert "Jobs: 0 computed" in polyprobe_here("run", "--out", demo, "--only", "05").stdout
    assert (demo / "results/typology.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (["langauge", "es"], "Unknown parameter 'langauge'. Valid names: profile, language, out"),
        (["language", "nan"], "Unknown language 'nan'. Valid names: en, es"),
    ],
)
def test_papermill_refuses_a_misspelling(tmp_path, parameters, message):
    with pytest.raises(PapermillExecutionError, match=re.escape(message)):
        papermill(tmp_path, ROOT / "notebooks/02_disambiguation.ipynb", "-p", *parameters)


def test_papermill_runs_one_language_on_a_users_stimuli_and_model(tmp_path, tiny_bert, one_worker):
    real_model("distilbert/distilbert-base-uncased")
    own = pp.read_pairs("demo-es")[["word", "sentence1", "sentence2", "relatedness"]]
    own.to_excel(tmp_path / "own.xlsx", index=False)
    models = f"[{{name: {tiny_bert}, label: <b>$x$</b>}}, {tmp_path}]"
    write(
        tmp_path / "mine.yml", f"disambiguation:\n  stimuli: {{no: own.xlsx}}\n  models: {models}\n"
    )
    for notebook in ("02_disambiguation", "03_capacity", "04_interventions"):
        source = ROOT / f"notebooks/{notebook}.ipynb"
        papermill(tmp_path, source, "-p", "profile", "mine.yml", "-p", "language", "no")
    r2 = table(tmp_path / "runs/mine", "r2")
    assert set(zip(r2.language, r2.model, strict=True)) == {("no", "<b>$x$</b>")}
    np.testing.assert_allclose(r2.r2, pp.measure(tiny_bert, own).r2.r2, atol=1e-4)
    assert (
        tmp_path.name
        in json.loads((tmp_path / "runs/mine/records/02.no.json").read_text())["skipped"]
    )


@pytest.fixture(scope="module")
def published(tmp_path_factory, r):
    """The first study from the authors' measurements alone, with no model run."""
    real_file("published/distances/raw-c/bert-base-cased")
    folder = tmp_path_factory.mktemp("published")
    text = re.search(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/figures.md").read_text("utf-8"))[1]
    profile = write(folder / "p.yml", text)
    done = polyprobe_here("run", profile, "--out", folder, "--only", "02,03,09")
    assert done.returncode == 0 and "Jobs: 0 computed, 0 reused" in done.stdout, done.stderr
    return folder


def test_the_published_coefficients(published):
    refit = pd.read_csv(published / "figures/coefficients.csv", index_col=[0, 1]).refit
    expected = {
        ("R²", "multilingual"): "−0.1624",
        ("R²", "depth"): "0.2066",
        ("R²", "size"): "0.0996",
        ("Best R²", "size"): "0.1452",
        ("Best R²", "multilingual"): "−0.2159",
        ("Best R²", "languagees"): "−0.0955",
        ("CI", "multilingual"): "−0.0242",
        ("CI", "z:multilingual"): "−0.0105",
        ("Target's tokens", "multilingual"): "0.2364",
        ("Cue's tokens", "multilingual"): "0.4336",
    }
    assert {key: refit[key].split()[0] for key in expected} == expected


def test_the_published_findings_under_a_closer_look(published):
    claims = table(published, "claims").set_index("id")
    expected = {"penalty.en": -0.24, "penalty.es": -0.09, "penalty.es.kin": -0.13}
    assert claims.run_value[list(expected)].round(2).to_dict() == expected
    assert claims.verdict["penalty"] == claims.verdict["penalty.es.kin"] == "supported"
    assert claims.verdict["isotropy.depth"] == "inconclusive"
    assert claims.verdict["attention"] == UNTESTED and set(claims.study) == {"disambiguation"}
    run = Run(str(published / "p.yml"), out=str(published))
    whole = run.keep_whole_words(published=True).query("quantity == 'gap' and model == 'All pairs'")
    spanish = whole.query("language == 'es'").set_index("condition").eval("left = plain + estimate")
    assert spanish.plain.round(3).unique() == [0.124]
    sizes = run.keep_whole_words(published=True)
    sizes = sizes.query("language == 'es' and condition == 'whole targets and cues only'").pairs
    assert (sizes.min(), sizes.max()) == (107, 118)
    assert spanish.left.round(3).to_dict() == {
        "whole words only": 0.071,
        "whole targets and cues only": -0.026,
    }


def test_the_published_changes_in_aic(published):
    aic = pd.read_csv(published / "figures/aic.csv", index_col="added").round(2)
    aic = aic.loc[["CI", "Tokens", "Multilingual", "CI + tokens", "CI + tokens + multilingual"]]
    assert list(aic["as described (REML)"]) == [-5.59, -11.92, -5.48, -17.70, -12.36]
    assert list(aic["as described (ML)"]) == [-6.39, -14.67, -11.02, -21.17, -19.55]

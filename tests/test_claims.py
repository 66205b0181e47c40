"""Verdicts, on simulated tables in which the truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress

from polyprobe import stats
from polyprobe.stats.claims import UNTESTED, Claims, Finding, verdict

LANGUAGES = list("abcdefg")


def models(seed, effects=(0, 0, 0), spread=0.05):
    """Three families, each with two monolingual models and a multilingual one of that effect."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"model": f"{family}{i}", "family": family, "multilingual": int(i == 2)}
        | {"y": level + effect * (i == 2) + rng.normal(0, 0.01)}
        for family, effect in zip("xyz", effects, strict=True)
        for i, level in enumerate(rng.normal(0, spread, 3))
        for _ in range(13)
    )


def penalty(rows):
    return stats.across("model", "y ~ multilingual + (1|model)", "multilingual", rows)[1]


def test_no_effect_is_seldom_supported_and_a_planted_one_is_found(r):
    def supported(effect, seeds):
        tables = (models(seed, [effect] * 3).drop(columns="family") for seed in range(seeds))
        return sum(verdict("negative", penalty(rows))[0] == "supported" for rows in tables)

    assert supported(0, 60) <= 4  # 1.5 are expected
    assert supported(-0.2, 10) == 10


def test_layers_never_count_as_models(r):
    rows = models(0, spread=0)  # which makes the fit singular
    fit, finding = stats.across("model", "y ~ multilingual", "multilingual", rows)
    assert (finding.high - finding.estimate) / fit.term("multilingual")["se"] == pytest.approx(
        2.365,
        abs=0.001,  # Student's t for 9 − 2 degrees of freedom
    )


def test_a_slope_over_languages_equals_scipys(r):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(7, 2)), columns=["x", "y"])
    finding = stats.across("language", "y ~ x", "x", rows.assign(language=LANGUAGES))[1]
    line = linregress(rows.x, rows.y)
    assert finding.low == pytest.approx(line.slope - 2.5706 * line.stderr, abs=1e-4)


def test_too_few_units_give_no_verdict(r):
    rows = models(0, [-1] * 3)
    for kept in (["x0", "x2", "y0", "y2"], ["x0", "x1", "y0", "y1", "z2"]):
        outcome, reason = verdict("negative", penalty(rows[rows.model.isin(kept)]))
        assert outcome == UNTESTED and reason.startswith("It takes")


def test_a_finding_is_checked_without_each_family(r):
    assert verdict("negative", penalty(models(0, [-1, -1.1, -0.9]))) == (
        "supported",
        "It holds in 3 of 3 checks.",
    )
    owed = penalty(models(0, [-1, -1, 0], spread=0.01)).checks
    assert owed["without z"].estimate == pytest.approx(-1, abs=0.03)
    assert owed["without x"].estimate == pytest.approx(-0.5, abs=0.03)


def test_a_check_whose_model_has_no_maximum_is_called_failed(r):
    rows = models(0, [-1, -1.1, -0.9])
    means = rows.groupby("model").y.transform("mean")
    rows["y"] = rows.y.where(rows.family == "z", means)  # only z's layers differ
    finding = penalty(rows)
    assert verdict("negative", finding) == (
        "supported",
        "No check overturns it, and 2 of 3 confirm it. The fit for the check “without z” failed.",
    )
    claims = Claims()
    claims.add("penalty", "It falls.", "negative", [finding])
    check = claims.checks().set_index("subset").loc["without z"]
    assert check.verdict == "failed" and check[["estimate", "low", "high"]].isna().all()


@pytest.mark.parametrize(
    ("check", "outcome"),
    [
        (Finding(0.15, 0.05, 0.25), "supported"),
        (Finding(-0.05, -2.8, 2.7), "supported"),  # it could not have told the difference
        (Finding(0.01, -0.05, 0.07), "inconclusive"),
        (Finding(-0.2, -0.3, -0.1), "inconclusive"),
    ],
)
def test_a_check_counts_only_if_it_could_have_told(check, outcome):
    finding = Finding(0.17, 0.07, 0.28, checks={"without x": check})
    assert verdict("positive", finding)[0] == outcome
    assert verdict("negative", finding)[0] == outcome.replace("supported", "contradicted")


def test_a_check_that_could_not_tell_is_named():
    checks = {"without x": Finding(0.15, 0.05, 0.25), "without y": Finding(-0.04, -2.8, 2.7)}
    _, reason = verdict("positive", Finding(0.17, 0.07, 0.28, checks=checks))
    assert reason.endswith(
        "1 of 2 confirm it. The check “without y” is too vague: 0.0 [−2.8, 2.7]."
    )


@pytest.mark.parametrize(
    ("finding", "shown"),
    [
        (Finding(-4.9963, -9.0027, -0.99), "−5.0 [−9.0, −1.0]"),
        (Finding(149.3, 101.2, 197.4), "149 [101, 197]"),
        (Finding(-0.00015, -0.000205, -0.000099), "−0.000150 [−0.000205, −0.000099]"),
        (Finding(0.3, 0.001, 0.6), "0.30 [0.001, 0.60]"),
        (Finding(1.234, -np.inf, np.inf), "1.23 [−inf, inf]"),
    ],
)
def test_a_finding_has_the_digits_that_its_interval_warrants(finding, shown):
    assert f"{finding}" == shown


def test_a_claim_of_no_effect_must_rule_out_its_margin():
    outcomes = [verdict("zero", Finding(1, *ends), 5)[0] for ends in [(-2, 4), (-4, 6), (0.5, 2)]]
    assert outcomes == ["not contradicted", "inconclusive", "contradicted"]


def test_the_best_source_that_can_be_tested_is_the_headline():
    claims = Claims()
    shown = Finding(1, 0.5, 2, "toy", {"without x": Finding(1, 0.5, 2)}, illustration=True)
    for _ in range(2):  # as when a cell is run again
        claims.add("up", "It rises.", "positive", [shown, Finding(-1, -2, -0.5, "real")], True)
    rows = claims.frame()
    assert list(rows.verdict) == [UNTESTED, "contradicted"] and list(rows.headline) == [False, True]
    assert claims.checks().empty


def test_without_a_verdict_a_failed_fit_speaks_for_the_claim():
    toy = Finding(source="toy", illustration=True)
    without_r = Finding(source="real", obstacle="Install R.", failed=True)
    rows = Claims().add("up", "It rises.", "positive", [toy, without_r], headline=True)
    assert [row["reason"] for row in rows if row["headline"]] == ["Install R."]


def test_a_gate_must_be_passed_in_most_languages():
    gates = pd.DataFrame(
        {"language": code, "task": "ud", "encoding": encoding, "passed": i < passes}
        | {"score": 0.42, "untrained": 0.424, "baseline": 0.3}
        for encoding, passes in {"none": 0, "absolute": 3, "relative": 6}.items()
        for i, code in enumerate(LANGUAGES)
    )

    def failed(encoding):
        return stats.failed_gates(gates[gates.encoding == encoding], LANGUAGES, ["ud"])

    assert failed("relative") == ""
    assert "in 3 of 7 languages, which is too few" in failed("absolute")
    assert "have not been run" in failed("rotary")


@pytest.mark.parametrize("term", ["av", "scale(av)"])
def test_only_the_rows_that_were_fitted_count_as_observations(r, term):
    rows = pd.DataFrame({"language": LANGUAGES, "cost": range(7), "av": [1, 3, 4] + [np.nan] * 4})
    outcome, reason = verdict("positive", stats.across("language", f"cost ~ {term}", term, rows)[1])
    assert outcome == UNTESTED and "the data for 3" in reason

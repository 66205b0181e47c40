"""The front page's answers say no more than the verdicts and intervals allow."""

import pandas as pd
import pytest

from polyprobe.book import answers
from polyprobe.stats.claims import UNTESTED

YES, NO, OPEN = "supported", "contradicted", "inconclusive"
LOSSES = pd.DataFrame(
    [("hu", 1.0, -0.2), ("fi", 0.9, 0.0), ("en", 0.1, 20.0), ("zh", 0.0, 30.0)],
    columns=["language", "case", "forms"],
).assign(instrument="parser", measure="role", generated=False)


def penalty(high, stimuli="RAW-C", natural=(), spanish=(0, 1), siblings=1):
    rows = [("Pooled", high - 0.1, high - 0.2, high), ("English", -0.3, -0.4, -0.2)]
    rows += [("Spanish", -0.001, -0.1, 0.1)]
    found = pd.DataFrame(rows, columns=["language", "estimate", "low", "high"])
    layers = pd.DataFrame(
        {
            "model": "ab"[kind] if kind or code == "en" else "c",
            "language": code,
            "multilingual": kind,
        }
        for code, kinds in {"en": (0, 1), "es": spanish}.items()
        for kind in kinds
    )
    gap = pd.DataFrame(
        [{"model": "a", "language": "en", "estimate": 0.1, "low": -0.1, "high": 0.3}]
    )
    tables = (t.assign(source="measured", stimuli=stimuli) for t in (found, layers, gap[:siblings]))
    return answers.on_penalty(*tables, pd.DataFrame(natural, columns=["language", "low"]))


def test_where_a_language_has_one_kind_of_model_only_siblings_are_compared():
    said = penalty(-0.1, spanish=[1])
    assert said.startswith("Not clearly. On the same pairs") and "−0.20" not in said
    assert said.endswith("is +0.10 [−0.10, 0.30] for a in English.")
    assert penalty(-0.1, spanish=[1], siblings=0).startswith("Yes. Over 2 models")


def test_a_penalty_without_bounds_is_no_answer():
    assert penalty(float("inf")).startswith("Not clearly. On the same pairs")
    assert "too few models" in penalty(float("inf"), siblings=0)


@pytest.mark.parametrize(("high", "word"), [(-0.1, "Yes."), (0.1, "Not clearly."), (0.3, "No.")])
def test_the_penaltys_interval_chooses_the_first_word(high, word):
    assert penalty(high).startswith(f"{word} Over 3 models")


def test_each_language_is_given_its_own_answer():
    said = penalty(-0.1, natural=[("en", 0.1), ("de", -0.1), ("zh", 0.1)])
    assert "−0.20 [−0.30, −0.10]: −0.30 in English and +0.00 in Spanish, where it is not" in said
    assert "a clear penalty in English and Chinese" in said and "no clear penalty in German" in said


@pytest.mark.parametrize(
    ("across", "attachment", "word"),
    [
        ([YES, YES], [YES], "In part."),
        ([YES, UNTESTED], [OPEN], "Yes."),
        ([YES, OPEN], [YES], "Not clearly."),
        ([YES, NO], [YES], "Not clearly."),
        ([UNTESTED], [UNTESTED], "Not clearly."),
        ([NO, NO], [YES], "No."),
    ],
)
def test_the_trade_offs_verdicts_choose_the_first_word(across, attachment, word):
    said = answers.on_tradeoff(LOSSES, across, [YES, OPEN], attachment)
    assert said.startswith(f"{word} We shuffle the words of 4 languages")
    assert "loses 0 points with case and 25 without" in said and "is mixed." in said


def test_made_up_data_give_no_verdict():
    generated = answers.on_tradeoff(LOSSES.assign(generated=True), [YES], [YES], [YES])
    for said in (generated, penalty(-0.1, "demo, model-labelled")):
        assert said.startswith(answers.ONLY_A_METHOD) and "Within" not in said
    assert "too few" in answers.on_tradeoff(LOSSES.query("case > 0.5"), [YES], [], [])

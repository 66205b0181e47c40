"""The numbers and verdicts that the README and the notebooks quote, against figures/."""

import re
from functools import cache

import jupytext
import pandas as pd
import pytest
from conftest import ROOT

from polyprobe.book.contents import CHAPTERS
from polyprobe.experiments.reported import main_metric

NUMBER = re.compile(r"(?<![\w.])−?\d[\d,]*(?:\.\d+)?")
NO_RESULT = re.compile(r"(?i)(notebook|table|figure) \d+|<img.*?>|\]\(.*?\)")


@cache
def table(name):
    return pd.read_csv(ROOT / f"figures/{name}.csv", keep_default_na=False, na_values=[""])


def claim(id):
    return table("claims").drop_duplicates("id").set_index("id").loc[id]


def value(id):
    return claim(id).run_value


def units(id):
    return int(re.search(r"(\d+) (model|treebank|language)s", claim(id).source)[1])


def headlines():
    return table("claims").query("headline")


def first_study():
    gaps = table("sibling_gaps")
    best = table("d_fig1_best_r2").query("language == 'en'").groupby("model").r2.mean()
    natural = table("natural_text").set_index("language").estimate
    auc = table("sharing").query("measure == 'auc'").groupby("condition").value.mean()
    return {
        "02": [len(gaps), (gaps.low > 0).sum(), best["BERT cased"], best["mBERT"]],
        "03": [natural["en"], natural[["de", "zh"]].mean()],
        "04": [-value("split_cue"), value("sharing.vocabulary"), auc["own"] - auc["untrained"]],
    }


def second_study():
    proxies = table("p_table1_typology").set_index(["source", "language"])
    r = proxies.loc["paper"].corrwith(proxies.loc["stored"], numeric_only=True)
    losses = table("final_losses").set_index("language")[["none", "absolute", "relative"]]
    in_order = losses.eval("relative < absolute < none").sum()
    passed = table("gates").query("task == 'ud'").groupby("encoding").passed.sum()
    tasks = ["ud", "ner", "topic"]
    parsed = table("word_parser").query("measure == 'las' and words == 'forms'")
    tested = table("treebanks").query("not generated and repeats.isna() and case >= 0").language
    parsed = parsed.pivot_table("value", "language", "positions").reindex(tested).dropna()
    best_probes = (
        table("p_fig7_bigram_shift").accuracy.max(),
        table("encoder_probing").accuracy.max(),
    )
    return {
        "05": [r["SO-ROE"], r["HDE"], r["η"]],
        "06": [in_order, (losses.none - losses.relative).mean()],
        "07": [
            value("positions.parsing"),
            *passed[["relative", "absolute"]],
            *zeroing_costs()[tasks],
            *table("encoder_gates").groupby("task").passed.sum()[tasks],
        ],
        "08": [
            value("positions.features"),
            len(parsed),
            100 * (parsed.relative - parsed.none).mean(),
            *best_probes,
            table("p_fig7_bigram_shift").reference_line[0],
        ],
    }


def zeroing_costs():
    arms = main_metric(table("encoder_scores")).pivot_table("value", "task", "positions")
    return 100 * (arms.intact - arms.zeroed)


@cache
def expected():
    """Every number of each text, in the order in which it stands there."""
    trees = table("p_table5_splits").query("task == 'ud'")
    penalty = [units("penalty"), -value("penalty")]
    treebanks = units("positions.order")
    return (
        first_study()
        | second_study()
        | {
            "01": [
                units("penalty"),
                trees.train.astype(int).max(),
                trees["train (paper)"].astype(int).max(),
            ],
            "09": [*penalty, treebanks, *headlines().run_value],
            "README": [
                -value("penalty"),
                value("sharing.vocabulary"),
                value("positions.task"),
                treebanks,
                value("positions.features"),
            ],
        }
    )


def text_of(name):
    if name == "README":
        page = (ROOT / "README.md").read_text("utf-8")
        return re.search(r"(?s)\n## Findings\n(.*?)\n## ", page)[1]
    last = jupytext.read(CHAPTERS[name].source).cells[-1].source
    return re.search(r"(?s)## What the book's run found\n(.*?)\n## Exercises", last)[1]


@pytest.mark.parametrize("name", ["README", *CHAPTERS])
def test_every_quoted_number_agrees_with_the_committed_tables(name):
    quoted = [
        number.replace(",", "") for number in NUMBER.findall(NO_RESULT.sub("", text_of(name)))
    ]
    assert len(quoted) == len(expected()[name]), quoted
    digits = [len(number.partition(".")[2]) for number in quoted]
    true = [f"{v:.{d}f}".replace("-", "−") for v, d in zip(expected()[name], digits, strict=True)]
    assert quoted == true


def test_the_headlines_have_the_verdicts_that_notebook_09_gives_them():
    quoted = re.findall(r"\(`([\w.]+)`\) \| .+ \| (.+) \|", text_of("09"))
    assert quoted == list(zip(headlines().id, headlines().verdict, strict=True))
    assert len(quoted) <= 8

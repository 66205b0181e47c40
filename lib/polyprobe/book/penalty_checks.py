"""The catalogue of the first study's lesser claims. Its regressions are in data/checks.csv."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from polyprobe import plots, stats
from polyprobe.book.contents import section
from polyprobe.book.penalty_data import PenaltyData
from polyprobe.files import DATA
from polyprobe.stats.claims import Claims
from polyprobe.stats.robustness import subsets
from polyprobe.studies.penalty import WHOLE_CUES, WHOLE_TARGETS

NET = ", minus control"
INTERVENTIONS = {  # the condition, and what it should lower
    ("standardize", "gap"): "Standardizing the vectors narrows the gap",
    ("standardize" + NET, "gap"): "Standardizing narrows the gap more than its control",
    ("remove 5 components" + NET, "gap"): "Removing five components narrows the gap more than "
    "removing random axes",
    ("split the target", "gap"): "Splitting the monolingual model's target narrows the gap",
    ("split the target" + NET, "monolingual"): "Splitting the target costs more R² than "
    "splitting another word",
    ("split the cue" + NET, "monolingual"): "Splitting the cue costs more R² than splitting "
    "another word",
    (WHOLE_TARGETS, "gap"): "The gap is narrower on words that both keep whole",
    (WHOLE_CUES, "gap"): "The gap is narrower where both keep the target and the cue whole",
    ("boost cue", "gap"): "Boosting attention to the cue narrows the gap",
    ("boost cue" + NET, "gap"): "Boosting the cue narrows the gap more than boosting another word",
    ("block cue" + NET, "monolingual"): "Blocking the cue costs more R² than blocking the next "
    "nearest word",
}


def add_regressions(claims: Claims, data: PenaltyData) -> pd.DataFrame:
    """A paper's value of nan marks a claim that it makes in words, and none marks one of ours."""
    listed = pd.read_csv(DATA / "checks.csv", dtype=str, keep_default_na=False)
    first = min(data.attention["language"], key=lambda code: code != "en", default="en")
    rows = []
    for (frame, formula, method), own in listed.groupby(["data", "formula", "method"], sort=False):
        fits = stats.Pooled(formula, getattr(data, frame), method == "REML")
        for one in own.itertuples():
            claims.section, paper = one.section, float(one.paper) if one.paper else None
            text = one.claim.replace("{first language}", plots.name(first))
            claims.add(text, one.rule, fits.term(one.term), paper)
            rows += [
                {"source": source, "stimuli": data.stimuli, "outcome": formula.split()[0]}
                | {"term": one.term, **fit.term(one.term), "singular": fit.singular}
                | {"formula": formula}
                for source, fit in fits.items()
            ]
    return pd.DataFrame(rows)


def add_aics(claims: Claims, data: PenaltyData, baseline: str) -> None:
    def finding(smaller: str, added: str, rows: pd.DataFrame) -> dict[str, Any]:
        def checks() -> dict[str, Any]:
            return {name: finding(smaller, added, some) for name, some in subsets(rows)}

        return {"estimate": data.aic_change(smaller, added, rows), "checks": checks}

    nothing = "being multilingual adds nothing"
    for text, given, added, paper in [
        ("Tokens improve the fit", "", "target_tokens", -78),
        ("Attention improves the fit", "", "max_so_far", -78),
        (f"Given all three factors, {nothing}", "ci + target_tokens + max_so_far", "", np.nan),
        (f"Given CI and tokens, {nothing}", "ci + target_tokens", "", None),
    ]:
        fit = partial(finding, " + ".join(filter(None, [baseline, given])), added or "multilingual")
        found = {source: fit(rows) for source, rows in data.factors.groupby("source", sort=False)}
        claims.add(f"{text} (change in AIC)", "over 0" if given else "under -2", found, paper)


def add_families(claims: Claims, data: PenaltyData, formula: str) -> pd.DataFrame:
    """The penalty without each whole family of models, and between each pair of siblings."""
    found = [
        {"source": source, "stimuli": data.stimuli, "models": f"without {out}" if out else "all"}
        | stats.try_fit(formula, rows[rows["family"] != out]).term("multilingual")
        for source, rows in data.layers.groupby("source", sort=False)
        for out in ["", *rows["family"].unique()]
    ]
    refits = pd.DataFrame(found, columns=["source", "stimuli", "models", "estimate", "low", "high"])
    worst = stats.weakest(refits, "negative")
    claims.add("The penalty survives dropping any family (weakest refit)", "negative", worst)
    claims.section = section("siblings", "Does a model beat its multilingual sibling?")
    worst = stats.weakest(data.run.read("siblings"), "positive")
    claims.add("Every monolingual model beats its sibling (weakest pair)", "positive", worst)
    return refits.dropna()


def add_natural_text(claims: Claims, data: PenaltyData) -> None:
    """Each language has one pair of models, so it stands alone, with an interval over words."""
    claims.section = section("natural_text", "Is there a penalty in natural text?")
    found = {
        f"measured here ({row['stimuli']}, {plots.name(row['language'])})": row
        | {"caveat": f"It rests on {row['words']} words, and on one pair of models."}
        for row in data.run.read("natural_text").to_dict("records")
    }
    claims.add("In natural text, a language's own model has higher R²", "positive", found)
    alike = {source: row for source, row in found.items() if row["cut_alike"] > 0.95}
    claims.add(
        "A language's own model leads even where both cut the target alike", "positive", alike
    )


def add_interventions(claims: Claims, data: PenaltyData) -> None:
    """Means over the pairs of siblings, in each language apart. Each pair is a check."""
    theirs = data.run.read("whole_words").query("source != 'measured'")
    changes = pd.concat([data.run.read("interventions"), theirs])
    several = changes.groupby("source")["language"].nunique() > 1
    for (condition, quantity), text in INTERVENTIONS.items():
        whole = condition in (WHOLE_TARGETS, WHOLE_CUES)
        heading = "Words that both keep whole" if whole else "How much of the gap does each close?"
        claims.section, found = section("interventions", heading), {}
        for key, effect in stats.effect_findings(changes, condition, quantity).items():
            source, stimuli, language = key
            where = f", {plots.name(language)}" if several[source] else ""
            found[f"{plots.name(source)} ({stimuli}){where}"] = effect
        claims.add(text, "negative", found)

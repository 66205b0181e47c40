"""Each study's answer in a few sentences. The verdicts and the numbers choose the words."""

from collections.abc import Collection, Iterable
from typing import Any

import pandas as pd

from polyprobe import plots
from polyprobe.stats.claims import UNTESTED

ONLY_A_METHOD = "This run only shows the method."


def on_penalty(
    penalties: pd.DataFrame, layers: pd.DataFrame, siblings: pd.DataFrame, natural: pd.DataFrame
) -> str:
    """`penalties` has the paper's model for each source, pooled and in each language."""
    source = layers["source"].max()  # the authors', if at hand
    penalties, layers, siblings = (t[t["source"] == source] for t in (penalties, layers, siblings))
    made_up = layers["stimuli"].str.contains("model-labelled").any()
    # Pooling compares like with like only if each language has models of both kinds.
    balanced = layers.groupby("language")["multilingual"].nunique().eq(2).all()
    pooled = penalties[(penalties["language"] == "Pooled") & (penalties["high"] < float("inf"))]
    if len(siblings) and (made_up or not balanced or pooled.empty):
        word, said = _word(siblings["low"] > 0, siblings["high"] < 0), _gaps(siblings)
    elif len(pooled):
        word = _word(pooled["high"] < 0, pooled["low"] > 0)
        said = _pooled(penalties, layers["model"].nunique())
    else:
        word, said = "", "This run has too few models of both kinds to say."
    sentences = [ONLY_A_METHOD if made_up else word, said]
    for clear, words in {True: "a", False: "no"}.items():
        if names := [plots.name(c) for c in natural["language"][(natural["low"] > 0) == clear]]:
            sentences.append(f"Natural text shows {words} clear penalty in {_listed(names)}.")
    return " ".join(filter(None, sentences))


def _word(yes: pd.Series, no: pd.Series) -> str:
    return "Yes." if yes.all() else "No." if no.all() else "Not clearly."


def _effect(row: Any, form: str = "{estimate:+z.2f} [{low:z.2f}, {high:z.2f}]") -> str:
    return form.format(**row).replace("-", "−")


def _pooled(penalties: pd.DataFrame, models: int) -> str:
    found = penalties.set_index("language")
    pooled = found.loc["Pooled"]
    apart = [
        f"{_effect(row, '{estimate:+z.2f}')} in {name}"
        + ", where it is not clear" * (row["high"] >= 0)
        for name, row in found.drop("Pooled").iterrows()
    ]
    effect = _effect(pooled) + f": {_listed(apart)}" * (len(apart) > 1)
    return (
        f"Over {models} models ({plots.name(pooled['source'])}; {pooled['stimuli']}), being "
        f"multilingual changes R², their fit to the ratings, by {effect}."
    )


def _gaps(siblings: pd.DataFrame) -> str:
    gaps = [
        f"{_effect(row)} for {row['model']} in {plots.name(row['language'])}"
        for row in siblings.to_dict("records")
    ]
    return (
        f"On the same pairs ({'; '.join(siblings['stimuli'].unique())}), a monolingual model's "
        f"lead over its multilingual sibling in R², their fit to the ratings, is {_listed(gaps)}."
    )


def on_tradeoff(
    losses: pd.DataFrame,
    across: Collection[str],
    within: Collection[str],
    attachment: Collection[str],
) -> str:
    """`losses` has each language's cost of shuffling. The others are verdicts: on roles across and
    within languages, and on whether attachment still needs order where there is case."""
    lost = losses.groupby(["instrument", "measure", losses["case"] > 0.5])["forms"].mean()
    who = {
        ("frozen", "role"): "In telling subject from object, a frozen encoder loses",
        ("parser", "role"): "In telling subject from object, a parser with gold features loses",
        ("parser", "las"): "In attaching each word to its head, the parser loses",
    }
    if ("frozen", "role", True) in lost and ("frozen", "role", False) in lost:
        who["parser", "role"] = "A parser with gold features loses"
    parts = [
        f"{words} {lost[*key, True]:z.0f} points with case and {lost[*key, False]:z.0f} without."
        for key, words in who.items()
        if (*key, True) in lost and (*key, False) in lost
    ]
    if not parts:
        return "This run has too few treebanks, with case and without, to say."
    count = losses["language"].nunique()
    if losses["generated"].all():
        return " ".join([ONLY_A_METHOD, f"We shuffle {count} generated languages.", *parts])
    word = {"supported": "Yes.", "contradicted": "No."}.get(_all_of(across), "Not clearly.")
    word = "In part." if word == "Yes." and _all_of(attachment) == "supported" else word
    caveat = {
        "supported": ["Within a language too, taking morphology away makes order matter more."],
        "contradicted": ["But within a language, taking morphology away makes order matter less."],
        "mixed": ["Within a language, the evidence is mixed."],
        "inconclusive": ["Within a language, the evidence is unclear."],
    }.get(_all_of(within), [])
    paper = "The paper finds no trade-off, but its seven languages could show only a huge one."
    return " ".join([word, f"We shuffle the words of {count} languages.", *parts, *caveat, paper])


def _all_of(verdicts: Iterable[str]) -> str:
    given = set(verdicts) - {UNTESTED}
    return "mixed" if len(given) > 1 else next(iter(given), UNTESTED)


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))

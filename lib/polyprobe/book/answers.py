"""Each study's answer in a few sentences. The verdicts and the numbers choose the words."""

from collections.abc import Collection, Iterable

import pandas as pd

from polyprobe import plots
from polyprobe.stats.claims import UNTESTED

ONLY_A_METHOD = "This run only shows the method."


def on_penalty(penalties: pd.DataFrame, layers: pd.DataFrame, natural: pd.DataFrame) -> str:
    """`penalties` has the paper's model for each source, pooled and in each language."""
    found = penalties[penalties["source"] == penalties["source"].max()]  # the authors', if at hand
    found, said = found.set_index("language"), ["This run has too few models of both kinds to say."]
    if "Pooled" in found.index:
        pooled = found.loc["Pooled"]
        apart = [
            f"{row['estimate']:+z.2f} in {name}" + ", where it is not clear" * (row["high"] >= 0)
            for name, row in found.drop("Pooled").iterrows()
        ]
        count = layers["model"][layers["source"] == pooled["source"]].nunique()
        word = "Yes." if pooled["high"] < 0 else "No." if pooled["low"] > 0 else "Not clearly."
        effect = "{estimate:+z.2f} [{low:z.2f}, {high:z.2f}]".format(**pooled)
        effect += f": {_listed(apart)}" * (len(apart) > 1)
        effect = effect.replace("-0.", "−0.")
        said = [
            ONLY_A_METHOD if "model-labelled" in pooled["stimuli"] else word,
            f"Over {count} models ({plots.name(pooled['source'])}; {pooled['stimuli']}), being "
            f"multilingual changes R², their fit to the ratings, by {effect}.",
        ]
    for clear, words in {True: "a", False: "no"}.items():
        if names := [plots.name(c) for c in natural["language"][(natural["low"] > 0) == clear]]:
            said.append(f"Natural text shows {words} clear penalty in {_listed(names)}.")
    return " ".join(said)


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

"""The catalogue of the second study's other claims: the paper's conclusions, and our controls."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.stats

from polyprobe import plots, stats
from polyprobe.book.contents import section
from polyprobe.book.position_data import PositionData
from polyprobe.stats.claims import INTERVAL, Claims

GENERATED = "generated languages"


def add_conclusions(claims: Claims, data: PositionData, slopes: pd.DataFrame) -> None:
    """The paper states them in words. Its "value" is our number, computed from its tables."""

    def add(text: str, rule: str, found: dict[str, Any]) -> None:
        claims.add(text, rule, found, paper=found.get("paper", {}).get("estimate", np.nan))

    def significant(rows: pd.DataFrame) -> dict[str, float]:
        """How many slopes are, and the least in parsing that an uncorrected test would find."""
        own = slopes[slopes["source"] == rows["source"].iloc[0]]
        narrowest = (own["high"] - own["low"])[own["tasks"] == "Parsing"].min()
        count = (own["holm"] < 0.05).sum() if len(own) else np.nan
        return {"estimate": count, "detectable": narrowest / 1.4}

    def weakest(rows: pd.DataFrame) -> pd.Series:
        return stats.weakest(rows, "positive").iloc[0]

    claims.section = section("scores", "Scores")
    by_task = data.costs.pivot_table("cost", ["source", "language"], "task")
    found = data.gated(["ud", "topic"]).over_languages(by_task["ud"] - by_task["topic"])
    add("1. The effect depends on the task (cost in parsing minus topics)", "positive", found)
    found = data.gated().over_languages(data.arms["relative"] - data.arms["absolute"])
    add("2. Relative positions are most consistent (their lead over absolute)", "positive", found)
    found = data.gated(["ud"], ["relative"]).judge(_parsing_costs(data), weakest)
    add(
        "3. Every language needs positions for syntax (parsing cost, weakest case)",
        "positive",
        found,
    )
    claims.section = section("scores", "Against morphology and word order")
    found = data.gated().judge(data.costs, significant)
    add("4. No proxy interacts with positions (significant slopes)", "none", found)

    parsing = data.arms.xs("ud", level="task")
    las = parsing.assign(positions=parsing[["absolute", "relative"]].mean(axis=1)).reset_index()
    for measure in ("av", "mattr"):  # the explanation in its section 5.1
        rows = las.merge(data.proxies[data.proxies["measure"] == measure])
        for outcome, rule, text in [
            ("positions", "negative", "With positions, parsing gets worse"),
            ("none", "level", "Without positions, parsing stays level"),
        ]:
            found = data.gated(["ud"]).judge(
                rows, lambda r, y=outcome: stats.try_fit(f"{y} ~ proxy", r).term("proxy")
            )
            add(f"{text} as {plots.name(measure)} rises (LAS per SD)", rule, found)


def _parsing_costs(data: PositionData) -> pd.DataFrame:
    """Each language's, with the luck of fine-tuning, and of pretraining where a run measured it.

    The paper does not say how many seeds it ran. Two are the fewest that give a spread.
    """
    las, sd = (frame.xs("ud", level="task") for frame in (data.arms, data.sd))
    ours = sd.index.get_level_values("source") == "measured"
    again = data.run.read("replications").query("metric == 'las'")
    again = again[again.groupby("start")["pretraining_seed"].transform("nunique") > 1]
    pretraining = np.nan_to_num((stats.seed_noise(again)["pretraining"] ** 2).mean())
    seeds = np.where(ours, len(data.run.seeds), 2)
    error = np.sqrt((sd["relative"] ** 2 + sd["none"] ** 2) / seeds + 2 * pretraining * ours)
    cost, margin = las["relative"] - las["none"], scipy.stats.t.ppf(0.975, seeds - 1) * error
    return pd.DataFrame(
        {"estimate": cost, "low": cost - margin, "high": cost + margin}
    ).reset_index()


def add_our_own(claims: Claims, data: PositionData) -> None:
    arms, parsing = data.arms, data.arms.xs("ud", level="task")
    claims.section = section("scores", "Scores")
    found = data.gated(["ud"], ["absolute"]).over_languages(parsing["zeroed"] - parsing["none"])
    claims.add("Zeroing positions leaves a better parser than never having them", "positive", found)
    found = data.gated(None, ["rotary", "absolute"]).over_languages(
        arms["rotary"] - arms["absolute"]
    )
    claims.add("Rotary positions beat absolute ones (all tasks)", "positive", found)

    claims.section = section("probing", "A probe needs its controls")
    for table, task, what in [
        ("probing", "bigram_shift", "swaps"),
        ("word_probing", "out_of_place", "a word out of place"),
    ]:
        last = data.run.read(table).query("layer == layer.max() and encoding == 'relative'")
        accuracy = last.assign(source="measured").set_index(["source", "language"])["accuracy"]
        text = f"With relative positions, the last layer detects {what} (accuracy minus 0.5)"
        claims.add(
            text, "positive", data.gated([task], ["relative"]).over_languages(accuracy - 0.5)
        )

    claims.section = section("tradeoff", "Checks")
    second = data.run.read("tradeoff_checks").query("check == 'second model'")
    for where, costs in {
        "without positions": stats.order_costs(data.tradeoff, "none"),
        "in a second model": stats.order_costs(second),
    }.items():
        found = data.over_treebanks(
            "saved ~ 1", costs.query("instrument == 'frozen'").merge(data.about)
        )
        claims.add(f"Frozen: forms save roles {where} too", "positive", found)


def add_positive_controls(claims: Claims, data: PositionData) -> None:
    """What is true of the generated languages by construction."""
    claims.section = section("sweep", "Where there is a trade-off, we find it")
    sweep = data.run.read("sweep").groupby(["dial", "setting"], as_index=False)["cost"].mean()
    for dial, words in {"case": "More case", "freedom": "Freer order"}.items():
        found = stats.try_fit("cost ~ setting", sweep[sweep["dial"] == dial]).term("setting")
        claims.add(f"{words} lowers the cost in parsing", "negative", {GENERATED: found})

    claims.section = section("token_order", "Token order rises with freedom of order")
    found = stats.try_fit("value ~ freedom + case", data.run.read("token_order")).term("freedom")
    claims.add("Token order rises with freedom of order", "positive", {GENERATED: found})

    claims.section = section("tradeoff", "In generated languages, case saves the roles")
    known = "language == 'fixed-case' and measure == 'role' and order == 'shuffled'"
    rows = data.tradeoff.query(known).set_index("words").reindex(["forms", "lemmas"])
    forms, lemmas = (rows.loc[words, ["value", "low", "high"]].to_numpy() for words in rows.index)
    found = dict(zip(INTERVAL, forms - lemmas[[0, 2, 1]], strict=True))
    text = "Parser: with case by construction, features save roles"
    claims.add(text, "positive", {GENERATED: found})

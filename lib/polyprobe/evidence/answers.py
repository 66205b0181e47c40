"""The front page's answer for each study: the largest question that this run can answer."""

import pandas as pd

from polyprobe.book import counted, listed
from polyprobe.evidence.judge import Judge
from polyprobe.evidence.languages import Languages
from polyprobe.evidence.models import Models, comparable
from polyprobe.evidence.treebanks import Treebanks
from polyprobe.experiments.measuring import once
from polyprobe.names import name
from polyprobe.stats import Finding, failed_gates, order_costs

OPENING = {"supported": "Yes.", "contradicted": "No.", "inconclusive": "Not clearly."}
ONLY_THE_METHOD = "This run only shows the method."
DIFFERENCES = {
    "isotropy": "have a lower centered isotropy",
    "tokens": "cut words into more tokens",
    "attention": "attend less to the cue in Spanish",
}
EXPLAINED = {
    "not contradicted": "Isotropy and tokens can account for it, though only by correlation.",
    "contradicted": "Isotropy and tokens do not account for all of it.",
}
MOST_NAMED = 4  # models or languages, in one answer


def answer_disambiguation(judge: Judge, models: Models) -> None:
    best = once(judge.run.read("best_r2"))
    if judge.is_tested("penalty"):
        question = "Are multilingual models worse at telling a word's senses apart, and why?"
        sentences = _on_the_penalty(judge, models)
    elif len(models.siblings):
        question, sentences = _on_siblings(judge, models, best)
    elif len(best):
        question, sentences = _on_single_models(models, best)
    else:
        return
    sentences += _on_natural_text(judge.run.read("natural_text")) + _on_sharing(judge)
    figures = ["sibling_gaps", "d_fig1_best_r2"]
    judge.run.answer("disambiguation", question, " ".join(sentences), figures)


def _on_the_penalty(judge: Judge, models: Models) -> list[str]:
    multilingual = comparable(models.layers).query("multilingual == 1")["model"].nunique()
    penalty = judge.finding("penalty")
    sentences = [
        OPENING[judge.verdicts["penalty"]],
        "At equal size, being multilingual changes R², a model's fit to human ratings, by "
        f"{penalty:.2f} ({penalty.source}; {multilingual} are multilingual).",
    ]
    clear, unclear = _by_language(judge, "penalty")
    if clear and unclear:
        sentences.append(f"Taken alone, that is clear in {clear}, and not in {unclear}.")
    differences = [words for id, words in DIFFERENCES.items() if judge.is_supported(id)]
    if differences:
        sentences.append(f"The multilingual models also {listed(differences)}.")
    if judge.is_supported("isotropy") and not judge.is_supported("isotropy.beyond_tokens"):
        sentences.append("That isotropy may only reflect their number of tokens.")
    if judge.is_supported("penalty"):
        unknown = "Comparing models cannot show what causes the penalty."
        sentences.append(EXPLAINED.get(judge.verdicts["factors"], unknown))
    if judge.is_supported("split_cue"):
        sentences.append("Cutting up the cue accounts for some of the gap between siblings.")
    return sentences + _on_whole_words(judge)


def _on_whole_words(judge: Judge) -> list[str]:
    narrows, others = _by_language(judge, "whole_words")
    if not narrows:
        return []
    but = f", but not clearly in {others}" if others else ""
    return [f"On words that both siblings keep whole, their gap narrows in {narrows}{but}."]


def _by_language(judge: Judge, id: str) -> tuple[str, str]:
    """The languages in which that claim is supported, and the others in which it was tested."""
    tested = [code for code in judge.run.stimuli if judge.is_tested(f"{id}.{code}")]
    supported = [code for code in tested if judge.is_supported(f"{id}.{code}")]
    others = [code for code in tested if code not in supported]
    return listed(map(name, supported)), listed(map(name, others))


def _on_siblings(judge: Judge, models: Models, best: pd.DataFrame) -> tuple[str, list[str]]:
    pairs = models.siblings
    languages = listed(map(name, pairs["language"].unique()))
    who = pairs["model"].iloc[0] if pairs["model"].nunique() == 1 else "each monolingual model"
    question = f"Does {who} tell word senses apart better than its multilingual sibling?"
    verdict = OPENING.get(judge.verdicts["siblings"], "This run cannot say.")
    sentences = [ONLY_THE_METHOD if judge.finding("siblings").illustration else verdict]
    r2 = best.set_index(["language", "model"])["r2"]
    for _, row in pairs.head(MOST_NAMED).iterrows():
        own, sibling = (r2[row["language"], row[side]] for side in ("model", "sibling"))
        sentences.append(
            f"In {name(row['language'])}, {row['model']} fits the ratings with R² = {own:.2f} and "
            f"{row['sibling']} with {sibling:.2f}: a gap of {Finding.of(row):.2f}."
        )
    sentences.append(
        f"The 95% interval covers other words of {languages}. It says nothing about other models."
    )
    return question, sentences


def _on_single_models(models: Models, best: pd.DataFrame) -> tuple[str, list[str]]:
    who = f"does {best['model'].iloc[0]}" if best["model"].nunique() == 1 else "do these models"
    is_made_up = best["language"].isin(models.model_labelled).all()
    sentences = [ONLY_THE_METHOD] if is_made_up else []
    for _, row in best.nlargest(MOST_NAMED, "r2").iterrows():
        r2 = Finding(row["r2"], row["low"], row["high"])
        sentences.append(
            f"In {name(row['language'])}, {row['model']} fits the ratings with R² = {r2:.2f}, in "
            f"layer {row['layer']:.0f}."
        )
    if best["model"].nunique() > 1:
        sentences.append("For a paired test of two models, name one as the other's sibling.")
    return f"How well {who} tell word senses apart?", sentences


def _on_natural_text(gaps: pd.DataFrame) -> list[str]:
    if gaps.empty:
        return []
    clear = (gaps["low"] > 0).sum()
    return [
        f"In natural text, the language's own model clearly leads in {clear} of "
        f"{counted(len(gaps), 'language')}."
    ]


def _on_sharing(judge: Judge) -> list[str]:
    if not judge.is_supported("sharing.vocabulary"):
        return []
    opening = "In our own small models, tested on made-up homonyms, a shared vocabulary has a cost"
    if judge.is_supported("sharing.matched"):
        return [f"{opening}, beyond that of its smaller pieces."]
    return [f"{opening}, which may be only that of its smaller pieces."]


def answer_positions(judge: Judge, languages: Languages, treebanks: Treebanks) -> None:
    real = treebanks.described.query("generated == False")["language"]
    figures = ["tradeoff_summary", "p_fig3_scores"]
    if judge.is_tested("positions.tradeoff") or judge.is_tested("positions.case_within"):
        question = "Can morphology stand in for word order?"
        sentences = _on_the_tradeoff(judge)
        figures.insert(0, "word_parser_costs")
    elif len(real) or languages.has_real:
        question, sentences = _on_single_languages(languages, treebanks, real)
    elif len(treebanks.scores) or languages.has_scores:
        question = "Can morphology stand in for word order?"
        sentences = [ONLY_THE_METHOD, *_on_generated_languages(treebanks)]
    else:
        return
    if judge.is_supported("positions.task"):
        lead = judge.finding("positions.task")
        sentences.append(
            f"Shuffling the words costs parsing {lead:.0f} points more than it costs topic "
            f"classification ({lead.source})."
        )
    judge.run.answer("positions", question, " ".join(sentences), figures)


def _on_the_tradeoff(judge: Judge) -> list[str]:
    across = "positions.tradeoff"
    within = "positions.case_within"
    verdicts = {judge.verdicts[id] for id in (across, within) if judge.is_tested(id)}
    sentences = [OPENING[verdicts.pop()] if len(verdicts) == 1 else "The evidence is mixed."]
    if judge.is_tested(across):
        slope = judge.finding(across)
        sentences.append(
            "From a language without case to one with full case, the LAS that a parser loses "
            f"without positions changes by {slope:.1f} points ({slope.source}): "
            f"{judge.verdicts[across]}. We designed that test after a trial on the treebanks "
            "that the profile findings has."
        )
    if judge.is_supported(across) and not judge.is_supported(f"{across}.saved"):
        sentences.append("We cannot show that the case endings are the cause.")
    if judge.is_tested(within):
        sentences.append(
            "Within a language, full case lets word forms save a frozen encoder "
            f"{judge.finding(within):.1f} more points in telling subject from object when the "
            f"words are shuffled. With its checks, that is {judge.verdicts[within]}."
        )
    return sentences


def _on_single_languages(
    languages: Languages, treebanks: Treebanks, real: pd.Series
) -> tuple[str, list[str]]:
    parsing = languages.points("ud").query("source == 'measured'").dropna(subset="cost")
    parsing = parsing.droplevel("source") if languages.has_real else parsing[:0]
    codes = list(dict.fromkeys([*real, *parsing.index]))
    named = codes[:MOST_NAMED]
    sentences = []
    for _, row in treebanks.parsed[treebanks.parsed["language"].isin(named)].iterrows():
        sentences.append(
            f"In {name(row['language'])}, a parser on word vectors has an LAS of "
            f"{row['intact']:.0f} with positions and {row['intact'] - row['cost']:.0f} without, "
            f"where looking each word up gives {row['lookup']:.0f}."
        )
        if not row["passed"]:
            sentences.append("So that parser has learnt too little to tell.")
    frozen = order_costs(treebanks.scores).query("instrument == 'frozen' and language in @named")
    for _, row in frozen.iterrows():
        sentences.append(
            f"In telling subject from object in {name(row['language'])}, shuffling costs a frozen "
            f"encoder {counted(row['forms'], 'point')} with word forms, and "
            f"{counted(row['lemmas'], 'point')} with lemmas."
        )
    for code, row in parsing[parsing.index.isin(named)].iterrows():
        sentences.append(
            f"Our small pretrained model parses {name(code)} with an LAS of {row['relative']:.0f} "
            f"with relative positions, and {row['none']:.0f} without any."
        )
        if failed_gates(languages.gates, [str(code)], ["ud"], ["relative"]):
            sentences.append("It fails its gate, so that says little about pretraining.")
    sentences.append("A test of the trade-off takes at least five languages that pass their gates.")
    where = listed(map(name, named)) if codes == named else "these languages"
    return f"How much does a model need word order in {where}?", sentences


def _on_generated_languages(treebanks: Treebanks) -> list[str]:
    costs = order_costs(treebanks.scores).query("measure == 'role' and language == 'fixed-case'")
    return [
        f"In a generated language with case, shuffling the words costs a parser "
        f"{counted(row['forms'], 'point')} in telling subject from object, and "
        f"{counted(row['lemmas'], 'point')} once the case is taken away."
        for _, row in costs.iterrows()
    ]

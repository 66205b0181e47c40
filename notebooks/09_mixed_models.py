# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 9. Which claims hold?
#
# Is there a multilingual penalty, and what causes it? Do some languages need positions less? This
# notebook first teaches the statistical model that can answer such questions. Then it takes the
# main claims one by one: the question, the formula, the fit, and a sentence that reads it.
#
# **You will learn** to say what counts as one observation, to read a mixed model, and to tell a
# finding from one that its checks overturn. **Time:** about 90 minutes, without the appendix.
#
# **Reads** the tables of notebooks 02 to 08, for whichever languages have been run. **Writes**
# `claims` and `claim_checks`.

# %%
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.special
import scipy.stats

from polyprobe import evidence, plots, stats
from polyprobe.book import Chapter, counted, listed, ranging, say, standing
from polyprobe.evidence import answers, audit
from polyprobe.evidence.judge import NO_DATA, papers_value
from polyprobe.evidence.models import OVER_WORDS, comparable
from polyprobe.evidence.treebanks import with_checks
from polyprobe.experiments.measuring import once
from polyprobe.experiments.order_by_task import shuffling_costs
from polyprobe.stats import Finding, try_fit

# %% tags=["parameters"]
profile = "demo"  # demo, findings, laptop, paper, or the path of your own .yml file
language = None  # one language's code; None for all that the profile has
out = None  # the run's folder; None for runs/<profile>

# %%
run = Chapter("09", profile, language, out)
run

# %% [markdown]
# ## Layers are not independent observations
#
# Thirteen layers of one network are not thirteen independent observations. A **mixed model** is a
# regression that allows for that. In lme4's notation, `y ~ x + (1|model)` gives each model its own
# intercept, drawn from a normal distribution: a **random effect**. The ordinary coefficients are
# then called **fixed effects**, and `a * b` means both terms and their **interaction**.
#
# A toy case shows why it matters. We invent six models, and call three of them multilingual for no
# reason at all. Any effect that a test finds is then a **false alarm**.

# %%
MODELS = 6  # an even number
LAYERS = 13


def invent(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    own = np.repeat(rng.normal(0.3, 0.1, MODELS), LAYERS)
    return pd.DataFrame(
        {
            "model": np.repeat(range(MODELS), LAYERS),
            "multilingual": np.repeat([0, 1], MODELS * LAYERS // 2),
            "r2": own + rng.normal(0, 0.02, MODELS * LAYERS),
        }
    )


def regress(x: pd.Series, y: pd.Series) -> dict[str, float]:
    """The slope of a plain regression, with its test and its 95% interval."""
    line = scipy.stats.linregress(x, y)
    df = len(x) - 2
    low, high = scipy.stats.t.interval(0.95, df, line.slope, line.stderr)
    return dict(estimate=line.slope, se=line.stderr, df=df, p=line.pvalue, low=low, high=high)


toy = invent(seed=1)
means = toy.groupby("model").mean()
fits = {
    "regression on layers": regress(toy.multilingual, toy.r2),
    "regression on the models' means": regress(means.multilingual, means.r2),
    "mixed model": try_fit("r2 ~ multilingual + (1|model)", toy).term("multilingual"),
}
pd.DataFrame(fits).T.dropna().round(3)

# %% [markdown]
# The estimate is the same, but a regression on layers believes that it has 78 observations. Its
# standard error (`se`) is far too small, and its `p` raises a false alarm. A regression on the
# models' means knows that it has six, as its **degrees of freedom** (`df`) show. The mixed model,
# which needs R, agrees with that, and can also take predictors that vary by layer. The false alarm
# was no bad luck:


# %%
def false_alarms(studies: list[pd.DataFrame]) -> float:
    tests = [scipy.stats.pearsonr(rows.multilingual, rows.r2) for rows in studies]
    return np.mean([test.pvalue < 0.05 for test in tests])


by_layer = [invent(seed) for seed in range(200)]
by_model = [study.groupby("model").mean() for study in by_layer]
say(
    f"Of 200 such studies, counting layers finds an effect in {false_alarms(by_layer):.0%}. "
    f"Counting models, as the mixed model does, finds one in {false_alarms(by_model):.0%}. A "
    "sound test should in about 5%."
)

# %% [markdown]
# ## How a claim gets its verdict
#
# Each claim has one test, on every model or language that the run has. R's lme4 fits its formula,
# and gives one term's 95% interval. A claim never gets more degrees of freedom than its models or
# languages give, so its interval can be a little wider than that in the table of its fit.
#
# | verdict | the interval |
# |---|---|
# | supported | lies on the claimed side of zero |
# | contradicted | lies on the other side, or excludes zero if the claim is of no effect |
# | not contradicted | holds zero, and rules out any effect that would matter |
# | inconclusive | holds zero and rules out too little, or a check overturns it |
# | no verdict | lacks data, or rests on under five observations, on toy data or on a failed gate |
#
# A finding may be owed to one **family** of related models (such as RoBERTa's, which holds XLM-R)
# or of related languages, so one across models or treebanks is **checked** without each family in
# turn, wherever five observations then remain. Where an experiment has a second way to ask the same
# thing, that is a check too. A check overturns a finding if the effect is then clearly smaller, and
# no longer clear of zero. One whose interval holds both zero and the estimate could not have told
# them apart, so it does not count. A verdict is about direction, and says nothing about size.
#
# `judge` takes a claim, the side of zero on which it should lie, and a finding. It enters them in
# the run's table, and reads it out: the verdict in bold, the claim, and the evidence.

# %%
judge = evidence.Judge(run)


def origin(table: str) -> str:
    """Whether a table was measured here, or holds stored results."""
    return plots.name(run.origin(table))


# %% [markdown]
# ## The first study
#
# A row is a model's layer in one language. `multilingual` is 0 or 1. `depth` is the layer's place
# among all, counting the embeddings as the first, so it runs from just above 0 to 1. `z` is
# depth standardised within each model, and `size` is log₁₀ of the number of parameters. The paper
# is about encoders, so decoders stay out. A profile can also load the authors' own measurements. A
# model that both they and we measured is one observation and not two, so it enters each test once.

# %%
models = evidence.Models(run)
layers = models.layers
layers[["language", "model", "multilingual", "size", "depth", "r2"]].head(3).round(2)

# %% [markdown]
# ### Does a model beat its sibling?
#
# The smallest study has two models. Its interval is notebook 02's jackknife over words, so it
# speaks of those very models. With several pairs, the least clear one decides.

# %%
judge(
    "siblings",
    "Each monolingual model here tracks human judgements of word senses better than its "
    "multilingual sibling (R², in the least clear pair).",
    "positive",
    *models.sibling_gaps()[:1],
    heading="Does a model beat its sibling?",
    headline=not models.are_enough_for_a_verdict,
)
if len(gaps := models.sibling_gaps()) > 1:
    clear = sum(gap.low > 0 for gap in gaps)
    say(f"The monolingual model clearly leads in {clear} of the {len(gaps)} pairs.")

# %% [markdown]
# ### Is there a penalty?
#
# To speak of multilingual models in general, the models must be the observations. This is the
# paper's main model. The coefficient of `multilingual` is the penalty, in R².
#
# In the printed fit, read the **fixed effects**: each term's `estimate`, and its interval from
# `low` to `high`. The random effects say how much the models differ. **REML** is the method of
# fitting, and the AIC is for comparing fits, which we do only in the appendix.

# %%
PENALTY = "r2 ~ multilingual + depth + size + (1|model)"
penalty = models.test(PENALTY, "multilingual", layers, show=True)
judge(
    "penalty",
    "Multilingual models track human judgements of word senses less well than monolingual models "
    "of the same size.",
    "negative",
    penalty,
    paper=-0.16,
    heading="Is there a penalty?",
    headline=True,
)

# %% [markdown]
# One number hides three choices. It pools the languages. It compares models *of one size*, though
# a multilingual model is larger mostly by its table of tokens, of which a language uses only a
# part. And it counts families of models that have no multilingual member.

# %%
both_kinds = layers[layers.groupby("family").multilingual.transform("nunique") == 2]
versions = {
    "as in the paper": (PENALTY, layers),
    "whatever their size": ("r2 ~ multilingual + depth + (1|model)", layers),
    "in families with both kinds": (PENALTY, both_kinds),
}
codes = list(comparable(layers).language.unique()) if models.can_be_compared else []
pooled = ["all"] if len(codes) > 1 else []
penalties = {}
for code in pooled + codes:
    for version, (formula, rows) in versions.items():
        chosen = rows if code == "all" else rows[rows.language == code]
        penalties[code, version] = models.test(formula, "multilingual", chosen)
shown = stats.as_rows(penalties, ["language", "models"])
if len(shown):
    run.figure(
        "penalty_by_language",
        plots.intervals(shown, "models", "Effect on R²", column="language"),
        "The effect of being multilingual on a layer's R², in three versions of a mixed model. "
        "Marks are estimates, and bars are 95% intervals.",
        source=penalty.source,
        advice="The paper reports the first point.",
    )
    first = shown.language.iloc[0]
    each = listed(f"{penalties[first, version]} {version}" for version in versions)
    say(f"In the first panel, the effect is {each}.")

# %%
for code in codes:
    claim = f"In {plots.name(code)}, multilingual models track human judgements less well"
    where = {"heading": "Is there a penalty?"}
    judge(f"penalty.{code}", f"{claim}.", "negative", penalties[code, "as in the paper"], **where)
    found = penalties[code, "in families with both kinds"]
    claim += " than others of their families."
    judge(f"penalty.{code}.kin", claim, "negative", found, **where)

# %% [markdown]
# ### Does it hold in natural text?
#
# The paper's sentences were written for the experiment. Notebook 03 measured uses from corpora,
# with one pair of models in each language. So this claim is about those very pairs, and its
# intervals are over words. It must hold in each language, so the weakest one decides.

# %%
gaps = []
for _, row in run.read("natural_text").sort_values("low").iterrows():
    data = f"{origin('natural_text')}: {row.words} words in {plots.name(row.language)}"
    gaps.append(Finding.of(row, source=data, test=OVER_WORDS))
    say(f"The language's own model leads by {gaps[-1]} ({data}).")
judge(
    "natural_text",
    "In natural text too, each language's own model that we measured leads the multilingual one "
    "(R², in the least clear language).",
    "positive",
    *gaps[:1],
    heading="Does it hold in natural text?",
    headline=True,
)

# %% [markdown]
# ### Are multilingual models less isotropic?
#
# The paper names three possible causes, and the first is that the vectors crowd together. We use
# each layer's mean over sentences. `(1 + z|model)` gives each model its own slope over depth, or
# the layers would count as observations again. R names a factor's coefficient after its level, so
# `languagees` is `language` being `es`: Spanish minus English.

# %%
BY_DEPTH = " ~ z * multilingual + language + size + (1 + z|model)"
isotropy = models.isotropy
judge(
    "isotropy",
    "The token vectors of multilingual models have lower centered isotropy.",
    "negative",
    models.test("centered_isotropy" + BY_DEPTH, "multilingual", isotropy, show=True),
    paper=-0.02,
    heading="Are multilingual models less isotropic?",
    headline=True,
)

# %% [markdown]
# That need not be about the shape of the space. Notebook 03 showed that centered isotropy hugs its
# bound of $n/(n-1)$ for a sentence of $n$ tokens, and multilingual models cut sentences into more
# tokens. So we take away what the bound accounts for, by the slope that it has within a layer. The
# paper also says that the difference grows with depth, which is the interaction `z:multilingual`.

# %%
sentences = models.sentences
within_layer = sentences.groupby(["source", "language", "model", "layer"])
bound = sentences.bound - within_layer.bound.transform("mean")
centered = sentences.centered_isotropy - within_layer.centered_isotropy.transform("mean")
slope = (bound * centered).mean() / bound.var()
isotropy["beyond"] = isotropy.centered_isotropy - slope * isotropy.bound
judge(
    "isotropy.beyond_tokens",
    "Multilingual models have lower centered isotropy than their number of tokens accounts for.",
    "negative",
    models.test("beyond" + BY_DEPTH, "multilingual", isotropy),
    heading="Are multilingual models less isotropic?",
)
judge(
    "isotropy.depth",
    "Centered isotropy falls further with depth in multilingual models.",
    "negative",
    models.test("centered_isotropy" + BY_DEPTH, "z:multilingual", isotropy),
    paper=-0.01,
    heading="Are multilingual models less isotropic?",
)

# %% [markdown]
# ### Do they attend less to the cue?
#
# The paper finds this in Spanish and not in English, which is the interaction below. It prints
# 0.09, and describes *less* attention, so we take it to mean −0.09. The test needs Spanish-only
# models, or else the authors' files of attention, which a run downloads where it can.

# %%
ATTENTION = "max_attention ~ z + multilingual * language + size + (1|model)"
needs = "It needs the attention of monolingual and multilingual models in English and Spanish."
found = replace(NO_DATA, obstacle=f"{needs} This run lacks some of those.")
if {"en", "es"} <= set(comparable(models.attention).language):
    found = models.test(ATTENTION, "multilingual:languagees", models.attention, show=True)
judge(
    "attention",
    "In Spanish more than in English, multilingual models attend less from the target to its cue.",
    "negative",
    found,
    paper=-0.09,
    heading="Do they attend less to the cue?",
    headline=True,
)

# %% [markdown]
# ### Do they cut words into more tokens?
#
# A row is now a model's mean over the sentences of one language.

# %%
TOKENS = "target_tokens ~ multilingual + language + size + (1|model)"
judge(
    "tokens",
    "Multilingual models cut the ambiguous word into more tokens.",
    "positive",
    models.test(TOKENS, "multilingual", models.counts, show=True),
    paper=0.23,
    heading="Do they cut words into more tokens?",
    headline=True,
)

# %% [markdown]
# ### Do these factors account for the penalty?
#
# If they do, then `multilingual` should say nothing more once they are in the model. That is a
# claim of no effect, and it needs a margin: the interval must at least rule out the whole penalty.
# We leave attention out, since few runs have it for every model. The paper argues this point in
# another way, which the appendix examines.

# %%
FACTORS = "r2 ~ multilingual + centered_isotropy + target_tokens + depth + size + (1|model)"
judge(
    "factors",
    "Isotropy and the number of tokens account for the penalty, and leave none of it over.",
    "zero",
    models.test(FACTORS, "multilingual", models.factors, show=True),
    margin=abs(penalty.estimate),
    paper=np.nan,
    heading="Do these factors account for the penalty?",
    headline=True,
)
counts = comparable(models.counts)
if models.can_be_compared and len(counts):
    say(
        f"The number of tokens correlates with being multilingual at "
        f"{counts.target_tokens.corr(counts.multilingual):.2f}. The nearer that is to 1, the less "
        "any regression can tell the two apart."
    )

# %% [markdown]
# ### Does cutting up the cue cause some of it?
#
# All of that compared different models. Notebook 04 kept the models, and made the siblings alike in
# two ways. As an experiment, it cut the monolingual model's cue as the multilingual one does, which
# also harms that model with pieces that it never learnt. And it scored only the sentences that both
# keep whole, which harms neither but is no experiment. If cutting is a cause, both must narrow the
# gap, so the second is a check on the first.

# %%
changes = run.read("interventions").query("quantity == 'gap'")
whole = changes.query("model == 'All pairs' and condition == 'whole targets and cues only'")
splits = []
for code, rows in changes.query("condition == 'split the cue'").groupby("language", sort=False):
    checks = {f"for {row.model}": Finding.of(row) for _, row in rows.iterrows()}
    mean = checks.pop("for All pairs")
    siblings = f"{counted(len(checks), 'pair')} of siblings on {rows.stimuli.iloc[0]}"
    data = f"{origin('interventions')}: {siblings}"
    for _, row in whole[whole.language == code].iterrows():
        checks["on words that both keep whole"] = Finding.of(row)
    about = {"source": data, "test": OVER_WORDS, "illustration": code in models.model_labelled}
    splits.append(replace(mean, checks=checks, **about))
judge(
    "split_cue",
    "In the siblings that we measured, making them cut the cue alike narrows the gap in R².",
    "negative",
    *splits,
    heading="Does cutting up the cue cause some of it?",
    headline=True,
)

# %% [markdown]
# The test on whole words needs no model to be run. So we can also make it by itself, in each
# language, on the authors' measurements if the run has them, since they hold the most siblings.

# %%
whole = run.read("whole_words").query("model == 'All pairs' and quantity == 'gap'")
whole = whole.query("condition == 'whole targets and cues only'").sort_values("source")
for _, row in whole.drop_duplicates("language", keep="last").iterrows():
    data = f"{plots.name(row.source)}: siblings on {row.stimuli}"
    is_made_up = row.language in models.model_labelled
    judge(
        f"whole_words.{row.language}",
        f"In {plots.name(row.language)}, the gap in R² between siblings is smaller on the words "
        "that both keep whole.",
        "negative",
        Finding.of(row, source=data, test=OVER_WORDS, illustration=is_made_up),
        heading="Does cutting up the cue cause some of it?",
    )

# %% [markdown]
# ### Which kind of sharing costs?
#
# Notebook 04 also trained small models that share one thing at a time. A row is now a language, and
# the outcome is the AUC that a condition loses. A cost means something only if training has gained
# something, so in most languages `own` must lead both its controls by 0.02.
#
# A shared vocabulary also has smaller pieces. Only the comparison with a `matched_vocabulary`,
# which is the language's own and cuts text as finely, says whether the *sharing* costs. The two may
# still cut the target differently, so the check is a shared vocabulary that keeps it whole.

# %%
sharing = evidence.SharingScores(run)
if not run.codes("sharing"):
    say("This profile leaves that experiment out. The profile findings has it.")
where = {"heading": "Which kind of sharing costs?"}
spared = {
    "with the shared vocabulary's target whole": sharing.lead("matched_vocabulary", "whole_target")
}
judge(
    "sharing.vocabulary",
    "A small model tells a word's senses apart less well (in AUC) with a vocabulary that is shared "
    "with other languages than with its own of the same size.",
    "positive",
    sharing.lead("own", "shared_vocabulary"),
    **where,
    headline=True,
)
judge(
    "sharing.smaller_pieces",
    "Smaller pieces cost a small model AUC, even if its vocabulary is its own.",
    "positive",
    sharing.lead("own", "matched_vocabulary"),
    **where,
)
judge(
    "sharing.matched",
    "A shared vocabulary costs a small model more AUC than its own with equally small pieces.",
    "positive",
    with_checks(sharing.lead("matched_vocabulary", "shared_vocabulary"), spared),
    **where,
    headline=True,
)

# %% [markdown]
# ### The first study's answer
#
# This sums up the verdicts above, where the run has any, and opens the site's front page.

# %%
answers.answer_disambiguation(judge, models)

# %% [markdown]
# ## The second study
#
# Now a row is a language, and scores are in **points**, that is percent. The **cost** of removing
# positions is the score with relative positions, minus the score with none. The paper states its
# conclusions in words, so what “the paper's tables” give is our own test on its Tables 1 and 6. Its
# parsers without positions may score too low (notebook 07), and its costs would then be too large.
#
# Our models must first pass their **gates** (notebook 07) in most languages. Where they do not,
# the claim falls back on the paper's tables, and says so in its first words.

# %%
languages = evidence.Languages(run)
parsing = languages.points("ud")
MEAN = "(Intercept)"  # of a formula with no predictor
parsing[["none", "absolute", "relative", "cost"]].rename(plots.name).round(1)

# %% [markdown]
# ### Does parsing need positions?
#
# These are the models that we pretrained. The control is the same parser on an untrained model.

# %%
found = languages.test("cost ~ 1", MEAN, parsing)
judge(
    "positions.parsing",
    "A model without positions parses far worse than one with relative positions (LAS points).",
    "positive",
    *found,
    paper=papers_value(found),
    heading="Does parsing need positions?",
    headline=True,
)
ours = parsing.query("source == 'measured'").droplevel("source")
untrained = run.read("controls").query("metric == 'las' and control == 'untrained'")
untrained = 100 * untrained.pivot_table("value", "language", "name")
untrained = untrained.reindex(ours.index, columns=["relative", "none"]).dropna()
if len(untrained):
    say(
        f"Positions add {ranging(ours.cost, '.0f')} points. In untrained models they already add "
        f"{ranging(untrained.relative - untrained.none, '.0f')}, which is owed to the architecture."
    )

# %% [markdown]
# ### Does the need depend on the task?
#
# Our pretrained models know too few words to classify topics, so notebook 07 asked a frozen
# multilingual model, and shuffled the words. An output layer that has learnt nothing has nothing to
# lose, which would favour the claim. So a language counts only if both tasks pass their gates, and
# the other languages are a check. So these means can differ from notebook 07's, where each task has
# its own languages. The paper removed positions, so its value is a relative of ours and not the
# same quantity.

# %%
by_task = shuffling_costs(run.read("order_by_task"))


def parsing_minus(task: str, measure: str, gated: bool = True) -> Finding:
    rows = by_task[by_task.passed] if gated else by_task
    wide = rows.pivot(index="language", columns="task", values=measure)
    wide = wide.reindex(columns=["ud", task]).dropna()
    if wide.empty:
        return NO_DATA
    leads = (wide.ud - wide[task]).reset_index(name="lead")
    _, finding = stats.across("language", "lead ~ 1", MEAN, leads)
    return replace(finding, source=f"{origin('order_by_task')}: {counted(len(wide), 'language')}")


lead = (parsing.cost - languages.points("topic").cost).to_frame("lead")
pretrained = languages.test("lead ~ 1", MEAN, lead, tasks=["ud", "topic"])
found = parsing_minus("topic", "lost")
if not by_task.passed.all():
    found = with_checks(found, {"in all languages": parsing_minus("topic", "lost", gated=False)})
where = {"heading": "Does the need depend on the task?"}
judge(
    "positions.task",
    "Without word order, parsing loses more points than topic classification (we shuffle the "
    "words, where the paper removes positions).",
    "positive",
    found,
    paper=papers_value(pretrained),
    **where,
    headline=True,
)

# %% [markdown]
# LAS and accuracy are different scales, and a topic can be guessed rather well from letters alone.
# So we also compare the *share* that each task loses of its lead over its baseline, language by
# language. A task that falls below its baseline loses over 100%.

# %%
judge(
    "positions.task.share",
    "Without word order, parsing loses a larger percentage of its lead over its baseline than "
    "topic classification (the difference of the two percentages).",
    "positive",
    parsing_minus("topic", "share"),
    **where,
)

# %% [markdown]
# ### Does the need follow morphology?
#
# This is the paper's question, on notebook 08's parser of word vectors. `case` runs from 0 to 1.
# Languages with case also have freer order, so the model allows for SO-ROE, the freedom of subject
# and object. They have shorter sentences too. Notebook 08 took nearly the same lengths from each
# treebank, and `length` allows for what difference is left. Related languages are not independent,
# so each **family** gets a random intercept. A treebank counts if its parser passes its gate and it
# has annotated features, without which we cannot measure case.
#
# **A pilot on these same treebanks shaped this test.** It took sentences of any length, and showed
# that length predicts the cost. The test takes other sentences as far as a treebank has them, but
# the languages are the same, so it is no independent confirmation.

# %%
treebanks = evidence.Treebanks(run)
every = treebanks.word_parser
parsed = every[every.passed]
TRADEOFF = " ~ case + so_roe + length"
checks = {
    "given the amount of training text": treebanks.test(
        f"cost{TRADEOFF} + log(train_words)", "case", parsed
    ),
    "given the LAS with positions": treebanks.test(f"cost{TRADEOFF} + intact", "case", parsed),
}
if len(parsed) < len(every):
    checks["with the treebanks that fail their gate"] = treebanks.test(
        f"cost{TRADEOFF}", "case", every
    )
where = {"heading": "Does the need follow morphology?"}
judge(
    "positions.tradeoff",
    "Across languages, a parser on word vectors needs positions less where there is more case, at "
    "equal freedom of order and length of sentence (LAS points).",
    "negative",
    with_checks(treebanks.test(f"cost{TRADEOFF}", "case", parsed, show=True), checks),
    **where,
    headline=True,
)
for family, count in parsed.family.value_counts().head(1).items():
    say(f"The largest family is {family}, with {count} of the {counted(len(parsed), 'treebank')}.")

# %% [markdown]
# What else could give such a slope? A parser that has learnt less has less to lose, so we test the
# **share** of LAS that is lost. The frozen model knows some languages better, so we try **random
# vectors**. And languages with case differ in much else. If the case *endings* do the work, the
# slope must be weaker on **lemmas**, which have none: forms must save more where there is more
# case.

# %%
other_outcomes = {
    "share": ("negative", "The parser loses a smaller percentage of its LAS"),
    "random_cost": ("negative", "On random vectors too, the parser loses fewer LAS points"),
    "role_cost": ("negative", "In telling subject from object, the parser loses fewer points"),
    "saved": ("positive", "Word forms save the parser more LAS points over lemmas"),
}
for outcome, (rule, claim) in other_outcomes.items():
    found = treebanks.test(outcome + TRADEOFF, "case", parsed)
    claim += " without positions where there is more case."
    judge(f"positions.tradeoff.{outcome}", claim, rule, found, **where)
if judge.is_supported("positions.tradeoff.saved"):
    say("So the endings themselves do some of the work.")
elif judge.is_supported("positions.tradeoff"):
    say("So languages with case need positions less, but we cannot show that the endings are why.")

# %% [markdown]
# Case is our proxy. The paper has its own: AV, η and MATTR for morphology, and HDE, ROE and SO-ROE
# for freedom of order. We try each, standardised, so that a slope is in LAS points per standard
# deviation (SD). So many tests invite a false alarm. **Holm's method** corrects for that: of $m$
# p-values, multiply the smallest by $m$, the next by $m - 1$, and so on.

# %%
if judge.is_tested("positions.tradeoff"):
    slopes = {}
    for proxy in ["av", "eta", "mattr", "hde", "roe", "so_roe"]:
        formula = treebanks.with_families(f"cost ~ scale({proxy}) + length", parsed)
        slopes[plots.name(proxy)] = try_fit(formula, parsed).term(f"scale({proxy})")
    slopes = pd.DataFrame(slopes).T[["estimate", "low", "high", "p"]].rename_axis("proxy")
    slopes["p, after Holm"] = stats.holm(slopes.p)
    slopes["under 0.05"] = np.where(slopes["p, after Holm"] < 0.05, "yes", "no")
    caption = "Change in the parser's cost, per SD of each proxy"
    run.table("word_parser_slopes", slopes, caption, run.origin("word_parser"))
    falling = (slopes["under 0.05"] == "yes") & (slopes.estimate < 0)
    for kind, own in {"morphology": falling[:3], "freedom of order": falling[3:]}.items():
        found = listed(own.index[own]) or "none of them"
        say(
            f"After Holm's correction, the cost clearly falls with {found}.", f"Proxies for {kind}."
        )

# %% [markdown]
# ### Do some languages need positions less?
#
# The paper asks that of its seven languages, and sees no trend. We regress the cost in our
# pretrained models, and in its tables, on each of notebook 05's proxies. The claim of no effect
# stands or falls with the clearest slope, whose interval we widen for the number of proxies. For
# the margin *we chose* 5 points per SD, which would set the ends of a sample 15 points apart.

# %%
PROXIES = parsing.columns.intersection(
    ["av", "eta", "mattr", "fertility", "ttr", "hde", "roe", "so_roe"]
)
slopes = []
for source, rows in parsing.groupby("source"):
    for proxy in PROXIES:
        known = rows[["cost", proxy]].dropna()
        if len(known) > 2 and known[proxy].nunique() > 1:
            slope = regress(known[proxy] / known[proxy].std(), known.cost)
            slopes.append({"source": source, "measure": proxy} | slope)
slopes = pd.DataFrame(slopes).dropna()

found = []
for source, rows in slopes.groupby("source"):
    proxy = rows.measure[rows.p.idxmin()]
    term = f"scale({proxy})"
    (finding,) = languages.test(
        f"cost ~ {term}", term, parsing.loc[[source]], comparisons=len(rows)
    )
    found.append(replace(finding, source=f"{finding.source}, slope on {plots.name(proxy)}"))
judge(
    "positions.no_tradeoff",
    "In pretrained models, how much parsing needs positions does not depend on a language's "
    "morphology or freedom of word order (LAS points per SD).",
    "zero",
    *found,
    margin=5,
    paper=np.nan,
    heading="Do some languages need positions less?",
    headline=True,
)

# %% [markdown]
# A test that finds nothing is only as good as its **power**: its chance of finding an effect that
# is there. We simulate studies with each source's SO-ROE values and its scatter around the line.


# %%
def power(source: str, slope: float, languages: int) -> float:
    rows = parsing.loc[source].dropna(subset=["cost", "so_roe"])
    x = scipy.stats.zscore(rows.so_roe.to_numpy(), ddof=1)
    scatter = (rows.cost - scipy.stats.linregress(x, rows.cost).slope * x).std(ddof=2)
    x = np.resize(x, languages)
    y = slope * x + np.random.default_rng(0).normal(0, scatter, (4000, languages))
    return float(np.mean(scipy.stats.pearsonr(x, y, axis=1).pvalue < 0.05))


# %%
real = slopes if languages.has_real else slopes[slopes.source == "paper"]
ours = {"source": {"measured": run.origin("scores")}}
if languages.has_scores and len(real):
    run.figure(
        "interaction_slopes",
        plots.intervals(
            real.replace(ours), "measure", "Change in the cost in parsing, per SD", "source"
        ),
        "How the LAS that a pretrained model loses without positions changes with each proxy. "
        "Marks are slopes over languages, and bars are 95% intervals that are not corrected for "
        "the number of tests.",
        advice="So one can leave out zero here, and hold it once widened for the verdict above. "
        "A trade-off lies left of zero.",
    )
    sources = real.source[real.measure == "so_roe"]
    curves = pd.DataFrame(
        [(source, slope, power(source, slope, 7)) for source in sources for slope in range(41)],
        columns=["source", "slope", "power"],
    )
    labels = ("True slope (LAS points per SD)", "Power")
    run.figure(
        "power",
        plots.lines(curves.replace(ours), "slope", "power", "source", labels, 0.8),
        "The chance that seven languages show a slope of a given size, in one uncorrected test. "
        "Lines are from simulations, and the dashed one marks a chance of 0.8.",
    )
    for source, least in (
        curves[curves.power >= 0.8].replace(ours).groupby("source").slope.min().items()
    ):
        say(
            f"With this scatter, seven languages would show a slope of {counted(least, 'point')} "
            "per SD four times in five. A smaller one would often be missed.",
            f"{plots.name(source).capitalize()}.",
        )

# %% [markdown]
# ### Can case stand in for word order?
#
# Notebook 08's frozen encoder had a sharper question: who did what to whom? Languages differ in far
# more than a regression can allow for, so we first compare each *with itself*. `saved` is the cost
# with lemmas minus the cost with forms, on the same sentences. If case stands in for order, forms
# should save more in the languages that have more of it.
#
# The experiment takes order away in two ways, so the claim must hold for both. It shuffles the
# words, and it switches the trained model's positions off, as Ghosh et al. did.

# %%
WITHIN = "saved ~ case + so_roe"
frozen = treebanks.costs("frozen", "role")
positions_off = treebanks.test(WITHIN, "case", treebanks.costs("frozen", "role", "none"))
found = treebanks.test(WITHIN, "case", frozen, show=True)
where = {"heading": "Can case stand in for word order?"}
judge(
    "positions.case_within",
    "Within a language, word forms protect a frozen encoder's grasp of subject and object against "
    "the loss of order, and more so with more case, at equal freedom of order (points).",
    "positive",
    with_checks(found, {"with the positions off": positions_off}),
    **where,
    headline=True,
)

# %% [markdown]
# Intact scores lie near 100, where a point is hard to gain. **Log odds** stretch the scale there.

# %%
log_odds = scipy.special.logit(treebanks.scores.value.clip(0.01, 0.99))
stretched = treebanks.scores.assign(value=log_odds / 100)  # `costs` multiplies by 100
judge(
    "positions.case_within.log_odds",
    "In log odds too, word forms protect against shuffling more with more case.",
    "positive",
    treebanks.test(WITHIN, "case", treebanks.costs("frozen", "role", scores=stretched)),
    **where,
)

# %% [markdown]
# ### Does case help where it is annotated?
#
# Notebook 08's tag parser sees no words: only parts of speech and **gold features**, which are
# those that the treebank's annotators gave. Annotators often settle an ambiguous form by its role,
# so this is a best case for morphology.

# %%
ACROSS = "forms ~ case + so_roe"
where = {"heading": "Does case help where it is annotated?"}
tasks = {
    "case_parser": ("role", "to tell subject from object"),
    "case_parser.las": ("las", "to attach words to their heads"),
}
for id, (measure, purpose) in tasks.items():
    shuffled = treebanks.test(ACROSS, "case", treebanks.costs("parser", measure))
    without = treebanks.test(ACROSS, "case", treebanks.costs("parser", measure, "none"))
    judge(
        f"positions.{id}",
        f"A parser of tags and gold features needs positions less {purpose} where there is more "
        "case, at equal freedom of order (points).",
        "negative",
        with_checks(without, {"with shuffled words": shuffled}),
        **where,
    )

# %% [markdown]
# ### The second study's answer
#
# Again we sum up the verdicts, where the run has any.

# %%
answers.answer_positions(judge, languages, treebanks)

# %% [markdown]
# ## What you added
#
# A profile that `extends: findings` can add a treebank, a language or a model. The tests above are
# then fitted with it among ours. But one more observation seldom moves a verdict, so a verdict says
# little about it. Here is where it stands by itself.

# %%
lines = []
new = run.added("disambiguation")
for _, row in models.siblings.query(
    "model in @new or sibling in @new or language in @new"
).iterrows():
    reading = "There is a clear gap." if row.low > 0 or row.high < 0 else "There is no clear gap."
    lines.append(
        f"{row.model}: in {plots.name(row.language)}, its best R² minus that of {row.sibling} is "
        f"{Finding.of(row):.2f}. {reading}"
    )
for code, rows in once(run.read("best_r2")).groupby("language", sort=False):
    best = rows.set_index("model").r2
    theirs = best.index if code in new else new
    lines += standing(best, theirs, f"its best R² in {plots.name(code)}", ".2f")

leads = run.read("natural_text").set_index("language").estimate
what = "its own model's lead in R² on natural text"
lines += standing(leads, run.added("natural_text"), what, ".2f")

costs = parsing.query("source == 'measured'").droplevel("source").cost
what = "the cost of removing positions from our small pretrained parser, in LAS points,"
lines += standing(costs, run.added("positions"), what, ".1f")

new = run.added("tradeoff")
described = treebanks.real.set_index("language")
costs = treebanks.parsed.set_index("language").cost.filter(described.index)
what = "the cost of removing positions from the parser on word vectors, in LAS points,"
lines += standing(costs, new, what, ".1f")
lines += standing(described.case, new, "its case marking", ".2f")
for code in described.index.intersection(new):
    tested = "in" if code in set(parsed.language) else "not in"
    lines.append(f"{plots.name(code)} is {tested} the test of whether the need follows morphology.")

# %%
figures = ["sibling_gaps", "d_fig1_best_r2", "natural_text", "p_fig3_scores", "word_parser_costs"]
if lines:
    run.answer("added", "What you added.", "\n".join(lines), figures)
else:
    say("This run has no results for anything that its profile adds to findings.")

# %% [markdown]
# ## Exercises
#
# The answers are for the demo, which is the default `profile`.
#
# **1.** How many layers does it take to raise false alarms? Keep only the first 2 layers of each
# invented model, with `study.groupby("model").head(2)`, and count the false alarms again.
#
# <details><summary>Answer</summary>
#
# ```python
# rate = false_alarms([study.groupby("model").head(2) for study in by_layer])
# print(f"{rate:.0%}")
# assert 0.1 < rate < false_alarms(by_layer)
# ```
#
# Two are enough. The rate is about four times what it should be.
# </details>
#
# **2.** With the paper's scatter, how many languages would show a slope of 5 LAS points per SD,
# four times in five? `power("paper", 5, 7)` gives the power of seven.
#
# <details><summary>Answer</summary>
#
# ```python
# needed = next(n for n in range(7, 400, 7) if power("paper", 5, n) >= 0.8)
# print(needed)
# assert 80 < needed < 140
# ```
#
# About a hundred.
# </details>
#
# ## Appendix
#
# This part is for readers who want to check the papers line by line. No headline rests on it.
#
# ### The first paper's argument from AIC
#
# **AIC** scores a model's fit against its number of parameters. Lower is better, and a difference
# under 2 means little. The paper's Figure 3 adds each factor to a baseline, and reports that tokens
# and attention each lower the AIC by more than 78.
#
# The authors released their analysis, and it shows two things that the text does not. **The model
# that it calls "tokens" has no tokens in it.** It holds the mean attention to the cue, just as the
# row for attention does, which looks like a slip in copying. And its AICs come from fits by
# **REML**, the usual way to estimate variances, whose AICs cannot be compared when the fixed
# effects differ. Those of **ML** (maximum likelihood) can. So we make the table each way.

# %%
aic = audit.changes_in_aic(models)
if len(aic):
    caption = "Change in AIC from the baseline. A dash marks a fit that lacks data on attention"
    run.table("aic", aic, caption, source=penalty.source)
    by_ml = aic.assign(estimate=aic["as described (ML)"])[["added", "estimate"]].dropna()
    unfitted = listed(f"“{row}”" for row in audit.ADDED if row not in set(by_ml.added))
    run.figure(
        "d_fig3_aic",
        plots.intervals(by_ml, "added", "Change in AIC from the baseline (ML)"),
        "After Trott & Rivière (2026), Figure 3. Each mark is the change in AIC when predictors "
        "are added to a mixed model of a layer's R² by depth and size, fitted by maximum "
        "likelihood. CI is centered isotropy.",
        source=penalty.source,
        advice="Further left is a better account of R².",
        lacks=unfitted and f"For want of data, it lacks the paper's rows {unfitted}.",
    )
    for _, row in aic[aic.added == "Tokens"].iterrows():
        say(
            f"With tokens in it, the AIC changes by {row['as described (REML)']:.0f} under REML "
            f"and by {row['as described (ML)']:.0f} under ML. The paper reports a fall of over 78."
        )
else:
    say("This needs R, and two models of each kind.")

# %% [markdown]
# ### Every coefficient of the first paper
#
# These are the paper's own formulas, with a row for each sentence where it has one. `refit` is our
# fit to the authors' measurements, and `measured` the same formula on this run's models. Where
# those are among the authors' models, the last column is no second piece of evidence. It has
# fewer models, often with no Spanish-only one, so a term such as `languagees` can even change sign.
# `max_so_far` is the strongest attention to the cue in any layer up to this one.
#
# The paper's formula for CI gives the models no slopes of their own. So its `z:multilingual` counts
# sentences as observations, and that interval is far too narrow. The verdict is the one above.

# %%
coefficients = audit.coefficients(models)
if len(coefficients):
    caption = "With 95% intervals. The outcome CI is centered isotropy"
    run.table("coefficients", coefficients, caption, source="sources as named")
both = layers.pivot_table("r2", ["language", "model", "layer"], "source")
both = both.reindex(columns=["measured", "published"]).dropna()
if len(both):
    shared = counted(both.index.get_level_values("model").nunique(), "model")
    largest = (both.measured - both.published).abs().max()
    say(f"For the {shared} that both have measured, R² differs by {largest:.7f} at most.")

# %% [markdown]
# ### Are relative positions better than absolute ones?
#
# The second paper calls them the most consistent. We test their lead in parsing.

# %%
lead = parsing.eval("lead = relative - absolute")
found = languages.test("lead ~ 1", MEAN, lead, encodings=["relative", "absolute"])
judge(
    "positions.relative",
    "Relative positions give a better parser than learned absolute ones (LAS points).",
    "positive",
    *found,
    paper=papers_value(found),
    heading="Are relative positions better than absolute ones?",
)

# %% [markdown]
# ### Further claims
#
# The first paper's Appendix C says that two other measures of crowding differ most in the later
# layers. Then come the other kinds of sharing. Shared layers are trained on every language's text,
# so to set them against a shared vocabulary is no equal comparison. The next cells print nothing:
# the table at the end holds their results.

# %%
for measure, rule, words in [
    ("mean_cosine_distance", "negative", "tokens draw closer together"),
    ("intra_sentence_similarity", "positive", "tokens grow more like their sentence's mean"),
]:
    found = models.test(measure + BY_DEPTH, "z:multilingual", isotropy)
    claim = f"With depth, {words} in multilingual models, beyond what monolingual ones show."
    judge(f"{measure}.depth", claim, rule, found, paper=np.nan)

costs = {
    "less_text": "having less text",
    "shared_layers": "sharing the layers",
    "whole_target": "a shared vocabulary that keeps the target whole",
    "all": "sharing both vocabulary and layers",
}
for condition, what in costs.items():
    claim = f"In a small model, {what} costs AUC."
    judge(f"sharing.{condition}", claim, "positive", sharing.lead("own", condition))
others = {
    "vocabulary_or_layers": (
        "A small model with a shared vocabulary has a lower AUC than one with shared layers, "
        "which are trained on more text.",
        sharing.lead("shared_layers", "shared_vocabulary"),
    ),
    "wide_start": (
        "A shared vocabulary still costs AUC when both models start with twice as wide a view.",
        sharing.lead("own", "shared_vocabulary", "auc_wide_start"),
    ),
    "narrow": (
        "In a narrow model, sharing the layers costs AUC.",
        sharing.lead("own", "shared_layers", narrow=True),
    ),
    "isotropy": (
        "A shared vocabulary alone costs a small model centered isotropy.",
        sharing.lead("own", "shared_vocabulary", "centered_isotropy"),
    ),
    "isotropy.beyond_tokens": (
        "A shared vocabulary costs more centered isotropy than its tokens account for.",
        sharing.lead("shared_vocabulary", "own", "isotropy_below_bound"),
    ),
}
for id, (claim, found) in others.items():
    judge(f"sharing.{id}", claim, "positive", found)

# %% [markdown]
# Ghosh et al. (2024) found that richer morphology makes positions matter less. The second paper
# explains that trend by saying that parsing *with* positions gets worse as morphology gets richer
# (its section 5.1), and as words are cut into more tokens (B.1). In its sample the richer languages
# also have the smaller treebanks, so we allow for their size. These are slopes on one of several
# proxies, so their intervals are widened for that number.

# %%
sized = languages.with_sizes(parsing)
for proxy in parsing.columns.intersection(["av", "fertility"]):
    term = f"scale({proxy})"
    rows = sized.dropna(subset=proxy)
    found = languages.test(f"relative ~ {term} + log_size", term, rows, comparisons=len(PROXIES))
    claim = (
        f"With positions, parsing gets worse as {plots.name(proxy)} rises, at equal size of the "
        "treebank (LAS points per SD)."
    )
    judge(f"positions.{proxy}", claim, "negative", *found, paper=papers_value(found))
if "ttr" in parsing:
    rows = parsing.dropna(subset="ttr")
    found = languages.test("share ~ scale(ttr)", "scale(ttr)", rows, comparisons=len(PROXIES))
    claim = (
        "As Ghosh et al. report, parsing loses a smaller percentage without positions where the "
        "type-token ratio of words is higher (per SD)."
    )
    judge("positions.ttr", claim, "negative", *found)

# %%
for encoding in [e for e in run.encodings if e not in ("none", "relative")]:
    lead = parsing.assign(lead=parsing.get(encoding, np.nan) - parsing["none"])
    found = languages.test("lead ~ 1", MEAN, lead, encodings=[encoding])
    claim = f"A model with {encoding} positions parses better than one that never had any."
    judge(f"positions.encoding.{encoding}", claim, "positive", *found)

second = run.read("tradeoff_checks").query("check == 'second model'")
with_case = treebanks.costs("parser", "las").query("case > 0.5")
others = {
    "task.pretrained": (
        "Without positions, a pretrained model loses more points in parsing than in topics.",
        "positive",
        *pretrained,
    ),
    "task.entities": (
        "Without word order, parsing loses more points than finding named entities.",
        "positive",
        parsing_minus("ner", "lost"),
    ),
    "case_across": (
        "Across languages, shuffling costs a frozen encoder less where there is more case, at "
        "equal freedom of order.",
        "negative",
        treebanks.test(ACROSS, "case", frozen),
    ),
    "case_second_model": (
        "In a second encoder too, word forms protect against shuffling more with more case.",
        "positive",
        treebanks.test(WITHIN, "case", treebanks.costs("frozen", "role", scores=second)),
    ),
    "attachment": (
        "Even in languages with case, a parser needs word order to attach words to their heads.",
        "positive",
        treebanks.test("forms ~ 1", MEAN, with_case),
    ),
}
for id, arguments in others.items():
    judge(f"positions.{id}", *arguments)

# %%
claims = judge.write()
further = claims.query("attempted == True and section == '09#Further claims'")
if len(further):
    shown = further.replace({"verdict": {stats.claims.UNTESTED: "no verdict"}})
    run.table(
        "further_claims",
        shown[["claim", "result", "source", "verdict", "reason"]],
        "The further claims that this run has the data for. claims.csv has them all",
        source="sources as named",
    )
else:
    say("This run has the data for none of them.")

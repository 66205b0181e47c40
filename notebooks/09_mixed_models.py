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
# main claims one by one: the question, the formula, the fit, and the verdict.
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
from IPython.display import display

from polyprobe import plots, stats
from polyprobe.book import Chapter, counted, listed, say, standing
from polyprobe.book.judge import Judge
from polyprobe.book.models import Models, comparable
from polyprobe.experiments import reported
from polyprobe.experiments.measuring import once
from polyprobe.experiments.word_parser import position_costs, word_parser_gates
from polyprobe.stats import NO_DATA, Finding, try_fit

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
# A result on toy data is marked as an *illustration*. A verdict is about direction, and says
# nothing about size. Two more rules apply to every claim.
#
# **Checks.** A finding may be owed to one **family** of related models (such as RoBERTa's, which
# holds XLM-R) or of related languages. So a clear finding is tested again without each family of
# two or more, wherever five observations then remain. Where an experiment has a second way to ask
# the same thing, that is a check too. A check overturns a finding if its interval reaches zero and
# leaves out the estimate. If it holds both, the check is too vague to count.
#
# **Gates.** A model that has learnt nothing has nothing to lose. So a claim about models that we
# trained gets a verdict only if they pass their gates (notebook 07) in most languages. The test
# then takes all the languages, since keeping only those that scored well would bias it.
#
# `judge` takes a claim, the side of zero on which it should lie, and a finding. It enters them in
# the run's table, and prints the verdict. It prints nothing for a claim that this run has no data
# for, and the table at the end counts those.

# %%
judge = Judge(run)
MEAN = "(Intercept)"  # the one term of a formula with no predictor


def origin(*tables: str) -> str:
    """Whether these tables were measured here, or hold stored results."""
    return plots.name(run.origin(*tables))


def with_checks(finding: Finding, checks: dict[str, Finding]) -> Finding:
    made = {name: check for name, check in checks.items() if check.attempted}
    return replace(finding, checks={**finding.checks, **made})


# %% [markdown]
# ## The first study
#
# A row is a model's layer in one language. `multilingual` is 0 or 1. `depth` is the layer's place
# among all, counting the embeddings as the first, so it runs from just above 0 to 1. `z` is
# depth standardised within each model, and `size` is log₁₀ of the number of parameters. A profile
# can also load the authors' own measurements. A model that both they and we measured is one
# observation and not two, so it enters each test once.

# %%
models = Models(run)
layers = models.layers


def across_models(formula: str, term: str, rows: pd.DataFrame, show: bool = False) -> Finding:
    rows = comparable(rows)  # each model once, in the languages that have both kinds
    if rows.empty:
        return NO_DATA
    fit, finding = stats.across("model", formula, term, rows)
    if show and fit.rows:
        display(fit)
    whose = listed(map(plots.name, rows.source.unique()))
    data = f"{whose}: {counted(finding.units, 'model')} on {listed(rows.stimuli.unique())}"
    is_made_up = bool(rows.language.isin(models.model_labelled).any())
    return replace(finding, source=data, illustration=is_made_up)


measured = run.read("r2")[["language", "model"]].drop_duplicates()
left_out = set(measured.itertuples(index=False, name=None))
left_out -= set(zip(comparable(layers).language, comparable(layers).model, strict=True))
if left_out and measured.model.nunique() > 1:
    run.note(
        listed(f"{model} in {plots.name(code)}" for code, model in sorted(left_out)),
        "These are in no test across models. Such a test takes encoders that the profile gives a "
        "`language:` or `multilingual: true`, in the languages that have both kinds. It takes "
        "model-labelled stimuli only if there are no others.",
    )
layers[["language", "model", "multilingual", "size", "depth", "r2"]].head(3).round(2)

# %% [markdown]
# ### Does a model beat its sibling?
#
# The smallest study has two models. Its interval is notebook 02's jackknife over words, so it
# speaks of those very models. With several pairs, the least clear one decides.

# %%
judge.heading = "Does a model beat its sibling?"
OVER_WORDS = "a paired jackknife over words"
siblings = once(run.read("siblings"))
siblings["is_made_up"] = siblings.language.isin(models.model_labelled)
gaps = []
for _, row in siblings.sort_values(["is_made_up", "low"]).head(1).iterrows():
    data = f"{plots.name(row.source)}: {row.model} and {row.sibling} on {row.stimuli}"
    gaps.append(Finding.of(row, source=data, test=OVER_WORDS, illustration=row.is_made_up))
are_many = comparable(layers).model.nunique() >= 5
judge(
    "siblings",
    "Each monolingual model here tracks human judgements of word senses better than its "
    "multilingual sibling (R², in the least clear pair).",
    "positive",
    *gaps,
    headline=not are_many,
)

# %% [markdown]
# ### Is there a penalty?
#
# To speak of multilingual models in general, the models must be the observations. This is the
# paper's main model. The coefficient of `multilingual` is the penalty, in R².
#
# The fit has two tables. The **random effects** say how much the models differ from one another,
# and how much a model's layers do (`Residual`). The **fixed effects** give each term's `estimate`,
# with its interval from `low` to `high`. **REML** is the method of fitting, and the AIC is for
# comparing fits, which we do only in the appendix.

# %%
judge.heading = "Is there a penalty?"
PENALTY = "r2 ~ multilingual + depth + size + (1|model)"
penalty = across_models(PENALTY, "multilingual", layers, show=True)
judge(
    "penalty",
    "Multilingual models track human judgements of word senses less well than monolingual models "
    "of the same size (R²).",
    "negative",
    penalty,
    paper=-0.16,
    headline=are_many,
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
codes = list(comparable(layers).language.unique())
penalties = {}
for code in ["all"] * (len(codes) > 1) + codes:
    for version, (formula, rows) in versions.items():
        chosen = rows if code == "all" else rows[rows.language == code]
        penalties[code, version] = across_models(formula, "multilingual", chosen)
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
for code in codes:
    claim = f"In {plots.name(code)}, multilingual models track human judgements less well"
    judge(f"penalty.{code}", f"{claim}.", "negative", penalties[code, "as in the paper"])
    found = penalties[code, "in families with both kinds"]
    judge(f"penalty.{code}.kin", f"{claim} than others of their families.", "negative", found)

# %% [markdown]
# ### Does it hold in natural text?
#
# The paper's sentences were written for the experiment. Notebook 03 measured uses from corpora,
# with one pair of models in each language. So this claim is about those very pairs, and its
# intervals are over words. It must hold in each language, so the weakest one decides.

# %%
judge.heading = "Does it hold in natural text?"
gaps = []
for _, row in run.read("natural_text").sort_values("low").head(1).iterrows():
    data = f"{origin('natural_text')}: {row.words} words in {plots.name(row.language)}"
    gaps.append(Finding.of(row, source=data, test=OVER_WORDS))
judge(
    "natural_text",
    "In natural text too, each language's own model that we measured leads the multilingual one "
    "(R², in the least clear language).",
    "positive",
    *gaps,
)

# %% [markdown]
# ### Are multilingual models less isotropic?
#
# The paper names three possible causes, and the first is that the vectors crowd together. We use
# each layer's mean over sentences. `(1 + z|model)` gives each model its own slope over depth, or
# the layers would count as observations again. R names a factor's coefficient after its level, so
# `languagees` is `language` being `es`: Spanish minus English.

# %%
judge.heading = "Are multilingual models less isotropic?"
ISOTROPY = "centered_isotropy ~ z * multilingual + language + size + (1 + z|model)"
isotropy = models.isotropy
judge(
    "isotropy",
    "The token vectors of multilingual models have lower centered isotropy.",
    "negative",
    across_models(ISOTROPY, "multilingual", isotropy, show=True),
    paper=-0.02,
)

# %% [markdown]
# That need not be about the shape of the space. Notebook 03 showed that centered isotropy hugs its
# bound of $n/(n-1)$ for a sentence of $n$ tokens, and multilingual models cut sentences into more
# tokens. So we estimate, within each layer, how isotropy changes with that bound, and subtract that
# part. The paper also says that the difference grows with depth, which is the interaction
# `z:multilingual`.

# %%
sentences = models.sentences
within_layer = sentences.groupby(["source", "language", "model", "layer"])
bound = sentences.bound - within_layer.bound.transform("mean")
centered = sentences.centered_isotropy - within_layer.centered_isotropy.transform("mean")
slope = (bound * centered).mean() / bound.var()
isotropy["beyond"] = isotropy.centered_isotropy - slope * isotropy.bound
BEYOND = "beyond ~ z * multilingual + language + size + (1 + z|model)"
judge(
    "isotropy.beyond_tokens",
    "Multilingual models have lower centered isotropy than their number of tokens accounts for.",
    "negative",
    across_models(BEYOND, "multilingual", isotropy),
)
judge(
    "isotropy.depth",
    "Centered isotropy falls further with depth in multilingual models.",
    "negative",
    across_models(ISOTROPY, "z:multilingual", isotropy),
    paper=-0.01,
)

# %% [markdown]
# ### Do they attend less to the cue?
#
# The paper finds this in Spanish and not in English, which is the interaction
# `multilingual:language`. It prints 0.09, and describes *less* attention, so we take it to mean
# −0.09. The test needs Spanish-only models, or else the authors' files of attention, which a run
# downloads where it can. The book's run had neither, and so shows no fit here.

# %%
judge.heading = "Do they attend less to the cue?"
ATTENTION = "max_attention ~ z + multilingual * language + size + (1|model)"
needs = "It needs the attention of monolingual and multilingual models in English and Spanish."
found = replace(NO_DATA, obstacle=f"{needs} This run lacks some of those.")
if {"en", "es"} <= set(comparable(models.attention).language):
    found = across_models(ATTENTION, "multilingual:languagees", models.attention, show=True)
judge(
    "attention",
    "In Spanish more than in English, multilingual models attend less from the target to its cue.",
    "negative",
    found,
    paper=-0.09,
)

# %% [markdown]
# ### Do they cut words into more tokens?
#
# A row is now a model's mean over the sentences of one language. With only one language, each model
# has one row, and needs no random effect.

# %%
judge.heading = "Do they cut words into more tokens?"
TOKENS = "target_tokens ~ multilingual + language + size + (1|model)"
if comparable(models.counts).model.is_unique:
    TOKENS = "target_tokens ~ multilingual + language + size"
judge(
    "tokens",
    "Multilingual models cut the ambiguous word into more tokens.",
    "positive",
    across_models(TOKENS, "multilingual", models.counts, show=True),
    paper=0.23,
)

# %% [markdown]
# ### Do these factors account for the penalty?
#
# If they do, then `multilingual` should say nothing more once they are in the model. That is a
# claim of no effect, and it needs a margin: the interval must at least rule out the whole penalty.
# We leave attention out, since few runs have it for every model. Expect a wide interval: the
# multilingual models are also those that cut words most, and no regression can tell two such
# predictors apart.

# %%
judge.heading = "Do these factors account for the penalty?"
FACTORS = "r2 ~ multilingual + centered_isotropy + target_tokens + depth + size + (1|model)"
judge(
    "factors",
    "Isotropy and the number of tokens account for the penalty, and leave none of it over (the "
    "effect on R² that is left).",
    "zero",
    across_models(FACTORS, "multilingual", models.factors, show=True),
    margin=abs(penalty.estimate),
    paper=np.nan,
    headline=True,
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
judge.heading = "Does cutting up the cue cause some of it?"
changes = run.read("interventions").query("quantity == 'gap'")
whole = changes.query("model == 'All pairs' and condition == 'whole targets and cues only'")
splits = []
for code, rows in changes.query("condition == 'split the cue'").groupby("language", sort=False):
    checks = {f"for {row.model}": Finding.of(row) for _, row in rows.iterrows()}
    mean = checks.pop("for All pairs")
    pairs = f"{counted(len(checks), 'pair')} of siblings on {rows.stimuli.iloc[0]}"
    for _, row in whole[whole.language == code].iterrows():
        checks["for those pairs, on words that both keep whole"] = Finding.of(row)
    about = {"source": f"{origin('interventions')}: {pairs}", "test": OVER_WORDS}
    splits.append(replace(mean, checks=checks, illustration=code in models.model_labelled, **about))
judge(
    "split_cue",
    "Cutting the cue into pieces causes some of the gap between the siblings that we measured (the "
    "change in that gap, in R², when both cut it alike).",
    "negative",
    *splits,
)

# %% [markdown]
# The test on whole words needs no model to be run. So we can also make it by itself, in each
# language, on the authors' measurements if the run has them, since they hold the most siblings.

# %%
whole = run.read("whole_words").query("model == 'All pairs' and quantity == 'gap'")
whole = whole.query("condition == 'whole targets and cues only'").sort_values("source")
for _, row in whole.drop_duplicates("language", keep="last").iterrows():
    data = f"{plots.name(row.source)}: all pairs of siblings on {row.stimuli}"
    is_made_up = row.language in models.model_labelled
    judge(
        f"whole_words.{row.language}",
        f"In {plots.name(row.language)}, the gap in R² between siblings is smaller on the words "
        "that both keep whole.",
        "negative",
        Finding.of(row, source=data, test=OVER_WORDS, illustration=is_made_up),
    )

# %% [markdown]
# ### Which kind of sharing costs?
#
# Notebook 04 also trained small models that share one thing at a time. A row is now a language, and
# the outcome is one condition's lead over another, in AUC. The gate is that a language's own model
# beats an untrained one and a bag of words.

# %%
judge.heading = "Which kind of sharing costs?"
sharing = run.read("sharing").assign(task="sharing", encoding="own", name="own", items=np.inf)
full_width = sharing[sharing.width == sharing.width.max()]
untrained = full_width.query("measure == 'auc' and condition == 'untrained'")
bag = full_width.query("measure == 'auc_bag_of_words' and condition == 'own'")
rivals = pd.concat([untrained.assign(control="untrained"), bag.assign(control="baseline")])
sharing_gates = stats.gates(full_width.query("measure == 'auc' and condition == 'own'"), rivals)


def lead_of(
    better: str, worse: str, measure: str = "auc", rows: pd.DataFrame = full_width
) -> Finding:
    means = rows[rows.measure == measure].pivot_table("value", "language", "condition")
    if not {better, worse} <= set(means):
        return NO_DATA
    leads = (means[better] - means[worse]).reset_index(name="lead")
    _, finding = stats.across("language", "lead ~ 1", MEAN, leads)
    failed = stats.failed_gates(sharing_gates, leads.language, ["sharing"])
    data = f"{origin('sharing')}: {counted(finding.units, 'language')}"
    return replace(finding, source=data, obstacle=finding.obstacle or failed)


# %% [markdown]
# In `shared_vocabulary` only the tokenizer is multilingual: no weight is shared. In `all`, the
# weights are shared too. The claim that this costs nothing more needs a margin, for which we take
# the tokenizer's own cost.

# %%
tokenizer = lead_of("own", "shared_vocabulary")
judge(
    "sharing.vocabulary",
    "A small model tells a word's senses apart less well with a multilingual tokenizer than with "
    "its language's own of the same size (AUC).",
    "positive",
    tokenizer,
    headline=True,
)
judge(
    "sharing.weights",
    "Sharing all its weights with other languages costs a small model nothing beyond its "
    "multilingual tokenizer (AUC).",
    "zero",
    lead_of("shared_vocabulary", "all"),
    margin=abs(tokenizer.estimate),
)

# %% [markdown]
# Why does that tokenizer cost? It cuts words into smaller pieces. A `matched_vocabulary` is the
# language's own, and cuts text as finely. The two may still cut the target differently, so one
# check keeps the target whole, and we make that check in the last layer too.

# %%
judge(
    "sharing.smaller_pieces",
    "Smaller pieces cost a small model AUC, even if its vocabulary is its own.",
    "positive",
    lead_of("own", "matched_vocabulary"),
)
checks = {
    "with the target whole": lead_of("matched_vocabulary", "whole_target"),
    "with the target whole, in the last layer": lead_of(
        "matched_vocabulary", "whole_target", "auc_last_layer"
    ),
}
judge(
    "sharing.matched",
    "A multilingual tokenizer costs a small model more AUC than its own with equally small pieces.",
    "positive",
    with_checks(lead_of("matched_vocabulary", "shared_vocabulary"), checks),
)

# %% [markdown]
# ## The second study
#
# Now a row is a language, and scores are in **points**, that is percent. The **cost** of removing
# positions is the score with relative positions, minus the score with none. The paper states its
# conclusions in words, so what “the paper's tables” give is our own test on its Tables 1 and 6. Its
# parsers without positions may score too low (notebook 07), and its costs would then be too large.
# Generated languages count only if the run has scored no real one.

# %%
generated = [code for code in run.languages if run.settings.languages[code].generated]
ours = reported.as_table6(run.read("scores"))
real = ours[~ours.language.isin(generated)]
table6 = pd.concat([real if len(real) else ours, reported.reported_scores()])
typology = pd.concat([run.read("typology"), run.read("type_token_ratio")])
typology = pd.concat([typology.assign(source="measured"), reported.reported_typology()])
gates = run.read("gates")


def points(task: str) -> pd.DataFrame:
    """A row for each source and language, with a column for each encoding and each proxy."""
    each = ["source", "language"]
    wide = 100 * table6[table6.task == task].pivot_table("value", each, "encoding")
    return wide.eval("cost = relative - none").join(typology.pivot_table("value", each, "measure"))


def across_languages(
    formula: str,
    term: str,
    rows: pd.DataFrame,
    tasks: tuple = ("ud",),
    encodings: tuple = ("relative",),
    comparisons: int = 1,
) -> list[Finding]:
    """A finding for our models, which must pass their gates, and one for the paper's tables."""
    findings = []
    for source, part in rows.reset_index().groupby("source"):
        _, finding = stats.across("language", formula, term, part, comparisons)
        whose = origin("scores") if source == "measured" else plots.name(source)
        data = f"{whose}: {counted(finding.units, 'language')}"
        finding = replace(finding, source=data, from_paper=source == "paper")
        if source == "measured":
            own = (gates[gates.encoding == encoding] for encoding in encodings)
            failed = " ".join(stats.failed_gates(each, part.language, tasks) for each in own)
            finding = replace(finding, obstacle=finding.obstacle or failed.strip())
            finding = replace(finding, illustration=real.empty)
        findings += [finding] if finding.units else []
    return findings


parsing = points("ud")
shown = parsing[["none", "absolute", "relative", "cost"]].round(1)
shown.rename({"measured": run.origin("scores")}).rename(plots.name)

# %% [markdown]
# ### Does parsing need positions?
#
# These are the models that we pretrained. Positions help an untrained model too, as notebook 07's
# controls show, so part of this cost is a fact about the architecture.

# %%
judge.heading = "Does parsing need positions?"
found = across_languages("cost ~ 1", MEAN, parsing)
judge(
    "positions.parsing",
    "A model without positions parses worse than one with relative positions (LAS points).",
    "positive",
    *found,
    paper=found[-1].estimate,
    headline=True,
)

# %% [markdown]
# ### Does the need depend on the task?
#
# Our pretrained models know too few words to classify topics. So notebook 07 fine-tuned an existing
# encoder, with its positions intact and zeroed. The paper pretrained without positions, so its
# value is another quantity. That is among the further claims.

# %%
judge.heading = "Does the need depend on the task?"
encoders = reported.main_metric(run.read("encoder_scores"))
arms = 100 * encoders.pivot_table("value", ["language", "task", "encoder"], "positions")
arms = arms.reindex(columns=["intact", "zeroed"]).eval("cost = intact - zeroed").reset_index()
cost = arms.pivot_table("cost", "language", "task").reindex(columns=["ud", "ner", "topic"])
encoder_gates = run.read("encoder_gates")


def parsing_minus(task: str) -> Finding:
    leads = (cost.ud - cost[task]).dropna().reset_index(name="lead")
    if leads.empty:
        return NO_DATA
    _, finding = stats.across("language", "lead ~ 1", MEAN, leads)
    failed = stats.failed_gates(encoder_gates, leads.language, ["ud", task])
    data = f"{origin('encoder_scores')}: {counted(finding.units, 'language')}"
    return replace(finding, source=data, obstacle=finding.obstacle or failed)


lead = (parsing.cost - points("topic").cost).to_frame("lead")
pretrained = across_languages("lead ~ 1", MEAN, lead, tasks=("ud", "topic"))
judge(
    "positions.task",
    "With its positions zeroed, an existing encoder loses more points in parsing than in topic "
    "classification.",
    "positive",
    parsing_minus("topic"),
    paper=np.nan,
    headline=True,
)
judge(
    "positions.task.entities",
    "With its positions zeroed, an existing encoder loses more points in parsing than in finding "
    "named entities.",
    "positive",
    parsing_minus("ner"),
)

# %% [markdown]
# ### Does the need follow morphology, or freedom of order?
#
# This is the paper's question, on notebook 08's word parser. A row is now a treebank: one for each
# real language whose case marking and family we know. Related languages are not independent, so
# each family gets a random intercept, if there are families enough to fit one.

# %%
judge.heading = "Does the need follow morphology, or freedom of order?"
described = run.read("treebanks").query("generated == False and repeats == ''")
has_family = (described.family != "") & (described.family != described.language)
for code in described.language[~has_family]:
    run.note(
        f"the treebank {code}",
        "It is in no test across treebanks, since its family of languages is unknown. Give it a "
        "`family:` in the profile. A language without relatives is a family of its own.",
    )
about = described[has_family & (described.case >= 0)]
word_parser = (run.read("word_parser"), run.read("word_parser_samples"))
parsed = position_costs(*word_parser).merge(about).assign(instrument="word_parser")
treebank_gates = pd.concat([run.read("tradeoff_gates"), word_parser_gates(*word_parser)])


def across_treebanks(formula: str, term: str, rows: pd.DataFrame, show: bool = False) -> Finding:
    if rows.empty:
        return NO_DATA
    if not 2 < rows.family.nunique() < len(rows):
        formula = formula.removesuffix(" + (1|family)")
    fit, finding = stats.across("language", formula, term, rows)
    if show and finding.attempted:
        display(fit)
    failed = stats.failed_gates(treebank_gates, rows.language, set(rows.instrument))
    whose = origin("treebanks", "tradeoff", "word_parser")
    data = f"{whose}: {counted(finding.units, 'treebank')}"
    return replace(finding, source=data, obstacle=finding.obstacle or failed)


# %% [markdown]
# `case` runs from 0 to 1. Languages with case also have freer order, so the model has two measures
# of that: SO-ROE, for subject and object, and HDE, for the side of its head on which any word
# stands. Both are in bits. Longer sentences need positions more, and `length` allows for what
# difference the sampling has left.
#
# **This model was chosen after seeing these data.** So it describes them, and is no independent
# confirmation. Its intervals are not corrected for the other models that were tried.

# %%
TRADEOFF = "cost ~ case + so_roe + hde + length + (1|family)"
checks = {
    "at equal amounts of training text": across_treebanks(
        "cost ~ case + so_roe + hde + length + log(train_words) + (1|family)", "hde", parsed
    ),
    "at equal LAS with positions": across_treebanks(
        "cost ~ case + so_roe + hde + length + intact + (1|family)", "hde", parsed
    ),
}
judge(
    "positions.order",
    "A parser needs positions less in languages whose words stand more freely on either side of "
    "their heads (LAS points for one bit of HDE).",
    "negative",
    with_checks(across_treebanks(TRADEOFF, "hde", parsed, show=True), checks),
    headline=True,
)
judge(
    "positions.tradeoff",
    "At equal freedom of order, a parser needs positions less in languages with case (LAS points, "
    "from no case to full case).",
    "negative",
    across_treebanks(TRADEOFF, "case", parsed),
    headline=True,
)

# %% [markdown]
# How much does the slope on case owe to our choices? Here it is without HDE in the model, and then
# also without the Baltic and Slavic languages, which are most of those with full case.

# %%
WITHOUT_HDE = "cost ~ case + so_roe + length + (1|family)"
BALTO_SLAVIC = ["be", "bg", "cs", "hr", "lt", "lv", "pl", "ru", "sk", "sl"]
others = parsed[~parsed.language.isin(BALTO_SLAVIC)]
versions = {
    ("SO-ROE and HDE held equal",): across_treebanks(TRADEOFF, "case", parsed),
    ("only SO-ROE held equal",): across_treebanks(WITHOUT_HDE, "case", parsed),
    ("the same, without Balto-Slavic",): across_treebanks(WITHOUT_HDE, "case", others),
}
shown = stats.as_rows(versions, ["version"])
if len(shown):
    run.figure(
        "case_slopes",
        plots.intervals(shown, "version", "Change in the cost, from no case to full case"),
        "How the LAS points that a parser loses without positions change with case marking, in "
        "three versions of a mixed model. Marks are estimates, and bars are 95% intervals.",
        source=run.origin("word_parser"),
        advice="A trade-off with case lies left of zero.",
    )

# %% [markdown]
# Languages with case differ in much else. If the case *endings* do the work, then word forms must
# save more over **lemmas**, which have none, where there is more case. And morphology is more than
# case, so we also try the plainest measure of it: the **type-token ratio** of 3,000 words. We do
# not test the paper's AV, η and MATTR here. On so little text, ours do not agree with its Table 1.

# %%
judge(
    "positions.tradeoff.saved",
    "Without positions, word forms save the parser more LAS points over lemmas where there is more "
    "case.",
    "positive",
    across_treebanks("saved ~ case + so_roe + hde + length + (1|family)", "case", parsed),
)
judge(
    "positions.tradeoff.ttr",
    "At equal freedom of head direction, a parser needs positions less where the type-token ratio "
    "is higher (LAS points per standard deviation).",
    "negative",
    across_treebanks("cost ~ scale(ttr) + hde + length + (1|family)", "scale(ttr)", parsed),
)

# %% [markdown]
# ### Does case help where it is annotated?
#
# Languages differ in far more than a regression can allow for, so we now compare each *with
# itself*. Notebook 08's tag parser sees no words: only parts of speech, with or without the **gold
# features** that the treebank's annotators gave. `forms` is its cost with the features, `lemmas`
# its cost without them, and `saved` the difference. Annotators often settle an ambiguous form by
# its role, so this is a best case for morphology.

# %%
judge.heading = "Does case help where it is annotated?"
WITHIN = "saved ~ case + so_roe + (1|family)"
tradeoff = run.read("tradeoff")


def costs(
    instrument: str, measure: str, order: str, scores: pd.DataFrame = tradeoff
) -> pd.DataFrame:
    rows = stats.order_costs(scores, order).merge(about)
    return rows[(rows.instrument == instrument) & (rows.measure == measure)]


shuffled = across_treebanks(WITHIN, "case", costs("parser", "las", "shuffled"))
found = across_treebanks(WITHIN, "case", costs("parser", "las", "none"), show=True)
judge(
    "positions.features",
    "Within a language, annotated features make up for some of the loss of positions, and more so "
    "with more case (LAS points, from no case to full case).",
    "positive",
    with_checks(found, {"with shuffled words": shuffled}),
    headline=True,
)

# %% [markdown]
# ### Does case help a real encoder?
#
# The frozen encoder reads the words themselves, and is asked who did what to whom. If case stands
# in for order, word forms should save more over lemmas where there is more of it. The experiment
# takes order away in two ways, so the claim must hold for both: it shuffles the words, and it
# switches the model's positions off. Intact scores lie near 100, where a point is hard to gain, so
# we also test in **log odds**, which stretch the scale there.

# %%
judge.heading = "Does case help a real encoder?"
positions_off = across_treebanks(WITHIN, "case", costs("frozen", "role", "none"))
found = across_treebanks(WITHIN, "case", costs("frozen", "role", "shuffled"))
judge(
    "positions.case_within",
    "Within a language, word forms protect a frozen encoder's grasp of subject and object against "
    "the loss of order, and more so with more case (points).",
    "positive",
    with_checks(found, {"with the positions off": positions_off}),
)
log_odds = scipy.special.logit(tradeoff.value.clip(0.01, 0.99))
stretched = tradeoff.assign(value=log_odds / 100)  # `order_costs` multiplies by 100
judge(
    "positions.case_within.log_odds",
    "In log odds too, word forms protect against shuffling more with more case.",
    "positive",
    across_treebanks(WITHIN, "case", costs("frozen", "role", "shuffled", stretched)),
)

# %% [markdown]
# ### Could seven languages have shown a trade-off?
#
# The paper asks its question of seven languages, and sees no trend. We regress the cost in our
# pretrained models, and in its tables, on each of notebook 05's proxies. `scale` standardises a
# proxy, so a slope is in LAS points per standard deviation (SD). The claim of no effect stands or
# falls with the clearest slope, whose interval we widen for the number of proxies. As the smallest
# slope that would matter, *we chose* 5 points per SD. The languages at the two ends of a sample
# would then differ by about 15 points.

# %%
judge.heading = "Could seven languages have shown a trade-off?"
ON_PROXIES = {
    "av": "cost ~ scale(av)",
    "eta": "cost ~ scale(eta)",
    "mattr": "cost ~ scale(mattr)",
    "fertility": "cost ~ scale(fertility)",
    "ttr": "cost ~ scale(ttr)",
    "hde": "cost ~ scale(hde)",
    "roe": "cost ~ scale(roe)",
    "so_roe": "cost ~ scale(so_roe)",
}
PROXIES = parsing.columns.intersection(list(ON_PROXIES))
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
    (finding,) = across_languages(
        ON_PROXIES[proxy], f"scale({proxy})", parsing.loc[[source]], comparisons=len(rows)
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
shown = slopes if len(real) else slopes[slopes.source == "paper"]
whose = {"source": {"measured": run.origin("scores")}}
if len(ours):
    run.figure(
        "interaction_slopes",
        plots.intervals(
            shown.replace(whose), "measure", "Change in the cost in parsing, per SD", "source"
        ),
        "How the LAS that a pretrained model loses without positions changes with each proxy. "
        "Marks are slopes over languages, and bars are 95% intervals that are not corrected for "
        "the number of tests.",
        advice="So a bar can leave out zero here, and hold it once widened for the verdict above. "
        "A trade-off lies left of zero.",
    )
    sources = shown.source[shown.measure == "so_roe"]
    curves = pd.DataFrame(
        [(source, slope, power(source, slope, 7)) for source in sources for slope in range(41)],
        columns=["source", "slope", "power"],
    )
    labels = ("True slope (LAS points per SD)", "Power")
    run.figure(
        "power",
        plots.lines(curves.replace(whose), "slope", "power", "source", labels, 0.8),
        "The chance that seven languages show a slope of a given size, in one uncorrected test. "
        "Lines are from simulations, and the dashed one marks a chance of 0.8.",
    )

# %% [markdown]
# ## What you added
#
# A profile that `extends: findings` can add a treebank, a language or a model. The tests above are
# then fitted with it among ours. But one more observation seldom moves a verdict, so a verdict says
# little about it. Here is where it stands by itself.

# %%
lines = []
new = run.added("disambiguation")
for _, row in siblings.query("model in @new or sibling in @new or language in @new").iterrows():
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

small = parsing.query("source == 'measured'").droplevel("source").cost
what = "the cost of removing positions from our small pretrained parser, in LAS points,"
lines += standing(small, run.added("positions"), what, ".1f")

new = run.added("tradeoff")
by_code = described.set_index("language")
on_words = position_costs(*word_parser).set_index("language").cost.filter(by_code.index)
what = "the cost of removing positions from the parser on word vectors, in LAS points,"
lines += standing(on_words, new, what, ".1f")
lines += standing(by_code.case, new, "its case marking", ".2f")
for code in by_code.index.intersection(new):
    tested = "in" if code in set(parsed.language) else "not in"
    lines.append(f"{plots.name(code)} is {tested} the test of whether the need follows morphology.")

# %%
figures = ["sibling_gaps", "d_fig1_best_r2", "natural_text", "p_fig3_scores", "word_parser_costs"]
if lines:
    run.show_added(lines, figures)
else:
    say("This run has no results for anything that its profile adds to findings.")

# %% [markdown]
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
# The authors released their analysis, and it shows two things that the text does not. **The bar
# that Figure 3 calls "tokens" has no tokens in it.** It holds the mean attention to the cue, just
# as the bar for attention does, which looks like a slip in copying. (The paper's combined models do
# have tokens. Our own fit, in the table of coefficients below, gives tokens the same sign.) And its
# AICs come from fits by **REML**, the usual way to estimate variances, whose AICs cannot be
# compared when the fixed effects differ. Those of **ML** (maximum likelihood) can. So we make the
# table each way. In the formulas, `max_so_far` is the strongest attention to the cue in any layer
# up to this one, and `mean_so_far` the mean. The book's run lacks the authors' attention, so it
# cannot refit the rows that need it, the released row for tokens among them.

# %%
BASELINE = "r2 ~ depth + size + (1|model)"
ADDED = {  # to the baseline, as the paper's text describes its Figure 3
    "CI": "centered_isotropy",
    "Tokens": "target_tokens",
    "Attention": "max_so_far",
    "Multilingual": "multilingual",
    "CI + tokens": "centered_isotropy + target_tokens",
    "CI + tokens + multilingual": "centered_isotropy + target_tokens + multilingual",
    "All three": "centered_isotropy + target_tokens + max_so_far",
    "All three + multilingual": "centered_isotropy + target_tokens + max_so_far + multilingual",
}
sample = comparable(models.factors)
baseline = try_fit(BASELINE, sample)


def change_in_aic(terms: str) -> tuple[float, float]:
    """By REML and by ML. Every row of the table must rest on the same data."""
    if sample[terms.split(" + ")].isna().any(axis=None):
        return np.nan, np.nan
    fit = try_fit(f"{BASELINE} + {terms}", sample)
    return fit.reml_aic - baseline.reml_aic, fit.aic - baseline.aic


# %%
can_compare = bool(baseline.rows) and stats.claims.has_two_of_each(sample)
if can_compare:
    rows = []
    for added, terms in ADDED.items():
        released = "mean_so_far" if added == "Tokens" else terms.replace("max_", "mean_")
        rows.append((added, change_in_aic(released)[0], *change_in_aic(terms)))
    ways = ["as released (REML)", "as described (REML)", "as described (ML)"]
    aic = pd.DataFrame(rows, columns=["added", *ways]).dropna(how="all", subset=ways)
    caption = "Change in AIC from the baseline. A dash marks a fit that lacks data on attention"
    run.table("aic", aic, caption, source=penalty.source)
    by_ml = aic.assign(estimate=aic["as described (ML)"])[["added", "estimate"]].dropna()
    unfitted = listed(f"“{row}”" for row in ADDED if row not in set(by_ml.added))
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

# %% [markdown]
# ### Every coefficient of the first paper
#
# These are the paper's own formulas, each with its rows, whether it is fitted by REML, and the
# coefficients that the paper prints.

# %%
PRINTED = {
    "R²": (PENALTY, layers, True, {"multilingual": -0.16, "depth": 0.2, "size": 0.09}),
    "Best R²": (
        "r2 ~ size + multilingual + language",
        models.best_layers,
        True,
        {"size": 0.15, "languagees": -0.1, "multilingual": -0.22},
    ),
    "CI": (
        "centered_isotropy ~ z * multilingual + language + size + (1|word) + (1|model)",
        models.sentences,
        False,
        {"multilingual": -0.02, "z:multilingual": -0.01},
    ),
    "Attention": (ATTENTION, models.attention, False, {"multilingual:languagees": -0.09}),
    "Target's tokens": (
        "target_tokens ~ multilingual + language + size + (1|model) + (1|sentence) + (1|word)",
        models.tokens,
        True,
        {"multilingual": 0.23},
    ),
    "Cue's tokens": (
        "cue_tokens ~ multilingual + language + size + (1|model) + (1|sentence) + (1|word)",
        models.tokens,
        True,
        {"multilingual": 0.43},
    ),
    "R², full model": (
        "r2 ~ depth + size + centered_isotropy + target_tokens + max_so_far + multilingual"
        " + (1|model)",
        models.factors,
        False,
        {"centered_isotropy": 1.2, "target_tokens": -0.58, "max_so_far": -0.14},
    ),
}

# %% [markdown]
# `refit` is our fit to the authors' measurements, and `measured` the same formula on this run's
# models. Where those are among the authors' models, the last column is no second piece of evidence.
# It has fewer models, often with no Spanish-only one, so a term such as `languagees` can even
# change sign.
#
# The paper's formula for CI gives the models no slopes of their own. So its `z:multilingual` counts
# sentences as observations, and that interval is far too narrow. The verdict is the one above.

# %%
if can_compare:
    rows = []
    for outcome, (formula, data, reml, printed) in PRINTED.items():
        fits = {source: try_fit(formula, part, reml) for source, part in data.groupby("source")}
        for term, value in printed.items():
            found = {source: f"{Finding.of(fit.term(term)):.4f}" for source, fit in fits.items()}
            rows.append((outcome, term, value, found.get("published"), found.get("measured")))
    coefficients = pd.DataFrame(rows, columns=["outcome", "term", "paper", "refit", "measured"])
    coefficients = coefficients.replace("no estimate", None).fillna("–")
    caption = "With 95% intervals. The outcome CI is centered isotropy"
    run.table("coefficients", coefficients, caption, source="sources as named")

# %% [markdown]
# ### Are relative positions better than absolute ones?
#
# The second paper calls them the most consistent. We test their lead in parsing.

# %%
judge.heading = "Are relative positions better than absolute ones?"
lead = parsing.eval("lead = relative - absolute")
found = across_languages("lead ~ 1", MEAN, lead, encodings=("relative", "absolute"))
judge(
    "positions.relative",
    "Relative positions give a better parser than learned absolute ones (LAS points).",
    "positive",
    *found,
    paper=found[-1].estimate,
)

# %% [markdown]
# ### Further claims
#
# The first paper's Appendix C says that two other measures of crowding differ most in the later
# layers. Then come the other kinds of sharing. Shared layers are trained on every language's text,
# so to set them against a shared vocabulary is no equal comparison. The next cells print nothing:
# the table at the end holds their results.

# %%
judge.heading = "Further claims"
for formula, rule, words in [
    (
        "mean_cosine_distance ~ z * multilingual + language + size + (1 + z|model)",
        "negative",
        "tokens draw closer together",
    ),
    (
        "intra_sentence_similarity ~ z * multilingual + language + size + (1 + z|model)",
        "positive",
        "tokens grow more like their sentence's mean",
    ),
]:
    found = across_models(formula, "z:multilingual", isotropy)
    claim = f"With depth, {words} in multilingual models, beyond what monolingual ones show."
    judge(f"{formula.split()[0]}.depth", claim, rule, found, paper=np.nan)

for condition, what in {
    "less_text": "having less text",
    "shared_layers": "sharing the layers",
    "whole_target": "a multilingual tokenizer that keeps the target whole",
    "all": "sharing both the tokenizer and the weights",
}.items():
    claim = f"In a small model, {what} costs AUC."
    judge(f"sharing.{condition}", claim, "positive", lead_of("own", condition))
narrow = sharing[sharing.width < sharing.width.max()]
others = {
    "vocabulary_or_layers": (
        "A small model with a multilingual tokenizer has a lower AUC than one with shared layers, "
        "which are trained on more text.",
        lead_of("shared_layers", "shared_vocabulary"),
    ),
    "wide_start": (
        "A multilingual tokenizer still costs AUC when both start with twice as wide a view.",
        lead_of("own", "shared_vocabulary", "auc_wide_start"),
    ),
    "narrow": (
        "In a narrow model, sharing the layers costs AUC.",
        lead_of("own", "shared_layers", rows=narrow),
    ),
    "isotropy": (
        "A multilingual tokenizer alone costs a small model centered isotropy.",
        lead_of("own", "shared_vocabulary", "centered_isotropy"),
    ),
    "isotropy.beyond_tokens": (
        "A multilingual tokenizer costs more centered isotropy than its tokens account for.",
        lead_of("shared_vocabulary", "own", "isotropy_below_bound"),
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
codes = [code for source, code in parsing.index if source == "measured"]
sizes = pd.concat(
    [reported.reported_sizes().assign(source="paper"), run.splits(codes).assign(source="measured")]
)
trees = sizes.query("task == 'ud'").set_index(["source", "language"]).train.astype(float)
sized = parsing.assign(trees=trees, share=100 * parsing.cost / parsing.relative)
sized = sized.reindex(columns=sized.columns.union(["fertility", "ttr"]))
for proxy, formula in {
    "av": "relative ~ scale(av) + log(trees)",
    "fertility": "relative ~ scale(fertility) + log(trees)",
}.items():
    found = across_languages(formula, f"scale({proxy})", sized, comparisons=len(PROXIES))
    claim = (
        f"With positions, parsing gets worse as {plots.name(proxy)} rises, at equal size of the "
        "treebank (LAS points per SD)."
    )
    judge(f"positions.{proxy}", claim, "negative", *found, paper=np.nan)
judge(
    "positions.ttr",
    "As Ghosh et al. report, parsing loses a smaller percentage without positions where the "
    "type-token ratio of words is higher (per SD).",
    "negative",
    *across_languages("share ~ scale(ttr)", "scale(ttr)", sized, comparisons=len(PROXIES)),
)

# %%
for encoding in [e for e in run.encodings if e not in ("none", "relative")]:
    lead = parsing.assign(lead=parsing.get(encoding, np.nan) - parsing["none"])
    gated = (encoding.replace("zeroed", "absolute"),)  # which a zeroed model was
    found = across_languages("lead ~ 1", MEAN, lead, encodings=gated)
    claim = f"A model with {encoding} positions parses better than one that never had any."
    judge(f"positions.encoding.{encoding}", claim, "positive", *found)
judge(
    "positions.task.pretrained",
    "Without positions, a pretrained model loses more points in parsing than in topics.",
    "positive",
    *pretrained,
)

# %%
ACROSS = "forms ~ case + so_roe + (1|family)"
second = run.read("tradeoff_checks").query("check == 'second model'")
others = {
    "tradeoff.share": (
        "The word parser loses a smaller percentage of its LAS where there is more case.",
        "share ~ case + so_roe + hde + length + (1|family)",
        parsed,
    ),
    "tradeoff.random_cost": (
        "On random vectors, the word parser loses fewer LAS points where there is more case.",
        "random_cost ~ case + so_roe + hde + length + (1|family)",
        parsed,
    ),
    "tradeoff.role_cost": (
        "In telling subject from object, the word parser loses less where there is more case.",
        "role_cost ~ case + so_roe + hde + length + (1|family)",
        parsed,
    ),
    "case_parser": (
        "With gold features, the tag parser needs positions less to tell subject from object where "
        "there is more case.",
        ACROSS,
        costs("parser", "role", "none"),
    ),
    "case_parser.las": (
        "With gold features, the tag parser loses fewer LAS points where there is more case.",
        ACROSS,
        costs("parser", "las", "none"),
    ),
    "case_parser.no_features": (
        "Without features too, the tag parser loses fewer LAS points where there is more case.",
        "lemmas ~ case + so_roe + (1|family)",
        costs("parser", "las", "none"),
    ),
    "case_across": (
        "Across languages, shuffling costs a frozen encoder less where there is more case.",
        ACROSS,
        costs("frozen", "role", "shuffled"),
    ),
}
for id, (claim, formula, rows) in others.items():
    judge(f"positions.{id}", claim, "negative", across_treebanks(formula, "case", rows))
judge(
    "positions.case_second_model",
    "In a second encoder too, word forms protect against shuffling more with more case.",
    "positive",
    across_treebanks(WITHIN, "case", costs("frozen", "role", "shuffled", second)),
)
with_case = costs("parser", "las", "shuffled").query("case > 0.5")
judge(
    "positions.attachment",
    "Even in languages with case, a parser needs word order to attach words to their heads.",
    "positive",
    across_treebanks("forms ~ 1 + (1|family)", MEAN, with_case),
)

# %%
claims = judge.write()
further = claims.query("attempted == True and section == '09#Further claims'")
further = further.replace({"verdict": {stats.claims.UNTESTED: "no verdict"}})
if len(further):
    run.table(
        "further_claims",
        further[["claim", "result", "source", "verdict", "reason"]],
        "The further claims that this run has the data for",
        source="sources as named",
    )
asked = claims.groupby("id").attempted.any()
say(
    f"This run could test {asked.sum()} of the {len(asked)} claims. For each of the others, "
    "claims.csv says what it needs."
)

# %% [markdown]
# ## What the book's run found
#
# *This section is about the committed run of the profile `findings`. If you have run the notebook
# with another profile, your outputs above will differ.*
#
# ### Do multilingual models tell a word's senses apart less well?
#
# Yes. Over the authors' 24 models, being multilingual lowers the fit to people's ratings (R²) by
# 0.16. The penalty is clear in English, and in Spanish only among models of the same families.
# Comparing these models cannot show its cause. In tiny models that we trained, and on artificial
# homonyms, a multilingual tokenizer alone causes a penalty, and sharing the weights adds nothing
# that we can see.
#
# ### Does a model need word order less where words carry more grammar?
#
# We cannot tell. Parsing needs positions, and topics need them far less. A parser loses less
# without them where words stand more freely around their heads, but it also parses those languages
# less well, and at equal scores the trend is unclear. Those languages tend to have case. Our main
# test on 38 treebanks, which we chose after seeing the data, cannot show that case adds anything,
# though two further measures favour it. Case does help a parser that is given the annotators'
# features, which is a best case.
#
# These are the headlines behind those answers.
#
# | claim | estimate | verdict |
# |---|---|---|
# | Multilingual models have a lower R² (`penalty`) | −0.16 | supported |
# | Isotropy and tokens leave none of that penalty over (`factors`) | −0.03 | inconclusive |
# | A multilingual tokenizer costs a small model AUC (`sharing.vocabulary`) | 0.025 | supported |
# | Positions add LAS points to our small parsers (`positions.parsing`) | 27 | supported |
# | Zeroing costs more points in parsing than in topics (`positions.task`) | 27 | supported |
# | The cost in parsing falls with HDE (`positions.order`) | −23 | inconclusive |
# | At equal HDE, it falls with case (`positions.tradeoff`) | −2.6 | inconclusive |
# | Gold features save more points with more case (`positions.features`) | 7.4 | supported |
#
# The claim about HDE, the freedom of head direction, has a clear slope, and fails one check: the
# slope shrinks once the parser's score with positions is held equal. Two further measures, the
# share of the score that is lost and the cost on random vectors, do favour case, but neither is our
# main test. We chose the model for freedom of order and case after seeing the data, and no interval
# is corrected for the number of claims.
#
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

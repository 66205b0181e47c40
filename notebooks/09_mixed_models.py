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
# **Reads** the tables of notebooks 02 to 08, for whichever languages have been run. **Writes**
# `claims` and `claim_checks`.

# %%
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
from IPython.display import display

from polyprobe import plots, stats
from polyprobe.book import Chapter, say
from polyprobe.experiments import reported
from polyprobe.stats import Finding, across, try_fit

# %% tags=["parameters"]
profile = "demo"  # demo, laptop, paper, or the path of your own .yml file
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
def invent(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    r2 = np.repeat(rng.normal(0.3, 0.1, 6), 13) + rng.normal(0, 0.02, 78)
    models, multilingual = np.repeat(list("abcdef"), 13), np.repeat([0, 1], 39)
    return pd.DataFrame({"model": models, "multilingual": multilingual, "r2": r2})


toy = invent(seed=1)
formulas = ["r2 ~ multilingual", "r2 ~ multilingual + (1|model)"]
pd.DataFrame({formula: try_fit(formula, toy).term("multilingual") for formula in formulas}).T

# %% [markdown]
# The estimate is the same, but plain regression believes that it has 78 observations. Its standard
# error (`se`) is far too small, and its `p` raises a false alarm. The mixed model knows that it has
# six, as its **degrees of freedom** (`df`) show. That was no bad luck:

# %%
studies = [invent(seed) for seed in range(200)]
means = [study.groupby("model").mean() for study in studies]
by_layer, by_model = (
    np.mean([scipy.stats.pearsonr(rows.multilingual, rows.r2).pvalue < 0.05 for rows in each])
    for each in (studies, means)
)
say(
    f"Of 200 such studies, counting layers finds an effect in {by_layer:.0%}. Counting models, "
    f"as the mixed model does, finds one in {by_model:.0%}. A sound test should in about 5%."
)

# %% [markdown]
# ## How a claim gets its verdict
#
# Each claim has one test, on every model or language that the run has. `across(unit, formula,
# term, rows)` fits the formula with R's lme4, and gives the term's 95% interval. The **unit** is
# what counts as one observation: a model, or a language. A claim never gets more degrees of freedom
# than its units give, so its interval can be a little wider than that in the table of its fit.
#
# | verdict | the interval |
# |---|---|
# | supported | lies on the claimed side of zero |
# | contradicted | lies on the other side, or excludes zero if the claim is of no effect |
# | not contradicted | holds zero, and rules out any effect that would matter |
# | inconclusive | holds zero, and rules out too little |
# | cannot be tested | would rest on under five units, or on data that only illustrate the method |
#
# A finding may be owed to one family of models or languages, so it is **checked** without each in
# turn. A check overturns it if the effect is then clearly smaller, and no longer clear of zero. A
# check whose interval holds both zero and the estimate could not have told them apart, so it does
# not count. A verdict is about direction: for size, compare the estimate with the paper's.

# %%
claims, verdicts, shared = stats.Claims(), {}, run.read("sharing").query("seed == 0")


def judge(id: str, claim: str, rule: str, *findings: Finding, **about: Any) -> Finding:
    """Enter a claim in the table. With a `heading` it is a headline claim, and is read out."""
    study = "positions" if id.startswith("positions.") else "disambiguation"
    if not (len(shared) if id.startswith("sharing.") else getattr(run.profile, study)):
        return Finding()
    heading, paper = about.pop("heading", None), about.pop("paper", None)
    about |= {"study": study, "profile": run.name, "section": f"09#{heading or 'Further claims'}"}
    about |= {"paper_value": paper, "scope": "beyond the papers" if paper is None else "paper"}
    best, row = claims.add(id, claim, rule, findings or [NO_DATA], bool(heading), **about)
    verdicts[id] = row["verdict"]
    if heading:
        beside = pd.notna(paper) and paper != best.estimate
        theirs = f" The paper has {paper:.3g}.".replace("-", "−") if beside else ""
        found = "" if pd.isna(best.estimate) else f"We find {best:.3g} ({best.source})."
        say(f"{found}{theirs} Verdict: {row['verdict']}. {row['reason']}", claim, id)
    return best


NO_DATA = Finding(source="no data", obstacle="This run lacks the data for it.")

# %% [markdown]
# ## The first study
#
# A row is a model's layer in one language. `multilingual` is 0 or 1, `depth` runs up to 1, `z` is
# depth standardised within each model, and `size` is log₁₀ of the number of parameters. The paper
# is about encoders, so decoders stay out.

# %%
EACH = ["source", "language", "model"]
ratings = run.ratings()
invented = ratings.language[(ratings.stimuli + ratings.rated_by).str.contains("model-labelled")]


def load(table: str) -> pd.DataFrame:
    rows = run.read(table).dropna(subset="multilingual")
    real = rows[~rows.language.isin(invented)]
    rows = real if len(real) else rows
    english_first = sorted(rows.language.unique(), key=lambda code: code != "en")
    return rows.assign(language=pd.Categorical(rows.language, english_first))


def with_z(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows.layer >= 1]
    layers = rows.groupby(["source", "model"]).layer
    return rows.assign(z=(rows.layer - layers.transform("mean")) / layers.transform("std"))


def mean_by(rows: pd.DataFrame, *more: str) -> pd.DataFrame:
    keys = [*EACH, "stimuli", "family", *more]
    return rows.groupby(keys, as_index=False, sort=False).mean(numeric_only=True)


# %%
layers = load("r2").eval("depth = (layer + 1) / (layers + 1)")
best_layers, tokens, heads = load("best_r2"), load("tokens"), with_z(load("attention"))
sentences = with_z(load("isotropy")).eval("bound = input_tokens / (input_tokens - 1)")
isotropy, counts = mean_by(sentences, "layer"), mean_by(tokens)
heads["max_attention"] = heads.groupby([*EACH, "layer"]).attention.transform("max")
attention = mean_by(heads, "layer")
attention["max_so_far"] = attention.groupby(EACH).max_attention.cummax()
attention["mean_so_far"] = attention.groupby(EACH).attention.cumsum() / attention.layer
factors = (
    layers.query("layer >= 1")
    .eval("depth = layer / layers")
    .merge(isotropy[[*EACH, "layer", "centered_isotropy"]])
    .merge(counts[[*EACH, "target_tokens"]])
    .merge(attention[[*EACH, "layer", "max_so_far", "mean_so_far"]], how="left")
)
if len(counts) and len(layers) and (odd := {*layers.model} ^ {*counts.model}):
    why = f"Only one of notebooks 02 and 03 has measured {', '.join(sorted(odd))}."
    run.note("different models", f"{why} To count everywhere, a model must be in the profile.")

# %% [markdown]
# A profile can also load the authors' own measurements. A model that both they and we measured is
# one observation and not two, so it enters each test once.

# %%
both = layers.pivot_table("r2", ["language", "model", "layer"], "source")
if len(both := both.reindex(columns=["measured", "published"]).dropna()):
    say(
        f"The {both.index.get_level_values('model').nunique()} models that both have measured "
        f"differ in R² by {(both.measured - both.published).abs().max():.0e} at most, in any layer."
    )


def once(rows: pd.DataFrame) -> pd.DataFrame:
    """The authors' rows where there are any, in the languages that have both kinds of model."""
    rows = rows.sort_values("source", kind="stable")
    rows = rows[rows.source == rows.groupby(["language", "model"]).source.transform("last")]
    return rows[rows.groupby("language").multilingual.transform("nunique") == 2]


WHY_LEFT_OUT = {
    "undeclared": "Give it a `language:` in the profile, or write `multilingual: true`.",
    "decoder": "It reads from left to right, and the paper is about encoders.",
    "made up": "Its stimuli are model-labelled, and this run has people's ratings too.",
    "alone": "No model of the other kind, monolingual or multilingual, was measured there.",
}
tested = once(layers).groupby("language").model.agg(set)
for row in run.read("r2").drop_duplicates(["language", "model"]).itertuples():
    if row.model not in tested.get(row.language, ()):
        cause = "alone" if row.language in set(layers.language) else "made up"
        why = WHY_LEFT_OUT.get(row.kind, WHY_LEFT_OUT[cause])
        what = f"{row.model} in {plots.name(row.language)}"
        run.note(what, f"It is in no test across models. {why}")


def over_models(formula: str, term: str, rows: pd.DataFrame, show: bool = False) -> Finding:
    rows = once(rows)
    fit, finding = across("model", formula, term, rows)
    if show:
        display(fit)
    sources = " and ".join(map(plots.name, rows.source.unique()))
    data = f"{sources}: {rows.model.nunique()} models on {', '.join(rows.stimuli.unique())}"
    made_up = rows.language.isin(invented).any()
    return replace(finding, source=data, illustration=made_up) if len(rows) else NO_DATA


# %% [markdown]
# ### Is there a penalty?
#
# This is the paper's main model. The coefficient of `multilingual` is the penalty, in R².

# %%
PENALTY = "r2 ~ multilingual + depth + size + (1|model)"
penalty = judge(
    "penalty",
    "Multilingual models track human judgements of word senses less well than monolingual models "
    "of the same size.",
    "negative",
    over_models(PENALTY, "multilingual", layers, show=True),
    paper=-0.16,
    heading="Is there a penalty?",
)

# %% [markdown]
# One number hides two choices. It pools the languages. And it compares models *of one size*, though
# a multilingual model is larger mostly by its table of tokens, of which a language uses only a
# part. A third question is whether families with no multilingual member belong in the comparison.

# %%
matched = layers[layers.groupby("family").multilingual.transform("nunique") == 2]
versions = {
    "as in the paper": (PENALTY, layers),
    "whatever their size": ("r2 ~ multilingual + depth + (1|model)", layers),
    "in families with both kinds": (PENALTY, matched),
}
penalties = {}
for code in ["all", *layers.language.unique()]:
    for version, (formula, rows) in versions.items():
        rows = rows if code == "all" else rows[rows.language == code]
        penalties[code, version] = over_models(formula, "multilingual", rows)
shown = pd.DataFrame(
    [(*key, each.estimate, each.low, each.high, each.source) for key, each in penalties.items()],
    columns=["language", "models", "estimate", "low", "high", "data"],
)
run.figure(
    "penalty_by_language",
    plots.intervals(shown.dropna(), "models", "Effect on R²", column="language"),
    "The effect of being multilingual, with 95% intervals. The paper reports the first point.",
    source=penalty.source,
)

# %%
siblings = run.read("siblings").sort_values("source").drop_duplicates(EACH[1:], keep="last")
for code, pairs in siblings[siblings.language.isin(layers.language)].groupby("language"):
    say(
        f"The penalty is {penalties[code, 'as in the paper']:.2f} over all models, and "
        f"{penalties[code, 'in families with both kinds']:.2f} in the families that have both "
        f"kinds. Of {len(pairs)} pairs of siblings, the monolingual one clearly leads in "
        f"{(pairs.low > 0).sum()}.",
        f"{plots.name(code)}.",
    )

# %% [markdown]
# ### Does it hold in natural text?
#
# The paper's sentences were written for the experiment. Notebook 03 measured uses from corpora,
# with one pair of models in each language. So this claim is about those very pairs, and its
# intervals are over words. It must hold in each language, so the weakest one decides.

# %%
natural = run.read("natural_text").sort_values("low")
gaps = [
    Finding.of(row, source=f"measured here: {row.words} words in {plots.name(row.language)}")
    for _, row in natural.iterrows()
]
for gap in gaps:
    say(f"The language's own model leads by {gap:.2f} ({gap.source}).")
in_natural_text = judge(
    "natural_text",
    "In natural text too, each language's own model that we measured leads the multilingual one.",
    "positive",
    *gaps[:1],
    heading="Does it hold in natural text?",
)

# %% [markdown]
# ### Are multilingual models less isotropic?
#
# The paper names three possible causes, and the first is that the vectors crowd together. We use
# each layer's mean over sentences.

# %%
BY_DEPTH = " ~ z * multilingual + language + size + (1 + z|model)"
lower_isotropy = judge(
    "isotropy",
    "The token vectors of multilingual models have lower centered isotropy.",
    "negative",
    over_models("centered_isotropy" + BY_DEPTH, "multilingual", isotropy, show=True),
    paper=-0.02,
    heading="Are multilingual models less isotropic?",
)

# %% [markdown]
# `(1 + z|model)` gives each model its own slope over depth. Whether isotropy falls *faster* in
# multilingual models is a comparison of models too, and without that slope the layers would count
# as observations again.
#
# Notebook 03 showed that centered isotropy hugs $n/(n-1)$ for a sentence of $n$ tokens, and
# multilingual models cut sentences into more tokens. So we take away what that bound accounts for.

# %%
within_layer = sentences.groupby([*EACH, "layer"])
x, y = (sentences[c] - within_layer[c].transform("mean") for c in ("bound", "centered_isotropy"))
isotropy["beyond"] = isotropy.centered_isotropy - (x * y).mean() / x.var() * isotropy.bound
beyond = over_models("beyond" + BY_DEPTH, "multilingual", isotropy)
faster = over_models("centered_isotropy" + BY_DEPTH, "z:multilingual", isotropy)
say(
    f"Beyond the number of tokens, the difference is {beyond:.3f}. With each standard deviation "
    f"of depth, the whole difference changes by {faster:.3f}."
)

# %% [markdown]
# ### Do they attend less to the cue?
#
# The paper finds this in Spanish and not in English, which is the interaction below. It prints
# 0.09, and describes *less* attention, so we take it to mean −0.09.

# %%
ATTENTION = "max_attention ~ z + multilingual * language + size + (1|model)"
found = over_models(ATTENTION, "multilingual:languagees", attention, show=True)
if len(attention) and not {"en", "es"} <= set(once(attention).language):
    lacks = "It needs the attention of monolingual and multilingual models in English and Spanish."
    found = replace(found, obstacle=f"{lacks} This run lacks some of those.")
less_attention = judge(
    "attention",
    "In Spanish more than in English, multilingual models attend less from the target to its cue.",
    "negative",
    found,
    paper=-0.09,
    heading="Do they attend less to the cue?",
)

# %% [markdown]
# ### Do they cut words into more tokens?
#
# A row is now a model's mean over the sentences of one language.

# %%
TOKENS = "_tokens ~ multilingual + language + size + (1|model)"
more_tokens = judge(
    "tokens",
    "Multilingual models cut the ambiguous word into more tokens.",
    "positive",
    over_models("target" + TOKENS, "multilingual", counts, show=True),
    paper=0.23,
    heading="Do they cut words into more tokens?",
)

# %% [markdown]
# ### Do these factors account for the penalty?
#
# If they do, then `multilingual` should say nothing more once they are in the model. That is a
# claim of no effect, and it needs a margin: the interval must at least rule out the whole penalty.
# We leave attention out, since few runs have it for every model.

# %%
FACTORS = "r2 ~ multilingual + centered_isotropy + target_tokens + depth + size + (1|model)"
left_over = judge(
    "factors",
    "Isotropy and the number of tokens account for the penalty, and leave none of it over.",
    "zero",
    over_models(FACTORS, "multilingual", factors, show=True),
    margin=abs(penalty.estimate),
    paper=np.nan,
    heading="Do these factors account for the penalty?",
)
if len(rows := once(counts)):
    say(
        f"The number of tokens correlates with being multilingual at "
        f"{rows.target_tokens.corr(rows.multilingual):.2f}. The nearer that is to 1, the less any "
        "regression can tell the two apart."
    )

# %% [markdown]
# The paper argues from **AIC**, which scores a model's fit against its number of parameters. Lower
# is better, and a difference under 2 means little. Its Figure 3 adds each factor to a baseline, and
# reports that tokens and attention each lower the AIC by more than 78.
#
# The authors released their analysis, and it shows two things that the text does not. **The model
# that it calls "tokens" has no tokens in it.** It holds the mean attention to the cue, just as the
# row for attention does, which looks like a slip in copying. And its AICs come from fits by
# **REML**, the usual way to estimate variances, whose AICs cannot be compared when the fixed
# effects differ. Those of **ML** (maximum likelihood) can. So we make the table each way.

# %%
BASELINE = "r2 ~ depth + size + (1|model)"
described = {
    "CI": "centered_isotropy",
    "Tokens": "target_tokens",
    "Attention": "max_so_far",
    "Multilingual": "multilingual",
    "CI + tokens": "centered_isotropy + target_tokens",
    "CI + tokens + multilingual": "centered_isotropy + target_tokens + multilingual",
    "All three": "centered_isotropy + target_tokens + max_so_far",
    "All three + multilingual": "centered_isotropy + target_tokens + max_so_far + multilingual",
}
sample = once(factors)


def aic_change(terms: str) -> tuple[float, float]:
    """By REML and by ML. Every row of the table must rest on the same data."""
    if sample[terms.split(" + ")].isna().any(axis=None):
        return np.nan, np.nan
    fit = try_fit(f"{BASELINE} + {terms}", sample)
    return fit.reml_aic - baseline.reml_aic, fit.aic - baseline.aic


baseline = try_fit(BASELINE, sample)
columns = ["as described (REML)", "as described (ML)"]
aic = pd.DataFrame(map(aic_change, described.values()), list(described), columns)
released = pd.Series(described).str.replace("max_so_far", "mean_so_far")
released["Tokens"] = "mean_so_far"
aic.insert(0, "as released (REML)", [aic_change(terms)[0] for terms in released])
aic = aic.rename_axis("added").dropna(how="all").reset_index()
caption = "Change in AIC from the baseline. A dash needs attention, which some models lack"
run.table("aic", aic, caption, source=left_over.source)

# %%
run.figure(
    "d_fig3_aic",
    plots.intervals(
        aic.assign(estimate=aic[columns[1]])[["added", "estimate"]].dropna(),
        "added",
        "Change in AIC from the baseline (ML)",
    ),
    "After Trott & Rivière's Figure 3, with ML fits and the predictors that their text describes. "
    "Further left is a better account of R². CI is centered isotropy.",
    source=left_over.source,
)
for change in aic.loc[aic.added == "Tokens", columns[1]]:
    say(f"With tokens really in it, that model changes the AIC by {change:z.0f}.".replace("-", "−"))

# %% [markdown]
# ### Does cutting up the cue cause some of it?
#
# All of that was correlation. Notebook 04 intervened: it made each monolingual model spell the cue
# with as many tokens as its multilingual sibling needs. This claim is about those very pairs, so
# its interval is over words, and each pair is a check.

# %%
changes = run.read("interventions").query("quantity == 'gap'")
splits, shares = [], []
for code, rows in changes[changes.condition == "split the cue"].groupby("language", sort=False):
    pairs = {f"for {row.model}": Finding.of(row) for _, row in rows.iterrows()}
    data = f"measured here: {2 * (len(pairs) - 1)} siblings on {rows.stimuli.iloc[0]}"
    mean = pairs.pop("for All pairs")
    splits.append(replace(mean, source=data, checks=pairs, illustration=code in set(invented)))
    shares.append(-mean.estimate / rows.set_index("model").plain["All pairs"])
split_cue = judge(
    "split_cue",
    "In the siblings that we measured, cutting the monolingual model's cue as the multilingual "
    "one does narrows the gap in R² between them.",
    "negative",
    *splits,
    heading="Does cutting up the cue cause some of it?",
)
net = changes.query("model == 'All pairs' and condition == 'split the cue, minus control'")
for split, share, (_, row) in zip(splits, shares, net.iterrows(), strict=False):
    say(
        f"That is {share:.0%} of the gap ({split.source}). Measured from its control, which cuts "
        f"another word, the change is {Finding.of(row):.2f}. It comes from harming the monolingual "
        "model with pieces that it never learnt, so it may overstate what cutting costs a model "
        "that was trained on them."
    )

# %% [markdown]
# ### Which kind of sharing costs?
#
# Notebook 04 also trained small models that share one thing at a time. A row is now a language, and
# the outcome is the AUC that a condition loses against `own`. A cost means something only if
# training has gained something, so in most languages `own` must lead both controls by 0.02.


# %%
def sharing_test(
    measure: str, better: str, worse: str, width: str = "max", of: str = ""
) -> Finding:
    """The mean over languages of `better` minus `worse`, which may be `of` another measure."""
    rows = shared[shared.width == shared.width.agg(width)]
    wide = rows.pivot_table("value", "language", ["measure", "condition"])
    needed = [(measure, better), (of or measure, worse), ("auc", "own"), ("auc", "untrained")]
    if not set(needed) <= set(wide):
        return NO_DATA
    lead = (wide[needed[0]] - wide[needed[1]]).reset_index(name="lead")
    _, finding = across("language", "lead ~ 1", "(Intercept)", lead)
    control = np.maximum(wide["auc", "untrained"], wide["auc_bag_of_words", "own"])
    if (wide["auc", "own"] - control > 0.02).mean() <= 0.5:
        finding = replace(finding, obstacle="In most languages, training gained too little.")
    return replace(
        finding, source=f"measured here: {len(lead)} languages, width {rows.width.max()}"
    )


vocabulary_cost = judge(
    "sharing.vocabulary",
    "A small model tells a word's senses apart less well (in AUC) if all that it shares with other "
    "languages is its vocabulary.",
    "positive",
    sharing_test("auc", "own", "shared_vocabulary"),
    heading="Which kind of sharing costs?",
)
beyond_layers = judge(
    "sharing.vocabulary_or_layers",
    "In a small model, sharing the vocabulary costs more AUC than sharing the layers.",
    "positive",
    sharing_test("auc", "shared_layers", "shared_vocabulary"),
    heading="Which kind of sharing costs?",
)

# %% [markdown]
# ## The second study
#
# Now a row is a language, and scores are in points. The **cost** of removing positions is the
# score with relative positions, minus the score with none. Tasks have different metrics, so we
# never pool them. There are two sources: this run, and the paper's Tables 1 and 6. The paper states
# its conclusions in words, so "the paper has" means our own test on its tables.
#
# This run's result leads if it can be tested. For that, each encoding that a claim compares must
# pass its **gate** (notebook 07) in most languages. Gates never choose *which* languages count:
# keeping only those that scored well would bias the test. The paper has no such controls.

# %%
scores = pd.concat([reported.as_table6(run.read("scores")), reported.reported_scores()])
generated = [code for code in run.languages if run.settings.languages[code].generated]
if len(set(run.languages)) > len(generated):
    scores = scores[~scores.language.isin(generated)]
gates = run.read("gates")
proxies = pd.concat([run.read("typology"), run.read("type_token_ratio")]).assign(source="measured")
proxies = pd.concat([proxies, reported.reported_typology()])
proxies = proxies.pivot_table("value", ["source", "language"], "measure")


def points(task: str) -> pd.DataFrame:
    """A row for each source and language, with a column for each encoding and each proxy."""
    wide = 100 * scores[scores.task == task].pivot_table("value", EACH[:2], "encoding")
    encodings = dict.fromkeys(["none", "absolute", "relative", *wide])
    wide = wide.reindex(columns=encodings).eval("cost = relative - none")
    return wide.eval("share = 100 * cost / relative").join(proxies)


def over_languages(
    formula: str, term: str, rows: pd.DataFrame, tasks: list[str], encodings: list[str]
) -> list[Finding]:
    """A finding for each source. Only ours has gates."""
    findings = []
    for source, part in rows.dropna(subset=formula.split()[0]).reset_index().groupby("source"):
        _, finding = across("language", formula, term, part)
        finding = replace(finding, source=f"{plots.name(source)}: {len(part)} languages")
        if source == "measured":
            failed = stats.failed_gates(gates, part.language, tasks, encodings)
            made_up = part.language.isin(generated).any()
            finding = replace(finding, obstacle=failed or finding.obstacle, illustration=made_up)
        findings.append(finding)
    return findings


def theirs(findings: list[Finding]) -> float:
    return next((f.estimate for f in findings if f.source.startswith("paper")), np.nan)


parsing, MEAN = points("ud"), "(Intercept)"
parsing[["none", "absolute", "relative", "cost"]].rename(plots.name).round(1)

# %% [markdown]
# ### Does parsing need positions?

# %%
found = over_languages("cost ~ 1", MEAN, parsing, ["ud"], ["relative", "none"])
parsing_cost = judge(
    "positions.parsing",
    "A model without positions parses far worse than one with relative positions (LAS points).",
    "positive",
    *found,
    paper=theirs(found),
    heading="Does parsing need positions?",
)

# %% [markdown]
# Is that owed to pretraining? The control is the same parser on an untrained model.

# %%
untrained = run.read("controls").query("metric == 'las' and control == 'untrained'")
untrained = 100 * untrained.pivot_table("value", "language", "name")
ours = parsing.query("source == 'measured'").droplevel("source")
for encoding in untrained.columns.intersection(ours.columns).drop("none", errors="ignore"):
    before = untrained.reindex(ours.index, columns=[encoding, "none"])
    trained, raw = ours[encoding] - ours["none"], before[encoding] - before["none"]
    said = f"They add {trained.min():z.1f} to {trained.max():z.1f} points, by language."
    if raw.notna().any():
        said += f" In untrained models they already add {raw.min():z.1f} to {raw.max():z.1f}, "
        said += "which is owed to the architecture."
    said += f" Pretraining takes the mean LAS from {before[encoding].mean():.1f} to "
    say(f"{said}{ours[encoding].mean():.1f}.", f"With {encoding} positions.")

# %% [markdown]
# ### Does the need depend on the task?
#
# LAS and accuracy are different scales, so we compare the *share* of each score that is lost.

# %%
lead = (parsing.share - points("topic").share).to_frame("lead")
found = over_languages("lead ~ 1", MEAN, lead, ["ud", "topic"], ["relative", "none"])
by_task = judge(
    "positions.task",
    "Without positions, parsing loses a larger percentage of its score than topic classification.",
    "positive",
    *found,
    paper=theirs(found),
    heading="Does the need depend on the task?",
)

# %% [markdown]
# ### Are relative positions better than absolute ones?
#
# The paper calls them the most consistent. We test their lead in parsing.

# %%
lead = parsing.eval("lead = relative - absolute")
found = over_languages("lead ~ 1", MEAN, lead, ["ud"], ["relative", "absolute"])
relative_lead = judge(
    "positions.relative",
    "Relative positions give a better parser than learned absolute ones (LAS points).",
    "positive",
    *found,
    paper=theirs(found),
    heading="Are relative positions better than absolute ones?",
)
for finding in found:
    if finding is not relative_lead and finding.obstacle:
        say(f"The lead is {finding:.1f} ({finding.source}), with no verdict. {finding.obstacle}")

# %% [markdown]
# ### Do some languages need positions less?
#
# The trade-off hypothesis says that the cost *falls* as morphology gets richer, or order freer. The
# paper sees no such trend. We regress the cost on each of notebook 05's proxies, standardised, so
# that a slope is in LAS points per standard deviation (SD).
#
# So many tests invite a false alarm. **Holm's method** corrects for that: of $m$ p-values, multiply
# the smallest by $m$, the next by $m - 1$, and so on.

# %%
PROXIES = ["av", "eta", "mattr", "fertility", "ttr", "hde", "roe", "so_roe"]
slopes = pd.DataFrame(
    {"source": source, "measure": proxy}
    | try_fit(f"cost ~ scale({proxy})", rows).term(f"scale({proxy})")
    for source, rows in parsing.groupby("source")
    for proxy in parsing.columns.intersection(PROXIES)
).dropna()
slopes["holm"] = slopes.groupby("source").p.transform(stats.holm)
real = slopes if set(ours.index) - set(generated) else slopes[slopes.source == "paper"]
run.figure(
    "interaction_slopes",
    plots.intervals(real, "measure", "Change in the cost in parsing, per SD", "source"),
    "How the cost of removing positions changes with each proxy, with 95% intervals that are not "
    "corrected for the number of tests. A trade-off lies left of zero.",
)

# %% [markdown]
# The claim of no effect stands or falls with each source's clearest slope. We widen its interval by
# Holm's factor $m$. For the margin *we chose* 5 points per SD, which would set the two ends of a
# sample some 15 points apart. Ours and the paper's need not be slopes on the same proxy: to compare
# like with like, use the figure above.

# %%
found = []
for finding in over_languages("cost ~ 1", MEAN, parsing, ["ud"], ["relative", "none"]):
    for source, rows in slopes.groupby("source"):
        if finding.source.startswith(plots.name(source)):
            slope = rows.sort_values("p").iloc[0]
            half = slope.se * scipy.stats.t.ppf(1 - 0.025 / len(rows), slope.df)
            bounds = {"low": slope.estimate - half, "high": slope.estimate + half}
            data = f"{finding.source}, slope on {plots.name(slope.measure)}"
            found.append(replace(finding, estimate=slope.estimate, source=data, **bounds))
no_tradeoff = judge(
    "positions.no_tradeoff",
    "How much parsing needs positions does not depend on a language's morphology or freedom of "
    "word order (LAS points per SD).",
    "zero",
    *found,
    margin=5,
    paper=theirs(found),
    heading="Do some languages need positions less?",
)
for source, rows in real.groupby("source"):
    say(
        f"{(rows.estimate < 0).sum()} of {len(rows)} slopes lean toward a trade-off. "
        f"Significant: {(rows.p < 0.05).sum()} before Holm's correction, and "
        f"{(rows.holm < 0.05).sum()} after it. The proxies are correlated, so these are no "
        "independent votes.",
        f"{plots.name(source).capitalize()}.",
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


curves = pd.DataFrame(
    [
        (source, slope, power(source, slope, 7))
        for source in real.source[real.measure == "so_roe"]
        for slope in range(41)
    ],
    columns=["source", "slope", "power"],
)
labels = ("True slope (LAS points per SD)", "Power")
run.figure(
    "power",
    plots.lines(curves, "slope", "power", "source", labels, 0.8),
    "The chance that seven languages show a slope of a given size, in one uncorrected test.",
)
for source, least in curves[curves.power >= 0.8].groupby("source").slope.min().items():
    say(
        f"With this scatter, seven languages would show a slope of {least} points per SD four "
        "times in five. A smaller one would often be missed.",
        f"{plots.name(source).capitalize()}.",
    )

# %% [markdown]
# ### Can case stand in for word order?
#
# Notebook 08 has more languages, and a sharper question: who did what to whom? Related languages
# are not independent, so each **family** gets a random intercept. `case` runs from 0 to 1.
# A treebank without features, such as Korean's, has no value for it and stays out.
#
# The obvious test asks whether shuffling costs the frozen encoder less where there is more case.
# But languages with case also have freer order, so their intact order says less to begin with. Two
# controls show whether that is all there is to it: allow for SO-ROE, or use lemmas, which have no
# case at all.

# %%
treebanks = run.read("treebanks").query("generated == False and repeats == '' and case >= 0")
losses = stats.order_costs(run.read("tradeoff")).merge(treebanks)
frozen, role_gates = losses.query("instrument == 'frozen'"), run.read("tradeoff_gates")
roles = losses.query("instrument == 'parser' and measure == 'role'")
attachment = losses.query("instrument == 'parser' and measure == 'las'")


def over_treebanks(formula: str, term: str, rows: pd.DataFrame, show: bool = False) -> Finding:
    if rows.empty:
        return replace(NO_DATA, obstacle="This run has no real treebanks for it.")
    related = 2 < rows.family.nunique() < len(rows)
    fit, finding = across("language", formula + " + (1|family)" * related, term, rows)
    if show:
        display(fit)
    failed = stats.failed_gates(role_gates, rows.language, rows.instrument.unique(), ["intact"])
    data = f"measured here: {len(rows)} treebanks of {rows.family.nunique()} families"
    return replace(finding, source=data, obstacle=finding.obstacle or failed)


# %%
tests = {
    "Cost with forms": ("forms ~ case", frozen),
    "Cost with forms, given SO-ROE": ("forms ~ case + so_roe", frozen),
    "Cost with lemmas": ("lemmas ~ case", frozen),
    "Lemmas minus forms, given SO-ROE": ("saved ~ case + so_roe", frozen),
}
on_case = {test: over_treebanks(formula, "case", rows) for test, (formula, rows) in tests.items()}
shown = pd.DataFrame({test: vars(finding) for test, finding in on_case.items()}).T
shown = shown[["estimate", "low", "high"]].astype(float).reset_index(names="test").dropna()
run.figure(
    "case_or_free_order",
    plots.intervals(shown, "test", "Points, from no case to full case"),
    "What case does to the cost of shuffling, for a frozen encoder, with 95% intervals. The first "
    "three rows compare languages. The last compares forms with lemmas within each language.",
)
if len(shown):
    plain, controlled, on_lemmas, _ = on_case.values()
    say(
        f"With full case, the cost of shuffling changes by {plain:.1f} points. But case correlates "
        f"with SO-ROE at {frozen.case.corr(frozen.so_roe):.2f}. Given SO-ROE the slope is "
        f"{controlled:.1f}, and on lemmas it is {on_lemmas:.1f}."
    )

# %% [markdown]
# So a comparison *across* languages cannot tell case from free order. One *within* each language
# can. `saved` is the cost of shuffling with lemmas, minus its cost with forms, on the same
# sentences. If case stands in for order, forms should save more where there is more of it.

# %%
case_within = judge(
    "positions.case_within",
    "Within a language, word forms protect a frozen encoder's grasp of subject and object against "
    "shuffling, and more so with more case, at equal freedom of order (points).",
    "positive",
    over_treebanks("saved ~ case + so_roe", "case", frozen, show=True),
    heading="Can case stand in for word order?",
)

# %% [markdown]
# ### Does a parser agree?
#
# The second instrument learns from parts of speech and annotated features. Annotators often settle
# an ambiguous form by its role, so this is a best case for morphology. The test here is across
# languages. Notebook 08 also compares the parser's forms with its lemmas, within each.

# %%
case_parser = judge(
    "positions.case_parser",
    "A parser with gold features needs word order less to tell subject from object where there is "
    "more case, at equal freedom of order (points).",
    "negative",
    over_treebanks("forms ~ case + so_roe", "case", roles, show=True),
    heading="Does a parser agree?",
)
if len(with_case := attachment[attachment.case > 0.5]):
    say(
        f"Attaching each word to its head is another matter. Even the {len(with_case)} languages "
        f"with case lose {with_case.forms.min():.0f} to {with_case.forms.max():.0f} LAS points."
    )

# %% [markdown]
# ## What we found

# %%
OPENING = {"supported": "Yes.", "contradicted": "No.", "inconclusive": "Not clearly."}


def if_supported(id: str, sentence: str, otherwise: str = "") -> str:
    return sentence if verdicts.get(id) == "supported" else otherwise


if verdicts.get("penalty") in OPENING:
    causes = {"isotropy": "have less isotropic vectors", "tokens": "cut words into more tokens"}
    causes["attention"] = "attend less to the cue in Spanish"
    differences = " and ".join(filter(None, (if_supported(*cause) for cause in causes.items())))
    explained = {
        "not contradicted": "Isotropy and tokens can account for it, though only by correlation.",
        "contradicted": "Isotropy and tokens do not account for all of it.",
    }
    said = [
        OPENING[verdicts["penalty"]],
        f"Being multilingual changes R², a model's fit to human ratings, by {penalty:.2f}",
        f"({penalty.source}), where the paper has −0.16.",
        f"In natural text it is clear in {(natural.low > 0).sum()} of {len(natural)} languages."
        * bool(len(natural)),
        f"Why? These models also {differences}." * bool(differences),
        explained.get(verdicts["factors"], "Comparing models cannot show what causes it."),
        if_supported("split_cue", "Cutting up the monolingual model's cue narrows the gap."),
    ]
else:
    leads = [
        f"{Finding.of(row):.2f} for {row.model} in {plots.name(row.language)}"
        for _, row in siblings.iterrows()
    ]
    said = [
        "This run only shows the method." if penalty.illustration else "This run cannot say.",
        f"A monolingual model's lead over its sibling in R² is {'; '.join(leads)}." * bool(leads),
    ]
said.append(
    if_supported(
        "sharing.vocabulary_or_layers",
        "In our own small models, sharing the vocabulary costs more than sharing the layers.",
    )
)
if "penalty" in verdicts:
    question = "Are multilingual models worse at telling a word's senses apart, and why?"
    run.answer("disambiguation", question, " ".join(said), "sibling_gaps")

# %%
outcomes = {verdicts.get(f"positions.case_{test}") for test in ("within", "parser")} & set(OPENING)
if outcomes:
    opening = OPENING[outcomes.pop()] if len(outcomes) == 1 else "In part."
    said = [
        opening.replace("Yes.", "Yes, in telling subject from object."),
        f"When words are shuffled, their forms save a frozen encoder {case_within:.1f} points "
        "more in a language with full case than in one with none." * (not case_within.obstacle),
        f"Case changes a parser's loss by {case_parser:.1f} points." * (not case_parser.obstacle),
    ]
else:
    said = ["This run only shows the method." if generated else "This run cannot say."]
    known = stats.order_costs(run.read("tradeoff")).query("measure == 'role'")
    for row in known[known.language == "fixed-case"].itertuples():
        said.append(
            f"In a generated language with case, shuffling the words costs a parser "
            f"{row.forms:z.0f} points in telling subject from object, and {row.lemmas:z.0f} once "
            "the case is taken away."
        )
if verdicts.get("positions.no_tradeoff") in ("inconclusive", "not contradicted"):
    said.append(
        "For parsing as a whole, the paper finds no trade-off. The clearest slope is "
        f"{no_tradeoff:.1f} LAS points per SD ({no_tradeoff.source}): "
        f"{verdicts['positions.no_tradeoff']}."
    )
if "positions.parsing" in verdicts:
    question, figures = "Can morphology stand in for word order?", ["tradeoff_summary"]
    run.answer("positions", question, " ".join(said), [*figures, "p_fig3_scores"])

# %% [markdown]
# ## Exercises
#
# The answers are for the demo, which is the default `profile`.
#
# **1.** Use the toy data to see why REML's AIC misleads. Measure a predictor in other units, which
# changes nothing real, and compare the AICs.
#
# <details><summary>Answer</summary>
#
# ```python
# rescaled = toy.assign(multilingual=toy.multilingual * 100)
# formula = "r2 ~ multilingual + (1|model)"
# one, other = (try_fit(formula, rows) for rows in (rescaled, toy))
# ml, reml = one.aic - other.aic, one.reml_aic - other.reml_aic
# assert abs(ml) < 0.01 and abs(reml - 2 * np.log(100)) < 0.01
# ```
#
# Under ML the difference is 0. Under REML it is 2 ln 100 = 9.2, enough to change a conclusion.
# </details>
#
# **2.** With the paper's scatter, how many languages would show a slope of 5 LAS points per SD,
# four times in five?
#
# <details><summary>Answer</summary>
#
# ```python
# needed = next(n for n in range(7, 400, 7) if power("paper", 5, n) >= 0.8)
# assert 80 < needed < 140
# ```
#
# About a hundred.
# </details>
#
# ## Appendix
#
# ### Every coefficient of the first paper
#
# These are the paper's own formulas, with a row for each sentence where it has one. `refit` is our
# fit to the authors' measurements, and `measured` the same formula on this run's models. Where
# those are among the authors' models, the last column is no second piece of evidence.

# %%
BEST = "r2 ~ size + multilingual + language"
CI = "centered_isotropy ~ z * multilingual + language + size + (1|word) + (1|model)"
EVERY_SENTENCE = TOKENS + " + (1|sentence) + (1|word)"
FULL = f"{BASELINE} + centered_isotropy + target_tokens + max_so_far + multilingual"
in_full = {"centered_isotropy": 1.2, "target_tokens": -0.58, "max_so_far": -0.14}
printed = {  # the formula, its rows, whether by REML, and what the paper prints
    "R²": (PENALTY, layers, True, {"multilingual": -0.16, "depth": 0.2, "size": 0.09}),
    "Best R²": (BEST, best_layers, True, {"size": 0.15, "languagees": -0.1, "multilingual": -0.22}),
    "CI": (CI, sentences, False, {"multilingual": -0.02, "z:multilingual": -0.01}),
    "Attention": (ATTENTION, attention, False, {"multilingual:languagees": -0.09}),
    "Target's tokens": ("target" + EVERY_SENTENCE, tokens, True, {"multilingual": 0.23}),
    "Cue's tokens": ("cue" + EVERY_SENTENCE, tokens, True, {"multilingual": 0.43}),
    "R², full model": (FULL, factors, False, in_full),
}
coefficients = []
for outcome, (formula, rows, reml, terms) in printed.items():
    fits = {source: try_fit(formula, part, reml) for source, part in rows.groupby("source")}
    for term, value in terms.items():
        each = {source: f"{Finding.of(fit.term(term)):.4f}" for source, fit in fits.items()}
        coefficients.append((outcome, term, value, each.get("published"), each.get("measured")))
columns = ["outcome", "term", "paper", "refit", "measured"]
coefficients = pd.DataFrame(coefficients, columns=columns).replace("no estimate", None).fillna("–")
run.table(
    "coefficients",
    coefficients if len(layers) else coefficients[:0],
    "With 95% intervals. The one for CI's z:multilingual counts sentences as observations, and is "
    "far too narrow",
    source="sources as named",
)

# %% [markdown]
# ### Further claims
#
# The first paper's Appendix C says that two other measures of crowding differ most in the later
# layers. Those are interactions with depth, so each model gets its own slope.

# %%
for code in layers.language.unique():
    claim = f"In {plots.name(code)}, multilingual models track human judgements less well"
    judge(f"penalty.{code}", f"{claim}.", "negative", penalties[code, "as in the paper"])
    found = penalties[code, "in families with both kinds"]
    judge(f"penalty.{code}.kin", f"{claim} than others of their families.", "negative", found)
claim = "Multilingual models have lower centered isotropy than their number of tokens accounts for."
judge("isotropy.beyond_tokens", claim, "negative", beyond)
claim = "Centered isotropy falls further with depth in multilingual models."
judge("isotropy.depth", claim, "negative", faster, paper=-0.01)
for measure, rule, words in [
    ("mean_cosine_distance", "negative", "tokens draw closer together"),
    ("intra_sentence_similarity", "positive", "tokens grow more like their sentence's mean"),
]:
    found = over_models(measure + BY_DEPTH, "z:multilingual", isotropy)
    claim = f"With depth, {words} in multilingual models, beyond what monolingual ones show."
    judge(f"{measure}.depth", claim, rule, found, paper=np.nan)

# %%
for condition, what in {
    "less_text": "having less text",
    "shared_layers": "sharing the layers",
    "whole_target": "a shared vocabulary that keeps the target whole",
    "all": "sharing both vocabulary and layers",
}.items():
    claim = f"In a small model, {what} costs AUC."
    judge(f"sharing.{condition}", claim, "positive", sharing_test("auc", "own", condition))
found = sharing_test("auc", "own", "shared_vocabulary", of="auc_wide_start")
claim = "A shared vocabulary still costs AUC when a small model starts with twice as wide a view."
judge("sharing.wide_start", claim, "positive", found)
found = sharing_test("auc", "own", "shared_layers", width="min")
judge("sharing.narrow", "In a narrow model, sharing the layers costs AUC.", "positive", found)
found = sharing_test("centered_isotropy", "own", "shared_vocabulary")
claim = "A shared vocabulary alone lowers a small model's centered isotropy."
judge("sharing.isotropy", claim, "positive", found)
found = sharing_test("isotropy_below_bound", "shared_vocabulary", "own")
claim = (
    "A shared vocabulary lowers centered isotropy by more than its number of tokens accounts for."
)
_ = judge("sharing.isotropy.beyond_tokens", claim, "positive", found)

# %% [markdown]
# The second paper explains Ghosh et al.'s trend by saying that parsing *with* positions gets worse
# as morphology gets richer (its section 5.1), and as words are cut into more tokens (B.1). In its
# sample the richer languages also have the smaller treebanks, so we allow for their size.

# %%
sizes = reported.reported_sizes().query("task == 'ud'").assign(source="paper")
sizes = pd.concat([sizes, run.splits(ours.index).query("task == 'ud'").assign(source="measured")])
sized = parsing.join(np.log(sizes.set_index(EACH[:2]).train.astype(float)).rename("log_size"))
for proxy in parsing.columns.intersection(["av", "fertility"]):
    formula = f"relative ~ scale({proxy}) + log_size"
    rows = sized.dropna(subset=proxy)
    found = over_languages(formula, f"scale({proxy})", rows, ["ud"], ["relative"])
    claim = f"With positions, parsing gets worse as {plots.name(proxy)} rises, at equal size of "
    claim += "the treebank (LAS points per SD)."
    judge(f"positions.{proxy}", claim, "negative", *found, paper=theirs(found))
if "ttr" in parsing:
    rows = parsing.dropna(subset="ttr")
    found = over_languages("share ~ scale(ttr)", "scale(ttr)", rows, ["ud"], ["relative", "none"])
    claim = "As Ghosh et al. report, parsing loses a smaller percentage without positions where "
    claim += "the type-token ratio of words is higher (per SD)."
    judge("positions.ttr", claim, "negative", *found)
for encoding in [e for e in run.encodings if e not in ("none", "relative")]:
    lead = parsing.assign(lead=parsing.get(encoding, np.nan) - parsing["none"])
    found = over_languages("lead ~ 1", MEAN, lead, ["ud"], [encoding, "none"])
    claim = f"A model with {encoding} positions parses better than one that never had any."
    judge(f"positions.encoding.{encoding}", claim, "positive", *found)

# %%
claim = "Across languages, a frozen encoder needs word order less where there is more case, at "
claim += "equal freedom of order."
judge("positions.case_across", claim, "negative", on_case["Cost with forms, given SO-ROE"])
second = stats.order_costs(run.read("tradeoff_checks").query("check == 'second model'"))
found = over_treebanks("saved ~ case + so_roe", "case", second.merge(treebanks))
claim = "In a second encoder too, word forms protect subject and object more with more case."
judge("positions.case_second_model", claim, "positive", found)
claim = "Even in languages with case, a parser needs word order to attach words to their heads."
_ = judge("positions.attachment", claim, "positive", over_treebanks("forms ~ 1", MEAN, with_case))

# %%
run.write("claim_checks", claims.checks())
table = run.write("claims", claims.frame())
if len(table):
    shown = table[~table.headline].rename(columns={"run_value": "estimate"})
    run.table(
        "further_claims",
        shown[["claim", "estimate", "interval", "source", "verdict", "reason"]],
        "The other claims, and the other sources of the main ones. claims.csv has them all",
        source="sources as named",
    )

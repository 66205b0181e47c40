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
# The last step is statistics, for both studies. We fit every model of the first paper, look again
# where it is weakest, and give the second paper the test that it lacks. It all ends in one table of
# claims.
#
# **Reads** the tables of notebooks 02 to 08, for whichever languages have been run. **Writes**
# `claims`.

# %%
import numpy as np
import pandas as pd
import scipy.stats

import polyprobe as pp
from polyprobe import plots, stats
from polyprobe.book import Chapter, say
from polyprobe.positions import reported
from polyprobe.stats import Fits, try_fit

# %% tags=["parameters"]
profile = "demo"  # demo, laptop, paper, or the path of your own .yml file
language = None  # one language's code; None for all that the profile has
out = None  # the run's folder; None for runs/<profile>

# %%
run = Chapter("09", profile, language, out)
run

# %% [markdown]
# ## Mixed models in one paragraph
#
# Thirteen layers of one network are not thirteen independent observations. A **mixed model** is a
# regression that allows for that. In lme4's notation, `y ~ x + (1|model)` gives each model its own
# intercept, drawn from a normal distribution: a **random effect**. The ordinary coefficients are
# then called **fixed effects**, and `a * b` means both terms and their **interaction**.
#
# A toy case shows why it matters. Six models, of which three are called multilingual for no reason
# at all:

# %%
rng = np.random.default_rng(3)
toy = pd.DataFrame({"model": np.repeat(list("abcdef"), 13), "multilingual": np.repeat([0, 1], 39)})
toy["r2"] = np.repeat(rng.normal(0.3, 0.1, 6), 13) + rng.normal(0, 0.02, 78)
formulas = ["r2 ~ multilingual", "r2 ~ multilingual + (1|model)"]
pd.DataFrame({formula: try_fit(formula, toy).term("multilingual") for formula in formulas}).T.round(
    3
)

# %% [markdown]
# The estimate is the same, but plain regression believes that it has 78 observations, and its
# standard error (`se`) is far too small. The mixed model knows that it has six, as its **degrees of
# freedom** (`df`, by Satterthwaite's method) show.
#
# Three more terms. A fit is **singular** when a random effect's variance comes out as zero.
# Variances are estimated by **REML** unless we say **ML** (maximum likelihood). And **AIC** scores
# a model's fit against its number of parameters: lower is better, and a difference under 2 means
# little.
#
# The fitting is done by R's lme4, through pymer4. `Fits` calls `pp.fit_mixed` once for each source
# of data, and shows whatever went wrong.
#
# ## Study 1: the paper's models
#
# Below, `multilingual` is 0 or 1, `size` is log₁₀ of the number of parameters, and `languagees` is
# Spanish against English.


# %%
def load(table: str) -> pd.DataFrame:
    frame = run.read(table)
    order = sorted(run.stimuli, key=lambda code: code != "en")
    return frame.assign(language=pd.Categorical(frame.language, order))


def with_z(frame: pd.DataFrame) -> pd.DataFrame:
    """Layers from 1, with their depth standardised within each model."""
    frame = frame[frame.layer >= 1]
    depth = (frame.layer / frame.layers).groupby([frame.source, frame.model])
    return frame.assign(
        z=(frame.layer / frame.layers - depth.transform("mean")) / depth.transform("std")
    )


r2, best, tokens = load("r2"), load("best_r2"), load("tokens")
stimuli = ", ".join(r2.stimuli.unique())
first = run.claims(
    "disambiguation", {s: f"{words} ({stimuli})" for s, words in plots.SOURCES.items()}
)

# %% [markdown]
# ### The penalty

# %%
layers = r2.assign(depth=(r2.layer + 1) / (r2.layers + 1))
PENALTY = "r2 ~ multilingual + depth + size + (1|model)"
fits = Fits(PENALTY, layers)
first.add("Multilingual models have lower R²", "negative", fits.term("multilingual"), paper=-0.16)
first.add("Deeper layers have higher R²", "positive", fits.term("depth"), paper=0.2)
first.add("Larger models have higher R²", "positive", fits.term("size"), paper=0.09)
fits

# %% [markdown]
# The paper prints −0.16, 0.2 and 0.09, and on the authors' measurements that formula comes within
# 0.01 of each. Its text also lists language as a predictor, so here is that version, and then
# Appendix B's plain regression on each model's best layer.

# %%
Fits("r2 ~ multilingual + depth + size + language + (1|model)", layers)

# %%
fits = Fits("r2 ~ size + multilingual + language", best)
first.add("Their best layer has lower R² too", "negative", fits.term("multilingual"), paper=-0.22)
first.add("Larger models have a better best layer", "positive", fits.term("size"), paper=0.15)
first.add("Best R² is lower in Spanish", "negative", fits.term("languagees"), paper=-0.1)
fits

# %% [markdown]
# ### Isotropy

# %%
isotropy = with_z(load("isotropy"))
CI = "centered_isotropy ~ z * multilingual + language + size + (1|word) + (1|model)"
fits = Fits(CI, isotropy, reml=False)
first.add("Multilingual models have lower CI", "negative", fits.term("multilingual"), paper=-0.02)
first.add("Their CI falls further with depth", "negative", fits.term("z:multilingual"), paper=-0.01)
fits

# %% [markdown]
# ### Attention
#
# The paper describes less attention for multilingual models in Spanish, and prints that interaction
# as 0.09. We take it to mean −0.09. Testing it needs both kinds of model in both languages. The
# authors' attention files are used only if notebook 03 could download them; each fit says which
# data it had.

# %%
heads = load("attention")
keys = ["source", "language", "model", "multilingual", "size", "layer", "layers"]
attention = heads.groupby(keys, as_index=False, sort=False, dropna=False).agg(
    max_attention=("attention", "max"),
    mean_attention=("attention", "mean"),
    max_summed=("summed", "max"),
    max_relative=("relative", "max"),
)
ATTENTION = " ~ z + multilingual * language + size + (1|model)"
IN_SPANISH = "multilingual:languagees"
fits = Fits("max_attention" + ATTENTION, with_z(attention), reml=False)
first.add(
    "In Spanish, their strongest head attends less to the cue",
    "negative",
    fits.term(IN_SPANISH),
    paper=-0.09,
)
fits

# %%
fits = Fits("mean_attention" + ATTENTION, with_z(attention), reml=False)
first.add(
    "In Spanish, their mean attention is lower too", "negative", fits.term(IN_SPANISH), paper=np.nan
)
fits

# %% [markdown]
# ### Tokens

# %%
TOKENS = " ~ multilingual + language + size + (1|model) + (1|sentence) + (1|word)"
fits = Fits("target_tokens" + TOKENS, tokens)
first.add("They cut the target into more tokens", "positive", fits.term("multilingual"), paper=0.23)
fits

# %%
fits = Fits("cue_tokens" + TOKENS, tokens)
first.add("They cut the cue into more tokens", "positive", fits.term("multilingual"), paper=0.43)
fits

# %% [markdown]
# ### Which factor accounts for the penalty?
#
# The paper's Figure 3 adds each factor to a baseline, and compares AICs. A layer's predictors are
# its mean CI, the model's mean number of tokens in the target, and the most attention that any head
# has given the cue *up to* that layer.

# %%
each = ["source", "language", "model"]
attention = attention.sort_values("layer")
so_far = attention.groupby(each)
attention["max_so_far"] = so_far.max_attention.cummax()
attention["mean_so_far"] = so_far.mean_attention.cumsum() / attention.layer
factors = (
    r2[r2.layer >= 1]
    .assign(depth=lambda frame: frame.layer / frame.layers)
    .merge(isotropy.groupby([*each, "layer"], as_index=False).agg(ci=("centered_isotropy", "mean")))
    .merge(tokens.groupby(each, as_index=False).target_tokens.mean())
    .merge(attention[[*each, "layer", "max_so_far", "mean_so_far"]], how="left")
)

# %% [markdown]
# The authors released their analysis, which lets us see two things that the text does not show. Its
# AICs come from REML fits, and those cannot be compared when the fixed effects differ; ML fits can.
# And its rows for tokens and for maximum attention hold one and the same formula, with cumulative
# *mean* attention, which looks like a slip in copying. So we make the table twice: as released, and
# as the text describes it.

# %%
described = {
    "CI": "ci",
    "Tokens": "target_tokens",
    "Attention": "max_so_far",
    "Multilingual": "multilingual",
    "CI + tokens": "ci + target_tokens",
    "CI + tokens + multilingual": "ci + target_tokens + multilingual",
    "All three": "ci + target_tokens + max_so_far",
    "All three + multilingual": "ci + target_tokens + max_so_far + multilingual",
}
released = {row: terms.replace("max_so_far", "mean_so_far") for row, terms in described.items()}
released["Tokens"] = "mean_so_far"
BASELINE = "r2 ~ depth + size + (1|model)"


# %%
def aic_change(terms: str, rows: pd.DataFrame, reml: bool) -> float:
    rows = rows.dropna(subset=["r2", *terms.split(" + ")])  # both fits must see the same rows
    larger = try_fit(f"{BASELINE} + {terms}", rows, reml)
    if larger.coefficients.estimate.isna().any():
        return np.nan
    return larger.aic - try_fit(BASELINE, rows, reml).aic


versions = [
    ("as released (REML)", released, True),
    ("as described (REML)", described, True),
    ("as described (ML)", described, False),
]
aic = pd.DataFrame(
    [
        (source, stimuli, version, added, aic_change(terms, rows, reml))
        for source, rows in factors.groupby("source", sort=False)
        for version, formulas, reml in versions
        for added, terms in formulas.items()
    ],
    columns=["source", "stimuli", "version", "added", "estimate"],
)

# %%
wide = aic.pivot(index=["source", "stimuli", "added"], columns="version", values="estimate")
wide = wide.reindex(list(described), level="added").reindex(columns=aic.version.unique())
run.table(
    "aic", wide, "Change in AIC from the baseline. A dash means that the source lacks a predictor"
)

# %%
corrected = aic[aic.version == "as described (ML)"]
run.figure(
    "d_fig3_aic",
    plots.intervals(corrected.dropna(), "added", "Change in AIC from the baseline (ML)", "source"),
    "Trott & Rivière's Figure 3, with ML fits and the predictors that their text describes. "
    "Further left is a better account of R². If “+ multilingual” moves a point no further left, "
    "the factors have said all that being multilingual says. Compare within a source only.",
)


# %%
def aic_of(added: str, over: str | None = None) -> dict:
    by_source = corrected.set_index("added").groupby("source", sort=False).estimate
    return {source: {"estimate": rows[added] - rows.get(over, 0)} for source, rows in by_source}


first.add("Tokens improve the fit (change in AIC)", "under -2", aic_of("Tokens"), paper=-78)
first.add("Attention improves the fit (change in AIC)", "under -2", aic_of("Attention"), paper=-78)
first.add(
    "Given all three factors, being multilingual adds nothing (change in AIC)",
    "over 0",
    aic_of("All three + multilingual", "All three"),
    paper=np.nan,
)
first.add(
    "Given CI and tokens, being multilingual adds nothing (change in AIC)",
    "over 0",
    aic_of("CI + tokens + multilingual", "CI + tokens"),
)
fits = Fits(f"{BASELINE} + {described['All three + multilingual']}", factors, reml=False)
first.add(
    "In the full model, higher CI goes with higher R²", "positive", fits.term("ci"), paper=1.2
)
first.add(
    "In the full model, more tokens go with lower R²",
    "negative",
    fits.term("target_tokens"),
    paper=-0.58,
)
first.add(
    "In the full model, more attention goes with lower R²",
    "negative",
    fits.term("max_so_far"),
    paper=-0.14,
)
fits

# %% [markdown]
# ## Study 1: a second look
#
# From here to the second study, everything goes beyond the paper.
#
# **Is CI more than a count of tokens?** Notebook 03 showed that it hugs $n/(n-1)$. We add that
# bound as a predictor.

# %%
isotropy["bound"] = isotropy.input_tokens / (isotropy.input_tokens - 1)
fits = Fits(CI + " + bound", isotropy, reml=False)
first.add("CI is lower even with n/(n − 1) controlled", "negative", fits.term("multilingual"))
fits

# %% [markdown]
# **Do the paper's models count their evidence fairly?** Two of them are generous. Whether CI falls
# faster with depth is a comparison of *models*, so each needs its own slope, `(1 + z|model)`; we
# fit that to each layer's mean. And a model's tokens per target is one number for each language,
# which the AIC table lets every layer confirm again, and which may just stand in for the language.

# %%
by_layer = [*each, "multilingual", "size", "z"]
layer_means = isotropy.groupby(by_layer, as_index=False, sort=False).centered_isotropy.mean()
fits = Fits("centered_isotropy ~ z * multilingual + language + size + (1 + z|model)", layer_means)
first.add(
    "CI falls further with depth, given each model its slope",
    "negative",
    fits.term("z:multilingual"),
)
fits

# %%
fits = Fits(f"{BASELINE} + target_tokens + language + (1|model:language)", factors)
first.add("More tokens go with lower R², within a language", "negative", fits.term("target_tokens"))
fits

# %% [markdown]
# **Do notebook 03's other measures agree?** The same questions for IsoScore and between-sentence
# similarity, and for attention summed over the cue or relative to an even spread. In the attention
# models, `multilingual` alone is the effect in the reference language.

# %%
spread, SPREAD = with_z(load("spread")), " ~ z * multilingual + language + size + (1|model)"
questions = {  # outcome and term: the claim, and its direction
    ("isoscore", "multilingual"): ("Their IsoScore is lower", "negative"),
    ("between_sentence_similarity", "multilingual"): ("Their sentences are more alike", "positive"),
}
reference = plots.name(min(attention.language, key=lambda code: code != "en", default="en"))
for score in ("summed", "relative"):
    claim = f"Their {score} attention to the cue is lower"
    questions[f"max_{score}", "multilingual"] = (f"{claim} in {reference}", "negative")
    questions[f"max_{score}", IN_SPANISH] = (f"{claim} still in Spanish", "negative")

# %%
rows = []
for (outcome, term), (claim, rule) in questions.items():
    formula, frame = (SPREAD, spread) if outcome in spread else (ATTENTION, with_z(attention))
    fits = Fits(outcome + formula, frame)
    first.add(claim, rule, fits.term(term))
    for source, fit in fits.items():
        labels = {"source": source, "stimuli": stimuli, "outcome": outcome, "term": term}
        rows.append(labels | fit.term(term) | {"singular": fit.singular})
run.table("second_look", pd.DataFrame(rows), "The other measures; a dash cannot be estimated")

# %% [markdown]
# **Does one family carry the penalty?** Even the paper has only four multilingual models, in three
# families. We refit without each family in turn. We also ask whether the penalty holds for unseen
# words, and between siblings.

# %%
refits = [
    {"source": source, "stimuli": stimuli, "models": f"without {family}" if family else "all"}
    | fit.term("multilingual")
    for family in ["", *layers.family.unique()]
    for source, fit in Fits(PENALTY, layers[layers.family != family]).items()
    if not family or family in set(layers.family[layers.source == source])
]
refits = pd.DataFrame(refits, columns=["source", "stimuli", "models", "estimate", "low", "high"])
run.figure(
    "penalty_without_each_family",
    plots.intervals(refits.dropna(), "models", "Effect of being multilingual on R²", "source"),
    "The penalty refitted without each family of models, with 95% intervals. It is robust if every "
    "interval stays left of zero. A missing point could not be estimated from the models left.",
)

# %%
worst = stats.weakest(refits, "negative")
first.add("The penalty survives dropping any family (weakest refit)", "negative", worst)
worst = stats.weakest(load("siblings"), "positive")
first.add("Every monolingual model beats its sibling (weakest pair)", "positive", worst)
fits = Fits("cross_validated ~ size + multilingual + language", best)
first.add("The best layer's penalty holds for unseen words", "negative", fits.term("multilingual"))
fits

# %% [markdown]
# **Are the factors causes?** Notebook 04 has the intervals already. We take one condition or two
# for each factor, averaged over the pairs of siblings.

# %%
changes = run.read("interventions").query("model == 'All pairs'")
changes["source"] = "measured here (" + changes.stimuli + ")"
if changes.language.nunique() > 1:
    changes["source"] += ", " + changes.language.map(plots.name)
for claim, condition, quantity in [
    ("Standardizing the vectors narrows the gap", "standardize", "gap"),
    ("Splitting the monolingual model's target narrows the gap", "split the target", "gap"),
    ("The gap is narrower on words that both keep whole", "whole words only", "gap"),
    ("Boosting attention to the cue narrows the gap", "boost cue", "gap"),
    (
        "Blocking the cue costs more R² than blocking the next nearest word",
        "block cue, minus control",
        "monolingual",
    ),
]:
    rows = changes[(changes.condition == condition) & (changes.quantity == quantity)]
    first.add(claim, "negative", rows)

# %% [markdown]
# ## Study 2: is there an interaction?
#
# Our outcome is the **cost** of removing positions: the score with absolute or with relative
# positions, minus the score with none. The trade-off hypothesis predicts that it *falls* as a proxy
# rises. We have two sources again: the paper's Tables 1 and 6, and this run.

# %%
scores = pd.concat([reported.reported_scores(), reported.as_table6(run.read("scores"))])
typology = pd.concat([reported.reported_typology(), run.read("typology").assign(source="measured")])
cell = ["source", "language", "task"]
arms = scores.pivot(index=cell, columns="encoding", values="value")
arms = arms.reindex(columns=["none", "absolute", "relative", "rotary", "zeroed"])
costs = (
    arms[["absolute", "relative"]].sub(arms.none, axis=0).stack().dropna().reset_index(name="cost")
)
measured = ", ".join(scores.language[scores.source == "measured"].unique())
local = "; local start" * (bool(run.languages) and run.settings.pretraining.start == "local")
second = run.claims("positions", plots.SOURCES | {"measured": f"measured here ({measured}{local})"})
run.table(
    "mean_costs", costs.pivot_table("cost", "source", "task"), "The mean cost of removing positions"
)

# %% [markdown]
# From here on, a score of ours counts only where the models with positions passed their **gates**
# in notebook 07, beating both an untrained model and the best baseline. If that leaves fewer than
# three languages, the claim is not tested, and its `reason` gives the numbers. The paper has no
# such controls, so its tables are taken as they are.

# %%
gates = pd.concat([run.read("gates"), run.read("probe_gates")])
POSITIONS = [e for e in ("absolute", "relative") if e in run.encodings] or ["relative"]
any_task, in_parsing = stats.Gated(gates, None, POSITIONS), stats.Gated(gates, ["ud"], POSITIONS)

# %% [markdown]
# A proxy has one value for each language, so *languages* are the observations, however many tasks
# and seeds we run. The random effects say so. We standardise each proxy, which makes its slope the
# change in cost per standard deviation, and we fit all tasks together and parsing alone.
#
# Parsing needs two cautions. Where a parser without positions is near the floor, the cost is mostly
# the score *with* them, so a smaller cost may just mean a harder language: that is the paper's own
# objection to Ghosh et al. So we also fit the cost as a *share* of the score with positions. And
# the paper's scores without positions may be too low (see notebook 07), which would carry over to
# every result from its tables.

# %%
MODELS = {
    "All tasks": "cost ~ proxy + task + encoding + (1|language) + (1|language:task)",
    "Parsing": "cost ~ proxy + encoding + (1|language)",
    "Parsing, as a share": "share ~ proxy + encoding + (1|language)",
}
PROXIES = ["av", "eta", "mattr", "fertility", "hde", "roe", "so_roe", "token_order"]
proxies = typology[typology.measure.isin(PROXIES)].dropna(subset="value")
by_measure = proxies.groupby(["source", "measure"]).value
proxies["proxy"] = (proxies.value - by_measure.transform("mean")) / by_measure.transform("std")
proxies = proxies[["source", "language", "measure", "proxy"]]
data = any_task.keep(costs).merge(proxies)
data = data.join(arms.none, on=cell).eval("share = cost / (cost + none)")
Fits(MODELS["All tasks"], data[data.measure == "so_roe"])

# %% [markdown]
# Note the degrees of freedom of `proxy`: they should be about two fewer than there are languages. A
# singular fit has more, because it has lost sight of the languages and counts tasks as
# observations. There we regress on the languages' means instead.
#
# Now every proxy. We refit without each language in turn, and since so many tests invite a false
# alarm, we adjust their p-values by **Holm's method**: of $m$ tests, multiply the smallest by $m$,
# the next by $m - 1$, and so on.


# %%
def slope(formula: str, rows: pd.DataFrame) -> dict:
    fit, outcome = try_fit(formula, rows), formula.split()[0]
    if not fit.singular:
        return fit.term("proxy") | {"singular": False}
    centred = rows[outcome] - rows.groupby("task")[outcome].transform("mean")
    means = rows.assign(mean=centred).groupby("language")[["mean", "proxy"]].mean()
    return try_fit("mean ~ proxy", means).term("proxy") | {"singular": True}


def with_each_left_out(tasks: str, rows: pd.DataFrame) -> dict:
    rows = rows if tasks == "All tasks" else rows[rows.task == "ud"]
    codes = rows.language.unique()
    if len(codes) < 4 or tasks == "All tasks" and rows.task.nunique() < 2:  # too few to fit
        return {}
    fits = [try_fit(MODELS[tasks], rows[rows.language != code]) for code in codes]
    without = pd.Series([fit.term("proxy")["estimate"] for fit in fits])
    return slope(MODELS[tasks], rows) | {"least": without.min(), "most": without.max()}


# %%
slopes = pd.DataFrame(
    {"source": source, "tasks": tasks, "measure": measure} | with_each_left_out(tasks, rows)
    for tasks in MODELS
    for measure in PROXIES
    for source, rows in data[data.measure == measure].groupby("source")
)
columns = "source tasks measure estimate low high p least most singular".split()
slopes = slopes.reindex(columns=columns).dropna(subset="estimate")
slopes["holm"] = slopes.groupby("source").p.transform(stats.holm)

# %%
run.figure(
    "interaction_slopes",
    plots.intervals(slopes, "measure", "Change in cost per SD of the proxy", "source", "tasks"),
    "How the cost of removing positions changes with each proxy, with 95% intervals. The trade-off "
    "hypothesis predicts points left of zero. The width of the intervals matters as much as their "
    "place.",
)

# %%
run.table(
    "interaction_tests",
    slopes.assign(measure=slopes.measure.map(plots.name)).sort_values(
        ["source", "tasks"], kind="stable"
    ),
    "The slopes. Least and most are their range when one language is left out; holm is the "
    "adjusted p",
)

# %%
for source, rows in slopes.groupby("source"):
    hits = [
        f"{plots.name(r.measure)} in {r.tasks.lower()} ({r.estimate:+.3f})"
        for r in rows[rows.p < 0.05].itertuples()
    ]
    say(
        f"{(rows.estimate < 0).sum()} of {len(rows)} slopes have "
        f"the sign that a trade-off predicts. Significant on its own: {', '.join(hits) or 'none'}. "
        f"After Holm's correction: {(rows.holm < 0.05).sum()}.",
        f"{plots.name(source).capitalize()}.",
    )

# %% [markdown]
# ### What can seven languages show?
#
# A test that finds nothing is only as good as its **power**: its chance of finding an effect that
# is there. We simulate studies like the paper's. The languages have its SO-ROE values, their
# parsing costs scatter around a true slope as much as its own do, and we test that slope at the 5%
# level. One more curve uses the stricter level that Holm's method sets for the first of all our
# tests. (With balanced data, the mixed model's test is the same as a regression on the languages'
# means, which is quick.)

# %%
paper = data.query("source == 'paper' and task == 'ud' and measure == 'so_roe'")
means = paper.groupby("language")[["proxy", "cost"]].mean()
line = scipy.stats.linregress(means.proxy, means.cost)
scatter = (means.cost - line.slope * means.proxy).std(ddof=2)
STUDIES = 4000


def power(true_slope: float, languages: int = 7, level: float = 0.05) -> float:
    x = np.resize(means.proxy, languages)
    y = true_slope * x + np.random.default_rng(0).normal(0, scatter, (STUDIES, languages))
    return float(np.mean(scipy.stats.pearsonr(x, y, axis=1).pvalue < level))


# %%
tests = len(MODELS) * reported.reported_typology().measure.nunique()
designs = {f"{n} languages": (n, 0.05) for n in (7, 14, 28)} | {"7, corrected": (7, 0.05 / tests)}
curves = pd.DataFrame(
    {"sample": sample, "slope": points, "power": power(points / 100, *design)}
    for sample, design in designs.items()
    for points in range(61)
)
run.figure(
    "power",
    plots.lines(
        curves, "slope", "power", "sample", ("True slope (LAS points per SD)", "Power"), 0.8
    ),
    "The chance of detecting an interaction of a given size, from simulated studies as noisy as "
    "the paper's. An effect left of where a curve crosses the dashed line would too often be "
    "missed.",
    source="paper",
)

# %%
detectable = curves[curves.power >= 0.8].groupby("sample").slope.min()
margin = scipy.stats.t.ppf(0.975, len(means) - 2) * line.stderr
say(
    f"Seven languages reach 80% power at {detectable['7 languages']} LAS points per SD, or "
    f"{detectable['7, corrected']} once corrected; 28 languages at {detectable['28 languages']}. "
    f"The paper's mean cost is {100 * means.cost.mean():.0f} points, and its slope on SO-ROE lies "
    f"between {100 * (line.slope - margin):+.0f} and {100 * (line.slope + margin):+.0f}."
)

# %% [markdown]
# So seven languages can show that positions matter in each of them. They cannot rule out a sizeable
# trade-off, and finding no significant slope was nearly a foregone conclusion. Nor can they tell
# one proxy from another, or either from the size and genre of a treebank.

# %%
chance = power(0.10)
margin = 1.96 * np.sqrt(chance * (1 - chance) / STUDIES)
finding = {"estimate": chance - 0.8, "low": chance - 0.8 - margin, "high": chance - 0.8 + margin}
second.add(
    "Seven languages would detect 10 LAS points per SD (power minus 0.8)",
    "positive",
    {"paper": finding},
)

# %% [markdown]
# ### The paper's four conclusions
#
# The paper states them in words, so we must give each a number. The "paper's value" is that number
# computed from its tables. Intervals are over languages, except in the third, which is about the
# language that needs positions least. It uses the spread over fine-tuning seeds, and for this run
# also that over pretraining seeds, if notebook 07 measured it. The paper does not say how many
# seeds it ran, so we assume two, the fewest that give a spread. Its second conclusion is that
# relative positions perform most *consistently*; we test whether they lead absolute ones on
# average. Our ranking depends on the start, which the table therefore names.


# %%
def add(claim: str, rule: str, findings: dict) -> None:
    second.add(claim, rule, findings, paper=findings.get("paper", {}).get("estimate", np.nan))


by_task = costs.pivot_table("cost", ["source", "language"], "task")
add(
    "1. The effect depends on the task (cost in parsing minus topics)",
    "positive",
    stats.Gated(gates, ["ud", "topic"], POSITIONS).over_languages(by_task.ud - by_task.topic),
)
add(
    "2. Relative positions are most consistent (their lead over absolute)",
    "positive",
    any_task.over_languages(arms.relative - arms.absolute),
)

# %%
parsing = arms.xs("ud", level="task")
sd = scores.pivot(index=cell, columns="encoding", values="sd").xs("ud", level="task")
ours = sd.index.get_level_values("source") == "measured"
again = run.read("replications").query("metric == 'las'")
again = again[again.groupby("start").pretraining_seed.transform("nunique") > 1]
pretraining = np.nan_to_num((stats.seed_noise(again).pretraining ** 2).mean())
seeds = np.where(ours, len(run.seeds), 2)
error = np.sqrt((sd.relative**2 + sd.none**2) / seeds + 2 * pretraining * ours)
cost, margin = parsing.relative - parsing.none, scipy.stats.t.ppf(0.975, seeds - 1) * error
needs = pd.DataFrame({"estimate": cost, "low": cost - margin, "high": cost + margin}).reset_index()
add(
    "3. Every language needs positions for syntax (parsing cost, weakest case)",
    "positive",
    stats.Gated(gates, ["ud"], ["relative"]).judge(
        needs, lambda rows: stats.weakest(rows, "positive").iloc[0]
    ),
)


# %%
def significant(rows: pd.DataFrame) -> dict:
    """How many slopes are, and the least in parsing that even an uncorrected test would find."""
    own = slopes[slopes.source == rows.source.iloc[0]]
    narrowest = (own.high - own.low)[own.tasks == "Parsing"].min()
    return {
        "estimate": (own.holm < 0.05).sum() if len(own) else np.nan,
        "detectable": narrowest / 1.4,
    }


add(
    "4. No proxy interacts with positions (significant slopes)",
    "none",
    any_task.judge(costs, significant),
)

# %% [markdown]
# Section 5.1 of the paper offers an explanation for what Ghosh et al. saw. As accessor variety and
# MATTR rise, parsing *with* positions gets worse, while parsing without them stays level. The gap
# then narrows because the language is harder, and not because it needs positions less.

# %%
las = parsing.assign(positions=parsing[["absolute", "relative"]].mean(axis=1)).reset_index()
for measure in ("av", "mattr"):
    rows = las.merge(proxies[proxies.measure == measure])
    for outcome, rule, claim in [
        ("positions", "negative", "With positions, parsing gets worse"),
        ("none", "level", "Without positions, parsing stays level"),
    ]:
        found = in_parsing.judge(
            rows, lambda r, y=outcome: try_fit(f"{y} ~ proxy", r).term("proxy")
        )
        add(f"{claim} as {plots.name(measure)} rises (LAS per SD)", rule, found)

# %% [markdown]
# Last, our own additions to the second study, and the positive control.

# %%
second.add(
    "Zeroing positions leaves a better parser than never having them",
    "positive",
    stats.Gated(gates, ["ud"], ["absolute"]).over_languages(parsing.zeroed - parsing.none),
)
second.add(
    "Rotary positions beat absolute ones (all tasks)",
    "positive",
    stats.Gated(gates, None, ["rotary", "absolute"]).over_languages(arms.rotary - arms.absolute),
)
for table, task, what in [
    ("probing", "bigram_shift", "swaps"),
    ("word_probing", "out_of_place", "a word out of place"),
]:
    last = run.read(table).query("layer == layer.max() and encoding == 'relative'")
    accuracy = last.assign(source="measured").set_index(["source", "language"]).accuracy
    second.add(
        f"With relative positions, the last layer detects {what} (accuracy minus 0.5)",
        "positive",
        stats.Gated(gates, [task], ["relative"]).over_languages(accuracy - 0.5),
    )

# %%
sweep = run.read("sweep").groupby(["dial", "setting"], as_index=False).cost.mean()
for dial, words in {"case": "More case", "freedom": "Freer order"}.items():
    fit = try_fit("cost ~ setting", sweep[sweep.dial == dial])
    second.add(
        f"{words} lowers the cost in parsing",
        "negative",
        {"generated languages": fit.term("setting")},
    )
fit = try_fit("value ~ freedom + case", run.read("token_order"))
second.add(
    "Token order rises with freedom of order",
    "positive",
    {"generated languages": fit.term("freedom")},
)

# %% [markdown]
# ## Study 2: can morphology stand in for order?
#
# Notebook 08's instruments give each language its own interaction, `saved`: the cost of shuffling
# with lemmas, minus its cost with forms. Related languages are not independent, so each **family**
# gets a random intercept, and we refit without each family in turn. Only real treebanks count here.

# %%
about = run.read("treebanks").query("generated == False and repeats == ''")
tradeoff, gates = run.read("tradeoff"), run.read("tradeoff_gates")
losses = stats.order_costs(tradeoff).merge(about).assign(source="measured")
third = run.claims("positions", {"measured": f"measured here ({len(about)} treebanks)"})
frozen, roles, attachment = (
    losses[(losses.instrument == instrument) & (losses.measure == measure)]
    for instrument, measure in [("frozen", "role"), ("parser", "role"), ("parser", "las")]
)


def test(claim: str, rule: str, formula: str, rows: pd.DataFrame) -> None:
    term = formula.split("~ ")[1].replace("1", "(Intercept)")
    gated = stats.Gated(gates, rows.instrument.unique(), ["intact"])
    third.add(claim, rule, gated.judge(rows, lambda r: stats.across_families(formula, term, r)))
    weakest = gated.judge(rows, lambda r: stats.without_each_family(formula, term, r, rule))
    third.add(f"{claim}, without any one family (weakest refit)", rule, weakest)


# %%
for instrument, rows in {"Frozen": frozen, "Parser, on gold features": roles}.items():
    test(f"{instrument}: forms save roles from shuffling", "positive", "saved ~ 1", rows)
    test(f"{instrument}: they save more with more case", "positive", "saved ~ case", rows)
    test(f"{instrument}: roles need order less with more case", "negative", "forms ~ case", rows)
with_case = attachment.query("case > 0.5").merge(roles, on=["language"], suffixes=("", "_roles"))
with_case["lead"] = (
    with_case.saved_roles / with_case.lemmas_roles - with_case.saved / with_case.lemmas
)
test("Parser: attachment needs order less with more case", "negative", "forms ~ case", attachment)
test("Parser: with case, attachment still needs order", "positive", "forms ~ 1", with_case)
test(
    "Parser: with case, features save a larger share of roles than of LAS",
    "positive",
    "lead ~ 1",
    with_case,
)

# %% [markdown]
# Accuracy in points can mislead near its ceiling, and each answer is really right or wrong. So here
# is the frozen instrument's interaction again, as a **logistic** mixed model in log odds. A
# **likelihood-ratio test** compares it with the same model without the interaction. (The conditions
# share their clauses, which this model does not use; that errs on the side of caution.)

# %%
answers = stats.Gated(gates, ["frozen"], ["intact"]).keep(
    tradeoff.query("instrument == 'frozen' and order != 'none'")
    .merge(about)
    .assign(source="measured")
)
answers["right"] = (answers.value * run.instruments.clauses).round()
answers["wrong"] = run.instruments.clauses - answers.right
answers = answers.eval("shuffled = order == 'shuffled'").eval("forms = words == 'forms'")
ANSWERS = "cbind(right, wrong) ~ shuffled {} forms + (1 + shuffled + forms|language) + (1|family)"
additive, full = (try_fit(ANSWERS.format(sign), answers, family="binomial") for sign in "+*")
found = {"measured": full.term("shuffledTRUE:formsTRUE")}
third.add("Frozen: forms save roles from shuffling, in log odds", "positive", found)
if full.rows:
    say("χ²({df}) = {chisq:.1f}, p = {p:.2g}.".format(**pp.compare_fits(additive, full)._asdict()))
full

# %% [markdown]
# Does it hold without positions in place of shuffling, and with a second model? And do the paper's
# own proxies see it? We compute those on equal samples of each treebank, with a small tokenizer.

# %%
checks = run.read("tradeoff_checks")
for claim, rows in {
    "Frozen: forms save roles without positions too": stats.order_costs(tradeoff, "none"),
    "Frozen: forms save roles in a second model too": stats.order_costs(
        checks.query("check == 'second model'")
    ),
}.items():
    rows = rows.query("instrument == 'frozen'").merge(about).assign(source="measured")
    test(claim, "positive", "saved ~ 1", rows)

# %%
slopes = pd.DataFrame(
    {"panel": panel, "proxy": proxy}
    | stats.across_families(f"forms ~ scale({proxy})", f"scale({proxy})", rows)
    for panel, rows in {
        "Roles, frozen": frozen,
        "Roles, parser": roles,
        "LAS, parser": attachment,
    }.items()
    for proxy in ("case", "so_roe", "hde", "roe", "av", "eta", "mattr")
    if len(rows) > 3
)
run.figure(
    "tradeoff_by_proxy",
    plots.intervals(slopes, "proxy", "Change in the cost, per SD", column="panel"),
    "How the points lost by shuffling change with each proxy, with 95% intervals that are not "
    "corrected for the number of tests. A trade-off lies left of zero.",
)
for panel, rows in slopes.groupby("panel", sort=False) if len(slopes) else ():
    least = (rows.high - rows.low).median() / 1.4
    clear = (
        ", ".join(map(plots.name, rows.proxy[stats.holm(slopes.p)[rows.index] < 0.05])) or "none"
    )
    say(
        f"This design detects about {least:.1f} points per SD, four times in five. "
        f"After Holm's correction, it finds: {clear}.",
        f"{panel}.",
    )

# %%
control = tradeoff.query("language == 'fixed-case' and measure == 'role' and order == 'shuffled'")
found = {}
for forms, lemmas in zip(
    *(control[control.words == w].itertuples() for w in ("forms", "lemmas")), strict=True
):
    gap = (forms.value - lemmas.value, forms.low - lemmas.high, forms.high - lemmas.low)
    found["generated languages"] = dict(zip(("estimate", "low", "high"), gap, strict=True))
third.add("Parser: with case by construction, features save roles", "positive", found)

# %% [markdown]
# ## Exercises
#
# They come first here, so that the book can end with its table.
#
# **1.** Use the toy data to see why REML's AIC misleads. Measure a predictor in other units, which
# changes nothing real, and compare the AICs.
#
# <details><summary>Answer</summary>
#
# ```python
# rescaled = toy.assign(multilingual=toy.multilingual * 100)
# formula = "r2 ~ multilingual + (1|model)"
# for reml in (True, False):
#     print(reml, try_fit(formula, rescaled, reml).aic - try_fit(formula, toy, reml).aic)
# ```
#
# Under ML the difference is 0. Under REML it is 2 ln 100 = 9.2, enough to change a conclusion.
# </details>
#
# **2.** How many languages would detect a slope of 5 LAS points per SD, four times in five?
#
# <details><summary>Answer</summary>
#
# ```python
# next(n for n in range(7, 400, 7) if power(0.05, n) >= 0.8)
# ```
#
# About fifteen times as many as the paper has.
# </details>
#
# ## The table of claims
#
# A rule gives each verdict. For most claims, **supported** means that the 95% interval lies on the
# claimed side of zero, **contradicted** that it lies on the other, and **inconclusive** that it
# spans zero. A change in AIC must be below −2 to count as a better fit, and above 0 to count as
# adding nothing. A claim that there is *no* effect can be contradicted, but never supported. And a
# claim **cannot be tested in this profile** if the run lacks the data, or its models failed their
# gates. The `reason` says which; for a null result, it says what size of effect would have shown.
#
# A verdict is about direction: compare the two values for size. It is also only about the data
# named beside it. A verdict on model-labelled stimuli, generated languages or small models is no
# verdict on the papers.

# %%
claims = run.write(
    "claims", pd.concat([first.frame(), second.frame(), third.frame()]).assign(profile=run.name)
)
shown = claims.rename(columns={"paper_value": "paper", "run_value": "this run"})
shown["source"] = shown.source.str.replace(r" \((?!demo).*?(; local start)?\)", r"\1", regex=True)
shown = shown.groupby(["study", "scope"])[
    ["claim", "paper", "this run", "interval", "source", "verdict", "reason"]
]
for study in ("disambiguation", "positions"):
    run.table(
        f"claims_{study}",
        shown.get_group((study, "paper")),
        f"The paper on {study}, beside this run",
        source="sources as named",
    )
    beyond = shown.get_group((study, "beyond the papers")).drop(columns="paper")
    run.table(
        f"claims_{study}_beyond", beyond, f"Beyond the paper on {study}", source="sources as named"
    )

# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 4. Are the three factors causes?
#
# Trott & Rivière close by noting that their evidence is correlational, and propose *intervening* on
# isotropy, tokenization and attention. This notebook does that, so all of it goes beyond the paper.
#
# The logic is the same each time. Take two siblings and the **gap** between their best R². Change
# one factor. If that factor causes the penalty, making the siblings alike in it should close the
# gap. Each change has a **dose**, where 0 is the plain run, or a **control** that does the same
# thing in a place where it should not matter.
#
# **Reads** the models of notebook 02, where both siblings can be loaded. **Writes**
# `interventions`.

# %%
import numpy as np
import pandas as pd
import torch

import polyprobe as pp
from polyprobe.disambiguation.forward import run_model
from polyprobe.disambiguation.measurement import load_encoder
from polyprobe.disambiguation.spans import locate
from polyprobe.disambiguation.tokens import splitter, tokenize
from polyprobe.plots import charts
from polyprobe.plots import disambiguation as plots
from polyprobe.plots.style import name
from polyprobe.pretrained import load_tokenizer
from polyprobe.running.chapter import Chapter, say
from polyprobe.running.penalty_plan import Condition, Entry, siblings
from polyprobe.stats.effects import Effects
from polyprobe.stats.resampling import best_r2

# %% tags=["parameters"]
profile = "demo"  # demo, laptop, paper, or the path of your own .yml file
language = None  # one language's code; None for all that the profile has
out = None  # the run's folder; None for runs/<profile>

# %%
run = Chapter("04", profile, language, out)
run

# %% [markdown]
# ## Isotropy: widen the cone
#
# A narrow cone can be widened after the fact. Over all the target vectors $v$ of a layer, with mean
# $\mu$ and standard deviation $\sigma$ in each dimension, we can:
#
# | intervention | new vector | what it undoes |
# |---|---|---|
# | `center` | $v - \mu$ | a direction that all vectors share |
# | `standardize` | $(v - \mu) / \sigma$ | that, and a few huge dimensions |
# | `remove_components` | $v - \sum_{i \le k} (v \cdot p_i) p_i$ | the $k$ widest axes $p_i$ |
#
# The ratings play no part in any of them. A toy case shows the idea: three words that one large
# shared dimension makes look alike.

# %%
toy = torch.tensor([[50.0, 1, 0], [50.5, 0.9, 0.1], [49.5, -1, 1]])  # two senses alike, one apart
standardized = (toy - toy.mean(0)) / toy.std(0)
pd.DataFrame(
    {
        kind: 1 - torch.cosine_similarity(v[:1], v[1:])
        for kind, v in [("plain", toy), ("standardized", standardized)]
    },
    index=["distance to the like sense", "distance to the other"],
).round(4)

# %% [markdown]
# `pp.measure(model, pairs, intervention="standardize")` does this to real vectors. So does
# `.transformed` on a measurement that we already have, with no second pass through the model.

# %%
MONO = "distilbert/distilbert-base-uncased"
example = pp.read_pairs("demo-en")
plain = pp.measure(MONO, example)
no_dose = plain.transformed(pp.Intervention("standardize", dose=0))
pd.testing.assert_frame_equal(no_dose.distances, plain.distances)
say(
    f"On the model-labelled stimuli, DistilBERT's best R² is {plain.r2.r2.max():.2f} as it is, and "
    f"{plain.transformed('standardize').r2.r2.max():.2f} standardized."
)

# %% [markdown]
# Now for every pair of siblings. We keep each condition's bootstrap draws, so that every difference
# below is paired: the same words with and without the change. The best layer is chosen afresh each
# time.

# %%
pairs_of_siblings = siblings([entry for entry in run.entries() if entry.source == "measured"])
if not run.penalty.settings.interventions:
    pairs_of_siblings = []
for code in run.penalty.languages:
    if not any(mono.language == code for mono, _ in pairs_of_siblings):
        run.skip(f"interventions for {name(code)}", "They are off, or no two siblings were loaded.")


def score(entry: Entry, distances: pd.DataFrame | None = None) -> np.ndarray:
    """The best R² in the data, and then in each bootstrap draw."""
    distances = entry.tables.distances if distances is None else distances
    return best_r2(distances, entry.pairs, run.penalty.settings.resamples)


# %%
effects = Effects()


def note(factor: str, condition: str, pair: tuple, after: list) -> None:
    """Record both siblings' scores under a condition, against their plain scores."""
    effects.add(factor, condition, pair, before=[score(entry) for entry in pair], after=after)


def draw(factor: str, caption: str) -> None:
    rows = effects.table().query("factor == @factor and quantity != 'gap' and model != 'All pairs'")
    rows["panel"] = [f"{r.model}, {r.sibling}\n{name(r.language)}" for r in rows.itertuples()]
    drawing = charts.intervals(rows, "condition", "Change in best R²", "quantity", "panel")
    run.figure(f"intervening_on_{factor}", drawing, caption)


# %%
transforms = {
    "centre": pp.Intervention("center"),
    "standardize halfway": pp.Intervention("standardize", 0.5),
    "standardize": pp.Intervention("standardize"),
} | {f"remove {k} components": pp.Intervention("remove_components", k) for k in (2, 5, 10)}
for pair in pairs_of_siblings:
    for condition, change in transforms.items():
        if change.dose < len(pair[0].tables.tokens) - 1:
            after = [score(entry, entry.tables.transformed(change).distances) for entry in pair]
            note("isotropy", condition, pair, after)
draw(
    "isotropy",
    "What making the vectors more isotropic does to each sibling, with paired 95% intervals. If a "
    "narrow cone caused the penalty, the multilingual model would gain much more.",
)

# %% [markdown]
# ## Tokenization: cut the word up
#
# We cannot give a multilingual model a larger vocabulary, but we can give its sibling the same
# handicap. `split_target` makes the monolingual model spell the target with as many tokens as the
# multilingual one needs, choosing the most even pieces from its own vocabulary.

# %%
tokenizer = load_tokenizer(MONO)
(whole,) = tokenize(tokenizer, [locate("We watched the rusty crane.", "crane", "rusty")])
for count in (1, 2, 3):
    print(*tokenizer.convert_ids_to_tokens(splitter(tokenizer)(whole, "target", count).ids))

# %% [markdown]
# This test errs on one side: the multilingual model was *trained* on its pieces, while the
# monolingual one has never seen this word cut so. Two gentler tests go with it. We score both
# siblings on only the words that **both keep whole**, where cutting the target cannot matter. And
# we change the **pooling**, taking a cut word's first or last token in place of the mean.


# %%
def stored(entry: Entry, condition: Condition) -> np.ndarray | None:
    """The score under a condition that needed its own pass through the model."""
    unit = run.penalty.interventions.get((entry.language, entry.model.name, condition))
    if unit and run.store.is_done(unit):
        return score(entry, pd.read_parquet(run.store.folder(unit) / "distances.parquet"))


splits = {
    "split the target": Condition("split_target", 1),
    "split it twice as far": Condition("split_target", 2),
    "split the cue": Condition("split_cue", 1),
}
for mono, multi in pairs_of_siblings:
    for condition, how in splits.items():
        if (after := stored(mono, how)) is not None:
            note("tokenization", condition, (mono, multi), [after, score(multi)])

# %%
for pair in pairs_of_siblings:
    cut = {word for entry in pair for word in entry.tables.tokens.query("target_tokens > 1").word}
    # The same draws of words as for the full set, with the cut words' pairs left out.
    kept = ~pair[0].pairs.word.isin(cut).to_numpy()
    resamples = run.penalty.settings.resamples
    if kept.sum() >= 3:
        after = [best_r2(entry.tables.distances, entry.pairs, resamples, kept) for entry in pair]
        note("tokenization", "whole words only", pair, after)
    for end in ("first", "last"):
        after = [score(entry, entry.tables.transformed(f"{end}_token").distances) for entry in pair]
        note("tokenization", f"{end} token only", pair, after)
draw(
    "tokenization",
    "What tokenization does to each sibling, with paired 95% intervals. Only the monolingual model "
    "is ever split. If cutting caused the penalty, the multilingual one would gain on whole words.",
)

# %% [markdown]
# ## Attention: hide the cue, or point at it
#
# Attention weights are the **softmax** of raw scores $s$, that is $e^{s_j} / \sum_k e^{s_k}$.
# Adding $\log c$ to the score from target to cue multiplies its odds by $c$, and the weights still
# sum to 1. With $c = 0$ the cue is **blocked**; with $c = 4$ it is **boosted**. Here is one head,
# seen from *crane*:

# %%
encoder, rows = load_encoder(MONO, "cpu"), {}
for kind, dose in [("boost_cue", 0), ("block_cue", 1), ("boost_cue", 3), ("block_other", 1)]:
    with torch.no_grad():
        _, weights = run_model(encoder, [whole], pp.Intervention(kind, dose).nudge(depth=6))
    rows[kind if dose else "plain"] = weights[0][0, 0, whole.target[0]].numpy()
seen = pd.DataFrame(rows, index=tokenizer.convert_ids_to_tokens(whole.ids)).T
assert seen.rusty.block_cue == 0 and np.allclose(seen.sum(axis=1), 1)
seen.round(3)

# %% [markdown]
# The control, `block_other`, does the same to the nearest word that is neither target nor cue. It
# is not a perfect match: in these stimuli the cue is a content word beside the target, and the
# control is often an article. Note too that blocking closes only the direct route: the cue can
# still reach the target through a third token, one layer later.

# %%
nudges = {
    f"block {word}, {half} layers": Condition(f"block_{word}", 1, half)
    for half in ("early", "late", "all")
    for word in ("cue", "other")
} | {f"boost {word}": Condition(f"boost_{word}", 3) for word in ("cue", "other")}
for pair in pairs_of_siblings:
    scores = {
        condition: [stored(entry, how) for entry in pair] for condition, how in nudges.items()
    }
    if all(score is not None for both in scores.values() for score in both):
        for condition, after in scores.items():
            note("attention", condition, pair, after)
        blocked, control = scores["block cue, all layers"], scores["block other, all layers"]
        effects.add("attention", "block cue, minus control", pair, before=control, after=blocked)
draw(
    "attention",
    "What blocking or boosting attention does to each sibling, with paired 95% intervals. Read "
    "each “cue” row against the “other” row under it, which is its control. The last row is that "
    "difference, for all layers.",
)

# %% [markdown]
# ## How much of the gap does each close?

# %%
table = run.write("interventions", effects.table())
gaps = table[(table.quantity == "gap") & (table.condition != "block cue, minus control")]
run.figure(
    "gap_closed",
    plots.gap_closed(gaps),
    "Every intervention's effect on the gap between siblings, as a percentage of the plain gap, "
    "with paired 95% intervals. At −100% a penalty is gone, and right of zero it has grown. A gap "
    "can close because the monolingual model was harmed: check the three figures above.",
)

# %% [markdown]
# ## What we found

# %%
overall = gaps[gaps.model == "All pairs"]
for (code, factor), rows in overall.groupby(["language", "factor"], sort=False):
    clear = rows[(rows.low > 0) | (rows.high < 0)]
    listed = "; ".join(f"{row.condition} ({row.estimate:+.2f})" for row in clear.itertuples())
    say(
        f"**{factor.capitalize()}**, in {name(code)} ({rows.stimuli.iloc[0]}). The mean gap of "
        f"{rows.plain.iloc[0]:.2f} clearly changes in {len(clear)} of {len(rows)} conditions"
        + (f": {listed}." if listed else ".")
    )

# %% [markdown]
# These intervals cover the choice of *words*, for these few models, and are not corrected for the
# number of conditions. An intervention on a trained model also cannot say what training it
# otherwise would have done.
#
# ## Exercises
#
# **1.** Is removing more components always better? Trace DistilBERT's best R² from 0 to 40.
#
# <details><summary>Answer</summary>
#
# ```python
# doses = [pp.Intervention("remove_components", k) for k in (0, 2, 5, 10, 20, 40)]
# {change.dose: round(plain.transformed(change).r2.r2.max(), 2) for change in doses}
# ```
#
# No. With 20 words, the first 20 or so components mostly say *which word* it is. After those, we
# begin to remove the differences between its senses.
# </details>
#
# **2.** Block the cue in the first layer only. Which layer's distances cannot change?
#
# <details><summary>Answer</summary>
#
# ```python
# blocked = pp.measure(MONO, example, pp.Intervention("block_cue", layers=(1, 1)))
# (blocked.distances.distance - plain.distances.distance).abs().groupby(plain.distances.layer).max()
# ```
#
# Layer 0, which comes before any attention. All later ones inherit the change.
# </details>

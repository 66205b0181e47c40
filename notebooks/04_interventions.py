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
import math

import pandas as pd
import torch

import polyprobe as pp
from polyprobe import plots, pretrained
from polyprobe.book import Chapter, say
from polyprobe.disambiguation import forward, spans, tokens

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
#
# Each list of interventions in this notebook is the experiment itself. Change a dose, or add one,
# and run the cell.

# %% tags=["conditions"]
transforms = [
    pp.Intervention("center"),
    *(pp.Intervention("standardize", dose) for dose in (0.5, 1)),
    *(pp.Intervention("remove_components", k) for k in (2, 5, 10)),
]
on_isotropy = run.intervene(run.models, run.stimuli, transforms)
run.figure(
    "intervening_on_isotropy",
    plots.effects(on_isotropy),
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
tokenizer = pretrained.load_tokenizer(MONO)
sentence = spans.locate("We watched the rusty crane.", target="crane", cue="rusty")
(whole,), split = tokens.tokenize(tokenizer, [sentence]), tokens.splitter(tokenizer)
for count in (1, 2, 3):
    print(*tokenizer.convert_ids_to_tokens(split(whole, "target", count).ids))

# %% [markdown]
# This test errs on one side: the multilingual model was *trained* on its pieces, while the
# monolingual one has never seen this word cut so. Two gentler tests go with it. We score both
# siblings on only the words that **both keep whole**, where cutting the target cannot matter. And
# we change the **pooling**, taking a cut word's first or last token in place of the mean.

# %% tags=["conditions"]
splits = [
    *(pp.Intervention("split_target", dose) for dose in (1, 2)),
    *(pp.Intervention(name) for name in ("split_cue", "first_token", "last_token")),
]
on_tokens = run.intervene(run.models, run.stimuli, splits)
on_whole_words = run.keep_whole_words(run.models, run.stimuli)
run.figure(
    "intervening_on_tokenization",
    plots.effects(on_tokens, on_whole_words),
    "What tokenization does to each sibling, with paired 95% intervals. Only the monolingual model "
    "is ever split. If cutting caused the penalty, the multilingual one would gain on whole words.",
)

# %% [markdown]
# ## Attention: hide the cue, or point at it
#
# Attention weights are the **softmax** of raw scores $s$, that is $e^{s_j} / \sum_k e^{s_k}$.
# Adding $\log c$ to the score from target to cue multiplies its odds by $c$, and the weights still
# sum to 1. With $c = 0$ the cue is **blocked**; with $c = 4$ it is **boosted**. Here is the first
# head of the first layer, seen from *crane*:

# %%
encoder = pretrained.load_model(MONO, attn_implementation="eager").requires_grad_(False)
heads = encoder.transformer.layer[0].attention
x = encoder.embeddings(torch.tensor([whole.ids]))[0]
q, k = heads.q_lin(x)[:, :64], heads.k_lin(x)[:, :64]  # a head has 64 dimensions
(target,), (cue,) = whole.target, whole.cue


def attention_with(odds: float) -> torch.Tensor:
    scores = q[target] @ k.T / 64**0.5
    scores[cue] += math.log(odds) if odds else -math.inf
    return scores.softmax(-1)


# %% [markdown]
# The package must do that in any architecture, so it steps in just before each softmax. It has to
# agree with us.

# %%
seen = {"plain": attention_with(1), "blocked": attention_with(0), "boosted": attention_with(4)}
for row, change in [("blocked", ("block_cue", 1)), ("boosted", ("boost_cue", 3))]:
    _, weights = forward.run_model(encoder, [whole], pp.Intervention(*change).nudge(depth=6))
    torch.testing.assert_close(weights[0][0, 0, target], seen[row])
pd.DataFrame(seen, index=tokenizer.convert_ids_to_tokens(whole.ids)).T.round(3)

# %% [markdown]
# The control, `block_other`, does the same to the nearest word that is neither target nor cue. It
# is not a perfect match: in these stimuli the cue is a content word beside the target, and the
# control is often an article. Note too that blocking closes only the direct route: the cue can
# still reach the target through a third token, one layer later.

# %% tags=["conditions"]
nudges = [
    pp.Intervention(f"{action}_{word}", dose, layers)
    for action, dose, layers in [("block", 1, half) for half in ("early", "late", None)]
    + [("boost", 3, None)]
    for word in ("cue", "other")
]
on_attention = run.intervene(run.models, run.stimuli, nudges)
net = run.intervene(run.models, run.stimuli, "block_cue", control="block_other")
run.figure(
    "intervening_on_attention",
    plots.effects(on_attention, net),
    "What blocking or boosting attention does to each sibling, with paired 95% intervals. Read "
    "each “cue” row against the “other” row under it, which is its control. The last row is that "
    "difference, for all layers.",
)

# %% [markdown]
# ## How much of the gap does each close?

# %%
effects = pd.concat([on_isotropy, on_tokens, on_whole_words, on_attention])
run.write("interventions", pd.concat([effects, net]))
gaps = effects[effects.quantity == "gap"]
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
        f"In {plots.name(code)} ({rows.stimuli.iloc[0]}), the mean gap of "
        f"{rows.plain.iloc[0]:.2f} clearly changes in {len(clear)} of {len(rows)} conditions"
        + (f": {listed}." if listed else "."),
        f"{factor.capitalize()}.",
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

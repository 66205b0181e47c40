# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 2. Does embedding distance track human relatedness?
#
# A model that understands *bank* should put *muddy bank* close to *grassy bank*, and far from
# *savings bank*. Trott & Rivière test this against people's ratings, and report that multilingual
# models do it less well: the **multilingual penalty**. Here we rebuild that measure, draw their
# Figure 1, and ask how sure we can be.
#
# **Reads** the stimuli and models of notebook 01. **Writes** `distances`, `r2`, `best_r2` and
# `siblings`.

# %%
import numpy as np
import pandas as pd
import torch

import polyprobe as pp
from polyprobe import plots, pretrained, stats
from polyprobe.book import Chapter, say

# %% tags=["parameters"]
profile = "demo"  # demo, laptop, paper, or the path of your own .yml file
language = None  # one language's code; None for all that the profile has
out = None  # the run's folder; None for runs/<profile>

# %%
run = Chapter("02", profile, language, out)
run

# %% [markdown]
# ## One pair, step by step
#
# An encoder first looks up a vector for each token, its **embedding**. We call that layer 0. Each
# later **layer** revises every vector in the light of the others, so *bank* starts out nearly the
# same in any sentence and drifts toward its sense.
#
# We work with a small English model, DistilBERT, and our model-labelled demo stimuli. The target
# may be cut into several tokens, so we find them by their place in the sentence and take their
# mean.

# %%
MODEL = "distilbert/distilbert-base-uncased"
model, tokenizer = pretrained.load_model(MODEL), pretrained.load_tokenizer(MODEL)


@torch.no_grad()
def target_vectors(sentence: str, word: str) -> torch.Tensor:
    """The word's vector in each layer."""
    start = sentence.index(word)
    inputs = tokenizer(sentence, return_tensors="pt", return_offsets_mapping=True)
    first, last = inputs.pop("offset_mapping")[0].T
    in_target = (first < start + len(word)) & (last > start)
    layers = model(**inputs, output_hidden_states=True).hidden_states
    return torch.stack([layer[0, in_target].mean(0) for layer in layers])


# %% [markdown]
# Two vectors are compared by their **cosine distance**, which is 0 when they point the same way and
# 1 when they are at right angles:
#
# $$d(u, v) = 1 - \frac{u \cdot v}{\lVert u \rVert \, \lVert v \rVert}$$


# %%
def distance(one: str, other: str, word: str) -> np.ndarray:
    u, v = target_vectors(one, word), target_vectors(other, word)
    return (1 - (u * v).sum(1) / (u.norm(dim=1) * v.norm(dim=1))).numpy()


muddy, grassy, savings = (f"They reached the {cue} bank." for cue in ("muddy", "grassy", "savings"))
by_hand = pd.DataFrame(
    {
        "muddy, grassy": distance(muddy, grassy, "bank"),
        "muddy, savings": distance(muddy, savings, "bank"),
    }
)
by_hand.rename_axis("layer").round(3).abs()

# %% [markdown]
# At layer 0 both distances are zero: it is the same token in the same place. From then on, the two
# river banks stay closer than the river bank and the financial one.
#
# `pp.measure` does this for every pair, running each distinct sentence only once. It must agree
# with us.

# %%
example = pp.read_pairs("demo-en")
measured = pp.measure(MODEL, example)
pair = np.flatnonzero((example.sentence1 == muddy) & (example.sentence2 == savings))[0]
packaged = measured.distances.query("pair == @pair").distance
np.testing.assert_allclose(packaged, by_hand["muddy, savings"], atol=1e-5)
measured

# %% [markdown]
# A layer's score is **R²**: the squared correlation, over pairs, of its distances with the ratings.
# That is the share of the ratings' variance that a straight line through the distances explains.

# %%
last = measured.distances.query("layer == layer.max()").distance
r2_by_hand = np.corrcoef(last, example.relatedness)[0, 1] ** 2
np.testing.assert_allclose(measured.r2.r2.iloc[-1], r2_by_hand)
say(f"On the model-labelled stimuli, DistilBERT's last layer has R² = {r2_by_hand:.2f}.")

# %% [markdown]
# ## Every model
#
# Now the profile's models and stimuli. There can be two **sources** of numbers: models *measured
# here*, and the *authors' measurements*, which they published for all 24 models. Both go through
# the same code from here on, and they are never pooled.
#
# The paper gives each R² as a bare number. We add two things.
#
# - A 95% interval from the **bootstrap**: draw a new data set from ours at random, with
#   replacement, compute R² again, and repeat. We draw whole *words*, because the pairs of one word
#   share sentences and are not independent.
# - **Spearman's ρ**, the correlation of ranks, which does not assume a straight line. It should be
#   negative: more distant, less related.
#
# To see another model, add its name on the Hugging Face hub, or its folder, to `models`.

# %%
models = [*run.models]  # try [*run.models, "albert/albert-base-v2"]
run.write("distances", run.measure(models, run.stimuli, table="distances"))
r2 = run.write("r2", run.measure(models, run.stimuli))
run.figure(
    "r2_by_depth",
    plots.by_depth(r2, "r2", first=0),
    "R² from the embeddings (depth 0) to the last layer (depth 1): the mean over models, with its "
    "standard error. A penalty shows as the multilingual line running below the monolingual one.",
)

# %% [markdown]
# ## The best layer
#
# Figure 1 shows each model at its best layer. But a layer that is *chosen* on the pairs it is
# *scored* on looks a little better than it is. So we also **cross-validate**: leave one word out,
# choose the layer and fit its line on the other words, and predict the ratings of the word left
# out.


# %%
def best_layer(measured: object, pairs: pd.DataFrame) -> pd.DataFrame:
    layers = stats.score_layers(measured.distances, pairs, run.resamples)
    interval = stats.with_interval(stats.best_r2(measured.distances, pairs, run.resamples))
    unseen = stats.cross_validated_r2(measured.distances, pairs)
    return layers.nlargest(1, "r2").assign(**interval, cross_validated=unseen)


best = run.write("best_r2", run.measure(models, run.stimuli, table=best_layer))
human = run.ratings().groupby("language").agreement.first().dropna() ** 2
run.figure(
    "d_fig1_best_r2",
    plots.best_r2_by_size(best, human),
    "Trott & Rivière's Figure 1: each model's best R² against its size, with 95% intervals. "
    "Compare the colours at equal size. Where people gave the ratings, the dashed line is how well "
    "one rater predicts the others.",
)

# %%
shown = best.assign(parameters=(10 ** (best["size"] - 6)).map("{:.0f}M".format))
run.table(
    "best_layers",
    shown[["source", "stimuli", "model", "parameters", *best.loc[:, "layer":]]],
    "Each model's best layer: R² with its interval, Spearman's ρ, and R² for unseen words",
)

# %% [markdown]
# ## Sibling against sibling
#
# Models differ in more than their languages. A closer test sets a monolingual model against its
# multilingual sibling *on the same pairs*. Both get the same bootstrap draws, so luck in the choice
# of words cancels, and the interval of the **gap** (monolingual R² minus multilingual R²) is
# tighter than the two intervals above suggest. Siblings are still no twins: they were trained on
# different text, and DistilBERT ignores capitals while its sibling keeps them.

# %%
gaps = run.write("siblings", run.compare_siblings(models, run.stimuli))
run.figure(
    "sibling_gaps",
    plots.intervals(gaps, "{model} − {sibling} ({language})", "Gap in best R²", hue="source"),
    "The gap between siblings, with paired 95% intervals. An interval wholly to the right of zero "
    "is a multilingual penalty.",
)

# %% [markdown]
# ## What we found

# %%
for source, part in best.groupby("source", sort=False):
    means = ", ".join(f"{r:.2f} for {kind}" for kind, r in part.groupby("kind").r2.mean().items())
    own = gaps[gaps.source == source]
    say(
        f"On {' and '.join(part.stimuli.unique())}, the best R² "
        f"averages {means} models. In {(own.low > 0).sum()} of {len(own)} pairs of siblings the "
        f"monolingual one is clearly ahead, and in {(own.high < 0).sum()} clearly behind. For "
        f"unseen words, R² is {(part.r2 - part.cross_validated).mean():.3f} lower on average.",
        f"{plots.name(source).capitalize()}.",
    )

# %%
twins = r2.pivot(index=["language", "model", "layer"], columns="source", values="r2").dropna()
if twins.shape[1] == 2 and len(twins):
    largest = (twins.measured - twins.published).abs().max()
    say(f"In the {len(twins)} layers that both sources have, R² differs by at most {largest:.0e}.")

# %% [markdown]
# Notebook 09 estimates the penalty with size and depth held constant. First, notebook 03 looks for
# its causes.
#
# ## Exercises
#
# **1.** Write three sentences of your own with *light* in two senses. Do the distances agree with
# you?
#
# <details><summary>Answer</summary>
#
# ```python
# dim, bright = "She wanted a dim light.", "She wanted a bright light."
# weight = "The suitcase was very light."
# distance(dim, bright, "light")[-1], distance(dim, weight, "light")[-1]
# ```
#
# The second is much larger. But those two sentences also differ in every other word, and in the
# target's place. That is why the stimuli change only the cue.
# </details>
#
# **2.** How much of R² is just telling *same* from *different*? Score DistilBERT on the pairs with
# different senses alone.
#
# <details><summary>Answer</summary>
#
# ```python
# pp.measure(MODEL, example[~example.same]).r2.r2.max(), measured.r2.r2.max()
# ```
#
# R² falls. What remains is the model's grasp of *degrees* of relatedness.
# </details>

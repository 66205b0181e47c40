# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 2. Do a model's distances track people's ratings?
#
# A model that understands *bank* should put *muddy bank* close to *grassy bank*, and far from
# *savings bank*. Trott & Rivière test this against people's ratings, and report that multilingual
# models do it less well: the **multilingual penalty**. Here we rebuild that measure, draw their
# Figure 1, and ask how sure we can be. Then we try it on a model that reads from left to right.
#
# **You will learn** to take a word's vector from a model, to score it against ratings, and to give
# that score an interval. **Time:** about 60 minutes.
#
# **Reads** the stimuli and models of notebook 01. **Writes** `distances`, `r2`, `auc`, `best_r2`,
# `siblings` and `r2_by_cue`.

# %%
import re

import numpy as np
import pandas as pd
import scipy.stats
import torch

import polyprobe as pp
from polyprobe import plots, pretrained, stats
from polyprobe.book import Chapter, lacking, say
from polyprobe.experiments.measuring import once

# %% tags=["parameters"]
profile = "demo"  # demo, findings, laptop, paper, or the path of your own .yml file
language = None  # one language's code; None for all that the profile has
out = None  # the run's folder; None for runs/<profile>

# %%
run = Chapter("02", profile, language, out)
run

# %% [markdown]
# ## Layer by layer, context pulls two senses apart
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
model = pretrained.load_model(MODEL)
tokenizer = pretrained.load_tokenizer(MODEL)


@torch.no_grad()
def target_vectors(sentence: str, word: str, network: object, cutter: object) -> torch.Tensor:
    """In each layer, the vector of the word's last use. “Light” is not found in “slightly”."""
    uses = list(re.finditer(rf"\b{re.escape(word)}\b", sentence, re.IGNORECASE))
    if not uses:
        raise pp.InputError(f"“{word}” is no whole word of “{sentence}”. Type it as it is there.")
    inputs = cutter(sentence, return_tensors="pt", return_offsets_mapping=True)
    first, last = inputs.pop("offset_mapping")[0].T
    in_target = (first < uses[-1].end()) & (last > uses[-1].start())
    layers = network(**inputs, output_hidden_states=True).hidden_states
    return torch.stack([layer[0, in_target].mean(0) for layer in layers])


# %% [markdown]
# Two vectors are compared by their **cosine distance**, which is 0 when they point the same way and
# 1 when they are at right angles:
#
# $$d(u, v) = 1 - \frac{u \cdot v}{\lVert u \rVert \, \lVert v \rVert}$$


# %%
def distance(one: str, other: str, word: str, reader: tuple = (model, tokenizer)) -> np.ndarray:
    u = target_vectors(one, word, *reader)
    v = target_vectors(other, word, *reader)
    return (1 - (u * v).sum(1) / (u.norm(dim=1) * v.norm(dim=1))).numpy()


WORD = "bank"  # or a word of your own, such as "light", with three cues
cues = ["muddy", "grassy", "savings"]  # try ["sandy", "steep", "central"]
first, like, unlike = (f"They reached the {cue} {WORD}." for cue in cues)
by_hand = pd.DataFrame(
    {
        f"{cues[0]}, {cues[1]}": distance(first, like, WORD),
        f"{cues[0]}, {cues[2]}": distance(first, unlike, WORD),
    }
)
by_hand.rename_axis("layer").round(3).abs()

# %% [markdown]
# At layer 0 both distances are zero: it is the same token in the same place. From then on, the two
# river banks stay closer than the river bank and the financial one.
#
# `pp.measure` does this for every pair, running each distinct sentence only once. It must agree
# with us on our pair. Then we give it all the demo stimuli. Its table scores each layer, as the
# rest of this section explains.

# %%
one_pair = pd.DataFrame({"word": [WORD], "sentence1": first, "sentence2": unlike, "relatedness": 0})
packaged = pp.measure(MODEL, one_pair, device=run.device).distances.distance
np.testing.assert_allclose(packaged, by_hand.iloc[:, 1], atol=1e-5)

example = pp.read_pairs("demo-en")
measured = pp.measure(MODEL, example, device=run.device)
measured.r2.round(2)

# %% [markdown]
# A layer's score is **R²**: the squared correlation, over pairs, of its distances with the ratings.
# That is the share of the ratings' variance that a straight line through the distances explains.

# %%
last = measured.distances.query("layer == layer.max()").distance
r2_by_hand = np.corrcoef(last, example.relatedness)[0, 1] ** 2
np.testing.assert_allclose(measured.r2.r2.iloc[-1], r2_by_hand)
say(f"On the model-labelled stimuli, this model's last layer has R² = {r2_by_hand:.2f}.")

# %% [markdown]
# ### How sure is that? The jackknife
#
# Other words would have given another R². To see by how much, the **jackknife** leaves out each
# word in turn, with all its pairs, and computes the value again. The more those $n$ values vary,
# the less the whole can be trusted: its standard error is $\sqrt{(n - 1) \cdot \text{their
# variance}}$. We leave out words and not pairs, because a word's pairs share their sentences.
#
# A correlation cannot pass 1, so its errors are lopsided. We work on **Fisher's z**, which is
# $\operatorname{arctanh}|r|$, and turn the interval's ends back into R².


# %%
def fishers_z(kept: np.ndarray) -> float:
    return np.arctanh(abs(np.corrcoef(last[kept], example.relatedness[kept])[0, 1]))


word = example.word.to_numpy()
without = np.array([fishers_z(word != left_out) for left_out in set(word)])
n = len(without)
margin = scipy.stats.t.ppf(0.975, n - 1) * np.sqrt((n - 1) * without.var())
low, high = np.tanh(fishers_z(word == word) + np.array([-margin, margin])).clip(min=0) ** 2
np.testing.assert_allclose(measured.r2[["low", "high"]].iloc[-1], [low, high], atol=1e-6)
say(f"From these {n} words, the 95% interval of that R² runs from {low:.2f} to {high:.2f}.")

# %% [markdown]
# ## How well does each model do?
#
# Now the profile's models and stimuli. There can be two **sources** of numbers: models *measured
# here*, and the *authors' measurements*, which they published for all 24 models. Both go through
# the same code from here on, and a model that both have measured counts once.
#
# The paper gives each R² as a bare number. We add two things.
#
# - Its 95% interval, from the jackknife over words.
# - **Spearman's ρ**, the correlation of ranks, which does not assume a straight line. It should be
#   negative: more distant, less related.
#
# To see another model here, add its name on the Hugging Face hub, or its folder, to `models`. To
# make it count in every notebook, save this as `mine.yml`, and set `profile = "mine.yml"`:
#
# ```yaml
# extends: demo
# disambiguation:
#   add_models:
#     - {name: albert/albert-base-v2, language: en}
# ```
#
# Notebook 09 compares monolingual with multilingual models, so say which yours is: give its one
# `language`, or write `multilingual: true`.

# %%
if any(own.file.startswith("demo-") for own in run.stimuli.values()):
    say(
        "Twenty words that a language model wrote and rated can show the method. They neither "
        "support nor contradict the paper.",
        "This run uses the demo's stimuli.",
    )

# %%
models = [*run.models]  # try [*run.models, "albert/albert-base-v2"]
distances = run.measure(models, run.stimuli, table="distances")
run.write("distances", distances.filter(regex="source|stimuli|language|model|pair|layer$|distance"))
r2 = run.write("r2", run.measure(models, run.stimuli))
run.figure(
    "r2_by_depth",
    plots.by_depth(r2, "r2", first=0),
    "How well each layer's cosine distances fit the ratings of relatedness (R²), from the "
    "embeddings (depth 0) to the last layer (depth 1). Lines are means over models, and bands "
    "are standard errors.",
    advice="A penalty shows as the multilingual line running below the monolingual one.",
)

# %% [markdown]
# Some data sets have no scale, and only say whether two uses have the same sense. Those also get an
# **AUC**: the chance that a pair with one sense is closer than a pair with two. Guessing gives 0.5.

# %%
areas = run.measure(models, run.stimuli, table=lambda m, pairs: stats.auc(m.distances, pairs))
if len(areas := run.write("auc", areas)):
    highest = areas.sort_values("auc", ascending=False).drop_duplicates(["language", "model"])
    run.table("best_auc", highest[["language", "model", "layer", "auc"]], "Each model's best AUC")

# %% [markdown]
# ## How good is its best layer?
#
# Figure 1 shows each model at its best layer. But a layer that is *chosen* on the pairs it is
# *scored* on looks a little better than it is. So we also **cross-validate**: leave one word out,
# choose the layer and fit its line on the other words, and predict the ratings of the word left
# out.


# %%
def best_layer(measured: object, pairs: pd.DataFrame) -> pd.DataFrame:
    layers = stats.score_layers(measured.distances, pairs)
    interval = stats.r2_interval(stats.best_r2(measured.distances, pairs))
    unseen = stats.cross_validated_r2(measured.distances, pairs)
    return layers.nlargest(1, "r2").assign(**interval, cross_validated=unseen)


best = run.write("best_r2", run.measure(models, run.stimuli, table=best_layer))
human = run.ratings().groupby("language").agreement.first().dropna().clip(lower=0) ** 2
run.figure(
    "d_fig1_best_r2",
    plots.best_r2_by_size(best, human),
    "After Trott & Rivière (2026), Figure 1. Each mark is a model: the R² between its best "
    "layer's cosine distances and the ratings of relatedness, against its size. Bars are 95% "
    "intervals from a jackknife over words. Where the raters' agreement is known, the dashed "
    "line is the R² of one rater for the others.",
    advice="Compare the colours at equal size.",
    lacks=lacking(best, "kind"),
)

# %%
shown = best.assign(parameters=(10 ** (best["size"] - 6)).map("{:.0f}M".format))
run.table(
    "best_layers",
    shown[["source", "stimuli", "language", "model", "parameters", *best.loc[:, "layer":]]],
    "Each model's best layer, of its number of layers: R² with its interval, "
    "Spearman's ρ, and R² for unseen words",
)

# %% [markdown]
# ## Does a model beat its multilingual sibling?
#
# Models differ in more than their languages. A closer test sets a monolingual model against its
# multilingual sibling *on the same pairs*. Both lose the same word each time, so luck in the choice
# of words cancels, and the interval of the **gap** (monolingual R² minus multilingual R²) is
# often tighter than the two above suggest. Siblings still differ: they were trained on
# different text, and DistilBERT ignores capitals while its sibling keeps them. The profile says
# which models are paired: to save time, the demo pairs only the DistilBERTs.

# %%
gaps = run.write("siblings", run.compare_siblings(models, run.stimuli))
shown = once(gaps)
scored = best.set_index(["source", "language", "model"]).r2
shown["pair"] = [
    ", ".join(f"{m} ({scored[row.source, row.language, m]:.2f})" for m in (row.model, row.sibling))
    for row in shown.itertuples()
]
run.figure(
    "sibling_gaps",
    plots.intervals(shown, "pair", "Lead of the monolingual model in R²", "language", dodge=False),
    "The lead of each monolingual model over its multilingual sibling in fitting the ratings of "
    "relatedness. Each model's best R² stands beside its name. Dots are the differences, and "
    "bars are paired 95% intervals over words.",
    advice="An interval wholly right of zero is a multilingual penalty.",
)

# %% [markdown]
# ## A decoder cannot see a cue that follows its target
#
# Most of today's models are **decoders**, also called *causal*: they read from left to right, so a
# token's vector depends only on what came before it. Take GPT-2, and put the cue last. The
# **readout** is how we get at the target's vector. So far we have read it *in place*. We can also
# *repeat* the sentence, after the token that starts a text, and read the target the second time.

# %%
DECODER = "openai-community/gpt2"
decoder = (pretrained.load_model(DECODER), pretrained.load_tokenizer(DECODER))
late = [f"The {WORD} was {cue}." for cue in (cues[0], cues[2])]
twice = [f"<|endoftext|>{sentence} {sentence}" for sentence in late]
readouts = pd.DataFrame(
    {"in place": distance(*late, WORD, decoder), "repeated": distance(*twice, WORD, decoder)}
)
readouts.rename_axis("layer").round(3).abs().loc[::3]

# %% [markdown]
# In place, the distance is zero in every layer: up to the target, the two sentences are the same.
# Repeated, the model has met the cue, so that is how `pp.measure` reads a decoder. The paper has no
# decoders, and this remedy is ours.

# %%
one_pair = pd.DataFrame({"word": [WORD], "sentence1": late[0], "sentence2": late[1]})
repeated = pp.measure(DECODER, one_pair.assign(relatedness=0), device=run.device)
np.testing.assert_allclose(repeated.distances.distance, readouts["repeated"], atol=1e-5)

# %% [markdown]
# So a decoder's R² should be split by the side that the cue is on. The profile's `decoders` are
# measured with both readouts, for this comparison only: they take no part in testing the paper.

# %%
sides = run.write("r2_by_cue", run.compare_readouts(models, run.decoders, run.stimuli))
decoders = sides[sides.kind == "decoder"]
if len(decoders):
    compared = sides[sides.language.isin(decoders.language) & (sides.cue != "all")]
    compared = compared.assign(estimate=compared.r2, cue="cue " + compared.cue + " the target")
    run.figure(
        "r2_by_cue",
        plots.intervals(compared, "model", "R² of the best layer", "cue", "language"),
        "Each model's best R², on the pairs whose cue comes before the target and on those where "
        "it comes after. Bars are 95% intervals over words.",
        advice="The two sides hold different words, so set a decoder's drop against that of the "
        "encoders, which see both sides.",
    )
else:
    say("This run has no decoder to compare. The profile findings measures GPT-2 on RAW-C.")

# %% [markdown]
# ## What the book's run found
#
# *This section is about the committed run of the profile `findings`. If you have run the notebook
# with another profile, your outputs above will differ.*
#
# Does a monolingual model track people's ratings better than its multilingual sibling? Nearly
# always. Of the 8 pairs of siblings, 7 show a clear gap. English BERT's best layer has an R² of
# 0.38, and that of multilingual BERT has 0.18. The one unclear pair is the smallest in Spanish.
#
# We can be sure that this is the paper's measure, since the models that we ran give the authors'
# values. But these intervals are over words, so they speak only of these very models. Notebook 09
# asks about multilingual models in general.
#
# ## Exercises
#
# The answers are for the demo, which is the default `profile`.
#
# **1.** Write three sentences of your own with *light* in two senses. Do the distances agree with
# you?
#
# <details><summary>Answer</summary>
#
# ```python
# dim, bright = "She wanted a dim light.", "She wanted a bright light."
# weight = "The suitcase was very light."
# near, far = distance(dim, bright, "light")[-1], distance(dim, weight, "light")[-1]
# print(f"{near:.2f} and {far:.2f}")
# assert far > 2 * near
# ```
#
# The second is over twice the first. But those two sentences also differ in every other word, and
# in the target's place. That is why the stimuli change only the cue.
# </details>
#
# **2.** How much of R² is just telling *same* from *different*? Score DistilBERT on the pairs with
# different senses alone. `measured.items` has a row for each pair and `layer`, with its `distance`,
# its `relatedness`, and whether the sense is the `same`.
#
# <details><summary>Answer</summary>
#
# ```python
# items = measured.items.query("layer > 0 and not same")
# r = items.groupby("layer").apply(lambda rows: rows.distance.corr(rows.relatedness))
# print(f"{(r**2).max():.2f}, against {measured.r2.r2.max():.2f} on all pairs")
# assert (r**2).max() < measured.r2.r2.max()
# ```
#
# R² falls. What remains is the model's grasp of *degrees* of relatedness.
# </details>
#
# **3.** Does GPT-2 need the repetition when the cue comes first?
#
# <details><summary>Answer</summary>
#
# ```python
# early = distance("The muddy bank was near.", "The savings bank was near.", "bank", decoder)
# print(early.round(3))
# assert early[0] < 1e-5 and early[1:].min() > 1e-3
# ```
#
# No. The distance is zero in the embeddings, and above zero in every later layer, because the model
# has read the cue by the time it meets *bank*.
# </details>

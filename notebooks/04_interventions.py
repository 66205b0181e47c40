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
# Would the multilingual penalty go away if we took its supposed causes away? Trott & Rivière close
# by noting that their evidence is correlational, and propose *intervening* on isotropy,
# tokenization and attention. This notebook does that, so all of it goes beyond the paper.
#
# The logic is the same each time. Take two **siblings**, a monolingual and a multilingual model of
# one design, and the **gap** between their best R². Change one factor. If that factor causes the
# penalty, making the siblings alike in it should close the gap. Each change has a **dose**, where 0
# is the plain run.
#
# But any damage to the better model closes the gap, and explains nothing. So each change has a
# **control**, which does as much in a place where it should not matter, and we always look at what
# happens to *each* sibling.
#
# A finished model can be changed only so far. So the last part trains small models, and makes them
# multilingual one step at a time.
#
# **You will learn** to design an intervention with its control, and to tell a remedy from mere
# damage. **Time:** about 90 minutes.
#
# **Reads** the models of notebook 02, where both siblings can be loaded, and the text of the second
# study's languages. **Writes** `interventions`, `whole_words` and `sharing`.

# %%
import math
from functools import partial

import numpy as np
import pandas as pd
import torch

import polyprobe as pp
from polyprobe import plots, pretrained, stats
from polyprobe.book import Chapter, say
from polyprobe.disambiguation import forward, spans, tokens
from polyprobe.experiments import interventions, sharing

# %% tags=["parameters"]
profile = "demo"  # demo, findings, laptop, paper, or the path of your own .yml file
language = None  # one language's code; None for all that the profile has
out = None  # the run's folder; None for runs/<profile>

# %%
run = Chapter("04", profile, language, out)
run

# %% [markdown]
# ## Isotropy: widen the cone
#
# Notebook 03 asked whether a model's vectors crowd into a narrow cone, where all of them look
# alike. Such a cone can be widened after the fact. Over all the target vectors $v$ of a layer, with
# mean $\mu$ and standard deviation $\sigma$ in each dimension, we can:
#
# | intervention | new vector | what it undoes | its control |
# |---|---|---|---|
# | `center` | $v - \mu$ | a direction that all vectors share | $\mu$, its dimensions shuffled |
# | `standardize` | $(v - \mu) / \sigma$ | that, and huge dimensions | both, shuffled alike |
# | `remove_components` | $v - \sum_{i \le k} (v \cdot p_i) p_i$ | the widest axes | random axes |
#
# Here $p_1$ to $p_k$ are the $k$ **principal components**: the axes along which the vectors vary
# most. The random axes are as many as it takes to hold the same variance.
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
).round(5)

# %% [markdown]
# `pp.measure(model, pairs, intervention="standardize")` does this to real vectors. So does
# `.transformed` on a measurement that we already have, with no second pass through the model.

# %%
MONO = "distilbert/distilbert-base-uncased"
example = pp.read_pairs("demo-en")
plain = pp.measure(MONO, example, device=run.device)
no_dose = plain.transformed(pp.Intervention("standardize", dose=0))
pd.testing.assert_frame_equal(no_dose.distances, plain.distances)
say(
    f"On the model-labelled stimuli, DistilBERT's best R² is {plain.r2.r2.max():.2f} as it is, and "
    f"{plain.transformed('standardize').r2.r2.max():.2f} standardized."
)

# %% [markdown]
# Now for every pair of siblings. Every difference below is paired: its interval leaves out the same
# word with and without the change. The best layer is chosen afresh each time.
#
# Each list of interventions in this notebook is the experiment itself. Change a dose, or add one,
# and run the cell. Each intervention's control is run with it. We call a change **clear** if its
# interval leaves out zero, and a **remedy** if it clearly narrows the gap and clearly helps the
# multilingual models.


# %%
def intervene(changes: list[pp.Intervention]) -> pd.DataFrame:
    both = [one for change in changes for one in (change, change.control) if one]
    return run.intervene(run.models, run.stimuli, both)


# %%
transforms = [
    pp.Intervention("center"),
    *(pp.Intervention("standardize", dose) for dose in (0.5, 1)),
    *(pp.Intervention("remove_components", k) for k in (2, 5, 10)),
]
on_isotropy = intervene(transforms)
run.figure(
    "intervening_on_isotropy",
    plots.effects(on_isotropy),
    "What making the vectors more isotropic does to each sibling. Marks are changes in the best "
    "R², and bars are paired 95% intervals over words.",
    advice="If a narrow cone caused the penalty, the multilingual model would gain much more.",
)

# %% [markdown]
# ## Tokenization: cut the word up
#
# We cannot give a multilingual model a larger vocabulary, but we can give its sibling the same
# handicap. `split_target` makes the monolingual model spell the target with as many tokens as the
# multilingual one needs, choosing the most even pieces from its own vocabulary.

# %%
tokenizer = pretrained.load_tokenizer(MONO)
CUE = "rusty"  # try "feathered"
TARGET = "crane"
sentence = spans.locate(f"We watched the {CUE} {TARGET}.", target=TARGET, cue=CUE)
(whole,) = tokens.tokenize(tokenizer, [sentence])
split = tokens.splitter(tokenizer)
for count in (1, 2, 3):
    print(*tokenizer.convert_ids_to_tokens(split(whole, "target", count).ids))

# %% [markdown]
# This test errs on one side: the multilingual model was *trained* on its pieces, while the
# monolingual one has never seen this word cut so. So a split can show that cutting *could* cause a
# gap, but it can never be a remedy. The control adds as many strange pieces to the longest other
# word. At dose 2, the target is split twice as far: it gets twice as many extra pieces. `split_cue`
# does the same to the cue. We also change the **pooling**, taking a cut word's first or last token
# in place of the mean; those two are each other's control.

# %%
poolings = [pp.Intervention("first_token"), pp.Intervention("last_token")]
splits = [*interventions.SPLITS, *poolings]  # try [pp.Intervention("split_target", dose=3)]
on_tokens = intervene(splits)
run.figure(
    "intervening_on_tokenization",
    plots.effects(on_tokens),
    "What splitting words and other ways of pooling their tokens do to each sibling. Only the "
    "monolingual model is ever split. Marks are changes in the best R², and bars are paired 95% "
    "intervals over words.",
    advice="Read each split against the control under it.",
)

# %% [markdown]
# ### Words that both keep whole
#
# A gentler test harms neither model: score both on only the words that **both keep whole**. If
# cutting causes the penalty, the gap should shrink there. We ask it of the target, and then of the
# target and the cue together, which leaves far fewer pairs. This needs no model to be run, so where
# a profile has the authors' measurements we can ask it in both their languages.

# %%
whole_words = run.write("whole_words", run.keep_whole_words(run.models, run.stimuli, True))
narrowed = whole_words.query("quantity == 'gap'").eval("pooled = model == 'All pairs'")
narrowed = narrowed.sort_values(["language", "pooled"]).drop(columns="pooled")
run.figure(
    "gap_on_whole_words",
    plots.intervals(narrowed, "{language}: {model}", "Change in the gap", "source", "condition"),
    "How the gap in best R² between siblings changes when only the words that both keep whole "
    "are scored. Marks are the changes, and bars are paired 95% intervals over words.",
    advice="Left of zero, cutting accounts for some of the penalty.",
    source="measured",
)

# %% [markdown]
# Where both sources have a model they agree, so their means differ only if they have different
# models. The words that stay whole are the commoner ones, and need not be as hard as the rest. So
# this test is a comparison of words, and no experiment.
#
# ## Attention: hide the cue, or point at it
#
# Attention weights are the **softmax** of raw scores $s$, that is $e^{s_j} / \sum_k e^{s_k}$.
# Adding $\log c$ to the score from target to cue multiplies its odds by $c$, and the weights still
# sum to 1. With $c = 0$ the cue is **blocked**; with $c = 4$ it is **boosted**. Here is the first
# head of the first layer, seen from the target:

# %%
encoder = pretrained.load_model(MONO, attn_implementation="eager").requires_grad_(False)
heads = encoder.transformer.layer[0].attention
x = encoder.embeddings(torch.tensor([whole.ids]))[0]
q = heads.q_lin(x)[:, :64]  # a head has 64 dimensions
k = heads.k_lin(x)[:, :64]
target = whole.target[0]
cue = list(whole.cue)  # it may have several tokens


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
# still reach the target through a third token, one layer later. We block it in the early half of
# the layers, in the late half and in all, and boost it fourfold in all.

# %%
nudges = [*interventions.NUDGES]  # try [pp.Intervention("block_cue", layers=(1, 2))]
on_attention = intervene(nudges)
run.figure(
    "intervening_on_attention",
    plots.effects(on_attention),
    "What blocking or boosting the attention to a word does to each sibling. Marks are changes "
    "in the best R², and bars are paired 95% intervals over words.",
    advice="Read each “cue” row against the “other” row under it, which is its control.",
)

# %% [markdown]
# ### Silence the head that attends most
#
# The paper's measure is the one head that attends most to the cue. Does that head matter? We
# **silence** it, by setting its output to zero, in the first model that has a sibling. The control
# is to silence another head of the same layer, for which we take the first three in turn.

# %%
siblings = [model for model in run.models if model.label in set(on_attention.model)]
for model in [model for model in siblings if model.language in run.stimuli][:1]:
    pairs = run.pairs(run.stimuli[model.language])
    weights = run.weights(model.name).name
    measure = partial(pp.measure, weights, pairs, device=run.device)
    whole_model = measure()
    by_head = whole_model.attention.groupby(["layer", "head"]).attention.mean()
    layer, head = by_head.idxmax()
    others = [other for other in by_head[layer].index if other != head][:3]
    silenced = [pp.Intervention("silence_heads", heads=[(layer, h)]) for h in [head, *others]]
    own, *rest = (pp.compare(measure(change), whole_model) for change in silenced)
    controls = "; ".join(f"{stats.Finding(*change):.3f}" for change in rest)
    say(
        f"In {model.label}, head {head} of layer {layer} gives the cue {by_head.max():.0%} of the "
        f"target's attention. Silencing it changes the best R² by {stats.Finding(*own):.3f}. For "
        f"the other heads, the change is {controls}."
    )

# %% [markdown]
# A small change would not show that the cue is unimportant, since other heads can carry it too.
#
# ## How much of the gap does each close?

# %%
ours = whole_words.query("source == 'measured'")
effects = pd.concat([on_isotropy, on_tokens, ours, on_attention])
net = run.intervene(run.models, run.stimuli, [*transforms, *splits, *nudges], control=True)
run.write("interventions", pd.concat([effects, net]))
tried = effects[~effects.condition.str.contains("control| other")]
gaps = tried[(tried.quantity == "gap") & ~tried.condition.str.startswith("block")]
run.figure(
    "gap_closed",
    plots.gap_closed(gaps),
    "What each intervention does to the gap in best R² between siblings. Marks are changes as a "
    "percentage of the plain gap, and bars are paired 95% intervals over words. Blocking the cue "
    "is left out, since it closes the gap by ruining both models.",
    advice="At −100% a penalty is gone. The next figure shows who gains and who is harmed.",
)

# %%
by_sibling = net.query("model == 'All pairs' and quantity != 'gap'")
by_sibling["condition"] = by_sibling.condition.str.removesuffix(", minus control")
run.figure(
    "beyond_the_control",
    plots.intervals(by_sibling, "condition", "Change in best R²", "quantity", "language"),
    "What each intervention does beyond its control, averaged over the pairs of siblings. Marks "
    "are changes in the best R², and bars are paired 95% intervals over words.",
    advice="A remedy for the penalty would move the multilingual models to the right, and "
    "further than their siblings.",
)

# %% [markdown]
# ## What does sharing cost?
#
# Real models differ in corpus, tokenizer and recipe all at once. With small encoders of our own, of
# the kind that notebook 06 describes, we can share one thing at a time. Every model is trained for
# equally many steps. In each, it reads a few sentences of each of its languages.
#
# | condition | text of the language | vocabulary | layers |
# |---|---|---|---|
# | `own` | all | its own | its own |
# | `less_text` | one part in as many as there are languages | its own | its own |
# | `shared_vocabulary` | all | one for all languages | its own |
# | `matched_vocabulary` | all | its own, but so small that it cuts text as finely | its own |
# | `whole_target` | all | the shared one, with the target as one token | its own |
# | `shared_layers` | all | its own, with its own embeddings | one set for all |
# | `all` | all | one for all | one set for all |
#
# With a `shared_vocabulary`, only the tokenizer is multilingual: each language still has a model of
# its own. A shared vocabulary has room for fewer of each language's words, so it cuts them into
# smaller pieces. The matched vocabulary has such pieces without the sharing, and so tells the two
# apart.
#
# Few languages have rated pairs, so we make a test that needs no raters. A **pseudo-homonym** is
# two words that we spell as one throughout the text. Only the context can then tell them apart, and
# we know the answer. Here is one, made of *river* and *doctor*:

# %%
lines = ["The river flooded the town.", "We swam across the river.", "A river runs to the sea."]
lines += ["The doctor cured her cough.", "He phoned the doctor.", "A doctor examined the child."]
uses = pd.DataFrame({"word": "river", "sentence": lines})
uses["sense"] = uses.sentence.str.extract("(river|doctor)")
uses["sentence"] = uses.sentence.str.replace("river|doctor", "[[river]]", regex=True)
uses

# %% [markdown]
# The score is the **AUC**: how often two uses of the same word are closer together than two uses of
# different words. Guessing gives 0.5.

# %%
vector = dict(
    zip(
        uses.sentence,
        torch.tensor(pp.vectors(MONO, uses.sentence, device=run.device)[:, -1]),
        strict=True,
    )
)
pairs = sharing.as_pairs(uses)
pairs["distance"] = [
    1 - torch.cosine_similarity(vector[one], vector[other], 0).item()
    for one, other in zip(pairs.sentence1, pairs.sentence2, strict=True)
]
different, same = (rows.distance.to_numpy() for _, rows in pairs.groupby("relatedness"))
by_hand = np.mean(same[:, None] < different)
assert np.isclose(by_hand, sharing.mean_auc(pairs, pairs.distance.to_numpy()))
say(f"DistilBERT, which never saw these two as one word, has an AUC of {by_hand:.2f}.")

# %% [markdown]
# Each language gets 40 of them, from its frequent words, before any tokenizer is trained. We test
# on held-out lines, in the middle layer. A condition's **cost** is the AUC of `own` minus its AUC.
# The controls are an untrained model, and a **bag of words**: a count of the context words that two
# uses share. The table also has the **loss**, which says how badly a model guesses hidden text.

# %%
shared = run.write("sharing", run.compare_sharing())
full_width = shared[shared.width == shared.width.max()]
by_measure = full_width.pivot_table("value", ["measure", "language"], "condition", sort=False)
if shared.empty:
    say("This profile leaves it out, since it needs real text. The profile findings has it.")
else:
    auc = by_measure.loc["auc"].assign(bag_of_words=by_measure.own["auc_bag_of_words"])
    costs = auc.reindex(columns=[*sharing.CONDITIONS[1:], "bag_of_words"]).rsub(auc.own, axis=0)
    points = costs.stack().rename("estimate").reset_index()
    run.figure(
        "sharing_costs",
        plots.intervals(points, "condition", "AUC lost, against a model of its own", "language"),
        "What each kind of sharing costs a small model in telling a word's senses apart (AUC). "
        "Each mark is a language's mean over seeds. The last two rows are the controls.",
        advice="A point as far right as the controls has lost all that training gave.",
        source=run.origin("sharing"),
    )
    order = [name for name in sharing.CONDITIONS if name in by_measure]
    means = by_measure.groupby("measure", sort=False).mean()[order]
    means = means[~means.index.str.contains("wide_start|bag_of_words|^loss$")]
    caption = "Each measure's mean over the languages"
    run.table("sharing_means", means, caption, run.origin("sharing"))

# %% [markdown]
# Shared layers are trained on every language's text, so they have seen several times as many tokens
# as the others. That they cost little does not show that capacity is no limit. Also, one training
# then serves all languages, so the intervals leave out how much another training would differ. The
# loss cannot compare vocabularies: with small tokens, the rest of a word gives a hidden piece away.
#
# A profile can ask for two more `checks`. These models start by looking two *tokens* to each side,
# so smaller tokens shorten their view in words: a **wide start** gives both models four. And shared
# layers may have room to spare, so there are **narrow** ones. Notebook 09 tests both, where a run
# has them.
#
# ## What the book's run found
#
# *This section is about the committed run of the profile `findings`. If you have run the notebook
# with another profile, your outputs above will differ.*
#
# Do the paper's factors cause the penalty? Changing the existing models does not settle it. Nothing
# that we did to their vectors or their attention lifts the multilingual ones to their siblings.
# When English models must cut the cue as their multilingual siblings do, the gap in R² narrows by
# 0.13. But that may be damage from pieces that they never learnt, so we also scored only the words
# that both siblings keep whole. There we see no clear change in English, though in the authors'
# Spanish measurements the gap does shrink.
#
# Small models that we trained give a cleaner answer. A multilingual tokenizer alone costs them
# 0.025 in AUC, of the 0.089 that training gains. Sharing all the weights as well costs nothing more
# that we can see. These are means over seven languages, and the model that shares everything has
# one seed. The models have two layers, so large ones may differ.
#
# ## Exercises
#
# The answers are for the demo, which is the default `profile`.
#
# **1.** Is removing more components always better? Trace DistilBERT's best R² from 0 to 40
# components, with `plain.transformed`.
#
# <details><summary>Answer</summary>
#
# ```python
# doses = [pp.Intervention("remove_components", k) for k in (0, 2, 5, 10, 20, 40)]
# traced = {change.dose: plain.transformed(change).r2.r2.max() for change in doses}
# print(pd.Series(traced).round(2))
# assert traced[40] < max(traced.values())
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
# moved = (blocked.distances.distance - plain.distances.distance).abs()
# by_layer = moved.groupby(plain.distances.layer).max()
# print(by_layer.round(3))
# assert by_layer[0] == 0 and (by_layer[1:] > 0).all()
# ```
#
# Layer 0, which comes before any attention. All later ones inherit the change.
# </details>

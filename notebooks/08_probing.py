# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 8. Which layers know word order?
#
# Fine-tuning changes a model, so a good parser does not prove that *pretraining* taught it syntax.
# A **probe** leaves the model as it is. We take a layer's vectors, and ask whether a simple
# classifier can read some fact off them.
#
# The paper's probe is **Bigram Shift** (Conneau et al. 2018): have two neighbouring words in this
# sentence been swapped?
#
# **Reads** the pretrained models and the treebanks. **Writes** `probing`, `word_probing`,
# `probe_controls` and `probe_gates`.

# %%
import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from polyprobe import plots, pretrained, stats
from polyprobe.book import Chapter, say
from polyprobe.corpora import grammar
from polyprobe.positions import probing, subwords

# %% tags=["parameters"]
profile = "demo"  # demo, laptop, paper, or the path of your own .yml file
language = None  # one language's code; None for all that the profile has
out = None  # the run's folder; None for runs/<profile>

# %%
run = Chapter("08", profile, language, out)
run

# %% [markdown]
# ## Building the task
#
# We take a treebank's sentences of more than five words, and in half of them swap two neighbours.
# The first and last word stay, and so do punctuation and numbers, which would make it too easy.
# With equal halves, guessing scores 0.5.

# %%
trees = [sentence.tree for sentence in grammar.Grammar(freedom=0, case=1).sentences(300)]
for sentence, swapped in probing.bigram_shift(trees)[:4]:
    print("swapped:" if swapped else "intact: ", sentence)

# %% [markdown]
# Can you spot the two swaps? In this language a phrase's words share a suffix, and a determiner
# (*gilo-*, *puli-* or *vogu-*) comes first in its phrase.
#
# ## One probe, step by step
#
# A sentence's vector is the mean of its tokens' vectors. A logistic regression learns from some
# sentences and is tested on others. We borrow one of this run's models to check the package; it
# need not know this toy language for that.


# %%
@torch.no_grad()
def features(folder: str, examples: list) -> np.ndarray:
    model, tokenizer = pretrained.load_model(folder), subwords.read_tokenizer(folder)
    limit = model.config.max_position_embeddings
    encoded = [torch.tensor([tokenizer.encode(text).ids[:limit]]) for text, _ in examples]
    return np.array([model(ids).last_hidden_state[0, 1:-1].mean(0).numpy() for ids in encoded])


def accuracy(folder: str, train: list, test: list) -> float:
    scaler = StandardScaler().fit(x := features(folder, train))
    classifier = LogisticRegression(max_iter=2000).fit(scaler.transform(x), [y for _, y in train])
    return classifier.score(scaler.transform(features(folder, test)), [y for _, y in test])


# %%
models = run.pretrained()  # each encoding's folder, for one language
short = [tree for tree in trees if len(tree.words) <= 7]
train, test = short[::2], short[1::2]
for folder in list(models.values())[-1:]:
    by_hand = accuracy(folder, probing.bigram_shift(train), probing.bigram_shift(test))
    model, tokenizer = pretrained.load_model(folder), subwords.read_tokenizer(folder)
    packaged = probing.probe(model, tokenizer, train, test)[-1]
    assert abs(by_hand - packaged["accuracy"]) < 0.05  # rounding may tip a sentence or two
    say(f"Last layer: {by_hand:.3f} step by step, and {packaged['accuracy']:.3f} from the package.")

# %% [markdown]
# ### Two results that we know in advance
#
# Without positions, a swap only reorders the tokens' vectors, and their mean cannot change. So that
# model is at chance **by construction**, however much it has learnt. The paper reads its 50% as a
# sign that it learnt little syntax; this probe could not have shown otherwise. The same holds at
# layer 0 for relative and rotary positions, which only enter in attention.

# %%
swap = [("bado mize pula gavi", False), ("bado pula mize gavi", True)]
moved = {encoding: np.ptp(features(models[encoding], swap), axis=0).max() for encoding in models}
assert moved.get("none", 0) < 1e-4
pd.Series(moved, name="largest change in the mean vector", dtype=float).round(4)

# %% [markdown]
# ## Every layer of every model

# %%
shifts = run.write("probing", run.probe(run.languages, run.encodings))
margin = 1.96 * np.sqrt(shifts.accuracy * (1 - shifts.accuracy) / shifts.sentences)
shifts = shifts.assign(low=shifts.accuracy - margin, high=shifts.accuracy + margin)
run.figure(
    "p_fig7_bigram_shift",
    plots.lines(shifts, "layer", "accuracy", "encoding", level=0.5, column="language"),
    "After Tatariya et al.'s Figure 7: the probe's accuracy by layer, with 95% intervals over test "
    "sentences. Only a band wholly above the dashed line shows knowledge of order.",
)

# %% [markdown]
# ## Is this word out of place?
#
# One swap barely moves the mean of a long sentence, so Bigram Shift can miss what a model knows.
# Our own probe looks at the swapped words themselves. It gets the vector of each of the two, once
# from the intact sentence and once after the swap, and must say which is which. The same words are
# in both classes, so without positions the score is exactly 0.5, again by construction.

# %%
words = run.write("word_probing", run.probe_words(run.languages, run.encodings))
run.figure(
    "word_out_of_place",
    plots.lines(words, "layer", "accuracy", "encoding", level=0.5, column="language"),
    "Can a probe tell from one word's vector that it was swapped? Accuracy by layer.",
)

# %% [markdown]
# ## Controls
#
# An untrained model with positions also gives a word another vector beside another neighbour, and a
# probe may learn from that. So both probes get notebook 07's controls and gates. The baseline for
# our probe is a classifier on the word and its two neighbours as they are spelt.

# %%
last = pd.concat([shifts.assign(task="bigram_shift"), words.assign(task="out_of_place")])
last = last[last.layer == last.layer.max()].assign(value=lambda rows: rows.accuracy, sd=np.nan)
controls = run.probe_controls(run.languages, run.encodings)
run.write("probe_controls", controls)
gates = run.write("probe_gates", stats.gates(last, controls))
run.figure(
    "probe_controls",
    plots.scores_by_task(last, controls),
    "Both probes on the last layer, beside their controls. Hollow marks are untrained models.",
)

# %% [markdown]
# ## What we found

# %%
for (task, encoding), rows in gates[gates.encoding != "none"].groupby(["task", "encoding"]):
    passed = ", ".join(map(plots.name, rows.language[rows.passed])) or "no language"
    say(
        f"the last layer averages {rows.score.mean():.2f}, against {rows.untrained.mean():.2f} "
        f"untrained and {rows.baseline.mean():.2f} for the baseline. It passes in {passed}.",
        f"{plots.name(task)}, {encoding}:",
    )

# %% [markdown]
# The model without positions shows how far to trust Figure 7's bands. It cannot know order, so
# wherever it "beats chance" we have a false alarm, as one test in forty will be. A language's
# models share their test sentences, and so tend to be lucky together.
#
# A probe at chance does not show that the knowledge is absent, only that a straight line through
# the vectors cannot find it.
#
# ## Exercises
#
# **1.** What should the probe score in `free-case`, given a perfect model?
#
# <details><summary>Answer</summary>
#
# ```python
# shifts.query("language == 'free-case'").groupby("encoding").accuracy.max()
# ```
#
# Somewhat above 0.5, and well below 1. A swap inside a phrase gives another good sentence, which
# nothing can detect. A swap across two phrases often breaks them up, which never happens in the
# language.
# </details>
#
# **2.** With 200 test sentences, how high can a coin-tossing probe score, if we report the best of
# 12 layers?
#
# <details><summary>Answer</summary>
#
# ```python
# (np.random.default_rng(0).binomial(200, 0.5, (10_000, 12)) / 200).max(axis=1).mean()
# ```
#
# About 0.56. That is why the summary above takes the last layer, and not the best.
# </details>

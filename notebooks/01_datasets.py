# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 1. What do the two studies run on?
#
# Language models are mostly designed on English and then used for everything else. How well does
# that work? These nine notebooks rebuild two studies that ask, check them, and take them further.
#
# - **Disambiguation.** Trott & Rivière, *Capacity Constraints and the Multilingual Penalty for
#   Lexical Disambiguation*: does a model that learns many languages understand an ambiguous word
#   less well than a model that learns one?
# - **Positions.** Tatariya, Poelman & de Lhoneux, *On the Interplay between Positional Encodings,
#   Morphological Complexity, and Word Order Flexibility*: does a model need to be told the order of
#   words less, if its language lets them move?
#
# You need Python and regression, and neither paper. The two studies can be read apart.
#
# **You will learn** here what data each study runs on, and how to change an experiment.
# **Time:** about 30 minutes.
#
# | step | question | reads | writes, in `results/` |
# |---|---|---|---|
# | 01 | What is the data? | stimuli, corpora, task files | `pairs/` |
# | 02 | Does distance track ratings? | models | `distances`, `r2`, `best_r2`, `siblings`, … |
# | 03 | Why might multilingual models lag? | the same | `tokens`, `natural_text`, … |
# | 04 | Do they catch up if we change that? | the same; text | `interventions`, `sharing`, … |
# | 05 | How do the languages differ? | text, treebanks | `typology`, `type_token_ratio` |
# | 06 | What is learnt with and without positions? | text | `losses` |
# | 07 | Which tasks need positions? | 06's models, `typology` | `scores`, `controls`, `gates`, … |
# | 08 | Can morphology replace order? | treebanks, 06's models | `tradeoff`, `probing`, … |
# | 09 | Which claims hold? | the tables above | `claims` |
#
# Each table is a CSV file in the run's folder, and each figure goes to `figures/` beside it. Slow
# work is kept there too, so a notebook computes what it needs only once.
#
# A **profile** sets the scale. `demo` takes minutes, on toy data: it shows the methods, and can
# neither support nor contradict a paper. `findings` is the real study. It uses the papers' own
# sentences and languages, but its models of the second study are over a hundred times smaller than
# that paper's. Training even those takes hours, so `findings` takes such slow work from **stored
# results**, which we computed and which come with the project. `laptop` is the same study with
# everything computed afresh. Only `paper`, which needs GPUs, works at the papers' scale. Every
# figure says at its foot which profile made it, and whether its numbers were measured here, are
# stored results, or come from the authors.
#
# **To run a notebook,** open it in JupyterLab with `./run_all.sh lab`, and choose *Run All Cells*.
# The run's folder is `runs/<profile>`, and its **site** is `report.html` there: a front page, and a
# page for each notebook. `polyprobe run` builds it. After you have run a notebook by hand, build it
# again with `polyprobe report runs/<profile>`.
#
# **Change whatever you like.** A cell asks `run` for an experiment, with the profile's models,
# languages or seeds as arguments. Give it others, and it computes what it lacks there and then.
# Its tables and figures replace the run's, and the next notebook reads them. A table whose values
# change is kept in `results/earlier/`. To get the profile's results back, undo the edit and run the
# notebook again: the work is kept.

# %%
import pandas as pd

import polyprobe as pp
from polyprobe import plots
from polyprobe.book import Chapter, listed, say
from polyprobe.corpora import grammar
from polyprobe.experiments import reported

# %% tags=["parameters"]
profile = "demo"  # demo, findings, laptop, paper, or the path of your own .yml file
language = None  # one language's code; None for all that the profile has
out = None  # the run's folder; None for runs/<profile>

# %%
run = Chapter("01", profile, language, out)
run

# %% [markdown]
# ## The first study runs on rated pairs of sentences
#
# Its sentences are called **stimuli**. A **pair** is two of them that share an ambiguous word, the
# **target**. They differ in one other word, the **cue**, which settles the target's sense. The
# pair's **relatedness** is a rating of how close the two uses of the target are.
#
# Here are the six pairs for one word of our demo stimuli. These are **model-labelled**: a language
# model wrote the sentences and their ratings. They show how the method works, and are no evidence
# about people. The column `same` says whether the two sentences have the same sense.

# %%
example = pp.read_pairs("demo-en")
say(f"The stimuli have these words: {listed(sorted(set(example.word)))}.")
example[example.word == "chicken"].drop(columns=["target", "provenance"])

# %% [markdown]
# The paper uses ratings by people: RAW-C for English (Trott & Bergen 2021, from 0 to 4) and SAW-C
# for Spanish (Rivière et al. 2025, from 1 to 5). This run uses:

# %%
pairs = run.ratings()
stimuli = pairs.groupby(["language", "stimuli", "rated_by"], sort=False).apply(
    lambda rows: pd.Series(
        {
            "words": rows.word.nunique(),
            "sentences": len({*rows.sentence1, *rows.sentence2}),
            "pairs": len(rows),
        }
    )
)
run.table("stimuli", stimuli, "The stimuli of this run")

# %% [markdown]
# Your own sheet may have a row for each rater. Those rows are averaged by pair, and the raters'
# **agreement** is how well one of them predicts the mean of the others, as a correlation. The pairs
# are saved as they were read, with the numbers that later tables know them by.

# %%
run.export_pairs()
for code, r in pairs.groupby("language", sort=False).agreement.first().dropna().items():
    say(f"In {plots.name(code)}, the raters agree at r = {r:.2f}.")

# %%
run.figure(
    "ratings",
    plots.ratings(pairs.filter(["language", "stimuli", "relatedness", "same"])),
    "The spread of the ratings of relatedness. Bars count the pairs of sentences whose target "
    "has the same sense, and those where it has different senses.",
    advice="Look at the pairs with different senses: the wider their spread, the more a model "
    "must capture degrees of relatedness, and not just same or different.",
)

# %% [markdown]
# Such sentences are made for the experiment. Notebook 03 also tries **natural text**: passages from
# books and newspapers, in which people rated pairs of a word's uses.
#
# ## It compares models of one language with models of a hundred
#
# The paper's models are **encoders**, of the design called a **transformer**: networks that read a
# whole sentence, cut into **tokens** (words or pieces of words), and give each token a vector that
# depends on its context. The list of tokens that a model knows is its **vocabulary**. A
# **monolingual** model was trained on one language, and a **multilingual** one on about a hundred.
# A monolingual model's **sibling** is the multilingual model with the same design and depth.
#
# A model's size is its number of **parameters**, the numbers that it learns. A multilingual model
# has more than its sibling only because its vocabulary is larger.

# %%
table1 = run.papers_models()
source = "published" if "millions of parameters" in table1 else "paper"
run.table("d_table1_models", table1, "Trott & Rivière's Table 1: the 24 models", source)

# %% [markdown]
# ## The second study runs on text, and on four tasks
#
# It trains its own models. Each is first **pretrained**: it learns to fill gaps in running text.
# Then it is tested on four tasks. The first needs a **treebank**, a set of sentences whose
# grammatical structure has been marked.
#
# | task | the model must | the paper's data |
# |---|---|---|
# | `ud` | find the word that each word depends on, and how | Universal Dependencies (UD) |
# | `ner` | mark the names of people, places and organisations | WikiANN |
# | `topic` | give a sentence one of seven topics | SIB-200 |
# | `minimal_pairs` | prefer a sentence to an ungrammatical one | MultiBLiMP |
#
# The paper's seven languages are Basque, English, Hebrew, Hungarian, Italian, Tamil and Turkish.
# Beside them we use **generated languages**, which come from a small grammar with two **dials**,
# each from 0 to 1. `freedom` shuffles the words. `case` adds **case**: a suffix that says whether a
# noun is the subject (*-ak*), the object (*-et*), the recipient (*-ir*) or the place (*-on*). Here
# is one message in all four corners:

# %%
corners = {"fixed-case": (0, 1), "fixed-nocase": (0, 0), "free-case": (1, 1), "free-nocase": (1, 0)}
for code, (freedom, case) in corners.items():
    tree = grammar.Grammar(freedom, case).sentences(9)[8].tree
    print(f"{code:13}", *map("{}/{}".format, tree.words, tree.relations))

# %% [markdown]
# In `fixed-nocase` it is order that tells the subject (`nsubj`) from the object (`obj`), and in
# `free-case` the suffix. (The verb's agreement in number helps now and then in both.) So here we
# know the answer to the second paper's question in advance, which makes these languages a
# **positive control**: a method that cannot find the effect in them could not find it in Basque.
#
# Now the text that this run pretrains on. Some of its lines are set aside for **validation**, to
# measure a model on text that it has never seen.

# %%
text = run.text(run.pretrained_languages).set_index("language")
run.table("text", text, "Text for pretraining; the paper takes 100 million lines a language")

# %% [markdown]
# Each task's data comes in three **splits**. A model learns from *train*, we choose when to stop on
# *dev*, and we report its score on *test*. Minimal pairs need no training.

# %%
sizes = run.splits(run.languages)
table5 = sizes.merge(
    reported.reported_sizes(), "left", ["language", "task"], suffixes=("", " (paper)")
)
table5 = table5.dropna(axis=1, how="all").convert_dtypes().astype("string").fillna("–")
run.table(
    "p_table5_splits",
    table5,
    "Sentences used in this run, beside the paper's Table 5 for its languages",
    source="measured",
)

# %% [markdown]
# Where `findings` departs from the paper, it does so to fit a small machine. It pretrains on
# samples of web pages (CC-100, HPLT) and on news (NTREX), from which every test sentence is
# removed. The paper samples the far larger FineWeb; our `paper` profile takes FineWeb's first
# lines. `findings` samples from the larger splits. For Basque, Hebrew, Italian and Turkish it
# learns `ud` from the treebank's dev split, less a tenth that it keeps for choosing when to stop.
# It tests `ner` on WikiANN's dev split, less the sentences that repeat train. Its main minimal
# pairs are *generated* from each treebank, so notebook 07 counts them, and adds the published sets.
# Treebanks differ in genre, so **compare models within a language, and not scores across
# languages**. (Table 5 prints 99 test sentences for SIB-200; the published split has 204.)
#
# ## What the book's run found
#
# *This section is about the committed run of the profile `findings`. If you have run the notebook
# with another profile, your outputs above will differ.*
#
# This notebook tests no claim. It shows how much data the real study has, which sets how far its
# findings go.
#
# The first study has the paper's own stimuli and the authors' measurements of all 24 models. We
# could not load the Spanish-only models, so Spanish comparisons come from those measurements alone.
#
# The second study is far smaller than the paper's. Its parsers learn from at most 800 sentences,
# where the paper's had up to 15,398. So compare the *pattern* of our scores with the paper's, and
# not their height.
#
# ## Exercises
#
# The answers are for the demo, which is the default `profile`.
#
# **1.** Which demo words have the least related senses, and which the most? Linguists call the
# first kind *homonyms* and the second *polysemes*. Take the pairs of `example` whose senses differ.
#
# <details><summary>Answer</summary>
#
# ```python
# order = example[~example.same].groupby("word").relatedness.mean().sort_values().index
# print(*order)
# assert set(order[:3]) == {"seal", "bat", "pitcher"} and set(order[-2:]) == {"book", "school"}
# ```
#
# *Seal*, *bat* and *pitcher* come first: their senses share a spelling by accident. *Book* and
# *school* come last: their senses are two sides of one thing.
# </details>
#
# **2.** With `freedom=0.5`, half the sentences are shuffled. Why do more than half of them still
# begin with their subject?
#
# <details><summary>Answer</summary>
#
# ```python
# def starts_with_subject(tree):
#     return "nsubj" in (tree.relations[0], tree.relations[tree.heads[0] - 1])
#
# share = sum(starts_with_subject(s.tree) for s in grammar.Grammar(0.5, 1).sentences(1000)) / 1000
# print(share)
# assert abs(share - 0.65) < 0.05
# ```
#
# A shuffle puts the subject first by chance, about three times in ten. So we expect 0.5 + 0.5 ×
# 0.3, or about 0.65.
# </details>

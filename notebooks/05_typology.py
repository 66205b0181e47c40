# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 5. How do the languages differ in morphology and word order?
#
# The second study starts here. A language must somehow say who did what to whom. English does it
# with word order. Hungarian does it with suffixes, and lets the words move. The **trade-off
# hypothesis** says that this is general: the richer a language's **morphology** (the structure
# inside its words), the freer its word order can be.
#
# If so, a language model should need information about position less in Hungarian than in English.
# Ghosh et al. (2024) reported just that. Tatariya, Poelman & de Lhoneux test it again, and first
# need to choose languages, and to measure both sides of the trade-off. Such a measure is called a
# **proxy**, because it stands in for something that has no single true number.
#
# **You will learn** to choose a varied sample of languages, and to put numbers on morphology and on
# freedom of word order. **Time:** about 60 minutes.
#
# **Reads** each language's text and treebank, and trains its tokenizer. **Writes** `typology` and
# `type_token_ratio`.

# %%
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from polyprobe import plots
from polyprobe.book import Chapter, listed, say
from polyprobe.corpora import grammar
from polyprobe.experiments import reported
from polyprobe.positions import subwords
from polyprobe.typology import sampling, subword_measures, word_order

# %% tags=["parameters"]
profile = "demo"  # demo, findings, laptop, paper, or the path of your own .yml file
language = None  # one language's code; None for all that the profile has
out = None  # the run's folder; None for runs/<profile>

# %%
run = Chapter("05", profile, language, out)
run

# %% [markdown]
# ## Which languages?
#
# Seven relatives would teach us little. **Grambank** records facts about the grammars of some 2,400
# languages, and the paper takes 12 about word order. Six are yes-or-no, and six ask which of two
# words comes first, where each order can be possible or not: 18 bits in all. It then picks
# languages one at a time, as far apart as possible: **MaxSum** adds the language with the largest
# *summed* distance to those already picked, and **MaxMin** the one whose *nearest* picked language
# is furthest. **Coverage** is the share of the bits' values that the sample contains.
#
# A toy case, with invented languages:

# %%
toy = pd.DataFrame(
    [[1, 1, 1, 0], [1, 1, 1, 1], [0, 0, 0, 0], [1, 0, 1, np.nan]],
    index=["A", "A's cousin", "B", "C"],
    columns=["verb last", "adjective first", "numeral first", "fixed order"],
)
picked = sampling.sample_languages(toy, 2, "MaxSum")
say(
    f"MaxSum picks {' and '.join(picked)}, with coverage {sampling.coverage(toy.loc[picked]):.2f}. "
    f"The two cousins would cover {sampling.coverage(toy.iloc[:2]):.2f}."
)

# %% [markdown]
# The paper's list of candidates is not published, so we cannot repeat its choice. *We chose* to
# sample from every language that has 16 bits or more on record, and to set the paper's seven beside
# the result.

# %%
curves = pd.DataFrame()
if run.settings.grambank:
    bits, names = sampling.read_grambank()
    candidates = bits.dropna(thresh=16)
    samples = {m: sampling.sample_languages(candidates, 12, m) for m in ("MaxSum", "MaxMin")}
    for method, sample in samples.items():
        say(f"Of {len(candidates):,} candidates, {method} picks {listed(names[sample[:7]])}.")
    seven = bits.loc[list(sampling.PAPER_SAMPLE.values())]
    samples["the paper's seven"] = sampling.sample_languages(seven, 7, "MaxSum")
    curves = pd.DataFrame(
        {"sample": method, "languages": n, "coverage": sampling.coverage(bits.loc[sample[:n]])}
        for method, sample in samples.items()
        for n in range(1, len(sample) + 1)
    )
    say(f"The paper's seven cover {36 * sampling.coverage(seven):.0f} of the 36 values.")

# %%
if len(curves):
    run.figure(
        "p_fig8_coverage",
        plots.lines(curves, "languages", "coverage", "sample"),
        "After Tatariya, Poelman & de Lhoneux (2025), Figure 8. The share of Grambank's "
        "word-order values that a sample of languages covers, as it grows. The lines are two "
        "ways of sampling from all well-described languages, and the paper's own seven.",
        advice="Where a curve flattens, more languages add nothing new. The paper's seven had "
        "also to have data for every task, which our candidates need not.",
        lacks="It lacks the paper's own list of candidates, which is not published.",
    )
else:
    say("This profile stops at the toy case. The profile findings downloads Grambank.")

# %% [markdown]
# ## Morphological complexity
#
# Each language gets its own **tokenizer**, which cuts text into the tokens that a model reads. It
# is trained by **byte-pair encoding (BPE)**: start from letters, and keep merging the commonest two
# neighbours until the vocabulary is full. The results are **subwords**; `▁` marks the start of a
# word. We try it on a generated language. Its grammar has two **dials**, each from 0 to 1:
# `freedom` is the share of sentences that are shuffled, and `case` the share of nouns with a suffix
# for their role.


# %%
def tokenized(freedom: float, case: float) -> tuple:
    text = [" ".join(s.tree.words) for s in grammar.Grammar(freedom, case).sentences(2000)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text").write_bytes("\n".join(text).encode())
        return subwords.train_tokenizer(Path(folder, "text"), vocabulary=150), text


def proxies(tokenizer: object, text: list) -> dict:
    return subword_measures.corpus_measures(subword_measures.read_subwords(tokenizer, text))


tokenizer, text = tokenized(freedom=0, case=1)
print(*tokenizer.encode(text[8], add_special_tokens=False).tokens)

# %% [markdown]
# The proxies for morphology all look at these subwords, because they are what the model sees.
#
# - **Accessor variety (AV)**: how many different subwords follow a given one *inside words*, per
#   block of 1,000 occurrences. Many suffixes make it high.
# - **Efficiency η**: how evenly those successors are used. It is their **entropy**, $H = -\sum p
#   \log_2 p$, as a share of the most it could be.
# - **MATTR**, moving-average type-token ratio: the share of distinct subwords in a window that
#   slides over the text (*we chose* 2,000 tokens).
# - **Fertility**: subwords per word.
#
# Our toy text is so short that no subword fills a block, so AV is a plain count:

# %%
successors = defaultdict(list)
words = [tokenizer.encode(w, add_special_tokens=False).tokens for w in " ".join(text[:100]).split()]
for pieces in words:
    for piece, following in zip(pieces, pieces[1:], strict=False):
        successors[piece].append(following)
successors.pop("▁", None)  # a bare word marker is no subword
by_hand = {
    "av": np.mean([len(set(seen)) for seen in successors.values()]),
    "fertility": np.mean([len(pieces) for pieces in words]),
}
packaged = proxies(tokenizer, text[:100])
np.testing.assert_allclose([packaged[measure] for measure in by_hand], list(by_hand.values()))
pd.Series(packaged).rename(plots.name).round(2).to_frame("toy text")

# %% [markdown]
# The paper does not say whether AV and η count every subword alike or weight it by its frequency,
# so we give both.
#
# ## Freedom of word order
#
# A **treebank** gives each word its **head**, the word that it depends on, and its **relation** to
# that head. Futrell et al. (2015) measure how *unpredictable* order is once those are known, in
# bits: 0 is fixed, and 1 is a coin toss between two orders.
#
# - **HDE**, head direction entropy: does a word come before or after its head, given the relation
#   and both parts of speech?
# - **ROE**, relation order entropy: in which order do a head and all its dependents come?
# - **SO-ROE**: does a noun subject come before or after a noun object?

# %%
trees = [sentence.tree for sentence in grammar.Grammar(freedom=0.5, case=1).sentences(500)]
subject_first = Counter()
for tree in trees:
    nouns = [r for r, tag in zip(tree.relations, tree.tags, strict=True) if tag == "NOUN"]
    if "nsubj" in nouns and "obj" in nouns:
        subject_first[nouns.index("nsubj") < nouns.index("obj")] += 1
p = np.array(list(subject_first.values())) / subject_first.total()
by_hand = -(p * np.log2(p)).sum()
packaged = word_order.word_order_intervals(trees, resamples=200, sample=100).set_index("measure")
np.testing.assert_allclose(packaged.value.so_roe, by_hand)
packaged.rename(plots.name).rename(columns={"equal_sample": "in samples of 100"}).round(2)

# %% [markdown]
# Half of these sentences are shuffled, so a quarter put the object first, and SO-ROE is near
# $H(1/4) = 0.81$. The intervals come from a **bootstrap**: we draw the sentences anew, with
# replacement, and see how the value varies. The last column is the mean over samples of 100
# sentences: ROE shrinks in a small sample, where most contexts occur once and so look fixed.
# Treebanks should be compared at equal size.
#
# ## This run's languages
#
# We add Ghosh et al.'s own proxy, the **type-token ratio (TTR) of words**: distinct words over all
# words. It depends on a text's length and subject, so it needs the same text in every language.
# SIB-200's sentences are that, being translations from FLORES.

# %%
ratios = run.write("type_token_ratio", run.type_token_ratio(run.languages))
typology = pd.concat([run.write("typology", run.typology(run.pretrained_languages)), ratios])
paper = reported.reported_typology().query("language in @typology.language")
both = pd.concat([paper, typology.assign(source=run.origin("typology"))])
table1 = both.pivot(index=["language", "source"], columns="measure", values="value")
run.table(
    "p_table1_typology",
    table1[both.measure.unique()],
    "Our Table 1, beside the paper's for its languages. Every run computes the TTR of words",
)

# %%
entropies = both[both.measure.isin(["hde", "roe", "so_roe"])].rename(columns={"value": "estimate"})
run.figure(
    "word_order_entropies",
    plots.intervals(entropies, "language", "Entropy (bits)", "source", "measure", sharex=False),
    "Three proxies for freedom of word order: the entropies of head direction (HDE), of the "
    "order of relations (ROE), and of the order of subject and object (SO-ROE). Bars are 95% "
    "bootstrap intervals, which the paper's values lack.",
    advice="See whether they rank the languages alike: where they do not, “free word order” is "
    "more than one thing.",
)

# %% [markdown]
# ## What the book's run found
#
# *This section is about the committed run of the profile `findings`. If you have run the notebook
# with another profile, your outputs above will differ.*
#
# Can we measure the two sides of the trade-off as the paper did? For word order, mostly. Our SO-ROE
# correlates with that of its Table 1 at 0.97, and our HDE at 0.89, though Hebrew's and Turkish HDE
# and English SO-ROE are clearly lower than the paper's.
#
# For morphology we cannot. Its proxies depend on the size of the vocabulary and on the amount of
# text, and ours are far smaller. Our η correlates with the paper's at only 0.47. So a slope on our
# AV, η or MATTR says little about the paper's.
#
# ## Exercises
#
# The answers are for the demo, which is the default `profile`.
#
# **1.** Which of the two dials, `freedom` and `case`, should accessor variety respond to? Check
# with `proxies(*tokenized(freedom=0, case=0))`, and turn each dial to 1.
#
# <details><summary>Answer</summary>
#
# ```python
# dials = [(0, 0), (1, 0), (0, 1)]
# plain, freed, with_case = (proxies(*tokenized(*d))["av"] for d in dials)
# print(f"{plain:.1f} plain, {freed:.1f} with free order, {with_case:.1f} with case")
# assert abs(freed - plain) < (with_case - plain) / 3
# ```
#
# Case raises it, because a stem can now be followed by several suffixes. Freedom leaves it alone,
# because AV never looks across words. A proxy for morphology is thus no proxy for order, which is
# the paper's objection to Ghosh et al.
# </details>
#
# **2.** How much does ROE depend on the size of the treebank? Take 2,000 sentences of a language of
# free order, and vary `sample` in `word_order_intervals`.
#
# <details><summary>Answer</summary>
#
# ```python
# free = [sentence.tree for sentence in grammar.Grammar(1, 1).sentences(2000)]
# roe = [word_order.word_order_intervals(free, 2, n).equal_sample[1] for n in (20, 200, 2000)]
# print(np.round(roe, 2))
# assert roe[0] < roe[1] < roe[2]
# ```
#
# It keeps rising, though the grammar is the same.
# </details>

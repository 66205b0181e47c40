# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 3. What might explain a penalty, and is there one in natural text?
#
# A multilingual model spreads a fixed **capacity**, all that its parameters can hold, over many
# languages. Trott & Rivière name three places where it might run short:
#
# 1. **Space.** One language's vectors may be squeezed into a narrow cone.
# 2. **Attention.** The target may draw less on its cue.
# 3. **Vocabulary.** Words may be cut into more tokens.
#
# We measure each as they did (their Figures 2, 4 and 5). The three turn out to be entangled,
# because two of the measures depend on the number of tokens, so we add versions that allow for it.
# Then we leave the constructed sentences, and look for the penalty in text that people wrote.
#
# **You will learn** to measure isotropy, attention and tokenization, and to see when a measure only
# counts tokens. **Time:** about 60 minutes.
#
# **Reads** the same **forward passes** (runs of a model over the sentences) as notebook 02, and
# rated natural text. **Writes** `isotropy`, `spread`, `attention`, `tokens` and `natural_text`.

# %%
import re

import numpy as np
import pandas as pd
import torch

import polyprobe as pp
from polyprobe import plots, pretrained
from polyprobe.book import Chapter, lacking, say

# %% tags=["parameters"]
profile = "demo"  # demo, findings, laptop, paper, or the path of your own .yml file
language = None  # one language's code; None for all that the profile has
out = None  # the run's folder; None for runs/<profile>

# %%
run = Chapter("03", profile, language, out)
run

# %%
if any(own.file.startswith("demo-") for own in run.stimuli.values()):
    say(
        "The figures below show how the paper's are made. On twenty model-labelled words, they "
        "neither support nor contradict it.",
        "This run uses the demo's stimuli.",
    )

# %% [markdown]
# As before, we work each measure out on one sentence, and check the package against it.
# A model adds **special tokens**, here `[CLS]` and `[SEP]`, to mark where the
# sentence starts and ends.

# %%
MONO = "distilbert/distilbert-base-uncased"
MULTI = "distilbert/distilbert-base-multilingual-cased"
CUE = "muddy"  # try "marshy"
TARGET = "bank"
sentence = f"They reached the {CUE} {TARGET}."
sentences = {"sentence1": sentence, "sentence2": f"It was a fine {TARGET}."}
example = pd.DataFrame([sentences | {"word": TARGET, "cue1": CUE, "cue2": "fine"}])
measured = pp.measure(MONO, example.assign(relatedness=0), device=run.device)


@torch.no_grad()
def read(model: str) -> tuple:
    inputs = pretrained.load_tokenizer(model)(sentence, return_tensors="pt")
    encoder = pretrained.load_model(model, attn_implementation="eager")  # which shows its weights
    return inputs, encoder(**inputs, output_hidden_states=True, output_attentions=True)


def span_of(word: str) -> range:
    """Its characters, where it stands as a whole word."""
    return range(*re.search(rf"\b{re.escape(word)}\b", sentence).span())


inputs, output = read(MONO)
inputs.tokens()

# %% [markdown]
# ## Space: do the vectors crowd together?
#
# Vectors are **isotropic** if they point in all directions alike. If they crowd into a cone, all
# distances shrink, and two senses may be harder to tell apart. The paper has three measures over
# the $n$ tokens of one sentence, special tokens included:
#
# - **Mean cosine distance** between all pairs of them.
# - **Centered isotropy (CI)**: the same, after subtracting their mean. This is its main measure.
# - **Intra-sentence similarity**: their mean cosine with their own mean, so higher is *less*
#   isotropic. (Appendix C calls it a distance; the published numbers are similarities.)


# %%
def mean_cosine_distance(x: torch.Tensor) -> float:
    i, j = torch.triu_indices(len(x), len(x), offset=1)
    return float(1 - torch.cosine_similarity(x[i], x[j]).mean())


x = output.hidden_states[4][0]
by_hand = {
    "centered_isotropy": mean_cosine_distance(x - x.mean(0)),
    "mean_cosine_distance": mean_cosine_distance(x),
    "intra_sentence_similarity": float(torch.cosine_similarity(x, x.mean(0)[None]).mean()),
}
packaged = measured.isotropy.query("sentence == @sentence and layer == 4")[list(by_hand)]
np.testing.assert_allclose(packaged.iloc[0], list(by_hand.values()), atol=1e-5)
pd.Series(by_hand).rename(plots.name).round(3).to_frame("in layer 4")


# %%
def with_counts(measured: object, pairs: pd.DataFrame) -> pd.DataFrame:
    rows = measured.isotropy.merge(measured.tokens[["sentence", "word", "input_tokens"]])
    if measured.readout == "repeat":  # a decoder reads it twice, and only the second copy counts
        own = measured.tokens.drop_duplicates("sentence").set_index("sentence").sentence_tokens
        rows["input_tokens"] = rows.sentence.map(own)
    return rows


def show_by_depth(figure: str, rows: pd.DataFrame, measure: str, caption: str, advice: str) -> None:
    drawing = plots.by_depth(rows, measure)
    caption += " Lines are means over models, and bands are standard errors."
    run.figure(figure, drawing, caption, advice=advice, lacks=lacking(rows, "kind"))


isotropy = run.write("isotropy", run.measure(run.models, run.stimuli, table=with_counts))
show_by_depth(
    "d_fig2a_centered_isotropy",
    isotropy,
    "centered_isotropy",
    "After Trott & Rivière (2026), Figure 2a. Centered isotropy by depth: the mean cosine "
    "distance between a sentence's token vectors, once their mean is subtracted.",
    "The paper's claim is that the multilingual line lies lower.",
)

# %%
show_by_depth(
    "d_fig4a_mean_cosine_distance",
    isotropy,
    "mean_cosine_distance",
    "After Trott & Rivière (2026), Figure 4a. The mean cosine distance between a sentence's "
    "token vectors, by depth.",
    "Lower means that tokens lie in a narrower cone.",
)

# %%
show_by_depth(
    "d_fig4b_intra_sentence_similarity",
    isotropy,
    "intra_sentence_similarity",
    "After Trott & Rivière (2026), Figure 4b. Intra-sentence similarity by depth: the mean "
    "cosine between a token's vector and its sentence's mean vector.",
    "Here higher means a narrower cone.",
)

# %% [markdown]
# ### The number of tokens caps centered isotropy
#
# CI was above 1 in our sentence. How high can it go? Let $u_1, \dots, u_n$ be the centred vectors,
# scaled to length 1. The squared length of their sum cannot be negative:
#
# $$0 \le \lVert u_1 + \dots + u_n \rVert^2 = n + \sum_{i \ne j} u_i \cdot u_j .$$
#
# The last sum has $n(n-1)$ terms, so the mean cosine is at least $-1/(n-1)$, and
#
# $$\mathrm{CI} \le 1 + \frac{1}{n-1} = \frac{n}{n-1}.$$
#
# Centred vectors sum to zero. If their lengths are similar, the $u_i$ nearly do too, and CI sits
# just under the bound *whatever shape the vectors have*. Even points on a single line reach it:

# %%
on_a_line = torch.tensor([1.0, -1.0] * 4)[:, None] * torch.ones(768)
say(
    f"Eight points on a line have CI = {mean_cosine_distance(on_a_line):.3f}, and 8/7 = "
    f"{8 / 7:.3f}."
)

# %%
deep = isotropy.query("layer >= 1").eval("bound = input_tokens / (input_tokens - 1)")
assert (deep.centered_isotropy <= deep.bound + 1e-5).all()
run.figure(
    "isotropy_bound",
    plots.isotropy_bound(deep),
    "Centered isotropy against a sentence's number of tokens, n. Marks are medians, bars hold "
    "the central 90% of sentences and layers, and the curve is the bound n / (n − 1).",
    advice="Follow the points along the bound, and compare the colours at equal n.",
)

# %% [markdown]
# A model that cuts a sentence into more tokens thus gets a lower CI for that reason alone. Notebook
# 09 refits the paper's model with the bound controlled. Here are two measures that do not count
# tokens, because every model gives them a sample of the same size, drawn from all the sentences:
#
# - **Between-sentence similarity** (Ethayarajh 2019): the mean cosine between tokens of *different*
#   sentences. It is 0 for isotropic vectors, and near 1 in a narrow cone.
# - **IsoScore** (Rudman et al. 2022): the share of the $d$ dimensions in even use. With $\lambda_k$
#   the variance along the $k$-th **principal component** (the cloud's longest axis, then the
#   longest at right angles to it, and so on), it comes to
#
# $$\mathrm{IsoScore} = \frac{(\sum_k \lambda_k)^2 / \sum_k \lambda_k^2 - 1}{d - 1}.$$
#
# Both need the vectors themselves, so only models measured here have them.

# %%
spread = run.write("spread", run.measure(run.models, run.stimuli, table="spread"))
run.figure(
    "isotropy_without_counting",
    plots.by_depth(spread, ["isoscore", "between_sentence_similarity"]),
    "Two measures of isotropy by depth, on equally many tokens from each model. Lines are means "
    "over models, and bands are standard errors.",
    advice="If multilingual models are short of space, they lie lower in the top row and higher "
    "in the bottom one. There are few multilingual models, and one of them alone can move their "
    "line.",
)

# %% [markdown]
# ## Attention: does the target look at its cue?
#
# In each layer, a token builds its new vector as a weighted mean over the sentence's tokens. The
# weights, which sum to 1, are its **attention**. A layer does this several times side by side, and
# each of those is a **head**. Here is where the target looks:

# %%
looks = []
for label, (words, result) in {"DistilBERT": (inputs, output), "DistilmBERT": read(MULTI)}.items():
    target = words.char_to_token(span_of(TARGET)[0])
    for layer, weights in enumerate(result.attentions, 1):
        strongest = weights[0, :, target].max(0).values.tolist()
        looks += [(label, layer, i, words.tokens()[i], w) for i, w in enumerate(strongest)]
looks = pd.DataFrame(looks, columns=["model", "layer", "place", "token", "attention"])
run.figure(
    "attention_from_target",
    plots.heat_maps(looks, "model", "place", "layer", "attention", "Attention", ticks="token"),
    f"Attention from “{TARGET}” to each token of one sentence. Each cell is the weight in the "
    "head of that layer which gives the token the most.",
    advice=f"Find the cue, “{CUE}”. If a model cuts it in two, its attention is shared between "
    "the pieces.",
)

# %% [markdown]
# The paper's score for a head is the *mean* weight from the target's tokens to the cue's.


# %%
def places(word: str) -> list[int]:
    return sorted({inputs.char_to_token(i) for i in span_of(word)} - {None})


from_target = output.attentions[2][0][:, places(TARGET)]  # head, from, to
by_hand = from_target[:, :, places(CUE)].mean((1, 2))
packaged = measured.attention.query("sentence == @sentence and layer == 3").attention
np.testing.assert_allclose(packaged, by_hand, atol=1e-5)
say(f"In layer 3, head {by_hand.argmax() + 1} gives the cue the most: {by_hand.max():.2f}.")

# %% [markdown]
# ### A cue in more pieces scores lower for the same attention
#
# That mean halves when the cue is cut in two, even if the cue as a whole gets as much attention as
# before. So we add attention **summed** over the cue's tokens, which does not. We also add the mean
# **relative** to an even spread over the sentence's $n$ tokens, where 1 means no preference. That
# allows for the length of the sentence, but still treats each piece of the cue on its own.


# %%
def by_head(measured: object, pairs: pd.DataFrame) -> pd.DataFrame:
    rows = measured.attention.merge(measured.tokens, on="sentence")
    rows["summed"] = rows.attention * rows.cue_tokens
    rows["relative"] = rows.attention * rows.input_tokens
    return rows.groupby(["layer", "head"], as_index=False)[list(scores)].mean()


scores = {"attention": "Mean over the cue", "summed": "Summed", "relative": "Relative to even"}
attention = run.write("attention", run.measure(run.models, run.stimuli, table=by_head))

# %%
each_layer = ["source", "stimuli", "language", "kind", "model", "layer"]
strongest = attention.groupby(each_layer, sort=False, as_index=False)[list(scores)].max()
show_by_depth(
    "d_fig2b_attention",
    strongest.assign(cue_attention=strongest.attention),
    "cue_attention",
    "After Trott & Rivière (2026), Figure 2b. The attention from an ambiguous word to the cue "
    "that settles its sense, in each layer's strongest head.",
    "The paper finds the multilingual line lower in Spanish.",
)

# %%
fullest = "published" if "published" in set(strongest.source) else "measured"
run.figure(
    "attention_three_ways",
    plots.by_depth(strongest[strongest.source == fullest], scores),
    "Attention from the target to its cue, in each layer's strongest head: the mean over the "
    "cue's tokens as in Trott & Rivière (top), their sum (middle), and the mean relative to an "
    "even spread (bottom). Lines are means over models, and bands are standard errors.",
    advice="A difference that is there at the top and gone in the middle comes from cutting the "
    "cue into pieces, and not from attending to it less.",
)

# %% [markdown]
# ## Vocabulary: into how many tokens is a word cut?
#
# A **tokenizer** cuts text into pieces from a fixed vocabulary. Common words stay whole, and the
# rest are spelt out; `##` marks a piece that continues a word.

# %%
tokenizers = {("DistilBERT", "monolingual"): MONO, ("DistilmBERT", "multilingual"): MULTI}
pieces = pd.DataFrame(
    {"model": label, "kind": kind, "word": word, "pieces": " ".join(tokenizer.tokenize(word))}
    for (label, kind), model in tokenizers.items()
    for tokenizer in [pretrained.load_tokenizer(model)]
    for word in ("bank", "crane", "feathered", "muñeca")
)
run.figure(
    "word_pieces",
    plots.word_pieces(pieces),
    "How an English and a multilingual tokenizer cut three English words and a Spanish one. Each "
    "box is a token.",
    advice="The cuts follow frequency, and need not follow meaning.",
)

# %%
tokens = run.write("tokens", run.measure(run.models, run.stimuli, table="tokens"))
run.figure(
    "d_fig5_tokens",
    plots.tokens_per_word(tokens),
    "After Trott & Rivière (2026), Figure 5. The number of tokens into which a model cuts the "
    "ambiguous target and its cue. Marks are means over models, and bars are 95% intervals, with "
    "none where the models cut alike.",
    advice="A word that stays whole counts 1; further right is more cutting.",
    lacks=lacking(tokens, "kind"),
)

# %% [markdown]
# If the multilingual models are also the ones that cut words more, no comparison of these models
# can say which of the two matters. For that we need two models that cut alike.
#
# ## Is there a penalty in natural text?
#
# The paper's sentences are short, differ in one word, and come in two languages. **CoMeDi**
# (Schlechtweg et al. 2025) has passages from books and newspapers, old and new, in seven. A **use**
# is one occurrence of a word in its passage, and people rated pairs of uses from 1 (unrelated) to 4
# (identical). There is no cue, and the target may be inflected. We train nothing, so we pool its
# splits.
#
# Each language's own BERT meets **mBERT**, the multilingual BERT, on the same pairs. As in notebook
# 02, the score is the best layer's R², and the gap's interval is a jackknife over words. Chinese
# is a natural experiment: both models spell it character by character, so the way they cut the
# target cannot explain a gap there.
#
# Passages can be long, so a model reads a **window** around the target. To save time, a profile may
# keep only some uses: every word gets an even share, and takes its pairs in a seeded random order
# as long as their uses fit that share.

# %%
natural = run.write("natural_text", run.compare_on_natural_text(run.natural_languages))
if len(natural):
    how = run.natural_text
    kept = f"at most about {how.max_uses:,} uses a language" if how.max_uses else "every use"
    say(f"This profile takes {kept}, with {how.window} tokens on each side, in {how.precision}.")
    run.figure(
        "natural_text",
        plots.natural_text(natural),
        "Each language's own model against the multilingual one, on rated uses in natural text. "
        "Left: their best R². Middle: the gap, with a paired 95% interval over words. Right: the "
        "mean number of tokens that each cuts the target into.",
        advice="A gap wholly to the right of zero is a penalty.",
        source=run.origin("natural_text"),
    )

# %% [markdown]
# Compare the models within a row. The languages differ in their words, genres and raters, and each
# has one pair of models, which were also trained on different text.
#
# ## What the book's run found
#
# *This section is about the committed run of the profile `findings`. If you have run the notebook
# with another profile, your outputs above will differ.*
#
# What might explain the penalty? Multilingual models do cut the ambiguous word into more tokens,
# and their vectors are less isotropic. But these may not be two findings, because the paper's
# measure of isotropy falls as a sentence gets more tokens. We could not test its claim about
# attention, which needs Spanish-only models.
#
# Is there a penalty in natural text? In English there clearly is: BERT leads multilingual BERT by
# 0.18 in R². In German and Chinese the lead is about 0.06, which is too small for these data to be
# sure of. Each language has only one pair of models.
#
# ## Exercises
#
# The answers are for the demo, which is the default `profile`.
#
# **1.** Random Gaussian vectors are as isotropic as can be. What is their CI for 6 tokens, and for
# 12?
#
# <details><summary>Answer</summary>
#
# ```python
# noise = [torch.randn(n, 768) for n in (6, 12)]
# found = [mean_cosine_distance(x - x.mean(0)) for x in noise]
# print(np.round(found, 2))
# assert np.allclose(found, [6 / 5, 12 / 11], atol=0.005)
# ```
#
# About 1.20 and 1.09, the bounds. Nothing changed but the number of tokens.
# </details>
#
# **2.** In our sentence, as in many of the English stimuli, the cue comes just before the target.
# Might the strongest head simply look at the previous token? Find the one that gives *muddy* the
# most, in any layer. `torch.cat(output.attentions)` has the weights by layer, head, from-token and
# to-token, and `places` finds a word's tokens.
#
# <details><summary>Answer</summary>
#
# ```python
# weights = torch.cat(output.attentions)  # layer, head, from, to
# target, cue = places(TARGET)[0], places(CUE)[0]
# layer, head = np.unravel_index(int(weights[:, :, target, cue].argmax()), weights.shape[:2])
# to_previous = weights[layer, head].diagonal(-1)
# print(f"Layer {layer + 1}, head {head + 1}:", to_previous.numpy().round(2))
# assert (to_previous > 0.5).float().mean() > 0.5
# ```
#
# Often it does: over half of the tokens give the one before them most of this head's attention. So
# its "attention to the cue" is at least partly a matter of position, and of the stimuli's design.
# </details>

# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 6. What does a model learn with and without positions?
#
# In each layer of a transformer, a token takes a weighted mean of all the tokens' vectors. That is
# **attention**, and a mean has no order. Left to itself, a transformer cannot tell *dog bites man*
# from *man bites dog*. A **positional encoding** is whatever we add to tell it.
#
# Ghosh et al. took trained models and switched their positions off. Tatariya et al. object that
# such a model has already learnt from order, and train from scratch with each encoding instead. So
# do we. This notebook makes the models that the next two test.
#
# **Reads** each language's text and tokenizer. **Writes** `losses`, and stores the models.

# %%
import numpy as np
import pandas as pd
import torch

from polyprobe.plots import charts, pictures
from polyprobe.plots.style import name
from polyprobe.positions.batches import pad
from polyprobe.positions.encoder import ENCODINGS, relative_terms, rotate
from polyprobe.positions.pretraining import mask, new_model
from polyprobe.positions.settings import Architecture
from polyprobe.positions.subwords import MASK
from polyprobe.running.chapter import Chapter, say

# %% tags=["parameters"]
profile = "demo"  # demo, laptop, paper, or the path of your own .yml file
language = None  # one language's code; None for all that the profile has
out = None  # the run's folder; None for runs/<profile>

# %%
run = Chapter("06", profile, language, out)
run

# %% [markdown]
# ## Four encodings
#
# A layer attends several times side by side, each time in one **head**. In a head, token $i$ asks a
# question, its **query** $q_i$, and token $j$ offers a **key** $k_j$. Both are vectors of $d$
# numbers, computed from the tokens' own. Their match is the score $s_{ij}$, and the **softmax**
# $e^{s_{ij}} / \sum_k e^{s_{ik}}$ turns the scores into weights that sum to 1.
#
# | encoding | score $s_{ij} \sqrt{d}$ | where position comes in |
# |---|---|---|
# | **none** | $q_i \cdot k_j$ | nowhere |
# | **absolute** | $q_i \cdot k_j$ | a learnt vector for each place is added to the embedding |
# | **relative** | $q_i \cdot k_j + q_i \cdot a + k_j \cdot a$ | a learnt $a$ for each $i - j$ |
# | **rotary** | $R_i q_i \cdot R_j k_j$ | $R_i$ turns a vector by an angle that grows with $i$ |
#
# The paper compares the first three. It cites Huang et al. (2020) for relative positions without
# naming one of their variants, and *we chose* this one. Rotary positions (Su et al. 2021) are our
# addition, because current models use them.
#
# Here is the relative score written out, against the package's:

# %%
torch.manual_seed(0)
T, d = 8, 16
q, k, table = torch.randn(T, d), torch.randn(T, d), torch.randn(2 * T - 1, d)


def score(i: int, j: int) -> torch.Tensor:
    a = table[i - j + T - 1]  # the middle row is offset 0
    return (q[i] @ k[j] + q[i] @ a + k[j] @ a) / d**0.5


by_hand = torch.tensor([[score(i, j) for j in range(T)] for i in range(T)])
packaged = q @ k.T / d**0.5 + sum(relative_terms(q[None], k[None], table))[0]
torch.testing.assert_close(packaged, by_hand)
say(f"All {by_hand.numel()} scores agree.")

# %% [markdown]
# To see what each encoding adds, feed it *the same token* eight times. Any pattern in the scores
# must then come from position.

# %%
same_q, same_k, places = q[:1].expand(T, d), k[:1].expand(T, d), torch.randn(T, d) / 2
plain = same_q @ same_k.T / d**0.5
patterns = {
    "none": plain,
    "absolute": (same_q + places) @ (same_k + places).T / d**0.5,
    "relative": plain + sum(relative_terms(same_q[None], same_k[None], table))[0],
    "rotary": rotate(same_q) @ rotate(same_k).T / d**0.5,
}
cells = pd.DataFrame(
    {"encoding": encoding, "query's place": i + 1, "key's place": j + 1, "score": float(value)}
    for encoding, scores in patterns.items()
    for (i, j), value in np.ndenumerate((scores - plain).numpy())
)

# %%
run.figure(
    "p_fig1_encodings",
    pictures.heat_maps(
        cells, "encoding", "key's place", "query's place", "score", "Added to the score"
    ),
    "In the spirit of Tatariya et al.'s Figure 1: what position adds to the attention scores "
    "between identical tokens, with random weights. Relative and rotary positions are constant "
    "along each diagonal: they know how far apart two tokens are, and not where.",
)

# %% [markdown]
# Without positions, shuffling the input must simply shuffle the output. Such a model is
# **permutation-equivariant**: it sees a bag of tokens. We check that on untrained models.

# %%
tiny = Architecture(layers=2, heads=2, width=32, max_length=16, dropout=0, initial_sd=0.3)
ids, order = torch.arange(5, 15)[None], torch.randperm(10)
moved = {}
for encoding in ENCODINGS:
    encoder = new_model(tiny, encoding, vocabulary=20, seed=0).encoder.requires_grad_(False)
    shuffled_first = encoder(ids[:, order]).last_hidden_state
    shuffled_after = encoder(ids).last_hidden_state[:, order]
    moved[encoding] = float((shuffled_first - shuffled_after).abs().max())
assert moved["none"] < 1e-4 < min(moved[encoding] for encoding in ENCODINGS[1:])
pd.Series(moved, name="largest change in a token's vector").round(3)

# %% [markdown]
# ## Pretraining
#
# **Pretraining** teaches a model its language from raw text, by a guessing game called **masked
# language modelling**. Some tokens are chosen, and the model must name them. Most of those are
# hidden behind a mask token; one in ten is swapped for a random token, and one in ten is left as it
# is.

# %%
rows = pad([np.arange(10, 22)])  # twelve tokens, between the start and end marks
inputs, chosen = mask(rows, probability=0.3, vocabulary=30, rng=np.random.default_rng(1))
pd.DataFrame(
    {
        "text": rows[0],
        "the model sees": np.where(inputs[0] == MASK, "mask", inputs[0].astype(str)),
        "it must name": np.where(np.isin(np.arange(rows.size), chosen), rows[0].astype(str), ""),
    }
).T

# %% [markdown]
# The **loss** is the mean of $-\ln p$ that the model gives the right tokens. Guessing evenly among
# $V$ tokens costs $\ln V$, and lower is better.
#
# Within a language, the models differ in their encoding and in nothing else. They start from the
# same weights where they have the same parts, and see the same batches of text with the same masks
# in the same order.

# %%
settings = run.profile.positions
say(
    f"This profile's models have {settings.model.layers} layers of width {settings.model.width} "
    f"and a vocabulary of up to {settings.corpus.vocabulary:,}. They make "
    f"{settings.pretraining.steps:,} updates of "
    f"{settings.pretraining.batch_size * settings.pretraining.accumulation} sequences. The paper's "
    "have 12 layers of width 768 and 50,000 subwords, and make 37,500 updates of 512."
)

# %%
run.prepare()
losses = pd.DataFrame(
    {"language": code, "encoding": encoding, "step": point["step"], "loss": point["value"]}
    for code, plan in run.plans.items()
    for encoding, unit in plan.models().items()
    for point in run.result(unit) or ()
)
losses = run.write("losses", losses)
run.figure(
    "p_fig2_validation_loss",
    charts.lines(
        losses,
        "step",
        "loss",
        "encoding",
        ("Updates", "Validation loss"),
        column="language",
        size=(2.7, 2.4),
    ),
    "After Tatariya et al.'s Figure 2: the loss on held-out text, for one training each. Look for "
    "the point where a curve leaves the one without positions: there the model starts to use "
    "order.",
)

# %% [markdown]
# ## What we found

# %%
final = losses.pivot_table("loss", "language", "encoding", aggfunc="last")
run.table(
    "final_losses",
    final.rename(name).rename_axis(columns=None).reset_index(),
    "Validation loss at the end. Compare along a row: each language has its own tokens",
)
if len(final):
    wins = final.idxmin(axis=1).value_counts()
    say(
        "The lowest loss goes to "
        + ", ".join(f"**{e}** in {n}" for e, n in wins.items())
        + f" of {len(final)} languages."
    )

# %% [markdown]
# The paper finds relative positions best in every language, and absolute ones slow to get going
# even at its scale. A short training favours whatever learns fastest, so a curve that is still
# falling says little about where it would end.
#
# ## Exercises
#
# **1.** Put three extra tokens in front of a sequence. For which encodings can the score between
# two of the original tokens change? Check it for rotary positions.
#
# <details><summary>Answer</summary>
#
# ```python
# later_q, later_k = (rotate(torch.cat([torch.zeros(3, d), x]))[3:] for x in (q, k))
# torch.allclose(later_q @ later_k.T, rotate(q) @ rotate(k).T, atol=1e-4)
# ```
#
# Only for absolute positions. Turning both vectors by the same extra angle leaves the angle between
# them as it was.
# </details>
#
# **2.** A model without positions sees *[mask] bites [mask]*. What can you say about its two
# guesses?
#
# <details><summary>Answer</summary>
#
# ```python
# logits = new_model(tiny, "none", 20, seed=0)(torch.tensor([[MASK, 7, MASK]])).logits[0]
# torch.allclose(logits[0], logits[2], atol=1e-4)
# ```
#
# They are identical, however long it trains. That is one reason why its loss stays high.
# </details>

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
# **You will learn** how four encodings tell a model about order, and to write the loop that
# pretrains one. **Time:** about 60 minutes.
#
# **Reads** each language's text and tokenizer. **Writes** `losses`, and keeps the models.

# %%
import copy
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from polyprobe import plots
from polyprobe.book import Chapter, counted, lacking, say
from polyprobe.corpora import grammar
from polyprobe.positions import batches, pretraining, settings, subwords
from polyprobe.positions.encodings import ENCODINGS, Relative, Rotary

# %% tags=["parameters"]
profile = "demo"  # demo, findings, laptop, paper, or the path of your own .yml file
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
# naming one of their variants, and *we chose* this one. Rotary positions (Su et al. 2024) are our
# addition, because current models use them.
#
# Here is the relative score, written out for each pair of tokens. The package gets the same scores
# faster, by multiplying whole matrices:

# %%
torch.manual_seed(0)
T = 8
d = 16
q = torch.randn(T, d)
k = torch.randn(T, d)
table = torch.randn(2 * T - 1, d)


def score(i: int, j: int) -> torch.Tensor:
    a = table[i - j + T - 1]  # the middle row is offset 0
    return (q[i] @ k[j] + q[i] @ a + k[j] @ a) / d**0.5


by_hand = torch.tensor([[score(i, j) for j in range(T)] for i in range(T)])
packaged = q @ k.T / d**0.5 + sum(Relative.products(q[None], k[None], table))[0]
torch.testing.assert_close(packaged, by_hand)
say(f"All {by_hand.numel()} scores agree.")

# %% [markdown]
# To see what each encoding adds, feed it *the same token* eight times. Any pattern in the scores
# must then come from position.

# %%
same_q = q[:1].expand(T, d)
same_k = k[:1].expand(T, d)
places = torch.randn(T, d) / 2
plain = same_q @ same_k.T / d**0.5
patterns = {
    "none": plain,
    "absolute": (same_q + places) @ (same_k + places).T / d**0.5,
    "relative": plain + sum(Relative.products(same_q[None], same_k[None], table))[0],
    "rotary": Rotary().turn(same_q) @ Rotary().turn(same_k).T / d**0.5,
}
cells = pd.DataFrame(
    {"encoding": encoding, "query's place": i + 1, "key's place": j + 1, "score": float(value)}
    for encoding, scores in patterns.items()
    for (i, j), value in np.ndenumerate((scores - plain).numpy())
)

# %%
run.figure(
    "p_fig1_encodings",
    plots.heat_maps(
        cells, "encoding", "key's place", "query's place", "score", "Added to the score"
    ),
    "In the spirit of Tatariya, Poelman & de Lhoneux (2025), Figure 1. Each cell is what a "
    "positional encoding adds to the attention score between two identical tokens, with random "
    "weights.",
    advice="Relative and rotary positions are constant along each diagonal: they know how far "
    "apart two tokens are, and not where.",
)

# %% [markdown]
# ### Without positions, a model sees a bag of tokens
#
# Without positions, shuffling the input must simply shuffle the output. Such a model is
# **permutation-equivariant**. We check that on untrained models.

# %%
tiny = settings.Architecture(layers=2, heads=2, width=32, max_length=32, dropout=0, initial_sd=0.3)
ids = torch.arange(5, 15)[None]
order = torch.randperm(10)
moved = {}
for encoding in ENCODINGS:
    network = pretraining.new_model(tiny, encoding, vocabulary=20, seed=0).encoder
    shuffled_first = network(ids[:, order]).last_hidden_state
    shuffled_after = network(ids).last_hidden_state[:, order]
    moved[encoding] = (shuffled_first - shuffled_after).abs().max().item()
assert moved["none"] < 1e-4 < min(moved[encoding] for encoding in list(ENCODINGS)[1:])
pd.Series(moved).round(3).to_frame("largest change in a token's vector")

# %% [markdown]
# ## Pretraining
#
# **Pretraining** teaches a model its language from raw text, by a guessing game called **masked
# language modelling**. Some tokens are chosen, and the model must name them. Most of those are
# hidden behind a mask token; one in ten is swapped for a random token, and one in ten is left as it
# is.

# %%
rows = batches.pad([np.arange(10, 22)])  # twelve tokens, between the start and end marks
inputs, chosen = pretraining.mask(
    rows, probability=0.3, vocabulary=30, rng=np.random.default_rng(1)
)
pd.DataFrame(
    {
        "text": rows[0],
        "the model sees": np.where(inputs[0] == subwords.MASK, "mask", inputs[0].astype(str)),
        "it must name": np.where(np.isin(np.arange(rows.size), chosen), rows[0].astype(str), ""),
    }
).T

# %% [markdown]
# The **loss** is the mean of $-\ln p$ that the model gives the right tokens. Its unit is the
# **nat**. Guessing evenly among $V$ tokens costs $\ln V$, and lower is better.
#
# ### The training loop
#
# We train a tiny model here, on a generated language. First its text becomes token ids:

# %%
folder = Path((scratch := tempfile.TemporaryDirectory()).name)
text = [" ".join(sentence.tree.words) for sentence in grammar.Grammar(0, 1).sentences(1000)]
(folder / "text").write_bytes("\n".join(text).encode())
tokenizer = subwords.train_tokenizer(folder / "text", vocabulary=150)
subwords.write_store(text, tokenizer, folder / "text", tiny.max_length)
sentences = subwords.Store(folder / "text")

# %% [markdown]
# Each step masks a batch of sentences, measures the loss, and moves every weight a little way down
# its slope. The size of that move, the **learning rate**, rises during a **warm-up** and then
# decays. A batch holds sentences of like length, so we divide its summed loss by the number of
# tokens that an average batch hides: then every token counts the same.

# %%
ENCODING = "relative"  # try "none"
STEPS = 40  # try 400
BATCH = 16
RATE = 5e-3
WARMUP = 10
HIDDEN = 0.2
CHECKED = min(STEPS, 20)
model = pretraining.new_model(tiny, ENCODING, vocabulary=150, seed=0).train()
optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0)
order = batches.Batches(len(sentences), sentences.lengths, BATCH, seed=0)
expected = HIDDEN * BATCH * len(sentences.ids) / len(sentences)

for step in range(1, STEPS + 1):
    rows = batches.pad([sentences[i] for i in order[step - 1]])
    inputs, chosen = pretraining.mask(rows, HIDDEN, 150, np.random.default_rng([0, 2, step - 1]))
    logits = model(torch.tensor(inputs), torch.tensor(rows != subwords.PAD)).logits
    log_p = logits.flatten(0, 1).log_softmax(-1)[chosen, rows.flat[chosen]]
    (-log_p.sum() / expected).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.param_groups[0]["lr"] = RATE * min(step / WARMUP, (WARMUP / step) ** 0.5)
    optimizer.step()
    optimizer.zero_grad()
    if step == CHECKED:
        early = copy.deepcopy(model)
say(
    f"After {counted(STEPS, 'step')}, the last batch has a loss of {-log_p.mean():.2f}. Even "
    f"guessing costs {np.log(150):.2f}."
)

# %% [markdown]
# Forty steps only begin the descent, so give it more if you like. The package's loop adds
# checkpoints and skips needless work. It must reach the same model. We compare early, since tiny
# differences in rounding grow with every step.

# %%
recipe = settings.Pretraining(CHECKED, BATCH, 1, RATE, WARMUP, 0, HIDDEN, evaluate_every=CHECKED)
packaged = pretraining.new_model(tiny, ENCODING, vocabulary=150, seed=0)
pretraining.pretrain(packaged, sentences, sentences, recipe)
torch.testing.assert_close(packaged(ids).logits, early(ids).logits, atol=1e-3, rtol=0)
say(f"After {counted(CHECKED, 'step')}, the two models agree.")

# %% [markdown]
# ### This run's models
#
# Within a language, the models start from the same random weights where they have the same parts,
# and see the same batches of text with the same masks in the same order.
#
# A small model first learns which tokens are frequent and which occur together. It then stays on
# that **plateau** until some head finds its neighbours, which can take longer than a laptop has.
# With a **local start**, the first layer's heads begin by preferring the tokens one and two places
# away. All weights are still learnt, but the start is a *prior* of ours, which the paper lacks. The
# **optimizer** is the rule that turns slopes into moves: AdamW as above, or Muon, which evens out a
# matrix's move over all its directions.

# %%
size = run.settings.model
recipe = run.settings.pretraining
say(
    f"This profile's models have {size.layers} layers of width {size.width} and a vocabulary of up "
    f"to {run.settings.corpus.vocabulary:,}. They make {recipe.steps:,} updates of "
    f"{recipe.batch_size * recipe.accumulation} sequences, with {recipe.optimizer} and a "
    f"{recipe.start} start. The paper's have 12 layers of width 768 and 50,000 subwords, and make "
    "37,500 updates of 512."
)

# %%
losses = run.write("losses", run.pretrain(run.languages, run.encodings).drop(columns="start"))
run.figure(
    "p_fig2_validation_loss",
    plots.lines(losses, "step", "loss", "encoding", column="language"),
    "After Tatariya, Poelman & de Lhoneux (2025), Figure 2. The masked-language-modelling loss "
    f"on held-out text, in nats, during pretraining. Each line is one model of {size.layers} "
    "layers, with one positional encoding.",
    advice="Look for the point where a curve leaves the one without positions: there the model "
    "starts to use order.",
    lacks=lacking(losses, "encoding"),
)
final = losses.pivot_table("loss", "language", "encoding", aggfunc="last")
run.table(
    "final_losses",
    final,
    "Validation loss at the end. Compare along a row: each language has its own tokens",
)

# %% [markdown]
# ### How much is owed to the start?
#
# The profile can train some languages from the other start too. It changes nothing without
# positions.

# %%
starts = [recipe.start, *run.settings.replications.starts]
both = run.pretrain(run.replicated, run.encodings, starts)
if len(both):
    run.figure(
        "loss_by_start",
        plots.lines(both, "step", "loss", "encoding", column="language", row="start"),
        "The loss on held-out text during pretraining, from a local and from a random start. "
        "Each line is one model.",
        advice="Where the curves change their order or their distance, a ranking of encodings is "
        "about the start as much as about the encodings.",
    )
else:
    say("This profile has one start only. The profile findings has both, in two languages.")

# %% [markdown]
# ## Several languages in one model
#
# A profile can also name **mixtures**, such as `mixtures: {both: {en: 3, it: 1}}`. Each gets one
# vocabulary, and a model for each encoding. Every update reads its languages in those shares.

# %%
if len(mixed := run.write("mixtures", run.pretrain_mixtures())):
    run.table("mixture_losses", mixed, "Each language's held-out loss, under a model of several")
else:
    say("This profile names no mixture.")

# %% [markdown]
# ## What the book's run found
#
# *This section is about the committed run of the profile `findings`. If you have run the notebook
# with another profile, your outputs above will differ.*
#
# What do the models learn with and without positions? With relative positions they reach the lowest
# loss in all 7 languages, and absolute positions come next. Without positions the loss stays about
# 1.6 nats higher than with relative ones.
#
# That gap is large in every language. The order of the two encodings is less sure: these models are
# tiny, start with a preference for neighbouring tokens, and are mostly trained once.
#
# ## Exercises
#
# The answers are for the demo, which is the default `profile`.
#
# **1.** Put three extra tokens in front of a sequence. For which encodings can the score between
# two of the original tokens change? Check it for rotary positions, with `Rotary().turn`, which
# takes a row's number for its position.
#
# <details><summary>Answer</summary>
#
# ```python
# later_q, later_k = (Rotary().turn(torch.cat([torch.zeros(3, d), x]))[3:] for x in (q, k))
# change = (later_q @ later_k.T - Rotary().turn(q) @ Rotary().turn(k).T).abs().max()
# print(f"The largest change is {change:.4f}.")
# assert change < 1e-4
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
# masked = torch.tensor([[subwords.MASK, 7, subwords.MASK]])
# logits = pretraining.new_model(tiny, "none", 20, seed=0)(masked).logits[0]
# print(logits[[0, 2], :4].detach().numpy().round(2))
# assert torch.allclose(logits[0], logits[2], atol=1e-4)
# ```
#
# They are identical, however long it trains. That is one reason why its loss stays high.
# </details>

# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 7. Which tasks need positions, and in which languages?
#
# We now put notebook 06's models to work on four tasks. The quantity to watch is the **cost of
# removing positions**: a model's score with them, minus its score without. A score is a share from
# 0 to 1, or a percentage. A **point** is one percent, or 0.01. If the trade-off hypothesis carries
# over to language models, that cost should be smaller where morphology is richer, or order is
# freer.
#
# **You will learn** how a parser is scored, how to tell whether a model has learnt anything, and
# how to measure what a task loses without word order. **Time:** about 90 minutes.
#
# **Reads** the pretrained models, the task data, and notebook 05's `typology`. **Writes** `scores`,
# `baselines`, `controls`, `gates`, `phenomena`, `encoder_scores`, `encoder_gates`,
# `replications` and `sweep`.

# %%
import tempfile

import numpy as np
import pandas as pd
import torch

import polyprobe as pp
from polyprobe import plots, pretrained, stats
from polyprobe.book import Chapter, lacking, listed, say
from polyprobe.corpora import grammar
from polyprobe.experiments import reported
from polyprobe.positions import batches, heads, pretraining, settings
from polyprobe.positions.tasks import TASKS, ner, ud
from polyprobe.positions.toy import toy_model

# %% tags=["parameters"]
profile = "demo"  # demo, findings, laptop, paper, or the path of your own .yml file
language = None  # one language's code; None for all that the profile has
out = None  # the run's folder; None for runs/<profile>

# %%
run = Chapter("07", profile, language, out)
run

# %% [markdown]
# ## The tasks
#
# For three of them we **fine-tune**: add a small output layer, and go on training the whole model
# on the task. After each pass over the training data we score the dev split, keep the best weights,
# and test those once. We repeat that with several **seeds** for the random numbers.
#
# **Parsing.** A *biaffine* parser (Dozat & Manning 2017) gives a score to every possible arc from a
# word to a head. It makes two vectors of each word: $d$ for the word as a dependent, and $h$ for it
# as a head. The arc from word $i$ to head $j$ then scores $(W d_i + b) \cdot h_j$. The first term
# says how well the two fit, and $b \cdot h_j$ how likely $j$ is to be a head at all.

# %%
size = settings.Architecture(layers=1, heads=2, width=8, max_length=8, dropout=0, initial_sd=0.3)
encoder = pretraining.new_model(size, "relative", vocabulary=10, seed=0).encoder
parser = heads.Parser(encoder, train=[]).eval().requires_grad_(False)
W = torch.nn.init.normal_(parser.arc.weight)
b = parser.arc.bias
three_words = [batches.Pieces(ids=np.array([5, 6, 7]), counts=np.ones(3, int))]

x = torch.cat([parser.root[None], batches.word_vectors(encoder, three_words)])  # the root first
d, h, *_ = parser.project(x).split(parser.sizes, dim=-1)
by_hand = torch.tensor([[(W @ d[i] + b) @ h[j] for j in range(4)] for i in range(4)])
torch.testing.assert_close(parser(three_words)[0][0], by_hand)
say(f"All {by_hand.numel()} scores of this untrained parser agree with the package's.")

# %% [markdown]
# Each word's best head alone may not make a tree, so *we chose* to decode the best tree with a
# single root. In this toy case, *dogs* and *bark* each like the other best:

# %%
words = ["(root)", "big", "dogs", "bark"]
arcs = np.array([[0, 0, 0, 0], [1, 0, 9, 2], [3, 1, 0, 8], [6, 0, 7, 0]])  # [dependent, head]
pd.DataFrame(
    {
        "best head alone": [words[head] for head in arcs[1:].argmax(axis=1)],
        "head in the best tree": [words[head] for head in heads.best_tree(arcs)],
    },
    index=words[1:],
)

# %% [markdown]
# The **unlabelled attachment score (UAS)** is the share of words with the right head. The
# **labelled** one, **LAS**, wants the right relation too.

# %%
gold = grammar.Grammar(0, 0).sentences(9)[8].tree
swapped = [{"nsubj": "obj", "obj": "nsubj"}.get(relation, relation) for relation in gold.relations]
by_hand = np.mean([ours == right for ours, right in zip(swapped, gold.relations, strict=True)])
packaged = ud.attachment_scores([gold], [(gold.heads, swapped)])
assert packaged == {"las": by_hand, "uas": 1}
say(
    f"Mistaking subject for object in {len(swapped)} words leaves UAS at 1, and LAS at "
    f"{by_hand:.2f}."
)

# %% [markdown]
# **Entities.** Each word gets a tag: `B-` begins a name, `I-` continues it, and `O` is outside. A
# name counts only if both its span and its type are right. **F1** is twice the number of right
# names, over the number found plus the number there are.

# %%
tags = ["B-PER", "I-PER", "O", "B-LOC"]
words = ["Ada", "Lovelace", "left", "London"]
found = [f"{' '.join(words[start:end])} ({kind})" for start, end, kind in sorted(ner.spans(tags))]
say(f"In “{' '.join(words)}”, the tags {' '.join(tags)} mark {listed(found)}.")

# %% [markdown]
# **Topics.** One label for the sentence, scored by **accuracy**: the share that is right.
#
# **Minimal pairs** need no fine-tuning. We ask which of two sentences the pretrained model finds
# likelier, by **pseudo-log-likelihood** (Salazar et al. 2020): mask each token in turn, and add up
# the log-probabilities of the true ones.
#
# $$\mathrm{PLL}(w) = \sum_t \log P(w_t \mid w_1, \dots, w_{t-1}, \square, w_{t+1}, \dots, w_n)$$
#
# The paper computes it with the library minicons. Here it is three ways, on a toy model that
# we pretrain for a second on a generated language.


# %%
@torch.no_grad()
def pll(folder: str, sentence: str) -> float:
    model = pretrained.load_model(folder, True)
    tokenizer = pretrained.load_tokenizer(folder)
    ids = tokenizer(sentence, return_tensors="pt").input_ids
    total = 0.0
    for t in range(1, ids.shape[1] - 1):
        masked = ids.clone()
        masked[0, t] = tokenizer.mask_token_id
        total += float(model(masked).logits[0, t].log_softmax(-1)[ids[0, t]])
    return total


# %%
scratch = tempfile.TemporaryDirectory()
folder = toy_model("relative", scratch.name)
sentence = " ".join(gold.words[:3])
ways = {"by hand": pll(folder, sentence)}
for scorer in ("polyprobe", "minicons"):
    (ways[scorer],) = pp.pseudo_log_likelihood(folder, [sentence], scorer=scorer, device=run.device)
np.testing.assert_allclose(list(ways.values()), ways["by hand"], rtol=1e-4)
each = listed(f"{value:.3f} ({way})" for way, value in ways.items())
say(f"The pseudo-log-likelihood of “{sentence}” is {each}.")

# %% [markdown]
# The paper's pairs are **MultiBLiMP**'s (Jumelet et al. 2026), in which a verb does or does not
# agree with its subject.
#
# The paper does not say whether it sums or averages over tokens, nor whether it also masks the rest
# of a word (Kauf & Ivanova 2023). *We chose* the plain sum, as MultiBLiMP does; `scores.csv` has
# all four for published pairs, and only the first for pairs that are generated from a treebank.
#
# A sentence's score hides *where* the model was surprised. A word's **surprisal** is minus its
# log-probability, and `pp.surprisal` gives it word by word. It also hides the rest of a word while
# it scores a piece, so these values need not add up to the score above. The
# [tutorial](../docs/tutorial.md) in `docs/tutorial.md` takes it from a sheet of items to a mixed
# model and a figure.

# %%
pp.surprisal(folder, sentence, device=run.device)[["word", "tokens", "surprisal"]].round(2)

# %% [markdown]
# ## Scores
#
# Beside the encodings of notebook 06 there is one more arm, **zeroed**, which is Ghosh et al.'s
# method: pretrain with absolute positions, set them to zero, and fine-tune.
#
# A score means little alone, so each has two **controls**:
#
# - **untrained**: the same model, from the same start, fine-tuned with no pretraining. To save
#   time, a profile may train this **twin** for some encodings only.
# - **baseline**: the best method that needs no network. Give each word its commonest arc, or its
#   commonest tag; classify a topic by its character n-grams; prefer the sentence whose tokens, or
#   pairs of tokens, are commoner in the text. (An **n-gram** is a run of n letters or tokens.)
#
# A profile can add a third, `pretrained`: a large multilingual model under the same output layer.

# %%
seeds = run.seeds  # try [1, 2]
finetuned = run.finetune(run.tasks, run.languages, run.encodings, seeds)
found = pd.concat([finetuned, run.score_pairs(run.languages, run.encodings)])
scores = run.write("scores", found.drop(columns="baseline"))
twinned = run.twinned  # try run.encodings
controls = run.controls(run.tasks, run.languages, twinned)
run.write("controls", controls)
plainest = found.assign(value=found.baseline).dropna(subset="value")
plainest = plainest[["language", "task", "metric", "value"]]
run.write("baselines", plainest.drop_duplicates(["language", "task", "metric"]))
phenomena = run.write("phenomena", run.phenomena(run.languages, run.encodings))

# %% [markdown]
# ### Gates
#
# A model passes its **gate** if it beats both its untrained twin and the best baseline by more than
# luck. Notebook 09 gives a claim a verdict only if the models with positions pass in most
# languages. (One without them need not: that it learns nothing useful may be the finding.)
#
# A share $p$ of $n$ test items has a standard error of $\sqrt{p(1-p)/n}$, and luck gives a lead of
# 1.645 standard errors one time in twenty. We also ask for 2 points at the least. Here is the gate
# of a made-up model, with one seed and 200 test items:

# %%
score = 0.80
untrained = 0.62
baseline = 0.76
items = 200
rival = max(untrained, baseline)
p = (score + rival) / 2
margin = max(0.02, 1.645 * np.sqrt(p * (1 - p) / items))

cell = {"language": "toy", "task": "topic", "encoding": "relative", "name": "relative"}
rivals = cell | {"control": ["untrained", "baseline"], "value": [untrained, baseline]}
toy = stats.gates(pd.DataFrame([cell | {"value": score}]), pd.DataFrame(rivals | {"items": items}))
np.testing.assert_allclose(toy.margin, margin)
toy.drop(columns=["language", "task", "encoding"]).round(3)

# %% [markdown]
# With several seeds, their variance is added under the root. Now this run's models:

# %%
judged = reported.main_metric(scores[scores.encoding.isin(twinned)])
gates = run.write("gates", stats.gates(judged, reported.main_metric(controls)))


def leads_of(gates: pd.DataFrame, by: str) -> pd.DataFrame:
    leads = 100 * (gates.score - gates[["untrained", "baseline"]].max(axis=1))
    shown = leads.map("{:z.1f}".format).astype(str).str.replace("-", "−")
    gates = gates.assign(shown=shown + gates.passed.map({True: " passed", False: ""}).astype(str))
    return gates.pivot(index=["language", by], columns="task", values="shown").fillna("–")


run.table(
    "gate_leads",
    leads_of(gates, "encoding"),
    "Each model's lead over its stronger control, in points. With few test items, even a large "
    "lead may not pass. The minimal pairs are each language's main set, which in findings is "
    "generated, and is not Table 6's MultiBLiMP",
)

# %%
shown = [encoding for encoding in twinned if encoding != "zeroed"][-1:]
beside = reported.main_metric(controls.query("control != 'untrained' or name in @shown"))
run.figure(
    "scores_and_controls",
    plots.scores_by_task(reported.as_table6(scores.query("encoding in @shown")), beside),
    "One encoding's test scores beside their controls. Filled marks are pretrained models, with "
    "one standard deviation over seeds. Hollow marks are their untrained twins, and grey bars "
    "the best baseline. Where minimal pairs are generated from a treebank, these are the pairs "
    "of agreement.",
    advice="To pass its gate, the filled mark must lie far enough to the right of both.",
)

# %% [markdown]
# ### The paper's Figure 3
#
# The paper's minimal pairs are MultiBLiMP's. Pairs that we generate from a treebank are another
# test, so they stay out of its figures and of Table 6, and have a section of their own below. A
# task that half of a run's languages lack gets no panel.

# %%
unlike = [c for c in run.languages if run.settings.languages[c].minimal_pairs == "generated"]
alike = "task != 'minimal_pairs' or language not in @unlike"
published = phenomena.query("set == 'MultiBLiMP' and phenomenon == 'all' and language in @unlike")
published = published.assign(task="minimal_pairs", metric="accuracy", value=published.accuracy)
published = published.assign(encoding=published.name).query("encoding in @run.encodings")
ours = reported.as_table6(pd.concat([scores.query(alike), published]))
theirs = reported.reported_scores()


def for_figure(rows: pd.DataFrame, gates: pd.DataFrame) -> pd.DataFrame:
    """With the languages in one order, and with whether each task passes its gate in most."""
    passing = gates.groupby("task").passed.mean()
    rows = rows.assign(passed=~rows.task.isin(passing.index[passing <= 0.5]))
    rows = rows[rows.groupby("task").language.transform("nunique") > rows.language.nunique() / 2]
    by_name = rows.sort_values("language", key=lambda c: c.map(plots.name), kind="stable")
    return by_name.sort_values("task", key=lambda c: c.map(list(TASKS).index), kind="stable")


drawn = for_figure(ours, gates.query("encoding == 'relative'"))
theirs = for_figure(theirs, gates[:0])
run.figure(
    "p_fig3_scores",
    plots.scores_by_task(drawn),
    "After Tatariya, Poelman & de Lhoneux (2025), Figure 3. Test scores of models of "
    f"{run.settings.model.layers} layers, by positional encoding, after a "
    f"{run.settings.pretraining.start} start. Marks are means over seeds, and bars one standard "
    "deviation. “Gate not passed” marks a task on which at most half of the models with relative "
    "positions clearly beat an untrained model and a baseline. Each panel has its own scale.",
    advice="The distance from the black mark to the others is the cost of removing positions.",
    lacks=lacking(drawn, "task", "encoding"),
)

# %% [markdown]
# Where the gates are not passed, a gain says what the *architecture* can do with the task's own
# data. Minimal pairs are the one task without fine-tuning, so they show most plainly how short a
# small profile's pretraining is. A model can even fall *below* chance there: if it knows little,
# its sum favours the sentence with fewer tokens (exercise 2). Here are all the numbers.

# %%
both = pd.concat(
    [ours.assign(source=run.origin("scores")), theirs[theirs.language.isin(ours.language)]]
)
both["score"] = both.value.map("{:.2f}".format) + both.sd.map(" ± {:.2f}".format).where(
    both.sd >= 0, ""
)
table6 = both.pivot(index=["language", "source", "encoding"], columns="task", values="score")
run.table(
    "p_table6_scores",
    table6[both.task.unique()].fillna("–"),
    "Our Table 6, with the paper's rows for the same languages: mean ± standard deviation over "
    "seeds",
)

# %% [markdown]
# ## Which tasks need positions? Ask an encoder that knows the words
#
# A small model knows too few words to tell a topic, and what it cannot do it cannot lose. So we
# also put the profile's `encoders` through the tasks. These are models that others have pretrained.
# Each is fine-tuned as ours are, once with its positions **intact**, and once with them **zeroed**
# and kept at zero. It gets minimal pairs too, if it has the output layer for masked words.
#
# Zeroing is Ghosh et al.'s method, and the paper's objection to it holds here. The model learnt
# with positions, so zeroing also damages it, and the cost is an upper bound. A small cost shows
# that a task hardly needs order, and a large one could be damage. Nor can zeroing rank the
# encodings.
#
# `findings` has multilingual MiniLM, on a few hundred sentences of each task. It was chosen from
# three encoders for its test scores in a trial, chiefly on Tamil's topics, which flatters it a
# little at its gates. It has no untrained twin, so its gate is against the baselines alone. The
# baseline for parsing knows the order of the words, so it is a rival for the intact arm only.

# %%
encoder_scores = run.write("encoder_scores", run.score_encoders(languages=run.languages))
rivals = reported.main_metric(run.encoder_baselines(run.languages))
intact = reported.main_metric(encoder_scores).query("positions == 'intact' and task in @run.tasks")
encoder_gates = run.write("encoder_gates", stats.gates(intact, rivals, by="encoder"))
if encoder_scores.empty:
    say("This profile names no encoders. The profile findings has one.")
else:
    caption = "The intact encoder's lead over the best baseline, in points"
    run.table("encoder_leads", leads_of(encoder_gates, "encoder"), caption)

# %%
for number, (encoder, rows) in enumerate(encoder_scores.groupby("encoder", sort=False), 1):
    arms = reported.as_table6(rows.assign(encoding=rows.positions))
    arms = for_figure(arms, encoder_gates[encoder_gates.encoder == encoder])
    run.figure(
        "p_fig3_encoders" + (f"_{number}" if number > 1 else ""),
        plots.scores_by_task(arms, rivals),
        f"After Tatariya, Poelman & de Lhoneux (2025), Figure 3. Test scores of {encoder}, "
        "fine-tuned with its positions intact and zeroed. Marks are means over seeds, with one "
        "standard deviation where there are several. Grey bars are the best baseline. Each panel "
        "has its own scale.",
        advice="The distance between a language's two marks is the cost of zeroing.",
        lacks=lacking(arms, "task"),
    )

# %% [markdown]
# Here is the paper's own figure, in which each model was pretrained with its encoding.

# %%
run.figure(
    "p_fig3_scores_paper",
    plots.scores_by_task(theirs),
    "Tatariya, Poelman & de Lhoneux (2025), Figure 3, redrawn from their Table 6. Test scores by "
    "positional encoding. Marks are means over seeds, and bars one standard deviation. Each "
    "panel has its own scale.",
    advice="Parsing collapses without positions, and topics lose far less.",
)

# %% [markdown]
# Do not expect our parsers without positions to match the paper's, even at its scale. The public
# version of the authors' toolkit, texieve, does not decode trees, and appears to misalign labels
# with words. We do not know whether the paper's runs used that version, so we take its very low
# scores as no target. Table 6 also prints the same entity scores for Hebrew and Hungarian, probably
# in error; we use them as printed.

# %% [markdown]
# ## Minimal pairs, by phenomenon
#
# Published minimal pairs exist for few languages, so a profile can have them **generated** from a
# treebank. We swap a verb for an attested form that differs in one feature of agreement, or swap
# two words whose order the treebank shows to be fixed. The pairs are balanced, so that the shorter
# sentence wins half, and so does the word that is commoner in the treebank. (Our baselines count
# tokens in other text, so they can stray from half.) No person has checked them, so any published
# sets that the profile names stand beside them. `findings` has MultiBLiMP for English and Turkish
# only, BL2MP for Basque, CLAMS for Hebrew and TurBLiMP for Turkish.
#
# The two kinds are never pooled. Without positions, two sentences that differ only in order are a
# tie by construction, so the swaps must favour positions. `scores` and the gates use only the
# pairs of agreement.


# %%
def interval(whole: tuple) -> tuple[float, float]:
    """Pairs of one phenomenon are alike, so the phenomena are the units, if there are five."""
    parts = phenomena.query("language == @whole.language and set == @whole.set")
    parts = parts.query("name == @whole.name and phenomenon != 'all'")
    pairs = parts.loc[parts.index.repeat(parts.pairs)].reset_index(drop=True)
    units = pairs.phenomenon if len(parts) >= 5 else pairs.set
    return stats.accuracy_interval(pairs.accuracy, units)


shown = phenomena.query("phenomenon == 'all'").eval("estimate = accuracy")
shown[["low", "high"]] = np.reshape([interval(whole) for whole in shown.itertuples()], (-1, 2))
run.figure(
    "minimal_pairs_by_set",
    plots.intervals(shown, "{language}, {set}", "Accuracy", "name", zero=0.5),
    "Accuracy on each set of minimal pairs, for each positional encoding and for counts of "
    "single tokens (unigram) and of pairs of tokens (bigram). Bars are 95% intervals: over a "
    "set's phenomena if it has five or more, and otherwise over its pairs.",
    advice="A model has learnt grammar only where it lies to the right of both counts.",
)

# %%
generated = phenomena[phenomena.set.str.startswith("generated ") & (phenomena.phenomenon != "all")]
if len(generated):
    run.table(
        "generated_pairs",
        generated.pivot_table("accuracy", ["language", "phenomenon", "pairs"], "name"),
        "Accuracy on the generated pairs, named by Universal Dependencies' features and relations. "
        "phenomena.csv has the published sets' phenomena too",
    )

# %% [markdown]
# ## Another seed, another start
#
# The error bars above cover only the luck of fine-tuning. To see the luck of pretraining, and what
# the ranking of encodings owes to the start, the profile can pretrain some languages again.

# %%
again = run.settings.replications
replications = run.write("replications", run.replicate(run.replicated, again.seeds, again.starts))
las = replications.query("metric == 'las'")
first = las[las.pretraining_seed == run.settings.pretraining.seed]
if las.empty:
    say("This profile pretrains each model once. The profile findings repeats two languages.")
else:
    by_start = first.pivot_table("value", ["language", "start"], "encoding")
    run.table("las_by_start", by_start, "LAS from each start")
    noise = stats.seed_noise(las[las.start == run.settings.pretraining.start])
    run.table(
        "seed_noise",
        noise,
        "Standard deviations of LAS over the seeds of each stage, and how many times too small a "
        "standard error from fine-tuning seeds alone is (understated)",
    )

# %% [markdown]
# ## In which languages?
#
# Now the paper's central figures. Each panel orders the languages by one of notebook 05's proxies.
# Under the trade-off hypothesis the marks would *converge toward the right*. Each figure comes
# twice: from this run, and from the paper's Tables 1 and 6.

# %%
typology = run.read("typology") if run.encodings else reported.reported_typology()[:0]
codes = reported.reported_typology().language.unique()
say(f"The paper's languages are {listed(f'{plots.name(code)} ({code})' for code in codes)}.")


def against(figure: str, number: int, what: str, measures: list[str]) -> None:
    cited = f"Tatariya, Poelman & de Lhoneux (2025), Figure {number}"
    sources = [("", f"After {cited}", drawn, typology)]
    redrawn = f"{cited}, redrawn from their Tables 1 and 6"
    sources += [("_paper", redrawn, theirs, reported.reported_typology())]
    for suffix, source, scores, proxies in sources:
        run.figure(
            figure + suffix,
            plots.scores_by_proxy(scores, proxies, measures),
            f"{source}. Test scores against {what}. Marks are means over seeds for each positional "
            "encoding, joined by a line, and bars are one standard deviation. A language's code "
            "stands above its marks.",
            advice="See whether the gap to the black line narrows toward the right.",
            lacks=lacking(scores[scores.language.isin(proxies.language)], "task", "encoding"),
        )


variety = "the subwords' accessor variety (AV) and moving-average type-token ratio (MATTR)"
against("p_fig4_morphology", 4, variety, ["av", "mattr"])

# %%
against("p_fig5_efficiency", 5, "how evenly a subword's successors are used (η)", ["eta"])

# %%
entropy = "the entropy of head direction (HDE), and of the order of subject and object (SO-ROE)"
against("p_fig6_word_order", 6, entropy, ["hde", "so_roe"])

# %%
run.figure(
    "p_fig9_fertility",
    plots.scores_by_proxy(ours[ours.task == "ud"], typology, ["fertility"]),
    "After Tatariya, Poelman & de Lhoneux (2025), Figure 9. Parsing scores against fertility, "
    "the number of subwords in a word. Marks are means over seeds for each positional encoding, "
    "and bars one standard deviation. A language's code stands above its marks.",
    advice="The paper prints no fertilities, so we cannot redraw its own. If the upper marks "
    "fall, a narrowing gap may just mean a harder language, as the paper points out.",
    lacks=lacking(ours[ours.task == "ud"], "encoding"),
)

# %% [markdown]
# The paper judges these by eye, and sees no trend. Notebook 09 tests them.
#
# ## Where there is a trade-off, we find it
#
# Would we see a trade-off if there were one? That takes a **positive control**. We start from the
# generated language with fixed order and no case, and turn one **dial** of its grammar at a time:
# `freedom`, the share of sentences that are shuffled, or `case`, the share of nouns that mark it.
# These models are tiny, whatever the profile. First, what goes wrong without positions:

# %%
parses = pd.DataFrame()
if run.dials:
    parses = run.parses(["none", "relative"], run.seeds[0], freedom=0, case=0)
    tags = parses[parses.encoding == "none"].groupby("sentence").tag.agg(list)
    first = next(n for n, own in tags.items() if len(own) == 7 and own.count("NOUN") == 3)
    parses = parses[parses.sentence == first].assign(parse="Positions: " + parses.encoding)
run.figure(
    "parse_with_and_without",
    plots.parses(parses),
    "One test sentence of the generated language fixed-nocase (the first with seven words and "
    "three nouns), parsed without and with positions. Arrows point from heads, and errors are "
    "dashed and bold.",
    advice="A bag of words shows neither which noun is the subject, nor to which noun a "
    "determiner belongs.",
)

# %%
sweep = run.sweep(run.dials, run.seeds)
if not run.chosen:  # the sweep belongs to no language
    run.write("sweep", sweep)
curves = sweep.groupby(["dial", "setting"]).cost.agg(cost="mean", low="min", high="max")
dials = {"freedom": "Freeing the order, without case", "case": "Adding case, in fixed order"}
labels = ("Setting of the dial", "LAS lost without positions (0.1 is 10 points)")
run.figure(
    "cost_by_dial",
    plots.lines(
        curves.rename(dials).reset_index(), "setting", "cost", None, labels, 0, column="dial"
    ),
    "The LAS that parsers of generated languages lose without positions, as order is freed or "
    "case is added. Lines are means over seeds, and bands their range.",
    advice="Case makes positions needless; freedom makes them useless. Either way the cost "
    "should fall.",
)

# %% [markdown]
# ## What the book's run found
#
# *This section is about the committed run of the profile `findings`. If you have run the notebook
# with another profile, your outputs above will differ.*
#
# Which tasks need positions? Parsing does. With relative positions, our small parsers score 27
# points more than with none, and they pass their gate in all 7 languages. With absolute positions
# they pass in only 3. Our small models never beat character n-grams on topics, so they cannot say
# what that task needs.
#
# Multilingual MiniLM can. Zeroing its positions costs it 34 points in parsing, 21 in entities and 7
# in topics, as means over the languages. That is the paper's order of the tasks. Intact, it passes
# its gate for parsing in 7 languages, for entities in 7 and for topics in 6: in Basque it does not
# beat character n-grams. Each score is from one seed, and the costs are upper bounds, since zeroing
# also damages a model.
#
# Does the cost depend on the language? Seven languages are too few to tell, so notebook 08 takes
# more.
#
# ## Exercises
#
# The answers are for the demo, which is the default `profile`.
#
# **1.** Does a parser without positions lose heads, or only labels? Compare the UAS
# and the LAS of `fixed-nocase`, with and without positions. `scores` has a `value` for each
# `language`, `encoding`, `task` and `metric`.
#
# <details><summary>Answer</summary>
#
# ```python
# rows = scores.query("language == 'fixed-nocase' and task == 'ud'")
# table = rows.pivot_table("value", "encoding", "metric")
# print(table.round(2))
# assert table.uas["relative"] > table.uas["none"] + 0.05 > table.las["none"] + 0.1
# ```
#
# Both. UAS falls, because a determiner or an adjective cannot tell which noun is its own, as the
# figure of the two parses shows. LAS falls further, because a noun's role needs order too.
# </details>
#
# **2.** Does it matter how minimal pairs are scored? `scores` has a `metric` for each of four ways.
#
# <details><summary>Answer</summary>
#
# ```python
# rows = scores.query("task == 'minimal_pairs'")
# table = rows.pivot_table("value", ["language", "encoding"], "metric")
# print(table.round(2))
# assert (table.max(axis=1) - table.min(axis=1)).max() > 0.02
# ```
#
# It can. The two sentences often differ in their number of tokens. A sum then favours the shorter
# one, and a mean favours the one with an extra token that is easy to guess.
# </details>

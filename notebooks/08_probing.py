# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 8. Can morphology stand in for word order?
#
# The second paper expects languages with rich morphology to need positions less, and finds no such
# thing. But seven languages could show only a huge effect, and a parser's score mixes two matters:
# *which word attaches where*, and *who did what to whom*. Here we take them apart, and test the
# idea within each language, in as many treebanks as the profile names. That goes beyond the paper.
# Its own probe, on notebook 06's models, follows at the end.
#
# **You will learn** to build a probe, to cross word order with morphology in one design, and to see
# when a result holds by construction. **Time:** about 90 minutes.
#
# **Reads** the treebanks and the pretrained models. **Writes** `tradeoff`, `treebanks`, `arcs`,
# `word_parser`, `probing`, `encoder_probing`, `word_probing`, and their checks, controls and gates.

# %%
import tempfile
from itertools import permutations

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from polyprobe import plots, pretrained, stats
from polyprobe.book import Chapter, counted, lacking, say
from polyprobe.corpora import conllu, grammar
from polyprobe.experiments.word_parser import position_costs, word_parser_gates
from polyprobe.positions import frozen, probing, subwords
from polyprobe.positions.toy import toy_model
from polyprobe.typology import word_order

# %% tags=["parameters"]
profile = "demo"  # demo, findings, laptop, paper, or the path of your own .yml file
language = None  # one language's code; None for all that the profile has
out = None  # the run's folder; None for runs/<profile>

# %%
run = Chapter("08", profile, language, out)
run

# %% [markdown]
# ## Hungarian can lose its order, and English cannot
#
# *The dog chases the cat.* English says who chases by putting *dog* first. Hungarian says it with
# **case**: the object takes *-t*, wherever it stands. A word's **lemma** is its dictionary form, so
# replacing each **form** by its lemma takes the morphology away. Each row below is a word: its
# form, its lemma, its part of speech, its features, the number of its head, and its relation to
# that.

# %%
rows = {
    "English": [
        ("dog", "dog", "NOUN", "Number=Sing", 2, "nsubj"),
        ("chases", "chase", "VERB", "Person=3", 0, "root"),
        ("cat", "cat", "NOUN", "Number=Sing", 2, "obj"),
    ],
    "Hungarian": [
        ("kutya", "kutya", "NOUN", "Case=Nom", 2, "nsubj"),
        ("kergeti", "kerget", "VERB", "Person=3", 0, "root"),
        ("macskát", "macska", "NOUN", "Case=Acc", 2, "obj"),  # try "Case=Acc|Number=Sing"
    ],
}
examples = {}
for code, words in rows.items():
    forms, lemmas, tags, features, heads, relations = map(list, zip(*words, strict=True))
    examples[code] = conllu.Tree(forms, tags, heads, relations, lemmas, features)
{code: word_order.case_marking([tree]) for code, tree in examples.items()}

# %% [markdown]
# That is each language's **case marking**: how far the cases of subjects and of objects differ,
# from 0 to 1. Above 0.5, we call it a language *with case*. That label is about this one contrast:
# Georgian has many cases, but its subjects and objects often share them.
#
# Now a reader who knows two rules: a noun that shows the accusative is the object, and
# otherwise the first noun is the subject. We cross **order** (intact, or shuffled in every way)
# with **words** (forms, or lemmas), and count how often the reader is right.


# %%
def finds_the_subject(tree: conllu.Tree, words: str) -> bool:
    nouns = [i for i, relation in enumerate(tree.relations) if relation in ("nsubj", "obj")]
    if words == "forms":
        nouns = [i for i in nouns if "Case=Acc" not in tree.features[i].split("|")]
    return tree.relations[nouns[0]] == "nsubj"


def orders(length: int) -> dict[str, list]:
    return {"intact": [range(length)], "shuffled": list(permutations(range(length)))}


pd.DataFrame(
    (code, order, words, finds_the_subject(word_order.shuffled(tree, way), words))
    for code, tree in examples.items()
    for order, ways in orders(len(tree.words)).items()
    for way in ways
    for words in ("forms", "lemmas")
).pivot_table(3, 0, [2, 1]).rename_axis(index=None, columns=["words", "order"])

# %% [markdown]
# Shuffling costs English half, and Hungarian nothing, until we take its morphology away. That
# difference between two costs is an **interaction**, and it is what "morphology stands in for
# order" means. It needs no comparison between languages.
#
# ## A probe for roles, by hand
#
# Now a real model as the reader. It stays **frozen**: we train nothing in it. A **probe** is a
# simple classifier on its vectors, here a logistic regression. It gets the difference between two
# nouns' vectors, and says whether the first of them is the subject. Our English clauses put each
# animal in each role, so only order can tell.

# %%
CLAUSE = "the SUBJECT chases the OBJECT".split()  # try "the old SUBJECT often chases the OBJECT"
VERB = CLAUSE.index("chases")
SUBJECT = CLAUSE.index("SUBJECT")
OBJECT = CLAUSE.index("OBJECT")
animals = ["dog", "cat", "fox", "bird", "horse", "mouse", "wolf"]
clauses = [
    [{"SUBJECT": one, "OBJECT": other}.get(word, word) for word in CLAUSE]
    for one, other in permutations(animals, 2)
]
reader = frozen.Frozen("distilbert/distilbert-base-uncased", torch.device("cpu"))


def role_accuracy(shuffle: bool) -> float:
    rng = np.random.default_rng(0)
    intact = 5 * clauses if shuffle else clauses  # five shuffles of each
    places = list(range(len(CLAUSE)))
    ways = [list(rng.permutation(places)) if shuffle else places for _ in intact]
    read = [[words[i] for i in way] for words, way in zip(intact, ways, strict=True)]
    vectors = reader(read).numpy().reshape(len(read), len(CLAUSE), -1)  # clause, place, dimension
    gaps = [
        each[way.index(SUBJECT)] - each[way.index(OBJECT)]
        for way, each in zip(ways, vectors, strict=True)
    ]
    # Two animals are on one side of the split in both their roles, or the probe would learn names.
    sums = [animals.index(words[SUBJECT]) + animals.index(words[OBJECT]) for words in intact]
    is_train = np.array(sums) % 2 == 1
    train = np.array(gaps)[is_train]
    test = np.array(gaps)[~is_train]
    # Subject minus object is one class, and object minus subject the other.
    answers = [True] * len(train) + [False] * len(train)
    probe = LogisticRegression(fit_intercept=False, max_iter=2000)
    probe.fit(np.vstack([train, -train]), answers)
    return probe.predict(test).mean()


# %%
by_hand = {"intact": role_accuracy(shuffle=False), "shuffled": role_accuracy(shuffle=True)}
# The package finds the two nouns in a tree. For that, every other word may hang on the verb.
roles = {SUBJECT: ("NOUN", "nsubj"), OBJECT: ("NOUN", "obj"), VERB: ("VERB", "root")}
tags, relations = zip(*(roles.get(i, ("X", "dep")) for i in range(len(CLAUSE))), strict=True)
heads = [0 if i == VERB else VERB + 1 for i in range(len(CLAUSE))]
trees = [conllu.Tree(words, list(tags), heads, list(relations)) for words in clauses]
sample = word_order.sample_clauses(trees, len(trees))
packaged = pd.DataFrame(frozen.probe_roles(reader, sample)["rows"]).set_index("order").accuracy
assert abs(by_hand["intact"] - packaged["intact"]) < 0.15
pd.DataFrame({"by hand": by_hand, "the package": packaged}).dropna().round(2)

# %% [markdown]
# Intact, the probe is always right. Shuffled, it can only guess, so both values lie around 0.5.
# With only 90 test clauses, luck can move ours by a tenth or so. The two differ since the package
# has its own shuffles, tests every clause in turn, and chooses the layer.
#
# ## Two instruments, many languages
#
# Both fill in the table of order and words for a treebank, with a third order, *none*: the model's
# positions are switched off. Every treebank gives a sample of the same size.
#
# - **Frozen.** That probe, on multilingual BERT unless the profile names another, which reads a
#   treebank's clauses in lower case. It is fitted afresh in each condition, and scored on sentences
#   that neither it nor the choice of layer has seen. `pp.roles(model, files)` does this for any
#   encoder and treebank.
# - **Tag parser.** A small parser that sees no words, only parts of speech. Its "forms" add each
#   word's annotated features, such as case and number, and its "lemmas" do not. We score **LAS**,
#   the share of words with the right head and relation. Apart from that we score **roles**: given a
#   noun's head, is it the subject or the object? Both classes weigh the same, so chance is 0.5.
#
# Annotators often settle an ambiguous form by its role, so gold features can give the answer away.
# Whatever rests on the tag parser alone is therefore a best case for morphology.

# %%
treebanks = [*run.treebanks]  # try ["free-case"]
about = run.write("treebanks", run.describe_treebanks(treebanks))
found = pd.concat([run.probe_roles(treebanks), run.parse_tags(treebanks)])
doubles = found.language.isin(about.language[about.repeats != ""])
tradeoff = run.write("tradeoff", found[(found.order != "control") & ~doubles].drop(columns="items"))
costs = stats.order_costs(tradeoff).merge(about.dropna(subset="case"))
if unknown := ", ".join(map(plots.name, about.language[about.case.isna()])):
    say(f"Left out of the figures, since their treebanks have no features to show case: {unknown}.")
real = costs[~costs.generated.astype(bool)]
run.figure(
    "tradeoff_by_language",
    plots.order_cost_by_language(real if len(real) else costs),
    "The points that each language loses when its words are shuffled, with its morphology "
    "(filled marks) and without it (hollow marks). Languages are ordered by their case marking, "
    "which runs from 0 to 1.",
    advice="Where morphology stands in for order, the filled mark lies near zero, well left of "
    "the other.",
)

# %% [markdown]
# Morphology stands in for order where shuffling costs little with the forms, and much once they are
# taken away. Here are those two costs for the roles, as means over the languages.


# %%
def summary(values: pd.Series) -> dict[str, float]:
    """An interval over so few languages as two would be hundreds of points wide."""
    return stats.mean_with_interval(values) if len(values) >= 5 else {"estimate": values.mean()}


shown = (real if len(real) else costs).query("measure == 'role'")
readers = {"frozen": "Frozen encoder", "parser": "Tag parser"}
means = pd.DataFrame(
    {"asked": f"{readers[instrument]}, {counted(len(rows), 'language')}\n{kind}", "words": words}
    | summary(rows[column])
    for (instrument, kind), rows in shown.groupby(["instrument", plots.case_kind(shown.case)])
    for column, words in {"forms": "with morphology", "lemmas": "without"}.items()
)
run.figure(
    "tradeoff_summary",
    plots.intervals(
        means, "asked", "Points lost by shuffling, in telling subject from object", "words"
    ),
    "What shuffling the words costs in telling subject from object, with morphology and without. "
    "Marks are means over languages. Five or more get 95% intervals, which ignore kinship.",
    advice="Where case stands in for order, the mark with morphology lies well to the left of "
    "the one without.",
)

# %% [markdown]
# ### In generated languages, case saves the roles
#
# In the generated languages we know the answer. With case, roles must survive shuffling as long as
# the features are there. Without case they need a fixed order, though the verb's agreement in
# number gives some away. So short a training does not always find that weaker clue.

# %%
known = tradeoff[tradeoff.language.isin(about.language[about.generated.astype(bool)])]
known = known.assign(condition=known.words + ", " + known.order)
if len(known):
    table = known.pivot_table("value", ["measure", "language"], "condition")
    run.table("tradeoff_control", table, "The tag parser on the generated languages")

# %% [markdown]
# ## Does the need for positions follow morphology?
#
# Neither instrument is quite the paper's experiment: one damages a model that was trained with
# order, and the other reads gold features. So here is a third. The **word parser** gets real words,
# each as a frozen vector that knows nothing of its context, from a pretrained model's embeddings.
# It is trained from scratch, once with relative positions and once with none. The **cost** is the
# difference in LAS.
#
# Longer sentences need positions more, and so may a parser with more text. So every real treebank
# gives sentences of nearly the same lengths, and as nearly as it can the same number. There are
# three controls. **Lemmas** take the endings away. **Random vectors** take away what the pretrained
# model knows. And a parser must pass a gate: it has to beat **looking each word up**, which gives a
# word the head and relation that it most often had in training.

# %%
parsed = run.write("word_parser", run.parse_words(treebanks))
samples = run.write("word_parser_samples", run.word_parser_samples(treebanks))
parsers = position_costs(parsed, samples).merge(about).query("repeats == ''")
is_generated = parsers.generated.astype(bool)
own = (parsers if is_generated.all() else parsers[~is_generated]).set_index("language")
run.figure(
    "word_parser_costs",
    plots.cost_by_case(own.dropna(subset="case").reset_index()),
    "The LAS points that a parser on frozen word vectors loses without positions, against case "
    "marking and against the entropy of head direction (HDE). Each mark is a treebank, and each "
    "line is fitted by least squares, with nothing else held equal.",
    advice="Under the trade-off hypothesis the marks fall toward the right. Notebook 09 sets the "
    "two against each other.",
)

# %%
passed = word_parser_gates(parsed, samples).set_index("language").passed
columns = {
    "intact": "LAS with positions",
    "lookup": "LAS of looking up",
    "cost": "cost on forms",
    "lemma_cost": "cost on lemmas",
    "random_cost": "cost on random vectors",
}
by_kind = own.assign(passed=passed).dropna(subset="case").groupby(plots.case_kind(own.case))
means = by_kind[list(columns)].mean().rename(columns=columns).round(1)
means = means.assign(treebanks=by_kind.size(), passed=by_kind.passed.sum()).rename_axis("languages")
run.table("word_parser_means", means, "The word parser, in points, and how many pass its gate")

# %% [markdown]
# The generated languages are the positive control. In `fixed-nocase` only order shows the roles, so
# the cost must be large. With case it must vanish on word forms, and return on the lemmas of
# `fixed-case`.

# %%
if is_generated.any():
    control = parsers[is_generated].set_index("language")[list(columns)].rename(columns=columns)
    run.table("word_parser_control", control.round(1), "The word parser on the generated languages")

# %% [markdown]
# ## Where are positions needed?
#
# Case can say that a noun is an object, and agreement in case can tie an article to its noun. It
# cannot say which verb an adverb belongs to. Here is the loss in LAS without positions, by relation
# and by the distance between a word and its head, for tag parsers with features. We plot the
# relations that have 20 test arcs or more in most languages. `nsubj` and `obj` are subject and
# object, `det` is an article, `amod` an adjective, `advmod` an adverb and `case` an adposition; the
# rest are [Universal Dependencies'](https://universaldependencies.org/u/dep/) too. A parser can
# lose only what it had, so a language of free order without case has little to lose.

# %%
arcs = run.write("arcs", run.parse_arcs(treebanks))
arcs = arcs[arcs.language.isin((real if len(real) else costs).language) & (arcs.arcs >= 20)]
wide = arcs.query("words == 'forms'").pivot_table("value", ["by", "group", "language"], "order")
lost = wide.reindex(columns=["intact", "none"]).eval("lost = 100 * (intact - none)").reset_index()
lost = lost.merge(about).assign(languages=lambda t: plots.case_kind(t.case))
lost = lost[lost.groupby("group").language.transform("size") > 0.6 * lost.language.nunique()]
means = pd.DataFrame(
    {"arcs": f"{by}: {group}", "languages": kind} | summary(rows.lost)
    for (by, group, kind), rows in lost.groupby(["by", "group", "languages"])
)
run.figure(
    "loss_by_arc",
    plots.intervals(means, "arcs", "LAS points lost without positions", "languages"),
    "The LAS points that a parser of tags and features loses without positions, by an arc's "
    "relation and length. Marks are means over languages. Five or more get 95% intervals, which "
    "ignore kinship.",
    advice="See whether nsubj and obj lose less than the rest where there is case.",
)

# %% [markdown]
# ## Checks
#
# Some nouns are nearly always subjects, so a probe on the **two lemmas alone** is our baseline. One
# with **shuffled labels** shows what luck gives. (A parser that has learnt nothing scores 0.5 on
# roles.) A language passes its gate if the intact forms clearly beat both. We also repeat the
# frozen instrument with a **second model**, and both on a **second treebank** where a language has
# one.

# %%
again = run.repeat_roles(treebanks).query("order != 'control'").assign(check="second model")
controls = found[(found.order == "control") & ~doubles].assign(check=lambda rows: rows.words)
checks = pd.concat([again, controls, found[doubles].assign(check="second treebank")])
run.write("tradeoff_checks", checks.drop(columns="items"))
intact = found.query("order == 'intact' and words == 'forms' and measure == 'role'")
intact = intact.assign(task=intact.instrument, encoding="intact", name="intact")
rivals = pd.concat([intact.assign(control=c, value=0.5) for c in ("untrained", "baseline")])
controls["control"] = controls.check.map(
    {"lemmas alone": "baseline", "shuffled labels": "untrained"}
)
rivals = pd.concat([rivals[rivals.task == "parser"], controls.assign(task="frozen", name="intact")])
gates = run.write(
    "tradeoff_gates", stats.gates(intact[intact.language.isin(tradeoff.language)], rivals)
)
means = gates.groupby("task").agg(
    score=("score", "mean"),
    baseline=("baseline", "mean"),
    treebanks=("passed", "size"),
    passed=("passed", "sum"),
)
run.table("role_gates", means, "Telling subject from object on intact forms, and how many pass")

# %%
twice = about.query("repeats != ''")
both = found[found.language.isin([*twice.language, *twice.repeats]) & (found.order != "control")]
if len(both):
    run.table(
        "two_treebanks",
        stats.order_costs(both).set_index(["instrument", "measure", "language"]).sort_index(),
        "Points lost by shuffling in two treebanks of one language: with forms, with lemmas, and "
        "the difference",
    )

# %% [markdown]
# ## The paper's probe: which layers know word order?
#
# Back to notebook 06's models. Fine-tuning changes a model, so a good parser does not prove that
# *pretraining* taught it syntax. A probe leaves the model as it is. The paper's is **Bigram Shift**
# (Conneau et al. 2018): have two neighbouring words in this sentence been swapped?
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
# ### One probe, step by step
#
# A sentence's vector is the mean of its tokens' vectors. A logistic regression learns from some
# sentences and is tested on others. We check the package on toy models, which we pretrain for a
# second on this generated language.


# %%
@torch.no_grad()
def features(folder: str, examples: list) -> np.ndarray:
    model = pretrained.load_model(folder)
    tokenizer = subwords.read_tokenizer(folder)
    limit = model.config.max_position_embeddings
    encoded = [torch.tensor([tokenizer.encode(text).ids[:limit]]) for text, _ in examples]
    return np.array([model(ids).last_hidden_state[0, 1:-1].mean(0).numpy() for ids in encoded])


def accuracy(folder: str, train: list, test: list) -> float:
    scaler = StandardScaler().fit(x := features(folder, train))
    classifier = LogisticRegression(max_iter=2000).fit(scaler.transform(x), [y for _, y in train])
    return classifier.score(scaler.transform(features(folder, test)), [y for _, y in test])


# %%
scratch = tempfile.TemporaryDirectory()
models = {encoding: toy_model(encoding, scratch.name) for encoding in ("none", "relative")}
folder = models["relative"]
short = [tree for tree in trees if len(tree.words) <= 7]
train = short[::2]
test = short[1::2]
by_hand = accuracy(folder, probing.bigram_shift(train), probing.bigram_shift(test))
model = pretrained.load_model(folder)
tokenizer = subwords.read_tokenizer(folder)
packaged = probing.probe(model, tokenizer, train, test)[-1]
assert abs(by_hand - packaged["accuracy"]) < 0.05  # rounding may tip a sentence or two
say(f"Last layer: {by_hand:.3f} step by step, and {packaged['accuracy']:.3f} from the package.")

# %% [markdown]
# ### Without positions, this probe is at chance by construction
#
# Without positions, a swap only reorders the tokens' vectors, and their mean cannot change. So that
# model is at chance **by construction**, however much it has learnt. The paper reads its 50% as a
# sign that it learnt little syntax; this probe could not have shown otherwise. The same holds at
# layer 0 for relative and rotary positions, which only enter in attention.

# %%
swap = [("bado mize pula gavi", False), ("bado pula mize gavi", True)]
moved = {encoding: np.ptp(features(models[encoding], swap), axis=0).max() for encoding in models}
assert moved["none"] < 1e-4
pd.Series(moved, dtype=float).round(4).to_frame("largest change in the mean vector")

# %% [markdown]
# ### Every layer of every model

# %%
shifts = run.write("probing", run.probe(run.languages, run.encodings))
margin = 1.96 * (shifts.accuracy * (1 - shifts.accuracy) / shifts.sentences) ** 0.5
shifts = shifts.assign(low=shifts.accuracy - margin, high=shifts.accuracy + margin)
run.figure(
    "p_fig7_bigram_shift",
    plots.lines(shifts, "layer", "accuracy", "encoding", level=0.5, column="language"),
    "After Tatariya, Poelman & de Lhoneux (2025), Figure 7. The accuracy of a probe that tells "
    "whether two neighbouring words were swapped (Bigram Shift), by layer and positional "
    "encoding. Bands are 95% intervals over test sentences, and the dashed line is chance.",
    advice="Only a band wholly above the dashed line shows knowledge of order.",
    lacks=lacking(shifts, "encoding"),
)

# %% [markdown]
# A profile's `encoders` get the same probe, with their positions intact and zeroed (notebook 07).
# Zeroed, they too are at chance by construction.

# %%
existing = run.write("encoder_probing", run.probe_encoders(run.languages))
if len(existing):
    margin = 1.96 * (existing.accuracy * (1 - existing.accuracy) / existing.sentences) ** 0.5
    existing = existing.assign(low=existing.accuracy - margin, high=existing.accuracy + margin)
    several = {"row": "encoder"} if existing.encoder.nunique() > 1 else {}
    run.figure(
        "encoder_bigram_shift",
        plots.lines(
            existing, "layer", "accuracy", "positions", level=0.5, column="language", **several
        ),
        f"Bigram Shift by layer in {', '.join(existing.encoder.unique())}, with positions intact "
        "and zeroed. Bands are 95% intervals over test sentences, and the dashed line is chance.",
    )

# %% [markdown]
# ### Is this word out of place?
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
    "The accuracy of a probe that tells from one word's vector whether the word was swapped, by "
    "layer and positional encoding. The dashed line is chance.",
)

# %% [markdown]
# ### A probe needs its controls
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
    "The accuracy of both probes on the last layer. Filled marks are pretrained models, hollow "
    "marks untrained ones, and grey bars the best baseline.",
)

# %% [markdown]
# The model without positions shows how far to trust Figure 7's bands. It cannot know order, so
# wherever it "beats chance" we have a false alarm, as one test in forty will be. A language's
# models share their test sentences, and so tend to be lucky together. And a probe at chance does
# not show that the knowledge is absent, only that a straight line through the vectors cannot find
# it.

# %%
means = gates.groupby(["task", "encoding"]).agg(
    score=("score", "mean"),
    untrained=("untrained", "mean"),
    baseline=("baseline", "mean"),
    passed=("passed", "sum"),
)
run.table(
    "probe_means", means, "The last layer's mean accuracy, and in how many languages it passes"
)

# %% [markdown]
# ## What the book's run found
#
# *This section is about the committed run of the profile `findings`. If you have run the notebook
# with another profile, your outputs above will differ.*
#
# Can morphology stand in for word order? It can when it is handed over plainly. In languages with
# case, a parser that is given the annotated features keeps much of its grip on subject and object
# when the words are shuffled. Without positions, the features also save it more LAS where there is
# more case: 7 points more at full case than at none. That is a best case.
#
# On real words the picture is different. Over 38 treebanks, the word parser loses 23 points without
# positions. It loses less where words stand more freely around their heads, but it also parses
# those languages less well, and so has less to lose. Languages with case tend to have freer order,
# and once that is held equal, our main test cannot tell whether case adds anything. Two further
# measures in notebook 09 favour it.
#
# The paper's probe tells us little at this scale. Bigram Shift never gets above 0.59 in our small
# models, nor above 0.65 in MiniLM, where guessing gives 0.5.
#
# ## Exercises
#
# The answers are for the demo, which is the default `profile`.
#
# **1.** Does the tag parser without positions score more like the one on intact words, or like the
# one on shuffled words? Why? The table `tradeoff` has a `value` for each `order`, where the
# `measure` is `las`.
#
# <details><summary>Answer</summary>
#
# ```python
# las = tradeoff.query("measure == 'las'").groupby("order").value.mean()
# print(las.round(2))
# assert abs(las["none"] - las["shuffled"]) < abs(las["none"] - las["intact"])
# ```
#
# Like the shuffled one. After a shuffle, position says nothing about the tree, so the best
# that a parser can learn is to ignore it.
# </details>
#
# **2.** Should a swap be easier to detect in a language of fixed order, or of free order? The
# table `words` has the accuracy of our own probe.
#
# <details><summary>Answer</summary>
#
# ```python
# best = words.groupby("language").accuracy.max()
# print(best.round(2))
# assert best["fixed-case"] > best["free-case"] + 0.05
# ```
#
# Of fixed order. In `free-case`, a swap inside a phrase gives another good sentence, which nothing
# can detect. So a probe's accuracy is about the language as much as about the model.
# </details>
#
# **3.** With 200 test sentences, how high can a coin-tossing probe score, if we report the best of
# 12 layers?
#
# <details><summary>Answer</summary>
#
# ```python
# tosses = np.random.default_rng(0).binomial(200, 0.5, (10_000, 12)) / 200
# print(tosses.max(axis=1).mean())
# assert round(tosses.max(axis=1).mean(), 2) == 0.56
# ```
#
# About 0.56. That is why the table above takes the last layer, and not the best.
# </details>

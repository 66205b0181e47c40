"""Decoding, scores and pseudo-log-likelihood, against brute force and the standard tools."""

import io
import random
from itertools import product

import numpy as np
import pytest
import torch
from conftest import real_file, real_model
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import f1_score as seqeval_f1
from sklearn.metrics import f1_score
from udtools import udeval

import polyprobe as pp
from polyprobe import pretrained
from polyprobe.corpora.conllu import format_conllu, read_conllu
from polyprobe.corpora.grammar import Grammar
from polyprobe.corpora.tasks import Labelled, Tagged
from polyprobe.positions import subwords
from polyprobe.positions.batches import cut, word_vectors
from polyprobe.positions.finetuning import finetune
from polyprobe.positions.heads import best_tree
from polyprobe.positions.pretraining import new_model
from polyprobe.positions.probing import bigram_shift
from polyprobe.positions.settings import Architecture, Finetuning
from polyprobe.positions.tasks import ner, topic, ud
from polyprobe.scoring import likelihood

SENTENCES = Grammar(0, 1).sentences(120)
TREES = [sentence.tree for sentence in SENTENCES]


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    text = tmp_path_factory.mktemp("text") / "text.txt"
    text.write_text("\n".join(" ".join(tree.words) for tree in TREES))
    return subwords.train_tokenizer(text, 90)


def untrained(tokenizer, max_length=8):
    size = Architecture(2, 2, 16, max_length, dropout=0, initial_sd=0.3)
    return new_model(size, "relative", tokenizer.get_vocab_size(), seed=0)


def is_tree(heads):
    reached = {0}
    for _ in heads:
        reached |= {i for i, head in enumerate(heads, 1) if head in reached}
    return len(reached) > len(heads) and list(heads).count(0) == 1


@given(st.integers(1, 5), st.integers(0, 10**6), st.booleans())
def test_tree_decoding_equals_brute_force(n, seed, ties):
    scores = np.random.default_rng(seed).normal(size=(n + 1, n + 1))
    scores[:, 0] += seed % 3  # tempt it with several roots
    scores = scores.round() if ties else scores

    def total(heads):
        return scores[range(1, n + 1), heads].sum()

    best = max(total(heads) for heads in product(range(n + 1), repeat=n) if is_tree(heads))
    assert is_tree(found := best_tree(scores)) and total(found) == pytest.approx(best)


def test_las_equals_the_official_scorer():
    rng, gold = np.random.default_rng(0), read_conllu(real_file("ud/it/dev"))[:60]
    parses = []
    for tree in gold:
        scores = rng.normal(size=(len(tree.words) + 1,) * 2)
        scores[range(1, len(tree.words) + 1), tree.heads] += 2.5
        relations = [rng.choice([r, r.split(":")[0], r + ":x", "obj"]) for r in tree.relations]
        parses.append((best_tree(scores), relations))
    system = [t._replace(heads=h, relations=r) for t, (h, r) in zip(gold, parses, strict=True)]
    official = udeval.evaluate(
        *(udeval.load_conllu(io.StringIO(format_conllu(t)), "", {}) for t in (gold, system))
    )
    ours = ud.attachment_scores(gold, parses)
    assert ours == pytest.approx({"las": official["LAS"].f1, "uas": official["UAS"].f1})
    assert 0.2 < ours["las"] < ours["uas"] < 0.95


TAG = st.sampled_from(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"])


@given(st.lists(st.lists(st.tuples(TAG, TAG), min_size=1, max_size=8), min_size=1, max_size=4))
def test_f1_equals_seqeval(sentences):
    gold, guessed = ([[pair[side] for pair in tags] for tags in sentences] for side in (0, 1))
    ours = ner.span_scores([Tagged(tags, tags) for tags in gold], guessed)["f1"]
    assert ours == pytest.approx(seqeval_f1(gold, guessed, zero_division=0))


def test_topic_scores_equal_scikit_learn_and_baselines_their_definitions():
    gold, guessed = list("aabbbc"), list("abbbdc")
    examples = [Labelled("", label) for label in gold]
    expected = {"accuracy": 4 / 6, "macro_f1": f1_score(gold, guessed, average="macro")}
    assert topic.topic_scores(examples, guessed) == pytest.approx(expected)
    assert topic.majority_baseline(examples, examples[:3])["accuracy"] == pytest.approx(1 / 3)
    train = [Tagged(["x", "x", "x"], ["B-LOC", "B-PER", "B-PER"])]
    assert ner.lookup_baseline(train, [Tagged(["x", "y"], ["B-PER", "B-PER"])]) == {"f1": 2 / 3}
    chain = TREES[0]._replace(words=list("abc"), heads=[2, 3, 0], relations=["det", "det", "root"])
    assert ud.neighbour_baseline([chain], [chain]) == {"las": 1, "uas": 1}


def test_a_word_without_tokens_keeps_its_place(tokenizer):
    words, encoder = (
        [TREES[0].words[0], "\xad", TREES[0].words[1]],
        untrained(tokenizer, 32).encoder,
    )
    (pieces,) = cut(tokenizer, [words])
    states = encoder(torch.tensor([[0, *pieces.ids, 2]]))[0][0, 1:-1].split(list(pieces.counts))
    assert pieces.ids[pieces.counts[0]] == subwords.UNKNOWN and len(states) == 3
    batch = [*cut(tokenizer, [TREES[1].words]), pieces]
    for first, pool in {False: lambda x: x.mean(0), True: lambda x: x[0]}.items():
        expected = torch.stack([pool(word) for word in states])
        torch.testing.assert_close(
            word_vectors(encoder, batch, first)[-3:], expected, atol=1e-5, rtol=0
        )


@pytest.mark.parametrize("task", ["ud", "ner"])
def test_no_word_of_a_long_sentence_leaves_the_denominator(tokenizer, task):
    examples = TREES if task == "ud" else [Tagged(s.tree.words, s.entities) for s in SENTENCES]
    splits = {"train": examples[:60], "dev": examples[60:70], "test": examples[70:]}
    result = finetune(
        untrained(tokenizer).encoder, tokenizer, task, splits, Finetuning(2, 8, 1e-2, 5), 0
    )
    guesses = [p[0] if task == "ud" else p for p in result["predictions"]]
    assert list(map(len, guesses)) == [len(example.words) for example in splits["test"]]
    assert max(map(len, guesses)) > 8  # more words than the model has positions
    assert task == "ner" or all(map(is_tree, guesses))


def test_the_test_split_plays_no_part_in_training(tokenizer):
    examples = [Labelled(" ".join(s.tree.words), s.topic) for s in SENTENCES]
    results = [
        finetune(
            untrained(tokenizer).encoder,
            tokenizer,
            "topic",
            {"train": examples[:60], "dev": examples[60:80], "test": test},
            Finetuning(3, 8, 1e-2, 5),
            seed=0,
        )
        for test in (examples[80:], [example._replace(label="unseen") for example in examples[80:]])
    ]
    assert results[0]["predictions"] == results[1]["predictions"]
    assert results[0]["scores"]["accuracy"] > results[1]["scores"]["accuracy"] == 0


def test_bigram_shift_swaps_two_inner_words_in_half_the_sentences():
    rng, trees = random.Random(0), []
    for number in range(200):
        tags = rng.choices(["NOUN", "NOUN", "NOUN", "PUNCT", "NUM"], k=rng.randint(3, 9))
        trees.append(
            TREES[0]._replace(words=[f"{number}.{i}" for i in range(len(tags))], tags=tags)
        )
    examples = bigram_shift(trees)
    assert sum(shifted for _, shifted in examples) == len(examples) / 2 > 20
    for text, shifted in examples:
        tree = trees[int(text.split(".")[0])]
        moved = [i for i, word in enumerate(text.split()) if word != tree.words[i]]
        assert len(tree.words) > 5 and len(moved) == 2 * shifted
        assert all(0 < i < len(tree.words) - 1 and tree.tags[i] == "NOUN" for i in moved)
        assert not moved or moved[1] == moved[0] + 1


@pytest.mark.parametrize(
    "name", ["FacebookAI/xlm-roberta-base", "distilbert/distilbert-base-uncased", "ours"]
)
def test_pseudo_log_likelihood_equals_minicons(name, tokenizer, tmp_path):
    sentences = ["The souvenirs glisten.", "Bats fly."]
    if name == "ours":
        name, sentences = tmp_path, [" ".join(tree.words) for tree in TREES[:3]]
        untrained(tokenizer, 64).save_pretrained(name)
        subwords.for_transformers(tokenizer, 64).save_pretrained(name)
    from minicons.scorer import MaskedLMScorer

    theirs = MaskedLMScorer(
        pretrained.load_model(real_model(name), True), tokenizer=pretrained.load_tokenizer(name)
    )
    batch = theirs.tokenizer(sentences, padding=True)
    sums = {}
    for variant in likelihood.VARIANTS:
        sums[variant] = theirs.sequence_score(batch, lambda x: x.sum().item(), PLL_metric=variant)
        assert pp.pseudo_log_likelihood(name, sentences, variant) == pytest.approx(
            sums[variant], abs=1e-3
        )
    assert sums["original"] != pytest.approx(sums["within_word_l2r"], abs=1e-3)
    means = pp.pseudo_log_likelihood(name, sentences, per_token=True, scorer="minicons")
    assert means == pytest.approx(theirs.sequence_score(batch, PLL_metric="original"), abs=1e-3)


def test_a_long_text_is_scored_in_bounded_chunks_of_any_size():
    """XLM-R's tokenizer and 250,000 logits, on a body thin enough to test quickly."""
    from transformers import XLMRobertaConfig, XLMRobertaForMaskedLM

    tokenizer = pretrained.load_tokenizer(real_model("FacebookAI/xlm-roberta-base"))
    thin = {
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "intermediate_size": 8,
    }
    config = XLMRobertaConfig(vocab_size=len(tokenizer), initializer_range=0.5, **thin)
    network, sizes = XLMRobertaForMaskedLM(config).eval(), []
    network.register_forward_hook(lambda *call: sizes.append(call[-1].logits.numel()))
    encoded = likelihood.encode_within_limit(tokenizer, ["the old dog saw a small cat " * 50], 512)
    scores = [
        likelihood.fast_scores(network, tokenizer, encoded, "original", n) for n in (4000, 10**9)
    ]
    assert scores[0] == pytest.approx(scores[1], rel=1e-6)
    assert max(sizes) <= likelihood.MAX_LOGITS and sum(sizes) == 2 * 350 * len(tokenizer)


def test_ties_and_overlong_pairs_count_half(tokenizer):
    network, wrapped = untrained(tokenizer, 16).eval(), subwords.for_transformers(tokenizer, 16)
    a, b = TREES[0].words[:2]
    pairs = [(a, f"{a} {b} {b}"), (a, a), (f"{a} " * 30, b)]
    result = likelihood.pair_accuracies(network, wrapped, pairs, "polyprobe")
    assert (result["scores"]["accuracy"], result["too_long"]) == (pytest.approx(2 / 3), 1)


@pytest.mark.parametrize(
    ("sentences", "variant", "message"),
    [
        (["a", " "], "original", "Sentence 1.*empty"),
        (["a " * 600], "original", "limit is 512"),
        (["a"], "l2r", "Valid names"),
    ],
)
def test_bad_sentences_are_refused(sentences, variant, message):
    with pytest.raises(pp.InputError, match=message):
        pp.pseudo_log_likelihood(
            real_model("distilbert/distilbert-base-uncased"), sentences, variant
        )


def test_a_model_without_a_head_is_not_scored_with_a_random_one(tiny_bert):
    with pytest.raises(pp.InputError, match="masked language model"):
        pp.pseudo_log_likelihood(tiny_bert, ["a bat"])

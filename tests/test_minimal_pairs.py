"""Reading and scoring minimal pairs, against minicons and one plain pass for each sentence."""

import csv
import io
import json
import math
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import real_file, real_model, write
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, BertForMaskedLM

import polyprobe as pp
from polyprobe import cli, pretrained
from polyprobe.corpora.grammar import Grammar
from polyprobe.corpora.pairs import read_minimal_pairs
from polyprobe.positions import subwords
from polyprobe.positions.tasks import minimal_pairs
from polyprobe.scoring import causal, likelihood
from polyprobe.scoring.minimal_pairs import load_language_model

PAIRS = [("Bats fly.", "Bats flies."), ('The "lamb" ran.', "The lamb, run.")]
CSV = 'Bats fly.,Bats flies.\n"The ""lamb"" ran.","The lamb, run."\n'
EXCEL = 'TRUE;"The ""lamb"" ran."\nFALSE;The lamb, run.\n'


def jsonl(**extra):
    rows = ({"sentence_good": good, "sentence_bad": bad, **extra} for good, bad in PAIRS)
    return "".join(json.dumps(row) + "\n" for row in rows)


def lines(header, pattern):
    return header + "".join(pattern.format(*pair) for pair in PAIRS)


@pytest.mark.parametrize(
    ("name", "text", "phenomenon"),
    [
        ("blimp.jsonl", jsonl(linguistics_term="binding", UID="principle_A"), "binding"),
        ("bl2mp.jsonl", jsonl(type="E1", level="A"), "E1"),
        ("multi.tsv", lines("sen\twrong_sen\tphenomenon\n", "{}\t{}\tSV-#\n"), "SV-#"),
        ("tur.csv", lines("good_sentence;bad_sentence;phenomenon\n", "{};{};NA\n"), "NA"),
        ("clams.txt", lines("", "True\t{}\nFalse\t{}\n"), "clams"),
        ("saved.txt", lines("\ufeff\r\n", "TRUE\t{}\t\r\nFALSE\t{} \r\n\r\n"), "saved"),
        ("excel.csv", "TRUE;Bats fly.\nFALSE;Bats flies.\n" + EXCEL, "excel"),
        ("own.csv", "My pairs\n\nGood,Bad\n" + CSV, "own"),
        ("blank.csv", "good,bad,phenomenon\n" + CSV, "blank"),
        ("cues.csv", "sentence_good,sentence_bad,good,bad\n" + CSV, "cues"),
    ],
    ids=lambda value: value[:11],
)
def test_each_format_gives_the_same_pairs(tmp_path, name, text, phenomenon):
    (tmp_path / name).write_bytes(text.encode())
    assert read_minimal_pairs(tmp_path / name) == [(*pair, phenomenon) for pair in PAIRS]


def test_a_folder_is_read_in_order_without_its_papers(tmp_path):
    for name in ("he/simple.csv", "en/simple.CSV", "a.csv", ".git/b.csv", "~$a.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write(tmp_path / name, "good,bad\nx,y\n")
    for name in ("README.txt", "en/README.md", "LICENSE", "score.py"):
        write(tmp_path / name, "No pairs here.")
    found = [pair.phenomenon for pair in read_minimal_pairs(tmp_path)]
    assert found == ["a", "en/simple", "he/simple"]
    (tmp_path / "empty").mkdir()
    with pytest.raises(pp.InputError, match="holds no minimal pairs"):
        read_minimal_pairs(tmp_path / "empty")


@pytest.mark.parametrize(
    ("source", "count"),
    [("blimp/causative", 1000), ("bl2mp/eu", 1800), ("multiblimp/tr", 1742), ("clams/he", 500)],
)
def test_the_published_files_are_read_whole(source, count):
    assert len(read_minimal_pairs(real_file(source))) == count


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "good,bad\nx,y\nx,\n", "a.csv, row 3: sentence_bad is empty"),
        ("a.csv", "good,bad\nx," + "y" * 10_001, "row 2: .*10,000 characters"),
        ("a.csv", "good,worse\nx,y\n", "no column sentence_bad"),
        ("a.txt", "True\tx\nFalse\ty\nFalse\tz\nTrue\tx\n", "row 3: write True"),
        ("a.txt", "True\tx\nTrue\ty\n", "row 2: write False"),
        ("a.txt", "True\tx\nFalse\t\n", "row 2: the sentence is empty"),
        ("a.txt", "True\tx\nFalse\ty\n\nTrue\tz\n", "row 4: no bad sentence"),
        ("a.csv", "good,bad,phenomenon\nx,y,Case\nx,z,case\n", "'Case'.*'case'"),
        ("a.xls", "", "Save it as"),
    ],
    ids=lambda value: value[:18],
)
def test_a_bad_file_is_refused_before_any_model_is_sought(tmp_path, name, text, message):
    write(tmp_path / name, text)
    with pytest.raises(pp.InputError, match=message):
        pp.minimal_pairs(tmp_path / "no-such-model", tmp_path)


def tiny_decoder(family, **options):
    sizes = {"vocab_size": 100, "hidden_size": 16, "num_hidden_layers": 2, "pad_token_id": 0}
    sizes |= {"num_attention_heads": 2, "bos_token_id": 2, "eos_token_id": 3}
    known = AutoConfig.for_model(family).to_dict()
    optional = {"intermediate_size": 16, "ffn_dim": 16, "word_embed_proj_dim": 16, "head_dim": 8}
    optional |= {"num_key_value_heads": 1}
    sizes |= {name: size for name, size in optional.items() if name in known}
    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **sizes, **options))
    for weights in network.parameters():  # large enough for order and context to matter
        torch.nn.init.normal_(weights, std=0.5)
    return network.eval()


@torch.inference_mode()
def one_by_one(network, sentences):
    tables = (network(torch.tensor([ids])).logits[0].log_softmax(-1) for ids in sentences)
    return [
        sum(table[i, token].item() for i, token in enumerate(ids[1:]))
        for table, ids in zip(tables, sentences, strict=True)
    ]


FAMILIES = [(family, {}) for family in (*causal.SHARE_PREFIXES, "bloom", "mamba")] + [
    ("mistral", {"sliding_window": 4}),
    ("gemma2", {"sliding_window": 4}),
    ("gpt_neo", {"window_size": 3, "attention_types": [[["global", "local"], 1]]}),
]


@pytest.mark.parametrize(("family", "options"), FAMILIES, ids=str)
def test_every_family_scores_as_in_a_plain_pass(family, options):
    network, rng = tiny_decoder(family, **options), np.random.default_rng(0)
    sentences = [(2, *rng.integers(5, 8, rng.integers(1, 9)).tolist()) for _ in range(12)]
    expected = one_by_one(network, sentences)
    assert causal.causal_scores(network, sentences) == pytest.approx(expected, abs=1e-3)


@given(
    st.lists(st.lists(st.integers(5, 7), min_size=1, max_size=12), min_size=1, max_size=6),
    st.integers(2, 20),
    st.integers(4, 20),
)
def test_scores_depend_on_no_size_of_trie_or_chunk(texts, nodes, rows):
    network, sentences, sizes = tiny_decoder("gpt2"), [(2, *text) for text in texts], []
    expected = one_by_one(network, sentences)
    network.register_forward_hook(lambda *call: sizes.append(call[-1].logits.numel()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(causal, "TRIE_NODES", nodes)
        patch.setattr(causal, "MAX_LOGITS", rows * 100)
        assert causal.causal_scores(network, sentences) == pytest.approx(expected, abs=1e-3)
    assert max(sizes) <= rows * 100


def test_a_shared_prefix_is_read_once():
    network, read = tiny_decoder("llama"), []
    network.get_input_embeddings().register_forward_pre_hook(lambda _, x: read.extend(x[0][0]))
    causal.causal_scores(network, [(2, 5, 6, 7, 9), (2, 8, 9), (2, 5, 6, 8, 9), (2, 5, 6, 7, 9)])
    assert read == [2, 5, 6, 7, 8, 8]


def test_causal_scores_equal_minicons(tmp_path):
    from minicons.scorer import IncrementalLMScorer

    name = real_model("distilbert/distilgpt2")
    judged = pp.minimal_pairs(name, write(tmp_path / "a.csv", "good,bad\n" + CSV))
    theirs = IncrementalLMScorer(
        pretrained.load_model(name, causal_lm=True), tokenizer=pretrained.load_tokenizer(name)
    )
    for side in ("good", "bad"):
        sums = theirs.sequence_score(list(judged.items[side]), torch.sum, bos_token=True)
        assert list(judged.items[f"{side}_score"]) == pytest.approx(np.array(sums), abs=1e-3)
    assert not judged.notes


@pytest.fixture(scope="module")
def masked(tiny_bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("masked")
    torch.manual_seed(0)
    BertForMaskedLM(AutoConfig.from_pretrained(tiny_bert)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(tiny_bert).save_pretrained(folder)
    return folder


def test_the_settings_tell_a_causal_bert_from_a_masked_one(masked, tmp_path):
    network = tiny_decoder("bert", is_decoder=True)
    network.save_pretrained(tmp_path)
    (tokenizer := AutoTokenizer.from_pretrained(masked)).save_pretrained(tmp_path)
    assert load_language_model(masked)[2] and not load_language_model(tmp_path)[2]
    judged = pp.minimal_pairs(tmp_path, write(tmp_path / "a.csv", "good,bad\nbats fly,a bat\n"))
    expected = one_by_one(network, [tokenizer("bats fly").input_ids[:-1]])  # [CLS], and no [SEP]
    assert list(judged.items["good_score"]) == pytest.approx(expected, abs=1e-3)


def test_a_causal_head_that_sees_ahead_is_refused(masked, tmp_path):
    tiny_decoder("bert-generation").save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(masked).save_pretrained(tmp_path)
    with pytest.raises(pp.InputError, match="both directions"):
        load_language_model(tmp_path)


SHEET = """good,bad,phenomenon
bats fly,bats flew,=verbs
bats flew,bats fly,=verbs
a bat,a bat,same
a bat,A BAT,same
a ж,a щ,unknown
"""


@pytest.mark.filterwarnings("ignore:.*unknown token")
@pytest.mark.parametrize("variant", likelihood.VARIANTS)
def test_ties_are_wrong_and_reported(masked, tmp_path, variant):
    judged = pp.minimal_pairs(masked, write(tmp_path / "a.csv", SHEET), variant)
    theirs = pp.pseudo_log_likelihood(masked, judged.items["bad"], variant, scorer="minicons")
    assert list(judged.items["bad_score"]) == pytest.approx(theirs, abs=1e-4, nan_ok=True)
    assert judged.accuracy == 1 / 4 and list(judged.items["row"]) == [2, 3, 4, 5, 6]
    table = judged.by_phenomenon.set_index("phenomenon")
    # The intervals are R's prop.test(1, 2, correct = FALSE) and prop.test(0, 2, correct = FALSE).
    assert list(table.loc["=verbs"]) == pytest.approx([2, 0.5, 0.0945, 0.9055, 0, 0, 0], abs=1e-4)
    assert list(table.loc["same"]) == pytest.approx([2, 0, 0, 0.6576, 2, 1, 0], abs=1e-4)
    assert "2 of 4 pairs, of which 1" in judged.notes[0] and "1 of 5" in judged.notes[1]


@pytest.mark.parametrize(("text", "message"), [("a " * 63, "65 tokens"), ("\u200b", "nothing")])
def test_a_sentence_that_the_model_cannot_take_is_refused_by_row(masked, tmp_path, text, message):
    with pytest.raises(pp.InputError, match=f"a.csv, row 7: .*{message}"):
        pp.minimal_pairs(masked, write(tmp_path / "a.csv", f"{SHEET}a,{text},x\n"))


def test_the_command_goes_on_after_a_model_that_fails(masked, tiny_bert, tmp_path, capsys):
    sheet, out = tmp_path / "a.csv", tmp_path / "items.csv"
    sheet.write_text(SHEET, encoding="cp1251")
    command = ["pairs", sheet, "--encoding", "cp1251", "--model", tiny_bert, masked, masked]
    assert cli.main([*map(str, command), "--items", str(out)]) == 2
    printed = capsys.readouterr()
    rows = list(csv.DictReader(io.StringIO(printed.out)))
    assert [row["phenomenon"] for row in rows] == ["'=verbs", "same", "unknown"] * 2
    assert "masked language model" in printed.err and "accuracy 0.2500 on 4 pairs" in printed.err
    assert list(pd.read_csv(out)["good"])[4::5] == ["a ж"] * 2
    assert cli.main([*map(str, command), "--items", str(sheet)]) == 2
    assert sheet.read_text(encoding="cp1251") == SHEET


def test_each_masked_copy_is_run_once_and_the_variants_keep_their_scores(masked):
    (network, tokenizer, _), copies = load_language_model(masked), []
    pairs = [("a cat fly", "a bat fly", "x"), ("a bat", "a bank", "y"), ("a bat", "a bat", "y")]
    encoded = likelihood.encode_within_limit(
        tokenizer, [text for pair in pairs for text in pair[:2]], 64
    )
    theirs = [
        likelihood.minicons_scores(network, tokenizer, encoded, v) for v in likelihood.VARIANTS
    ]
    result = likelihood.pair_accuracies(network, tokenizer, pairs, "polyprobe")
    assert result == likelihood.pair_accuracies(network, tokenizer, pairs, "minicons")
    assert result["phenomena"] == {
        "x": {"pairs": 1, "accuracy": theirs[0][0] > theirs[0][1]},
        "y": {"pairs": 2, "accuracy": 0.25 + 0.5 * (theirs[0][2] > theirs[0][3])},
    }
    network.get_input_embeddings().register_forward_pre_hook(lambda _, x: copies.extend(x[0]))
    ours = likelihood.masked_scores(network, tokenizer, encoded, likelihood.VARIANTS)
    assert ours == pytest.approx(np.array(theirs), abs=1e-4)
    assert len(copies) == (5 + 2) + 3 + 3  # c ##a ##t adds two for within_word_l2r


def test_count_baselines_equal_counting_in_plain_python(tmp_path, monkeypatch):
    sentences = Grammar(0, 1).sentences(300)
    text = [" ".join(sentence.tree.words) for sentence in sentences]
    tokenizer = subwords.train_tokenizer(write(tmp_path / "text.txt", "\n".join(text[:200])), 150)
    subwords.write_store(text[:200], tokenizer, tmp_path / "train", 128)
    pairs = [(text[i], sentences[i].ungrammatical, "verb") for i in range(200, 300)]
    pairs += [(good, " ".join(good.split()[::-1]), "order") for good in text[200:]]
    monkeypatch.setattr(minimal_pairs, "SEQUENCES_AT_ONCE", 7)
    found = minimal_pairs.count_baselines(subwords.Store(tmp_path / "train"), tokenizer, pairs)

    seen = [bigram for line in text[:200] for bigram in pairwise(tokenizer.encode(line).ids)]
    both, first, second = Counter(seen), Counter(a for a, _ in seen), Counter(b for _, b in seen)

    def unigram(a, b):
        return (second[b] + 1) / (len(seen) + tokenizer.get_vocab_size())

    def bigram(a, b):
        return (both[a, b] + minimal_pairs.PRIOR * unigram(a, b)) / (first[a] + minimal_pairs.PRIOR)

    def score(model, line):
        return math.fsum(math.log(model(*ab)) for ab in pairwise(tokenizer.encode(line).ids))

    for model in (unigram, bigram):
        wins = [np.sign(score(model, good) - score(model, bad)) / 2 + 0.5 for good, bad, _ in pairs]
        result = found[model.__name__]
        assert result["scores"]["accuracy"] == pytest.approx(np.mean(wins))
        assert result["phenomena"]["verb"]["accuracy"] == pytest.approx(np.mean(wins[:100]))
    order = {name: result["phenomena"]["order"]["accuracy"] for name, result in found.items()}
    assert order["unigram"] == 0.5 and order["bigram"] > 0.9

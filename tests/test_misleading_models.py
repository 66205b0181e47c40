"""Models and files that a plain reading would score wrongly."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
import transformers
from conftest import make_pairs, real_file, real_model, write
from huggingface_hub.errors import GatedRepoError
from huggingface_hub.utils import httpx
from tokenizers import Tokenizer, models, processors

import polyprobe as pp
from polyprobe import plots, pretrained
from polyprobe.cli import main
from polyprobe.corpora.conllu import read_conllu
from polyprobe.corpora.pairs import read_minimal_pairs

pytestmark = pytest.mark.filterwarnings("ignore::polyprobe.errors.InputWarning")
SPECIAL = ["<|im_start|>", "<|im_end|>", "<|endoftext|>", "<mask>", "<ask>"]
LETTERS = [*SPECIAL, *"abcdehiklnrst .我们"]


def lettered(folder, kind="llama", roles=None, **settings):
    """A random model whose tokenizer spells everything out, and splits nowhere."""
    inner = Tokenizer(models.BPE({token: i for i, token in enumerate(LETTERS)}, []))
    inner.add_special_tokens(SPECIAL)
    if masked := kind == "bert":
        inner.post_processor = processors.TemplateProcessing(
            "<ask> $A", special_tokens=[("<ask>", 4)]
        )
    roles = {"mask_token": "<mask>"} | (roles or {})
    transformers.PreTrainedTokenizerFast(tokenizer_object=inner, **roles).save_pretrained(folder)
    size = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "head_dim": 8}
    size |= {"intermediate_size": 16, "num_key_value_heads": 2, "initializer_range": 0.5}
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(LETTERS), **size, **settings)
    loader = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    loader.from_config(config).save_pretrained(folder)
    return loader.from_pretrained(folder, attn_implementation="eager").requires_grad_(False)


def plain_score(network, start, text):
    ids = torch.tensor([LETTERS.index(token) for token in [start, *text]])
    return float(network(ids[None]).logits[0].log_softmax(-1)[range(len(text)), ids[1:]].sum())


@pytest.fixture
def sheet(tmp_path):
    return write(tmp_path / "pairs.csv", "good,bad\na cat sits.,a cat sit.\n")


@pytest.mark.parametrize(
    ("kind", "roles", "settings"),
    [
        ("llama", {"bos_token": "<|im_start|>", "eos_token": "<|im_end|>"}, {"bos_token_id": 0}),
        ("llama", {"bos_token": "<ask>", "chat_template": "<ask>{{ messages }}"}, {}),
        ("gemma2", {"bos_token": "<|endoftext|>"}, {"attn_logit_softcapping": 0.1}),
    ],
)
def test_a_causal_model_starts_between_documents_and_runs_as_saved(
    tmp_path, sheet, kind, roles, settings
):
    network = lettered(tmp_path / "m", kind, roles, **settings)
    for named, start in {None: "<|endoftext|>", "<ask>": "<ask>"}.items():
        judged = pp.minimal_pairs(tmp_path / "m", sheet, start=named)
        expected = plain_score(network, start, "a cat sits.")
        assert (judged.start, judged.items.good_score[0]) == (start, pytest.approx(expected, 1e-4))
    with pytest.raises(pp.InputError, match="no start token '<s>'"):
        pp.minimal_pairs(tmp_path / "m", sheet, start="<s>")


def test_a_decoder_is_read_twice_and_its_isotropy_is_of_the_second_copy(tmp_path):
    network = lettered(tmp_path)
    measured = pp.measure(tmp_path, make_pairs("bat", "a bat sits", "a bat hits"))
    assert measured.readout == "repeat" and measured.distances.distance[1:].min() > 1e-4
    ids = [LETTERS.index(token) for token in ["<|endoftext|>", *"a bat sits a bat sits"]]
    x = network(torch.tensor([ids]), output_hidden_states=True).hidden_states[1][0, 11:]
    i, j = torch.triu_indices(len(x), len(x), 1)
    expected = [1 - torch.cosine_similarity(v[i], v[j]).mean() for v in (x - x.mean(0), x)]
    np.testing.assert_allclose(measured.isotropy.iloc[1, 2:4].astype(float), expected, atol=1e-5)
    assert measured.tokens.sentence_tokens[0] == len(x)


def test_gpt2_on_raw_c_with_no_option():
    real_file("raw-c/pairs")
    measured = pp.measure(real_model("openai-community/gpt2"), pp.read_pairs("raw-c"))
    assert round(measured.r2.r2.max(), 3) == 0.251
    assert measured.r2_by_cue.r2.round(3).tolist() == [0.251, 0.330, 0.107]


@pytest.mark.parametrize("words", [["a", " cat", " sits"], ["我", "们", "我"]])
def test_within_word_masking_ends_with_the_word(tmp_path, words):
    network, expected, end = lettered(tmp_path, "bert"), 0, 1
    ids = torch.tensor([LETTERS.index(token) for token in ["<ask>", *"".join(words)]])
    for word in words:
        for place in range(end, end := end + len(word)):
            masked = ids.clone()
            masked[place:end] = LETTERS.index("<mask>")
            expected += network(masked[None]).logits[0, place].log_softmax(-1)[ids[place]]
    found = pp.pseudo_log_likelihood(tmp_path, "".join(words), "within_word_l2r")
    assert found == pytest.approx([float(expected)], rel=1e-4)


@pytest.mark.parametrize("kind", ["bert", "llama"])
def test_one_token_that_gives_nan_is_enough_to_refuse(tmp_path, sheet, kind):
    network = lettered(tmp_path / "m", kind, tie_word_embeddings=False)
    network.get_input_embeddings().weight[LETTERS.index("t")] = torch.nan
    network.save_pretrained(tmp_path / "m")
    with pytest.raises(pp.InputError, match="computes NaN"):
        pp.minimal_pairs(tmp_path / "m", sheet)


def test_each_model_that_cannot_run_gets_its_cause_and_the_rest_are_scored(
    tmp_path, sheet, monkeypatch, capsys
):
    for name in ("fine", "small", "huge"):
        lettered(tmp_path / name)
    config = json.loads((tmp_path / "small/config.json").read_text())
    config["quantization_config"] = {"quant_method": "gptq", "bits": 4}
    write(tmp_path / "small/config.json", json.dumps(config))
    (tmp_path / "tuned").mkdir()
    write(tmp_path / "tuned/adapter_config.json", "{}")

    def download(name, *_, **__):
        response = httpx.Response(403, request=httpx.Request("GET", "http://hub.invalid"))
        raise GatedRepoError("403", response=response) if name == "some/one" else OSError

    def limit(network, tokenizer):
        return len(torch.empty(2**60, dtype=torch.uint8)) if "huge" in network.name_or_path else 99

    monkeypatch.setattr(pretrained.names, "hf_hub_download", download)
    monkeypatch.setattr(pretrained, "token_limit", limit)
    monkeypatch.chdir(tmp_path)
    assert main(["pairs", str(sheet), "--model", "some/one", "tuned", "small", "huge", "fine"]) == 2
    said = capsys.readouterr()
    causes = [
        "one is gated",
        "tuned has an adapter",
        "small is quantized",
        "huge ran out of memory",
    ]
    assert all(cause in said.err for cause in causes) and "\nfine," in said.out


@pytest.mark.parametrize(
    ("good", "bad", "read"),
    [
        ("? It [[is]].", "?*It {{are}}.", ("It is.", "It are.")),
        ("It is.", "# It are.", ("It is.", "It are.")),
        ("* It is.", "* It are.", ("It is.", "It are.")),
        (r"\* It is.", r"\* It are.", ("* It is.", "* It are.")),
    ],
)
def test_a_linguists_marks_are_not_text(tmp_path, good, bad, read):
    assert read_minimal_pairs(write(tmp_path / "a.csv", f"good,bad\n{good},{bad}"))[0][:2] == read
    with pytest.raises(pp.InputError, match="row 2: a star inside"):
        read_minimal_pairs(write(tmp_path / "a.csv", "good,bad\nIt is.,It *are."))


def test_a_workbook_is_read_as_it_is_seen(tmp_path):
    book, header = openpyxl.Workbook(), ["phenomenon", "good", "bad"]
    sheets = {
        "old": [header, ["x", "hidden", "pair"]],
        "one": [header, ["number", "a", "b"], [None, "c", "d"]],
        "notes": [["Written in May."]],
        "case": [header[1:], ["e", "f"]],
    }
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book["old"].sheet_state = "hidden"
    book["one"].merge_cells("A2:A3")
    book.save(path := tmp_path / "a.xlsx")
    assert read_minimal_pairs(path) == [
        ("a", "b", "number"),
        ("c", "d", "number"),
        ("e", "f", "case"),
    ]
    for cell, value, message in [("B2", "", "2 of sheet 'case'"), ("B1", "bda", "no column is")]:
        book["case"][cell] = value
        book.save(path)
        with pytest.raises(pp.InputError, match=message):
            read_minimal_pairs(path)


def test_a_folders_pairs_count_once_and_none_goes_missing(tmp_path):
    rows = pd.DataFrame(
        {"good": ["a", "A:\nb", "c"], "bad": "z", "linguistics_term": "s-selection"}
    )
    rows[:2].to_json(tmp_path / "a.json", orient="records")
    rows.to_parquet(tmp_path / "all.parquet")
    assert read_minimal_pairs(tmp_path) == [(good, "z", "argument_structure") for good in rows.good]
    rows.to_csv(tmp_path / "b.csv.gz")
    with pytest.raises(pp.InputError, match=r"b\.csv\.gz is compressed"):
        read_minimal_pairs(tmp_path)


@pytest.mark.parametrize("items", ["sawc.csv", "saw-c_sentences.csv", "link.csv", "book.xlsx"])
def test_items_replace_no_input_and_no_workbook(tmp_path, tiny_bert, monkeypatch, items):
    monkeypatch.chdir(tmp_path)
    make_pairs("bat", "a bat", "the bat", "la bat", "mi bat").to_csv("sawc.csv", index=False)
    write(tmp_path / "saw-c_sentences.csv", "sentence,cue\na bat,a\n")
    (tmp_path / "link.csv").symlink_to("sawc.csv")
    write(tmp_path / "book.xlsx", "mine")
    before = (tmp_path / items).read_text()
    assert main(["score", "sawc.csv", "--model", str(tiny_bert), "--items", items]) == 2
    assert (tmp_path / items).read_text() == before


def test_a_columns_name_stays_text_in_a_spreadsheet(tmp_path, tiny_bert):
    pairs = make_pairs("bat", "a bat", "the bat", "la bat", "mi bat").assign(**{"@x": 1})
    pairs.to_csv(path := tmp_path / "a.csv", index=False)
    main(["score", str(path), "--model", str(tiny_bert), "--items", str(tmp_path / "b.csv")])
    assert "'@x" in pd.read_csv(tmp_path / "b.csv")


def test_only_space_after_joins_words(tmp_path):
    rows = ["1 a a X _ _ 0 root _ CorrectSpaceAfter=No", "2 b b X _ _ 1 dep _ Foo=1|SpaceAfter=No"]
    (tree,) = read_conllu(write(tmp_path / "a.conllu", "\n".join(rows).replace(" ", "\t")))
    assert tree.written == ["a ", "b"]


def test_a_figure_draws_no_value_that_the_table_lacks():
    table = pd.DataFrame({"layer": range(7), "r2": [np.nan, 0.1, 0.2, np.nan, 0.4, 0.5, 0.6]})
    table = table.assign(source="measured", stimuli="s", language="en", kind="k", model="m")
    drawn = plots.by_depth(table, "r2", first=0).table
    assert list((drawn.depth * 12).round()) == [2, 3, 4, 8, 9, 10, 11, 12]


def test_a_stray_full_stop_or_control_character_is_never_measured(tmp_path):
    rows = "bank.,A muddy bank.,A savings bank.,1\nbank,A muddy bank.,A steep bank.,3\n"
    rated = write(tmp_path / "r.csv", f"word,sentence1,sentence2,relatedness\n{rows}")
    with pytest.warns(UserWarning, match="count as one word"):
        assert list(pp.read_pairs(rated).target) == ["bank", "bank"]
    with pytest.raises(pp.InputError, match="row 2: .* control character"):
        pp.minimal_pairs("no/such-model", write(tmp_path / "m.csv", "good,bad\nIt is.\0,It are.\n"))

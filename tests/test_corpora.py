"""Readers of treebanks, task files and running text, and the generated languages."""

import gzip
import json

import fsspec
import pandas as pd
import pytest
from conftest import real_file, write

import polyprobe as pp
from polyprobe.corpora.conllu import Tree, read_conllu
from polyprobe.corpora.grammar import Grammar, write_language
from polyprobe.corpora.pairs import read_minimal_pairs
from polyprobe.corpora.tasks import Tagged, read_entities, read_topics
from polyprobe.corpora.text import split_corpus, stream_lines
from polyprobe.experiments.training import read_splits, read_task
from polyprobe.io import sources
from polyprobe.jobs.job import Input


def row(number, form, head, relation="dep"):
    return f"{number}\t{form}\t_\tX\t_\t_\t{head}\t{relation}\t_\t_\n"


TREEBANK = "# text = x\n" + row("1-2", "del", "_") + row(1, "de", 3) + row(2, "#", 3, "nmod:poss")
TREEBANK += row("2.1", "gap", "_") + row(3, "10 000", 0, "root")


@pytest.mark.parametrize(
    "text", [TREEBANK, "\ufeff" + TREEBANK.replace("\n", "\r\n") + "\r\n \r\n"]
)
def test_conllu_gives_syntactic_words_only(tmp_path, text):
    (tmp_path / "a.conllu").write_bytes(text.encode())
    expected = Tree(["de", "#", "10 000"], ["X"] * 3, [3, 3, 0], ["dep", "nmod:poss", "root"])
    assert read_conllu(tmp_path / "a.conllu") == [
        expected._replace(written=["del ", "", "10 000 "])
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (row(2, "b", 1).replace("\t", " "), "separated by tabs"),
        (row(1, "b", 0), "blank line between sentences"),
        (row(2, "b", "_"), "no number"),
        (row(2, "b", 7), "do not lead to the root"),
        (row(2, "b", 3) + row(3, "c", 2), "do not lead to the root"),
    ],
)
def test_a_bad_tree_is_named_by_row(tmp_path, line, message):
    with pytest.raises(pp.InputError, match=rf"a\.conllu, row 2: .*{message}"):
        pp.word_order([write(tmp_path / "a.conllu", row(1, "a", 0) + line)])


WORDS, TAGS = ["#", "New", "York", "null", "Oz"], ["O", "B-LOC", "I-LOC", "O", "B-LOC"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.bio", "#\tO\nNew\tB-LOC\nYork\tI-LOC\nnull\tO\nOz\tB-LOC"),
        (
            "a.bmes",
            "-DOCSTART- O\n\n# a comment\n# O\nNew B-LOC\nYork E-LOC\nnull O\nOz S-LOC\n\n\n",
        ),
        (
            "a.conllup",
            "# global.columns = ID FORM CONLL:NER X\n"
            + "".join(f"1\t{w}\t{t}\tx\n" for w, t in zip(WORDS, TAGS, strict=True)),
        ),
        ("a.jsonl", json.dumps({"tokens": WORDS, "tags": TAGS}) + '\n{"tokens": [], "tags": []}\n'),
        (
            "numbered.tsv",
            "# text = I like B-movies\n# id = a-1\n"
            + "".join(f"{i}\t{WORDS[i]}\t{TAGS[i]}\n" for i in range(5)),
        ),
    ],
    ids=lambda value: value[:9],
)
def test_entity_formats_agree(tmp_path, name, text):
    assert read_entities(write(tmp_path / name, text)) == [Tagged(WORDS, TAGS)]


def test_files_shaped_like_the_hubs(tmp_path):
    wikiann = {
        "tokens": [WORDS],
        "ner_tags": [[0, 5, 6, 0, 5]],
        "langs": [["en"] * 5],
        "spans": [[]],
    }
    pd.DataFrame(wikiann).to_parquet(tmp_path / "wikiann.parquet")
    assert read_entities(tmp_path / "wikiann.parquet") == [Tagged(WORDS, TAGS)]
    multiblimp = 'sen\tverb\twrong_sen\n"He said ""go""."\tsaid\t"He say ""go""."\n'
    assert read_minimal_pairs(write(tmp_path / "data.tsv", multiblimp)) == [
        ('He said "go".', 'He say "go".', "data")
    ]
    sib = "index_id\tcategory\ttext\n1\tNA\tNone\n"
    assert read_topics(write(tmp_path / "dev.tsv", sib)) == [("None", "NA")]


def test_fineweb_shards_are_streamed_in_order_at_a_pinned_revision(tmp_path, monkeypatch):
    for shard in "10":
        pd.DataFrame({"text": [f"{shard}a\n\n{shard}b", None], "id": "x"}).to_parquet(
            tmp_path / f"{shard}.parquet"
        )
    (tmp_path / "hub-revisions/owner").mkdir(parents=True)
    write(tmp_path / "hub-revisions/owner/web", "abc")
    monkeypatch.setenv("POLYPROBE_CACHE", str(tmp_path))
    opened = fsspec.open_files
    monkeypatch.setattr(
        fsspec,
        "open_files",
        lambda p: opened(p.replace(f"{sources.HUB}owner/web@abc", str(tmp_path))),
    )
    assert list(stream_lines("hf://datasets/owner/web/*.parquet")) == ["0a", "0b", "1a", "1b"]


@pytest.mark.parametrize(
    ("reader", "name", "text", "message"),
    [
        (read_entities, "a.bio", "a\tO\nb\tPER\n", "row 2: 'PER' is no tag"),
        (read_entities, "a.bio", "a\tO\nb\n", "row 2: write a word"),
        (read_entities, "a.bio", "a\tO\n" * 2001, "row 2001: over 2000 words"),
        (read_entities, "a.jsonl", '{"tokens": ["a"], "tags": []}', "row 1: .*one length"),
        (read_entities, "a.jsonl", '\n{"tokens": ["a', "row 2: write one JSON"),
        (read_topics, "a.tsv", 'label\ttext\nx\t"He left.\ny\tShe stayed.\n', "row 2: a quote"),
        (read_topics, "a.tsv", 'label\ttext\nx\t"He left.\ny\tHe said no"\n', "row 2: a quote"),
        (read_minimal_pairs, "a.tsv", 'good\tbad\n"Go," he says.\tHe say.\n', "row 2: a quote"),
        (read_topics, "a.csv", "text,category\nx,\n", "row 2: category is empty"),
        (
            lambda p: list(stream_lines(str(p))),
            "a.txt",
            "a\n" + "b" * 1_000_001,
            "row 2: over 1,000,000",
        ),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_task_file_is_named_by_row(tmp_path, reader, name, text, message):
    with pytest.raises(pp.InputError, match=f"{name}, {message}"):
        reader(write(tmp_path / name, text))


def test_near_twin_categories_and_an_empty_text_are_refused(tmp_path):
    with pytest.raises(pp.InputError, match="'war' and 'War' look like one"):
        read_topics(write(tmp_path / "with spaces.csv", "text,label\na,war\nb,War\n"))
    with pytest.raises(pp.InputError, match="holds no text"):
        list(stream_lines(str(write(tmp_path / "a.txt", " \n"))))


def test_running_text_as_people_save_it(tmp_path):
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress("\ufeffone\r\n\r\n cafe\u0301 \r\n".encode()))
    assert list(stream_lines(str(tmp_path / "a.txt.gz"))) == ["one", "café"]
    with pytest.raises(pp.InputError, match="not running text"):
        list(stream_lines(str(write(tmp_path / "a.jsonl", '{"text": "one"}'))))
    (tmp_path / "old.txt").write_bytes("one\ncafé\n".encode("cp1252"))
    assert list(stream_lines(str(tmp_path / "old.txt"), "cp1252")) == ["one", "café"]
    with pytest.raises(pp.InputError, match="old.txt, row 2: .*encoding"):
        list(stream_lines(str(tmp_path / "old.txt")))


def test_validation_shares_no_line_with_training(tmp_path):
    endless = (f"line {i % 900}" for i in range(10**12))
    counts = split_corpus(endless, tmp_path, max_lines=2700, validation_lines=20)
    train, held_out = (
        (tmp_path / f"{s}.txt").read_text().splitlines() for s in ("train", "validation")
    )
    assert not set(train) & set(held_out)
    assert (len(train), len(held_out)) == (counts["lines"], 20) == (2700 - 3 * 20, 20)


def test_dev_is_set_aside_from_train_when_there_is_none(tmp_path):
    file = Input(
        str(write(tmp_path / "a.csv", "text,label\n" + "".join(f"t{i},x\n" for i in range(50)))), ""
    )
    splits = read_splits("topic", {"train": file, "test": file})
    assert len(splits["dev"]) == 5 and sorted(splits["train"] + splits["dev"]) == sorted(
        splits["test"]
    )


@pytest.mark.parametrize(
    ("task", "name", "count"),
    [
        ("ud", "ud/he/test", 491),
        ("ner", "wikiann/ta/dev", 1000),
        ("ner", "basqueglue/eu/dev", 711),
        ("ner", "nemo/he/dev", 500),
        ("ner", "nerkor/hu/dev", 361),
        ("ner", "kind/it/dev", 2594),
        ("ner", "turkishwiki/tr/dev", 1000),
        ("topic", "sib200/he/test", 204),
        ("minimal_pairs", "multiblimp/tr", 1742),
        ("minimal_pairs", "bl2mp/eu", 1800),
    ],
)
def test_real_files_have_their_published_sizes(task, name, count):
    real_file(name)
    assert len(read_task(task, Input(f"source:{name}", ""))) == count


def test_generated_files_go_through_the_ordinary_readers(tmp_path):
    write_language(grammar := Grammar(0.5, 0.5), tmp_path)
    sentences = grammar.sentences(100, "dev")
    assert read_conllu(tmp_path / "dev.conllu") == [s.tree for s in sentences]
    assert [s.tags for s in read_entities(tmp_path / "dev.bio")] == [s.entities for s in sentences]
    assert [s.label for s in read_topics(tmp_path / "dev.tsv")] == [s.topic for s in sentences]
    for good, bad, _ in read_minimal_pairs(tmp_path / "pairs.tsv"):
        ((one, other),) = [
            sorted(p) for p in zip(good.split(), bad.split(), strict=True) if p[0] != p[1]
        ]
        assert other == one + "n"


def test_the_dials_do_what_they_say():
    def share(grammar, test):
        return sum(test(s.tree) for s in grammar.sentences(1000)) / 1000

    def subject(tree):
        return tree.words[tree.relations.index("nsubj")]

    for dial in (0, 0.3, 1):
        assert share(Grammar(0, dial), lambda t: subject(t).endswith("ak")) == pytest.approx(
            dial, abs=0.04
        )
        verb_first = share(
            Grammar(dial, 0), lambda t: t.heads.index(0) < t.relations.index("nsubj")
        )
        assert verb_first == pytest.approx(dial / 2, abs=0.04)
    assert (
        share(
            Grammar(1, 0),
            lambda t: subject(t).endswith("s") == t.words[t.heads.index(0)].endswith("n"),
        )
        == 1
    )

"""Raters' rows and the field's data sets. All the rows here are made up."""

import csv
import json
import re

import numpy as np
import pandas as pd
import pytest
from conftest import real_file, write
from hypothesis import given
from hypothesis import strategies as st

import polyprobe as pp
from polyprobe.disambiguation.datasets import sample_uses
from polyprobe.disambiguation.stimuli import list_stimuli
from polyprobe.errors import InputWarning

pytestmark = pytest.mark.filterwarnings("ignore::polyprobe.errors.InputWarning")

USES = {
    "a": ('"Two  seals," she said.', "6:11"),
    "b": ("  A wax seal [[sic]].", "8:12"),
    "c": ('"Seal it"', "1:5"),
}
MARKED = ['"Two [[seals]]," she said.', "A wax [[seal]] [ [sic] ].", '"[[Seal]] it"']
JUDGMENTS = [("a", "b", "x", 1), ("b", "a", "y", 2.0), ("a", "b", "z", 0), ("b", "c", "x", 4)]


def save(path, header, rows, quoted=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        options = {} if quoted else {"quoting": csv.QUOTE_NONE, "quotechar": None}
        csv.writer(file, delimiter="\t", **options).writerows([header.split(), *rows])
    return path


def dwug(folder, uses=USES, judgments=JUDGMENTS, suffix="csv", quoted=False):
    word = folder / "data" / "seal_nn"
    rows = [("seal_nn", key, *use) for key, use in uses.items()]
    save(word / f"uses.{suffix}", "lemma identifier context indexes_target_token", rows, quoted)
    header, rows = "identifier1 identifier2 annotator judgment comment", judgments
    comments = ['"odd"', 'a "b"', "", ""] + [""] * len(rows)
    save(word / f"judgments.{suffix}", header, map(lambda r, c: (*r, c), rows, comments), quoted)
    return folder


def targets(pairs):
    stimuli, sides = list_stimuli(pairs)
    return [[stimuli[i].located.text[slice(*stimuli[i].located.target)] for i in p] for p in sides]


@pytest.mark.parametrize("named", [True, False])
def test_raters_are_averaged_and_their_agreement_is_that_of_a_plain_loop(tmp_path, named):
    rng = np.random.default_rng(0)
    matrix = (rng.normal(size=(8, 1)) + rng.normal(size=(8, 4)) * [0.2, 0.5, 1, 2]).round(2)
    rows = pd.DataFrame(
        ("bat", *[f"a bat {i}", "the bat"][:: 1 if j % 2 else -1], matrix[i, j], j)
        for j in range(4)
        for i in range(8)
    ).set_axis(["word", "sentence1", "sentence2", "Rating", "Participant ID"], axis=1)
    rows.iloc[:, : 4 + named].to_csv(tmp_path / "a.csv", index=False)
    pairs = pp.read_pairs(tmp_path / "a.csv")
    np.testing.assert_allclose(pairs.relatedness, matrix.mean(1))
    assert list(pairs.ratings) == [4] * 8
    others = np.stack([np.delete(matrix, j, 1).mean(1) for j in range(4)], 1)
    each = np.mean([np.corrcoef(matrix[:, j], others[:, j])[0, 1] for j in range(4)])
    pooled = np.corrcoef(matrix.flat, others.flat)[0, 1]
    assert pairs.attrs["agreement"] == pytest.approx(each if named else pooled)


def test_a_few_repeated_rows_give_no_agreement(tmp_path):
    rows = [f"bat,a bat {i % 10},the bat,{i}" for i in range(13)]
    sheet = write(tmp_path / "a.csv", "\n".join(["word,sentence1,sentence2,relatedness", *rows]))
    assert "agreement" not in pp.read_pairs(sheet).attrs


def test_a_users_columns_are_kept_and_follow_their_sentences(tmp_path):
    text = """word;sentence1;sentence2;relatedness;item;rater;ms;length1;length2;note;note;ratings;n
    bat;a bat;the bat;1;007;p1;400,5;5;7;null;;9;1,234
    bat;the bat;a bat;2;007;p2;500,5;7;5;null;x;9;1,234
    bat;a bat;one bat;4;008;p1;300;5;7;true;;9;2
    """
    pairs = pp.read_pairs(write(tmp_path / "a.csv", text))
    assert pairs.loc[:, "item":].astype(object).fillna("–").to_dict("list") == {
        "item": ["007", "008"],
        "ms": [450.5, 300],
        "length1": [5, 5],
        "length2": [7, 7],
        "note": ["null", "true"],
        "ratings_own": [9, 9],
        "n": ["1,234", "2"],
        "ratings": [2, 1],
    }


@pytest.mark.parametrize(
    ("rating", "cell", "read"),
    [("2,5", "1,200", 1.2), ("2,5", "1.200", "1.200"), ("2.5", "1.200", 1.2), ("2,5", "1.5", 1.5)],
)
def test_what_could_be_thousands_stays_text(tmp_path, rating, cell, read):
    text = f"word;sentence1;sentence2;relatedness;count\nbat;a bat;the bat;{rating};{cell}"
    assert pp.read_pairs(write(tmp_path / "a.csv", text))["count"][0] == read


def trials(tmp_path, raters=4, **columns):
    """Each rater gives pair i the rating i % 5 + 1. A column is a function of rater and pair."""
    rows = [
        {"word": "bat", "sentence1": f"a bat {i}", "sentence2": "the bat", "rating": i % 5 + 1}
        | {name: column(rater, i) for name, column in columns.items()}
        for rater in range(raters)
        for i in range(10)
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "trials.csv", index=False)
    return tmp_path / "trials.csv"


@pytest.mark.parametrize("raters", [1, 4])
@pytest.mark.parametrize("named", ["Participant ID", "subject", "PROLIFIC_PID"])
def test_nothing_that_identifies_a_rater_is_kept(tmp_path, raters, named):
    personal = {
        named: lambda rater, i: 1000 + rater,
        "contact": lambda rater, i: f"p{rater}@example.org",
        "host": lambda rater, i: f"192.0.2.{rater}",
        "LocationLatitude": lambda rater, i: 52.1 + rater,
    }
    if raters > 1:
        personal |= {
            "age": lambda rater, i: 20 + rater,
            "remark": lambda rater, i: "Ann" * (not rater),
        }
    kept = {"ms": lambda rater, i: 400 + 10 * rater + i, "list": lambda rater, i: "AB"[i % 2]}
    pairs = pp.read_pairs(trials(tmp_path, raters, **personal, **kept))
    assert not set(pairs) & set(personal) and list(pairs["list"]) == list("AB" * 5)
    assert pairs.ms[0] == 400 + 5 * (raters - 1)


def test_raters_who_each_had_pairs_of_their_own_are_not_kept_either(tmp_path):
    columns = {"worker": lambda _, i: f"w{i // 5}", "nick": lambda _, i: ["Ann", "Bo"][i // 5]}
    pairs = pp.read_pairs(trials(tmp_path, 1, **columns, subject=lambda _, i: "animate"))
    assert list(pairs.loc[:, "target":]) == ["target", "subject"]


@pytest.mark.parametrize("code", [99, -99, 999, 9, -1, 500])
def test_a_code_for_no_answer_is_refused_by_row(tmp_path, code):
    path = trials(tmp_path, rating=lambda rater, i: code if (rater, i) == (1, 2) else i % 5 + 1)
    with pytest.raises(pp.InputError, match=f"row 14: the rating {code} is far off.*1 to 5"):
        pp.read_pairs(path)


@pytest.mark.parametrize("scale", [range(1, 10), range(0, 100, 11), (-1, 0, 1), range(-9, 10, 2)])
def test_a_scale_may_hold_what_elsewhere_is_a_code(tmp_path, scale):
    pairs = pp.read_pairs(trials(tmp_path, rating=lambda _, i: scale[i % len(scale)]))
    assert set(pairs.relatedness) == set(scale)


@pytest.mark.parametrize("blank", ["", "NA", "#N/A", "."])
def test_a_missing_cell_is_a_skipped_trial_or_a_missing_number(tmp_path, blank):
    def rating(rater, i):
        return blank if i == 9 or rater == i == 0 else i % 5 + 1

    columns = {"count": lambda _, i: i or blank, "item": lambda _, i: f"2.{i + 1 + (i == 8)}"}
    pairs = pp.read_pairs(trials(tmp_path, rating=rating, **columns))
    assert list(pairs.relatedness) == [1, 2, 3, 4, 5, 1, 2, 3, 4] and pairs.ratings[0] == 3
    assert list(pairs["count"].fillna(0)) == list(range(9)) and pairs["item"].nunique() == 9


def test_accents_that_were_taken_apart_move_no_span(tmp_path):
    pairs = pp.read_pairs(dwug(tmp_path, USES | {"c": ("E\u0301te\u0301 seal", "4:8")}))
    assert pairs.sentence2[1] == "Été [[seal]]"


@pytest.mark.parametrize(("suffix", "quoted"), [("csv", False), ("tsv", False), ("csv", True)])
def test_a_dwug_folder_as_published_or_saved_again(tmp_path, suffix, quoted):
    dwug(tmp_path / "misc", judgments=[("a", "c", "x", 1)])
    with pytest.warns(InputWarning, match=r"0 or empty are left out \(1\)"):
        pairs = pp.read_pairs(dwug(tmp_path, suffix=suffix, quoted=quoted))
    assert pairs[["sentence1", "sentence2", "relatedness", "ratings"]].values.tolist() == [
        [MARKED[0], MARKED[1], 1.5, 2],
        [MARKED[1], MARKED[2], 4, 1],
    ]
    pd.testing.assert_frame_equal(pp.read_pairs(tmp_path / f"data/seal_nn/uses.{suffix}"), pairs)


AROUND = st.text('ab é\u0301"[]{}<银\xa0', max_size=12)


@given(AROUND, AROUND, st.booleans())
def test_whatever_surrounds_a_target_its_span_finds_it(tmp_path_factory, before, after, quoted):
    span = f"{len(before) + 1}:{len(before) + 6}"
    uses = USES | {"a": (f"{before}[seals]{after}", span)}
    pairs = pp.read_pairs(dwug(tmp_path_factory.getbasetemp() / "around", uses, quoted=quoted))
    assert targets(pairs) == [["seals", "seal"], ["seal", "Seal"]]


@pytest.mark.parametrize(
    ("span", "kept", "told"),
    [
        ("40:44", None, "marks no word"),
        ("", None, "marks no word"),
        ("7:10", None, "is no whole word"),
        ("2:5", "sea", "cuts through a word"),
        ("8:12", "swam", "looks unlike the lemma"),
    ],
)
def test_a_span_that_does_not_fit_is_counted_and_placed(tmp_path, span, kept, told):
    with pytest.warns(InputWarning, match=rf"in 1 of 3 uses .* {told}.*uses\.csv, row 4"):
        pairs = pp.read_pairs(dwug(tmp_path, USES | {"c": ("A seals swam.", span)}))
    assert targets(pairs)[1:] == [["seal", kept]] * bool(kept)


def test_a_judgment_of_an_unlisted_use_is_counted(tmp_path):
    with pytest.warns(InputWarning, match=r"not listed are left out \(1\).*judgments\.csv, row 6"):
        assert len(pp.read_pairs(dwug(tmp_path, judgments=[*JUDGMENTS, ("a", "d", "x", 3)]))) == 2


def test_comedis_splits_are_pooled_and_its_languages_are_not(tmp_path):
    def split(folder, word):
        uses = [(key, word, f'"{key}"\n{word}', f"4:{4 + len(word)}") for key in "ab"]
        save(folder / "uses.tsv", "identifier lemma context indices_target_token", uses, True)
        header = "identifier1 identifier2 lemma median_cleaned judgments"
        save(folder / "labels.tsv", header, [("a", "b", word, 3.0, "[4, 3, 3]")], True)

    split(tmp_path / "dev/english", "bat")
    split(tmp_path / "train/english", "seal")
    pairs = pp.read_pairs(tmp_path)
    assert list(pairs.sentence2) == ['"b" [[bat]]', '"b" [[seal]]']
    assert (list(pairs.relatedness), list(pairs.ratings)) == ([3, 3], [3, 3])
    split(tmp_path / "train/german", "Bank")
    with pytest.raises(pp.InputError, match="holds english, german. Name one"):
        pp.read_pairs(tmp_path)


def test_wic_counts_words_and_keeps_every_row(tmp_path):
    row = 'bat\tN\t1-2\t" Bats fly "\tHe has bats .\r\n'
    path = write(tmp_path / "dev.data.txt", row * 2)
    with pytest.raises(pp.InputError, match=r"Put dev\.gold\.txt beside it"):
        pp.read_pairs(path)
    write(tmp_path / "dev.gold.txt", "T\n")
    with pytest.raises(pp.InputError, match="has 2 rows, and .* has 1"):
        pp.read_pairs(path)
    write(tmp_path / "dev.gold.txt", "\ufeffT\r\nF")
    pairs = pp.read_pairs(path)
    assert targets(pairs) == [["Bats", "bats"]] * 2 and list(pairs.relatedness) == [1, 0]


def test_mcl_wic_within_and_across_languages(tmp_path):
    one = {"id": "0", "lemma": "bank", "sentence1": "Two banks.", "sentence2": "我去银行取款"}
    records = [
        one | {"id": "1", "sentence2": "A bank", "start1": "4", "end1": "9"},
        one | {"ranges1": "4-9", "ranges2": "0-1,2-4"},
    ]
    records[0] |= {"start2": "2", "end2": "6"}
    (tmp_path / "test").mkdir()
    path = write(tmp_path / "test/test.en-zh.data", json.dumps(records))
    labels = [{"id": "0", "tag": "T"}, {"id": "1", "tag": "F"}]
    write(tmp_path / "test.en-zh.gold", json.dumps(labels))
    with pytest.warns(InputWarning, match="in 1 of 4 uses .* several parts"):
        pairs = pp.read_pairs(path)
    assert targets(pairs) == [["banks", "bank"], ["banks", "银行"]]
    assert list(pairs.same) == [False, True]
    with pytest.raises(pp.InputError, match=r"en-zh\.data is no JSON list"):
        pp.read_pairs(write(path, json.dumps(records)[:-9]))


def test_cosimlex_marks_come_in_either_order(tmp_path):
    header = "word1 word2 context1 context2 sim1 sim2 "
    header += "word1_context1 word2_context1 word1_context2 word2_context2"
    contexts = [
        "A <strong>cup</strong>, two <strong>mugs</strong>.",
        "<strong>Mug</strong> or <strong>cups</strong>?",
    ]
    row = ["cup", "mug", *contexts, 8.5, 7, "cup", "mugs", "cups", "mug"]
    pairs = pp.read_pairs(save(tmp_path / "cosimlex_en.csv", header, [row]))
    assert pairs[["word", "sentence1", "sentence2", "relatedness"]].values.tolist() == [
        ["cup/mug", "A [[cup]], two mugs.", "A cup, two [[mugs]].", 8.5],
        ["cup/mug", "Mug or [[cups]]?", "[[Mug]] or cups?", 7],
    ]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("judgments.csv", lambda text: text.replace("\t4\t", "\thigh\t"), "row 5: .* no number"),
        ("uses.csv", lambda text: text.replace("\tc\t", "\ta\t"), "row 4: row 2 has the same"),
        ("uses.csv", lambda text: text.replace("context", "text"), "no column context"),
    ],
)
def test_a_bad_dwug_file_is_named(tmp_path, file, change, message):
    path = dwug(tmp_path) / "data/seal_nn" / file
    write(path, change(path.read_text("utf-8")))
    with pytest.raises(pp.InputError, match=f"{re.escape(file)}.*{message}"):
        pp.read_pairs(tmp_path)


def test_the_published_chinese_comedi():
    real_file("comedi/zh")
    pairs = pp.read_pairs("comedi-zh")
    assert (len(pairs), pairs.word.nunique()) == (10_833 + 2_532 + 3_240, 40)
    assert targets(pairs) == [[word, word] for word in pairs.word]


@given(st.lists(st.tuples(*[st.integers(0, n) for n in (2, 7, 7)]), min_size=1), st.integers(1, 20))
def test_a_sample_keeps_every_word_and_all_pairs_among_its_uses(rows, uses):
    pairs = pd.DataFrame(rows, columns=["word", "sentence1", "sentence2"]).astype(str)
    sample = sample_uses(pairs, uses)
    assert set(sample.word) == set(pairs.word)
    for word, kept in sample.groupby("word"):
        taken = {*kept.sentence1, *kept.sentence2}
        assert len(taken) <= max(uses // pairs.word.nunique(), 2)
        among = (pairs.word == word) & pairs.sentence1.isin(taken) & pairs.sentence2.isin(taken)
        assert len(kept) == among.sum()


def test_a_word_called_data_and_a_repeated_use_cost_the_others_nothing(tmp_path):
    for word in ("data", "seal"):
        (folder := tmp_path / word).mkdir()
        uses = ["lemma\tidentifier\tcontext\tindexes_target_token"]
        uses += [f"{word}\tu{n}\t{word} {end}\t0:4" for n, end in enumerate("abca")]
        write(folder / "uses.csv", "\n".join(uses))
        rated = ["identifier1\tidentifier2\tjudgment", "u0\tu1\t1", "u3\tu1\t2", "u1\tu2\t4"]
        write(folder / "judgments.csv", "\n".join(rated))
    pairs = pp.read_pairs(tmp_path)
    assert list(pairs.word) == ["data", "data", "seal", "seal"] and pairs.identifier1.notna().all()

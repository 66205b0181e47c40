"""A list, a frame and the file saved from it go through one reader and one set of checks."""

import re

import numpy as np
import pandas as pd
import pytest
from conftest import make_pairs, write
from hypothesis import given, settings
from hypothesis import strategies as st
from small_models import spelling

import polyprobe as pp
from polyprobe.corpora.pairs import read_minimal_pairs
from polyprobe.io.columns import typed
from polyprobe.io.delimited import keep_as_text
from polyprobe.io.items import read_items

pytestmark = pytest.mark.filterwarnings("ignore::polyprobe.errors.InputWarning")
MODEL = spelling()
GOOD = ["a [[bat]]", "*my, [[Bat]]", 'no "[[bat]]"', "one\n[[bat]]", "我们 [[去]]", "ж [[bat]]’s"]
SENTENCES = st.sampled_from([*GOOD * 6, "a [[bat", ""])
ROWS = st.fixed_dictionaries(
    {
        **dict.fromkeys(["sentence1", "sentence2", "good", "bad", "text"], SENTENCES),
        "word": st.sampled_from(["bat", "Bat", "null"]),
        "rating": st.sampled_from([*[1, 2, 3.25, 4, 0.1 + 0.2] * 4, 99, None]),
        "rater": st.sampled_from(["ann@example.org", "bo@example.org"]),
        "ms": st.sampled_from(["1,250.5", "980", ""]),
        "item": st.integers(1, 3),
    }
)
FUNCTIONS = {
    "read_pairs": pp.read_pairs,
    "measure": lambda source: pp.measure(MODEL, source).items,
    "minimal_pairs": lambda source: pp.minimal_pairs(MODEL, source).items.drop(
        columns=["file", "row", "phenomenon"]
    ),
    "surprisal": lambda source: pp.surprisal(MODEL, source),
    "pseudo_log_likelihood": lambda source: pd.DataFrame(pp.pseudo_log_likelihood(MODEL, source)),
    "vectors": lambda source: pd.DataFrame(pp.vectors(MODEL, source)[:, -1]),
}
SAVERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


def outcome(function, source):
    try:
        return function(source)
    except pp.InputError as error:
        return re.sub(r"(DataFrame|\S+/saved\.\w+)(, row \d+)?", "", str(error))


@pytest.mark.parametrize("name", FUNCTIONS)
@settings(max_examples=20)
@given(rows=st.lists(ROWS, min_size=1, max_size=5), kind=st.sampled_from(list(SAVERS)))
def test_a_frame_and_its_file_give_one_result_or_one_refusal(tmp_path_factory, name, rows, kind):
    frame = pd.DataFrame(rows)
    SAVERS[kind](frame, path := tmp_path_factory.getbasetemp() / f"saved.{kind}")
    one, other = (outcome(FUNCTIONS[name], source) for source in (frame, path))
    if isinstance(one, str):
        assert one == other
    else:  # a frame's own columns stay as they are, and a file's are read as numbers or gaps
        one, other = (t.drop(columns="ms", errors="ignore").replace("", None) for t in (one, other))
        pd.testing.assert_frame_equal(one, other, check_dtype=False)


def test_a_frame_gets_the_checks_of_a_file():
    once = make_pairs("bat", "a bat", "my bat", "no bat", "one bat")
    twice = pd.concat([once, once.assign(word="Bat", relatedness=[2, 5, 3])])
    measured = pp.measure(MODEL, twice.assign(mail=[*"aaabbb"] + pd.Index(["@example.org"] * 6)))
    items = measured.items.query("layer == 1")
    assert list(items.relatedness) == [1, 3, 2.5] and set(items.word) == {"bat"}
    assert "mail" not in items
    with pytest.raises(pp.InputError, match="DataFrame, row 2: the rating 99"):
        pp.measure(MODEL, once.assign(relatedness=[1, 4, 99]))


def test_reading_twice_changes_nothing_and_a_frames_types_stay():
    own = {
        "cond": pd.Categorical(["2", "1"], ["2", "1"]),
        "filler": [True, False],
        "f": [0.1, 1e-9],
    }
    once = pp.read_pairs(make_pairs("bat", "a bat", "my bat", "no bat").assign(**own))
    once.attrs["agreement"] = 0.7
    pd.testing.assert_frame_equal(again := pp.read_pairs(once), once)
    pd.testing.assert_frame_equal(again[list(own)], pd.DataFrame(own))
    assert again.attrs["agreement"] == 0.7


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "A bat, old.\n\nIt flew.\n"),
        ("a.txt", "item\tsentence\n1\tA bat, old.\n2\tIt flew.\n"),
        ("a.tsv", "text\nA bat, old.\nIt flew.\n"),
        ("a.csv", "sentence;text\n1;A bat, old.\n2;It flew.\n"),
        ("a.csv", 'Text,Sentence\n"A bat, old.",s1\nIt flew.,s2\n'),
        ("a.csv", "sentence;\nA bat, old.;\nIt flew.;\n"),
    ],
)
def test_a_files_sentences_are_found(tmp_path, name, text):
    assert read_items(str(write(tmp_path / name, text))).typed == ["A bat, old.", "It flew."]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "1\tA bat.\n", "row 1: a tab"),
        ("a.csv", "sentence,stimulus\n1,A bat.\n", "only numbers"),
        ("a.csv", None, "no such file"),
    ],
)
def test_what_is_no_sentence_is_never_scored(tmp_path, name, text, message):
    if text:
        write(tmp_path / name, text)
    with pytest.raises(pp.InputError, match=message):
        pp.surprisal(MODEL, str(tmp_path / name))


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as book:
        for name, columns in sheets.items():
            pd.DataFrame(columns).to_excel(book, sheet_name=name, index=False)
    return path


def test_a_sheet_of_notes_is_passed_over_and_a_slip_is_not(tmp_path):
    path = tmp_path / "a.xlsx"
    items = read_items(workbook(path, notes={"May": ["ok"]}, a={"text": ["x"]}, b={"text": ["y"]}))
    assert items.typed == ["x", "y"] and list(items.own.sheet) == ["a", "b"]
    with pytest.raises(pp.InputError, match="sheet 'b': no column is sentence"):
        read_items(workbook(path, a={"sentence": ["x"]}, b={"sentnce": ["y"]}))


def test_sheets_may_share_pairs_and_a_copy_is_named(tmp_path):
    one, other = ({"good": list(letters), "bad": "z"} for letters in ("abc", "abd"))
    assert len(read_minimal_pairs(workbook(tmp_path / "a.xlsx", one=one, other=other))) == 6
    with pytest.warns(UserWarning, match="sheet 'copy': this table copies another"):
        assert len(read_minimal_pairs(workbook(tmp_path / "a.xlsx", one=one, copy=one))) == 3


def test_a_linked_folder_is_read_once(tmp_path):
    for name in ("set", "elsewhere"):
        (tmp_path / name).mkdir()
        write(tmp_path / name / "a.csv", f"good,bad\n{name},x\n")
    (tmp_path / "set/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/loop").symlink_to(tmp_path / "set")
    assert [pair.good for pair in read_minimal_pairs(tmp_path / "set")] == ["set", "elsewhere"]


@pytest.mark.parametrize("cell", ["1,250.5", "1.250,5", "1 250,5", "1'250.5"])
def test_thousands_that_leave_no_doubt_are_numbers(cell):
    read = typed(pd.Series([cell, "980", "NA"]), decimal_comma=False)
    np.testing.assert_array_equal(read, [1250.5, 980, np.nan])


def test_only_what_a_spreadsheet_would_run_gains_an_apostrophe():
    assert [keep_as_text(w) for w in ("-5", "-", "+3.5%,", "--")] == ["-5", "-", "+3.5%,", "--"]
    assert all(keep_as_text(w)[0] == "'" for w in ("-5+A1", "-1-1", "=1", "@x", "-ing", "'-5"))


def test_changes_to_the_vectors_build_on_each_other():
    measured = pp.measure(MODEL, pp.read_pairs("demo-en")[:30])
    last = measured.transformed("last_token")
    expected = last.vectors - last.vectors.mean(0)
    np.testing.assert_allclose(last.transformed("center").vectors, expected, atol=1e-5)
    with pytest.raises(pp.InputError, match="Apply it first"):
        measured.transformed("center").transformed("last_token")


@pytest.mark.parametrize(
    ("layers", "blocked"),
    [
        (3, [3]),
        ([1, 2, 3], [1, 2, 3]),
        ([3, 1], [1, 3]),
        ((1, 3), [1, 2, 3]),
        (range(2, 4), [2, 3]),
    ],
)
def test_layers_are_named_in_any_plain_way(tiny_bert, layers, blocked):
    pairs = make_pairs("bank", "the river bank", "a river bank", cues=("river", "river"))
    attention = pp.measure(tiny_bert, pairs, pp.Intervention("block_cue", layers=layers)).attention
    assert sorted(set(attention.query("attention == 0").layer)) == blocked

"""A user's own columns and labels come back as they went in."""

from functools import partial
from itertools import product

import pandas as pd
from conftest import chapter, write
from hypothesis import given, settings
from hypothesis import strategies as st
from small_models import bytewise, spelling

import polyprobe as pp
from polyprobe.io.delimited import as_csv

TEXTS = st.sampled_from(["1", "2", "007", "", " a ", "NA", "1,5", "=A1", "it", None])
KINDS = {
    "str": TEXTS,
    "object": TEXTS | st.integers(0, 3),
    "category": TEXTS,
    "float64": st.floats(),
    "int64": st.integers(-(2**63), 2**63 - 1),
    "Int64": st.integers(0, 2**62) | st.none(),
    "boolean": st.booleans() | st.none(),
    "datetime64[us]": st.datetimes() | st.none(),
}
COLUMNS = st.fixed_dictionaries(
    {
        f"own_{number}": st.lists(values, min_size=4, max_size=4).map(
            partial(pd.Series, dtype=kind)
        )
        for number, (kind, values) in enumerate(KINDS.items())
    }
)
WORDS = ["cat", "dog", "bat", "elk"]
CAUSAL = bytewise()
MASKED = spelling()


@settings(max_examples=15)
@given(COLUMNS)
def test_any_frames_own_columns_come_back_from_every_function(columns):
    own = pd.DataFrame(columns)
    one, other = ([f"{start} [[{word}]]." for word in WORDS] for start in ("A", "No good"))
    rated = own.assign(word=WORDS, sentence1=one, sentence2=other, relatedness=[1, 2, 4, 3])
    results = [
        pp.read_pairs(rated),
        pp.measure(MASKED, rated).items.query("layer == 1"),
        pp.surprisal(CAUSAL, own.assign(sentence=WORDS)),
        pp.surprisal(CAUSAL, own.assign(sentence=one), by="region"),
    ]
    for found in results:
        pd.testing.assert_frame_equal(found[list(own)].reset_index(drop=True), own)


def test_in_a_file_a_blank_is_missing_and_a_number_keeps_its_digits(tmp_path):
    rows = ["sentence,kind,id,log", "cat,a,20231105101,-inf", "dog,,,0.1", "bat,b,20231105102,2"]
    found = pp.surprisal(CAUSAL, write(tmp_path / "items.csv", "\n".join(rows)))
    assert list(found.kind.isna()) == [False, True, False] and found.log.dtype == float
    assert as_csv(found[["id", "kind"]]).split()[1:] == ["20231105101,a", ",", "20231105102,b"]


def test_a_table_keeps_its_labels_stars_brackets_and_small_numbers(tmp_path):
    run = chapter(tmp_path, "mine")
    rows = product(["*Dogs barks", "[a] b"], ["no", "it"])
    frame = pd.DataFrame(rows, columns=["sentence", "word"]).assign(p=1e-8)
    run.table("mine", frame.pivot(index="sentence", columns="word", values="p"))
    assert {"no", "it"} < set(pd.read_csv(run.folder / "figures/mine.csv"))
    latex = (run.folder / "figures/mine.tex").read_text("utf-8")
    assert "{}*Dogs" in latex and "{}[a]" in latex and "0.000" not in latex


def test_what_describes_a_rater_is_dropped_though_each_pair_has_only_one():
    pairs = pp.read_pairs("demo-en")[["word", "sentence1", "sentence2", "relatedness"]][:9]
    raters = pairs.assign(participant=[0, 1, 2] * 3, age=[20, 20, 55] * 3, trial=range(9))
    assert list(pp.read_pairs(raters).columns.intersection(["age", "trial"])) == ["trial"]

"""One parser reads a linguist's string, and each function scores the text that was meant."""

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import make_pairs
from hypothesis import given
from hypothesis import strategies as st
from small_models import bytewise, plain_nats, spelling

import polyprobe as pp
from polyprobe.marks import parse

pytestmark = pytest.mark.filterwarnings("ignore::polyprobe.errors.InputWarning")


def rows(typed):
    sentence = parse(typed)
    return "|".join(sentence.text[slice(*word.span)] for word in sentence.words())


@pytest.mark.parametrize(
    ("typed", "read", "words"),
    [
        (" a\tb  c \r\n d ", "a b c\nd", "a|b|c|d"),
        ("他 用 Visual Studio 写 。", "他用Visual Studio写。", "他|用|Visual|Studio|写|。"),
        ("猫 が [[ 寝た ]] 。", "猫が寝た。", "猫|が|寝た|。"),
        ("他[[写]]字", "他写字", "他|写|字"),
        ("나는 韓國 사람", "나는 韓國 사람", "나는|韓國|사람"),
        ("แมว\u200bกิน ปลา", "แมวกิน ปลา", "แมว|กิน|ปลา"),
        ("It rang[[, we]] [[ran]].", "It rang, we ran.", "It|rang|,|we|ran|."),
        (r"[[10:30]] [[Note\: x]] [[Größe_2:y]]", "10:30 Note: x y", "10:30|Note:|x|y"),
        ("?* A [[{{b}} c]]", "A b c", "A|b|c"),
        ("* ¿Qué?", "¿Qué?", "¿Qué?"),
        (r"\#MeToo a\[[0\]]", "#MeToo a[[0]]", "#MeToo|a[[0]]"),
        ("[[[sic]]]", "[sic]", "[|sic|]"),
    ],
)
def test_the_text_and_its_words(typed, read, words):
    assert parse(typed).text == read
    assert rows(typed) == words


@pytest.mark.parametrize(
    "typed", ["a [[b", "a]]", "[[a [[b]] c]]", "{{a", "a [[ ]]", "[[x:]]", "*"]
)
def test_what_is_no_whole_mark_is_refused(typed):
    with pytest.raises(pp.InputError, match="not closed|empty"):
        parse(typed)


@given(st.text("ab猫。 \n\u200b", min_size=1).filter(lambda t: t.strip(" \n\u200b")), st.data())
def test_a_mark_never_changes_the_text(typed, data):
    letters = [i for i, letter in enumerate(typed) if letter in "ab猫。"]
    first, last = sorted(data.draw(st.sampled_from(letters)) for _ in range(2))
    inside = typed[first : last + 1]
    marked = parse(f"{typed[:first]}[[{inside}]]{typed[last + 1 :]}")
    assert marked.text == parse(typed).text
    assert marked.text[slice(*marked.regions[0].span)] == parse(inside).text


@pytest.mark.parametrize("sign", ["*", "?? ", "?*"])
def test_every_function_drops_a_judgment(sign):
    model = spelling()
    plain, judged = "a [[bat]] flew", f"{sign}a [[bat]] flew"
    for score in (pp.pseudo_log_likelihood, pp.vectors):
        np.testing.assert_array_equal(score(model, judged), score(model, plain))
    pd.testing.assert_frame_equal(pp.surprisal(model, judged), pp.surprisal(model, plain))
    assert pp.minimal_pairs(model, [{"good": judged, "bad": plain}]).items.tie[0]
    assert pp.measure(model, make_pairs("bat", judged, plain)).distances.distance.max() == 0


@pytest.mark.parametrize("correct", [True, False])
def test_chinese_costs_the_same_however_it_is_segmented(correct):
    model = bytewise()
    expected = plain_nats(model, "我们明天去。")
    for typed in ("我们 [[明天]] 去 。", "我们[[明天]]去。"):
        words = pp.surprisal(model, typed, correct)
        assert words.surprisal.sum() == pytest.approx(expected.sum(), abs=1e-3)
        assert words.query("marked").surprisal.item() == pytest.approx(
            expected[6:12].sum(), abs=1e-3
        )


@pytest.mark.parametrize("make", [bytewise, spelling])
def test_the_parts_of_a_word_add_up_to_it(make):
    whole, parts = (pp.surprisal(make(), t).surprisal for t in ("it rang, so", "it rang[[, so]]"))
    np.testing.assert_allclose(whole, [parts[0], parts[1] + parts[2], parts[3]], atol=1e-4)


def test_a_line_break_is_read_from_every_source(tmp_path):
    model, text = bytewise(), "A: Hi.\nB: Oh."
    (frame := pd.DataFrame({"text": [text], "good": [text], "bad": "x"})).to_csv(tmp_path / "a.csv")
    for source in (frame, tmp_path / "a.csv"):
        nats = pp.surprisal(model, source, correct=False).surprisal.sum()
        score = pp.minimal_pairs(model, source).items.good_score[0]
        assert [nats, -score] == pytest.approx([plain_nats(model, text).sum()] * 2, abs=1e-3)


@torch.no_grad()
def test_a_masked_model_sees_no_later_part_of_a_word():
    network, tokenizer = model = spelling()
    ids = torch.tensor(tokenizer("我们去").input_ids)
    both, second = ids.clone(), ids.clone()
    both[1:3] = second[2] = tokenizer.mask_token_id
    logs = network(torch.stack([both, second])).logits.log_softmax(-1)
    expected = -(logs[0, 1, ids[1]] + logs[1, 2, ids[2]]).item()
    for typed in ("我们 去", "[[我们]]去"):
        assert pp.surprisal(model, typed).surprisal[0] == pytest.approx(expected, abs=1e-4)


def test_a_token_across_two_words_belongs_to_neither():
    with pytest.warns(UserWarning, match="shares a token"):
        words = pp.surprisal(bytewise(("a", "Ġ"), ("aĠ", "b")), "x a [[b]] y")
    assert list(words.surprisal.isna()) == [False, True, True, False]


def test_a_letter_that_looks_like_a_space_brings_no_correction():
    model = spelling(causal=True, more=["Ġ"])
    pd.testing.assert_frame_equal(*(pp.surprisal(model, "a bat", on) for on in (True, False)))


def test_typography_that_a_model_lacks_is_read_as_plain():
    model = spelling()
    typed, plain = "“it isn’t” – a [[bat]]", '"it isn\'t" - a [[bat]]'
    for score in (pp.pseudo_log_likelihood, pp.vectors):
        np.testing.assert_array_equal(score(model, typed), score(model, plain))
    assert pp.surprisal(model, typed).word[1] == "isn’t”"
    assert not pp.surprisal(bytewise(), typed).equals(pp.surprisal(bytewise(), plain))


def test_what_is_unknown_is_never_a_number():
    model = spelling()
    assert list(pp.surprisal(model, "a ж b").surprisal.isna()) == [False, True, False]
    assert list(np.isnan(pp.pseudo_log_likelihood(model, ["a ж", "a b"]))) == [True, False]
    assert np.isnan(pp.vectors(model, "a [[ж]]")).all()
    judged = pp.minimal_pairs(model, {"good": ["a ж", "a b", "a c"], "bad": ["a d", "a c", "a b"]})
    assert judged.accuracy == 0.5
    assert judged.by_phenomenon.loc[0, ["pairs", "unknown"]].tolist() == [2, 1]


@pytest.mark.parametrize("unread", ["{{ж}} bat", "a [[ж]]"])
def test_a_pair_whose_target_or_cue_is_unknown_is_left_out(unread):
    model = spelling()
    pairs = make_pairs("bat", "a bat", "my bat", "no bat", "one bat", "the bat", unread)
    with pytest.warns(UserWarning, match=r"left out \(1 of 5\)"):
        measured = pp.measure(model, pairs)
    assert measured.distances.query("pair == 4").distance.isna().all()
    pd.testing.assert_frame_equal(measured.r2, pp.measure(model, pairs[:4]).r2)


TYPED = [
    "cat",
    "Lehrer:innen",
    "10:30",
    "%20",
    "a#b",
    "(x)",
    "it's",
    "a\\b",
    "می\u200cروم",
    "é",
    "—",
]


@given(st.lists(st.sampled_from(TYPED), min_size=1, max_size=5), st.booleans())
def test_a_sentence_without_brackets_or_a_judgment_is_read_as_typed(words, has_chinese):
    text = " ".join([*words, *["the", "猫", "sat"] * has_chinese])
    model = bytewise()
    found = pp.surprisal(model, [text], correct=False).surprisal.sum()
    assert found == pytest.approx(plain_nats(model, text).sum(), rel=1e-4)


@pytest.mark.parametrize("typed", ["It [[critical verb:fell]].", "#MeToo began.", "% It rains."])
def test_a_sign_that_could_be_text_or_a_mark_is_refused_with_both_spellings(typed):
    with pytest.raises(pp.InputError, match="backslash"):
        pp.surprisal(bytewise(), [typed])


def test_a_colon_in_a_target_is_never_dropped_in_silence():
    with pytest.raises(pp.InputError, match="colon"):
        pp.vectors(bytewise(), ["Die [[Lehrer:innen]] kamen."])
    teachers, judges = pp.vectors(bytewise(), [r"[[Lehrer\:innen]] da", r"[[Richter\:innen]] da"])
    assert (teachers != judges).any()

"""An experiment by condition: its sheet is scored as it is, and drawn."""

import io
import weakref

import numpy as np
import pandas as pd
import pytest
from conftest import polyprobe_here, real_file, real_model
from scipy import stats
from small_models import bytewise, spelling
from transformers import AutoModelForCausalLM, AutoTokenizer

import polyprobe as pp
from polyprobe.scoring import surprisal

SHEET = pd.DataFrame(
    {
        "item": ["007", "007", "8"],
        "条件": pd.Categorical(["b", "a", "b"], ["b", "a"]),
        "tokens": [1, 2, 3],
        "text": [
            "As she read [[noun:the book]] [[verb:fell]].",
            "As she read[[noun:, the book]] [[verb:fell]] down.",
            "[[noun:我们]] [[verb:去]] and [[verb:ran]]",
        ],
    }
)


def test_gpt2_gives_the_sap_benchmarks_values():
    published = pd.read_csv(real_file("sap/gpt2")).query("item <= 8")
    name = real_model("openai-community/gpt2")
    tokenizer = AutoTokenizer.from_pretrained(name, add_prefix_space=True)
    model = AutoModelForCausalLM.from_pretrained(name), tokenizer
    sheet = pd.read_csv(real_file("sap/items")).query("item <= 8")
    words = pp.surprisal(model, sheet, correct=False)
    both = words.merge(
        published,
        left_on=["item", "condition", "position"],
        right_on=["item", "condition", "word_pos"],
    )
    assert len(both) == len(words) == len(published)
    np.testing.assert_allclose(both.surprisal, both.sum_surprisal, atol=5e-4)


@pytest.mark.parametrize("make", [bytewise, spelling])
def test_tokens_add_up_to_words_and_words_to_regions(make):
    tokens, words, regions = (
        pp.surprisal(make(), SHEET, by=by) for by in ("token", "word", "region")
    )
    by_word = tokens.groupby(["sentence", "position"]).surprisal
    np.testing.assert_allclose(by_word.sum(), words.surprisal)
    assert list(by_word.size()) == list(words.tokens)
    by_region = words.query("marked").groupby(["sentence", "region"], sort=False)
    np.testing.assert_allclose(
        by_region[["tokens", "surprisal"]].sum(), regions[["tokens", "surprisal"]]
    )
    assert list(regions.text) == ["the book", "fell", ", the book", "fell", "我们", "去 ran"]
    assert list(regions.words) == [2, 1, 3, 1, 1, 2]
    assert list(regions)[6:] == ["item", "条件", "tokens_own"]
    assert regions["item"][0] == "007" and regions["条件"].dtype == SHEET["条件"].dtype


@pytest.mark.filterwarnings("ignore")
def test_a_region_has_a_value_if_it_holds_both_words_of_a_token():
    model = bytewise(("a", "Ġ"), ("aĠ", "b"))
    regions = pp.surprisal(model, ["x [[a b]] y", "x a [[b]] y"], by="region").surprisal
    expected = pp.surprisal(model, "x a b y", by="token").query("token == 'aĠb'").surprisal.item()
    assert regions[0] > expected and np.isnan(regions[1])  # the first also has the space before it


def test_models_take_turns_in_memory(monkeypatch):
    def load(*arguments):
        assert all(network() is None for network in networks)
        loaded = load_language_model(*arguments)
        networks.append(weakref.ref(loaded[0]))
        return loaded

    networks, load_language_model = [], surprisal.load_language_model
    monkeypatch.setattr(surprisal, "load_language_model", load)
    models = {"causal": bytewise(), "masked": spelling()}
    both = pp.surprisal(models, SHEET, precision="bf16").set_index("model")
    monkeypatch.undo()
    for name, model in models.items():
        alone = pp.surprisal(model, SHEET, precision="bf16")
        pd.testing.assert_frame_equal(both.loc[name].reset_index(drop=True), alone)


def test_the_command_gives_regions_and_names_one_that_a_row_lacks(tmp_path):
    for part in (model := bytewise()):
        part.save_pretrained(tmp_path / "m")
    sheet = SHEET.assign(text=SHEET.text.str.replace("verb:fell]] d", "vreb:fell]] d"), f=1 / 3e6)
    sheet.to_csv(path := tmp_path / "a.csv", index=False)
    done = polyprobe_here("surprisal", path, "--by", "region", "--model", tmp_path / "m")
    assert (
        "1 of 3 sentences lack the region 'verb'" in done.stderr and "a.csv, row 3" in done.stderr
    )
    printed = pd.read_csv(io.StringIO(done.stdout))
    with pytest.warns(UserWarning, match="lack the region"):
        expected = pp.surprisal(model, sheet, by="region")
    np.testing.assert_allclose(printed.surprisal, expected.surprisal, atol=1e-4)
    assert printed.f[0] == pytest.approx(1 / 3e6, rel=1e-12)


def paired(seed=0, conditions=("_a $x$", "“乙” b")):
    rng = np.random.default_rng(seed)
    cells = pd.MultiIndex.from_product([range(12), conditions, ["noun", "verb"]])
    rows = cells.to_frame(index=False, name=["item", "the 'cond'", "region"])
    return rows.assign(
        surprisal=10 * rng.normal(size=12)[rows["item"]] + rng.normal(size=len(rows))
    )


def drawn(axes):
    """Each condition's means, and its intervals' half widths."""
    means = [bars.lines[0].get_ydata().astype(float) for bars in axes.containers]
    halves = [np.ptp(bars.lines[2][0].get_segments(), axis=1)[:, 1] / 2 for bars in axes.containers]
    return np.array(means), np.array(halves)


def test_two_conditions_intervals_are_those_of_the_paired_t_test():
    rows = paired()
    figure = pp.plot_conditions(rows, x="region", hue="the 'cond'", within="item")
    means, halves = drawn(*figure.axes)
    wide = rows.surprisal.to_numpy().reshape(12, 2, 2)
    np.testing.assert_allclose(means, wide.mean(0))
    low, high = stats.ttest_rel(wide[:, 0], wide[:, 1]).confidence_interval()
    np.testing.assert_allclose(halves * np.sqrt(2), [(high - low) / 2] * 2)
    texts = figure.legends[0].texts
    assert [text.get_text() for text in texts] == ["_a $x$", "“乙” b"]
    assert not any(text.get_parse_math() for text in texts)
    figure.savefig(io.BytesIO(), format="pdf")


def test_models_get_panels_and_an_incomplete_item_is_left_out():
    rows = pd.concat([paired(0).assign(model="one"), paired(1)[1:].assign(model="two")])
    with pytest.warns(UserWarning, match="1 of the values of item, such as 0"):
        one, two = pp.plot_conditions(rows, hue="the 'cond'").axes
    assert [one.get_title(), two.get_title()] == ["one", "two"]
    expected = paired(1).surprisal.to_numpy().reshape(12, 2, 2)[1:, :, 0].mean(0)
    np.testing.assert_allclose(drawn(two)[0][:, 0], expected)


@pytest.mark.filterwarnings("ignore")
def test_regions_stand_in_the_order_of_reading():
    texts = ["[[z:a]] [[a:c]]", "[[z:a]] [[m:b]] [[a:c]] d"]
    words = pp.surprisal(bytewise(), {"text": texts, "item": [1, 2]})
    (axes,) = pp.plot_conditions(words).axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["z", "m", "a"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pp.plot_conditions(paired(), hue="cond"), "Unknown column 'cond'.*region"),
        (lambda: pp.plot_conditions(paired().eval("odd = item % 2"), hue="odd"), "within=None"),
        (lambda: pp.surprisal("no/model", "a", by="words"), "word, region, token"),
        (lambda: pp.surprisal("no/model", "a", by="region"), "No sentence has a region"),
    ],
)
def test_a_slip_gets_its_remedy(call, message):
    with pytest.raises(pp.InputError, match=message):
        call()


def test_conditions_along_x_get_their_intervals_within_items():
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(0, 9, (8, 1)) + rng.normal(0, 1, (8, 2)), columns=["a", "b"])
    rows = wide.reset_index(names="item").melt("item", var_name="kind", value_name="surprisal")
    (marks,) = pp.plot_conditions(rows, x="kind", within="item").axes[0].containers
    widths = [high - low for (_, low), (_, high) in marks.lines[2][0].get_segments()]
    assert widths == pytest.approx([2 * 2.3646 * (wide.a - wide.b).sem() / 2**0.5] * 2, rel=1e-3)

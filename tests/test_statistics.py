"""Mixed models against plain R, and resampling against brute force."""

import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from conftest import plain_r, write
from scipy import stats

import polyprobe as pp
from polyprobe.stats import resampling
from polyprobe.stats.claims import mean_with_interval
from polyprobe.stats.mixed import try_fit
from polyprobe.stats.r_session import _environment


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    group = rng.integers(8, size=120)
    x, kind = rng.normal(size=120), rng.choice(["a", "b", "c"], 120)
    y = x + (kind == "b") + rng.normal(size=8)[group] + rng.normal(size=120)
    return pd.DataFrame({"y": y, "x": x, "kind": kind, "group": [f"g{g}" for g in group]})


@pytest.mark.parametrize("reml", [True, False])
def test_a_fit_equals_plain_rscript(r, frame, tmp_path, reml):
    script = (
        "m <- lmerTest::lmer(y ~ x * kind + (1|group), d, REML = "
        f"{str(reml).upper()});"
        "write.csv(cbind(coef(summary(m)), aic = AIC(m), ml = extractAIC(m)[2]))"
    )
    expected = pd.read_csv(io.StringIO(plain_r(tmp_path, frame, script)), index_col=0)
    fit = pp.fit_mixed("y ~ x * kind + (1|group)", frame, reml=reml)
    assert list(fit.coefficients.term) == list(expected.index)
    theirs = expected[["Estimate", "Std. Error", "df", "Pr(>|t|)"]]
    np.testing.assert_allclose(fit.coefficients[["estimate", "se", "df", "p"]], theirs, rtol=1e-4)
    assert fit.aic == pytest.approx(expected.ml.iloc[0]) and fit.singular is False
    assert (fit.reml_aic if reml else fit.aic) == pytest.approx(expected.aic.iloc[0])


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("models", [3, 4])
def test_terms_that_use_up_the_models_are_not_judged_by_their_layers(r, models, reml):
    rng = np.random.default_rng(4)
    model, depth = np.repeat(range(models), 13), np.tile(np.linspace(0, 1, 13), models)
    data = pd.DataFrame({"model": model.astype(str), "depth": depth, "size": 1e8 * (1 + model)})
    data = data.assign(multilingual=model % 2, r2=depth + model**2 + rng.normal(0, 0.1, len(data)))
    fit = pp.fit_mixed("r2 ~ multilingual + depth + size + (1|model)", data, reml=reml)
    unbounded = fit.coefficients.query("low == -inf and high == inf and df == 0 and p.isna()")
    assert list(unbounded.term) == ["(Intercept)", "multilingual", "size"] * (models == 3)
    assert any("differences by model," in note for note in fit.notes) == (models == 3)
    assert 0.7 < fit.term("depth")["low"] < fit.term("depth")["high"] < 1.3


def test_ml_is_really_ml(r):
    pp.fit_mixed("y ~ x", pd.DataFrame({"y": [1, 3, 2, 5], "x": range(4)}))  # starts R
    from pymer4 import load_dataset

    sleep = load_dataset("sleep").to_pandas()
    ml, reml = (pp.fit_mixed("Reaction ~ Days + (1|Subject)", sleep, r) for r in (False, True))
    assert np.round([ml.aic, reml.aic, reml.reml_aic], 2).tolist() == [1802.08, 1802.08, 1794.47]


def test_least_squares_and_its_interval(r, frame):
    line, term = stats.linregress(frame.x, frame.y), pp.fit_mixed("y ~ x", frame).term("x")
    margin = stats.t.ppf(0.975, 118) * line.stderr
    assert (term["estimate"], term["high"]) == pytest.approx((line.slope, line.slope + margin))


def test_the_first_category_is_the_reference_and_levels_stay_text(r, frame):
    odd = {"a": "NA", "b": "'); stop('", "c": "TRUE"}
    frame["kind"] = pd.Categorical(frame.kind.map(odd), ["TRUE", "unused", "NA", "'); stop('"])
    fit = pp.fit_mixed("y ~ kind + (1|group)", frame)
    assert list(fit.coefficients.term) == ["(Intercept)", "kindNA", "kind'); stop('"]
    assert fit.rows == 120


def test_incomplete_rows_are_dropped_and_counted(r, frame):
    holed = frame.assign(y=frame.y.where(frame.index > 4), unused=np.nan)
    fit, expected = (pp.fit_mixed("y ~ x + (1|group)", rows) for rows in (holed, frame[5:]))
    assert fit.notes == ("5 incomplete rows were dropped.",) and fit.aic == expected.aic


def test_groups_with_equal_means_are_singular(r, frame):
    frame["y"] -= frame.groupby("group").y.transform("mean")
    fit = pp.fit_mixed("y ~ 1 + (1|group)", frame)
    assert fit.singular is True and "Singular" in fit._repr_html_()


def test_terms_that_cannot_be_estimated_are_reported(r, frame):
    frame = frame.assign(language="en", twice=2 * frame.x)
    fit = pp.fit_mixed("y ~ x * language + twice + (1|group)", frame)
    missing = fit.coefficients.term[fit.coefficients.estimate.isna()]
    assert set(missing) == {"language", "x:language", "twice"}
    assert all(any(note.startswith(f"{term} cannot be") for note in fit.notes) for term in missing)
    assert np.isnan(fit.term("x")["estimate"]) and "So x cannot be told apart" in fit.notes[-1]


def test_an_empty_cell_spoils_only_the_terms_that_need_it(r, frame):
    frame["multilingual"] = (frame.kind != "a").astype(int)
    frame["language"] = np.where(frame.kind == "c", "es", "en")  # no monolingual Spanish
    fit = pp.fit_mixed("y ~ multilingual * language", frame)
    means = frame.groupby("kind").y.mean()
    assert fit.term("multilingual")["estimate"] == pytest.approx(means.b - means.a)
    assert np.isnan([fit.term(t)["p"] for t in ("languagees", "multilingual:languagees")]).all()


def test_what_lme4_warns_of_is_kept(r, frame):
    fit = pp.fit_mixed("y ~ x + (1|group)", frame.assign(x=frame.x * 1e7))
    assert "very different scales" in " ".join(fit.notes)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + (1|one)", "cannot be estimated: grouping factors"),
        ("one ~ x + (1|group)", "outcome that varies"),
        ("y ~ z + (1|group)", "no column z"),
        ("y ~ (", "no formula"),
        ("~ x + y", "no formula"),
        ("kind ~ x", "outcome must be one number"),
        ("factor(x) ~ y + (1|group)", "outcome must be one number"),
        ("cbind(x, y) ~ kind", "outcome must be one number"),
        ("as.numeric(kind) ~ x", "kind is text"),
    ],
)
def test_a_model_that_cannot_be_fitted_says_why(r, frame, formula, message):
    with pytest.raises(pp.InputError, match=message):
        pp.fit_mixed(formula, frame.assign(one=1))
    assert message in try_fit(formula, frame.assign(one=1))._repr_html_()


def assert_same(fit, expected):
    pd.testing.assert_frame_equal(fit.coefficients, expected.coefficients, rtol=1e-4)


@pytest.mark.parametrize(
    "recode",
    [
        lambda codes: codes + 10**15,
        lambda codes: codes.astype("uint64") + 2**63,
        lambda codes: codes.map(lambda code: code + 10**30),
        lambda codes: pd.to_datetime(codes + 17 * 10**17),
    ],
)
def test_groups_stay_apart_whatever_their_ids(r, frame, recode):
    formula, ids = "y ~ x + (1|id)", recode(frame.group.str[1:].astype(int))
    expected = pp.fit_mixed(formula, frame.assign(id=frame.group))
    assert_same(pp.fit_mixed(formula, frame.assign(id=ids)), expected)


def test_columns_that_r_would_misread_are_refused(r, frame):
    with pytest.raises(pp.InputError, match="id has ids that are too long"):
        pp.fit_mixed("y ~ x + (1|id)", frame.assign(id=frame.index // 10 * 8.0 + 1e17))
    with pytest.raises(pp.InputError, match="x holds dates or times"):
        pp.fit_mixed("y ~ x", frame.assign(x=pd.to_timedelta(frame.x, "s")))


def test_true_can_be_the_reference_level(r, frame):
    frame["b"] = pd.Categorical(frame.kind == "b", [True, False])
    gap = frame.y[frame.kind != "b"].mean() - frame.y[frame.kind == "b"].mean()
    assert pp.fit_mixed("y ~ b", frame).term("bFALSE")["estimate"] == pytest.approx(gap)


def test_the_outcome_is_judged_as_the_formula_transforms_it(r, frame):
    assert "two values" in pp.fit_mixed("I(kind == 'a') ~ x", frame).notes[0]
    fit, positive = pp.fit_mixed("log(y) ~ x", frame), (frame.y > 0).sum()
    assert fit.rows == positive and fit.notes[0].startswith(f"{120 - positive} incomplete")


def test_a_singular_note_gives_the_cause(r, frame):
    own = frame.group.str[1:].astype(int) - 3.5
    noise = frame.y - frame.groupby("group").y.transform("mean") - frame.x
    tied = pp.fit_mixed("y ~ x + (1 + x|group)", frame.assign(y=own * (2 - frame.x) + noise / 3))
    assert "perfectly correlated" in tied.notes[0]
    flat = frame.assign(y=frame.y - frame.groupby("group").y.transform("mean"))
    assert "variance is estimated as zero" in pp.fit_mixed("y ~ 1 + (1|group)", flat).notes[0]


def test_a_fit_ignores_the_users_r_session_and_leaves_it_alone(r, frame):
    expected = pp.fit_mixed(formula := "y ~ kind + (1|group)", frame)
    from rpy2 import robjects

    before = robjects.r(
        "c(options(contrasts = c('contr.helmert', 'contr.poly'), OutDec = ',', "
        "lme4.singular.tolerance = 100, lmerControl = list(check.nlev.gtreq.5 = 'nonsense')))"
    )
    robjects.r("AIC <- function(...) 0")
    try:
        with ThreadPoolExecutor(2) as threads:
            fits = list(threads.map(pp.fit_mixed, [formula] * 4, [frame] * 4))
        assert robjects.r("getOption('OutDec')")[0] == ","
    finally:
        robjects.r["options"](before)
        robjects.r("rm(AIC)")
    for fit in fits:
        assert_same(fit, expected)
        assert (fit.aic, fit.notes) == (expected.aic, ())


@pytest.mark.slow
def test_r_starts_plain_whatever_is_set_up_for_it(r, frame, tmp_path):
    frame["kind"] = np.where(frame.kind == "a", "a", "é")
    frame.to_parquet(tmp_path / "frame.parquet")
    (tmp_path / ".Rprofile").write_text("quit(status = 1)\n")
    (tmp_path / ".Renviron").write_text("R_DEFAULT_PACKAGES=missing\n")
    (tmp_path / ".RData").write_text("damaged")
    script = (
        "import pandas, polyprobe; from concurrent.futures import ThreadPoolExecutor as Pool\n"
        "fit = lambda: polyprobe.fit_mixed('y ~ kind', pandas.read_parquet('frame.parquet'))\n"
        "assert fit().coefficients.term[1] == 'kind\\xe9'\n"
        "print(fit().aic, Pool().submit(fit).result().aic)"
    )
    variables = os.environ | {"R_HOME": str(tmp_path), "R_PROFILE": str(tmp_path / ".Rprofile")}
    variables["LC_ALL"] = "C"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=variables)
    expected = pp.fit_mixed("y ~ kind", frame).aic
    assert list(map(float, printed.split())) == pytest.approx([expected] * 2)


@pytest.fixture
def scored():
    """Distances by pair and layer, as an array and a table, and the pairs. Layer 0 is constant."""
    rng = np.random.default_rng(1)
    pairs = pd.DataFrame({"word": rng.choice(list("abcdefgh"), 60), "relatedness": rng.random(60)})
    x = rng.normal(size=(60, 4)) * [0, 0.5, 0.5, 0.5] - pairs[["relatedness"]].to_numpy() * [
        0,
        1,
        1,
        1,
    ]
    table = (
        pd.DataFrame(x)
        .rename_axis(index="pair", columns="layer")
        .stack()
        .reset_index(name="distance")
    )
    return x, table, pairs


def test_r2_and_spearman_by_layer(scored):
    x, table, pairs = scored
    layers = resampling.score_layers(table, pairs)
    assert layers.iloc[0, 1:].isna().all()
    for row in layers[1:].itertuples():
        assert row.r2 == pytest.approx(stats.pearsonr(x[:, row.layer], pairs.relatedness)[0] ** 2)
        assert row.spearman == pytest.approx(stats.spearmanr(x[:, row.layer], pairs.relatedness)[0])
        assert row.low < row.r2 < row.high


def test_the_jackknife_leaves_out_whole_words(scored):
    x, table, pairs = scored
    kept = np.arange(60) % 3 > 0
    for word, ours in zip("-abcdefgh", resampling.best_r2(table, pairs, kept), strict=True):
        rows = np.flatnonzero((pairs.word != word) & kept)
        r = [np.corrcoef(x[rows, layer], pairs.relatedness[rows])[0, 1] for layer in (1, 2, 3)]
        assert ours == pytest.approx(max(np.square(r)))


def simulated_study(rng, words):
    """Ratings, and two models' distances. Each word has six pairs, and its own level and slope."""
    ratings, shared = rng.normal(size=(2, words, 6))
    tilt, level = rng.normal(size=(2, 2, words, 1))
    noise = 0.6 * shared + 0.8 * rng.normal(size=(2, words, 6))
    distances = -(np.array([0.9, 0.5])[:, None, None] + 0.3 * tilt) * ratings + 0.6 * level + noise
    return ratings.ravel(), distances.reshape(2, -1)


@pytest.mark.parametrize("words", [10, 20, 40])
def test_95_percent_intervals_hold_the_true_r2_and_the_true_gap(words):
    slopes, rng, held = np.array([0.9, 0.5]), np.random.default_rng(0), []
    truth = slopes**2 / (slopes**2 + 0.3**2 + 0.6**2 + 1)
    rows = pd.MultiIndex.from_product([(0, 1), range(6 * words)], names=["layer", "pair"])
    table, names = rows.to_frame(index=False), np.repeat(range(words), 6)
    for _ in range(1500):
        ratings, distances = simulated_study(rng, words)
        pairs = pd.DataFrame({"word": names, "relatedness": ratings})
        one, other = resampling.jackknifed_r2(table.assign(distance=distances.ravel()), pairs).T
        found = [*map(resampling.r2_interval, (one, other)), resampling.with_interval(one - other)]
        wanted = [*truth, truth[0] - truth[1]]
        held.append([f["low"] <= true <= f["high"] for f, true in zip(found, wanted, strict=True)])
    assert all(0.93 <= share <= 0.97 for share in np.mean(held, axis=0)), np.mean(held, axis=0)


def test_an_interval_for_accuracy_allows_for_paradigms():
    rng, paradigms = np.random.default_rng(0), pd.Series(np.repeat(range(8), 100))
    runs = (pd.Series(rng.random(800) < rng.beta(7, 3, 8)[paradigms]) for _ in range(400))
    intervals = np.array([resampling.accuracy_interval(run, paradigms) for run in runs])
    assert np.mean((intervals[:, 0] < 0.7) & (intervals[:, 1] > 0.7)) >= 0.93
    alone = resampling.accuracy_interval(pd.Series(np.arange(800) < 500), paradigms * 0)
    assert alone == pytest.approx(stats.binomtest(500, 800).proportion_ci(method="wilson"))


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("I(x * pi / n)", "I(x * 3.14159265 / 4)"),
        ("x:n", "I(x * 4)"),
        ("scale(x, F, T)", "I(x / sqrt(sum(x^2) / 119))"),
    ],
)
def test_r_says_what_is_a_variable_and_what_is_constant(r, frame, written, plain):
    one, other = (pp.fit_mixed(f"y ~ {t} + (1|group)", frame.assign(n=4)) for t in (written, plain))
    np.testing.assert_allclose(one.coefficients.estimate, other.coefficients.estimate, rtol=1e-5)


def test_a_covariate_that_one_cell_has_made_text_is_refused(r, frame):
    spoilt = frame.assign(x=["1.o", *frame.x[1:].astype(str)])
    with pytest.raises(pp.InputError, match="x is text, such as '1.o'"):
        pp.fit_mixed("y ~ x", spoilt)


@pytest.mark.parametrize(
    ("small", "large", "df"),
    [
        ("I(kind == 'a') + (1|group)", "kind + (1|group)", 1),
        ("scale(x)", "poly(x, 3) + (1|group)", 3),
        ("offset(x) + (1|group)", "x + (1|group)", 1),
        ("x + (1 + x||group)", "x + (1 + x|group)", 1),
        ("x + (1|group)", "x + (1|same.group) + (1|kind)", 1),
        ("x + (1 + x|group)", "x + kind + (1 + x||group)", None),
        ("x + (1 + x|group)", "x + kind + diag(1 + x|group)", None),
        ("x + (1|same.group)", "x + kind + (1|same.other)", None),
        ("offset(x) + (1|group)", "kind + (1|group)", None),
    ],
)
def test_nesting_is_judged_by_the_models_and_not_their_names(r, frame, small, large, df):
    frame = frame.assign(**{"same.group": frame.group, "same.other": frame.index % 7})
    fits = [pp.fit_mixed(f"y ~ {terms}", frame, reml=False) for terms in (small, large)]
    if df is None:
        with pytest.raises(pp.InputError, match="not nested"):
            pp.compare_fits(*fits)
    else:
        chisq = max(fits[0].aic - fits[1].aic + 2 * df, 0)
        assert pp.compare_fits(*fits)[:2] == pytest.approx((chisq, df), abs=1e-4)


def test_a_fit_that_would_stop_short_is_compared_at_its_maximum(r, frame):
    slopes = frame.group.str[1:].astype(int) - 3.5
    frame = frame.assign(y=frame.y + slopes * frame.x / 2)

    def compared(rows):
        fits = [pp.fit_mixed(f"y ~ {term} + (1 + x|group)", rows) for term in ("1", "x")]
        return pp.compare_fits(*fits)

    assert compared(frame.assign(x=frame.x * 1e-6)) == pytest.approx(compared(frame), rel=1e-3)


def test_cross_validation_equals_a_loop_over_words(scored):
    x, table, pairs = scored
    y, predicted = pairs.relatedness.to_numpy(), np.zeros(60)
    for word in set(pairs.word):
        out = (pairs.word == word).to_numpy()
        lines = {layer: stats.linregress(x[~out, layer], y[~out]) for layer in (1, 2, 3)}
        layer = max(lines, key=lambda layer: abs(lines[layer].rvalue))
        predicted[out] = lines[layer].intercept + lines[layer].slope * x[out, layer]
    expected = 1 - ((y - predicted) ** 2).sum() / ((y - y.mean()) ** 2).sum()
    assert resampling.cross_validated_r2(table, pairs) == pytest.approx(expected)


def test_students_interval():
    found, expected = mean_with_interval([1, 2, 4]), stats.ttest_1samp([1, 2, 4], 0)
    assert (found["low"], found["high"]) == pytest.approx(tuple(expected.confidence_interval()))


def test_a_library_that_the_users_renviron_names_is_searched(r, tmp_path, monkeypatch):
    (library := tmp_path / "my library").mkdir()
    write(tmp_path / "Renviron", f'R_LIBS_USER="{library}"\nR_DEFAULT_PACKAGES=base\n')
    monkeypatch.setenv("R_ENVIRON_USER", str(tmp_path / "Renviron"))
    ask = ["Rscript", "-e", "writeLines(c(.libPaths(), search()))"]
    seen = subprocess.check_output(ask, env=_environment(), text=True).splitlines()
    assert str(library) in seen[1:] and "package:stats" in seen

"""A fit is right, or it is not returned: against quadrature, other units and plain R."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import polyprobe as pp
from polyprobe.errors import Unavailable
from polyprobe.stats import mixed, r_session
from polyprobe.stats.formulas import for_r
from polyprobe.stats.r_session import function, helper, plain_r

pytestmark = pytest.mark.usefixtures("r")

SUBJECTS = 24
TRIALS = 20
SLOPES = "y ~ x + (1 + x|subject)"
LINKS = {
    "log": (np.log, np.exp),
    "identity": (np.positive, np.positive),
    "inverse": (np.reciprocal, np.reciprocal),
}


def experiment(family="gaussian", seed=0, slopes=0.5, intercepts=1.0):
    """`x` varies within subjects, and `half`, which does nothing, between them."""
    rng = np.random.default_rng(seed)
    subject = np.repeat(range(SUBJECTS), TRIALS)
    x = rng.normal(size=len(subject))
    slope = 0.4 + rng.normal(0, slopes, SUBJECTS)[subject]
    level = rng.normal(0, intercepts, SUBJECTS)[subject] + slope * x
    y = {
        "gaussian": level + rng.normal(size=len(x)),
        "binomial": rng.binomial(1, special.expit(level)),
        "poisson": rng.poisson(np.exp(1 + level / 2)),
        "Gamma": rng.gamma(20, 500 * np.exp(level / 8) / 20),
    }[family]
    return pd.DataFrame({"y": y, "x": x, "subject": subject, "half": subject % 2})


def by_quadrature(frame, family, link):
    """Estimates and standard errors of y ~ half + (1|subject), the subjects' SD, and loglik."""
    forward, back = LINKS[link]
    y = frame.y.to_numpy().reshape(SUBJECTS, TRIALS, 1)
    half = frame.half.to_numpy().reshape(y.shape)
    nodes = np.linspace(-5, 5, 81)
    weights = stats.norm.logpdf(nodes) + np.log(nodes[1] - nodes[0])
    unit = forward(y.mean(axis=1)).std()

    def cost(par):
        mean = back(forward(y.mean()) + unit * (par[0] + par[1] * half + par[2] * nodes))
        mean = mean.clip(min=1)
        if family == "Gamma":
            shape = 20 * np.exp(par[3])
            density = stats.gamma.logpdf(y, shape, scale=mean / shape)
        else:
            density = stats.norm.logpdf(y, mean, 100 * np.exp(par[3]))
        return -special.logsumexp(density.sum(axis=1) + weights, axis=1).sum()

    best = optimize.minimize(cost, [0, 0, 0.9, 0])
    gradient = lambda par: optimize.approx_fprime(par, cost, 1e-5)  # noqa: E731
    se = np.linalg.inv(optimize.approx_fprime(best.x, gradient, 1e-3))[1, 1] ** 0.5
    return unit * best.x[1], unit * se, unit * abs(best.x[2]), -best.fun


@pytest.mark.parametrize(
    ("family", "link"),
    [("Gamma", "log"), ("Gamma", "identity"), ("Gamma", "inverse"), ("gaussian", "log")],
)
def test_a_family_with_a_dispersion_equals_quadrature(family, link):
    frame = experiment("Gamma", slopes=0)
    effect, se, spread, loglik = by_quadrature(frame, family, link)
    fit = pp.fit_mixed("y ~ half + (1|subject)", frame, family=family, link=link)
    assert fit.term("half")["estimate"] == pytest.approx(effect, abs=0.02 * se)
    assert fit.term("half")["se"] == pytest.approx(se, rel=0.02)
    assert fit.variances.sd[0] == pytest.approx(spread, rel=0.02)
    assert fit.loglik == pytest.approx(loglik, abs=0.1)
    assert fit.aic == pytest.approx(8 - 2 * fit.loglik)
    assert fit.notes == () and fit.method == "ML" and not fit.singular


def test_a_gamma_fit_has_all_that_other_fits_have():
    frame = experiment("Gamma").assign(twice=lambda rows: 2 * rows.half)
    frame.loc[5, "x"] = np.nan

    def fit(terms):
        return pp.fit_mixed(f"y ~ {terms}", frame, family="Gamma", link="log")

    small = fit("x + (1 + x||subject)")
    large = fit("x + half + twice + (1 + x|subject)")
    assert list(large.variances.term) == ["(Intercept)", "x", ""]
    assert list(large.variances.sd) == pytest.approx([1 / 8, 1 / 16, 20**-0.5], rel=0.35)
    assert np.isnan(large.term("twice")["estimate"])
    ratio = frame.y / large.fitted
    deviance = np.sign(ratio - 1) * np.sqrt(2 * (ratio - 1 - np.log(ratio)))
    np.testing.assert_allclose(large.residuals, deviance)
    with plain_r():
        in_r = function("function(m) c(fitted(m), diag(vcov(m)$cond)[1:2])")(large._estimate.model)
    ours = [*large.fitted.dropna(), *large.coefficients.se[:2] ** 2]
    np.testing.assert_allclose(ours, list(in_r), rtol=1e-5)
    assert pp.compare_fits(small, large).df == 2
    assert pp.compare_fits(fit("x"), small).p < 1e-6
    with pytest.raises(pp.InputError, match="not nested"):
        pp.compare_fits(fit("x + (1 + x|subject)"), fit("poly(x, 3) + (1 + x||subject)"))


def test_a_gamma_fit_can_be_singular_or_use_up_its_groups():
    frame = experiment("Gamma")
    alike = frame.assign(y=frame.y / frame.groupby("subject").y.transform("mean"))
    fit = pp.fit_mixed("y ~ 1 + (1|subject)", alike, family="Gamma", link="log")
    pooled = pp.fit_mixed("y ~ 1", alike, family="Gamma", link="log")
    assert fit.singular and "estimated as zero" in fit.notes[0]
    assert fit.coefficients.se[0] == pytest.approx(pooled.coefficients.se[0], rel=0.05)
    two = pp.fit_mixed("y ~ half + x + (1|half)", frame, family="Gamma", link="log")
    assert two.term("half")["high"] == np.inf and np.isnan(two.variances.sd[0])
    assert two.term("x")["p"] < 0.05


def test_inverse_gaussian_is_fitted_only_without_random_terms():
    frame = experiment("Gamma")
    with pytest.raises(pp.InputError, match="family='Gamma'"):
        pp.fit_mixed("y ~ x + (1|subject)", frame, family="inverse.gaussian")
    assert pp.fit_mixed("y ~ x", frame, family="inverse.gaussian").term("x")["p"] < 0.05


def test_only_its_families_need_glmmtmb(monkeypatch):
    def without_it(source):
        return function(source.replace("glmmTMB", "notInstalled"))

    monkeypatch.setattr(r_session, "function", without_it)
    frame = experiment("Gamma")
    with pytest.raises(Unavailable, match="conda install -c conda-forge r-glmmtmb"):
        pp.fit_mixed("y ~ x + (1|subject)", frame, family="Gamma")
    assert pp.fit_mixed("y ~ x + (1|subject)", frame).rows
    assert pp.fit_mixed("y ~ x", frame, family="Gamma").rows
    assert "glmmTMB" not in r_session.R_PACKAGES


@pytest.mark.parametrize(("unit", "zero"), [(1e4, 0), (1e-6, 0), (5, 2000)])
@pytest.mark.parametrize(
    ("family", "link"),
    [("gaussian", None), ("binomial", None), ("poisson", None), ("Gamma", "identity")],
)
def test_a_predictors_unit_and_zero_do_not_change_its_test(family, link, unit, zero):
    frame = experiment(family)
    expected = pp.fit_mixed(SLOPES, frame, family=family, link=link)
    fit = pp.fit_mixed(SLOPES, frame.assign(x=zero + unit * frame.x), family=family, link=link)
    for name, factor in {"estimate": unit, "se": unit, "df": 1}.items():
        wanted = pytest.approx(expected.term("x")[name], rel=0.01, nan_ok=True)
        assert fit.term("x")[name] * factor == wanted
    assert fit.variances.sd[1] * unit == pytest.approx(expected.variances.sd[1], rel=0.02)
    assert fit.aic == pytest.approx(expected.aic, abs=0.05)
    assert fit.singular == expected.singular
    assert "converge" not in " ".join(fit.notes)


@pytest.mark.parametrize("unit", [1e-7, 1e7])
@pytest.mark.parametrize(
    ("formula", "family", "link"),
    [
        (SLOPES, "gaussian", None),
        (SLOPES, "Gamma", "log"),
        ("y ~ x", "gaussian", "log"),
        ("y ~ x", "inverse.gaussian", "log"),
    ],
)
def test_the_outcomes_unit_does_not_change_a_test(formula, family, link, unit):
    frame = experiment("Gamma")
    expected = pp.fit_mixed(formula, frame, family=family, link=link)
    fit = pp.fit_mixed(formula, frame.assign(y=unit * frame.y), family=family, link=link)
    assert fit.term("x")["p"] == pytest.approx(expected.term("x")["p"], rel=0.02)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_an_ordinary_fit_needs_no_second_search(family):
    with plain_r():
        helpers = r_session._helpers()
        search = helper("fit_lme4")
        helpers["fit_lme4"] = function("function(...) stop('searched')")
        try:
            assert pp.fit_mixed(SLOPES, experiment(family), family=family).rows
        finally:
            helpers["fit_lme4"] = search


def test_a_singular_fit_stays_one_in_any_unit():
    frame = experiment(slopes=0)
    expected = pp.fit_mixed(SLOPES, frame)
    fit = pp.fit_mixed(SLOPES, frame.assign(x=frame.x * 1e5))
    assert fit.singular and expected.singular
    assert fit.term("x")["df"] == pytest.approx(expected.term("x")["df"], rel=0.02)


def test_a_likelihood_without_a_maximum_is_refused():
    frame = experiment()
    frame["y"] = frame.groupby("subject").y.transform("mean")
    with pytest.raises(pp.InputError, match="did not converge.*keep one row for each"):
        pp.fit_mixed("y ~ half + (1|subject)", frame)


def test_a_glm_whose_best_fit_is_out_of_bounds_is_refused():
    frame = pd.DataFrame({"x": range(12), "y": [0, 0, 0, 0, 0, 0, 1, 3, 6, 9, 14, 20]})
    with pytest.raises(pp.InputError, match="did not converge.*another link"):
        pp.fit_mixed("y ~ x", frame, family="poisson", link="identity")


def test_a_term_without_degrees_of_freedom_is_not_reported(monkeypatch):
    monkeypatch.setattr(mixed, "LEAST_DF", SUBJECTS)
    fit = pp.fit_mixed("y ~ half + x + (1|subject)", experiment())
    assert np.isnan(list(fit.term("half").values())).all() and fit.term("x")["p"] < 0.05
    assert "half cannot be tested" in fit.notes[0]


def test_an_exact_fit_is_not_tested_against_rounding():
    fit = pp.fit_mixed("I(x / 3) ~ x + y", experiment())
    assert fit.term("x")["estimate"] == pytest.approx(1 / 3)
    assert fit.coefficients.p.isna().all() and "exactly" in fit.notes[0]


@pytest.mark.parametrize(("family", "always"), [("binomial", 1), ("poisson", 0)])
def test_a_condition_whose_outcome_never_varies_has_no_wald_test(family, always):
    frame = experiment(family).assign(easy=lambda rows: rows.index % 40 == 0)
    frame.loc[frame.easy, "y"] = always
    fit = pp.fit_mixed("y ~ x + easy", frame, family=family)
    rest = pp.fit_mixed("y ~ x", frame[~frame.easy], family=family)
    assert np.isnan(list(fit.term("easyTRUE").values())).all()
    assert fit.term("x") == pytest.approx(rest.term("x"), rel=1e-3, nan_ok=True)
    assert pp.compare_fits(pp.fit_mixed("y ~ x", frame, family=family), fit).p < 0.01
    with pytest.raises(pp.InputError, match="no finite estimate of easyTRUE"):
        pp.fit_mixed("y ~ x + easy + (1|subject)", frame, family=family)


def test_complete_separation_gives_no_numbers():
    frame = experiment()
    fit = pp.fit_mixed("I(x > 0.3) ~ I(x * 1e6)", frame, family="binomial")
    assert fit.coefficients.drop(columns="term").isna().all(axis=None)
    with pytest.raises(pp.InputError, match="never varies within a subject"):
        pp.fit_mixed("half ~ x + (1|subject)", frame, family="binomial")


@pytest.fixture
def holed():
    frame = experiment()
    frame["kind"] = np.resize(["a", "b", "c"], len(frame))
    frame["flag"] = pd.array(frame.index % 5 == 0, "boolean")
    frame["count"] = pd.array(frame.index % 4, "Int64")
    frame["whole"] = frame.x**2
    frame.loc[frame.x > 1, "y"] = np.nan
    for step, name in zip((7, 11, 13, 17), ("x", "kind", "flag", "count"), strict=True):
        frame.loc[frame.index % step == 0, name] = None
    return frame


@pytest.mark.parametrize(
    "terms",
    [
        "scale(x)",
        "is.na(x) + is.na(kind) + is.na(flag)",
        "poly(whole, 2) + kind + flag",
        "splines::ns(x, 3) + factor(count)",
        "I(is.na(x) | flag)",
        "scale(x) + (1 + scale(x)|subject)",
    ],
)
def test_terms_are_worked_out_before_rows_are_dropped(holed, tmp_path, terms):
    holed.to_csv(tmp_path / "data.csv", index=False, na_rep="NA")
    fit = pp.fit_mixed(f"y ~ {terms}", holed.fillna({"x": np.inf}))
    fitter = "lme4::lmer" if "subject" in terms else "lm"
    script = f"""function(file) {{
        d <- transform(utils::read.csv(file), flag = as.logical(flag))
        m <- {fitter}(y ~ {terms}, d, na.action = na.exclude)
        c(coef(summary(m))[, 1:2], residuals(m))
    }}"""
    with plain_r():
        expected = list(function(script)(str(tmp_path / "data.csv")))
    found = [*fit.coefficients.estimate, *fit.coefficients.se, *fit.residuals]
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert fit.rows == fit.fitted.count()


def test_poly_is_given_the_rows_that_have_its_variable(holed):
    fit = pp.fit_mixed("y ~ poly(x, 2)", holed)
    expected = pp.fit_mixed("y ~ poly(x, 2)", holed.dropna(subset="x"))
    pd.testing.assert_frame_equal(fit.coefficients, expected.coefficients)
    pd.testing.assert_series_equal(fit.fitted.dropna(), expected.fitted.dropna())


@pytest.mark.parametrize("family", ["gaussian", "Gamma"])
def test_levels_and_constants_are_judged_on_the_rows_that_are_kept(holed, family):
    holed["y"] = np.exp(holed.y / 5).where(holed.kind != "a")
    holed["task"] = np.where(holed.y.isna(), "skipped", "read")
    holed.loc[:50, "task"] = None
    fit = pp.fit_mixed("y ~ kind + task + (1|subject)", holed, family=family)
    kept = holed.dropna(subset=["y", "kind", "task"])
    expected = pp.fit_mixed("y ~ kind + (1|subject)", kept, family=family)
    assert list(fit.coefficients.term) == ["(Intercept)", "kindc", "task"]
    assert fit.rows == len(kept) and fit.aic == pytest.approx(expected.aic)


def test_fits_are_compared_on_the_rows_that_r_kept(holed):
    smaller = pp.fit_mixed("y ~ 1", holed)
    assert pp.compare_fits(smaller, pp.fit_mixed("y ~ is.na(x)", holed)).df == 1
    with pytest.raises(pp.InputError, match="different outcomes or rows"):
        pp.compare_fits(smaller, pp.fit_mixed("y ~ x", holed))


def test_an_infinite_term_is_named(holed):
    with pytest.raises(pp.InputError, match=r"log\(count\) is infinite"):
        pp.fit_mixed("y ~ log(count)", holed)


@pytest.mark.parametrize(
    "values",
    [
        ["1,250.5", "980"],
        ["3,5", "4,0"],
        ["1.250,5", "2.000,0", "n/a"],
        ["1.250", "2.500"],
        ["1\u202f250", "980", None],
        ["1’250", "12"],
        ["12,50,000", 3.5],
        ["−0,5", " 0,5 "],
        ["٣٫٥", "٤"],
    ],
)
def test_numbers_written_as_text_do_not_become_a_factor(values):
    frame = experiment().assign(size=np.resize(np.array(values, object), SUBJECTS * TRIALS))
    with pytest.raises(pp.InputError, match="column size is text.*decimal=") as refusal:
        pp.fit_mixed("y ~ size", frame)
    assert repr(values[0]) in str(refusal.value)
    assert pp.fit_mixed("y ~ factor(size)", frame).rows


@pytest.mark.parametrize("values", [["1", "2"], ["a,b", "c,d"], ["1,000", "dog", "cat", ","]])
def test_other_text_is_a_factor(values):
    with plain_r():
        data = for_r("y ~ word", pd.DataFrame({"word": values}))
        assert list(data[0].levels) == sorted(values)


def test_a_fit_can_be_pickled_and_then_compared():
    fits = [pp.fit_mixed(f"y ~ {terms} + (1|subject)", experiment()) for terms in ("1", "x")]
    assert pp.compare_fits(*pickle.loads(pickle.dumps(fits))) == pp.compare_fits(*fits)

"""Contrasts, type III tests, means and differences, against a plain R of its own."""

import numpy as np
import pandas as pd
import pytest
from conftest import plain_r
from scipy import special

import polyprobe as pp

pytestmark = pytest.mark.usefixtures("r")

MODELS = {
    "gaussian": "y ~ ambiguity * verb + x + (1 + ambiguity|item)",
    "binomial": "hit ~ ambiguity * verb + x + (1|item)",
}
PLAIN_R = """
contrasts(d$ambiguity) <- contr.sum(2)
contrasts(d$verb) <- contr.sum(3)
emmeans::emm_options(lmer.df = "satterthwaite")
models <- list(
    gaussian = lmerTest::lmer({gaussian}, d),
    binomial = lme4::glmer({binomial}, d, binomial)
)
for (name in names(models)) {{
    m <- models[[name]]
    save <- function(table, what) write.csv(table, paste(name, what))
    save(coef(summary(m)), "coefficients")
    save(if (name == "gaussian") anova(m) else emmeans::joint_tests(m), "anova")
    save(emmeans::emmeans(m, c("ambiguity", "verb")), "means")
    save(summary(pairs(emmeans::emmeans(m, ~ verb | ambiguity)), infer = TRUE), "differences")
    save(as.data.frame(lme4::VarCorr(m)), "random")
}}
save(drop1(lm(y ~ ambiguity * verb + x, d), . ~ ., test = "F"), "least squares")
"""


@pytest.fixture(scope="module")
def study():
    """Two by three conditions in 20 items, with a third of the rows missing unevenly."""
    rng = np.random.default_rng(1)
    cells = [range(20), ["amb", "unamb"], ["lose", "read", "walk"], range(5)]
    rows = pd.MultiIndex.from_product(cells, names=["item", "ambiguity", "verb", "trial"])
    frame = rows.to_frame(index=False).assign(x=rng.normal(size=len(rows)))
    is_ambiguous = frame.ambiguity == "amb"
    slope = 0.5 * (frame.verb == "walk") + rng.normal(0, 0.5, 20)[frame.item]
    level = rng.normal(0, 0.7, 20)[frame.item] + slope * is_ambiguous + 0.3 * frame.x
    frame["y"] = level + rng.normal(size=len(frame))
    frame["hit"] = rng.binomial(1, special.expit(level))
    return frame[rng.random(len(frame)) > 0.15 + 0.4 * (is_ambiguous & (frame.verb == "read"))]


@pytest.fixture(scope="module")
def in_r(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    plain_r(folder, study, PLAIN_R.format(**MODELS))
    return lambda name: pd.read_csv(folder / name, index_col=0)


def close(ours, theirs, rtol=2e-3):
    np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), rtol, 2e-4)


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize("contrasts", ["sum", {"ambiguity": "sum", "verb": "sum"}])
def test_sum_coded_coefficients_equal_plain_r(study, in_r, family, contrasts):
    fit = pp.fit_mixed(MODELS[family], study, family=family, contrasts=contrasts)
    theirs = in_r(f"{family} coefficients")
    assert list(fit.coefficients.term) == list(theirs.index)
    close(fit.coefficients[["estimate", "se", "p"]], theirs.iloc[:, [0, 1, -1]])
    pairs = in_r(f"{family} random").dropna(subset="var2")
    assert fit.correlations.iloc[:, :3].to_numpy().tolist() == pairs.iloc[:, :3].to_numpy().tolist()
    close(fit.correlations.correlation, pairs.sdcor)


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize("contrasts", ["treatment", "sum", {"verb": "helmert"}])
def test_tests_and_means_equal_plain_r_in_any_coding(study, in_r, family, contrasts):
    fit = pp.fit_mixed(MODELS[family], study, family=family, contrasts=contrasts)
    tests = fit.anova().set_index("term")
    theirs = in_r(f"{family} anova")
    if family == "gaussian":
        close(tests, theirs.loc[tests.index, ["F value", "NumDF", "DenDF", "Pr(>F)"]], 0.01)
    else:
        theirs = theirs.set_index("model term").loc[tests.index]
        close(tests[["statistic", "df", "p"]], theirs[["Chisq", "df1", "p.value"]], 0.02)
    means = fit.means("ambiguity", "verb")
    theirs = in_r(f"{family} means")
    assert list(means) == ["ambiguity", "verb", "estimate", "se", "df", "low", "high"]
    assert (means.iloc[:, :2].to_numpy() == theirs.iloc[:, :2].to_numpy()).all()
    close(means.iloc[:, 2:], theirs.iloc[:, 2:])
    differences = fit.differences("verb", by="ambiguity")
    theirs = in_r(f"{family} differences")
    assert list(differences)[:2] == ["contrast", "ambiguity"]
    assert list(differences.contrast) == list(theirs.contrast)
    numbers = differences[["estimate", "se", "df", "low", "high", "p"]]
    close(numbers, theirs.iloc[:, [2, 3, 4, 5, 6, 8]], 0.01)


def test_least_squares_has_type_three_tests_too(study, in_r):
    tests = pp.fit_mixed("y ~ ambiguity * verb + x", study).anova().set_index("term")
    theirs = in_r("binomial least squares").loc[tests.index]
    close(tests[["statistic", "df", "p"]], theirs[["F value", "Df", "Pr(>F)"]])


@pytest.mark.parametrize("random", ["", " + (1|item)"])
def test_rs_own_way_to_name_a_contrast_survives_a_lost_level(study, random):
    extra = study.head(3).assign(verb="eat", y=np.nan)
    frame = pd.concat([study, extra])
    by_call = pp.fit_mixed(f"y ~ ambiguity * C(verb, contr.sum){random}", frame)
    by_name = pp.fit_mixed(f"y ~ ambiguity * verb{random}", frame, contrasts={"verb": "sum"})
    assert "C(verb, contr.sum)2" in list(by_call.coefficients.term)
    assert "verb2" in list(by_name.coefficients.term)
    close(by_call.coefficients.estimate, by_name.coefficients.estimate)
    close(by_call.anova().p, by_name.anova().p)
    close(by_call.means("verb").estimate, by_name.means("verb").estimate)


def test_a_printed_fit_says_what_its_coefficients_mean(study):
    def printed(**options):
        return " ".join(str(pp.fit_mixed(MODELS["gaussian"], study, **options)).split())

    plain = printed()
    assert (
        "treatment coding: each coefficient is a level minus the reference level, “lose”" in plain
    )
    assert "verb is in an interaction. Its own coefficient is its simple effect where" in plain
    assert "ambiguity is “amb”" in plain and "20 groups by item" in plain
    summed = printed(contrasts="sum")
    assert "half of “amb” minus “unamb”" in summed and "simple effect" not in summed
    assert "main effect, averaged over the levels of ambiguity" in summed
    assert printed() == plain  # the coding of one fit does not stay for the next


@pytest.mark.parametrize("random", ["", " + (1|item)"])
def test_names_and_levels_stay_text(study, random):
    levels = {"lose": 'say "no"', "read": "читать\\", "walk": "走'); stop('x"}
    names = {"verb": "the verb's 类", "ambiguity": "двусмысленность"}
    odd = study.assign(verb=pd.Categorical(study.verb.map(levels), levels.values()))
    formula = f"y ~ `the verb's 类` * двусмысленность{random}"
    fit = pp.fit_mixed(formula, odd.rename(columns=names), contrasts={names["verb"]: "sum"})
    plain = pp.fit_mixed(f"y ~ verb * ambiguity{random}", study)
    means = fit.means(names["verb"])
    assert list(means[names["verb"]]) == list(levels.values())
    close(means.estimate, plain.means("verb").estimate)
    differences = fit.differences(names["ambiguity"], by=names["verb"])
    close(differences.p, plain.differences("ambiguity", by="verb").p)
    close(fit.anova().p, plain.anova().p)
    assert levels["walk"] in " ".join(str(fit).split())


def test_means_work_for_any_kind_of_factor_and_family(study):
    frame = study.assign(time=np.exp(study.y / 5), is_late=study.trial > 2)
    formula = "time ~ is_late * factor(trial %% 2) + scale(x) + (1|item)"
    fit = pp.fit_mixed(formula, frame, family="Gamma", link="log", contrasts={"is_late": "sum"})
    formula = "time ~ is_late + scale(x) + (1|item)"
    simple = pp.fit_mixed(formula, frame, family="Gamma", link="log")
    difference = simple.differences("is_late").iloc[0]
    late = simple.term("is_lateTRUE")
    close([-difference.estimate, difference.se], [late["estimate"], late["se"]])
    close(simple.anova().p[0], late["p"])
    assert fit.anova().p.notna().all()


def test_what_the_data_cannot_tell_has_no_number(study):
    holed = study[(study.verb != "read") | (study.ambiguity != "amb")]
    fit = pp.fit_mixed(MODELS["gaussian"], holed)
    assert list(fit.anova().dropna().term) == ["x"]
    assert list(fit.means("verb").estimate.isna()) == [False, True, False]
    saturated = pp.fit_mixed("y ~ verb + ambiguity + (1|verb)", study)
    assert list(saturated.anova().dropna().term) == ["ambiguity"]
    assert saturated.differences("verb").p.isna().all()
    assert saturated.differences("ambiguity").p.notna().all()


def test_an_unknown_factor_or_contrast_is_told_the_valid_ones(study):
    formula = "y ~ ambiguity * verb + x + (1|item)"
    for contrasts in ("summ", {"verb": "summ"}, ["sum"]):
        with pytest.raises(pp.InputError, match="treatment.*sum.*helmert.*poly"):
            pp.fit_mixed(formula, study, contrasts=contrasts)
    with pytest.raises(pp.InputError, match="treatment.*sum.*helmert.*poly"):
        pp.fit_mixed("y ~ C(verb, contr.summ)", study)
    fit = pp.fit_mixed(formula, study)
    for name in ("Verb", "x", "item"):
        with pytest.raises(pp.InputError, match="ambiguity, verb"):
            pp.fit_mixed(formula, study, contrasts={name: "sum"})
        with pytest.raises(pp.InputError, match="ambiguity, verb"):
            fit.means(name)
        with pytest.raises(pp.InputError, match="ambiguity, verb"):
            fit.differences("verb", by=name)


def test_a_nested_formula_has_the_effects_of_the_crossed_one(study, in_r):
    fit = pp.fit_mixed(MODELS["gaussian"].replace("*", "/"), study, contrasts="sum")
    found = fit.anova().set_index("term").statistic
    close(found["ambiguity"], in_r("gaussian anova").loc["ambiguity", "F value"])
    close(fit.differences("verb", by="ambiguity").p, in_r("gaussian differences")["p.value"])


@pytest.mark.parametrize("random", ["", " + (1|item)"])
@pytest.mark.parametrize(
    "term", ["relevel(verb, ref = 'walk')", "relevel(verb, 2)", "reorder(verb, -x)"]
)
def test_means_follow_a_factor_whose_levels_the_formula_reorders(study, term, random):
    found, plain = (
        pp.fit_mixed(f"y ~ {each}{random}", study).means("verb").set_index("verb").estimate
        for each in (term, "verb")
    )
    assert found.to_dict() == pytest.approx(plain.to_dict(), abs=1e-4)


def test_means_hold_a_covariate_of_two_values_at_its_mean(study):
    study = study.assign(late=1.0 * (study.trial == 4))
    fit = pp.fit_mixed("y ~ ambiguity + late", study)
    terms = fit.coefficients.set_index("term").estimate
    close(fit.means("ambiguity").estimate[0], terms.iloc[0] + terms["late"] * study.late.mean())


def test_contrasts_of_numeric_codes_are_not_ignored(study):
    coded = study.assign(code=1 + (study.verb == "walk"))
    with pytest.raises(pp.InputError, match="code"):
        pp.fit_mixed("y ~ ambiguity * code + (1|item)", coded, contrasts="sum")

"""Choose the R package that fits a model, and return only a fit that is at its maximum."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from polyprobe.errors import InputError, require_one_of
from polyprobe.stats.formulas import Design
from polyprobe.stats.r_session import function, helper, listening, require_glmmtmb

FAMILIES = {  # each with its usual link
    "gaussian": "identity",
    "binomial": "logit",
    "poisson": "log",
    "Gamma": "inverse",
    "inverse.gaussian": "1/mu^2",
}
SPELLINGS = {"gamma": "Gamma", "inverse_gaussian": "inverse.gaussian"}
LINKS = (*FAMILIES.values(), "probit", "cloglog", "sqrt")


@dataclass(frozen=True)
class Family:
    name: str
    link: str

    @classmethod
    def of(cls, name: str, link: str | None) -> "Family":
        name = SPELLINGS.get(name, name)
        require_one_of("family", name, FAMILIES)
        link = link or FAMILIES[name]
        require_one_of("link", link, LINKS)
        return cls(name, link)

    @property
    def is_linear(self) -> bool:
        return self.name == "gaussian" and self.link == "identity"

    @property
    def has_dispersion(self) -> bool:
        return self.name not in ("binomial", "poisson")


@dataclass(frozen=True, eq=False)
class Estimate:
    """R's fitted model and what it was fitted to. Use them inside `plain_r`."""

    design: Design
    model: Any  # of class lm, glm, lmerModLmerTest, glmerMod or glmmTMB
    by_ml: Any  # the same model, unless that was fitted by REML
    warnings: tuple[str, ...]
    searched_again: bool  # since lme4's own fit was not at its maximum


def estimate(tidystats: Any, design: Design, family: Family, reml: bool) -> Estimate:
    inputs = (design.fitted_formula, design.data, design.kept)
    with listening(design.formula) as heard:
        model = _or_refuse(_fit(tidystats, design, family, reml), design, family)
    searched_again = bool(function("function(m) isTRUE(attr(m, 'searched_again'))")(model)[0])
    by_ml = model
    if reml and design.is_mixed and family.is_linear:
        with listening(design.formula):
            by_ml = _or_refuse(helper("fit_by_ml")(model, *inputs), design, family)
    return Estimate(design, model, by_ml, tuple(_warnings(heard)), searched_again)


def _fit(tidystats: Any, design: Design, family: Family, reml: bool) -> Any:
    inputs = (design.fitted_formula, design.data, design.kept)
    in_r = helper("family_of")(family.name, family.link)
    if not design.is_mixed:
        if family.is_linear:
            return tidystats.lm(design.fitted_formula, data=design.data, subset=design.kept)
        return helper("fit_glm")(*inputs, in_r)
    if family.name == "inverse.gaussian":
        raise InputError(
            f"{design.formula}: the inverse Gaussian family cannot be fitted reliably with random "
            "terms. Use family='Gamma', with link='log' or link='identity'."
        )
    if family.has_dispersion and not family.is_linear:
        require_glmmtmb()  # glmer gets these families' variances and standard errors wrong
        return helper("fit_tmb")(*inputs, in_r)
    return _fit_by_lme4(tidystats, design, family, reml)


def _fit_by_lme4(tidystats: Any, design: Design, family: Family, reml: bool) -> Any:
    """lme4's own fit if nothing speaks against it, and otherwise a more careful search."""
    from rpy2.robjects import NULL

    inputs = (design.fitted_formula, design.data, design.kept)
    in_r = helper("family_of")(family.name, family.link)
    plain = NULL
    # An error that the careful search cannot mend is raised there again.
    with suppress(InputError), listening(design.formula) as heard:
        if family.is_linear:
            # pymer4's `models.lmer` would silently fit REML whatever we asked for.
            plain = tidystats.lmer(
                design.fitted_formula,
                data=design.data,
                subset=design.kept,
                REML=reml,
                control=helper("lme4_control")(True),
            )
        else:
            plain = helper("plain_glmer")(*inputs, in_r)
        if not _warnings(heard) and helper("lme4_is_settled")(plain)[0]:
            return plain
    mark = function("function(m) if (!is.null(m)) structure(m, searched_again = TRUE)")
    return mark(helper("fit_lme4")(*inputs, in_r, reml, plain))


def _or_refuse(model: Any, design: Design, family: Family) -> Any:
    from rpy2.robjects import NULL

    if model is not NULL:
        return model
    if not design.is_mixed:
        remedy = "Try another link, or drop a term."
    elif family.is_linear:
        remedy = (
            "Drop a random slope, or centre the predictors. If the rows of each group are all "
            "alike, keep one row for each, and drop the random term."
        )
    else:
        remedy = "Drop a random slope, centre the predictors, or try another link."
    raise InputError(f"{design.formula} did not converge, so it cannot be tested. {remedy}")


def _warnings(heard: list[str]) -> list[str]:
    """What R said, but for singular fits and dropped columns, which have notes of our own."""
    lines = (line.strip() for line in "".join(heard).splitlines())
    return [line for line in lines if line and not line.startswith(("boundary", "fixed-effect"))]

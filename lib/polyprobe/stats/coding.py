"""Set the contrasts of a model's factors, and say in words what its coefficients then mean."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from polyprobe.errors import InputError, require_one_of
from polyprobe.stats.formulas import Design
from polyprobe.stats.r_session import function, helper, named

Contrasts = str | Mapping[str, str]

MEANINGS = {
    "treatment": "each coefficient is a level minus the reference level",
    "sum": "coefficient k is level k minus the mean of all levels",
    "helmert": "coefficient k is level k+1 minus the mean of those before it, divided by k+1",
    "poly": "the coefficients are linear, quadratic and higher trends over equally spaced levels",
}
MOST_LEVELS = 8  # that a sentence lists


def with_contrasts(design: Design, contrasts: Contrasts) -> Design:
    """Call it inside `plain_r`, which afterwards takes back the option that it sets."""
    from rpy2.robjects import ListVector

    by_factor = dict(contrasts) if isinstance(contrasts, Mapping) else {}
    if not isinstance(contrasts, Mapping):
        function("function(name) options(contrasts = c(name, name))")(_r_name(contrasts))
        codes = helper("coded_by_numbers")(design.fitted_formula, design.data, design.kept)
        if len(codes) and _r_name(contrasts) != "contr.treatment":
            raise InputError(
                f"contrasts={contrasts!r} cannot code {codes[0]}, which holds numbers. If they are "
                "conditions, convert it with .astype('category'). If they are amounts, name the "
                f"factors one by one, as in contrasts={{'factor': {contrasts!r}}}, or centre it."
            )
    factors = list(helper("plain_factors")(design.formula, design.data))
    for name in by_factor:
        if name not in factors:
            raise InputError(
                f"contrasts: {design.formula} has no factor {name!r}. "
                f"It has {', '.join(factors) or 'none'}. A column of numbers becomes a factor "
                "by .astype('category'), and then needs no factor() around it."
            )
    in_r = ListVector({name: _r_name(coding) for name, coding in by_factor.items()})
    data = helper("with_contrasts")(design.formula, design.data, design.kept, in_r)
    return replace(design, data=data)


def _r_name(coding: str) -> str:
    name = str(coding).removeprefix("contr.")
    require_one_of("contrasts", name, MEANINGS)
    return f"contr.{name}"


@dataclass(frozen=True)
class Coding:
    name: str  # one of MEANINGS, or "custom"
    levels: list[str]
    reference: str | None
    is_centred: bool


def describe_coding(design: Design) -> tuple[str, ...]:
    """A sentence on each factor, and one on each term that is also part of an interaction."""
    formula = design.fitted_formula
    variables = helper("fixed_variables")(formula, design.data, design.kept)
    predictors = named(variables)
    codings = {
        name: _coding(values) for name, values in predictors if helper("is_categorical")(values)[0]
    }
    sentences = [_factor_sentence(name, coding) for name, coding in codings.items()]
    if codings and not helper("has_intercept")(formula)[0]:
        sentences.append("With no intercept, each level of the first factor has a coefficient.")
    for name, _ in predictors:
        if partners := list(helper("partners_of")(formula, name)):
            sentences.append(_interaction_sentence(name, partners, codings))
    return tuple(sentences)


def _coding(values: object) -> Coding:
    name, levels, reference, is_centred = helper("coding_of")(values)
    return Coding(name[0], list(levels), next(iter(reference), None), bool(is_centred[0]))


def _factor_sentence(name: str, coding: Coding) -> str:
    levels = ", ".join(f"“{level}”" for level in coding.levels[:MOST_LEVELS])
    if len(coding.levels) > MOST_LEVELS:
        levels += f" and {len(coding.levels) - MOST_LEVELS} more"
    meaning = MEANINGS.get(coding.name, "the formula gives its contrasts")
    if coding.reference is not None:
        meaning += f", “{coding.reference}”"
    elif coding.name == "sum" and len(coding.levels) == 2:
        meaning = f"its coefficient is half of “{coding.levels[0]}” minus “{coding.levels[1]}”"
    return f"{name} ({levels}) has {coding.name} coding: {meaning}."


def _interaction_sentence(name: str, partners: list[str], codings: dict[str, Coding]) -> str:
    averaged = [other for other in partners if other in codings and codings[other].is_centred]
    held = []
    for other in partners:
        if other not in codings:
            held.append(f"{other} is 0")
        elif codings[other].reference is not None:
            held.append(f"{other} is “{codings[other].reference}”")
        elif other not in averaged:
            held.append(f"the contrasts of {other} are 0")
    opening = f"{name} is in an interaction. Its own coefficient is"
    average = f"averaged over the levels of {' and '.join(averaged)}"
    if not held:
        return f"{opening} its main effect, {average}."
    where = ", ".join([f"where {' and '.join(held)}", *([average] if averaged else [])])
    remedies = []
    if any(other in codings and other not in averaged for other in partners):
        remedies.append("use contrasts='sum' or fit.anova()")
    if any(other not in codings for other in partners):
        remedies.append("centre the numbers")
    return f"{opening} its simple effect {where}. For its main effect, {' and '.join(remedies)}."

"""The text description of a model: every parameter, formula and prior."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hierbandit.agents.agent import Agent
from hierbandit.specification.formula_parser import INTERCEPT
from hierbandit.specification.formulas import UNPOOLED, Formula
from hierbandit.specification.hierarchy import Hierarchy
from hierbandit.specification.parameter_specification import NOMINAL, ParameterSpecification
from hierbandit.specification.predictors import Predictor
from hierbandit.specification.priors import Prior


def describe_model(
    agent: Agent,
    settings: Mapping[str, ParameterSpecification | float],
    arguments: Mapping[str, Any],
    hierarchy: Hierarchy | None,
) -> str:
    """Describe the model that has the `Model` arguments ``arguments``.

    Priors are listed by their keys in ``priors=`` or, given a ``hierarchy``, by resolved term.
    """
    lines = [str(agent)]
    fixed_values = hierarchy.fixed if hierarchy else {}
    for name, setting in {**settings, **fixed_values}.items():
        if not isinstance(setting, ParameterSpecification):
            lines.append(f"  {name} = {setting:.12g}")
        elif setting.formula == NOMINAL:
            lines.append(f"  {name} = a nominal value, which follows the outcomes' size")
        elif hierarchy is None:
            lines += _format_parameter(setting, setting.formula, _get_applicable_priors(setting))
        else:
            predictor = hierarchy.predictors[name]
            formula = str(predictor.formula) if predictor.is_pooled else UNPOOLED
            priors = dict(iterate_term_priors(predictor))
            lines += _format_parameter(predictor.specification, formula, priors)
    if correlate := arguments["correlate"]:
        lines.append(f"  correlations ({correlate}) ~ LKJ({arguments['lkj']:g})")
    if encoding := str(agent.encoding):
        lines.append(f"{encoding.capitalize()}.")
    if hierarchy is None:
        specifications = [
            setting for setting in settings.values() if isinstance(setting, ParameterSpecification)
        ]
        lines += _iterate_data_dependence_notes(specifications, correlate)
    return "\n".join(filter(None, [*lines, arguments["citation"]]))


def iterate_term_priors(predictor: Predictor) -> Iterator[tuple[str, Prior]]:
    """Yield the label and the prior of each term of ``predictor``."""
    for common_effect in predictor.common_effects:
        label = "intercept" if common_effect.name == INTERCEPT else common_effect.name
        if common_effect.is_standardized:
            label += " (standardised)"
        yield label, common_effect.prior
    for random_effect in predictor.random_effects:
        if predictor.is_pooled:
            yield f"sd({random_effect.name})", random_effect.prior
        else:
            yield f"each {':'.join(random_effect.term.groups)}", random_effect.prior


def _format_parameter(
    specification: ParameterSpecification, formula: str, priors: Mapping[str, Prior]
) -> list[str]:
    parameter = specification.parameter
    response = parameter.name
    if parameter.link != "identity":
        response = f"{parameter.link}({response})"
    width = max(map(len, priors))
    prior_lines = [f"      {label:<{width}} ~ {prior}" for label, prior in priors.items()]
    return [f"  {response} ~ {formula}", *prior_lines]


def _iterate_data_dependence_notes(
    specifications: Sequence[ParameterSpecification], correlate: str | None
) -> Iterator[str]:
    """Yield a line for each default that is resolved only when there are data."""
    if any(Formula.parse(specification.formula).has_auto for specification in specifications):
        if correlate in ("conditions", "all"):
            random_terms = "(0 + condition | subject)"
        else:
            random_terms = "(1 | subject) + (1 | subject:condition)"
        yield f"auto: condition + {random_terms}, less what the data lack"
    scaled_names = ", ".join(
        specification.parameter.name
        for specification in specifications
        if specification.formula != NOMINAL
        and specification.parameter.units
        and not specification.explicit_priors
    )
    if scaled_names:
        yield f"Default priors of {scaled_names} follow the data's units; see describe()."


def _get_applicable_priors(specification: ParameterSpecification) -> dict[str, Prior]:
    """Return `ParameterSpecification.priors` without those that no term of the formula uses."""
    formula = Formula.parse("1" if specification.formula == UNPOOLED else specification.formula)
    priors = dict(specification.priors)
    if formula.common_terms == ("1",) or formula.unpooled_columns:
        del priors["effects"]
    if not formula.random_terms:
        del priors["sd"]
    return priors

"""One parameter's setting in `Model`: a fixed value, or a formula with a link and priors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real

from hierbandit.agents.outcome_encoding import OutcomeScale
from hierbandit.agents.parameters import LINKS, Parameter
from hierbandit.specification.formulas import AUTO, UNPOOLED, Formula, normalize_term
from hierbandit.specification.priors import POSITIVE_FAMILIES, REAL_FAMILIES, Prior

GENERAL_PRIORS = ("intercept", "effects", "sd")
NOMINAL = "nominal"
# The SD of the default intercept prior on the logit scale, to which other scales are normalized.
_REFERENCE_PRIOR_SD = 1.5
_DEFAULT_EFFECTS_SD = 0.75


@dataclass(frozen=True)
class ParameterSpecification:
    """The specification of an estimated parameter.

    Attributes
    ----------
    formula
        A formula, in which the term ``auto`` depends on the study design; ``"unpooled"``; or
        ``"nominal"`` for a fixed value that depends on ``outcome_scale``.
    explicit_priors
        The user's priors, by a key of `GENERAL_PRIORS` or by term.
    has_explicit_link
        Whether the user chose the link.
    outcome_scale
        The location and scale of the outcomes. The default priors are transformed accordingly if
        `Parameter.units` is not 0.
    """

    parameter: Parameter
    formula: str
    explicit_priors: Mapping[str, Prior]
    has_explicit_link: bool = False
    outcome_scale: OutcomeScale = OutcomeScale()  # noqa: RUF009

    @property
    def priors(self) -> dict[str, Prior]:
        """The priors ``intercept``, ``effects`` and ``sd``, and any priors of single terms."""
        return self._build_default_priors() | dict(self.explicit_priors)

    @property
    def origin_and_unit(self) -> tuple[float, float]:
        """An affine normalization that gives the link scale about the prior width of a logit."""
        parameter = self.parameter
        if parameter.link != "identity" or not (parameter.units or self.has_explicit_link):
            return 0, 1
        location, scale = self.priors["intercept"].location_and_scale
        _, default_scale = self._build_default_priors()["intercept"].location_and_scale
        return location, max(scale, default_scale) / _REFERENCE_PRIOR_SD

    def scale_to_outcomes(
        self, outcome_scale: OutcomeScale, must_be_positive: bool
    ) -> "ParameterSpecification | float":
        """Return the specification for ``outcome_scale``, or the value of a nominal parameter.

        ``must_be_positive`` tells whether the policy requires positive values of the arms.
        """
        parameter = self.parameter
        scaled = replace(self, outcome_scale=outcome_scale)
        if self.formula == NOMINAL:
            location, _ = scaled.priors["intercept"].location_and_scale
            # A location is already rounded to the outcomes' unit; 1234 must not become 1200.
            if parameter.link == "identity" and parameter.units == 1:
                return float(location)
            return float(f"{parameter.from_link(location):.2g}")
        # The logit link confines a value in outcome units to (0, 1), which other outcomes exceed.
        is_range_too_narrow = (
            parameter.units and parameter.link == "logit" and outcome_scale != OutcomeScale()
        )
        if not is_range_too_narrow or self.explicit_priors or self.has_explicit_link:
            return scaled
        if must_be_positive:
            parameter = replace(parameter, link="log", intercept="Normal(0, 1.5)")
        else:
            parameter = replace(parameter, link="identity", intercept="Normal(0.5, 0.75)")
        return replace(scaled, parameter=parameter)

    def _build_default_priors(self) -> dict[str, Prior]:
        parameter = self.parameter
        intercept = Prior.parse(parameter.intercept)
        factor = self.outcome_scale.unit**parameter.units
        relative_scale = 1.0
        if parameter.units and parameter.link == "identity":
            origin = self.outcome_scale.origin if parameter.units == 1 else 0
            intercept = intercept.transform_affine(origin, factor)
            relative_scale = intercept.location_and_scale[1] / _REFERENCE_PRIOR_SD
        elif parameter.link == "log" and factor != 1:
            intercept = intercept.transform_affine(math.log(factor), 1)
        return {
            "intercept": intercept,
            "effects": Prior.parse(f"Normal(0, {_DEFAULT_EFFECTS_SD * relative_scale:.3g})"),
            "sd": Prior.parse(f"HalfNormal({relative_scale:.3g})"),
        }


def specify_parameter(
    parameter: Parameter,
    setting: object,
    priors: object,
    link: object = None,
    is_gain: bool = False,
) -> ParameterSpecification | float:
    """Validate the user's ``setting``, ``priors`` and ``link``; a numeric ``setting`` is returned.

    ``is_gain`` marks the policy's inverse temperature, which accepts any link.
    """
    name = parameter.name
    if not isinstance(priors, Mapping):
        raise TypeError(
            f"Give the priors of {name} as a dict, such as "
            f"priors={{{name!r}: {{'intercept': 'Normal(0, 1)', 'sd': 'HalfNormal(1)'}}}}."
        )
    if isinstance(setting, Real) and not isinstance(setting, bool):
        if priors:
            raise ValueError(f"{name} is fixed at {setting}, so it cannot also have a prior.")
        return float(parameter.check_values(float(setting)))
    if setting is None:
        setting = _get_default_formula(parameter, has_explicit_priors=bool(priors))
    if not isinstance(setting, str):
        raise TypeError(
            f"{name} must be a number, which fixes it, or a formula such as '1' or "
            f"'condition + (1 | subject)', but got {setting!r}."
        )
    if link not in (None, parameter.link):
        parameter = _replace_link(parameter, link, is_gain)
    formula = Formula.parse("1" if setting in (UNPOOLED, NOMINAL) else setting)
    explicit_priors = _parse_priors(parameter, formula, priors)
    return ParameterSpecification(parameter, setting, explicit_priors, link is not None)


def _get_default_formula(parameter: Parameter, has_explicit_priors: bool) -> str:
    if parameter.nominal:
        return "1" if has_explicit_priors else NOMINAL
    return "1" if parameter.shared else AUTO


def _parse_priors(
    parameter: Parameter, formula: Formula, priors: Mapping[object, str]
) -> dict[str, Prior]:
    """Parse ``priors``, and key them by the spelling of their terms in ``formula``."""
    terms = [
        *GENERAL_PRIORS,
        *(term for term in formula.common_terms if term != "1"),
        *map(str, formula.random_terms),
    ]
    term_by_key = {normalize_term(term): term for term in terms}
    parsed_priors = {}
    for key, text in priors.items():
        term = term_by_key.get(normalize_term(str(key)))
        if term is None:
            raise ValueError(
                f"{parameter.name} has no prior called {key!r}. The valid keys are "
                f"{', '.join(terms)}."
            )
        prior = Prior.parse(text)
        families = POSITIVE_FAMILIES if term == "sd" or "|" in term else REAL_FAMILIES
        if prior.family not in families:
            raise ValueError(
                f"The prior {term!r} of {parameter.name} cannot be {prior.family}. It acts on the "
                f"{parameter.link} scale, and must be one of {', '.join(families)}."
            )
        parsed_priors[term] = prior
    return parsed_priors


def _replace_link(parameter: Parameter, link: object, is_gain: bool) -> Parameter:
    """Return ``parameter`` with ``link``, whose range must lie within the parameter's.

    The inverse temperature (``is_gain``) is exempt, since negative values are meaningful.
    """
    lower, upper = parameter.bounds or LINKS[parameter.link][0]
    allowed_links = [
        name
        for name, ((link_lower, link_upper), _) in LINKS.items()
        if is_gain or (lower <= link_lower and link_upper <= upper)
    ]
    for allowed_link in allowed_links:
        if link == allowed_link:
            return replace(parameter, link=allowed_link, intercept="", units=0, bounds=None)
    raise ValueError(
        f"The link of {parameter.name} must be one of {', '.join(allowed_links)}, not {link!r}."
    )

"""Choose the parameter values at which rules are checked before and after a fit."""

from collections.abc import Mapping

import numpy as np

from hierbandit._utils.arrays import FloatArray
from hierbandit.agents.agent import Agent
from hierbandit.data import Trials
from hierbandit.likelihood.finiteness import compute_log_probabilities
from hierbandit.likelihood.verification import PROBE_COUNT, verify_user_rules
from hierbandit.specification.hierarchy import Hierarchy
from hierbandit.specification.parameter_specification import ParameterSpecification

type ParameterSettings = Mapping[str, ParameterSpecification | float | FloatArray]
"""The specification of each estimated parameter, and the value or values of each fixed one."""

# In standard deviations of the intercept's prior.
_TYPICAL_RADIUS = 0.7
# On the normalized link scale; see `ParameterSpecification.origin_and_unit`.
_BOUNDARY_DISTANCE = 1e-3


def get_settings(hierarchy: Hierarchy) -> ParameterSettings:
    """Return the setting of each parameter of `hierarchy`."""
    free = {name: predictor.specification for name, predictor in hierarchy.predictors.items()}
    return {**hierarchy.fixed, **free}


def draw_probes(
    settings: ParameterSettings,
    probe_count: int = PROBE_COUNT,
    radius: float = _TYPICAL_RADIUS,
    seed: int = 0,
) -> dict[str, FloatArray]:
    """Return `probe_count` values of each parameter: fixed, or near the location of its prior."""
    rng = np.random.default_rng(seed)
    probes = {}
    for name, setting in settings.items():
        if isinstance(setting, ParameterSpecification):
            location, scale = setting.priors["intercept"].location_and_scale
            _, unit = setting.origin_and_unit
            # Cap the scale, since no fit reaches the tails of a diffuse prior.
            offsets = min(scale, unit) * rng.uniform(-radius, radius, probe_count)
            probes[name] = setting.parameter.from_link(location + offsets)
        else:
            probes[name] = np.resize(np.asarray(setting, dtype=float), probe_count)
    return probes


def verify_rules(agent: Agent, trials: Trials, settings: ParameterSettings) -> None:
    """Raise a ValueError if a user-defined rule of the bound `agent` cannot be fitted."""
    if agent.is_user_defined:
        free_names = [
            name
            for name, setting in settings.items()
            if isinstance(setting, ParameterSpecification)
        ]
        verify_user_rules(agent, trials, draw_probes(settings), free_names)


def check_estimates(
    agent: Agent, trials: Trials, settings: ParameterSettings, estimates: Mapping[str, FloatArray]
) -> None:
    """Raise a ValueError unless every trial is finite at and around `estimates`, given by game.

    An optimizer stops at the boundary of a non-finite region as if that were a maximum.
    """
    compute_log_probabilities(agent, trials, estimates)
    for name, setting in settings.items():
        if isinstance(setting, ParameterSpecification):
            parameter = setting.parameter
            distance = _BOUNDARY_DISTANCE * setting.origin_and_unit[1]
            for offset in (-distance, distance):
                perturbed = parameter.from_link(parameter.to_link(estimates[name]) + offset)
                compute_log_probabilities(agent, trials, {**estimates, name: perturbed})

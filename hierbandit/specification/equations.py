"""The hierarchy's random variables and equations, for any array library.

This is their only definition. The PyMC model, the sampler's design arrays and a fit's draws are all
computed from these functions. Every value may have one leading batch axis.
"""

from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np

from hierbandit._utils.frames import format_row_labels
from hierbandit.agents.agent import Agent
from hierbandit.agents.parameters import INVERSE_LINKS, InverseLinks
from hierbandit.specification.hierarchy import Hierarchy
from hierbandit.specification.predictors import CommonEffect, Predictor, RandomEffect
from hierbandit.specification.priors import Prior

type Tensor = Any
"""A NumPy array, a JAX array or a PyTensor variable."""

PARTIAL_CORRELATIONS = "partial"


class Backend(NamedTuple):
    """An array library with NumPy's interface, and its inverse link functions."""

    xp: ModuleType
    inverse_links: InverseLinks


NUMPY = Backend(np, INVERSE_LINKS)


class Dimension(NamedTuple):
    """A named axis and its coordinates."""

    name: str
    labels: list[str]


class RandomVariable(NamedTuple):
    """A free variable of the model.

    Attributes
    ----------
    kind
        ``"common"`` for standardized common effects, ``"sd"`` for a random-effect SD, ``"z"`` for
        standard normal random effects, and ``"partial"`` for the odds of partial correlations.
    priors
        The prior of each element; empty for ``"z"``.
    """

    name: str
    kind: Literal["common", "sd", "z", "partial"]
    shape: tuple[int, ...]
    priors: tuple[Prior, ...] = ()
    dimension: Dimension | None = None

    @property
    def is_positive(self) -> bool:
        """Whether its unconstrained value is its logarithm."""
        return self.kind in ("sd", "partial")


class Quantity(NamedTuple):
    """A reported function of the random variables: a scalar, or a vector along `dimension`."""

    name: str
    value: Tensor
    dimension: Dimension | None = None


def format_variable_name(
    parameter_name: str, effect: CommonEffect | RandomEffect, suffix: str = ""
) -> str:
    """Return the name of an effect's variable, such as ``gamma_1|subject_sd``."""
    return "_".join(filter(None, (parameter_name, effect.name, suffix)))


def iterate_variables(hierarchy: Hierarchy) -> Iterator[RandomVariable]:
    """Yield the random effects, then the partial correlations, then each parameter's others."""
    for name, predictor in hierarchy.predictors.items():
        for effect in predictor.random_effects:
            groups = Dimension(format_variable_name(name, effect, "group"), effect.group_labels)
            z_name = format_variable_name(name, effect, "z")
            yield RandomVariable(z_name, "z", (len(effect.group_labels),), dimension=groups)
    correlations = hierarchy.correlations
    if correlations.pairs:
        shape, pairs = (len(correlations.pairs),), _get_pair_dimension(hierarchy)
        yield RandomVariable(PARTIAL_CORRELATIONS, "partial", shape, correlations.priors, pairs)
    for name, predictor in hierarchy.predictors.items():
        for common in predictor.common_effects:
            column_count = common.columns.shape[1]
            priors = (common.prior,) * column_count
            yield RandomVariable(
                format_variable_name(name, common), "common", (column_count,), priors
            )
        for effect in predictor.pooled_random_effects:
            yield RandomVariable(
                format_variable_name(name, effect, "sd"), "sd", (), (effect.prior,)
            )


def constrain_values(
    hierarchy: Hierarchy, unconstrained: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Return the variables' values, given NumPy arrays of their unconstrained values."""
    return {
        variable.name: (np.exp if variable.is_positive else np.asarray)(
            unconstrained[variable.name]
        )
        for variable in iterate_variables(hierarchy)
    }


def compute_linear_predictors(
    hierarchy: Hierarchy, values: Mapping[str, Tensor], backend: Backend = NUMPY
) -> dict[str, Tensor]:
    """Return each free parameter's value in each cell, on its link scale."""
    z_scores = _correlate_random_effects(hierarchy, values, backend)
    linear_predictors = {}
    for name, predictor in hierarchy.predictors.items():
        if predictor.is_pooled:
            design = np.hstack([common.columns for common in predictor.common_effects])
            linear = _concatenate_common_effects(predictor, values, backend) @ design.T
            for effect in predictor.random_effects:
                sd = values[format_variable_name(name, effect, "sd")]
                z = z_scores[format_variable_name(name, effect, "z")]
                linear = linear + effect.slope * sd[..., None] * z[..., effect.group_index]
        else:
            (effect,) = predictor.random_effects
            location, scale = effect.prior.location_and_scale
            z = z_scores[format_variable_name(name, effect, "z")]
            linear = location + scale * z[..., effect.group_index]
        linear_predictors[name] = linear
    return linear_predictors


def compute_agent_inputs(
    hierarchy: Hierarchy,
    agent: Agent,
    linear_predictors: Mapping[str, Tensor],
    backend: Backend = NUMPY,
) -> Tensor:
    """Return the likelihood's input, whose last axes are `Agent.input_names` and cells."""
    xp, inputs = backend.xp, {}
    zeros = xp.zeros_like(next(iter(linear_predictors.values()), np.zeros(len(hierarchy.cells))))
    for name, value in hierarchy.fixed.items():
        inputs[name] = zeros + value
        inputs[agent.get_parameter(name).complement_name] = zeros + (1 - value)
    for name, linear in linear_predictors.items():
        parameter = hierarchy.predictors[name].parameter
        inputs[name] = parameter.from_link(linear, backend.inverse_links)
        if parameter.has_complement:
            inputs[parameter.complement_name] = parameter.compute_complement(
                linear, backend.inverse_links
            )
    return xp.stack([inputs[name] for name in agent.input_names], axis=-2)


def iterate_quantities(
    hierarchy: Hierarchy,
    values: Mapping[str, Tensor],
    linear_predictors: Mapping[str, Tensor],
    backend: Backend = NUMPY,
) -> Iterator[Quantity]:
    """Yield the correlations, and each parameter's medians, coefficients, SDs and cell values."""
    if hierarchy.correlations.pairs:
        factor = _compute_cholesky_factor(hierarchy, values, backend)
        rows, columns = np.transpose(hierarchy.correlations.pairs)
        correlation = (factor[..., rows, :] * factor[..., columns, :]).sum(-1)
        yield Quantity("correlation", correlation, _get_pair_dimension(hierarchy))
    for name, predictor in hierarchy.predictors.items():
        linear, parameter = linear_predictors[name], predictor.parameter
        if predictor.is_pooled:
            coefficients = (
                _concatenate_common_effects(predictor, values, backend) @ predictor.basis.T
            )
        else:
            coefficients = linear @ predictor.basis.T
        medians = parameter.from_link(
            coefficients @ predictor.level_weights.T, backend.inverse_links
        )
        if predictor.levels.columns.empty:
            yield Quantity(name, medians[..., 0])
        else:
            levels = Dimension(f"{name}_level", format_row_labels(predictor.levels))
            yield Quantity(name, medians, levels)
        terms = Dimension(f"{name}_term", predictor.coefficient_labels)
        yield Quantity(f"{name}_coefficient", coefficients, terms)
        if effects := predictor.pooled_random_effects:
            sds = [values[format_variable_name(name, effect, "sd")] for effect in effects]
            effect_names = Dimension(f"{name}_effect", [effect.name for effect in effects])
            yield Quantity(f"{name}_sd", backend.xp.stack(sds, axis=-1), effect_names)
        cells = Dimension("cell", hierarchy.cell_labels)
        yield Quantity(f"{name}_cell", parameter.from_link(linear, backend.inverse_links), cells)


def _get_pair_dimension(hierarchy: Hierarchy) -> Dimension:
    return Dimension("pair", hierarchy.correlations.pair_labels)


def _concatenate_common_effects(
    predictor: Predictor, values: Mapping[str, Tensor], backend: Backend
) -> Tensor:
    name = predictor.parameter.name
    effects = [values[format_variable_name(name, common)] for common in predictor.common_effects]
    return backend.xp.concatenate(effects, axis=-1)


def _compute_cholesky_factor(
    hierarchy: Hierarchy, values: Mapping[str, Tensor], backend: Backend
) -> Tensor:
    return hierarchy.correlations.compute_cholesky_factor(values[PARTIAL_CORRELATIONS], backend.xp)


def _correlate_random_effects(
    hierarchy: Hierarchy, values: Mapping[str, Tensor], backend: Backend
) -> Mapping[str, Tensor]:
    """Return `values` with each correlated ``z`` multiplied by the Cholesky factor."""
    if not hierarchy.correlations.pairs:
        return values
    factor = _compute_cholesky_factor(hierarchy, values, backend)
    names = [
        format_variable_name(name, effect, "z") for name, effect in hierarchy.pooled_random_effects
    ]
    correlated = {
        names[row]: sum(
            factor[..., row, column, None] * values[names[column]]
            for column in block[: position + 1]
        )
        for block in hierarchy.correlations.blocks
        for position, row in enumerate(block)
    }
    return {**values, **correlated}

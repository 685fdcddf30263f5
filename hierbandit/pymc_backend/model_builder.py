"""A hierarchy and its likelihood as an ordinary PyMC model."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from hierbandit._utils.arrays import FloatArray
from hierbandit.likelihood import Likelihood
from hierbandit.pymc_backend.op import LikelihoodOp
from hierbandit.specification.equations import (
    Backend,
    Dimension,
    RandomVariable,
    Tensor,
    compute_agent_inputs,
    compute_linear_predictors,
    iterate_quantities,
    iterate_variables,
)
from hierbandit.specification.hierarchy import Hierarchy
from hierbandit.specification.probes import get_settings, verify_rules

_PYTENSOR = Backend(
    pt,
    {"logit": pt.sigmoid, "log": pt.exp, "probit": lambda link: pt.erfc(-link / np.sqrt(2)) / 2},
)


def build_model(hierarchy: Hierarchy, likelihood: Likelihood | None) -> pm.Model:
    """Return the model, with non-centred random effects; without `likelihood`, the prior alone."""
    if likelihood is not None:
        verify_rules(likelihood.agent, likelihood.trials, get_settings(hierarchy))
    with pm.Model(coords={"cell": hierarchy.cell_labels}, model=None) as model:
        values = {
            variable.name: _add_variable(model, variable)
            for variable in iterate_variables(hierarchy)
        }
        linear_predictors = compute_linear_predictors(hierarchy, values, _PYTENSOR)
        for quantity in iterate_quantities(hierarchy, values, linear_predictors, _PYTENSOR):
            dims = _add_dimension(model, quantity.dimension)
            pm.Deterministic(quantity.name, quantity.value, dims=dims)
        if likelihood is None:
            for name, linear in linear_predictors.items():
                pm.Deterministic(f"{name}_cell_link", linear, dims="cell")
        else:
            op = LikelihoodOp(likelihood)
            pm.CustomDist(
                "choices",
                compute_agent_inputs(hierarchy, likelihood.agent, linear_predictors, _PYTENSOR),
                # The Op holds the choices, so `observed` only gives the shape.
                logp=lambda _, inputs: op(inputs)[0],
                signature="(parameter,cell)->(cell)",
                observed=np.zeros(likelihood.cell_count),
                dims="cell",
            )
    return model


def draw_prior(
    hierarchy: Hierarchy, rng: np.random.Generator, draw_count: int
) -> dict[str, FloatArray]:
    """Return prior draws of every parameter, fixed ones included, by draw and cell."""
    names = [f"{name}_cell" for name in hierarchy.predictors]
    draws = draw_quantities(hierarchy, names, rng, draw_count)
    shape = (draw_count, len(hierarchy.cells))
    fixed = {name: np.full(shape, value) for name, value in hierarchy.fixed.items()}
    return fixed | dict(zip(hierarchy.predictors, draws.values(), strict=True))


def draw_quantities(
    hierarchy: Hierarchy, names: list[str], rng: np.random.Generator, draw_count: int
) -> dict[str, FloatArray]:
    """Return prior draws of the model's quantities called `names`, by draw and element."""
    with pytensor.config.change_flags(floatX="float64"):
        model = build_model(hierarchy, None)
        variables = [model[name] for name in names]
        # Compiling would take longer than these few draws.
        draws = pm.draw(variables, draw_count, rng, mode="FAST_COMPILE") if variables else []
    return {
        name: np.reshape(array, (draw_count, -1)) for name, array in zip(names, draws, strict=True)
    }


def build_log_likelihood(likelihood: Likelihood, values: Mapping[str, Tensor]) -> TensorVariable:
    """Return each cell's log-likelihood, given each parameter's scalar or per-cell value."""
    zeros = pt.zeros(likelihood.cell_count, dtype="float64")
    inputs = pt.stack([zeros + values[name] for name in likelihood.agent.parameters])
    log_likelihood: TensorVariable = LikelihoodOp(likelihood, has_complements=False)(inputs)[0]
    return log_likelihood


def _add_variable(model: pm.Model, variable: RandomVariable) -> TensorVariable:
    """Add `variable` to `model`. Its default transform gives its unconstrained value."""
    options = {"shape": variable.shape, "dims": _add_dimension(model, variable.dimension)}
    if variable.kind == "z":
        value = pm.Normal(variable.name, **options)
    elif variable.kind == "partial":
        # PyMC has no beta prime distribution, which is that of a Beta variable's odds.
        concentration = [prior.values[0] for prior in variable.priors]
        probability = pm.Beta(variable.name, concentration, concentration, **options)
        value = probability / (1 - probability)
    else:
        prior = variable.priors[0]
        value = getattr(pm, prior.family)(variable.name, **prior.arguments, **options)
    return value


def _add_dimension(model: pm.Model, dimension: Dimension | None) -> str | None:
    if dimension is None:
        return None
    model.add_coord(dimension.name, dimension.labels)
    return dimension.name

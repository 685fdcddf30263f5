"""From the sampler's linear predictors to the likelihood's inputs, in JAX."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierbandit._utils.arrays import FloatArray
from hierbandit.agents.agent import Agent
from hierbandit.mcmc.reparameterization.design import Effects, HierarchyDesign
from hierbandit.mcmc.reparameterization.estimation import GradientSample
from hierbandit.mcmc.reparameterization.transform import Ridge
from hierbandit.specification.equations import Backend, compute_agent_inputs
from hierbandit.specification.hierarchy import Hierarchy

_JAX = Backend(jnp, {"logit": jax.nn.sigmoid, "log": jnp.exp, "probit": jax.scipy.special.ndtr})
_MINIMUM_SQUARED_CONTRAST = 1e-24


class Linearization(NamedTuple):
    """Values and derivatives at some `effects`. The last axis of every other field is the cell."""

    effects: Effects
    linear: Array
    input_derivative: Array
    """That of each of the agent's inputs in its own parameter's linear predictor."""
    height: Array
    height_gradient: Array


@dataclass(frozen=True)
class Links:
    """Functions of ``linear``: the linear predictors of a `HierarchyDesign`."""

    hierarchy: Hierarchy
    agent: Agent

    @property
    def ridge(self) -> Ridge | None:
        """The ridge along which the policy's gain trades off, if that is free and log-linked."""
        predictors, gain = self.hierarchy.predictors, self.agent.policy.gain
        if gain not in predictors or predictors[gain].parameter.link != "log":
            return None
        return Ridge(list(predictors).index(gain), self._compute_ridge_height)

    def compute_inputs(self, linear: Array) -> Array:
        """Return a row for each of `Agent.input_names`."""
        predictors = self.hierarchy.predictors
        linear_predictors = {
            name: row * predictor.specification.origin_and_unit[1]
            for (name, predictor), row in zip(predictors.items(), linear, strict=True)
        }
        inputs: Array = compute_agent_inputs(self.hierarchy, self.agent, linear_predictors, _JAX)
        return inputs

    def linearize(self, design: HierarchyDesign, effects: Effects) -> Linearization:
        """Differentiate the inputs and the ridge at `effects`."""
        linear = design.compute_linear_predictors(effects)
        _, input_derivative = jax.jvp(self.compute_inputs, (linear,), (jnp.ones_like(linear),))
        if self.ridge is None:
            height, height_gradient = jnp.zeros_like(linear[0]), jnp.zeros_like(linear)
        else:
            height, pull_back = jax.vjp(self.ridge.height, linear)
            (height_gradient,) = pull_back(jnp.ones_like(height))
        return Linearization(effects, linear, input_derivative, height, height_gradient)

    def build_gradient_sample(
        self, points: Linearization, input_gradient: FloatArray
    ) -> GradientSample:
        """Apply the chain rule to the likelihood's `input_gradient` at a batch of `points`."""
        terms = input_gradient * np.asarray(points.input_derivative)
        input_names = self.agent.input_names
        gradients = [
            terms[:, np.isin(input_names, [name, predictor.parameter.complement_name])].sum(1)
            for name, predictor in self.hierarchy.predictors.items()
        ]
        return GradientSample(
            points.effects,
            np.asarray(points.linear),
            np.stack(gradients, axis=1),
            np.asarray(points.height),
            np.asarray(points.height_gradient),
        )

    def _compute_ridge_height(self, linear: Array) -> Array:
        """Return the log gain, up to a constant, that keeps the arms' score contrast fixed."""
        inputs = self.agent.label_inputs(self.compute_inputs(linear))
        contrast = self.agent.compute_score_contrast(inputs)
        return -jnp.log(contrast**2 + _MINIMUM_SQUARED_CONTRAST) / 2

"""The Fixed Belief Model."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from hierbandit._utils.numerics import Values
from hierbandit.agents.learners.base import PRIOR_MEAN, PRIOR_WEIGHT, Belief, Learner


class FBMState(NamedTuple):
    """The numbers of an arm's observed wins and of its observed outcomes."""

    win_count: Array
    pull_count: Array


class FBM(Learner[FBMState]):
    """The Fixed Belief Model (Guo & Yu, 2018): Bayesian inference of a constant reward rate.

    With m = ``prior_mean`` and w = ``prior_weight``, the prior is Beta(m w, (1 - m) w), and::

        value = (m w + wins) / (w + pulls)
    """

    methods_phrase = "the Fixed Belief Model"
    citation = "Guo & Yu, 2018"

    parameters = (PRIOR_MEAN, PRIOR_WEIGHT)
    accepts = "binary"

    def start(self, values: Values) -> FBMState:
        """Return counts of zero."""
        zero = jnp.zeros_like(values["prior_mean"])
        return FBMState(zero, zero)

    def update(self, values: Values, state: FBMState, reward: Array) -> FBMState:
        """Add `reward` to the counts."""
        return FBMState(state.win_count + reward, state.pull_count + 1)

    def belief(self, values: Values, state: FBMState) -> Belief:
        """Return the posterior mean and variance."""
        weight = values["prior_weight"]
        mean = (values["prior_mean"] * weight + state.win_count) / (weight + state.pull_count)
        return Belief(mean, jnp.log(mean), mean * (1 - mean) / (weight + state.pull_count + 1))

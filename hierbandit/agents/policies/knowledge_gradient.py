"""The knowledge gradient, greedy and soft."""

import jax.numpy as jnp
from jax import Array

from hierbandit._utils.numerics import Values, mark_maxima
from hierbandit.agents.learners import Belief
from hierbandit.agents.parameters import Parameter
from hierbandit.agents.policies.base import Policy
from hierbandit.agents.policies.power_softmax import PowerSoftmax


class KG(Policy):
    """The knowledge gradient: choose the largest ``value + trials left * gain``; ties at random.

    An arm's gain is the expected increase in the largest value from one more outcome of that arm.
    Trials left exclude the current one. KG can be simulated; to fit it, use `SoftKG`.
    """

    methods_phrase = "the largest value plus a knowledge gradient"
    citation = "Guo & Yu, 2018"

    parameters = ()
    needs_rate_variance = True
    is_greedy = True

    def score(self, values: Values, belief: Belief) -> Array:
        """Return the arm's value."""
        return belief.mean

    def scores(self, values: Values, beliefs: Belief, trials_left: Array) -> Array:
        """Return 0 for the arms that maximize the index, and -inf for the others."""
        kg_index = self.score(values, beliefs) + trials_left * compute_knowledge_gradient(beliefs)
        return jnp.log(mark_maxima(kg_index))


class SoftKG(PowerSoftmax):
    """P(arm) is proportional to ``(value + weight * trials left * gain) ** b``; see `KG`.

    ``weight`` = 0 is the power softmax. Guo & Yu (2018) give no formula, so this one is our
    interpretation.
    """

    methods_phrase = "a power softmax of value plus a weighted knowledge gradient"
    citation = "Guo & Yu, 2018"

    parameters = (*PowerSoftmax.parameters, Parameter("weight", "log", "Normal(-1, 1)"))
    needs_rate_variance = True

    def scores(self, values: Values, beliefs: Belief, trials_left: Array) -> Array:
        """Return the power softmax scores of the values plus the weighted knowledge gradient."""
        bonus = values["weight"] * trials_left * compute_knowledge_gradient(beliefs)
        kg_index = beliefs.mean + bonus
        return self.score(values, Belief(kg_index, jnp.log(kg_index)))


def compute_knowledge_gradient(beliefs: Belief) -> Array:
    """Return the expected increase in the largest value from one more outcome of each arm.

    A win adds variance / value, and a loss subtracts variance / (1 - value). The best arm gains
    only if a loss would put it below the second best, and any other only if a win would put it
    above the best.
    """
    value = beliefs.mean
    is_best_arm = jnp.indices(value.shape)[0] == value.argmax(0)
    second_value = jnp.where(is_best_arm, -jnp.inf, value).max(0)
    best_value = jnp.where(is_best_arm, value, 0).sum(0)
    scaled_gap = jnp.where(
        is_best_arm, (1 - value) * (value - second_value), value * (best_value - value)
    )
    gradient: Array = jnp.maximum(beliefs.variance - scaled_gap, 0)
    return gradient

"""The power softmax."""

from typing import ClassVar

from jax import Array

from hierbandit._utils.numerics import Values
from hierbandit.agents.learners import Belief
from hierbandit.agents.parameters import Parameter
from hierbandit.agents.policies.base import Policy


class PowerSoftmax(Policy):
    """The policy of Guo & Yu (2018): P(arm) is proportional to ``value ** b``.

    b = 0 is random choice, b = 1 is probability matching, and a large b is greedy.
    """

    methods_phrase = "a power softmax, in proportion to value^b"
    citation = "Guo & Yu, 2018"

    parameters: ClassVar[tuple[Parameter, ...]] = (Parameter("b", "log", "Normal(1.5, 1)"),)
    gain = "b"
    needs_positive_values = True

    def score(self, values: Values, belief: Belief) -> Array:
        """Return b log(value)."""
        score: Array = values["b"] * belief.log_mean
        return score

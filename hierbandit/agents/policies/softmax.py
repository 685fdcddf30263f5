"""The standard softmax."""

from jax import Array

from hierbandit._utils.numerics import Values
from hierbandit.agents.learners import Belief
from hierbandit.agents.parameters import Parameter
from hierbandit.agents.policies.base import Policy


class Softmax(Policy):
    """The standard softmax: P(arm) is proportional to ``exp(beta * value)``.

    ``beta`` is the inverse temperature, per unit of reward.
    """

    methods_phrase = "a softmax, in proportion to exp(beta * value)"

    parameters = (Parameter("beta", "log", "Normal(1.5, 1)", units=-1),)
    gain = "beta"

    def score(self, values: Values, belief: Belief) -> Array:
        """Return beta times the value."""
        beta: Array = values["beta"]
        return beta * belief.mean

"""The two-level binary Hierarchical Gaussian Filter."""

import jax
import jax.numpy as jnp
from jax import Array

from hierbandit._utils.numerics import Values
from hierbandit.agents.learners.base import Belief, Gaussian, Learner
from hierbandit.agents.parameters import Parameter


class HGF(Learner[Gaussian]):
    """The two-level binary Hierarchical Gaussian Filter, as in pyhgf's bandit tutorial.

    The logit of an arm's rate is assumed to follow a random walk with variance
    exp(``tonic_volatility``) per trial. The belief's mean mu starts at 0, and its precision pi at
    1. With an outcome u, and o = 1 if it is observed and 0 if not::

        value = sigmoid(mu)
        pi = 1 / (1 / pi + exp(tonic_volatility)) + o * value * (1 - value)
        mu += o * (u - value) / pi
    """

    methods_phrase = "a two-level binary Hierarchical Gaussian Filter"
    citation = "pyhgf's bandit tutorial"

    parameters = (Parameter("tonic_volatility", "identity", "Normal(-2, 1.5)"),)
    accepts = "binary"

    def start(self, values: Values) -> Gaussian:
        """Return a standard normal advanced by one step of the random walk."""
        step_variance = jnp.exp(values["tonic_volatility"])
        return Gaussian(jnp.zeros_like(step_variance), 1 + step_variance)

    def update(self, values: Values, state: Gaussian, outcome: Array) -> Gaussian:
        """Add the prediction error, divided by the posterior precision, to the mean."""
        rate = jax.nn.sigmoid(state.mean)
        variance = state.variance / (1 + state.variance * rate * (1 - rate))
        return Gaussian(state.mean + variance * (outcome - rate), variance)

    def idle(self, values: Values, state: Gaussian, n_trials: Array) -> Gaussian:
        """Add the variance of `n_trials` steps of the random walk."""
        return Gaussian(state.mean, state.variance + n_trials * jnp.exp(values["tonic_volatility"]))

    def belief(self, values: Values, state: Gaussian) -> Belief:
        """Return the predicted probability."""
        return Belief(jax.nn.sigmoid(state.mean), jax.nn.log_sigmoid(state.mean))

    def details(self, values: Values, state: Gaussian) -> dict[str, Array]:
        """Return mu, its precision, and the rates at mu minus and plus one standard deviation."""
        sd = jnp.sqrt(state.variance)
        return {
            "mu": state.mean,
            "precision": 1 / state.variance,
            "lower": jax.nn.sigmoid(state.mean - sd),
            "upper": jax.nn.sigmoid(state.mean + sd),
        }

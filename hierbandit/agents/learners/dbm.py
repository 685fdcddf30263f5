"""The Dynamic Belief Model."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from hierbandit._utils.numerics import Values, power
from hierbandit.agents.learners.base import PRIOR_MEAN, PRIOR_WEIGHT, Belief, Learner
from hierbandit.agents.learners.quadrature import BetaPrior
from hierbandit.agents.learners.rate_density import (
    MAX_EXACT_HORIZON,
    MAX_LINEAR_HORIZON,
    QuadratureRepresentation,
    Representation,
    select_representation,
)
from hierbandit.agents.parameters import Parameter

# After a run of improbable outcomes, beliefs depend on the logarithm of their prior probability.
_PRIOR_MEAN = replace(PRIOR_MEAN, needs_complement=True)
_SHORT_HORIZON = 6
# A horizon gets a separate state size only if the longest horizon is this many times larger.
_MIN_HORIZON_RATIO = 1.5
# The distance from 1 to the next smaller float64.
_FLOAT_GAP_BELOW_ONE = 2.0**-53


class DBMState(NamedTuple):
    """The density ``survival * posterior + (1 - survival) * prior`` of an arm's reward rate.

    Attributes
    ----------
    excess_mean
        Its mean minus the prior mean.
    excess_second_moment
        Its second moment about the prior mean, minus the prior variance. JAX eliminates this
        computation unless the variance is read.
    survival
        The probability that the rate has not changed since the last outcome. None in a summary.
    posterior
        The density just after the last outcome, in a `Representation`. None in a summary.
    """

    excess_mean: Array
    excess_second_moment: Array
    survival: Any
    posterior: Any


class DBM(Learner[DBMState]):
    """The Dynamic Belief Model (Yu & Cohen, 2009; Guo & Yu, 2018).

    A Bayesian learner that assumes that, between any two trials, each arm's reward rate persists
    with probability ``gamma`` and is otherwise redrawn from the prior. With m = ``prior_mean`` and
    w = ``prior_weight``, that prior is Beta(m w, (1 - m) w). For every arm, chosen or not::

        predictive = gamma * posterior + (1 - gamma) * prior

    An outcome multiplies the predictive density by its Bernoulli likelihood. An arm's value is the
    predictive mean.
    """

    methods_phrase = "the Dynamic Belief Model"
    citation = "Yu & Cohen, 2009; Guo & Yu, 2018"

    parameters = (_PRIOR_MEAN, PRIOR_WEIGHT, Parameter("gamma", "logit", "Normal(0, 1.5)"))
    accepts = "binary"
    starts_at_rest = True

    def start(self, values: Values) -> DBMState:
        """Return the prior."""
        zero = jnp.zeros_like(values["prior_mean"])
        representation: Representation = values["representation"]
        return DBMState(zero, zero, zero, representation.prior)

    def update(self, values: Values, state: DBMState, reward: Array) -> DBMState:
        """Apply Bayes' rule."""
        representation = values["representation"]
        posterior, excess_mean = representation.update_posterior(
            state.posterior, state.survival, reward
        )
        excess_second_moment = representation.compute_excess_second_moment(posterior)
        return DBMState(excess_mean, excess_second_moment, jnp.ones_like(excess_mean), posterior)

    def idle(
        self, values: Values, state: DBMState, n_trials: Array, max_trial_count: int | None = None
    ) -> DBMState:
        """Multiply the posterior's mixture weight by ``gamma ** n_trials``."""
        persistence = power(values["gamma"], n_trials, max_trial_count)
        return DBMState(
            persistence * state.excess_mean,
            persistence * state.excess_second_moment,
            None if state.survival is None else persistence * state.survival,
            state.posterior,
        )

    def belief(self, values: Values, state: DBMState) -> Belief:
        """Return the predictive mean and variance."""
        prior_mean = values["prior_mean"]
        mean = prior_mean + state.excess_mean
        prior_variance = prior_mean * (1 - prior_mean) / (values["prior_weight"] + 1)
        second_moment = prior_variance + state.excess_second_moment
        return Belief(mean, jnp.log(mean), jnp.maximum(second_moment - state.excess_mean**2, 0))

    def prepare(self, values: Values, horizon: int) -> Values:
        """Add the representation of densities that suits `horizon`."""
        return {**values, "representation": select_representation(_build_prior(values), horizon)}

    def get_horizons(self, max_horizon: int) -> tuple[int, ...]:
        """Add shorter horizons, with smaller states, where short histories dominate the cost."""
        candidates: tuple[int, ...] = (MAX_EXACT_HORIZON, MAX_LINEAR_HORIZON)
        if max_horizon <= MAX_EXACT_HORIZON:
            candidates = (_SHORT_HORIZON,)
        shorter = [horizon for horizon in candidates if _MIN_HORIZON_RATIO * horizon <= max_horizon]
        return (*shorter, max_horizon)

    def get_fast_variant(self, horizon: int) -> "DBM | None":
        """Return a variant that avoids log-space quadrature, if `horizon` would need that."""
        if horizon <= MAX_LINEAR_HORIZON or self.is_user_defined:
            return None
        return _LinearSpaceDBM()

    def reset_state(self, values: Values, state: DBMState, mask: Array) -> DBMState:
        """Set the posterior's mixture weight to 0, which is faster than replacing the posterior."""
        return DBMState(
            jnp.where(mask, 0, state.excess_mean),
            jnp.where(mask, 0, state.excess_second_moment),
            jnp.where(mask, 0, state.survival),
            state.posterior,
        )

    def summarize_state(self, state: DBMState) -> DBMState:
        """Return only the two moments."""
        return DBMState(state.excess_mean, state.excess_second_moment, None, None)


class _LinearSpaceDBM(DBM):
    """DBM with linear-space quadrature at any horizon. Beliefs are NaN if a mass may underflow."""

    def prepare(self, values: Values, horizon: int) -> Values:
        if horizon <= MAX_LINEAR_HORIZON:
            return super().prepare(values, horizon)
        quadrature = QuadratureRepresentation.from_prior(_build_prior(values), horizon)
        return {**values, "representation": quadrature.guard_underflow(1 - values["gamma"])}


def _build_prior(values: Values) -> BetaPrior:
    """Return the prior. Its complement is positive, so a mean rounded to 1 still allows a loss."""
    mean = values["prior_mean"]
    complement = values.get(_PRIOR_MEAN.complement_name, 1 - mean)
    complement = jnp.where(complement == 0, _FLOAT_GAP_BELOW_ONE, complement)
    return BetaPrior(mean, complement, values["prior_weight"])

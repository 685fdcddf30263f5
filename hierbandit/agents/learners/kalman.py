"""The Kalman filter, for real-valued rewards."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from hierbandit._utils.numerics import Values, safe_log
from hierbandit.agents.learners.base import Belief, Gaussian, Learner
from hierbandit.agents.parameters import Parameter
from hierbandit.agents.rules import OptionPhrases

_STATIONARY_PARAMETERS = (
    Parameter("prior_mean", "identity", "Normal(0.5, 0.75)", units=1),
    Parameter("prior_sd", "log", "Normal(-0.7, 1)", units=1),
    # Choices identify only the ratios of the standard deviations.
    Parameter("noise_sd", "log", "Normal(-1.2, 0.5)", open_range=True, units=1, nominal=True),
)
_DRIFT_PARAMETERS = (Parameter("drift_sd", "log", "Normal(-2, 1)", units=1),)
_REVERSION_PARAMETERS = (
    Parameter("retention", "logit", "Normal(2, 1.5)"),
    Parameter("resting_mean", "identity", "Normal(0.5, 0.75)", units=1),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Kalman(Learner[Gaussian]):
    """The Kalman filter: Bayesian inference of the unknown mean of an arm's normal rewards.

    The belief about that mean starts at M = ``prior_mean`` with V = ``prior_sd`` squared. A reward
    r, whose noise has the standard deviation ``noise_sd``, gives::

        gain = V / (V + noise_sd ** 2)      M += gain * (r - M)      V *= 1 - gain

    Where trials have losses, r is the win minus the loss.

    Parameters
    ----------
    drifting
        Whether every arm's V then grows by ``drift_sd`` squared, on each trial.
    reverting
        Whether, as in Daw et al. (2006), M also keeps only the fraction ``retention`` of its
        distance from ``resting_mean``, and V that fraction squared. This implies ``drifting``.
    certain
        The label of an arm that is known always to pay ``prior_mean``.
    """

    drifting: bool = False
    reverting: bool = False
    certain: Hashable = None

    methods_phrase = "a Kalman filter"
    option_phrases: ClassVar[OptionPhrases] = {
        "drifting": "drifting means",
        "reverting": "drifting means that revert",
        "certain": "the arm {} known for certain",
    }
    citation = "Daw et al., 2006"

    net = True

    def __post_init__(self) -> None:
        self.check_options(drifting=(False, True), reverting=(False, True))
        drifts = self.drifting or self.reverting
        parameters: tuple[Parameter, ...] = _STATIONARY_PARAMETERS
        if drifts:
            parameters += _DRIFT_PARAMETERS
        if self.reverting:
            parameters += _REVERSION_PARAMETERS
        self.set_derived_attributes(
            Kalman, parameters=parameters, drifts=drifts, marked_arm=self.certain
        )

    def start(self, values: Values) -> Gaussian:
        """Return the prior."""
        return self._clamp_certain_arm(values, values["prior_mean"], values["prior_sd"] ** 2)

    def update(self, values: Values, state: Gaussian, reward: Array) -> Gaussian:
        """Add the prediction error, times the Kalman gain, to the mean."""
        noise_variance = values["noise_sd"] ** 2
        kalman_gain = state.variance / (state.variance + noise_variance)
        mean = state.mean + kalman_gain * (reward - state.mean)
        return Gaussian(mean, kalman_gain * noise_variance)

    def idle(self, values: Values, state: Gaussian, n_trials: Array) -> Gaussian:
        """Apply `n_trials` steps of diffusion and mean reversion, if they are enabled."""
        if not (self.drifting or self.reverting):
            return state
        mean, variance = state
        effective_step_count = n_trials
        if self.reverting:
            # The offset avoids 0 / 0 in the geometric sum below at a retention of 1.
            log_retention = safe_log(values["retention"]) - 1e-100
            relative_change = jnp.expm1(n_trials * log_retention)
            mean += relative_change * (mean - values["resting_mean"])
            variance *= (1 + relative_change) ** 2
            effective_step_count = (
                relative_change * (2 + relative_change) / jnp.expm1(2 * log_retention)
            )
        variance = variance + effective_step_count * values["drift_sd"] ** 2
        return self._clamp_certain_arm(values, mean, variance)

    def belief(self, values: Values, state: Gaussian) -> Belief:
        """Return M and V."""
        return Belief(state.mean, None, state.variance)

    def _clamp_certain_arm(self, values: Values, mean: Array, variance: Array) -> Gaussian:
        """Return the state, with the arm `certain` at ``prior_mean`` and a variance of 0."""
        if self.certain is None:
            return Gaussian(mean, variance)
        is_certain = values["is_marked"]
        return Gaussian(
            jnp.where(is_certain, values["prior_mean"], mean), jnp.where(is_certain, 0, variance)
        )

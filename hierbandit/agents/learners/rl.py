"""Reinforcement learning by the delta rule, with its common extensions."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from hierbandit._utils.numerics import Values, power, safe_log
from hierbandit.agents.learners.base import PRIOR_MEAN, Belief, Learner, Outcomes
from hierbandit.agents.parameters import Parameter
from hierbandit.agents.rules import OptionPhrases

_INITIAL_VALUE = replace(PRIOR_MEAN, units=1, bounds=(-math.inf, math.inf))


class RLState(NamedTuple):
    """The value ``base * exp(log_scale)``. Fields that no option needs are None.

    A long run of zero rewards takes the value below the smallest float, yet the power softmax
    still distinguishes such values. Storing that run's factor as a logarithm keeps them exact.

    Attributes
    ----------
    base, log_scale
        The factors of the value.
    is_just_updated
        1 until the trial of the last outcome has elapsed, on which no forgetting applies; then 0.
    experience
        The experience weight n.
    """

    base: Array
    log_scale: Any
    is_just_updated: Any
    experience: Any


@dataclass(frozen=True, eq=False, kw_only=True)
class RL(Learner[RLState]):
    """The delta rule (Rescorla & Wagner, 1972), as in Guo & Yu (2018).

    An arm's value starts at ``prior_mean``, and changes when its reward is observed::

        value += epsilon * (reward - value)

    Parameters
    ----------
    rates
        ``"outcome"`` for ``epsilon_positive`` after a reward above 0 and ``epsilon_negative``
        otherwise; ``"error"`` for the first unless the prediction error is below 0.
    sensitivity
        True to multiply rewards by ``sensitivity``; ``"outcome"`` for ``sensitivity_positive`` and
        ``sensitivity_negative``, by their sign.
    forgetting
        True for an unobserved arm to move by the fraction ``decay`` towards ``prior_mean`` on each
        trial; ``"epsilon"`` to move by the learning rate.
    fictitious
        Whether unobserved arms are updated towards the opposite reward, at the chosen arm's rate.
    experience
        Whether to weight by experience n, from 0 (Camerer & Ho, 1999), in place of ``epsilon``:
        ``n' = rho * n + 1`` and ``value = (phi * n * value + reward) / n'``.
    outcomes
        ``"any"`` leaves rewards unchanged. ``"binary"`` encodes two levels as 0 and 1, and
        ``"signed"`` as -1 and 1. By default binary if fictitious, and signed if sensitivity is by
        outcome.
    net
        Whether to learn from the win minus the loss, and not from two separate channels.
    """

    rates: Literal["one", "outcome", "error"] = "one"
    sensitivity: bool | Literal["outcome"] = False
    forgetting: bool | Literal["epsilon"] = False
    fictitious: bool = False
    experience: bool = False
    outcomes: Outcomes | None = None
    net: bool = False  # type: ignore[misc]
    _uses_log_scale: bool = field(default=True, repr=False)

    methods_phrase = "the delta rule"
    option_phrases: ClassVar[OptionPhrases] = {
        ("rates", "outcome"): "separate rates for positive and other outcomes",
        ("rates", "error"): "separate rates for positive and negative prediction errors",
        ("sensitivity", True): "a sensitivity to outcomes",
        ("sensitivity", "outcome"): "reward and punishment sensitivities",
        ("forgetting", True): "forgetting of unseen arms",
        ("forgetting", "epsilon"): "forgetting of unseen arms at the learning rate",
        "fictitious": "fictitious updating",
        "experience": "experience weighting",
    }
    citation = "Rescorla & Wagner, 1972"

    starts_at_rest = True

    def __post_init__(self) -> None:
        booleans = (False, True)
        has_single_epsilon = self.rates == "one" and not self.experience
        self.check_options(
            rates=("one", "outcome", "error"),
            sensitivity=(*booleans, "outcome"),
            forgetting=(*booleans, "epsilon") if has_single_epsilon else booleans,
            outcomes=(None, "any", "binary", "signed"),
            fictitious=booleans,
            experience=booleans,
            net=booleans,
        )
        accepts = self.outcomes or self._get_default_outcomes()
        self.set_derived_attributes(
            RL,
            parameters=self._build_parameters(),
            accepts=accepts,
            extremes=(1, -1) if accepts == "signed" else (1, 0),
            drifts=bool(self.forgetting),
            couples=self.fictitious,
        )

    def start(self, values: Values) -> RLState:
        """Return the value ``prior_mean``."""
        zero = jnp.zeros_like(values["prior_mean"])
        # Fictitious updating negates unrestricted rewards, and a negative value has no logarithm.
        has_log_scale = self._uses_log_scale and not (self.fictitious and self.accepts == "any")
        return RLState(
            base=values["prior_mean"],
            log_scale=zero if has_log_scale else None,
            is_just_updated=zero if self.forgetting else None,
            experience=zero if self.experience else None,
        )

    def update(self, values: Values, state: RLState, reward: Array) -> RLState:
        """Move the value towards `reward`."""
        is_positive = self._select_positive_rate(values, state, reward)
        return self._apply_delta_rule(values, state, reward, is_positive)

    def infer(self, values: Values, state: RLState, chosen: RLState, reward: Array) -> RLState:
        """Move the value towards the opposite of the chosen arm's `reward`."""
        opposite_reward = 1 - reward if self.accepts == "binary" else -reward
        is_positive = self._select_positive_rate(values, chosen, reward)
        updated = self._apply_delta_rule(values, state, opposite_reward, is_positive)
        return updated._replace(is_just_updated=state.is_just_updated)

    def idle(
        self, values: Values, state: RLState, n_trials: Array, max_trial_count: int | None = None
    ) -> RLState:
        """Decay the value towards ``prior_mean``, if `forgetting` is enabled."""
        if not self.forgetting:
            return state
        decay_count = jnp.maximum(n_trials - state.is_just_updated, 0)
        decay_rate = values["decay" if self.forgetting is True else "epsilon"]
        retention = power(1 - decay_rate, decay_count, max_trial_count)
        value = retention * self.belief(values, state).mean + (1 - retention) * values["prior_mean"]
        state = state._replace(is_just_updated=jnp.where(n_trials > 0, 0, state.is_just_updated))
        return _store_value(state, value, decay_count == 0, 0)

    def belief(self, values: Values, state: RLState) -> Belief:
        """Return the value, and its logarithm if the state has a `log_scale`."""
        if state.log_scale is None:
            return Belief(state.base)
        return Belief(state.base * jnp.exp(state.log_scale), jnp.log(state.base) + state.log_scale)

    def errors(self, values: Values, state: RLState, reward: Array) -> dict[str, Array]:
        """Return the prediction error of the reward times its sensitivity."""
        return super().errors(values, state, self._compute_utility(values, reward))

    def prepare(self, values: Values, horizon: int) -> Values:
        """Add log(1 - epsilon) for each learning rate, which is constant within a game."""
        log_retentions = {
            f"log_retention_{parameter.name}": safe_log(1 - values[parameter.name])
            for parameter in self.parameters
            if parameter.name.startswith("epsilon")
        }
        return {**values, **log_retentions}

    def get_linear_variant(self) -> "RL":
        """Return a copy whose state has no `log_scale`."""
        return self.copy_with(_uses_log_scale=False)

    def _get_default_outcomes(self) -> Outcomes:
        if self.sensitivity == "outcome":
            return "signed"
        return "binary" if self.fictitious else "any"

    def _build_parameters(self) -> tuple[Parameter, ...]:
        rate_names = _format_names("phi" if self.experience else "epsilon", self.rates != "one")
        if self.experience:
            rate_names.append("rho")
        if self.forgetting is True:
            rate_names.append("decay")
        rates = [Parameter(name, "logit") for name in rate_names]
        if not self.sensitivity:
            return (_INITIAL_VALUE, *rates)
        sensitivities = [
            Parameter(name, "log", "Normal(1.5, 1)", units=-1)
            for name in _format_names("sensitivity", self.sensitivity == "outcome")
        ]
        # With a sensitivity, values are utilities, which do not have the outcomes' units.
        return (replace(_INITIAL_VALUE, units=0, link="identity"), *rates, *sensitivities)

    def _compute_utility(self, values: Values, reward: Array) -> Array:
        """Return `reward` times its sensitivity, if any."""
        if not self.sensitivity:
            return reward
        is_positive = reward > 0 if self.sensitivity == "outcome" else None
        return reward * _select_value(values, "sensitivity", is_positive)

    def _select_positive_rate(self, values: Values, state: RLState, reward: Array) -> Array | None:
        """Return the mask of updates that use the ``_positive`` rate, or None for a single rate."""
        if self.rates == "one":
            return None
        if self.rates == "outcome":
            return reward > 0
        is_nonnegative_error = (
            self._compute_utility(values, reward) >= self.belief(values, state).mean
        )
        if state.log_scale is None:
            return is_nonnegative_error
        # With a log scale, the value is positive even where its mean has underflowed to 0.
        return is_nonnegative_error & (reward > 0)

    def _apply_delta_rule(
        self, values: Values, state: RLState, reward: Array, is_positive: Array | None
    ) -> RLState:
        value = self.belief(values, state).mean
        utility = self._compute_utility(values, reward)
        if self.experience:
            experience = values["rho"] * state.experience + 1
            retention = _select_value(values, "phi", is_positive) * state.experience / experience
            new_value = retention * value + utility / experience
            log_retention = safe_log(retention)
            state = state._replace(experience=experience)
        else:
            new_value = value + _select_value(values, "epsilon", is_positive) * (utility - value)
            log_retention = _select_value(values, "log_retention_epsilon", is_positive)
        if self.forgetting:
            state = state._replace(is_just_updated=jnp.ones_like(state.is_just_updated))
        return _store_value(state, new_value, reward == 0, log_retention)


def _store_value(
    state: RLState, value: Array, is_rescaling: Array, log_factor: Array | float
) -> RLState:
    """Store `value`. Where `is_rescaling`, it is the old value times ``exp(log_factor)``."""
    if state.log_scale is None:
        return state._replace(base=value)
    return state._replace(
        base=jnp.where(is_rescaling, state.base, value),
        log_scale=jnp.where(is_rescaling, state.log_scale + log_factor, 0),
    )


def _format_names(stem: str, is_split_by_sign: bool) -> list[str]:
    return [f"{stem}_positive", f"{stem}_negative"] if is_split_by_sign else [stem]


def _select_value(values: Values, stem: str, is_positive: Array | None) -> Array:
    """Return ``values[stem]``, or its positive or negative variant if `is_positive` is given."""
    if is_positive is None:
        value: Array = values[stem]
        return value
    return jnp.where(is_positive, values[f"{stem}_positive"], values[f"{stem}_negative"])

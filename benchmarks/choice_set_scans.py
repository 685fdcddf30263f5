"""Log-likelihoods of two-option designs as JAX scans written by hand, without hierbandit.

Each takes parameters by game and a `Games`, and returns the total. Each scores a choice by one
log-sigmoid, and touches only the values that its design needs.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_GRID_SIZE = 50


class Games(NamedTuple):
    """Arrays with shape (trial, game). Arms are numbered within their game."""

    chosen: Any
    unchosen: Any
    reward: Any
    unchosen_reward: Any
    has_outcome: Any
    covariate_difference: Any
    """The chosen arm's covariate minus the other's."""


class Style(NamedTuple):
    """How a scan is written: indexing or one-hot masks, and with or without rematerialization."""

    uses_masks: bool
    uses_checkpoint: bool

    def read_arm(self, state: Array, arm: Array) -> Array:
        """Return each game's entry of `state`, whose shape is (arm, game)."""
        if self.uses_masks:
            return (state * (jnp.arange(len(state))[:, None] == arm)).sum(0)
        return state[arm, jnp.arange(len(arm))]

    def add_to_arm(self, state: Array, arm: Array, change: Array) -> Array:
        """Return `state` with `change` added to each game's `arm`."""
        if self.uses_masks:
            return state + (jnp.arange(len(state))[:, None] == arm) * change
        return state.at[arm, jnp.arange(len(arm))].add(change)

    def sum_trials(self, step: Any, initial_state: Array, games: Games) -> Array:
        """Scan `step`, and sum its outputs."""
        step = jax.checkpoint(step, prevent_cse=False) if self.uses_checkpoint else step
        return jax.lax.scan(step, initial_state, games)[1].sum()


STYLES = [Style(masks, checkpoint) for masks in (False, True) for checkpoint in (False, True)]


def scan_delta_rule(
    style: Style,
    arm_count: int,
    unchosen_update: str | None,
    values: dict[str, Array],
    games: Games,
) -> Array:
    """Run the delta rule. `unchosen_update` is None, ``"seen"`` or ``"fictitious"``."""

    def step(state: Array, trial: Games) -> tuple[Array, Array]:
        chosen_value = style.read_arm(state, trial.chosen)
        unchosen_value = style.read_arm(state, trial.unchosen)
        log_odds = values["beta"] * (chosen_value - unchosen_value)
        if "magnitude_weight" in values:
            log_odds += values["magnitude_weight"] * trial.covariate_difference
        error = trial.reward - chosen_value
        if "epsilon" in values:
            rate = values["epsilon"]
        else:
            rate = jnp.where(error >= 0, values["epsilon_positive"], values["epsilon_negative"])
        rate = rate * trial.has_outcome
        state = style.add_to_arm(state, trial.chosen, rate * error)
        if unchosen_update is not None:
            target = trial.unchosen_reward if unchosen_update == "seen" else 1 - trial.reward
            state = style.add_to_arm(state, trial.unchosen, rate * (target - unchosen_value))
        return state, jax.nn.log_sigmoid(log_odds)

    return style.sum_trials(step, jnp.tile(values["prior_mean"], (arm_count, 1)), games)


def scan_dbm(style: Style, arm_count: int, values: dict[str, Array], games: Games) -> Array:
    """Run DBM with the power softmax, on a grid of rates. The grid makes it approximate."""
    rates = (np.arange(_GRID_SIZE)[:, None] + 0.5) / _GRID_SIZE
    alpha = values["prior_mean"] * values["prior_weight"]
    beta = values["prior_weight"] - alpha
    prior = jax.nn.softmax((alpha - 1) * np.log(rates) + (beta - 1) * np.log1p(-rates), axis=0)
    read_arm = jax.vmap(style.read_arm, (1, None))
    add_to_arm = jax.vmap(style.add_to_arm, (1, None, 0), 1)

    def step(state: Array, trial: Games) -> tuple[Array, Array]:
        chosen_density = read_arm(state, trial.chosen)
        chosen_value = (rates * chosen_density).sum(0)
        unchosen_value = (rates * read_arm(state, trial.unchosen)).sum(0)
        ratio = jnp.where(trial.reward, rates / chosen_value, (1 - rates) / (1 - chosen_value))
        state = add_to_arm(state, trial.chosen, trial.has_outcome * chosen_density * (ratio - 1))
        state = values["gamma"] * state + (1 - values["gamma"]) * prior
        return state, jax.nn.log_sigmoid(values["b"] * jnp.log(chosen_value / unchosen_value))

    return style.sum_trials(step, jnp.tile(prior, (arm_count, 1, 1)), games)

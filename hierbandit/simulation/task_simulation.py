"""Simulate equally long games that offer every arm of a `Task` on every trial."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri
from numpy.typing import ArrayLike, NDArray

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.numerics import Values
from hierbandit.agents.state import Feedback
from hierbandit.agents.trial_inputs import GameInputs
from hierbandit.agents.trial_loop import BatchedAgent, Decision, scan_trials
from hierbandit.data import Trials, read_trials
from hierbandit.data.codes import CHANNELS, FORCED
from hierbandit.simulation.sampling import sample_choice
from hierbandit.tasks.schedules import format_rate_column
from hierbandit.tasks.task import Task


class SimulationResult(NamedTuple):
    """The arrays of a simulation. The first axis is the trial, and the last is the game.

    Attributes
    ----------
    choice
        The index of the chosen arm.
    probability
        The probability with which the agent made that choice.
    outcome
        By trial, channel, arm and game. Without full feedback the arm axis has length 1 and holds
        the chosen arm.
    expected_reward
        The expectation of wins minus losses under the agent's choice probabilities.
    """

    choice: NDArray[np.integer]
    probability: FloatArray
    outcome: FloatArray
    expected_reward: FloatArray


def simulate_task(
    agent: BatchedAgent[Any], values: Values, task: Task, n_subjects: int, rng: np.random.Generator
) -> tuple[FloatArray, SimulationResult]:
    """Return the rates of `Task.draw_rates`, and the result for the agent's ``values`` by game."""
    game_count = len(task.build_game_table(n_subjects))
    rates = task.draw_rates(rng, n_subjects)
    outcome_count = rates.shape[1] * (task.n_arms if task.full_feedback else 1)
    uniform_noise = rng.random((task.n_trials, 1 + outcome_count, game_count))
    noise_sd = None
    if task.noise_sd:
        noise_sd = np.tile(np.repeat(task.noise_sd, task.n_games), n_subjects)
    arrays = _scan_trials(agent, values, rates, uniform_noise, noise_sd)
    return rates, SimulationResult._make(map(np.asarray, arrays))


@partial(jax.jit, static_argnums=0)
def _scan_trials[State](
    agent: BatchedAgent[State],
    values: Values,
    rates: Array,
    uniform_noise: Array,
    noise_sd: Array | None,
) -> tuple[Array, ...]:
    """Simulate all games, and return the fields of `SimulationResult`.

    Along its second axis, ``uniform_noise`` has one entry for the choice and one per observed
    outcome. Outcomes are Bernoulli or, given ``noise_sd`` by game, normal with the mean ``rates``.
    """
    n_trials = len(uniform_noise)
    _, n_channels, n_arms, n_games = rates.shape
    inputs = GameInputs.from_shape(n_trials, n_arms, n_games)
    never_forced = {FORCED: jnp.zeros((n_trials, 1, n_games))}
    inputs = inputs._replace(trials=inputs.trials._replace(trial_covariates=never_forced))
    has_full_feedback = uniform_noise.shape[1] > 1 + n_channels

    def simulate_trial(
        decision: Decision[State], trial: tuple[Array, Array]
    ) -> tuple[Feedback, tuple[Array, ...]]:
        time, noise = trial
        rate = rates[time % len(rates)]
        probabilities = jnp.exp(decision.log_probability)
        chosen = sample_choice(probabilities, noise[0])
        outcome_noise = noise[1:].reshape(n_channels, -1, n_games)
        if noise_sd is None:
            outcomes = (outcome_noise < rate).astype(float)
        else:
            outcomes = rate + noise_sd * ndtri(outcome_noise)
        feedback = Feedback(chosen, chosen | has_full_feedback, outcomes)
        observed = outcomes if has_full_feedback else (chosen * outcomes).sum(1, keepdims=True)
        expected_reward = (probabilities * (rate[0] - rate[1:].sum(0))).sum(0)
        return feedback, (
            chosen.argmax(0),
            (chosen * probabilities).sum(0),
            observed,
            expected_reward,
        )

    return scan_trials(agent, values, inputs, simulate_trial, (jnp.arange(n_trials), uniform_noise))


def build_task_trials(
    task: Task,
    n_subjects: int,
    parameters: Mapping[str, FloatArray],
    rates: FloatArray,
    result: SimulationResult,
) -> Trials:
    """Convert the arrays of a simulation to trials, with one row per game and trial."""
    arms = range(1, task.n_arms + 1)

    def flatten_to_rows(array: ArrayLike) -> NDArray[np.generic]:
        return np.broadcast_to(array, result.choice.shape).T.ravel()

    columns: dict[str, Any] = {
        "trial": flatten_to_rows(np.arange(task.n_trials)[:, None] + 1),
        "choice": flatten_to_rows(result.choice + 1),
        "simulated": True,
        "choice_probability": flatten_to_rows(result.probability),
    }
    outcome_arguments: dict[str, Any] = {}
    for channel, name in enumerate(CHANNELS[: rates.shape[1]]):
        outcome = result.outcome[:, channel]
        for arm in arms:
            columns[format_rate_column(channel, arm)] = flatten_to_rows(rates[:, channel, arm - 1])
        if task.full_feedback:
            outcome_arguments[name] = {arm: f"{name}_{arm}" for arm in arms}
            for arm, column in outcome_arguments[name].items():
                columns[column] = flatten_to_rows(outcome[:, arm - 1])
        else:
            outcome_arguments[name] = name
            columns[name] = flatten_to_rows(outcome[:, 0])
    for name, value in parameters.items():
        columns[f"true_{name}"] = flatten_to_rows(value)
    games = task.build_game_table(n_subjects)
    frame = games.loc[games.index.repeat(task.n_trials)].reset_index(drop=True)
    return read_trials(frame.assign(**columns), arms=arms, **outcome_arguments)

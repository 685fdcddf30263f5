"""Time the log-likelihood's value and gradient, in hierbandit and in a plain scan over trials."""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import hierbandit as hb
from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.compilation import compile_once
from hierbandit._utils.frames import factorize_rows
from hierbandit.agents.trial_inputs import GameBatch
from hierbandit.likelihood import Likelihood
from hierbandit.likelihood.replay import replay_games

PARAMETER_VALUES = {"prior_mean": 0.3, "prior_weight": 6.0, "gamma": 0.7, "epsilon": 0.3, "b": 6.0}
_DEFAULT_PARAMETER_VALUE = 0.4
_ROUND_COUNT = 7

type Timer = Callable[[], float]


def build_timer[T](function: Callable[[T], Any], argument: T, repeats: int = 30) -> Timer:
    """Compile `function` as the sampler does. The timer returns the median of `repeats` calls."""
    compiled = compile_once(function, argument)

    def time_one_call() -> float:
        start_time = time.perf_counter()
        jax.block_until_ready(compiled(argument))
        return time.perf_counter() - start_time

    return lambda: float(np.median([time_one_call() for _ in range(repeats)]))


def time_function[T](function: Callable[[T], Any], argument: T, repeats: int = 30) -> float:
    """Return the median seconds of `repeats` calls of the compiled `function`."""
    return build_timer(function, argument, repeats)()


def run_interleaved(*timers: Timer) -> list[float]:
    """Return each timer's median over round-robin runs, so that transient load biases none."""
    seconds = [[timer() for timer in timers] for _ in range(_ROUND_COUNT)]
    return [float(median) for median in np.median(seconds, axis=0)]


def build_gradient_call(
    model_name: str, trials: hb.Trials
) -> tuple[Callable[[FloatArray], Any], FloatArray]:
    """Return the value-and-gradient function and its argument, by subject and condition."""
    agent = hb.Model.load(model_name).agent
    cells, game_cell = factorize_rows(trials.games.drop(columns="game"))
    parameters = np.array([_fill_parameter(name, len(cells)) for name in agent.parameters])
    return Likelihood.from_trials(agent, trials, game_cell).value_and_gradient, parameters


def time_gradient(model_name: str, trials: hb.Trials) -> float:
    """Return the seconds of hierbandit's value and gradient."""
    return time_function(*build_gradient_call(model_name, trials))


def time_plain_scan(model_name: str, trials: hb.Trials, *, fused: bool = False) -> float:
    """Return the seconds of the value and gradient of a plain scan over trials.

    They are two calls, as a value Op and a gradient Op would make, or one if `fused` is true.
    """
    agent = hb.Model.load(model_name).agent.bind_to_trials(trials)
    batch = GameBatch.from_trials(trials)
    inputs = batch.build_inputs()
    feedback = batch.build_feedback()

    def compute_log_likelihood(values: dict[str, Any]) -> jax.Array:
        replayed = replay_games(agent, "choices", values, inputs, feedback)
        return jnp.sum(replayed["log_probability"] * feedback.chosen)

    values = {name: _fill_parameter(name, len(trials.games)) for name in agent.parameters}
    if fused:
        return time_function(jax.value_and_grad(compute_log_likelihood), values)
    value_seconds = time_function(compute_log_likelihood, values, repeats=7)
    return value_seconds + time_function(jax.grad(compute_log_likelihood), values, repeats=7)


def _fill_parameter(name: str, size: int) -> FloatArray:
    return np.full(size, PARAMETER_VALUES.get(name, _DEFAULT_PARAMETER_VALUE))

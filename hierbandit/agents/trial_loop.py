"""The loop over trials, whose step the likelihood, replay and the simulators share."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from hierbandit._utils.numerics import CHECKPOINT_POLICY, Values
from hierbandit.agents.state import Feedback
from hierbandit.agents.trial_inputs import GameInputs, TrialInputs


class BatchedAgent[State](Hashable, Protocol):
    """The trial step of a model or a baseline agent. Every method is vectorized over games."""

    def initialize_state(self, values: Values, inputs: GameInputs) -> tuple[Values, State]:
        """Return the prepared values and the initial state."""

    def compute_log_probabilities(self, values: Values, state: State, inputs: TrialInputs) -> Array:
        """Return the log probability of choosing each position, by position and game."""

    def update_state(
        self, values: Values, state: State, inputs: TrialInputs, feedback: Feedback
    ) -> State:
        """Return the state after `feedback`."""


class Decision[State](NamedTuple):
    """An agent's prepared values, state and choice probabilities, just before one choice."""

    values: Values
    state: State
    inputs: TrialInputs
    log_probability: Array


type Responder[State, Output] = Callable[[Decision[State], Any], tuple[Feedback, Output]]
"""Maps a decision and that trial's record to the feedback and any output."""


def scan_trials[State, Output](
    agent: BatchedAgent[State],
    values: Values,
    inputs: GameInputs,
    respond: Responder[State, Output],
    records: Any,
) -> Output:
    """Run `agent` through a batch of games, and return the outputs stacked over trials.

    `values` has each parameter's value by game. The arrays of the pytree `records` have a first
    axis of trials.
    """
    prepared, initial_state = agent.initialize_state(values, inputs)
    step = partial(_run_trial, agent, prepared, respond)
    return jax.lax.scan(step, initial_state, (inputs.trials, records))[1]


def sum_trials[State](
    agent: BatchedAgent[State],
    values: Values,
    inputs: GameInputs,
    respond: Responder[State, Array],
    records: Any,
) -> Array:
    """Like `scan_trials`, but sum an output by game over trials, with a cheaper gradient."""
    prepared, initial_state = agent.initialize_state(values, inputs)

    # Recomputing a step in the reverse pass is faster than storing its intermediate results.
    @partial(jax.checkpoint, prevent_cse=False, policy=CHECKPOINT_POLICY)
    def add_trial(
        carry: tuple[State, Array], trial: tuple[TrialInputs, Any]
    ) -> tuple[tuple[State, Array], None]:
        state, output = _run_trial(agent, prepared, respond, carry[0], trial)
        return (state, carry[1] + output), None

    initial_carry = (initial_state, jnp.zeros(inputs.slot_arm.shape[-1]))
    (_, total), _ = jax.lax.scan(add_trial, initial_carry, (inputs.trials, records))
    return jnp.asarray(total)


def _run_trial[State, Output](
    agent: BatchedAgent[State],
    values: Values,
    respond: Responder[State, Output],
    state: State,
    trial: tuple[TrialInputs, Any],
) -> tuple[State, Output]:
    inputs, record = trial
    log_probability = agent.compute_log_probabilities(values, state, inputs)
    feedback, output = respond(Decision(values, state, inputs, log_probability), record)
    return agent.update_state(values, state, inputs, feedback), output

"""Baseline agents without beliefs or parameters."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.numerics import Values
from hierbandit.agents.slots import gather_offered, record_choice
from hierbandit.agents.state import Feedback
from hierbandit.agents.trial_inputs import GameInputs, TrialInputs
from hierbandit.simulation.simulator import SimulationInputs, Simulator
from hierbandit.simulation.study_design import StudyDesign
from hierbandit.tasks.task import Task

# The result of a context's previous choice. Every other slot holds 0.
_WIN = 1
_LOSS = 2
_WITHHELD = 3


@dataclass(frozen=True)
class RandomAgent(Simulator):
    """Chooses an offered arm uniformly at random on every trial."""

    def build_inputs(
        self, task: Task, n_subjects: int, given: Mapping[str, FloatArray], rng: np.random.Generator
    ) -> SimulationInputs:
        """Return this agent. Raise a ValueError if ``given`` has any parameter."""
        return self._build_empty_inputs(given)

    def build_design_inputs(
        self, design: StudyDesign, given: Mapping[str, FloatArray], rng: np.random.Generator
    ) -> SimulationInputs:
        """Return this agent. Raise a ValueError if ``given`` has any parameter."""
        return self._build_empty_inputs(given)

    def initialize_state(self, values: Values, inputs: GameInputs) -> tuple[Values, Array]:
        """Return the initial state, by slot and game: no arm has been chosen."""
        return values, jnp.zeros(inputs.slot_arm.shape, dtype=int)

    def compute_log_probabilities(self, values: Values, state: Array, inputs: TrialInputs) -> Array:
        """Return log probabilities that are uniform over the candidate positions."""
        results = gather_offered(state, inputs)
        is_offered = jnp.ones(results.shape, dtype=bool)
        if inputs.offers is not None:
            is_offered &= inputs.offers.is_offered
        weights = self._select_candidates(results, is_offered).astype(float)
        return jnp.log(weights / weights.sum(0))

    def update_state(
        self, values: Values, state: Array, inputs: TrialInputs, feedback: Feedback
    ) -> Array:
        """Return ``state`` unchanged."""
        return state

    def _select_candidates(self, results: Array, is_offered: Array) -> Array:
        return is_offered

    def _build_empty_inputs(self, given: Mapping[str, FloatArray]) -> SimulationInputs:
        if given:
            raise ValueError(f"{self} has no parameters, but got {', '.join(given)}.")
        return SimulationInputs(self, {}, {})


class WinStayLoseShift(RandomAgent):
    """Repeats a choice that won and did not also lose; otherwise takes another arm at random.

    The choice is the previous one in the same context. If its arm is not offered, or its outcome
    was withheld, every offered arm is equally probable.
    """

    def update_state(
        self, values: Values, state: Array, inputs: TrialInputs, feedback: Feedback
    ) -> Array:
        """Record the result of the choice in its slot, and clear the context's other slots."""
        chosen, seen, channels = feedback
        results = jnp.where(channels[0] > channels[1:].sum(0), _WIN, _LOSS)
        return record_choice(state, chosen * jnp.where(seen, results, _WITHHELD), inputs)

    def _select_candidates(self, results: Array, is_offered: Array) -> Array:
        has_won = is_offered & (results == _WIN)
        is_alternative = is_offered & (results != _LOSS)
        is_candidate = jnp.where(has_won.any(0), has_won, is_alternative)
        return jnp.where(is_candidate.any(0), is_candidate, is_offered)

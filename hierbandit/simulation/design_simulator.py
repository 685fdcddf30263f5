"""Simulate a study's own design: agents make a free choice on every trial where a subject did."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit._utils.frames import assign_columns, find_first
from hierbandit._utils.numerics import Values
from hierbandit.agents.agent import Agent
from hierbandit.agents.state import Feedback
from hierbandit.agents.trial_inputs import GameBatch, GameInputs
from hierbandit.agents.trial_loop import BatchedAgent, Decision, scan_trials
from hierbandit.data import Trials
from hierbandit.data.choice_sets import split_by_label
from hierbandit.data.codes import CHANNELS, ObservedOutcomes, format_seen_column
from hierbandit.data.parsing.choices import MAX_ARMS
from hierbandit.simulation.sampling import sample_choice
from hierbandit.simulation.study_design import StudyDesign
from hierbandit.tasks.schedules import format_rate_column
from hierbandit.tasks.schedules.task_schedule import TaskSchedule


class _TrialProtocol(NamedTuple):
    """What all simulations share with the study. The axes are trial, (position,) and game.

    Attributes
    ----------
    recorded_choice
        The subject's one-hot choice, which agents repeat on forced trials.
    is_free
        Whether the subject made a free choice.
    shows_chosen
        Whether the outcome of the chosen arm was observed.
    shows_unchosen
        The positions whose outcomes are observed if they are not chosen.
    """

    recorded_choice: BoolArray
    is_free: BoolArray
    shows_chosen: BoolArray
    shows_unchosen: BoolArray

    @classmethod
    def from_batch(cls, batch: GameBatch) -> "_TrialProtocol":
        chosen, seen, _ = batch.build_feedback()
        is_offered = batch.pad_rows(batch.trials.choice_sets.is_offered)
        is_free = batch.pad_rows(batch.trials.codes.free)
        # Where every unchosen arm was shown, so is the subject's arm if the agent chooses another.
        # Where only some were, the same arms are shown whatever the agent chooses.
        shows_any = (seen & ~chosen).any(1, keepdims=True)
        shows_all = (seen | chosen | ~is_offered).all(1, keepdims=True)
        shows_unchosen = shows_any & np.where(shows_all, is_offered, seen)
        return cls(chosen, is_free, (seen & chosen).any(1), shows_unchosen)


class DesignSimulator:
    """Simulates ``design``, with its offers and its missed, forced and withheld trials.

    ``agent`` is a bound `Agent` or a baseline agent. If ``records_probability``, the frames have
    a column ``choice_probability``.
    """

    def __init__(
        self, agent: BatchedAgent[Any], design: StudyDesign, *, records_probability: bool
    ) -> None:
        trials = design.trials
        self._agent = agent
        self._trials = trials
        self._schedule = design.schedule
        self._records_probability = records_probability
        self._batch = GameBatch.from_trials(trials)
        self._protocol = _TrialProtocol.from_batch(self._batch)
        self._inputs = self._batch.build_inputs(
            agent.covariate_names if isinstance(agent, Agent) else ()
        )
        self._channels = CHANNELS if trials.has_losses else CHANNELS[:1]
        has_label_columns = len(trials.arms) <= MAX_ARMS
        self._has_seen_columns = has_label_columns and self._protocol.shows_unchosen.any()
        self._has_position_columns = not has_label_columns and self._protocol.shows_unchosen.any()
        self._has_rate_columns = has_label_columns and isinstance(design.schedule, TaskSchedule)

    def list_label_columns(self) -> list[str]:
        """List the columns that `simulate_trials` writes for each arm."""
        names = []
        for channel, name in enumerate(self._channels):
            if self._has_seen_columns:
                names += [format_seen_column(name, arm) for arm in self._trials.arms]
            if self._has_rate_columns:
                names += [format_rate_column(channel, arm) for arm in self._trials.arms]
        return names

    def simulate_trials(
        self, values: Values, parameter_names: Iterable[str], rng: np.random.Generator
    ) -> Trials:
        """Return one study, labelled as simulated, for the agent's ``values`` by game.

        Each of ``parameter_names`` gets a column ``true_<name>``.
        """
        trials = self._trials
        codes = trials.codes
        offered = trials.choice_sets.arm
        draw = self._schedule.draw(rng)
        chosen, seen, probability = self._simulate_choices(values, draw.outcomes, rng)
        position = chosen.argmax(1)
        arm = np.where(codes.arm < 0, -1, offered[np.arange(len(trials)), position])

        labels = pd.Series(trials.arms, dtype=trials.frame["choice"].dtype)
        columns: dict[str, Any] = {
            "choice": labels.reindex(arm).reset_index(drop=True),
            "simulated": True,
            **self._build_outcome_columns(draw.outcomes, position, seen),
        }
        if self._records_probability:
            columns["choice_probability"] = np.where(codes.free, probability, np.nan)
        if self._has_rate_columns and draw.task_rates is not None:
            for channel in range(len(self._channels)):
                for label, rates in self._split_by_label(draw.task_rates[:, channel]).items():
                    columns[format_rate_column(channel, label)] = rates
        for name in parameter_names:
            columns[f"true_{name}"] = np.broadcast_to(values[name], len(trials.games))[codes.game]
        frame = assign_columns(trials.frame, columns)

        rows, positions = np.nonzero(seen)
        simulated_codes = replace(
            codes,
            arm=arm,
            reward=columns["reward"],
            seen=ObservedOutcomes(
                rows, offered[rows, positions], draw.outcomes[rows, :, positions]
            ),
            payoffs=draw.outcomes,
            expected_outcomes=draw.means,
        )
        return replace(trials, frame=frame, codes=simulated_codes)

    def _simulate_choices(
        self, values: Values, outcomes: FloatArray, rng: np.random.Generator
    ) -> tuple[BoolArray, BoolArray, FloatArray]:
        """Return the chosen and the observed positions, and the choice's probability, by row."""
        trials = self._trials
        uniform_noise = rng.random(self._protocol.is_free.shape)
        records = (self._protocol, self._batch.pad_rows(np.nan_to_num(outcomes)), uniform_noise)
        arrays = _scan_trials(self._agent, values, self._inputs, records)
        chosen, seen, probability = map(self._batch.extract_rows, arrays)
        is_invalid = trials.codes.free & ~(np.isfinite(probability) & (probability > 0))
        if is_invalid.any():
            row = find_first(is_invalid)
            raise ValueError(
                f"In a simulation, {self._agent} has NaN choice probabilities for trial "
                f"{trials.frame['trial'].iloc[row]} in {trials.describe_row(row)}. Correct the "
                "rule, or exclude such parameter values with priors= or links=."
            )
        return chosen, seen, probability

    def _build_outcome_columns(
        self, outcomes: FloatArray, chosen_position: IntArray, seen: BoolArray
    ) -> dict[str, FloatArray]:
        """Return the columns of the observed outcomes. Losses keep the sign of the study's."""
        rows = np.arange(len(outcomes))
        columns = {}
        for channel, name in enumerate(self._channels):
            observed = np.where(seen, outcomes[:, channel], np.nan)
            if name == "loss" and self._trials.frame[name].min() < 0:
                observed = -observed
            columns[name] = observed[rows, chosen_position]
            if self._has_position_columns:
                for position, outcome in enumerate(observed.T, start=1):
                    columns[f"{name}_at_{position}"] = outcome
            if self._has_seen_columns:
                observed[rows, chosen_position] = np.nan
                for label, unchosen in self._split_by_label(observed).items():
                    columns[format_seen_column(name, label)] = unchosen
        return columns

    def _split_by_label(self, by_position: FloatArray) -> dict[Any, FloatArray]:
        return split_by_label(by_position, self._trials.choice_sets.arm, self._trials.arms)


@partial(jax.jit, static_argnums=0)
def _scan_trials[State](
    agent: BatchedAgent[State],
    values: Values,
    inputs: GameInputs,
    records: tuple[_TrialProtocol, FloatArray, FloatArray],
) -> tuple[Array, ...]:
    """Return the chosen and the observed positions, and the choice's probability.

    ``records`` holds the protocol, every position's outcomes, and the uniform noise of the choices.
    """

    def simulate_trial(
        decision: Decision[State], record: tuple[Any, ...]
    ) -> tuple[Feedback, tuple[Array, ...]]:
        trial, outcomes, noise = record
        probabilities = jnp.exp(decision.log_probability)
        free_choice = sample_choice(probabilities, noise)
        chosen = jnp.where(trial.is_free, free_choice, trial.recorded_choice)
        seen = jnp.where(chosen, trial.shows_chosen, trial.shows_unchosen)
        # The product is NaN if any position's probability is.
        probability = (chosen.astype(float) * probabilities).sum(0)
        return Feedback(chosen, seen, outcomes), (chosen, seen, probability)

    return scan_trials(agent, values, inputs, simulate_trial, records)

"""The general likelihood backend: one scan over trials, batched over games.

It is used if arms interact, or if few of their histories are shared.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierbandit._utils.arrays import IntArray
from hierbandit._utils.numerics import VECTOR_WIDTH, sum_first_axis, take
from hierbandit.agents.agent import Agent
from hierbandit.agents.policies import Policy
from hierbandit.agents.state import AgentState, Feedback
from hierbandit.agents.trial_inputs import GameInputs
from hierbandit.agents.trial_loop import Decision, scan_trials, sum_trials
from hierbandit.data import Trials
from hierbandit.likelihood.buckets import bucket_games_by_length


class LengthBucket(NamedTuple):
    """Games of similar length, padded to the longest. Games are on the last axis."""

    cell: Array | np.ndarray
    inputs: GameInputs
    feedback: Feedback
    is_scored_choice: Array | np.ndarray
    """True for the chosen arm of each scored trial, with shape (trial, position, game)."""


class BatchedScan(NamedTuple):
    """The games of a study, in buckets by length."""

    buckets: list[LengthBucket]
    trial_position: Array | np.ndarray
    """Each scored trial's index in the buckets' flattened, concatenated (trial, game) arrays."""

    @classmethod
    def from_trials(cls, agent: Agent, trials: Trials, game_cell: IntArray) -> "BatchedScan":
        """Bucket the games of `trials`, where `game_cell` is the cell of each game."""
        codes = trials.codes
        buckets = []
        offset = 0
        position = np.zeros(len(trials), dtype=np.int32)
        for batch in bucket_games_by_length(trials):
            feedback = batch.build_feedback()
            inputs = batch.build_inputs(agent.covariate_names)
            is_scored_choice = feedback.chosen & batch.pad_rows(codes.scored)[:, None]
            bucket = LengthBucket(game_cell[batch.games], inputs, feedback, is_scored_choice)
            bucket = _pad_games(_sort_positions(agent.policy, bucket))
            buckets.append(bucket)
            position[batch.rows] = offset + batch.time * len(bucket.cell) + batch.column
            offset += inputs.trial_count * len(bucket.cell)
        return cls(buckets, position[codes.scored])

    def compute_value_and_gradient(
        self, agent: Agent, parameters: Array, is_active: Array | None
    ) -> tuple[Array, Array]:
        """Return each cell's log-likelihood and gradient. This backend ignores `is_active`."""
        value, pullback = jax.vjp(partial(self.compute_value, agent), parameters)
        (gradient,) = pullback(jnp.ones_like(value))
        return value, gradient

    def compute_value(self, agent: Agent, parameters: Array) -> Array:
        """Return each cell's log-likelihood."""
        by_cell = jnp.zeros(parameters.shape[1])
        for bucket in self.buckets:
            by_game = _run_bucket(sum_trials, agent, bucket, parameters)
            by_cell = by_cell.at[bucket.cell].add(by_game)
        return by_cell

    def compute_pointwise(self, agent: Agent, parameters: Array) -> Array:
        """Return the log probability of each scored choice."""
        by_trial = [
            _run_bucket(scan_trials, agent, bucket, parameters).ravel() for bucket in self.buckets
        ]
        return take(jnp.concatenate(by_trial), self.trial_position)


def _sort_positions(policy: Policy, bucket: LengthBucket) -> LengthBucket:
    """Put the positions in slot order, if every trial offers all slots and the order is unread."""
    inputs = bucket.inputs.trials
    if inputs.slot is None or inputs.offers is not None:
        return bucket
    reads_order = policy.side_bias or policy.overrides_log_probabilities
    if reads_order or inputs.slot.shape[1] != len(bucket.inputs.slot_arm):
        return bucket
    order = inputs.slot.argsort(axis=1)

    def sort_positions(array: np.ndarray) -> np.ndarray:
        index = order if array.ndim == order.ndim else order[:, None]
        return np.take_along_axis(array, index, axis=-2)

    arm_covariates, feedback, is_scored_choice = jax.tree.map(
        sort_positions, (inputs.arm_covariates, bucket.feedback, bucket.is_scored_choice)
    )
    inputs = inputs._replace(slot=None, arm_covariates=arm_covariates)
    game_inputs = bucket.inputs._replace(trials=inputs)
    return LengthBucket(bucket.cell, game_inputs, feedback, is_scored_choice)


def _pad_games(bucket: LengthBucket) -> LengthBucket:
    """Append unscored copies of the last game, so that loops over games have no scalar tail."""
    game_count = len(bucket.cell)
    if game_count < 2 * VECTOR_WIDTH:
        return bucket
    columns = np.arange(game_count + -game_count % VECTOR_WIDTH)
    padded: LengthBucket = jax.tree.map(
        lambda array: np.take(array, columns, axis=-1, mode="clip"), bucket
    )
    return padded._replace(is_scored_choice=padded.is_scored_choice & (columns < game_count))


def _run_bucket(
    loop: Callable[..., Array], agent: Agent, bucket: LengthBucket, parameters: Array
) -> Array:
    """Apply `scan_trials` or `sum_trials` to the log-likelihood, which is 0 if unscored."""
    values = agent.label_inputs(take(parameters.T, bucket.cell).T)
    records = (bucket.feedback, bucket.is_scored_choice)
    return loop(agent, values, bucket.inputs, _score_choice, records)


def _score_choice(
    decision: Decision[AgentState], record: tuple[Feedback, Array]
) -> tuple[Feedback, Array]:
    feedback, is_scored_choice = record
    return feedback, sum_first_axis(jnp.where(is_scored_choice, decision.log_probability, 0))

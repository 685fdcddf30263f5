"""The trial step: a policy's choice probabilities and a learner's update, for a batch of games."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierbandit._utils.numerics import Values, reduce_first_axis, sum_first_axis
from hierbandit.agents.learners import Learner
from hierbandit.agents.outcome_encoding import OutcomeEncoding
from hierbandit.agents.policies import ChoiceInputs, Policy, evaluate_policy
from hierbandit.agents.rules import COVARIATE_PLACEHOLDER
from hierbandit.agents.slots import gather_offered, record_choice, scatter_offered
from hierbandit.agents.state import AgentState, Feedback
from hierbandit.agents.trial_inputs import GameInputs, TrialInputs


@dataclass(frozen=True)
class TrialStep:
    """The pure functions that advance a batch of games by one trial.

    The last two axes of a state are (slot, game). The rules see only the offered arms, whose last
    two axes are (position, game), except that `Learner.idle` applies to every slot.

    Attributes
    ----------
    learner, policy
        The rules.
    encoding
        The map from recorded outcomes to the learner's inputs.
    marked_arm_index
        The index of ``learner.marked_arm`` among the arms, if the learner has one.
    """

    learner: Learner[Any]
    policy: Policy
    encoding: OutcomeEncoding = field(default_factory=OutcomeEncoding)
    marked_arm_index: int | None = None

    @property
    def covariate_names(self) -> tuple[str, ...]:
        """The covariates that either rule reads."""
        return tuple(dict.fromkeys([*self.learner.covariate_names, *self.policy.covariate_names]))

    def initialize_state(self, values: Values, inputs: GameInputs) -> tuple[Values, AgentState]:
        """Return the prepared values and the initial state. `values` has one value per game."""
        shape = inputs.slot_arm.shape
        values_by_arm = {name: value[None] for name, value in values.items()}
        if self.marked_arm_index is not None:
            values_by_arm["is_marked"] = inputs.slot_arm == self.marked_arm_index
        prepared = self.learner.prepare(values_by_arm, int(inputs.horizon))

        def broadcast_leaf(leaf: Array) -> Array:
            return jnp.broadcast_to(jnp.asarray(leaf, float), (*jnp.shape(leaf)[:-2], *shape))

        arm_states = jax.tree.map(broadcast_leaf, self.learner.start(prepared))
        is_previous_choice = None
        if self.policy.perseveration or self.policy.overrides_log_probabilities:
            is_previous_choice = jnp.zeros(shape, dtype=bool)
        return prepared, AgentState(arm_states, is_previous_choice)

    def select_offered(
        self, values: Values, state: AgentState, inputs: TrialInputs
    ) -> tuple[Values, Any]:
        """Return the learner's values, with this trial's covariates, and its states by position."""
        if self.marked_arm_index is not None:
            # Whatever `prepare` derived from ``is_marked`` differs between slots too.
            slot_shape = jax.tree.leaves(state.arms)[0].shape[-2:]
            values = jax.tree.map(
                lambda leaf: (
                    gather_offered(leaf, inputs) if jnp.shape(leaf)[-2:] == slot_shape else leaf
                ),
                dict(values),
            )
        covariates = _fill_covariates(inputs, self.learner.covariate_names)
        return {**values, **covariates}, gather_offered(state.arms, inputs)

    def compute_log_probabilities(
        self, values: Values, state: AgentState, inputs: TrialInputs
    ) -> Array:
        """Return the log probability of choosing each position; -inf if it holds no arm."""
        values, arm_states = self.select_offered(values, state, inputs)
        beliefs = self.learner.belief(values, arm_states)
        choice_inputs = ChoiceInputs(
            trials_left=inputs.trials_left,
            is_previous_choice=gather_offered(state.is_previous_choice, inputs),
            is_first_arm=np.eye(len(beliefs.mean), 1),
            offers=inputs.offers,
            covariates=_fill_covariates(inputs, self.policy.covariate_names),
        )
        return evaluate_policy(self.policy, values, beliefs, choice_inputs)

    def update_state(
        self, values: Values, state: AgentState, inputs: TrialInputs, feedback: Feedback
    ) -> AgentState:
        """Apply `update` to the observed arms, `infer` to other offered ones, and `idle` to all."""
        offered_values, offered = self.select_offered(values, state, inputs)
        updated = self.learner.update(
            offered_values, offered, self.encode_outcomes(feedback.channels)
        )
        is_changed = feedback.seen
        if self.learner.couples:
            inferred = self._infer_from_chosen_arm(offered_values, offered, feedback)
            updated = jax.tree.map(partial(jnp.where, feedback.seen), updated, inferred)
            is_changed |= reduce_first_axis(jnp.logical_or, feedback.chosen & feedback.seen)
        arm_states = scatter_offered(state.arms, updated, is_changed, inputs)
        # Unknown values stay NaN here, so that an `idle` that reads one fails the finiteness check.
        idle_values = {**values, **inputs.trial_covariates}
        arm_states = self.learner.idle(
            idle_values, arm_states, jnp.ones(jax.tree.leaves(arm_states)[0].shape[-2:])
        )
        is_previous_choice = state.is_previous_choice
        if is_previous_choice is not None:
            is_previous_choice = record_choice(is_previous_choice, feedback.chosen, inputs)
        return AgentState(arm_states, is_previous_choice)

    def encode_outcomes(self, channels: Array) -> Any:
        """Return the outcome argument of `Learner.update`: an array, or a (win, loss) tuple.

        The first axis of `channels` holds the rewards and then any losses.
        """
        encoded = self.encoding.encode_channels(channels)
        return encoded[0] if len(encoded) == 1 else tuple(encoded)

    def _infer_from_chosen_arm(self, values: Values, arm_states: Any, feedback: Feedback) -> Any:
        """Apply `Learner.infer` to every position. It is valid where the chosen arm was seen."""
        is_source_arm = feedback.chosen & feedback.seen
        has_source_arm = reduce_first_axis(jnp.logical_or, is_source_arm)

        def select_source_arm(leaf: Array) -> Array:
            by_position = jnp.moveaxis(jnp.where(is_source_arm, leaf, 0), -2, 0)
            return sum_first_axis(by_position)[..., None, :]

        chosen_state, chosen_outcome = jax.tree.map(
            select_source_arm, (arm_states, feedback.channels)
        )
        # In the other games, a valid state in place of zeros keeps the discarded result finite.
        chosen_state = jax.tree.map(partial(jnp.where, has_source_arm), chosen_state, arm_states)
        outcome = self.encode_outcomes(chosen_outcome)
        return self.learner.infer(values, arm_states, chosen_state, outcome)


def _fill_covariates(inputs: TrialInputs, names: tuple[str, ...]) -> dict[str, Array]:
    """Return the covariates `names`, with a placeholder where a trial or a position has none."""
    covariates = dict(inputs.arm_covariates)
    for name, values in inputs.trial_covariates.items():
        covariates[name] = jnp.where(jnp.isnan(values), COVARIATE_PLACEHOLDER, values)
    return {name: covariates[name] for name in names}

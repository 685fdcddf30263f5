"""Evaluate the prefix-tree likelihood: each distinct history, belief and offer of a cell once.

Learner states are pytrees whose structure the learner defines, and are annotated as `Any`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierbandit._utils.numerics import CHECKPOINT_POLICY, Values, sum_rows, take, take_sum
from hierbandit.agents.agent import Agent
from hierbandit.agents.policies import evaluate_policy
from hierbandit.likelihood.prefix_tree.histories import Histories
from hierbandit.likelihood.prefix_tree.layout import (
    COUNT_DTYPE,
    Block,
    Layout,
    Offers,
    Paths,
    TrialPositions,
    build_layout,
)

# A smaller sum of exponentials is too close to underflow for the fast normalizer.
_MIN_NORMALIZER = 1e-250
# An upper bound on the relative rounding error of a sum of scores.
_RELATIVE_ROUNDING_ERROR = 1e-14

type _Normalizer = Callable[[Offers, Array], Array]
"""Returns the log-sum-exp of each offer's scores."""
type _BlockLoader = Callable[[], Block]
"""Returns a block. Fallback branches reload it, because `lax.cond` copies all its operands."""


class PrefixTreeLikelihood(NamedTuple):
    """The likelihood backend for learners that update each arm independently."""

    layout: Layout
    positions: TrialPositions

    @classmethod
    def from_histories(
        cls, agent: Agent, histories: Histories, max_game_length: int
    ) -> "PrefixTreeLikelihood":
        """Arrange the `histories` of games that have at most `max_game_length` trials."""
        return cls(*build_layout(agent.learner, histories, max_game_length))

    def compute_value_and_gradient(
        self, agent: Agent, parameters: Array, is_active: Array | None
    ) -> tuple[Array, Array]:
        """Return each cell's log-likelihood and gradient, from one forward and one reverse pass.

        A block in which no cell `is_active` is skipped, and its results are 0.
        """
        value, gradient = _map_blocks(
            _compute_block_value_and_gradient, agent, self.layout, parameters, is_active
        )
        return _gather_cells(self.layout, value), _gather_cells(self.layout, gradient).T

    def compute_value(self, agent: Agent, parameters: Array) -> Array:
        """Return each cell's log-likelihood."""
        (value,) = _map_blocks(_compute_block_value, agent, self.layout, parameters)
        return _gather_cells(self.layout, value)

    def compute_pointwise(self, agent: Agent, parameters: Array) -> Array:
        """Return the log probability of each scored choice."""
        scores, log_normalizers = _map_blocks(
            _compute_scores_and_normalizers, agent, self.layout, parameters
        )
        chosen_scores = take(scores.ravel(), self.positions.choice)
        return chosen_scores - take(log_normalizers.ravel(), self.positions.offer)


def _map_blocks(
    function: Callable[[Agent, _BlockLoader, Array], tuple[Array, ...]],
    agent: Agent,
    layout: Layout,
    parameters: Array,
    is_active: Array | None = None,
) -> tuple[Array, ...]:
    """Stack the results of ``function(agent, load_block, block_parameters)`` over blocks."""
    fast_learner = agent.learner.get_fast_variant(max(layout.blocks.paths, default=0))
    agents = [agent] if fast_learner is None else [replace(agent, learner=fast_learner), agent]

    def evaluate_block(block_index: Array) -> tuple[Array, ...]:
        load_block = partial(_load_block, layout, block_index)
        block_parameters = take(parameters.T, load_block().cells).T
        return _compute_with_fallback(
            lambda variant: function(variant, load_block, block_parameters), agents
        )

    def evaluate_block_if_active(block: tuple[Array, Array]) -> tuple[Array, ...]:
        block_index, is_block_active = block
        evaluate = jax.jit(evaluate_block)  # `eval_shape` and `cond` then share one trace.
        zeros = jax.tree.map(jnp.zeros_like, evaluate.eval_shape(block_index))
        return tuple(jax.lax.cond(is_block_active, evaluate, lambda _: zeros, block_index))

    cells = layout.blocks.cells
    block_indices = jnp.arange(len(cells))
    if is_active is None:
        return tuple(jax.lax.map(evaluate_block, block_indices))
    is_slot_active = jnp.zeros(cells.size, dtype=bool).at[layout.cell_position].set(is_active)
    is_block_active = is_slot_active.reshape(cells.shape).any(1)
    return tuple(jax.lax.map(evaluate_block_if_active, (block_indices, is_block_active)))


def _load_block(layout: Layout, block_index: Array) -> Block:
    def slice_array(stacked: Array) -> Array:
        array: Array = jax.lax.dynamic_index_in_dim(
            stacked, block_index, keepdims=False, allow_negative_indices=False
        )
        return array.astype(float) if array.dtype == COUNT_DTYPE else array

    block: Block = jax.tree.map(slice_array, layout.blocks)
    return block


def _compute_with_fallback[Variant](
    compute: Callable[[Variant], tuple[Array, ...]], variants: Sequence[Variant]
) -> tuple[Array, ...]:
    """Return ``compute(variant)`` of the first variant whose array 0 is finite, else the last."""
    result = compute(variants[0])
    if len(variants) == 1:
        return result
    # Without the barrier, XLA fuses the result's sums into the check and computes them twice.
    result = jax.lax.optimization_barrier(result)
    is_finite = jnp.isfinite(sum_rows(result[0]).sum())
    compute_fallback = partial(_compute_with_fallback, compute, variants[1:])
    return tuple(jax.lax.cond(is_finite, lambda: result, compute_fallback))


def _gather_cells(layout: Layout, by_slot: Array) -> Array:
    """Reorder an array with shape (block, slot, ...) to (cell, ...)."""
    return take(by_slot.reshape(-1, *by_slot.shape[2:]), layout.cell_position)


def _compute_block_value_and_gradient(
    agent: Agent, load_block: _BlockLoader, parameters: Array
) -> tuple[Array, Array]:
    block = load_block()
    scores, pull_back_scores = jax.vjp(partial(_compute_scores, agent, block), parameters)

    def normalize_scores(normalizer: _Normalizer) -> tuple[Array, Array]:
        """Return the summed log normalizers by lane, and each score's expected choice count."""
        offers = load_block().offers
        log_normalizers, pullback = jax.vjp(partial(normalizer, offers), scores)
        return (log_normalizers * offers.trial_count).sum(0), pullback(offers.trial_count)[0]

    lane_normalizers, expected_count = _compute_with_fallback(
        normalize_scores, _get_normalizers(block)
    )
    (gradient,) = pull_back_scores(block.scores.choice_count - expected_count)
    return _sum_by_slot(block, scores, lane_normalizers), gradient.T


def _compute_block_value(agent: Agent, load_block: _BlockLoader, parameters: Array) -> tuple[Array]:
    block = load_block()
    scores, log_normalizers = _compute_scores_and_normalizers(agent, load_block, parameters)
    return (_sum_by_slot(block, scores, (log_normalizers * block.offers.trial_count).sum(0)),)


def _sum_by_slot(block: Block, scores: Array, lane_normalizers: Array) -> Array:
    """Return each slot's log-likelihood: its chosen scores minus its log normalizers."""
    total = jnp.zeros(len(block.cells)).at[block.offers.cell].add(-lane_normalizers)
    # At an extreme gain, the two sums cancel catastrophically. Bias their rounding error
    # downwards, because a chain that reached a spurious mode would stay there.
    choice_count = block.scores.choice_count
    chosen = choice_count * (scores - _RELATIVE_ROUNDING_ERROR * jnp.abs(scores))
    chosen = jnp.where(choice_count > 0, chosen, 0)  # An unchosen arm may score -inf.
    return total.at[block.scores.cell].add(chosen.sum(0))


def _compute_scores_and_normalizers(
    agent: Agent, load_block: _BlockLoader, parameters: Array
) -> tuple[Array, Array]:
    block = load_block()
    scores = _compute_scores(agent, block, parameters)
    (log_normalizers,) = _compute_with_fallback(
        lambda normalizer: (normalizer(load_block().offers, scores),), _get_normalizers(block)
    )
    return scores, log_normalizers


def _compute_scores(agent: Agent, block: Block, parameters: Array) -> Array:
    """Return the policy's scores, where `parameters` has a column for each slot of `block`."""
    learner = agent.learner
    policy = agent.policy
    idle: Callable[..., Any] = learner.idle
    if not learner.is_user_defined and "max_trial_count" in signature(idle).parameters:
        idle = partial(idle, max_trial_count=block.max_wait)

    def prepare_lane_values(lane_slot: Array | np.ndarray, horizon: int) -> Values:
        values = learner.prepare(agent.label_inputs(parameters), horizon)
        return {
            name: jax.tree.map(lambda leaf: take(leaf.T, lane_slot).T, value)
            for name, value in values.items()
        }

    slot_values = prepare_lane_values(jnp.arange(len(block.cells)), 1)
    root_states = learner.summarize_state(learner.start(slot_values))
    # Other policies may read a belief's variance, which needs one more moment.
    extra_horizon = 0 if policy.uses_score_only else 1
    path_states = [
        _scan_paths(agent, idle, prepare_lane_values(paths.cell, horizon + extra_horizon), paths)
        for horizon, paths in block.paths.items()
    ]

    def gather_nodes(root: Array, *steps: Array) -> Array:
        # A state's leaf may have vector axes, between the step axis and the lane axis.
        rows = [jnp.moveaxis(step, -1, 1).reshape(-1, *root.shape[:-1]) for step in steps]
        nodes = jnp.concatenate([jnp.moveaxis(root, -1, 0), *rows])
        nodes = jax.lax.optimization_barrier(nodes)  # Fused into the gather, it would branch.
        return jnp.moveaxis(take(nodes, block.beliefs.node), (0, 1), (-2, -1))

    values = prepare_lane_values(block.beliefs.cell, 1)
    node_states = jax.tree.map(gather_nodes, root_states, *path_states)
    beliefs = learner.belief(values, idle(values, node_states, block.beliefs.wait))
    if block.joint_inputs is not None:
        belief_position, choice_inputs = block.joint_inputs
        offer_beliefs = jax.tree.map(
            lambda leaf: take(jax.lax.optimization_barrier(leaf).ravel(), belief_position), beliefs
        )
        offer_values = prepare_lane_values(block.offers.cell, 1)
        log_probabilities = evaluate_policy(policy, offer_values, offer_beliefs, choice_inputs)
        return log_probabilities.reshape(block.scores.choice_count.shape)
    # The softmax is shift-invariant. Subtracting the root's score makes overflow rare.
    root_scores = policy.score(slot_values, learner.belief(slot_values, root_states))
    shift = jax.lax.stop_gradient(root_scores)
    return policy.score(values, beliefs) - take(shift, block.scores.cell)


def _scan_paths(agent: Agent, idle: Callable[..., Any], values: Values, paths: Paths) -> Any:
    """Run the learner along each lane, and return its summarized state after each outcome."""
    learner = agent.learner

    # Recomputing a step in the reverse pass is faster than storing its intermediate results.
    @partial(jax.checkpoint, prevent_cse=False, policy=CHECKPOINT_POLICY)
    def run_step(state: Any, event: tuple[Array, Array, Any]) -> tuple[Any, Any]:
        is_start, wait, channels = event
        state = learner.reset_state(values, state, is_start)
        state = learner.update(values, idle(values, state, wait), agent.encode_outcomes(channels))
        return state, learner.summarize_state(state)

    events = (paths.is_start, paths.wait, paths.channels)
    _, summaries = jax.lax.scan(run_step, learner.start(values), events)
    return summaries


def _compute_fast_normalizers(offers: Offers, scores: Array) -> Array:
    """Exponentiate once per belief, not once per use. Returns NaN near underflow."""
    assert offers.score_position is not None
    weights = jax.lax.optimization_barrier(jnp.exp(scores).ravel())
    total = jax.lax.optimization_barrier(take_sum(weights, offers.score_position))
    return jnp.log(total) + jnp.where(total > _MIN_NORMALIZER, 0, jnp.nan)


def _compute_stable_normalizers(offers: Offers, scores: Array) -> Array:
    assert offers.score_position is not None
    return jax.nn.logsumexp(take(scores.ravel(), offers.score_position), axis=0)


def _get_normalizers(block: Block) -> tuple[_Normalizer, ...]:
    """Return the normalizers in fallback order. Joint scores are already log probabilities."""
    if block.joint_inputs is None:
        return _compute_fast_normalizers, _compute_stable_normalizers
    return (lambda offers, _: jnp.zeros(offers.trial_count.shape),)

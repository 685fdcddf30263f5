"""The invariants that let the prefix-tree backend skip trials and merge histories."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hierbandit.agents import learners

VALUES = {
    "prior_mean": 0.3,
    "prior_weight": 4.0,
    "gamma": 0.8,
    "epsilon": 0.25,
    "tonic_volatility": -1.5,
}
LEARNERS = [
    learners.DBM(),
    learners.FBM(),
    learners.RL(),
    learners.HGF(),
    learners.WinLoss(learners.DBM()),
    learners.WinLoss(learners.HGF()),
]
pytestmark = pytest.mark.parametrize("learner", LEARNERS, ids=str)


def prepare_values(learner):
    values = {
        parameter.name: jnp.array([VALUES[parameter.name]]) for parameter in learner.parameters
    }
    return learner.prepare(values, 8)


def apply_rewards(learner, values, rewards):
    state = learner.start(values)
    for reward in rewards:
        outcome = jax.tree.map(
            lambda value: jnp.array([float(value)]), learner.extremes[1 - reward]
        )
        state = learner.update(values, state, outcome)
    return state


def apply_idle(learner, values, state, n_trials):
    return learner.idle(values, state, jnp.array([float(n_trials)]))


def flatten_tree(state):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(state)])


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(
    rewards=st.lists(st.booleans(), max_size=6),
    first_count=st.integers(0, 30),
    second_count=st.integers(0, 30),
)
def test_idle_two_calls_equal_one_call_with_the_summed_count(
    learner, rewards, first_count, second_count
):
    values = prepare_values(learner)
    state = apply_rewards(learner, values, rewards)
    sequential = apply_idle(
        learner, values, apply_idle(learner, values, state, first_count), second_count
    )
    assert_allclose(
        flatten_tree(sequential),
        flatten_tree(apply_idle(learner, values, state, first_count + second_count)),
        rtol=1e-12,
    )
    assert_allclose(
        flatten_tree(apply_idle(learner, values, state, 0)), flatten_tree(state), rtol=1e-12
    )


def test_drifts_is_true_exactly_if_idle_changes_a_state(learner):
    values = prepare_values(learner)
    state = apply_rewards(learner, values, [1, 0, 1])
    assert learner.drifts != np.array_equal(
        flatten_tree(apply_idle(learner, values, state, 3)), flatten_tree(state)
    )


def test_starts_at_rest_is_true_exactly_if_idle_keeps_the_initial_state(learner):
    values = prepare_values(learner)
    initial_state = learner.start(values)
    # The flag matters only to a learner that drifts.
    is_declared_at_rest = learner.starts_at_rest or not learner.drifts
    assert is_declared_at_rest == np.array_equal(
        flatten_tree(apply_idle(learner, values, initial_state, 3)), flatten_tree(initial_state)
    )


def test_summarize_state_after_idle_gives_the_same_belief(learner):
    values = prepare_values(learner)
    state = apply_rewards(learner, values, [1, 1, 0])
    full_belief, summary_belief = (
        learner.belief(values, apply_idle(learner, values, variant, 2))
        for variant in (state, learner.summarize_state(state))
    )
    assert_allclose(flatten_tree(summary_belief), flatten_tree(full_belief), rtol=1e-14)
    if full_belief.log_mean is not None:
        assert_allclose(np.exp(full_belief.log_mean), full_belief.mean, rtol=1e-14)


def test_get_horizons_any_maximum_ascends_to_it(learner):
    for max_horizon in range(1, 100):
        horizons = learner.get_horizons(max_horizon)
        assert list(horizons) == sorted(set(horizons))
        assert horizons[-1] == max_horizon

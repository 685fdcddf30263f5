import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hierbandit as hb

REFERENCE_CASES = json.loads(
    (Path(__file__).parents[2] / "reference" / "optimal_policy.json").read_text()
)


def compute_reference_rewards(n_arms, n_trials, assumed, true):
    """Return the total reward of the policy for `assumed` under both priors, by plain recursion."""

    @cache
    def compute_state_value(arms, trials_left):
        if not trials_left:
            return np.zeros(2)
        action_values = []
        for arm, (wins, losses) in enumerate(arms):
            rate = np.array(
                [(alpha + wins) / (alpha + beta + wins + losses) for alpha, beta in (assumed, true)]
            )
            win_value, loss_value = (
                compute_state_value((*arms[:arm], counts, *arms[arm + 1 :]), trials_left - 1)
                for counts in ((wins + 1, losses), (wins, losses + 1))
            )
            action_values.append(rate * (1 + win_value) + (1 - rate) * loss_value)
        action_values = np.array(action_values)
        return action_values[action_values[:, 0] >= action_values[:, 0].max() * (1 - 1e-12)].mean(0)

    return compute_state_value(((0, 0),) * n_arms, n_trials)


@pytest.mark.parametrize("case", REFERENCE_CASES, ids=lambda case: str(list(case.values())[:4]))
def test_optimal_policy_reference_case_matches_expected_reward(case):
    *design, expected = case.values()
    assert_allclose(hb.optimal_policy(*design).expected_total_reward, expected, rtol=0, atol=1e-9)


BETA_SHAPES = st.tuples(*[st.sampled_from([0.1, 0.5, 1, 2, 7.5, 30])] * 2)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(n_arms=st.integers(2, 6), n_trials=st.integers(1, 5), assumed=BETA_SHAPES, true=BETA_SHAPES)
def test_optimal_policy_any_prior_matches_plain_recursion(n_arms, n_trials, assumed, true):
    policy = hb.optimal_policy(n_arms, n_trials, *assumed)
    actual = policy.expected_total_reward, policy.expected_total_reward_in(hb.BetaRates(*true))
    assert_allclose(actual, compute_reference_rewards(n_arms, n_trials, assumed, true), rtol=1e-12)


def assert_mean_total_reward(trials, expected):
    game_totals = trials.frame.groupby(["condition", "subject", "game"], observed=True)[
        "reward"
    ].sum()
    by_condition = game_totals.groupby("condition", observed=True)
    assert (np.abs(by_condition.mean() - expected) < 3.5 * by_condition.sem()).all()


def test_optimal_agent_true_prior_earns_reference_reward():
    expected = [case["expected_total_reward"] for case in REFERENCE_CASES[2:]]
    assert_mean_total_reward(hb.OptimalAgent().simulate(hb.Task.guo_yu(), 300, seed=1), expected)


@pytest.mark.parametrize("n_arms", [3, 6])
def test_optimal_agent_misspecified_prior_matches_plain_recursion(n_arms):
    task = hb.Task(n_arms, 5, 200, {"poor": hb.BetaRates(1, 2)})
    # Beta(1, 2) has the variance 1 / 18, which at a mean of 0.8 is that of a weight of 1.88.
    trials = hb.OptimalAgent().simulate(task, 200, seed=1, prior_mean=0.8)
    assert_allclose(trials.frame["true_prior_weight"], 1.88)
    assert_mean_total_reward(
        trials, compute_reference_rewards(n_arms, 5, (0.8 * 1.88, 0.2 * 1.88), (1, 2))[1]
    )
    policy = hb.optimal_policy(n_arms, 5, 0.8 * 1.88, 0.2 * 1.88)
    assert policy.simulate(task, 200, seed=1).fingerprint == trials.fingerprint


@pytest.mark.parametrize(
    ("agent", "task", "values", "message"),
    [
        (hb.OptimalAgent(), hb.Task.guo_yu(), {"prior_mean": 0.01}, "No Beta distribution"),
        (hb.OptimalAgent(), hb.Task.guo_yu(), {"b": 3}, "not 'b'"),
        (hb.OptimalAgent(), hb.Task(2, 5, 1, hb.FixedRates([0, 1])), {}, "no true prior"),
        (hb.optimal_policy(2, 3, 1, 1), hb.Task.guo_yu(), {}, "for 2 arms and 3 trials"),
        (hb.RandomAgent(), hb.Task.guo_yu(), {"b": 3}, "no parameters"),
    ],
)
def test_simulate_baseline_invalid_task_or_values_raises(agent, task, values, message):
    with pytest.raises(ValueError, match=message):
        agent.simulate(task, 1, **values)

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hierbandit as hb
from hierbandit import behaviour

TASK = hb.Task.guo_yu()


def compute_reference_statistics(table, wins):
    """Compute subject 0's statistics from the trials that precede each free choice."""
    rows = {(row.game, row.trial): row for row in table[table["subject"] == 0].itertuples()}
    rows = {key: row for key, row in rows.items() if not pd.isna(row.choice)}
    observations = {name: [] for name in ("earned", "stay", "win_stay", "lose_shift", "shift")}
    for (game, trial), row in rows.items():
        if row.forced:
            continue
        observations["earned"].append(row.reward)
        previous, *earlier = (rows.get((game, trial - lag)) for lag in range(1, wins + 2))
        if previous is None:
            continue
        stayed = row.choice == previous.choice
        observations["stay"].append(stayed)
        if previous.reward == 1:
            observations["win_stay"].append(stayed)
        if previous.reward == 0:
            observations["lose_shift"].append(not stayed)
            if all(
                past is not None and past.choice == previous.choice and past.reward == 1
                for past in earlier
            ):
                observations["shift"].append(not stayed)
    return {name: pd.Series(values, dtype=float).mean() for name, values in observations.items()}


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32), wins=st.integers(0, 3))
def test_statistics_shuffled_rows_match_reference_loop(seed, wins):
    table = oracles.generate_trial_table(seed, 2, [40, 1, 60, 30], 2, irregular=True)
    trials = hb.read_trials(table.sample(frac=1, random_state=0))
    expected = compute_reference_statistics(table, wins)
    actual = {
        **behaviour.earned(trials).iloc[0],
        **behaviour.stay_rates(trials).iloc[0],
        **behaviour.shift_after_wins(trials, wins).iloc[0],
    }
    assert_allclose([actual[name] for name in expected], list(expected.values()))


def test_statistics_baseline_agents_match_theoretical_values():
    random = hb.RandomAgent().simulate(TASK, 20, seed=1)
    wsls = hb.WinStayLoseShift().simulate(TASK, 20, seed=1)
    earned = behaviour.earned(random, TASK).groupby("condition").mean()
    assert_allclose(earned["random"], [2 / 3, 2 / 3, 1 / 3, 1 / 3])
    assert_allclose(earned["earned"], earned["random"], atol=0.015)
    assert_allclose(15 * earned["optimal"], [11.2136, 10.2171, 6.2473, 5.2073], atol=1e-4)
    assert_allclose(behaviour.stay_rates(random)["stay"].mean(), 0.25, atol=0.01)
    assert (behaviour.stay_rates(wsls)[["win_stay", "lose_shift"]] == 1).all(axis=None)
    assert set(wsls.frame["choice_probability"].round(6)) == {0.25, 0.333333, 1}
    assert behaviour.stay_rates(wsls).columns.name == "simulated data"


def test_learning_curve_win_stay_lose_shift_reaches_best_arm_by_trial_two():
    # From the second trial on, the agent always chooses the arm whose rate is 1.
    task = hb.Task(2, 3, 2000, hb.FixedRates([0, 1]))
    curve = behaviour.learning_curve(hb.WinStayLoseShift().simulate(task, 1, seed=1))
    assert curve["trial"].tolist() == [1, 2, 3]
    assert_allclose(curve[["earned", "stay"]], [[0.5, np.nan], [1, 0.5], [1, 1]], atol=0.04)


def test_earned_unequal_game_lengths_optimal_follows_each_length():
    table = pd.DataFrame({"game": [1, 2, 2], "choice": [1, 2, 1], "reward": [1, 0, 0]})
    earned = behaviour.earned(hb.read_trials(table, subject=None), hb.BetaRates(1, 1))
    assert_allclose(earned[["earned", "optimal", "random"]], [[1 / 3, (0.5 + 13 / 12) / 3, 0.5]])


def test_earned_with_losses_subtracts_them_from_wins():
    task = hb.Task(2, 50, 1, hb.FixedRates([1, 1]), hb.FixedRates([0, 1]))
    trials = hb.RandomAgent().simulate(task, 1, seed=1)
    earned = behaviour.earned(trials, task)
    assert_allclose(earned[["earned", "random"]], [[(trials.frame["choice"] == 1).mean(), 0.5]])
    with pytest.raises(ValueError, match="Task with losses="):
        behaviour.earned(trials, hb.BetaRates(1, 1))


def test_earned_rates_missing_condition_raises_with_its_name():
    with pytest.raises(ValueError, match=r"not for '\+M-V'"):
        behaviour.earned(hb.RandomAgent().simulate(TASK, 1), {"+M+V": hb.BetaRates(4, 2)})


@pytest.mark.parametrize(("low", "high"), [(1, 10), (-1, 0), (-5, -2)])
def test_stay_rates_outcomes_on_one_side_of_zero_counts_higher_as_win(low, high):
    binary = hb.WinStayLoseShift().simulate(TASK, 2, seed=1)
    amounts = hb.read_trials(
        binary.frame.assign(reward=low + (high - low) * binary.frame["reward"])
    )
    assert (behaviour.stay_rates(amounts)[["win_stay", "lose_shift"]] == 1).all(axis=None)
    assert (behaviour.shift_after_wins(amounts, wins=1)["shift"] == 1).all()

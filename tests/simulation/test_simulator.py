import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import hierbandit as hb
from hierbandit.likelihood import replay_trials

MODEL = hb.Model(hb.RL(), hb.PowerSoftmax())
VALUES = {"prior_mean": 0.4, "epsilon": 0.3, "b": 3}
LARGE_TASK = hb.Task.guo_yu(n_games=500)
# The conditions are not in alphabetical order.
SMALL_TASK = hb.Task(2, 6, 2, {"rich": hb.BetaRates(4, 2), "poor": hb.BetaRates(2, 4)})


def test_simulate_random_policy_earns_mean_rate():
    frame = MODEL.simulate(LARGE_TASK, 2, seed=0, **VALUES | {"b": 0}).frame
    assert_allclose(frame["choice_probability"], 0.25)
    assert stats.chisquare(frame["choice"].value_counts()).pvalue > 0.001
    earned = frame.groupby("condition")["reward"].mean()[list(LARGE_TASK.conditions)]
    assert_allclose(earned, [2 / 3, 2 / 3, 1 / 3, 1 / 3], atol=0.015)


def test_simulate_choices_and_rewards_match_their_probabilities():
    trials = MODEL.simulate(LARGE_TASK, 2, seed=1, **VALUES)
    frame = trials.frame
    choice_probabilities = np.exp(replay_trials(MODEL.agent, trials, VALUES)["log_probability"])
    events = [(frame["choice"] == arm, choice_probabilities[:, arm - 1]) for arm in trials.arms]
    for arm in trials.arms:
        chosen = frame[frame["choice"] == arm]
        events.append((chosen["reward"], chosen[f"rate_{arm}"]))
    for occurred, probability in events:
        bin_index = np.digitize(probability, [0.1, 0.3, 0.5, 0.8])
        residual_sum = np.bincount(bin_index, occurred - probability)
        standard_error = np.bincount(bin_index, probability * (1 - probability)) ** 0.5
        assert (np.abs(residual_sum) < 4 * standard_error).all()


def test_simulate_same_seed_reproduces_trials_and_drawn_parameters():
    first, same_seed, other_seed = (
        MODEL.simulate(SMALL_TASK, 3, seed=seed).frame for seed in (1, 1, 2)
    )
    assert first.equals(same_seed)
    for column in ("choice", "reward", "rate_1", "true_b"):
        assert not first[column].equals(other_seed[column])


@pytest.mark.parametrize(
    ("b", "expected"),
    [
        (2, [2] * 6),
        ([1, 2, 3], [1, 1, 2, 2, 3, 3]),
        ({"poor": 5, "rich": 1}, [1, 5] * 3),
        ({"poor": [4, 5, 6], "rich": 1}, [1, 4, 1, 5, 1, 6]),
        ([[1, 2], [3, 4], [5, 6]], [1, 2, 3, 4, 5, 6]),
    ],
)
def test_simulate_given_values_broadcast_to_subjects_and_conditions(b, expected):
    frame = MODEL.simulate(SMALL_TASK, 3, seed=0, **VALUES | {"b": b}).frame
    cell = 2 * (frame["subject"].to_numpy(int) - 1) + (frame["condition"] == "poor").to_numpy()
    assert_array_equal(frame["true_b"], np.array(expected)[cell])


def test_simulate_omitted_parameters_follow_model_formulas():
    model = hb.Model(
        hb.RL(),
        hb.PowerSoftmax(),
        prior_mean=0.3,
        epsilon="condition",
        b="1 + (1 | subject)",
        priors={"epsilon": {"intercept": "Normal(2, 1e-6)"}},
    )
    frame = model.simulate(SMALL_TASK, 3, seed=0).frame
    assert (frame["true_prior_mean"] == 0.3).all()
    assert_allclose(special.logit(frame["true_epsilon"]).mean(), 2, atol=1e-4)
    for column, factor, distinct_count in (
        ("true_epsilon", "condition", 2),
        ("true_b", "subject", 3),
    ):
        assert frame[column].nunique() == distinct_count
        assert (frame.groupby(factor)[column].nunique() == 1).all()


def test_simulate_csv_round_trip_keeps_simulated_label(tmp_path):
    trials = MODEL.simulate(SMALL_TASK, 3, seed=0, **VALUES)
    assert len(trials) == 3 * 2 * 2 * 6
    assert repr(trials).startswith("Trials (simulated)")
    trials.frame.to_csv(tmp_path / "study.csv", index=False)
    assert hb.read_trials(tmp_path / "study.csv").simulated


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"b": [1, 2]}, "each of the 3 subjects"),
        ({"b": {"rich": 1}}, "one entry for each"),
        ({"b": {"rich": [1, 2], "poor": 1}}, "each of the 3 subjects"),
        ({"epsilon": 2}, "epsilon must be a number from 0 to 1"),
        ({"gamma": 0.5}, "no parameter 'gamma'"),
    ],
)
def test_simulate_invalid_values_raises(values, message):
    with pytest.raises(ValueError, match=message):
        MODEL.simulate(SMALL_TASK, 3, **VALUES | values)


def test_simulate_formula_column_missing_from_task_raises():
    with pytest.raises(ValueError, match="'age', which the task does not have"):
        hb.Model(hb.RL(), hb.PowerSoftmax(), b="age").simulate(SMALL_TASK, 3)

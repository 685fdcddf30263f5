"""The bias of the prior mean, self-reports, and reward as a function of the prior mean."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import hierbandit as hb

TRUE_MEANS = {"rich $1": hb.BetaRates(4, 2), "poor $2": 0.1}
TASK = hb.Task(2, 6, 50, {"rich": hb.BetaRates(4, 2), "poor": hb.BetaRates(1, 3)})


@pytest.fixture(scope="module")
def fit(study):
    # Only the first two subjects report, on the last trial of some games.
    frame = study.frame
    subject_ratings = frame["subject"].map({"001": 0.2, "002": 0.4})
    ratings = subject_ratings + np.where(frame["condition"] == "poor $2", 0.1, 0)
    frame = frame.assign(rating=ratings.where((frame["trial"] == 15) & (frame["game"] > 3)))
    model = hb.Model.load("rl", prior_mean="condition", epsilon=0.4, b=4)
    return model.fit(hb.read_trials(frame), seed=1, progressbar=False)


def test_pessimism_with_reports_subtracts_true_means(fit):
    table = hb.pessimism(fit, TRUE_MEANS, reported="Rating")
    assert table.index.tolist() == ["rich $1", "poor $2"]
    # The agents' prior mean is 0.4.
    assert_allclose(table["mean"], [0.4 - 2 / 3, 0.4 - 0.1], atol=0.05)
    assert_allclose(table["upper"] + table["true_mean"], fit.summary()["97.5%"])
    assert table["p_below"].tolist() == [1, 0]
    assert_allclose(table["reported"], [0.3 - 2 / 3, 0.4 - 0.1])
    assert_allclose(table[["reported_sem", "n_reported"]], [[0.1, 2]] * 2)
    ax = hb.plot.pessimism(table)
    plt.close(ax.figure)
    assert ax.get_title("right") == "simulated data"
    assert_allclose(ax.containers[1][0].get_ydata().astype(float), table["reported"])


def test_pessimism_invalid_arguments_raises(fit, rl_fit):
    with pytest.raises(ValueError, match="estimates prior_mean"):
        hb.pessimism(rl_fit, 0.5)
    with pytest.raises(ValueError, match="from 0 to 1"):
        hb.pessimism(fit, 67)
    with pytest.raises(ValueError, match="not for 'poor"):
        hb.pessimism(fit, {"rich $1": 0.5})
    frame = fit.trials.frame
    percentage_trials = hb.read_trials(frame.assign(rating=100 * frame["rating"]))
    with pytest.raises(ValueError, match=r"20.0 in row 59.* Rescale percentages"):
        hb.pessimism(replace(fit, trials=percentage_trials), 0.5, reported="rating")


def test_reward_by_prior_mean_optimal_agent_matches_expected_reward():
    curve = hb.reward_by_prior_mean(hb.OptimalAgent(), TASK, [0.01, 0.25], n_subjects=400)
    assert curve["earned"].isna().tolist() == [True, False, True, False]
    expected = hb.optimal_policy(2, 6, 1, 3).expected_total_reward / 6
    assert abs(curve["earned"][3] - expected) < 3 * curve["sem"][3]


def test_reward_by_prior_mean_values_by_condition_are_applied():
    model = hb.Model.load("fbm", prior_weight=2)
    curve = hb.reward_by_prior_mean(model, TASK, [0.5], b={"poor": 0, "rich": 9})
    assert curve["earned"][0] > 0.68
    assert_allclose(curve["earned"][1], 0.25, atol=0.01)
    with pytest.raises(ValueError, match="also needs a value for b"):
        hb.reward_by_prior_mean(model, TASK)


def test_beliefs_first_trial_equals_posterior_of_prior_mean(fit):
    table = fit.beliefs(draws=400)
    first_trials = table[table["trial"] == 1].groupby("condition")
    # Before any outcome, a value is the prior mean.
    assert_allclose(first_trials["value_1"].mean(), fit.summary()["mean"], atol=0.005)
    assert_allclose(first_trials["value_posterior_sd_1"].mean(), fit.summary()["sd"], rtol=0.2)
    assert_allclose(np.sum(table.filter(regex="^probability_"), axis=1), 1)

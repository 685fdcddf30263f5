"""Posterior and prior predictive checks."""

import numpy as np
import pandas as pd
import planned_study
import pytest
from numpy.testing import assert_allclose
from planned_study import RATES

import hierbandit as hb


def test_predictive_check_two_models_accepts_only_generating_model(rl_fit, fbm_fit, study):
    generating = hb.predictive_check(rl_fit, draws=100, prob=0.99)
    misspecified = hb.predictive_check(fbm_fit, draws=100, prob=0.99)
    expected = hb.behaviour.stay_rates(study).groupby("condition")["win_stay"].mean()
    assert_allclose(generating["observed"].xs("win_stay", level="statistic"), expected)
    assert not generating["outside"].any()
    assert misspecified["outside"].any()
    assert misspecified["p"].min() == 2 / 101


def test_prior_predictive_check_uniform_choices_matches_binomial_moments(study):
    def compute_first_arm_rate(trials):
        return (trials.frame["choice"] == 1).mean()

    table = hb.prior_predictive_check(hb.Model.load("rl", b=0), study, compute_first_arm_rate)
    assert_allclose(table[["mean", "sd"]], [[1 / 3, np.sqrt(2 / 9 / 3000)]], rtol=0.15)


def test_prior_predictive_check_unknown_statistic_raises(study):
    with pytest.raises(ValueError, match="one of earned"):
        hb.prior_predictive_check(hb.Model.load("rl", b=0), study, "wins")


# With beta=0, every offered arm is equally probable.
RANDOM_MODEL = hb.Model(hb.RL(), hb.Softmax(), prior_mean=0.5, beta=0)


@pytest.fixture(scope="module")
def selection_table():
    """Return subjects who always choose the better arm, with each arm's payoff on each trial."""
    table = planned_study.build_table().drop(columns="simulated")
    rates = table[["left", "right"]].map(RATES.get)
    is_left_better = rates["left"] > rates["right"]
    payoffs = (np.random.default_rng(0).random(rates.shape) < rates).astype(float)
    table[["pay_left", "pay_right"]] = payoffs.where(table["phase"] == "learning")
    return table.assign(
        choice=table["left"].where(is_left_better, table["right"]),
        reward=table["pay_left"].where(is_left_better, table["pay_right"]),
        rt=np.arange(len(table)),
    )


def compute_choose_a_rate(trials):
    frame = trials.frame.query("phase == 'transfer' and (left == 'A' or right == 'A')")
    return pd.Series({"choose_a": (frame["choice"] == "A").mean()})


@pytest.mark.parametrize(
    "statistic",
    [
        "accuracy",
        lambda trials: hb.behaviour.accuracy(trials, by="phase"),
        lambda trials: hb.behaviour.accuracy(trials, schedule=RATES, by="phase"),
        compute_choose_a_rate,
    ],
)
def test_prior_predictive_check_offers_compare_perfect_subjects_with_chance(
    selection_table, statistic
):
    trials = planned_study.read_table(selection_table, payoffs=["pay_left", "pay_right"])
    table = hb.prior_predictive_check(RANDOM_MODEL, trials, statistic, schedule=RATES, draws=12)
    table = table[table.index.get_level_values(-1) != "chance"]
    assert (table["observed"] == 1).all()
    assert_allclose(table["mean"], 0.5, atol=0.12)


def test_prior_predictive_check_payoffs_need_no_schedule(selection_table):
    trials = planned_study.read_table(selection_table, payoffs=["pay_left", "pay_right"])

    def count_wrong_rewards(study):
        frame = study.frame.query("phase == 'learning'")
        expected = frame["pay_left"].where(frame["choice"] == frame["left"], frame["pay_right"])
        return (frame["reward"] != expected).sum()

    table = hb.prior_predictive_check(RANDOM_MODEL, trials, count_wrong_rewards, draws=3)
    assert table["upper"].item() == 0
    with pytest.raises(ValueError, match=r"reads the columns \['pay_left', 'pay_right'\]"):
        hb.prior_predictive_check(RANDOM_MODEL, trials, count_wrong_rewards, schedule=RATES)


@pytest.mark.slow
def test_predictive_check_shift_after_wins_rejects_fbm_and_accepts_dbm():
    task = hb.Task(4, 15, 100, hb.BetaRates(4, 2))
    values = {"prior_mean": np.linspace(0.25, 0.45, 12), "prior_weight": 6, "gamma": 0.67, "b": 12}
    trials = hb.Model.load("dbm").simulate(task, 12, seed=1, **values)
    for name, is_rejected in (("dbm", False), ("fbm", True)):
        fit = hb.Model.load(name).fit(trials, seed=1, progressbar=False)
        table = hb.predictive_check(fit, "shift_after_wins", schedule=task)
        print(name, table.to_string())
        assert table.loc["shift", "outside"] == is_rejected

"""Losses and full feedback, for every learner."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from studies import LONG_GAMES, SHORT_GAMES, Study

import hierbandit as hb
from hierbandit.agents.agent import Agent

LEARNERS = [
    hb.WinLoss(hb.DBM(), "gamma"),
    hb.FBM(),
    hb.WinLoss(hb.RL(), ["epsilon", "prior_mean"]),
    hb.WinLoss(hb.HGF(), "tonic_volatility"),
]


def add_outcome_columns(table, losses=True):
    """Add losses, which are negative, and outcomes of unchosen arms on 60% of trials."""
    rng = np.random.default_rng(0)
    table = table.copy()
    if losses:
        table["loss"] = table["reward"] * 0 - rng.integers(2, size=len(table))
    for arm in range(3):
        nan_mask = np.where(rng.random(len(table)) < 0.6, 1, np.nan)
        table[f"seen_reward_{arm}"] = nan_mask * rng.integers(2, size=len(table))
        if losses:
            table[f"seen_loss_{arm}"] = -nan_mask * rng.integers(2, size=len(table))
    return table


@pytest.mark.parametrize(
    ("learner", "table"),
    [
        *((learner, add_outcome_columns(SHORT_GAMES)) for learner in LEARNERS),
        (hb.DBM(), add_outcome_columns(LONG_GAMES)),
        (hb.DBM(), add_outcome_columns(SHORT_GAMES, losses=False)),
    ],
    ids=[*map(str, LEARNERS), "long", "no losses"],
)
@pytest.mark.extended
def test_likelihood_and_replay_losses_and_full_feedback_equal_oracle(learner, table):
    study = Study(Agent(learner, hb.Softmax()), table)
    study.assert_matches_oracle(tolerance=1e-9 if len(table) < len(LONG_GAMES) else 1e-6)
    parameters = study.draw_parameters(1)
    assert_allclose(
        study.compute_replay_by_trial(parameters),
        study.compute_oracle_by_trial(parameters),
        rtol=0,
        atol=1e-8,
    )


@pytest.mark.parametrize("full_feedback", [False, True])
def test_log_likelihood_simulated_hgf_equals_choice_probabilities(full_feedback):
    model = hb.Model.load("hgf")
    values = {"tonic_volatility": -1.5, "beta": 3}
    trials = model.simulate(hb.Task.win_loss_tutorial(1, full_feedback), 4, seed=1, **values)
    assert (trials.has_losses, trials.has_full_feedback) == (True, full_feedback)
    simulated = np.log(trials.frame["choice_probability"])
    assert_allclose(simulated, model.log_likelihood(trials, **values), rtol=0, atol=1e-9)
    assert_allclose(
        simulated, oracles.compute_log_likelihood(model.agent, trials.frame, (1, 2), values)
    )


def test_simulate_wins_and_losses_are_independent_at_scheduled_rates():
    task = hb.Task.win_loss_tutorial(full_feedback=True)
    frame = hb.RandomAgent().simulate(task, 60, seed=1).frame
    errors = []
    for outcome, rate in (("reward", "rate"), ("loss", "loss_rate")):
        for arm in (1, 2):
            seen = frame[outcome].where(frame["choice"] == arm, frame[f"seen_{outcome}_{arm}"])
            errors.append(seen - frame[f"{rate}_{arm}"])
            assert_allclose(errors[-1].groupby(frame[f"{rate}_{arm}"]).mean(), 0, atol=0.03)
    assert_allclose(np.corrcoef(errors), np.eye(4), atol=0.03)


@pytest.mark.parametrize(
    ("model", "table", "message"),
    [
        (
            hb.Model.load("dbm"),
            add_outcome_columns(SHORT_GAMES),
            "can be negative.* Use hb.Softmax",
        ),
        (hb.Model.load("rl_win_loss"), SHORT_GAMES, "needs losses"),
        (
            hb.Model.load("hgf"),
            SHORT_GAMES.assign(loss=SHORT_GAMES["reward"] * 0 - 5),
            "'loss' has 5 in row",
        ),
        (hb.Model.load("hgf"), SHORT_GAMES.assign(seen_reward_1=2), "'seen_reward_1' has 2 in row"),
    ],
)
def test_fit_unsupported_outcomes_raises(model, table, message):
    with pytest.raises(ValueError, match=message):
        model.fit(hb.read_trials(table))


def test_win_loss_separates_only_learner_parameters():
    with pytest.raises(ValueError, match="no parameter 'beta' to separate"):
        hb.WinLoss(hb.HGF(), ["beta"])
    names = list(hb.Model.load("hgf_two_volatilities").agent.parameters)
    assert names == ["tonic_volatility_win", "tonic_volatility_loss", "beta"]

"""KG and SoftKG, and the variance of a reward rate that they read."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from studies import LONG_GAMES, SHORT_GAMES, Study

import hierbandit as hb
from hierbandit.agents.agent import Agent

PRIOR = {"prior_mean": 0.5, "prior_weight": 2}


@pytest.mark.extended
def test_soft_kg_weight_zero_equals_the_power_softmax():
    soft_kg_study, softmax_study = (
        Study(Agent(hb.DBM(), policy), SHORT_GAMES) for policy in (hb.SoftKG(), hb.PowerSoftmax())
    )
    parameters = softmax_study.draw_parameters()
    value, gradient = soft_kg_study.likelihood.value_and_gradient(
        np.insert(parameters, 4, 0, axis=0)
    )
    expected = np.vstack(softmax_study.likelihood.value_and_gradient(parameters))
    assert_allclose(np.vstack([value, gradient[:4]]), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("length", [7, 17, 150, 520])
@pytest.mark.extended
def test_soft_kg_dbm_at_the_end_of_its_horizon_matches_the_oracle(length):
    # One arm is observed on all trials, and the last choice is scored with no trials left.
    table = oracles.generate_trial_table(0, 1, [length + 1] * 2).assign(choice=0)
    table["forced"] = table["trial"] > length
    Study(Agent(hb.DBM(), hb.SoftKG()), table).assert_matches_oracle(tolerance=1e-6)


def test_beliefs_dbm_sd_matches_the_oracle():
    values = {"prior_mean": 0.3, "prior_weight": 4, "gamma": 0.9}
    game = LONG_GAMES.query("subject == 0 and game == 0").dropna().drop(columns="trial")
    beliefs = hb.Model(hb.DBM(), hb.Softmax(), beta=1).beliefs(
        hb.read_trials(game, arms=range(3)), **values
    )
    arm = oracles.DBM(**{name: np.ones(1) * value for name, value in values.items()})
    expected = []
    for row in game.itertuples():
        expected.append(np.sqrt(arm.get_variance()[0]))
        if row.choice == 0:
            arm.update(row.reward)
        arm.advance_trial()
    assert_allclose(beliefs["sd_0"], expected, rtol=1e-6)


def test_simulate_kg_matches_the_oracle_and_is_nearly_optimal():
    model = hb.Model(hb.FBM(), hb.KG(), **PRIOR)
    task = hb.Task(3, 10, 100, hb.BetaRates(1, 1))
    trials = model.simulate(task, 200, seed=1)
    first_rows = trials.frame[:2000]
    expected = oracles.compute_log_likelihood(model.agent, first_rows, trials.arms, PRIOR)
    assert_allclose(np.log(first_rows["choice_probability"]), expected, atol=1e-12)
    earned = hb.behaviour.earned(trials, task)[["earned", "optimal"]].mean()
    assert_allclose(earned["earned"], earned["optimal"], atol=0.007)
    with pytest.raises(ValueError, match=r"cannot be fitted .* hb\.SoftKG"):
        hb.Model(hb.FBM(), hb.KG()).fit_ml(hb.read_trials(first_rows))


def test_model_soft_kg_with_a_learner_without_variance_raises():
    with pytest.raises(ValueError, match="RL has none"):
        hb.Model(hb.RL(), hb.SoftKG())

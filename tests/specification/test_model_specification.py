"""Validation of the arguments of `hb.Model`, and of the trials that it is given."""

import numpy as np
import oracles
import pytest

import hierbandit as hb

TABLE = oracles.generate_trial_table(0, 3, [4, 4]).assign(
    condition=lambda table: np.array(["x", "y"])[table["game"]]
)


TRIALS = hb.read_trials(TABLE, arms=range(3))


def build_dbm_model(**settings):
    return hb.Model(hb.DBM(), hb.PowerSoftmax(), **settings)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"epsilon": 0.3}, ValueError, "no parameter 'epsilon'.*prior_mean, prior_weight, gamma"),
        ({"gamma": 1.5}, ValueError, "gamma must be a number from 0 to 1"),
        ({"prior_mean": 1}, ValueError, "ends excluded"),
        ({"prior_weight": 0}, ValueError, "ends excluded"),
        ({"b": -1}, ValueError, "b must be a number from 0"),
        ({"b": np.nan}, ValueError, "b must be a number from 0"),
        ({"b": True}, TypeError, "a number, which fixes it, or a formula"),
        ({"b": [1, 2]}, TypeError, "a number, which fixes it, or a formula"),
        ({"b": "1 +"}, ValueError, "Cannot read the formula"),
        ({"b": "6"}, ValueError, "formula '6'"),
        ({"priors": {"beta": {}}}, ValueError, "no parameter 'beta'"),
        ({"priors": {"b": "Normal(0, 1)"}}, TypeError, "as a dict"),
        ({"priors": {"b": {"age": "Normal(0, 1)"}}}, ValueError, "no prior called 'age'"),
        ({"priors": {"b": {"sd": "Normal(0, 1)"}}}, ValueError, "cannot be Normal"),
        ({"priors": {"b": {"intercept": "Gamma(2, 1)"}}}, ValueError, "acts on the log scale"),
        ({"b": 3, "priors": {"b": {"sd": "HalfNormal(1)"}}}, ValueError, "is fixed at 3"),
    ],
)
def test_specify_parameter_invalid_setting_raises(settings, error, message):
    with pytest.raises(error, match=message):
        build_dbm_model(**settings)


@pytest.mark.parametrize("rules", [(hb.DBM, hb.Softmax()), (hb.Softmax(), hb.DBM())])
def test_model_rule_class_or_swapped_rules_raises(rules):
    with pytest.raises(TypeError, match="must be a Learner instance"):
        hb.Model(*rules)


@pytest.mark.parametrize(
    ("learner", "policy", "reward", "message"),
    [
        (hb.DBM(), hb.Softmax(), 2, "must be 0 or 1"),
        (hb.FBM(), hb.PowerSoftmax(), 0.5, "must be 0 or 1"),
        (hb.RL(), hb.PowerSoftmax(), -1, "cannot be negative"),
    ],
)
def test_model_reward_outside_rule_support_raises(learner, policy, reward, message):
    table = TABLE.assign(reward=np.where(TABLE.index == 5, reward, TABLE["reward"]))
    model, trials = hb.Model(learner, policy), hb.read_trials(table)
    expected = f"'reward' has {reward} in .*5.*{message}"
    with pytest.raises(ValueError, match=expected):
        model.to_pymc(trials)
    with pytest.raises(ValueError, match=expected):
        model.log_likelihood(trials, **dict.fromkeys(model.agent.parameters, 0.5))


def test_log_likelihood_invalid_argument_raises():
    model = build_dbm_model(prior_mean=0.5, prior_weight=6)
    with pytest.raises(TypeError, match="read_trials"):
        model.log_likelihood(TABLE, gamma=0.5, b=1)
    with pytest.raises(ValueError, match="also needs a value for b"):
        model.log_likelihood(TRIALS, gamma=0.5)
    with pytest.raises(ValueError, match="each of the 6 games"):
        model.log_likelihood(TRIALS, gamma=0.5, b=[1, 2, 3])

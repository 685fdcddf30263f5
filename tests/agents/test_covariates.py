"""How rules declare covariates, and what happens when a study lacks them."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import hierbandit as hb

TABLE = pd.DataFrame(
    {
        "subject": 1,
        "choice": ["a", "b", "a", "b"],
        "reward": [1, 0, 0, 1],
        "size_a": [10.0, 30, 50, 70],
        "size_b": [70.0, 50, 30, 10],
        "delay": [1.0, 3, 2, 5],
    }
)


def read_table(table=TABLE):
    sizes = {"size": {"a": "size_a", "b": "size_b"}}
    return hb.read_trials(table, arm_covariates=sizes, trial_covariates=["delay"])


class DelayedLeak(hb.Learner):
    parameters = (hb.Parameter("leak", "logit"),)
    required_covariates = ("delay",)

    def start(self, values):
        return jnp.zeros_like(values["leak"])

    def update(self, values, state, reward):
        return state + reward

    def idle(self, values, state, n_trials):
        return state * values["leak"] ** (n_trials * values["delay"])

    def belief(self, values, state):
        return hb.Belief(state)


def test_log_likelihood_idle_reads_the_trial_covariate():
    actual = hb.Model(DelayedLeak(), hb.Softmax()).log_likelihood(read_table(), leak=0.5, beta=2)
    assert_allclose(np.exp(actual), expit(2 * np.array([0, -(0.5**1), 0.5**4, -(0.5**6)])))


def test_log_likelihood_idle_reads_a_missing_covariate_raises():
    table = TABLE.assign(choice=["a", None, "a", "b"], delay=[1, np.nan, 2, 5])
    with pytest.raises(ValueError, match=r"no finite log-likelihood for trial 3.*covariates"):
        hb.Model(DelayedLeak(), hb.Softmax()).log_likelihood(read_table(table), leak=0.5, beta=2)


def test_describe_weight_prior_follows_the_covariate_units():
    description = hb.Model(hb.RL(), hb.Softmax(covariates="size")).describe(read_table())
    # Twice the SD of the sizes is 45, and the prior SD is 4.5 per such unit.
    assert "size_weight ~ 1\n      intercept ~ Normal(0, 0.1)" in description


@pytest.mark.parametrize(
    ("covariate", "message"),
    [
        ("magnitude", r"lacks.*arm_covariates=\{'magnitude'"),
        ("delay", r"changes no choice.*other_arm: 0"),
    ],
)
def test_describe_unusable_policy_covariate_raises_with_hint(covariate, message):
    with pytest.raises(ValueError, match=message):
        hb.Model(hb.RL(), hb.Softmax(covariates=[covariate])).describe(read_table())


def test_simulate_task_without_the_covariate_raises():
    task = hb.Task(2, 5, 1, hb.BetaRates(2, 2))
    with pytest.raises(ValueError, match="pass those trials in place of a Task"):
        hb.Model(DelayedLeak(), hb.Softmax()).simulate(task, 1)


@pytest.mark.parametrize(
    ("covariates", "message"),
    [(["beta"], "both a parameter and a covariate"), ([3], "must list names"), (True, "must list")],
)
def test_model_invalid_covariate_names_raises(covariates, message):
    with pytest.raises(ValueError, match=message):
        hb.Model(hb.RL(), hb.Softmax(covariates=covariates))

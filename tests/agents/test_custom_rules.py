"""A user-defined learner and policy, from the contract check to a saved fit."""

from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hierbandit as hb


class Leaky(hb.Learner):
    parameters = (hb.Parameter("leak", "logit"),)

    def start(self, values):
        return jnp.zeros_like(values["leak"])

    def update(self, values, state, reward):
        return state + reward

    def idle(self, values, state, n_trials):
        return state * values["leak"] ** n_trials

    def belief(self, values, state):
        return hb.Belief(state)


class LeaksOnce(Leaky):
    def idle(self, values, state, n_trials):
        return state * values["leak"]


class Averages(Leaky):
    def update(self, values, state, reward):
        return state + reward - state.mean()


class Tempered(hb.Policy):
    parameters = ()

    def __init__(self, temperature):
        self.temperature = temperature

    def score(self, values, belief):
        return belief.mean / self.temperature


def test_check_contract_valid_rules_pass_all_checks():
    assert len(hb.check_contract(Leaky(), Tempered(2))) == 5


@pytest.mark.parametrize(("rule", "cause"), [(LeaksOnce(), "n_trials"), (Averages(), "elem|pure")])
def test_check_contract_invalid_learner_raises_with_the_cause(rule, cause):
    with pytest.raises(AssertionError, match=cause):
        hb.check_contract(rule)


def test_log_likelihood_policies_with_different_attributes_do_not_share_compiled_code():
    trials = hb.read_trials(pd.DataFrame({"subject": 1, "choice": [1, 2], "reward": 1}))
    for temperature in (1, 2):
        actual = hb.Model(Leaky(), Tempered(temperature)).log_likelihood(trials, leak=0.5)
        assert_allclose(actual[1], -np.log1p(np.exp(0.5 / temperature)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(replicates|Pareto)")
def test_fit_user_defined_learner_can_be_compared_saved_and_recovered(tmp_path):
    model = hb.Model(Leaky(), hb.Softmax())
    task = hb.Task(3, 20, 10, hb.BetaRates(2, 2))
    trials = model.simulate(task, 6, seed=1, leak=0.6, beta=3)
    fit = model.fit(trials, seed=1)
    assert fit.summary().loc["leak", "2.5%"] < 0.6 < fit.summary().loc["leak", "97.5%"]
    delta_fit = hb.Model.load("delta").fit(trials, seed=1)
    assert hb.compare({"leaky": fit, "delta": delta_fit}).index[0] == "leaky"
    fit.save(tmp_path / "leaky.nc")
    with pytest.raises(ValueError, match=r"rules=\[Leaky"):
        hb.load(tmp_path / "leaky.nc")
    assert hb.load(tmp_path / "leaky.nc", [Leaky()]).regressors().equals(fit.regressors())
    truth = {"leak": hb.Population(0.6, 1), "beta": 3}
    with ThreadPoolExecutor(1) as executor:
        recovery = hb.recover_parameters(
            model, task, 6, truth=truth, replicates=1, executor=executor
        )
    assert recovery.summary().loc["leak", "correlation"] > 0.7

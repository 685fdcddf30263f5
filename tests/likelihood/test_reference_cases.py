"""Log-likelihoods against the stored values in reference/likelihoods.json."""

import json
from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hierbandit as hb
from hierbandit.likelihood import Likelihood

CASES = json.loads((Path(__file__).parents[1] / "reference" / "likelihoods.json").read_text())


@pytest.fixture(params=CASES, ids=lambda case: f"{case['learner']}, {case['name']}")
def case(request):
    case = request.param
    table = pd.DataFrame(
        {"choice": pd.array(case["choices"], dtype="Int64"), "reward": case["rewards"]}
    )
    table = table.assign(subject=1, game=1, trial=table.index + 1)
    model = hb.Model(getattr(hb, case["learner"].upper())(), hb.PowerSoftmax())
    trials = hb.read_trials(table, arms=range(case["n_arms"]))
    return model, trials, case["parameters"], np.array(case["log_likelihood"], dtype=float)


def test_oracle_reference_case_matches(case):
    model, trials, values, expected = case
    actual = oracles.compute_log_likelihood(model.agent, trials.frame, trials.arms, values)
    assert_allclose(actual, expected, rtol=0, atol=1e-9)


def test_log_likelihood_reference_case_matches(case):
    model, trials, values, expected = case
    assert_allclose(model.log_likelihood(trials, **values), expected, rtol=0, atol=1e-9)


def test_likelihood_backend_reference_case_matches(case):
    model, trials, values, expected = case
    scored = expected[~np.isnan(expected)]
    likelihood = Likelihood.from_trials(model.agent, trials, np.array([0]))
    parameters = np.array([[values[name]] for name in model.agent.parameters], dtype=float)

    total, gradient = likelihood.value_and_gradient(parameters)
    assert_allclose(total, [scored.sum()], rtol=0, atol=1e-9)
    assert np.isfinite(gradient).all()
    by_trial = likelihood.build_pointwise_function(np.arange(len(scored)))(parameters)
    assert_allclose(by_trial, scored, rtol=0, atol=1e-9)

"""Numerical primitives, and the requirement of float64."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hierbandit as hb
from hierbandit._utils.numerics import power


@pytest.mark.parametrize("max_exponent", [0, 1, 7, 8, 15, 16, 40])
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(base=st.floats(1e-5, 1))
@example(base=0.0)
@example(base=1.0)
def test_power_up_to_max_exponent_matches_the_exact_value_and_derivative(max_exponent, base):
    exponents = np.arange(max_exponent + 1.0)
    value, compute_vjp = jax.vjp(
        lambda bases: power(bases, exponents, max_exponent), np.full(len(exponents), base)
    )
    assert_allclose(value, base**exponents, rtol=1e-12, atol=1e-290)
    (derivative,) = compute_vjp(np.ones(len(exponents)))
    expected_derivative = exponents * base ** np.maximum(exponents - 1, 0)
    assert_allclose(derivative, expected_derivative, rtol=1e-12, atol=1e-290)


FLOAT32_SCRIPT = """
import pandas as pd, hierbandit as hb
model = hb.Model(hb.RL(), hb.PowerSoftmax(), prior_mean=0.3)
trials = hb.read_trials(pd.DataFrame({"subject": 1, "choice": [1, 2, 1], "reward": [1, 0, 0]}))
print(float(model.log_likelihood(trials, epsilon=1, b=2)[1]))
try:
    model.to_pymc(trials)
except ValueError as error:
    print(error)
"""


def test_log_likelihood_floatx_float32_is_float64_and_to_pymc_names_the_flag():
    output = subprocess.check_output(
        [sys.executable, "-c", FLOAT32_SCRIPT],
        cwd=Path(hb.__file__).parents[1],
        env=os.environ | {"PYTENSOR_FLAGS": "floatX=float32"},
        text=True,
    )
    assert_allclose(float(output.splitlines()[0]), np.log(0.09 / 1.09), rtol=1e-13)
    assert "floatX=float32" in output


def test_log_likelihood_and_simulate_x64_disabled_later_name_the_flag():
    trials = hb.read_trials(pd.DataFrame({"subject": 1, "choice": [1, 2, 1], "reward": [1, 0, 0]}))
    model = hb.Model(hb.RL(), hb.Softmax(), prior_mean=0.5, epsilon=0.3, beta=2)
    with jax.enable_x64(False):
        with pytest.raises(ValueError, match="jax_enable_x64"):
            model.log_likelihood(trials)
        with pytest.raises(ValueError, match="jax_enable_x64"):
            hb.RandomAgent().simulate(hb.Task(2, 5, 1, hb.BetaRates(2, 2)), 1)

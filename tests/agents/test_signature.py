"""Compiled code is cached by what a user-defined rule computes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from example_rules import FIT_METHODS, RATE, Delta, compute_reference, simulate_trials
from numpy.testing import assert_allclose
from scipy import optimize

import hierbandit as hb
from hierbandit._utils.compilation import compile_once

GRID = np.linspace(0, 1, 201)
GLOBAL_TABLE = GRID.copy()


class Lookup(hb.Policy):
    parameters = (hb.Parameter("gain", "log"),)

    def __init__(self, table):
        self.table = table

    def score(self, values, belief):
        return values["gain"] * jnp.interp(belief.mean, GRID, self.table)


class GlobalLookup(hb.Softmax):
    def score(self, values, belief):
        return values["beta"] * jnp.interp(belief.mean, GRID, GLOBAL_TABLE)


@pytest.fixture(scope="module")
def trials():
    return simulate_trials()


def test_fit_ml_policies_differing_in_a_large_table_get_separate_likelihoods(trials):
    def build_policy(table):
        class Tabulated(hb.Softmax):
            def score(self, values, belief):
                return values["beta"] * jnp.interp(belief.mean, GRID, table)

        return Tabulated()

    for table in (GRID**2, GRID**3):
        optimum = optimize.minimize_scalar(
            lambda beta, table=table: (
                -compute_reference(trials, lambda values: beta * np.interp(values, GRID, table))
            ),
            bounds=(0, 100),
        )
        fit = hb.Model(Delta(), build_policy(table), rate=RATE).fit_ml(trials, starts=1)
        assert_allclose(fit.log_likelihood, -optimum.fun, atol=1e-4)


def test_log_likelihood_array_attribute_distinguishes_policies(trials):
    for table in (GRID, GRID**3, GRID.copy()):
        actual = hb.Model(Delta(), Lookup(table)).log_likelihood(trials, rate=RATE, gain=2)
        expected = compute_reference(
            trials, lambda values, table=table: 2 * np.interp(values, GRID, table)
        )
        assert_allclose(actual.sum(), expected)


@pytest.mark.parametrize("source", ["class attribute", "instance attribute", "method"])
def test_log_likelihood_and_simulate_modified_rule_use_its_current_value(trials, source):
    class Scaled(hb.Softmax):
        factor = 1.0

        def score(self, values, belief):
            return self.factor * values["beta"] * belief.mean

    policy = Scaled()
    model = hb.Model(Delta(), policy, rate=RATE, beta=2)
    for factor in (1.0, 3.0):
        if source == "method":
            Scaled.score = lambda self, values, belief, factor=factor: (
                factor * values["beta"] * belief.mean
            )
        else:
            owner = Scaled if source == "class attribute" else policy
            owner.factor = factor
        simulated = model.simulate(hb.Task(2, 12, 4, hb.BetaRates(2, 2)), 1, seed=1)
        expected = compute_reference(simulated, lambda values, factor=factor: 2 * factor * values)
        assert_allclose(np.log(simulated.frame["choice_probability"]).sum(), expected)
        assert_allclose(model.log_likelihood(simulated).sum(), expected)


def test_log_likelihood_global_table_mutated_then_replaced_uses_its_content(trials, monkeypatch):
    model = hb.Model(Delta(), GlobalLookup(), rate=RATE, beta=2)
    # JAX shares memory with a NumPy array that is aligned to 64 bytes.
    buffer = np.zeros(len(GRID) + 8)
    table = buffer[-buffer.ctypes.data % 64 // 8 :][: len(GRID)]
    for array, content in ((table, GRID), (table, GRID**3), (GRID.copy(), GRID)):
        array[:] = content
        monkeypatch.setitem(globals(), "GLOBAL_TABLE", array)
        expected = compute_reference(
            trials, lambda values, table=content: 2 * np.interp(values, GRID, table)
        )
        assert_allclose(model.log_likelihood(trials).sum(), expected)


def test_cross_validate_rule_modified_after_the_fit_raises(trials, monkeypatch):
    fit = hb.Model(Delta(), GlobalLookup(), rate=RATE).fit_ml(trials, starts=1)
    monkeypatch.setitem(globals(), "GLOBAL_TABLE", GRID**3)
    with pytest.raises(ValueError, match="has changed since"):
        hb.cross_validate(fit, folds=2)


def test_compile_once_different_callbacks_get_separate_programs():
    for function in (np.sin, np.cos):
        compiled = compile_once(
            lambda array, callback=function: jax.pure_callback(callback, array, array), np.ones(2)
        )
        assert_allclose(compiled(np.ones(2)), function(np.ones(2)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning")
def test_fit_pointwise_terms_of_each_table_equal_the_reference(trials):
    for table in (GRID**2, GRID**3):
        fit = FIT_METHODS["fit"](hb.Model(Delta(), Lookup(table), rate=RATE), trials)
        gain = fit.pointwise.parameters[0, 0, 1, 0]
        expected = compute_reference(
            trials, lambda values, table=table, gain=gain: gain * np.interp(values, GRID, table)
        )
        assert_allclose(fit.log_likelihood["choices"][0, 0].sum(), expected, atol=1e-6)

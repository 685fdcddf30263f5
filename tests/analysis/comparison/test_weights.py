"""Stacking weights and random-effects model selection."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from hierbandit.analysis.comparison.weights import (
    compute_stacking_weights,
    estimate_model_frequencies,
)

deterministic_settings = settings(max_examples=10, derandomize=True, deadline=None, database=None)


@deterministic_settings
@given(seed=st.integers(0, 2**32))
def test_compute_stacking_weights_underflowing_densities_matches_grid_search(seed):
    elpd = np.random.default_rng(seed).normal(size=(30, 2))
    grid = np.linspace(0, 1, 2001)
    expected = grid[np.log(np.exp(elpd) @ [grid, 1 - grid]).sum(0).argmax()]
    assert_allclose(compute_stacking_weights(elpd - 5000), [expected, 1 - expected], atol=1e-3)


def test_compute_stacking_weights_dominated_model_gets_zero():
    assert_allclose(compute_stacking_weights(np.array([[-900, -1050.0]] * 4)), [1, 0], atol=1e-6)


@deterministic_settings
@given(counts=st.lists(st.integers(0, 40), min_size=2, max_size=4).filter(any))
def test_estimate_model_frequencies_decisive_evidence_equals_conjugate_posterior(counts):
    subject_count = sum(counts)
    model_count = len(counts)
    log_evidence = np.repeat(100 * np.eye(model_count) - 3000, counts, axis=0)
    posterior = estimate_model_frequencies(log_evidence)

    alpha = np.array(counts) + 1
    assert_allclose(posterior.alpha, alpha)
    most_frequent = np.random.default_rng(0).dirichlet(alpha, 40_000).argmax(1)
    exceedance = np.bincount(most_frequent, minlength=model_count) / 40_000
    assert_allclose(posterior.exceedance, exceedance, atol=0.01)
    free_energy = (
        special.gammaln(alpha).sum()
        + special.gammaln(model_count)
        - special.gammaln(subject_count + model_count)
    )
    omnibus_risk = special.expit(-subject_count * np.log(model_count) - free_energy)
    assert_allclose(posterior.omnibus_risk, omnibus_risk, rtol=1e-6)

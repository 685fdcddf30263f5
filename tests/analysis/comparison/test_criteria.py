"""Pointwise PSIS-LOO and WAIC."""

import numpy as np
from numpy.testing import assert_allclose

from hierbandit.analysis.comparison.criteria import compute_loo, compute_waic


def test_compute_loo_integrated_ignores_high_k_of_negligible_weights():
    pareto_draws = np.random.default_rng(0).pareto(1, (1000, 1))
    log_likelihood = -np.log1p(pareto_draws * [1e-3, 1])
    assert compute_loo(log_likelihood, 1)["reliable"].tolist() == [False, False]
    assert compute_loo(log_likelihood, 1, is_integrated=True)["reliable"].tolist() == [True, False]


def test_compute_waic_two_draws_equals_closed_form():
    table = compute_waic(np.log([[0.2, 0.5], [0.4, 0.5]]))
    penalty = np.log(2) ** 2 / 2
    assert_allclose(table["lppd"] - table["elpd"], [penalty, 0], atol=1e-15)
    assert_allclose(table["elpd"], [np.log(0.3) - penalty, np.log(0.5)])

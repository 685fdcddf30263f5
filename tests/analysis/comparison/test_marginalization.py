"""Importance sampling against quadrature, where each subject has one random effect."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, logsumexp

import hierbandit as hb
from hierbandit.analysis.comparison.marginalization import (
    SubjectIntegrator,
    extract_hyperparameters,
    log_mean_exp,
)
from hierbandit.likelihood import Likelihood
from hierbandit.results.pointwise import Units


@pytest.fixture(scope="module")
def integrator(rl_fit):
    return SubjectIntegrator(rl_fit)


def test_compute_subject_evidence_given_one_draw_matches_quadrature(rl_fit, integrator):
    draw = rl_fit.population_draws.isel(chain=0, draw=0)
    logit_medians = logit(draw["epsilon"].to_numpy())
    likelihood = Likelihood.from_trials(rl_fit.agent, rl_fit.trials, rl_fit.hierarchy.game_cell)
    nodes, spacing = np.linspace(-7, 7, 281, retstep=True)
    log_integrand = []
    for z_score in nodes:
        epsilon = np.tile(expit(logit_medians + draw["epsilon_sd"].item() * z_score), 5)
        by_cell = likelihood.value(np.array(np.broadcast_arrays(0.4, epsilon, draw["b"].item())))
        log_integrand.append(by_cell.reshape(5, 2).sum(1) - z_score**2 / 2)
    expected = logsumexp(np.array(log_integrand), axis=0) + np.log(spacing / np.sqrt(2 * np.pi))

    first_draws = (np.repeat(draws[:1], 300, axis=0) for draws in extract_hyperparameters(rl_fit))
    actual = log_mean_exp(integrator.compute_subject_evidence_given(*first_draws))
    assert_allclose(actual, expected, rtol=0, atol=0.05)


@pytest.mark.parametrize("adapt", [False, True])
@pytest.mark.extended
def test_compute_unit_terms_reliable_units_match_psis_with_lower_variance(
    rl_fit, integrator, adapt
):
    psis = hb.elpd(rl_fit)
    units = Units.from_trials(rl_fit.trials)
    unit_indices = psis["p"].groupby(psis["subject"]).idxmax().to_numpy()[1:4]
    marginal = integrator.compute_unit_terms(units, unit_indices, adapt)
    conditional = rl_fit.pointwise.compute(units, unit_indices)
    assert_allclose(-log_mean_exp(-marginal), psis["elpd"][unit_indices], atol=0.05)
    assert (marginal.var(0) < conditional.var(0)).all()

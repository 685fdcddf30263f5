"""Tempered SMC, on posteriors with known modes."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import special, stats

from hierbandit.mcmc.adaptation.tempered_smc import run_tempered_smc, run_tempered_smc_from

# Coordinate 0 is population-level. The third subject has only one coordinate.
SUBJECT_INDEX = np.array([[1, 2], [3, 4], [5, 6]])


def test_run_tempered_smc_narrow_distant_modes_recovers_weights():
    locations, scales = np.array([[[-1.5], [1]], [[0.1], [0.25]]])
    # The likelihood's weights on the two modes, for each subject.
    weights = np.array([[1, 0], [0.7, 0.3], [0.5, 0.5]])

    def compute_log_prior_and_likelihood(positions):
        by_subject_coordinates = np.split(positions[:, None, 1:], [2, 4], axis=2)
        modes = np.stack(
            [
                stats.norm.logpdf(coordinates, locations, scales).sum(2)
                for coordinates in by_subject_coordinates
            ],
            axis=1,
        )
        with np.errstate(divide="ignore"):
            log_likelihood = np.logaddexp.reduce(modes + np.log(weights), axis=2)
        return np.hstack(
            [-(coordinates**2).sum(2) / 2 for coordinates in by_subject_coordinates]
        ), log_likelihood

    rng = np.random.default_rng(0)
    initial_particles = np.c_[np.full(1000, 0.3), rng.normal(size=(1000, 5))]
    particles, tempered_particles = run_tempered_smc(
        compute_log_prior_and_likelihood, SUBJECT_INDEX, initial_particles, 2, rng
    )
    assert (particles[:, 0] == 0.3).all()
    evidence = stats.norm.pdf(locations, 0, np.hypot(1, scales)).T ** np.c_[[2, 2, 1]] * weights
    assert_allclose((particles[:, 1::2] < 0).mean(0), evidence[:, 0] / evidence.sum(1), atol=0.06)
    assert_allclose(particles[:, 1:3].mean(0), -1.5 / 1.01, atol=0.02)
    assert_allclose(particles[:, 1:3].std(0), 0.1 / 1.01**0.5, rtol=0.1)
    assert tempered_particles[:, 1].std() > 1.3 * particles[:, 1].std()


def test_run_tempered_smc_from_mode_outside_prior_recovers_weight():
    locations = np.array([0, 6])
    scales = np.array([0.5, 0.1])
    subject_index = np.array([[1, 2]])
    # Under a standard normal prior, the modes get 0.3 and 0.7 of the posterior.
    log_weights = np.log([0.3, 0.7]) - 2 * stats.norm.logpdf(locations, 0, np.hypot(1, scales))

    def compute_log_prior_and_likelihood(positions):
        coordinates = positions[:, 1:, None]
        modes = stats.norm.logpdf(coordinates, locations, scales).sum(1) + log_weights
        return np.array(
            [-(coordinates**2).sum(1) / 2, special.logsumexp(modes, axis=1, keepdims=True)]
        )

    rng = np.random.default_rng(0)
    population = np.c_[np.zeros(1000), rng.normal(size=(1000, 2))]
    assert (
        run_tempered_smc(
            compute_log_prior_and_likelihood, subject_index, population, 2, rng
        ).posterior.max()
        < 3
    )
    reference_positions = population + np.outer(np.arange(1000) % 10 == 0, [0, 5.5, 5.5])
    particles = run_tempered_smc_from(
        reference_positions, compute_log_prior_and_likelihood, subject_index, 1000, 2, rng
    ).posterior
    assert_allclose((particles[:, 1] > 3).mean(), 0.7, atol=0.08)


def test_run_tempered_smc_nan_likelihood_region_is_excluded():
    def compute_log_prior_and_likelihood(positions):
        coordinates = positions[:, 1:]
        return -(coordinates**2) / 2, np.where(coordinates > 0, 0, np.nan)

    rng = np.random.default_rng(1)
    particles = run_tempered_smc(
        compute_log_prior_and_likelihood,
        np.array([[1]]),
        np.c_[np.zeros(600), rng.normal(size=600)],
        2,
        rng,
    ).posterior
    assert stats.kstest(particles[::3, 1], "halfnorm").pvalue > 0.01

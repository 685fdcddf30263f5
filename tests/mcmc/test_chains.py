"""The chains, on targets with known distributions."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from hierbandit.mcmc.chains import Chains, KernelParameters, Target
from hierbandit.mcmc.kernels.independence_metropolis import MixtureProposal

STANDARD_NORMAL = Target(lambda position: (-position @ position / 2, -position), None, None)


def run_chains(target, parameters, draw_count, *, thread_count=1, report_progress=lambda _: None):
    rng = np.random.default_rng(1)
    with ThreadPoolExecutor(thread_count) as executor:
        block_index = np.arange(len(parameters.sqrt_inverse_mass_matrix))
        chains = Chains(rng.normal(size=(3, len(block_index))), block_index, rng, executor)
        return chains.run(target, parameters, draw_count, report_progress)


def test_run_population_only_transition_uses_population_tree_depth():
    parameters = KernelParameters(
        0.1,
        np.ones(3),
        full_transition_period=2,
        population_sqrt_inverse_mass_matrix=np.full(1, 0.01),
        max_tree_depth=2,
        population_max_tree_depth=4,
    )
    stats = run_chains(STANDARD_NORMAL, parameters, 20).stats
    assert [stats["n_steps"][:, phase::2].max() for phase in (0, 1)] == [3, 15]


def test_run_any_thread_count_gives_equal_draws():
    serial, parallel = (
        run_chains(
            STANDARD_NORMAL, KernelParameters(0.5, np.ones(3)), 50, thread_count=count
        ).position
        for count in (1, 3)
    )
    assert serial.shape == (3, 50, 3)
    assert_array_equal(serial, parallel)


@pytest.mark.parametrize("population_step_size", [0, 0.95])
def test_run_large_standard_normal_conserves_energy(population_step_size):
    batch = run_chains(
        STANDARD_NORMAL,
        KernelParameters(0.8, np.ones(2000), population_step_size=population_step_size),
        30,
    )
    assert np.abs(batch.stats["max_energy_error"]).max() < 1e-8


def test_run_population_step_size_gives_expected_autocorrelation():
    draws = run_chains(
        STANDARD_NORMAL,
        KernelParameters(0.3, np.ones(200), max_tree_depth=2, population_step_size=0.75),
        1000,
    ).position
    population_autocorrelation, *subject_autocorrelations = (draws[:, 1:] * draws[:, :-1]).mean(
        (0, 1)
    ) / draws.var((0, 1))
    # A step advances the phase by arcsin(step size), and the draw lies 1, 2, 2 or 3 steps away.
    expected = np.cos(np.arcsin([[0.75], [0.3]]) * [1, 2, 2, 3]).mean(1)
    assert_allclose(
        [population_autocorrelation, np.mean(subject_autocorrelations)], expected, atol=0.06
    )


@pytest.mark.parametrize(
    "overrides", [{}, {"step_size": 0.6, "population_step_size": 0.85, "max_tree_depth": 2}]
)
@pytest.mark.extended
def test_run_corrected_gradient_preserves_skewed_target(overrides):
    # The logarithm of a Gamma(3) variable.
    target = Target(
        lambda position: ((3 * position - np.exp(position)).sum(), 3 - np.exp(position)), None, None
    )
    parameters = replace(KernelParameters(0.9, np.array([0.5, 0.6])), **overrides)
    draws = run_chains(target, parameters, 2500).position[:, 50::3]
    assert stats.kstest(np.exp(draws).ravel(), "gamma", (3,)).pvalue > 0.01


@pytest.mark.extended
def test_run_high_curvature_region_preserves_target_without_divergences():
    # A standard normal, whose scale is 60 times smaller above 0.
    def compute_log_density_and_gradient(position):
        gradient = -position * np.where(position > 0, 60**2, 1)
        return gradient @ position / 2, gradient

    batch = run_chains(
        Target(compute_log_density_and_gradient, None, None),
        KernelParameters(0.15, np.ones(1)),
        3000,
    )
    assert not batch.stats["diverging"][:, 50:].any()
    draws = batch.position[:, 50::5].ravel()
    assert_allclose((draws > 0).mean(), 1 / 61, atol=0.008)
    assert stats.kstest(-draws[draws < 0], "halfnorm").pvalue > 0.01


def test_run_keyboard_interrupt_propagates_and_stops_chains():
    def raise_interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_chains(
            STANDARD_NORMAL,
            KernelParameters(0.5, np.ones(3)),
            10**9,
            report_progress=raise_interrupt,
        )


@pytest.mark.parametrize("period", [1, 3])
@pytest.mark.extended
def test_run_independence_metropolis_recovers_mode_weights(period):
    # Coordinate 0 is population-level. Subject 0 has the coordinates 1 and 2, subject 1 only 3.
    # Relative to coordinate 0, each has a narrow mode at -4 with mass 0.2, and a wide one at 4.
    subject_index = np.array([[1, 2], [3, 4]])
    weight, location, scale = np.array([[0.2, 0.8], [-4, 4], [0.5, 0.8]])

    def evaluate_mixture(position):
        z_score = (position[:, None] - location) / scale
        terms = np.log(weight) - (z_score**2 / 2 + np.log(scale)).sum(0)
        total = np.logaddexp(*terms)
        return total, -(z_score / scale) @ np.exp(terms - total)

    def compute_subject_log_density(position):
        return np.array(
            [
                evaluate_mixture(coordinates - position[0] / 4)[0]
                for coordinates in (position[1:3], position[3:])
            ]
        )

    def compute_log_density_and_gradient(position):
        gradient = np.concatenate(
            [
                evaluate_mixture(coordinates - position[0] / 4)[1]
                for coordinates in (position[1:3], position[3:])
            ]
        )
        return compute_subject_log_density(position).sum() - position[0] ** 2 / 2, np.append(
            -position[0] - gradient.sum() / 4, gradient
        )

    rng = np.random.default_rng(0)
    # Warm-up chains that never switched modes, three of four in the minor mode.
    mode_locations = np.array([-4, -4, -4, 4])[:, None, None] * np.array([0, 1, 1, 1])
    proposal = MixtureProposal.fit(
        subject_index, mode_locations + rng.normal(0, 0.7, (4, 100, 4)), rng
    )
    parameters = replace(
        KernelParameters(0.4, np.ones(4), proposal, 4),
        full_transition_period=period,
        population_sqrt_inverse_mass_matrix=np.ones(1),
    )
    target = Target(
        compute_log_density_and_gradient,
        lambda positions: np.array([*map(compute_subject_log_density, positions)]),
        subject_index,
    )
    draws = run_chains(target, parameters, 1500).position[:, 50:]
    residuals = draws[..., 1:] - draws[..., :1] / 4
    assert_allclose((residuals < 0).mean((0, 1)), 0.2, atol=0.03)
    assert_allclose(residuals[..., 2][residuals[..., 2] > 0].std(), 0.8, atol=0.05)
    assert_allclose(draws[..., 0].std(), 1, atol=0.06)

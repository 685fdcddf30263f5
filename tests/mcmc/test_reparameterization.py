"""A reparameterization is an exact change of variables, even with random parameters."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import oracles
import pymc as pm
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose

import hierbandit as hb
from hierbandit.likelihood import Likelihood
from hierbandit.mcmc.posterior import Posterior
from hierbandit.mcmc.reparameterization.conditional_normal import Quadratic
from hierbandit.mcmc.reparameterization.transform import Reparameterization, transform_forward

TABLE = oracles.generate_trial_table(0, 3, [6, 6, 6, 6])
TABLE = TABLE.assign(condition=TABLE["game"] % 2, age=TABLE["subject"] ** 2)
# The last subject misses a condition, so subjects have unequal numbers of coordinates.
TABLE = TABLE[(TABLE["subject"] < 2) | (TABLE["condition"] == 0)]
DESIGNS = {
    "default": (TABLE, {}),
    "one subject": (TABLE[TABLE["subject"] == 0], {}),
    "slopes": (TABLE, {"prior_mean": "age", "epsilon": "(0 + condition | subject)", "b": 3}),
    "shared gain": (TABLE, {"epsilon": 0.3, "b": "1"}),
    "correlated and unpooled": (TABLE, {"prior_mean": "unpooled", "correlate": "all", "lkj": 2}),
    "auxiliary slots": (
        TABLE.assign(half=TABLE["game"] // 2),
        {"prior_mean": "half", "epsilon": "(1 | subject:condition)", "b": 3},
    ),
    "one cell each": (TABLE.drop(columns="condition"), {"prior_mean": "unpooled"}),
}


class Case(NamedTuple):
    pymc_model: pm.Model
    posterior: Posterior
    reparameterization: Reparameterization
    positions: np.ndarray


QUICK_DESIGNS = ("correlated and unpooled", "auxiliary slots")
DESIGN_PARAMS = [
    name if name in QUICK_DESIGNS else pytest.param(name, marks=pytest.mark.extended)
    for name in DESIGNS
]


@pytest.fixture(scope="module", params=DESIGN_PARAMS)
def case(request):
    """A posterior with a random reparameterization, and two random positions."""
    table, formulas = DESIGNS[request.param]
    model = hb.Model(hb.RL(), hb.PowerSoftmax(), **formulas)
    trials = hb.read_trials(table, arms=range(3))
    hierarchy = model.hierarchy(trials)
    likelihood = Likelihood.from_trials(model.agent, trials, hierarchy.game_cell)
    posterior = Posterior(hierarchy, likelihood, ThreadPoolExecutor(1))

    rng = np.random.default_rng(0)
    parameter_count, _, cell_count = posterior.design.common.shape
    factor = rng.normal(size=(parameter_count, parameter_count, cell_count))
    slope = rng.normal(size=(parameter_count, cell_count))
    quadratic = Quadratic(slope, np.einsum("ikc,jkc->ijc", factor, factor))
    ridge_coefficients = rng.normal(size=(parameter_count + 1, cell_count)) / 3
    if posterior.ridge:
        ridge_coefficients[posterior.ridge.row] = 0
    scales = rng.uniform(0.2, 1, posterior.design.shapes.scales)
    reparameterization = Reparameterization(quadratic, ridge_coefficients, scales)
    positions = rng.normal(size=(2, posterior.design.size))
    return Case(model.to_pymc(trials), posterior, reparameterization, positions)


def test_log_density_any_design_equals_pymc_logp_plus_log_jacobian(case):
    pymc_model, posterior, reparameterization, positions = case
    design = posterior.design

    def compute_variables(position):
        effects, _ = transform_forward(design, posterior.ridge, reparameterization, position)
        return design.to_unconstrained(effects)

    @jax.jit
    def compute_variables_and_correction(position):
        jacobian = jax.jacfwd(lambda point: ravel_pytree(compute_variables(point))[0])(position)
        log_jacobian = jnp.linalg.slogdet(jacobian @ jacobian.T)[1] / 2
        # Auxiliary slots are standard normals that the PyMC model does not have.
        is_auxiliary = ~jacobian.any(axis=0)
        auxiliary_log_prior = -jnp.where(is_auxiliary, position**2, 0).sum() / 2
        return compute_variables(position), log_jacobian + auxiliary_log_prior

    compute_logp = pymc_model.compile_logp(mode="JAX")
    target = posterior.build_target(reparameterization)
    differences = []
    for position in positions:
        variables, correction = compute_variables_and_correction(position)
        log_density, _ = target.log_density_and_gradient(position)
        point = {
            pymc_model.rvs_to_values[pymc_model[name]].name: np.asarray(value)
            for name, value in variables.items()
        }
        differences.append(log_density - compute_logp(point) - correction)
    assert_allclose(differences[0], differences[1], atol=1e-8)


def test_gradient_any_design_equals_finite_differences(case):
    evaluate = case.posterior.build_target(case.reparameterization).log_density_and_gradient
    position = case.positions[0]
    expected = oracles.compute_central_differences(lambda point: evaluate(point)[0], position)
    assert_allclose(evaluate(position)[1], expected, rtol=1e-5, atol=1e-6)


def test_subject_log_density_one_subject_moves_only_its_term_changes(case):
    position, other_position = case.positions
    target = case.posterior.build_target(case.reparameterization)
    evaluate = target.log_density_and_gradient
    for subject, padded_indices in enumerate(target.subject_index):
        indices = padded_indices[padded_indices < len(position)]
        moved = position.copy()
        moved[indices] = other_position[indices]
        # These 19 positions take more than one batch.
        actual = target.subject_log_density(np.array([position] * 18 + [moved]))
        expected = np.zeros((19, len(target.subject_index)))
        expected[-1, subject] = evaluate(moved)[0] - evaluate(position)[0]
        assert_allclose(actual - actual[0], expected, atol=1e-8)


@pytest.mark.extended
def test_build_focus_subset_of_subjects_matches_full_target(case):
    _, posterior, reparameterization, positions = case
    if not posterior.design.subject_index.size:
        pytest.skip("the design has no random effects")
    positions = positions.copy()
    population_size = posterior.design.population_size
    positions[1, :population_size] = positions[0, :population_size]
    expected = posterior.build_target(reparameterization).subject_log_density(positions)
    focus = posterior.build_focus(reparameterization, np.array([0, 2]), 1)
    assert_allclose(focus.subject_log_density(positions), expected[:, [0, 2]])


def test_convert_positions_other_reparameterization_preserves_variables(case):
    _, posterior, source, positions = case
    target = jax.tree.map(lambda array: 1.7 * array, source)
    converted = posterior.convert_positions(source, target, positions[None])
    assert np.abs(converted - positions).max() > 0.1
    before = posterior.compute_unconstrained_draws(source, positions[None])
    after = posterior.compute_unconstrained_draws(target, converted)
    assert_allclose(ravel_pytree(before)[0], ravel_pytree(after)[0], rtol=1e-9, atol=1e-12)


def test_permute_subjects_any_design_keeps_hyperparameters_and_permutes_effects(case):
    _, posterior, reparameterization, positions = case
    permuted_positions = posterior.permute_subjects(
        reparameterization, np.tile(positions[0], (12, 1)), np.random.default_rng(0)
    )
    original = posterior.compute_effects(reparameterization, positions[0])
    permuted = [
        posterior.compute_effects(reparameterization, position) for position in permuted_positions
    ]
    for effects in permuted:
        assert_allclose(effects.scales, original.scales, atol=1e-8)
        assert_allclose(effects.common, original.common, atol=1e-8)
        assert_allclose(np.sort(effects.subject), np.sort(original.subject), atol=1e-8)
    if original.subject.size:
        assert any(not np.allclose(effects.subject, original.subject) for effects in permuted)

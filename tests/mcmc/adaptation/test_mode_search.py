"""The search for modes that no chain starts in."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import hierbandit as hb
from hierbandit.mcmc.reparameterization.design import HierarchyDesign


class BimodalGainSoftmax(hb.Policy):
    """A softmax whose gain has a low peak where the chains start, and a high one far away."""

    parameters = (hb.Parameter("location", "identity", "Normal(0, 2)"),)

    def score(self, values, belief):
        low, high = (jnp.exp(-((values["location"] - peak) ** 2) / 0.8) for peak in (0, 3.5))
        return (3 * low + 6 * high) * belief.mean


@pytest.mark.extended
def test_fit_distant_dominant_mode_matches_quadrature():
    model = hb.Model(
        hb.RL(), BimodalGainSoftmax(), prior_mean=0.5, epsilon=0.3, location="unpooled"
    )
    task = hb.Task(4, 15, 60, hb.BetaRates(2, 2))
    trials = model.simulate(task, 2, seed=1, location=np.array([3.5, 3.5]))
    fit = model.fit(trials, seed=1, progressbar=False)
    grid = np.linspace(-2, 5, 141)
    log_likelihoods = [
        model.log_likelihood(trials, location=value).reshape(2, -1).sum(1) for value in grid
    ]
    expected = grid @ special.softmax(np.add(log_likelihoods, -(grid[:, None] ** 2) / 8), axis=0)
    assert (expected > 3).all()
    assert_allclose(fit.subjects()["mean"], expected, atol=0.04)


def test_widen_cell_scales_raises_cell_sd_to_same_parameter_subject_sd(study):
    formulas = {"prior_mean": "1 + (1 | subject:condition)", "epsilon": "auto", "b": "auto"}
    hierarchy = hb.Model.load("rl", **formulas).hierarchy(study)
    names = [f"{name} {effect.name}" for name, effect in hierarchy.pooled_random_effects]
    sds, expected = np.array([[0.1, 3, 0.2, 0.5, 0.7], [0.1, 3, 3, 0.5, 0.7]])
    assert ["condition" in name for name in names] == [True, False, True, False, True]
    assert_allclose(HierarchyDesign.from_hierarchy(hierarchy).widen_cell_scales(sds), expected)

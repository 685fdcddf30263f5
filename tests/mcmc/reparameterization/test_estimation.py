"""The quadratic approximation of a likelihood, estimated from its gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hierbandit.mcmc.reparameterization.design import Effects
from hierbandit.mcmc.reparameterization.estimation import GradientSample, estimate_by_regression


@pytest.mark.parametrize(
    ("separation", "modes", "curvature"),
    [
        (1, None, 1 / (0.5**2 + 0.2**2)),
        (1, "flat", 1 / (0.5**2 + 0.2**2)),
        (1, "stiff", 1 / 0.2**2),
        (8, "stiff", 1 / 0.2**2),
        (8, "flat", 0),
    ],
)
def test_estimate_by_regression_bimodal_likelihood_gives_expected_curvature(
    separation, modes, curvature
):
    # The first parameter has two modes of width 0.2, and the second is a standard normal.
    rng = np.random.default_rng(3)
    noise = rng.normal(0, [[0.2], [1]], (40_000, 2, 1))
    linear = noise + separation / 2 * rng.choice([-1, 1], (len(noise), 1, 1)) * [[1], [0]]
    effects = Effects(np.ones((len(noise), 1)), None, None, None)
    sample = GradientSample(effects, linear, -noise / [[0.2**2], [1]], 0 * linear[:, 0], 0 * linear)
    quadratic = estimate_by_regression(None, sample, modes).quadratic
    assert_allclose(np.diag(quadratic.curvature[..., 0]), [curvature, 1], rtol=0.06, atol=1e-3)

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

from hierbandit.optimization.trust_region import POSITION_BOUND, maximize_batched


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32), dimension=st.integers(1, 5))
def test_maximize_batched_quadratics_match_bounded_least_squares(seed, dimension):
    rng = np.random.default_rng(seed)
    matrices = rng.normal(size=(6, dimension + 2, dimension)) * np.exp(
        rng.normal(0, 1, (6, 1, dimension))
    )
    targets = np.matvec(matrices, rng.normal(0, 12, (6, dimension)))

    def evaluate_objective(position, active):
        residual = np.where(active[:, None], targets - np.matvec(matrices, position), np.nan)
        return -(residual**2).sum(1) / 2, np.vecmat(residual, matrices)

    result = maximize_batched(evaluate_objective, np.zeros((6, dimension)), 1e-9)
    expected = [
        optimize.lsq_linear(matrix, target, (-POSITION_BOUND, POSITION_BOUND), "bvls")
        for matrix, target in zip(matrices, targets, strict=True)
    ]
    assert result.converged.all()
    assert_allclose(result.value, [-solution.cost for solution in expected], atol=1e-6)


def test_maximize_batched_rosenbrock_converges_unless_value_is_nan():
    def evaluate_objective(position, _):
        gradient = -np.array([optimize.rosen_der(row) for row in position])
        return -optimize.rosen(position.T) * [1, 1, np.nan], gradient

    result = maximize_batched(evaluate_objective, np.array([[-1.2, 1], [3, -4], [0, 0]]), 1e-10)
    assert_allclose(result.position[:2], 1, atol=1e-3)
    assert result.converged.tolist() == [True, True, False]

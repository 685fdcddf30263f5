"""A trust-region BFGS method that maximizes a batch of small, independent problems.

One call of the likelihood evaluates every cell. Library optimizers cannot exploit that: they solve
one problem at a time, or would share one line search and one Hessian among all cells. Here each
problem has a separate BFGS approximation and trust radius, and all problems iterate in lockstep.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hierbandit._utils.arrays import BoolArray, FloatArray

POSITION_BOUND = 15.0
"""The box constraint: the maximum absolute value of any coordinate."""

_MAX_ITERATIONS = 500
_INITIAL_RADIUS = 2.0
_MAX_RADIUS = 8.0
_MIN_RADIUS = 1e-6
_MIN_INITIAL_EIGENVALUE = 0.05
# The radius shrinks, or grows, if the actual improvement is below, or above, these fractions of
# the improvement that the quadratic model predicts.
_SHRINK_THRESHOLD = 0.1
_GROW_THRESHOLD = 0.6

type Objective = Callable[[FloatArray, BoolArray], tuple[FloatArray, FloatArray]]
"""Maps positions and an ``active`` mask to values and gradients, with one row per problem.

The results of inactive problems may be arbitrary.
"""


class OptimizeResult(NamedTuple):
    """The final iterate of each problem, and whether it is a local maximum."""

    position: FloatArray
    value: FloatArray
    negative_hessian: FloatArray
    converged: BoolArray

    def select_better(self, other: "OptimizeResult") -> "OptimizeResult":
        """Return, for each problem, the result with the higher value; this one in a tie."""
        is_better = other.value > self.value
        # The transposes move the problem axis to the end, where the mask broadcasts.
        return OptimizeResult._make(
            np.where(is_better, other_field.T, field.T).T
            for field, other_field in zip(self, other, strict=True)
        )


def maximize_batched(
    objective: Objective,
    initial_position: FloatArray,
    tolerance: float,
    negative_hessian: FloatArray | None = None,
    finite_difference_step: float = 1e-3,
    selected: BoolArray | None = None,
) -> OptimizeResult:
    """Maximize each problem of ``objective`` within the box of `POSITION_BOUND`.

    Parameters
    ----------
    objective, initial_position
        The problems, and one starting point per problem.
    tolerance
        A problem has converged once both the predicted improvement of a damped Newton step and the
        squared norm of the projected gradient are below this value.
    negative_hessian, finite_difference_step
        The initial BFGS approximations. If None, they are estimated with this step size.
    selected
        A mask of the problems to solve. The others are skipped, and get the value -inf.
    """
    problem_count = len(initial_position)
    position = initial_position.copy()
    active = np.ones(problem_count, dtype=bool) if selected is None else selected.copy()
    value, gradient = objective(position, active)
    value = np.where(active, value, -np.inf)
    if negative_hessian is None:
        negative_hessian = estimate_negative_hessian(
            objective, position, finite_difference_step, _MIN_INITIAL_EIGENVALUE
        )
    radius = np.full(problem_count, _INITIAL_RADIUS)
    for _ in range(_MAX_ITERATIONS):
        step, is_stationary = _compute_step(position, gradient, negative_hessian, radius, tolerance)
        # A radius at its minimum indicates a nonsmooth point, or the limit of rounding error.
        active &= ~is_stationary & (radius > _MIN_RADIUS)
        if not active.any():
            break
        step = np.where(active[:, None], step, 0)
        step = np.clip(position + step, -POSITION_BOUND, POSITION_BOUND) - position
        new_value, new_gradient = objective(position + step, active)
        improvement = np.subtract(new_value, value, out=np.zeros(problem_count), where=active)
        predicted = np.vecdot(step, gradient - np.matvec(negative_hessian, step) / 2)
        is_finite = active & np.isfinite(improvement + new_gradient.sum(1))

        keeps_radius = is_finite & (improvement > _SHRINK_THRESHOLD * np.abs(predicted))
        grows_radius = improvement > _GROW_THRESHOLD * predicted
        radius = np.where(grows_radius, np.minimum(3 * radius, _MAX_RADIUS), radius)
        shrunk_radius = np.maximum(np.linalg.norm(step, axis=1) / 2, _MIN_RADIUS)
        radius = np.where(keeps_radius, radius, shrunk_radius)

        negative_hessian = negative_hessian.copy()
        negative_hessian[is_finite] = _update_bfgs(
            negative_hessian[is_finite], step[is_finite], (gradient - new_gradient)[is_finite]
        )
        is_accepted = is_finite & (improvement > 0)
        position[is_accepted] += step[is_accepted]
        value[is_accepted] = new_value[is_accepted]
        gradient[is_accepted] = new_gradient[is_accepted]
    return OptimizeResult(position, value, negative_hessian, ~active & np.isfinite(value))


def estimate_negative_hessian(
    objective: Objective, position: FloatArray, step_size: float, min_eigenvalue: float
) -> FloatArray:
    """Estimate the negative Hessians by forward differences, and make them positive definite.

    Each eigenvalue is replaced by its absolute value, or by ``min_eigenvalue`` if that is larger.
    """
    problem_count, dimension = position.shape
    active = np.ones(problem_count, dtype=bool)
    _, gradient = objective(position, active)
    shifted_gradients = [
        objective(position + step_size * direction, active)[1] for direction in np.eye(dimension)
    ]
    hessian = np.nan_to_num(np.stack(shifted_gradients, axis=1) - gradient[:, None]) / step_size
    eigenvalues, eigenvectors = np.linalg.eigh((hessian + hessian.mT) / 2)
    eigenvalues = np.maximum(np.abs(eigenvalues), min_eigenvalue)
    return np.asarray((eigenvectors * eigenvalues[:, None]) @ eigenvectors.mT)


def _compute_step(
    position: FloatArray,
    gradient: FloatArray,
    negative_hessian: FloatArray,
    radius: FloatArray,
    tolerance: float,
) -> tuple[FloatArray, BoolArray]:
    """Return the damped Newton steps, and whether each problem is stationary to ``tolerance``."""
    # A coordinate at the bound is free only if its gradient points into the box.
    is_free = (np.abs(position) < POSITION_BOUND) | (position * gradient < 0)
    projected_gradient = gradient * is_free
    gradient_norm = np.linalg.norm(projected_gradient, axis=1)
    # Levenberg damping, which keeps the step within the radius.
    damping = gradient_norm / radius + 1e-12
    damped_hessian = negative_hessian * is_free[:, None] * is_free[..., None]
    damped_hessian += damping[:, None, None] * np.eye(position.shape[1])
    step = np.linalg.solve(damped_hessian, projected_gradient[..., None])[..., 0]
    linear_improvement = np.vecdot(projected_gradient, step)
    return step, (linear_improvement < tolerance) & (gradient_norm**2 < tolerance)


def _update_bfgs(
    negative_hessian: FloatArray, step: FloatArray, gradient_decrease: FloatArray
) -> FloatArray:
    """Apply the BFGS update with Powell's damping, which preserves positive definiteness."""
    predicted_decrease = np.matvec(negative_hessian, step)
    predicted_curvature = np.vecdot(step, predicted_decrease) + 1e-300
    curvature_deficit = predicted_curvature - np.vecdot(step, gradient_decrease)
    max_deficit = 0.8 * predicted_curvature
    weight = (max_deficit / np.maximum(curvature_deficit, max_deficit))[:, None]
    damped_decrease = weight * gradient_decrease + (1 - weight) * predicted_decrease

    def compute_rank_one_term(vector: FloatArray) -> FloatArray:
        scale = np.abs(np.vecdot(step, vector))[:, None, None] + 1e-300
        return np.asarray(vector[:, None] * vector[..., None] / scale)

    return (
        negative_hessian
        + compute_rank_one_term(damped_decrease)
        - compute_rank_one_term(predicted_decrease)
    )

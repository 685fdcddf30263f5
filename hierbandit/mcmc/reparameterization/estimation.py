"""Estimate a `Reparameterization`, by variational inference or by regression on draws."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import jax
import numpy as np

from hierbandit._utils.arrays import FloatArray
from hierbandit.mcmc.reparameterization.conditional_normal import Quadratic
from hierbandit.mcmc.reparameterization.design import NO_SCALE, Effects, HierarchyDesign
from hierbandit.mcmc.reparameterization.transform import Reparameterization, Ridge

_ANTITHETIC_PAIR_COUNT = 6
_INITIAL_CURVATURE = 10
_MIN_ITERATIONS = 18
_MAX_ITERATIONS = 250
_STEP_SIZE = 0.6
_DAMPING_DECAY = 0.75
# The iteration stops when no scale or mean linear predictor has moved this far over this lag.
_CONVERGENCE_TOLERANCE = 0.08
_CONVERGENCE_LAG = 4
# Further iterations, whose smaller steps average out the Monte Carlo error.
_AVERAGING_ITERATIONS = 10
_AVERAGING_STEP_SIZE = 0.2
_MAX_BACKTRACKS = 6
# A step may move a cell's linear predictors by less than this.
_TRUST_RADIUS = 2
# A gradient is clipped to this multiple of its cell's median norm plus 1.
_CLIPPING_FACTOR = 10
# Modes are well separated if the SD of the draws is this multiple of the SD within a mode.
_MODE_SEPARATION_RATIO = 7
_JITTER = 1e-12


class GradientSample(NamedTuple):
    """Values and gradients at a batch of positions, by position, (parameter,) and cell.

    Attributes
    ----------
    linear, gradient
        The linear predictors, and the log-likelihood's gradient in them.
    height, height_gradient
        `Ridge.height` and its gradient, or 0 if there is no ridge.
    """

    effects: Effects
    linear: FloatArray
    gradient: FloatArray
    height: FloatArray
    height_gradient: FloatArray


type GradientSampler = Callable[[Reparameterization, FloatArray], GradientSample]
"""Evaluates a batch of positions under a reparameterization."""


def estimate_by_variational_inference(
    design: HierarchyDesign,
    ridge: Ridge | None,
    sample_gradients: GradientSampler,
    rng: np.random.Generator,
) -> Reparameterization:
    """Fit a normal to the posterior by natural-gradient variational inference.

    Each iteration draws from the current normal, and regresses each cell's gradient on its linear
    predictors. Unlike the Hessian at a mode, this average reflects nearby regions of high or low
    curvature.
    """
    parameter_count, _, cell_count = design.common.shape
    identity = np.eye(parameter_count)[..., None]
    prior_mean = design.offset[:, None] + np.einsum("pic,i->pc", design.common, design.prior_mean)
    estimate = Reparameterization(
        Quadratic(
            _INITIAL_CURVATURE * prior_mean, np.tile(_INITIAL_CURVATURE * identity, cell_count)
        ),
        np.zeros((parameter_count + 1, cell_count)),
        np.where(design.is_odds, 1, design.scale_unit / 2),
    )

    def update_estimate(
        current: Reparameterization, step_size: float, damping_factor: float
    ) -> tuple[Reparameterization, FloatArray]:
        """Return the next estimate, and the scales and mean linear predictors of `current`."""
        positions = rng.standard_normal((_ANTITHETIC_PAIR_COUNT, design.size))
        positions[:, : len(current.scales)] = 0
        sample = clip_gradients(sample_gradients(current, np.vstack([positions, -positions])))
        (slope, curvature), ridge_coefficients, _ = estimate_by_regression(ridge, sample)
        linear_mean = sample.linear.mean(0)
        # Far from the mode, added curvature limits a step to about one unit of the link scale.
        damping = np.abs(sample.gradient.mean(0)) * damping_factor
        target = Reparameterization(
            Quadratic(slope + damping * linear_mean, curvature + damping * identity),
            ridge_coefficients,
            _update_scales(design, sample.effects),
        )
        updated = _step_with_backtracking(
            sample_gradients, current, target, step_size, linear_mean, design.size
        )
        return updated, np.append(current.scales / design.scale_unit, sample.linear.mean((0, 2)))

    history = []
    for iteration in range(_MAX_ITERATIONS):
        estimate, statistics = update_estimate(estimate, _STEP_SIZE, _DAMPING_DECAY**iteration)
        history.append(statistics)
        if iteration >= _MIN_ITERATIONS:
            change = np.abs(statistics - history[iteration - _CONVERGENCE_LAG]).max()
            if change < _CONVERGENCE_TOLERANCE:
                break
    for _ in range(_AVERAGING_ITERATIONS):
        estimate = update_estimate(estimate, _AVERAGING_STEP_SIZE, 0)[0]
    return estimate


def clip_gradients(sample: GradientSample) -> GradientSample:
    """Clip outlying gradients, and set non-finite ones to 0: one could dominate a regression."""
    gradient = np.where(np.isfinite(sample.gradient), sample.gradient, 0)
    norm = np.abs(gradient * sample.linear.std(0)).sum(1, keepdims=True)
    max_norm = _CLIPPING_FACTOR * (np.median(norm, axis=0) + 1)
    return sample._replace(gradient=gradient * max_norm / np.maximum(norm, max_norm))


def estimate_by_regression(
    ridge: Ridge | None, sample: GradientSample, modes: Literal["stiff", "flat"] | None = None
) -> Reparameterization:
    """Linearize `ridge`, and fit a concave quadratic to each cell's gradients in `sample`.

    Parameters
    ----------
    modes
        How to treat a multimodal cell. By default the quadratic is as wide as all its modes
        together, so a step in the hyperparameters moves the cell out of a narrow mode. A
        ``"stiff"`` quadratic is as narrow as each mode, so the cell does not move. That fails if a
        subject has random effects at two levels, which would be apportioned as if the cell lay
        between the modes. A ``"flat"`` quadratic has no slope or curvature along the direction
        between well-separated modes, where both estimates are mostly noise.
    """
    linear, gradient = sample.linear.copy(), sample.gradient
    ridge_slopes = sample.height_gradient.mean(0)
    ridge_residual = sample.height - (ridge_slopes * linear).sum(1)
    ridge_intercept = ridge_residual.mean(0)
    if ridge is not None:
        linear[:, ridge.row] -= ridge_residual - ridge_intercept
        gradient = gradient + gradient[:, [ridge.row]] * (sample.height_gradient - ridge_slopes)

    # From here on, the axes are cell, parameter and draw.
    draw_count, parameter_count, _ = linear.shape
    centred_linear = (linear - linear.mean(0)).T
    centred_gradient = (gradient - gradient.mean(0)).T
    covariance = centred_linear @ centred_linear.mT / draw_count
    cholesky = np.linalg.cholesky(covariance + _JITTER * np.eye(parameter_count))
    whitening = np.linalg.inv(cholesky)
    white_curvature = _fit_symmetric_slope(
        whitening @ centred_linear, -cholesky.mT @ centred_gradient
    )
    eigenvalues, eigenvectors = np.linalg.eigh(white_curvature)
    white_curvature = (eigenvectors * np.maximum(eigenvalues, 0)[:, None]) @ eigenvectors.mT

    mean_gradient = gradient.mean(0)
    residual = cholesky.mT @ centred_gradient + white_curvature @ whitening @ centred_linear
    # This estimates how far the curvature within the modes exceeds that of the regression.
    residual_covariance = residual @ residual.mT / draw_count
    if modes == "stiff":
        white_curvature += residual_covariance
    elif modes == "flat":
        eigenvalues, eigenvectors = np.linalg.eigh(residual_covariance)
        is_unimodal = eigenvalues < _MODE_SEPARATION_RATIO**2
        projection = (eigenvectors * is_unimodal[:, None]) @ eigenvectors.mT
        white_curvature = projection @ white_curvature @ projection
        mean_gradient = np.matvec(whitening.mT @ projection @ cholesky.mT, mean_gradient.T).T

    curvature = (whitening.mT @ white_curvature @ whitening).T
    slope = mean_gradient + (curvature * linear.mean(0)).sum(1)
    return Reparameterization(
        Quadratic(slope, curvature),
        np.vstack([ridge_slopes, ridge_intercept]),
        sample.effects.scales.mean(0),
    )


def _step_with_backtracking(
    sample_gradients: GradientSampler,
    current: Reparameterization,
    target: Reparameterization,
    step_size: float,
    linear_mean: FloatArray,
    coordinate_count: int,
) -> Reparameterization:
    """Step towards `target`, less far for each cell that would leave its trust region."""
    scales = _interpolate(step_size, current.scales, target.scales)
    cell_step_sizes = np.full(linear_mean.shape[1], step_size)
    for _ in range(_MAX_BACKTRACKS):
        interpolate = partial(_interpolate, cell_step_sizes)
        candidate = Reparameterization(
            jax.tree.map(interpolate, current.quadratic, target.quadratic),
            interpolate(current.ridge_coefficients, target.ridge_coefficients),
            scales,
        )
        linear_at_origin = sample_gradients(candidate, np.zeros((1, coordinate_count))).linear[0]
        is_in_trust_region = np.abs(linear_at_origin - linear_mean).max(0) < _TRUST_RADIUS
        if is_in_trust_region.all():
            break
        cell_step_sizes = np.where(is_in_trust_region, cell_step_sizes, cell_step_sizes / 3)
    return candidate


def _interpolate(fraction: float | FloatArray, start: FloatArray, end: FloatArray) -> FloatArray:
    return start + fraction * (end - start)


def _fit_symmetric_slope(regressors: FloatArray, responses: FloatArray) -> FloatArray:
    """Regress `responses` on whitened `regressors` (cell, parameter, draw), under symmetry.

    Each off-diagonal element has two estimates, which generalized least squares combines. The
    weights matter: a parameter that all subjects share hardly varies, so a slope on it is mostly
    noise, while the slope of its gradient is precise.
    """
    slope = responses @ regressors.mT / regressors.shape[-1]
    residual = responses - slope @ regressors
    variances, basis = np.linalg.eigh(residual @ residual.mT)
    variances = np.maximum(variances, 0)[:, None] + _JITTER
    weighted = (basis.mT @ slope @ basis) * variances / (variances + variances.mT)
    symmetric: FloatArray = basis @ (weighted + weighted.mT) @ basis.mT
    return symmetric


def _update_scales(design: HierarchyDesign, effects: Effects) -> FloatArray:
    """Update the SDs by a compromise between expectation-maximization and MacKay's faster rule.

    `effects` is a batch with equal scales. Correlations stay at 0 until there are MCMC draws.
    """
    scales = effects.scales[0]
    # One pseudo-observation of half a unit keeps an unidentified SD from converging to 0.
    degrees_of_freedom = np.ones(len(scales))
    sum_of_squares = (design.scale_unit / 2) ** 2
    for slot_scale_index, level_effects in (
        (design.subject_scale_index, effects.subject),
        (design.cell_scale_index, effects.cell),
    ):
        is_pooled = slot_scale_index != NO_SCALE
        scale_index = slot_scale_index[is_pooled]
        z_scores = level_effects[:, is_pooled]
        group_count = z_scores.shape[2]
        # A weight of 0 on the posterior variance would be EM, and a weight of 1 MacKay's rule.
        discount = 0.7 * np.minimum(z_scores.var(0).mean(1), 1)
        mean_square = (z_scores**2).mean((0, 2)) - discount
        np.add.at(degrees_of_freedom, scale_index, group_count * (1 - discount))
        np.add.at(sum_of_squares, scale_index, group_count * mean_square * scales[scale_index] ** 2)
    # Along a direction that the data do not identify, only its prior bounds an SD.
    degrees_of_freedom += [
        max(-scale * prior.compute_log_density_gradient(scale), 0)
        for prior, scale in zip(design.scale_priors, scales, strict=True)
    ]
    return np.where(design.is_odds, scales, np.sqrt(sum_of_squares / degrees_of_freedom))

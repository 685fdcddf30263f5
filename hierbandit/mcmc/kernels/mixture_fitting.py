"""Fit a mixture of linear regressions to each subject's draws, by expectation-maximization (EM).

The response is the subject's coordinates, and the regressors are a constant and the
population-level coordinates. Arrays have these axes:

    coordinates     (subject, coordinate, draw)
    regressors      (regressor, draw)
    responsibility  (subject, component, draw)
    residuals       (subject, component, coordinate, draw)
    coefficients    (subject, component, coordinate, regressor)
    cholesky        (subject, component, coordinate, coordinate)
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from hierbandit._utils.arrays import FloatArray

EM_ITERATION_COUNT = 8
# The quantiles that partition the draws into the initial components: coarse ones along the
# direction of skewness, and fine ones along the principal axis of a coarse one.
_COARSE_QUANTILES = (0.5, 0.85, 0.97)
_FINE_QUANTILES = (1 / 3, 2 / 3)
# The number of pseudo-observations that shrink a component's slopes towards 0.
_SLOPE_PRIOR_COUNT = 20
# A component's covariance is shrunk towards this fraction of the pooled covariance.
_COVARIANCE_PRIOR_SCALE = 0.5
# The radius of the wide component exceeds that of a typical draw by this many standard deviations.
_WIDE_EXTRA_RADIUS = 2.6


class _EmResult(NamedTuple):
    coefficients: FloatArray
    cholesky: FloatArray
    responsibility: FloatArray
    residuals: FloatArray


def fit_components(
    coordinates: FloatArray, regressors: FloatArray, is_fine: bool
) -> tuple[FloatArray, FloatArray]:
    """Return each component's regression coefficients and the Cholesky factor of its covariance.

    The last two components are not fitted by EM: an inflated version of the pooled regression, and
    a standard normal. ``is_fine`` adds three subcomponents for each coarse component.
    """
    subject_count, size, draw_count = coordinates.shape
    regressor_products = (regressors[:, None] * regressors).reshape(-1, draw_count).T
    penalty = np.diag(np.append(1e-9, _SLOPE_PRIOR_COUNT * (regressors[1:] ** 2).mean(1) + 1e-9))

    def fit_regressions(
        responsibility: FloatArray, prior_covariance: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Run the M-step, a weighted ridge regression: coefficients, residuals and covariance."""
        gram_shape = (*responsibility.shape[:2], *penalty.shape)
        gram = (responsibility @ regressor_products).reshape(gram_shape) + penalty
        cross_products = (coordinates[:, None] * responsibility[:, :, None]) @ regressors.T
        coefficients = np.linalg.solve(gram, cross_products.mT).mT
        residuals = coordinates[:, None] - coefficients @ regressors
        scatter = (residuals * responsibility[:, :, None]) @ residuals.mT
        effective_count = responsibility.sum(-1)[..., None, None]
        degrees_of_freedom = np.maximum(effective_count - len(regressors) / 2, effective_count / 2)
        covariance = (scatter + size * prior_covariance) / (degrees_of_freedom + size)
        return coefficients, residuals, covariance

    def run_em(responsibility: FloatArray, prior_covariance: FloatArray) -> _EmResult:
        for _ in range(EM_ITERATION_COUNT):
            coefficients, residuals, covariance = fit_regressions(responsibility, prior_covariance)
            cholesky = np.linalg.cholesky(covariance)
            distance, log_determinant = compute_mahalanobis(residuals, np.linalg.inv(cholesky))
            log_weight = np.log(responsibility.sum(-1, keepdims=True) + 1)
            log_joint = log_weight - log_determinant - distance / 2
            responsibility = np.exp(subtract_component_maximum(log_joint)[0])
            responsibility /= responsibility.sum(1, keepdims=True)
        return _EmResult(coefficients, cholesky, responsibility, residuals)

    pooled_coefficients, pooled_residuals, pooled_covariance = fit_regressions(
        np.ones((subject_count, 1, draw_count)), np.eye(size)
    )
    pooled_cholesky = np.linalg.cholesky(pooled_covariance)
    whitened = (np.linalg.inv(pooled_cholesky) @ pooled_residuals)[:, 0]
    coarse = run_em(_partition_by_skewness(whitened), _COVARIANCE_PRIOR_SCALE * pooled_covariance)
    components = [(coarse.coefficients, coarse.cholesky)]
    if is_fine:
        parent_covariance = np.repeat(
            coarse.cholesky @ coarse.cholesky.mT, len(_FINE_QUANTILES) + 1, axis=1
        )
        fine = run_em(_split_components(coarse), _COVARIANCE_PRIOR_SCALE**2 * parent_covariance)
        components.append((fine.coefficients, fine.cholesky))
    inflation = 1 + _WIDE_EXTRA_RADIUS / np.sqrt(size)
    identity = np.broadcast_to(np.eye(size), pooled_covariance.shape)
    components.append((pooled_coefficients, inflation * pooled_cholesky))
    components.append((np.zeros_like(pooled_coefficients), identity))
    coefficients, cholesky = zip(*components, strict=True)
    return np.hstack(coefficients), np.hstack(cholesky)


def compute_mahalanobis(
    residuals: FloatArray, inverse_cholesky: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the squared Mahalanobis distances, and each Cholesky factor's log determinant."""
    whitened = inverse_cholesky @ residuals
    diagonal = np.diagonal(inverse_cholesky, axis1=-2, axis2=-1)
    return (whitened**2).sum(-2), -np.log(diagonal).sum(-1, keepdims=True)


def subtract_component_maximum(log_density: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return ``log_density`` minus its maximum over the components, and that maximum."""
    maximum = log_density.max(axis=1)
    return log_density - maximum[:, None], maximum


def _partition_by_skewness(whitened: FloatArray) -> FloatArray:
    """Return one-hot responsibilities along the direction of skewness, finest in the long tail."""
    skewness = (whitened * (whitened**2).sum(1, keepdims=True)).mean(-1)
    quantile = np.vecmat(skewness, whitened).argsort().argsort() / whitened.shape[-1]
    component = np.searchsorted(_COARSE_QUANTILES, quantile)
    responsibility: FloatArray = np.eye(len(_COARSE_QUANTILES) + 1)[component].mT
    return responsibility


def _split_components(coarse: _EmResult) -> FloatArray:
    """Return responsibilities that partition each component along its principal axis."""
    principal_axis = np.linalg.svd(coarse.cholesky)[0][..., 0]
    principal_sd = np.linalg.matrix_norm(coarse.cholesky, ord=2)[..., None]
    z_score = np.vecmat(principal_axis, coarse.residuals) / principal_sd
    subcomponent = np.searchsorted(ndtri(_FINE_QUANTILES), z_score)
    indicators = np.eye(len(_FINE_QUANTILES) + 1)[subcomponent].mT
    responsibility: FloatArray = coarse.responsibility[:, :, None] * indicators
    return responsibility.reshape(len(responsibility), -1, responsibility.shape[-1])

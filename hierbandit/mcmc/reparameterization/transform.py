"""Coordinates in which the posterior is near a standard normal, at any random-effect SDs.

If each cell's log-likelihood were quadratic in its linear predictors, all effects would be jointly
normal given the random-effect SDs. Block elimination, level by level, whitens that normal at a cost
that is linear in the number of cells. The result is centred where the data are informative and
non-centred where they are not.

Real likelihoods also have a curved ridge: the data identify the product of the policy's gain and
the contrast between the arms' values far better than either factor. So the gain's effects are then
shifted by the ridge's nonlinear part. That is a shear, whose Jacobian determinant is 1.

This is only a change of variables: a poor approximation slows the sampler, but adds no bias.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierbandit._utils.arrays import IntArray
from hierbandit.mcmc.reparameterization.conditional_normal import ConditionalNormal, Quadratic
from hierbandit.mcmc.reparameterization.design import Effects, HierarchyDesign
from hierbandit.specification.equations import Tensor

# A random-effect SD is this multiple of a softplus. That is logarithmic near 0 but linear in the
# upper tail, where a log transform would give a weakly identified SD a high-curvature region.
_SOFTPLUS_SCALE = 0.25
# The change in an unconstrained scale for each unit of its coordinate.
_SCALE_COORDINATE_UNIT = 0.3


class Reparameterization(NamedTuple):
    """The parameters of `transform_forward`.

    Attributes
    ----------
    quadratic
        An approximation to each cell's log-likelihood, after the shear.
    ridge_coefficients
        By cell, a linear approximation to `Ridge.height`: a coefficient for each parameter's linear
        predictor, and then the intercept.
    scales
        ``Effects.scales`` at the origin.
    """

    quadratic: Quadratic
    ridge_coefficients: Tensor
    scales: Tensor


@dataclass(frozen=True)
class Ridge:
    """The gain's `row` of the linear predictors, and its log as a function of the other rows."""

    row: int
    height: Callable[[Array], Array]


def build_identity_reparameterization(design: HierarchyDesign) -> Reparameterization:
    """Return the coordinates for a flat likelihood, which are the non-centred ones."""
    parameter_count, _, cell_count = design.common.shape
    quadratic = Quadratic(
        np.zeros((parameter_count, cell_count)),
        np.zeros((parameter_count, parameter_count, cell_count)),
    )
    ridge_coefficients = np.zeros((parameter_count + 1, cell_count))
    return Reparameterization(quadratic, ridge_coefficients, np.ones(design.shapes.scales))


def transform_forward(
    design: HierarchyDesign,
    ridge: Ridge | None,
    reparameterization: Reparameterization,
    position: Array,
) -> tuple[Effects, Array]:
    """Return the effects at `position`, and the log Jacobian of the unconstrained variables."""
    scales, log_jacobian = _compute_scales(
        design, reparameterization, design.split(position).scales
    )
    normal = ConditionalNormal.from_quadratic(design, reparameterization.quadratic, scales)
    unsheared = normal.unwhiten(design.split(position))
    effects = _apply_shear(design, ridge, reparameterization, unsheared, sign=1)
    return effects, log_jacobian + normal.log_jacobian


def transform_inverse(
    design: HierarchyDesign,
    ridge: Ridge | None,
    reparameterization: Reparameterization,
    effects: Effects,
) -> Array:
    """Return the position of `effects`: the inverse of `transform_forward`."""
    normal = ConditionalNormal.from_quadratic(design, reparameterization.quadratic, effects.scales)
    whitened = normal.whiten(_apply_shear(design, ridge, reparameterization, effects, sign=-1))
    unconstrained = _unconstrain_scales(design, effects.scales)
    origin = _unconstrain_scales(design, reparameterization.scales)
    coordinates = whitened._replace(scales=(unconstrained - origin) / _SCALE_COORDINATE_UNIT)
    return jnp.concatenate([level.ravel() for level in coordinates])


def compute_subject_log_jacobian(
    design: HierarchyDesign, reparameterization: Reparameterization, scales: Array
) -> Array:
    """Return the log Jacobian of each subject's random effects, given the hyperparameters."""
    normal = ConditionalNormal.from_quadratic(design, reparameterization.quadratic, scales)
    return normal.subject.log_jacobian.at[design.cell_subject].add(normal.cell.log_jacobian)


def _compute_scales(
    design: HierarchyDesign, reparameterization: Reparameterization, coordinates: Array
) -> tuple[Array, Array]:
    """Return ``Effects.scales`` at `coordinates`, and the log Jacobian of their logarithms."""
    origin = _unconstrain_scales(design, reparameterization.scales)
    unconstrained = origin + _SCALE_COORDINATE_UNIT * coordinates
    sds = _SOFTPLUS_SCALE * design.scale_unit * jax.nn.softplus(unconstrained)
    is_sd = ~design.is_odds
    log_jacobian = (jax.nn.log_sigmoid(unconstrained) - jnp.log(sds)) @ is_sd
    # The inner `where` keeps the exponential of a large SD from making the gradient NaN.
    odds = jnp.exp(jnp.where(design.is_odds, unconstrained, 0))
    return jnp.where(design.is_odds, odds, sds), log_jacobian


def _unconstrain_scales(design: HierarchyDesign, scales: Array) -> Array:
    """Return the inverse softplus of each SD, and the logarithm of each odds."""
    softplus = scales / (_SOFTPLUS_SCALE * design.scale_unit)
    return jnp.where(design.is_odds, jnp.log(scales), softplus + jnp.log(-jnp.expm1(-softplus)))


def _apply_shear(
    design: HierarchyDesign,
    ridge: Ridge | None,
    reparameterization: Reparameterization,
    effects: Effects,
    sign: int,
) -> Effects:
    """Shift the gain's effects by the nonlinear part of `ridge`. ``sign=-1`` is the inverse."""
    if ridge is None:
        return effects
    linear = design.compute_linear_predictors(effects)
    coefficients = reparameterization.ridge_coefficients
    residual = ridge.height(linear) - (coefficients[:-1] * linear).sum(0) - coefficients[-1]
    precision = reparameterization.quadratic.curvature[ridge.row, ridge.row]
    gain_design, gain_rows = design.select_parameter(ridge.row)
    # The shift is the mean of the gain's effects, given a normal observation of the residual.
    observation = Quadratic((sign * precision * residual)[None], precision[None, None])
    normal = ConditionalNormal.from_quadratic(gain_design, observation, effects.scales)
    shift = normal.unwhiten(Effects._make(map(jnp.zeros, gain_design.shapes)))
    return effects._replace(
        common=_add_to_rows(effects.common, gain_rows.common, shift.common),
        subject=_add_to_rows(effects.subject, gain_rows.subject, shift.subject),
        cell=_add_to_rows(effects.cell, gain_rows.cell, shift.cell),
    )


def _add_to_rows(array: Array, row_indices: IntArray, addends: Array) -> Array:
    """Return ``array.at[row_indices].add(addends)``, as elementwise operations that XLA fuses."""
    shape = (len(row_indices), len(array), *[1] * (addends.ndim - 1))
    one_hot = np.eye(len(array))[row_indices].reshape(shape)
    return array + sum(mask * addend for mask, addend in zip(one_hot, addends, strict=True))

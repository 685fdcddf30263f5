"""The normal posterior of the effects under a quadratic log-likelihood, given the scales.

Cells are independent given their subject, and subjects given the common effects. So the Cholesky
factor is block sparse, and is computed by eliminating cells, then subjects, then common effects.
Every array has its batch of cells or subjects on the last axis.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from hierbandit.mcmc.reparameterization.design import Effects, HierarchyDesign, multiply_batched
from hierbandit.specification.equations import Tensor


class Quadratic(NamedTuple):
    """``slope @ x - x @ curvature @ x / 2`` in each cell's linear predictors ``x``."""

    slope: Tensor
    curvature: Tensor


class LevelNormal(NamedTuple):
    """The normal of one level's effects ``x``, given the contribution ``y`` of the levels above.

    ``factor @ x + coupling @ (y, -1)`` is standard normal.

    Attributes
    ----------
    factor, inverse_factor_transpose
        The upper Cholesky factor of the precision, and the transpose of its inverse.
    log_jacobian
        The log determinant of `unwhiten`.
    """

    factor: Array
    inverse_factor_transpose: Array
    coupling: Array
    log_jacobian: Array

    @classmethod
    def from_curvature(cls, curvature: Array, cross_curvature: Array) -> Self:
        """Combine a standard normal prior with the `curvature` in x and that between x and y."""
        size = len(curvature)
        if size == 0:
            return cls(curvature, curvature, cross_curvature, jnp.zeros(curvature.shape[-1]))
        if size == 1:
            sd = jax.lax.rsqrt(curvature + 1)
            return cls((curvature + 1) * sd, sd, sd * cross_curvature, jnp.log(sd[0, 0]))

        # Gaussian elimination gives the Cholesky factor and its inverse. On thousands of small
        # matrices it is several times faster than LAPACK.
        def eliminate_row(rows: Array, one_hot: Array) -> tuple[Array, tuple[Array, Array, Array]]:
            row = (rows * one_hot[:, None, None]).sum(0)
            pivot = (row[:size] * one_hot[:, None]).sum(0)
            row = row * jax.lax.rsqrt(pivot)
            return rows - row[:size, None] * row, (row[:size], row[size:], pivot)

        identity = jnp.broadcast_to(jnp.eye(size)[..., None], curvature.shape)
        augmented = jnp.concatenate([curvature + identity, identity], axis=1)
        scanned: tuple[Array, tuple[Array, Array, Array]] = jax.lax.scan(
            eliminate_row, augmented, jnp.eye(size)
        )
        factor, inverse, pivots = scanned[1]
        coupling = _compute_cross_product(inverse.swapaxes(0, 1), cross_curvature)
        return cls(factor, inverse, coupling, -jnp.log(pivots).sum(0) / 2)

    def unwhiten(self, whitened: Array, upper_levels: Array) -> Array:
        """Return the effects that `whiten` maps to `whitened`."""
        inverse_factor = self.inverse_factor_transpose.swapaxes(0, 1)
        return multiply_batched(inverse_factor, whitened - self._compute_offset(upper_levels))

    def whiten(self, effects: Array, upper_levels: Array) -> Array:
        """Map this level's `effects` to standard normal coordinates, given `upper_levels`."""
        return multiply_batched(self.factor, effects) + self._compute_offset(upper_levels)

    def _compute_offset(self, upper_levels: Array) -> Array:
        return multiply_batched(self.coupling[:, :-1], upper_levels) - self.coupling[:, -1]


class ConditionalNormal(NamedTuple):
    """The joint normal of the common, subject-level and cell-level effects, given `scales`."""

    design: HierarchyDesign
    scales: Array
    common: LevelNormal
    subject: LevelNormal
    cell: LevelNormal

    @classmethod
    def from_quadratic(cls, design: HierarchyDesign, quadratic: Quadratic, scales: Array) -> Self:
        """Combine the effects' normal priors with the log-likelihood `quadratic`."""
        slope, curvature = quadratic
        cell_design = (design.cell * design.compute_loadings(scales)[1])[..., None]
        subject_design = design.compute_subject_design(scales)
        common_design = design.common * design.prior_sd[:, None]
        prior_mean = design.offset[:, None] + multiply_batched(
            design.common, design.prior_mean[:, None]
        )

        def sum_by_subject(by_cell: Array) -> Array:
            subject_count = design.shapes.subject[1]
            return jax.ops.segment_sum(
                by_cell.T, design.cell_subject, subject_count, indices_are_sorted=True
            ).T

        # The slope is one more column of the curvature: that of a variable that is fixed at -1.
        slope = slope - multiply_batched(curvature, prior_mean)
        augmented = jnp.concatenate([curvature, slope[:, None]], axis=1)
        cross_curvature = _compute_cross_product(cell_design, augmented)
        cell_curvature = _compute_cross_product(cross_curvature[:, :-1].swapaxes(0, 1), cell_design)
        cell = LevelNormal.from_curvature(cell_curvature, cross_curvature)
        # Each elimination leaves its Schur complement.
        augmented -= _compute_cross_product(cell.coupling[:, :-1], cell.coupling)

        curvature = augmented[:, :-1]
        common_columns = _compute_cross_product(curvature, common_design)
        augmented = jnp.concatenate([common_columns, augmented[:, -1:]], axis=1)
        subject_columns = _compute_cross_product(curvature, subject_design)
        subject = LevelNormal.from_curvature(
            sum_by_subject(_compute_cross_product(subject_design, subject_columns)),
            sum_by_subject(_compute_cross_product(subject_design, augmented)),
        )

        augmented = jnp.einsum("pic,pjc->ij", common_design, augmented)
        augmented -= jnp.einsum("kis,kjs->ij", subject.coupling[:, :-1], subject.coupling)
        common = LevelNormal.from_curvature(augmented[:, :-1, None], augmented[:, -1:, None])
        return cls(design, scales, common, subject, cell)

    @property
    def log_jacobian(self) -> Array:
        """The log determinant of `unwhiten`, up to a constant."""
        levels = (self.common, self.subject, self.cell)
        return sum((level.log_jacobian.sum() for level in levels), jnp.zeros(()))

    def unwhiten(self, whitened: Effects) -> Effects:
        """Return the effects at the standard normal coordinates `whitened`."""
        standardized = self.common.unwhiten(whitened.common[:, None], jnp.zeros((0, 1)))
        subject = self.subject.unwhiten(whitened.subject, standardized)
        cell = self.cell.unwhiten(whitened.cell, self._sum_upper_levels(standardized, subject))
        common = self.design.prior_mean + self.design.prior_sd * standardized[:, 0]
        return Effects(self.scales, common, subject, cell)

    def whiten(self, effects: Effects) -> Effects:
        """Return the standard normal coordinates of `effects`."""
        standardized = ((effects.common - self.design.prior_mean) / self.design.prior_sd)[:, None]
        return Effects(
            self.scales,
            self.common.whiten(standardized, jnp.zeros((0, 1))),
            self.subject.whiten(effects.subject, standardized),
            self.cell.whiten(effects.cell, self._sum_upper_levels(standardized, effects.subject)),
        )

    def _sum_upper_levels(self, standardized_common: Array, subject: Array) -> Array:
        """Return what the common and subject-level effects add to each cell's linear predictors."""
        design = self.design
        subject_term = multiply_batched(
            design.compute_subject_design(self.scales), subject[:, design.cell_subject]
        )
        common = standardized_common * design.prior_sd[:, None]
        return multiply_batched(design.common, common) + subject_term


def _compute_cross_product(left: Tensor, right: Tensor) -> Array:
    """Return ``left.T @ right`` for each matrix of a batch."""
    return jnp.sum(left[:, :, None] * right[:, None], axis=0)

"""A quadrature rule for a Beta prior and for every posterior within a horizon of outcomes.

In the angle ``arcsin(sqrt(rate))``, each such Beta distribution is at least as wide as one with the
most outcomes, so the trapezoid rule converges exponentially. Towards rates 0 and 1, where the prior
density may be infinite, a double-exponential transform clusters the nodes. Gauss-Jacobi nodes of
the prior would be fewer, but do not cover the rates to which data can shift a narrow prior.

Nodes are equally spaced in a grid coordinate. Coordinates from 0 to `span` map almost linearly
onto angles from 0 to pi / 2, and those outside that interval map into the endpoint clusters.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierbandit._utils.numerics import expand_first_axis, sum_rows

LOG_ZERO = -1e30
"""A finite substitute for log(0)."""

# These constants minimize the worst error against the exact mixture of Betas, over a sweep of
# priors, gammas and outcome sequences like the one in the tests.
_NODES_PER_SQRT_HORIZON = 3.0
_EXTRA_NODE_COUNT = 22
_ANGLE_SCALE_FACTOR = 1.29
_CLUSTERING_STRENGTH = 0.55
_MAX_GRID_EXTENSION = 3.62
_SUPPORT_MARGIN = 5.5
_TAIL_NODE_COUNT = 60
_MIN_SUMMED_SHAPE = 1e-6


class BetaPrior(NamedTuple):
    """The prior Beta(mean * weight, complement * weight).

    `complement` is 1 minus `mean`, in full precision even where `mean` rounds to 1.
    """

    mean: Array
    complement: Array
    weight: Array


def compute_beta_quadrature(prior: BetaPrior, horizon: int) -> tuple[Array, Array, Array]:
    """Return each node's log rate, log(1 - rate) and log prior mass, along the first axis."""
    alpha = prior.mean * prior.weight
    beta = prior.complement * prior.weight
    # The rule's accuracy is insensitive to the node positions, so only masses need derivatives.
    mean, complement, weight = jax.lax.stop_gradient(prior)
    max_weight = weight + horizon + 1
    angle_scale = _ANGLE_SCALE_FACTOR / jnp.sqrt(max_weight)
    span = np.pi / 2 / angle_scale

    def compute_grid_offset(distance: Array) -> Array:
        """Return the offset from an endpoint within which no prior or posterior has mass.

        `distance` is that of the prior mean from the endpoint.
        """
        angle = jnp.minimum(
            jnp.arcsin(jnp.sqrt(distance)) - _SUPPORT_MARGIN / jnp.sqrt(weight),
            jnp.arcsin(jnp.sqrt(distance * weight / max_weight))
            - _SUPPORT_MARGIN / jnp.sqrt(max_weight),
        )
        position = jnp.maximum(angle / angle_scale, 0)
        return jnp.maximum(position + jnp.log(-jnp.expm1(-position)), -_MAX_GRID_EXTENSION)

    node_count = math.ceil(_NODES_PER_SQRT_HORIZON * math.sqrt(horizon)) + _EXTRA_NODE_COUNT
    node_index = expand_first_axis(np.arange(node_count), mean)
    lower_offset = compute_grid_offset(mean)
    upper_offset = compute_grid_offset(complement)
    spacing = (span - upper_offset - lower_offset) / (node_count - 1)
    log_rate, log_complement, log_jacobian = _transform_grid(
        lower_offset + spacing * node_index, span, angle_scale
    )
    log_mass = alpha * log_rate + beta * log_complement + log_jacobian

    # Where the grid is truncated, all omitted nodes represent a rate of 0, or of 1. Their mass is
    # added to the end node, which is moved to that rate.
    log_distances = []
    for end_index, shape, offset, log_distance in (
        (0, alpha, lower_offset, log_rate),
        (node_count - 1, beta, upper_offset, log_complement),
    ):
        is_truncated_end = (node_index == end_index) & (offset == -_MAX_GRID_EXTENSION)
        log_mass_with_tail = jnp.logaddexp(
            log_mass[end_index], _compute_log_tail_mass(shape, spacing, span, angle_scale)
        )
        log_mass = jnp.where(is_truncated_end, log_mass_with_tail, log_mass)
        log_distances.append(jnp.where(is_truncated_end, LOG_ZERO, log_distance))
    log_rate, log_complement = log_distances
    return log_rate, log_complement, jax.nn.log_softmax(log_mass, axis=0)


def _compute_clustering(coordinate: Array, span: Array) -> tuple[Array, Array]:
    """Return the outward displacement of `coordinate`, and the displaced position's derivative."""
    lower_term = _CLUSTERING_STRENGTH * jnp.exp(-coordinate)
    upper_term = _CLUSTERING_STRENGTH * jnp.exp(coordinate - span)
    return upper_term - lower_term, 1 + lower_term + upper_term


def _transform_grid(
    coordinate: Array, span: Array, angle_scale: Array
) -> tuple[Array, Array, Array]:
    """Return the log rate and log(1 - rate) at `coordinate`, and the logit's log Jacobian."""
    displacement, clustering_derivative = _compute_clustering(coordinate, span)
    left = coordinate + displacement
    right = (span - coordinate) - displacement
    # The angle is angle_scale * (softplus(left) - softplus(-right)); pi / 2 minus it is symmetric.
    left_decay = jnp.exp(-jnp.abs(left))
    right_decay = jnp.exp(-jnp.abs(right))
    softplus_correction = jnp.log1p(left_decay) - jnp.log1p(right_decay)
    log_sine = jnp.log(jnp.sin(angle_scale * (jnp.clip(left, 0, span) + softplus_correction)))
    log_cosine = jnp.log(jnp.sin(angle_scale * (jnp.clip(right, 0, span) - softplus_correction)))
    angle_derivative = (
        angle_scale * -jnp.expm1(-span) * jax.nn.sigmoid(left) * jax.nn.sigmoid(right)
    )
    log_jacobian = jnp.log(angle_derivative * clustering_derivative) - log_sine - log_cosine
    return 2 * log_sine, 2 * log_cosine, log_jacobian


def _compute_log_tail_mass(shape: Array, spacing: Array, span: Array, angle_scale: Array) -> Array:
    """Return the log mass beyond a truncated end, where the prior is a power of the rate.

    `shape` is the Beta distribution's shape parameter at that end.
    """
    tail_index = expand_first_axis(np.arange(1, _TAIL_NODE_COUNT + 1), spacing)
    coordinate = -_MAX_GRID_EXTENSION - spacing * tail_index
    displacement, clustering_derivative = _compute_clustering(coordinate, span)
    position = coordinate + displacement
    summed_shape = jnp.maximum(shape, _MIN_SUMMED_SHAPE)
    mass = sum_rows(jnp.exp(2 * summed_shape * (position - position[0])) * clustering_derivative)
    log_first_angle = jnp.log(angle_scale * -jnp.expm1(-span)) + position[0]
    # A smaller shape has mass beyond the tail nodes. That remainder is an integral, 1 / (2 shape).
    remainder = (
        (1 - shape / summed_shape)
        / (2 * spacing)
        * jnp.exp(-2 * _MIN_SUMMED_SHAPE * log_first_angle)
    )
    remainder = jnp.where(shape < _MIN_SUMMED_SHAPE, remainder, 0)
    return 2 * summed_shape * log_first_angle + jnp.log(shape * mass + remainder) - jnp.log(shape)

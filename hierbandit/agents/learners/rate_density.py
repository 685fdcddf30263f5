"""Representations of the density of a reward rate that has a Beta prior.

However outcomes and change points interleave, the density after n outcomes is the prior times a
polynomial of degree n. As an explicit mixture of Betas, it costs n operations per outcome.

- `MomentRepresentation` is exact with n / 2 numbers, but its terms have both signs, so rounding
  errors can double with each outcome.
- `QuadratureRepresentation` serves longer histories. Its terms are all positive, and its size grows
  as the square root of n.
- `LogQuadratureRepresentation` serves the longest. An outcome can raise a node's mass by about one
  nat, so after about 600 outcomes a mass that had underflowed could matter, unless redraws from the
  prior keep every mass within floating-point range.

Each has `prior`, `update_posterior` and `compute_excess_second_moment`. The excess of a moment is
its value under the posterior minus its value under the prior.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import optimization_barrier, stop_gradient

from hierbandit._utils.numerics import expand_first_axis, repeat_rows, safe_log, sum_rows
from hierbandit.agents.learners.quadrature import LOG_ZERO, BetaPrior, compute_beta_quadrature

MAX_EXACT_HORIZON = 16
MAX_LINEAR_HORIZON = 500
_UNDERFLOW_THRESHOLD = 1e-200


class MomentRepresentation(NamedTuple):
    """A density as the expectations of the prior's monic orthogonal (Jacobi) polynomials.

    The polynomials obey ``rate * P[k] = P[k + 1] + diagonal[k] P[k] + subdiagonal[k] P[k - 1]``, so
    multiplying a density by the rate mixes only neighbouring moments. Under the prior all of them
    are 0, and the first is the mean minus the prior mean. Tuples start at k = 1; XLA vectorizes
    them better than the shifted rows of one array.
    """

    prior_mean: Array
    prior_complement: Array
    diagonal: tuple[Array, ...]
    subdiagonal: tuple[Array, ...]

    @classmethod
    def from_prior(cls, prior: BetaPrior, horizon: int) -> "MomentRepresentation":
        """Keep each moment that can be non-zero and affect the first within `horizon` outcomes."""
        mean, complement, weight = prior
        degree = expand_first_axis(np.arange(1.0, math.ceil(horizon / 2) + 1), mean)
        # The coefficients of the Beta distribution's continued fraction are positive, so their sums
        # have no cancellation.
        shared_factor = weight + (2 * degree - 1)
        even = (
            degree
            * (complement * weight + (degree - 1))
            / ((weight + (2 * degree - 2)) * shared_factor)
        )
        odd = (
            (mean * weight + degree)
            * (weight + (degree - 1))
            / (shared_factor * (shared_factor + 1))
        )
        subdiagonal = even * jnp.concatenate([mean[None], odd[:-1]])
        return cls(mean, complement, tuple(even + odd), tuple(subdiagonal))

    @property
    def prior(self) -> tuple[Array, ...]:
        """The prior's moments."""
        return tuple(map(jnp.zeros_like, self.diagonal))

    def update_posterior(
        self, posterior: tuple[Array, ...], survival: Array, reward: Array
    ) -> tuple[tuple[Array, ...], Array]:
        """Mix `posterior` with the prior and apply `reward`; return it with its excess mean."""
        # The likelihood is (rate - loss) up to a sign, which cancels in the normalization.
        loss = 1 - reward
        moments: list[Array | int] = [0, *posterior, 0]
        signed_prior_evidence = jnp.where(reward == 1, self.prior_mean, -self.prior_complement)
        normalizer = 1 / (signed_prior_evidence + survival * moments[1])
        # Without the barrier, XLA sums this factor's gradient twice.
        factor = optimization_barrier(survival * normalizer)
        recurrence = enumerate(zip(self.diagonal, self.subdiagonal, strict=True), start=1)
        first_moment, *higher_moments = (
            factor
            * (
                moments[degree + 1]
                + (diagonal - loss) * moments[degree]
                + subdiagonal * moments[degree - 1]
            )
            for degree, (diagonal, subdiagonal) in recurrence
        )
        first_moment += normalizer * self.subdiagonal[0]
        return (first_moment, *higher_moments), first_moment

    def compute_excess_second_moment(self, posterior: tuple[Array, ...]) -> Array:
        """Return the excess of (rate - prior mean)². It needs a horizon of one more outcome."""
        second_moment = posterior[1] if len(posterior) > 1 else 0
        return (self.diagonal[0] - self.prior_mean) * posterior[0] + second_moment


class QuadratureRepresentation(NamedTuple):
    """A density as unnormalized masses at the nodes of `compute_beta_quadrature`, and their sum."""

    prior_mean: Array
    node_rate: Array
    node_complement: Array
    prior_mass: Array

    @classmethod
    def from_prior(cls, prior: BetaPrior, horizon: int) -> "QuadratureRepresentation":
        """Compute the nodes for `horizon` outcomes, and their masses under `prior`."""
        return cls(prior.mean, *map(jnp.exp, compute_beta_quadrature(prior, horizon)))

    @property
    def prior(self) -> tuple[Array, Array]:
        """The prior's masses, and their sum."""
        return self.prior_mass, jnp.ones_like(self.prior_mean)

    def guard_underflow(self, hazard_rate: Array) -> "QuadratureRepresentation":
        """Make beliefs NaN unless redraws at `hazard_rate` keep every mass from underflowing."""
        is_safe = hazard_rate * self.prior_mass.min(axis=0) > _UNDERFLOW_THRESHOLD
        return self._replace(prior_mean=jnp.where(is_safe, self.prior_mean, jnp.nan))

    def update_posterior(
        self, posterior: tuple[Array, Array], survival: Array, reward: Array
    ) -> tuple[tuple[Array, Array], Array]:
        """Mix `posterior` with the prior and apply `reward`; return it with its excess mean."""
        mass, total_mass = posterior
        # Only the ratio of the two mixture weights matters. With its whole derivative assigned to
        # the prior's weight, the backward pass needs no earlier masses, so none are stored.
        posterior_weight = survival / total_mass
        detached_weight = stop_gradient(posterior_weight)
        ratio = 1 - (posterior_weight - detached_weight) * jnp.where(
            detached_weight > _UNDERFLOW_THRESHOLD, 1 / detached_weight, 0
        )
        predictive = (
            detached_weight * mass
            + repeat_rows((1 - survival) * ratio, len(mass)) * self.prior_mass
        )
        mass = predictive * jnp.where(reward == 1, self.node_rate, self.node_complement)
        total_mass = sum_rows(mass)
        return (mass, total_mass), sum_rows(mass * self.node_rate) / total_mass - self.prior_mean

    def compute_excess_second_moment(self, posterior: tuple[Array, Array]) -> Array:
        """Return the excess of (rate - prior mean)²."""
        mass, total_mass = posterior
        excess_mass = mass / total_mass - self.prior_mass
        return sum_rows(excess_mass * (self.node_rate - self.prior_mean) ** 2)


class LogQuadratureRepresentation(NamedTuple):
    """A density as normalized log masses: slower, but a mass cannot be lost to underflow."""

    prior_mean: Array
    log_node_rate: Array
    log_node_complement: Array
    prior: Array

    @classmethod
    def from_prior(cls, prior: BetaPrior, horizon: int) -> "LogQuadratureRepresentation":
        """Compute the nodes for `horizon` outcomes, and their log masses under `prior`."""
        return cls(prior.mean, *compute_beta_quadrature(prior, horizon))

    def update_posterior(
        self, posterior: Array, survival: Array, reward: Array
    ) -> tuple[Array, Array]:
        """Mix `posterior` with the prior and apply `reward`; return it with its excess mean."""
        log_survival, log_redraw = (
            jnp.where(probability > 0, safe_log(probability), LOG_ZERO)
            for probability in (survival, 1 - survival)
        )
        log_mass = jnp.logaddexp(log_survival + posterior, log_redraw + self.prior)
        log_mass += jnp.where(reward == 1, self.log_node_rate, self.log_node_complement)
        mass = jnp.exp(log_mass)
        total_mass = sum_rows(mass)
        excess_mean = sum_rows(mass * jnp.exp(self.log_node_rate)) / total_mass - self.prior_mean
        return log_mass - jnp.log(total_mass), excess_mean

    def compute_excess_second_moment(self, posterior: Array) -> Array:
        """Return the excess of (rate - prior mean)²."""
        distance = jnp.exp(self.log_node_rate) - self.prior_mean
        return sum_rows((jnp.exp(posterior) - jnp.exp(self.prior)) * distance**2)


type Representation = MomentRepresentation | QuadratureRepresentation | LogQuadratureRepresentation


def select_representation(prior: BetaPrior, horizon: int) -> Representation:
    """Return the representation for games with at most `horizon` outcomes of an arm."""
    if horizon <= MAX_EXACT_HORIZON:
        return MomentRepresentation.from_prior(prior, horizon)
    if horizon <= MAX_LINEAR_HORIZON:
        return QuadratureRepresentation.from_prior(prior, horizon)
    return LogQuadratureRepresentation.from_prior(prior, horizon)

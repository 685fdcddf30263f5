"""Independence Metropolis steps for all subjects at once, from mixtures fitted to earlier draws.

Subjects are conditionally independent given the population-level parameters, so one evaluation of
the likelihood accepts or rejects a proposal for each of them. These steps cross between the modes
of a subject's posterior, which NUTS seldom does, and make a unimodal subject's draws nearly
independent.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit.mcmc.kernels.mixture_fitting import (
    EM_ITERATION_COUNT,
    compute_mahalanobis,
    fit_components,
    subtract_component_maximum,
)

type SubjectLogDensity = Callable[[FloatArray], FloatArray]
"""Maps positions with equal population-level coordinates to an array (position, subject)."""


class _ByComponentKind(NamedTuple):
    """A constant for each kind of component. The wide one proposes undiscovered modes."""

    fitted: float
    wide: float
    standard_normal: float


_DEGREES_OF_FREEDOM = _ByComponentKind(fitted=8.0, wide=4.0, standard_normal=60.0)
_WEIGHT_OFFSETS = _ByComponentKind(fitted=0.002, wide=0.08, standard_normal=0.002)
_MAX_TRAINING_DRAW_COUNT = 2400


class MixtureProposal(NamedTuple):
    """A mixture of multivariate Student t distributions for each subject.

    Attributes
    ----------
    subject_index
        Each subject's coordinates in a position. Shorter rows are padded with the length of a
        position; a padding coordinate is standard normal noise that nothing reads.
    weights
        The mixture weights. This and the following arrays have the axes (subject, component, ...).
    coefficients
        The regression of each component's location on a constant and the population-level
        coordinates. A mode that the data determine shifts in a subject's coordinates as those
        change.
    cholesky, inverse_cholesky
        The Cholesky factor of each component's scale matrix, and its inverse.
    """

    subject_index: IntArray
    weights: FloatArray
    coefficients: FloatArray
    cholesky: FloatArray
    inverse_cholesky: FloatArray

    @classmethod
    def fit(
        cls,
        subject_index: IntArray,
        positions: FloatArray,
        rng: np.random.Generator,
        is_fine: bool = False,
    ) -> "MixtureProposal":
        """Fit the mixtures to ``positions``, whose leading axes are flattened.

        With ``is_fine`` there are about four times as many components, for narrow, curved ridges.
        """
        draws = positions.reshape(-1, positions.shape[-1])
        draws = draws[:: math.ceil(len(draws) / _MAX_TRAINING_DRAW_COUNT)]
        coordinates = _gather_subject_coordinates(subject_index, draws, rng)
        regressors = np.vstack([np.ones(len(draws)), draws.T[: subject_index.min()]])
        # Every fourth block of consecutive draws is held out, to estimate the weights.
        block_length = np.clip(len(draws) // 20, 1, 5)
        is_held_out = np.arange(len(draws)) // block_length % 4 == 2
        coefficients, cholesky = fit_components(
            coordinates[..., ~is_held_out], regressors[:, ~is_held_out], is_fine
        )
        weights = np.full(coefficients.shape[:2], 1 / coefficients.shape[1])
        proposal = cls(subject_index, weights, coefficients, cholesky, np.linalg.inv(cholesky))
        log_density = proposal._compute_component_log_densities(
            coordinates[..., is_held_out], regressors[:, is_held_out]
        )
        density = np.exp(subtract_component_maximum(log_density)[0])
        for _ in range(EM_ITERATION_COUNT):
            joint_density = weights[..., None] * density
            weights = (joint_density / joint_density.sum(1, keepdims=True)).mean(-1)
        # A chain leaves a minor mode sooner if that mode is proposed more often than it occurs.
        weights = np.sqrt(weights + proposal._expand_to_components(_WEIGHT_OFFSETS))
        return proposal._replace(weights=weights / weights.sum(1, keepdims=True))

    def select_subjects(self, subjects: IntArray) -> "MixtureProposal":
        """Return the proposal for the subjects with the indices ``subjects``."""
        return MixtureProposal._make(array[subjects] for array in self)

    def step(
        self,
        subject_log_density: SubjectLogDensity,
        position: FloatArray,
        sweep_count: int,
        rng: np.random.Generator,
    ) -> FloatArray:
        """Return the position after ``sweep_count`` Metropolis steps for each subject."""
        candidates, log_proposal = self.propose(position, sweep_count, rng)
        log_ratio = subject_log_density(candidates) - log_proposal
        subjects = np.arange(len(self.subject_index))
        accepted_index = np.zeros(len(subjects), dtype=int)
        negative_log_uniforms = rng.standard_exponential((sweep_count, len(subjects)))
        for sweep, threshold in enumerate(negative_log_uniforms, 1):
            is_accepted = log_ratio[sweep] + threshold > log_ratio[accepted_index, subjects]
            accepted_index[is_accepted] = sweep
        return select_candidates(self.subject_index, candidates, accepted_index)

    def propose(
        self, position: FloatArray, proposal_count: int, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Return the candidates, and their log proposal densities by candidate and subject.

        The candidates are ``position``, followed by ``proposal_count`` proposals. ``position`` can
        have several rows with equal population-level coordinates. The densities omit the standard
        normal's normalizing constant, as `HierarchyDesign.compute_subject_log_prior` does.
        """
        positions = np.atleast_2d(position)
        current = _gather_subject_coordinates(self.subject_index, positions, rng)
        regressors = np.append(1, positions[0])[: self.coefficients.shape[-1], None]
        proposed = self._draw_coordinates(regressors, proposal_count, rng)
        coordinates = np.concatenate([current, proposed], axis=-1)
        # The additional last column receives the padding coordinates.
        candidates = np.tile(np.append(positions[0], 0), (coordinates.shape[-1], 1))
        candidates[:, self.subject_index] = np.moveaxis(coordinates, -1, 0)
        is_padding = self.subject_index == positions.shape[1]
        padding_energy = np.where(is_padding[..., None], coordinates**2, 0).sum(1) / 2
        shifted, maximum = subtract_component_maximum(
            self._compute_component_log_densities(coordinates, regressors)
        )
        log_density = maximum + np.log(np.vecmat(self.weights, np.exp(shifted))) + padding_energy
        return candidates[:, :-1], log_density.T + coordinates.shape[1] / 2 * np.log(2)

    def _expand_to_components(self, constants: _ByComponentKind) -> FloatArray:
        return np.repeat(constants, [self.weights.shape[1] - 2, 1, 1])

    def _draw_coordinates(
        self, regressors: FloatArray, proposal_count: int, rng: np.random.Generator
    ) -> FloatArray:
        """Return proposals with the axes (subject, coordinate, proposal)."""
        subject_count, size = self.subject_index.shape
        uniform = rng.random((subject_count, proposal_count, 1))
        component = (self.weights.cumsum(1)[:, None, :-1] < uniform).sum(-1)
        nu = self._expand_to_components(_DEGREES_OF_FREEDOM)[component]
        noise = rng.standard_normal((*component.shape, size))
        noise *= np.sqrt(nu / rng.chisquare(nu))[..., None]
        subject = np.arange(subject_count)[:, None]
        location = (self.coefficients @ regressors)[subject, component, :, 0]
        proposals: FloatArray = (location + np.matvec(self.cholesky[subject, component], noise)).mT
        return proposals

    def _compute_component_log_densities(
        self, coordinates: FloatArray, regressors: FloatArray
    ) -> FloatArray:
        """Return log densities (subject, component, point), plus ``size / 2 * log(π)``."""
        size = coordinates.shape[1]
        nu = self._expand_to_components(_DEGREES_OF_FREEDOM)[:, None]
        distance, log_determinant = compute_mahalanobis(
            coordinates[:, None] - self.coefficients @ regressors, self.inverse_cholesky
        )
        constant = gammaln((nu + size) / 2) - gammaln(nu / 2) - size / 2 * np.log(nu)
        log_density: FloatArray = (
            constant - log_determinant - (nu + size) / 2 * np.log1p(distance / nu)
        )
        return log_density


def select_candidates(
    subject_index: IntArray, candidates: FloatArray, candidate_index: IntArray
) -> FloatArray:
    """Return positions in which subject s has the coordinates of ``candidate_index[..., s]``.

    The population-level coordinates are those of the first candidate.
    """
    size = candidates.shape[1]
    source_index = np.zeros((*candidate_index.shape[:-1], size + 1), dtype=int)
    source_index[..., subject_index] = candidate_index[..., None]
    return candidates[source_index[..., :-1], np.arange(size)]


def _gather_subject_coordinates(
    subject_index: IntArray, positions: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Return an array (subject, coordinate, position), with standard normal noise as padding."""
    coordinates = np.take(positions.T, subject_index, axis=0, mode="clip")
    is_padding = subject_index == positions.shape[1]
    coordinates[is_padding] = rng.standard_normal(coordinates[is_padding].shape)
    return coordinates

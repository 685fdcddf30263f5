"""Find the modes of each subject's posterior by tempered sequential Monte Carlo (SMC).

A Markov chain seldom finds a distant, narrow mode. Here the particles start from the population
distribution, and the likelihood's inverse temperature rises from 0 to 1. Subjects are conditionally
independent given the population-level parameters, so one evaluation of the likelihood serves one
particle of every subject. The particles are used only for adaptation.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit.mcmc.kernels.independence_metropolis import MixtureProposal, select_candidates

type LogPriorAndLikelihood = Callable[[FloatArray], FloatArray]
"""Maps positions to an array (2, position, subject) of log priors and log-likelihoods."""

# Each temperature increment keeps the ESS above this fraction of the particle count.
_MIN_ESS_FRACTION = 0.5
_MAX_STAGE_COUNT = 24
# The number of stages in which every subject is at inverse temperature 1.
_FINAL_STAGE_COUNT = 2
# `Particles.tempered` is from the last stage below this inverse temperature.
_SNAPSHOT_INVERSE_TEMPERATURE = 0.5
# The candidate increments, as fractions of the distance to inverse temperature 1.
_INCREMENT_FRACTIONS = np.geomspace(1e-5, 1, 60)
# A fine mixture would overfit with no more particles per coordinate than this.
_FINE_PARTICLES_PER_COORDINATE = 10


class Particles(NamedTuple):
    """Positions with equal population-level coordinates.

    Attributes
    ----------
    posterior
        Particles from each subject's conditional posterior.
    tempered
        Particles from a stage with a lower inverse temperature, which retain the minor modes.
    """

    posterior: FloatArray
    tempered: FloatArray


def run_tempered_smc(
    log_prior_and_likelihood: LogPriorAndLikelihood,
    subject_index: IntArray,
    particles: FloatArray,
    move_count: int,
    rng: np.random.Generator,
) -> Particles:
    """Move ``particles`` from the subjects' prior to their conditional posteriors.

    Each stage reweights, resamples, and applies ``move_count`` independence Metropolis steps.
    """
    particle_count = len(particles)
    particle_index = np.arange(particle_count)[:, None]
    subjects = np.arange(len(subject_index))
    is_fine = particle_count > _FINE_PARTICLES_PER_COORDINATE * subject_index.shape[1]

    def evaluate_log_terms(positions: FloatArray) -> FloatArray:
        log_terms = log_prior_and_likelihood(positions)
        return np.where(np.isfinite(log_terms), log_terms, -1e100)

    def select_second_half(is_selected: BoolArray) -> IntArray:
        """Return each particle's index in two stacked sets: in the second where ``is_selected``."""
        return np.where(is_selected, particle_index + particle_count, particle_index)

    log_terms = evaluate_log_terms(particles)
    inverse_temperature = np.zeros(len(subjects))
    tempered = particles
    final_stage_count = 0
    for _ in range(_MAX_STAGE_COUNT):
        log_likelihood = log_terms[1]
        increment = _choose_temperature_increment(log_likelihood, 1 - inverse_temperature)
        inverse_temperature += increment
        ancestors = _resample_systematically(softmax(increment * log_likelihood, axis=0), rng)
        particles = select_candidates(subject_index, particles, ancestors)
        log_terms = log_terms[:, ancestors, subjects]

        proposal = MixtureProposal.fit(subject_index, particles, rng, is_fine)
        for _ in range(move_count):
            candidates, log_proposal = proposal.propose(particles, particle_count, rng)
            log_terms = np.hstack([log_terms, evaluate_log_terms(candidates[particle_count:])])
            log_ratio = log_terms[0] + inverse_temperature * log_terms[1] - log_proposal
            current, proposed = np.split(log_ratio, 2)
            is_accepted = proposed + rng.standard_exponential(proposed.shape) > current
            accepted_index = select_second_half(is_accepted)
            particles = select_candidates(subject_index, candidates, accepted_index)
            log_terms = log_terms[:, accepted_index, subjects]

        tempered = select_candidates(
            subject_index,
            np.vstack([tempered, particles]),
            select_second_half(inverse_temperature < _SNAPSHOT_INVERSE_TEMPERATURE),
        )
        if (inverse_temperature > 1 - 1e-9).all():
            final_stage_count += 1
        if final_stage_count == _FINAL_STAGE_COUNT:
            break
    return Particles(particles, tempered)


def run_tempered_smc_from(
    reference_positions: FloatArray,
    log_prior_and_likelihood: LogPriorAndLikelihood,
    subject_index: IntArray,
    particle_count: int,
    move_count: int,
    rng: np.random.Generator,
) -> Particles:
    """Run tempered SMC from a mixture fitted to ``reference_positions``, instead of the prior."""
    reference = MixtureProposal.fit(subject_index, reference_positions, rng, is_fine=True)

    def compute_log_reference_and_ratio(positions: FloatArray) -> FloatArray:
        _, log_reference = reference.propose(positions, 0, rng)
        log_posterior = log_prior_and_likelihood(positions).sum(0)
        return np.array([log_reference, log_posterior - log_reference])

    candidates, _ = reference.propose(reference_positions[0], particle_count, rng)
    return run_tempered_smc(
        compute_log_reference_and_ratio, subject_index, candidates[1:], move_count, rng
    )


def _choose_temperature_increment(
    log_likelihood: FloatArray, max_increment: FloatArray
) -> FloatArray:
    """Return each subject's largest increment that keeps the ESS, or else the smallest one."""
    increments = _INCREMENT_FRACTIONS[:, None] * max_increment
    weights = softmax(increments[:, None] * log_likelihood, axis=1)
    keeps_ess = 1 / (weights**2).sum(1) > _MIN_ESS_FRACTION * len(log_likelihood)
    return np.asarray(np.where(keeps_ess, increments, 0).max(axis=0).clip(increments[0]))


def _resample_systematically(weights: FloatArray, rng: np.random.Generator) -> IntArray:
    """Return ancestor indices (particle, subject). Copies of a particle are adjacent."""
    particle_count = len(weights)
    quantiles = (np.arange(particle_count) + rng.random()) / particle_count
    ancestors = [np.searchsorted(cumulative, quantiles) for cumulative in weights.cumsum(0).T]
    return np.minimum(ancestors, particle_count - 1).T

"""Initial distributions for the tempered SMC search for the modes of subjects' posteriors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hierbandit._utils.arrays import FloatArray
from hierbandit.mcmc.adaptation.tempered_smc import (
    Particles,
    run_tempered_smc,
    run_tempered_smc_from,
)
from hierbandit.mcmc.posterior import Posterior
from hierbandit.mcmc.reparameterization.design import Effects
from hierbandit.mcmc.reparameterization.transform import Reparameterization


class SearchBudget(NamedTuple):
    """The number of particles, and of Metropolis steps per particle in each SMC stage."""

    particle_count: int
    move_count: int


FULL_SEARCH = SearchBudget(particle_count=320, move_count=2)
SMALL_SEARCH = SearchBudget(particle_count=96, move_count=1)
# The number of permutations of the subjects for each particle.
_PERMUTATION_COUNT = 3
# A search with wider cell-level SDs runs if one grows by _MIN_SD_RATIO, and succeeds if a subject's
# log-likelihood rises by more than _MIN_LOG_LIKELIHOOD_GAIN.
_MIN_SD_RATIO = 2
_MIN_LOG_LIKELIHOOD_GAIN = 20


@dataclass(frozen=True)
class ModeSearch:
    """Mode searches conditional on the population-level coordinates of ``position``."""

    posterior: Posterior
    reparameterization: Reparameterization
    position: FloatArray
    rng: np.random.Generator

    def search_from_population(self, budget: SearchBudget = FULL_SEARCH) -> Particles:
        """Start every subject's particles from the population distribution."""
        return self._search_from_prior(self._compute_effects(), budget)

    def search_from_other_subjects(self, particles: Particles) -> Particles:
        """Start every subject's particles near the other subjects' ``particles``.

        Particles from the population seldom reach a narrow mode in its tail. Such a mode tends to
        be shared by several subjects, so it suffices that one of them has found it.
        """
        reference_positions = self.posterior.permute_subjects(
            self.reparameterization, np.tile(particles.posterior, (_PERMUTATION_COUNT, 1)), self.rng
        )
        return run_tempered_smc_from(
            reference_positions,
            self._compute_log_prior_and_likelihood,
            self.posterior.design.subject_index,
            FULL_SEARCH.particle_count,
            FULL_SEARCH.move_count,
            self.rng,
        )

    def search_with_wider_sds(self, particles: Particles) -> FloatArray | None:
        """Search with cell-level SDs that let one subject's cells occupy different modes.

        Returns the new particles if they fit some subject far better than ``particles``, else None.
        """
        effects = self._compute_effects()
        wider_scales = self.posterior.design.widen_cell_scales(effects.scales)
        if (wider_scales < _MIN_SD_RATIO * effects.scales).all():
            return None
        wider = self._search_from_prior(effects._replace(scales=wider_scales), FULL_SEARCH)
        before = self._compute_mean_log_likelihood(particles)
        after = self._compute_mean_log_likelihood(wider)
        return wider.posterior if (after - before).max() > _MIN_LOG_LIKELIHOOD_GAIN else None

    def _compute_effects(self) -> Effects:
        return self.posterior.compute_effects(self.reparameterization, self.position)

    def _compute_log_prior_and_likelihood(self, positions: FloatArray) -> FloatArray:
        return self.posterior.compute_subject_log_densities(self.reparameterization, positions)

    def _compute_mean_log_likelihood(self, particles: Particles) -> FloatArray:
        """Return each subject's mean log-likelihood over every tenth particle."""
        _, log_likelihood = self._compute_log_prior_and_likelihood(particles.posterior[::10])
        return np.asarray(log_likelihood.mean(0))

    def _search_from_prior(self, effects: Effects, budget: SearchBudget) -> Particles:
        """Run tempered SMC from the population that the hyperparameters in ``effects`` define."""
        initial_particles = self.posterior.draw_subjects(
            self.reparameterization, effects, budget.particle_count, self.rng
        )
        return run_tempered_smc(
            self._compute_log_prior_and_likelihood,
            self.posterior.design.subject_index,
            initial_particles,
            budget.move_count,
            self.rng,
        )

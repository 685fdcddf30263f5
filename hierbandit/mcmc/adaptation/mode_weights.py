"""Compare the mass of population-level modes between which the chains cannot move.

A mode with larger random-effect SDs has a higher likelihood and a lower joint density, so neither
quantity ranks the modes. The marginal density of the population-level parameters does.
"""

import numpy as np
from scipy.special import logsumexp

from hierbandit._utils.arrays import BoolArray, FloatArray
from hierbandit.mcmc.chains import Target
from hierbandit.mcmc.kernels.independence_metropolis import MixtureProposal

_DRAWS_PER_CHAIN = 8
_IMPORTANCE_SAMPLE_COUNT = 127
# A chain's mode is negligible if its log marginal density is below the best chain's by
# _MIN_LOG_DENSITY_GAP nats plus _STANDARD_ERROR_COUNT standard errors.
_MIN_LOG_DENSITY_GAP = 8
_STANDARD_ERROR_COUNT = 3


def find_chains_in_negligible_modes(
    target: Target, proposal: MixtureProposal, positions: FloatArray, rng: np.random.Generator
) -> BoolArray:
    """Mark each chain whose mode has negligible mass, given ``positions`` by chain and draw."""
    draw_count = positions.shape[1]
    late_draws = np.linspace(draw_count // 2, draw_count - 1, _DRAWS_PER_CHAIN).astype(int)
    log_marginals = np.array(
        [
            [_estimate_log_marginal(target, proposal, position, rng) for position in chain]
            for chain in positions[:, late_draws]
        ]
    )
    mean = log_marginals.mean(1)
    variance_of_mean = log_marginals.var(1, ddof=1) / _DRAWS_PER_CHAIN
    standard_error = np.sqrt(variance_of_mean + variance_of_mean[mean.argmax()])
    threshold = _MIN_LOG_DENSITY_GAP + _STANDARD_ERROR_COUNT * standard_error
    is_negligible: BoolArray = mean.max() - mean > threshold
    return is_negligible


def _estimate_log_marginal(
    target: Target, proposal: MixtureProposal, position: FloatArray, rng: np.random.Generator
) -> float:
    """Estimate the unnormalized log marginal density of the population-level coordinates.

    The subjects' coordinates are integrated out by importance sampling.
    """
    candidates, log_proposal = proposal.propose(position, _IMPORTANCE_SAMPLE_COUNT, rng)
    subject_log_densities = target.subject_log_density(candidates)
    # The first candidate is `position`, which is not a draw from the proposal.
    log_weights = np.nan_to_num(subject_log_densities - log_proposal, nan=-np.inf)[1:]
    log_joint = np.asarray(target.log_density_and_gradient(position)[0])
    return float(log_joint - subject_log_densities[0].sum() + logsumexp(log_weights, axis=0).sum())

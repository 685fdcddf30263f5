"""Independence Metropolis steps from a fitted mixture, on a known target."""

import numpy as np
from scipy import stats

from hierbandit.mcmc.kernels.independence_metropolis import MixtureProposal


def test_step_curved_ridge_preserves_target_and_accepts_more_when_fine():
    def compute_subject_log_density(positions):
        return (
            -(positions[:, :1] ** 2 + ((positions[:, 1:] - positions[:, :1] ** 2) / 0.03) ** 2) / 2
        )

    rng = np.random.default_rng(2)
    along, across = rng.normal(size=(2, 2000))
    draws = np.c_[along, along**2 + 0.03 * across]
    acceptance_rate = {}
    for is_fine in (False, True):
        proposal = MixtureProposal.fit(np.array([[0, 1]]), draws, rng, is_fine)
        updated = np.array(
            [proposal.step(compute_subject_log_density, position, 1, rng) for position in draws]
        )
        acceptance_rate[is_fine] = (updated != draws).any(1).mean()
        assert stats.kstest(updated[:, 0], "norm").pvalue > 0.01
        assert stats.kstest((updated[:, 1] - updated[:, 0] ** 2) / 0.03, "norm").pvalue > 0.01
    assert acceptance_rate[True] > 1.5 * acceptance_rate[False]

"""The mass of population-level modes, where the integral over subjects is known."""

import numpy as np
import pytest

from hierbandit.mcmc.adaptation.mode_weights import find_chains_in_negligible_modes
from hierbandit.mcmc.chains import Target
from hierbandit.mcmc.kernels.independence_metropolis import MixtureProposal

SUBJECT_COUNT = 20


WIDE_LOG_SD = 1.0


@pytest.mark.parametrize(
    ("log_odds", "expected"),
    [(16, [True, False] * 2), (3, [False] * 4), (-3, [False] * 4), (-16, [False, True] * 2)],
)
def test_find_chains_in_negligible_modes_marks_only_low_mass_mode(log_odds, expected):
    # The first coordinate is the log of the others' SD. The wide mode has these log odds, and
    # always the lower density, since each subject's integral is proportional to the SD.
    def compute_subject_log_density(position):
        return -((position[..., 1:] / np.exp(position[..., :1])) ** 2) / 2

    def compute_log_density(position):
        log_prior = np.logaddexp(
            -200 * position[0] ** 2, log_odds - 200 * (position[0] - WIDE_LOG_SD) ** 2
        )
        return log_prior - SUBJECT_COUNT * position[0] + compute_subject_log_density(
            position
        ).sum(), None

    rng = np.random.default_rng(0)
    subject_index = np.arange(1, SUBJECT_COUNT + 1)[:, None]
    log_sd = rng.normal(np.array([0, WIDE_LOG_SD] * 2)[:, None, None], 0.05, (4, 200, 1))
    draws = np.concatenate(
        [log_sd, np.exp(log_sd) * rng.normal(size=(4, 200, SUBJECT_COUNT))], axis=-1
    )
    proposal = MixtureProposal.fit(subject_index, draws, rng)
    target = Target(compute_log_density, compute_subject_log_density, subject_index)
    assert find_chains_in_negligible_modes(target, proposal, draws, rng).tolist() == expected

"""DBM's moments (up to 16 trials) and nodes (beyond) against the exact mixture of Betas."""

import itertools

import numpy as np
import oracles
import pytest

import hierbandit as hb
from hierbandit.agents.agent import Agent
from hierbandit.agents.state import Feedback
from hierbandit.agents.trial_inputs import GameInputs
from hierbandit.likelihood.replay import replay_games

MEANS = (1e-5, 0.01, 0.3, 0.5, 0.9, 0.999)
WEIGHTS = (0.01, 0.5, 6, 100, 1e4)
GAMMAS = (0.9, 0.9999, 1)
EXPONENT = 10.0


def generate_sequences(trial_count):
    """Return 5 stationary and 3 switching outcome sequences, with shape (sequence, trial)."""
    rng = np.random.default_rng(trial_count)
    time = np.arange(trial_count)
    stationary = [
        time >= 0,
        time < 0,
        time % 2 == 0,
        rng.random(trial_count) < 0.2,
        rng.random(trial_count) < 0.7,
    ]
    switching = [time < trial_count / 2, time >= trial_count / 2, time % 14 < 7]
    return np.array([*stationary, *switching], dtype=float)


def build_cases(trial_count, means=MEANS, weights=WEIGHTS, gammas=GAMMAS):
    """Return parameters with shape (parameter, case) and outcomes with shape (trial, case)."""
    sequences = generate_sequences(trial_count)
    cases = np.array(list(itertools.product(means, weights, gammas, range(len(sequences))))).T
    return cases[:3], sequences[cases[3].astype(int)].T


def compute_errors(parameters, outcomes):
    """Return the error in the log odds of an arm that is always chosen, by trial and case.

    The other arm stays at the prior. The error bounds that of either choice's log-likelihood.
    """
    values = dict(zip(("prior_mean", "prior_weight", "gamma"), parameters, strict=True))
    is_chosen = np.broadcast_to([[True], [False]], (len(outcomes), 2, outcomes.shape[1]))
    log_probability = replay_games(
        Agent(hb.DBM(), hb.PowerSoftmax()),
        "choices",
        values | {"b": np.full(outcomes.shape[1], EXPONENT)},
        GameInputs.from_shape(*is_chosen.shape),
        Feedback(is_chosen, is_chosen, is_chosen[:, None] * outcomes[:, None, None]),
    )["log_probability"]
    # With gamma = 1 the mixture has one component, which avoids the oracle's quadratic cost.
    oracle_class = oracles.FBM if (values["gamma"] == 1).all() else oracles.DBM
    arm = oracle_class(**values)
    expected = []
    for outcome in outcomes:
        expected.append(EXPONENT * (arm.get_log_value() - np.log(values["prior_mean"])))
        arm.update(outcome)
        arm.advance_trial()
    return np.abs(-np.diff(log_probability, axis=1)[:, 0] - np.array(expected))


def assert_accurate(parameters, outcomes):
    max_errors = compute_errors(parameters, outcomes).max(axis=0)
    failing_parameters = np.unique(parameters.T[~(max_errors < 1e-6)], axis=0)
    assert failing_parameters.tolist() == [], np.max(max_errors)


@pytest.mark.parametrize("trial_count", [16, 17, 90, 200])
def test_update_posterior_short_games_match_the_exact_mixture(trial_count):
    assert_accurate(*build_cases(trial_count))


def test_update_posterior_prior_concentrated_at_0_or_1_matches_the_exact_mixture():
    assert_accurate(*build_cases(90, means=[1e-100, 1e-20, 1e-9, 1 - 1e-9], weights=[1e-4, 5, 1e4]))


@pytest.mark.parametrize("trial_count", [500, 2000])
@pytest.mark.extended
def test_update_posterior_long_games_match_the_exact_mixture(trial_count):
    parameters, outcomes = build_cases(trial_count, gammas=GAMMAS[:2])
    # Wins against a narrow, low prior reach nodes whose prior mass is below the smallest float.
    has_underflow = (parameters[0] < 0.1) & (parameters[1] > 100) & outcomes.all(axis=0)
    random_indices = np.random.default_rng(0).choice(outcomes.shape[1], 24, replace=False)
    case_indices = [*np.flatnonzero(has_underflow), *random_indices]
    assert_accurate(parameters[:, case_indices], outcomes[:, case_indices])


@pytest.mark.parametrize("trial_count", [500, 2000])
@pytest.mark.extended
def test_update_posterior_long_games_with_gamma_1_match_a_single_beta(trial_count):
    assert_accurate(*build_cases(trial_count, gammas=[1]))

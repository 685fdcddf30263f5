"""The baselines of `earned`, with offers and contexts."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from offer_studies import read_one_game

import hierbandit as hb
from hierbandit import behaviour

# The expected total reward of the optimal policy in two trials with two arms, under Beta(1, 1).
TWO_TRIAL_OPTIMUM = 13 / 12


@pytest.fixture(scope="module")
def changing_offers():
    return read_one_game(left=list("AAC"), right=list("BBA"), choice=list("ABC"), reward=[1, 0, 0])


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        (hb.BetaRates(1, 3), 0.25),
        (hb.FixedRates([0.8, 0.6, 0.1]), (0.7 + 0.7 + 0.45) / 3),
        (hb.ScheduledRates([[1, 0, 1], [0, 0, 1], [0.2, 1, 0.4]]), (0.5 + 0 + 0.3) / 3),
    ],
)
def test_earned_changing_offers_averages_offered_arms_and_omits_optimal(
    changing_offers, rates, expected
):
    table = behaviour.earned(changing_offers, rates)
    assert "optimal" not in table
    assert_allclose(table["random"], expected)


def test_earned_fixed_rates_of_other_arm_count_raises(changing_offers):
    with pytest.raises(ValueError, match="all 3 arms"):
        behaviour.earned(changing_offers, hb.FixedRates([0.8, 0.2, 0.1, 0.5]))


def test_earned_new_pair_in_each_game_baselines_are_for_two_arms():
    trials = read_one_game(
        game=[1, 1, 2, 2],
        left=list("ABCD"),
        right=list("BADC"),
        choice=list("ABCC"),
        reward=[1, 0, 0, 1],
    )
    assert_allclose(behaviour.earned(trials, hb.BetaRates(1, 1))["optimal"], TWO_TRIAL_OPTIMUM / 2)
    assert_allclose(behaviour.earned(trials, hb.FixedRates([0.9, 0.3]))["random"], 0.6)


def test_earned_contexts_optimal_follows_length_of_each_context():
    table = pd.DataFrame({"cue": list("xyx"), "choice": [1, 2, 1], "reward": [1, 0, 0]})
    trials = hb.read_trials(table, subject=None, context="cue")
    optimal = behaviour.earned(trials, hb.BetaRates(1, 1))["optimal"]
    assert_allclose(optimal, (TWO_TRIAL_OPTIMUM + 0.5) / 3)

"""Accuracy: the share of choices of the best offered arm."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from offer_studies import (
    PAYOFFS,
    POSITIONS,
    generate_offer_table,
    is_free_choice,
    list_offered_arms,
    read_offer_table,
    read_one_game,
)

import hierbandit as hb
from hierbandit.behaviour import accuracy


def score_choices(table):
    """Return a row for each free choice whose offered arms do not all pay the same."""
    presentation_counts = Counter()
    records = []
    for row in table.itertuples():
        offer = " vs ".join(sorted(list_offered_arms(row)))
        presentation_counts[row.subject, row.game, row.cue, offer] += 1
        payoffs = {
            getattr(row, position): getattr(row, payoff)
            for position, payoff in zip(POSITIONS, PAYOFFS, strict=True)
            if pd.notna(getattr(row, position))
        }
        best_arms = [arm for arm, payoff in payoffs.items() if payoff == max(payoffs.values())]
        if is_free_choice(row) and len(best_arms) < len(payoffs):
            records.append(
                {
                    **row._asdict(),
                    "context": row.cue,
                    "offer": offer,
                    "presentation": presentation_counts[row.subject, row.game, row.cue, offer],
                    "accuracy": row.choice in best_arms,
                    "chance": len(best_arms) / len(payoffs),
                }
            )
    return pd.DataFrame(records)


@pytest.mark.parametrize(
    ("seed", "by"),
    [(0, []), (1, ["trial"]), (2, ["phase", "context"]), (3, ["offer", "presentation"])],
)
def test_accuracy_random_offers_and_payoffs_matches_reference_loop(seed, by):
    table = generate_offer_table(seed)
    groups = score_choices(table).groupby(["subject", *by])
    expected = groups[["accuracy", "chance"]].mean().assign(n=groups.size()).reset_index()
    actual = accuracy(read_offer_table(table), by=by)
    pd.testing.assert_frame_equal(actual.astype(object), expected.astype(object))
    assert list(actual.select_dtypes("category")) == [key for key in by if key != "trial"]


def test_accuracy_means_by_label_scores_transfer_trials_and_omits_ties():
    trials = read_one_game(
        left=list("ABCAB"),
        right=list("BADCC"),
        choice=list("ABCAB"),
        reward=[0, 1, 1, np.nan, np.nan],
    )
    table = accuracy(trials, {"A": 0.8, "B": 0.2, "C": 0.5, "D": 0.5}, by="offer")
    assert table["offer"].tolist() == ["A vs B", "A vs C", "B vs C"]
    assert_allclose(table[["accuracy", "chance", "n"]], [[0.5, 0.5, 2], [1, 0.5, 1], [0, 0.5, 1]])


@pytest.mark.parametrize("reward", [0, np.nan])
def test_accuracy_unknown_mean_omits_trial(reward):
    table = pd.DataFrame({"choice": [1, 2], "reward": [1, reward], "p": [0.9, np.nan], "q": 0.1})
    actual = accuracy(hb.read_trials(table, subject=None), {1: "p", 2: "q"})
    assert_allclose(actual[["accuracy", "n"]], [[1, 1]])


def test_accuracy_losses_ranks_arms_by_net_outcome():
    # The net outcomes of arms 1 and 2 are equal, apart from rounding, and arm 3 wins most often.
    task = hb.Task(3, 30, 1, hb.FixedRates([0.7, 0.6, 0.9]), hb.FixedRates([0.3, 0.2, 0.8]))
    trials = hb.RandomAgent().simulate(task, 1, seed=1)
    expected = [[(trials.frame["choice"] != 3).mean(), 2 / 3]]
    assert_allclose(accuracy(trials, task)[["accuracy", "chance"]], expected)


def test_accuracy_simulated_random_rates_uses_rates_that_were_drawn():
    task = hb.Task(2, 10, 8, hb.BetaRates(1, 1))
    trials = hb.WinStayLoseShift().simulate(task, 1, seed=1)
    frame = trials.frame
    expected = ((frame["choice"] == 1) == (frame["rate_1"] > frame["rate_2"])).mean()
    for schedule in (None, task):
        assert_allclose(accuracy(trials, schedule)["accuracy"], expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "No free choice has a best arm.*schedule=.*payoffs="),
        ({"schedule": hb.Task(2, 2, 1, hb.BetaRates(1, 1))}, "draws its rates at random"),
        ({"schedule": {1: "p", 2: "p"}}, "No free choice has a best arm"),
        ({"by": "phases"}, "no column 'phases'"),
        ({"by": "offer"}, "by='offer' is ambiguous"),
        ({"by": "n"}, "by='n' is also the name"),
    ],
)
def test_accuracy_invalid_arguments_raises(arguments, message):
    table = pd.DataFrame({"choice": [1, 2], "reward": [1, 0], "p": 0.5, "offer": "a", "n": 3})
    with pytest.raises(ValueError, match=message):
        accuracy(hb.read_trials(table, subject=None), **arguments)

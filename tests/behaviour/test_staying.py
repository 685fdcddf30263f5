"""Stay rates with offers and contexts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from offer_studies import (
    generate_offer_table,
    is_free_choice,
    list_offered_arms,
    read_offer_table,
    read_one_game,
)

import hierbandit as hb
from hierbandit import behaviour


def find_previous_row(rows, row):
    """Return the last row of the context, or None if it was missed or a later trial has no row."""
    for trial in range(row.trial - 1, 0, -1):
        earlier = rows.get((row.game, trial))
        if earlier is None:
            return None
        if earlier.cue == row.cue:
            return earlier if pd.notna(earlier.choice) else None
    return None


def compute_reference_stays(table):
    """Return subject 0's choices for which staying is defined, with the preceding outcomes."""
    rows = {(row.game, row.trial): row for row in table[table["subject"] == 0].itertuples()}
    records = []
    for row in filter(is_free_choice, rows.values()):
        previous = find_previous_row(rows, row)
        if previous is None or previous.choice not in list_offered_arms(row):
            continue
        earlier = find_previous_row(rows, previous)
        had_won = earlier is not None and earlier.choice == previous.choice and earlier.reward > 0
        records.append((row.trial, float(row.choice == previous.choice), previous.reward, had_won))
    return pd.DataFrame(records, columns=["trial", "stay", "outcome", "had_won"])


@pytest.mark.parametrize("seed", range(3))
def test_stay_statistics_random_offers_and_contexts_match_reference_loop(seed):
    table = generate_offer_table(seed, trial_count=200)
    trials = read_offer_table(table)
    stays = compute_reference_stays(table)
    losses = stays[stays["outcome"] <= 0]
    expected = [
        len(stays),
        stays["stay"].mean(),
        stays["stay"][stays["outcome"] > 0].mean(),
        1 - losses["stay"].mean(),
    ]
    actual = behaviour.stay_rates(trials).loc[0, ["n", "stay", "win_stay", "lose_shift"]]
    assert_allclose(actual.astype(float), expected)
    assert_allclose(trials.quality()["stay"].iloc[0], stays["stay"].mean())

    shifts = 1 - losses["stay"][losses["had_won"]]
    actual = behaviour.shift_after_wins(trials, wins=1).loc[0, ["n", "shift"]]
    assert_allclose(actual.astype(float), [len(shifts), shifts.mean()])

    curve = behaviour.learning_curve(trials).query("subject == 0").set_index("trial")["stay"]
    assert curve.dropna().to_dict() == stays.groupby("trial")["stay"].mean().to_dict()


def test_stay_rates_previous_arm_not_offered_is_not_a_shift():
    trials = read_one_game(
        left=list("ACBA"), right=list("BDCC"), choice=list("ACCA"), reward=[1, 1, 0, 1]
    )
    actual = behaviour.stay_rates(trials)[["n", "stay", "win_stay", "lose_shift"]]
    assert_allclose(actual, [[2, 0.5, 1, 1]])


def test_learning_curve_interleaved_contexts_is_in_trial_order():
    table = pd.DataFrame({"cue": list("yxyx"), "choice": [1, 2, 1, 1], "reward": [1, 0, 0, 1]})
    curve = behaviour.learning_curve(hb.read_trials(table, subject=None, context="cue"))
    expected = [[1, 1, np.nan], [2, 0, np.nan], [3, 0, 1], [4, 1, 0]]
    assert_allclose(curve[["trial", "earned", "stay"]], expected)

"""The data-quality statistics of Trials.quality."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from offer_studies import generate_offer_table, is_free_choice, list_offered_arms, read_offer_table

import hierbandit as hb


def test_quality_simulated_subjects_flags_random_and_one_arm_choice():
    task = hb.Task(3, 20, 10, hb.BetaRates(2, 2))
    beta = np.repeat([8, 0], [20, 200])
    frame = hb.Model.load("delta").simulate(task, 220, seed=1, epsilon=0.3, beta=beta).frame
    frame.loc[frame["subject"] == 220, "choice"] = 2
    frame["choice"] = frame["choice"].mask((frame["subject"] == 1) & (frame["trial"] > 15))
    trials = hb.read_trials(frame)
    table = trials.quality()
    assert not table["at_chance"][:20].any()
    assert 0.9 < table["at_chance"][20:].mean() < 0.99
    assert table["missed"][:2].tolist() == [0.25, 0]
    assert trials.exclude(table["one_arm"], "one arm").exclusions["subject"].tolist() == [220]


@pytest.mark.parametrize("seed", range(3))
def test_quality_random_offers_and_contexts_matches_reference_loop(seed):
    table = generate_offer_table(seed)
    grand_mean = table["reward"].mean()
    outcomes = defaultdict(list)
    records = []
    for row in table.itertuples():
        history = {
            arm: outcomes[row.subject, row.game, row.cue, arm] for arm in list_offered_arms(row)
        }
        means = {arm: np.mean(values or grand_mean) for arm, values in history.items()}
        best_arms = [arm for arm in means if np.isclose(means[arm], max(means.values()))]
        if is_free_choice(row):
            position = [row.left, row.middle, row.right].index(row.choice)
            chance = len(best_arms) / len(means)
            records.append((row.subject, row.choice, position, row.choice in best_arms, chance))
        if pd.notna(row.reward):
            history[row.choice].append(row.reward)
    columns = ["top_arm", "top_position", "best_so_far", "chance"]
    groups = pd.DataFrame(records, columns=["subject", *columns]).groupby("subject")
    top_fractions = groups[columns[:2]].agg(
        lambda values: values.value_counts(normalize=True).max()
    )
    expected = top_fractions.join(groups[columns[2:]].mean())
    assert_allclose(read_offer_table(table).quality()[columns], expected)


def test_quality_counterbalanced_sides_flags_one_side_and_one_stimulus():
    left = np.tile(["A", "B"], 20)
    right = np.tile(["B", "A"], 20)
    choices = {"side": right, "stimulus": "A", "neither": np.tile(list("AABB"), 10)}
    table = pd.concat(
        pd.DataFrame({"subject": name, "left": left, "right": right, "choice": choice, "reward": 1})
        for name, choice in choices.items()
    )
    quality = hb.read_trials(table, available=["left", "right"]).quality().loc[list(choices)]
    assert_allclose(quality[["top_arm", "top_position"]], [[0.5, 1], [1, 0.5], [0.5, 0.5]])
    assert quality["one_arm"].tolist() == [True, True, False]


def test_quality_random_choices_in_contexts_of_different_sizes_is_at_chance():
    # The context with fewer arms has both more wins and, by chance, more stays.
    rng = np.random.default_rng(0)
    is_small = rng.random(40 * 200) < 0.5
    table = pd.DataFrame(
        {
            "subject": np.repeat(np.arange(40), 200),
            "cue": np.where(is_small, "small", "large"),
            "choice": rng.integers(np.where(is_small, 2, 6)),
            "reward": (rng.random(len(is_small)) < np.where(is_small, 0.9, 0.1)).astype(int),
            **{f"shown_{arm}": ~is_small | (arm < 2) for arm in range(6)},
        }
    )
    available = {arm: f"shown_{arm}" for arm in range(6)}
    quality = hb.read_trials(table, available=available, context="cue").quality()
    assert quality["at_chance"].mean() > 0.85

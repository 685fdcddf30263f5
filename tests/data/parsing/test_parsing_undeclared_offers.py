"""Unused columns that hold the offered arms."""

import numpy as np
import pandas as pd
import pytest

from hierbandit.data import read_trials


def make_offer_table(labels, row_count=60, seed=0):
    rng = np.random.default_rng(seed)
    pairs = np.array([rng.choice(labels, 2, replace=False) for _ in range(row_count)])
    side = rng.integers(2, size=row_count)
    columns = {"first": pairs[:, 0], "second": pairs[:, 1], "side": side}
    choices = pairs[np.arange(row_count), side]
    return pd.DataFrame(columns).assign(subject=1, choice=choices, reward=np.arange(row_count) % 2)


@pytest.mark.parametrize("labels", [list("ABC"), [0, 1, 2, 3]])
@pytest.mark.parametrize("arguments", [{}, {"available": "game"}])
def test_read_trials_unused_offer_columns_raises_unless_declared(labels, arguments):
    table = make_offer_table(labels)
    table["chosen_copy"] = table["choice"]
    with pytest.raises(ValueError, match=r"row 0.*available=\['first', 'second'\].*arms="):
        read_trials(table, **arguments)
    assert read_trials(table, available=["first", "second"]).codes.offered.shape == (60, 2)
    assert read_trials(table, arms=labels).codes.offered is None


def test_read_trials_offer_columns_empty_in_one_phase_raises():
    table = make_offer_table(list("ABC"))
    table.loc[:29, ["first", "second"]] = None
    with pytest.raises(ValueError, match=r"row 30.*available="):
        read_trials(table)


def test_read_trials_unused_columns_with_all_arms_is_accepted():
    assert read_trials(make_offer_table(list("AB"))).arms == ("A", "B")


@pytest.mark.parametrize("seed", range(5))
def test_read_trials_unrelated_label_columns_is_accepted(seed):
    table = make_offer_table([1, 2, 3], seed=seed)
    table["choice"] = np.random.default_rng(seed).permutation(table["choice"])
    table = table.assign(previous=table["choice"].shift(), recoded=table["choice"] % 3 + 1)
    table["events"] = [[number] for number in range(len(table))]
    table["constant_list"] = [[1]] * len(table)
    assert read_trials(table, game=None, forced=None).arms == (1, 2, 3)


def test_read_trials_positions_of_changing_stimuli_raises_unless_declared():
    table = make_offer_table(list("ABCD")).drop(columns="choice")
    table = table.rename(columns={"first": "stim_left", "second": "stim_right"})
    with pytest.raises(ValueError, match=r"'side', row 0.*position.*available=\['stim_left'"):
        read_trials(table, choice="side")
    assert read_trials(table, choice="side", arms=[0, 1]).arms == (0, 1)
    pair = np.minimum(table["stim_left"], table["stim_right"])
    pair += np.maximum(table["stim_left"], table["stim_right"])
    assert len(read_trials(table.assign(pair=pair), choice="side", context="pair").contexts) == 6

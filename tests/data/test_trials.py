"""The attributes of Trials, and their invariance to row order and arm labels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from trial_tables import (
    make_two_subject_table,
)

from hierbandit.data import read_trials

FAST_SETTINGS = settings(derandomize=True, max_examples=25, deadline=None, database=None)


@st.composite
def draw_study(draw):
    """Draw a table in sorted order, with each row's expected game index."""
    keys = st.tuples(st.sampled_from(["s2", "s10"]), st.sampled_from("AB"), st.integers(8, 11))
    games = draw(st.lists(keys, min_size=1, max_size=6, unique=True))
    games.sort(key=lambda key: (int(key[0][1:]), *key[1:]))
    trial = st.tuples(st.sampled_from([0, 1, 2, None]), st.sampled_from([0, 1, 0.5, None]))
    rows = [
        (*key, number, *outcome, game_index)
        for game_index, key in enumerate(games)
        for number, outcome in enumerate(draw(st.lists(trial, min_size=1, max_size=4)), start=1)
    ]
    names = ["subject", "condition", "game", "trial", "choice", "reward", "expected_game"]
    return pd.DataFrame(rows, columns=names)


@pytest.mark.parametrize(
    "change",
    [
        {"choice": [1, 2, 2, 2]},
        {"reward": [1, 0, 0, None]},
        {"forced": [1, 0, 0, 0]},
        {"trial": [1, 3, 1, 2]},
        {"game": [1, 2, 1, 1]},
        {"subject": ["c", "c", "a", "a"]},
    ],
)
def test_fingerprint_changed_data_differs(change):
    assert (
        read_trials(make_two_subject_table(**change)).fingerprint
        != read_trials(make_two_subject_table()).fingerprint
    )


def test_fingerprint_extra_arm_differs_and_extra_column_is_equal():
    fingerprint = read_trials(make_two_subject_table()).fingerprint
    assert read_trials(make_two_subject_table(), arms=[1, 2, 3]).fingerprint != fingerprint
    assert (
        read_trials(make_two_subject_table(rt=0.3, reward=[1, -0.0, 0, 1])).fingerprint
        == fingerprint
    )


def test_codes_arrays_are_read_only():
    codes = read_trials(make_two_subject_table()).codes
    arrays = [*codes.get_row_arrays().values(), *codes.seen]
    assert len(arrays) == 8
    assert not any(array.flags.writeable for array in arrays)


def test_simulated_partial_or_absent_column_is_false():
    assert not read_trials(make_two_subject_table(simulated=[True, True, None, None])).simulated
    assert not read_trials(make_two_subject_table()).simulated


@FAST_SETTINGS
@given(draw_study(), st.data())
def test_read_trials_permuted_rows_and_columns_gives_same_trials(source, data):
    rows = data.draw(st.permutations(source.index.tolist()))
    columns = data.draw(st.permutations(source.columns.tolist()))
    unshuffled = read_trials(source, arms=[0, 1, 2], verbatim="reward")
    shuffled = read_trials(source.loc[rows, columns], arms=[0, 1, 2], verbatim="reward")
    assert_array_equal(shuffled.codes.game, source["expected_game"][rows])
    assert_array_equal(shuffled.codes.time, source["trial"][rows] - 1)
    assert_frame_equal(shuffled.frame, unshuffled.frame.loc[rows].reset_index(drop=True))
    assert_frame_equal(shuffled.games, unshuffled.games)
    assert shuffled.fingerprint == unshuffled.fingerprint


@FAST_SETTINGS
@given(draw_study(), st.permutations(["left", "Ü", 37, -1, 2.5]))
def test_read_trials_relabelled_arms_gives_same_codes(source, labels):
    arms = labels[:3]
    renamed = source.assign(choice=source["choice"].map(dict(enumerate(arms))))
    trials = read_trials(renamed, arms=arms, verbatim="reward")
    assert_array_equal(trials.codes.arm, np.nan_to_num(source["choice"].astype(float), nan=-1))
    assert trials.fingerprint == read_trials(source, arms=[0, 1, 2], verbatim="reward").fingerprint

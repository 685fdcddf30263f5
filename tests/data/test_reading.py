"""read_trials on DataFrames: the resulting codes, and errors for invalid input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from trial_tables import (
    make_small_table,
)

from hierbandit.data import read_trials


def test_read_trials_all_trial_types_gives_expected_codes():
    source = pd.DataFrame(
        [
            ("s10", 1, 2, "right", None, False, 30),
            ("s2", 2, 1, "left", 1.0, True, 20),
            (None, None, None, " ", None, None, None),
            ("s10", 1, 1, "timeout", 5.0, False, 30),
            ("s2", 1, 1, "right", -0.5, False, 20),
        ],
        columns=["id", "round", " Trial ", "key", "won", "FORCED", "age"],
        index=list("vwxyz"),
    )
    original = source.copy()
    trials = read_trials(source, subject="id", game="round", choice="key", reward="won")

    assert_frame_equal(source, original)
    assert " ".join(trials.frame) == "subject game trial choice reward forced age"
    assert trials.frame.index.equals(pd.RangeIndex(4))
    assert trials.frame["choice"].isna().tolist() == [False, False, True, False]
    assert (trials.arms, trials.subjects) == (("left", "right"), ("s2", "s10"))
    assert trials.conditions == ()
    assert trials.games.to_numpy().tolist() == [["s2", 1], ["s2", 2], ["s10", 1]]
    assert_array_equal(trials.codes.game, [2, 1, 2, 0], strict=True)
    assert_array_equal(trials.codes.time, [1, 0, 0, 0], strict=True)
    assert_array_equal(trials.codes.arm, [1, 0, -1, 1], strict=True)
    assert_array_equal(trials.codes.reward, [np.nan, 1, np.nan, -0.5], strict=True)
    assert_array_equal(trials.codes.scored, [True, False, False, True], strict=True)


@pytest.mark.parametrize(
    ("columns", "arguments", "message"),
    [
        ({}, {"reward": "rewrd"}, "no column 'rewrd'. Did you mean 'reward'"),
        ({}, {"choice": "reward", "reward": "reward"}, "both choice= and reward="),
        ({}, {"subject": ["subject", "choice"]}, "subject= got 2"),
        ({"Game": 1, "GAME": 2}, {}, "Several columns match 'game'"),
        ({"Block Nr": [1, 1, 2, 2]}, {}, "game='Block Nr'.*game=None"),
        ({"subject": ["a", None, "a", "a"]}, {}, "'subject', row 1: an empty cell"),
        ({"game": ["1", "1", "NA", "2"]}, {}, "'game', row 2: 'NA' is not a game label"),
        ({"condition": ["rich", "Rich", "rich", "rich"]}, {}, "row 1: 'Rich' .* spelling"),
        ({"choice": ["f", "j", "f", "F"]}, {}, "row 3: 'F' .* spelling"),
        ({"choice": 1}, {}, "only 1 .*arms="),
        ({}, {"arms": [1, 3]}, "'choice', row 1: 2 is not among arms"),
        ({}, {"arms": [1, 1.0, 2]}, "unique, non-empty"),
        ({}, {"arms": 2}, "not a list"),
        ({"choice": np.arange(101) / 7, "reward": 1}, {}, "row 100: .* limit is 100 arms"),
        ({"reward": [1, 0, np.inf, 1]}, {}, "'reward', row 2: inf"),
        ({"reward": [1, 0, "win", 1]}, {}, "'reward', row 2: 'win'"),
        ({"forced": [0, 1, 2, 0]}, {}, "'forced', row 2: 2 .*forced=None"),
        ({"trial": [1, 2, 2.5, 3]}, {}, "'trial', row 2: 2.5 .*trial=None"),
        ({"x": ["a/b", "a"] * 2, "y": ["c", "b/c"] * 2}, {"game": ["x", "y"]}, "same combined"),
    ],
)
def test_read_trials_invalid_input_raises(columns, arguments, message):
    with pytest.raises(ValueError, match=message):
        read_trials(make_small_table(**columns), **arguments)


def test_read_trials_invalid_cell_error_names_index_label():
    source = make_small_table(reward=[1, "x", 0, 1])
    with pytest.raises(ValueError, match="row 'q':"):
        read_trials(source.set_axis(list("pqrs")))
    with pytest.raises(ValueError, match=r"row 0 \(position 1\)"):
        read_trials(source.set_axis([0, 0, 1, 1]))

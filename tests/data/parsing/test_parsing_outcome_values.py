"""Outcome codes, sentinels and reward_values=."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from trial_tables import (
    TABLE_DIRECTORY,
    load_table,
    make_study_table,
)

from hierbandit.data import read_trials


def test_read_trials_rewards_of_1_and_2_raises_with_mapping_hint():
    path = TABLE_DIRECTORY / "reward_1_2.csv"
    rewards = load_table("reward_1_2")["reward"]
    with pytest.raises(ValueError, match=r"'reward', line 2 .*reward_values="):
        read_trials(path)
    assert_array_equal(read_trials(path, reward_values={1: 1, 2: 0}).codes.reward, rewards == 1)
    assert_array_equal(read_trials(path, verbatim="reward").codes.reward, rewards)


def test_read_trials_word_for_every_zero_raises_with_mapping_hint():
    path = TABLE_DIRECTORY / "reward_none.csv"
    with pytest.raises(ValueError, match=r"'reward', line 2 .*reward_values=\{'none': 0\}"):
        read_trials(path)
    expected = load_table("reward_none")["reward"] == "1"
    assert_array_equal(read_trials(path, reward_values={"None": 0}).codes.reward, expected)


@pytest.mark.parametrize("amounts", [1, np.arange(120) % 7 + 1])
def test_read_trials_blank_for_every_zero_raises_with_mapping_hint(amounts):
    table = make_study_table()
    expected = table["reward"] * amounts
    table["reward"] = expected.mask(expected == 0)
    with pytest.raises(ValueError, match=r"reward_values=\{'': 0\}.*reward_values=\{'': None\}"):
        read_trials(table)
    assert_array_equal(read_trials(table, reward_values={"": 0}).codes.reward, expected)
    assert_array_equal(read_trials(table, reward_values={"": None}).codes.reward, table["reward"])


@pytest.mark.parametrize("sentinel", [-999, 999, -99, 99, -9, 9999])
@pytest.mark.parametrize("unit", [1, 2.5])
def test_read_trials_sentinel_reward_raises(sentinel, unit):
    table = make_study_table()
    table["reward"] = (table["reward"] * unit).mask(table.index == 5, sentinel)
    with pytest.raises(ValueError, match=rf"row 5: .*reward_values=\{{{sentinel}: None\}}"):
        read_trials(table)
    rewards = read_trials(table, reward_values={sentinel: None}).codes.reward
    assert np.flatnonzero(np.isnan(rewards)).tolist() == [5]
    assert read_trials(table, verbatim="reward").codes.reward[5] == sentinel


@pytest.mark.parametrize(
    "amounts", [[-1, 0, 1], [-1, 10], [0, 99], range(1, 100), range(-9, 10), [-1250, 0, 50, 100]]
)
def test_read_trials_valid_amounts_are_accepted(amounts):
    rewards = np.resize(list(amounts), 120)
    assert_array_equal(read_trials(make_study_table().assign(reward=rewards)).codes.reward, rewards)


def test_read_trials_mapping_applies_to_text_codes_of_every_arm():
    table = pd.DataFrame({"choice": [1, 2], "a": ["Win", "lose"], "b": ["lose ", None]})
    trials = read_trials(
        table, subject=None, reward={1: "a", 2: "b"}, reward_values={"win": 5, "lose": -2}
    )
    assert sorted(np.column_stack(trials.codes.seen).tolist()) == [
        [0, 0, 5],
        [0, 1, -2],
        [1, 0, -2],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reward_values": {"hit": 1}}, "none of these is in the column 'reward'"),
        ({"reward_values": {1: "win"}}, "finite number"),
        ({"reward_values": {1: 1, "1.0": 0}}, "twice"),
        ({"reward_values": [1, 0]}, "must be a dict"),
        ({"loss_values": {1: 0}}, "there is no loss column"),
        ({"verbatim": "rewrd"}, "Did you mean 'reward'.*verbatim="),
    ],
)
def test_read_trials_invalid_outcome_argument_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        read_trials(make_study_table(), **arguments)


@pytest.mark.parametrize("sentinel", [-100, 1000])
def test_read_trials_unlisted_extreme_reward_raises(sentinel):
    table = make_study_table()
    table.loc[5, "reward"] = sentinel
    with pytest.raises(ValueError, match=rf"row 5: .*reward_values=\{{{sentinel}: None\}}"):
        read_trials(table)


def test_read_trials_one_subject_with_blank_zeros_raises():
    table = make_study_table()
    is_blank = (table["subject"] == 2) & (table["reward"] == 0)
    with pytest.raises(ValueError, match=rf"row {is_blank.idxmax()}: .*reward_values=\{{'': 0\}}"):
        read_trials(table.assign(reward=table["reward"].mask(is_blank)))

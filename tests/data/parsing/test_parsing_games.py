"""Game boundaries, and trial indexes within games."""

import pandas as pd
import pytest
from trial_tables import (
    load_table,
)

from hierbandit.data import read_trials


def read_codes(columns, **arguments):
    source = pd.DataFrame(columns).assign(choice=1, reward=0)
    return read_trials(source, subject=None, arms=[1, 2], **arguments).codes


@pytest.mark.parametrize(
    ("columns", "expected_times"),
    [
        ({"trial": [3, 1, 2]}, [2, 0, 1]),
        ({"trial": [1, 2, 4, 5]}, [0, 1, 3, 4]),
        ({"trial": [2, 5, 8]}, [0, 1, 2]),
        ({"trial": [2, 5, 11, 14]}, [0, 1, 3, 4]),
        ({"trial": [1, 2, 3, 4], "game": [1, 1, 2, 2]}, [0, 1, 0, 1]),
        ({"trial": [1, 2, 3, 6, 9, 12, 15], "game": [1, 1, 2, 2, 2, 2, 2]}, [0, 1, 0, 1, 2, 3, 4]),
        ({"game": [1, 2, 1, 2, 2]}, [0, 0, 1, 1, 2]),
    ],
)
def test_read_trials_regular_numbering_gives_expected_times(columns, expected_times):
    assert read_codes(columns).time.tolist() == expected_times


@pytest.mark.parametrize(
    "numbers", [[2, 5, 7, 10], [1, 2, 3, 4, 500], [1, 2, 4, 5, 7, 8, 10, 11], [1, 2, 5, 9]]
)
def test_read_trials_irregular_numbering_raises(numbers):
    with pytest.raises(ValueError, match=r"'trial', row \d.*irregular.*trial=None"):
        read_codes({"trial": numbers})
    assert read_codes({"trial": numbers}, trial=None).time.tolist() == list(range(len(numbers)))


def test_read_trials_duplicate_trial_number_names_both_rows():
    with pytest.raises(ValueError, match=r"'trial', row 2: 1 repeats .* row 0 .*game="):
        read_codes({"trial": [1, 2, 1, 2]})


def test_read_trials_reused_game_label_raises():
    with pytest.raises(ValueError, match=r"'game', row 10: 1 returns to an earlier game"):
        read_codes({"game": ([1] * 5 + [2] * 5) * 2})


def test_read_trials_game_none_ignores_block_columns():
    assert read_codes({"block": [1, 2], "game": [1, 2]}, game=None).game.tolist() == [0, 0]


@pytest.mark.parametrize("numbers", [{"trial": [1, 2] * 4}, {"trial": range(8)}, {}])
def test_read_trials_game_numbers_restarting_per_condition_gives_separate_games(numbers):
    codes = read_codes({"condition": list("BBBBAAAA"), "game": [1, 1, 2, 2] * 2} | numbers)
    assert codes.game.tolist() == [2, 2, 3, 3, 0, 0, 1, 1]
    assert codes.time.tolist() == [0, 1] * 4


@pytest.mark.parametrize("conditions", ["AABB", "ABAB", "AABA"])
@pytest.mark.parametrize(
    "other_columns", [{}, {"game": 1}, {"trial": [1, 2, 3, 4]}, {"trial": [1, 2, 3, 4], "game": 1}]
)
def test_read_trials_condition_change_within_game_raises(conditions, other_columns):
    with pytest.raises(ValueError, match=r"'condition', row \d.*within a game.*condition=None"):
        read_codes({"condition": list(conditions)} | other_columns)


def test_read_trials_condition_change_among_restarting_games_raises():
    columns = {"condition": list("AAABBBAAB"), "game": [1] * 6 + [2] * 3, "trial": [1, 2, 3] * 3}
    with pytest.raises(ValueError, match="'condition', row 8"):
        read_codes(columns)


def test_read_trials_condition_as_game_restarts_time():
    codes = read_codes({"condition": list("AABB"), "trial": [1, 2, 3, 4]}, game="condition")
    assert codes.time.tolist() == [0, 1, 0, 1]


def test_read_trials_game_longer_than_limit_raises():
    assert read_codes({"trial": range(10_000)}).time.max() == 9_999
    with pytest.raises(ValueError, match=r"row 10000.*limit of 10,000"):
        read_codes({"trial": range(10_001)})


@pytest.mark.parametrize("arguments", [{}, {"game": "game"}])
def test_read_trials_gap_containing_other_games_raises(arguments):
    with pytest.raises(ValueError, match=r"'trial', row 15: 16 follows trial 5 .*other games"):
        read_trials(load_table("sessions").drop(columns="session"), **arguments)

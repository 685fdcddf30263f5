"""Trial indexes in games whose trials alternate."""

import numpy as np
import pandas as pd
import pytest

from hierbandit.data import read_trials

GAME_COLUMNS = ["session", "pair"]


def make_session_table(pair_orders, *, restarts=True):
    table = pd.concat(
        [
            pd.DataFrame({"session": index, "pair": pairs})
            for index, pairs in enumerate(pair_orders)
        ],
        ignore_index=True,
    )
    numbers = table.groupby("session").cumcount() if restarts else table.index
    return table.assign(subject=1, trial=numbers + 1, choice=1, reward=0)


def read_times(table, game=GAME_COLUMNS, **arguments):
    return read_trials(table, game=game, arms=[1, 2], **arguments).codes.time.tolist()


@pytest.mark.parametrize("pair_count", [2, 3])
@pytest.mark.parametrize("restarts", [True, False])
def test_read_trials_random_interleaving_counts_own_rows(pair_count, restarts):
    rng = np.random.default_rng(pair_count)
    orders = [rng.permutation(np.arange(60) % pair_count) for _ in range(2)]
    table = make_session_table(orders, restarts=restarts).drop(index=[5, 70])
    table["label"] = 10 * table["session"] + table["pair"]
    expected = table.groupby(GAME_COLUMNS).cumcount().tolist()
    assert read_times(table) == expected
    assert read_times(table[::-1]) == expected[::-1]
    assert read_times(table, game="label") == expected
    assert read_times(table, trial=None) == expected
    assert read_times(table, condition="pair") == expected


def test_read_trials_fixed_rotation_reads_absent_row_as_missed():
    table = make_session_table([[1, 2] * 6]).drop(index=4)
    assert read_times(table) == [0, 0, 1, 1, 2, 3, 3, 4, 4, 5, 5]


def test_read_trials_uninterrupted_game_beside_interleaved_keeps_gaps():
    table = make_session_table([[1, 2, 2, 1, 2, 1, 1, 3, 3, 3, 3]]).drop(index=9)
    assert read_times(table) == [0, 0, 1, 1, 2, 2, 3, 0, 1, 3]


@pytest.mark.parametrize("block_length", [2, 5])
def test_read_trials_alternating_blocks_raises(block_length):
    table = make_session_table([np.repeat([1, 2, 1, 2], block_length)] * 2)
    with pytest.raises(ValueError, match=r"belong to other games.*context="):
        read_times(table)


def test_read_trials_appended_transfer_rows_continue_their_game():
    table = make_session_table([[1] * 6 + [2] * 6 + [1] * 3 + [2] * 3]).drop(columns="trial")
    table["reward"] = [0, 1] * 6 + [None] * 6
    assert read_times(table) == [*range(6), *range(6), 6, 7, 8, 6, 7, 8]
    table.loc[17, "reward"] = 1
    with pytest.raises(ValueError, match="row 15: 0 returns to an earlier game"):
        read_times(table)

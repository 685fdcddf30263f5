"""Detect games whose trials alternate, as when each interleaved pair of stimuli is a game.

A *run* is a maximal sequence of one game's trials that no other game interrupts.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray, IntArray
from hierbandit.data.labels import read_labels
from hierbandit.data.parsing.row_keys import (
    RowKeys,
    RowPairs,
    factorize_keys,
    inspect_numbering,
    pair_ordered_rows,
)

# Interleaved games alternate every one or two trials. Runs of this mean length are whole games.
MINIMUM_BLOCK_LENGTH = 4
# Runs are also whole games if this fraction of them have the same length, of two or more.
_EQUAL_RUN_FRACTION = 0.9
# If fewer than this fraction of runs resume a game, they may be mislabelled rows.
_MINIMUM_RESUMED_RUN_FRACTION = 1 / 3
# In a fixed rotation of games, at least this fraction of each game's steps are its shortest.
_MINIMUM_ROTATION_STEP_FRACTION = 2 / 3


def find_interruptions(keys: RowKeys, pairs: RowPairs) -> BoolArray:
    """Return the mask of a game's `pairs` between which other games have trials."""
    is_interrupted = np.zeros(len(pairs.later), dtype=bool)
    for group_index in _iterate_numbering_groups(keys):
        previous_row, has_duplicates = inspect_numbering(keys.trial_number, group_index)
        is_interrupted |= ~has_duplicates[pairs.later] & (
            previous_row[pairs.later] != pairs.earlier
        )
    return is_interrupted


def are_games_interleaved(pair_game: IntArray, is_interrupted: BoolArray) -> bool:
    """Return whether interruptions are frequent and irregular, unlike those of reused labels.

    Both arguments have one entry for each pair of consecutive rows, sorted by game and time.
    """
    if not is_interrupted.any():
        return False
    run_count = len(np.unique(pair_game)) + is_interrupted.sum()
    if is_interrupted.sum() < _MINIMUM_RESUMED_RUN_FRACTION * run_count:
        return False
    is_resumed_game = np.isin(pair_game, pair_game[is_interrupted])
    game_starts = np.flatnonzero(np.diff(pair_game[is_resumed_game], prepend=-1))
    # A pair stands for its later row, so each game's first row is inserted.
    is_run_start = np.insert(is_interrupted[is_resumed_game], game_starts, True)
    run_lengths = np.diff(np.flatnonzero(is_run_start), append=len(is_run_start))
    longer_run_counts = np.bincount(run_lengths)[2:]
    has_equal_runs = longer_run_counts.max(initial=0) >= _EQUAL_RUN_FRACTION * len(run_lengths)
    return bool(run_lengths.mean() < MINIMUM_BLOCK_LENGTH and not has_equal_runs)


def count_interleaved_trials(pair_game: IntArray, steps: IntArray) -> IntArray:
    """Return the trials that elapse in each of the `steps` between interleaved games' numbers.

    That is 1, because a number without a row cannot be assigned to a game, unless all games
    follow a fixed rotation.
    """
    strides = pd.Series(steps).groupby(pair_game).transform("min").to_numpy()
    elapsed_counts, remainders = np.divmod(steps, strides)
    unit_fractions = pd.Series(elapsed_counts == 1).groupby(pair_game).mean()
    is_rotation = (
        strides.min() > 1
        and not remainders.any()
        and unit_fractions.min() >= _MINIMUM_ROTATION_STEP_FRACTION
    )
    return np.asarray(elapsed_counts if is_rotation else np.ones_like(steps), dtype=np.int64)


def _iterate_numbering_groups(keys: RowKeys) -> Iterator[IntArray]:
    """Yield each grouping of whole games through which one sequence of trial numbers may run."""
    subject_index = keys.subject.codes
    yield subject_index
    if "trial" not in keys.roles:
        return
    columns = {
        column: role for role in ("condition", "game") for column in keys.roles.get(role, [])
    }
    column_codes = [
        read_labels(keys.table, [column], role).codes for column, role in columns.items()
    ]
    for size in range(1, len(column_codes)):
        for subset in combinations(column_codes, size):
            yield factorize_keys(subject_index, *subset)

    # Without a column for the session, a restart of the numbers in row order marks a new one.
    order = np.argsort(subject_index, kind="stable")
    earlier, later = pair_ordered_rows(order, subject_index)
    is_restart = np.ones(len(order), dtype=bool)
    is_restart[later] = keys.trial_number[later] <= keys.trial_number[earlier]
    session_index = np.empty_like(subject_index)
    session_index[order] = is_restart[order].cumsum() - 1
    if factorize_keys(keys.game_index, session_index).max() == keys.game_index.max():
        yield session_index

"""Assign each row to a game, and compute its trial index within that game."""

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray, IntArray
from hierbandit._utils.frames import find_first
from hierbandit.data.parsing.interleaving import (
    MINIMUM_BLOCK_LENGTH,
    are_games_interleaved,
    count_interleaved_trials,
    find_interruptions,
)
from hierbandit.data.parsing.row_keys import (
    RowKeys,
    RowPairs,
    factorize_keys,
    inspect_numbering,
    pair_consecutive_rows,
    pair_ordered_rows,
)

MAX_TRIALS_PER_GAME = 10_000

# Gaps in the trial numbers are read as missed trials only if they are infrequent and short. A
# subject may have the larger of this count and this fraction of their steps as gaps.
_TOLERATED_GAP_COUNT = 2
_TOLERATED_GAP_FRACTION = 1 / 3
# A gap may skip the larger of this many trials and the number of steps in its game.
_TOLERATED_GAP_LENGTH = 10
# A game with at least this many steps, all equal, has a stride independent of the other games.
_MINIMUM_STRIDE_STEP_COUNT = 4

_ROW_ORDER_HINT = "pass trial=None to use the row order"


def index_trials(keys: RowKeys, has_outcome: BoolArray) -> tuple[IntArray, IntArray]:
    """Return each row's game index and its zero-based trial index, as in `Codes`."""
    game_index = keys.game_index
    if len(keys.condition.values) > 1:
        _check_condition_changes(keys)
    order = np.lexsort((keys.trial_number, game_index))
    pairs = pair_ordered_rows(order, game_index)
    steps = np.zeros(len(game_index), dtype=np.int64)
    if "trial" in keys.roles:
        _check_duplicate_trial_numbers(keys, pairs)
        steps[pairs.later] = _count_elapsed_trials(keys, pairs)
    else:
        _check_resumed_games(keys, pairs, has_outcome)
        _check_games_across_files(keys, pairs)
        steps[pairs.later] = 1

    row_counts = np.bincount(game_index)
    game_offsets = row_counts.cumsum() - row_counts
    cumulative_steps = steps[order].cumsum()
    time = np.empty_like(cumulative_steps)
    time[order] = cumulative_steps - np.repeat(cumulative_steps[game_offsets], row_counts)
    if time.max() >= MAX_TRIALS_PER_GAME:
        row = find_first(time >= MAX_TRIALS_PER_GAME)
        raise keys.build_row_error(
            row,
            f"exceeds the limit of {MAX_TRIALS_PER_GAME:,} trials per game "
            f"({keys.describe_game(row)})",
            "Check that subject= and game= name the columns that separate the games.",
            roles=["trial", "game", "choice"],
        )
    return game_index, time


def _check_condition_changes(keys: RowKeys) -> None:
    """Raise if the condition changes within a game, unless game labels restart per condition."""
    game_index = keys.game_index
    game_label_index = factorize_keys(keys.subject.codes, keys.game.codes)
    if game_label_index.max() == game_index.max():
        return
    # If trial numbers restart in each game, distinct games with one label share some numbers.
    pairs = pair_consecutive_rows(keys.trial_number, game_label_index)
    earlier, later = pairs
    is_change = keys.condition.codes[earlier] != keys.condition.codes[later]
    shares_number = is_change & (keys.trial_number[earlier] == keys.trial_number[later])
    is_distinct_game = np.zeros(game_index.max() + 1, dtype=bool)
    is_distinct_game[game_index[earlier[shares_number]]] = True
    is_distinct_game[game_index[later[shares_number]]] = True
    is_within_game = is_change & ~(
        is_distinct_game[game_index[earlier]] & is_distinct_game[game_index[later]]
    )
    if not is_within_game.any():
        return
    # If they continue through the subject's session, other games lie between such games.
    previous_row, has_duplicate_numbers = inspect_numbering(keys.trial_number, keys.subject.codes)
    is_within_game &= has_duplicate_numbers[later] | (previous_row[later] == earlier)
    if is_within_game.any():
        earlier_row, row = pairs.get_first(is_within_game)
        columns = [*keys.roles["condition"], *keys.roles.get("game", [])]
        raise keys.build_row_error(
            row,
            f"changes the condition within a game ({keys.describe_game(earlier_row)})",
            "The condition must be constant within a game. Pass condition=None to keep it as a "
            f"column without a role, or game={columns!r} if beliefs are reset in each condition.",
            roles=["condition"],
        )


def _check_duplicate_trial_numbers(keys: RowKeys, pairs: RowPairs) -> None:
    is_duplicate = keys.trial_number[pairs.earlier] == keys.trial_number[pairs.later]
    if is_duplicate.any():
        earlier_row, row = pairs.get_first(is_duplicate)
        raise keys.build_row_error(
            row,
            f"repeats the trial number of {keys.table.origin.describe_row(earlier_row)} "
            f"({keys.describe_game(row)})",
            "If these are different games, pass the column or list of columns that distinguishes "
            "them as game=. Otherwise drop practice or duplicate rows, for example with where=, "
            f"or {_ROW_ORDER_HINT}.",
            roles=["trial"],
        )


def _check_games_across_files(keys: RowKeys, pairs: RowPairs) -> None:
    """Raise if a game spans two files, which is ambiguous without trial numbers."""
    origin = keys.table.origin
    spans_files = origin.file_of_row[pairs.earlier] != origin.file_of_row[pairs.later]
    if spans_files.any():
        earlier_row, row = pairs.get_first(spans_files)
        raise ValueError(
            f"One game ({keys.describe_game(row)}) would continue from "
            f"{origin.describe_row(earlier_row)} to {origin.describe_row(row)}. If beliefs are "
            "reset in each file, add 'file' to game=. If the game does continue, number its "
            "trials in a column and pass that as trial=."
        )


def _check_resumed_games(keys: RowKeys, pairs: RowPairs, has_outcome: BoolArray) -> None:
    """Raise if a game label recurs after other games, which is ambiguous without trial numbers."""
    game_index = keys.game_index
    is_interrupted = find_interruptions(keys, pairs)
    is_run_start = np.ones(len(game_index), dtype=bool)
    is_run_start[pairs.later] = is_interrupted
    if len(game_index) < MINIMUM_BLOCK_LENGTH * is_run_start.sum():
        return
    # A run without outcomes is a transfer phase, which cannot be a game of its own.
    run_index = is_interrupted.cumsum() + game_index[pairs.later]
    is_resumed = is_interrupted & np.isin(run_index, run_index[has_outcome[pairs.later]])
    if is_resumed.any() and not are_games_interleaved(game_index[pairs.later], is_interrupted):
        row = int(pairs.later[is_resumed].min())
        raise keys.build_row_error(
            row,
            f"returns to an earlier game ({keys.describe_game(row)})",
            "If it is a new game, pass a list of columns that distinguishes the two as game=. "
            "If the game does continue, number its trials in a column and pass that as trial=.",
            roles=["game", "condition"],
        )


def _count_elapsed_trials(keys: RowKeys, pairs: RowPairs) -> IntArray:
    """Return the number of trials between the rows of each pair: 1 plus those missed in a gap."""
    steps = keys.trial_number[pairs.later] - keys.trial_number[pairs.earlier]
    elapsed_counts = np.ones_like(steps)
    if len(steps) == 0 or steps.min() == steps.max():
        return elapsed_counts
    pair_game = keys.game_index[pairs.later]
    is_interrupted = find_interruptions(keys, pairs)
    if not are_games_interleaved(pair_game, is_interrupted):
        _check_resumed_numbering(keys, pairs, is_interrupted & (steps > steps.min()))
        return _count_sequential_trials(keys, pairs)
    is_interleaved = np.isin(pair_game, pair_game[is_interrupted])
    elapsed_counts[is_interleaved] = count_interleaved_trials(
        pair_game[is_interleaved], steps[is_interleaved]
    )
    other_pairs = RowPairs(pairs.earlier[~is_interleaved], pairs.later[~is_interleaved])
    elapsed_counts[~is_interleaved] = _count_sequential_trials(keys, other_pairs)
    return elapsed_counts


def _check_resumed_numbering(keys: RowKeys, pairs: RowPairs, is_resumed: BoolArray) -> None:
    """Raise for the first of `pairs` whose gap contains trials of the subject's other games."""
    if is_resumed.any():
        earlier_row, row = pairs.get_first(is_resumed)
        raise keys.build_row_error(
            row,
            f"follows trial {keys.trial_number[earlier_row]} ({keys.describe_game(row)}), and "
            "the trials in between belong to other games",
            "If game labels restart, for example in each session, pass a list of columns that "
            "distinguishes the games as game=. If games alternate in blocks, number the trials "
            "within each game, or pass the alternating column as context= instead.",
            roles=["trial"],
        )


def _count_sequential_trials(keys: RowKeys, pairs: RowPairs) -> IntArray:
    """Return the result of `_count_elapsed_trials` for games that no other game interrupts."""
    steps = keys.trial_number[pairs.later] - keys.trial_number[pairs.earlier]
    if len(steps) == 0 or steps.min() == steps.max():
        return np.ones_like(steps)
    steps_by_game = pd.Series(steps).groupby(keys.game_index[pairs.later])
    game_step_counts = steps_by_game.transform("size").to_numpy()
    is_uniform = (steps_by_game.transform("min") == steps_by_game.transform("max")).to_numpy()
    has_game_stride = is_uniform & (game_step_counts >= _MINIMUM_STRIDE_STEP_COUNT)
    strides = np.where(has_game_stride, steps, steps.min())
    elapsed_counts, remainders = np.divmod(steps, strides)

    is_gap = steps != strides
    subject_index = keys.subject.codes[pairs.later]
    gap_counts = np.bincount(subject_index, weights=is_gap)
    max_gap_counts = np.maximum(
        _TOLERATED_GAP_COUNT, _TOLERATED_GAP_FRACTION * np.bincount(subject_index)
    )
    is_too_frequent = (gap_counts > max_gap_counts)[subject_index] | (is_gap.mean() > 0.5)
    is_too_long = elapsed_counts - 1 > np.maximum(_TOLERATED_GAP_LENGTH, game_step_counts)
    is_ambiguous = is_gap & (is_too_frequent | is_too_long | (remainders != 0))
    if is_ambiguous.any():
        earlier_row, row = pairs.get_first(is_ambiguous)
        raise keys.build_row_error(
            row,
            f"follows trial {keys.trial_number[earlier_row]} ({keys.describe_game(row)}), and the "
            "numbering is too irregular to determine whether trials were missed",
            f"If they were, add their rows with an empty choice. If not, {_ROW_ORDER_HINT}.",
            roles=["trial"],
        )
    return np.asarray(elapsed_counts, dtype=np.int64)

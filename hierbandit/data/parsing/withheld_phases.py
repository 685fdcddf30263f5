"""Find the phases without feedback, whose empty outcome cells cannot stand for zeros."""

import numpy as np

from hierbandit._utils.arrays import BoolArray
from hierbandit.data.parsing.row_keys import RowKeys

_MINIMUM_PHASE_LENGTH = 8


def find_withheld_phases(keys: RowKeys, has_choice: BoolArray, is_empty: BoolArray) -> BoolArray:
    """Return the mask of rows in a long run of empty outcomes within a game.

    Shorter runs qualify too if every one of them follows the last outcome of its game.
    """
    order = np.lexsort((keys.trial_number, keys.game_index))
    order = order[has_choice[order]]
    is_game_start = np.diff(keys.game_index[order], prepend=-1) != 0
    is_run_start = is_game_start | (is_empty[order] != np.roll(is_empty[order], 1))
    run_starts = np.flatnonzero(is_run_start)
    run_lengths = np.diff(run_starts, append=len(order))

    is_empty_run = is_empty[order[run_starts]]
    is_long = run_lengths >= _MINIMUM_PHASE_LENGTH
    starts_game = is_game_start[run_starts]
    follows_last_outcome = ~starts_game & np.roll(starts_game, -1)
    are_all_phases = (is_long | follows_last_outcome)[is_empty_run].all()
    is_withheld = np.zeros(len(is_empty), dtype=bool)
    is_withheld[order] = np.repeat(is_empty_run & (is_long | are_all_phases), run_lengths)
    return is_withheld

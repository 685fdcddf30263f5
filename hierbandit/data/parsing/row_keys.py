"""The subject, condition, game and trial number of each row, and pairs of consecutive rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray, IntArray
from hierbandit._utils.frames import find_first
from hierbandit.data.columns import GROUPING_ROLES, ColumnsByRole
from hierbandit.data.labels import Labels, read_labels
from hierbandit.data.table import Table
from hierbandit.data.values import read_trial_numbers


@dataclass(frozen=True, eq=False)
class RowKeys:
    """The keys of each row of `table`. Without a trial column, `trial_number` is the row index."""

    table: Table
    roles: ColumnsByRole
    subject: Labels
    condition: Labels
    game: Labels
    trial_number: IntArray

    @cached_property
    def game_index(self) -> IntArray:
        """Each row's game index, with games sorted by subject, condition and game label."""
        return factorize_keys(self.subject.codes, self.condition.codes, self.game.codes)

    def describe_game(self, row: int) -> str:
        """Return the subject, condition and game of `row`, for an error message."""
        parts = [f"subject {self.subject.get_label(row)!r}"]
        if "condition" in self.roles:
            parts.append(f"condition {self.condition.get_label(row)!r}")
        if "game" in self.roles:
            parts.append(f"game {self.game.get_label(row)!r}")
        return ", ".join(parts)

    def build_row_error(self, row: int, problem: str, hint: str, *, roles: list[str]) -> ValueError:
        """Return the error for the cell of `row` in the first of `roles` that has a column."""
        column = next(self.roles[role][0] for role in roles if role in self.roles)
        return self.table.build_cell_error(column, row, problem, hint)


class RowPairs(NamedTuple):
    """The row indexes of the `earlier` and the `later` member of each pair of consecutive rows."""

    earlier: IntArray
    later: IntArray

    def get_first(self, pair_mask: BoolArray) -> tuple[int, int]:
        """Return the earlier and later row of the first pair where `pair_mask` is true."""
        pair_index = find_first(pair_mask)
        return int(self.earlier[pair_index]), int(self.later[pair_index])


def read_row_keys(table: Table, roles: ColumnsByRole) -> RowKeys:
    """Read the grouping columns and the trial numbers."""
    row_count = len(table.cells)
    subject, condition, game = (
        read_labels(table, roles[role], role)
        if role in roles
        else Labels.create_constant(row_count)
        for role in GROUPING_ROLES
    )
    if "trial" in roles:
        trial_number = read_trial_numbers(table, roles["trial"][0])
    else:
        trial_number = np.arange(row_count)
    return RowKeys(table, roles, subject, condition, game, trial_number)


def index_game_contexts(game_index: IntArray, contexts: Labels | None) -> IntArray:
    """Return each row's index among the distinct combinations of game and context."""
    return game_index if contexts is None else factorize_keys(game_index, contexts.codes + 1)


def pair_consecutive_rows(trial_number: IntArray, group_index: IntArray) -> RowPairs:
    """Return the pairs of rows that are consecutive by `trial_number` within a group."""
    return pair_ordered_rows(np.lexsort((trial_number, group_index)), group_index)


def pair_ordered_rows(order: IntArray, group_index: IntArray) -> RowPairs:
    """Return the pairs of rows that are adjacent in `order` and belong to the same group."""
    is_same_group = group_index[order[:-1]] == group_index[order[1:]]
    return RowPairs(order[:-1][is_same_group], order[1:][is_same_group])


def factorize_keys(*keys: IntArray) -> IntArray:
    """Return each row's index among the sorted distinct combinations of non-negative `keys`."""
    codes = keys[0]
    for key in keys[1:]:
        codes, _ = pd.factorize(codes * (key.max() + 1) + key, sort=True)
    return codes.astype(np.int64, copy=False)


def inspect_numbering(trial_number: IntArray, group_index: IntArray) -> tuple[IntArray, BoolArray]:
    """Return each row's predecessor in its group (or -1), and whether the group has duplicates."""
    earlier, later = pair_consecutive_rows(trial_number, group_index)
    previous_row = np.full(len(group_index), -1)
    previous_row[later] = earlier
    is_duplicate = trial_number[earlier] == trial_number[later]
    has_duplicates = np.zeros(group_index.max() + 1, dtype=bool)
    has_duplicates[group_index[later[is_duplicate]]] = True
    return previous_row, has_duplicates[group_index]

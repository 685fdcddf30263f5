"""Detect unused columns that would change the result if they had an unassigned role.

Any explicit argument for the role, including None, disables its check.
"""

from collections.abc import Collection, Mapping
from itertools import chain

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit._utils.frames import find_first
from hierbandit.data.columns import ColumnArgument, Default
from hierbandit.data.parsing.filenames import FILE_COLUMN
from hierbandit.data.parsing.row_keys import RowKeys, RowPairs, pair_consecutive_rows
from hierbandit.data.synonyms import suggests_role
from hierbandit.data.table import Table
from hierbandit.data.values import infer_column

_MINIMUM_RUN_LENGTH = 3
_MINIMUM_BLOCK_COUNT = 3
# A counter increments by 1 on at least this fraction of rows; the rest may follow deleted rows.
_MINIMUM_UNIT_STEP_FRACTION = 0.8
# At least this fraction of a block counter's runs have approximately the median length.
_MINIMUM_REGULAR_RUN_FRACTION = 0.8


def check_unused_columns(
    keys: RowKeys, column_arguments: Mapping[str, ColumnArgument], design_columns: Collection[str]
) -> None:
    """Raise a ValueError for the first unused column that could have an unassigned role.

    `design_columns` are in use although they have no role.
    """
    table = keys.table
    unassigned_roles = [
        role
        for role in ("trial", "loss", "forced")
        if column_arguments[role] is Default.BY_NAME and role not in keys.roles
    ]
    # game=None leaves a constant game column in Trials.frame, which must be readable again.
    checks_games = column_arguments["game"] is Default.BY_NAME and (
        "game" not in keys.roles or len(keys.game.values) > 1
    )
    # These two checks inspect the values of every column, whatever its name.
    checks_all_columns = checks_games or "forced" in unassigned_roles
    used_columns = {*chain.from_iterable(keys.roles.values()), *design_columns, FILE_COLUMN}
    is_duplicate_name = table.cells.columns.duplicated(keep=False)
    columns = {
        name: infer_column(table, column_index)
        for column_index, name in enumerate(table.cells.columns)
        if name not in used_columns
        and not is_duplicate_name[column_index]
        and (checks_all_columns or any(suggests_role(name, role) for role in unassigned_roles))
    }
    pairs = pair_consecutive_rows(keys.trial_number, keys.game_index)
    if checks_games:
        _check_game_boundaries(keys, columns, pairs)
    for name, cells in columns.items():
        if "trial" in unassigned_roles and suggests_role(name, "trial"):
            _check_trial_order(keys, name, _parse_integers(cells), pairs)
        if "forced" in unassigned_roles and _marks_forced_trials(name, cells):
            codes = factorize_cells(cells)
            raise table.build_cell_error(
                name,
                find_first(codes != codes[0]),
                "suggests that some trials were forced, and there is no column 'forced'",
                f"If so, pass forced={name!r} for a boolean column, or list the values of the "
                f"forced trials as forced={{{name!r}: [...]}}. If not, pass forced=None.",
            )
        if "loss" in unassigned_roles and _contains_losses(name, cells, pairs):
            raise table.build_cell_error(
                name,
                find_first(cells.fillna(0).to_numpy(dtype=bool)),
                "suggests that trials have losses, and there is no column 'loss'",
                f"If subjects observed them, pass loss={name!r}. To ignore them, pass loss=None.",
            )


def list_unused_columns(table: Table, used_columns: Collection[str]) -> list[str]:
    """Return the unique column names of `table` that are not in `used_columns`."""
    names = table.cells.columns
    return [name for name in names[~names.duplicated(keep=False)] if name not in used_columns]


def _check_game_boundaries(
    keys: RowKeys, columns: Mapping[str, pd.Series], pairs: RowPairs
) -> None:
    """Raise if a counter restarts, or a column such as ``block`` changes, within a game."""
    game_columns = keys.roles.get("game", [])
    for name, cells in columns.items():
        numbers = _parse_integers(cells)
        is_restart = _find_restarts(numbers, pairs)
        if is_restart.any():
            is_boundary = is_restart
            problem = "restarts a counter"
        elif suggests_role(name, "game") or (
            not game_columns and _is_block_counter(numbers, keys.game_index, pairs)
        ):
            is_boundary = _find_changes(cells, pairs)
            problem = "begins a new block"
        else:
            continue
        if not is_boundary.any():
            continue
        # A column of game labels changes exactly at the boundaries.
        candidates = [
            candidate
            for candidate, values in columns.items()
            if np.array_equal(_find_changes(values, pairs), is_boundary)
        ]
        if candidates:
            game_argument = [candidates[0], *game_columns] if game_columns else candidates[0]
            split_hint = f"pass game={game_argument!r}"
        else:
            split_hint = "pass the column or list of columns that identifies a game as game="
        _, row = pairs.get_first(is_boundary)
        raise keys.table.build_cell_error(
            name,
            row,
            f"{problem} within one game ({keys.describe_game(row)})",
            f"If beliefs are reset there, {split_hint}. If they persist, pass "
            f"game={game_columns[0] if game_columns else None!r}.",
        )


def _check_trial_order(keys: RowKeys, name: str, numbers: FloatArray, pairs: RowPairs) -> None:
    """Raise if `numbers`, as trial numbers, would reorder the rows or imply missed trials."""
    trial_keys = pd.DataFrame({"game": keys.game_index, "number": numbers})
    if not len(pairs.later) or np.isnan(numbers).all() or trial_keys.dropna().duplicated().any():
        return
    steps = numbers[pairs.later] - numbers[pairs.earlier]
    has_mostly_unit_steps = np.mean(steps == 1) >= _MINIMUM_UNIT_STEP_FRACTION
    contradicts_row_order = (steps < 0) | ((steps > 1) & has_mostly_unit_steps)
    if contradicts_row_order.any():
        earlier_row, row = pairs.get_first(contradicts_row_order)
        raise keys.table.build_cell_error(
            name,
            row,
            f"follows {numbers[earlier_row]:g}, and there is no column 'trial'",
            f"If it numbers the trials, pass trial={name!r}. To use the row order, "
            "pass trial=None.",
        )


def _marks_forced_trials(name: str, cells: pd.Series) -> bool:
    """Return whether a column's `name` or `cells` suggest that it marks forced trials."""
    if cells.dtype.kind not in "biuf":
        labels = pd.unique(cells.dropna().astype(str))
        if 1 < len(labels) <= 3 and any(label.lower().startswith("forced") for label in labels):
            return True
    return suggests_role(name, "forced") and cells.astype(str).nunique(dropna=False) > 1


def _contains_losses(name: str, cells: pd.Series, pairs: RowPairs) -> bool:
    """Return whether `name` suggests losses, and `cells` are numbers that vary within a game."""
    is_numeric = cells.dtype.kind in "biuf"
    return suggests_role(name, "loss") and is_numeric and bool(_find_changes(cells, pairs).any())


def factorize_cells(cells: pd.Series) -> IntArray:
    """Return each cell's index among the distinct `cells`, or -1 if it is null."""
    # Cells of object dtype may be unhashable.
    codes, _ = pd.factorize(cells.astype(str) if cells.dtype == object else cells)
    return codes


def _find_changes(cells: pd.Series, pairs: RowPairs) -> BoolArray:
    """Return the mask of `pairs` whose cells differ."""
    codes = factorize_cells(cells)
    return np.asarray(codes[pairs.earlier] != codes[pairs.later])


def _parse_integers(cells: pd.Series) -> FloatArray:
    """Return a column of integers as floats, and any other column as all NaN."""
    if cells.dtype.kind in "iuf":
        numbers = cells.to_numpy(dtype=np.float64, na_value=np.nan)
    elif cells.dtype.kind == "O" and cells.iloc[:1].astype(str).str.isdecimal().all():
        numbers = pd.to_numeric(cells.astype(str), errors="coerce").to_numpy(dtype=np.float64)
    else:
        return np.full(len(cells), np.nan)
    is_integer = np.isnan(numbers) | (np.isfinite(numbers) & (numbers == np.round(numbers)))
    return numbers if is_integer.all() else np.full(len(cells), np.nan)


def _find_restarts(numbers: FloatArray, pairs: RowPairs) -> BoolArray:
    """Return the mask of `pairs` where `numbers` restart; all false unless they are a counter."""
    steps = numbers[pairs.later] - numbers[pairs.earlier]
    is_restart = steps < 0
    is_counter = (
        is_restart.any()
        and np.all(is_restart | (steps > 0))
        and _MINIMUM_RUN_LENGTH * is_restart.sum() <= len(steps)
        and np.mean(steps[~is_restart] == 1) >= _MINIMUM_UNIT_STEP_FRACTION
    )
    return is_restart if is_counter else np.zeros(len(steps), dtype=bool)


def _is_block_counter(numbers: FloatArray, game_index: IntArray, pairs: RowPairs) -> bool:
    """Return whether `numbers` count several blocks of approximately equal length in each game."""
    steps = numbers[pairs.later] - numbers[pairs.earlier]
    if not len(steps) or np.isnan(numbers).any():
        return False
    is_restart = (steps < -1) & (numbers[pairs.later] == numbers.min())
    if not (np.isin(steps, (0, 1)) | is_restart).all():
        return False
    is_new_game = np.diff(game_index[pairs.later], prepend=-1) != 0
    run_index = np.cumsum((steps != 0) | is_new_game) - 1
    run_lengths = np.bincount(run_index)
    median_length = np.median(run_lengths)
    is_regular = abs(run_lengths - median_length) <= 1 + median_length / 5
    return bool(
        len(run_lengths) >= _MINIMUM_BLOCK_COUNT * (game_index.max() + 1)
        and median_length >= _MINIMUM_RUN_LENGTH
        and is_regular.mean() >= _MINIMUM_REGULAR_RUN_FRACTION
    )

"""Validate a column of `Trials.frame` as a covariate with one value per game."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import IntArray
from hierbandit._utils.frames import find_first, is_blank, is_ordered_categorical
from hierbandit.data.columns import ROLES, build_column_error, find_column
from hierbandit.data.validation import find_invalid_covariate

if TYPE_CHECKING:
    from hierbandit.data.trials import Trials


def extract_game_covariate(trials: "Trials", name: str, first_rows: IntArray) -> pd.Series:
    """Return the validated value of the column `name` in each game.

    `first_rows` is the index of each game's first row in ``trials.frame``.
    """
    columns = list(trials.frame.columns)
    column = find_column(name, columns)
    if column is None:
        raise build_column_error(
            name,
            columns,
            "Columns are renamed to their role: the one passed as condition= is 'condition'.",
        )
    cells = trials.frame[column]
    codes, distinct = pd.factorize(cells)
    distinct_values = pd.Series(distinct)
    _check_no_missing_values(trials, column, distinct_values, codes)
    if column not in (*ROLES, *trials.verbatim_columns) and not is_ordered_categorical(cells):
        _check_valid_values(trials, column, distinct_values, codes)
    _check_constant_within_games(trials, column, codes, first_rows)
    values = cells.iloc[first_rows].reset_index(drop=True)
    if isinstance(values.dtype, pd.CategoricalDtype):
        # The coefficient of a level without games would not be identified by the data.
        return values.cat.remove_unused_categories()
    return values


def _check_no_missing_values(
    trials: "Trials", column: str, distinct: pd.Series, codes: IntArray
) -> None:
    is_unusable = is_blank(distinct) | distinct.isin([np.inf, -np.inf]).to_numpy()
    # The appended entry applies to the null code -1.
    is_missing = np.append(is_unusable, True)[codes]
    if is_missing.any():
        raise ValueError(
            f"Column {column!r} is missing or infinite in "
            f"{trials.describe_row(find_first(is_missing))}. Provide the value, exclude that "
            "subject, or remove the column from the formula."
        )


def _check_valid_values(
    trials: "Trials", column: str, distinct: pd.Series, codes: IntArray
) -> None:
    """Raise for a value that would silently add a level to a factor, or an outlier to a slope."""
    invalid = find_invalid_covariate(distinct, codes)
    if invalid is not None:
        location = trials.describe_row(find_first(codes == invalid.code))
        raise ValueError(
            f"Column {column!r}: {distinct.tolist()[invalid.code]!r} in {location} "
            f"{invalid.problem}. Correct these cells, or exclude those subjects. If the values are "
            f"valid, pass verbatim={column!r} to the read_trials() or join() that reads the column."
        )


def _check_constant_within_games(
    trials: "Trials", column: str, codes: IntArray, first_rows: IntArray
) -> None:
    first_row_of_game = first_rows[trials.codes.game]
    has_changed = codes != codes[first_row_of_game]
    if has_changed.any():
        row = find_first(has_changed)
        first_value, value = trials.frame[column].iloc[[first_row_of_game[row], row]].tolist()
        raise ValueError(
            f"Column {column!r} changes within a game, from {first_value!r} to {value!r} in "
            f"{trials.describe_row(row)}. Parameters are constant within a game: use one value per "
            "game, such as its mean, or remove the column from the formula."
        )

"""Join an agent's latent variables on each trial to the columns of the trials."""

from collections.abc import Collection, Mapping
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit.data import Trials
from hierbandit.data.parsing.choices import MAX_ARMS

_LEADING_TABLES = ("value", "probability", "chosen_value", "unchosen_value", "prediction_error")


def build_trajectory_table(trials: Trials, tables: Mapping[str, FloatArray]) -> pd.DataFrame:
    """Append tables by row and slot to `trials.frame`, as the columns ``<name>_<arm>``.

    The columns refer to the arms of each row's context. For an arm that the game lacks, they hold
    a probability of 0 and otherwise NaN.
    """
    choice_sets = trials.choice_sets
    game = trials.codes.game
    is_in_context = choice_sets.slot_context[game] == choice_sets.context[:, None]
    lacks_context = choice_sets.context < 0
    rows, slots = np.nonzero(
        (is_in_context | lacks_context[:, None]) & (choice_sets.slot_arm[game] >= 0)
    )
    arms = choice_sets.slot_arm[game[rows], slots]
    shape = (len(trials), len(trials.arms))
    frames = []
    for name in _sort_names(tables):
        fill_value = 0.0 if name == "probability" else np.nan
        values = np.where(lacks_context[rows], np.nan, tables[name][rows, slots])
        frame = _build_wide_frame(values, (rows, arms), shape, fill_value)
        frames.append(frame.set_axis([f"{name}_{arm}" for arm in trials.arms], axis="columns"))
    return _append_columns(trials, pd.concat(frames, axis="columns"))


def build_regressor_table(trials: Trials, tables: Mapping[str, FloatArray]) -> pd.DataFrame:
    """Append one-column tables to `trials.frame`, with the source's index or line numbers."""
    columns = pd.DataFrame({name: tables[name][:, 0] for name in _sort_names(tables)})
    return _append_columns(trials, columns).set_axis(trials.origin.index)


def _build_wide_frame(
    values: FloatArray, index: tuple[IntArray, IntArray], shape: tuple[int, int], fill_value: float
) -> pd.DataFrame:
    """Return a table of `shape` with `values` at the rows and columns in `index`."""
    if shape[1] <= MAX_ARMS:
        array = np.full(shape, fill_value)
        array[index] = values
        return pd.DataFrame(array)
    # No trial offers this many arms, so most entries are `fill_value`.
    by_column = sparse.csc_array((values, index), shape)
    columns = [
        pd.arrays.SparseArray.from_indices(  # type: ignore[attr-defined]
            by_column.data[start:stop],
            indices=by_column.indices[start:stop],
            length=shape[0],
            fill_value=fill_value,
        )
        for start, stop in pairwise(by_column.indptr)
    ]
    return pd.DataFrame(dict(enumerate(columns)))


def _sort_names(names: Collection[str]) -> list[str]:
    leading_names = [name for name in _LEADING_TABLES if name in names]
    return [*leading_names, *(name for name in names if name not in _LEADING_TABLES)]


def _append_columns(trials: Trials, columns: pd.DataFrame) -> pd.DataFrame:
    """Append `columns`. A column of `trials.frame` whose name collides gets ``_original``."""
    renames = {name: f"{name}_original" for name in columns}
    return pd.concat([trials.frame.rename(columns=renames), columns], axis=1)

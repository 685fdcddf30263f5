"""Defensive copies that isolate a fit's trials from later edits to the user's DataFrames."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import replace

import pandas as pd

from hierbandit.data.trials import Trials


def isolate_trials[T](cls: type[T]) -> type[T]:
    """Make the dataclass field ``trials`` store a copy, and return a new copy on each access."""

    def get_trials(instance: T) -> Trials:
        return copy_trials(vars(instance)["_trials"])

    def set_trials(instance: T, trials: Trials) -> None:
        vars(instance)["_trials"] = copy_trials(trials)

    cls.trials = property(get_trials, set_trials)  # type: ignore[attr-defined]
    return cls


def copy_trials(trials: Trials) -> Trials:
    """Return trials that share no mutable state with ``trials``. `Codes` is read-only already."""
    origin = replace(
        trials.origin,
        labels=trials.origin.labels.copy(deep=True),
        file_of_row=trials.origin.file_of_row.copy(),
    )
    return replace(
        trials, frame=_copy_table(trials.frame), games=_copy_table(trials.games), origin=origin
    )


def _copy_table(table: pd.DataFrame) -> pd.DataFrame:
    # Copy-on-write does not cover writes through `Series.array` or to a source NumPy array.
    result = table.copy(deep=True)
    for position, dtype in enumerate(table.dtypes):
        if pd.api.types.is_object_dtype(dtype):
            cells = table.iloc[:, position].to_numpy()
            if not all(issubclass(cell_type, Hashable) for cell_type in set(map(type, cells))):
                result.isetitem(position, deepcopy(cells))
    return result

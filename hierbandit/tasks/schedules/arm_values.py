"""Resolve a schedule's numbers and columns to an array by row and position."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit._utils.text import format_values
from hierbandit.data import Trials
from hierbandit.data.columns import build_column_error, find_column
from hierbandit.data.parsing.choices import find_arms
from hierbandit.data.position_columns import has_explicit_positions, index_position_columns


class ArmValueReader:
    """Reads per-arm values from ``trials``. Error messages name ``argument_name``.

    Attributes
    ----------
    columns
        The columns of ``trials.frame`` that have been read.
    """

    def __init__(self, trials: Trials, argument_name: str) -> None:
        self._trials = trials
        self._argument_name = argument_name
        self.columns: list[str] = []

    def read_values(self, argument: object) -> FloatArray:
        """Return a dict or a list of sources by row and position; NaN where there is no value."""
        if isinstance(argument, Mapping):
            return self._gather_sources(list(argument.values()), self._index_keys(list(argument)))
        if isinstance(argument, str) or not isinstance(argument, Sequence | np.ndarray):
            raise TypeError(
                f"{self._argument_name}= needs a number or a column for each arm, in a dict by "
                f"label or a list by position, but got {argument!r}."
            )
        if not has_explicit_positions(self._trials):
            raise ValueError(
                f"A list in {self._argument_name}= is by position, which needs columns of labels "
                "as available=[...]. For these trials, pass a dict by label."
            )
        position_count = self._trials.choice_sets.position_count
        if len(argument) != position_count:
            raise ValueError(
                f"A list in {self._argument_name}= needs one entry for each of the "
                f"{position_count} positions, but has {len(argument)}. Pass a dict for values by "
                "label."
            )
        return self._gather_sources(list(argument), np.arange(position_count))

    def broadcast_values(self, argument: object) -> FloatArray:
        """Like `read_values`, but also accept one number or column for all arms."""
        if isinstance(argument, str | Real):
            return self._gather_sources([argument], np.zeros(1, dtype=np.int64))
        return self.read_values(argument)

    def _gather_sources(self, sources: Sequence[object], source_index: IntArray) -> FloatArray:
        """Return the value of ``sources[source_index]`` for each offered arm; -1 gives NaN."""
        source_index = np.where(self._trials.choice_sets.is_offered, source_index, -1)
        constants = [self._parse_constant(source) for source in sources]
        values: FloatArray = np.array([*constants, np.nan])[source_index]
        for name in dict.fromkeys(source for source in sources if isinstance(source, str)):
            uses_column = np.array([*(source == name for source in sources), False])
            rows, positions = np.nonzero(uses_column[source_index])
            values[rows, positions] = self._read_column(name)[rows]
        return values

    def _parse_constant(self, source: object) -> float:
        if isinstance(source, str):
            return np.nan
        if isinstance(source, Real) and np.isfinite(float(source)):
            return float(source)
        raise ValueError(
            f"{self._argument_name}= has {source!r}. Pass a column name or a finite number."
        )

    def _read_column(self, name: str) -> FloatArray:
        frame = self._trials.frame
        column = find_column(name, list(frame.columns))
        if column is None:
            raise build_column_error(name, list(frame.columns), f"Correct {self._argument_name}=.")
        self.columns.append(column)
        numbers = pd.to_numeric(frame[column], errors="coerce").to_numpy(float, na_value=np.nan)
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def _index_keys(self, keys: list[Hashable]) -> IntArray:
        """Return, by row and position, the index of the key that applies, or -1."""
        trials = self._trials
        choice_sets = trials.choice_sets
        pairs = [self._split_key(key) for key in keys]
        arms = find_arms(trials.arms, [label for _, label in pairs])
        if None in arms and (position_index := self._index_position_keys(keys)) is not None:
            return position_index

        label_index = np.full(len(trials.arms), -1)
        index_by_pair = {}
        for index, ((context, label), arm) in enumerate(zip(pairs, arms, strict=True)):
            if arm is None:
                raise ValueError(
                    f"{self._argument_name}= names {label!r}, but the arms are "
                    f"{format_values(trials.arms)}."
                )
            if context is None:
                label_index[arm] = index
            else:
                index_by_pair[context * len(trials.arms) + arm] = index
        key_index: IntArray = label_index[choice_sets.arm]
        if not index_by_pair:
            return key_index
        # A (context, label) key takes precedence over the label alone.
        pair_codes = choice_sets.context[:, None] * len(trials.arms) + choice_sets.arm
        pair_index = pd.Series(index_by_pair).reindex(pair_codes.ravel(), fill_value=-1)
        by_position = pair_index.to_numpy().reshape(pair_codes.shape)
        return np.where(by_position >= 0, by_position, key_index)

    def _split_key(self, key: Hashable) -> tuple[int | None, Hashable]:
        """Return the context index of ``key``, or None for all contexts, and its label."""
        contexts = self._trials.contexts
        if not (contexts and isinstance(key, tuple) and len(key) == 2):
            return None, key
        (context,) = find_arms(contexts, [key[0]])
        if context is None:
            raise ValueError(
                f"{self._argument_name}= has the key {key!r}, but the contexts are "
                f"{format_values(contexts)}. Write a key as (context, label)."
            )
        return context, key[1]

    def _index_position_keys(self, keys: list[Hashable]) -> IntArray | None:
        """Return each position's index into ``keys``, or None unless all are offer columns."""
        input_columns = self._trials.input_columns
        matches = [find_column(key, input_columns) for key in keys if isinstance(key, str)]
        key_index = index_position_columns(self._trials, filter(None, matches))
        is_complete = all(matches) and set(key_index) >= set(range(len(keys)))
        return key_index if is_complete else None

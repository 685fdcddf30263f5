"""Resolve an argument that has a column or a number for each arm, by label or by position."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import cast

import numpy as np
from numpy.typing import NDArray

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit._utils.text import format_values
from hierbandit.data.columns import find_column, require_column
from hierbandit.data.parsing.choices import find_arms
from hierbandit.data.parsing.design_arguments import is_ordered_collection
from hierbandit.data.parsing.offers import Offers
from hierbandit.data.table import Table


@dataclass(frozen=True, eq=False)
class ArmColumns:
    """The source of each offered arm's value.

    Attributes
    ----------
    sources
        Column names and constants.
    source_index
        By row and position, the index into `sources`, or -1 for none.
    """

    sources: tuple[str | float, ...]
    source_index: IntArray

    @classmethod
    def from_arm_sources(
        cls, source_by_arm: Mapping[int, str | float], offers: Offers
    ) -> "ArmColumns":
        """Use the same source for an arm in every position."""
        sources = tuple(dict.fromkeys(source_by_arm.values()))
        index_by_source = {source: index for index, source in enumerate(sources)}
        # The last entry maps an empty position, -1, to itself.
        lookup = np.full(len(offers.choices.values) + 1, -1)
        lookup[list(source_by_arm)] = [index_by_source[value] for value in source_by_arm.values()]
        if offers.offered is None:
            return cls(sources, np.broadcast_to(lookup[:-1], offers.arm.shape))
        return cls(sources, lookup[offers.offered])

    @property
    def columns(self) -> list[str]:
        """The sources that are column names."""
        return [source for source in self.sources if isinstance(source, str)]

    def find_used_rows(self) -> dict[str, BoolArray]:
        """Return, for each column, the mask of rows in which an offered arm reads it."""
        return {
            source: np.asarray((self.source_index == index).any(axis=1))
            for index, source in enumerate(self.sources)
            if isinstance(source, str)
        }

    def gather_numbers(self, numbers: Mapping[str, FloatArray]) -> FloatArray:
        """Return the values by row and position, given each column's; NaN without a source."""
        constants = [np.nan if isinstance(source, str) else source for source in self.sources]
        return self._fill_cells(np.array([*constants, np.nan])[self.source_index], numbers)

    def gather_flags(self, flags: Mapping[str, BoolArray]) -> BoolArray:
        """Return the flags by row and position, given each column's; true for a constant."""
        return self._fill_cells(self.source_index >= 0, flags)

    def _fill_cells[T: np.generic](
        self, values: NDArray[T], cells_by_column: Mapping[str, NDArray[T]]
    ) -> NDArray[T]:
        for index, source in enumerate(self.sources):
            if isinstance(source, str):
                rows, positions = np.nonzero(self.source_index == index)
                values[rows, positions] = cells_by_column[source][rows]
        return values


def resolve_arm_columns(
    table: Table, argument: object, argument_name: str, offers: Offers
) -> ArmColumns:
    """Resolve `argument`, which must have a source for every arm that is ever offered."""
    if isinstance(argument, Mapping):
        sources = [_parse_source(table, value, argument_name) for value in argument.values()]
        positions = _match_positions(list(argument), argument_name, offers)
        if positions is None:
            return _resolve_by_label(list(argument), sources, argument_name, offers)
        sources = [sources[index] for index in np.argsort(positions)]
    elif is_ordered_collection(argument) and offers.label_columns:
        values = cast(Sequence[object], argument)
        sources = [_parse_source(table, value, argument_name) for value in values]
    else:
        raise ValueError(
            f"{argument_name}= got {argument!r}. Pass a dict from each arm's label to its column. "
            "A list by position is accepted only if available= is a list of columns."
        )
    if len(sources) != len(offers.label_columns):
        raise ValueError(
            f"{argument_name}= needs one entry for each of available="
            f"[{format_values(offers.label_columns)}], but has {len(sources)}."
        )
    distinct_sources = tuple(dict.fromkeys(sources))
    lookup = np.array([distinct_sources.index(source) for source in sources])
    return ArmColumns(distinct_sources, np.where(offers.arm >= 0, lookup, -1))


def map_arms_to_sources[T](
    arms: Sequence[Hashable], labels: Sequence[Hashable], sources: Sequence[T], origin: str
) -> dict[int, T]:
    """Map the arm index of each of `labels` to its source. Errors begin with `origin`."""
    source_by_arm: dict[int, T] = {}
    for label, arm, source in zip(labels, find_arms(arms, labels), sources, strict=True):
        if arm is None:
            raise ValueError(
                f"{origin} assigns {source!r} to {label!r}, which is not among the arms "
                f"{format_values(arms)}. Correct the label, or list every arm in arms=."
            )
        if arm in source_by_arm:
            raise ValueError(
                f"{origin} assigns both {source_by_arm[arm]!r} and {source!r} to the arm "
                f"{arms[arm]!r}. Keep one."
            )
        source_by_arm[arm] = source
    return source_by_arm


def _parse_source(table: Table, value: object, argument_name: str) -> str | float:
    if isinstance(value, str):
        return require_column(table, value, argument_name)
    if isinstance(value, Real | np.bool_) and math.isfinite(float(value)):
        return float(value)
    raise ValueError(f"{argument_name}= has {value!r}. Pass a column name or a finite number.")


def _match_positions(
    keys: Sequence[Hashable], argument_name: str, offers: Offers
) -> list[int] | None:
    """Return the position of each of `keys` if they name columns of ``available=``, else None."""
    columns = offers.label_columns
    matches = [find_column(key, columns) if isinstance(key, str) else None for key in keys]
    positions = [columns.index(match) for match in matches if match is not None]
    if not keys or len(set(positions)) < len(keys):
        return None
    arms = find_arms(offers.choices.values, keys)
    if None not in arms:
        position_arms = offers.arm[:, positions]
        if ((position_arms >= 0) & (position_arms != np.array(arms))).any():
            raise ValueError(
                f"The keys of {argument_name}=, {format_values(keys)}, are both labels and columns "
                "of available=. Pass a list for values by position, or rename those columns."
            )
    return positions


def _resolve_by_label(
    labels: Sequence[Hashable], sources: Sequence[str | float], argument_name: str, offers: Offers
) -> ArmColumns:
    arms = offers.choices.values
    source_by_arm = map_arms_to_sources(arms, labels, sources, f"{argument_name}=")
    arm_columns = ArmColumns.from_arm_sources(source_by_arm, offers)
    lacks_source = (offers.arm >= 0) & (arm_columns.source_index < 0)
    if lacks_source.any():
        label = arms[offers.arm[lacks_source].min()]
        raise ValueError(f"{argument_name}= needs a column for each arm, and {label!r} has none.")
    return arm_columns

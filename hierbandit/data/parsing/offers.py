"""Read the arms that each trial offers, from columns of labels or of flags."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hierbandit._utils.arrays import BoolArray, IntArray
from hierbandit._utils.frames import find_first
from hierbandit._utils.text import format_values
from hierbandit.data.columns import require_column
from hierbandit.data.labels import Labels, get_natural_sort_key
from hierbandit.data.parsing.choices import (
    MAX_ARMS,
    MAX_LABELS,
    ArmVocabulary,
    canonicalize_label,
    find_arms,
)
from hierbandit.data.table import Table
from hierbandit.data.validation import find_invalid_label
from hierbandit.data.values import read_flags


@dataclass(frozen=True, eq=False)
class Offers:
    """The choices of a table, and the arms on offer.

    Attributes
    ----------
    choices
        The labels of all arms, and each row's chosen arm.
    offered
        As in `Codes`: None if every trial offers every arm in order.
    label_columns
        The column of each position, if ``available=`` lists columns of labels.
    """

    choices: Labels
    offered: IntArray | None = None
    label_columns: tuple[str, ...] = ()

    @classmethod
    def from_array(
        cls, choices: Labels, offered: IntArray, label_columns: Sequence[str] = ()
    ) -> "Offers":
        """Discard `offered` if each row has all arms in order, or is missed and has none."""
        arm_count = len(choices.values)
        if offered.shape[1] == arm_count:
            is_complete = (offered == np.arange(arm_count)).all(axis=1)
            if (is_complete | (offered < 0).all(axis=1)).all():
                return cls(choices, None, tuple(label_columns))
        return cls(choices, offered, tuple(label_columns))

    @property
    def arm(self) -> IntArray:
        """By row and position, the index of the offered arm, or -1."""
        if self.offered is not None:
            return self.offered
        arm_count = len(self.choices.values)
        return np.broadcast_to(np.arange(arm_count), (len(self.choices.codes), arm_count))

    @property
    def has_choice(self) -> BoolArray:
        """By row, whether the trial was not missed."""
        return self.choices.codes >= 0

    @cached_property
    def is_chosen(self) -> BoolArray:
        """By row and position, whether the arm was chosen."""
        return np.asarray((self.arm == self.choices.codes[:, None]) & self.has_choice[:, None])


def read_label_offers(
    table: Table, choice_column: str, names: Sequence[str], vocabulary: ArmVocabulary
) -> Offers:
    """Read one column of offered labels for each position."""
    columns = [require_column(table, name, "available") for name in names]
    if choice_column in columns or len(set(columns)) < len(columns) or len(columns) > MAX_ARMS:
        raise ValueError(
            f"available=[{format_values(columns)}] must list at most {MAX_ARMS} distinct columns, "
            f"one for each position, other than the choice column {choice_column!r}."
        )
    column_labels = [vocabulary.parse_column(table, column) for column in columns]
    if vocabulary.declared_arms is None:
        distinct_labels = dict.fromkeys(value for item in column_labels for value in item.values)
        arms = tuple(sorted(distinct_labels, key=get_natural_sort_key))
        offered = np.column_stack([labels.reindex(arms).codes for labels in column_labels])
        _check_offered_labels(table, columns, arms, offered)
    else:
        arms = tuple(vocabulary.declared_arms.values())
        offered = np.column_stack(
            [
                vocabulary.index_declared_arms(table, column, labels).codes
                for column, labels in zip(columns, column_labels, strict=True)
            ]
        )
    if not 2 <= len(arms) <= MAX_LABELS:
        raise ValueError(
            f"The columns available=[{format_values(columns)}] contain {len(arms):,} distinct "
            f"labels, but a study needs 2 to {MAX_LABELS:,}. Pass the columns of offered labels."
        )
    for position, column in enumerate(columns):
        arm = offered[:, position]
        table.raise_for_rows(
            (arm >= 0) & (offered[:, :position] == arm[:, None]).any(axis=1),
            column,
            "is offered twice in this row",
            "Leave a cell empty if its position offered nothing, or correct available=.",
        )
    choices = _read_offered_choices(table, choice_column, vocabulary, arms, offered, columns)
    return Offers.from_array(choices, offered, columns)


def read_flag_offers(
    table: Table,
    choice_column: str,
    name_by_label: Mapping[Hashable, str],
    vocabulary: ArmVocabulary,
) -> Offers:
    """Read one true/false column for each arm."""
    labels = [canonicalize_label(label) for label in name_by_label]
    if vocabulary.declared_arms is None:
        arms = tuple(sorted(set(labels) - {None}, key=get_natural_sort_key))
    else:
        arms = tuple(vocabulary.declared_arms.values())
    name_by_arm = dict(zip(find_arms(arms, labels), name_by_label.values(), strict=True))
    if len(labels) != len(arms) or set(name_by_arm) != set(range(len(arms))):
        raise ValueError(
            f"available= must have one key for each of the arms {format_values(arms)}, but its "
            f"keys are {format_values(name_by_label)}."
        )
    has_choice = vocabulary.parse_column(table, choice_column).codes >= 0
    hint = "Use true or false (or 1 or 0) in every row with a choice, or correct available=."
    columns = [require_column(table, name_by_arm[arm], "available") for arm in range(len(arms))]
    is_offered = np.column_stack(
        [read_flags(table, column, has_choice, hint) for column in columns]
    )
    table.raise_for_rows(
        is_offered.sum(axis=1) > MAX_ARMS,
        choice_column,
        f"is in a row that offers more than the limit of {MAX_ARMS} arms",
        "Correct available=.",
    )
    offered = _assign_positions(is_offered)
    choices = _read_offered_choices(table, choice_column, vocabulary, arms, offered, ())
    return Offers.from_array(choices, offered)


def _assign_positions(is_offered: BoolArray) -> IntArray:
    """Use each arm's index as its position, unless compaction at least halves the width.

    Position 0, to which a side bias applies, holds no arm but the first in either case.
    """
    row_count, arm_count = is_offered.shape
    other_counts = is_offered[:, 1:].sum(axis=1)
    width = 1 + int(other_counts.max())
    if 2 * width > arm_count:
        return np.where(is_offered, np.arange(arm_count), -1)
    offered = np.full((row_count, width), -1)
    offered[is_offered[:, 0], 0] = 0
    rows, other_arms = np.nonzero(is_offered[:, 1:])
    ranks = np.arange(len(rows)) - (other_counts.cumsum() - other_counts)[rows]
    offered[rows, ranks + 1] = other_arms + 1
    return offered


def _check_offered_labels(
    table: Table, columns: Sequence[str], arms: Sequence[Hashable], offered: IntArray
) -> None:
    """Raise for a placeholder, a sentinel or a variant spelling among the offered labels."""
    if any(table.is_verbatim(column) for column in columns):
        return
    invalid = find_invalid_label(arms, offered.ravel())
    if invalid is not None:
        row, position = np.argwhere(offered == invalid.code)[0]
        raise table.build_cell_error(
            columns[position],
            int(row),
            invalid.problem,
            f"Correct these cells, or pass missed=[{arms[invalid.code]!r}] if they offer nothing. "
            f"If it is a distinct arm, pass verbatim={columns[position]!r}.",
        )


def _read_offered_choices(
    table: Table,
    column: str,
    vocabulary: ArmVocabulary,
    arms: tuple[Hashable, ...],
    offered: IntArray,
    label_columns: Sequence[str],
) -> Labels:
    """Return the choices as indexes into `arms`, or raise for one that its row does not offer."""
    labels = vocabulary.parse_column(table, column)
    codes = labels.reindex([canonicalize_label(arm) for arm in arms]).codes
    is_offered = (codes >= 0) & (offered == codes[:, None]).any(axis=1)
    is_invalid = (labels.codes >= 0) & ~is_offered
    if is_invalid.any():
        row = find_first(is_invalid)
        hint = "Correct the row or available=, or list the value in missed= if it marks a miss."
        is_common = is_invalid.sum() > 0.1 * len(is_invalid)
        if is_common and len(labels.values) <= len(label_columns) + 1 and label_columns:
            hint += (
                f" If the choices {format_values(labels.sort_naturally().values)} are positions, "
                f"derive the chosen label: table[{label_columns[0]!r}].where(table[{column!r}] == "
                f"<first position>, table[{label_columns[1]!r}]), left empty on missed trials, and "
                "pass that column as choice=."
            )
        row_labels = format_values([arms[arm] for arm in offered[row] if arm >= 0])
        problem = f"was not offered: the row offers {row_labels or 'nothing'}"
        table.raise_for_rows(is_invalid, column, problem, hint)
    return Labels(arms, codes)

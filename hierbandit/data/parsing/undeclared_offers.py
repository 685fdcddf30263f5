"""Detect unused columns of offered arms, without which all arms are assumed to be on offer."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import IntArray
from hierbandit._utils.frames import find_first
from hierbandit._utils.text import format_values
from hierbandit.data.labels import Labels
from hierbandit.data.parsing.choices import MAX_ARMS, ArmVocabulary, canonicalize_label
from hierbandit.data.parsing.offers import Offers
from hierbandit.data.parsing.unused_columns import list_unused_columns
from hierbandit.data.table import Table

# With fewer rows, unrelated columns can contain every choice by chance.
_MINIMUM_ROW_COUNT = 6
# The rows that suffice to rule out a column with many distinct values, such as response times.
_SAMPLE_ROW_COUNT = 1000
# A column of offers has at most this many distinct cells for each chosen label.
_MAX_CELLS_PER_ARM = 4
_POSITION = (
    r"(?:left|right|middle|centre|center|top|bottom|first|second|cor|inc|correct|incorrect"
    r"|[abclr]|\d)"
)
_STIMULUS = r"(?:option|opt|offer|stimulus|stim|symbol|symb|image|img|picture|fractal|shape)"
_STIMULUS_COLUMN = re.compile(
    rf"(?:{_POSITION}{_STIMULUS}|{_STIMULUS}{_POSITION})(?:id|name|label)?"
)


def check_offer_columns(
    table: Table,
    choice_column: str,
    offers: Offers,
    vocabulary: ArmVocabulary,
    used_columns: Collection[str],
) -> None:
    """Raise if unused columns always contain the choice, but omit some of the assumed `offers`."""
    choices = offers.choices
    has_choice = choices.codes >= 0
    choice = choices.codes[has_choice]
    arm_count = len(choices.values)
    codes_by_column = {}
    index_by_label = {label: arm for arm, label in enumerate(choices.values)}
    for name in list_unused_columns(table, used_columns):
        labels = _read_labels(table, name, vocabulary, _MAX_CELLS_PER_ARM * arm_count)
        if labels is None or index_by_label.keys().isdisjoint(labels.values):
            continue
        # Labels that are offered but never chosen get indexes after those of the arms.
        for label in labels.values:
            index_by_label.setdefault(label, len(index_by_label))
        codes = labels.reindex(list(index_by_label)).codes[has_choice]
        if 0 < (codes == choice).sum() < (codes >= 0).sum():
            codes_by_column[name] = codes

    for first_column in codes_by_column:
        columns = _find_covering_columns(first_column, codes_by_column, choice)
        if not columns:
            continue
        offered = np.column_stack([codes_by_column[column] for column in columns])
        offered_arm_counts = ((offered >= 0) & (offered < arm_count)).sum(axis=1)
        assumed_counts = (offers.arm >= 0).sum(axis=1)[has_choice]
        is_partial = (offered_arm_counts > 0) & (offered_arm_counts < assumed_counts)
        if is_partial.any():
            raise table.build_cell_error(
                choice_column,
                int(np.flatnonzero(has_choice)[find_first(is_partial)]),
                f"is, like every choice, one of the labels in the columns {format_values(columns)},"
                " which list only some of the arms",
                f"If those were the arms on offer, pass available={columns!r}. To ignore these "
                f"columns, pass arms=[{format_values(choices.values, MAX_ARMS)}].",
            )


def check_stimulus_columns(
    table: Table,
    choice_column: str,
    choices: Labels,
    vocabulary: ArmVocabulary,
    used_columns: Collection[str],
    group_index: IntArray,
) -> None:
    """Raise if the choices seem to be positions, whose stimuli change within a group of rows.

    `group_index` identifies the rows that share one set of beliefs: a game and a context.
    """
    arm_count = len(choices.values)
    columns = [
        name
        for name in list_unused_columns(table, used_columns)
        if _STIMULUS_COLUMN.fullmatch(re.sub(r"[\W_]", "", name.casefold()))
    ]
    rows = np.flatnonzero(choices.codes >= 0)
    if len(columns) != arm_count or len(rows) < _MINIMUM_ROW_COUNT:
        return
    cells = pd.concat([table.cells[column].iloc[rows].astype(object) for column in columns])
    labels = Labels.from_series(cells.map(str, na_action="ignore"))
    labels = labels.map(canonicalize_label).map(vocabulary.mask_missed)
    stimuli = labels.codes.reshape(arm_count, len(rows)).T
    sorted_stimuli = np.sort(stimuli, axis=1)
    if (stimuli < 0).any() or (sorted_stimuli[:, 1:] == sorted_stimuli[:, :-1]).any():
        return
    groups = pd.Series(stimuli.ravel()).groupby(np.repeat(group_index[rows], arm_count))
    stimulus_counts = groups.nunique()
    # Stimuli that hardly recur within a game cannot be what the subjects learn about.
    is_changing = (stimulus_counts > arm_count) & (2 * stimulus_counts <= groups.size())
    if is_changing.mean() > 0.5:
        raise table.build_cell_error(
            choice_column,
            find_first(group_index == is_changing.idxmax()),
            f"may be a position: the stimuli in the columns {format_values(columns)} change within "
            "a game",
            "If subjects learn about those stimuli, derive a column with the chosen stimulus's "
            f"label, pass it as choice=, and pass available={columns!r}. If the arms are "
            f"{format_values(choices.values)} regardless of the stimuli, pass "
            f"arms=[{format_values(choices.values, MAX_ARMS)}].",
        )


def _read_labels(
    table: Table, column: str, vocabulary: ArmVocabulary, max_cell_count: int
) -> Labels | None:
    """Return the labels in `column`, or None if it has over `max_cell_count` distinct cells."""
    cells = table.cells[column]
    if cells.iloc[:_SAMPLE_ROW_COUNT].astype(str).nunique() > max_cell_count:
        return None
    try:
        labels = Labels.from_series(cells)
    except TypeError:
        # Unhashable cells, such as lists, are not labels.
        return None
    if len(labels.values) > max_cell_count:
        return None
    return labels.map(canonicalize_label).map(vocabulary.mask_missed)


def _find_covering_columns(
    first_column: str, codes_by_column: Mapping[str, IntArray], choice: IntArray
) -> list[str]:
    """Add columns to `first_column` until they contain the choice of each row that has a label.

    No label may occur twice in a row. Returns an empty list if there are no such columns.
    """
    columns = [first_column]
    is_covered = codes_by_column[first_column] == choice
    label_counts = (codes_by_column[first_column] >= 0).astype(np.int64)
    for column, codes in codes_by_column.items():
        if any(((codes == codes_by_column[other]) & (codes >= 0)).any() for other in columns):
            continue
        columns.append(column)
        is_covered |= codes == choice
        label_counts += codes >= 0
        if is_covered[label_counts > 0].all() and (label_counts > 1).sum() >= _MINIMUM_ROW_COUNT:
            return [name for name in codes_by_column if name in columns]
    return []

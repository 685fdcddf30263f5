"""Read the contexts, within each of which a label denotes a separate arm."""

from collections.abc import Sequence

import numpy as np

from hierbandit._utils.arrays import BoolArray
from hierbandit._utils.frames import find_first
from hierbandit._utils.text import format_values
from hierbandit.data.labels import Labels, read_labels
from hierbandit.data.parsing.arms import find_disconnected_arms
from hierbandit.data.table import Table
from hierbandit.data.values import NA_STRINGS

# A label is evidently absent from a context that has this many choices per arm, none of it.
_MINIMUM_CHOICES_PER_ARM = 20


def read_contexts(table: Table, columns: Sequence[str], is_missed: BoolArray) -> Labels:
    """Return each row's context. It is -1 for a missed trial with an empty cell in `columns`."""
    has_context = np.ones(len(is_missed), dtype=bool)
    for column in columns:
        null_strings = {""} if table.is_verbatim(column) else NA_STRINGS
        text = table.cells[column][is_missed].astype("str").fillna("").str.strip().str.lower()
        has_context[is_missed] &= ~text.isin(null_strings).to_numpy()
    labels = read_labels(table.select_rows(has_context), columns, "context")
    codes = np.full(len(is_missed), -1)
    codes[has_context] = labels.codes
    return Labels(labels.values, codes)


def check_context_labels(table: Table, column: str, choices: Labels, contexts: Labels) -> None:
    """Raise if the contexts evidently do not all offer every label."""
    arm_count = len(choices.values)
    if arm_count < 3:
        return
    has_choice = choices.codes >= 0
    is_chosen_in_context = np.zeros((len(contexts.values), arm_count), dtype=bool)
    is_chosen_in_context[contexts.codes[has_choice], choices.codes[has_choice]] = True
    label_counts = is_chosen_in_context.sum(axis=1)
    choice_counts = np.bincount(contexts.codes[has_choice], minlength=len(contexts.values))
    lacks_label = label_counts < arm_count
    if find_disconnected_arms(is_chosen_in_context[label_counts > 1]) is None:
        lacks_label &= choice_counts >= _MINIMUM_CHOICES_PER_ARM * arm_count
    lacks_label &= choice_counts > 0
    if not lacks_label.any():
        return
    context = find_first(lacks_label)
    chosen_arms = np.flatnonzero(is_chosen_in_context[context])
    raise table.build_cell_error(
        column,
        find_first(has_choice & ~np.isin(choices.codes, chosen_arms)),
        f"is never chosen in context {contexts.values[context]!r}, whose "
        f"{choice_counts[context]:,} choices are "
        f"{format_values([choices.values[arm] for arm in chosen_arms])}",
        "With context= alone, every context offers every label. If each has its own labels, add "
        "available='game', or pass the columns of offered labels as available=[...]. If all were "
        f"available, pass arms=[{format_values(choices.values, arm_count)}].",
    )

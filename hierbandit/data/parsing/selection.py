"""Apply the row selectors ``where=`` and ``forced=``, and detect rows that are not trials."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hierbandit._utils.arrays import BoolArray
from hierbandit._utils.frames import find_first
from hierbandit._utils.text import format_values
from hierbandit.data.columns import build_column_error, find_column
from hierbandit.data.labels import Labels, clean_label
from hierbandit.data.parsing.choices import canonicalize_label, list_labels
from hierbandit.data.table import Table
from hierbandit.data.validation import normalize_spelling
from hierbandit.data.values import infer_column

type RowSelector = Mapping[str, Hashable | Iterable[Hashable]] | Callable[[pd.DataFrame], ArrayLike]

_MINIMUM_TRIAL_COUNT = 4


def build_row_mask(table: Table, selector: RowSelector, argument_name: str) -> BoolArray:
    """Return the mask of rows that match the dict `selector`, or that the function selects."""
    if callable(selector):
        columns = [infer_column(table, index) for index in range(table.cells.shape[1])]
        mask = np.asarray(selector(pd.concat(columns, axis=1, keys=table.cells.columns)))
        if mask.shape != (len(table.cells),) or mask.dtype != bool:
            raise ValueError(
                f"The function passed as {argument_name}= must return one boolean per row, but "
                f"returned shape {mask.shape} and dtype {mask.dtype} for {len(table.cells):,} rows."
            )
        return mask
    if not isinstance(selector, Mapping):
        raise ValueError(
            f"{argument_name}= must be a dict, such as {{'phase': 'main'}}, or a function."
        )
    mask = np.ones(len(table.cells), dtype=bool)
    for name, values in selector.items():
        mask &= _match_values(table, name, list_labels(values), argument_name)
    return mask


def filter_rows(table: Table, where: RowSelector) -> Table:
    """Return the rows that `where` selects, or raise if it selects none of some file."""
    row_mask = build_row_mask(table, where, "where")
    file_row_counts = np.bincount(table.origin.file_of_row, row_mask)
    if not file_row_counts.all():
        files = table.origin.files
        source = files[file_row_counts.argmin()] if files else "the DataFrame"
        skip_hint = f", or pass skip={source!r}" if len(file_row_counts) > 1 else ""
        raise ValueError(f"where= selects no row of {source}. Correct it{skip_hint}.")
    return table.select_rows(row_mask)


def check_trial_types(table: Table, is_missed: BoolArray) -> None:
    """Raise for jsPsych rows of a ``trial_type`` that never has a choice, such as instructions."""
    column = find_column("trial_type", list(table.cells.columns))
    if column is None:
        return
    trial_types = table.cells[column]
    types_with_choice = trial_types[~is_missed].unique().tolist()
    is_other_type = ~trial_types.isin(types_with_choice).to_numpy()
    if is_other_type.any():
        raise table.build_cell_error(
            column,
            find_first(is_other_type),
            "is a trial type that never has a choice",
            f"Select the bandit trials with where={{{column!r}: {types_with_choice!r}}}.",
        )


def check_summary_rows(table: Table, column: str, subjects: Labels, is_missed: BoolArray) -> None:
    """Raise for a subject with one row and no choice, which is probably a row of totals."""
    row_counts = np.bincount(subjects.codes)
    if np.median(row_counts) >= _MINIMUM_TRIAL_COUNT and not table.is_verbatim(column):
        table.raise_for_rows(
            (row_counts[subjects.codes] == 1) & is_missed,
            column,
            "has a single row and no choice, so it may be a summary row or a note",
            f"Delete that row, or use where=. If it is a subject, pass verbatim={column!r}.",
        )


def _match_values(
    table: Table, name: str, values: Iterable[Hashable], argument_name: str
) -> BoolArray:
    """Return the mask of rows whose column `name` has one of `values`.

    Leading zeros are significant only if they distinguish two labels of the column.
    """
    column = find_column(name, list(table.cells.columns))
    if column is None:
        raise build_column_error(name, list(table.cells.columns), f"Correct {argument_name}=.")
    cells = Labels.from_series(table.cells[column])
    labels = cells.map(_normalize_label)
    labels_by_value: dict[Hashable, list[Hashable]] = {}
    for label in labels.values:
        labels_by_value.setdefault(canonicalize_label(label), []).append(label)
    selected_labels = []
    for value in values:
        label = _normalize_label(value)
        matches = labels_by_value.get(canonicalize_label(label), [])
        if isinstance(value, str) and label in matches:
            matches = [label]
        if not matches:
            raise ValueError(
                f"{argument_name}= selects {value!r} in column {column!r}, which has only "
                f"{format_values(cells.values)}. Correct {argument_name}=."
            )
        if len(matches) > 1:
            raise ValueError(
                f"{argument_name}= selects {value!r} in column {column!r}, which matches each of "
                f"{format_values(matches)}. Pass the intended label as a string."
            )
        selected_labels += matches
    return labels.reindex(selected_labels).codes >= 0


def _normalize_label(value: Hashable) -> Hashable:
    """Map the spellings of a label to one value, but keep "007" distinct from 7."""
    label = canonicalize_label(value)
    if isinstance(label, str):
        return normalize_spelling(label)
    is_padded = isinstance(value, str) and re.match(r"\s*0\d", value) is not None
    return clean_label(value) if is_padded else label

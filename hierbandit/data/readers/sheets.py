"""A sheet's cells and header, and whether it may contain trials."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hierbandit.data.columns import normalize_name
from hierbandit.data.readers.delimited import MAX_HEADER_LINES
from hierbandit.data.synonyms import suggests_role

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|true|false", re.IGNORECASE)
_INSPECTED_ROW_COUNT = 1000


@dataclass(frozen=True, eq=False)
class Sheet:
    """A sheet's ``cells`` as strings, from A1 on.

    The header is the first row with the most expected column names, ``match_count`` of them.
    """

    name: str
    cells: NDArray[np.object_]
    header_index: int
    match_count: int

    @classmethod
    def from_cells(
        cls, name: str, cells: NDArray[np.object_], expected: Collection[str]
    ) -> "Sheet":
        """Locate the header in ``cells``."""
        expected_names = set(map(normalize_name, expected))
        scores = [
            (len(expected_names.intersection(map(normalize_name, row))), any(row))
            for row in cells[:MAX_HEADER_LINES]
        ]
        header_index = max(range(len(scores)), key=scores.__getitem__, default=0)
        return cls(name, cells, header_index, scores[header_index][0] if scores else 0)

    @cached_property
    def header(self) -> list[str]:
        """The column names, normalized for matching."""
        return [normalize_name(name) for name in self.cells[self.header_index]]

    @cached_property
    def body(self) -> NDArray[np.object_]:
        """The non-empty rows below the header."""
        rows = self.cells[self.header_index + 1 :]
        return rows[np.any(rows != "", axis=1)]


def may_contain_trials(sheet: Sheet, main_sheet: Sheet) -> bool:
    """Return whether ``sheet`` may contain trials like ``main_sheet``'s, whatever its header.

    False for notes, a codebook, or a table with one row for each of ``main_sheet``'s subjects.
    """
    if sheet.match_count == main_sheet.match_count:
        return True
    if _is_subject_table(sheet, main_sheet):
        return False
    if sheet.match_count >= 2:
        return True
    rows = sheet.cells[(sheet.cells != "").sum(axis=1) >= 2][:_INSPECTED_ROW_COUNT]
    columns = [[normalize_name(cell) for cell in column if cell] for column in rows.T]
    main_names = set(main_sheet.header) - {""}
    if any(len(main_names.intersection(column)) >= 2 for column in columns):
        return False  # A codebook lists the column names vertically.
    # Trials have a choice and an outcome, each of which is a number or a recurring label.
    main_values = set(map(normalize_name, main_sheet.body[:_INSPECTED_ROW_COUNT].ravel()))
    numeric_count = 0
    categorical_count = 0
    has_shared_labels = False
    for column in filter(None, columns):
        if 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in column) >= len(column):
            numeric_count += 1
        elif len(main_values.intersection(column)) >= 2:
            categorical_count += 1
            has_shared_labels = True
        elif len(set(column)) < len(column):
            categorical_count += 1
    return numeric_count + categorical_count >= 2 and (numeric_count > 0 or has_shared_labels)


def _is_subject_table(sheet: Sheet, main_sheet: Sheet) -> bool:
    """Return whether an ID column of ``sheet`` lists most of ``main_sheet``'s subjects once."""
    for ids in _list_id_columns(sheet):
        for main_ids in _list_id_columns(main_sheet):
            subjects = set(main_ids)
            is_unique = len(set(ids)) == len(ids) and len(subjects) < len(main_ids)
            if is_unique and 2 * len(subjects.intersection(ids)) > len(subjects):
                return True
    return False


def _list_id_columns(sheet: Sheet) -> list[list[str]]:
    return [
        [cell for cell in sheet.body[:, index] if cell]
        for index, name in enumerate(sheet.header)
        if suggests_role(name, "subject", include_generic=False)
    ]

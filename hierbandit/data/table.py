"""The unparsed cells of a source, and errors that identify one of them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray
from hierbandit._utils.frames import find_first, is_blank, is_ordered_categorical
from hierbandit.data.origin import Origin


@dataclass(frozen=True, eq=False)
class Table:
    """The cells of a source, before columns are assigned roles.

    Attributes
    ----------
    cells
        The values, with a RangeIndex and string column names.
    origin
        The source location of each row.
    all_text
        Whether the source format is untyped, so that numbers must be parsed from strings.
    thousands_separators
        The characters that may be thousands separators in those strings.
    verbatim_columns
        The columns named in ``verbatim=``, whose labels and numbers are not validated.
    """

    cells: pd.DataFrame
    origin: Origin
    all_text: bool = False
    thousands_separators: str = ","
    verbatim_columns: tuple[str, ...] = ()

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        file: str | None = None,
        all_text: bool = False,
        thousands_separators: str = ",",
    ) -> "Table":
        """Drop the empty rows of `frame`, and keep its index as the `origin`."""
        is_empty = np.ones(len(frame), dtype=bool)
        for column_index in range(frame.shape[1]):
            is_empty[is_empty] = is_blank(frame.iloc[:, column_index][is_empty])
        if is_empty.all():
            raise ValueError(f"{file or 'The DataFrame'} has no rows. Provide one row per trial.")
        if is_empty.any():
            frame = frame[~is_empty]
        names = [str(name).strip() for name in frame.columns]
        cells = frame.reset_index(drop=True).set_axis(names, axis="columns")
        return cls(cells, Origin.from_labels(frame.index, file), all_text, thousands_separators)

    def select_rows(self, row_mask: BoolArray) -> "Table":
        """Return the rows where `row_mask` is true."""
        cells = self.cells[row_mask].reset_index(drop=True)
        return replace(self, cells=cells, origin=self.origin.select_rows(row_mask))

    def is_verbatim(self, column: str) -> bool:
        """Return whether label and number validation is disabled for `column`."""
        return column in self.verbatim_columns or is_ordered_categorical(self.cells[column])

    def build_cell_error(self, column: str, row: int, problem: str, hint: str) -> ValueError:
        """Return the error "Column `column`, `row`: <value> `problem`. `hint`"."""
        cell = self.cells[column].iloc[row : row + 1]
        value = "an empty cell" if is_blank(cell)[0] else repr(cell.tolist()[0])
        return ValueError(
            f"Column {column!r}, {self.origin.describe_row(row)}: {value} {problem}. {hint}"
        )

    def raise_for_rows(self, is_invalid: BoolArray, column: str, problem: str, hint: str) -> None:
        """Raise a ValueError for the first row where `is_invalid` is true, if there is one."""
        invalid_count = int(is_invalid.sum())
        if invalid_count:
            count_note = f" ({invalid_count:,} such rows)" if invalid_count > 1 else ""
            raise self.build_cell_error(column, find_first(is_invalid), problem + count_note, hint)

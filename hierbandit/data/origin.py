"""The source location of each row, for error messages."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray, IntArray

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


@dataclass(frozen=True, eq=False)
class Origin:
    """The source of each row.

    `labels` are line numbers, record numbers or a DataFrame's index labels. `files` is empty for a
    DataFrame, and `file_of_row` is each row's index into it.
    """

    labels: pd.Index
    files: tuple[str, ...]
    file_of_row: IntArray

    @classmethod
    def from_labels(cls, labels: pd.Index, file: str | None) -> "Origin":
        """Return the origin of rows from one `file`, or from a DataFrame if `file` is None."""
        return cls(labels, () if file is None else (file,), np.zeros(len(labels), dtype=np.int64))

    @property
    def index(self) -> pd.Index:
        """The `labels` or, if there are several files, a MultiIndex of file and label."""
        if len(self.files) < 2:
            return self.labels
        files = pd.Index(self.files).take(self.file_of_row)
        return pd.MultiIndex.from_arrays([files, self.labels], names=["source", "line"])

    @property
    def is_workbook(self) -> bool:
        """Whether every file is a workbook, or a sheet named as ``book.xlsx/sheet``."""
        return bool(self.files) and all(
            any(part.endswith(WORKBOOK_SUFFIXES) for part in file.lower().split("/"))
            for file in self.files
        )

    def select_rows(self, row_mask: BoolArray) -> "Origin":
        """Return the origin of the rows where `row_mask` is true."""
        return Origin(self.labels[row_mask], self.files, self.file_of_row[row_mask])

    def describe_row(self, row: int) -> str:
        """Return the file and line, or the index label, of the row at position `row`."""
        label = self.labels[row : row + 1].tolist()[0]
        if self.files:
            file = self.files[int(self.file_of_row[row])]
            is_record = file.lower().endswith((".json", ".jsonl", ".parquet"))
            return f"{'record' if is_record else 'line'} {label} of {file}"
        # Index labels can be duplicated, for example by pd.concat.
        return f"row {label!r}" + ("" if self.labels.is_unique else f" (position {row})")

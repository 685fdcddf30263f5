"""Helpers for DataFrames, Series and masks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray, IntArray


def is_blank(column: pd.Series) -> BoolArray:
    """Return a mask of the values of `column` that are missing or contain only whitespace."""
    blank = column.isna()
    if column.dtype.kind == "O":
        blank = blank | (column.astype(str).str.strip() == "")
    return blank.to_numpy(dtype=bool)


def is_ordered_categorical(column: pd.Series) -> bool:
    """Return whether `column` declares its levels, which ``astype("category")`` does not."""
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)


def find_first(mask: BoolArray) -> int:
    """Return the index of the first true element of `mask`, or 0 if there is none."""
    return int(mask.argmax())


def factorize_rows(table: pd.DataFrame) -> tuple[pd.DataFrame, IntArray]:
    """Return the distinct rows in order of appearance, and each row's index into them."""
    groups = table.groupby(list(table.columns), sort=False, observed=True)
    codes = np.array(groups.ngroup(), dtype=np.int64)
    _, first_rows = np.unique(codes, return_index=True)
    return table.iloc[first_rows].reset_index(drop=True), codes


def format_row_labels(table: pd.DataFrame) -> list[str]:
    """Return the values of each row of `table`, joined by commas."""
    return [", ".join(map(str, row)) for row in table.itertuples(index=False)]


def assign_columns(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Like ``frame.assign``, which would fragment a frame that gains hundreds of columns."""
    added = {name: values for name, values in columns.items() if name not in frame}
    if added:
        frame = pd.concat([frame, pd.DataFrame(added, frame.index)], axis="columns")
    return frame.assign(**{name: columns[name] for name in columns if name not in added})

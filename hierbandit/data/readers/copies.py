"""Find duplicate tables, regardless of their file format."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hierbandit.data.columns import normalize_name
from hierbandit.data.table import Table
from hierbandit.data.values import NULL_STRINGS

# pandas and R write their row index under these names.
_INDEX_COLUMN = re.compile(r"(unnamed: \d+)?")
# Formats store different numbers of digits.
_COMPARED_DECIMALS = 4
# Without trial numbers, shorter tables can be permutations of each other by chance.
_MIN_ROWS_TO_IGNORE_ORDER = 20


def find_copies(tables: Sequence[Table]) -> list[list[int]]:
    """Return the indexes of each group of two or more equal tables.

    The comparison ignores column order, letter case, index columns, empty columns, the spelling
    of numbers and missing values, and row order. Row order is ignored only if the rows are unique,
    and there is a column ``trial`` or at least `_MIN_ROWS_TO_IGNORE_ORDER` rows.
    """
    indexes_by_length = defaultdict(list)
    for index, table in enumerate(tables):
        indexes_by_length[len(table.cells)].append(index)
    groups = defaultdict(list)
    for indexes in indexes_by_length.values():
        if len(indexes) < 2:
            continue
        frames = [tables[index].cells for index in indexes]
        for index, frame, row_hashes in zip(indexes, frames, _hash_rows(frames), strict=True):
            distinct_hashes = np.unique(row_hashes)
            ignores_order = len(distinct_hashes) == len(frame) and (
                len(frame) >= _MIN_ROWS_TO_IGNORE_ORDER
                or "trial" in map(normalize_name, frame.columns)
            )
            groups[(distinct_hashes if ignores_order else row_hashes).tobytes()].append(index)
    return [group for group in groups.values() if len(group) > 1]


def _hash_rows(frames: Sequence[pd.DataFrame]) -> NDArray[np.uint64]:
    """Return a hash for each row of equally long ``frames``, with shape (frames, rows)."""
    columns_by_name = defaultdict(list)
    for frame_index, frame in enumerate(frames):
        for name, column in frame.items():
            columns_by_name[normalize_name(str(name))].append((frame_index, column))
    row_hashes = np.zeros((len(frames), len(frames[0])), dtype=np.uint64)
    for name, entries in columns_by_name.items():
        if _INDEX_COLUMN.fullmatch(name):
            continue
        cells = pd.concat([column.astype("str") for _, column in entries], ignore_index=True)
        cell_hashes = _hash_cells(name, cells).reshape(len(entries), -1)
        # A sum does not depend on column order, and empty cells add 0.
        np.add.at(row_hashes, [frame_index for frame_index, _ in entries], cell_hashes)
    return row_hashes


def _hash_cells(column_name: str, cells: pd.Series) -> NDArray[np.uint64]:
    """Hash each cell's normalized value together with ``column_name``; a missing value is 0."""
    codes, distinct = pd.factorize(cells.fillna(""))
    text = pd.Series(distinct, dtype="str").str.strip().str.lower()
    text = text.mask(text == "true", "1").mask(text == "false", "0").str.replace(",", ".")
    # Integers of more than 15 digits are compared as text, since float64 would round them.
    is_number = text.str.fullmatch(r"[+-]?(\d{1,15}(\.\d*)?|\.\d+)(e[+-]?\d{1,2})?").to_numpy()
    hashes = np.empty(len(text), dtype=np.uint64)
    numbers = text[is_number].astype("float64[pyarrow]").to_numpy(dtype=np.float64)
    hashes[is_number] = pd.util.hash_array(numbers.round(_COMPARED_DECIMALS) + 0.0)
    hashes[~is_number] = pd.util.hash_array(text[~is_number].to_numpy(), categorize=False)
    hashes = pd.util.hash_array(hashes ^ pd.util.hash_array(np.array([column_name], dtype=object)))
    hashes[text.isin(NULL_STRINGS).to_numpy()] = 0
    return hashes[codes]

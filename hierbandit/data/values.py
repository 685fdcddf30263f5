"""Parse cells as numbers, flags or an inferred dtype.

Each distinct string is parsed once, regardless of the number of rows that contain it.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit.data.table import Table

# NA_STRINGS omits "none", which is also a valid factor level (of medication, for example).
NA_STRINGS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null"})
NULL_STRINGS = NA_STRINGS | {"none"}

_BOOLEAN_STRINGS = {"true": 1.0, "false": 0.0}
_FLAG_STRINGS = {"yes": 1.0, "no": 0.0}
_FORCED_STRINGS = _FLAG_STRINGS | {"forced": 1.0, "free": 0.0}
_NUMBER_PATTERN = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?"
_AMBIGUOUS_SEPARATOR_PATTERN = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"


def read_trial_numbers(table: Table, column: str) -> IntArray:
    """Return the trial numbers in `column`, or raise if a row has no integer."""
    numbers, _ = read_numbers(table, column)
    table.raise_for_rows(
        ~(np.abs(numbers) < 2**53) | (numbers != np.round(numbers)),
        column,
        "is not an integer",
        "Number every trial, drop the rows that are not trials, "
        "or pass trial=None to use the row order.",
    )
    return numbers.astype(np.int64)


def read_forced_flags(table: Table, column: str, is_missed: BoolArray) -> BoolArray:
    """Return the mask of forced trials. Rows where `is_missed` is true may have any value."""
    flags, _ = read_numbers(table, column, _FORCED_STRINGS)
    table.raise_for_rows(
        ~np.isin(flags, (0, 1)) & ~is_missed,
        column,
        "is not a valid forced-trial flag",
        "Use true or false (or 1 or 0) in every row, list the values of the forced trials as "
        f"forced={{{column!r}: [...]}}, or pass forced=None if all choices were free.",
    )
    return np.equal(flags, 1)


def read_flags(table: Table, column: str, is_required: BoolArray, hint: str) -> BoolArray:
    """Return the mask of true cells. Rows where `is_required` is false may have any value."""
    flags, _ = read_numbers(table, column, _FLAG_STRINGS)
    table.raise_for_rows(~np.isin(flags, (0, 1)) & is_required, column, "is not a valid flag", hint)
    return np.equal(flags, 1)


def infer_column(table: Table, column_index: int, *, parse_padded: bool = False) -> pd.Series:
    """Return a column without a role, converted to the dtype inferred from its values.

    With `parse_padded`, short zero-padded numbers such as the ages 08, 09 and 10 become numbers.
    """
    cells = table.cells.iloc[:, column_index]
    is_verbatim = table.cells.columns[column_index] in table.verbatim_columns
    if not table.all_text:
        return cells.infer_objects()
    codes, text = _factorize_text(cells)
    lowercase = text.str.lower()
    has_value = ~lowercase.isin(NULL_STRINGS)
    numbers = _parse_numbers(lowercase, table.thousands_separators)
    # Leading zeros or 16 or more digits indicate identifiers, which conversion would alter.
    are_identifiers = bool(lowercase.str.fullmatch(r"0\d+|\d{16,}").any())
    if are_identifiers and parse_padded and not is_verbatim:
        is_short = lowercase[has_value].str.fullmatch(r"\d{1,3}").all()
        is_always_padded = bool(lowercase[has_value].str.startswith("0").all())
        are_identifiers = not is_short or is_always_padded or not numbers[has_value].is_unique
    values: pd.Series
    if lowercase.isin(_BOOLEAN_STRINGS).all():
        values = lowercase == "true"
    elif numbers[has_value].isna().any() or are_identifiers:
        values = text.mask(lowercase == "" if is_verbatim else lowercase.isin(NA_STRINGS))
    elif lowercase.str.fullmatch(r"[+-]?\d{1,15}").all():
        values = numbers.astype(np.int64)
    else:
        values = numbers
    return values.take(codes).reset_index(drop=True)


def normalize_decimal_separators(cells: pd.Series) -> pd.Series:
    """Replace unambiguous decimal commas in `cells` with points, to match other files' numbers."""
    if not cells.str.contains(",", regex=False).any():
        return cells
    _, text = _factorize_text(cells)
    lowercase = text.str.lower()
    numbers = _parse_numbers(lowercase, ",.")
    is_unambiguous = numbers[~lowercase.isin(NULL_STRINGS)].notna().all()
    return cells.str.replace(",", ".") if is_unambiguous else cells


def find_malformed_numbers(labels: pd.Series) -> BoolArray | None:
    """Return the mask of the distinct string `labels` that cannot be parsed as numbers.

    Returns None unless more than half of `labels` consist of digits and separators.
    """
    text = labels.astype("str").str.strip()
    if text.str.fullmatch(r"[+-]?\d[\d.,\s\xa0]*").mean() <= 0.5:
        return None
    return _parse_numbers(text, ",.").isna().to_numpy()


def read_numbers(
    table: Table, column: str, number_by_keyword: Mapping[str, float] | None = None
) -> tuple[FloatArray, BoolArray]:
    """Return the numbers in `column` (NaN if unparsable), and the mask of null cells."""
    cells = table.cells[column]
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(dtype=np.float64, na_value=np.nan), cells.isna().to_numpy()
    codes, text = _factorize_text(cells)
    lowercase = text.str.lower()
    keyword_numbers = lowercase.map({**_BOOLEAN_STRINGS, **(number_by_keyword or {})})
    numbers = _parse_numbers(lowercase, table.thousands_separators)
    numbers = numbers.fillna(keyword_numbers.astype(np.float64))
    return numbers.to_numpy()[codes], lowercase.isin(NULL_STRINGS).to_numpy()[codes]


def _factorize_text(cells: pd.Series) -> tuple[IntArray, pd.Series]:
    """Return each row's index into the distinct cells, and those cells as stripped strings."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return codes, pd.Series(distinct).astype("str").fillna("").str.strip()


def _parse_numbers(text: pd.Series, thousands_separators: str) -> pd.Series:
    """Parse one column's numbers, with a decimal point or comma; NaN if invalid or ambiguous."""
    text = text.str.replace("\N{MINUS SIGN}", "-")
    text = text.where(text.str.fullmatch(_NUMBER_PATTERN))
    contains = {
        separator: text.str.contains(separator, regex=False, na=False) for separator in ",."
    }
    if contains[","].any() and contains["."].any():
        text = text.mask(contains[","])
    for separator in thousands_separators:
        # 1,250 is ambiguous unless another cell, such as 0,5, shows that the comma is decimal.
        if text[contains[separator]].dropna().str.fullmatch(_AMBIGUOUS_SEPARATOR_PATTERN).all():
            text = text.mask(contains[separator])
    return text.str.replace(",", ".").astype(np.float64)

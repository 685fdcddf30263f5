"""Detect missing-value placeholders, sentinels and inconsistent spellings in a column.

The same checks apply to arms, subjects, conditions, games, outcomes and covariates.
"""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit._utils.frames import find_first
from hierbandit.data.values import NA_STRINGS, find_malformed_numbers

_PLACEHOLDERS = NA_STRINGS | {"?", "-", "--", "[]", "undefined", "missing"}
_SPREADSHEET_ERROR = re.compile(r"#[a-z/0_ ]+[!?]|err:\d{3}")
_INNER_SEPARATOR = re.compile(r"(?<=[^\W_])[\s_-]+(?=[^\W_])")

_TEXT_TYPES = ("string", "mixed", "mixed-integer")

_SINGLE_DIGIT_SENTINELS = (-9, -1, 9)
_LONG_SENTINELS = (
    *(-98, -88, -77, -99, 99, -99.9, -999.9, 999.9, -32768, 32767, 65535),
    *(
        sign * magnitude
        for magnitude in (777, 888, 997, 998, 999, 7777, 8888, 9998, 9999, 99999, 999999)
        for sign in (-1, 1)
    ),
)
# The minimum distance of a sentinel from the other values, as a multiple of their range. The
# threshold is higher for a single digit, which is also a plausible count.
_MINIMUM_RELATIVE_DISTANCE = 0.5
_MINIMUM_SINGLE_DIGIT_RELATIVE_DISTANCE = 2
# Beyond this relative distance, a number need not be a common sentinel to be questioned.
_MINIMUM_UNLISTED_RELATIVE_DISTANCE = 50


class InvalidValue(NamedTuple):
    """The index of an invalid distinct value, and the error text that follows that value."""

    code: int
    problem: str


def normalize_spelling(label: Hashable) -> str:
    """Return `label` as text without differences of case, spacing, separators or a final dot."""
    text = unicodedata.normalize("NFKC", str(label)).casefold().strip().rstrip(".")
    return _INNER_SEPARATOR.sub(" ", text)


def find_invalid_label(
    labels: Sequence[Hashable], codes: IntArray, *, are_identifiers: bool = False
) -> InvalidValue | None:
    """Find a missing-value placeholder, or a variant spelling of another label.

    Parameters
    ----------
    labels
        The distinct labels.
    codes
        Each row's index into `labels`, or -1. The rarer of two spellings is the one reported.
    are_identifiers
        Whether the labels are arbitrary IDs, among which 999 and the initials NA are valid.
    """
    spellings = [normalize_spelling(label) for label in labels]
    are_initials = are_identifiers and all(text.isalpha() and len(text) <= 4 for text in spellings)
    row_counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    label_by_spelling: dict[str, Hashable] = {}
    for code in np.argsort(-row_counts, kind="stable").tolist():
        spelling = spellings[code]
        if _SPREADSHEET_ERROR.fullmatch(spelling):
            return InvalidValue(code, "is a spreadsheet error")
        if spelling in _PLACEHOLDERS and not (are_initials and spelling == "na"):
            return InvalidValue(code, "may be a missing-value placeholder")
        if spelling in label_by_spelling:
            other_label = label_by_spelling[spelling]
            return InvalidValue(code, f"may be a variant spelling of {other_label!r}")
        label_by_spelling[spelling] = labels[code]
    if are_identifiers:
        return None
    if all(isinstance(label, int | float) for label in labels):
        return find_invalid_number(np.array(labels, dtype=np.float64))
    long_sentinels = {str(number) for number in _LONG_SENTINELS if abs(number) >= 99}
    numeric_codes = [code for code, text in enumerate(spellings) if re.fullmatch(r"-?\d+", text)]
    if numeric_codes and {spellings[code] for code in numeric_codes} <= long_sentinels:
        return InvalidValue(numeric_codes[0], "may be a missing-value code")
    return None


def find_invalid_number(numbers: FloatArray) -> InvalidValue | None:
    """Find a sentinel, such as -999, that lies far from the rest of the distinct `numbers`."""
    is_long_sentinel = np.isin(numbers, _LONG_SENTINELS)
    is_listed = is_long_sentinel | np.isin(numbers, _SINGLE_DIGIT_SENTINELS)
    extremes = [numbers.argmin(), numbers.argmax()] if len(numbers) else []
    for code in [*np.flatnonzero(is_listed), *extremes]:
        other_numbers = np.sort(numbers[~is_long_sentinel & (numbers != numbers[code])])
        is_outlier = _is_outlier if is_listed[code] else _is_extreme_outlier
        if len(other_numbers) and is_outlier(float(numbers[code]), other_numbers):
            return InvalidValue(
                int(code),
                "may be a missing-value code, since the other values range from "
                f"{other_numbers[0]:g} to {other_numbers[-1]:g}",
            )
    return None


def find_invalid_covariate(distinct: pd.Series, codes: IntArray) -> InvalidValue | None:
    """Check a covariate's `distinct` values as numbers or as labels, according to their type."""
    if distinct.dtype.kind in "iuf":
        return find_invalid_number(distinct.to_numpy(dtype=np.float64))
    invalid = find_invalid_label(distinct.tolist(), codes)
    if invalid is not None or pd.api.types.infer_dtype(distinct) not in _TEXT_TYPES:
        return invalid
    # A formula would give numbers that are stored as text one coefficient for each value.
    is_malformed = find_malformed_numbers(distinct)
    if is_malformed is not None and is_malformed.any():
        return InvalidValue(
            find_first(is_malformed), "cannot be parsed as a number, unlike most values"
        )
    if is_malformed is not None and len(distinct) > 2:
        return InvalidValue(0, "is a number stored as text, so each value would be a factor level")
    return None


def _is_outlier(sentinel: float, other_numbers: FloatArray) -> bool:
    """Return whether `sentinel` is too far from the sorted `other_numbers` to be a valid value."""
    if len(other_numbers) == 1:
        # With only one other value, a sentinel of up to two digits may be a second valid amount.
        return sentinel <= -99 or sentinel > 99
    minimum, maximum = other_numbers[0], other_numbers[-1]
    distance = max(minimum - sentinel, sentinel - maximum)
    if sentinel < 0 <= minimum and distance > 2 * np.diff(other_numbers).max():
        return True
    if sentinel in _SINGLE_DIGIT_SENTINELS:
        return bool(distance > _MINIMUM_SINGLE_DIGIT_RELATIVE_DISTANCE * (maximum - minimum))
    return bool(distance > _MINIMUM_RELATIVE_DISTANCE * (maximum - minimum))


def _is_extreme_outlier(number: float, other_numbers: FloatArray) -> bool:
    """Return whether `number` lies many ranges away from the sorted `other_numbers`."""
    distance = max(other_numbers[0] - number, number - other_numbers[-1])
    other_range = other_numbers[-1] - other_numbers[0]
    return bool(0 < other_range < distance / _MINIMUM_UNLISTED_RELATIVE_DISTANCE)

"""Parse outcome cells: apply ``reward_values=`` and ``loss_values=``, and detect other codes."""

from collections.abc import Hashable, Mapping
from numbers import Real

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit._utils.text import format_values
from hierbandit.data.labels import Labels
from hierbandit.data.parsing.choices import canonicalize_label
from hierbandit.data.table import Table
from hierbandit.data.validation import find_invalid_number
from hierbandit.data.values import read_numbers

type OutcomeValues = Mapping[Hashable, float | None]

_MINIMUM_ROW_COUNT = 4
# One subject is questioned only with at least this many equal rewards, and as many empty cells.
_MINIMUM_SUBJECT_ROW_COUNT = 8
# If the outcomes are nonzero and of one sign, this fraction of empty cells may stand for zeros.
_MINIMUM_EMPTY_FRACTION = 0.2


def read_outcome_columns(
    table: Table, is_checked: Mapping[str, BoolArray], channel: str, values: OutcomeValues | None
) -> tuple[dict[str, FloatArray], dict[str, BoolArray]]:
    """Return each column's outcomes (NaN if withheld), and its mask of declared cells.

    A cell is declared if `values` maps it or its column is verbatim. `is_checked` has a row mask
    for each column to read; the other rows may contain any value.
    """
    columns = list(is_checked)
    argument_name = f"{channel}_values"
    number_by_code = _parse_mapping(argument_name, values or {})
    outcomes = {}
    is_declared = {}
    is_mapping_used = False
    for column in columns:
        numbers, is_empty = read_numbers(table, column)
        is_mapped = np.zeros(len(numbers), dtype=bool)
        if number_by_code:
            cells = Labels.from_series(table.cells[column].astype(object).fillna("")).map(
                _normalize_code
            )
            code_index = cells.reindex(list(number_by_code)).codes
            is_mapped = code_index >= 0
            mapped_numbers = np.array(list(number_by_code.values()))[code_index]
            numbers = np.where(is_mapped, mapped_numbers, numbers)
            is_mapping_used |= bool(is_mapped.any())
        table.raise_for_rows(
            ~np.isfinite(numbers) & ~is_empty & ~is_mapped & is_checked[column],
            column,
            "is not a finite, unambiguous number",
            "Write outcomes such as 1 or 0.5, with no unit or thousands separator and one decimal "
            "separator, and leave the cell empty if the outcome was withheld. Or map each code "
            f"to its number, as in {argument_name}={{'win': 1, 'lose': 0}}.",
        )
        outcomes[column] = np.where(np.isfinite(numbers), numbers, np.nan)
        is_declared[column] = is_mapped | table.is_verbatim(column)
    if values and columns and not is_mapping_used:
        raise ValueError(
            f"{argument_name}= maps {format_values(values)}, and none of these is in the column "
            f"{columns[0]!r}, whose values are "
            f"{format_values(table.cells[columns[0]].drop_duplicates())}."
        )
    return outcomes, is_declared


def check_sentinels(
    table: Table, column: str, channel: str, outcomes: FloatArray, is_checked: BoolArray
) -> None:
    """Raise for a missing-value sentinel, such as -999, in a row where `is_checked` is true."""
    distinct = np.unique(outcomes[is_checked & ~np.isnan(outcomes)])
    if (invalid := find_invalid_number(distinct)) is not None:
        sentinel = distinct[invalid.code]
        table.raise_for_rows(
            is_checked & (outcomes == sentinel),
            column,
            invalid.problem,
            f"If the outcome was withheld, pass {channel}_values={{{sentinel:g}: None}}. If it is "
            f"an amount, pass verbatim={column!r}.",
        )


def check_binary_codes(
    table: Table, column: str, channel: str, outcomes: FloatArray, is_checked: BoolArray
) -> None:
    """Raise if the distinct `outcomes` where `is_checked` is true are exactly 1 and 2."""
    if np.unique(outcomes[is_checked & ~np.isnan(outcomes)]).tolist() == [1, 2]:
        table.raise_for_rows(
            is_checked & (outcomes == 2),
            column,
            "and 1 are the only outcomes, and either may be the code for a win",
            f"Map them to numbers, as in {channel}_values={{1: 1, 2: 0}}. If they are amounts, "
            f"pass verbatim={column!r}.",
        )


def check_empty_rewards(
    table: Table,
    column: str,
    rewards: FloatArray,
    has_choice: BoolArray,
    is_declared: BoolArray,
    subject_index: IntArray,
) -> None:
    """Raise if undeclared empty cells could stand for zeros, in the study or in one subject."""
    _check_empty_rewards_in(table, column, rewards, has_choice, is_declared)
    if not (has_choice & np.isnan(rewards) & ~is_declared).any():
        return
    by_subject = pd.Series(rewards[has_choice]).groupby(subject_index[has_choice])
    summary = by_subject.agg(["min", "max", "count", "size"])
    is_constant = (summary["min"] == summary["max"]) & (summary["max"] != 0)
    smaller_count = np.minimum(summary["count"], summary["size"] - summary["count"])
    for subject in summary.index[is_constant & (smaller_count >= _MINIMUM_SUBJECT_ROW_COUNT)]:
        is_checked = has_choice & (subject_index == subject)
        _check_empty_rewards_in(table, column, rewards, is_checked, is_declared)


def _check_empty_rewards_in(
    table: Table, column: str, rewards: FloatArray, has_choice: BoolArray, is_declared: BoolArray
) -> None:
    is_empty = has_choice & np.isnan(rewards)
    distinct = np.unique(rewards[has_choice & ~is_empty])
    is_undeclared_empty = is_empty & ~is_declared
    if has_choice.sum() < _MINIMUM_ROW_COUNT or not is_undeclared_empty.any():
        return
    lacks_zero = (distinct > 0).all() or (distinct < 0).all()
    is_often_empty = is_undeclared_empty.sum() >= _MINIMUM_EMPTY_FRACTION * has_choice.sum()
    if len(distinct) <= 1 or (lacks_zero and is_often_empty):
        cell = table.cells[column][is_undeclared_empty].iloc[0]
        code = "" if pd.isna(cell) else str(cell).strip()
        table.raise_for_rows(
            is_undeclared_empty,
            column,
            "would be a withheld outcome, but the only observed outcomes are "
            f"[{format_values(distinct.tolist(), 6)}]",
            f"If it stands for a number, map it, as in reward_values={{{code!r}: 0}}. If "
            f"these outcomes were withheld, pass reward_values={{{code!r}: None}}.",
        )


def _parse_mapping(argument_name: str, values: OutcomeValues) -> dict[Hashable, float]:
    """Return the number for each normalized code, with NaN for a withheld outcome."""
    if not isinstance(values, Mapping):
        raise ValueError(f"{argument_name}= must be a dict, such as {{'win': 1, 'lose': 0}}.")
    number_by_code: dict[Hashable, float] = {}
    for code, number in values.items():
        if number is not None and not (isinstance(number, Real) and not np.isinf(float(number))):
            raise ValueError(
                f"{argument_name}= maps {code!r} to {number!r}. Pass a finite number, or None for "
                "a withheld outcome."
            )
        if _normalize_code(code) in number_by_code:
            raise ValueError(f"{argument_name}= has {code!r} twice, in different spellings.")
        number_by_code[_normalize_code(code)] = np.nan if number is None else float(number)
    return number_by_code


def _normalize_code(code: Hashable) -> Hashable:
    """Map all spellings of a code to one value: the empty string for an empty cell."""
    label = canonicalize_label(code)
    if label is None or (isinstance(label, float) and np.isnan(label)):
        return ""
    return label.casefold() if isinstance(label, str) else label

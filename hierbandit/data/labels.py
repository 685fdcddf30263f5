"""Factorized labels of subjects, conditions and games, ordered independently of the row order."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import IntArray
from hierbandit.data.table import Table
from hierbandit.data.validation import find_invalid_label
from hierbandit.data.values import NULL_STRINGS

_LABEL_SEPARATOR = "/"
# The leading apostrophe that prevents a spreadsheet from evaluating a label as a formula.
_FORMULA_ESCAPE = re.compile(r"^'(?=[=+\-@])")
_INTEGER = re.compile(r"([+-]?[0-9]{1,18})(?:[.,]0{1,2}|\.0*)?")


@dataclass(frozen=True, eq=False)
class Labels:
    """A factorized column: its distinct `values`, and each row's index into them (-1 if null)."""

    values: tuple[Hashable, ...]
    codes: IntArray

    @classmethod
    def from_series(cls, cells: pd.Series) -> "Labels":
        """Factorize `cells` without normalizing them."""
        codes, distinct = pd.factorize(cells)
        return cls(tuple(distinct.tolist()), codes.astype(np.int64, copy=False))

    @classmethod
    def create_constant(cls, row_count: int) -> "Labels":
        """Return the label 1 for each of `row_count` rows."""
        return cls((1,), np.zeros(row_count, dtype=np.int64))

    def map(self, function: Callable[[Hashable], Hashable]) -> "Labels":
        """Apply `function` to the values. Equal results are merged, and None becomes null."""
        mapped_values = tuple(function(value) for value in self.values)
        distinct = tuple(dict.fromkeys(value for value in mapped_values if value is not None))
        return Labels(mapped_values, self.codes).reindex(distinct)

    def reindex(self, values: Sequence[Hashable]) -> "Labels":
        """Return codes that index into `values`. Labels that are not in `values` become null."""
        index_by_value = {value: index for index, value in enumerate(values)}
        new_codes = [index_by_value.get(value, -1) for value in self.values]
        # The appended entry maps the null code -1 to itself.
        code_lookup = np.array([*new_codes, -1], dtype=np.int64)
        return Labels(tuple(values), code_lookup[self.codes])

    def sort_naturally(self) -> "Labels":
        """Return the same labels with `values` in natural sort order."""
        return self.reindex(sorted(self.values, key=get_natural_sort_key))

    def get_label(self, row: int) -> Hashable:
        """Return the label of `row`."""
        return self.values[int(self.codes[row])]

    def to_series(self) -> pd.Series:
        """Return each row's label. Integers and booleans get a nullable dtype if any is null."""
        values = pd.Series(list(self.values))
        if values.dtype.kind in "bi" and (self.codes < 0).any():
            values = values.convert_dtypes()
        return pd.Series(values.array.take(self.codes, allow_fill=True))


def clean_label(value: Hashable) -> Hashable:
    """Strip a string, convert an integral float to int, and return None for a blank string."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return _FORMULA_ESCAPE.sub("", unicodedata.normalize("NFC", value).strip()) or None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def parse_integer_label(value: Hashable) -> Hashable:
    """Apply `clean_label`, and convert a string such as "7", "07" or "7.0" to int."""
    value = clean_label(value)
    if isinstance(value, str) and (match := _INTEGER.fullmatch(value)):
        return int(match[1])
    return value


def is_plain_integer(label: Hashable) -> bool:
    """Return whether `label` is an integer without padding: true for "7" and "7.0", not "007"."""
    number = parse_integer_label(label)
    return isinstance(number, int) and str(number) == re.split("[.,]", str(label))[0]


def get_natural_sort_key(value: Hashable) -> tuple[object, ...]:
    """Return a key that sorts 2 before 10, and "s2" before "s10"."""
    if isinstance(value, Real):
        return (0, value)
    text = str(value)
    parts = re.split(r"([0-9]+)", text.casefold())
    return (1, [int(part) if index % 2 else part for index, part in enumerate(parts)], text)


def read_labels(table: Table, columns: Sequence[str], role: str) -> Labels:
    """Read the subjects, conditions or games. Several `columns` give labels such as "easy/2"."""
    labels = _read_label_column(table, columns[0], role)
    for column in columns[1:]:
        suffixes = _read_label_column(table, column, role)
        suffix_count = len(suffixes.values)
        codes, pair_codes = pd.factorize(labels.codes * suffix_count + suffixes.codes, sort=True)
        pairs = (divmod(pair_code, suffix_count) for pair_code in pair_codes.tolist())
        combined_labels = tuple(
            f"{labels.values[prefix_code]}{_LABEL_SEPARATOR}{suffixes.values[suffix_code]}"
            for prefix_code, suffix_code in pairs
        )
        table.raise_for_rows(
            pd.Index(combined_labels).duplicated()[codes],
            column,
            f"gives two {role}s the same combined label",
            f"Remove {_LABEL_SEPARATOR!r} from the labels.",
        )
        labels = Labels(combined_labels, codes)
    return labels


def _read_label_column(table: Table, column: str, role: str) -> Labels:
    """Parse, validate and order the labels in one `column`."""
    cells = table.cells[column]
    labels = Labels.from_series(cells).map(clean_label)
    if role == "game":
        labels = _parse_game_numbers(labels)
    elif table.all_text and all(map(is_plain_integer, labels.values)):
        numbers = labels.map(parse_integer_label)
        # A workbook's numeric cells are formatted uniformly, so "1.0" and "1" are distinct text.
        if len(numbers.values) == len(labels.values) or not table.origin.is_workbook:
            labels = numbers
    if any(isinstance(value, str) for value in labels.values):
        # Concatenated tables can contain both 7 and "7", which are indistinguishable in output.
        labels = labels.map(str)
    table.raise_for_rows(
        labels.codes < 0,
        column,
        f"is not a {role} label",
        f"Provide a {role} for every trial, or drop the rows that are not trials.",
    )
    invalid = find_invalid_label(labels.values, labels.codes, are_identifiers=role == "subject")
    if invalid is not None and not table.is_verbatim(column):
        table.raise_for_rows(
            labels.codes == invalid.code,
            column,
            invalid.problem,
            f"Correct these cells, or drop their rows with where=. If it is a distinct {role}, "
            f"pass verbatim={column!r}.",
        )
    if role == "condition" and isinstance(cells.dtype, pd.CategoricalDtype):
        category_order = np.argsort(cells.cat.codes.to_numpy(), kind="stable")
        ordered_codes = pd.unique(labels.codes[category_order])
        return labels.reindex([labels.values[code] for code in ordered_codes])
    return labels.sort_naturally()


def _parse_game_numbers(labels: Labels) -> Labels:
    """Convert game labels to int if all are integers or null strings such as "NA"."""
    numbers = labels.map(
        lambda value: None if str(value).lower() in NULL_STRINGS else parse_integer_label(value)
    )
    is_numeric = numbers.values and all(isinstance(value, int) for value in numbers.values)
    return numbers if is_numeric else labels

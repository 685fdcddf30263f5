"""Detect truncated, shifted and misquoted records in a parsed delimited file."""

import csv
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray, IntArray
from hierbandit._utils.frames import find_first, is_blank
from hierbandit._utils.text import format_values
from hierbandit.data.columns import normalize_name

QUOTING_HINT = "Put quotes around cells that contain the delimiter, and close every quote."

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MARKUP = re.compile(r"[<>(){}=]")
_MISSING_VALUES = frozenset({"", "na", "n/a", "nan", "none", "null"})


@dataclass(frozen=True, eq=False)
class Records:
    """Parsed records and their positions in the text. Line indexes start at 0.

    ``cells`` has a row for each record, padded with empty cells to one more than the header's
    fields. ``field_counts`` are the lengths before that padding. A record spans several lines if
    a quoted field contains a line break.
    """

    file: str
    cells: pd.DataFrame
    content: bytes
    delimiter: str
    line_offsets: IntArray
    line_delimiter_counts: IntArray
    first_lines: IntArray
    line_counts: IntArray
    field_counts: IntArray

    @classmethod
    def from_cells(
        cls, file: str, cells: pd.DataFrame, content: bytes, delimiter: str
    ) -> "Records":
        """Locate the rows of ``cells`` in the ``content`` from which pandas parsed them."""
        characters = np.frombuffer(content, dtype=np.uint8)
        line_starts = np.flatnonzero(characters[:-1] == ord("\n")) + 1
        line_offsets = np.concatenate([[0], line_starts, [len(content)]])
        delimiter_offsets = np.flatnonzero(characters == ord(delimiter))
        line_delimiter_counts = np.diff(np.searchsorted(delimiter_offsets, line_offsets))
        line_counts = np.ones(len(cells), dtype=np.int64)
        if len(line_delimiter_counts) > len(cells):
            line_counts += _count_in_cells(cells, "\n")
        first_lines = line_counts.cumsum() - line_counts
        field_counts = np.add.reduceat(line_delimiter_counts, first_lines) + 1
        if b'"' in content:
            field_counts -= _count_in_cells(cells, delimiter)
        return cls(
            file,
            cells,
            content,
            delimiter,
            line_offsets,
            line_delimiter_counts,
            first_lines,
            line_counts,
            field_counts,
        )

    def get_line(self, line_index: int) -> str:
        """Return one line of the text, without surrounding line breaks."""
        start, stop = self.line_offsets[line_index : line_index + 2]
        return self.content[start:stop].decode().rstrip("\n")


def check_records(records: Records, header: Sequence[str], expected: Collection[str]) -> None:
    """Raise if a record is too short or too long, or if a quoted field encloses other records."""
    has_data = _find_records_with_data(records)
    if not has_data.any():
        return
    median_count = int(np.quantile(records.field_counts[has_data], 0.5, method="higher"))
    named_count = max((index + 1 for index, name in enumerate(header) if name), default=0)
    _check_quoted_fields(records, range(min(median_count, named_count), len(header) + 2))
    _check_long_records(records, header, has_data, median_count)
    _check_short_records(records, header[:named_count], expected, has_data, median_count)


def check_preamble(
    preamble: Iterable[Sequence[str]], first_records: Iterable[Sequence[str]], location: str
) -> None:
    """Raise if a row above the header, which is ignored, resembles one of the ``first_records``.

    Two rows match if the same fields are empty and the same two or more fields are numeric.
    """

    def classify_fields(fields: Sequence[str]) -> dict[int, bool]:
        return {
            index: bool(_NUMBER.fullmatch(field)) for index, field in enumerate(fields) if field
        }

    record_types = [classify_fields(fields) for fields in first_records]
    for line_number, fields in enumerate(preamble, start=1):
        types = classify_fields(fields)
        if sum(types.values()) >= 2 and types in record_types:
            raise ValueError(
                f"Line {line_number} of {location} resembles a record but is above the header, "
                "so it would not be read. Keep one header, above all records, or delete that line."
            )


def split_line(line: str, delimiter: str) -> list[str]:
    """Return the stripped fields of one line, up to the length that the csv module accepts."""
    line = line[: csv.field_size_limit()]
    fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [field.strip() for field in fields]


def _check_long_records(
    records: Records, header: Sequence[str], has_data: BoolArray, median_count: int
) -> None:
    is_long = ~is_blank(records.cells[len(header)])
    has_extra_field = records.field_counts > len(header)
    if median_count <= len(header) and (has_extra_field & has_data).any():
        # An empty extra field is a trailing delimiter, unless the last column can be empty: then
        # an unquoted delimiter may have shifted the record's values into that column.
        ends_blank = is_blank(records.cells[len(header) - 1])
        if (ends_blank & has_data).any():
            is_long = is_long | (has_extra_field & ~ends_blank)
    if is_long.any():
        line, *other_lines = (records.first_lines[is_long] + 1).tolist()
        raise ValueError(
            f"There are more cells in line {line} of {records.file} than the {len(header)} "
            f"columns of the header{_format_other_lines(other_lines)}. Name every column. "
            f"{QUOTING_HINT}"
        )


def _check_short_records(
    records: Records,
    names: Sequence[str],
    expected: Collection[str],
    has_data: BoolArray,
    median_count: int,
) -> None:
    """Raise for records with fewer fields than ``names``, unless the writer omits empty ones.

    That is accepted if most records omit those fields, none of which is an ``expected`` column,
    and some record is complete. Any other short record may be truncated or shifted.
    """
    field_counts = records.field_counts
    required_count = len(names)
    if median_count > len(names):
        # Records end with a delimiter, so the last field of a short record is not a value.
        ends_blank = is_blank(records.cells[max(len(names) - 1, 0)])
        field_counts = field_counts - ((field_counts == len(names)) & ends_blank)
    elif (field_counts[has_data] >= len(names)).any():
        expected_names = set(map(normalize_name, expected))
        positions = [
            index + 1 for index, name in enumerate(names) if normalize_name(name) in expected_names
        ]
        required_count = max([median_count, *positions])
    is_short = has_data & (field_counts < required_count)
    if is_short.any():
        field_count = field_counts[find_first(is_short)]
        line, *other_lines = (records.first_lines[is_short] + 1).tolist()
        raise ValueError(
            f"A record of {records.file}, line {line}, has only {field_count} of {len(names)} "
            f"cells, with none for {format_values(names[field_count:], 6)}"
            f"{_format_other_lines(other_lines)}. If it is truncated or lacks a field, correct or "
            "delete it. If the writer omits trailing empty fields, append the delimiters, or pass "
            f"pandas.read_csv(path, sep={records.delimiter!r}) as the source."
        )


def _format_other_lines(line_numbers: Sequence[int]) -> str:
    return f" (other such lines: {format_values(line_numbers, 6)})" if line_numbers else ""


def _check_quoted_fields(records: Records, valid_field_counts: range) -> None:
    """Raise if half or more of a record's continuation lines resemble records."""
    could_be_record = records.line_delimiter_counts + 1 >= valid_field_counts.start
    could_be_record[records.first_lines] = False
    candidates = np.flatnonzero(np.logical_or.reduceat(could_be_record, records.first_lines))
    for index, fields in zip(candidates, records.cells.iloc[candidates].to_numpy(), strict=True):
        start = int(records.first_lines[index])
        stop = start + int(records.line_counts[index])
        lines = [line for line in map(records.get_line, range(start + 1, stop)) if line.strip()]
        numeric_columns = [
            column for column, field in enumerate(fields) if _NUMBER.fullmatch(str(field))
        ]
        record_count = sum(
            _resembles_record(line, records.delimiter, valid_field_counts, numeric_columns)
            for line in lines
        )
        if 2 * record_count >= max(len(lines), 1):
            raise ValueError(
                f"A quote opened in line {start + 1} of {records.file} is not closed until line "
                f"{stop}, so lines that resemble records would be read as one cell. Remove the "
                "stray quotes. If that cell does span these lines, pass "
                f"pandas.read_csv(path, sep={records.delimiter!r}) as the source."
            )


def _resembles_record(
    line: str, delimiter: str, valid_field_counts: range, numeric_columns: Sequence[int]
) -> bool:
    """Return whether ``line`` has a valid field count and numbers in most ``numeric_columns``."""
    # The line with the closing quote splits correctly only if quotes are ignored.
    for fields in (split_line(line, delimiter), line.replace('"', "").split(delimiter)):
        if len(fields) in valid_field_counts:
            values = [
                normalize_name(fields[column]) for column in numeric_columns if column < len(fields)
            ]
            numeric_count = sum(
                value in _MISSING_VALUES or bool(_NUMBER.fullmatch(value)) for value in values
            )
            is_mostly_numeric = 2 * numeric_count > len(values)
            if not values or (is_mostly_numeric and not _MARKUP.search("".join(values))):
                return True
    return False


def _count_in_cells(cells: pd.DataFrame, character: str) -> IntArray:
    """Count the occurrences of ``character`` in each row."""
    counts = np.zeros(len(cells), dtype=np.int64)
    for _, column in cells.items():
        if column.str.contains(character, regex=False).any():
            counts += column.str.count(re.escape(character)).to_numpy(dtype=np.int64, na_value=0)
    return counts


def _find_records_with_data(records: Records) -> BoolArray:
    """Find the records that have a character other than delimiters, quotes and whitespace."""
    is_data_byte = np.ones(256, dtype=bool)
    is_data_byte[list(f'{records.delimiter}" \t\n'.encode())] = False
    is_data = is_data_byte[np.frombuffer(records.content, dtype=np.uint8)]
    return np.logical_or.reduceat(is_data, records.line_offsets[records.first_lines])

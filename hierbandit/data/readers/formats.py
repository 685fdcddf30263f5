"""Parse the bytes of one file into tables, according to its suffix."""

import io
import json
from collections.abc import Collection, Sequence
from pathlib import PurePath

import pandas as pd

from hierbandit.data.origin import WORKBOOK_SUFFIXES
from hierbandit.data.readers.delimited import decode_utf8, read_delimited
from hierbandit.data.readers.workbooks import read_workbook
from hierbandit.data.table import Table

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_JSON_SUFFIXES = (".json", ".jsonl")
SUFFIXES = (*TEXT_SUFFIXES, ".parquet", *WORKBOOK_SUFFIXES, *_JSON_SUFFIXES)


def read_file(
    name: str, content: bytes, expected: Collection[str], sheet: str | Sequence[str] | None
) -> list[Table]:
    """Return the table of the file `name` or, for a workbook, that of each requested `sheet`."""
    suffix = PurePath(name).suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(name, content, expected, sheet)
    if suffix == ".parquet":
        return [_read_parquet(name, content)]
    if suffix in _JSON_SUFFIXES:
        return [_read_json(name, decode_utf8(name, content))]
    return [read_delimited(name, content, expected)]


def convert_to_text(cells: pd.DataFrame) -> pd.DataFrame:
    """Convert `cells` to strings as in a CSV file, so that all formats are parsed identically."""
    return cells.astype("str").fillna("")


def _read_parquet(name: str, content: bytes) -> Table:
    try:
        frame = pd.read_parquet(io.BytesIO(content))
    except Exception as error:  # pyarrow's errors share no base class.
        raise _build_parse_error(name, "Parquet file", error) from error
    index = frame.index
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    for level, column in reversed(list(enumerate(index.names))):
        values = index.get_level_values(level)
        # set_index(..., drop=False) stores the same values as an index level and as a column.
        is_duplicate = column in frame and pd.Index(frame[column]).equals(values)
        if column is not None and not is_duplicate:
            frame.insert(0, column, values, allow_duplicates=True)
    return Table.from_frame(frame, file=name)


def _read_json(name: str, text: str) -> Table:
    records: object
    if name.lower().endswith(".jsonl"):
        # str.splitlines would also split at U+2028 and U+0085, which JSON strings may contain.
        records = [
            _parse_json(f"Line {line_number} of {name}", "JSON record", line)
            for line_number, line in enumerate(text.split("\n"), start=1)
            if line.strip()
        ]
    else:
        records = _parse_json(name, "JSON file", text)
    if isinstance(records, dict):  # jsPsych wraps its records as {"trials": [...]}.
        records = records.get("trials")
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise ValueError(f"{name} must contain a list of records, with one object per trial.")
    frame = pd.DataFrame(records, range(1, len(records) + 1), dtype=object)
    return Table.from_frame(convert_to_text(frame), file=name, all_text=True)


def _parse_json(location: str, format_name: str, text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _build_parse_error(location, format_name, error) from error


def _build_parse_error(location: str, format_name: str, error: Exception) -> ValueError:
    return ValueError(
        f"{location} is not a valid {format_name} ({error}). Export the file again, or correct "
        "its suffix."
    )

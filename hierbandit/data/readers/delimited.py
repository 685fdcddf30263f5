"""Delimited text files, read as strings so that type inference alters no label."""

import io
import itertools
from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from hierbandit._utils.frames import is_blank
from hierbandit.data.columns import normalize_name
from hierbandit.data.readers.records import (
    QUOTING_HINT,
    Records,
    check_preamble,
    check_records,
    split_line,
)
from hierbandit.data.table import Table

DELIMITERS = ",\t;|"
MAX_HEADER_LINES = 50
_MAX_HEADER_CHARACTERS = 1_000_000


class _HeaderCandidate(NamedTuple):
    line_index: int
    delimiter: str
    fields: list[str]


def read_delimited(file: str, content: bytes, expected: Collection[str]) -> Table:
    """Read a CSV or TSV file whose header contains some of the ``expected`` column names."""
    text = decode_utf8(file, content)
    header_index, delimiter, names = find_header(text, expected, file)
    if (null_index := text.find("\0")) >= 0:  # pandas would truncate the field there.
        line = text.count("\n", 0, null_index) + 1
        raise ValueError(
            f"Line {line} of {file} contains a NUL byte, so the file is corrupt or is not UTF-8 "
            "text. Copy it again, or save it as 'CSV UTF-8'."
        )
    # Replace the header and the lines above it with empty rows, so that pandas reports the file's
    # line numbers. One extra column absorbs the trailing delimiter that some programs write.
    body_start = header_index + 1
    empty_row = delimiter * len(names) + "\n"
    lines = text.split("\n", body_start)
    body = "".join(lines[body_start:])
    encoded = (empty_row * body_start + body).encode()
    try:
        cells = pd.read_csv(
            io.BytesIO(encoded),
            sep=delimiter,
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise ValueError(
            f"{file} cannot be parsed as a delimited table ({str(error).strip()}). {QUOTING_HINT}"
        ) from error
    records = Records.from_cells(file, cells, encoded, delimiter)
    check_records(records, names, expected)
    if header_index > 0:
        preamble = [split_line(line, delimiter) for line in lines[:header_index]]
        first_records = cells[body_start : body_start + MAX_HEADER_LINES].to_numpy()
        check_preamble(preamble, first_records, file)
    cells = cells.iloc[:, :-1].set_axis(records.first_lines + 1)
    is_used = [bool(name) or not is_blank(cells[index]).all() for index, name in enumerate(names)]
    return Table.from_frame(
        cells.set_axis(names, axis="columns").loc[:, is_used],
        file=file,
        all_text=True,
        # Locales that delimit with semicolons may write a thousand as 1.000.
        thousands_separators=",." if delimiter == ";" else ",",
    )


def decode_utf8(file: str, content: bytes) -> str:
    """Decode `content` as UTF-8, without a byte-order mark and with universal newlines."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"Line {line} of {file} is not UTF-8 text. Save the file as 'CSV UTF-8', "
            "or read it with pandas and pass the DataFrame."
        ) from error


def find_header(text: str, expected: Collection[str], file: str) -> tuple[int, str, list[str]]:
    """Return the line index, delimiter and fields of the line with the most `expected` names."""
    expected_names = {normalize_name(name) for name in expected}
    lines = itertools.islice(io.StringIO(text[:_MAX_HEADER_CHARACTERS]), MAX_HEADER_LINES)
    candidates = [
        _HeaderCandidate(line_index, delimiter, split_line(line, delimiter))
        for line_index, line in enumerate(lines)
        for delimiter in DELIMITERS
    ]

    def compute_match_score(candidate: _HeaderCandidate) -> tuple[int, bool]:
        names = [normalize_name(name) for name in candidate.fields if name]
        return len(expected_names.intersection(names)), len(names) > 1

    header = max(candidates, key=compute_match_score, default=None)
    if header is None or len(header.fields) < 2:
        raise ValueError(
            f"{file} has no header in its first {MAX_HEADER_LINES} lines. Provide UTF-8 text "
            "with a row of column names, separated by commas, tabs, semicolons or pipes."
        )
    return header

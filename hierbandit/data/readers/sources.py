"""Load the tables of a DataFrame, path, glob, directory or archive, and concatenate them."""

import math
import os
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import PurePath

import numpy as np
import pandas as pd

from hierbandit._utils.files import PathLike
from hierbandit._utils.text import format_values
from hierbandit.data.columns import normalize_name
from hierbandit.data.labels import get_natural_sort_key
from hierbandit.data.origin import WORKBOOK_SUFFIXES, Origin
from hierbandit.data.readers.copies import find_copies
from hierbandit.data.readers.discovery import FileFinder, SourceFile
from hierbandit.data.readers.formats import convert_to_text, read_file
from hierbandit.data.readers.unread_files import check_unread_files
from hierbandit.data.table import Table
from hierbandit.data.values import normalize_decimal_separators

type Source = pd.DataFrame | PathLike | Sequence[PathLike]
type Names = str | Sequence[str]
# A normalized column name, and the number of earlier columns of the table with that name.
type _ColumnKey = tuple[str, int]

MAX_BYTES = 2 * 10**9
MAX_ROWS = 20_000_000
# Two subjects' tables of up to this many rows can be equal by chance.
_MAX_COINCIDENT_ROWS = 5


def load_tables(
    source: Source,
    expected: Collection[str],
    skip: Names = (),
    sheet: Names | None = None,
    *,
    names_identify_subjects: bool = False,
) -> list[Table]:
    """Return a table for each file or sheet. The ``expected`` column names locate its header.

    If the user has stated that the file ``names_identify_subjects``, short tables may be equal.
    """
    skip_patterns = _list_names(skip)
    sheet_names = None if sheet is None else _list_names(sheet)
    if isinstance(source, pd.DataFrame):
        if skip_patterns or sheet is not None:
            argument = f"skip={skip!r}" if skip_patterns else f"sheet={sheet!r}"
            raise ValueError(
                f"{argument} applies to files, but the source is a DataFrame. Remove that "
                "argument. To select rows, use where=."
            )
        _check_row_count(len(source))
        return [Table.from_frame(source)]
    paths = source if isinstance(source, list | tuple) else [source]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise ValueError(
            f"Cannot read a table from this {type(source).__name__}. Pass a pandas DataFrame, or "
            "a file, directory or glob, or a list of those."
        )
    with FileFinder(skip_patterns) as finder:
        files, unread_files = finder.find_files([str(path) for path in paths])
        if sheet is not None and not any(file.suffix in WORKBOOK_SUFFIXES for file in files):
            raise ValueError(
                f"sheet={sheet!r} applies to workbooks ({', '.join(WORKBOOK_SUFFIXES)}), but the "
                f"files are {format_values(file.path.name for file in files)}. Remove that "
                "argument."
            )
        tables, table_files = _read_files(files, expected, sheet_names)
        _check_copies(tables, table_files, _MAX_COINCIDENT_ROWS if names_identify_subjects else 0)
        check_unread_files(unread_files, files, tables, expected)
    return tables


def _list_names(names: Names | None) -> list[str]:
    """Return the distinct values of ``skip=`` or ``sheet=`` as strings."""
    if names is None:
        return []
    return list(dict.fromkeys(map(str, names if pd.api.types.is_list_like(names) else [names])))


def _read_files(
    files: Sequence[SourceFile], expected: Collection[str], sheet_names: Sequence[str] | None
) -> tuple[list[Table], list[SourceFile]]:
    """Read the files in natural order. Return their tables, and the file of each table."""
    if (size := sum(file.size for file in files)) > MAX_BYTES:
        raise ValueError(
            f"The files total {size / 1e9:.1f} GB, and the limit is {MAX_BYTES / 1e9:g} GB. "
            "Drop the columns and rows that you do not need, or save them as Parquet."
        )
    root = os.path.commonpath([file.path.parent for file in files])
    tables: list[Table] = []
    table_files: list[SourceFile] = []
    row_count = 0
    for file in sorted(files, key=lambda file: get_natural_sort_key(str(file.path))):
        name = file.path.relative_to(root).as_posix()
        try:
            file_tables = read_file(name, file.read_bytes(), expected, sheet_names)
        except ValueError as error:
            if len(files) == 1:
                raise
            pattern = _get_skip_pattern(file, files)
            raise ValueError(f"{error} {_format_skip_hint(pattern)}") from error
        tables += file_tables
        table_files += [file] * len(file_tables)
        row_count += sum(len(table.cells) for table in file_tables)
        _check_row_count(row_count)
    return tables, table_files


def _check_copies(
    tables: Sequence[Table], table_files: Sequence[SourceFile], max_exempt_rows: int
) -> None:
    """Raise if tables of different files are equal, and longer than ``max_exempt_rows``."""

    def rank_as_original(index: int) -> tuple[bool, int]:
        return table_files[index].archive is not None, len(str(table_files[index].path))

    pairs = []
    for group in find_copies(tables):
        if len(tables[group[0]].cells) <= max_exempt_rows:
            continue
        original = min(group, key=rank_as_original)
        pairs += [
            (original, index) for index in group if table_files[index] is not table_files[original]
        ]
    if not pairs:
        return
    original, copy = pairs[0]
    copies = {table_files[index].path: table_files[index] for _, index in pairs}
    retained_archives = {file.archive for file in table_files if file.path not in copies}
    patterns = dict.fromkeys(
        file.archive.name
        if file.archive is not None and file.archive not in retained_archives
        else _get_skip_pattern(file, table_files)
        for file in copies.values()
    )
    raise ValueError(
        f"{tables[copy].origin.files[0]} is a copy of {tables[original].origin.files[0]}: both "
        f"contain the same {len(tables[copy].cells):,} rows, which would be counted twice. To omit "
        f"every copy, pass skip={list(patterns)!r}. If these are different subjects with "
        "identical data, add a column 'subject' with the ID to each file."
    )


def _get_skip_pattern(file: SourceFile, files: Sequence[SourceFile]) -> str:
    """Return the shortest trailing part of the path of ``file`` that no other file shares."""
    parts = file.path.parts
    same_name_paths = [
        other.path for other in files if other is not file and other.path.name == file.path.name
    ]
    for length in range(1, len(parts)):
        if all(path.parts[-length:] != parts[-length:] for path in same_name_paths):
            return "/".join(parts[-length:])
    return file.path.as_posix()


def _format_skip_hint(name: str) -> str:
    """Return the instruction for omitting the file, or the ``workbook/sheet``, ``name``."""
    path = PurePath(name)
    if path.parent.suffix.lower() in WORKBOOK_SUFFIXES:
        return f"To omit that sheet, remove {path.name!r} from sheet=."
    return f"To omit that file, pass skip={name!r}."


def _check_row_count(row_count: int) -> None:
    """Raise if `row_count` exceeds `MAX_ROWS`."""
    if row_count > MAX_ROWS:
        raise ValueError(
            f"There are at least {row_count:,} rows, and the limit is {MAX_ROWS:,}. Read fewer "
            "subjects."
        )


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Concatenate the rows of `tables`, matching columns regardless of order and letter case."""
    if len(tables) == 1:
        return tables[0]
    table_keys = [_list_column_keys(table) for table in tables]
    most_common_keys, _ = Counter(map(frozenset, table_keys)).most_common(1)[0]
    most_common_names = [name for name, _ in sorted(most_common_keys)]
    check_headers(tables, most_common_names, minimum_count=math.ceil(len(most_common_names) / 2))

    # Each column takes its position and spelling from the first table that has it.
    name_by_key: dict[_ColumnKey, str] = {}
    for table, keys in zip(tables, table_keys, strict=True):
        for key, name in zip(keys, table.cells.columns, strict=True):
            name_by_key.setdefault(key, name)
    index_by_key = {key: index for index, key in enumerate(name_by_key)}
    all_text = any(table.all_text for table in tables)
    frames = []
    for table, keys in zip(tables, table_keys, strict=True):
        frame = table.cells.set_axis([index_by_key[key] for key in keys], axis="columns")
        if all_text:
            frame = convert_to_text(frame).apply(normalize_decimal_separators)
        frames.append(frame)
    cells = pd.concat(frames, ignore_index=True).set_axis(
        list(name_by_key.values()), axis="columns"
    )
    origin = Origin(
        labels=pd.Index(np.concatenate([table.origin.labels for table in tables])),
        files=tuple(table.origin.files[0] for table in tables),
        file_of_row=np.repeat(np.arange(len(tables)), [len(table.cells) for table in tables]),
    )
    thousands_separators = max((table.thousands_separators for table in tables), key=len)
    return Table(cells.fillna("") if all_text else cells, origin, all_text, thousands_separators)


def check_headers(
    tables: Sequence[Table], columns: Sequence[str], minimum_count: int | None = None
) -> None:
    """Raise if one of several `tables` has fewer than `minimum_count` (default: all) `columns`."""
    if len(tables) < 2:
        return
    if minimum_count is None:
        minimum_count = len(columns)
    for table in tables:
        header = set(map(normalize_name, table.cells.columns))
        absent_columns = [name for name in columns if normalize_name(name) not in header]
        if len(columns) - len(absent_columns) < minimum_count:
            (file,) = table.origin.files
            raise ValueError(
                f"{file} has different columns from the other files: its header lacks "
                f"{format_values(absent_columns, 6)}, and has "
                f"{format_values(table.cells.columns, 6)}. {_format_skip_hint(file)}"
            )


def _list_column_keys(table: Table) -> list[_ColumnKey]:
    names = list(map(normalize_name, table.cells.columns))
    return [(name, names[:index].count(name)) for index, name in enumerate(names)]

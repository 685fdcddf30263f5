"""Derive a column, such as the subject ID, from file names."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

import pandas as pd

from hierbandit._utils.frames import is_blank
from hierbandit.data.readers.formats import SUFFIXES
from hierbandit.data.synonyms import suggests_role
from hierbandit.data.table import Table

FILE_COLUMN = "file"
FILE_SUBJECT_COLUMN = "subject of file"


def add_file_name_column(table: Table, column: str, pattern: str | None = None) -> Table:
    """Add `column`: each row's file name without its suffix, or the part matched by `pattern`."""
    if not table.origin.files:
        raise ValueError(
            "subject_pattern= applies to file names, but the source is a DataFrame. Pass the "
            "column of subject IDs as subject=."
        )
    names = [
        _remove_suffix(file) if pattern is None else _extract_subject(pattern, file)
        for file in table.origin.files
    ]
    row_names = pd.Series(names, dtype="str").take(table.origin.file_of_row).reset_index(drop=True)
    return replace(table, cells=table.cells.assign(**{column: row_names}))


def check_one_subject_per_file(table: Table) -> None:
    """Raise if a column whose name suggests a subject ID does not map one-to-one to the files."""
    for column_index, column in enumerate(table.cells.columns):
        if not suggests_role(column, "subject"):
            continue
        cells = table.cells.iloc[:, column_index]
        pairs = pd.DataFrame({"file": table.origin.file_of_row, "id": cells.astype(str)})
        pairs = pairs[~is_blank(cells)].drop_duplicates()
        if not (pairs["file"].is_unique and pairs["id"].is_unique):
            raise ValueError(
                f"There is no column 'subject', and {column!r} does not map one-to-one to the "
                f"files. If it identifies the subject, pass subject={column!r}. If each file "
                f"contains one subject, pass subject={FILE_COLUMN!r}."
            )


def _remove_suffix(file: str) -> str:
    """Return `file` without its suffix, if that is the suffix of a supported format."""
    path = PurePosixPath(file)
    return str(path.with_suffix("") if path.suffix.lower() in SUFFIXES else path)


def _extract_subject(pattern: str, file: str) -> str:
    """Return the first group of `pattern` in the name `file`, or the match if it has no group."""
    try:
        match = re.search(pattern, _remove_suffix(file))
    except re.error as error:
        raise ValueError(
            f"subject_pattern={pattern!r} is not a valid regular expression: {error}."
        ) from None
    subject = None
    if match is not None:
        subject = match[1] if match.re.groups else match[0]
    if not subject:
        raise ValueError(
            f"subject_pattern={pattern!r} matches no subject in the name of {file}. Correct it, or "
            f"pass skip={PurePosixPath(file).name!r}."
        )
    return subject

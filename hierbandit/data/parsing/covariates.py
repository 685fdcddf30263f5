"""Read covariate columns, and join a subject table to the trials."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import pandas as pd

from hierbandit._utils.arrays import IntArray
from hierbandit._utils.frames import find_first
from hierbandit._utils.text import format_values
from hierbandit.data.columns import (
    ROLES,
    build_column_error,
    find_column,
    get_role_names,
    normalize_name,
)
from hierbandit.data.labels import Labels, is_plain_integer, parse_integer_label, read_labels
from hierbandit.data.readers.sources import Source, concatenate_tables, load_tables
from hierbandit.data.synonyms import suggests_role
from hierbandit.data.table import Table
from hierbandit.data.values import infer_column


def read_covariate(table: Table, column_index: int) -> pd.Series:
    """Return a column without a role. Zero padding is always kept if its name suggests an ID."""
    is_identifier = suggests_role(table.cells.columns[column_index], "subject")
    return infer_column(table, column_index, parse_padded=not is_identifier)


def load_subject_table(source: Source, id_column_names: Sequence[str]) -> Table:
    """Load a subject table whose ID column has one of `id_column_names`."""
    return concatenate_tables(load_tables(source, [*id_column_names, *get_role_names("subject")]))


def join_subject_table(
    frame: pd.DataFrame, table: Table, id_column_names: Sequence[str]
) -> pd.DataFrame:
    """Return the trials' `frame` with the non-key columns of the subject `table` added."""
    key_columns = _find_key_columns(frame, list(table.cells.columns), id_column_names)
    table_rows = _match_rows(frame, table, key_columns)
    new_columns: dict[str, pd.Series] = {}
    for column_index, name in enumerate(table.cells.columns):
        if name in key_columns.values() or not name or name.startswith("Unnamed: "):
            continue
        values = read_covariate(table, column_index).take(table_rows).reset_index(drop=True)
        if normalize_name(name) in map(normalize_name, [*ROLES, *frame.columns, *new_columns]):
            _check_duplicate_column(frame, name, values)
        else:
            new_columns[name] = values
    return frame.assign(**new_columns)


def _find_key_columns(
    frame: pd.DataFrame, table_columns: Sequence[str], id_column_names: Sequence[str]
) -> dict[str, str]:
    """Map each join key in `frame` (subject, condition, game) to the subject table's column."""
    matches = (find_column(name, table_columns) for name in id_column_names)
    id_column = next(filter(None, matches), None)
    if id_column is None:
        hint = "Pass the subject table's ID column as join(table, subject=...)."
        raise build_column_error(id_column_names[0], table_columns, hint)
    key_columns = {"subject": id_column}
    for role in ("condition", "game"):
        if role in frame and (column := find_column(role, table_columns)):
            key_columns[role] = column
    return key_columns


def _match_rows(frame: pd.DataFrame, table: Table, key_columns: dict[str, str]) -> IntArray:
    """Return the index of the row of `table` that matches each row of `frame`."""
    # The keys need no label validation, because they are matched against validated labels.
    table = replace(table, verbatim_columns=tuple(key_columns.values()))
    table_keys = _build_key_index(
        [read_labels(table, [column], role) for role, column in key_columns.items()]
    )
    frame_keys = _build_key_index([Labels.from_series(frame[role]) for role in key_columns])
    table.raise_for_rows(
        table_keys.duplicated(),
        key_columns["subject"],
        "is a duplicate key in the subject table",
        "Keep one row per subject, or distinguish the rows by a column 'condition' or 'game'.",
    )
    table_rows = table_keys.get_indexer(frame_keys)
    if (table_rows < 0).any():
        unmatched_keys = [", ".join(map(str, key)) for key in frame_keys[table_rows < 0].unique()]
        raise ValueError(
            f"The subject table has no row for {' and '.join(key_columns)} "
            f"{format_values(unmatched_keys)}; its first key is "
            f"{', '.join(map(str, table_keys[0]))!r}. Add the rows, use the same IDs in both "
            "tables, or use trials.exclude()."
        )
    return table_rows


def _check_duplicate_column(frame: pd.DataFrame, name: str, values: pd.Series) -> None:
    """Raise unless `frame` has a column `name` that equals `values`."""
    column = find_column(name, list(frame.columns))
    detail = ""
    if column is not None:
        differs = (frame[column].astype(object) != values.astype(object)).to_numpy()
        if not differs.any():
            return
        subject = frame["subject"].tolist()[find_first(differs)]
        detail = f", with different values for subject {subject!r}"
    raise ValueError(
        f"The subject table has a column {name!r}, whose name the trials use{detail}. Rename it."
    )


def _build_key_index(levels: Sequence[Labels]) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([level.map(_format_key).to_series() for level in levels])


def _format_key(label: Hashable) -> str:
    """Return `label` as a string such that 7, "7" and "7.0" are equal, and "007" is distinct."""
    return str(parse_integer_label(label) if is_plain_integer(str(label)) else label)

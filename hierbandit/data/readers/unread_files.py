"""Detect files of a directory or an archive that may contain trials but would not be read."""

from collections.abc import Collection, Sequence

from hierbandit._utils.text import format_values
from hierbandit.data.columns import normalize_name
from hierbandit.data.readers.delimited import find_header
from hierbandit.data.readers.discovery import SourceFile
from hierbandit.data.readers.formats import SUFFIXES, TEXT_SUFFIXES, read_file
from hierbandit.data.table import Table

# Data formats and containers that have no reader.
_UNSUPPORTED_SUFFIXES = frozenset(
    {".mat", ".rdata", ".rda", ".rds", ".sav", ".dta", ".sas7bdat", ".xlsb", ".numbers"}
    | {".feather", ".arrow", ".pq", ".ndjson", ".pkl", ".pickle", ".npy", ".npz", ".dat"}
    | {".psydat", ".iqdat", ".edat", ".edat2", ".edat3"}
    | {".gz", ".bz2", ".xz", ".zst", ".tar", ".tgz", ".7z", ".rar", ".zip"}
)
_HEADER_BYTES = 65_536
_MAX_INSPECTED_BYTES = 10_000_000


def check_unread_files(
    unread_files: Sequence[SourceFile],
    files: Sequence[SourceFile],
    tables: Sequence[Table],
    expected: Collection[str],
) -> None:
    """Raise if one of ``unread_files`` may contain trials like the ``tables`` of ``files``."""
    role_columns = set(map(normalize_name, expected)).intersection(
        map(normalize_name, tables[0].cells.columns)
    )
    # s1.psydat or s1.csv.gz next to s1.csv is another export of a session that is read.
    exported = {path for file in files for path in (file.path, file.path.with_suffix(""))}
    unsupported = [
        file
        for file in unread_files
        if file.subdirectory is None
        and file.path.with_suffix("") not in exported
        and (file.suffix in _UNSUPPORTED_SUFFIXES or _has_columns(file, role_columns))
    ]
    if unsupported:
        names = list(dict.fromkeys(file.path.name for file in unsupported))
        patterns = names
        if len(names) > 6:
            patterns = sorted(
                {f"*{file.path.suffix}" if file.suffix else file.path.name for file in unsupported}
            )
        raise ValueError(
            f"{unsupported[0].path.parent} has files that may contain trials but would not be "
            f"read, because of their suffix: {format_values(names, 6)}. Convert them to one of "
            f"{', '.join(SUFFIXES)}, or pass skip={patterns!r}."
        )
    for file in unread_files:
        if file.subdirectory is not None and _has_columns(file, role_columns):
            pattern = file.subdirectory.parent / "**" / f"*{file.path.suffix}"
            raise ValueError(
                f"{file.path} has the columns {format_values(sorted(role_columns))}, but would not "
                "be read because it is in a subdirectory. To include subdirectories, pass the glob "
                f"{str(pattern)!r}. To omit this one, pass skip={file.subdirectory.name!r}."
            )


def _has_columns(file: SourceFile, columns: set[str]) -> bool:
    """Return whether ``file`` is a table whose header has all of two or more ``columns``."""
    if len(columns) < 2:
        return False
    try:
        if file.suffix in SUFFIXES and file.suffix not in TEXT_SUFFIXES:
            if file.size > _MAX_INSPECTED_BYTES:
                return False
            (table,) = read_file(file.path.name, file.read_bytes(), columns, None)
            header = list(table.cells.columns)
        else:
            text = file.read_bytes(_HEADER_BYTES).decode("utf-8-sig", errors="replace")
            lines = text.splitlines()
            # Below their first line, scripts and documents may quote the column names.
            lines = lines if file.suffix in TEXT_SUFFIXES else lines[:1]
            _, _, header = find_header("\n".join(lines), columns, file.path.name)
    except ValueError:
        return False
    return columns <= set(map(normalize_name, header))

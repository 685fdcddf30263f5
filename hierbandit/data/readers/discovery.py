"""Expand paths, globs, directories and zip archives into files, and apply ``skip=``."""

import difflib
import fnmatch
import glob
import itertools
import os
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Self

from hierbandit._utils.text import format_values
from hierbandit.data.readers.formats import SUFFIXES


@dataclass(frozen=True, eq=False)
class SourceFile:
    """A file or a member of a zip ``archive``, whose absolute ``path`` extends the archive's.

    ``subdirectory`` is set for a file below the one level of a directory that is read.
    """

    path: PurePath
    size: int
    open_stream: Callable[[], IO[bytes]]
    archive: Path | None = None
    subdirectory: Path | None = None

    @property
    def suffix(self) -> str:
        """The suffix in lower case."""
        return self.path.suffix.lower()

    def read_bytes(self, max_bytes: int = -1) -> bytes:
        """Return the content, or raise a ValueError that names the file."""
        try:
            with self.open_stream() as stream:
                return stream.read(max_bytes)
        except Exception as error:  # The errors of zipfile's decompressors share no base class.
            hint = "" if self.archive is None else " Extract the archive, or copy it again."
            reason = "it is encrypted" if "encrypted" in str(error) else error
            raise ValueError(f"Cannot read {self.path}: {reason}.{hint}") from error


class FileFinder:
    """Lists the files of a source. Archive members can be read until the context exits."""

    def __init__(self, skip_patterns: Sequence[str]) -> None:
        self._skip_patterns = skip_patterns
        self._matched_patterns: set[str] = set()
        self._visited_names: set[str] = set()
        self._unread_files: list[SourceFile] = []
        self._archive: zipfile.ZipFile | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._close_archive()

    def find_files(self, sources: Sequence[str]) -> tuple[list[SourceFile], list[SourceFile]]:
        """Return the files to read, and the other files of the same directories and archives.

        Raises a ValueError if a source has no file to read or a skip pattern matches nothing.
        """
        files: dict[PurePath, SourceFile] = {}
        for source in sources:
            path = Path(source).expanduser()
            try:
                files |= {file.path: file for file in self._expand_source(path, len(sources) == 1)}
            except OSError as error:
                raise ValueError(f"Cannot read {path}: {error}.") from error
        for pattern in self._skip_patterns:
            if pattern not in self._matched_patterns:
                raise self._build_unmatched_pattern_error(pattern)
        if not files:
            raise ValueError(
                f"There is no file to read in {format_values(sources)}: "
                f"skip={list(self._skip_patterns)!r} omits all of them. Correct skip=."
            )
        unread_files = [file for file in self._unread_files if file.path not in files]
        return list(files.values()), unread_files

    def _expand_source(self, source: Path, is_only_source: bool) -> list[SourceFile]:
        is_directory = source.is_dir()
        if is_directory:
            paths = sorted(source.iterdir())
        elif source.exists():
            paths = [source]
        elif any(wildcard in str(source) for wildcard in "*?["):
            paths = sorted(map(Path, glob.glob(str(source), recursive=True)))  # noqa: PTH207
            if "**" in str(source):  # The glob itself selects from the subdirectories.
                paths = [path for path in paths if not path.is_dir()]
        else:
            raise ValueError(f"Cannot read {source}: there is no such file or directory.")

        files: list[SourceFile] = []
        has_skipped_file = False
        previous_unread_count = len(self._unread_files)
        for path in paths:
            is_archive = path.suffix.lower() == ".zip" and not path.is_dir()
            # With one archive as the source, skip= refers to its members only.
            is_skipped = not (is_archive and is_only_source and path == source) and (
                self._match_skip_patterns(_make_absolute(path))
            )
            if path != source and _is_system_file(PurePath(path.name)):
                continue
            if is_skipped:
                has_skipped_file = True
            elif path.is_dir():
                self._unread_files += self._walk_subdirectory(_make_absolute(path))
            elif is_archive:
                members, has_skipped_member = self._list_members(_make_absolute(path))
                files += members
                has_skipped_file |= has_skipped_member
            elif not is_directory or path.suffix.lower() in SUFFIXES:
                files.append(_build_source_file(path))
            elif path.is_file():
                self._unread_files.append(_build_source_file(path))
        if not files and not has_skipped_file:
            names = [file.path.name for file in self._unread_files[previous_unread_count:]]
            contents = f" It contains {format_values(names, 6)}." if names else ""
            raise ValueError(
                f"There is no file to read in {str(source)!r}.{contents} Correct or remove that "
                f"path. The supported suffixes are {', '.join(SUFFIXES)} and .zip; subdirectories "
                "are read only through a glob such as 'data/**/*.csv'."
            )
        return files

    def _walk_subdirectory(self, subdirectory: Path) -> Iterator[SourceFile]:
        def is_included(path: Path) -> bool:
            return not self._match_skip_patterns(path) and not _is_system_file(PurePath(path.name))

        for parent, directory_names, file_names in subdirectory.walk():
            directory_names[:] = [
                name for name in sorted(directory_names) if is_included(parent / name)
            ]
            for path in (parent / name for name in sorted(file_names)):
                if is_included(path) and path.is_file():
                    yield _build_source_file(path, subdirectory)

    def _list_members(self, archive: Path) -> tuple[list[SourceFile], bool]:
        """Return the members to read, and whether ``skip=`` omits any."""
        try:
            members = self._open_archive(archive).infolist()
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise ValueError(
                f"{archive} is not a valid zip archive ({error}). Copy or download it again."
            ) from error
        files: list[SourceFile] = []
        has_skipped_member = False
        for member in itertools.filterfalse(zipfile.ZipInfo.is_dir, members):
            name = PurePath(member.filename.lstrip("/"))
            is_skipped = self._match_skip_patterns(archive / name)
            has_skipped_member |= is_skipped
            if is_skipped or _is_system_file(name):
                continue
            open_stream = partial(self._open_member, archive, member)
            file = SourceFile(archive / name, member.file_size, open_stream, archive)
            (files if file.suffix in SUFFIXES else self._unread_files).append(file)
        for path, count in Counter(file.path for file in files).items():
            if count > 1:
                raise ValueError(
                    f"{archive} has {count} members called {path.relative_to(archive)}. "
                    "Create the archive again, with a different name for each file."
                )
        return files, has_skipped_member

    def _open_member(self, archive: Path, member: zipfile.ZipInfo) -> IO[bytes]:
        return self._open_archive(archive).open(member)

    def _open_archive(self, path: Path) -> zipfile.ZipFile:
        """Keep the latest archive open, so that its index is not parsed once per member."""
        if self._archive is None or self._archive.filename != str(path):
            self._close_archive()
            self._archive = zipfile.ZipFile(path)
        return self._archive

    def _close_archive(self) -> None:
        if self._archive is not None:
            self._archive.close()
            self._archive = None

    def _match_skip_patterns(self, path: PurePath) -> bool:
        """Return whether a skip pattern matches ``path``, and record the patterns that do.

        A pattern matches the last parts of the path or, taken literally, of one of its parents.
        """
        self._visited_names.add(path.name)
        matches = set()
        for pattern in self._skip_patterns:
            parts = PurePath(pattern).parts
            tail = PurePath(*path.parts[-len(parts) :])
            ancestors = (path, *path.parents) if parts else ()
            is_literal_match = any(ancestor.parts[-len(parts) :] == parts for ancestor in ancestors)
            if is_literal_match or fnmatch.fnmatch(str(tail), str(PurePath(pattern))):
                matches.add(pattern)
        self._matched_patterns |= matches
        return bool(matches)

    def _build_unmatched_pattern_error(self, pattern: str) -> ValueError:
        names = sorted(self._visited_names)
        suggestions = [name for name in names if PurePath(name).stem == pattern]
        suggestions = suggestions or difflib.get_close_matches(pattern, names, n=1)
        hint = f" Did you mean {format_values(suggestions)}?" if suggestions else ""
        return ValueError(
            f"skip={pattern!r} matches no file.{hint} Pass full file names with their suffix, or "
            f"use wildcards. The files are {format_values(names)}."
        )


def _build_source_file(path: Path, subdirectory: Path | None = None) -> SourceFile:
    return SourceFile(
        _make_absolute(path), path.stat().st_size, lambda: path.open("rb"), None, subdirectory
    )


def _make_absolute(path: Path) -> Path:
    """Normalize ``path`` without following symbolic links, whose names may identify subjects."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _is_system_file(path: PurePath) -> bool:
    """Return whether ``path`` is a hidden file, a spreadsheet lock file or macOS metadata."""
    return any(part != ".." and part.startswith((".", "~$", "__MACOSX")) for part in path.parts)

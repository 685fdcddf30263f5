"""Write a command's output file, falling back to a temporary directory if its path fails."""

import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from hierbandit._utils.files import check_destination


class OutputRedirectedError(Exception):
    """The output was written to a temporary directory, and not to the requested path."""


def print_diagnostic(message: str) -> None:
    """Print to standard error. A log file on a full disk must not abort a fit."""
    with suppress(OSError):
        print(message, file=sys.stderr)


def check_output(options: Namespace, input_paths: Iterable[str | Path]) -> None:
    """Raise a ValueError if ``options.output`` cannot be written or is one of `input_paths`."""
    if options.output is not None:
        target = check_destination(options.output, options.overwrite)
        if target in (Path(path).expanduser().resolve() for path in input_paths):
            raise ValueError(f"{options.output} is also an input. Choose another name.")


def write_output(options: Namespace, write: Callable[[Path], None]) -> None:
    """Call ``write`` with ``options.output`` or, if that fails, with a temporary path.

    Raises
    ------
    OutputRedirectedError
        If only the temporary path could be written. The message gives that path.
    OSError
        If neither could be written.
    """
    path = options.output
    try:
        path = _find_available_path(path, options.overwrite)
        write(path)
    # A directory that has been removed or made read-only since the start raises ValueError.
    except (OSError, ValueError) as error:
        try:
            fallback_path = _write_to_temporary_directory(path.name, write)
        except OSError as fallback_error:
            raise OSError(
                f"Cannot write {path} ({error}), or to a temporary directory ({fallback_error}). "
                "Free some disk space, or set TMPDIR to a directory on another disk."
            ) from error
        raise OutputRedirectedError(
            f"Cannot write {path} ({error}). Wrote {fallback_path} instead: move it to "
            "permanent storage."
        ) from error
    print(f"Wrote {path}")


def _find_available_path(path: Path, overwrite: bool) -> Path:
    """Return ``path`` or, if another job has created it since the start, a numbered variant."""
    if overwrite or not path.expanduser().exists():
        return path
    candidates = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    available_path = next(
        candidate for candidate in candidates if not candidate.expanduser().exists()
    )
    print_diagnostic(f"Warning: {path} now exists, so the output goes to {available_path}.")
    return available_path


def _write_to_temporary_directory(file_name: str, write: Callable[[Path], None]) -> Path:
    directory = Path(tempfile.mkdtemp(prefix="hierbandit-"))
    try:
        write(directory / file_name)
    except BaseException:
        shutil.rmtree(directory, ignore_errors=True)
        raise
    return directory / file_name

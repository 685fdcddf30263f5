"""Atomic file writes."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

type PathLike = str | os.PathLike[str]


def check_destination(path: PathLike, overwrite: bool = True) -> Path:
    """Return ``path`` as an absolute path, after checking that a file can be written there.

    Raises
    ------
    ValueError
        If ``path`` is a directory, its parent directory is missing or read-only, or it exists and
        ``overwrite`` is false.
    """
    target = Path(path).expanduser().resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise ValueError(f"Cannot write {path}: expected a file name in an existing directory.")
    if not os.access(target.parent, os.W_OK):
        raise ValueError(f"Cannot write {path}: its directory is read-only. Choose another path.")
    if target.exists() and not overwrite:
        raise ValueError(f"{path} exists. Choose another name, or pass --overwrite.")
    return target


def write_atomically(path: PathLike, content: bytes | memoryview) -> None:
    """Write ``content`` to a temporary file beside ``path``, and then rename it to ``path``.

    Raises
    ------
    OSError
        If the write fails, as on a full disk. An existing file at ``path`` is left unchanged.
    """
    target = check_destination(path)
    temporary_path = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with temporary_path.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            temporary_path.chmod(target.stat().st_mode)
        temporary_path.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(target)) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_text(path: PathLike, text: str, encoding: str = "utf-8") -> None:
    """Write ``text`` to ``path`` atomically."""
    write_atomically(path, text.encode(encoding))

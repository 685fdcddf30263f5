"""Openly licensed datasets of human choices, downloaded from their authors' repositories.

The data belong to the people who collected them: cite the study that you use.
"""

import tomllib
from dataclasses import replace
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

import pandas as pd
import platformdirs
import pooch

from hierbandit.data import Trials, read_trials


class _Study(TypedDict):
    """An entry of datasets.toml.

    `files` maps file names to SHA-256 digests, and `read` contains arguments of `read_trials`.
    """

    design: str
    licence: str
    citation: str
    url: str
    files: dict[str, str]
    read: dict[str, object]


def available() -> pd.DataFrame:
    """Return each study's design, licence and citation, indexed by name."""
    return pd.DataFrame(_read_registry()).T[["design", "licence", "citation"]]


def load(name: str, folder: str | PathLike[str] | None = None, *, url: str | None = None) -> Trials:
    """Return a study's trials. Their repr includes its citation.

    Parameters
    ----------
    name
        A study listed by `available`.
    folder
        A directory that contains the study's files, directly or in the subdirectory `name`. If
        None, the files are downloaded once into the user's cache directory.
    url
        The base URL of a mirror from which to download the files.
    """
    registry = _read_registry()
    if name not in registry:
        raise ValueError(f"There is no study {name!r}. The studies are {', '.join(registry)}.")
    study = registry[name]
    if folder is None:
        paths = _download_files(name, study["files"], url or study["url"])
    else:
        paths = _find_local_files(name, study["files"], Path(folder).expanduser())
    # TOML has no null, so the registry uses false for None.
    arguments: dict[str, Any] = {key: value or None for key, value in study["read"].items()}
    citation = f"{study['citation']} Licence: {study['licence']}."
    return replace(read_trials(paths, **arguments), citation=citation)


def _read_registry() -> dict[str, _Study]:
    return tomllib.loads((files("hierbandit") / "datasets.toml").read_text(encoding="utf-8"))


def _download_files(name: str, digests: dict[str, str], url: str) -> list[Path]:
    """Return the cached paths of the files in `digests`, downloading those that are absent."""
    cache_directory = platformdirs.user_cache_path("hierbandit") / "datasets" / name
    downloader = pooch.create(cache_directory, url.rstrip("/") + "/", registry=digests)
    try:
        return [Path(downloader.fetch(file_name)) for file_name in digests]
    except (OSError, ValueError) as error:
        raise ValueError(
            f"Cannot download {name} from {url} ({error}). Download its files manually, and "
            "pass their directory as folder=."
        ) from error


def _find_local_files(name: str, digests: dict[str, str], directory: Path) -> list[Path]:
    """Return the paths of the files in `digests`, after verifying their checksums."""
    if (directory / name).is_dir():
        directory = directory / name
    paths = []
    for file_name, digest in digests.items():
        path = directory / file_name
        if not path.is_file():
            raise ValueError(
                f"{path} is missing. Pass the directory of the study's files as folder=, or omit "
                "folder= to download them."
            )
        if pooch.file_hash(str(path)) != digest:
            raise ValueError(
                f"{path} differs from the published file (SHA-256 mismatch). Download it again, or "
                "read the modified file with hb.read_trials()."
            )
        paths.append(path)
    return paths

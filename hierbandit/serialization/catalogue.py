"""Find and read the files of named and user-defined models, without importing JAX."""

import tomllib
from collections.abc import Iterable
from importlib.resources import files
from importlib.resources.abc import Traversable
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd


def named_models() -> pd.DataFrame:
    """Return each named model's ``summary`` and ``aliases``, which are its hBayesDM names."""
    rows = {}
    for name, file in _list_model_files().items():
        content = _read_toml(file)
        rows[name] = [content["summary"], ", ".join(content.get("aliases", []))]
    return pd.DataFrame(rows, ["summary", "aliases"]).T


def find_model_file(source: str | PathLike[str]) -> Traversable:
    """Return the file of the model whose name or alias is `source`, or else the path `source`."""
    model_files = _list_model_files()
    if isinstance(source, str):
        for name, file in model_files.items():
            if _matches_any(source, [name, *_read_toml(file).get("aliases", [])]):
                return file
    if not Path(source).is_file():
        raise ValueError(
            f"{str(source)!r} is neither a named model ({', '.join(model_files)}) nor a file."
        )
    return Path(source)


def read_model_content(file: Traversable, source: str | PathLike[str]) -> dict[str, Any]:
    """Return the content of `file`, which `find_model_file` returned for `source`.

    If `source` is one of the file's aliases, its ``alias_formulas`` override its ``formulas``.
    """
    content = _read_toml(file)
    overrides = content.pop("alias_formulas", None)
    if overrides and _matches_any(str(source), content.get("aliases", [])):
        content["formulas"] |= overrides
    return content


def _list_model_files() -> dict[str, Traversable]:
    """Return the file of each named model, sorted by name."""
    # The wheel holds models/ inside the package; a checkout has it beside the package.
    directory = files("hierbandit") / "models"
    if not directory.is_dir():
        directory = Path(__file__).parents[2] / "models"
    toml_files = (file for file in directory.iterdir() if file.name.endswith(".toml"))
    return dict(sorted((file.name.removesuffix(".toml"), file) for file in toml_files))


def _matches_any(name: str, candidates: Iterable[str]) -> bool:
    return name.lower() in map(str.lower, candidates)


def _read_toml(file: Traversable) -> dict[str, Any]:
    return tomllib.loads(file.read_text(encoding="utf-8-sig"))

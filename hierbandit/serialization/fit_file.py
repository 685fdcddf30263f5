"""A fit as one netCDF file. Nothing in it is pickled, and loading it runs no code from it.

ArviZ's groups are at the top. The group ``hierbandit`` holds the rest; docs/saving.md lists it.
"""

import io
import math
import warnings
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from hierbandit._utils.files import PathLike, check_destination, write_atomically
from hierbandit.agents.rules import Rule
from hierbandit.results.fit import Fit
from hierbandit.results.pointwise import Units
from hierbandit.serialization.fit_format import (
    FORMAT_VERSION,
    PRIVATE_GROUP,
    FileContent,
    decode_fit,
    encode_fit,
)
from hierbandit.serialization.hierarchy_json import encode_hierarchy
from hierbandit.serialization.json_values import LossyEncodingWarning
from hierbandit.serialization.likelihood_check import (
    compute_check,
    extract_check,
    verify_log_likelihood,
)
from hierbandit.serialization.migrations.format_1 import migrate_fit
from hierbandit.serialization.migrations.format_1_hierarchy import warn_if_misread
from hierbandit.serialization.trials_file import find_differences

_DECODERS = {1: migrate_fit, FORMAT_VERSION: decode_fit}
# By default, the group log_likelihood is stored if it has at most this many values.
_MAX_LOG_LIKELIHOOD_SIZE = 10_000_000


def save_fit(fit: Fit, path: PathLike, log_likelihood: bool | None) -> None:
    """Write `fit` to `path`, after verifying that the content loads; see `Fit.save`."""
    check_destination(path)
    # HDF5 crashes the interpreter if a write to its file fails, so it writes only to memory.
    buffer = _serialize_fit(fit, log_likelihood)
    _verify_content(fit, buffer, path)
    write_atomically(path, buffer.getbuffer())


def _serialize_fit(fit: Fit, log_likelihood: bool | None) -> io.BytesIO:
    groups = fit.build_groups()
    if log_likelihood is None:
        value_count = len(Units.from_trials(fit.trials)) * math.prod(fit.draws.shape)
        log_likelihood = value_count <= _MAX_LOG_LIKELIHOOD_SIZE
    if log_likelihood:
        groups["log_likelihood"] = fit.log_likelihood
    check = extract_check(fit.log_likelihood["choices"]) if log_likelihood else compute_check(fit)
    groups["/"].attrs["hierbandit_format"] = FORMAT_VERSION
    groups[PRIVATE_GROUP] = encode_fit(fit, check)
    # With a checksum, corrupt data raise an error instead of loading as other values.
    checksums = {
        f"/{name}": {str(variable): {"fletcher32": True} for variable in groups[name].data_vars}
        for name in (PRIVATE_GROUP, "posterior", "posterior_subjects")
    }
    buffer = io.BytesIO()
    xr.DataTree.from_dict(groups).to_netcdf(buffer, engine="h5netcdf", encoding=checksums)
    return buffer


def _verify_content(fit: Fit, buffer: io.BytesIO, path: PathLike) -> None:
    """Raise a ValueError unless ``buffer`` loads, with the trials, model and draws of ``fit``."""
    message_prefix = f"Cannot save to {path}, which is unchanged: the new content"
    agent = fit.model.agent
    try:
        restored, _ = decode_fit(_read_content(buffer), [agent.learner, agent.policy])
    except Exception as error:
        raise ValueError(f"{message_prefix} does not load ({error}).") from error
    with warnings.catch_warnings(action="ignore", category=LossyEncodingWarning):
        differences = find_differences(fit.trials, restored.trials)
    is_equal = {
        "the model": repr(restored.model) == repr(fit.model),
        "the population-level draws": restored.draws.population.equals(fit.population_draws),
        "the subject-level draws": restored.draws.cells.equals(fit.cell_draws),
        "the hierarchy": encode_hierarchy(restored.hierarchy) == encode_hierarchy(fit.hierarchy),
        "the unconstrained draws": all(
            np.array_equal(restored.draws.unconstrained[name], draws)
            for name, draws in fit.draws.unconstrained.items()
        ),
    }
    differences += [name for name in is_equal if not is_equal[name]]
    if differences:
        raise ValueError(f"{message_prefix} differs from the fit in {', '.join(differences)}.")


def load(path: PathLike, rules: Iterable[Rule] = ()) -> Fit:
    """Load a fit that `Fit.save` wrote. It supports every operation of the original.

    Parameters
    ----------
    path
        The file. It is read into memory and closed.
    rules
        The learner or policy, if it is user-defined. It must have the options that it had in the
        fit, and reproduce the log-likelihood values in the file.
    """
    file = Path(path).expanduser()
    if not file.is_file():
        raise ValueError(f"Cannot load {path}: there is no such file.")
    corrupt_message = (
        f"{path} is damaged, or is not a file from fit.save(). Copy it again, or fit again."
    )
    try:
        content = _read_content(file)
    except Exception as error:  # HDF5's errors arrive as several unrelated types.
        raise ValueError(corrupt_message) from error
    version = content.attributes.get("hierbandit_format")
    if version is None:
        raise ValueError(f"{path} was not written by fit.save(). ArviZ may be able to open it.")
    if not _is_supported(version):
        raise ValueError(
            f"{path} has the format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade hierbandit."
        )
    try:
        user_rules = [rules] if isinstance(rules, Rule) else list(rules)
        fit, check = _DECODERS[version](content, user_rules)
        if fit.agent.is_user_defined:
            verify_log_likelihood(fit, check)
    except (LookupError, TypeError, AttributeError, OSError, zlib.error) as error:
        raise ValueError(corrupt_message) from error
    except ValueError as error:
        raise ValueError(f"Cannot load {path}. {error}") from error
    warn_if_misread(fit.notes)
    return fit


def _read_content(source: Path | io.BytesIO) -> FileContent:
    """Read a file's attributes and, if its format version is supported, its groups."""
    with xr.open_datatree(source, engine="h5netcdf", phony_dims="sort") as tree:
        if not _is_supported(tree.attrs.get("hierbandit_format", 0)):
            return FileContent(tree.attrs, {}, None)
        groups = {name: node.to_dataset() for name, node in tree.children.items()}
        # This group can be large, and only a few of its draws are needed.
        log_likelihood = groups.pop("log_likelihood", None)
        check = None if log_likelihood is None else extract_check(log_likelihood["choices"])
        loaded_groups = {name: group.load() for name, group in groups.items()}
        return FileContent(tree.attrs, loaded_groups, check)


def _is_supported(version: ArrayLike) -> bool:
    # The attribute of a foreign file may be an array, which is not hashable.
    return any(np.array_equal(version, supported) for supported in _DECODERS)

"""Verify a loaded fit's user-defined rules by recomputing stored log-likelihood values."""

import re
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import xarray as xr

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit._utils.frames import format_row_labels
from hierbandit.results.fit import Fit
from hierbandit.results.pointwise import Unit, Units

_DRAW_COUNT = 4
# Absolute and relative. Rounding differs between platforms by far less.
_TOLERANCE = 1e-6
_MEMORY_ADDRESS = re.compile(" at 0x[0-9a-fA-F]+")


class LikelihoodCheck(NamedTuple):
    """The log-likelihood of every ``unit``, by draw and unit, at some draws of the first chain."""

    unit: Unit
    draws: IntArray
    values: FloatArray


def compute_check(fit: Fit) -> LikelihoodCheck:
    """Return the values to store with ``fit``."""
    units = Units.from_trials(fit.trials)
    draws = _select_draws(fit.population_draws.sizes["draw"])
    return LikelihoodCheck(units.kind, draws, _compute_values(fit, units, draws))


def extract_check(log_likelihood: xr.DataArray) -> LikelihoodCheck:
    """Return the values of `compute_check` from ArviZ's array by chain, draw and unit."""
    draws = _select_draws(log_likelihood.sizes["draw"])
    unit = cast(Unit, log_likelihood.dims[-1])
    return LikelihoodCheck(unit, draws, log_likelihood[0, draws].to_numpy())


def verify_log_likelihood(fit: Fit, check: LikelihoodCheck | None) -> None:
    """Raise a ValueError unless the rules of ``fit`` reproduce ``check``.

    A file of format 1 may have no values. Then only the non-default options in its description are
    compared.
    """
    agent = fit.agent
    hint = "Pass the rule in rules= with the code and options that it had in the fit, or fit again."
    if check is None:
        stored = _MEMORY_ADDRESS.sub("", fit.description)
        given = _MEMORY_ADDRESS.sub("", str(agent))
        if not f"{stored}\n".startswith(f"{given}\n"):
            raise ValueError(f"It is a fit of {stored.splitlines()[0]}, not of {given}. {hint}")
        return
    units = Units.from_trials(fit.trials, check.unit)
    actual = _compute_values(fit, units, check.draws)
    if not np.allclose(actual, check.values, rtol=_TOLERANCE, atol=_TOLERANCE):
        index = np.unravel_index(np.abs(actual - check.values).argmax(), actual.shape)
        unit_label = format_row_labels(units.table)[index[1]]
        raise ValueError(
            f"{agent} does not reproduce the stored log-likelihood of "
            f"{fit.description.splitlines()[0]}: for the {check.unit} ({unit_label}) it gives "
            f"{actual[index]:.8g}, and the file has {check.values[index]:.8g}. {hint}"
        )


def _select_draws(draw_count: int) -> IntArray:
    return np.linspace(0, draw_count - 1, _DRAW_COUNT).astype(np.int64)


def _compute_values(fit: Fit, units: Units, draws: IntArray) -> FloatArray:
    pointwise = replace(fit.pointwise, parameters=fit.pointwise.parameters[:1, draws])
    return pointwise.compute(units, np.arange(len(units)))

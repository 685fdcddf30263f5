"""Population medians, means and covariances, from draws of the population-level parameters."""

from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.polynomial.hermite_e import hermegauss

from hierbandit._utils.arrays import FloatArray
from hierbandit.specification.hierarchy import Hierarchy

type PopulationStatistic = Literal["typical", "mean"]
"""The population median (all random effects at 0), or the population mean."""

POPULATION_STATISTIC_LABELS = {"typical": "typical subject", "mean": "population mean"}
_QUADRATURE_NODE_COUNT = 101


def compute_population_values(
    hierarchy: Hierarchy,
    population_draws: xr.Dataset,
    name: str,
    rows: pd.DataFrame,
    of: PopulationStatistic,
    natural: bool = True,
) -> FloatArray:
    """Return the statistic ``of`` of the parameter ``name``, with the axes (draw, row).

    ``rows`` gives the parameter's factors, and optionally covariates, which default to their means.
    ``natural=False`` selects the link scale, on which the median and the mean coincide.
    """
    if of not in POPULATION_STATISTIC_LABELS:
        raise ValueError(f"of must be 'typical' or 'mean', not {of!r}.")
    predictor = hierarchy.predictors[name]
    coefficients = _concatenate_chains(population_draws[f"{name}_coefficient"])
    linear = coefficients @ predictor.compute_weights(rows).T
    if not natural:
        return linear
    if of == "typical" or not predictor.random_effects:
        return np.asarray(predictor.parameter.from_link(linear))
    if not predictor.is_pooled:
        raise ValueError(f"{name} is not pooled, so it has no population mean. Use fit.subjects().")
    return _integrate_random_effects(hierarchy, population_draws, name, rows, linear)


def compute_covariance(hierarchy: Hierarchy, population_draws: xr.Dataset, name: str) -> FloatArray:
    """Return the covariance matrix of the random effects of the parameter ``name``, by draw."""
    sd = _concatenate_chains(population_draws[f"{name}_sd"])
    if hierarchy.correlations.pairs:
        pair_correlations = _concatenate_chains(population_draws["correlation"])
    else:
        pair_correlations = np.empty((len(sd), 0))
    indices = [
        index
        for index, (parameter_name, _) in enumerate(hierarchy.pooled_random_effects)
        if parameter_name == name
    ]
    correlation = hierarchy.correlations.build_matrix(pair_correlations)[:, indices][:, :, indices]
    return np.asarray(correlation * sd[:, None] * sd[..., None])


def _integrate_random_effects(
    hierarchy: Hierarchy,
    population_draws: xr.Dataset,
    name: str,
    rows: pd.DataFrame,
    linear: FloatArray,
) -> FloatArray:
    """Return population means by Gauss-Hermite quadrature around the link-scale means ``linear``.

    The random-effect variance depends on a cell's slopes, so each row's population is a mixture
    over the cells at its factor levels, or over all cells if none has those levels.
    """
    predictor = hierarchy.predictors[name]
    cell_slopes = np.transpose([effect.slope for effect in predictor.random_effects])
    covariance = compute_covariance(hierarchy, population_draws, name)
    factors = list(predictor.levels.columns)
    nodes, weights = hermegauss(_QUADRATURE_NODE_COUNT)
    means = np.zeros(linear.shape)
    for row_index, levels in enumerate(rows[factors].to_numpy()):
        has_levels = (hierarchy.cells[factors].to_numpy() == levels).all(1)
        row_slopes = cell_slopes[has_levels] if has_levels.any() else cell_slopes
        distinct_slopes, counts = np.unique(row_slopes, axis=0, return_counts=True)
        for slopes, proportion in zip(distinct_slopes, counts / counts.sum(), strict=True):
            sd = np.sqrt(slopes @ covariance @ slopes)
            values = predictor.parameter.from_link(linear[:, [row_index]] + sd[:, None] * nodes)
            means[:, row_index] += proportion * values @ weights / weights.sum()
    return means


def _concatenate_chains(draws: xr.DataArray) -> FloatArray:
    return np.concatenate(draws.to_numpy())

"""The sampler's output, in the model's own variables."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import xarray as xr

from hierbandit._utils.arrays import FloatArray
from hierbandit.mcmc.diagnostics import Diagnostics
from hierbandit.mcmc.reparameterization.transform import Reparameterization
from hierbandit.specification.equations import (
    compute_linear_predictors,
    constrain_values,
    iterate_quantities,
)
from hierbandit.specification.hierarchy import Hierarchy
from hierbandit.specification.population import compute_population_values

_RECORDED_PACKAGES = ("hierbandit", "pymc", "pytensor", "jax", "arviz", "numpy")
# A quantity whose draws round to 1 more often than this has no upper tail to diagnose.
_TAIL_PROBABILITY = 0.05


class PosteriorDraws(NamedTuple):
    """Draws by chain and draw, with the sampler's statistics and the convergence diagnostics.

    Attributes
    ----------
    population, cells
        The population-level quantities, and each parameter's natural value in each cell.
    unconstrained
        The model's free random variables, from which the other draws follow.
    importance_coordinates
        Coordinates in which to integrate subjects out. If None, they are estimated from the draws.
    """

    population: xr.Dataset
    cells: xr.Dataset
    stats: xr.Dataset
    diagnostics: Diagnostics
    unconstrained: Mapping[str, FloatArray]
    importance_coordinates: Reparameterization | None = None

    @classmethod
    def from_unconstrained(
        cls,
        hierarchy: Hierarchy,
        unconstrained: Mapping[str, FloatArray],
        statistics: Mapping[str, FloatArray],
    ) -> "PosteriorDraws":
        """Compute the reported quantities and their diagnostics, given NUTS's `statistics`."""
        shape = next(iter(unconstrained.values())).shape[:2]
        coords = {"chain": range(shape[0]), "draw": range(shape[1])}
        values = constrain_values(hierarchy, merge_chains(unconstrained))
        linear_predictors = compute_linear_predictors(hierarchy, values)
        quantities = xr.Dataset(coords=coords)
        with np.errstate(over="ignore"):
            for name, value, dimension in iterate_quantities(hierarchy, values, linear_predictors):
                labels = {} if dimension is None else {dimension.name: dimension.labels}
                array = value.reshape(*shape, *value.shape[1:])
                quantities[name] = xr.DataArray(array, labels, (*coords, *labels))
        cell_names = {f"{name}_cell": name for name in hierarchy.predictors}
        cells = quantities[list(cell_names)].rename(cell_names)
        population = quantities.drop_vars([*cell_names, "cell"])
        stats = xr.Dataset(
            {name: (tuple(coords), array) for name, array in statistics.items()},
            coords,
            {"inference_library": "pymc"}
            | {f"{name}_version": version(name) for name in _RECORDED_PACKAGES},
        )
        diagnosed = _select_diagnosed_quantities(hierarchy, population, cells, linear_predictors)
        diagnostics = Diagnostics.from_draws(diagnosed, stats)
        return cls(population, cells, stats, diagnostics, unconstrained)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        return self.population.sizes["chain"], self.population.sizes["draw"]

    @property
    def versions(self) -> dict[str, str]:
        """The version of each package at the time of sampling."""
        return {name: self.stats.attrs[f"{name}_version"] for name in _RECORDED_PACKAGES}


def merge_chains(draws: Mapping[str, FloatArray]) -> dict[str, FloatArray]:
    """Return `draws` with the axes chain and draw merged into one."""
    return {name: np.concatenate(array) for name, array in draws.items()}


def _select_diagnosed_quantities(
    hierarchy: Hierarchy,
    population: xr.Dataset,
    cells: xr.Dataset,
    linear_predictors: Mapping[str, FloatArray],
) -> list[tuple[str, xr.DataArray]]:
    """Return the draws to diagnose: on the link scale where the natural ones round to 1."""
    population_level = {str(name): draws for name, draws in population.items()}
    subject_level = []
    for name, predictor in hierarchy.predictors.items():
        medians = compute_population_values(
            hierarchy, population, name, predictor.levels, "typical", False
        )
        population_level[name] = _replace_rounded(population[name], medians)
        # Without random effects, the cells' values only repeat the coefficients.
        if predictor.random_effects:
            subject_level.append((name, _replace_rounded(cells[name], linear_predictors[name])))
    return [*population_level.items(), *subject_level]


def _replace_rounded(natural: xr.DataArray, link: FloatArray) -> xr.DataArray:
    is_rounded = (natural == 1).mean(("chain", "draw")) > _TAIL_PROBABILITY
    return natural.where(~is_rounded, link.reshape(natural.shape))

"""The log prior density of each posterior draw, for prior sensitivity analysis."""

import numpy as np
import xarray as xr

from hierbandit.mcmc.draws import PosteriorDraws, merge_chains
from hierbandit.specification.equations import (
    compute_linear_predictors,
    constrain_values,
    format_variable_name,
)
from hierbandit.specification.hierarchy import Hierarchy


def compute_log_prior(hierarchy: Hierarchy, draws: PosteriorDraws) -> xr.Dataset:
    """Return the log density, up to a constant, of the printed priors of each parameter."""
    values = constrain_values(hierarchy, merge_chains(draws.unconstrained))
    linear_predictors = compute_linear_predictors(hierarchy, values)
    totals = {}
    for name, predictor in hierarchy.predictors.items():
        terms = [
            common.prior.compute_log_density(values[format_variable_name(name, common)]).sum(1)
            for common in predictor.common_effects
        ]
        for effect in predictor.random_effects:
            if predictor.is_pooled:
                sd = values[format_variable_name(name, effect, "sd")]
                terms.append(effect.prior.compute_log_density(sd))
            else:
                _, first_cells = np.unique(effect.group_index, return_index=True)
                group_values = linear_predictors[name][:, first_cells]
                terms.append(effect.prior.compute_log_density(group_values).sum(1))
        totals[name] = np.sum(terms, axis=0)
    correlations = hierarchy.correlations
    if correlations.pairs:
        matrices = correlations.build_matrix(
            np.concatenate(draws.population["correlation"].to_numpy())
        )
        totals["correlation"] = (correlations.eta - 1) * np.linalg.slogdet(matrices)[1]
    dims = ("chain", "draw")
    return xr.Dataset(
        {name: (dims, total.reshape(draws.shape)) for name, total in totals.items()},
        {dim: draws.population[dim] for dim in dims},
    )

"""Summary tables of posterior draws."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray
from hierbandit.mcmc.diagnostics import format_element_names
from hierbandit.mcmc.draws import PosteriorDraws
from hierbandit.specification.hierarchy import Hierarchy
from hierbandit.specification.population import PopulationStatistic, compute_population_values


def summarize_draws(draws: FloatArray, prob: float) -> dict[str, FloatArray]:
    """Return the mean, SD and equal-tailed interval of each quantity on the last axis."""
    if not 0 < prob < 1:
        raise ValueError(f"prob must be between 0 and 1, such as 0.95, but got {prob}.")
    flat = draws.reshape(-1, draws.shape[-1])
    lower, upper = np.quantile(flat, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    return {"mean": flat.mean(0), "sd": flat.std(0, ddof=1), "lower": lower, "upper": upper}


def summarize_quantities(draws: PosteriorDraws, names: Sequence[str], prob: float) -> pd.DataFrame:
    """Return a row, with diagnostics, for each element of these population-level quantities."""
    table = pd.concat(
        pd.DataFrame(
            summarize_draws(np.atleast_3d(draws.population[name].to_numpy()), prob),
            index=format_element_names(name, draws.population[name]),
        )
        for name in names
    )
    percentiles = {"lower": f"{50 * (1 - prob):g}%", "upper": f"{50 * (1 + prob):g}%"}
    return table.rename(columns=percentiles).join(draws.diagnostics.table)


def summarize_population(
    hierarchy: Hierarchy, draws: PosteriorDraws, prob: float, statistic: PopulationStatistic
) -> pd.DataFrame:
    """Return the table of `Fit.summary`. Only the population medians have diagnostics."""
    medians = summarize_quantities(draws, list(hierarchy.predictors), prob)
    if statistic == "typical":
        return medians
    values = [
        compute_population_values(hierarchy, draws.population, name, predictor.levels, statistic)
        for name, predictor in hierarchy.predictors.items()
    ]
    table = pd.DataFrame(summarize_draws(np.hstack(values), prob), medians.index)
    return table.set_axis(medians.columns[: table.shape[1]], axis="columns")


def summarize_cells(hierarchy: Hierarchy, draws: PosteriorDraws, prob: float) -> pd.DataFrame:
    """Return the table of `Fit.subjects`."""
    cells = hierarchy.cells[hierarchy.cell_keys]
    tables = [
        cells.assign(parameter=str(name), **summarize_draws(values.to_numpy(), prob))
        for name, values in draws.cells.items()
    ]
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)

"""Prior sensitivity by power scaling, and posterior contraction."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import softmax

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.result_labels import mark_table
from hierbandit.mcmc.diagnostics import format_element_names, stack_quantities
from hierbandit.pymc_backend.model_builder import draw_quantities
from hierbandit.results.fit import Fit
from hierbandit.results.pointwise import Units

_SENSITIVITY_THRESHOLD = 0.05
_SCALING_EXPONENTS = (0.99, 1.01)
_TAIL_PROBABILITY = 0.055  # ArviZ's default, for Pareto smoothing of the weights.
_CONTRACTION_THRESHOLD = 0.5
_PRIOR_DRAW_COUNT = 2000
_ONE_SD_QUANTILES = (0.1587, 0.8413)


def prior_sensitivity(fit: Fit) -> pd.DataFrame:
    """Measure each population-level variable's sensitivity to the prior and to the likelihood.

    This is ArviZ's power scaling (Kallioinen et al., 2024). Only the priors that the model prints
    are scaled, not the distribution of the random effects.

    Returns
    -------
    DataFrame
        The sensitivity to the ``prior`` and the ``likelihood``, and a ``diagnosis`` where the first
        is 0.05 or more: "conflict" if the second is too, and otherwise "prior dominates".
    """
    fit.warn_unless_converged()
    units = Units.from_trials(fit.trials, "subject")
    log_prior = fit.log_prior.to_dataarray().sum("variable").to_numpy().ravel()
    log_likelihood = fit.pointwise.compute(units, np.arange(len(units))).sum(1)
    draws = stack_quantities(fit.population_draws.values())
    labels = [
        label
        for name, variable in fit.population_draws.items()
        for label in format_element_names(str(name), variable)
    ]
    table = pd.DataFrame(
        {
            "prior": _compute_sensitivity(draws, log_prior),
            "likelihood": _compute_sensitivity(draws, log_likelihood),
        },
        index=labels,
    )
    cause = np.where(table["likelihood"] >= _SENSITIVITY_THRESHOLD, "conflict", "prior dominates")
    table["diagnosis"] = np.where(table["prior"] >= _SENSITIVITY_THRESHOLD, cause, "")
    return mark_table(table, fit)


def contraction(fit: Fit) -> pd.DataFrame:
    """Compute the posterior contraction of coefficients and random-effect SDs, on the link scale.

    Returns
    -------
    DataFrame
        ``prior_width`` and ``posterior_width``, each half of a central 68% interval, which is the
        SD of a normal distribution; ``contraction``, 1 minus their squared ratio; and
        ``identified``, whether that is above 0.5. A row such as ``gamma[subjects]`` has the median
        widths of the subject-level values.
    """
    fit.warn_unless_converged()
    posterior = fit.population_draws
    predictors = fit.hierarchy.predictors
    population_names = [str(name) for name in posterior if name not in predictors]
    varying_names = [name for name, predictor in predictors.items() if predictor.random_effects]
    prior = draw_quantities(
        fit.hierarchy,
        [*population_names, *(f"{name}_cell_link" for name in varying_names)],
        np.random.default_rng(fit.options.seed),
        _PRIOR_DRAW_COUNT,
    )
    rows: dict[str, FloatArray] = {}
    for name in population_names:
        prior_widths = _compute_width(prior[name])
        posterior_widths = _compute_width(np.concatenate(posterior[name].to_numpy()))
        labels = format_element_names(name, posterior[name])
        rows.update(zip(labels, np.transpose([prior_widths, posterior_widths]), strict=True))
    for name in varying_names:
        prior_widths = _compute_width(prior[f"{name}_cell_link"])
        posterior_widths = _compute_width(np.concatenate(fit.on_link_scale(name)))
        rows[f"{name}[subjects]"] = np.median([prior_widths, posterior_widths], axis=1)
    table = pd.DataFrame(rows, index=["prior_width", "posterior_width"]).T
    table["contraction"] = 1 - (table["posterior_width"] / table["prior_width"]) ** 2
    table["identified"] = table["contraction"] > _CONTRACTION_THRESHOLD
    return mark_table(table, fit)


def _compute_sensitivity(draws: FloatArray, log_density: FloatArray) -> list[float]:
    """Return each variable's sensitivity to power scaling of `log_density`.

    `draws` has the axes chain, draw and variable. `log_density` is flattened over chain and draw.
    """
    centered = log_density - log_density.mean()
    weights = []
    for exponent in _SCALING_EXPONENTS:
        log_weights = array_stats.power_scale_lw(centered, exponent, prob=_TAIL_PROBABILITY)[0]
        weights.append(softmax(log_weights).reshape(draws.shape[:2]))
    return [
        float(array_stats.power_scale_sense(variable, *weights, *_SCALING_EXPONENTS))
        for variable in np.moveaxis(draws, -1, 0)
    ]


def _compute_width(draws: FloatArray) -> FloatArray:
    """Return half of the central 68% interval, which, unlike the SD, exists for every prior."""
    quantiles = np.quantile(draws, _ONE_SD_QUANTILES, axis=0, method="nearest")
    return np.asarray(np.ptp(quantiles, axis=0) / 2)

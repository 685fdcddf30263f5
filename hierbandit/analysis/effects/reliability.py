"""Model-based test-retest reliability."""

from itertools import combinations

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit._utils.result_labels import mark_table
from hierbandit.results.fit import Fit, check_fit
from hierbandit.results.summaries import summarize_draws
from hierbandit.specification.population import compute_covariance
from hierbandit.specification.predictors import Predictor

CORRELATION = "correlation"
INTRACLASS_CORRELATION = "intraclass correlation (ICC)"
_EIGENVALUE_TOLERANCE = 1e-9


class NoRetestError(ValueError):
    """No parameter of a fit has random effects that covary across sessions."""


def reliability(fit: Fit, across: str = "condition", prob: float = 0.95) -> pd.DataFrame:
    """Summarise the correlation of subjects' latent parameters between each pair of sessions.

    It is on the link scale, excludes the population-level terms, and is not attenuated by
    estimation error, as a correlation of separate estimates is. Under the default formula it is an
    intraclass correlation, which cannot be negative. Under ``correlate="conditions"`` it ranges
    from -1 to 1.

    Parameters
    ----------
    fit
        A fit in which a parameter varies by subject and session.
    across
        The column that identifies sessions.
    prob
        The probability mass of the equal-tailed intervals.

    Returns
    -------
    DataFrame
        A row for each ``parameter`` and pair of sessions, ``between``, with the ``measure``
        (a correlation or an ICC) and the posterior's ``mean``, ``sd``, ``lower`` and ``upper``.
        Only a correlation has ``p_positive``: that column is NaN for an ICC, and absent if every
        row is one.
    """
    check_fit(fit)
    cells = fit.hierarchy.cells
    rows = []
    correlation_draws = []
    for name, predictor in fit.hierarchy.predictors.items():
        has_session_term = any(
            across in str(effect.term) for effect in predictor.pooled_random_effects
        )
        if not has_session_term or across not in cells:
            continue
        effect_covariance = compute_covariance(fit.hierarchy, fit.population_draws, name)
        for label, first_cells, second_cells in _pair_sessions(cells, across):
            weights = _compute_weights(predictor, first_cells, second_cells)
            covariance = (effect_covariance * weights).sum((1, 2))
            if not covariance.any():
                continue
            first_variance, second_variance = (
                (effect_covariance * _compute_weights(predictor, indices, indices)).sum((1, 2))
                for indices in (first_cells, second_cells)
            )
            correlation_draws.append(covariance / np.sqrt(first_variance * second_variance))
            is_intraclass = _is_intraclass(effect_covariance, weights)
            rows.append([name, label, INTRACLASS_CORRELATION if is_intraclass else CORRELATION])
    if not rows:
        raise NoRetestError(
            f"No parameter has random effects that covary across {across!r} within subjects. Pass "
            "the session as condition= to read_trials(), and correlate='conditions' to the model."
        )

    draws = np.transpose(correlation_draws)
    table = pd.DataFrame(rows, columns=["parameter", "between", "measure"])
    table = table.assign(**summarize_draws(draws, prob))
    is_correlation = table["measure"] == CORRELATION
    if is_correlation.any():
        table["p_positive"] = np.where(is_correlation, (draws > 0).mean(0), np.nan)
    return mark_table(table, fit)


def _pair_sessions(cells: pd.DataFrame, across: str) -> list[tuple[str, IntArray, IntArray]]:
    """Return each pair of sessions: a label, and both cell indices of each subject in both."""
    cell_index = cells.assign(_cell=range(len(cells))).pivot_table(
        values="_cell", index="subject", columns=across, aggfunc="first", observed=True
    )
    pairs = []
    for first, second in combinations(cell_index.columns, 2):
        first_cells, second_cells = cell_index[[first, second]].dropna().to_numpy(dtype=np.int64).T
        if len(first_cells):
            pairs.append((f"{first} & {second}", first_cells, second_cells))
    return pairs


def _compute_weights(
    predictor: Predictor, first_cells: IntArray, second_cells: IntArray
) -> FloatArray:
    """Return the weight of each random-effect covariance in the covariance of two cells.

    `first_cells` and `second_cells` hold one cell index for each subject. The weights are averaged
    over subjects.
    """
    effects = predictor.random_effects
    weights = np.empty((len(effects), len(effects)))
    for row, first in enumerate(effects):
        is_same_group = first.group_index[first_cells] == first.group_index[second_cells]
        for column, second in enumerate(effects):
            slope_products = first.slope[first_cells] * second.slope[second_cells]
            weights[row, column] = np.where(is_same_group, slope_products, 0).mean()
    return weights


def _is_intraclass(effect_covariance: FloatArray, weights: FloatArray) -> bool:
    """Return whether the model constrains the sum of `effect_covariance * weights` to be >= 0.

    That holds if the weights on the covariances that it estimates are positive semidefinite.
    """
    is_estimated = effect_covariance.any(0)
    estimated_weights = np.where(is_estimated, weights, 0)
    eigenvalues = np.linalg.eigvalsh(estimated_weights + estimated_weights.T)
    return bool(eigenvalues.min() >= -_EIGENVALUE_TOLERANCE * eigenvalues.max())

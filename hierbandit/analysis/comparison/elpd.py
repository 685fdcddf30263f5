"""The expected log predictive density (ELPD) of each held-out game, trial or subject of a fit."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal, Unpack

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit._utils.progress import Progress
from hierbandit._utils.result_labels import mark_table
from hierbandit._utils.validation import check_count
from hierbandit.analysis.comparison.criteria import compute_loo, compute_waic
from hierbandit.analysis.comparison.folds import assign_folds
from hierbandit.analysis.comparison.marginalization import SubjectIntegrator, log_mean_exp
from hierbandit.analysis.comparison.refits import compute_refit_elpd
from hierbandit.analysis.jobs.replicates import ExecutionOptions
from hierbandit.data import Trials
from hierbandit.mcmc.diagnostics import stack_quantities
from hierbandit.results.fit import Fit, check_fit
from hierbandit.results.pointwise import Unit, Units

type Criterion = Literal["loo", "waic", "kfold"]

_UNITS_PER_TASK = 1000
# Above this penalty, the leave-one-out posterior can have tails that Pareto k does not detect.
_INTEGRATION_PENALTY_THRESHOLD = 0.5
# Above this penalty, it can lie outside the region that unadapted proposals cover.
_ADAPTATION_PENALTY_THRESHOLD = 2
# Above this penalty, a subject influences the population-level parameters so much that their ELPD
# tends to be overestimated, whatever Pareto k is.
_MAX_SUBJECT_PENALTY = 0.75


def elpd(
    fit: Fit,
    criterion: Criterion = "loo",
    *,
    unit: Unit | None = None,
    folds: int = 10,
    refits: int = 3,
    **execution_options: Unpack[ExecutionOptions],
) -> pd.DataFrame:
    """Estimate each unit's expected log predictive density. Arguments are as for `compare`.

    Returns
    -------
    DataFrame
        A row for each unit, with its labels and the columns ``elpd``; ``p``, the penalty;
        ``pareto_k``; ``method``, which is the criterion, ``"integrated"`` or ``"refit"``; and
        ``reliable``.
    """
    check_fit(fit)
    if criterion not in ("loo", "waic", "kfold"):
        raise ValueError(f"criterion must be 'loo', 'waic' or 'kfold', not {criterion!r}.")
    check_count("refits", refits, 0)
    units = _select_units(fit.trials, criterion, unit)
    refit_folds = _split_into_folds(units, folds) if criterion == "kfold" else []

    with Progress(str(fit.agent), shown=execution_options.get("progressbar", True)) as progress:
        progress.start_stage(f"scoring each {units.kind}")
        # K-fold needs only lppd from this table, and WAIC is the cheaper way to compute it.
        use_psis = criterion == "loo"
        if units.kind == "subject":
            table = _estimate_marginal_elpd(fit, units, use_psis)
        else:
            table = _estimate_conditional_elpd(fit, units, use_psis)
            if use_psis:
                _reestimate_by_integration(fit, units, table, progress)

    if criterion == "loo":
        # One refit can hold out a game or trial of every subject, but only one whole subject.
        group_index = (
            np.zeros_like(units.subject_index) if units.kind == "subject" else units.subject_index
        )
        refit_folds = _split_into_batches(_find_flagged_units(table), group_index)[:refits]
    if refit_folds:
        refit_elpd, is_reliable = compute_refit_elpd(fit, units, refit_folds, **execution_options)
        # K-fold has no other estimate, so it also uses the unreliable refits.
        is_replaced = np.ones_like(is_reliable) if criterion == "kfold" else is_reliable
        table.loc[is_replaced, "elpd"] = refit_elpd[is_replaced]
        table.loc[is_replaced, "reliable"] = is_reliable[is_replaced]
        table.loc[is_replaced, "pareto_k"] = np.nan
        table.loc[is_replaced, "method"] = "refit"

    table.insert(1, "p", table.pop("lppd") - table["elpd"])
    table = mark_table(pd.concat([units.table, table], axis=1), fit)
    table.attrs["unit"] = units.kind
    return table


def _select_units(trials: Trials, criterion: Criterion, unit: Unit | None) -> Units:
    units = Units.from_trials(trials, unit)
    if criterion == "kfold" and unit is None and units.kind == "trial":
        units = Units.from_trials(trials, "subject" if len(trials.subjects) > 1 else "trial")
    if len(units) < 2:
        raise ValueError(f"There is only one {units.kind} to leave out. Pass unit='trial'.")
    return units


def _estimate_marginal_elpd(fit: Fit, units: Units, use_psis: bool) -> pd.DataFrame:
    """Return PSIS-LOO or WAIC by subject, with each subject's random effects marginalized."""
    log_evidence, independent_log_evidence = SubjectIntegrator(fit).compute_subject_evidence()
    log_evidence = log_evidence[:, units.subject_index]
    table = compute_loo(log_evidence, 1) if use_psis else compute_waic(log_evidence)
    table["lppd"] = log_mean_exp(independent_log_evidence[:, units.subject_index])
    table["reliable"] &= table["lppd"] - table["elpd"] < _MAX_SUBJECT_PENALTY
    return table


def _estimate_conditional_elpd(fit: Fit, units: Units, use_psis: bool) -> pd.DataFrame:
    """Return PSIS-LOO or WAIC by game or trial, conditional on the draws of the random effects."""
    compute_criterion = (
        partial(compute_loo, relative_efficiency=_compute_relative_efficiency(fit))
        if use_psis
        else compute_waic
    )
    tables: list[pd.DataFrame] = []
    with ThreadPoolExecutor(fit.options.core_count) as executor:
        for chunk in fit.pointwise.iterate_chunks(units):
            task_count = math.ceil(chunk.shape[1] / _UNITS_PER_TASK)
            tables += executor.map(compute_criterion, np.array_split(chunk, task_count, axis=1))
    return pd.concat(tables, ignore_index=True)


def _compute_relative_efficiency(fit: Fit) -> float:
    """Return ``r_eff`` as ArviZ does: the mean ESS of the posterior's variables, per draw."""
    draws = stack_quantities(fit.population_draws.values())
    return float(array_stats.ess(draws, 0, 1, method="mean").mean() / draws[..., 0].size)


def _reestimate_by_integration(
    fit: Fit, units: Units, table: pd.DataFrame, progress: Progress
) -> None:
    """Update the flagged rows of `table` in place, by marginalizing their random effects."""
    flagged = np.sort(_find_flagged_units(table, _INTEGRATION_PENALTY_THRESHOLD))
    if not len(flagged):
        return
    integrator = SubjectIntegrator(fit)
    if not integrator.has_random_effects:
        return

    progress.start_stage(f"re-estimating {len(flagged)} terms")
    _update_estimates(table, flagged, integrator.compute_unit_terms(units, flagged, adapt=False))

    still_flagged = _find_flagged_units(table, _ADAPTATION_PENALTY_THRESHOLD)
    batches = _split_into_batches(still_flagged, units.subject_index)
    progress.start_stage("re-estimating with adapted proposals", len(batches))
    for batch in batches:
        _update_estimates(table, batch, integrator.compute_unit_terms(units, batch, adapt=True))
        progress.advance(1)


def _update_estimates(
    table: pd.DataFrame, unit_indices: IntArray, marginal_log_likelihood: FloatArray
) -> None:
    """Write integrated LOO into the rows `unit_indices`, except over a better integration."""
    estimates = (
        compute_loo(marginal_log_likelihood, 1, is_integrated=True)
        .assign(method="integrated")
        .drop(columns="lppd")
        .set_axis(unit_indices)
    )
    # Plain PSIS is replaced even by a higher k, since integration samples more of the tails.
    is_plain_psis = table["method"][unit_indices] == "loo"
    has_lower_k = estimates["pareto_k"] < table["pareto_k"][unit_indices]
    accepted = estimates[is_plain_psis | estimates["reliable"] | has_lower_k]
    table.loc[accepted.index, accepted.columns] = accepted


def _find_flagged_units(table: pd.DataFrame, max_penalty: float = np.inf) -> IntArray:
    """Return the units that are unreliable or exceed `max_penalty`, by descending Pareto k."""
    flagged = table[~table["reliable"] | (table["lppd"] - table["elpd"] > max_penalty)]
    return flagged.sort_values("pareto_k", ascending=False).index.to_numpy()


def _split_into_batches(unit_indices: IntArray, group_index: IntArray) -> list[IntArray]:
    """Return sorted batches, of which the n-th has the n-th of `unit_indices` in each group.

    `group_index` has an entry for every unit of the fit.
    """
    batch_index = pd.Series(unit_indices).groupby(group_index[unit_indices]).cumcount().to_numpy()
    return [np.sort(unit_indices[batch_index == index]) for index in np.unique(batch_index)]


def _split_into_folds(units: Units, fold_count: int) -> list[IntArray]:
    fold_index = assign_folds(units.table, fold_count, seed=0)
    return [np.flatnonzero(fold_index == index) for index in np.unique(fold_index)]

"""Exact cross-validation: refit the model without each fold, and predict its units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
from scipy.special import softmax

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit._utils.progress import Progress
from hierbandit.analysis.comparison.marginalization import (
    SubjectIntegrator,
    extract_hyperparameters,
    log_mean_exp,
)
from hierbandit.analysis.jobs import replicates
from hierbandit.data import Trials
from hierbandit.mcmc.config import SamplerOptions
from hierbandit.results.fit import Fit
from hierbandit.results.pointwise import Unit, Units
from hierbandit.results.sampling import sample_fit
from hierbandit.specification.hierarchy import Hierarchy
from hierbandit.specification.model_specification import ModelSpecification

# The importance-sampling ESS below which a unit's predictive density is unreliable.
_MIN_EFFECTIVE_DRAWS = 20


@dataclass(frozen=True, eq=False)
class _RefitJob:
    """A fit without the units at `held_out_indices`."""

    model: ModelSpecification
    hierarchy: Hierarchy
    trials: Trials
    options: SamplerOptions
    unit: Unit
    held_out_indices: IntArray

    def __call__(self) -> replicates.JobResult:
        units = Units.from_trials(self.trials, self.unit)
        scored_rows = ~units.get_row_mask(self.held_out_indices)
        progress = Progress("", shown=False)
        fit = sample_fit(
            self.model, self.hierarchy, self.trials, self.options, progress, scored_rows
        )
        if self.unit == "subject":
            # Only the full fit has draws from which to build a held-out subject's proposal.
            result = {"hyperparameters": [draws.tolist() for draws in extract_hyperparameters(fit)]}
        else:
            result = _predict_units(fit, units, self.held_out_indices)
        return {**result, "converged": fit.converged}


def compute_refit_elpd(
    fit: Fit,
    units: Units,
    folds: Sequence[IntArray],
    **execution_options: Unpack[replicates.ExecutionOptions],
) -> tuple[FloatArray, BoolArray]:
    """Refit without each of `folds`, which hold indices of `units` in ascending order.

    Returns
    -------
    elpd
        Each unit's log predictive density, or NaN if it is in no fold.
    is_reliable
        Whether the unit's refit converged, and its density has enough effective draws.
    """
    options = replace(fit.options, cores=1)
    jobs = [
        _RefitJob(fit.model, fit.hierarchy, fit.trials, options, units.kind, fold) for fold in folds
    ]
    results = replicates.run_jobs(
        str(fit.agent), jobs, max_workers=fit.options.cores, **execution_options
    )
    if errors := [result["error"] for result in results if "error" in result]:
        raise ValueError(f"{len(errors)} of {len(jobs)} refits of {fit.agent} failed: {errors[0]}")

    elpd = np.full(len(units), np.nan)
    is_reliable = np.zeros(len(units), dtype=bool)
    integrator = SubjectIntegrator(fit) if units.kind == "subject" else None
    for fold, result in zip(folds, results, strict=True):
        if integrator is not None:
            scales, common = map(np.array, result["hyperparameters"])
            log_evidence = integrator.compute_subject_evidence_given(scales, common)
            result |= _average_densities(log_evidence[:, units.subject_index[fold]])
        elpd[fold] = result["elpd"]
        is_reliable[fold] = result["converged"] & (np.array(result["ess"]) >= _MIN_EFFECTIVE_DRAWS)
    return elpd, is_reliable


def _predict_units(fit: Fit, units: Units, held_out_indices: IntArray) -> replicates.JobResult:
    """Average the units' likelihood over draws; at a low ESS, marginalize random effects first."""
    result = _average_densities(fit.pointwise.compute(units, held_out_indices))
    subject_indices = units.subject_index[held_out_indices]
    has_distinct_subjects = len(set(subject_indices)) == len(subject_indices)
    if min(result["ess"]) < _MIN_EFFECTIVE_DRAWS and has_distinct_subjects:
        integrator = SubjectIntegrator(fit)
        if integrator.has_random_effects:
            return _average_densities(
                integrator.compute_unit_terms(units, held_out_indices, adapt=True, is_held_out=True)
            )
    return result


def _average_densities(log_densities: FloatArray) -> replicates.JobResult:
    """Return the log of each unit's mean density over draws, and the ESS of that mean."""
    ess = 1 / (softmax(log_densities, axis=0) ** 2).sum(0)
    return {"elpd": log_mean_exp(log_densities).tolist(), "ess": ess.tolist()}

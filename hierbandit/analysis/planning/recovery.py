"""Parameter recovery and model recovery on simulated studies."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, Unpack

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.result_labels import SIMULATED, mark_table
from hierbandit._utils.validation import check_count
from hierbandit.analysis.comparison.elpd import elpd
from hierbandit.analysis.jobs.cache import JobResult
from hierbandit.analysis.jobs.replicates import (
    ExecutionOptions,
    build_status_table,
    format_status_counts,
    run_jobs,
)
from hierbandit.analysis.planning.studies import Study, TrueValues, prepare_design
from hierbandit.data import Trials
from hierbandit.model import Model
from hierbandit.results.summaries import summarize_draws
from hierbandit.tasks.schedules import ScheduleArgument
from hierbandit.tasks.task import Task


@dataclass(frozen=True, eq=False, repr=False)
class ParameterRecovery:
    """The result of `recover_parameters`.

    Attributes
    ----------
    estimates
        For each replicate, cell and parameter: the ``truth``, the posterior ``median`` and the
        interval ``lower`` to ``upper``; and ``link_truth`` and ``link_median`` on the link scale.
        A cell is a subject in a condition.
    replicates
        The ``status`` of each replicate, and its ``error`` if it failed.
    """

    estimates: pd.DataFrame
    replicates: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """Return the accuracy of each parameter's estimates.

        ``correlation`` is between estimates and true values across a study's cells, on the link
        scale, averaged over replicates. ``bias`` and ``rmse`` are on the natural scale.
        ``coverage`` is that of the 95% intervals.
        """
        estimates = self.estimates
        errors = estimates["median"] - estimates["truth"]
        by_parameter = estimates.assign(
            error=errors,
            squared_error=errors**2,
            is_covered=estimates["truth"].between(estimates["lower"], estimates["upper"]),
        ).groupby("parameter", sort=False)
        table = by_parameter.agg(
            bias=("error", "mean"), rmse=("squared_error", "mean"), coverage=("is_covered", "mean")
        )
        table["rmse"] = np.sqrt(table["rmse"])

        by_replicate = estimates.groupby(["parameter", "replicate"])
        matrices = by_replicate[["link_truth", "link_median"]].corr()
        correlations = matrices["link_median"].xs("link_truth", level=2)
        table.insert(0, "correlation", correlations.groupby("parameter").mean())
        return _mark_with_status(table, self.replicates)

    def trade_offs(self) -> pd.DataFrame:
        """Return the correlation matrix of the parameters' estimation errors on the link scale."""
        estimates = self.estimates
        table = estimates.assign(error=estimates["link_median"] - estimates["link_truth"])
        errors = table.pivot_table("error", ["replicate", "cell"], "parameter", sort=False)
        return _mark_with_status(errors.corr(), self.replicates)

    def __repr__(self) -> str:
        return self.summary().round(3).to_string()


@dataclass(frozen=True, eq=False)
class _ParameterRecoveryJob:
    """Fits the generating model to `study`, and returns true and estimated values by cell."""

    study: Study

    def __call__(self) -> JobResult:
        trials = self.study.simulate_trials()
        fit = self.study.fit_model(self.study.model, trials)
        _, first_game_of_cell = np.unique(fit.hierarchy.game_cell, return_index=True)
        tables = []
        for name, predictor in fit.hierarchy.predictors.items():
            truth: FloatArray = trials.by_game([f"true_{name}"]).to_numpy()[first_game_of_cell, 0]
            draws = fit.cell_draws[name].to_numpy()
            summary = summarize_draws(draws, 0.95)
            columns = {
                "cell": fit.hierarchy.cell_labels,
                "parameter": name,
                "truth": truth,
                "median": np.median(draws, axis=(0, 1)),
                "lower": summary["lower"],
                "upper": summary["upper"],
                "link_truth": predictor.parameter.to_link(truth),
                "link_median": np.median(fit.on_link_scale(name), axis=(0, 1)),
            }
            tables.append(pd.DataFrame(columns))
        return {"estimates": pd.concat(tables).to_dict("list"), "converged": fit.converged}


def recover_parameters(
    model: Model,
    task: Task | Trials,
    n_subjects: int | None = None,
    *,
    schedule: Task | ScheduleArgument | None = None,
    loss_schedule: ScheduleArgument | None = None,
    keep_columns: str | Iterable[str] = (),
    truth: TrueValues | None = None,
    replicates: int = 20,
    seed: int = 0,
    sampler: Mapping[str, float | None] | None = None,
    **execution_options: Unpack[ExecutionOptions],
) -> ParameterRecovery:
    """Simulate studies from `model`, fit it to each, and compare estimates with true values.

    Parameters
    ----------
    model
        The model to simulate and fit.
    task, n_subjects, schedule, loss_schedule, keep_columns
        The design of each study, as for `Model.simulate`: a `Task` and a sample size, or the
        `Trials` of a recorded or planned study.
    truth
        For any parameter, a `Population`, or values as `Model.simulate` takes them. The other
        parameters are drawn from the model's prior, independently for each replicate.
    replicates, seed
        More `replicates` with the same `seed` extend an earlier run.
    sampler
        Any of ``chains``, ``draws``, ``tune`` and ``target_accept``, for `Model.fit`.
    **execution_options
        ``executor``: a `concurrent.futures` executor or a Dask client; by default, a process on
        each core. ``folder``: the directory of finished replicates, from which the same call
        resumes after an interruption; by default, in the user's cache. ``progressbar``.
    """
    check_count("replicates", replicates, 1)
    design, subject_count = prepare_design(
        [model], task, n_subjects, schedule, loss_schedule, keep_columns
    )
    studies = [
        Study(model, design, subject_count, truth or {}, sampler or {}, (seed, replicate))
        for replicate in range(replicates)
    ]
    jobs = [_ParameterRecoveryJob(study) for study in studies]
    results = run_jobs("Parameter recovery", jobs, **execution_options)
    settings = [{"replicate": replicate} for replicate in range(replicates)]
    status_table = build_status_table(results, settings)
    tables = {
        replicate: pd.DataFrame(result["estimates"])
        for replicate, result in enumerate(results)
        if "estimates" in result
    }
    estimates = pd.concat(tables, names=["replicate"]).reset_index(0).reset_index(drop=True)
    return ParameterRecovery(mark_table(estimates, SIMULATED), status_table)


@dataclass(frozen=True, eq=False, repr=False)
class ModelRecovery:
    """The result of `recover_models`.

    Attributes
    ----------
    models
        The names of the models.
    replicates
        For each simulated study: the ``true`` model, the ``best``, and each one's ``elpd_<name>``;
        its ``status``, which is converged only if every fit converged; and any ``error``.
    """

    models: tuple[str, ...]
    replicates: pd.DataFrame

    def confusion(self) -> pd.DataFrame:
        """Return the probability of selecting each model (columns), given the true one (rows)."""
        return _mark_with_status(self._compute_selection_rates(), self.replicates)

    def inversion(self) -> pd.DataFrame:
        """Return the probability that each model (columns) is true, given the selected one (rows).

        The prior over models is uniform.
        """
        rates = self._compute_selection_rates()
        return _mark_with_status((rates / rates.sum()).T, self.replicates)

    def _compute_selection_rates(self) -> pd.DataFrame:
        counts = pd.crosstab(self.replicates["true"], self.replicates["best"])
        counts = counts.reindex(index=self.models, columns=self.models, fill_value=0)
        return counts.div(counts.sum(axis=1), axis=0)

    def __repr__(self) -> str:
        return self.confusion().round(3).to_string()


@dataclass(frozen=True, eq=False)
class _ModelRecoveryJob:
    """Fits each of `models` to `study`, and returns their total ELPDs."""

    study: Study
    models: Mapping[str, Model]
    criterion: Literal["loo", "waic"]

    def __call__(self) -> JobResult:
        trials = self.study.simulate_trials()
        totals = []
        all_converged = True
        for model in self.models.values():
            fit = self.study.fit_model(model, trials)
            pointwise = elpd(fit, self.criterion, refits=0, progressbar=False)
            totals.append(float(pointwise["elpd"].sum()))
            all_converged &= fit.converged
        return {"elpd": totals, "converged": all_converged}


def recover_models(
    models: Mapping[str, Model],
    task: Task | Trials,
    n_subjects: int | None = None,
    *,
    schedule: Task | ScheduleArgument | None = None,
    loss_schedule: ScheduleArgument | None = None,
    keep_columns: str | Iterable[str] = (),
    truth: Mapping[str, TrueValues] | None = None,
    criterion: Literal["loo", "waic"] = "loo",
    replicates: int = 20,
    seed: int = 0,
    sampler: Mapping[str, float | None] | None = None,
    **execution_options: Unpack[ExecutionOptions],
) -> ModelRecovery:
    """Simulate studies from each model, fit all models to each, and select one by `criterion`.

    `truth` has an entry for any of `models`, by name. `replicates` is per model. Other arguments
    are as for `recover_parameters`.
    """
    check_count("replicates", replicates, 1)
    truth = truth or {}
    if not isinstance(models, Mapping) or len(models) < 2:
        raise ValueError("models must be a dict of at least two models, by name.")
    names = list(models)
    if not set(truth) <= set(names):
        raise ValueError(f"The keys of truth must be among {names}, but got {list(truth)}.")
    if criterion not in ("loo", "waic"):
        raise ValueError(f"criterion must be 'loo' or 'waic', not {criterion!r}.")

    design, subject_count = prepare_design(
        models.values(), task, n_subjects, schedule, loss_schedule, keep_columns
    )
    jobs = []
    settings = []
    for replicate in range(replicates):
        for model_index, (name, model) in enumerate(models.items()):
            study_seed = (seed, replicate, model_index)
            study = Study(
                model, design, subject_count, truth.get(name, {}), sampler or {}, study_seed
            )
            jobs.append(_ModelRecoveryJob(study, dict(models), criterion))
            settings.append({"replicate": replicate, "true": name})
    results = run_jobs("Model recovery", jobs, **execution_options)

    table = build_status_table(results, settings)
    best_names = [
        names[np.argmax(result["elpd"])] if "elpd" in result else None for result in results
    ]
    table.insert(2, "best", best_names)
    missing_elpd = [np.nan] * len(names)
    elpd_columns = [f"elpd_{name}" for name in names]
    table[elpd_columns] = [result.get("elpd", missing_elpd) for result in results]
    return ModelRecovery(tuple(names), mark_table(table, SIMULATED))


def _mark_with_status(table: pd.DataFrame, status_table: pd.DataFrame) -> pd.DataFrame:
    return mark_table(table, SIMULATED, format_status_counts(status_table))

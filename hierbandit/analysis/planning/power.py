"""Simulation-based power analysis for a difference between two groups or conditions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, Unpack

import numpy as np
import pandas as pd
from scipy import stats

from hierbandit._utils.arrays import IntArray
from hierbandit._utils.result_labels import SIMULATED, mark_table
from hierbandit._utils.validation import check_count
from hierbandit.analysis.jobs.cache import JobResult
from hierbandit.analysis.jobs.replicates import ExecutionOptions, build_status_table, run_jobs
from hierbandit.analysis.planning.studies import (
    CONDITION_SD_HINT,
    Population,
    Study,
    TrueValues,
    prepare_design,
)
from hierbandit.data import Trials
from hierbandit.model import Model
from hierbandit.simulation.resampling import count_games_by_cell
from hierbandit.simulation.simulator import check_task
from hierbandit.simulation.study_design import StudyDesign
from hierbandit.specification.formulas import AUTO, resolve_formula
from hierbandit.specification.population import compute_population_values
from hierbandit.tasks.schedules import ScheduleArgument
from hierbandit.tasks.task import Task

_SIZE_COLUMNS = ["n_subjects", "n_games"]


@dataclass(frozen=True, eq=False)
class _PowerJob:
    """Computes the posterior probability that `parameter` is higher at `factor`'s second level."""

    study: Study
    parameter: str
    factor: Literal["group", "condition"]

    def __call__(self) -> JobResult:
        study = self.study
        trials = study.simulate_trials()
        if isinstance(study.task, Task):
            trials = _add_group_column(trials, _assign_groups(study.subject_count, 1))
        formula = resolve_formula(AUTO, trials.games)
        if self.factor == "group":
            formula = f"group + {formula.removeprefix('1 + ')}"
        fit = study.fit_model(study.model.with_formula(self.parameter, formula), trials)

        levels = fit.hierarchy.predictors[self.parameter].levels
        link_draws = compute_population_values(
            fit.hierarchy, fit.population_draws, self.parameter, levels, "typical", False
        )
        second_level = "second" if self.factor == "group" else study.task.conditions[1]
        is_second = (levels[self.factor] == second_level).to_numpy()
        difference = link_draws[:, is_second].mean(1) - link_draws[:, ~is_second].mean(1)
        return {"p_above": float((difference > 0).mean()), "converged": fit.converged}


def power(
    model: Model,
    task: Task | Trials,
    parameter: str,
    values: tuple[float, float],
    *,
    sd: float,
    n_subjects: int | Iterable[int],
    n_games: int | Iterable[int] | None = None,
    between: Literal["group", "condition"] = "group",
    condition_sd: float | None = None,
    schedule: Task | ScheduleArgument | None = None,
    loss_schedule: ScheduleArgument | None = None,
    keep_columns: str | Iterable[str] = (),
    truth: TrueValues | None = None,
    prob: float = 0.95,
    replicates: int = 100,
    seed: int = 0,
    sampler: Mapping[str, float | None] | None = None,
    **execution_options: Unpack[ExecutionOptions],
) -> pd.DataFrame:
    """Estimate the probability that a study's credible interval for a difference excludes zero.

    Parameters
    ----------
    model, task
        The model to simulate and fit, and a `Task` or the `Trials` of a recorded or planned study.
        `parameter` gets the default formula, plus ``group`` if ``between="group"``.
    parameter, values
        The effect: the population median of `parameter` in the first and the second group or
        condition.
    sd, condition_sd
        The random-effect SDs of `parameter`, as in `Population`. ``between="condition"`` requires
        `condition_sd`, since power then depends mainly on the variance of subjects' effects.
    n_subjects, n_games
        The sample sizes, of which every combination is evaluated. `n_subjects` is the total of
        both groups. `n_games` is per condition; by default, that of `task`. With trials, both
        take the first of the study's, or cycle through them.
    between
        ``"group"`` for two equal groups of subjects, in a new column ``group``; or ``"condition"``
        for the two conditions of `task`.
    schedule, loss_schedule, keep_columns
        For trials, as for `Model.simulate`.
    prob
        The probability mass of the equal-tailed interval.
    truth, replicates, seed, sampler, **execution_options
        As for `recover_parameters`; `truth` applies to the other parameters.

    Returns
    -------
    DataFrame
        For each sample size: ``power``, with its 95% interval ``lower`` to ``upper``; the
        proportions of studies whose interval for the second value minus the first is ``above`` and
        ``below`` zero; and the number of ``replicates``, of which some may be ``unconverged`` or
        ``failed``. Power counts only the true direction. With equal `values` it counts both, and
        is the false-positive rate.
    """
    check_count("replicates", replicates, 1)
    medians = model.agent.get_parameter(parameter).check_values(values)
    if medians.shape != (2,):
        raise ValueError(f"values must be two values of {parameter}, but got {values!r}.")
    truth = truth or {}
    if parameter in truth:
        raise ValueError(f"truth must not contain {parameter}, which values and sd determine.")
    if not 0 < prob < 1:
        raise ValueError(f"prob must be between 0 and 1, such as 0.95, but got {prob}.")
    if not isinstance(task, Trials):
        check_task(task)
    if between != "group" and (between != "condition" or len(task.conditions) != 2):
        raise ValueError(
            "between must be 'group' or, for a task with two conditions, 'condition', but got "
            f"{between!r} for a task with {len(task.conditions)} conditions."
        )
    if between == "condition" and condition_sd is None:
        raise ValueError(f"between='condition' needs {CONDITION_SD_HINT}")

    subject_counts = _to_sorted_list(n_subjects)
    game_counts = [None] if n_games is None else _to_sorted_list(n_games)
    kept_columns = [keep_columns] if isinstance(keep_columns, str) else list(keep_columns)
    jobs = []
    settings = []
    for subject_count, requested_game_count in product(subject_counts, game_counts):
        check_count("n_subjects", subject_count, 4 if between == "group" else 2)
        design, _ = prepare_design(
            [model],
            task,
            subject_count,
            schedule,
            loss_schedule,
            kept_columns,
            requested_game_count,
        )
        game_count = _count_games(design)
        if between == "group":
            design_count = len(task.subjects) if isinstance(task, Trials) else 1
            group_index = _assign_groups(subject_count, design_count)
            if isinstance(design, StudyDesign):
                design = replace(design, trials=_add_group_column(design.trials, group_index))
            population = Population(medians[group_index], sd, condition_sd)
        elif design.conditions != task.conditions:
            raise ValueError(
                f"With n_subjects={subject_count}, every subject has the condition "
                f"{design.conditions[0]!r}, since the trials' subjects are taken in order. Raise "
                "n_subjects, or pass trials whose subjects alternate between the conditions."
            )
        else:
            by_condition = dict(zip(task.conditions, values, strict=True))
            population = Population(by_condition, sd, condition_sd)
        for replicate in range(replicates):
            study = Study(
                model,
                design,
                subject_count,
                truth={**truth, parameter: population},
                sampler=sampler or {},
                seed=(seed, replicate, subject_count, game_count),
            )
            jobs.append(_PowerJob(study, parameter, between))
            settings.append({"n_subjects": subject_count, "n_games": game_count})

    results = run_jobs("Power", jobs, **execution_options)
    table = build_status_table(results, settings)
    table["p_above"] = [result.get("p_above", np.nan) for result in results]
    true_sign = np.sign(medians[1] - medians[0])
    rows = {
        size: _summarize_replicates(size_table, true_sign, prob)
        for size, size_table in table.groupby(_SIZE_COLUMNS)
    }
    summary = pd.DataFrame.from_dict(rows, orient="index").rename_axis(index=_SIZE_COLUMNS)
    return mark_table(summary, SIMULATED)


def _assign_groups(subject_count: int, design_count: int) -> IntArray:
    """Return each subject's group, 0 or 1, if subjects cycle through `design_count` designs.

    Groups alternate between subjects and between a design's repetitions, so that they are not
    confounded with a counterbalanced design.
    """
    repetition, design_index = np.divmod(np.arange(subject_count), design_count)
    return np.asarray((repetition + design_index) % 2)


def _add_group_column(trials: Trials, group_index: IntArray) -> Trials:
    subject_index = pd.factorize(trials.games["subject"])[0][trials.codes.game]
    group = np.where(group_index[subject_index], "second", "first")
    return replace(trials, frame=trials.frame.assign(group=group))


def _count_games(design: Task | StudyDesign) -> int:
    """Return the largest number of games of a subject in a condition."""
    if isinstance(design, Task):
        return design.n_games
    return int(count_games_by_cell(design.trials).max())


def _to_sorted_list(counts: int | Iterable[int]) -> list[int]:
    return sorted(set(counts)) if isinstance(counts, Iterable) else [counts]


def _summarize_replicates(table: pd.DataFrame, true_sign: float, prob: float) -> dict[str, float]:
    """Return the row of `power` for the replicates of one sample size."""
    p_above = table["p_above"].dropna()
    is_above = p_above > (1 + prob) / 2
    is_below = p_above < (1 - prob) / 2
    is_detected = (is_above & (true_sign >= 0)) | (is_below & (true_sign <= 0))
    lower = upper = np.nan
    if len(p_above):
        lower, upper = stats.binomtest(is_detected.sum(), len(p_above)).proportion_ci()
    return {
        "power": is_detected.mean(),
        "lower": lower,
        "upper": upper,
        "above": is_above.mean(),
        "below": is_below.mean(),
        "replicates": len(table),
        "unconverged": (table["status"] == "unconverged").sum(),
        "failed": (table["status"] == "failed").sum(),
    }

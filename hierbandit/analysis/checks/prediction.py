"""Posterior and prior predictive checks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hierbandit import behaviour
from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.result_labels import mark_table
from hierbandit._utils.validation import check_count
from hierbandit.agents.agent import Agent
from hierbandit.data import Trials
from hierbandit.data.columns import find_column
from hierbandit.data.trials import check_trials
from hierbandit.model import Model
from hierbandit.pymc_backend.model_builder import draw_prior
from hierbandit.results.fit import Fit
from hierbandit.results.pointwise import thin_draws
from hierbandit.results.summaries import summarize_draws
from hierbandit.simulation.baselines.heuristics import RandomAgent
from hierbandit.simulation.design_simulator import DesignSimulator
from hierbandit.simulation.study_design import StudyDesign, plan_design
from hierbandit.specification.hierarchy import Hierarchy
from hierbandit.tasks.schedules import ScheduleArgument, read_schedule
from hierbandit.tasks.task import Task

type StatisticFunction = Callable[[Trials], Any]
"""Returns a DataFrame, or anything that `pd.Series` converts to floats."""
type Statistic = str | StatisticFunction

_BUILT_IN_STATISTICS = ("earned", "learning_curve", "shift_after_wins", "stay_rates", "accuracy")


def predictive_check(
    fit: Fit,
    statistic: Statistic = "stay_rates",
    *,
    schedule: Task | ScheduleArgument | None = None,
    loss_schedule: ScheduleArgument | None = None,
    keep_columns: str | Iterable[str] = (),
    draws: int = 200,
    prob: float = 0.95,
    seed: int = 0,
) -> pd.DataFrame:
    """Compare an observed statistic with its posterior predictive distribution.

    Each replication simulates the whole study, so agents learn from their simulated choices.

    Parameters
    ----------
    fit
        Each replication uses every subject's parameters from one posterior draw of `fit`.
    statistic
        The name of a function in `hierbandit.behaviour`, or any function of `Trials` that returns a
        number, a Series or a table. A table with a column ``subject`` is averaged over subjects.
    schedule, loss_schedule
        The payoffs of all offered arms: a `Task`, `ArmRates`, `ArmMeans`, or each arm's number or
        column, in a dict by label or by ``(context, label)``, or in a list by position. Those are
        rates if the outcomes are 0 or 1, and otherwise outcomes. Simulated trials, and trials with
        ``payoffs=`` or full feedback, need none. Within `statistic`, the schedule's means are the
        default of `hierbandit.behaviour.accuracy`.
    keep_columns
        Further columns that `statistic` reads, and that depend neither on the choices nor on a
        schedule that `schedule` replaces. Replications keep offers, covariates and design columns,
        and drop any other column, such as reaction times.
    draws, prob, seed
        The number of replications, the probability mass of their equal-tailed interval, and the
        random seed.

    Returns
    -------
    DataFrame
        For each element of the statistic: the ``observed`` value; the replications' ``mean``,
        ``sd``, ``lower`` and ``upper``; whether the observed value lies ``outside`` that interval;
        the two-sided tail probability ``p``; and ``n``, the number of replications in which the
        element was defined.
    """
    check_count("draws", draws, 2)
    fit.warn_unless_converged()
    check = _PredictiveCheck(
        fit.agent, fit.trials, fit.hierarchy, schedule, loss_schedule, keep_columns
    )
    parameter_draws = thin_draws(np.concatenate(fit.pointwise.parameters), draws)
    table = check.compare_statistic(statistic, parameter_draws, prob, seed)
    return mark_table(table, fit)


def prior_predictive_check(
    model: Model,
    trials: Trials,
    statistic: Statistic = "stay_rates",
    *,
    schedule: Task | ScheduleArgument | None = None,
    loss_schedule: ScheduleArgument | None = None,
    keep_columns: str | Iterable[str] = (),
    draws: int = 200,
    prob: float = 0.95,
    seed: int = 0,
) -> pd.DataFrame:
    """Run `predictive_check` with parameters drawn from the prior of `model`.

    If all outcomes of `trials` are equal, they are the placeholders of a planned study. Default
    priors then follow the outcomes of `schedule`, and ``observed`` and ``p`` are NaN.
    """
    check_count("draws", draws, 2)
    check_trials(trials)
    is_planned = len(np.unique(trials.codes.seen.outcome, axis=0)) == 1
    if is_planned:
        formula_columns = model.list_formula_columns()
        design = plan_design(trials, schedule, loss_schedule, keep_columns, formula_columns)
        trials = RandomAgent().simulate_design(design, seed, {})
    hierarchy = model.hierarchy(trials)
    check = _PredictiveCheck(model.agent, trials, hierarchy, schedule, loss_schedule, keep_columns)
    prior_draws = draw_prior(hierarchy, np.random.default_rng([seed, 1]), draws)
    parameter_draws = np.stack([prior_draws[name] for name in model.agent.parameters], axis=1)
    table = check.compare_statistic(statistic, parameter_draws, prob, seed)
    if is_planned:
        table = table.assign(observed=np.nan, outside=False, p=np.nan)
    return mark_table(table, trials)


class _PredictiveCheck:
    """Replicates `trials`, and evaluates a statistic in the same way on those and on the study."""

    def __init__(
        self,
        agent: Agent,
        trials: Trials,
        hierarchy: Hierarchy,
        schedule: Task | ScheduleArgument | None,
        loss_schedule: ScheduleArgument | None,
        keep_columns: str | Iterable[str],
    ) -> None:
        columns = list(trials.frame.columns)
        covariates = [find_column(name, columns) or name for name in hierarchy.cells.columns]
        design = StudyDesign.from_trials(
            trials, read_schedule(trials, schedule, loss_schedule), covariates, keep_columns
        )
        # Raises if the schedule has outcomes that the rules cannot process.
        design.bind_agent(agent)
        self._agent = agent.bind_to_trials(trials)
        self._game_cell = hierarchy.game_cell
        self._accuracy = partial(behaviour.accuracy, schedule=schedule, loss_schedule=loss_schedule)
        self._simulator = DesignSimulator(self._agent, design, records_probability=False)
        replicated_columns = {
            *design.trials.frame.columns,
            *self._simulator.list_label_columns(),
            *(f"true_{name}" for name in self._agent.parameters),
        }
        self._dropped_columns = [name for name in columns if name not in replicated_columns]
        # The best arm must have one definition: the study and its replications both have the
        # schedule's means, or neither has.
        means = design.schedule.fixed_means
        self._has_means = means is not None or trials.simulated
        self._trials = trials if means is None else _set_expected_outcomes(trials, means)

    def compare_statistic(
        self, statistic: Statistic, parameter_draws: FloatArray, prob: float, seed: int
    ) -> pd.DataFrame:
        """Return the table of `predictive_check`, without warning labels.

        The axes of `parameter_draws` are draw, parameter and cell.
        """
        function = self._resolve_statistic(statistic)
        observed = _evaluate_statistic(function, self._trials).dropna()
        if observed.empty:
            raise ValueError(
                "The statistic is not defined for these trials: its result is empty or all NaN."
            )
        if callable(statistic) and self._dropped_columns:
            _check_dropped_columns(statistic, self._trials, self._dropped_columns)
        replicated = np.array(
            [
                _evaluate_statistic(function, study).reindex(observed.index)
                for study in self._simulate_replications(parameter_draws, seed)
            ]
        )
        rows = [
            _summarize_element(value, draws[~np.isnan(draws)], prob)
            for value, draws in zip(observed, replicated.T, strict=True)
        ]
        return pd.DataFrame(rows, index=observed.index)

    def _resolve_statistic(self, statistic: Statistic) -> StatisticFunction:
        if callable(statistic):
            return statistic
        if statistic not in _BUILT_IN_STATISTICS:
            raise ValueError(
                "statistic must be a function of trials, or one of "
                f"{', '.join(_BUILT_IN_STATISTICS)}, not {statistic!r}."
            )
        return self._accuracy if statistic == "accuracy" else getattr(behaviour, statistic)

    def _simulate_replications(self, parameter_draws: FloatArray, seed: int) -> Iterator[Trials]:
        rng = np.random.default_rng(seed)
        for cell_values in parameter_draws:
            inputs = self._agent.label_inputs(cell_values[:, self._game_cell])
            study = self._simulator.simulate_trials(inputs, self._agent.parameters, rng)
            yield study if self._has_means else _set_expected_outcomes(study, study.codes.payoffs)


def _set_expected_outcomes(trials: Trials, means: FloatArray | None) -> Trials:
    return replace(trials, codes=replace(trials.codes, expected_outcomes=means))


def _summarize_element(observed: float, draws: FloatArray, prob: float) -> dict[str, float]:
    """Return the row for one element of a statistic. An interval needs at least two `draws`."""
    row = {"observed": observed}
    is_outside = False
    if len(draws) > 1:
        row |= {name: values[0] for name, values in summarize_draws(draws[:, None], prob).items()}
        is_outside = not row["lower"] <= observed <= row["upper"]
    tail_count = min((draws <= observed).sum(), (draws >= observed).sum())
    tail_probability = (tail_count + 1) / (len(draws) + 1)
    return row | {"outside": is_outside, "p": min(2 * tail_probability, 1), "n": len(draws)}


def _check_dropped_columns(
    statistic: StatisticFunction, trials: Trials, dropped_columns: list[str]
) -> None:
    """Raise a ValueError if `statistic` fails or changes without `dropped_columns`."""
    expected = _evaluate_statistic(statistic, trials)
    is_deterministic = expected.equals(_evaluate_statistic(statistic, trials))

    def needs_columns(columns: list[str]) -> bool:
        try:
            reduced_trials = replace(trials, frame=trials.frame.drop(columns=columns))
            actual = _evaluate_statistic(statistic, reduced_trials)
        except Exception:  # The exception type depends on how the missing column is accessed.
            return True
        return is_deterministic and not actual.equals(expected)

    if needs_columns(dropped_columns):
        names = [name for name in dropped_columns if needs_columns([name])] or dropped_columns
        raise ValueError(
            f"The statistic reads the columns {names}, which replications drop: they may depend on "
            "the real choices, outcomes or schedule. Compute the statistic from choice and reward. "
            "To read the arms' rates, give their columns as schedule={arm: column}; under a Task, "
            "call them rate_<arm>, and each replication holds its own. If these columns do not "
            f"depend on any of those, pass keep_columns={names}."
        )


def _evaluate_statistic(statistic: StatisticFunction, trials: Trials) -> pd.Series:
    """Return ``statistic(trials)`` as a labelled Series of floats, averaged over subjects."""
    result = statistic(trials)
    if not isinstance(result, pd.DataFrame):
        return pd.Series(result, dtype=float)
    if "subject" in result:
        result = result.drop(columns=["subject", "n"], errors="ignore")
        keys = [
            column
            for column in result
            if column == "trial" or not pd.api.types.is_numeric_dtype(result[column])
        ]
        if not keys:
            return pd.Series(result.mean().rename_axis("statistic"), dtype=float)
        result = result.groupby(keys, observed=True).mean()
    return pd.Series(result.rename_axis(columns="statistic").stack(), dtype=float)

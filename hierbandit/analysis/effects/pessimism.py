"""The bias of subjects' prior mean, and its effect on expected reward (Guo & Yu, 2018)."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Real

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.result_labels import SIMULATED, mark_table
from hierbandit.data import Trials
from hierbandit.data.columns import build_column_error, find_column
from hierbandit.results.fit import Fit
from hierbandit.results.summaries import summarize_draws
from hierbandit.simulation.baselines.optimal import NoSuchPriorError
from hierbandit.simulation.simulator import ParameterSetting, Simulator, broadcast_to_games
from hierbandit.tasks.rates import RateDistribution
from hierbandit.tasks.task import Task, get_condition_values

type TrueMean = Task | RateDistribution | float | Mapping[Hashable, RateDistribution | float]

_DEFAULT_PRIOR_MEANS = np.arange(2, 100, 2) / 100


def pessimism(
    fit: Fit, true_mean: TrueMean, *, reported: str | None = None, prob: float = 0.95
) -> pd.DataFrame:
    """Summarise the posterior of the population median of ``prior_mean``, minus the true mean.

    Parameters
    ----------
    fit
        A fit that estimated ``prior_mean``.
    true_mean
        The task; or a mean reward rate or rate distribution, or a dict of those by condition.
    reported
        The column, if any, of subjects' self-reported reward rates of never-chosen arms, from 0
        to 1. It may be empty for some rows, games or subjects.
    prob
        The probability mass of the equal-tailed intervals.

    Returns
    -------
    DataFrame
        A row for each condition, and for each level of any other factor of ``prior_mean``.
        ``mean``, ``sd``, ``lower`` and ``upper`` summarise the difference, and ``p_below`` is the
        probability that it is negative. ``reported`` is the mean over ``n_reported`` subjects of
        their report minus the true mean, and ``reported_sem`` its standard error.
    """
    if not isinstance(fit, Fit) or "prior_mean" not in fit.hierarchy.predictors:
        raise ValueError(
            "fit must be the result of model.fit(), for a model that estimates prior_mean."
        )
    fit.warn_unless_converged()
    trials = fit.trials
    levels = fit.hierarchy.predictors["prior_mean"].levels
    keys = list(dict.fromkeys([*(["condition"] if trials.conditions else []), *levels.columns]))
    table = _match_levels(fit.hierarchy.cells, levels, keys)
    level_index = table.pop("_level").to_numpy()
    draws = fit.population_draws["prior_mean"].to_numpy().reshape(-1, len(levels))[:, level_index]

    conditions = table["condition"] if trials.conditions else [None] * len(table)
    true_means = _resolve_true_means(true_mean, conditions)
    table = table.assign(
        true_mean=true_means,
        prior_mean=draws.mean(0),
        **summarize_draws(draws - true_means, prob),
        p_below=(draws < true_means).mean(0),
    )
    if reported is not None:
        table = _join_reports(table, trials, reported, keys)
        table["reported"] -= true_means
    return mark_table(table.set_index(keys) if keys else table, fit)


def reports(trials: Trials, column: str, by: Iterable[str] = ()) -> pd.DataFrame:
    """Return ``reported``: the mean of `column` over each subject's games in each condition."""
    frame = trials.frame
    name = find_column(column, list(frame.columns))
    if name is None:
        raise build_column_error(column, list(frame.columns), "Name the column of reports.")
    rates = pd.to_numeric(frame[name], errors="coerce").astype(float)
    is_invalid = frame[name].notna() & ~rates.between(0, 1)
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise ValueError(
            f"Column {name!r} has {frame[name].tolist()[row]!r} in "
            f"{trials.origin.describe_row(row)}, but a report must be a rate from 0 to 1. "
            "Rescale percentages, and leave missing reports empty."
        )
    keys = list(dict.fromkeys([*trials.games.columns.drop("game"), *by]))
    games = trials.by_game(keys).assign(reported=rates.groupby(trials.codes.game).mean())
    table = games.groupby(keys, observed=True, sort=False).mean().reset_index()
    return mark_table(table, trials)


def reward_by_prior_mean(
    agent: Simulator,
    task: Task,
    prior_means: Iterable[float] | None = None,
    *,
    n_subjects: int = 100,
    seed: int = 0,
    **values: ParameterSetting,
) -> pd.DataFrame:
    """Simulate an agent's mean reward per trial, for each of `prior_means`.

    All prior means use common random numbers, and each trial contributes its expected reward, not
    its sampled one. The curve is therefore much smoother than its standard errors suggest.

    Parameters
    ----------
    agent, task, n_subjects, seed, **values
        As for `Model.simulate`. `values` must have every other parameter that is not fixed.
        `OptimalAgent` uses the true prior variance, unless it is given a ``prior_weight``.
    prior_means
        By default 0.02, 0.04, ... 0.98.

    Returns
    -------
    DataFrame
        The columns (condition,) ``prior_mean``, ``earned`` and ``sem``. ``earned`` is NaN where no
        Beta distribution has that mean and the prior variance.
    """
    if "prior_mean" in values:
        raise ValueError("Pass the prior means to evaluate as prior_means=, not prior_mean=.")
    agent.check_complete(["prior_mean", *values])
    grid = [float(mean) for mean in (_DEFAULT_PRIOR_MEANS if prior_means is None else prior_means)]
    shape = (n_subjects, -1, task.n_games)  # Subject, condition, game.
    game_values = {
        name: broadcast_to_games(task, n_subjects, name, value).reshape(shape)
        for name, value in values.items()
    }
    rows: list[tuple[object, ...]] = []
    for condition_index, condition in enumerate(task.conditions or [None]):
        condition_task = task.only(condition) if task.conditions else task
        subject_values = {name: array[:, condition_index, 0] for name, array in game_values.items()}
        for prior_mean in grid:
            parameters: dict[str, ParameterSetting] = {**subject_values, "prior_mean": prior_mean}
            try:
                *_, result = agent.simulate_arrays(condition_task, n_subjects, seed, parameters)
            except NoSuchPriorError:
                rows.append((condition, prior_mean, np.nan, np.nan))
            else:
                rewards = pd.Series(result.expected_reward.mean(0))
                rows.append((condition, prior_mean, rewards.mean(), rewards.sem()))
    table = pd.DataFrame(rows, columns=["condition", "prior_mean", "earned", "sem"])
    if not task.conditions:
        table = table.drop(columns="condition")
    return mark_table(table, SIMULATED)


def _match_levels(cells: pd.DataFrame, levels: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return each combination of `keys` in `cells`, with its row index in `levels` as _level."""
    combinations = cells[keys].drop_duplicates().sort_values(keys)
    if len(levels.columns):
        return combinations.merge(levels.assign(_level=range(len(levels))))
    if not keys:  # drop_duplicates keeps every row of a table without columns.
        combinations = combinations.head(1)
    return combinations.assign(_level=0).reset_index(drop=True)


def _resolve_true_means(true_mean: TrueMean, conditions: Iterable[Hashable]) -> FloatArray:
    """Return the mean reward rate in each of `conditions`."""
    rates = true_mean.rates if isinstance(true_mean, Task) else true_mean
    means = np.array(
        [
            value.mean if isinstance(value, RateDistribution) else value
            for value in get_condition_values(rates, conditions, "true_mean")
        ]
    )
    if not all(isinstance(mean, Real) and 0 <= float(mean) <= 1 for mean in means):
        raise ValueError(f"true_mean must be a reward rate from 0 to 1, but got {true_mean!r}.")
    return means


def _join_reports(
    table: pd.DataFrame, trials: Trials, column: str, keys: list[str]
) -> pd.DataFrame:
    """Add the mean, standard error and count of subjects' reports to each row of `table`."""
    factors = [key for key in keys if key != "condition"]
    # The constant column lets pandas group and join even if `keys` is empty.
    join_keys = [*keys, "_all"]
    by_subject = reports(trials, column, by=factors).assign(_all=0)
    summary = by_subject.groupby(join_keys, observed=True)["reported"].agg(
        reported="mean", reported_sem="sem", n_reported="count"
    )
    return table.assign(_all=0).join(summary, on=join_keys).drop(columns="_all")

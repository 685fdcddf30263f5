"""The share of choices of the best offered arm."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray
from hierbandit.behaviour.aggregation import average_by_cell
from hierbandit.behaviour.grouping import build_group_keys
from hierbandit.data import Trials
from hierbandit.data.trials import check_trials
from hierbandit.tasks.schedules import ScheduleArgument, UnknownScheduleError, read_schedule
from hierbandit.tasks.schedules.channels import ChannelReader
from hierbandit.tasks.task import Task

# Net outcomes tie if they differ by less than this fraction of the trial's largest amount.
_TIE_TOLERANCE = 1e-12
_SCHEDULE_HINT = (
    "Accuracy requires the expected outcome of every offered arm. Pass schedule= as hb.ArmRates, "
    "hb.ArmMeans or a dict by arm, or pass payoffs= to read_trials()."
)


def accuracy(
    trials: Trials,
    schedule: Task | ScheduleArgument | None = None,
    by: str | Iterable[str] = (),
    loss_schedule: ScheduleArgument | None = None,
) -> pd.DataFrame:
    """Return the share of free choices that selected the best offered arm.

    The best arm has the highest expected reward minus loss on that trial; several may share it.
    Trials are left out if all offered arms tie, or if the mean of one is unknown.

    Parameters
    ----------
    trials
        The data.
    schedule, loss_schedule
        The arms' expected outcomes, as for `predictive_check`. By default, those of simulated
        trials, or else the payoffs or the full feedback. With these last two, the best arm is the
        one that paid most on that trial, which need not have the highest mean.
    by
        Further keys: ``"trial"``; any column of ``trials.frame``, such as ``"context"``;
        ``"offer"``, the set of offered labels, as in ``"A vs B"``; and ``"presentation"``, which
        counts the trials of that offer and context in the game, from 1.

    Returns
    -------
    DataFrame
        The columns subject, (condition,) the keys of ``by``, ``accuracy``, its expectation under
        random choice, ``chance``, and the number of choices, ``n``. The keys of ``by`` are
        categorical, except ``trial``.

    Raises
    ------
    ValueError
        If no free choice has a best arm.
    """
    check_trials(trials)
    keys = build_group_keys(trials, by, reserved_names=("accuracy", "chance", "n"))
    means = _read_means(trials, schedule, loss_schedule)
    is_offered = trials.choice_sets.is_offered
    is_known = (np.isfinite(means).all(axis=1) | ~is_offered).all(axis=1)
    means = np.where(is_offered[:, None] & is_known[:, None, None], means, 0)
    net_means = np.where(is_offered, means[:, 0] - means[:, 1:].sum(axis=1), -np.inf)
    threshold = net_means.max(axis=1) - _TIE_TOLERANCE * np.abs(means).max(axis=(1, 2))
    is_best = is_offered & (net_means >= threshold[:, None])
    best_counts = is_best.sum(axis=1)
    offered_counts = is_offered.sum(axis=1)
    is_counted = trials.codes.free & is_known & (best_counts < offered_counts)
    if not is_counted.any():
        raise UnknownScheduleError(
            "No free choice has a best arm: on each trial, the offered arms tie or the mean of one "
            f"is unknown. {_SCHEDULE_HINT}"
        )

    counted_rows = np.flatnonzero(is_counted)
    chosen_position = trials.choice_sets.chosen_position[counted_rows]
    rows = pd.DataFrame(
        {
            "game": trials.codes.game[counted_rows],
            "accuracy": is_best[counted_rows, chosen_position].astype(float),
            "chance": best_counts[counted_rows] / offered_counts[counted_rows],
        }
    )
    counted_keys = {name: key.iloc[counted_rows].set_axis(rows.index) for name, key in keys.items()}
    columns = {name: rows[name] for name in ("accuracy", "chance")}
    table = average_by_cell(trials, rows, columns, counted_keys)
    return _sort_table(table, trials, list(keys))


def _read_means(
    trials: Trials, schedule: Task | ScheduleArgument | None, loss_schedule: ScheduleArgument | None
) -> FloatArray:
    """Return the expected outcomes by row, channel and position."""
    try:
        means = read_schedule(trials, schedule, loss_schedule).fixed_means
    except UnknownScheduleError:
        # The arguments are valid but incomplete, which only prevents a simulation.
        arguments = [schedule, loss_schedule] if trials.has_losses else [schedule]
        channel_means = [
            ChannelReader(trials, channel, is_recorded=True).read_distribution(argument).mean
            for channel, argument in enumerate(arguments)
        ]
        return np.stack(channel_means, axis=1)
    if means is None and trials.simulated:
        # The task's means are random, and simulated trials record those that were drawn.
        return _read_means(trials, None, None)
    if means is None:
        raise UnknownScheduleError(
            "The Task in schedule= draws its rates at random, so it does not determine the best "
            f"arm. {_SCHEDULE_HINT}"
        )
    return means


def _sort_table(table: pd.DataFrame, trials: Trials, key_names: list[str]) -> pd.DataFrame:
    """Sort ``table`` by subject, as ``trials.subjects`` is, and then by the other keys."""

    def compute_sort_key(column: pd.Series) -> pd.Series:
        if column.name != "subject":
            return column
        return pd.Series(pd.Index(trials.subjects).get_indexer(pd.Index(column)), column.index)

    names = [*trials.games.columns.drop("game"), *key_names]
    return table.sort_values(names, key=compute_sort_key, ignore_index=True)

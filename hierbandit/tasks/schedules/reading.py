"""Build the `Schedule` of a study from the arguments ``schedule`` and ``loss_schedule``."""

from dataclasses import dataclass

import numpy as np

from hierbandit._utils.arrays import BoolArray, FloatArray
from hierbandit.data import Trials
from hierbandit.data.codes import CHANNELS
from hierbandit.data.columns import normalize_name
from hierbandit.tasks.schedules.arguments import ScheduleArgument
from hierbandit.tasks.schedules.base import (
    SCHEDULE_HINT,
    Schedule,
    ScheduleDraw,
    UnknownScheduleError,
    format_rate_column,
)
from hierbandit.tasks.schedules.channels import ChannelReader, OutcomeDistribution
from hierbandit.tasks.schedules.task_schedule import build_task_schedule
from hierbandit.tasks.task import Task


@dataclass(frozen=True, eq=False, kw_only=True)
class _IndependentSchedule(Schedule):
    """Independent outcomes from ``distribution``.

    ``error_message`` is set if the means are known, but not every outcome that an agent may see.
    """

    distribution: OutcomeDistribution
    error_message: str | None

    def draw(self, rng: np.random.Generator) -> ScheduleDraw:
        if self.error_message is not None:
            raise UnknownScheduleError(self.error_message)
        mean, rate, low, high, noise_sd = self.distribution
        outcomes = np.where(rng.random(rate.shape) < rate, high, low)
        if (noise_sd > 0).any():
            outcomes += noise_sd * rng.standard_normal(rate.shape)
        return ScheduleDraw(np.where(self.distribution.is_known, outcomes, np.nan), mean)


def read_schedule(
    trials: Trials,
    schedule: Task | ScheduleArgument | None,
    loss_schedule: ScheduleArgument | None,
    *,
    is_recorded: bool = True,
) -> Schedule:
    """Build a `Schedule` for the rows of ``trials``.

    Parameters
    ----------
    schedule, loss_schedule
        If None, the source is ``codes.expected_outcomes``, a simulation's rate columns,
        ``codes.payoffs`` or full feedback, in that order.
    is_recorded
        Whether the arguments describe the recorded study, and must agree with its outcomes. A
        `Task` never has to.

    Raises
    ------
    UnknownScheduleError
        If an arm has no mean on a trial where an agent may observe its outcome.
    """
    if isinstance(schedule, Task) and loss_schedule is None:
        return build_task_schedule(trials, schedule)
    if isinstance(schedule, Task) or (loss_schedule is not None and not trials.has_losses):
        raise ValueError(
            "loss_schedule= requires trials with losses, and a schedule= that is not a Task."
        )
    arguments = [schedule, loss_schedule] if trials.has_losses else [schedule]
    readers = [ChannelReader(trials, channel, is_recorded) for channel in range(len(arguments))]
    channels = [
        reader.read_distribution(argument)
        for reader, argument in zip(readers, arguments, strict=True)
    ]
    distribution = OutcomeDistribution._make(
        np.stack(arrays, axis=1) for arrays in zip(*channels, strict=True)
    )
    if message := _describe_unknown_outcome(trials, np.isfinite(distribution.mean)):
        raise UnknownScheduleError(message)

    is_replacement = not is_recorded and any(argument is not None for argument in arguments)
    fixed_outcomes = _compute_fixed_outcomes(distribution)
    columns = [column for reader in readers for column in reader.columns]
    if fixed_outcomes is not None and not is_replacement:
        # The schedule repeats the recorded outcomes, so their rate columns remain valid.
        columns += _find_rate_columns(trials, len(readers))
    return _IndependentSchedule(
        fixed_means=distribution.mean,
        fixed_rates=np.where(distribution.low == distribution.high, np.nan, distribution.rate),
        fixed_outcomes=fixed_outcomes,
        is_replacement=is_replacement,
        columns=tuple(dict.fromkeys(columns)),
        distribution=distribution,
        error_message=_describe_unknown_outcome(trials, distribution.is_known),
    )


def _find_rate_columns(trials: Trials, channel_count: int) -> list[str]:
    names = {
        normalize_name(format_rate_column(channel, arm))
        for channel in range(channel_count)
        for arm in trials.arms
    }
    return [column for column in trials.frame.columns if normalize_name(column) in names]


def _compute_fixed_outcomes(distribution: OutcomeDistribution) -> FloatArray | None:
    """Return the only possible outcomes of ``distribution``, or None if any is random."""
    _, rate, low, high, noise_sd = distribution
    is_random = ((rate > 0) & (rate < 1) & (low != high)) | (noise_sd > 0)
    if (is_random & distribution.is_known).any():
        return None
    return np.where(distribution.is_known, np.where(rate > 0, high, low), np.nan)


def _describe_unknown_outcome(trials: Trials, is_known: BoolArray) -> str | None:
    """Return an error message if an outcome that an agent may observe is not ``is_known``."""
    choice_sets = trials.choice_sets
    rows, arms, _ = trials.codes.seen
    is_observable = np.zeros(choice_sets.arm.shape, dtype=bool)
    is_observable[rows, choice_sets.find_positions(rows, arms)] = True
    is_observable |= choice_sets.is_offered & (trials.codes.free & is_observable.any(1))[:, None]
    unknown_cells = np.argwhere(~is_known & is_observable[:, None])
    if not len(unknown_cells):
        return None
    row, channel, position = unknown_cells[0]
    label = trials.arms[choice_sets.arm[row, position]]
    return (
        f"The {CHANNELS[channel]} of the arm {label!r} is unknown in {trials.describe_row(row)}. "
        f"{SCHEDULE_HINT}"
    )

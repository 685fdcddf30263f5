"""The interface of a schedule. Its arrays are by row of the trials, channel and position."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hierbandit._utils.arrays import FloatArray

SCHEDULE_HINT = (
    "Simulating free choices requires the outcome of every offered arm. Give schedule= as an "
    "hb.Task, hb.ArmRates, hb.ArmMeans, or a dict from each arm to its reward rate or its column "
    "of rates or outcomes (and loss_schedule= likewise), or pass payoffs= to read_trials(). "
    "hb.one_step_ahead() needs no schedule: it predicts from the observed history."
)


class UnknownScheduleError(ValueError):
    """Neither the trials nor the schedule determine the outcome of an arm."""


class ScheduleDraw(NamedTuple):
    """One realization of a schedule. It is NaN where no arm is offered, or nothing is known.

    Attributes
    ----------
    outcomes, means
        The outcome if that arm is chosen, and its expectation.
    task_rates
        The reward rates or mean rewards that a `Task` drew; None for any other schedule.
    """

    outcomes: FloatArray
    means: FloatArray
    task_rates: FloatArray | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Schedule(ABC):
    """A generator of every offered arm's outcomes.

    Attributes
    ----------
    fixed_means
        The expected outcomes, NaN where unknown; None if they differ between draws.
    fixed_rates
        The probabilities of the high outcome, if those are the same in every draw.
    fixed_outcomes
        The outcomes, if those are the same in every draw.
    is_replacement
        Whether the schedule may differ from that of the recorded study.
    columns
        The columns of ``trials.frame`` that describe the schedule.
    """

    fixed_means: FloatArray | None = None
    fixed_rates: FloatArray | None = None
    fixed_outcomes: FloatArray | None = None
    is_replacement: bool = False
    columns: tuple[str, ...] = ()

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> ScheduleDraw:
        """Return one realization."""


def format_rate_column(channel: int, arm: Hashable) -> str:
    """Return the name of the column in which simulated trials hold the rate or mean of ``arm``."""
    prefix = "rate" if channel == 0 else "loss_rate"
    return f"{prefix}_{arm}"


def is_binary(outcomes: FloatArray) -> bool:
    """Return whether every one of ``outcomes`` is 0 or 1."""
    return bool(np.isin(outcomes, (0, 1)).all())


def find_outcome_levels(outcomes: FloatArray) -> tuple[float, float] | None:
    """Return the low and the high level of ``outcomes``, or None unless they are two-valued."""
    if is_binary(outcomes):
        return 0.0, 1.0
    levels = np.unique(outcomes)
    return (float(levels[0]), float(levels[1])) if len(levels) == 2 else None

"""The forms of the arguments ``schedule`` and ``loss_schedule``, other than a `Task`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

type ArmValues = Mapping[Any, str | float] | Sequence[str | float]
"""A column or a number for each arm: by label, by (context, label), or in a list by position."""


@dataclass(frozen=True)
class ArmRates:
    """A schedule in which each arm pays one of two outcomes, independently on each trial.

    Parameters
    ----------
    rates
        Each arm's probability of the second outcome, as a number or a column: in a dict by label
        or by ``(context, label)``, or in a list by position.
    outcomes
        The pair ``(low, high)``; by default, the two outcomes of the study. Each is a number, a
        column, or one of those for each arm, as in ``rates``.
    """

    rates: ArmValues
    outcomes: tuple[ArmValues | str | float, ArmValues | str | float] | None = None

    def __post_init__(self) -> None:
        is_pair = isinstance(self.outcomes, tuple | list) and len(self.outcomes) == 2
        if not (self.outcomes is None or is_pair):
            raise ValueError(f"outcomes must be a pair (low, high), but got {self.outcomes!r}.")


@dataclass(frozen=True)
class ArmMeans:
    """A schedule in which each arm pays its mean plus independent normal noise.

    Parameters
    ----------
    means
        Each arm's mean, in the forms of `ArmRates.rates`.
    noise_sd
        The SD of an outcome about its mean: a number, a column, or one of those for each arm.
    """

    means: ArmValues
    noise_sd: ArmValues | str | float


type ScheduleArgument = ArmValues | ArmRates | ArmMeans
"""The schedule of one channel. `ArmValues` are rates if the outcomes are 0 or 1, else outcomes."""

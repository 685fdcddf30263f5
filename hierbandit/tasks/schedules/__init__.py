"""Reward schedules: the outcome of every offered arm, chosen or not, on each trial of a study."""

from hierbandit.tasks.schedules.arguments import ArmMeans, ArmRates, ScheduleArgument
from hierbandit.tasks.schedules.base import (
    Schedule,
    ScheduleDraw,
    UnknownScheduleError,
    format_rate_column,
)
from hierbandit.tasks.schedules.reading import read_schedule

__all__ = [
    "ArmMeans",
    "ArmRates",
    "Schedule",
    "ScheduleArgument",
    "ScheduleDraw",
    "UnknownScheduleError",
    "format_rate_column",
    "read_schedule",
]

"""The schedule that draws a `Task`'s rates for each game and context of a study."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit.data import Trials
from hierbandit.tasks.rates import FixedRates, NormalRewards, RateDistribution, ScheduledRates
from hierbandit.tasks.schedules.base import Schedule, ScheduleDraw, find_outcome_levels
from hierbandit.tasks.task import Task, get_condition_values


@dataclass(frozen=True, eq=False, kw_only=True)
class TaskSchedule(Schedule):
    """Draws rates for each *bandit*, which is one context of one game, and then outcomes.

    Attributes
    ----------
    distributions
        The distributions of rates, by channel and condition.
    levels
        The low and the high outcome of each channel; None for normal rewards.
    draw_shape
        The numbers of trials, arms and bandits to draw.
    condition, time, bandit
        The indices of each row.
    task_arm
        By row and position, the index among the task's arms, or -1 if no arm is offered.
    """

    distributions: list[list[RateDistribution]]
    levels: FloatArray | None
    draw_shape: tuple[int, int, int]
    condition: IntArray
    time: IntArray
    bandit: IntArray
    task_arm: IntArray

    def draw(self, rng: np.random.Generator) -> ScheduleDraw:
        """Draw the rates, and the outcomes under those."""
        rates = self._draw_rates(rng)
        if self.levels is None:
            noise_sd = np.array(
                [item.noise_sd for item in self.distributions[0] if isinstance(item, NormalRewards)]
            )
            outcomes = rng.normal(rates, noise_sd[self.condition, None, None])
            return ScheduleDraw(outcomes, rates, rates)
        low, high = self.levels.T[..., None]
        outcomes = np.where(rng.random(rates.shape) < rates, high, low)
        means = low + rates * (high - low)
        return ScheduleDraw(np.where(np.isnan(rates), np.nan, outcomes), means, rates)

    def _draw_rates(self, rng: np.random.Generator) -> FloatArray:
        row_count, position_count = self.task_arm.shape
        rates = np.empty((row_count, len(self.distributions), position_count))
        for channel, by_condition in enumerate(self.distributions):
            for condition, distribution in enumerate(by_condition):
                draw = distribution.draw_means(rng, *self.draw_shape)
                rows = self.condition == condition
                # The modulo broadcasts axes of length 1.
                time = self.time[rows, None] % draw.shape[0]
                bandit = self.bandit[rows, None] % draw.shape[2]
                rates[rows, channel] = draw[time, self.task_arm[rows], bandit]
        return np.where(self.task_arm[:, None] >= 0, rates, np.nan)


def build_task_schedule(trials: Trials, task: Task) -> TaskSchedule:
    """Return the schedule of ``task`` on the rows of ``trials``."""
    codes = trials.codes
    _check_task_design(trials, task)
    context = trials.choice_sets.context.clip(0)
    bandits, bandit = np.unique(codes.game * (context.max() + 1) + context, return_inverse=True)
    task_arm = _assign_task_arms(trials, task, bandit)
    game_conditions = trials.games.get("condition", pd.Series([None] * len(trials.games)))
    game_condition_index, labels = pd.factorize(game_conditions, use_na_sentinel=False)
    conditions = list(labels) if trials.conditions else [None]
    channels = [task.rates] if task.losses is None else [task.rates, task.losses]
    distributions = [get_condition_values(rates, conditions, "The task") for rates in channels]
    schedule = TaskSchedule(
        is_replacement=True,
        distributions=distributions,
        levels=None if task.noise_sd else _find_channel_levels(trials),
        draw_shape=(max(task.n_trials, int(codes.time.max()) + 1), task.n_arms, len(bandits)),
        condition=game_condition_index[codes.game],
        time=codes.time,
        bandit=bandit,
        task_arm=task_arm,
    )
    if not all(map(_is_fixed, chain(*distributions))):
        return schedule
    draw = schedule.draw(np.random.default_rng(0))
    return replace(schedule, fixed_means=draw.means, fixed_rates=draw.task_rates)


def _is_fixed(rates: RateDistribution) -> bool:
    return isinstance(rates, FixedRates | ScheduledRates)


def _find_channel_levels(trials: Trials) -> FloatArray:
    levels = [find_outcome_levels(outcomes) for outcomes in trials.codes.seen.outcome.T]
    if None in levels:
        raise ValueError(
            "The Task in schedule= has two possible outcomes, but the trials do not. Use "
            "rates=hb.NormalRewards(...), hb.ArmRates(rates, outcomes=(low, high)), or a dict of "
            "columns."
        )
    return np.array(levels)


def _assign_task_arms(trials: Trials, task: Task, bandit: IntArray) -> IntArray:
    """Map the task's arms to all labels or else to each bandit's, in the order of the labels."""
    offered = trials.choice_sets.arm
    arm_count = task.n_arms
    label_count = len(trials.arms)
    if arm_count == label_count:
        return np.array(offered)
    rows, positions = np.nonzero(offered >= 0)
    keys = bandit[rows] * label_count + offered[rows, positions]
    distinct_keys, key_index = np.unique(keys, return_inverse=True)
    key_bandit = distinct_keys // label_count
    set_sizes = np.unique(key_bandit, return_counts=True)[1]
    is_fixed = any(map(_is_fixed, chain(*task.channel_distributions)))
    # Random rates are exchangeable, so a smaller set may use the first few.
    if set_sizes.max() != arm_count or (is_fixed and set_sizes.min() != arm_count):
        raise ValueError(
            f"The Task in schedule= has n_arms={arm_count}, but must have the trials' "
            f"{label_count} arms, or as many as each game offers in each context."
        )
    key_rank = np.arange(len(distinct_keys)) - np.searchsorted(key_bandit, key_bandit)
    task_arm = np.full(offered.shape, -1)
    task_arm[rows, positions] = key_rank[key_index]
    return task_arm


def _check_task_design(trials: Trials, task: Task) -> None:
    """Raise a ValueError unless ``task`` has the channels and the game length of ``trials``."""
    max_game_length = trials.codes.time.max() + 1
    is_too_short = task.n_trials < max_game_length and any(
        isinstance(rates, ScheduledRates) for rates in chain(*task.channel_distributions)
    )
    if (task.losses is not None) != trials.has_losses or is_too_short:
        losses = "losses" if trials.has_losses else "no losses"
        raise ValueError(
            f"The Task in schedule= must have {losses}, like the trials, and any ScheduledRates "
            f"must cover at least {max_game_length} trials."
        )

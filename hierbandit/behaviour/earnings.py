"""The outcomes that subjects earned, and those that baseline policies would expect."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cache

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray
from hierbandit.behaviour.aggregation import average_by_cell, build_ordered_rows
from hierbandit.data import Trials
from hierbandit.simulation.baselines.optimal import optimal_policy
from hierbandit.tasks.rates import BetaRates, FixedRates, RateDistribution, ScheduledRates
from hierbandit.tasks.task import Task, get_condition_values

type TrueRates = Task | RateDistribution | Mapping[Hashable, RateDistribution]


def earned(trials: Trials, rates: TrueRates | None = None) -> pd.DataFrame:
    """Return the mean outcome per trial, ``earned``, and the number of trials, ``n``.

    Parameters
    ----------
    trials
        The data.
    rates
        The true `BetaRates`, a dict of them by condition, or the task. This adds the expected
        outcome per trial of the ``optimal`` and ``random`` policies, in games of the subject's
        lengths and among the arms offered. With other distributions, losses, full feedback, or
        offers that change within a game and context, only ``random`` is added. Fixed and scheduled
        rates are in the order of ``trials.arms``, unless each trial offers one arm per rate.
    """
    rows = build_ordered_rows(trials)
    rows = rows[rows["free"] & rows["outcome"].notna()]
    columns = {"earned": rows["outcome"]}
    if rates is not None:
        for name, by_row in _compute_baseline_outcomes(trials, rates).items():
            columns[name] = pd.Series(by_row[rows["row"]], rows.index)
    return average_by_cell(trials, rows, columns)


def learning_curve(trials: Trials) -> pd.DataFrame:
    """Return the mean outcome, ``earned``, and the ``stay`` rate on each ``trial`` of a game."""
    rows = build_ordered_rows(trials)
    rows = rows[rows["free"]].sort_values(["game", "trial"])
    columns = {"earned": rows["outcome"], "stay": rows["stay"]}
    return average_by_cell(trials, rows, columns, {"trial": rows["trial"]})


def _compute_baseline_outcomes(trials: Trials, rates: TrueRates) -> dict[str, FloatArray]:
    """Return the expected outcome per trial, by row, of each baseline policy that applies."""
    reward_rates = rates.rates if isinstance(rates, Task) else rates
    loss_rates = rates.losses if isinstance(rates, Task) else None
    if trials.has_losses != (loss_rates is not None):
        raise ValueError(
            "rates must be a Task with losses= if, and only if, the trials have losses."
        )
    conditions = trials.games["condition"] if trials.conditions else [None] * len(trials.games)
    rewards = get_condition_values(reward_rates, conditions, "rates")
    if not all(isinstance(distribution, RateDistribution) for distribution in rewards):
        raise ValueError("rates must be a task, hb.BetaRates(alpha, beta) or a dict of those.")
    random = _compute_random_outcomes(trials, rewards)
    if loss_rates is not None:
        losses = get_condition_values(loss_rates, conditions, "losses")
        return {"random": random - _compute_random_outcomes(trials, losses)}
    is_beta = all(isinstance(distribution, BetaRates) for distribution in rewards)
    if trials.has_full_feedback or not is_beta:
        return {"random": random}
    optimal = _compute_optimal_outcomes(trials, rewards)
    return {"random": random} if optimal is None else {"optimal": optimal, "random": random}


def _compute_random_outcomes(
    trials: Trials, game_distributions: Sequence[RateDistribution]
) -> FloatArray:
    """Return, by row, the expected outcome of a uniform choice among the offered arms."""
    codes = trials.codes
    outcomes = np.array([distribution.mean for distribution in game_distributions], dtype=float)
    outcomes = outcomes[codes.game]
    if codes.offered is None:
        return outcomes
    row_order = np.argsort(codes.game, kind="stable")
    game_rows = np.split(row_order, np.bincount(codes.game).cumsum()[:-1])
    for distribution, rows in zip(game_distributions, game_rows, strict=True):
        # The other distributions give every arm the same mean.
        if not isinstance(distribution, FixedRates | ScheduledRates):
            continue
        offered = codes.offered[rows]
        offered_counts = (offered >= 0).sum(axis=1)
        if (offered_counts[codes.free[rows]] != np.shape(distribution.rates)[-1]).any():
            rates = _get_rate_table(distribution, int(codes.time[rows].max()) + 1, len(trials.arms))
            offered_rates = np.where(offered >= 0, rates[codes.time[rows, None], offered], 0)
            outcomes[rows] = offered_rates.sum(axis=1) / offered_counts.clip(1)
    return outcomes


def _get_rate_table(
    distribution: FixedRates | ScheduledRates, trial_count: int, arm_count: int
) -> FloatArray:
    """Return the rates by trial and arm. Raise a ValueError unless they cover those counts."""
    rates = np.asarray(distribution.rates, dtype=float)
    if isinstance(distribution, FixedRates):
        rates = np.broadcast_to(rates, (trial_count, len(rates)))
    if len(rates) < trial_count or rates.shape[1] != arm_count:
        raise ValueError(
            f"rates must cover {trial_count} trials and all {arm_count} arms of trials.arms, in "
            f"that order, but got {distribution}."
        )
    return rates


def _compute_optimal_outcomes(
    trials: Trials, game_distributions: Sequence[BetaRates]
) -> FloatArray | None:
    """Return, by row, the optimal policy's mean reward in the row's game and context.

    Each context of a game is an independent bandit. Return None if a context's offers change.
    """
    codes = trials.codes
    choice_sets = trials.choice_sets
    rows = np.flatnonzero(codes.arm >= 0)
    game = codes.game[rows]
    context = choice_sets.context[rows]
    shape = (len(trials.games), max(len(trials.contexts), 1))
    arm_counts = np.zeros(shape, dtype=np.int64)
    slot_game, slot = np.nonzero(choice_sets.slot_arm >= 0)
    np.add.at(arm_counts, (slot_game, choice_sets.slot_context[slot_game, slot]), 1)
    if (choice_sets.is_offered[rows].sum(axis=1) < arm_counts[game, context]).any():
        return None

    if codes.context is None:
        trial_counts = codes.lengths[:, None]
    else:
        trial_counts = np.zeros(shape, dtype=np.int64)
        has_context = codes.context >= 0
        np.add.at(trial_counts, (codes.game[has_context], codes.context[has_context]), 1)
    has_free_choice = np.zeros(shape, dtype=bool)
    has_free_choice[codes.game[codes.free], choice_sets.context[codes.free]] = True
    reward_rates = np.full(shape, np.nan)
    for index in map(tuple, np.argwhere(has_free_choice).tolist()):
        reward_rates[index] = _compute_optimal_reward_rate(
            game_distributions[index[0]], int(arm_counts[index]), int(trial_counts[index])
        )
    return np.asarray(reward_rates[codes.game, choice_sets.context])


@cache
def _compute_optimal_reward_rate(rates: BetaRates, n_arms: int, n_trials: int) -> float:
    policy = optimal_policy(n_arms, n_trials, rates.alpha, rates.beta)
    return policy.expected_total_reward / n_trials

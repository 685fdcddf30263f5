"""The simulated studies on which `check_contract` tests a learner and a policy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import IntArray
from hierbandit.agents.agent import Agent
from hierbandit.agents.learners import WinLoss
from hierbandit.data import Trials, read_trials
from hierbandit.data.codes import FORCED
from hierbandit.simulation.baselines.heuristics import RandomAgent
from hierbandit.tasks.rates import BetaRates, NormalRewards
from hierbandit.tasks.task import Task

SUBJECT_COUNT = 4
GAME_COUNT = 6
LONG_GAME_TRIAL_COUNT = 600
"""Exceeds the last horizon at which a built-in learner changes its representation."""

_OFFER_SIZE = 3
_LABEL_COUNT = 4
_CONTEXT_COUNT = 2
_TRIAL_COUNT = 24
_TRIAL_TYPE_PROBABILITIES = {
    "regular": 0.66,
    "missed": 0.08,
    "withheld": 0.08,
    "forced": 0.08,
    "unscored": 0.06,
    "deleted": 0.04,
}


def build_short_task(agent: Agent) -> Task:
    """Return the schedule of `generate_irregular_table`."""
    return _build_task(agent, _LABEL_COUNT, _TRIAL_COUNT, GAME_COUNT)


def generate_irregular_table(agent: Agent, rng: np.random.Generator) -> pd.DataFrame:
    """Return random play in games of unequal length, with contexts, offers and all trial types."""
    frame = _simulate_random_play(agent, build_short_task(agent), SUBJECT_COUNT, rng)
    # The chosen label gets the lowest sort key, and so is among the first `_OFFER_SIZE`.
    sort_keys = rng.random((len(frame), _LABEL_COUNT))
    sort_keys[np.arange(len(frame)), frame["choice"].to_numpy(dtype=int) - 1] = -1
    offers = rng.permuted(sort_keys.argsort(axis=1)[:, :_OFFER_SIZE] + 1, axis=1)
    frame[[f"offer {position}" for position in range(_OFFER_SIZE)]] = offers

    trial_type = rng.choice(
        list(_TRIAL_TYPE_PROBABILITIES), len(frame), p=list(_TRIAL_TYPE_PROBABILITIES.values())
    )
    for channel in frame.columns.intersection(["reward", "loss"]):
        frame[channel] = frame[channel].mask(trial_type == "withheld")
    frame = frame.assign(
        choice=frame["choice"].mask(trial_type == "missed"),
        context=rng.integers(_CONTEXT_COUNT, size=len(frame)),
        forced=trial_type == "forced",
        scored=trial_type != "unscored",
    )
    is_removed = frame["trial"] > 4 * frame["game"]
    # A trial without a row has no covariates, which `Learner.idle` may need.
    if not agent.learner.covariate_names:
        is_removed |= trial_type == "deleted"
    return frame[(frame["trial"] == 1) | ~is_removed]


def read_irregular_table(agent: Agent, table: pd.DataFrame, is_reversed: bool = False) -> Trials:
    """Read `generate_irregular_table`, or with its rows, arms and later positions reversed."""
    step = -1 if is_reversed else 1
    positions = [0, *range(1, _OFFER_SIZE)[::step]]
    covariates = _build_covariate_arguments(agent, positions)
    covariates["arm_covariates"] = {
        name: list(columns.values()) for name, columns in covariates["arm_covariates"].items()
    }
    return read_trials(
        table[::step],
        arms=range(1, _LABEL_COUNT + 1)[::step],
        available=[f"offer {position}" for position in positions],
        context="context",
        scored="scored",
        **covariates,
    )


def generate_long_games(agent: Agent, game_lengths: IntArray, rng: np.random.Generator) -> Trials:
    """Return a subject for each of `game_lengths`, with one game that offers every arm."""
    task = _build_task(agent, _OFFER_SIZE, LONG_GAME_TRIAL_COUNT, 1)
    frame = _simulate_random_play(agent, task, len(game_lengths), rng)
    frame = frame[frame["trial"] <= np.repeat(game_lengths, LONG_GAME_TRIAL_COUNT)]
    # Most choices go to arm 1, so its history approaches the horizon and the others idle for long.
    frame = frame.assign(choice=frame["choice"].where(rng.random(len(frame)) < 0.05, 1))
    covariates = _build_covariate_arguments(agent, range(_OFFER_SIZE))
    return read_trials(frame, arms=range(1, _OFFER_SIZE + 1), **covariates)


def _build_task(agent: Agent, arm_count: int, trial_count: int, game_count: int) -> Task:
    """Return a task with the most general outcomes that the rules of `agent` accept."""
    if isinstance(agent.learner, WinLoss):
        return Task(arm_count, trial_count, game_count, BetaRates(2, 2), BetaRates(2, 2))
    accepts_reals = agent.learner.accepts == "any" and not agent.policy.needs_positive_values
    rates = NormalRewards(0, 1, 0.5) if accepts_reals else BetaRates(2, 2)
    return Task(arm_count, trial_count, game_count, rates)


def _simulate_random_play(
    agent: Agent, task: Task, subject_count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return random choices, with a column ``<name> <position>`` for each covariate of `agent`."""
    frame = RandomAgent().simulate(task, subject_count, seed=int(rng.integers(2**31))).frame
    frame = frame.filter(["subject", "game", "trial", "choice", "reward", "loss"])
    for name in agent.covariate_names:
        if name != FORCED:
            columns = [name, *(f"{name} {position}" for position in range(_OFFER_SIZE))]
            frame[columns] = rng.uniform(0.2, 1, (len(frame), len(columns)))
    return frame


def _build_covariate_arguments(agent: Agent, positions: Sequence[int]) -> dict[str, Any]:
    """Return arguments of `read_trials`. A learner gets trial covariates, since `idle` may."""
    names = [name for name in agent.covariate_names if name != FORCED]
    trial_names = set(agent.learner.covariate_names) - set(agent.policy.covariates)
    return {
        "arm_covariates": {
            name: {position + 1: f"{name} {position}" for position in positions}
            for name in names
            if name not in trial_names
        },
        "trial_covariates": [name for name in names if name in trial_names],
    }

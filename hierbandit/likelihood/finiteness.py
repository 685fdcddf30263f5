"""Compute log probabilities by row, and report the first trial where one is not finite."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from hierbandit._utils.arrays import FloatArray
from hierbandit.agents.agent import Agent
from hierbandit.data import Trials
from hierbandit.likelihood.replay import average_replays


def compute_log_probabilities(
    agent: Agent, trials: Trials, values: Mapping[str, ArrayLike]
) -> FloatArray:
    """Return the log probability of each row's choice, or NaN where the row is not scored.

    `values` holds one number, or one for each game, for every parameter.

    Raises
    ------
    ValueError
        If the log probability of a scored row is not finite. A greedy policy may give -inf.
    """
    codes = trials.codes
    by_game = {
        name: np.broadcast_to(np.asarray(values[name], dtype=float), len(trials.games))
        for name in agent.parameters
    }
    draws = {name: value[None] for name, value in by_game.items()}
    by_position = average_replays(agent, trials, draws, "choices")["log_probability"]
    chosen = by_position[np.arange(len(trials)), trials.choice_sets.chosen_position]
    is_valid = np.isfinite(chosen) | (agent.policy.is_greedy & np.isneginf(chosen))
    invalid_rows = np.flatnonzero(codes.scored & ~is_valid)
    if not len(invalid_rows):
        return np.where(codes.scored, chosen, np.nan)
    row = int(invalid_rows[np.lexsort((codes.time[invalid_rows], codes.game[invalid_rows]))[0]])
    game = codes.game[row]
    settings = ", ".join(f"{name} = {value[game]:.3g}" for name, value in by_game.items())
    raise ValueError(
        f"{agent} has no finite log-likelihood for trial {trials.frame['trial'].iloc[row]} in "
        f"{trials.describe_row(row)}: it is {chosen[row]} at {settings}. Of the scored trials, "
        f"{len(invalid_rows)} are affected. Check the rule for a log, root, division or index "
        "that is undefined there, and that game's rewards and covariates; or exclude these "
        "parameter values with priors= or links=."
    )

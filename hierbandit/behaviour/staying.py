"""How often subjects repeat their previous choice, given its outcome."""

import numpy as np
import pandas as pd

from hierbandit._utils.validation import check_count
from hierbandit.behaviour.aggregation import average_by_cell, build_ordered_rows
from hierbandit.data import Trials


def compute_win_threshold(trials: Trials) -> float:
    """Return 0, or the mean outcome if outcomes vary but 0 would make all wins or all losses."""
    outcomes = build_ordered_rows(trials)["outcome"].dropna()
    is_one_sided = outcomes.nunique() > 1 and (outcomes > 0).nunique() == 1
    return float(outcomes.mean()) if is_one_sided else 0.0


def stay_rates(trials: Trials, threshold: float | None = None) -> pd.DataFrame:
    """Return the proportion of choices that repeat the previous choice of the game and context.

    The columns are ``stay`` and ``shift``; ``win_stay``, after an outcome above ``threshold``; and
    ``lose_shift``, after any other outcome. A choice is excluded if it follows a missed trial, or
    if the previous arm is not offered.
    """
    threshold = compute_win_threshold(trials) if threshold is None else threshold
    rows = build_ordered_rows(trials)
    previous_outcome = rows["outcome"].shift()
    stay = rows["stay"]
    columns = {
        "stay": stay,
        "shift": 1 - stay,
        "win_stay": stay.where(previous_outcome > threshold),
        "lose_shift": 1 - stay.where(previous_outcome <= threshold),
    }
    return average_by_cell(trials, rows, columns)


def shift_after_wins(trials: Trials, wins: int = 3, threshold: float | None = None) -> pd.DataFrame:
    """Return the ``shift`` rate after ``wins`` or more consecutive wins and a loss, on one arm.

    A win is an outcome above ``threshold``. ``n`` counts such sequences; if it is 0, the rate is
    NaN. A sequence consists of consecutive trials of one context.
    """
    check_count("wins", wins, 0)
    threshold = compute_win_threshold(trials) if threshold is None else threshold
    rows = build_ordered_rows(trials)
    outcome = rows["outcome"].to_numpy()
    # A run continues while each trial repeats a choice that has just won.
    continues_run = rows["repeats"].to_numpy() & (np.roll(outcome, 1) > threshold)
    row_index = np.arange(len(rows))
    run_start = np.maximum.accumulate(np.where(continues_run, 0, row_index))
    ends_sequence = (row_index - run_start >= wins) & (outcome <= threshold)
    shift = 1 - rows["stay"].where(np.roll(ends_sequence, 1))
    return average_by_cell(trials, rows, {"shift": shift})

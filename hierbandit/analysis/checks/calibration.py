"""One-step-ahead choice probabilities, and their calibration."""

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.result_labels import mark_table
from hierbandit._utils.validation import check_count
from hierbandit.data import Trials
from hierbandit.results.fit import Fit

# The lowest bin is open at 0, so probabilities of exactly 0 are raised to this value.
_MIN_BINNED_PROBABILITY = 1e-300


def one_step_ahead(fit: Fit, draws: int = 100) -> pd.DataFrame:
    """Predict each scored choice from the observed history, averaging over the posterior.

    This favours any model that tends to repeat the previous choice; `predictive_check` does not.

    Returns
    -------
    DataFrame
        The scored rows, with each ``probability_<arm>``, and ``predicted``, that of the chosen arm.
        An arm that is not offered has probability 0. With contexts, there is a column ``context``.
    """
    trials = fit.trials
    beliefs = fit.beliefs(draws)
    design_columns = [*trials.games.columns, "trial", *(["context"] if trials.contexts else [])]
    table = beliefs[[*design_columns, "choice", *_list_probability_columns(trials)]]
    probabilities = _gather_by_position(beliefs, trials)
    predicted = probabilities[np.arange(len(trials)), trials.choice_sets.chosen_position]
    predicted_column = pd.DataFrame({"predicted": predicted}, table.index)
    return mark_table(pd.concat([table, predicted_column], axis=1)[trials.codes.scored], fit)


def calibration(fit: Fit, bins: int = 10, draws: int = 100) -> pd.DataFrame:
    """Bin the `one_step_ahead` probabilities of all offered arms, and compare with choice rates.

    Returns
    -------
    DataFrame
        For each bin, the mean ``predicted`` probability, the ``observed`` proportion of choices,
        and the count ``n``.
    """
    check_count("bins", bins, 1)
    trials = fit.trials
    choice_sets = trials.choice_sets
    rows, positions = np.nonzero(choice_sets.is_offered & trials.codes.scored[:, None])
    table = pd.DataFrame(
        {
            "predicted": _gather_by_position(fit.beliefs(draws), trials)[rows, positions],
            "observed": choice_sets.chosen_position[rows] == positions,
        }
    )
    edges = np.linspace(0, 1, bins + 1).tolist()
    intervals = pd.cut(table["predicted"].clip(_MIN_BINNED_PROBABILITY, 1), edges).rename("bin")
    by_bin = table.groupby(intervals, observed=True)
    return mark_table(by_bin.mean().assign(n=by_bin.size()), fit)


def _list_probability_columns(trials: Trials) -> list[str]:
    return [f"probability_{arm}" for arm in trials.arms]


def _gather_by_position(beliefs: pd.DataFrame, trials: Trials) -> FloatArray:
    """Return the probabilities of `Fit.beliefs` by row and position; 0 where nothing is offered.

    Only the offered entries are read, because the columns by label may be many and sparse.
    """
    offered = trials.choice_sets.arm
    rows, positions = np.nonzero(offered >= 0)
    arms = offered[rows, positions]
    arm_ends = np.bincount(arms, minlength=len(trials.arms)).cumsum()
    entries_by_arm = np.split(np.argsort(arms, kind="stable"), arm_ends[:-1])
    probabilities = np.zeros(offered.shape)
    for column, entries in zip(_list_probability_columns(trials), entries_by_arm, strict=True):
        probabilities[rows[entries], positions[entries]] = beliefs[column].iloc[rows[entries]]
    return probabilities

"""Model-free data-quality statistics for each subject."""

import numpy as np
import pandas as pd
from scipy import stats

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit.data.choice_sets import ChoiceSets
from hierbandit.data.codes import Codes
from hierbandit.data.ordered_frame import build_ordered_frame

_ONE_ARM_THRESHOLD = 0.95
_SIGNIFICANCE_LEVEL = 0.025


def compute_quality_table(
    codes: Codes, choice_sets: ChoiceSets, game_subject_index: IntArray
) -> pd.DataFrame:
    """Return the table of `Trials.quality`, given the subject index of each game."""
    rows = build_ordered_frame(codes, choice_sets)
    rows["subject"] = game_subject_index[rows["game"]]
    rows["position"] = choice_sets.chosen_position[rows["row"]]
    rows["offered_count"] = choice_sets.is_offered.sum(axis=1)[rows["row"]]
    trial_counts = np.bincount(game_subject_index, codes.lengths).astype(np.int64)

    def sum_free_trials(values: FloatArray | BoolArray) -> FloatArray:
        return np.asarray(np.bincount(rows["subject"], np.where(rows["free"], values, 0.0)))

    choice_counts = sum_free_trials(np.ones(len(rows)))
    top_counts = {"top_arm": _count_modal_choices(rows, "arm")}
    if codes.offered is not None:
        top_counts["top_position"] = _count_modal_choices(rows, "position")

    # Under random choice, choosing a greedy arm is a Bernoulli variable with `chance_probability`.
    is_greedy = _find_greedy_arms(rows, choice_sets)
    chance_probability = is_greedy.sum(axis=1) / rows["offered_count"].clip(1).to_numpy()
    greedy_counts = sum_free_trials(is_greedy[np.arange(len(rows)), rows["position"]])
    expected_counts = sum_free_trials(chance_probability)
    count_variances = sum_free_trials(chance_probability * (1 - chance_probability))
    critical_value = stats.norm.isf(_SIGNIFICANCE_LEVEL)
    with np.errstate(invalid="ignore", divide="ignore"):
        top_fractions = {name: counts / choice_counts for name, counts in top_counts.items()}
        greedy_z_scores = (greedy_counts - expected_counts) / np.sqrt(count_variances)
        win_stay_z_scores = _compute_win_stay_z_scores(rows)
        is_above_chance = (greedy_z_scores > critical_value) | (win_stay_z_scores > critical_value)
        columns = {
            "trials": trial_counts,
            "missed": 1 - np.bincount(rows["subject"], rows["arm"] >= 0) / trial_counts,
            **top_fractions,
            "stay": rows.groupby("subject")["stay"].mean().to_numpy(),
            "best_so_far": greedy_counts / choice_counts,
            "chance": expected_counts / choice_counts,
            "one_arm": np.max(list(top_fractions.values()), axis=0) >= _ONE_ARM_THRESHOLD,
            "at_chance": ~is_above_chance,
        }
    return pd.DataFrame(columns)


def _count_modal_choices(rows: pd.DataFrame, column: str) -> IntArray:
    """Return each subject's number of free choices that have the most frequent `column` value."""
    counts = rows.groupby(["subject", column])["free"].sum()
    return counts.groupby("subject").max().to_numpy(dtype=np.int64)


def _find_greedy_arms(rows: pd.DataFrame, choice_sets: ChoiceSets) -> BoolArray:
    """Return, by row and position, whether an arm has the highest running mean of those offered.

    The mean is over the arm's earlier outcomes in the game. Without any, it is the grand mean.
    """
    slots = choice_sets.slot[rows["row"]]
    row_index, position = np.nonzero(slots >= 0)
    slot_keys = rows["game"].to_numpy()[row_index] * choice_sets.slot_count
    slot_keys += slots[row_index, position]
    centered_outcomes = (rows["outcome"] - rows["outcome"].mean()).to_numpy()[row_index]
    is_chosen = rows["position"].to_numpy()[row_index] == position
    is_observed = is_chosen & ~np.isnan(centered_outcomes)
    increments = pd.DataFrame(
        {"sum": np.where(is_observed, centered_outcomes, 0), "count": is_observed.astype(int)}
    )
    previous_totals = increments.groupby(slot_keys).cumsum() - increments
    means = previous_totals["sum"] / previous_totals["count"].clip(1)
    running_means = np.full(slots.shape, -np.inf)
    running_means[row_index, position] = means.round(9)
    return np.asarray((running_means == running_means.max(axis=1, keepdims=True)) & (slots >= 0))


def _compute_win_stay_z_scores(rows: pd.DataFrame) -> FloatArray:
    """Return each subject's z score for the correlation of staying with the previous outcome.

    Both are centered for each number of offered arms, which sets the chance level of staying.
    """
    subject_index = rows["subject"]
    pairs = pd.DataFrame({"previous_outcome": rows["outcome"].shift(), "stay": rows["stay"]})
    pairs = pairs.mask(pairs.isna().any(axis=1), axis=0)
    means = pairs.groupby([subject_index, rows["offered_count"]]).transform("mean")
    previous_outcome, stay = (pairs - means).fillna(0).to_numpy().T
    cross_products = np.bincount(subject_index, previous_outcome * stay)
    outcome_squares = np.bincount(subject_index, previous_outcome**2)
    stay_squares = np.bincount(subject_index, stay**2)
    pair_counts = np.bincount(subject_index, pairs["stay"].notna())
    return np.asarray(cross_products * np.sqrt(pair_counts / (outcome_squares * stay_squares)))

"""Covariates, payoffs, scored trials, and outcomes under ``available=``."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hierbandit.data import read_trials

NAN = np.nan


def read_pairs(columns=None, **arguments):
    defaults = {
        "subject": 1,
        "left": ["A", "C", "B", "A"],
        "right": ["B", "A", "C", None],
        "choice": ["A", "A", None, "A"],
        "x": [3.0, 4.0, None, 6.0],
        "y": [5.0, 7.0, 8.0, None],
        "reward": [3, 7, None, 6],
    }
    table = pd.DataFrame(defaults | (columns or {})).dropna(axis="columns", how="all")
    return read_trials(table, **{"available": ["left", "right"]} | arguments)


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        (["x", "y"], [[3, 5], [4, 7], [NAN, 8], [6, NAN]]),
        ({"right": "y", "left": "x"}, [[3, 5], [4, 7], [NAN, 8], [6, NAN]]),
        ({"A": "x", "B": "y", "C": -2}, [[3, 5], [-2, 4], [8, -2], [6, NAN]]),
        (["x", 0], [[3, 0], [4, 0], [NAN, 0], [6, NAN]]),
    ],
)
def test_read_trials_arm_covariate_is_by_position(sources, expected):
    assert_array_equal(read_pairs(arm_covariates={"m": sources}).codes.covariates["m"], expected)


def test_read_trials_trial_covariates_parses_text_and_booleans():
    columns = {"pupil": ["0,5", "1,25", "?", "2"], "cued": [True, False, None, True]}
    trials = read_pairs(columns, trial_covariates=["pupil", "cued"])
    assert_array_equal(trials.codes.covariates["pupil"], [0.5, 1.25, NAN, 2])
    assert_array_equal(trials.codes.covariates["cued"], [1, 0, NAN, 1])
    assert trials.input_columns == ("left", "right", "pupil", "cued")


@pytest.mark.parametrize(
    ("columns", "arguments", "message"),
    [
        ({}, {"arm_covariates": {"m": {"A": "x", "B": "y"}}}, "'C' has none"),
        ({}, {"arm_covariates": {"m": {"A": 1, "B": 1, "C": 1, "Z": 1}}}, "'Z', which is not"),
        ({}, {"arm_covariates": {"m": ["x"]}}, "one entry for each"),
        ({}, {"arm_covariates": {"m": "x"}}, "Pass a dict"),
        ({}, {"arm_covariates": {"m": ["x", NAN]}}, "finite number"),
        ({}, {"arm_covariates": {"m": ["y", "x"]}}, "'y', row 3: an empty cell"),
        ({}, {"arm_covariates": ["x", "y"]}, "must be a dict"),
        ({}, {"arm_covariates": {"x": [1, 2]}, "trial_covariates": ["x"]}, "'x' is used twice"),
        ({}, {"arm_covariates": {"forced": [1, 2]}}, "reserved"),
        ({"a b": 1}, {"trial_covariates": ["a b"]}, "not a Python identifier"),
        ({}, {"trial_covariates": ["reward"]}, "must not depend on the choice"),
        ({"z": [1, -999, 2, 3]}, {"trial_covariates": ["z"]}, "row 1: -999.*verbatim='z'"),
        ({"z": [1, np.inf, 2, 3]}, {"trial_covariates": ["z"]}, "row 1: inf is not a finite"),
        ({}, {"payoffs": ["y", "x"]}, "row 0, the reward of the arm 'A' is 3, but .* 5"),
        ({"x": [3, 4, 5, None]}, {"payoffs": ["x", "y"]}, "row 3.*no value"),
        ({}, {"loss_payoffs": ["x", "y"]}, "requires payoffs="),
        ({"z": [1, -2, 1, 1]}, {"payoffs": ["x", "y"], "loss_payoffs": ["z", 1]}, "both signs"),
        ({}, {"reward": {"A": "x", "B": "x", "C": "y"}}, "'x' to two arms.*row 0"),
        ({"s": [1, 2, 1, 1]}, {"scored": "s"}, "'s', row 1: 2 is not a valid flag"),
        ({"s": [0, 0, 1, 1]}, {"scored": "s"}, "selects no free choice"),
    ],
)
def test_read_trials_invalid_design_argument_raises(columns, arguments, message):
    with pytest.raises(ValueError, match=message):
        read_pairs(columns, **arguments)


def test_read_trials_keys_both_labels_and_columns_raises():
    columns = {"left": ["left", "right"] * 2, "right": ["right", "left"] * 2, "choice": "left"}
    with pytest.raises(ValueError, match="both labels and columns"):
        read_pairs(columns | {"reward": 1}, arm_covariates={"m": {"left": 1, "right": 2}})


@pytest.mark.parametrize("reward", [None, [3, 7, None, 6]])
def test_read_trials_payoffs_shows_only_chosen_outcome(reward):
    trials = read_pairs({"reward": reward}, payoffs=["x", "y"])
    assert_array_equal(trials.codes.payoffs[:, 0], [[3, 5], [4, 7], [NAN, 8], [6, NAN]])
    assert_array_equal(trials.frame["reward"], [3, 7, NAN, 6])
    assert trials.payoff_columns == ("x", "y")
    assert trials.fingerprint == read_pairs().fingerprint
    reread = read_trials(trials.frame, available=["left", "right"], payoffs=["x", "y"])
    assert_array_equal(reread.codes.payoffs, trials.codes.payoffs)


def test_read_trials_loss_payoffs_are_magnitudes_withheld_with_reward():
    columns = {"reward": [3, None, None, 6], "cost": [-1, -2, -3, -4]}
    codes = read_pairs(columns, payoffs=["x", "y"], loss_payoffs=["cost", 0]).codes
    assert_array_equal(codes.payoffs[:, 1], [[1, 0], [2, 0], [3, 0], [4, NAN]])
    assert codes.seen.row.tolist() == [0, 3]
    assert codes.seen.outcome.tolist() == [[3, 1], [6, 4]]


def test_read_trials_payoff_codes_use_reward_values():
    columns = {"reward": [1, 0, None, 1], "x": "win", "y": "lose"}
    codes = read_pairs(columns, payoffs=["x", "y"], reward_values={"win": 1, "lose": 0}).codes
    assert codes.payoffs[0].tolist() == [[1, 0]]


def test_read_trials_payoff_column_named_outcome_is_not_the_reward():
    columns = {"reward": None, "outcome": [3, 4, 5, 6]}
    assert_array_equal(read_pairs(columns, payoffs=["outcome", 0]).codes.reward, [3, 0, NAN, 6])


def test_read_trials_outcome_of_absent_arm_is_ignored():
    columns = {"b": [5, "text", 1, -999], "c": [-999, 2, 1, 0]}
    trials = read_pairs(columns, reward={"A": "x", "B": "b", "C": "c"})
    rows, arms, outcomes = trials.codes.seen
    expected = [(0, 0, 3), (0, 1, 5), (1, 0, 4), (1, 2, 2), (3, 0, 6)]
    assert sorted(zip(rows, arms, outcomes[:, 0], strict=True)) == expected
    assert_array_equal(trials.frame["seen_reward_C"], [NAN, 2, 1, NAN])


@pytest.mark.parametrize("scored", ["s", {"s": "yes"}, lambda rows: rows["s"] == "yes"])
def test_read_trials_scored_splits_free_choices(scored):
    codes = read_pairs({"s": ["no", "yes", None, "yes"]}, scored=scored).codes
    assert codes.scored.tolist() == [False, True, False, False]
    assert codes.unscored.tolist() == [True, False, False, False]


def test_read_trials_scored_everywhere_keeps_fingerprint():
    assert read_pairs({"s": True}, scored="s").fingerprint == read_pairs().fingerprint


@pytest.mark.parametrize(
    ("rewards", "is_accepted"),
    [
        ([10, 1, 10, 10, 1, None, None, None], True),
        ([10, 1, *[None] * 8, 10, 1], True),
        ([10, None, 10, 10, None, 10, None, None], False),
        ([None] * 10, False),
    ],
)
def test_read_trials_empty_rewards_are_accepted_only_as_a_phase(rewards, is_accepted):
    table = pd.DataFrame({"subject": 1, "l": "B", "r": "A", "choice": "A", "reward": rewards})
    if is_accepted:
        codes = read_trials(table, available=["l", "r"]).codes
        assert codes.scored.all()
        assert len(codes.seen.row) == table["reward"].count()
    else:
        with pytest.raises(ValueError, match="would be a withheld outcome"):
            read_trials(table, available=["l", "r"])


def test_repr_design_arguments_lists_each():
    trials = read_pairs(
        {"cue": [1, 2, 1, 2], "s": [0, 1, 1, 1]},
        context="cue",
        arm_covariates={"m": ["x", "y"]},
        trial_covariates=["x"],
        payoffs=["x", "y"],
        scored="s",
    )
    assert repr(trials).splitlines()[4:] == [
        "  contexts   2 (1, 2)",
        "  offered    1 to 2 arms per trial",
        "  sets       3 ({'A', 'B'}, {'A', 'C'}, {'A'})",
        "  games      1, of length 4",
        "  trials     4 (1 missed, 0 forced, 0 withheld, 1 unscored, 1 with one arm)",
        "  covariates m (per arm), x (per trial)",
        "  payoffs    in 'x', 'y'",
    ]

"""Validation of covariates by Trials.by_game."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from trial_tables import (
    TABLE_DIRECTORY,
    load_table,
    make_study_table,
    make_two_subject_table,
)

from hierbandit.data import read_trials


def test_by_game_valid_columns_returns_one_row_per_game():
    trials = read_trials(
        make_two_subject_table(age=[40, 40, 20, 20], code=["01", "01", "02", "02"])
    )
    expected = pd.DataFrame({"age": [20, 40], "code": ["02", "01"], "subject": ["a", "b"]})
    assert_frame_equal(trials.by_game(["age", "code", "subject"]), expected)
    assert trials.by_game([]).shape == (2, 0)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"ages": 1}, "no column 'age'. Did you mean 'ages'"),
        ({"age": [1, 1, 2, None]}, r"'age' is missing .* row 3 \(subject 'a', game 1\)"),
        ({"age": [1, 5, 2, 2]}, r"'age' changes .* from 1 to 5 in row 1 \(subject 'b', game 1\)"),
        (
            {"age": ["20", "20", "1,250", "1,250"]},
            "'1,250' in row 2 .* cannot be parsed as a number",
        ),
    ],
)
def test_by_game_unusable_column_raises(columns, message):
    with pytest.raises(ValueError, match=message):
        read_trials(make_two_subject_table(**columns)).by_game(["age"])


@pytest.mark.parametrize(
    ("name", "column", "message"),
    [
        ("people_case", "group", r"'Patient' in .*subject 3.*spelling of 'patient'"),
        ("people_999", "age", r"-999 in .*subject 3.*missing-value code"),
    ],
)
def test_by_game_invalid_covariate_raises(name, column, message):
    path = TABLE_DIRECTORY / f"{name}.csv"
    trials = read_trials(TABLE_DIRECTORY / "trials.csv")
    with pytest.raises(ValueError, match=f"{message}.*verbatim='{column}'"):
        trials.join(path).by_game(column)
    expected = load_table(name)[column].tolist()
    assert trials.join(path, verbatim=column).by_game(column)[column].tolist() == expected
    trials = read_trials(TABLE_DIRECTORY / "trials.csv", subjects=path, verbatim=column)
    assert trials.by_game(column)[column].tolist() == expected


@pytest.mark.parametrize(
    "values",
    [
        ["a", "b", "a ", "b"],
        pd.Categorical(["a", "b", "A", "b"]),
        ["a", "b", "n/a", "b"],
        [21, 34, 99, 25],
        [21, 34, -1, 25],
        ["21", "34", "40", "25"],
    ],
)
def test_by_game_other_invalid_covariate_raises(values):
    trials = read_trials(make_study_table()).join(
        pd.DataFrame({"subject": range(1, 5), "x": values})
    )
    with pytest.raises(ValueError, match="verbatim='x'"):
        trials.by_game("x")


def test_by_game_zero_padded_ages_are_numbers():
    trials = read_trials(TABLE_DIRECTORY / "trials.csv").join(TABLE_DIRECTORY / "people_zeros.csv")
    assert trials.by_game("age")["age"].tolist() == [8, 9, 10, 11, 12, 10]

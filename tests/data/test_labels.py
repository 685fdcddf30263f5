"""Subject, condition and game labels."""

import pandas as pd
import pytest
from trial_tables import (
    make_small_table,
    make_study_table,
)

from hierbandit.data import read_trials


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["7", "007", "x", "10"], ("007", "7", "10", "x")),
        (["JB", "NA", "JB", "KL"], ("JB", "KL", "NA")),
        ([10, 9, 10, 9], (9, 10)),
        (["1", "2", "1", "2"], ("1", "2")),
        ([7, "7", "b", " b"], ("7", "b")),
    ],
)
def test_read_trials_subject_labels_keep_type_and_sort_naturally(labels, expected):
    assert read_trials(make_small_table(subject=labels)).subjects == expected


def test_read_trials_conditions_are_ordered_categorical():
    levels = pd.Categorical(["high", "high", "low", "low"], ["low", "unused", "high"])
    assert read_trials(make_small_table(condition=levels, game=[1, 1, 2, 2])).conditions == (
        "low",
        "high",
    )
    numbered = read_trials(make_small_table(condition=[10, 10, 9, 9], game=[1, 1, 2, 2]))
    assert numbered.games["condition"].cat.categories.tolist() == [9, 10]


def test_read_trials_several_key_columns_gives_combined_labels():
    source = make_small_table(day=[2, 2, 10, 10], game=[1, 2, 1, 1], lake="x")
    trials = read_trials(source, game=["day", "game"], condition=["lake", "day"])
    assert trials.games["game"].tolist() == ["2/1", "2/2", "10/1"]
    assert trials.conditions == ("x/2", "x/10")
    assert list(trials.frame)[6:] == ["day", "game_original", "lake"]


@pytest.mark.parametrize("label", ["NA", "#N/A", "#REF!", "-", "-999", "High_Risk"])
def test_read_trials_invalid_condition_label_raises(label):
    table = make_study_table()
    table["condition"] = table["game"].map({1: "high risk", 2: "high risk", 3: label})
    with pytest.raises(ValueError, match=r"'condition', row 20: .*verbatim='condition'"):
        read_trials(table)
    trials = read_trials(table, verbatim="condition")
    assert set(trials.conditions) == {"high risk", label}
    assert read_trials(trials.frame).fingerprint == trials.fingerprint


@pytest.mark.parametrize("label", ["NA", "S1"])
def test_read_trials_invalid_subject_label_raises(label):
    table = make_study_table()
    table["subject"] = ("s" + table["subject"].astype(str)).mask(table.index < 10, label)
    with pytest.raises(ValueError, match=r"'subject', row 0: .*verbatim='subject'"):
        read_trials(table)

"""Missed-trial codes and declared arms."""

import numpy as np
import pandas as pd
import pytest
from trial_tables import (
    make_small_table,
    make_study_table,
)

from hierbandit.data import read_trials


@pytest.mark.parametrize(
    "missed", [None, np.nan, pd.NA, "", " ", "NA", "NaN", "None", "null", "No Response", "TIMEOUT"]
)
def test_read_trials_default_missed_code_is_not_an_arm(missed):
    trials = read_trials(
        make_small_table(choice=[1, missed, "2.0", 1.0], reward=[1, "too slow", 0, 1])
    )
    assert trials.arms == (1, 2)
    assert trials.codes.arm.tolist() == [0, -1, 1, 0]


def test_read_trials_declared_arms_keep_order_and_override_missed_codes():
    trials = read_trials(make_small_table(choice=["none", "1", None, 1.0]), arms=[3, "none", 1])
    assert trials.arms == (3, "none", 1)
    assert trials.codes.arm.tolist() == [1, 2, -1, 2]


def test_read_trials_unmatched_missed_code_with_three_labels_raises():
    table = make_study_table()
    assert read_trials(table, missed=-1).arms == (1, 2)
    with pytest.raises(ValueError, match=r"missed=\[4\] matches nothing"):
        read_trials(table.assign(choice=table["trial"] % 3 + 1), missed=4)

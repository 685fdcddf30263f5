"""Trials.exclude with IDs and masks."""

import numpy as np
import oracles
import pandas as pd
import pytest
from trial_tables import (
    TABLE_DIRECTORY,
    load_table,
    make_study_table,
)

from hierbandit.data import read_trials

RANDOM_TABLE = oracles.generate_trial_table(1, 3, [8, 5], irregular=True)


def test_exclude_mask_indexed_by_row_number_raises():
    trials = read_trials(TABLE_DIRECTORY / "trials.csv")
    subject_table = load_table("people_exclude")
    is_old = subject_table["age"] > 60
    for selection in (is_old, is_old.tolist(), is_old.astype("boolean"), is_old[1:]):
        with pytest.raises(ValueError, match=r"row numbers.*set_index"):
            trials.exclude(selection, "old")


@pytest.mark.parametrize("convert", [pd.Series, list, np.array])
def test_exclude_integer_flags_raises(convert):
    trials = read_trials(make_study_table().assign(subject=lambda table: table["subject"] - 1))
    with pytest.raises(ValueError, match="0/1 flags"):
        trials.exclude(convert([0, 0, 1, 0]), "old")


def test_exclude_mask_indexed_by_subject_selects_that_subject():
    trials = read_trials(TABLE_DIRECTORY / "trials.csv")
    subject_table = load_table("people_exclude")
    is_old = subject_table.set_index("subject")["age"] > 60
    identifiers = subject_table.loc[subject_table["age"] > 60, "subject"]
    for selection in (is_old, is_old.astype("boolean"), is_old.to_dict(), identifiers):
        assert trials.exclude(selection, "old").exclusions["subject"].tolist() == [3]


def test_exclude_subject_equals_filtered_source_and_is_recorded():
    trials = read_trials(RANDOM_TABLE).exclude([1], "asleep").exclude("1", "twice")
    assert trials.fingerprint == read_trials(RANDOM_TABLE.query("subject != 1")).fingerprint
    assert trials.exclusions.to_numpy().tolist() == [
        [1, "asleep", (RANDOM_TABLE["subject"] == 1).sum()]
    ]
    assert "1 (asleep)" in repr(trials)
    with pytest.raises(ValueError, match="no subject '7'"):
        trials.exclude(7, "unknown")

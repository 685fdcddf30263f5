"""Assignment of columns to roles."""

import pandas as pd
import pytest
from trial_tables import (
    make_small_table,
)

from hierbandit.data import read_trials


def test_read_trials_displaced_column_is_kept_with_suffix():
    source = make_small_table(
        trial=[1, 1, 2, 2], key=list("fjjf"), condition=[0, 1, 0, 1], choice_original="kept"
    )
    frame = read_trials(source, game="trial", choice="key", condition=None).frame
    assert frame["game"].tolist() == [1, 1, 2, 2]
    assert frame["trial"].tolist() == [1, 2, 1, 2]
    assert frame["choice_original"].tolist() == ["kept"] * 4
    assert frame["choice_original_2"].tolist() == [1, 2, 1, 2]
    assert frame["condition_original"].tolist() == [0, 1, 0, 1]


def test_read_trials_no_subject_column_requires_subject_none():
    source = make_small_table().drop(columns="subject")
    with pytest.raises(ValueError, match="subject=None"):
        read_trials(source)
    assert read_trials(source, subject=None).subjects == (1,)


def test_read_trials_hbayesdm_column_names_need_no_arguments():
    trials = read_trials(
        pd.DataFrame({"subjID": 5, "choice": [1, 2], "gain": [3, 0], "loss": [0, -2]})
    )
    assert (trials.subjects, trials.codes.seen.outcome.tolist()) == ((5,), [[3, 0], [0, 2]])

"""Row selection by where=, and detection of summary rows."""

import pandas as pd
import pytest
from trial_tables import (
    make_study_table,
)

from hierbandit.data import read_trials


def test_read_trials_totals_row_raises():
    table = pd.concat([make_study_table(), pd.DataFrame({"subject": ["Total"], "reward": 60})])
    with pytest.raises(ValueError, match=r"'Total' has a single row and no choice"):
        read_trials(table.drop(columns=["game", "trial"]))


def test_read_trials_where_distinguishes_padded_and_unpadded_ids():
    table = make_study_table()
    table["subject"] = table["subject"].map({1: "007", 2: "7", 3: "08", 4: "9"})
    assert read_trials(table, where={"subject": "007"}).subjects == ("007",)
    assert read_trials(table, where={"subject": ["7", 8, 9.0]}).subjects == ("7", "08", "9")
    with pytest.raises(ValueError, match=r"selects 7 .*'007', 7. Pass the intended label"):
        read_trials(table, where={"subject": 7})

"""Joining a subject table to the trials."""

import oracles
import pandas as pd
import pytest

import hierbandit as hb

RANDOM_TABLE = oracles.generate_trial_table(1, 3, [8, 5], irregular=True)


def test_join_any_id_type_or_order_matches_subjects(tmp_path):
    path = tmp_path / "people.csv"
    path.write_text("ID;Age;Group\n9;1;x\n2,0;30,5;b\n0;20;a\n1;;a\n")
    trials = hb.read_trials(RANDOM_TABLE).join(path, subject="id")
    assert trials.frame.groupby("subject")["Group"].first().tolist() == ["a", "a", "b"]
    with pytest.raises(ValueError, match=r"'Age' is missing .*subject 1"):
        trials.by_game(["age"])
    assert trials.exclude(1, "no age").by_game(["age"])["age"].tolist() == [20, 20, 30.5, 30.5]
    scores = pd.DataFrame({"subject": list("001122"), "game": [1, 0] * 3, "score": range(6)})
    assert trials.join(scores).by_game("score")["score"].tolist() == [1, 0, 3, 2, 5, 4]


@pytest.mark.parametrize(
    ("subject_columns", "message"),
    [
        ({"subject": ["0", "01", "2"]}, "no row for subject '1'"),
        ({"subject": [0, 1, 2, 1]}, "row 3: 1 is a duplicate key"),
        ({"subject": [0, 1, 2], "reward": 5}, "column 'reward', whose name the trials use"),
        ({"who": [0, 1, 2]}, "subject=..."),
    ],
)
def test_read_trials_mismatched_subject_table_raises(subject_columns, message):
    with pytest.raises(ValueError, match=message):
        hb.read_trials(RANDOM_TABLE, subjects=pd.DataFrame(subject_columns))

"""Validation of arms that are inferred from the choices."""

import numpy as np
import pytest
from trial_tables import (
    TABLE_DIRECTORY,
    load_table,
    make_small_table,
    make_study_table,
)

from hierbandit.data import read_trials


def replace_every_20th_row(table, **values):
    table = table.astype(dict.fromkeys(values, object))
    for column, value in values.items():
        table.loc[table.index % 20 == 7, column] = value
    return table


@pytest.mark.parametrize(("label", "count"), [(-1, 1), (99, 40), ("space", 40), (0, 5)])
def test_read_trials_rare_label_raises_unless_declared(label, count):
    source = make_small_table(choice=[1, 2] * 250 + [label] * count, reward=1)
    with pytest.raises(ValueError, match=rf"'choice', row 500: {label!r} is only {count} .*arms="):
        read_trials(source)
    assert len(read_trials(source, arms=[1, 2, label]).arms) == 3


def test_read_trials_infrequent_consecutive_arm_is_accepted():
    assert read_trials(make_small_table(choice=[1, 2] * 250 + [3] * 30, reward=1)).arms == (1, 2, 3)


@pytest.mark.parametrize("name", ["two_pairs", "new_arms_each_game"])
def test_read_trials_disjoint_label_sets_raises(name):
    with pytest.raises(ValueError, match=r"'choice', line \d+ .*never occurs.*relabel.*arms="):
        read_trials(TABLE_DIRECTORY / f"{name}.csv")
    labels = sorted(load_table(name)["choice"].unique())
    assert len(read_trials(TABLE_DIRECTORY / f"{name}.csv", arms=labels).arms) == 4


def test_read_trials_different_labels_per_subject_raises():
    table = make_study_table()
    keys = np.array([["f", "j"], ["d", "k"]])[table["subject"] % 2, table["choice"] - 1]
    with pytest.raises(ValueError, match=r"never occurs in a game with any of 'd', 'k'"):
        read_trials(table.assign(choice=keys))


def test_read_trials_label_sets_linked_by_other_games_are_accepted():
    table = make_study_table()
    assert len(read_trials(table.assign(choice=table["choice"] + table["game"])).arms) == 4


def test_read_trials_zero_as_missed_code_raises_with_missed_hint():
    with pytest.raises(ValueError, match=r"'choice', line 5 .*missed=\[0\]"):
        read_trials(TABLE_DIRECTORY / "missed_zero.csv")
    trials = read_trials(TABLE_DIRECTORY / "missed_zero.csv", missed=0)
    assert (trials.arms, trials.codes.scored.sum()) == ((1, 2), 38)


@pytest.mark.parametrize("reward", [0, None, -1, "unchanged"])
@pytest.mark.parametrize(
    ("arms", "code"),
    [("fj", "miss"), ("fj", "too slow"), ("fj", "[]"), ("fj", "#DIV/0!"), ([1, 2], 9), ([1, 2], 0)],
)
def test_read_trials_missed_trial_code_raises_with_missed_hint(arms, code, reward):
    table = make_study_table()
    table["choice"] = table["choice"].map(dict(enumerate(arms, start=1)))
    changes = {"choice": code} | ({} if reward == "unchanged" else {"reward": reward})
    table = replace_every_20th_row(table, **changes)
    with pytest.raises(ValueError, match=r"'choice', row 7: .*missed="):
        read_trials(table)
    assert read_trials(table, missed=code).codes.scored.sum() == 114


@pytest.mark.parametrize("row_count", [6, 40])
def test_read_trials_unknown_label_without_outcomes_raises_with_missed_hint(row_count):
    table = make_study_table()
    table.loc[table.sample(row_count, random_state=1).index, ["choice", "reward"]] = 3, 0
    with pytest.raises(ValueError, match=rf"never has a reward in its {row_count} rows.*missed="):
        read_trials(table)


def test_read_trials_overlapping_codings_between_subjects_raise():
    table = make_study_table(subject_count=6, game_count=4)
    table["choice"] -= table["subject"] > 3  # Some subjects' arms are 0 and 1, not 1 and 2.
    with pytest.raises(ValueError, match=r"row 0: 2 never occurs in a game with any of 0"):
        read_trials(table)

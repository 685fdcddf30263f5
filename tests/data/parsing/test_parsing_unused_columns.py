"""Detection of unused columns that could have an unassigned role."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from trial_tables import (
    TABLE_DIRECTORY,
    make_study_table,
)

from hierbandit.data import read_trials


@pytest.mark.parametrize(
    ("name", "message", "game", "game_count"),
    [
        ("sessions", r"'session', line 17 .*game=\['session', 'game'\]", ["session", "game"], 9),
        ("psychopy_blocks", r"line 7 .*game='blocks.thisRepN'", "blocks.thisRepN", 3),
    ],
)
def test_read_trials_merged_games_raises_with_game_hint(name, message, game, game_count):
    with pytest.raises(ValueError, match=message):
        read_trials(TABLE_DIRECTORY / f"{name}.csv")
    assert (
        read_trials(TABLE_DIRECTORY / f"{name}.csv", game=game).codes.lengths.tolist()
        == [5] * game_count
    )


@pytest.mark.parametrize("column", ["BlockList", "problem", "Run Nr", "lake"])
def test_read_trials_unassigned_game_column_raises_with_game_hint(column):
    table = make_study_table().drop(columns="trial").rename(columns={"game": column})
    with pytest.raises(ValueError, match=rf"row 10: .*game='{column}'.*game=None"):
        read_trials(table)
    assert len(read_trials(table, game=None).games) == 4


def test_read_trials_restarting_counter_of_any_name_raises_with_game_hint():
    table = make_study_table().rename(columns={"trial": "step"})
    table["scene"] = table.pop("game").map({1: "sea", 2: "hill", 3: "wood"})
    with pytest.raises(ValueError, match=r"'step', row 10: 1 restarts a counter.*game='scene'"):
        read_trials(table)


@pytest.mark.parametrize("game", [None, "game"])
def test_read_trials_explicit_game_disables_counter_check_and_round_trips(game):
    table = make_study_table().assign(trial=np.arange(120) % 30)
    table = table.assign(block=table["trial"] // 5, step=table["trial"] % 5)
    trials = read_trials(table, game=game)
    assert len(trials.games) == (12 if game else 4)
    arguments = {"game": game} if game else {}
    assert read_trials(trials.frame, **arguments).fingerprint == trials.fingerprint


def test_read_trials_unrelated_extra_columns_are_accepted():
    table = make_study_table(game_count=1, trial_count=60).drop(columns="game")
    streak = table.groupby((table["reward"] == 0).cumsum()).cumcount()
    extra_columns = {
        "score": table.groupby("subject")["reward"].cumsum(),
        "streak": streak,
        "session": 1,
        "reversed": (table["trial"] > 30).astype(int),
        "trial_index": 3 * table["trial"],
        "is_forced": False,
        "rt": np.random.default_rng(0).integers(300, 900, len(table)),
    }
    actual = read_trials(table.assign(**extra_columns).drop(columns="trial"))
    assert actual.fingerprint == read_trials(table).fingerprint


def test_read_trials_unassigned_trial_column_raises_with_trial_hint():
    with pytest.raises(ValueError, match=r"line 3 .*trial='trial_number'.*trial=None"):
        read_trials(TABLE_DIRECTORY / "trial_number.csv")
    trials = read_trials(TABLE_DIRECTORY / "trial_number.csv", trial="trial_number")
    assert trials.codes.time[:5].tolist() == [0, 9, 10, 11, 1]


def test_read_trials_unassigned_trial_column_with_gaps_raises_with_trial_hint():
    with pytest.raises(ValueError, match="trial='TrialNr'"):
        read_trials(make_study_table().drop(index=4).rename(columns={"trial": "TrialNr"}))


@pytest.mark.parametrize(
    ("column", "labels", "forced"),
    [
        ("is_forced", (True, False), "is_forced"),
        ("FreeChoice", (0, 1), {"FreeChoice": 0}),
        ("kind", ("forced", "free"), lambda rows: rows["kind"] == "forced"),
    ],
)
def test_read_trials_unassigned_forced_column_raises_with_forced_hint(column, labels, forced):
    table = make_study_table()
    table[column] = np.where(table["trial"] <= 4, *labels)
    with pytest.raises(ValueError, match=f"'{column}', row 4: .*forced=None"):
        read_trials(table)
    assert_array_equal(read_trials(table, forced=forced).codes.scored, table["trial"] > 4)
    assert read_trials(table, forced=None).codes.scored.all()


def test_read_trials_unassigned_loss_column_raises_with_loss_hint():
    table = make_study_table().assign(punishment=np.arange(120) % 3 == 2)
    with pytest.raises(ValueError, match=r"row 2: .*loss='punishment'.*loss=None"):
        read_trials(table)

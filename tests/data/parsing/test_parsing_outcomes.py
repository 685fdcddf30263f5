"""Losses, and the outcomes of unchosen arms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from trial_tables import (
    TABLE_DIRECTORY,
)

from hierbandit.data import read_trials

FULL_FEEDBACK_TABLE = pd.DataFrame(
    {
        "subject": 1,
        "choice": ["f", "j", None, "j"],
        "won_f": [1, 0, 1, None],
        "won_j": [0, 0, 1, 1],
        "lost_f": [0, -1, 0, None],
        "lost_j": [-1, 0, 0, -1],
    }
)
COLUMNS_BY_ARM = {"reward": {"j": "won_j", "f": "won_f"}, "loss": {"f": "lost_f", "j": "LOST_J"}}
REWARD_TABLE = pd.DataFrame({"subject": 1, "choice": [1, 2] * 20, "reward": [1, 0, 0, 1] * 10})


def list_observed_outcomes(trials):
    return sorted(np.column_stack(trials.codes.seen).tolist())


def test_read_trials_full_feedback_keeps_outcomes_except_of_missed_trials():
    trials = read_trials(FULL_FEEDBACK_TABLE, **COLUMNS_BY_ARM)
    expected = [[0, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 1], [1, 1, 0, 0], [3, 1, 1, 1]]
    assert list_observed_outcomes(trials) == expected
    assert_array_equal(trials.frame[["reward", "loss"]], [[1, 0], [0, 0], [np.nan] * 2, [1, -1]])
    assert "wins and losses of chosen and other arms" in repr(trials)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}])
def test_read_trials_exported_full_feedback_frame_has_same_fingerprint(tmp_path, options):
    trials = read_trials(FULL_FEEDBACK_TABLE, **COLUMNS_BY_ARM)
    trials.frame.to_csv(tmp_path / "exported.csv", index=False, **options)
    for reloaded in (read_trials(tmp_path / "exported.csv"), read_trials(trials.frame[::-1])):
        assert reloaded.fingerprint == trials.fingerprint


def test_fingerprint_depends_on_outcomes_but_not_loss_sign():
    loss = np.arange(40) % 3 == 0
    tables = [
        REWARD_TABLE,
        REWARD_TABLE.assign(loss=loss),
        REWARD_TABLE.assign(loss=~loss),
        REWARD_TABLE.assign(seen_reward_1=0),
    ]
    fingerprints = [read_trials(table).fingerprint for table in tables]
    assert len(set(fingerprints)) == 4
    assert (
        read_trials(REWARD_TABLE.assign(punish=-1 * loss), loss="punish").fingerprint
        == fingerprints[1]
    )
    assert read_trials(tables[1], loss=None).fingerprint == fingerprints[0]


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (FULL_FEEDBACK_TABLE, {"reward": {"f": "won_f"}}, "'j' has none"),
        (
            FULL_FEEDBACK_TABLE,
            {"reward": {"f": "won_f", "k": "won_j"}},
            "'k', which is not among the arms",
        ),
        (FULL_FEEDBACK_TABLE, {"reward": {"f": "won_f", "j": "wonj"}}, "Did you mean 'won_j'"),
        (
            FULL_FEEDBACK_TABLE,
            COLUMNS_BY_ARM | {"loss": "lost_j"},
            "row 1.* only one of a reward and a loss for the arm",
        ),
        (REWARD_TABLE.assign(loss=[None, *[0] * 39]), {}, "row 0.* Write 0 where"),
        (REWARD_TABLE.assign(loss=[1, 1, -1, *[0] * 37]), {}, "both signs, as in row 2"),
        (
            REWARD_TABLE.assign(loss=1 - REWARD_TABLE["reward"]),
            {},
            "redundant with the reward.* loss=None",
        ),
        (REWARD_TABLE.assign(loss="some"), {}, "'loss', row 0"),
        (REWARD_TABLE.assign(seen_reward_3=1), {}, "not among the arms"),
    ],
)
def test_read_trials_invalid_outcome_columns_raises(table, arguments, message):
    with pytest.raises(ValueError, match=message):
        read_trials(table, **arguments)


def test_read_trials_explicit_loss_redundant_with_reward_reads():
    assert read_trials(REWARD_TABLE.assign(loss=1 - REWARD_TABLE["reward"]), loss="loss").has_losses


def test_read_trials_loss_that_flags_the_lowest_reward_raises():
    with pytest.raises(ValueError, match=r"'loss', line 3 .*loss=None.*loss='loss'"):
        read_trials(TABLE_DIRECTORY / "loss_flag.csv")
    assert not read_trials(TABLE_DIRECTORY / "loss_flag.csv", loss=None).has_losses

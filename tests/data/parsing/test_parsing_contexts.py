"""``context=``."""

import pandas as pd
import pytest

from hierbandit.data import read_trials


def make_cue_table(**columns):
    defaults = {"subject": 1, "cue": ["y", "x", None, "y"], "choice": [1, 2, None, 2], "reward": 1}
    return pd.DataFrame(defaults | columns)


def test_read_trials_context_keeps_time_and_plain_labels():
    trials = read_trials(make_cue_table(trial=[1, 2, 3, 5]), context="cue")
    assert (trials.arms, trials.contexts) == ((1, 2), ("x", "y"))
    assert trials.codes.context.tolist() == [1, 0, -1, 1]
    assert trials.codes.time.tolist() == [0, 1, 2, 4]
    assert trials.codes.offered is None
    assert list(trials.frame)[2:5] == ["trial", "context", "choice"]
    assert trials.input_columns == ("context", "cue")
    for context in ("cue", "context"):
        assert read_trials(trials.frame, context=context).fingerprint == trials.fingerprint


def test_read_trials_frame_with_rotating_context_is_readable():
    table = pd.DataFrame({"cue": [1, 2, 3] * 8, "game": [1] * 12 + [2] * 12, "choice": [1, 2] * 12})
    trials = read_trials(table.assign(subject=1, reward=1), context="cue")
    assert read_trials(trials.frame, context="cue").fingerprint == trials.fingerprint


def test_read_trials_several_context_columns_combines_labels():
    trials = read_trials(make_cue_table(block=[1, 1, 1, 2]), context=["cue", "block"])
    assert trials.contexts == ("x/1", "y/1", "y/2")
    assert trials.codes.context.tolist() == [1, 0, -1, 2]


@pytest.mark.parametrize(
    ("context", "expected_columns", "expected_contexts"),
    [
        (None, ["context"], ()),
        ("context", ["context"], (7, 8)),
        ("cue", ["context", "context_original"], ("x", "y")),
    ],
)
def test_read_trials_column_named_context_has_no_default_role(
    context, expected_columns, expected_contexts
):
    trials = read_trials(make_cue_table(context=[7, 8, 8, 7]), context=context)
    assert [name for name in trials.frame if name.startswith("context")] == expected_columns
    assert trials.contexts == expected_contexts


@pytest.mark.parametrize(
    ("cues", "message"),
    [
        (["y", None, None, "y"], "row 1: an empty cell is not a context label"),
        (["y", "NA", "NA", "y"], "row 1: 'NA' may be a missing-value placeholder"),
        (["y", "y", None, "Y"], "row 3: 'Y' may be a variant spelling"),
    ],
)
def test_read_trials_invalid_context_names_row(cues, message):
    with pytest.raises(ValueError, match=message):
        read_trials(make_cue_table(cue=cues), context="cue")


@pytest.mark.parametrize(("choices", "repeat_count"), [("ACBD", 2), ("AABC", 30)])
def test_read_trials_contexts_with_different_labels_raises(choices, repeat_count):
    table = pd.DataFrame({"choice": list(choices) * repeat_count, "subject": 1, "reward": 1})
    table["cue"] = table.index % 2
    with pytest.raises(ValueError, match=r"row \d: 'C' is never chosen in context 0.*available="):
        read_trials(table, context="cue")
    assert read_trials(table, context="cue", arms=sorted(set(choices))).codes.offered is None


def test_read_trials_short_context_lacking_a_label_is_accepted():
    table = pd.DataFrame({"choice": list("ABCAB"), "cue": [1, 1, 1, 2, 2]})
    assert read_trials(table.assign(subject=1, reward=1), context="cue").contexts == (1, 2)

"""read_trials on a corrupted simulated study gives the uncorrupted likelihood, or raises."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import oracles
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import hierbandit as hb

MODEL = hb.Model(hb.RL(), hb.Softmax())
PARAMETER_VALUES = {"prior_mean": 0.5, "epsilon": 0.3, "beta": 2.0}
SUBJECT_COUNT, GAME_COUNT, TRIAL_COUNT = 2, 6, 12


@cache
def simulate_study(seed, arm_count):
    """Return a simulated table with about 5% missed trials, and each subject's log-likelihood."""
    task = hb.Task(arm_count, TRIAL_COUNT, GAME_COUNT, hb.BetaRates(3, 3))
    frame = MODEL.simulate(task, SUBJECT_COUNT, seed=seed, **PARAMETER_VALUES).frame
    is_missed = np.random.default_rng(seed).random(len(frame)) < 0.05
    clean = frame[["subject", "game", "trial"]].assign(
        choice=frame["choice"].astype("Int64").mask(is_missed),
        reward=frame["reward"].mask(is_missed, 0),
    )
    arms = tuple(range(1, arm_count + 1))
    expected = sum_by_subject(
        clean, oracles.compute_log_likelihood(MODEL.agent, clean, arms, PARAMETER_VALUES)
    )
    table = clean.assign(
        subject="s" + clean["subject"].astype(str),
        choice=clean["choice"].map({1: "a", 2: "b", 3: "c"}),
    )
    assert_log_likelihood(hb.read_trials(table), expected)
    return table, expected


def sum_by_subject(table, log_probabilities):
    return np.bincount(table.groupby("subject").ngroup(), np.nan_to_num(log_probabilities))


def assert_log_likelihood(trials, expected):
    actual = sum_by_subject(trials.frame, MODEL.log_likelihood(trials, **PARAMETER_VALUES))
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


def draw_row_mask(draw, table):
    return table.index.isin(draw(st.sets(st.integers(0, len(table) - 1), min_size=1, max_size=20)))


def relabel_some_games(table, draw):
    games = draw(st.sets(st.integers(0, len(table) // TRIAL_COUNT - 1), min_size=1))
    is_relabelled = (table.index // TRIAL_COUNT).isin(games) & table["choice"].isin(list("abc"))
    return table.assign(choice=table["choice"].mask(is_relabelled, table["choice"] * 2))


def encode_missed_trials(table, draw):
    code = draw(st.sampled_from(["0", "9", "-1", "99", "miss", "too slow", "[]", "x", "None"]))
    return table.assign(choice=table["choice"].fillna(code))


def restart_game_counter(table, draw):
    session, game = np.divmod(table["game"] - 1, 3)
    table = table.assign(game=game + 1, trial=table.groupby("subject").cumcount() + 1)
    table[draw(st.sampled_from(["session", "visit", "part"]))] = session + 1
    return table.drop(columns="trial") if draw(st.booleans()) else table


def rename_counters(table, draw):
    names = [("blocks.thisRepN", "trials.thisN"), ("BlockList", "SubTrial"), ("lake", "cast")]
    game, trial = draw(st.sampled_from(names))
    return table.rename(columns={"game": game, "trial": trial})


def replace_zeros_with_null(table, draw):
    blank = draw(st.sampled_from(["", "none", "NA"]))
    return table.assign(reward=table["reward"].astype(object).mask(table["reward"] == 0, blank))


def insert_sentinels(table, draw):
    sentinel = draw(st.sampled_from([-999, 999, -99, 99, -9, 9999]))
    column = draw(st.sampled_from([name for name in ("reward", "choice", "game") if name in table]))
    return table.assign(
        **{column: table[column].astype(object).mask(draw_row_mask(draw, table), sentinel)}
    )


def change_letter_case(table, draw):
    column = draw(st.sampled_from(["choice", "subject"]))
    upper = table[column].map(lambda cell: cell.upper() if isinstance(cell, str) else cell)
    return table.assign(**{column: table[column].mask(draw_row_mask(draw, table), upper)})


# In the order in which they can be composed.
CORRUPTIONS = [
    relabel_some_games,
    encode_missed_trials,
    restart_game_counter,
    rename_counters,
    replace_zeros_with_null,
    insert_sentinels,
    change_letter_case,
]


def write_and_read_files(table, draw, with_copy):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        if not with_copy:
            table.to_csv(directory / "study.csv", index=False)
            return hb.read_trials(directory)
        for index, (_, rows) in enumerate(table.groupby("subject")):
            rows.drop(columns="subject").to_csv(directory / f"s{index}.csv", index=False)
        copy_name = draw(st.sampled_from(["s0 (1).csv", "s0 - Copy.csv", "s9.csv"]))
        (directory / copy_name).write_bytes((directory / "s0.csv").read_bytes())
        return hb.read_trials(directory)


@pytest.mark.parametrize("first_corruption", [*CORRUPTIONS, "copy"])
@settings(max_examples=20, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(
    seed=st.integers(0, 9),
    arm_count=st.integers(2, 3),
    other_corruptions=st.sets(st.sampled_from(CORRUPTIONS), max_size=1),
    data=st.data(),
)
def test_read_trials_corrupted_study_has_clean_likelihood_or_raises(
    first_corruption, seed, arm_count, other_corruptions, data
):
    table, expected = simulate_study(seed, arm_count)
    for corrupt in CORRUPTIONS:
        if corrupt in {first_corruption, *other_corruptions}:
            table = corrupt(table, data.draw)
    try:
        trials = write_and_read_files(table, data.draw, with_copy=first_corruption == "copy")
    except ValueError:
        return
    assert_log_likelihood(trials, expected)

"""The check for an unused column that is a context. All tables are simulated."""

import numpy as np
import pandas as pd
import pytest

import hierbandit as hb
from hierbandit.cli import main


def simulate_table(rates, cue=None, bias=0.0, beta=5, seed=0):
    """Simulate delta-rule agents on `rates`, by subject, trial and arm, with values by `cue`."""
    rng = np.random.default_rng(seed)
    subject_count, trial_count, _ = rates.shape
    shape = (subject_count, trial_count)
    cue = np.zeros(shape, dtype=int) if cue is None else cue
    bias = np.broadcast_to(bias, shape)
    subjects = np.arange(subject_count)
    values = np.full((subject_count, cue.max() + 1, 2), 0.5)
    choice, reward = np.zeros((2, *shape), dtype=int)
    for trial in range(trial_count):
        difference = np.diff(values[subjects, cue[:, trial]])[:, 0]
        choice[:, trial] = beta * difference + bias[:, trial] > rng.logistic(size=subject_count)
        reward[:, trial] = rng.random(subject_count) < rates[subjects, trial, choice[:, trial]]
        index = (subjects, cue[:, trial], choice[:, trial])
        values[index] += 0.3 * (reward[:, trial] - values[index])
    subject = np.repeat(subjects, trial_count)
    return pd.DataFrame({"subject": subject, "choice": choice.ravel(), "reward": reward.ravel()})


def simulate_cue_table(rates_by_cue, subject_count=10, beta=5, seed=0):
    cue = np.random.default_rng(seed + 100).integers(len(rates_by_cue), size=(subject_count, 180))
    table = simulate_table(np.array(rates_by_cue)[cue], cue, beta=beta, seed=seed)
    return table.assign(cue=cue.ravel())


def simulate_reversal_table(hazard=0.05, rate=0.8, side_bias=0.0, subject_count=100, seed=0):
    rng = np.random.default_rng(seed + 100)
    shape = (subject_count, 180)
    better_arm = (rng.random(shape) < hazard).cumsum(axis=1) % 2
    side = rng.integers(2, size=shape)
    rates = np.where(better_arm[..., None] == np.arange(2), rate, 1 - rate)
    table = simulate_table(rates, bias=side_bias * (2 * side - 1), seed=seed)
    return table.assign(better_arm=better_arm.ravel(), side=side.ravel())


OPPOSITE_RATES = [(0.8, 0.2), (0.2, 0.8)]
PAIR_RATES = [(0.2, 0.8), (0.3, 0.7), (0.4, 0.6)]


@pytest.mark.parametrize(
    "name", ["cue", "context", "Pair", "stimulus", "stim_id", "trial_type", "state", "CueType"]
)
def test_read_trials_unused_cue_column_raises_with_arguments(name):
    table = simulate_cue_table(OPPOSITE_RATES).rename(columns={"cue": name})
    pattern = rf"Column '{name}', row \d+: .*context='{name}'.*available=.*context=None"
    with pytest.raises(ValueError, match=pattern):
        hb.read_trials(table)


@pytest.mark.parametrize(
    ("rates", "options"),
    [
        (PAIR_RATES, {"subject_count": 30}),
        (OPPOSITE_RATES, {"subject_count": 1}),
        (OPPOSITE_RATES, {"beta": 0}),
        ([(1, 0), (0, 1)], {}),
    ],
    ids=["accuracy_coding", "one_subject", "random_choices", "deterministic"],
)
def test_read_trials_cue_designs_raise(rates, options):
    with pytest.raises(ValueError, match="context='cue'"):
        hb.read_trials(simulate_cue_table(rates, **options))


def test_read_trials_continuous_rewards_and_shuffled_rows_raises():
    table = simulate_cue_table(OPPOSITE_RATES)
    table["reward"] += np.random.default_rng(0).normal(0, 0.3, len(table))
    table["trial"] = table.groupby("subject").cumcount()
    with pytest.raises(ValueError, match="context='cue'"):
        hb.read_trials(table.sample(frac=1, random_state=0))


def test_main_probabilistic_selection_file_names_context_options(tmp_path, capsys):
    table = simulate_cue_table([*PAIR_RATES, *(rates[::-1] for rates in PAIR_RATES)], 5)
    table["type"] = np.array([12, 34, 56, 21, 43, 65])[table.pop("cue")]
    path = tmp_path / "pst.txt"
    table.rename(columns={"subject": "subjID"}).to_csv(path, sep="\t", index=False)
    assert main(["fit", str(path), "-m", "delta", "-o", str(tmp_path / "fit.nc")]) != 0
    message = capsys.readouterr().err
    assert "Column 'type'" in message
    assert "--context none" in message


def test_read_trials_nested_cue_columns_names_column_with_most_levels():
    table = simulate_cue_table(OPPOSITE_RATES * 2)
    table.insert(0, "type", table["cue"] % 2)
    with pytest.raises(ValueError, match="context='cue'"):
        hb.read_trials(table)


def test_read_trials_explicit_context_disables_check():
    table = simulate_cue_table(OPPOSITE_RATES).rename(columns={"cue": "context"})
    trials = hb.read_trials(table, context=None)
    assert trials.fingerprint == hb.read_trials(table.drop(columns="context")).fingerprint
    assert hb.read_trials(table, context="context").contexts == (0, 1)


def test_read_trials_cue_as_game_is_accepted():
    table = simulate_cue_table(OPPOSITE_RATES)
    assert len(hb.read_trials(table.assign(pair=table["cue"]), game="cue").games) == 20


def assert_column_is_ignored(table, values, **arguments):
    table = table[["subject", "choice", "reward"]]
    expected = hb.read_trials(table, **arguments).fingerprint
    assert hb.read_trials(table.assign(state=values), **arguments).fingerprint == expected


@pytest.mark.parametrize(
    "expression",
    [
        "choice",
        "reward",
        "better_arm",
        "side",
        "reward * side",
        "2 * reward + side",
        "2 * choice + side",
        "2 * choice + reward",
        "choice == reward",
        "choice == better_arm",
    ],
)
def test_read_trials_column_without_context_is_accepted(expression):
    table = simulate_reversal_table()
    assert_column_is_ignored(table, table.eval(expression))


@pytest.mark.parametrize("side_bias", [0.5, 1, 2, 3])
def test_read_trials_side_column_with_side_bias_is_accepted(side_bias):
    table = simulate_reversal_table(rate=0.9, side_bias=side_bias)
    assert_column_is_ignored(table, table["side"])


@pytest.mark.parametrize("hazard", [0.1, 0.2, 0.3])
def test_read_trials_volatile_hidden_state_is_accepted(hazard):
    table = simulate_reversal_table(hazard)
    assert_column_is_ignored(table, table["better_arm"])


def test_read_trials_paying_arm_with_magnitudes_is_accepted():
    table = simulate_reversal_table()
    paying_arm = table["choice"] == table["reward"]
    table["reward"] *= np.random.default_rng(0).integers(1, 100, len(table))
    assert_column_is_ignored(table, paying_arm)


def test_read_trials_thresholded_reward_is_accepted():
    table = simulate_reversal_table()
    table["reward"] += np.random.default_rng(0).normal(0, 0.5, len(table))
    assert_column_is_ignored(table, table["reward"] > 0.3)


def test_read_trials_state_after_choice_is_accepted():
    rng = np.random.default_rng(0)
    choice = rng.integers(2, size=2000)
    state = choice ^ (rng.random(2000) < 0.3)
    reward = (rng.random(2000) < np.where(state, 0.8, 0.2)).astype(int)
    table = pd.DataFrame({"subject": np.arange(2000) // 200, "choice": choice, "reward": reward})
    assert_column_is_ignored(table, state)


def test_read_trials_unhashable_or_empty_column_is_accepted():
    table = simulate_reversal_table(subject_count=2)
    assert_column_is_ignored(table, [[side] for side in table["side"]])
    assert_column_is_ignored(table, np.nan)

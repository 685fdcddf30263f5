"""Replications hold the means that generated them, and no stale column. All data are simulated."""

import numpy as np
import pandas as pd
import planned_study
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hierbandit as hb
from hierbandit.simulation.stale_columns import find_stale_columns
from hierbandit.tasks.schedules import read_schedule

VALUES = {"prior_mean": 0.5, "epsilon": 0.4, "beta": 8}
# The prior is so narrow that replications come from the agents that generated the data.
MODEL = hb.Model(
    hb.RL(),
    hb.Softmax(),
    **VALUES | {"beta": "1"},
    priors={"beta": {"intercept": f"Normal({np.log(8)}, 0.001)"}},
)
TASK = hb.Task(2, 20, 10, hb.BetaRates(1, 1))
COLUMN_SCHEDULE = {1: "mu_1", 2: "mu_2"}


def run_predictive_check(trials, statistic, schedule=TASK, draws=2, **options):
    return hb.prior_predictive_check(
        MODEL, trials, statistic, schedule=schedule, draws=draws, **options
    ).iloc[0]


def collect_replications(trials, schedule=TASK, **options):
    frames = []

    def record_frame(replication):
        frames.append(replication.frame)
        return 0

    run_predictive_check(trials, record_frame, schedule, **options)
    return frames[-2:]


def build_export(frame):
    """Return simulated trials as a lab's export would hold them, with no simulator's columns."""
    rng = np.random.default_rng(0)
    subject = frame["subject"].astype(int)
    best_arm = np.where(frame["rate_1"] > frame["rate_2"], 1, 2)
    columns = {
        "mu_1": frame["rate_1"],
        "mu_2": frame["rate_2"],
        "percent_1": 100 * frame["rate_1"],
        "best_arm": best_arm,
        "accuracy": frame["choice"] == best_arm,
        "rt": rng.lognormal(size=len(frame)),
        "choice_original": frame["choice"].map({1: "f", 2: "j"}),
        "running_score": frame.groupby(["subject", "game"])["reward"].cumsum(),
        "age": 18 + 37 * subject % 50,
        "diagnosis": np.where(subject % 2, "patient", "control"),
        "half": np.where(frame["trial"] > 10, "late", "early"),
        "stake": 5 + 5 * ((frame["game"] + subject) % 2),
    }
    return hb.read_trials(frame[["subject", "game", "trial", "choice", "reward"]].assign(**columns))


@pytest.fixture(scope="module")
def trials():
    return MODEL.simulate(TASK, 10, seed=1, beta=8)


@pytest.fixture(scope="module")
def export(trials):
    return build_export(trials.frame)


def compute_accuracy(trials, first_column="rate_1", second_column="rate_2"):
    frame = trials.frame
    return ((frame["choice"] == 1) == (frame[first_column] > frame[second_column])).mean()


def test_predictive_check_task_schedule_replications_hold_drawn_rates(trials):
    row = run_predictive_check(trials, compute_accuracy, draws=20)
    expected = [compute_accuracy(MODEL.simulate(TASK, 10, seed=seed, beta=8)) for seed in range(20)]
    assert_allclose(row["mean"], np.mean(expected), atol=0.03)
    first, second = collect_replications(trials)
    assert not np.isclose(first["rate_1"], second["rate_1"]).any()
    assert "choice_probability" not in first
    assert first["true_beta"].iloc[0] not in (8, second["true_beta"].iloc[0])


def test_predictive_check_normal_rewards_replications_hold_drawn_means():
    task = hb.Task(2, 20, 10, hb.NormalRewards(0, 10, noise_sd=0.01, drift_sd=2))
    frame, _ = collect_replications(hb.RandomAgent().simulate(task, 10, seed=1), task)
    expected = frame["rate_1"].where(frame["choice"] == 1, frame["rate_2"])
    assert_allclose(frame["reward"], expected, atol=0.05)


@pytest.mark.parametrize(
    ("schedule", "schedule_columns"),
    [(TASK, []), (COLUMN_SCHEDULE, ["mu_1", "mu_2", "percent_1", "best_arm"])],
)
def test_predictive_check_export_keeps_only_valid_columns(export, schedule, schedule_columns):
    frame, _ = collect_replications(export, schedule)
    expected = ["subject", "game", "trial", *schedule_columns, "age", "diagnosis", "half", "stake"]
    assert set(frame) & set(export.frame) == {*expected, "choice", "reward"}
    pd.testing.assert_frame_equal(frame[expected], export.frame[expected])


def test_predictive_check_one_game_per_subject_separates_means_from_covariates():
    task = hb.Task(2, 60, 1, hb.BetaRates(1, 1))
    frame, _ = collect_replications(build_export(MODEL.simulate(task, 30, seed=1).frame), task)
    assert not {"mu_1", "mu_2", "percent_1", "best_arm"} & set(frame)
    assert {"age", "diagnosis", "half"} <= set(frame)


def test_predictive_check_shared_schedule_is_kept_only_under_same_task():
    task = hb.Task(2, 20, 10, hb.ScheduledRates([[0.9, 0.2]] * 10 + [[0.2, 0.9]] * 10))
    export = build_export(MODEL.simulate(task, 10, seed=1).frame)
    schedule_columns = {"mu_1", "mu_2", "best_arm", "half"}
    assert schedule_columns <= set(collect_replications(export, task)[0])
    assert not schedule_columns & set(collect_replications(export, TASK)[0])


@pytest.mark.parametrize(
    ("statistic", "column"),
    [
        (lambda trials: compute_accuracy(trials, "mu_1", "mu_2"), "mu_1', 'mu_2"),
        (lambda trials: trials.frame.accuracy.mean(), "accuracy"),
        (lambda trials: trials.frame.query("rt > 1")["reward"].mean(), "rt"),
        (lambda trials: trials.frame.filter(like="running").to_numpy().sum(), "running_score"),
    ],
)
def test_predictive_check_statistic_reads_dropped_column_raises(export, statistic, column):
    with pytest.raises(ValueError, match=rf"reads the columns \['{column}'\].* keep_columns="):
        run_predictive_check(export, statistic)


def test_predictive_check_keep_columns_retains_column(export):
    frame, _ = collect_replications(export, keep_columns="RT")
    assert_array_equal(frame["rt"], export.frame["rt"])
    with pytest.raises(ValueError, match=r"no column 'cue'.* keep_columns="):
        collect_replications(export, keep_columns=["cue"])


def test_predictive_check_unusual_column_types_are_classified(export):
    frame = export.frame.assign(
        keys=[[index] for index in range(len(export))],
        date=pd.Timestamp("2020-01-01"),
        age_band=pd.cut(export.frame["age"], 3),
        visits=pd.array([None] * len(export), dtype="Int64"),
    )
    replication, _ = collect_replications(hb.read_trials(frame))
    assert {"keys", "date", "age_band", "visits"} - set(replication) == {"keys"}


def test_predictive_check_games_longer_than_drifting_task_do_not_repeat_means():
    rewards = hb.NormalRewards(0, 10, noise_sd=1, drift_sd=2)
    trials = hb.RandomAgent().simulate(hb.Task(2, 20, 10, rewards), 10, seed=1)
    frame, _ = collect_replications(trials, hb.Task(2, 10, 1, rewards))
    earlier = frame.groupby(["subject", "game"])[["choice", "reward"]].shift(10)
    changes = (frame["reward"] - earlier["reward"])[frame["choice"] == earlier["choice"]]
    assert_allclose(changes.std(), np.sqrt(10 * 2**2 + 2 * 1**2), rtol=0.25)


@pytest.mark.parametrize(
    ("schedule", "schedule_columns"),
    [
        (planned_study.RATES, set()),
        (hb.Task(4, 1, 1, hb.BetaRates(1, 1)), {"p_left", "p_a", "best"}),
    ],
)
def test_find_stale_columns_offers_are_matched_by_position_and_label(schedule, schedule_columns):
    rng = np.random.default_rng(0)
    table = planned_study.build_table(repeat_count=20).drop(columns="simulated")
    rates = table[["left", "right"]].map(planned_study.RATES.get)
    table["choice"] = table["left"].where(rng.random(len(table)) < 0.5, table["right"])
    table["reward"] += rng.random(len(table)) < table["choice"].map(planned_study.RATES)
    table["p_left"] = rates["left"]
    table["p_a"] = np.where((table[["left", "right"]] == "A").any(axis=1), 0.8, np.nan)
    table["best"] = table["left"].where(rates["left"] > rates["right"], table["right"])
    table["correct"] = table["choice"] == table["best"]
    trials = planned_study.read_table(table)
    stale = find_stale_columns(trials, read_schedule(trials, schedule, None))
    assert set(stale) == {"choice", "reward", "correct", *schedule_columns}

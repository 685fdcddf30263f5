"""Simulations of a planned study, whose choices and outcomes are placeholders."""

import numpy as np
import pandas as pd
import pytest

import hierbandit as hb

MODEL = hb.Model(hb.RL(), hb.Softmax(), prior_mean=0)
VALUES = {"epsilon": 0.3, "beta": 4}
POSITIONS = ["left", "right"]
RATES = {"A": 0.8, "B": 0.2, "C": 0.7, "D": 0.3}
PLAN = pd.DataFrame(map(list, ["AB", "DC", "BA", "CD"] * 5), columns=POSITIONS)
PLAN = PLAN.assign(subject=1, choice=PLAN["left"])


def test_prior_predictive_check_placeholder_outcomes_scales_priors_to_the_schedule():
    design = hb.read_trials(PLAN.assign(reward=0), available=POSITIONS)
    schedule = hb.ArmMeans({"A": 150, "B": 110, "C": 130, "D": 120}, noise_sd=15)

    def compute_log_beta(trials):
        return np.log(trials.frame.get("true_beta", 1)).mean()

    table = hb.prior_predictive_check(MODEL, design, compute_log_beta, schedule=schedule, draws=40)
    # The outcomes' SD is about 21, and log(beta) is Normal(1.5, 1) per twice that.
    assert table["mean"].item() == pytest.approx(1.5 - np.log(42), abs=0.7)
    assert table[["observed", "p"]].isna().all(axis=None)


def test_simulate_per_position_outcome_columns_are_dropped():
    table = PLAN.assign(left_pay=0, right_pay=0)
    design = hb.read_trials(table, available=POSITIONS, reward=["left_pay", "right_pay"])
    simulated = MODEL.simulate(design, 2, schedule=RATES, seed=1, **VALUES)
    assert {"left_pay", "right_pay"}.isdisjoint(simulated.frame)
    assert hb.read_trials(simulated.frame, available=POSITIONS).fingerprint == simulated.fingerprint


def test_simulate_many_labels_frame_keeps_full_feedback():
    game = np.repeat(np.arange(60), 3)
    table = pd.DataFrame({"subject": 1, "game": game, "left": 2 * game, "right": 2 * game + 1})
    table = table.assign(choice=table["left"], left_pay=0, right_pay=0)
    design = hb.read_trials(table, available=POSITIONS, reward=["left_pay", "right_pay"])
    simulated = MODEL.simulate(design, schedule=[0.8, 0.2], seed=1, **VALUES)
    reread = hb.read_trials(
        simulated.frame.drop(columns="reward"),
        available=POSITIONS,
        reward=["reward_at_1", "reward_at_2"],
    )
    assert reread.fingerprint == simulated.fingerprint


def read_game_sets():
    table = pd.DataFrame({"subject": 1, "game": [1, 1, 2, 2], "choice": list("ABCD"), "reward": 0})
    return hb.read_trials(table, available="game")


def test_simulate_inferred_sets_frame_has_the_offers():
    assert "2 ({'A', 'B'}, {'C', 'D'})" in repr(read_game_sets())
    simulated = MODEL.simulate(read_game_sets(), schedule=RATES, seed=1, **VALUES)
    reread = hb.read_trials(simulated.frame, available=["offered_1", "offered_2"])
    assert reread.fingerprint == simulated.fingerprint


def test_simulate_list_schedule_without_label_columns_raises():
    with pytest.raises(ValueError, match="pass a dict by label"):
        MODEL.simulate(read_game_sets(), schedule=[0.8, 0.2], **VALUES)

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hierbandit as hb
from hierbandit.tasks.schedules import UnknownScheduleError, read_schedule

POINTS = pd.DataFrame({"subject": 1, "choice": list("abab"), "a": [5, 1, 2, 7], "b": [0, 3, 9, 4]})
POINTS["reward"] = [5, 3, 2, 4]


def draw_outcomes(trials, task, rng):
    schedule = read_schedule(trials, task, None)
    return schedule.draw(rng).outcomes


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (None, "arm 'b' is unknown in row 0.* Give schedule=.*one_step_ahead"),
        ({"a": "b", "b": "a"}, "row 0.* observed reward 5, but the scheduled value 0"),
        ({"a": "a"}, "arm 'b' is unknown"),
        ({"c": "a"}, "names 'c'"),
        (hb.Task.guo_yu(), "the trials' 2 arms"),
        (hb.Task(2, 4, 1, hb.BetaRates(1, 1)), "has two possible outcomes"),
    ],
)
def test_read_schedule_missing_or_inconsistent_schedule_raises(schedule, message):
    with pytest.raises(ValueError, match=message):
        read_schedule(hb.read_trials(POINTS), schedule, None)


def test_read_schedule_task_draws_outcomes_on_scale_of_trials():
    normal_task = hb.Task(2, 20, 100, hb.NormalRewards(50, 3, 4))
    trials = hb.RandomAgent().simulate(normal_task, 2, seed=1)
    rng = np.random.default_rng(0)
    with pytest.raises(UnknownScheduleError):
        read_schedule(trials, None, None).draw(rng)
    outcomes = draw_outcomes(trials, normal_task, rng)
    assert_allclose([outcomes.mean(), outcomes.std()], [50, 5], rtol=0.03)
    signed = hb.read_trials(trials.frame.assign(reward=np.sign(trials.frame["reward"] - 50)))
    outcomes = draw_outcomes(signed, hb.Task(2, 20, 1, hb.FixedRates([0, 1])), rng)
    assert (outcomes[:, 0] == [-1, 1]).all()


OFFERS = pd.DataFrame(
    {
        "subject": 1,
        "cue": list("xyxy"),
        "left": list("abca"),
        "right": list("baab"),
        "choice": list("aacb"),
        "reward": [1, 0, 1, np.nan],
        "p_left": [0.1, 0.2, 0.3, np.nan],
        "p_right": [0.4, 0.5, 0.6, np.nan],
        "stake": [1, 5, 1, 9],
    }
)
BY_POSITION = [[0.1, 0.4], [0.2, 0.5], [0.3, 0.6], [np.nan, np.nan]]


def read_offers(table=OFFERS, **options):
    return hb.read_trials(table, available=["left", "right"], context="cue", **options)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ({"a": 0.1, "b": 0.2, "c": "p_left"}, [[0.1, 0.2], [0.2, 0.1], [0.3, 0.1], [0.1, 0.2]]),
        (
            {("y", "a"): 0.9, "a": 0.1, "b": 0.2, ("x", "c"): 0.3},
            [[0.1, 0.2], [0.2, 0.9], [0.3, 0.1], [0.9, 0.2]],
        ),
        (["p_left", "p_right"], BY_POSITION),
        ({"right": "p_right", "left": "p_left"}, BY_POSITION),
        (
            hb.ArmRates([0.5, 0.25], outcomes=(0, "stake")),
            [[0.5, 0.25], [2.5, 1.25], [0.5, 0.25], [4.5, 2.25]],
        ),
        (hb.ArmMeans(["p_left", "p_right"], noise_sd=1), BY_POSITION),
    ],
)
def test_read_schedule_each_form_gives_means_by_position(schedule, expected):
    assert_allclose(read_schedule(read_offers(), schedule, None).fixed_means[:, 0], expected)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ({"a": 0.5, "b": 0.5}, "arm 'c' is unknown in row 2"),
        ({("z", "a"): 0.5}, r"contexts are 'x', 'y'.*\(context, label\)"),
        ([0.5], "each of the 2 positions"),
        ([80, 20], "has 80 for the arm 'a' in row 0.*hb.ArmMeans"),
        ([0.5, None], "column name or a finite number"),
        ([0, 0.5], "row 0.*observed reward 1, but the scheduled rate 0 of 1"),
        (hb.ArmRates([0.5, 0.5], outcomes=(-1, 1)), "row 1.*observed reward 0"),
        (hb.ArmRates([0.5, 1.5]), "between 0 and 1"),
        (hb.ArmMeans([9, 9], noise_sd=1), "scheduled mean 9 with noise_sd 1"),
        (hb.ArmMeans([0, 0], noise_sd=-1), "noise_sd must be at least 0"),
        (hb.Task(2, 4, 1, hb.BetaRates(1, 1)), "as many as each game offers"),
    ],
)
def test_read_schedule_invalid_schedule_of_offers_raises(schedule, message):
    with pytest.raises(ValueError, match=message):
        read_schedule(read_offers(), schedule, None)


def test_read_schedule_planned_study_may_contradict_placeholders():
    schedule = read_schedule(read_offers(), [0, 1], None, is_recorded=False)
    assert (schedule.draw(np.random.default_rng(0)).outcomes[:, 0] == [0, 1]).all()


def test_read_schedule_rates_for_other_outcomes_are_not_paid_as_amounts():
    signed = read_offers(OFFERS.assign(reward=2 * OFFERS["reward"] - 1))
    with pytest.raises(ValueError, match=r"hb\.ArmRates"):
        read_schedule(signed, [0.75, 0.5], None, is_recorded=False)
    assert (read_schedule(signed, hb.ArmRates([0.75, 0.5]), None).fixed_means == [0.5, 0]).all()


def test_read_schedule_payoffs_are_the_default():
    table = OFFERS.assign(pay_left=[1, 7, 1, np.nan], pay_right=[3, 0, 4, np.nan])
    schedule = read_schedule(read_offers(table, payoffs=["pay_left", "pay_right"]), None, None)
    expected = table[["pay_left", "pay_right"]]
    assert_allclose(schedule.fixed_means[:, 0], expected)
    assert_allclose(schedule.draw(np.random.default_rng(0)).outcomes[:, 0], expected)


def test_draw_rates_and_means_have_analytic_moments():
    rng = np.random.default_rng(0)
    arguments = hb.ArmRates([0.2, 0.5], outcomes=(-1, 9)), hb.ArmMeans([1, 4], noise_sd=[4, 5])
    for argument in arguments:
        schedule = read_schedule(read_offers(), argument, None, is_recorded=False)
        outcomes = np.concatenate([schedule.draw(rng).outcomes[:, 0] for _ in range(2000)])
        assert_allclose([outcomes.mean(0), outcomes.std(0)], [[1, 4], [4, 5]], atol=0.2)


def test_draw_task_rates_are_by_game_context_and_label():
    schedule = read_schedule(read_offers(), hb.Task(3, 4, 1, hb.BetaRates(1, 1)), None)
    rates = schedule.draw(np.random.default_rng(0)).means[:, 0]
    assert rates[0, 0] == rates[2, 1]
    assert rates[1].tolist() == rates[3, ::-1].tolist()
    assert len(np.unique(rates)) == 5


def test_draw_task_with_fewer_arms_maps_to_each_context_in_label_order():
    table = OFFERS.assign(left=list("adbc"), right=list("bcad"), choice=list("adbc"))
    schedule = read_schedule(read_offers(table), hb.Task(2, 4, 1, hb.FixedRates([0.9, 0.1])), None)
    assert_allclose(schedule.fixed_means[:, 0], [[0.9, 0.1], [0.1, 0.9], [0.1, 0.9], [0.9, 0.1]])

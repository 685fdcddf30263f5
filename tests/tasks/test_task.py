import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hierbandit as hb

PUBLISHED_BETA_SHAPES = {"+M+V": (4, 2), "+M-V": (30, 15), "-M+V": (2, 4), "-M-V": (15, 30)}


def test_guo_yu_default_arguments_matches_published_design():
    task = hb.Task.guo_yu()
    assert (task.n_arms, task.n_trials, task.n_games) == (4, 15, 50)
    assert task.conditions == tuple(PUBLISHED_BETA_SHAPES)
    games = task.build_game_table(20)
    rates = task.draw_rates(np.random.default_rng(0), 20)[0, 0]
    assert games.groupby(["subject", "condition"]).size().tolist() == [50] * 80
    for condition, shape in PUBLISHED_BETA_SHAPES.items():
        condition_rates = rates[:, games["condition"] == condition]
        assert stats.kstest(condition_rates.ravel(), stats.beta(*shape).cdf).pvalue > 0.001
        assert_allclose(np.corrcoef(condition_rates), np.eye(4), atol=0.12)


def test_draw_rates_fixed_rates_follow_condition_order():
    task = hb.Task(2, 5, 2, {"rich": hb.FixedRates([1, 0.7]), "poor": hb.FixedRates([0, 0.2])})
    assert task.build_game_table(2).to_dict("list") == {
        "subject": [1, 1, 1, 1, 2, 2, 2, 2],
        "condition": ["rich", "rich", "poor", "poor"] * 2,
        "game": [1, 2] * 4,
    }
    rates = task.draw_rates(np.random.default_rng(0), 2)
    assert_array_equal(rates, [[[[1, 1, 0, 0] * 2, [0.7, 0.7, 0.2, 0.2] * 2]]])


def test_draw_rates_schedules_and_losses_match_their_condition():
    schedule = [[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]]
    wins = {"varying": hb.ScheduledRates(schedule), "constant": hb.FixedRates([1, 0])}
    losses = {"constant": hb.FixedRates([0.7, 0.8]), "varying": hb.FixedRates([0, 0.9])}
    rates = hb.Task(2, 3, 1, wins, losses).draw_rates(None, 2)
    assert_array_equal(rates[:, 0, :, 2], schedule)
    assert_array_equal(rates[:, 0, :, 3], [[1, 0]] * 3)
    assert_array_equal(rates[1, 1].T, [[0, 0.9], [0.7, 0.8]] * 2)


def test_win_loss_tutorial_default_arguments_has_published_blocks():
    rates = hb.Task.win_loss_tutorial().draw_rates(None, 1)[..., 0]
    assert rates.shape == (280, 2, 2)
    # By channel and arm, the first trials of the chance block and of the volatile block.
    for series, chance_start, volatile_start in zip(
        rates.reshape(280, 4).T, (80, 0, 120, 0), (160, 160, 0, 80), strict=True
    ):
        assert_array_equal(np.flatnonzero(series == 0.5), chance_start + np.arange(80))
        assert_array_equal(
            series[volatile_start:][:120], np.where(np.arange(120) // 10 % 2, 0.8, 0.2)
        )
        stable = np.delete(
            series,
            [*range(chance_start, chance_start + 80), *range(volatile_start, volatile_start + 120)],
        )
        assert stable.tolist() == [0.2] * 40 + [0.8] * 40


def test_build_game_table_no_conditions_omits_condition_column():
    task = hb.Task(2, 5, 3, hb.BetaRates(1, 1))
    assert task.conditions == ()
    assert task.build_game_table(1).to_dict("list") == {"subject": [1, 1, 1], "game": [1, 2, 3]}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: hb.Task(1, 5, 1, hb.BetaRates(1, 1)), "n_arms .* at least 2"),
        (lambda: hb.Task(2, 2.5, 1, hb.BetaRates(1, 1)), "n_trials must be an integer"),
        (lambda: hb.Task(2, 5, 0, hb.BetaRates(1, 1)), "n_games .* at least 1"),
        (lambda: hb.Task(2, 5, 1, [0.2, 0.8]), "rates must be hb.BetaRates"),
        (lambda: hb.Task(2, 5, 1, {}), "rates must be hb.BetaRates"),
        (lambda: hb.Task(2, 5, 1, hb.BetaRates(1, 1), losses=0.2), "losses must be hb.BetaRates"),
        (lambda: hb.Task(2, 5, 1, {"a": hb.BetaRates(1, 1)}, {"b": None}), "one entry for each"),
        (lambda: hb.Task.guo_yu().only("rich"), "conditions are"),
        (lambda: hb.Task.guo_yu().build_game_table(0), "n_subjects .* at least 1"),
    ],
)
def test_task_invalid_design_raises(build, message):
    with pytest.raises(ValueError, match=message):
        build()

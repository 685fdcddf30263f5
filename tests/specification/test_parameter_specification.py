"""Default priors and nominal values under a change of the outcomes' units."""

import numpy as np
import oracles
import pytest
from factorial_study import TABLE
from numpy.testing import assert_allclose

import hierbandit as hb

TRIALS = hb.read_trials(oracles.generate_trial_table(0, 4, [5, 5]).eval("condition = game"))


def test_priors_rescaled_outcomes_are_equivariant():
    table = TRIALS.frame.assign(reward=np.random.default_rng(0).normal(5, 1, len(TRIALS)))
    small, large = (
        hb.Model.load("kalman_hybrid", prior_mean="auto")
        .hierarchy(hb.read_trials(table.eval(f"reward = {expression}")))
        .predictors
        for expression in ("reward", "100 * reward")
    )
    for name, factor, shift in [
        ("prior_mean", 100, 0),
        ("bonus", 0.01, 0),
        ("prior_sd", 1, np.log(100)),
    ]:
        location, scale = small[name].common_effects[0].prior.values
        expected = (factor * location + shift, factor * scale)
        assert_allclose(large[name].common_effects[0].prior.values, expected, rtol=0.01, atol=0.01)


def test_scale_to_outcomes_nominal_noise_sd_is_fixed_unless_given():
    trials = hb.read_trials(TRIALS.frame.assign(reward=[40, 60] * 20))
    model = hb.Model(hb.Kalman(), hb.Softmax())
    assert "noise_sd = 6\n" in model.describe(trials)
    assert model.replace(noise_sd=4).hierarchy(trials).fixed == {"noise_sd": 4}


def get_fixed_values(name, low, high):
    trials = hb.read_trials(TABLE.assign(reward=np.where(TABLE["reward"], high, low)), game="game")
    return hb.Model.load(name).hierarchy(trials).fixed


@pytest.mark.parametrize(("low", "high"), [(0.0, 1.0), (0.4, 0.6), (40, 60), (4000, 6000)])
def test_load_kalman_reverting_scales_noise_sd_with_outcomes(low, high):
    expected = 0.6 * np.std([low, high])
    assert get_fixed_values("kalman_reverting", low, high) == {"noise_sd": pytest.approx(expected)}


@pytest.mark.parametrize("alias", ["bandit4arm2_kalman_filter", "BANDITNARM_kalman_filter"])
def test_load_hbayesdm_alias_keeps_noise_sd_4(alias):
    assert get_fixed_values(alias, 0.4, 0.6) == {"noise_sd": 4}


@pytest.mark.parametrize(("low", "high"), [(0.0, 1.0), (-10, 10), (1224, 1244)])
def test_load_kalman_hybrid_fixes_prior_mean_at_outcome_mean(low, high):
    assert get_fixed_values("kalman_hybrid", low, high)["prior_mean"] == (low + high) / 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning")
def test_fit_kalman_hybrid_on_gershman_has_positive_bonus_without_prior_conflict(
    real_data_directory,
):
    trials = hb.read_trials(real_data_directory / "gershman2018/data2.csv", game="block")
    fit = hb.Model.load("kalman_hybrid").fit(trials, draws=300, seed=1, progressbar=False)
    assert fit.summary().loc["bonus", "2.5%"] > 0
    assert hb.prior_sensitivity(fit).loc["bonus", "diagnosis"] != "conflict"


def test_hierarchy_kalman_hybrid_bonus_prior_covers_gershman_estimates():
    """Gershman's first experiment gives a mean and an SD of about 9 per outcome unit."""
    trials = hb.read_trials(TABLE, game="game")
    bonus = hb.Model.load("kalman_hybrid").hierarchy(trials).predictors["bonus"]
    assert (
        min(
            effect.prior.arguments["sigma"]
            for effect in (bonus.common_effects[0], bonus.random_effects[0])
        )
        >= 9
    )

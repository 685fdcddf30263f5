"""Default fits converge on extreme simulated subjects and, given ``--real-data``, on real data."""

import numpy as np
import pytest
import real_studies

import hierbandit as hb
from hierbandit.cli.demo import simulate_study

pytestmark = pytest.mark.slow
parametrize_models = pytest.mark.parametrize("name", ["dbm", "fbm", "rl"])
COLUMNS = ["subject", "condition", "game", "trial", "choice", "reward"]


def assert_converges(name, trials, seed):
    fit = hb.Model.load(name).fit(trials, seed=seed, progressbar=False)
    print(f"{fit.draws.stats.attrs['sampling_time']:.0f} s. {fit.diagnostics}", *fit.notes)
    diagnostics = fit.diagnostics.table
    assert (diagnostics["r_hat"] <= 1.01).all()
    assert (diagnostics[["ess_bulk", "ess_tail"]] >= 400).all(axis=None)
    assert fit.diagnostics.divergences == 0
    return fit


@pytest.mark.parametrize("seed", [1, 2, 3])
@parametrize_models
def test_fit_single_subject_converges(name, seed):
    assert_converges(name, simulate_study(1, 50, seed=1), seed)


@pytest.mark.parametrize("seed", [1, 2, 3])
@parametrize_models
def test_fit_random_and_single_arm_subjects_converges(name, seed):
    task = hb.Task(4, 15, 30, hb.BetaRates(2, 2))
    rng = np.random.default_rng(0)
    subject_values = {"prior_mean": np.linspace(0.25, 0.5, 12), "b": np.linspace(10, 5, 12)}
    frame = (
        hb.Model.load("dbm")
        .simulate(task, 12, seed=1, prior_weight=6, gamma=0.7, **subject_values)
        .frame
    )
    is_random, is_single_arm = (
        frame["subject"] == subject for subject in frame["subject"].unique()[:2]
    )
    arm = np.where(is_random, rng.integers(4, size=len(frame)), 0)
    rate = frame.filter(like="rate_").to_numpy()[range(len(frame)), arm]
    is_replaced = is_random | is_single_arm
    frame["choice"] = np.where(is_replaced, arm + 1, frame["choice"].astype(int))
    frame["reward"] = np.where(is_replaced, rng.random(len(frame)) < rate, frame["reward"])
    assert_converges(name, hb.read_trials(frame.filter(COLUMNS)), seed)


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("study", ["guan2020", "dezfouli2019", "zorowitz2023", "poth2025"])
@parametrize_models
def test_fit_real_study_converges(real_data_directory, name, study, seed):
    assert_converges(name, real_studies.read_study(real_data_directory, study), seed)


def test_fit_conditions_in_different_modes_finds_dominant_mode(real_data_directory):
    fit = assert_converges("fbm", real_studies.read_study(real_data_directory, "guan2020"), 1)
    # Subject 5's log-likelihood is 50 higher with a large b in one condition and a small b in
    # the other.
    is_subject = (fit.hierarchy.cells["subject"] == 5).to_numpy()
    assert np.ptp(np.log(fit.cell_draws["b"].to_numpy()[..., is_subject]), axis=-1).min() > 3


def test_fit_mode_missed_by_initial_search_gets_posterior_mass(real_data_directory):
    fit = assert_converges("dbm", real_studies.read_study(real_data_directory, "guan2020"), 3)
    # These subjects have a mode at a large b and one at a small b. The latter has mass only once
    # the population-level parameters have converged, and with this seed the first search misses it.
    for subject in (30, 40):
        is_subject = (fit.hierarchy.cells["subject"] == subject).to_numpy()
        assert 0.35 < (fit.on_link_scale("b")[..., is_subject] < 1).mean() < 0.75


MODELS_BY_STUDY = {
    "bandit2arm": ["delta"],
    "bandit4arm": ["gain_loss_lapse"],
    "bandit4arm2": ["kalman_reverting"],
    "gershman1": ["kalman"],
    "gershman2": ["kalman", "kalman_hybrid"],
    "guan2020": ["dbm_perseveration"],
    "jspsych": [
        "delta",
        "reversal_two_rates",
        "reversal_ewa",
        "fictitious",
        "fictitious_bias",
        "fictitious_two_rates",
        "fictitious_two_rates_bias",
    ],
    "prl": ["fictitious"],
    "prl_multipleB": ["reversal_two_rates"],
    "yamamori2023": [
        "hgf",
        "dbm_win_loss",
        "rl_win_loss",
        "gain_loss",
        "gain_loss_lapse",
        "gain_loss_rates_lapse",
        "gain_loss_one_rate_lapse",
        "gain_loss_decay_lapse",
    ],
}


@pytest.mark.parametrize(
    ("study", "name"), [(study, name) for study, names in MODELS_BY_STUDY.items() for name in names]
)
def test_fit_named_model_on_matching_study_converges(real_data_directory, study, name):
    assert_converges(name, real_studies.read_study(real_data_directory, study), 1)

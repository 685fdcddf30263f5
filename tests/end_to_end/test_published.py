"""Reproduce published results. These tests need ``--real-data``; see docs/replications.md."""

import choice_set_studies
import numpy as np
import pandas as pd
import pytest
import real_studies
from scipy.special import expit

import hierbandit as hb
from hierbandit.agents.agent import Agent
from hierbandit.analysis.comparison.weights import estimate_model_frequencies
from hierbandit.likelihood import Likelihood

pytestmark = pytest.mark.slow
APPROACH_AVOIDANCE = hb.WinLoss(hb.RL(sensitivity=True), ["epsilon", "sensitivity"])


@pytest.mark.parametrize("name", real_studies.STUDIES)
def test_read_trials_public_study_has_expected_counts(real_data_directory, name):
    trials = real_studies.read_study(real_data_directory, name)
    counts = tuple(map(len, (trials.subjects, trials.arms, trials.games, trials)))
    assert counts == real_studies.STUDIES[name][2]
    assert (trials.codes.arm < 0).sum() == (44 if name == "poth2025" else 0)


def test_read_trials_jspsych_file_with_other_layout_raises_with_its_name(real_data_directory):
    with pytest.raises(ValueError, match=r"task_2\.csv has different columns"):
        hb.read_trials(real_data_directory / "jspsych_reversal", **real_studies.JSPSYCH_COLUMNS)


def test_log_likelihood_turi2017_equals_reference(real_data_directory):
    trials = choice_set_studies.read_turi2017(real_data_directory)
    by_row = hb.Model(hb.RL(rates="error"), hb.Softmax()).log_likelihood(
        trials, prior_mean=0, epsilon_positive=0.2, epsilon_negative=0.1, beta=4
    )
    assert np.isfinite(by_row).sum() == 46_407
    assert np.nansum(by_row) == pytest.approx(-24327.38166305925, rel=1e-9)


def test_log_likelihood_fontanesi2019_equals_reference(real_data_directory):
    trials = choice_set_studies.read_fontanesi2019(real_data_directory)
    by_row = hb.Model(hb.RL(), hb.Softmax()).log_likelihood(
        trials, prior_mean=27.5, epsilon=0.12, beta=0.25
    )
    assert np.isfinite(by_row).sum() == 6464
    assert np.nansum(by_row) == pytest.approx(-2920.516978112095, rel=1e-9)


def test_fit_zorowitz_priors_matches_published_subject_means(real_data_directory):
    analysed = sorted(pd.read_csv(real_data_directory / "zorowitz2023/metrics.csv")["subject"])
    trials = hb.datasets.load("zorowitz2023", real_data_directory)
    trials = trials.exclude(set(trials.subjects) - set(analysed), "not analysed by the authors")
    # The sum and the difference of two standard normals are independent, with a variance of 2.
    rate_priors = {"intercept": "Normal(0, 1.41421)"}
    model = hb.Model(
        hb.RL(rates="error"),
        hb.Softmax(),
        prior_mean=0.5,
        links={"beta": "identity", "epsilon_positive": "probit", "epsilon_negative": "probit"},
        priors={
            "beta": {"intercept": "Normal(0, 10)"},
            "epsilon_positive": rate_priors,
            "epsilon_negative": rate_priors,
        },
    )
    fit = model.unpooled().fit(trials, seed=1)
    summary = pd.read_csv(
        real_data_directory / "zorowitz2023/rstd_summary.tsv", sep="\t", index_col="name"
    )
    names = {"beta": "beta", "eta_p": "epsilon_positive", "eta_n": "epsilon_negative"}
    published = {
        name: summary.loc[[f"{stan_name}[{index + 1}]" for index in range(386)]].set_axis(analysed)
        for stan_name, name in names.items()
    }
    is_converged = np.all([table["R_hat"] <= 1.05 for table in published.values()], axis=0)
    posterior_means = (
        fit.subjects().pivot_table("mean", "subject", "parameter").loc[analysed][is_converged]
    )
    correlations = {
        name: posterior_means[name].corr(table["Mean"]) for name, table in published.items()
    }
    print(f"{is_converged.sum()} subjects", correlations, fit.diagnostics)
    assert min(correlations.values()) > 0.98


def test_reliability_yamamori_study_is_positive_for_win_parameters(real_data_directory):
    model = hb.Model(APPROACH_AVOIDANCE, hb.Softmax(), prior_mean=0, beta=1, correlate="conditions")
    fit = model.fit(hb.datasets.load("yamamori2023", real_data_directory), seed=1)
    names = {
        "alpha.rew": "epsilon_win",
        "alpha.pun": "epsilon_loss",
        "beta.rew": "sensitivity_win",
        "beta.pun": "sensitivity_loss",
    }
    path = real_data_directory / "yamamori2023/test_retest_parameters.csv"
    published = pd.read_csv(path, index_col=[0, 1]).rename(columns=names).sort_index()
    table = hb.reliability(fit).set_index("parameter")
    for name, predictor in fit.hierarchy.predictors.items():
        link_draws = predictor.parameter.to_link(fit.cell_draws[name].to_numpy())
        posterior_means = link_draws.mean((0, 1)).reshape(-1, 2)
        published_means = published[name].to_numpy().reshape(-1, 2)
        pairs = (
            posterior_means.T,
            published_means.T,
            [posterior_means.ravel(), published_means.ravel()],
        )
        table.loc[name, ["our means", "their means", "agreement"]] = [
            np.corrcoef(pair)[0, 1] for pair in pairs
        ]
    print(table.round(2).to_string(), fit.diagnostics)
    assert (table.loc[["epsilon_win", "sensitivity_win"], ["lower", "agreement"]] > 0).all(
        axis=None
    )


@pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "variance", "certain"), [("gershman1", 10, 2), ("gershman2", 100, None)]
)
def test_fit_ml_gershman_study_ranks_hybrid_first(real_data_directory, name, variance, certain):
    trials = real_studies.read_study(real_data_directory, name)
    fixed_values = {"prior_mean": 0, "prior_sd": variance**0.5, "noise_sd": 10**0.5}
    policy_options = {
        "hybrid": (True, True),
        "directed": (False, True),
        "random": (True, False),
        "value": (False, False),
    }
    fits = {}
    for label, (thompson, bonus) in policy_options.items():
        policy = hb.Softmax(thompson=thompson, bonus=bonus)
        fits[label] = hb.Model(hb.Kalman(certain=certain), policy, **fixed_values).fit_ml(trials)
    # As in Gershman (2018): each subject's BIC, and random-effects selection among the models.
    evidence = [
        fit.subjects()["log_likelihood"] - fit.n_parameters / len(trials.subjects) * np.log(200) / 2
        for fit in fits.values()
    ]
    alpha, exceedance, risk = estimate_model_frequencies(np.transpose(evidence))
    table = pd.DataFrame(
        {
            "bic": [fit.bic for fit in fits.values()],
            "share": alpha / alpha.sum(),
            "pxp": (1 - risk) * exceedance + risk / 4,
        },
        list(fits),
    )
    print(table.round(3))
    assert table["bic"].idxmin() == "hybrid"


def test_likelihood_yamamori_em_method_matches_published_reliabilities(real_data_directory):
    """Expectation-maximization, with a Laplace approximation of each subject's posterior."""
    trials = hb.datasets.load("yamamori2023", real_data_directory)
    likelihood = Likelihood.from_trials(
        Agent(APPROACH_AVOIDANCE, hb.Softmax()), trials, np.arange(114)
    )

    def compute_gradient(modes):
        link = modes.reshape(114, 4).T
        rates = expit(link[:2])
        sensitivities = np.exp(link[2:])
        gradient = likelihood.value_and_gradient(
            np.vstack([np.zeros(114), rates, sensitivities, np.ones(114)])
        )[1]
        return (gradient[1:5] * np.vstack([rates * (1 - rates), sensitivities])).T.reshape(57, 8)

    modes = np.zeros((57, 8))
    mean = np.zeros(8)
    covariance = np.eye(8)
    for _ in range(300):
        precision = np.linalg.inv(covariance)
        for _ in range(3):
            negative_hessian = np.stack(
                [
                    (compute_gradient(modes - offset) - compute_gradient(modes + offset)) / 2e-4
                    for offset in 1e-4 * np.eye(8)
                ],
                1,
            )
            eigenvalues, eigenvectors = np.linalg.eigh(
                precision + (negative_hessian + negative_hessian.mT) / 2
            )
            posterior_covariance = (
                eigenvectors / np.maximum(np.abs(eigenvalues), 0.05)[:, None] @ eigenvectors.mT
            )
            step = np.matvec(
                posterior_covariance, compute_gradient(modes) - (modes - mean) @ precision
            )
            modes += step / np.maximum(2 * np.abs(step).max(1, keepdims=True), 1)
        mean = modes.mean(0)
        covariance = np.cov(modes.T, bias=True) + posterior_covariance.mean(0)
    sd = np.sqrt(np.diag(covariance))
    correlations = np.diag(covariance, 4) / sd[:4] / sd[4:]
    print(correlations)
    assert np.abs(correlations - [0.77, -0.45, 0.76, 0.45]).max() < 0.15


@pytest.mark.parametrize("name", ["dezfouli2019", "guan2020"])
def test_fit_map_with_perseveration_increases_dbm_prior_mean(real_data_directory, name):
    trials = real_studies.read_study(real_data_directory, name)
    fits = [
        hb.Model.load(model_name, prior_weight=6).fit_map(trials)
        for model_name in ("dbm", "dbm_perseveration")
    ]
    without_perseveration, with_perseveration = (
        fit.subjects()["prior_mean"].median() for fit in fits
    )
    print(without_perseveration, with_perseveration, [fit.per_trial_likelihood for fit in fits])
    assert without_perseveration < 0.05 < 0.3 < with_perseveration
    assert fits[1].bic < fits[0].bic

"""Posteriors of heteroscedastic and unpooled hierarchies. Run them with ``-m slow``."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import hierbandit as hb

pytestmark = pytest.mark.slow
MODEL = hb.Model.load("delta")
RATES = hb.BetaRates(2, 2)


def test_fit_group_specific_random_effect_sds_are_recovered():
    true_sds = [0.2, 0.9]
    groups = pd.DataFrame({"subject": range(1, 61), "group": ["narrow", "wide"] * 30})
    standardized_effects = stats.zscore(np.random.default_rng(1).normal(size=(30, 2)))
    beta = 4 * np.exp(standardized_effects * true_sds).ravel()
    trials = MODEL.simulate(hb.Task(2, 20, 10, RATES), 60, seed=1, epsilon=0.3, beta=beta)
    model = MODEL.replace(epsilon="1", beta="group + (0 + group | subject)")
    fit = model.fit(trials.join(groups), seed=1, progressbar=False)
    sds = fit.coefficients().filter(like="beta_sd", axis=0)
    assert ((sds["2.5%"] < true_sds) & (sds["97.5%"] > true_sds)).all()
    assert sds["97.5%"].iloc[0] < sds["2.5%"].iloc[1]


def test_fit_unpooled_subjects_matches_grid_posterior():
    trials = MODEL.simulate(hb.Task(2, 30, 1, RATES), 4, seed=1, epsilon=0.3, beta=5)
    fit = MODEL.replace(beta=5).unpooled().fit(trials, seed=1, progressbar=False)
    logit_grid = np.linspace(-7, 7, 141)
    log_likelihood = [
        MODEL.log_likelihood(trials, epsilon=epsilon, beta=5).reshape(4, 30).sum(1)
        for epsilon in expit(logit_grid)
    ]
    log_density = np.array(log_likelihood) + stats.norm(0, 1.5).logpdf(logit_grid)[:, None]
    expected = expit(logit_grid) @ np.exp(log_density - logsumexp(log_density, axis=0))
    subjects = fit.subjects()
    assert (np.abs(subjects["mean"] - expected) < 4 * subjects["sd"] / 400**0.5).all()
    assert hb.elpd(fit, refits=0, progressbar=False)["elpd"].sum() > 120 * np.log(0.5)

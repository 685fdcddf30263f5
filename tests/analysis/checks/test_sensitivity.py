"""Prior sensitivity by power scaling, and posterior contraction."""

import arviz as az
import numpy as np
import pytest
from numpy.testing import assert_allclose

import hierbandit as hb

pytestmark = pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")


def test_contraction_normal_prior_widths_equal_sds(rl_fit):
    log_b = np.log(rl_fit.population_draws["b"])
    row = hb.contraction(rl_fit).loc["b_coefficient[Intercept]"]
    widths = row[["prior_width", "posterior_width"]].astype(float)
    assert_allclose(widths, [1, log_b.std()], rtol=0.1)
    assert row["identified"]


def test_prior_sensitivity_hierarchical_fit_equals_arviz(rl_fit):
    log_b = np.log(rl_fit.population_draws["b"])
    assert_allclose(rl_fit.idata["log_prior"]["b"], -((log_b - 1.5) ** 2) / 2)
    actual = hb.prior_sensitivity(rl_fit)
    expected = az.psense_summary(rl_fit.idata, round_to=6)
    columns = ["prior", "likelihood"]
    assert_allclose(actual[columns], expected.loc[actual.index, columns], atol=1e-4)
    assert actual.loc["b", "diagnosis"] == ""


@pytest.mark.slow
def test_prior_sensitivity_unidentified_parameter_and_conflicting_prior_are_diagnosed():
    # prior_mean cancels between wins and losses. The prior puts beta far below its true value, 5.
    priors = {"beta": {"intercept": "Normal(0, 0.1)"}}
    model = hb.Model.load("rl_win_loss", prior_mean="1", epsilon=0.3, beta="1", priors=priors)
    trials = model.simulate(hb.Task.win_loss_tutorial(), 1, seed=1, prior_mean=0.5, beta=5)
    fit = model.fit(trials, seed=1, progressbar=False)
    assert abs(hb.contraction(fit).loc["prior_mean_coefficient[Intercept]", "contraction"]) < 0.25
    diagnosis = hb.prior_sensitivity(fit)["diagnosis"]
    assert diagnosis["beta"] == "conflict"
    assert diagnosis["prior_mean_coefficient[Intercept]"] == "prior dominates"

"""One-step-ahead choice probabilities, and their calibration."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from offer_studies import replace_offers

import hierbandit as hb
from hierbandit.results.pointwise import Units


def test_one_step_ahead_scored_trials_equals_mean_pointwise_likelihood(rl_fit):
    predicted = hb.one_step_ahead(rl_fit, draws=200)["predicted"]
    units = Units.from_trials(rl_fit.trials, "trial")
    log_likelihood = rl_fit.pointwise.compute(units, np.arange(len(units)))
    assert_allclose(predicted, np.exp(log_likelihood).mean(0), atol=0.02)


def test_calibration_generating_model_is_within_binomial_error(rl_fit):
    table = hb.calibration(rl_fit, bins=5)
    assert table["n"].sum() == 3 * 3000
    standard_error = np.sqrt(table["predicted"] * (1 - table["predicted"]) / table["n"])
    assert (np.abs(table["observed"] - table["predicted"]) < 3.5 * standard_error).all()


def test_calibration_hundreds_of_labels_counts_only_offered_arms(rl_fit):
    fit = replace(rl_fit, trials=replace_offers(rl_fit.trials, label_count=120))
    table = hb.one_step_ahead(fit, draws=2)
    assert len(table) == 200 * 13
    assert isinstance(table["probability_7"].dtype, pd.SparseDtype)
    expected = fit.regressors(draws=2)["chosen_probability"][fit.trials.codes.scored]
    assert_allclose(table["predicted"], expected)

    bins = hb.calibration(fit, bins=3, draws=2)
    edges = np.linspace(0, 1, 4)
    chosen_counts, _ = np.histogram(expected, edges)
    unchosen_counts, _ = np.histogram(1 - expected, edges)
    assert bins["n"].tolist() == (chosen_counts + unchosen_counts).tolist()
    assert_allclose(bins["observed"] * bins["n"], chosen_counts)

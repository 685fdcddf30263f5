"""Approximate LOO against exact refits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import hierbandit as hb
from hierbandit.analysis.comparison.marginalization import log_mean_exp
from hierbandit.analysis.comparison.refits import compute_refit_elpd
from hierbandit.results.pointwise import Units

pytestmark = pytest.mark.slow
MODEL = hb.Model.load("rl", prior_mean=0.4)


@pytest.fixture(scope="module")
def fit():
    # With two games each, leaving one out changes a subject's posterior a great deal.
    values = {"epsilon": [0.1, 0.7, 0.3, 0.5, 0.2, 0.4], "b": [8, 1, 4, 2, 6, 3]}
    frame = MODEL.simulate(hb.Task(3, 60, 2, hb.BetaRates(2, 2)), 6, seed=1, **values).frame
    is_perturbed = (frame["subject"] == 1) & (frame["game"] == 2) & (frame["trial"] % 6 == 0)
    frame.loc[is_perturbed, "choice"] = frame["choice"] % 3 + 1
    return MODEL.fit(hb.read_trials(frame), draws=1000, seed=1, progressbar=False)


def test_elpd_by_game_influential_units_match_exact_refits(fit):
    loo = hb.elpd(fit, refits=0)
    units = Units.from_trials(fit.trials)
    unit_indices = np.sort(loo["p"].nlargest(4).index)
    exact, _ = compute_refit_elpd(fit, units, unit_indices[:, None], progressbar=False)
    print(loo.assign(exact=exact).to_string())
    assert (loo["method"] == "integrated").any()
    assert loo["reliable"].all()
    assert_allclose(loo["elpd"][unit_indices], exact[unit_indices], atol=0.2)


def test_compute_refit_elpd_with_marginalization_matches_plain_average(fit, monkeypatch, tmp_path):
    units = Units.from_trials(fit.trials)
    fold = np.array([1, 5, 7])
    plain, is_reliable = compute_refit_elpd(fit, units, [fold], progressbar=False)
    monkeypatch.setattr("hierbandit.analysis.comparison.refits._MIN_EFFECTIVE_DRAWS", np.inf)
    # A thread sees the patch, and another cache directory does not hold the first result.
    with ThreadPoolExecutor(1) as executor:
        marginalized, _ = compute_refit_elpd(
            fit, units, [fold], executor=executor, folder=tmp_path / "other", progressbar=False
        )
    print(plain[fold], marginalized[fold])
    assert is_reliable[fold].all()
    assert (marginalized[fold] != plain[fold]).all()
    assert_allclose(marginalized[fold], plain[fold], atol=0.2)


def test_elpd_by_subject_matches_refits_and_plain_monte_carlo(fit):
    loo = hb.elpd(fit, "loo", unit="subject", refits=0, progressbar=False)
    kfold = hb.elpd(fit, "kfold", unit="subject", refits=0, progressbar=False)
    print(loo.assign(exact=kfold["elpd"]).to_string())
    # The first two subjects are so influential that their ELPD is about 0.3 too high, at any k.
    assert loo["reliable"].tolist() == [False, False, True, True, True, True]
    assert_allclose(loo["elpd"][loo["reliable"]], kfold["elpd"][loo["reliable"]], atol=0.25)

    # Fit without subject 3, and draw new subjects from that fit's population distribution.
    frame = fit.trials.frame
    other_trials = hb.read_trials(frame.query("subject != 3"))
    population = MODEL.fit(other_trials, seed=1, progressbar=False).population_draws
    rng = np.random.default_rng(0)
    sample_count = 20_000
    linear = {
        name: rng.normal(
            np.resize(population[f"{name}_coefficient"], sample_count),
            np.resize(population[f"{name}_sd"], sample_count),
        )
        for name in ("epsilon", "b")
    }
    values = {"prior_mean": 0.4, "epsilon": expit(linear["epsilon"]), "b": np.exp(linear["b"])}
    rows = frame.query("subject == 3")
    shape = (len(rows), sample_count)
    by_row = {name: np.broadcast_to(value, shape) for name, value in values.items()}
    log_likelihood = oracles.compute_log_likelihood(MODEL.agent, rows, (1, 2, 3), by_row)
    expected = log_mean_exp(log_likelihood.sum(0))
    print(f"subject 3 by plain Monte Carlo: {expected:.2f}")
    assert_allclose([loo["elpd"][2], kfold["elpd"][2]], expected, atol=0.15)


def test_compare_kfold_over_games_is_close_to_loo(rl_fit):
    kfold = hb.compare({"rl": rl_fit}, "kfold", folds=2, progressbar=False)
    loo = hb.compare({"rl": rl_fit}, "loo", folds=2, progressbar=False)
    assert abs(kfold["elpd"]["rl"] - loo["elpd"]["rl"]) < loo["p"]["rl"]

"""The tables and ArviZ groups of a fit to simulated trials."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import hierbandit as hb


def test_summary_simulated_trials_covers_true_values_on_natural_scale(rl_fit):
    summary = rl_fit.summary(prob=0.99)
    assert list(summary.index) == ["epsilon[rich $1]", "epsilon[poor $2]", "b"]
    true_values = np.array([0.425, 0.425, 4])
    assert ((summary["0.5%"] < true_values) & (true_values < summary["99.5%"])).all()
    assert (summary["sd"] < true_values / 3).all()
    assert summary.columns.name == "simulated data"


def test_coefficients_condition_effect_equals_difference_on_link_scale(rl_fit):
    rich, poor = special.logit(rl_fit.idata["posterior"]["epsilon"].to_numpy()).mean((0, 1))
    means = rl_fit.coefficients()["mean"]
    assert_allclose(means["epsilon_coefficient[Intercept]"], rich)
    assert_allclose(means["epsilon_coefficient[condition[poor $2]]"], poor - rich)


def test_subjects_zero_padded_ids_keeps_labels_and_recovers_values(rl_fit):
    table = rl_fit.subjects()
    assert list(table) == ["subject", "condition", "parameter", "mean", "sd", "lower", "upper"]
    means = table[table["parameter"] == "epsilon"].groupby("subject")["mean"].mean()
    assert list(means.index) == ["001", "002", "003", "004", "005"]
    assert_allclose(means, np.linspace(0.25, 0.6, 5), atol=0.1)


@pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning")
def test_regressors_delta_rule_averages_prediction_errors_over_posterior(clinical_fit):
    table = clinical_fit.regressors(draws=120)
    game = table[(table["subject"] == "007") & (table["game"] == 1)][:12]
    epsilon = clinical_fit.cell_draws["epsilon"].sel(cell="007, $_^{").to_numpy().ravel()
    values = {arm: np.zeros_like(epsilon) for arm in (1, 2)}
    errors = []
    for row in game.itertuples():
        errors.append(row.reward - values[row.choice])
        values[row.choice] = values[row.choice] + epsilon * errors[-1]
    assert_allclose(game["prediction_error"], np.mean(errors, 1), atol=1e-12)
    assert_allclose(game["prediction_error_posterior_sd"], np.std(errors, 1, ddof=1), atol=1e-6)


def test_idata_log_likelihood_one_draw_equals_sums_by_game(rl_model, rl_fit, study):
    draw = rl_fit.idata.isel(chain=2, draw=7)
    cells = draw["posterior_subjects"].to_dataset().set_index(cell=["subject", "condition"])
    keys = list(study.games[["subject", "condition"]].itertuples(index=False, name=None))
    values = {name: cells[name].to_series()[keys].to_numpy() for name in ("epsilon", "b")}
    expected = np.bincount(study.codes.game, rl_model.log_likelihood(study, **values))
    assert_allclose(draw["log_likelihood"]["choices"], expected, atol=1e-9)


# These warnings come from netCDF and Matplotlib, which are not under test.
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::PendingDeprecationWarning")
def test_idata_passed_to_arviz_supports_loo_summary_plot_and_netcdf(rl_fit, tmp_path):
    assert az.loo(rl_fit.idata).n_data_points == 200
    assert_allclose(az.summary(rl_fit.idata, round_to="none").loc["b", "mean"], 4, atol=0.5)
    assert "b" in az.plot_trace(rl_fit.idata, var_names=["b"]).viz["plot"]
    plt.close("all")
    rl_fit.idata.to_netcdf(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as stored:
        assert_array_equal(stored["posterior"]["b"], rl_fit.idata["posterior"]["b"])
        assert stored.attrs["data"] == "simulated"


@pytest.mark.parametrize("method", ["summary", "subjects", "coefficients"])
def test_result_table_unconverged_fit_warns_and_is_labelled(short_fit, method):
    assert not short_fit.converged
    assert "NOT CONVERGED" in repr(short_fit)
    with pytest.warns(hb.ConvergenceWarning):
        assert "NOT CONVERGED" in str(getattr(short_fit, method)())

"""Files of each fit format give the results that were recorded when they were written.

Both are DBM fits to simulated trials, with conditions, a covariate, correlations, an unpooled
parameter, and prior means that round to 1. Release 0.3.4 wrote the format 1 file.
"""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import xarray as xr
from numpy.testing import assert_allclose

import hierbandit as hb

pytestmark = pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning")
DIRECTORY = Path(__file__).parent


def read_expected(name):
    return json.loads((DIRECTORY / f"{name}.json").read_text())


def assert_exact_results(fit, expected):
    assert fit.summary()["mean"].to_dict() == pytest.approx(expected["summary"], rel=1e-12)
    assert fit.coefficients()["mean"].to_dict() == pytest.approx(
        expected["coefficients"], rel=1e-12
    )
    assert (fit.cell_draws["prior_mean"] == 1).any()
    assert_allclose(fit.on_link_scale("prior_mean").mean((0, 1)), expected["logit_prior_mean"])
    assert_allclose(hb.elpd(fit, "waic", progressbar=False)["elpd"].sum(), expected["waic"])


def compute_loo_by_subject(fit):
    return hb.elpd(fit, unit="subject", refits=0, progressbar=False)["elpd"]


@pytest.mark.parametrize("name", ["fit_format_1_near_one", "fit_format_2"])
def test_load_stored_file_gives_recorded_results(name):
    fit, expected = hb.load(DIRECTORY / f"{name}.nc"), read_expected(name)
    assert_exact_results(fit, expected)
    assert_allclose(compute_loo_by_subject(fit), expected["loo_by_subject"], rtol=0, atol=1e-4)


def test_save_migrated_fit_writes_format_2_without_sampler_coordinates(tmp_path):
    path = tmp_path / "fit.nc"
    hb.load(DIRECTORY / "fit_format_1_near_one.nc").save(path, log_likelihood=False)
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        assert tree.attrs["hierbandit_format"] == 2
        assert {"position", "slope", "curvature", "chord"}.isdisjoint(tree["hierbandit"].data_vars)
    assert_exact_results(hb.load(path), read_expected("fit_format_1_near_one"))


def test_load_changed_default_prior_keeps_stored_prior(monkeypatch):
    expected = hb.load(DIRECTORY / "fit_format_2.nc").log_prior
    changed = tuple(
        replace(parameter, intercept="Normal(9, 0.1)") for parameter in hb.PowerSoftmax.parameters
    )
    monkeypatch.setattr(hb.PowerSoftmax, "parameters", changed)
    fit = hb.load(DIRECTORY / "fit_format_2.nc")
    monkeypatch.undo()
    xr.testing.assert_equal(fit.log_prior, expected)
    assert str(fit.hierarchy.predictors["b"].specification.priors["intercept"]) != "Normal(9, 0.1)"

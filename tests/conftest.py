"""Command-line options, and the fits that many test modules share."""

from pathlib import Path

import matplotlib
import numpy as np
import pytest
from clinical_study import fit_clinical_study

import hierbandit as hb

matplotlib.use("agg")


def pytest_addoption(parser):
    parser.addoption(
        "--real-data", type=Path, help="the directory of the studies in real_studies.py"
    )


@pytest.fixture
def real_data_directory(request):
    return request.config.getoption("--real-data") or pytest.skip("needs --real-data")


@pytest.fixture(autouse=True)
def isolate_user_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)


@pytest.fixture(scope="session")
def study():
    """Trials of simulated RL agents, with zero-padded subject IDs and "$" in condition labels."""
    rates = {"rich $1": hb.BetaRates(4, 2), "poor $2": hb.BetaRates(2, 4)}
    model = hb.Model(hb.RL(), hb.PowerSoftmax(), prior_mean=0.4, b=4)
    epsilon = np.linspace(0.25, 0.6, 5)
    frame = model.simulate(hb.Task(3, 15, 20, rates), 5, seed=1, epsilon=epsilon).frame
    return hb.read_trials(frame.assign(subject="00" + frame["subject"].astype(str)))


@pytest.fixture(scope="session")
def rl_model():
    return hb.Model.load("rl", prior_mean=0.4, epsilon="condition + (1 | subject)", b="1")


@pytest.fixture(scope="session")
def rl_fit(rl_model, study):
    return rl_model.fit(study, seed=1, progressbar=False)


@pytest.fixture(scope="session")
def fbm_fit(study):
    return hb.Model.load("fbm", prior_mean=0.4, b="1").fit(study, seed=1, progressbar=False)


@pytest.fixture(scope="session")
def short_fit(rl_model, study):
    with pytest.warns(hb.ConvergenceWarning, match="ESS is below 400"):
        return rl_model.fit(study, chains=2, draws=60, seed=1, progressbar=False)


@pytest.fixture(scope="session")
def clinical_fit():
    """An unconverged fit: tests that use it must ignore `hb.ConvergenceWarning`."""
    return fit_clinical_study()


@pytest.fixture
def clinical_fit_path(clinical_fit, tmp_path):
    """A file with `clinical_fit`, alone in its directory, that the test may modify."""
    path = tmp_path / "fit.nc"
    clinical_fit.save(path)
    return path

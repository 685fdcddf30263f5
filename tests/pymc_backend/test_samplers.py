"""The Op under each of PyMC's samplers, with parallel chains, in a script and in Jupyter."""

import multiprocessing
import subprocess
import sys

import nbformat
import numpy as np
import oracles
import pytest
from nbclient import NotebookClient
from scipy import special, stats

import hierbandit as hb

PROGRAM = """
import pymc as pm
import hierbandit as hb

if __name__ == "__main__":
    trials = hb.read_trials({path!r})
    model = hb.Model(hb.DBM(), hb.PowerSoftmax(), prior_mean=0.3, prior_weight=6, b=5)
    model.log_likelihood(trials, gamma=0.5)  # JAX has run before any chain starts.
    with model.to_pymc(trials):
        idata = pm.sample(500, tune=300, chains=2, cores=2, random_seed=1, progressbar=False,
                          **{options!r})
    print("mean", float(idata["posterior"]["gamma"].mean()))
"""
SAMPLERS = {
    "nutpie": {},
    "nutpie-jax": {"nuts_sampler": "nutpie", "backend": "jax"},
    "numpyro": {"nuts_sampler": "numpyro"},
    "pymc": {"nuts_sampler": "pymc", "mp_ctx": "spawn"},
    "pymc-jax": {"nuts_sampler": "pymc", "backend": "jax"},
}


@pytest.fixture(scope="module")
def reference_posterior(tmp_path_factory):
    """Return a file of trials, and gamma's posterior mean and sd by numerical integration."""
    fixed = {"prior_mean": 0.3, "prior_weight": 6, "b": 5}
    model = hb.Model(hb.DBM(), hb.PowerSoftmax(), **fixed)
    trials = model.simulate(hb.Task(3, 8, 30, hb.BetaRates(2, 2)), 1, seed=1, gamma=0.7)
    path = tmp_path_factory.mktemp("samplers") / "trials.csv"
    trials.frame.to_csv(path, index=False)
    logit_gamma = np.linspace(-6, 6, 200)
    grid = {**fixed, "gamma": special.expit(logit_gamma)}
    by_row = {
        name: np.broadcast_to(values, (len(trials), len(logit_gamma)))
        for name, values in grid.items()
    }
    log_likelihood = oracles.compute_log_likelihood(model.agent, trials.frame, trials.arms, by_row)
    weights = special.softmax(log_likelihood.sum(0) + stats.norm.logpdf(logit_gamma, 0, 1.5))
    mean = weights @ grid["gamma"]
    return str(path), mean, np.sqrt(weights @ (grid["gamma"] - mean) ** 2)


def run_in_script(code, directory):
    (directory / "fit.py").write_text(code)
    process = subprocess.run(
        [sys.executable, directory / "fit.py"], capture_output=True, text=True, timeout=300
    )
    return process.stdout + process.stderr


def run_in_jupyter(code, _):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    (cell,) = NotebookClient(notebook, timeout=300).execute().cells
    return "".join(output.get("text", "") for output in cell.outputs)


@pytest.mark.slow
@pytest.mark.parametrize("run_program", [run_in_script, run_in_jupyter])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_pm_sample_any_sampler_matches_numerical_integration(
    reference_posterior, sampler, run_program, tmp_path
):
    path, mean, sd = reference_posterior
    output = run_program(PROGRAM.format(path=path, options=SAMPLERS[sampler]), tmp_path)
    mean_lines = [line for line in output.splitlines() if line.startswith("mean ")]
    assert len(mean_lines) == 1, output
    assert abs(float(mean_lines[0].removeprefix("mean ")) - mean) < 0.25 * sd


@pytest.mark.slow
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_pm_sample_forked_chain_raises_with_hint_instead_of_deadlock(reference_posterior, tmp_path):
    options = {"nuts_sampler": "pymc", "mp_ctx": "fork"}
    assert "mp_ctx='spawn'" in run_in_script(
        PROGRAM.format(path=reference_posterior[0], options=options), tmp_path
    )

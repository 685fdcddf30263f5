"""`Model.fit` from trials to posterior: seeds, restarts, interruption and exactness."""

import os
import signal
import threading
import time

import arviz as az
import jax
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import hierbandit as hb
from hierbandit.mcmc import controller
from hierbandit.mcmc.adaptation.warmup import WarmupAdaptation


def inject_divergences(monkeypatch, batch_count):
    """Make the first `batch_count` batches of draws report a divergence, and the others none."""
    original_run = WarmupAdaptation.run
    batches = []

    def run_with_divergence(self, *arguments):
        batch = original_run(self, *arguments)
        batch.stats["diverging"][0, 0] = len(batches) < batch_count
        batches.append(batch)
        return batch

    monkeypatch.setattr(WarmupAdaptation, "run", run_with_divergence)


def simulate_one_subject():
    model = hb.Model.load("rl", prior_mean=0.4)
    task = hb.Task(2, 80, 1, hb.FixedRates([0.3, 0.6]))
    return model, model.simulate(task, 1, seed=3, epsilon=0.3, b=3)


@pytest.mark.extended
def test_fit_same_seed_other_core_count_gives_same_draws(rl_model, study, short_fit):
    options = {"chains": 2, "draws": 60, "cores": 1, "progressbar": False}
    with pytest.warns(hb.ConvergenceWarning):
        same_seed, other_seed = (rl_model.fit(study, seed=seed, **options) for seed in (1, 2))
    assert same_seed.cell_draws.equals(short_fit.cell_draws)
    assert not other_seed.cell_draws.equals(short_fit.cell_draws)


@pytest.mark.usefixtures("short_fit")  # It compiles the model beforehand.
@pytest.mark.extended
def test_fit_sigint_while_sampling_raises_promptly(rl_model, study, monkeypatch):
    original_run = WarmupAdaptation.run
    start_times = []

    def run_until_interrupted(self, _, report):
        start_times.append(time.perf_counter())
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        return original_run(self, 1_000_000, report)

    monkeypatch.setattr(WarmupAdaptation, "run", run_until_interrupted)
    # A shell's background job ignores SIGINT by default.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        rl_model.fit(study, progressbar=False)
    assert time.perf_counter() - start_times[0] < 30  # A million draws would take hours.


@pytest.mark.slow
def test_fit_low_subject_ess_restarts_and_reaches_same_posterior(
    rl_model, study, rl_fit, monkeypatch
):
    original_build_draws = controller._build_draws
    results = []

    def build_draws_with_low_ess_once(*arguments):
        draws = original_build_draws(*arguments)
        if not results:
            table = draws.diagnostics.table
            table.loc[table.index.str.contains("subject 002"), "ess_tail"] = 5
        results.append(draws)
        return draws

    monkeypatch.setattr(controller, "_build_draws", build_draws_with_low_ess_once)
    restarted = rl_model.fit(study, seed=2, progressbar=False)
    assert restarted.converged
    assert "slow to change modes" in restarted.notes[0]
    actual, expected = restarted.subjects(), rl_fit.subjects()
    assert (np.abs(actual["mean"] - expected["mean"]) < 0.25 * expected["sd"]).all()


@pytest.mark.extended
def test_fit_one_divergence_restarts_and_reaches_same_posterior(
    rl_model, study, rl_fit, monkeypatch
):
    inject_divergences(monkeypatch, 1)
    restarted = rl_model.fit(study, seed=2, progressbar=False)
    assert restarted.converged
    assert "Starting again with smaller steps" in repr(restarted)
    actual, expected = restarted.subjects(), rl_fit.subjects()
    assert (np.abs(actual["mean"] - expected["mean"]) < 0.2 * expected["sd"]).all()
    assert_allclose(actual["sd"], expected["sd"], rtol=0.15)


@pytest.mark.extended
def test_fit_divergences_after_last_restart_warns(rl_model, study, monkeypatch):
    inject_divergences(monkeypatch, 1000)
    monkeypatch.setattr(controller, "RESTARTS", 1)
    with pytest.warns(hb.ConvergenceWarning, match="Divergent transitions"):
        assert not rl_model.fit(study, seed=2, progressbar=False).converged


@pytest.mark.extended
def test_fit_other_data_of_same_design_does_not_recompile(monkeypatch):
    model = hb.Model.load("dbm", prior_mean=0.4, prior_weight=5, gamma=0.7)
    task = hb.Task(3, 12, 20, hb.BetaRates(2, 2))
    # About 3 in 4 data sets of this design have the same padded widths. Seed 1 does not.
    first, *others = (model.simulate(task, 12, seed=seed, b=5) for seed in (0, 2, 3, 4))

    def sample_idata(trials):
        with pytest.warns(hb.ConvergenceWarning):
            return model.fit(trials, chains=2, draws=50, tune=20, seed=1, progressbar=False).idata

    expected = sample_idata(first)
    with monkeypatch.context() as patch:
        patch.setattr(jax.stages.Lowered, "compile", lambda *_: pytest.fail("JAX recompiled."))
        means = [float(sample_idata(trials)["posterior"]["b"].mean()) for trials in others]
        assert sample_idata(first)["posterior"].equals(expected["posterior"])
    assert len(set(means)) == len(others)


def test_fit_one_subject_failed_check_continues_to_next_checkpoint(monkeypatch):
    monkeypatch.setattr(controller, "CHECKPOINTS", (10, 20))
    model, trials = simulate_one_subject()
    with pytest.warns(hb.ConvergenceWarning):
        fit = model.fit(trials, tune=20, seed=1, progressbar=False)
    assert fit.population_draws.sizes["draw"] == 20


@pytest.mark.extended
def test_fit_one_subject_matches_numerical_integration():
    model, trials = simulate_one_subject()
    fit = model.fit(trials, draws=2000, target_accept=0.95, seed=1, progressbar=False)

    mesh = np.meshgrid(np.linspace(-7, 7, 90), np.linspace(-3, 5, 90))
    logit_epsilon, log_b = map(np.ravel, mesh)
    grid = {
        "epsilon": special.expit(logit_epsilon),
        "b": np.exp(log_b),
        "prior_mean": np.full_like(log_b, 0.4),
    }
    by_row = {name: np.tile(values, (len(trials), 1)) for name, values in grid.items()}
    log_likelihood = oracles.compute_log_likelihood(model.agent, trials.frame, trials.arms, by_row)
    log_prior = stats.norm.logpdf(logit_epsilon, 0, 1.5) + stats.norm.logpdf(log_b, 1.5, 1)
    weights = special.softmax(log_likelihood.sum(0) + log_prior)
    for name, row in fit.summary().iterrows():
        assert abs(row["mean"] - weights @ grid[name]) < 4 * row["sd"] / np.sqrt(row["ess_bulk"])

    # With one game the units are trials, and the first is at chance under every draw.
    first_trial_elpd = az.loo(fit.idata, pointwise=True).elpd_i[0]
    assert_allclose(first_trial_elpd, np.log(0.5), atol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"chains": 0}, "chains"), ({"draws": 1.5}, "draws"), ({"target_accept": 95}, "target_acc")],
)
def test_fit_invalid_option_raises(rl_model, study, options, message):
    with pytest.raises(ValueError, match=message):
        rl_model.fit(study, **options)

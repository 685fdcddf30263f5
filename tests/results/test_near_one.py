"""DBM at prior means that round to 1 in float64, where some real subjects' posteriors lie.

With a tiny gamma and a huge b, a loss is weighed against one several trials before, so the
likelihood depends on log(1 - prior_mean). The oracle tracks the loss rate, whose prior mean is tiny
and therefore exact.
"""

import jax
import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import hierbandit as hb
from hierbandit.likelihood import Likelihood
from hierbandit.mcmc.reparameterization.links import Links

FIXED_VALUES = {"prior_weight": 2.0, "gamma": 1e-5, "b": 1e6}


def simulate_frame(game_count, trial_count):
    """Return simulated choices and rewards that are independent of each other."""
    rng = np.random.default_rng(0)
    game, trial = np.indices((game_count, trial_count)).reshape(2, -1)
    choice = rng.integers(3, size=game.size)
    reward = (rng.random(game.size) < 0.2).astype(int)
    return pd.DataFrame(
        {"subject": 0, "game": game, "trial": trial, "choice": choice, "reward": reward}
    )


def compute_oracle(frame, logit):
    """Return the log-likelihood by game and logit of the prior mean."""
    totals = []
    for _, game in frame.groupby("game"):
        total = 0
        arms = [oracles.DBM(special.expit(-logit), **FIXED_VALUES) for _ in range(3)]
        for choice, reward in zip(game["choice"], game["reward"], strict=True):
            scores = FIXED_VALUES["b"] * np.log1p(-np.array([arm.get_value() for arm in arms]))
            total += special.log_softmax(scores, axis=0)[choice]
            arms[choice].update(1 - reward)
            for arm in arms:
                arm.advance_trial()
        totals.append(total)
    return np.array(totals)


# The last case holds log densities, since the batched scan does not use DBM's fast variant.
@pytest.mark.parametrize(
    ("game_count", "trial_count", "backend"),
    [
        (30, 15, "prefix_tree"),
        (4, 90, "batched_scan"),
        (1, 520, "prefix_tree"),
        (1, 520, "batched_scan"),
    ],
)
@pytest.mark.extended
def test_value_and_gradient_prior_mean_rounds_to_one_matches_oracle(
    game_count, trial_count, backend
):
    frame = simulate_frame(game_count, trial_count)
    trials = hb.read_trials(frame)
    logits = np.array([15.0, 25, 36, 47, 58])
    model = hb.Model(hb.DBM(), hb.PowerSoftmax(), **FIXED_VALUES)
    hierarchy = model.hierarchy(trials)
    likelihood = Likelihood.from_trials(model.agent, trials, hierarchy.game_cell, backend)
    compute_inputs = Links(hierarchy, model.agent).compute_inputs
    actual = []
    for logit in logits.reshape(-1, 1, 1):
        inputs, derivative = jax.jvp(compute_inputs, (logit,), (np.ones_like(logit),))
        value, gradient = likelihood.value_and_gradient(inputs)
        actual.append((value.sum(), (gradient * derivative).sum()))
    below, expected, above = compute_oracle(frame, np.add.outer([-1e-3, 0, 1e-3], logits)).sum(0)
    assert np.abs(np.diff(expected)).min() > 0.5
    assert_allclose(np.transpose(actual), [expected, (above - below) / 2e-3], rtol=0, atol=1e-4)


@pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning")
@pytest.mark.extended
def test_fit_prior_mean_rounds_to_one_loads_with_exact_results(tmp_path):
    frame = simulate_frame(30, 15)
    priors = {"prior_mean": {"intercept": "Normal(48, 1)"}}
    model = hb.Model(
        hb.DBM(), hb.PowerSoftmax(), prior_mean="unpooled", priors=priors, **FIXED_VALUES
    )
    original = model.fit(hb.read_trials(frame), seed=0, draws=200, progressbar=False)
    original.save(tmp_path / "fit.nc", log_likelihood=False)
    fit = hb.load(tmp_path / "fit.nc")
    assert (fit.cell_draws["prior_mean"] == 1).all()
    tail_ess = fit.diagnostics.table.loc[["prior_mean", "prior_mean[subject 0]"], "ess_tail"]
    assert (tail_ess > 200).all()

    grid = np.linspace(40, 56, 801)
    logit_draws = fit.population_draws["prior_mean_coefficient"].to_numpy().ravel()
    weights = special.softmax(compute_oracle(frame, grid).sum(0) + stats.norm(48, 1).logpdf(grid))
    assert abs(grid @ weights - 48) > 0.5
    assert_allclose(logit_draws.mean(), grid @ weights, atol=0.12)
    assert_allclose(fit.on_link_scale("prior_mean").ravel(), logit_draws, rtol=1e-12)
    width = np.ptp(np.interp([0.1587, 0.8413], weights.cumsum(), grid)) / 2
    assert_allclose(hb.contraction(fit).loc["prior_mean[subjects]"][:2].tolist(), [1, width], 0.15)
    log_likelihood = np.concatenate(fit.log_likelihood["choices"].to_numpy())
    assert_allclose(log_likelihood[:20].T, compute_oracle(frame, logit_draws[:20]), atol=1e-6)


def test_prepare_win_loss_learner_passes_complement_to_each_channel():
    agent = hb.Model(hb.WinLoss(hb.DBM(), "prior_mean"), hb.Softmax()).agent
    values = dict.fromkeys(agent.parameters, np.array([0.25])) | {
        "prior_mean_loss": np.array([1.0]),
        "1 - prior_mean_loss": np.array([1e-30]),
    }
    prepared = agent.learner.prepare(values, 4)
    actual = [prepared[channel]["representation"][:2] for channel in ("win", "loss")]
    assert_allclose(np.squeeze(actual), [[0.25, 0.75], [1, 1e-30]], rtol=1e-15)

"""Maximum likelihood, MAP and their cross-validation, against SciPy on the reference rules."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import hierbandit as hb

RATES = {"rich": hb.BetaRates(4, 2), "poor": hb.BetaRates(2, 4)}
MODEL = hb.Model.load("fbm", prior_mean="1 + (1 | subject)")


@pytest.fixture(scope="module")
def trials():
    task = hb.Task(3, 12, 9, RATES)
    return MODEL.simulate(task, 2, seed=2, prior_mean=[0.3, 0.5], prior_weight=4, b=[3, 5])


@pytest.fixture(scope="module")
def fit(trials):
    return MODEL.fit_ml(trials)


def compute_reference_log_likelihood(frame, link):
    """Return the log-likelihood by row of `frame` and column of `link`.

    The rows of `link` are one prior_weight, two prior_mean and four b, on the link scale.
    """
    subject = frame["subject"].to_numpy() - 1
    values = {
        "prior_weight": np.exp(link[np.zeros_like(subject)]),
        "prior_mean": special.expit(link[1 + subject]),
        "b": np.exp(link[3 + 2 * subject + (frame["condition"] == "poor").to_numpy()]),
    }
    return oracles.compute_log_likelihood(MODEL.agent, frame, (1, 2, 3), values)


def maximize_with_scipy(frame, log_prior=lambda _: 0):
    def compute_cost_and_gradient(link):
        points = link[:, None] + 1e-5 * np.hstack([np.zeros((7, 1)), np.eye(7), -np.eye(7)])
        costs = -compute_reference_log_likelihood(frame, points).sum(0) - log_prior(points)
        return costs[0], (costs[1:8] - costs[8:]) / 2e-5

    return optimize.minimize(
        compute_cost_and_gradient, np.zeros(7), jac=True, options={"gtol": 1e-4}
    )


def get_link_estimates(fit):
    table = fit.subjects()
    means = special.logit(table["prior_mean"][::2])
    return np.r_[np.log(table["prior_weight"][0]), means, np.log(table["b"])]


def test_fit_ml_estimates_and_criteria_match_scipy(trials, fit):
    expected = maximize_with_scipy(trials.frame)
    assert fit.converged
    assert_allclose(fit.log_likelihood, -expected.fun, atol=0.005)
    assert_allclose(get_link_estimates(fit), expected.x, atol=0.05)
    assert_allclose(MODEL.log_likelihood(trials, **fit.values).sum(), fit.log_likelihood)
    assert_allclose(fit.per_trial_likelihood, np.exp(-expected.fun / 432), rtol=1e-4)
    assert_allclose(fit.aic, 2 * 7 + 2 * expected.fun, atol=0.01)
    penalty = np.log([432, 216, 216, 108, 108, 108, 108]).sum()
    assert_allclose(fit.bic, penalty + 2 * expected.fun, atol=0.01)


def test_fit_map_estimates_match_scipy(trials):
    location = np.array([1.5, 0, 0, 1.5, 1.5, 1.5, 1.5])
    scale = np.array([1, 1.5, 1.5, 1, 1, 1, 1])
    expected = maximize_with_scipy(
        trials.frame, lambda link: stats.norm.logpdf(link.T, location, scale).sum(1)
    )
    assert_allclose(get_link_estimates(MODEL.fit_map(trials)), expected.x, atol=0.03)


def test_summary_shared_estimate_is_counted_once(fit):
    summary = fit.summary()
    table = fit.subjects()
    assert summary.index.tolist() == ["prior_mean", "prior_weight", "b[rich]", "b[poor]"]
    assert_allclose(summary.loc["prior_mean", "sem"], np.ptp(table["prior_mean"]) / 2)
    assert_allclose(summary.loc["b[poor]", "mean"], table["b"][1::2].mean())
    assert np.isnan(summary.loc["prior_weight", "sem"])
    assert summary.columns.name == "simulated data"


def test_cross_validate_held_out_fold_matches_scipy_refit(trials, fit):
    games = hb.cross_validate(fit, folds=3, seed=1)
    assert (games.groupby(["subject", "condition", "fold"]).size() == 3).all()
    is_held_out = (games["fold"] == 2).to_numpy()
    rows = np.repeat(is_held_out, 12)
    estimates = maximize_with_scipy(trials.frame[~rows]).x
    expected = (
        compute_reference_log_likelihood(trials.frame[rows], estimates[:, None])
        .reshape(-1, 12)
        .sum(1)
    )
    assert_allclose(games["log_likelihood"][is_held_out], expected, atol=0.05)


def test_compare_point_fits_generating_model_ranks_first(trials, fit):
    misspecified = hb.Model.load("fbm", prior_mean=0.9, prior_weight=0.1, b="condition").fit_ml(
        trials
    )
    table = hb.compare_point_fits({"poor": misspecified, "true": fit}, folds=3)
    assert table.index.tolist() == ["true", "poor"]
    assert table["n_parameters"].tolist() == [7, 2]
    assert (table["cv_per_trial_likelihood"] < table["per_trial_likelihood"]).all()
    with pytest.raises(TypeError, match="compare_point_fits"):
        hb.compare({"true": fit})


def test_fit_ml_infinite_maximum_or_no_free_choice_is_undetermined(trials):
    is_forced = (trials.frame["subject"] == 2) & (trials.frame["condition"] == "poor")
    frame = trials.frame.assign(forced=is_forced)
    frame.loc[frame["subject"] == 1, ["choice", "reward"]] = 1
    table = hb.Model.load("fbm", prior_weight=4).fit_ml(hb.read_trials(frame)).subjects()
    assert table["undetermined"].tolist() == [True, True, False, True]
    # Only each game's first choice is unpredictable.
    assert_allclose(table["log_likelihood"][:2], 9 * np.log(1 / 3), atol=0.01)
    assert table["b"].isna().tolist() == [False, False, False, True]


def test_n_parameters_subject_without_scored_choices_is_not_counted(trials):
    is_scored = (trials.frame["subject"] != trials.subjects[0]).to_numpy()
    model = hb.Model.load("fbm", prior_mean="1 + (1 | subject)", prior_weight=4, b=3)
    fit = model.fit_ml(trials.restrict_scoring(is_scored), starts=1)
    assert fit.n_parameters == len(trials.subjects) - 1


def test_fit_ml_numeric_covariate_raises(trials):
    trials_with_age = hb.read_trials(trials.frame.assign(age=trials.frame["subject"] * 10))
    with pytest.raises(ValueError, match="slope on 'age'"):
        hb.Model.load("fbm", b="age").fit_ml(trials_with_age)


def test_cross_validate_one_game_per_cell_raises(trials):
    single_game_fit = MODEL.fit_ml(hb.read_trials(trials.frame.query("game == 1")), starts=1)
    with pytest.raises(ValueError, match="no game is left"):
        hb.cross_validate(single_game_fit)


def read_without_rewards(trials, subjects):
    frame = trials.frame.drop(columns="condition").assign(game=np.arange(len(trials)) // 12)
    return hb.read_trials(
        frame.assign(reward=frame["reward"].mask(frame["subject"].isin(subjects), 0))
    )


@pytest.mark.parametrize("formula", ["auto", "1"])
def test_fit_map_flat_likelihood_is_undetermined_without_sem(trials, formula):
    # With no reward, the delta rule's values stay at 0 whatever its parameters.
    model = hb.Model.load("delta", epsilon=formula, beta=formula)
    fit = model.fit_map(read_without_rewards(trials, [1, 2]), starts=1)
    assert_allclose(fit.log_likelihood, 432 * np.log(1 / 3))
    assert fit.subjects()["undetermined"].all()
    assert fit.summary()["sem"].isna().all()
    assert (fit.summary()["n_undetermined"] == (2 if formula == "auto" else 1)).all()


@pytest.mark.parametrize("formula", ["auto", "1"])
def test_fit_map_one_uninformative_subject_marks_only_that_subject(trials, formula):
    fit = hb.Model.load("delta", beta=formula).fit_map(read_without_rewards(trials, [1]), starts=1)
    assert fit.subjects()["undetermined"].tolist() == [True, False]


def test_summary_diverging_estimate_has_median_but_no_mean(trials):
    frame = trials.frame.copy()
    frame.loc[frame["subject"] == 1, ["choice", "reward"]] = 1
    model = hb.Model.load("delta", epsilon=0.3)
    summary = model.fit_ml(hb.read_trials(frame), starts=1).summary()
    assert summary["mean"].isna().all()
    assert summary["median"].notna().all()


def test_fit_ml_multimodal_likelihood_reaches_grid_maximum():
    """The default multistart search, on a likelihood with many local maxima."""
    task = hb.Task(2, 100, 1, hb.BetaRates(2, 2))
    agents = hb.Model.load("delta", epsilon=0.8, beta=1.5)
    trials = agents.simulate(task, 12, seed=1)
    model = hb.Model.load("hgf", beta=1.0)
    grid = [
        model.log_likelihood(trials, tonic_volatility=value).reshape(12, -1).sum(1)
        for value in np.linspace(-6, 3, 46)
    ]
    actual = model.fit_ml(trials).subjects()["log_likelihood"]
    assert (actual >= np.max(grid, axis=0) - 0.01).all()

"""Test-retest correlations and intraclass correlations."""

import numpy as np
import pytest
from clinical_study import get_population_draws
from numpy.testing import assert_allclose
from scipy.special import expit

import hierbandit as hb

ignore_convergence = pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning")


@pytest.fixture(scope="module")
def fit():
    """Simulated agents, with correlated sessions for epsilon and variance components for beta."""
    task = hb.Task(2, 10, 2, {"test": hb.BetaRates(2, 2), "retest": hb.BetaRates(2, 2)})
    trials = hb.Model.load("delta").simulate(task, 5, seed=1, epsilon=0.3, beta=4)
    formula = "condition + (1 | subject) + (1 | subject:condition)"
    model = hb.Model.load("delta", beta=formula, correlate="conditions")
    return model.fit(trials, chains=2, draws=50, tune=20, seed=1, progressbar=False)


@ignore_convergence
def test_reliability_default_hierarchy_equals_intraclass_correlation(clinical_fit):
    between_variance, within_variance = get_population_draws(clinical_fit, "epsilon_sd") ** 2
    expected = between_variance / (between_variance + within_variance)
    assert_allclose(hb.reliability(clinical_fit)["mean"], [expected.mean()])


@ignore_convergence
def test_reliability_column_without_random_effects_raises(clinical_fit):
    with pytest.raises(ValueError, match="session as condition="):
        hb.reliability(clinical_fit, "game")


@pytest.mark.slow
@ignore_convergence
def test_reliability_mixed_formulas_gives_p_positive_only_for_correlation(fit):
    table = hb.reliability(fit).set_index("parameter")
    assert np.isnan(table.loc["beta", "p_positive"])
    expected = (fit.population_draws["correlation"] > 0).mean()
    assert_allclose(table.loc["epsilon", "p_positive"], expected)
    assert table["measure"].to_dict() == {
        "epsilon": "correlation",
        "beta": "intraclass correlation (ICC)",
    }


@pytest.mark.slow
@pytest.mark.parametrize("correlation", [0.7, -0.5])
def test_reliability_correlated_sessions_recovers_correlation(correlation):
    subject_count = 80
    noise = np.random.default_rng(1).normal(size=(subject_count, 2))
    # Whitening makes the sample correlation of the random effects exactly `correlation`.
    whitened = np.linalg.qr(noise - noise.mean(0))[0] * subject_count**0.5
    random_effects = 0.8 * whitened @ np.linalg.cholesky([[1, correlation], [correlation, 1]]).T
    task = hb.Task(2, 20, 8, {"test": hb.BetaRates(2, 2), "retest": hb.BetaRates(2, 2)})
    model = hb.Model.load("delta")
    epsilon = expit(random_effects - 0.7)
    trials = model.simulate(task, subject_count, seed=1, epsilon=epsilon, beta=6)
    fit = model.replace(correlate="conditions", beta="1").fit(trials, seed=1, progressbar=False)
    (row,) = hb.reliability(fit).itertuples()
    print(row)
    assert row.lower < correlation < row.upper
    assert abs(row.mean - correlation) < 0.15
    assert_allclose(row.mean, fit.coefficients()["mean"].filter(like="correlation"))

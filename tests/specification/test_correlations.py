"""The LKJ prior and its parameterization by partial correlations."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hierbandit as hb
from hierbandit.pymc_backend.model_builder import draw_quantities
from hierbandit.specification.correlations import Correlations

TRIALS = hb.read_trials(oracles.generate_trial_table(0, 4, [5, 5]).eval("condition = game"))


@pytest.mark.parametrize("eta", [1, 3])
def test_draw_quantities_correlations_have_lkj_marginals_and_couple_random_effects(eta):
    hierarchy = hb.Model.load("delta", correlate="all", lkj=eta).hierarchy(TRIALS)
    names = ["correlation", "epsilon_cell", "beta_cell", "epsilon_sd", "beta_sd"]
    names += ["epsilon_coefficient", "beta_coefficient"]
    draws = draw_quantities(hierarchy, names, np.random.default_rng(0), 1500)
    shape = eta - 1 + 4 / 2
    for pair_draws in draws["correlation"].T:
        assert stats.kstest(pair_draws, stats.beta(shape, shape, -1, 2).cdf).pvalue > 0.002
    # In the first condition, a subject's product of two standardized random effects has the mean r.
    z_scores = [
        (
            hierarchy.predictors[name].parameter.to_link(draws[f"{name}_cell"][:, ::2])
            - draws[f"{name}_coefficient"][:, :1]
        )
        / draws[f"{name}_sd"][:, :1]
        for name in ("epsilon", "beta")
    ]
    pair = hierarchy.correlations.pair_labels.index("epsilon condition[0] & beta condition[0]")
    slope = stats.linregress(draws["correlation"][:, pair], (z_scores[0] * z_scores[1]).mean(1))
    assert abs(slope.slope - 1) < 3.5 * slope.stderr < 0.2


def test_compute_partial_odds_inverts_compute_cholesky_factor():
    correlations = Correlations(tuple("abcdef"), ((3, 0, 4, 1), (2, 5)))
    odds = np.random.default_rng(0).lognormal(size=7)
    factor = correlations.compute_cholesky_factor(odds, np)
    matrix = factor @ factor.T
    assert_allclose(np.diag(matrix), 1)
    assert not matrix[[3, 0, 4, 1]][:, [2, 5, 6]].any()
    assert_allclose(
        correlations.compute_partial_odds(matrix[*np.transpose(correlations.pairs)][None])[0], odds
    )


def test_hierarchy_no_correlated_pair_raises():
    with pytest.raises(ValueError, match="nothing to correlate"):
        hb.Model.load("delta", correlate="parameters", beta="1").hierarchy(TRIALS)

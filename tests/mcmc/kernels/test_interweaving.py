"""The interweaving kernel leaves every cell's parameters and the prior invariant."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hierbandit as hb
from hierbandit.mcmc.kernels.interweaving import InterweavingKernel
from hierbandit.mcmc.reparameterization.design import Effects, HierarchyDesign

TABLE = oracles.generate_trial_table(0, 4, [3, 3])


TABLE = TABLE.assign(condition=TABLE["game"], age=TABLE["subject"] ** 2)[:-3]


PRIORS = {"b": {"intercept": "StudentT(3, 1, 2)", "sd": "Gamma(2, 3)"}}


TRIALS = hb.read_trials(oracles.generate_trial_table(0, 4, [5, 5]).eval("condition = game"))


@pytest.mark.parametrize(
    ("formula", "compensation_count"),
    [("auto", 2), ("condition + age + (1 | subject)", 2), ("condition + (0 + game | subject)", 0)],
)
def test_update_hyperparameters_uncorrelated_effects_preserves_cells_and_prior(
    formula, compensation_count
):
    model = hb.Model(
        hb.RL(), hb.PowerSoftmax(), prior_mean="1", epsilon=0.3, b=formula, priors=PRIORS
    )
    design = HierarchyDesign.from_hierarchy(model.hierarchy(hb.read_trials(TABLE)))
    rng = np.random.default_rng(1)
    kernel = InterweavingKernel.from_design(design)
    shapes = design.shapes
    assert len(kernel.compensations) == compensation_count
    sd_prior = stats.gamma(2, scale=1 / 3)
    intercept_prior = stats.t(3, 1, 2)

    def draw_from_prior():
        common = rng.normal(design.prior_mean, design.prior_sd)
        common[1] = intercept_prior.rvs(random_state=rng)
        noise = (rng.normal(size=shape) for shape in (shapes.subject, shapes.cell))
        return Effects(sd_prior.rvs(shapes.scales, rng), common, *noise)

    before = after = [draw_from_prior() for _ in range(1200)]
    for _ in range(3):
        after = [kernel.update_hyperparameters(effects, rng) for effects in after]
    assert_allclose(
        design.compute_linear_predictors(after[0]),
        design.compute_linear_predictors(before[0]),
        atol=1e-12,
    )
    sds, common, subject, _ = map(np.array, zip(*after, strict=True))
    assert np.mean(sds[:, 0] != [effects.scales[0] for effects in before]) > 0.9
    for draws, distribution in (
        (sds[:, 0], sd_prior),
        (sds[:, -1], sd_prior),
        (common[:, 1], intercept_prior),
        (common[:, -1], stats.norm(0, 0.75)),
        (subject[:, 0, 0], stats.norm()),
    ):
        assert stats.kstest(draws, distribution.cdf).pvalue > 0.003


def test_update_hyperparameters_correlated_effects_preserves_cells_and_prior():
    model = hb.Model.load("delta", correlate="parameters")
    design = HierarchyDesign.from_hierarchy(model.hierarchy(TRIALS))
    rng = np.random.default_rng(0)
    kernel = InterweavingKernel.from_design(design)
    updated = []
    for _ in range(400):
        common = rng.normal(design.prior_mean, design.prior_sd)
        noise = (rng.normal(size=shape) for shape in design.shapes[2:])
        effects = Effects(
            np.append(np.abs(rng.normal(size=4)), np.exp(rng.logistic())), common, *noise
        )
        updated.append(kernel.update_hyperparameters(effects, rng))
    assert not np.allclose(updated[-1].common, effects.common)
    assert_allclose(
        design.compute_linear_predictors(updated[-1]), design.compute_linear_predictors(effects)
    )
    assert stats.kstest([draw.common[0] for draw in updated], stats.norm(0, 1.5).cdf).pvalue > 0.005
    scales = np.transpose([draw.scales for draw in updated])
    assert (scales[:, -1] != effects.scales).sum() > 2
    assert stats.kstest(scales[[0, 2]].ravel(), "halfnorm").pvalue > 0.005
    assert stats.kstest(np.log(scales[4]), "logistic").pvalue > 0.005
    assert stats.kstest(np.ravel([draw.subject for draw in updated]), "norm").pvalue > 0.005

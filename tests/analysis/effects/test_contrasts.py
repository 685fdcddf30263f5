"""Contrasts and slopes: closed forms in a fit's draws, and coverage under the null."""

import numpy as np
import pandas as pd
import pytest
from clinical_study import get_population_draws
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import hierbandit as hb

pytestmark = pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning")


def test_contrasts_two_by_two_design_equals_differences_of_predictions(clinical_fit):
    intercept, group, condition, interaction = get_population_draws(
        clinical_fit, "epsilon_coefficient"
    )
    linear_predictor = np.array(
        [
            [intercept, intercept + condition],
            [intercept + group, intercept + group + condition + interaction],
        ]
    )
    by_condition = expit(linear_predictor[1]) - expit(linear_predictor[0])
    expected = by_condition.mean(0)

    (row,) = hb.contrasts(clinical_fit, "group", prob=0.8).itertuples()
    assert (row.parameter, row.contrast, row.of) == ("epsilon", "p - c", "typical subject")
    assert_allclose([row.lower, row.upper], np.quantile(expected, [0.1, 0.9]))
    assert_allclose(row.p_direction, max((expected > 0).mean(), (expected < 0).mean()))

    simple_effects = hb.contrasts(clinical_fit, "group", by="condition")
    assert_allclose(simple_effects["mean"], by_condition.mean(1))
    natural_interaction = hb.contrasts(clinical_fit, ["group", "condition"])
    assert_allclose(natural_interaction["mean"], np.diff(by_condition.mean(1)))
    link_interaction = hb.contrasts(clinical_fit, ["group", "condition"], scale="link")
    assert_allclose(link_interaction["mean"], interaction.mean())


def test_slopes_log_link_matches_lognormal_median_and_mean(clinical_fit):
    intercept, age_slope = get_population_draws(clinical_fit, "beta_coefficient")
    (sd,) = get_population_draws(clinical_fit, "beta_sd")
    mean_age = 41
    median = np.exp(intercept + mean_age * age_slope)
    mean = median * np.exp(sd**2 / 2)

    median_slopes = hb.slopes(clinical_fit, "age")
    assert_allclose(median_slopes["mean"], (median * age_slope).mean(), rtol=1e-6)
    mean_slopes = hb.slopes(clinical_fit, "age", of="mean")
    assert_allclose(mean_slopes["mean"], (mean * age_slope).mean(), rtol=1e-6)
    assert_allclose(clinical_fit.summary(of="mean").loc["beta", "mean"], mean.mean())


@pytest.mark.parametrize(
    ("estimate", "message"),
    [
        (lambda fit: hb.contrasts(fit, ["group", "age"]), r"such as 'group \* age"),
        (lambda fit: hb.contrasts(fit, "group", parameters="beta"), "with the term group"),
        (lambda fit: hb.slopes(fit, "group"), "holds labels"),
    ],
)
def test_contrasts_unsupported_by_model_raises(clinical_fit, estimate, message):
    with pytest.raises(ValueError, match=message):
        estimate(clinical_fit)


@pytest.mark.slow
@pytest.mark.parametrize("is_within_subject", [False, True])
def test_contrasts_null_effects_have_nominal_coverage(is_within_subject):
    rng = np.random.default_rng(int(is_within_subject))
    subject_count = 20
    rates = hb.BetaRates(2, 2)
    task = hb.Task(2, 20, 3, {"a": rates, "b": rates} if is_within_subject else rates)
    formula = "group + score + (1 | subject)"
    terms = ["group", "score"]
    if is_within_subject:
        formula += " + group * condition + (1 | subject:condition)"
        terms += ["condition", ["group", "condition"]]
    generating_model = hb.Model.load("delta")
    model = generating_model.replace(epsilon=formula, beta=formula)
    condition_sd, condition_count = (0.35, 2) if is_within_subject else (0, 1)

    tables = []
    for seed in range(60):
        subject_effects = rng.normal(0, 0.5, (2, subject_count, 1))
        condition_effects = rng.normal(0, condition_sd, (2, subject_count, condition_count))
        epsilon_effects, beta_effects = subject_effects + condition_effects
        truth = {"epsilon": expit(epsilon_effects - 0.7), "beta": 5 * np.exp(beta_effects)}
        covariates = pd.DataFrame(
            {
                "subject": range(1, subject_count + 1),
                "group": ["x", "y"] * 10,
                "score": rng.normal(20, 7, subject_count),
            }
        )
        trials = generating_model.simulate(task, subject_count, seed=seed, **truth).join(covariates)
        fit = model.fit(trials, chains=2, draws=250, seed=seed, progressbar=False)
        tables += [hb.contrasts(fit, term) for term in terms]

    table = pd.concat(tables)
    table["covers"] = (table["lower"] < 0) & (table["upper"] > 0)
    print(table.groupby("contrast")["covers"].agg(["mean", "size"]), table["covers"].mean())
    for _, rows in table.groupby("contrast"):
        assert stats.binomtest(rows["covers"].sum(), len(rows), 0.95).pvalue > 0.005
        assert stats.kstest(rows["p_positive"], "uniform").pvalue > 0.002

"""Reproduce the results of Guo & Yu (2018) with agents simulated at the published values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hierbandit as hb

TASK = hb.Task.guo_yu()


def map_conditions(*values):
    return dict(zip(TASK.conditions, values, strict=True))


# Tables 1 and 2, and the text. DBM's b and FBM's prior weight are assumed, as is every prior mean.
PUBLISHED = {
    "dbm": {
        "prior_weight": 6,
        "gamma": map_conditions(0.67, 0.67, 0.75, 0.75),
        "b": map_conditions(12, 12, 7, 7),
    },
    "fbm": {"prior_weight": 6, "b": map_conditions(12.28, 10.52, 6.25, 5.68)},
    "rl": {
        "epsilon": map_conditions(0.35, 0.39, 0.22, 0.25),
        "b": map_conditions(6.94, 5.41, 5.72, 5.07),
    },
}
PRIOR_MEAN = map_conditions(0.35, 0.35, 0.3, 0.3)


def simulate_published(name, n_subjects, **overrides):
    values = PUBLISHED[name] | {"prior_mean": PRIOR_MEAN} | overrides
    return hb.Model.load(name).simulate(TASK, n_subjects, seed=1, **values)


def test_shift_after_wins_figure_3a_is_highest_for_dbm():
    rates = {
        name: hb.behaviour.shift_after_wins(simulate_published(name, 107)).groupby("condition")[
            "shift"
        ]
        for name in PUBLISHED
    }
    for other in ("fbm", "rl"):
        standard_error = np.hypot(rates["dbm"].sem(), rates[other].sem())
        assert (rates["dbm"].mean() - rates[other].mean() > 3 * standard_error).all()


@pytest.mark.parametrize(
    ("condition", "truth", "approximate_peaks"),
    [("+M+V", 2 / 3, (0.22, 0.5)), ("-M+V", 1 / 3, (0.08, 0.2))],
)
@pytest.mark.extended
def test_reward_by_prior_mean_figures_3b_3c_peaks_below_truth_unless_optimal(
    condition, truth, approximate_peaks
):
    def find_best_prior_mean(agent, values):
        condition_values = {
            name: value[condition] if isinstance(value, dict) else value
            for name, value in values.items()
        }
        curve = hb.reward_by_prior_mean(
            agent, TASK.only(condition), n_subjects=214, **condition_values
        )
        return curve["prior_mean"][curve["earned"].idxmax()]

    dbm, fbm = (
        find_best_prior_mean(hb.Model.load(name), PUBLISHED[name]) for name in ("dbm", "fbm")
    )
    assert dbm + 0.05 < fbm < truth - 0.05
    assert_allclose([dbm, fbm], approximate_peaks, atol=0.08)
    assert abs(find_best_prior_mean(hb.OptimalAgent(), {}) - truth) < 0.1

    # The optimal policy's curve is flat at the top, so its peak is computed without simulation.
    rates = TASK.rates[condition]
    means = truth + np.arange(-5, 6) * 0.04
    weights = means * (1 - means) / rates.variance - 1
    priors = zip(means * weights, (1 - means) * weights, strict=True)
    earned = [hb.optimal_policy(4, 15, *prior).expected_total_reward_in(rates) for prior in priors]
    assert np.argmax(earned) == 5


def get_published_values(name):
    """Return the published values that differ by condition, keyed by summary row label."""
    return {
        f"{parameter}[{condition}]": value
        for parameter, values in PUBLISHED[name].items()
        if isinstance(values, dict)
        for condition, value in values.items()
    }


@pytest.mark.parametrize("name", ["rl", "fbm"])
@pytest.mark.extended
def test_fit_ml_published_values_recovers_tables_1_and_2(name):
    summary = hb.Model.load(name).fit_ml(simulate_published(name, 107)).summary()
    truth = get_published_values(name)
    assert_allclose(summary["median"][list(truth)], list(truth.values()), rtol=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rl", "fbm"])
def test_fit_published_values_recovers_tables_1_and_2(name):
    # Subjects differ in b, symmetrically on its log scale, so the published value is their median.
    factor = np.exp(np.linspace(-0.5, 0.5, 25))
    b = {label: value * factor for label, value in PUBLISHED[name]["b"].items()}
    fit = hb.Model.load(name).fit(simulate_published(name, 25, b=b), seed=1, progressbar=False)
    truth = get_published_values(name)
    summary = fit.summary().loc[list(truth)].assign(truth=truth.values())
    print(summary)
    assert (np.abs(summary["mean"] - summary["truth"]) < 3 * summary["sd"]).all()
    assert_allclose(summary["mean"], summary["truth"], rtol=0.1)

"""Prior families against SciPy, and the prior predictive distribution of the defaults."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import hierbandit as hb
from hierbandit.specification.priors import POSITIVE_FAMILIES, REAL_FAMILIES, Prior

DISTRIBUTIONS = {
    "Normal(-1, 2)": stats.norm(-1, 2),
    "StudentT(4, -1, 2)": stats.t(4, -1, 2),
    "Cauchy(-1, 2)": stats.cauchy(-1, 2),
    "Logistic(-1, 2)": stats.logistic(-1, 2),
    "HalfNormal(2)": stats.halfnorm(scale=2),
    "HalfStudentT(1, 2)": stats.halfcauchy(scale=2),
    "HalfCauchy(2)": stats.halfcauchy(scale=2),
    "Exponential(2)": stats.expon(scale=0.5),
    "LogNormal(-1, 2)": stats.lognorm(2, scale=np.exp(-1)),
    "Gamma(3, 2)": stats.gamma(3, scale=0.5),
}


@pytest.mark.parametrize("family", REAL_FAMILIES | POSITIVE_FAMILIES)
def test_parse_every_family_matches_scipy_density(family):
    (text,) = (text for text in DISTRIBUTIONS if text.startswith(f"{family}("))
    prior = Prior.parse(text)
    assert str(prior) == text
    density = pm.logp(getattr(pm, family).dist(**prior.arguments), 0.7).eval(mode="FAST_COMPILE")
    assert density == pytest.approx(DISTRIBUTIONS[text].logpdf(0.7))
    if family in REAL_FAMILIES:
        assert prior.location_and_scale == (-1, 2)


@pytest.mark.parametrize(
    "text", [" Normal(-1,2.0) ", "Normal(sigma=2, mu=-1)", "Normal(-1, sigma=2)"]
)
def test_parse_keyword_arguments_equal_positional(text):
    assert Prior.parse(text) == Prior("Normal", (-1, 2))


@pytest.mark.parametrize(
    "text",
    [
        "Normal",
        "Normal(0)",
        "Normal(0, 1, 2)",
        "Normal(0, mu=1)",
        "Normal(0, sd=1)",
        "Normal(0, x)",
        "Normal(0, abs(1))",
        "Uniform(0, 1)",
        "pm.Normal(0, 1)",
        "Normal(0, 1",
        1.5,
    ],
)
def test_parse_invalid_text_lists_signatures(text):
    with pytest.raises(ValueError, match=r"Cannot read the prior.*Normal\(mu, sigma\)"):
        Prior.parse(text)


@pytest.mark.parametrize("text", ["Normal(0, 0)", "Normal(1e999, 1)", "Gamma(-1, 1)"])
def test_parse_out_of_range_argument_raises(text):
    with pytest.raises(ValueError, match="must be finite"):
        Prior.parse(text)


def simulate_prior_predictive(name, population_count, subject_count=4, game_count=5):
    """Return the behaviour and parameters of populations drawn from a model's default prior."""
    model = hb.Model.load(name)
    task = hb.Task.guo_yu(game_count)
    rows = []
    cells = []
    for seed in range(population_count):
        frame = model.simulate(task, subject_count, seed=seed).frame
        choice = frame["choice"].to_numpy(int)
        rates = frame.filter(regex="^rate_").to_numpy()
        chosen_rates = rates[np.arange(len(frame)), choice - 1]
        rows.append(
            {
                "stay": (np.diff(choice.reshape(-1, task.n_trials)) == 0).mean(),
                "reward": frame["reward"].mean(),
                "best": rates.max(axis=1).mean(),
                # From 0 for random choice to 1 for always knowing the best arm.
                "skill": (chosen_rates.mean() - rates.mean())
                / (rates.max(axis=1).mean() - rates.mean()),
                "probability": frame["choice_probability"].mean(),
            }
        )
        cells.append(frame.filter(regex="^true_").drop_duplicates())
    return pd.DataFrame(rows), pd.concat(cells)


@pytest.mark.parametrize("name", ["dbm", "fbm", "rl"])
@pytest.mark.extended
def test_simulate_default_priors_span_plausible_behaviour(name):
    populations, cells = simulate_prior_predictive(name, 30)
    assert populations["skill"].between(0, 0.8).mean() > 0.8
    # Random play stays on an arm, and gives its choice a probability, of 0.25.
    assert populations["probability"].min() < 0.3
    assert populations["probability"].max() > 0.6
    assert populations["stay"].min() < 0.32
    assert populations["stay"].max() > 0.55
    for column, values in cells.items():
        low, high = (0.2, 100) if column in {"true_b", "true_prior_weight"} else (0.02, 0.98)
        assert values.between(low, high).mean() > 0.85, column


@pytest.mark.parametrize(
    ("text", "distribution"), [*DISTRIBUTIONS.items(), ("HalfStudentT(4, 2)", stats.t(4, scale=2))]
)
def test_compute_log_density_and_gradient_match_scipy(text, distribution):
    prior = Prior.parse(text)
    values = np.array([0.3, 1.7, 6])
    assert np.ptp(prior.compute_log_density(values) - distribution.logpdf(values)) < 1e-12
    below, above = distribution.logpdf(1.7 + np.array([-1e-5, 1e-5]))
    assert prior.compute_log_density_gradient(1.7) == pytest.approx((above - below) / 2e-5)

"""Slow statistical checks of posteriors and comparisons. Run them with ``-m slow``."""

import json
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import special, stats

import hierbandit as hb

pytestmark = pytest.mark.slow
REFERENCE = Path(__file__).parents[1] / "reference"
MODELS = ("dbm", "fbm", "rl")
# By parameter: the intercept prior's location and scale, and the inverse link.
PRIORS = dict.fromkeys(["b", "beta", "prior_weight"], (1.5, 1, np.exp))
PRIORS["tonic_volatility"] = (-2, 1.5, np.asarray)


def test_fit_reference_study_matches_stan_posterior():
    formula = "0 + condition + (1 | subject:condition)"
    model = hb.Model.load("dbm", prior_mean=formula, gamma=formula, b=formula)
    fit = model.fit(hb.read_trials(REFERENCE / "small_study.csv"), seed=1, progressbar=False)
    coefficients = fit.coefficients()
    names = {"log prior_weight": "prior_weight_coefficient[Intercept]"}
    for link, name in (("logit", "prior_mean"), ("logit", "gamma"), ("log", "b")):
        names[f"sd of {link} {name}"] = f"{name}_sd[1|subject:condition]"
        for level in "ABCD":
            stan_name = f"mean of {link} {name}, condition {level}"
            names[stan_name] = f"{name}_coefficient[condition[{level}]]"
    stan = json.loads((REFERENCE / "small_study_posterior.json").read_text())["posterior"]
    coefficients = coefficients.loc[[names[name] for name in stan]]
    stan = pd.DataFrame(stan).T
    coefficients.index = stan.index
    z_scores = (coefficients["mean"] - stan["mean"]) / np.sqrt(
        stan["mcse"] ** 2 + coefficients["sd"] ** 2 / coefficients["ess_bulk"]
    )
    sd_ratio = coefficients["sd"] / stan["sd"]
    print(
        f"largest |z| {z_scores.abs().max():.2f}; "
        f"sd ratios {sd_ratio.min():.2f} to {sd_ratio.max():.2f}"
    )
    assert z_scores.abs().max() < 3.5
    assert sd_ratio.between(0.8, 1.25).all()


@pytest.mark.parametrize(
    "overrides",
    [{}, {"correlate": "all", "prior_mean": "unpooled"}, {"correlate": "parameters"}],
    ids=str,
)
def test_fit_reparameterized_sampler_matches_nutpie_on_pymc_model(overrides):
    model = hb.Model.load("rl", **overrides)
    task = hb.Task(3, 10, 6, {"rich": hb.BetaRates(4, 2), "poor": hb.BetaRates(2, 4)})
    epsilon = np.linspace(0.2, 0.6, 6)
    b = np.array([3, 6, 2, 5, 4, 8])
    trials = model.simulate(task, 6, seed=1, prior_mean=0.4, epsilon=epsilon, b=b)
    fit = model.fit(trials, seed=1, progressbar=False)
    reparameterized_draws = xr.merge(
        [
            fit.population_draws,
            fit.cell_draws.rename({name: f"{name}_cell" for name in fit.cell_draws}),
        ]
    )
    with model.to_pymc(trials):
        options = {"nuts_sampler": "nutpie", "backend": "jax", "target_accept": 0.95}
        nutpie_draws = pm.sample(chains=4, random_seed=1, progressbar=False, **options)
    nutpie_draws = nutpie_draws["posterior"].to_dataset()[list(reparameterized_draws)]
    for method, statistic in (("mean", xr.Dataset.mean), ("median", xr.Dataset.median)):
        difference = statistic(reparameterized_draws, ("chain", "draw")) - statistic(
            nutpie_draws, ("chain", "draw")
        )
        standard_error = np.hypot(
            az.mcse(reparameterized_draws, method=method), az.mcse(nutpie_draws, method=method)
        )
        z_scores = np.concatenate(
            [np.ravel(scores) for scores in (difference / standard_error).values()]
        )
        print(f"{method}: {len(z_scores)} quantities, largest |z| {np.abs(z_scores).max():.2f}")
        assert np.abs(z_scores).max() < 4


@pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning")
@pytest.mark.parametrize(("name", "draws"), [*((name, None) for name in MODELS), ("hgf", 300)])
def test_fit_simulation_based_calibration_has_uniform_ranks_and_coverage(name, draws):
    """Simulation-based calibration, with the true values drawn from the priors in this test.

    The HGF's prior often reaches the region where its likelihood is nonsmooth and default fits are
    slow. It therefore uses a fixed number of draws, and its unconverged fits are included.
    """
    model = hb.Model.load(name)
    rng = np.random.default_rng(7)
    task = hb.Task.win_loss_tutorial() if name == "hgf" else hb.Task(4, 8, 12, hb.BetaRates(2, 2))
    n_subjects = 8
    population_ranks = []
    subject_ranks = []
    unconverged_count = 0
    for replicate in range(20):
        population_values = {}
        values = {}
        for parameter in model.agent.parameters:
            location, scale, inverse_link = PRIORS.get(parameter, (0, 1.5, special.expit))
            mean = rng.normal(location, scale)
            population_values[f"{parameter}_coefficient"] = mean
            random_effect_sd = 0
            if parameter != "prior_weight":
                random_effect_sd = abs(rng.normal())
                population_values[f"{parameter}_sd"] = random_effect_sd
            link = mean + random_effect_sd * rng.normal(size=n_subjects)
            values[parameter] = inverse_link(link)
        trials = model.simulate(task, n_subjects, seed=replicate, **values)
        fit = model.fit(trials, draws=draws, seed=replicate, progressbar=False)
        unconverged_count += not fit.converged
        print(f"{replicate}: {fit.draws.stats.attrs['sampling_time']:.0f} s. {fit.diagnostics}")
        population_ranks += [
            float((fit.population_draws[key] < truth).mean())
            for key, truth in population_values.items()
        ]
        values.pop("prior_weight", None)
        subject_ranks += [
            (fit.cell_draws[key] < truth).mean(("chain", "draw")) for key, truth in values.items()
        ]

    def compute_coverage(ranks, mass):
        return np.mean(np.abs(np.ravel(ranks) - 0.5) < mass / 2)

    # Subjects of one study share its population-level values, so only one enters the KS test.
    p_values = [
        stats.kstest(ranks, "uniform").pvalue
        for ranks in (population_ranks, np.array(subject_ranks)[:, 0])
    ]
    coverages = [
        compute_coverage(ranks, mass)
        for ranks in (population_ranks, subject_ranks)
        for mass in (0.5, 0.95)
    ]
    print(
        f"{name}: unconverged {unconverged_count}; KS p {np.round(p_values, 3)}; "
        f"coverage {np.round(coverages, 3)}"
    )
    if name == "hgf":
        volatility_coverage = [compute_coverage(subject_ranks[::2], mass) for mass in (0.5, 0.95)]
        print(f"coverage of subjects' volatilities {np.round(volatility_coverage, 3)}")
        assert np.all(np.abs(np.array(volatility_coverage) - [0.5, 0.95]) < [0.14, 0.06])
    assert unconverged_count <= 1 or draws
    assert min(p_values) > 0.005
    assert np.all(np.abs(np.array(coverages) - [0.5, 0.95] * 2) < [0.14, 0.06, 0.1, 0.05])


@pytest.mark.filterwarnings("ignore:Of .* games")
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("dbm", {"prior_weight": 6, "gamma": 0.7}),
        ("fbm", {"prior_weight": 6}),
        ("rl", {"epsilon": 0.35}),
    ],
)
def test_compare_simulated_study_ranks_generating_model_first(name, values):
    subject_values = {"prior_mean": np.linspace(0.25, 0.5, 8), "b": np.linspace(10, 5, 8), **values}
    task = hb.Task(4, 15, 40, hb.BetaRates(2, 2))
    trials = hb.Model.load(name).simulate(task, 8, seed=1, **subject_values)
    fits = {
        candidate: hb.Model.load(candidate).fit(trials, seed=1, progressbar=False)
        for candidate in MODELS
    }
    for criterion in ("loo", "waic"):
        table = hb.compare(fits, criterion)
        print(name, criterion, table[["elpd_diff", "dse"]].round(1).T.to_dict("list"))
        assert table.index[0] == name

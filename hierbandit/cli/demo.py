"""The demo: simulate a small study in Guo & Yu's design, fit three models, and compare them."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from hierbandit import plot
from hierbandit._utils.arrays import FloatArray
from hierbandit.analysis.comparison.ranking import compare
from hierbandit.data import Trials
from hierbandit.model import Model
from hierbandit.tasks.task import Task

# The population medians in each of the four environments. prior_weight and gamma are the paper's.
# It shows prior_mean and b only in figures, so those two are assumptions.
POPULATION_MEDIANS = {
    "prior_mean": np.array([0.35, 0.35, 0.3, 0.3]),
    "prior_weight": np.array([6.0]),
    "gamma": np.array([0.67, 0.67, 0.75, 0.75]),
    "b": np.array([12.0, 12.0, 7.0, 7.0]),
}


def simulate_study(n_subjects: int, n_games: int, seed: int) -> Trials:
    """Simulate DBM agents with random effects by subject and by subject and environment."""
    rng = np.random.default_rng(seed)

    def draw_random_effects(sd: float) -> FloatArray:
        subject_effects = rng.normal(0, sd, (n_subjects, 1))
        environment_effects = rng.normal(0, sd / 2, (n_subjects, 4))
        return subject_effects + environment_effects

    return Model.load("dbm").simulate(
        Task.guo_yu(n_games),
        n_subjects,
        seed=int(rng.integers(2**31)),
        prior_mean=expit(logit(POPULATION_MEDIANS["prior_mean"]) + draw_random_effects(0.5)),
        prior_weight=POPULATION_MEDIANS["prior_weight"][0],
        gamma=expit(logit(POPULATION_MEDIANS["gamma"]) + draw_random_effects(0.5)),
        b=POPULATION_MEDIANS["b"] * np.exp(draw_random_effects(0.3)),
    )


def fit_demo_models(figure_path: Path, n_subjects: int, n_games: int, seed: int) -> bool:
    """Fit DBM, FBM and RL to a simulated study, and return whether all three fits converged.

    Prints the comparison and DBM's estimates, and saves DBM's posteriors to `figure_path`.
    """
    trials = simulate_study(n_subjects, n_games, seed)
    print(f"Simulated DBM agents in the design of Guo & Yu (2018).\n{trials}\n", flush=True)
    fits = {name: Model.load(name).fit(trials, seed=seed) for name in ("dbm", "fbm", "rl")}

    with pd.option_context("display.precision", 3):
        print(f"\n{compare(fits)}")
        summary = fits["dbm"].summary()
        summary.insert(0, "truth", np.concatenate(list(POPULATION_MEDIANS.values())))
        print(f"\nDBM's parameters for the typical agent\n{summary.iloc[:, :5].to_string()}")
    plot.posteriors(fits["dbm"], truth=POPULATION_MEDIANS).savefig(figure_path, dpi=150)
    print(f"\nWrote the posterior figure to {figure_path}")
    return all(fit.converged for fit in fits.values())

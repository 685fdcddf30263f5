"""User-defined rules, simulated trials and a reference likelihood for the tests of agents."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytensor.tensor as pt
from scipy import special

import hierbandit as hb

RATE = 0.3


FIT_METHODS = {
    "fit": lambda model, trials: model.fit(trials, chains=1, draws=50, tune=20, progressbar=False),
    "fit_ml": lambda model, trials: model.fit_ml(trials),
    "fit_map": lambda model, trials: model.fit_map(trials),
    "to_pymc": lambda model, trials: model.to_pymc(trials),
    "tensor": lambda model, trials: model.log_likelihood_tensor(trials, beta=pt.dscalar()),
}


class Delta(hb.Learner):
    parameters = (hb.Parameter("rate", "logit"),)

    def start(self, values):
        return jnp.zeros_like(values["rate"])

    def update(self, values, state, reward):
        return state + values["rate"] * (reward - state)

    def belief(self, values, state):
        return hb.Belief(state)


class Uninformed:
    def belief(self, values, state):
        return hb.Belief(0 * super().belief(values, state).mean)


def simulate_trials(trial_count=12, game_count=4, arms=(1, 2), has_losses=False):
    rng = np.random.default_rng(1)
    row_count = trial_count * game_count
    reward = rng.integers(2, size=row_count)
    switches = rng.random(row_count) < np.where(np.roll(reward, 1), 0.15, 0.6)
    columns = {
        "subject": "s1",
        "game": np.arange(row_count) // trial_count + 1,
        "trial": np.arange(row_count) % trial_count + 1,
        "choice": np.array(arms)[switches.cumsum() % len(arms)],
        "reward": reward,
    }
    if has_losses:
        columns["loss"] = rng.integers(2, size=row_count)
    return hb.read_trials(pd.DataFrame(columns), arms=list(arms))


def compute_reference(trials, score):
    """Return the delta rule's log-likelihood at `RATE`, given `score(values_by_arm)`."""
    total = 0.0
    for _, game in trials.frame.groupby("game"):
        values = np.zeros(len(trials.arms))
        for arm, reward in zip(map(trials.arms.index, game["choice"]), game["reward"], strict=True):
            total += special.log_softmax(score(values))[arm]
            values[arm] += RATE * (reward - values[arm])
    return total


def evaluate_tensor(model, trials, **values):
    return model.log_likelihood_tensor(trials, **values).eval(mode="FAST_COMPILE").sum()

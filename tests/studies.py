"""Small trial tables with every kind of trial, and a wrapper that compares their likelihoods."""

import re

import numpy as np
import oracles
from numpy.testing import assert_allclose

import hierbandit as hb
from hierbandit.likelihood import Likelihood, replay_trials

TYPICAL_RANGES = {
    "prior_mean": (0.05, 0.95),
    "prior_weight": (0.3, 30),
    "gamma": (0.05, 0.99),
    "epsilon": (0.02, 0.95),
    "b": (0.1, 15),
    "beta": (0.1, 15),
    "weight": (0.1, 2),
    "tonic_volatility": (-5, 0),
    **dict.fromkeys(["phi", "rho", "decay", "retention", "lapse"], (0.05, 0.95)),
    **dict.fromkeys(["sensitivity", "prior_sd", "noise_sd", "drift_sd"], (0.3, 2)),
    **dict.fromkeys(["resting_mean", "bonus", "perseveration", "side_bias"], (-2, 2)),
}
SHORT_GAMES = oracles.generate_trial_table(1, 3, [12, 1, 7, 12, 2, 12], irregular=True)
LONG_GAMES = oracles.generate_trial_table(2, 3, [150, 20], irregular=True)


class Study:
    """A trial table with one cell per subject, evaluated by a backend, the replay or the oracle.

    `parameters` has shape (parameter, cell). Results by trial contain the scored trials only.
    """

    def __init__(self, agent, table, arms=(0, 1, 2), backend="prefix_tree"):
        self.agent = agent
        self.table = table
        self.arms = arms
        self.trials = hb.read_trials(table, arms=arms)
        self.row_cell = table["subject"].to_numpy()
        self.game_cell = self.trials.games["subject"].to_numpy(dtype=np.int64)
        self.is_scored = (table["choice"].notna() & ~table.get("forced", np.False_)).to_numpy()
        self.likelihood = Likelihood.from_trials(agent, self.trials, self.game_cell, backend)

    def draw_parameters(self, seed=0):
        rng = np.random.default_rng(seed)
        cell_count = self.row_cell.max() + 1
        names = [
            re.sub("_(win|loss|positive|negative)", "", name) for name in self.agent.parameters
        ]
        return np.array([rng.uniform(*TYPICAL_RANGES[name], cell_count) for name in names])

    def label_parameters(self, parameters):
        return dict(zip(self.agent.parameters, parameters, strict=True))

    def compute_oracle_by_trial(self, parameters):
        values = self.label_parameters(parameters[:, self.row_cell])
        by_row = oracles.compute_log_likelihood(self.agent, self.table, self.arms, values)
        return by_row[self.is_scored]

    def compute_oracle_by_cell(self, parameters):
        by_trial = self.compute_oracle_by_trial(parameters)
        return np.bincount(self.row_cell[self.is_scored], by_trial, parameters.shape[1])

    def compute_replay_by_trial(self, parameters):
        values = self.label_parameters(parameters[:, self.game_cell])
        tables = replay_trials(self.agent, self.trials, values)
        chosen = [self.arms.index(arm) for arm in self.table["choice"][self.is_scored]]
        return tables["log_probability"][np.flatnonzero(self.is_scored), chosen]

    def compute_pointwise(self, parameters):
        trial_indices = np.arange(self.is_scored.sum())
        return np.asarray(self.likelihood.build_pointwise_function(trial_indices)(parameters))

    def assert_matches_oracle(self, tolerance=1e-9):
        """Compare the value with the oracle, and the gradient with its central differences."""
        parameters = self.draw_parameters()
        value, gradient = self.likelihood.value_and_gradient(parameters)
        assert_allclose(value, self.compute_oracle_by_cell(parameters), rtol=0, atol=tolerance)
        expected = oracles.compute_central_differences(self.compute_oracle_by_cell, parameters)
        assert_allclose(gradient, expected, rtol=1e-5, atol=1e-6)

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from studies import SHORT_GAMES

import hierbandit as hb
from hierbandit.analysis.comparison.criteria import compute_loo
from hierbandit.results import pointwise
from hierbandit.results.pointwise import PointwiseLogLikelihood, Units

AGENT = hb.Model(hb.RL(), hb.Softmax()).agent


def build_pointwise(trials, epsilon, beta):
    """Return the log-likelihood of one cell under one chain of draws of `epsilon` and `beta`."""
    parameters = np.stack(np.broadcast_arrays(0.5, epsilon, beta), axis=1)[None, ..., None]
    game_cell = np.zeros(len(trials.games), dtype=int)
    return PointwiseLogLikelihood(AGENT, trials, game_cell, parameters, core_count=1)


@pytest.mark.parametrize("keys", [["subject"], ["subject", "game"], ["subject", "game", "trial"]])
def test_iterate_chunks_shuffled_rows_yields_sum_of_each_unit(keys, monkeypatch):
    trials = hb.read_trials(SHORT_GAMES.sample(frac=1, random_state=0))
    beta = np.array([1.0, 4])
    units = Units.from_trials(trials, keys[-1])
    monkeypatch.setattr(pointwise, "_MAX_CHUNK_SIZE", len(units) + 1)
    chunks = list(build_pointwise(trials, 0.3, beta).iterate_chunks(units))

    values = {"prior_mean": 0.5, "epsilon": 0.3, "beta": np.tile(beta, (len(SHORT_GAMES), 1))}
    by_row = oracles.compute_log_likelihood(AGENT, SHORT_GAMES, range(3), values)
    expected = SHORT_GAMES[keys].join(pd.DataFrame(by_row)).dropna().groupby(keys).sum()
    assert len(chunks) == 2
    assert_allclose(np.hstack(chunks), expected.T, atol=1e-9)
    assert_allclose(units.table, expected.index.to_frame())


def test_to_data_array_tied_minimum_gives_exact_loo():
    table = pd.DataFrame({"subject": 1, "choice": 1, "reward": [1, 1]})
    beta = np.maximum(np.linspace(-1, 1, 200), 0)
    array = build_pointwise(hb.read_trials(table, arms=[1, 2]), 1, beta).to_data_array()
    # The second choice is between the values 1 and 0.5.
    expected = -np.log([2, np.mean(1 + np.exp(-beta / 2))])
    assert_allclose(compute_loo(array.to_numpy()[0], 1.0)["elpd"], expected, atol=1e-6)


def test_to_data_array_non_finite_value_raises_with_trial_and_parameters():
    table = pd.DataFrame(
        {"subject": "ann", "game": 7, "choice": [1, 2, 1], "reward": [0, 1e300, 0]}
    )
    message = r"trial 3 in row 2 \(subject 'ann', game 7\).* beta = 1e\+20"
    with pytest.raises(ValueError, match=message):
        build_pointwise(hb.read_trials(table), 0.5, np.array([1, 1e20])).to_data_array()


def test_units_only_one_scored_game_per_subject_defaults_to_trials():
    table = pd.DataFrame({"game": [1, 1, 2, 2], "choice": [1, 2, 1, 2], "reward": [1, 0, 0, 1]})
    units = Units.from_trials(hb.read_trials(table, subject=None, scored={"game": 2}))
    assert units.kind == "trial"
    assert units.row_unit.tolist() == [-1, -1, 0, 1]

"""Deduplicated histories, decoded with NumPy and compared with the rows of the trial table."""

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import hierbandit as hb
from hierbandit.agents.agent import Agent
from hierbandit.likelihood.prefix_tree.histories import find_histories


class DriftingStartRL(hb.RL):
    """A learner whose initial state also drifts."""

    drifts = True
    starts_at_rest = False


def compute_expected_history(learner, game, arm, trial):
    """Return an arm's (wait, reward) pairs before a trial, and the wait since the last."""
    rewards = {
        time: reward
        for time, choice, reward in game
        if time < trial and choice == arm and not np.isnan(reward)
    }
    waits = np.diff([1, *rewards, trial])
    if not learner.drifts:
        waits[:] = 0
    if learner.starts_at_rest:
        waits[0] = 0
    return tuple(zip(waits[:-1].tolist(), rewards.values(), strict=True)), int(waits[-1])


def read_belief(histories, belief):
    nodes = histories.nodes
    node = histories.belief_node[belief]
    path = []
    cell = int(nodes.cell[node])
    while node >= histories.cell_count:
        path.insert(0, (int(nodes.wait[node]), float(nodes.outcome[node, 0])))
        node = nodes.parent[node]
    assert node == cell
    return cell, tuple(path), int(histories.belief_wait[belief])


@pytest.mark.parametrize(
    "learner", [hb.DBM(), hb.FBM(), DriftingStartRL()], ids=["DBM", "FBM", "drifting_start"]
)
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 2**32),
    lengths=st.lists(st.integers(1, 9), min_size=1, max_size=5),
    arm_count=st.integers(2, 4),
    cell_count=st.integers(1, 3),
)
def test_find_histories_random_tables_are_exact_and_distinct(
    learner, seed, lengths, arm_count, cell_count
):
    table = oracles.generate_trial_table(seed, 3, [*lengths, 25], arm_count, irregular=True)
    table = table.sample(frac=1, random_state=0)
    scored = table[table["choice"].notna() & ~table["forced"]]
    assume(len(scored))
    trials = hb.read_trials(table, arms=range(arm_count))
    games = {}
    for row in table.sort_values("trial").itertuples():
        outcomes = games.setdefault((row.subject, row.game), [])
        if not pd.isna(row.choice):
            outcomes.append((row.trial, row.choice, row.reward))

    game_cell = (trials.games["subject"] + trials.games["game"]).to_numpy(np.int64) % cell_count
    histories = find_histories(Agent(learner, hb.Softmax()), trials, game_cell)
    beliefs = [read_belief(histories, belief) for belief in range(len(histories.belief_node))]
    assert len(set(beliefs)) == len(beliefs)
    assert len(np.unique(histories.offers, axis=0)) == len(histories.offers)
    for row, offer, choice in zip(
        scored.itertuples(), histories.trial_offer, histories.trial_choice, strict=True
    ):
        cell = (row.subject + row.game) % cell_count
        game = games[row.subject, row.game]
        expected = [
            (cell, *compute_expected_history(learner, game, arm, row.trial))
            for arm in range(arm_count)
        ]
        assert sorted(beliefs[belief] for belief in histories.offers[offer]) == sorted(expected)
        assert beliefs[histories.offers[offer, choice]] == expected[row.choice]

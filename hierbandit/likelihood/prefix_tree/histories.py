"""Deduplicate the histories, beliefs and offers of each cell, so that each is computed once.

A *cell* is a set of games with the same parameters. Within a cell, a *node* is a distinct sequence
of one arm's outcomes; a *belief* is a node and the *wait*, in trials, since its last outcome; and
an *offer* is a distinct set of beliefs, one for each offered arm, at a scored choice.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit.agents.agent import Agent
from hierbandit.agents.learners import Learner
from hierbandit.agents.policies import ChoiceInputs
from hierbandit.agents.trial_inputs import compute_horizon
from hierbandit.data import Trials
from hierbandit.likelihood.prefix_tree.offers import find_offers, find_unique_rows


@dataclass(frozen=True)
class Nodes:
    """A prefix tree for each cell. Node i, for i < cell_count, is the root of cell i."""

    cell: IntArray
    parent: IntArray
    depth: IntArray
    wait: IntArray
    """The number of trials from the parent's outcome to this node's."""
    outcome: FloatArray
    """A column for rewards, and an optional one for losses."""


@dataclass(frozen=True)
class Histories:
    """The distinct nodes, beliefs and offers of a study, and the offer of each scored trial."""

    cell_count: int
    horizon: int
    """The result of `compute_horizon`, which exceeds the depth of every node."""
    nodes: Nodes
    belief_node: IntArray
    belief_wait: IntArray
    offers: IntArray
    """Belief indices, with shape (offer, arm)."""
    offer_inputs: ChoiceInputs | None
    """The other inputs of each offer, or None if each belief has one score."""
    trial_offer: IntArray
    trial_choice: IntArray
    """The chosen arm's column in its offer. Scored trials are in the order of the table's rows."""


def find_histories(agent: Agent, trials: Trials, game_cell: IntArray) -> Histories:
    """Deduplicate the histories in `trials`, where `game_cell` is the cell of each game."""
    codes = trials.codes
    slot_count = trials.choice_sets.slot_count
    cell_count = int(game_cell.max()) + 1
    max_game_length = int(codes.time.max()) + 1

    # A stream is one slot of one game.
    event_key, outcome = _sort_events(trials, max_game_length)
    stream, event_time = np.divmod(event_key, max_game_length)
    depth = np.arange(len(event_key)) - np.searchsorted(stream, stream) + 1
    depth[0] = 0  # The sentinel.
    event_wait = _compute_waits(agent.learner, event_time, np.roll(event_time, 1), depth == 1)
    event_cell = game_cell[stream // slot_count]
    nodes, event_node = _build_trees(cell_count, event_cell, depth, event_wait, outcome)

    # Find each arm's latest event before each scored trial. Arrays have shape (trial, position).
    game = codes.game[codes.scored, None]
    time = codes.time[codes.scored, None]
    slot = trials.choice_sets.slot[codes.scored]
    # An empty position repeats an offered arm, and so adds no belief.
    arm_stream = game * slot_count + np.where(slot < 0, slot.max(axis=1, keepdims=True), slot)
    latest_event = np.searchsorted(event_key, arm_stream * max_game_length + time) - 1
    is_unobserved = stream[latest_event] != arm_stream
    node = np.where(is_unobserved, game_cell[game], event_node[latest_event])
    wait = _compute_waits(agent.learner, time, event_time[latest_event], is_unobserved)
    belief_key, trial_beliefs = np.unique(node * max_game_length + wait, return_inverse=True)
    belief_node, belief_wait = np.divmod(belief_key, max_game_length)

    offers = find_offers(agent.policy, trials, trial_beliefs)
    horizon = compute_horizon(trials)
    return Histories(cell_count, horizon, nodes, belief_node, belief_wait, *offers)


def _sort_events(trials: Trials, max_game_length: int) -> tuple[IntArray, FloatArray]:
    """Return the sorted keys and the outcomes of the events that precede a scored choice.

    A key orders by game, slot and time. A sentinel with key -1 comes first, so that every key has
    a predecessor in a binary search.
    """
    codes = trials.codes
    choice_sets = trials.choice_sets
    last_scored_time = np.full(len(trials.games), -1)
    np.maximum.at(last_scored_time, codes.game[codes.scored], codes.time[codes.scored])
    row, arm, outcome = codes.seen
    is_used = (codes.time < last_scored_time[codes.game])[row]
    slot = choice_sets.slot[row, choice_sets.find_positions(row, arm)]
    key = (codes.game[row] * choice_sets.slot_count + slot) * max_game_length + codes.time[row]
    key = np.append(key[is_used], -1)
    outcome = np.pad(outcome[is_used], ((0, 1), (0, 0)))
    order = np.argsort(key)
    return key[order], outcome[order]


def _compute_waits[State](
    learner: Learner[State], time: IntArray, previous_time: IntArray, is_first: BoolArray
) -> IntArray:
    """Return the trials since an arm's previous outcome, or 0 where they cannot affect `learner`.

    Where `is_first`, the arm has no previous outcome and `previous_time` is ignored.
    """
    initial_wait = 0 if learner.starts_at_rest else time
    wait = np.where(is_first, initial_wait, time - previous_time)
    return wait if learner.drifts else np.zeros_like(wait)


def _build_trees(
    cell_count: int, cell: IntArray, depth: IntArray, wait: IntArray, outcome: FloatArray
) -> tuple[Nodes, IntArray]:
    """Merge sorted events into prefix trees by depth; return the nodes, and each event's node."""
    _, edge_label = find_unique_rows(wait, *(pd.factorize(channel)[0] for channel in outcome.T))
    label_count = edge_label.max() + 1
    event_node = np.zeros(len(depth), dtype=np.int64)
    # Each node is represented by its first event, and each root by the sentinel.
    node_events = [np.zeros(cell_count, dtype=np.int64)]
    node_parents = [np.arange(cell_count)]
    node_count = cell_count
    levels = np.split(np.argsort(depth, kind="stable"), np.cumsum(np.bincount(depth))[:-1])
    for level, events in enumerate(levels[1:], start=1):
        parent = cell[events] if level == 1 else event_node[events - 1]
        _, first_index, inverse = np.unique(
            parent * label_count + edge_label[events], return_index=True, return_inverse=True
        )
        event_node[events] = node_count + inverse
        node_count += len(first_index)
        node_events.append(events[first_index])
        node_parents.append(parent[first_index])
    node_event = np.concatenate(node_events)
    nodes = Nodes(
        cell=np.concatenate([np.arange(cell_count), cell[node_event[cell_count:]]]),
        parent=np.concatenate(node_parents),
        depth=depth[node_event],
        wait=wait[node_event],
        outcome=outcome[node_event],
    )
    return nodes, event_node

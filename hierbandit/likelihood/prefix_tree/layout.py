"""Arrange a study's histories in equally shaped blocks of rectangular arrays.

Each block holds a few whole cells, so that its temporaries stay in the CPU cache. The last axis of
every array runs over lanes (see `packing`). In a `Layout`, every array of `Block` has an additional
first axis over blocks.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from hierbandit._utils.arrays import IntArray
from hierbandit._utils.numerics import StaticInt
from hierbandit.agents.learners import Learner
from hierbandit.agents.policies import ChoiceInputs
from hierbandit.likelihood.prefix_tree.histories import Histories
from hierbandit.likelihood.prefix_tree.packing import (
    LONG_GAME_LENGTH,
    Lanes,
    assign_blocks,
    pack_items,
    pack_paths,
    rank_within_groups,
)
from hierbandit.likelihood.prefix_tree.padding import compute_padded_width

COUNT_DTYPE = np.float32
"""Stores integers up to 2**24 exactly, in half the memory. The kernel casts them to float64."""

_MAX_EXACT_COUNT = 2**24
_TRIALS_PER_BLOCK = 16_000
# The cost of one learner update, relative to that of a belief or an offer.
_UPDATE_COST = 4


class Paths(NamedTuple):
    """Root-to-leaf paths, concatenated along each lane."""

    cell: Array | np.ndarray
    is_start: Array | np.ndarray
    """True at the first step of a path and in padding, where the learner's state is reset."""
    wait: Array | np.ndarray
    channels: tuple[Array | np.ndarray, ...]


class Beliefs(NamedTuple):
    """Each belief's wait, and the position of its node in the block."""

    cell: Array | np.ndarray
    node: Array | np.ndarray
    wait: Array | np.ndarray


class Scores(NamedTuple):
    """How often each score was chosen. Without `JointInputs`, there is one score per belief."""

    cell: Array | np.ndarray
    choice_count: Array | np.ndarray


class JointInputs(NamedTuple):
    """The inputs of a policy that scores an offer's arms jointly, not each belief once."""

    belief_position: Array | np.ndarray
    choice_inputs: ChoiceInputs


class Offers(NamedTuple):
    """The number of trials with each offer, and the positions of its arms' scores."""

    cell: Array | np.ndarray
    score_position: Array | np.ndarray | None
    """None if the block has `JointInputs`."""
    trial_count: Array | np.ndarray


class Block(NamedTuple):
    """The arrays of a few cells. Each ``cell`` field holds *slots*: indices into `cells`."""

    cells: Array | np.ndarray
    paths: dict[int, Paths]
    """Keyed by horizon, the maximum number of outcomes in one path."""
    beliefs: Beliefs
    joint_inputs: JointInputs | None
    scores: Scores
    offers: Offers
    max_wait: int
    """The upper bound on any wait that the longest game implies."""


class Layout(NamedTuple):
    """The stacked blocks, and each cell's position in the flattened ``blocks.cells``."""

    blocks: Block
    cell_position: Array | np.ndarray


class TrialPositions(NamedTuple):
    """Each scored trial's position in the flattened scores and offers of all blocks."""

    choice: Array | np.ndarray
    offer: Array | np.ndarray


@dataclass(frozen=True)
class _Grid:
    """The positions of the entries of `Lanes` in an array with shape (block, row, lane)."""

    cell: np.ndarray
    """The slot of each lane, with shape (block, lane)."""
    size: int
    """The number of elements per block."""
    block: IntArray
    position: IntArray
    """Each entry's flat index within its block."""

    @classmethod
    def from_lanes(cls, lanes: Lanes, cell_block: IntArray, cell_slot: IntArray) -> "_Grid":
        lane_block = cell_block[lanes.cell]
        # Interleave the cells' lanes: consecutive additions to one sum stall the CPU pipeline.
        column = rank_within_groups(lane_block, rank_within_groups(lanes.cell))
        width = compute_padded_width(int(column.max()) + 1, len(cell_block))
        cell = (np.arange(width) % np.bincount(cell_block)[:, None]).astype(np.int32)
        cell[lane_block, column] = cell_slot[lanes.cell]
        position = lanes.row * width + column[lanes.lane]
        return cls(cell, lanes.length * width, lane_block[lanes.lane], position)

    @property
    def global_position(self) -> np.ndarray:
        """Each entry's flat index over all blocks."""
        return (self.block * self.size + self.position).astype(np.int32)

    def scatter(self, entries: np.ndarray, padding: np.ndarray | int = 0) -> np.ndarray:
        """Return `entries` at their positions, and `padding` elsewhere.

        Entries with shape (entry, arm) give an array with shape (block, arm, row, lane).
        """
        if entries.ndim > 1:
            return np.stack([self.scatter(column, padding) for column in entries.T], axis=1)
        block_count, width = self.cell.shape
        array = np.full((block_count, self.size // width, width), padding, dtype=entries.dtype)
        array.reshape(block_count, -1)[self.block, self.position] = entries
        return array


def build_layout[State](
    learner: Learner[State], histories: Histories, max_game_length: int
) -> tuple[Layout, TrialPositions]:
    """Arrange the `histories` of games that have at most `max_game_length` trials."""
    nodes = histories.nodes
    cell_count = histories.cell_count
    belief_cell = nodes.cell[histories.belief_node]
    path_lanes = pack_paths(learner, nodes, cell_count, max(histories.horizon - 1, 1))
    belief_lanes = pack_items(belief_cell, cell_count)
    offer_lanes = pack_items(belief_cell[histories.offers[:, 0]], cell_count)

    loads = [_UPDATE_COST * _count_elements(lanes, cell_count) for lanes in path_lanes.values()]
    loads += [_count_elements(lanes, cell_count) for lanes in (belief_lanes, offer_lanes)]
    cell_block = assign_blocks(np.transpose(loads), _count_blocks(histories, max_game_length))
    cell_slot = rank_within_groups(cell_block)
    block_count = int(cell_block.max()) + 1
    slot_count = int(cell_slot.max()) + 1
    if block_count > 1:
        slot_count = compute_padded_width(slot_count, cell_count)
    cells = np.zeros((block_count, slot_count), dtype=np.int32)
    cells[cell_block, cell_slot] = np.arange(cell_count)

    # A block's nodes are its roots, followed by the flattened steps of each horizon's lanes.
    node_position = cell_slot[nodes.cell]
    node_count = slot_count
    is_integer = nodes.outcome == nodes.outcome.clip(-_MAX_EXACT_COUNT, _MAX_EXACT_COUNT).round()
    outcome = nodes.outcome.astype(COUNT_DTYPE if is_integer.all() else float)
    paths = {}
    for horizon, lanes in path_lanes.items():
        grid = _Grid.from_lanes(lanes, cell_block, cell_slot)
        paths[horizon] = Paths(
            cell=grid.cell,
            is_start=grid.scatter(nodes.depth[lanes.item] == 1, padding=True),
            wait=grid.scatter(nodes.wait[lanes.item].astype(COUNT_DTYPE)),
            channels=tuple(grid.scatter(channel) for channel in outcome[lanes.item].T),
        )
        node_position[lanes.item] = node_count + grid.position
        node_count += grid.size

    belief_grid = _Grid.from_lanes(belief_lanes, cell_block, cell_slot)
    belief_node = _downcast_indices(node_position, node_count)[histories.belief_node]
    beliefs = Beliefs(
        cell=belief_grid.cell,
        # Padding reads the root of its lane's cell, so it is finite whenever that cell is.
        node=belief_grid.scatter(belief_node, padding=belief_grid.cell[:, None]),
        wait=belief_grid.scatter(histories.belief_wait.astype(COUNT_DTYPE)),
    )
    offer_grid = _Grid.from_lanes(offer_lanes, cell_block, cell_slot)
    joint_inputs, scores, offers, positions = _arrange_choices(histories, belief_grid, offer_grid)
    max_wait = StaticInt(max_game_length - 1)
    blocks = Block(cells, paths, beliefs, joint_inputs, scores, offers, max_wait)
    cell_position = (cell_block * slot_count + cell_slot).astype(np.int32)
    return Layout(blocks, cell_position), positions


def _count_elements(lanes: Lanes, cell_count: int) -> IntArray:
    """Return the total length of each cell's lanes."""
    return np.bincount(lanes.cell, minlength=cell_count) * lanes.length


def _count_blocks(histories: Histories, max_game_length: int) -> int:
    """Return the target block count, which depends on the design and not on the choices."""
    # Long games share fewer histories, so their trials need more space.
    trial_cost = 1 if max_game_length < LONG_GAME_LENGTH else 2
    return math.ceil(trial_cost * len(histories.trial_choice) / _TRIALS_PER_BLOCK)


def _arrange_choices(
    histories: Histories, belief_grid: _Grid, offer_grid: _Grid
) -> tuple[JointInputs | None, Scores, Offers, TrialPositions]:
    """Locate the scores of each offer, and the score that each trial chose."""
    offer = histories.trial_offer
    arm = histories.trial_choice
    belief_position = offer_grid.scatter(
        _downcast_indices(belief_grid.position, belief_grid.size)[histories.offers],
        # Padding may read any belief, and is fastest if adjacent lanes read different ones.
        padding=offer_grid.cell[:, None] % belief_grid.size,
    )
    if histories.offer_inputs is None:
        joint_inputs = None
        score_position = belief_position
        score_cell = belief_grid.cell
        scores_per_block = belief_grid.size
        choice = belief_grid.global_position[histories.offers[offer, arm]]
    else:
        # Padding with 1 offers every position, and is a valid value of any covariate.
        choice_inputs = jax.tree.map(
            lambda field: offer_grid.scatter(field.astype(float), padding=1), histories.offer_inputs
        )
        joint_inputs = JointInputs(belief_position, choice_inputs)
        score_position = None
        score_cell = offer_grid.cell
        scores_per_block = belief_position[0].size
        block_offset = offer_grid.block[offer] * scores_per_block
        choice = block_offset + arm * offer_grid.size + offer_grid.position[offer]

    block_count, width = score_cell.shape
    choice_count = np.bincount(choice, minlength=block_count * scores_per_block).astype(COUNT_DTYPE)
    trial_count = offer_grid.scatter(np.bincount(offer).astype(COUNT_DTYPE))
    return (
        joint_inputs,
        Scores(score_cell, choice_count.reshape(block_count, -1, width)),
        Offers(offer_grid.cell, score_position, trial_count),
        TrialPositions(choice.astype(np.int32), offer_grid.global_position[offer]),
    )


def _downcast_indices(indices: IntArray, array_size: int) -> np.ndarray:
    """Return `indices` as uint16 if `array_size` allows, else int32, to save memory bandwidth."""
    return indices.astype(np.uint16 if array_size < 2**16 else np.int32)

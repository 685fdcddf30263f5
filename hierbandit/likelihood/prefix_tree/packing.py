"""Pack a cell's items into lanes, and assign cells to blocks.

A *lane* is a fixed-length column of items that belong to one cell, so that the cell's parameters
broadcast along it. A *block* holds the lanes of a few whole cells.
"""

import bisect
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hierbandit._utils.arrays import IntArray
from hierbandit.agents.learners import Learner
from hierbandit.likelihood.prefix_tree.histories import Nodes

LONG_GAME_LENGTH = 50
"""The number of trials from which games share few histories."""

_ITEM_LANE_LENGTH = 16
# Path lanes have twice the maximum depth if the mean cell fills more than this many single lanes.
_DOUBLE_LENGTH_MIN_LANES = 8
# A horizon with a smaller fraction of the lanes does not repay the overhead of a separate scan.
_MIN_HORIZON_FRACTION = 0.12
_SWAP_CANDIDATE_COUNT = 256


@dataclass(frozen=True)
class Lanes:
    """Lanes of equal `length`, and the entries in them."""

    length: int
    cell: IntArray
    """The cell of each lane."""
    item: IntArray
    """The node, belief or offer in each entry."""
    lane: IntArray
    """The lane of each entry."""
    row: IntArray
    """The index of each entry within its lane."""


def pack_items(item_cell: IntArray, cell_count: int) -> Lanes:
    """Fill each cell's lanes in row-major order, so that a row reads nearby memory addresses."""
    item_counts = np.bincount(item_cell, minlength=cell_count)
    lane_counts = (item_counts + _ITEM_LANE_LENGTH - 1) // _ITEM_LANE_LENGTH
    first_lane = np.cumsum(lane_counts) - lane_counts
    row, lane = np.divmod(rank_within_groups(item_cell), lane_counts[item_cell])
    return Lanes(
        length=_ITEM_LANE_LENGTH,
        cell=np.repeat(np.arange(cell_count), lane_counts),
        item=np.arange(len(item_cell)),
        lane=lane + first_lane[item_cell],
        row=row,
    )


def pack_paths[State](
    learner: Learner[State], nodes: Nodes, cell_count: int, max_depth: int
) -> dict[int, Lanes]:
    """Pack every root-to-leaf path into lanes, and group the lanes by the learner's horizons."""
    is_leaf = nodes.depth > 0
    is_leaf[nodes.parent] = False
    leaves = np.flatnonzero(is_leaf)
    if not len(leaves):
        return {}
    leaves = leaves[np.lexsort((-nodes.depth[leaves], nodes.cell[leaves]))]
    leaf_depth = nodes.depth[leaves]

    # Double-length lanes waste less at their ends, provided that a cell can fill several.
    has_many_paths = leaf_depth.sum() > _DOUBLE_LENGTH_MIN_LANES * max_depth * cell_count
    length = 2 * max_depth if has_many_paths and max_depth < LONG_GAME_LENGTH else max_depth
    leaf_lane, leaf_start_row = _pack_best_fit(nodes.cell[leaves], leaf_depth, length)
    node, lane, row = _expand_paths(nodes, leaves, leaf_lane, leaf_start_row)

    # The first path in a lane is its longest, and determines its horizon.
    _, first_leaf = np.unique(leaf_lane, return_index=True)
    lane_cell = nodes.cell[leaves[first_leaf]]
    horizons = learner.get_horizons(max_depth)
    lane_horizon = np.array(horizons)[np.searchsorted(horizons, leaf_depth[first_leaf])]
    for horizon, next_horizon in pairwise(horizons):
        has_horizon = lane_horizon == horizon
        if has_horizon.mean() < _MIN_HORIZON_FRACTION:
            lane_horizon[has_horizon] = next_horizon

    lanes_by_horizon = {}
    for horizon in np.unique(lane_horizon).tolist():
        has_horizon = lane_horizon == horizon
        new_lane_index = np.cumsum(has_horizon) - 1
        is_selected = has_horizon[lane]
        lanes_by_horizon[horizon] = Lanes(
            length=length,
            cell=lane_cell[has_horizon],
            item=node[is_selected],
            lane=new_lane_index[lane[is_selected]],
            row=row[is_selected],
        )
    return lanes_by_horizon


def assign_blocks(cell_load: IntArray, block_count: int) -> IntArray:
    """Return each cell's block, balancing every column of `cell_load` (cell, kind of load)."""
    cell_count, kind_count = cell_load.shape
    block_load = np.zeros((min(block_count, cell_count), kind_count))
    cell_block = np.zeros(cell_count, dtype=np.int64)
    for cell in np.argsort(-cell_load.max(axis=1), kind="stable"):
        cell_block[cell] = np.argmin(block_load @ cell_load[cell])
        block_load[cell_block[cell]] += cell_load[cell]

    # Every block is padded to the largest, so swap cells where that lowers the sum of squared
    # block loads. The first candidate is the cell itself, which changes nothing.
    for cell in range(cell_count):
        candidates = np.arange(cell, min(cell + _SWAP_CANDIDATE_COUNT, cell_count))
        load_change = cell_load[candidates] - cell_load[cell]
        new_difference = (
            load_change + block_load[cell_block[cell]] - block_load[cell_block[candidates]]
        )
        best = np.vecdot(load_change, new_difference).argmin()
        pair = [cell, candidates[best]]
        block_load[cell_block[pair]] += [load_change[best], -load_change[best]]
        cell_block[pair] = cell_block[pair[::-1]]
    _, consecutive_block = np.unique(cell_block, return_inverse=True)
    return consecutive_block


def rank_within_groups(group: IntArray, *sort_keys: IntArray) -> IntArray:
    """Return each element's 0-based rank within its `group`, ordered by `sort_keys`."""
    order = np.lexsort((*sort_keys, group))
    counts = np.bincount(group)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(group)) - np.repeat(np.cumsum(counts) - counts, counts)
    return rank


def _pack_best_fit(
    path_cell: IntArray, path_length: IntArray, lane_length: int
) -> tuple[IntArray, IntArray]:
    """Return each path's lane and start row, by best-fit bin packing within each cell.

    Paths must be sorted by cell, and then by decreasing length.
    """
    placements = []
    open_lanes: list[tuple[int, int]] = []  # Sorted pairs of free row count and lane.
    lane_count = 0
    current_cell = None
    for cell, length in zip(path_cell.tolist(), path_length.tolist(), strict=True):
        if cell != current_cell:
            current_cell = cell
            open_lanes = []
        index = bisect.bisect_left(open_lanes, (length, 0))
        if index < len(open_lanes):
            free_row_count, lane = open_lanes.pop(index)
        else:
            free_row_count = lane_length
            lane = lane_count
            lane_count += 1
        placements.append((lane, lane_length - free_row_count))
        if free_row_count > length:
            bisect.insort(open_lanes, (free_row_count - length, lane))
    path_lane, start_row = np.array(placements).T
    return path_lane, start_row


def _expand_paths(
    nodes: Nodes, leaves: IntArray, lane: IntArray, start_row: IntArray
) -> tuple[IntArray, IntArray, IntArray]:
    """Return the node, lane and row of every step of the paths that end in `leaves`."""
    steps = []
    node = leaves
    while len(node):
        steps.append((node, lane, start_row + nodes.depth[node] - 1))
        has_more_steps = nodes.depth[node] > 1
        node = nodes.parent[node[has_more_steps]]
        lane = lane[has_more_steps]
        start_row = start_row[has_more_steps]
    step_node, step_lane, step_row = map(np.concatenate, zip(*steps, strict=True))
    return step_node, step_lane, step_row

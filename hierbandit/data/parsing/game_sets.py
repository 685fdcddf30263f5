"""Infer and validate sets of arms. With ``available="game"``, labels that share a game form one."""

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import IntArray
from hierbandit._utils.frames import find_first
from hierbandit._utils.text import format_values
from hierbandit.data.labels import Labels
from hierbandit.data.parsing.arms import find_exclusive_pair
from hierbandit.data.parsing.choices import MAX_ARMS
from hierbandit.data.parsing.offers import Offers
from hierbandit.data.parsing.row_keys import index_game_contexts
from hierbandit.data.table import Table

_LABEL_COLUMNS_HINT = "pass the columns of offered labels as available=[...]"
# The evidence for a cap on the labels per game: the games that reach it, their choices per label
# in all, and their fraction of the long games. The last constant defines a long game.
_MINIMUM_CAPPED_COUNT = 6
_MINIMUM_TOTAL_CHOICES_PER_LABEL = 80
_MINIMUM_CAPPED_FRACTION = 0.8
_MINIMUM_CHOICES_PER_LABEL = 4


def infer_game_offers(
    table: Table, column: str, choices: Labels, game_index: IntArray, contexts: Labels | None
) -> Offers:
    """Offer each game its whole set. With `contexts`, each context has its own sets.

    A *group* is the rows of one game and context. A *node* is a chosen (context, label) pair.
    """
    arm_count = len(choices.values)
    has_choice = choices.codes >= 0
    _check_all_arms_chosen(choices)
    context = np.zeros_like(game_index) if contexts is None else contexts.codes
    group = index_game_contexts(game_index, contexts)
    node_keys, node = np.unique(
        (context * arm_count + choices.codes)[has_choice], return_inverse=True
    )
    node_set, group_set = _find_components(node, group[has_choice], int(group.max()) + 1)
    row_set = group_set[group]

    set_sizes = np.bincount(node_set, minlength=group_set.max() + 1)
    table.raise_for_rows(
        has_choice & (set_sizes[row_set] == 1),
        column,
        "never shares a game with another chosen label, so its alternatives are unknown",
        f"Instead of available='game', {_LABEL_COLUMNS_HINT}.",
    )
    table.raise_for_rows(
        has_choice & (set_sizes[row_set] > MAX_ARMS),
        column,
        f"is in a set of {set_sizes.max():,} labels that games link; the limit is {MAX_ARMS}",
        f"Check game= and missed=, or {_LABEL_COLUMNS_HINT}.",
    )
    # Nodes are sorted by context and arm, so a stable sort leaves each set in arm order.
    order = np.argsort(node_set, kind="stable")
    positions = np.arange(len(order)) - (set_sizes.cumsum() - set_sizes)[node_set[order]]
    set_arms = np.full((len(set_sizes), set_sizes.max()), -1)
    set_arms[node_set[order], positions] = node_keys[order] % arm_count
    return Offers.from_array(choices, set_arms[row_set])


def check_sets_are_joint(table: Table, column: str, offers: Offers, group: IntArray) -> None:
    """Raise if two labels of a set are linked only through others, as by a shared safe arm."""
    choices = offers.choices
    if offers.arm.shape[1] < 3:
        return
    rows, positions = np.nonzero(offers.is_chosen)
    is_chosen_in_group = np.zeros((group.max() + 1, offers.arm.shape[1]), dtype=bool)
    is_chosen_in_group[group[rows], positions] = True
    group_arms = np.full(is_chosen_in_group.shape, -1)
    group_arms[group[rows]] = offers.arm[rows]
    # A group with a single label says nothing about which labels were available together.
    is_informative = (is_chosen_in_group.sum(axis=1) > 1) & (group_arms[:, 2] >= 0)
    groups_by_set: dict[tuple[int, ...], list[int]] = {}
    for group_index in np.flatnonzero(is_informative).tolist():
        arms = group_arms[group_index]
        groups_by_set.setdefault(tuple(arms[arms >= 0].tolist()), []).append(group_index)
    for set_arms, groups in groups_by_set.items():
        pair = find_exclusive_pair(is_chosen_in_group[groups, : len(set_arms)], len(groups_by_set))
        if pair is not None:
            first_arm, second_arm = (set_arms[position] for position in np.concatenate(pair))
            table.raise_for_rows(
                (choices.codes == second_arm) & np.isin(group, groups),
                column,
                f"never occurs in a game with {choices.values[first_arm]!r}, yet other labels link "
                f"both into the set {format_values([choices.values[arm] for arm in set_arms])}",
                "If one of these marks missed trials, pass it as missed=. If sets overlap, "
                f"{_LABEL_COLUMNS_HINT}. If the whole set was available, list every label in "
                "arms=.",
            )


def check_label_cap(table: Table, column: str, offers: Offers, group: IntArray) -> None:
    """Raise if most long games use the same number of a set's labels, and none uses more.

    That is the pattern of pairs that are counterbalanced between subjects.
    """
    if offers.arm.shape[1] < 3:
        return
    rows = np.flatnonzero(offers.has_choice)
    choices = pd.DataFrame({"row": rows, "arm": offers.choices.codes[rows]})
    groups = choices.groupby(group[rows]).agg(
        row=("row", "first"), label_count=("arm", "nunique"), choice_count=("arm", "size")
    )
    group_arms = offers.arm[groups["row"].to_numpy()]
    set_keys = [group_arms[:, 0], (group_arms >= 0).sum(axis=1)]
    label_cap = groups["label_count"].groupby(set_keys).transform("max")
    is_long = groups["choice_count"] >= _MINIMUM_CHOICES_PER_LABEL * label_cap
    is_at_cap = is_long & (groups["label_count"] == label_cap)
    capped_count = is_at_cap.groupby(set_keys).transform("sum")
    capped_choice_count = (groups["choice_count"] * is_at_cap).groupby(set_keys).transform("sum")
    long_count = is_long.groupby(set_keys).transform("sum")
    is_capped = (
        is_at_cap
        & label_cap.between(2, set_keys[1] - 1)
        & (capped_count >= _MINIMUM_CAPPED_COUNT)
        & (capped_choice_count >= _MINIMUM_TOTAL_CHOICES_PER_LABEL * label_cap)
        & (capped_count >= _MINIMUM_CAPPED_FRACTION * long_count)
    )
    if is_capped.any():
        index = find_first(is_capped.to_numpy())
        raise table.build_cell_error(
            column,
            int(groups["row"].iloc[index]),
            f"is one of {set_keys[1][index]} labels that would be on offer together, but no game "
            f"has more than {label_cap.iloc[index]} of them",
            f"If each game offers only some, {_LABEL_COLUMNS_HINT}. If all were available, list "
            "every label in arms=.",
        )


def _check_all_arms_chosen(choices: Labels) -> None:
    counts = np.bincount(choices.codes[choices.codes >= 0], minlength=len(choices.values))
    if not counts.all():
        raise ValueError(
            f"arms= lists {choices.values[find_first(counts == 0)]!r}, which is never chosen, so "
            f"available='game' cannot assign it to a set. Remove it, or {_LABEL_COLUMNS_HINT}."
        )


def _find_components(
    node: IntArray, group: IntArray, group_count: int
) -> tuple[IntArray, IntArray]:
    """Return the connected component of each node and group, given the edges between them."""
    # Imported here because SciPy is slow to import.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    node_count = int(node.max()) + 1
    vertex_count = node_count + group_count
    edges = coo_array((np.ones(len(node)), (node, node_count + group)), (vertex_count,) * 2)
    _, component = connected_components(edges, directed=False)
    component = component.astype(np.int64)
    return component[:node_count], component[node_count:]

"""Change the numbers of subjects and games of a study, by truncating or repeating them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import IntArray
from hierbandit._utils.validation import check_count
from hierbandit.data import Codes, Trials
from hierbandit.data.codes import ObservedOutcomes
from hierbandit.data.origin import Origin


def cycle_subjects(trials: Trials, subject_count: int) -> Trials:
    """Return ``subject_count`` subjects, labelled from 1, that cycle through those of ``trials``.

    If ``trials`` has that many subjects already, it is returned unchanged.
    """
    check_count("n_subjects", subject_count, 1)
    if subject_count == len(trials.subjects):
        return trials
    source_subjects = np.arange(subject_count) % len(trials.subjects)
    source_games, subject = _take_groups(pd.factorize(trials.games["subject"])[0], source_subjects)
    return _take_games(trials, source_games, "subject", subject + 1)


def cycle_games(trials: Trials, game_count: int) -> Trials:
    """Return ``game_count`` games, labelled from 1, for each subject in each of their conditions.

    If ``trials`` has that many in every such cell already, it is returned unchanged.
    """
    check_count("n_games", game_count, 1)
    cell_sizes = count_games_by_cell(trials)
    if (cell_sizes == game_count).all():
        return trials
    # A cell's games are adjacent, because `Trials.games` is sorted.
    cell_starts = cell_sizes.cumsum() - cell_sizes
    source_games = cell_starts[:, None] + np.arange(game_count) % cell_sizes[:, None]
    labels = np.tile(np.arange(game_count) + 1, len(cell_sizes))
    return _take_games(trials, source_games.ravel(), "game", labels)


def count_games_by_cell(trials: Trials) -> IntArray:
    """Return the number of games of each subject and condition, in the order of their games."""
    keys = list(trials.games.columns.drop("game"))
    return np.array(trials.games.groupby(keys, sort=False, observed=True).size(), dtype=np.int64)


def _take_games(trials: Trials, source_games: IntArray, role: str, labels: IntArray) -> Trials:
    """Return a copy of each of ``source_games``, with ``labels`` in the column ``role``."""
    rows, game = _take_groups(trials.codes.game, source_games)
    games = trials.games.iloc[source_games].reset_index(drop=True).assign(**{role: labels})
    frame = trials.frame.iloc[rows].reset_index(drop=True).assign(**{role: labels[game]})
    if trials.conditions:
        for table in (frame, games):
            table["condition"] = table["condition"].cat.remove_unused_categories()
    seen = trials.codes.seen
    events, event_rows = _take_groups(seen.row, rows)
    arrays = {name: array[rows] for name, array in trials.codes.get_row_arrays().items()}
    codes = Codes.from_row_arrays(
        arrays | {"game": game},
        ObservedOutcomes(event_rows, seen.arm[events], seen.outcome[events]),
    )
    source = trials.origin
    origin = Origin(source.labels[rows], source.files, source.file_of_row[rows])
    return replace(trials, frame=frame, games=games, codes=codes, origin=origin)


def _take_groups(item_group: IntArray, groups: IntArray) -> tuple[IntArray, IntArray]:
    """Return the items of each of ``groups`` in turn, and each one's index into ``groups``."""
    order = np.argsort(item_group, kind="stable")
    starts = np.searchsorted(item_group[order], groups)
    sizes = np.searchsorted(item_group[order], groups, side="right") - starts
    group_index = np.repeat(np.arange(len(groups)), sizes)
    offsets = np.arange(len(group_index)) - (sizes.cumsum() - sizes)[group_index]
    return order[starts[group_index] + offsets], group_index

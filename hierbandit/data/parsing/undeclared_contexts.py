"""Detect an unused column of interleaved cues, at each of whose levels a label is another arm.

The evidence is that, within games, each two of level, choice and outcome are associated given the
third. A column that is no context satisfies at least one conditional independence:

- A stimulus's side or the chosen stimulus does not predict the outcome, given the choice.
- A feedback sound does not predict the choice, given the outcome.
- A state to which the choice leads leaves the choice no effect on the outcome.

An association of level and choice alone is no evidence, because a side bias produces one.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit.data.labels import Labels
from hierbandit.data.parsing.association import Association, compute_association
from hierbandit.data.parsing.interleaving import MINIMUM_BLOCK_LENGTH
from hierbandit.data.parsing.outcomes import Outcomes
from hierbandit.data.parsing.row_keys import RowKeys, factorize_keys
from hierbandit.data.parsing.unused_columns import factorize_cells, list_unused_columns
from hierbandit.data.synonyms import suggests_role
from hierbandit.data.values import infer_column

_MINIMUM_Z_SCORE = 4.0
# A large study also detects weak associations that arise because rates and choices drift together.
# Pairs with reward rates of 80, 70 and 60% have an effect size of about 0.025.
_MINIMUM_EFFECT_SIZE = 0.015
# On average, each level of a game occurs in at least this many separate runs.
_MINIMUM_RUNS_PER_LEVEL = 2
# Outcomes with more distinct values are grouped into this many quantiles of their game.
_MAX_OUTCOME_CATEGORIES = 4


class _Observations(NamedTuple):
    """The free choices that have an outcome and a level, sorted by game and time.

    `outcome` is the category of `amounts`, which is by row and channel.
    """

    game: IntArray
    level: IntArray
    choice: IntArray
    outcome: IntArray
    amounts: FloatArray


def check_context_columns(
    keys: RowKeys,
    choices: Labels,
    outcomes: Outcomes,
    is_forced: BoolArray | None,
    used_columns: Collection[str],
) -> None:
    """Raise a ValueError for an unused column whose name and values suggest a context."""
    table = keys.table
    unused_columns = list_unused_columns(table, used_columns)
    columns = [name for name in unused_columns if suggests_role(name, "context")]
    if not columns:
        return
    amounts = np.column_stack(list(outcomes.chosen.values()))
    is_observed = (choices.codes >= 0) & ~np.isnan(amounts).any(axis=1)
    if is_forced is not None:
        # If rates change, an arm pays more when it is chosen freely than when it is forced.
        is_observed &= ~is_forced
    order = np.lexsort((keys.trial_number, keys.game_index))
    levels = {
        name: factorize_cells(infer_column(table, list(table.cells.columns).index(name)))
        for name in columns
    }
    # The column with the most levels is first, so that the error names the cue, not its category.
    for name, level in sorted(levels.items(), key=lambda item: -item[1].max()):
        rows = order[(is_observed & (level >= 0))[order]]
        game = keys.game_index[rows]
        if not len(rows) or not _are_levels_interleaved(game, level[rows]):
            continue
        outcome = _categorize_outcomes(game, amounts[rows])
        observations = _Observations(game, level[rows], choices.codes[rows], outcome, amounts[rows])
        if _is_context(observations):
            change_rows = rows[1:][(np.diff(game) == 0) & (np.diff(level[rows]) != 0)]
            row = int(change_rows[0])
            raise table.build_cell_error(
                name,
                row,
                "is one of several values that interleave within a game "
                f"({keys.describe_game(row)}), and the outcome of a label in column "
                f"{keys.roles['choice'][0]!r} depends on that value",
                f"If each label is a separate arm at each value, pass context={name!r}. If the "
                "values identify stimuli that change sides or partners, pass the chosen stimulus "
                "as choice=, and the columns of offered stimuli as available=[...]. If a label is "
                "the same arm throughout, pass context=None.",
            )


def _are_levels_interleaved(game: IntArray, level: IntArray) -> bool:
    """Return whether levels recur in short runs, in the games that have more than one."""
    is_new_game = np.diff(game, prepend=-1) != 0
    is_run_start = is_new_game | (np.diff(level, prepend=-1) != 0)
    is_varying = np.bincount(game, is_run_start)[game] > 1
    if not is_varying.any():
        return False
    run_count = is_run_start[is_varying].sum()
    level_count = factorize_keys(game[is_varying], level[is_varying]).max() + 1
    return bool(
        is_varying.sum() < MINIMUM_BLOCK_LENGTH * run_count
        and run_count >= _MINIMUM_RUNS_PER_LEVEL * level_count
    )


def _categorize_outcomes(game: IntArray, amounts: FloatArray) -> IntArray:
    """Return a code for each row's combination of outcome categories in all channels."""
    categories = []
    for channel_amounts in amounts.T:
        groups = pd.Series(channel_amounts).groupby(game)
        quantile = np.ceil(groups.rank(pct=True) * _MAX_OUTCOME_CATEGORIES)
        has_few_values = groups.transform("nunique") <= _MAX_OUTCOME_CATEGORIES
        category = np.where(has_few_values, groups.rank(method="dense"), quantile)
        categories.append(category.astype(np.int64))
    return factorize_keys(*categories)


def _is_context(observations: _Observations) -> bool:
    """Return whether there is strong evidence that a label is a separate arm at each level."""
    game, level, choice, outcome, amounts = observations
    if any(_are_ranges_disjoint(level, channel_amounts) for channel_amounts in amounts.T):
        return False
    triples = [(level, outcome, choice), (level, choice, outcome), (choice, outcome, level)]
    if not all(
        _is_strong(compute_association(first, second, factorize_keys(game, given)))
        for first, second, given in triples
    ):
        return False
    # If rates change, a side bias predicts outcomes too: an arm on the disfavoured side is chosen
    # only after it has paid. Conditioning on the previous trial removes most of that association.
    history = factorize_keys(game[1:], choice[1:], choice[:-1], outcome[:-1])
    if compute_association(level[1:], outcome[1:], history).effect_size <= _MINIMUM_EFFECT_SIZE:
        return False
    return not _may_be_hidden_state(observations)


def _are_ranges_disjoint(level: IntArray, amounts: FloatArray) -> bool:
    """Return whether `level` is a step function of `amounts`, which quantiles would obscure."""
    ranges = pd.Series(amounts).groupby(level).agg(["min", "max"]).sort_values("min").to_numpy()
    return bool((ranges[1:, 0] > ranges[:-1, 1]).all())


def _may_be_hidden_state(observations: _Observations) -> bool:
    """Return whether the level may record which arm pays, without subjects observing it.

    Choices follow a hidden state with a lag, and a cue on the same trial.
    """
    game, level, choice = observations.game, observations.level, observations.choice
    current = compute_association(level[1:], choice[1:], game[1:])
    previous = compute_association(level[:-1], choice[1:], game[1:])
    if _determines_wins(observations):
        return not _is_dominant(current, previous)
    return _is_dominant(previous, current)


def _determines_wins(observations: _Observations) -> bool:
    """Return whether level and choice determine if a reward is its game's lowest, or highest."""
    cell = factorize_keys(observations.game, observations.level, observations.choice)
    rewards = pd.Series(observations.amounts[:, 0])
    for extreme in ("min", "max"):
        is_extreme = rewards == rewards.groupby(observations.game).transform(extreme)
        if factorize_keys(cell, np.asarray(is_extreme, dtype=np.int64)).max() == cell.max():
            return True
    return False


def _is_dominant(association: Association, other: Association) -> bool:
    return _is_strong(association) and association.effect_size > 2 * other.effect_size


def _is_strong(association: Association) -> bool:
    return association.z_score > _MINIMUM_Z_SCORE and association.effect_size > _MINIMUM_EFFECT_SIZE

"""Read what each trial presents: its offers, context and covariates, and whether it is scored."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hierbandit._utils.arrays import BoolArray, IntArray
from hierbandit.data.columns import require_column
from hierbandit.data.labels import Labels
from hierbandit.data.parsing.choices import ArmVocabulary, read_choices
from hierbandit.data.parsing.contexts import read_contexts
from hierbandit.data.parsing.design_arguments import DesignArguments, list_column_names
from hierbandit.data.parsing.offers import Offers, read_flag_offers, read_label_offers
from hierbandit.data.parsing.selection import build_row_mask
from hierbandit.data.table import Table
from hierbandit.data.values import read_flags

MAX_ROWS_TIMES_ARMS = 100_000_000


class Scoring(NamedTuple):
    """The masks of the free choices that are scored, and of those that are not (None if none)."""

    scored: BoolArray
    unscored: BoolArray | None


def read_stated_offers(
    table: Table, choice_column: str, design: DesignArguments, vocabulary: ArmVocabulary
) -> Offers:
    """Read the choices, and the offers if ``available=`` names their columns."""
    available = design.available
    if available is None or isinstance(available, str):
        return Offers(read_choices(table, choice_column, vocabulary))
    if isinstance(available, Mapping):
        return read_flag_offers(table, choice_column, available, vocabulary)
    return read_label_offers(table, choice_column, list(available), vocabulary)


def read_design_contexts(
    table: Table, choice_column: str, design: DesignArguments, is_missed: BoolArray
) -> Labels | None:
    """Return the contexts, or None if ``context=`` is not set."""
    columns = [require_column(table, name, "context") for name in list_column_names(design.context)]
    if choice_column in columns:
        raise ValueError(
            f"Column {choice_column!r} is passed as both choice= and context=. Pass a different "
            "column for each."
        )
    return read_contexts(table, columns, is_missed) if columns else None


def read_scoring(
    table: Table, design: DesignArguments, offers: Offers, is_forced: BoolArray | None
) -> Scoring:
    """Split the free choices by ``scored=``. A trial that offers a single arm is not free."""
    is_free = offers.has_choice
    if is_forced is not None:
        is_free = is_free & ~is_forced
    if offers.offered is not None:
        is_free = is_free & ((offers.offered >= 0).sum(axis=1) > 1)
    if design.scored is None:
        return Scoring(is_free, None)
    if isinstance(design.scored, str):
        column = require_column(table, design.scored, "scored")
        hint = (
            "Use true or false (or 1 or 0) on every free trial, or list the values of the scored "
            f"trials as scored={{{column!r}: [...]}}."
        )
        is_selected = read_flags(table, column, is_free, hint)
    else:
        is_selected = build_row_mask(table, design.scored, "scored")
    if not (is_free & is_selected).any():
        raise ValueError("scored= selects no free choice. It must select the trials to score.")
    is_unscored = is_free & ~is_selected
    return Scoring(is_free & is_selected, is_unscored if is_unscored.any() else None)


def check_array_size(offers: Offers, game_index: IntArray, contexts: Labels | None) -> None:
    """Raise if the rows times the largest number of arms in one game exceed the limit."""
    row_count, arm_count = offers.arm.shape
    is_within_limit = row_count * arm_count <= MAX_ROWS_TIMES_ARMS
    if is_within_limit and (offers.offered is not None or contexts is not None):
        arm_count = _count_slots(offers, game_index, contexts)
    if row_count * arm_count > MAX_ROWS_TIMES_ARMS:
        raise ValueError(
            f"{row_count:,} rows times {arm_count:,} arms exceeds the limit of "
            f"{MAX_ROWS_TIMES_ARMS:,}. Check choice=, and that game= separates the games, or read "
            "fewer subjects."
        )


def _count_slots(offers: Offers, game_index: IntArray, contexts: Labels | None) -> int:
    """Return the largest number of distinct (context, arm) pairs that one game offers."""
    context = np.zeros_like(game_index) if contexts is None else contexts.codes
    rows, positions = np.nonzero((offers.arm >= 0) & (context >= 0)[:, None])
    arm_count = len(offers.choices.values)
    pair_count = (context.max() + 1) * arm_count
    keys = game_index[rows] * pair_count + context[rows] * arm_count + offers.arm[rows, positions]
    return int(np.bincount(np.unique(keys) // pair_count).max(initial=0))

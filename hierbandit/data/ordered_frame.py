"""The trials in sequence, each related to the previous trial of its game and context."""

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit.data.choice_sets import ChoiceSets
from hierbandit.data.codes import Codes


def build_ordered_frame(codes: Codes, choice_sets: ChoiceSets) -> pd.DataFrame:
    """Return the trials sorted by game, context and time.

    Returns
    -------
    DataFrame
        ``row`` is the index into `codes`. ``outcome`` is the chosen arm's reward minus its loss.
        ``repeats`` is whether the choice equals that of the previous trial of the context, which is
        the preceding row. ``stay`` is ``repeats`` as a float. It is NaN unless the choice is free,
        the previous trial has a choice, and that arm is offered again. A missed trial whose context
        is unknown counts as a trial of every context.
    """
    order = np.lexsort((codes.time, choice_sets.context, codes.game))
    game = codes.game[order]
    context = choice_sets.context[order]
    arm = codes.arm[order]
    is_free = codes.free[order]

    unknown_counts = _count_unknown_contexts(codes, choice_sets.context)[order]
    sequence_keys = np.column_stack([game, context, unknown_counts])
    has_previous_trial = np.insert((sequence_keys[1:] == sequence_keys[:-1]).all(axis=1), 0, False)
    previous_arm = np.where(has_previous_trial, np.roll(arm, 1), -1)
    can_repeat = choice_sets.find_positions(order, previous_arm) >= 0
    is_repeat = can_repeat & (arm == previous_arm)
    return pd.DataFrame(
        {
            "row": order,
            "game": game,
            "trial": codes.time[order] + 1,
            "free": is_free,
            "outcome": _compute_net_outcomes(codes)[order],
            "arm": arm,
            "repeats": is_repeat,
            "stay": np.where(can_repeat & is_free, is_repeat, np.nan),
        }
    )


def _count_unknown_contexts(codes: Codes, context: IntArray) -> IntArray:
    """Return, by row, the number of trials so far in its game that have no row or no context."""
    order = np.lexsort((codes.time, codes.game))
    known_counts = np.empty_like(codes.time)
    known_counts[order] = pd.Series(context[order] >= 0).groupby(codes.game[order]).cumsum()
    return codes.time + 1 - known_counts


def _compute_net_outcomes(codes: Codes) -> FloatArray:
    """Return the chosen arm's reward minus its loss by row, or NaN if it was not observed."""
    seen = codes.seen
    is_chosen = seen.arm == codes.arm[seen.row]
    rewards = seen.outcome[is_chosen, 0]
    losses = seen.outcome[is_chosen, 1:].sum(axis=1)
    net_outcomes = np.full(len(codes.arm), np.nan)
    net_outcomes[seen.row[is_chosen]] = rewards - losses
    return net_outcomes

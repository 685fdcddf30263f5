"""Read the rewards and losses of the chosen arm and, under full feedback, of the other arms."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hierbandit._utils.arrays import BoolArray, FloatArray
from hierbandit._utils.frames import find_first
from hierbandit.data.choice_sets import split_by_label
from hierbandit.data.codes import CHANNELS, ObservedOutcomes, format_seen_column
from hierbandit.data.columns import ColumnArgument, Default
from hierbandit.data.parsing.arm_columns import ArmColumns, map_arms_to_sources, resolve_arm_columns
from hierbandit.data.parsing.choices import MAX_ARMS
from hierbandit.data.parsing.design_arguments import DesignArguments
from hierbandit.data.parsing.offers import Offers
from hierbandit.data.parsing.outcome_values import (
    OutcomeValues,
    check_binary_codes,
    check_empty_rewards,
    check_sentinels,
    read_outcome_columns,
)
from hierbandit.data.parsing.payoffs import PAYOFF_ARGUMENT_NAMES, stack_payoffs
from hierbandit.data.parsing.row_keys import RowKeys
from hierbandit.data.parsing.withheld_phases import find_withheld_phases
from hierbandit.data.table import Table

_MINIMUM_OUTCOME_COUNT = 10


class Outcomes(NamedTuple):
    """The parsed outcomes of a table.

    Attributes
    ----------
    chosen
        The chosen arm's outcomes, by channel.
    unchosen
        The ``seen_<channel>_<arm>`` columns to add to `Trials.frame`, by name.
    observed
        Every observed outcome, of a chosen or an unchosen arm.
    payoffs
        As in `Codes`.
    """

    chosen: dict[str, FloatArray]
    unchosen: dict[str, FloatArray]
    observed: ObservedOutcomes
    payoffs: FloatArray | None


class _Channel(NamedTuple):
    """The outcomes of one channel.

    `chosen` and `is_declared` are by row. `unchosen` and `payoffs` are by row and position, or
    None. `column` is the one that errors about `chosen` name.
    """

    chosen: FloatArray
    is_declared: BoolArray
    unchosen: FloatArray | None
    payoffs: FloatArray | None
    column: str


def read_outcomes(
    keys: RowKeys,
    column_arguments: Mapping[str, ColumnArgument],
    design: DesignArguments,
    offers: Offers,
    outcome_values: Mapping[str, OutcomeValues | None],
) -> Outcomes:
    """Read the columns of each channel. `outcome_values` has each channel's mapping of codes."""
    table = keys.table
    names = [name for name in CHANNELS if name in keys.roles or name in design.payoffs_by_channel]
    if outcome_values["loss"] and "loss" not in names:
        raise ValueError("loss_values= is set, but there is no loss column. Pass one as loss=.")
    channels = {
        name: _read_channel(
            keys, name, column_arguments[name], design, offers, outcome_values[name]
        )
        for name in names
    }
    # `_collect_observed_outcomes` rejects an empty loss in any row that has a reward.
    _check_withheld_rewards(keys, design, offers.has_choice, channels["reward"])
    if "loss" in channels and "loss" not in keys.roles and "reward" in keys.roles:
        # A loss that is taken from the payoffs is withheld together with the reward.
        channels["loss"].chosen[np.isnan(channels["reward"].chosen)] = np.nan

    observed = _collect_observed_outcomes(table, keys.roles["choice"][0], offers, channels)
    if "loss" in channels:
        _check_loss_signs(table, observed)
        if design.loss_payoffs is None and column_arguments["loss"] is Default.BY_NAME:
            _check_loss_is_not_flag(table, keys.roles["loss"][0], observed)
        observed.outcome[:, 1] = np.abs(observed.outcome[:, 1])

    seen_columns: dict[str, FloatArray] = {}
    payoffs = {}
    for name, channel in channels.items():
        if channel.unchosen is not None and _is_per_arm(keys, name, column_arguments[name]):
            seen_columns |= _build_seen_columns(name, channel.unchosen, offers)
        if channel.payoffs is not None:
            payoffs[name] = channel.payoffs
    chosen = {name: channel.chosen for name, channel in channels.items()}
    return Outcomes(chosen, seen_columns, observed, stack_payoffs(table, payoffs, offers, observed))


def _is_per_arm(keys: RowKeys, channel: str, argument: ColumnArgument) -> bool:
    """Return whether `argument` has a column for each arm, instead of one for the chosen arm."""
    return isinstance(argument, Mapping) or len(keys.roles.get(channel, ())) > 1


def _read_channel(
    keys: RowKeys,
    channel: str,
    argument: ColumnArgument,
    design: DesignArguments,
    offers: Offers,
    values: OutcomeValues | None,
) -> _Channel:
    table = keys.table
    is_per_arm = _is_per_arm(keys, channel, argument)
    seen_columns: ArmColumns | None
    if is_per_arm:
        seen_columns = _resolve_outcome_columns(keys, channel, argument, offers)
    else:
        seen_columns = _find_seen_columns(table, offers, channel)
    payoff_columns = None
    if (payoffs := design.payoffs_by_channel.get(channel)) is not None:
        payoff_columns = resolve_arm_columns(table, payoffs, PAYOFF_ARGUMENT_NAMES[channel], offers)
    chosen_column = keys.roles[channel][0] if channel in keys.roles and not is_per_arm else None

    is_checked = {} if chosen_column is None else {chosen_column: offers.has_choice}
    for arm_columns in filter(None, (seen_columns, payoff_columns)):
        for column, is_used in arm_columns.find_used_rows().items():
            is_checked[column] = (is_used & offers.has_choice) | is_checked.get(column, False)
    numbers, is_declared = read_outcome_columns(table, is_checked, channel, values)
    for column, row_mask in is_checked.items():
        check_sentinels(table, column, channel, numbers[column], row_mask & ~is_declared[column])

    chosen_source = seen_columns if is_per_arm else payoff_columns
    if chosen_column is None and chosen_source is not None:
        chosen = np.full(len(table.cells), np.nan)
        chosen[offers.has_choice] = chosen_source.gather_numbers(numbers)[offers.is_chosen]
        is_chosen_declared = (chosen_source.gather_flags(is_declared) & offers.is_chosen).any(
            axis=1
        )
    else:
        chosen = numbers[keys.roles[channel][0]]
        is_chosen_declared = is_declared[keys.roles[channel][0]]
    first_column = next(iter(is_checked), keys.roles["choice"][0])
    if not (is_chosen_declared & ~np.isnan(chosen)).any():
        check_binary_codes(table, first_column, channel, chosen, offers.has_choice)
    unchosen = None
    if seen_columns is not None:
        unchosen = np.where(offers.is_chosen, np.nan, seen_columns.gather_numbers(numbers))
    return _Channel(
        chosen=chosen,
        is_declared=np.asarray(is_chosen_declared),
        unchosen=unchosen,
        payoffs=None if payoff_columns is None else payoff_columns.gather_numbers(numbers),
        column=first_column,
    )


def _resolve_outcome_columns(
    keys: RowKeys, channel: str, argument: ColumnArgument, offers: Offers
) -> ArmColumns:
    """Resolve a per-arm `argument`. Arms may share a column only if never offered together."""
    # Unlike other per-arm arguments, a number here is the name of a DataFrame's column.
    names: object = keys.roles[channel]
    if isinstance(argument, Mapping):
        names = {key: str(name) for key, name in argument.items()}
    arm_columns = resolve_arm_columns(keys.table, names, channel, offers)
    source_index = np.sort(arm_columns.source_index, axis=1)
    is_shared = (source_index[:, 1:] == source_index[:, :-1]) & (source_index[:, 1:] >= 0)
    if is_shared.any():
        row, position = np.argwhere(is_shared)[0]
        raise ValueError(
            f"{channel}= assigns {arm_columns.sources[source_index[row, position]]!r} to two arms "
            f"that are both offered in {keys.table.origin.describe_row(row)}. Pass a different "
            "column for each."
        )
    return arm_columns


def _find_seen_columns(table: Table, offers: Offers, channel: str) -> ArmColumns | None:
    """Return the columns named ``seen_<channel>_<arm>``, or None if there are none."""
    pattern = re.compile(format_seen_column(channel, "(.+)"), re.IGNORECASE)
    matches = filter(None, map(pattern.fullmatch, table.cells.columns))
    column_by_label = {match[1]: match[0] for match in matches}
    if not column_by_label:
        return None
    column_by_arm = map_arms_to_sources(
        offers.choices.values,
        list(column_by_label),
        list(column_by_label.values()),
        "The column name",
    )
    return ArmColumns.from_arm_sources(column_by_arm, offers)


def _build_seen_columns(
    channel: str, unchosen: FloatArray, offers: Offers
) -> dict[str, FloatArray]:
    """Return a ``seen_<channel>_<arm>`` column for each arm, or none if there are too many."""
    arms = offers.choices.values
    if len(arms) > MAX_ARMS:
        return {}
    by_label = split_by_label(unchosen, offers.arm, arms)
    return {format_seen_column(channel, label): values for label, values in by_label.items()}


def _check_withheld_rewards(
    keys: RowKeys, design: DesignArguments, has_choice: BoolArray, rewards: _Channel
) -> None:
    """Raise if empty rewards could stand for zeros, other than those of a transfer phase."""
    is_checked = has_choice
    is_empty = has_choice & np.isnan(rewards.chosen)
    has_choice_sets = design.available is not None or design.context is not None
    # If no outcome is observed at all, the column is probably the wrong one.
    if has_choice_sets and 0 < is_empty.sum() < has_choice.sum():
        is_checked = has_choice & ~find_withheld_phases(keys, has_choice, is_empty)
    check_empty_rewards(
        keys.table,
        rewards.column,
        rewards.chosen,
        is_checked,
        rewards.is_declared,
        keys.subject.codes,
    )


def _collect_observed_outcomes(
    table: Table, choice_column: str, offers: Offers, channels: Mapping[str, _Channel]
) -> ObservedOutcomes:
    """Return one entry per observed outcome: those of chosen arms, then the others by position."""
    choices = offers.choices
    unobserved = np.full(len(choices.codes), np.nan)
    batches = [(choices.codes, [channel.chosen for channel in channels.values()])]
    unchosen = [channel.unchosen for channel in channels.values()]
    if any(values is not None for values in unchosen):
        for position, arm in enumerate(offers.arm.T):
            columns = [unobserved if values is None else values[:, position] for values in unchosen]
            batches.append((arm, columns))

    row_batches = []
    arm_batches = []
    outcome_batches = []
    for arm, columns in batches:
        outcomes = np.column_stack(columns)
        is_observed = ~np.isnan(outcomes) & offers.has_choice[:, None]
        is_partial = is_observed.any(axis=1) & ~is_observed.all(axis=1)
        if is_partial.any():
            label = choices.values[arm[find_first(is_partial)]]
            arm_note = "" if arm is choices.codes else f" for the arm {label!r}"
            table.raise_for_rows(
                is_partial,
                choice_column,
                f"has only one of a reward and a loss{arm_note}",
                "Write 0 where there was no reward or no loss, or pass reward_values={'': 0} or "
                "loss_values={'': 0}. Leave both empty if the outcome was withheld. If this task "
                "has no losses, pass loss=None.",
            )
        rows = np.flatnonzero(is_observed[:, 0])
        row_batches.append(rows)
        arm_batches.append(arm[rows])
        outcome_batches.append(outcomes[rows])
    return ObservedOutcomes(
        np.concatenate(row_batches), np.concatenate(arm_batches), np.concatenate(outcome_batches)
    )


def _check_loss_signs(table: Table, observed: ObservedOutcomes) -> None:
    losses = observed.outcome[:, 1]
    has_minority_sign = min(losses > 0, losses < 0, key=np.count_nonzero)
    if has_minority_sign.any():
        location = table.origin.describe_row(observed.row[find_first(has_minority_sign)])
        raise ValueError(
            f"The losses have both signs, as in {location}. "
            "Write all of them as positive numbers, or all as negative numbers."
        )


def _check_loss_is_not_flag(table: Table, column: str, observed: ObservedOutcomes) -> None:
    """Raise if the loss `column` is nonzero exactly in the trials with the lowest rewards."""
    rewards, losses = observed.outcome.T
    is_loss = losses != 0
    if len(losses) < _MINIMUM_OUTCOME_COUNT or is_loss.all() or not is_loss.any():
        return
    is_flag = len(np.unique(losses)) == 2 or (rewards[is_loss] < 0).all()
    if is_flag and rewards[is_loss].max() < rewards[~is_loss].min():
        raise table.build_cell_error(
            column,
            int(observed.row[find_first(is_loss)]),
            "is redundant with the reward: the losses mark exactly the lowest rewards",
            "If the column only marks trials without a win, pass loss=None. If it is a separate "
            f"outcome, pass loss={column!r}.",
        )

"""Combine the payoffs of the outcome channels, and validate them against the observed outcomes."""

from collections.abc import Mapping

import numpy as np

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.frames import find_first
from hierbandit.data.codes import CHANNELS, ObservedOutcomes
from hierbandit.data.parsing.offers import Offers
from hierbandit.data.table import Table

PAYOFF_ARGUMENT_NAMES = {"reward": "payoffs", "loss": "loss_payoffs"}

# Allows for one of two equal columns having been stored in single precision.
_RELATIVE_TOLERANCE = 1e-6


def stack_payoffs(
    table: Table,
    payoffs_by_channel: Mapping[str, FloatArray],
    offers: Offers,
    observed: ObservedOutcomes,
) -> FloatArray | None:
    """Return `Codes.payoffs`, or raise if a payoff differs from the outcome that was observed."""
    if not payoffs_by_channel:
        return None
    channels = CHANNELS[: observed.outcome.shape[1]]
    unknown = np.full(offers.arm.shape, np.nan)
    payoffs = np.stack([payoffs_by_channel.get(channel, unknown) for channel in channels], axis=1)
    if "loss" in payoffs_by_channel:
        _check_loss_signs(table, payoffs[:, 1], offers)
        payoffs[:, 1] = np.abs(payoffs[:, 1])

    positions = (offers.arm[observed.row] == observed.arm[:, None]).argmax(axis=1)
    for channel in payoffs_by_channel:
        channel_index = CHANNELS.index(channel)
        expected = payoffs[observed.row, channel_index, positions]
        outcomes = observed.outcome[:, channel_index]
        differs = ~np.isclose(expected, outcomes, rtol=_RELATIVE_TOLERANCE, atol=0)
        if differs.any():
            index = find_first(differs)
            payoff = "no value" if np.isnan(expected[index]) else f"{expected[index]:.10g}"
            raise ValueError(
                f"In {table.origin.describe_row(observed.row[index])}, the {channel} of the arm "
                f"{offers.choices.values[observed.arm[index]]!r} is {outcomes[index]:.10g}, but "
                f"{PAYOFF_ARGUMENT_NAMES[channel]}= gives it {payoff} ({differs.sum():,} of "
                f"{len(differs):,} outcomes differ). Check that each arm has its own column, and "
                "that it holds outcomes, not their probabilities or means."
            )
    return payoffs


def _check_loss_signs(table: Table, losses: FloatArray, offers: Offers) -> None:
    is_positive = (losses > 0).any(axis=1) & offers.has_choice
    is_negative = (losses < 0).any(axis=1) & offers.has_choice
    has_minority_sign = min(is_positive, is_negative, key=np.count_nonzero)
    if has_minority_sign.any():
        raise ValueError(
            "The columns of loss_payoffs= have both signs, as in "
            f"{table.origin.describe_row(find_first(has_minority_sign))}. "
            "Write all losses as positive numbers, or all as negative numbers."
        )

"""The outcome distribution of one channel, from an argument or from the trials themselves."""

from typing import NamedTuple

import numpy as np

from hierbandit._utils.arrays import BoolArray, FloatArray
from hierbandit.data import Trials
from hierbandit.data.codes import CHANNELS
from hierbandit.tasks.schedules.arguments import ArmMeans, ArmRates
from hierbandit.tasks.schedules.arm_values import ArmValueReader
from hierbandit.tasks.schedules.base import find_outcome_levels, format_rate_column, is_binary

# An `ArmMeans` contradicts the study if the residuals' RMS exceeds this multiple of ``noise_sd``.
_MAX_STANDARDIZED_RMS = 3
# Allows for the rounding of a rate that is recomputed from an expected outcome.
_RATE_TOLERANCE = 1e-9
_FORM_HINT = (
    "A plain dict or list holds rates from 0 to 1 if the trials' outcomes are 0 or 1, and "
    "otherwise the outcomes themselves. Use hb.ArmRates(rates, outcomes=(low, high)) or "
    "hb.ArmMeans(means, noise_sd=...) to state what the values are."
)


class OutcomeDistribution(NamedTuple):
    """An outcome is ``high`` with probability ``rate`` and else ``low``, plus normal noise.

    ``mean`` is its expectation or, if simulated outcomes are replayed, their original one.
    """

    mean: FloatArray
    rate: FloatArray
    low: FloatArray
    high: FloatArray
    noise_sd: FloatArray

    @classmethod
    def from_rates(
        cls, rate: FloatArray, low: FloatArray | float, high: FloatArray | float
    ) -> "OutcomeDistribution":
        """Return a two-point distribution."""
        zeros = np.zeros_like(rate)
        return cls(low + rate * (high - low), rate, low + zeros, high + zeros, zeros)

    @classmethod
    def from_means(cls, mean: FloatArray, noise_sd: FloatArray | float) -> "OutcomeDistribution":
        """Return a normal distribution, which is a constant where ``noise_sd`` is 0."""
        zeros = np.zeros_like(mean)
        return cls(
            mean + 0 * noise_sd, np.where(np.isnan(mean), np.nan, 1), mean, mean, zeros + noise_sd
        )

    @property
    def is_known(self) -> BoolArray:
        """Whether an outcome can be drawn."""
        return np.isfinite(self.rate + self.low + self.high + self.noise_sd)


class ChannelReader:
    """Builds and validates the distribution, by row and position, of one channel of ``trials``.

    ``is_recorded`` is whether the schedule must be able to produce the observed outcomes.
    """

    def __init__(self, trials: Trials, channel: int, is_recorded: bool) -> None:
        self._trials = trials
        self._channel = channel
        self._is_recorded = is_recorded
        self._is_loss = CHANNELS[channel] == "loss"
        self._argument_name = "loss_schedule" if self._is_loss else "schedule"
        self._values = ArmValueReader(trials, self._argument_name)
        rows, arms, outcomes = trials.codes.seen
        self._seen_index = rows, trials.choice_sets.find_positions(rows, arms)
        self._observed = outcomes[:, channel]

    @property
    def columns(self) -> list[str]:
        """The columns of ``trials.frame`` that have been read."""
        return self._values.columns

    def read_distribution(self, argument: object) -> OutcomeDistribution:
        """Return the distribution that ``argument`` describes or, given None, the trials' own."""
        if argument is None:
            return self._read_default()
        if isinstance(argument, ArmRates):
            distribution = self._read_rates(argument)
        elif isinstance(argument, ArmMeans):
            distribution = self._read_means(argument)
        else:
            distribution = self._read_plain_values(argument)
        if self._is_recorded:
            self._check_observed_outcomes(distribution)
        return distribution

    def _read_rates(self, argument: ArmRates) -> OutcomeDistribution:
        rates = self._values.read_values(argument.rates)
        self._check_values(rates, (rates < 0) | (rates > 1), "Rates must lie between 0 and 1.")
        levels = argument.outcomes or find_outcome_levels(self._observed)
        if levels is None:
            raise ValueError(
                f"The trials' {CHANNELS[self._channel]} does not have exactly two values, so "
                f"hb.ArmRates in {self._argument_name}= needs outcomes=(low, high)."
            )
        low, high = (self._normalize_sign(self._values.broadcast_values(level)) for level in levels)
        return OutcomeDistribution.from_rates(rates, low, high)

    def _read_means(self, argument: ArmMeans) -> OutcomeDistribution:
        means = self._normalize_sign(self._values.read_values(argument.means))
        noise_sd = self._values.broadcast_values(argument.noise_sd)
        self._check_values(noise_sd, noise_sd < 0, "noise_sd must be at least 0.")
        if self._is_loss:
            hint = "Normal noise would change the sign of losses, so noise_sd must be 0."
            self._check_values(noise_sd, noise_sd > 0, hint)
        return OutcomeDistribution.from_means(means, noise_sd)

    def _read_plain_values(self, argument: object) -> OutcomeDistribution:
        values = self._normalize_sign(self._values.read_values(argument))
        is_out_of_range = (values < 0) | (values > 1)
        if is_binary(self._observed):
            self._check_values(values, is_out_of_range, _FORM_HINT)
            return OutcomeDistribution.from_rates(values, 0, 1)
        distribution = OutcomeDistribution.from_means(values, 0)
        if not is_out_of_range.any():
            # Values that could be meant as rates are outcomes only if the study confirms it.
            self._check_observed_outcomes(distribution)
        return distribution

    def _read_default(self) -> OutcomeDistribution:
        """Redraw two-valued outcomes whose expectations are known, and replay any others."""
        codes = self._trials.codes
        outcomes = np.full(self._trials.choice_sets.arm.shape, np.nan)
        if codes.payoffs is not None:
            outcomes[:] = codes.payoffs[:, self._channel]
        outcomes[self._seen_index] = self._observed
        replayed = OutcomeDistribution.from_means(outcomes, 0)
        if codes.expected_outcomes is None:
            return self._read_rate_columns(replayed)
        means = codes.expected_outcomes[:, self._channel]
        levels = find_outcome_levels(outcomes[~np.isnan(outcomes)])
        if levels is not None:
            rates = (means - levels[0]) / (levels[1] - levels[0])
            if not (np.abs(rates - 0.5) > 0.5 + _RATE_TOLERANCE).any():
                return OutcomeDistribution.from_rates(rates, *levels)._replace(mean=means)
        return replayed._replace(mean=means)

    def _read_rate_columns(self, replayed: OutcomeDistribution) -> OutcomeDistribution:
        """Use the columns in which the simulation of a `Task` records its rates or means."""
        trials = self._trials
        columns = {arm: format_rate_column(self._channel, arm) for arm in trials.arms}
        if not (trials.simulated and set(columns.values()) <= set(trials.frame)):
            return replayed
        if is_binary(self._observed):
            return self.read_distribution(columns)
        return replayed._replace(mean=self._values.read_values(columns))

    def _normalize_sign(self, values: FloatArray) -> FloatArray:
        return np.abs(values) if self._is_loss else values

    def _check_values(self, values: FloatArray, is_invalid: BoolArray, hint: str) -> None:
        """Raise a ValueError if ``is_invalid`` holds for an arm in a row with a choice."""
        trials = self._trials
        invalid_cells = np.argwhere(is_invalid & (trials.codes.arm >= 0)[:, None])
        if len(invalid_cells):
            row, position = invalid_cells[0]
            label = trials.arms[trials.choice_sets.arm[row, position]]
            raise ValueError(
                f"{self._argument_name}= has {values[row, position]:g} for the arm {label!r} in "
                f"{trials.describe_row(row)}. {hint}"
            )

    def _check_observed_outcomes(self, distribution: OutcomeDistribution) -> None:
        """Raise a ValueError if ``distribution`` cannot have produced the observed outcomes."""
        mean, rate, low, high, noise_sd = (array[self._seen_index] for array in distribution)
        observed = self._observed
        is_possible = (np.isclose(low, observed) & (rate < 1)) | (
            np.isclose(high, observed) & (rate > 0)
        )
        is_inconsistent = (noise_sd == 0) & ~is_possible & ~np.isnan(mean)
        is_noisy = (noise_sd > 0) & ~np.isnan(mean)
        z_scores = np.abs(observed - mean)[is_noisy] / noise_sd[is_noisy]
        if is_noisy.any() and np.sqrt(np.mean(z_scores**2)) > _MAX_STANDARDIZED_RMS:
            is_inconsistent[is_noisy] = z_scores > _MAX_STANDARDIZED_RMS
        if not is_inconsistent.any():
            return

        event = int(is_inconsistent.argmax())
        scheduled = f"value {mean[event]:g}"
        if noise_sd[event]:
            scheduled = f"mean {mean[event]:g} with noise_sd {noise_sd[event]:g}"
        elif low[event] != high[event]:
            scheduled = f"rate {rate[event]:g} of {high[event]:g}, and otherwise {low[event]:g}"
        trials = self._trials
        rows, arms, _ = trials.codes.seen
        raise ValueError(
            f"In {trials.describe_row(rows[event])}, the arm {trials.arms[arms[event]]!r} has the "
            f"observed {CHANNELS[self._channel]} {observed[event]:g}, but the scheduled "
            f"{scheduled}. Check the value of each arm in {self._argument_name}=. {_FORM_HINT}"
        )

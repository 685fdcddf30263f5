"""The map from a study's outcomes to a learner's inputs, and the scale of those inputs."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.text import format_values
from hierbandit.agents.learners import Learner


class UnsupportedOutcomeError(ValueError):
    """An outcome that the rules cannot process. The message states their requirement."""

    def __init__(self, requirement: str, observation_index: int, channel_index: int) -> None:
        super().__init__(requirement)
        self.observation_index = observation_index
        self.channel_index = channel_index


class OutcomeScale(NamedTuple):
    """The location and scale of encoded outcomes, relative to outcomes of about 0 to 1.

    ``unit`` is twice their standard deviation, and ``origin`` is their mean minus ``unit / 2``.
    """

    origin: float = 0
    unit: float = 1

    @classmethod
    def from_outcomes(cls, outcomes: FloatArray) -> "OutcomeScale":
        """Measure `outcomes` to two significant digits, so that the scaled priors are concise."""
        outcome_range = np.ptp(outcomes) if outcomes.size else 0
        if not outcome_range:
            return cls()
        if outcome_range >= 0.5 and outcomes.min() >= 0 and outcomes.max() <= 1:
            return cls()
        if np.isin(outcomes, (-1, 0, 1)).all():
            return cls(-0.5, 1)
        decimal_count = 1 - int(np.floor(np.log10(2 * outcomes.std())))
        unit = round(2 * float(outcomes.std()), decimal_count)
        return cls(round(float(outcomes.mean()), decimal_count) - unit / 2, unit)


@dataclass(frozen=True)
class OutcomeEncoding:
    """The transformation of outcome channels before a learner reads them.

    Attributes
    ----------
    net
        Whether to merge the two channels into the win minus the loss.
    thresholds
        For each channel, the value above which an outcome is encoded as 1. If empty, outcomes are
        not binarized.
    low_value
        The encoding of an outcome that does not exceed its threshold: 0 or -1.
    """

    net: bool = False
    thresholds: tuple[float, ...] = ()
    low_value: float = 0

    @classmethod
    def from_outcomes(
        cls, learner: Learner[Any], needs_positive_values: bool, outcomes: FloatArray
    ) -> "OutcomeEncoding":
        """Select the encoding of `outcomes`, which have the shape (observation, channel).

        Raises
        ------
        UnsupportedOutcomeError
            If `learner` needs two-valued outcomes and a channel is not two-valued, or if
            `needs_positive_values` and a channel that cannot be binarized has a negative outcome.
        """
        net = learner.net and outcomes.shape[1] == 2
        channels = cls(net).encode_channels(outcomes.T)
        accepts_any = learner.accepts == "any"
        thresholds = []
        for channel_index, channel in enumerate(channels):
            exceeds_unit_interval = ((channel < 0) | (channel > 1)).any()
            if accepts_any and not (needs_positive_values and exceeds_unit_interval):
                return cls(net)
            threshold = _find_threshold(channel)
            if threshold is not None:
                thresholds.append(threshold)
            elif not accepts_any:
                requirement = _format_binary_requirement(channel, len(channels), learner)
                raise UnsupportedOutcomeError(
                    requirement, _find_first_nonbinary(channel), channel_index
                )
            elif (channel < 0).any():
                raise UnsupportedOutcomeError(
                    "rewards cannot be negative. Recode them to be at least 0, or use hb.Softmax()",
                    int(np.argmax(channel < 0)),
                    channel_index,
                )
            else:
                return cls(net)
        low_value = -1 if learner.accepts == "signed" else 0
        is_identity = low_value == 0 and set(thresholds) == {0.5}
        return cls(net, () if is_identity else tuple(thresholds), low_value)

    def encode_channels(self, channels: FloatArray | Array) -> Any:
        """Return the encoded `channels`: a NumPy or JAX array or a list, indexed by channel."""
        merged: Any = [channels[0] - channels[1]] if self.net else channels
        if not self.thresholds:
            return merged
        return [
            self.low_value + (1.0 - self.low_value) * (channel > threshold)
            for channel, threshold in zip(merged, self.thresholds, strict=True)
        ]

    def __str__(self) -> str:
        clauses = ["an outcome is the win less the loss"] if self.net else []
        clauses += [
            f"{name} above {threshold:g} counts as 1, and any other as {self.low_value:g}"
            for name, threshold in zip(("a reward", "a loss"), self.thresholds, strict=False)
        ]
        return "; ".join(clauses)


def _find_threshold(channel: FloatArray) -> float | None:
    """Return the midpoint of the two levels of `channel`, or None if it is not two-valued.

    A constant channel is two-valued if its value belongs to {0, 1} or to {-1, 1}.
    """
    levels = set(np.unique(channel)[:3].tolist())
    for standard_levels in ({0, 1}, {-1, 1}):
        if levels <= standard_levels:
            return sum(standard_levels) / 2
    # 1 and 2 are more often category codes than amounts, and either may denote the win.
    return sum(levels) / 2 if len(levels) == 2 and levels != {1, 2} else None


def _find_first_nonbinary(channel: FloatArray) -> int:
    """Return the index of the first outcome that is not one of the two presumed levels.

    These are 0 and 1 if both occur or there are at most two levels, else the two most frequent.
    """
    levels, counts = np.unique(channel, return_counts=True)
    presumed_levels = np.array([0, 1])
    if len(levels) > 2 and not np.isin(presumed_levels, levels).all():
        presumed_levels = levels[np.argsort(-counts, kind="stable")[:2]]
    return int(np.argmax(~np.isin(channel, presumed_levels)))


def _format_binary_requirement(
    channel: FloatArray, channel_count: int, learner: Learner[Any]
) -> str:
    subject = "rewards and losses must each" if channel_count == 2 else "rewards must"
    alternative = "outcomes='any'" if hasattr(learner, "outcomes") else "hb.RL() or hb.Kalman()"
    levels = format_values(map(float, np.unique(channel)), 6)
    return (
        f"{subject} be 0 or 1, or two other amounts such as -1 and 1, but they are {levels}. "
        "Map them to 0 and 1 with read_trials()'s reward_values= or loss_values=, or use "
        f"{alternative} with hb.Softmax()"
    )

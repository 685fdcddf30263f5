"""Distributions of the arms' reward rates, or of their mean rewards.

Every class has a method ``draw_means(rng, n_trials, n_arms, n_games)``, whose result broadcasts to
the shape ``(n_trials, n_arms, n_games)``.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hierbandit._utils.arrays import FloatArray


@dataclass(frozen=True)
class BetaRates:
    """Reward rates drawn from Beta(alpha, beta) for each arm and game, constant within a game."""

    alpha: float
    beta: float

    def __post_init__(self) -> None:
        if not (0 < self.alpha < np.inf and 0 < self.beta < np.inf):
            raise ValueError(f"alpha and beta must be finite and above 0, but got {self}.")

    @property
    def mean(self) -> float:
        """The mean reward rate."""
        return self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> float:
        """The variance of the reward rates."""
        return self.mean * (1 - self.mean) / (self.alpha + self.beta + 1)

    def draw_means(
        self, rng: np.random.Generator, n_trials: int, n_arms: int, n_games: int
    ) -> FloatArray:
        """Draw reward rates of shape ``(1, n_arms, n_games)``."""
        return rng.beta(self.alpha, self.beta, (1, n_arms, n_games))


@dataclass(frozen=True)
class FixedRates:
    """One reward rate per arm, the same in every trial and game."""

    rates: Sequence[float]

    def __post_init__(self) -> None:
        if not all(0 <= rate <= 1 for rate in self.rates):
            raise ValueError(f"rates must lie between 0 and 1, but got {self.rates}.")

    @property
    def mean(self) -> float:
        """The mean reward rate."""
        return float(np.mean(self.rates))

    def draw_means(
        self, rng: np.random.Generator, n_trials: int, n_arms: int, n_games: int
    ) -> FloatArray:
        """Return ``rates`` with the shape ``(1, n_arms, 1)``."""
        if len(self.rates) != n_arms:
            raise ValueError(f"The task has n_arms={n_arms}, so give {n_arms} rates, not {self}.")
        return np.asarray(self.rates, dtype=float)[None, :, None]


class ScheduledRates:
    """Time-varying reward rates of shape ``(n_trials, n_arms)``, the same in every game."""

    def __init__(self, rates: ArrayLike) -> None:
        self.rates = np.array(rates, dtype=float)
        self.rates.setflags(write=False)
        if self.rates.ndim != 2 or not ((self.rates >= 0) & (self.rates <= 1)).all():
            raise ValueError(
                "rates must have a row for each trial and a column for each arm, with values "
                "between 0 and 1."
            )

    def __repr__(self) -> str:
        n_trials, n_arms = self.rates.shape
        return f"ScheduledRates({n_trials} trials, {n_arms} arms)"

    @property
    def mean(self) -> float:
        """The mean reward rate."""
        return float(self.rates.mean())

    def draw_means(
        self, rng: np.random.Generator, n_trials: int, n_arms: int, n_games: int
    ) -> FloatArray:
        """Return ``rates`` with the shape ``(n_trials, n_arms, 1)``."""
        if self.rates.shape != (n_trials, n_arms):
            raise ValueError(
                f"The task has {n_trials} trials and {n_arms} arms, so rates must have the shape "
                f"({n_trials}, {n_arms}), but got {self}."
            )
        return self.rates[..., None]


@dataclass(frozen=True)
class NormalRewards:
    """Normally distributed rewards, whose mean is drawn for each arm and game.

    Parameters
    ----------
    mean, sd
        The mean and SD of the normal distribution of an arm's initial mean.
    noise_sd
        The SD of a reward about its arm's mean.
    drift_sd, retention
        An arm's mean follows an AR(1) process about ``mean``, with the autoregressive coefficient
        ``retention`` and normal innovations of SD ``drift_sd``.
    """

    mean: float
    sd: float
    noise_sd: float
    drift_sd: float = 0
    retention: float = 1

    def __post_init__(self) -> None:
        sds = (self.sd, self.noise_sd, self.drift_sd)
        is_finite = np.isfinite([self.mean, *sds]).all()
        if not (is_finite and min(sds) >= 0 and 0 <= self.retention <= 1):
            raise ValueError(
                "mean must be finite, sd, noise_sd and drift_sd finite and at least 0, and "
                f"retention between 0 and 1, but got {self}."
            )

    def draw_means(
        self, rng: np.random.Generator, n_trials: int, n_arms: int, n_games: int
    ) -> FloatArray:
        """Draw means by trial, arm and game. The trial axis has length 1 if they are constant."""
        is_constant = self.drift_sd == 0 and self.retention == 1
        offsets = rng.standard_normal((1 if is_constant else n_trials, n_arms, n_games))
        offsets[0] *= self.sd
        for trial in range(1, len(offsets)):
            offsets[trial] = self.retention * offsets[trial - 1] + self.drift_sd * offsets[trial]
        return self.mean + offsets


# Not a `type` statement, whose result `isinstance` rejects.
RateDistribution = BetaRates | FixedRates | ScheduledRates | NormalRewards

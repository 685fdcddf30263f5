"""Experimental designs: the numbers of arms, trials and games, and the reward distributions."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.validation import check_count
from hierbandit.tasks.rates import BetaRates, NormalRewards, RateDistribution, ScheduledRates

_TYPICAL_OUTCOME_COUNT = 2000


@dataclass(frozen=True)
class Task:
    """A bandit experiment.

    Parameters
    ----------
    n_arms, n_trials
        The number of arms, which are labelled from 1, and the number of trials per game.
    n_games
        The number of games per subject and condition.
    rates
        `BetaRates`, `FixedRates` or `ScheduledRates` for binary outcomes, `NormalRewards` for
        continuous ones, or a mapping from condition names to such distributions. Every subject
        plays every condition.
    losses
        Like ``rates``, for losses, which are drawn independently of wins.
    full_feedback
        Whether the outcomes of all arms are observed, and not only that of the chosen arm.
    """

    n_arms: int
    n_trials: int
    n_games: int
    rates: RateDistribution | Mapping[Hashable, RateDistribution]
    losses: RateDistribution | Mapping[Hashable, RateDistribution] | None = None
    full_feedback: bool = False

    def __post_init__(self) -> None:
        check_count("n_arms", self.n_arms, 2)
        check_count("n_trials", self.n_trials, 1)
        check_count("n_games", self.n_games, 1)
        if isinstance(self.losses, Mapping) and set(self.losses) != set(self.conditions):
            raise ValueError(
                f"losses is given for {list(self.losses)}, but the conditions of rates are "
                f"{list(self.conditions)}. Give one entry for each condition."
            )
        channels = self.channel_distributions
        for name, distributions in zip(("rates", "losses"), channels, strict=False):
            is_valid = all(isinstance(rates, RateDistribution) for rates in distributions)
            if not (distributions and is_valid):
                raise ValueError(
                    f"{name} must be hb.BetaRates(alpha, beta), hb.FixedRates([...]), "
                    "hb.ScheduledRates(...), hb.NormalRewards(...), or a dict from condition "
                    f"names to those, but got {getattr(self, name)!r}."
                )
        is_normal = [isinstance(rates, NormalRewards) for rates in chain(*channels)]
        if any(is_normal) and (not all(is_normal) or self.losses is not None):
            raise ValueError(
                "hb.NormalRewards must be the rates of every condition, and cannot be combined "
                "with losses=."
            )

    @classmethod
    def guo_yu(cls, n_games: int = 50) -> "Task":
        """Return the design of Guo & Yu (2018): high or low mean (M) and variance (V) of rates."""
        rates: dict[Hashable, RateDistribution] = {
            "+M+V": BetaRates(4, 2),
            "+M-V": BetaRates(30, 15),
            "-M+V": BetaRates(2, 4),
            "-M-V": BetaRates(15, 30),
        }
        return cls(n_arms=4, n_trials=15, n_games=n_games, rates=rates)

    @classmethod
    def win_loss_tutorial(cls, n_games: int = 1, full_feedback: bool = False) -> "Task":
        """Return the task of pyhgf's bandit tutorial, after Pulcu & Browning (2017).

        Two arms win and lose independently for 280 trials. Each of the four rates passes through
        a stable block, a volatile block and a block at chance, in a different order.
        """
        stable = np.repeat([0.2, 0.8], 40)
        volatile = np.repeat([0.2, 0.8] * 6, 10)
        chance = np.full(80, 0.5)

        def build_rates(*arm_blocks: list[FloatArray]) -> ScheduledRates:
            return ScheduledRates(np.transpose([np.concatenate(blocks) for blocks in arm_blocks]))

        wins = build_rates([stable, chance, volatile], [chance, stable, volatile])
        losses = build_rates([volatile, chance, stable], [chance, volatile, stable])
        return cls(2, 280, n_games, wins, losses, full_feedback)

    @property
    def conditions(self) -> tuple[Hashable, ...]:
        """The names of the conditions; empty if there are none."""
        return tuple(self.rates) if isinstance(self.rates, Mapping) else ()

    @property
    def reward_distributions(self) -> list[RateDistribution]:
        """The distribution in ``rates`` of each condition; one entry if there are no conditions."""
        return list(self.rates.values()) if isinstance(self.rates, Mapping) else [self.rates]

    @property
    def channel_distributions(self) -> list[list[RateDistribution]]:
        """The distributions by channel (rewards, then any losses) and condition."""
        rewards = self.reward_distributions
        if self.losses is None:
            return [rewards]
        if isinstance(self.losses, Mapping):
            return [rewards, [self.losses[condition] for condition in self.conditions]]
        return [rewards, [self.losses] * len(rewards)]

    @property
    def noise_sd(self) -> list[float]:
        """The ``noise_sd`` of each condition; empty if rewards are binary."""
        return [
            rates.noise_sd
            for rates in self.reward_distributions
            if isinstance(rates, NormalRewards)
        ]

    def get_typical_outcomes(self) -> FloatArray:
        """Return a fixed, representative sample of the task's outcomes, by event and channel."""
        if not self.noise_sd:
            return np.tile([[0.0], [1.0]], len(self.channel_distributions))
        rng = np.random.default_rng(0)
        final_means = [
            rates.draw_means(rng, self.n_trials, 1, _TYPICAL_OUTCOME_COUNT)[-1, 0]
            for rates in self.reward_distributions
        ]
        return rng.normal(np.transpose(final_means), self.noise_sd).reshape(-1, 1)

    def only(self, condition: Hashable) -> "Task":
        """Return a copy of the task that is restricted to ``condition``."""
        if condition not in self.conditions:
            raise ValueError(
                f"The task's conditions are {list(self.conditions)}, but got "
                f"condition={condition!r}."
            )
        index = self.conditions.index(condition)
        losses = None if self.losses is None else self.channel_distributions[1][index]
        return replace(self, rates={condition: self.reward_distributions[index]}, losses=losses)

    def build_game_table(self, n_subjects: int) -> pd.DataFrame:
        """Return one row per game, with the columns subject, condition (if any) and game."""
        check_count("n_subjects", n_subjects, 1)
        shape = (n_subjects, len(self.reward_distributions), self.n_games)
        subject, condition, game = np.indices(shape).reshape(3, -1)
        table = pd.DataFrame({"subject": subject + 1, "game": game + 1})
        if self.conditions:
            names = pd.Categorical.from_codes(condition, pd.Index(self.conditions), ordered=True)
            table.insert(1, "condition", pd.Series(names))
        return table

    def draw_rates(self, rng: np.random.Generator, n_subjects: int) -> FloatArray:
        """Draw rates by trial, channel, arm and row of `build_game_table`.

        The trial axis has length 1 if all rates are constant within a game.
        """
        channels = self.channel_distributions
        shape = (self.n_arms, n_subjects * self.n_games)
        draws = [rates.draw_means(rng, self.n_trials, *shape) for rates in chain(*channels)]
        time_count = max(len(draw) for draw in draws)
        stacked = np.array([np.broadcast_to(draw, (time_count, *shape)) for draw in draws])
        # (channel, condition, trial, arm, subject, game) becomes
        # (trial, channel, arm, subject, condition, game), whose last three axes are flattened.
        stacked = stacked.reshape(
            len(channels), -1, time_count, self.n_arms, n_subjects, self.n_games
        )
        by_trial = stacked.transpose(2, 0, 3, 4, 1, 5)
        return by_trial.reshape(time_count, len(channels), self.n_arms, -1)


def get_condition_values(value: Any, conditions: Iterable[Any], name: str) -> list[Any]:
    """Return one value per entry of ``conditions``.

    ``value`` is a mapping by condition, or a single value for all conditions. ``name`` identifies
    it in the error message. The condition None stands for trials without conditions.
    """
    if not isinstance(value, Mapping):
        return [value for _ in conditions]
    try:
        return [value[condition] for condition in conditions]
    except KeyError as error:
        problem = "the trials have no conditions" if error.args[0] is None else f"not for {error}"
        raise ValueError(
            f"{name} is given for the conditions {list(value)}, but {problem}. Give an entry for "
            "each condition, or a single value for all conditions."
        ) from None

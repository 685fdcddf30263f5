"""What the design determines on each trial, as pytrees for a batch of games.

The axes are named as in `hierbandit.data.choice_sets`: a *position* is an arm of one trial, and a
*slot* is an arm of one game. Games are on the last axis. A field that a design does not need is
None, so that it costs nothing.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit._utils.numerics import StaticInt
from hierbandit.agents.policies import OfferMask
from hierbandit.agents.rules import COVARIATE_PLACEHOLDER
from hierbandit.agents.state import Feedback
from hierbandit.data import Codes, Trials
from hierbandit.data.codes import FORCED


class TrialInputs(NamedTuple):
    """The inputs of one trial. In `GameInputs`, every array has a further first axis of trials.

    Attributes
    ----------
    trials_left
        The number of later trials in the same game and context, with shape (game,).
    slot
        The slot at each position, with shape (position, game). None if positions are slots.
    offers
        The positions that hold an arm. None if all do.
    is_same_context
        Mask of the slots in this trial's context, with shape (slot, game). None without contexts.
    arm_covariates, trial_covariates
        By name, arrays with shape (position, game) and (1, game). Where unknown, an arm covariate
        has a placeholder, and a trial covariate is NaN.
    """

    trials_left: Any
    slot: Any = None
    offers: OfferMask | None = None
    is_same_context: Any = None
    arm_covariates: dict[str, Any] = {}  # noqa: RUF012
    trial_covariates: dict[str, Any] = {}  # noqa: RUF012


class GameInputs(NamedTuple):
    """The inputs of whole games.

    Attributes
    ----------
    trials
        The inputs of every trial.
    slot_arm
        Each slot's index into the arms, with shape (slot, game).
    horizon
        The argument of `Learner.prepare`; see `compute_horizon`.
    """

    trials: TrialInputs
    slot_arm: Any
    horizon: StaticInt

    @classmethod
    def from_shape(cls, trial_count: int, arm_count: int, game_count: int) -> "GameInputs":
        """Return the inputs of equally long games that offer every arm on every trial."""
        trials_left = np.repeat(np.arange(trial_count)[::-1, None], game_count, axis=1)
        slot_arm = np.repeat(np.arange(arm_count)[:, None], game_count, axis=1)
        return cls(TrialInputs(trials_left), slot_arm, StaticInt(trial_count))

    @property
    def trial_count(self) -> int:
        """The length of the longest game."""
        return len(self.trials.trials_left)


@dataclass(frozen=True, eq=False)
class GameBatch:
    """Some games of a study, padded to the longest, with converters from and to its rows.

    Attributes
    ----------
    trials
        The whole study.
    games
        The ascending indices of the games.
    rows, time, column
        The rows of those games, and each one's index on the axis of trials and on that of games.
    """

    trials: Trials
    games: IntArray
    rows: IntArray
    time: IntArray
    column: IntArray

    @classmethod
    def from_trials(cls, trials: Trials, games: IntArray | None = None) -> "GameBatch":
        """Select `games`; by default, all."""
        codes = trials.codes
        if games is None:
            games = np.arange(len(trials.games))
        rows = np.flatnonzero(np.isin(codes.game, games))
        return cls(trials, games, rows, codes.time[rows], np.searchsorted(games, codes.game[rows]))

    def pad_rows(self, by_row: NDArray[Any], padding: float = 0) -> NDArray[Any]:
        """Convert an array with shape (row of the study, ...) to shape (trial, ..., game)."""
        shape = (self.time.max() + 1, *by_row.shape[1:], len(self.games))
        padded = np.full(shape, padding, dtype=by_row.dtype)
        padded[self.time, ..., self.column] = by_row[self.rows]
        return padded

    def extract_rows(self, padded: Any) -> NDArray[Any]:
        """Convert an array with shape (trial, ..., game) to one entry for each of `rows`."""
        return np.asarray(padded)[self.time, ..., self.column]

    def build_inputs(self, covariate_names: Collection[str] = ()) -> GameInputs:
        """Return the games' inputs, with the covariates in `covariate_names`."""
        codes = self.trials.codes
        choice_sets = self.trials.choice_sets
        inputs = TrialInputs(self.pad_rows(count_trials_left(codes)))
        if not choice_sets.is_complete:
            inputs = self._add_choice_sets(inputs)
        covariates = {name: get_covariate(codes, name) for name in covariate_names}
        inputs = inputs._replace(
            arm_covariates={
                name: np.nan_to_num(self._pad_covariate(values), nan=COVARIATE_PLACEHOLDER)
                for name, values in covariates.items()
                if values.ndim == 2
            },
            trial_covariates={
                name: self._pad_covariate(values[:, None])
                for name, values in covariates.items()
                if values.ndim == 1
            },
        )
        horizon = min(compute_horizon(self.trials), len(inputs.trials_left))
        return GameInputs(inputs, choice_sets.slot_arm[self.games].T, StaticInt(horizon))

    def build_feedback(self) -> Feedback:
        """Return the recorded choices and outcomes, with a first axis of trials."""
        choice_sets = self.trials.choice_sets
        chosen = choice_sets.chosen_position[:, None] == np.arange(choice_sets.position_count)
        row, arm, outcome = self.trials.codes.seen
        position = choice_sets.find_positions(row, arm)
        seen = np.zeros_like(chosen)
        seen[row, position] = True
        channels = np.zeros((len(chosen), outcome.shape[1], choice_sets.position_count))
        channels[row, :, position] = outcome
        return Feedback(self.pad_rows(chosen), self.pad_rows(seen), self.pad_rows(channels))

    def _add_choice_sets(self, inputs: TrialInputs) -> TrialInputs:
        choice_sets = self.trials.choice_sets
        is_offered = choice_sets.is_offered
        # A trial that offers nothing has no choice. Any offer keeps its discarded results finite.
        is_filled: BoolArray = is_offered | ~is_offered.any(axis=1, keepdims=True)
        if not is_filled.all():
            sizes = OfferMask.list_sizes(is_filled)
            inputs = inputs._replace(offers=OfferMask(self.pad_rows(is_filled, True), sizes))
        is_identity = choice_sets.slot_count == choice_sets.position_count and bool(
            (choice_sets.slot == np.arange(choice_sets.position_count))[is_offered].all()
        )
        if not is_identity:
            inputs = inputs._replace(slot=self.pad_rows(choice_sets.slot.clip(0)))
        if self.trials.codes.context is not None:
            context = self.pad_rows(choice_sets.context)[:, None]
            is_same_context = context == choice_sets.slot_context[self.games].T
            inputs = inputs._replace(is_same_context=is_same_context)
        return inputs

    def _pad_covariate(self, by_row: FloatArray) -> FloatArray:
        """Pad with NaN where a trial has no row, and with a finite value after a game's end."""
        padded = self.pad_rows(by_row, np.nan)
        lengths = self.trials.codes.lengths[self.games]
        has_ended = np.arange(len(padded))[:, None, None] >= lengths
        return np.where(has_ended, COVARIATE_PLACEHOLDER, padded)


def get_covariate(codes: Codes, name: str) -> FloatArray:
    """Return the covariate `name`, by row or by row and position."""
    if name == FORCED:
        return np.asarray((codes.arm >= 0) & ~codes.free, dtype=float)
    return codes.covariates[name]


def compute_horizon(trials: Trials) -> int:
    """Return a number that exceeds that of any arm's outcomes before a choice.

    It counts the trials with feedback on which an arm is offered, and so holds for any choices.
    """
    codes = trials.codes
    choice_sets = trials.choice_sets
    max_game_length = int(codes.time.max()) + 1
    if choice_sets.is_complete:
        return max_game_length
    rows = np.unique(codes.seen.row)
    slot = choice_sets.slot[rows]
    study_slot = codes.game[rows, None] * choice_sets.slot_count + slot
    return min(int(np.bincount(study_slot[slot >= 0]).max(initial=0)) + 1, max_game_length)


def count_trials_left(codes: Codes) -> IntArray:
    """Return, for each row, the number of later trials in its game and context."""
    if codes.context is None:
        return codes.lengths[codes.game] - 1 - codes.time
    rank = pd.Series(codes.time).groupby([codes.game, codes.context]).rank(ascending=False)
    return rank.to_numpy(dtype=np.int64) - 1

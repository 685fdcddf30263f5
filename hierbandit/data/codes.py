"""Trials encoded as numeric arrays, the input of every likelihood."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray

CHANNELS = ("reward", "loss")
FORCED = "forced"
"""The name of the trial covariate that every study has: 1 on a forced trial, else 0."""
_COVARIATE_PREFIX = "covariates:"


class ObservedOutcomes(NamedTuple):
    """The row, arm and value of every outcome that a subject observed.

    `outcome` has one column per channel: the reward and, if there are losses, the loss magnitude.
    """

    row: IntArray
    arm: IntArray
    outcome: FloatArray


def format_seen_column(channel: str, arm: Hashable) -> str:
    """Return the name of the column of `arm`'s outcomes on trials where it was not chosen."""
    return f"seen_{channel}_{arm}"


@dataclass(frozen=True, eq=False)
class Codes:
    """Read-only arrays with one entry for each row of `Trials.frame`.

    A *position* is a column of `offered` or, if that is None, an index into `Trials.arms`. The
    fields after `seen` are None or empty in a study that does not use them.

    Attributes
    ----------
    game : ndarray of int64
        The row index into `Trials.games`.
    time : ndarray of int64
        The zero-based trial index within the game. It skips missed trials that have no row.
    arm : ndarray of int64
        The index into `Trials.arms`, or -1 if the trial was missed.
    reward : ndarray of float64
        NaN if the trial was missed or its outcome withheld.
    scored : ndarray of bool
        Whether the choice contributes to the likelihood.
    seen : ObservedOutcomes
        Every observed outcome, of a chosen or an unchosen arm: one entry per outcome, not per row.
    unscored : ndarray of bool
        Whether a free choice was made that does not contribute to the likelihood.
    context : ndarray of int64
        The index into `Trials.contexts`. It may be -1 on a missed trial.
    offered : ndarray of int64
        By row and position, the index into `Trials.arms` of the arm on offer, or -1 for none.
    covariates : dict
        By name, a trial covariate by row, or an arm covariate by row and position. Values are
        finite for every offered arm in rows with a choice, and may be NaN elsewhere.
    payoffs : ndarray of float64
        By row, channel and position, the outcome if that arm were chosen; NaN if unknown.
    expected_outcomes : ndarray of float64
        In simulated trials, the expectation of `payoffs`.
    """

    game: IntArray
    time: IntArray
    arm: IntArray
    reward: FloatArray
    scored: BoolArray
    seen: ObservedOutcomes
    unscored: BoolArray | None = None
    context: IntArray | None = None
    offered: IntArray | None = None
    covariates: Mapping[str, FloatArray] = field(default_factory=dict)
    payoffs: FloatArray | None = None
    expected_outcomes: FloatArray | None = None

    def __post_init__(self) -> None:
        for array in (*self.get_row_arrays().values(), *self.seen):
            array.setflags(write=False)

    @classmethod
    def from_row_arrays(cls, arrays: Mapping[str, Any], seen: ObservedOutcomes) -> "Codes":
        """Invert `get_row_arrays`. Raise a KeyError with the name of any unknown array."""
        field_names = {definition.name for definition in fields(cls)}
        arguments = {}
        covariates = {}
        for name, array in arrays.items():
            if name.startswith(_COVARIATE_PREFIX):
                covariates[name.removeprefix(_COVARIATE_PREFIX)] = array
            elif name in field_names:
                arguments[name] = array
            else:
                raise KeyError(name)
        return cls(**arguments, seen=seen, covariates=covariates)

    def get_row_arrays(self) -> dict[str, NDArray[Any]]:
        """Return every array whose first axis is the row, by a unique name.

        Row selection, the fingerprint and storage iterate over these.
        """
        values = {definition.name: getattr(self, definition.name) for definition in fields(self)}
        values |= {_COVARIATE_PREFIX + name: array for name, array in self.covariates.items()}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    @property
    def free(self) -> BoolArray:
        """Whether a free choice was made, scored or not."""
        return self.scored if self.unscored is None else self.scored | self.unscored

    @property
    def lengths(self) -> IntArray:
        """The number of trials in each game."""
        lengths = np.zeros(self.game.max() + 1, dtype=np.int64)
        np.maximum.at(lengths, self.game, self.time + 1)
        return lengths

    def select_games(self, game_mask: BoolArray) -> "Codes":
        """Return the rows of the games where `game_mask` is true, with renumbered indexes."""
        row_mask = game_mask[self.game]
        outcome_mask = row_mask[self.seen.row]
        new_row_index = row_mask.cumsum() - 1
        new_game_index = game_mask.cumsum() - 1
        arrays = {name: array[row_mask] for name, array in self.get_row_arrays().items()}
        arrays["game"] = new_game_index[arrays["game"]]
        seen = ObservedOutcomes(
            row=new_row_index[self.seen.row[outcome_mask]],
            arm=self.seen.arm[outcome_mask],
            outcome=self.seen.outcome[outcome_mask],
        )
        return Codes.from_row_arrays(arrays, seen)

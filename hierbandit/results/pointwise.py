"""The log-likelihood of each subject, game or trial, under each posterior draw."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, NoReturn, Self

import numpy as np
import pandas as pd
import xarray as xr

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit._utils.compilation import compile_once
from hierbandit._utils.frames import format_row_labels
from hierbandit.agents.agent import Agent
from hierbandit.data import Trials
from hierbandit.likelihood import Likelihood
from hierbandit.likelihood.finiteness import compute_log_probabilities

type Unit = Literal["subject", "game", "trial"]

# Values of a term that are within this distance of its minimum count as tied.
_TIE_TOLERANCE = 1e-10
# The minimum number of draws to which PSIS fits a generalized Pareto distribution.
_MIN_TAIL_LENGTH = 5
# The number of values in a chunk, which take 400 MB.
_MAX_CHUNK_SIZE = 50_000_000


@dataclass(frozen=True, eq=False)
class Units:
    """The scored choices, partitioned into units whose order is independent of the rows' order.

    Attributes
    ----------
    row_unit
        For each row of the trials, the index of its unit, or -1 if it is not scored.
    table
        The labels of each unit.
    subject_index
        For each unit, the index of its subject in ``trials.subjects``.
    """

    kind: Unit
    row_unit: IntArray
    table: pd.DataFrame
    subject_index: IntArray

    @classmethod
    def from_trials(cls, trials: Trials, kind: Unit | None = None) -> Self:
        """Partition by `kind`: by default games, or trials if most cells score only one game."""
        codes, games = trials.codes, trials.games
        kind = kind or _select_default_unit(trials)
        row_subject = pd.factorize(games["subject"])[0][codes.game]
        row_trial = codes.game * (codes.time.max() + 1) + codes.time
        row_keys = {"subject": row_subject, "game": codes.game, "trial": row_trial}
        if kind not in row_keys:
            raise ValueError(f"unit must be 'game', 'trial' or 'subject', not {kind!r}.")

        scored_rows = np.flatnonzero(codes.scored)
        _, first_indices, unit_index = np.unique(
            row_keys[kind][scored_rows], return_index=True, return_inverse=True
        )
        row_unit = np.full(len(trials), -1)
        row_unit[scored_rows] = unit_index
        first_rows = scored_rows[first_indices]
        table = games.iloc[codes.game[first_rows]].reset_index(drop=True)
        if kind == "trial":
            table["trial"] = trials.frame["trial"].to_numpy()[first_rows]
        elif kind == "subject":
            table = table[["subject"]]
        return cls(kind, row_unit, table, row_subject[first_rows])

    def __len__(self) -> int:
        return len(self.table)

    def get_row_mask(self, unit_indices: IntArray) -> BoolArray:
        """Return the mask of the rows that belong to `unit_indices`."""
        return np.isin(self.row_unit, unit_indices)


@dataclass(frozen=True, eq=False)
class PointwiseLogLikelihood:
    """The log-likelihood by draw and unit, computed on demand.

    Attributes
    ----------
    parameters
        The agent's inputs, by chain, draw, `Agent.input_names` and cell.
    """

    agent: Agent
    trials: Trials
    game_cell: IntArray
    parameters: FloatArray
    core_count: int

    def iterate_chunks(self, units: Units) -> Iterator[FloatArray]:
        """Yield the result of `compute` for consecutive chunks of `units`, to limit memory use."""
        draw_count = math.prod(self.parameters.shape[:2])
        chunk_count = math.ceil(len(units) * draw_count / _MAX_CHUNK_SIZE)
        for unit_indices in np.array_split(np.arange(len(units)), chunk_count):
            yield self.compute(units, unit_indices)

    def compute(self, units: Units, unit_indices: IntArray) -> FloatArray:
        """Return the log-likelihood by draw and unit. `unit_indices` must be ascending."""
        row_mask = units.get_row_mask(unit_indices)
        draws = np.concatenate(self.parameters)
        likelihood = Likelihood.from_trials(
            self.agent, self.trials.restrict_scoring(row_mask), self.game_cell
        )
        column_index = np.searchsorted(unit_indices, units.row_unit[row_mask])
        evaluate = compile_once(likelihood.build_pointwise_function(column_index), draws[0])
        log_likelihood = np.empty((len(draws), len(unit_indices)))

        def evaluate_draw(draw_index: int) -> None:
            log_likelihood[draw_index] = np.asarray(evaluate(draws[draw_index]))

        with ThreadPoolExecutor(self.core_count) as executor:
            list(executor.map(evaluate_draw, range(len(draws))))
        is_finite = np.isfinite(log_likelihood)
        if not is_finite.all():
            draw_index, column = np.unravel_index(is_finite.argmin(), is_finite.shape)
            self._raise_non_finite(draws[draw_index], units.row_unit == unit_indices[column])
        return add_jitter(log_likelihood)

    def to_data_array(self) -> xr.DataArray:
        """Return the log-likelihood of the default units by chain, draw and unit, for ArviZ."""
        units = Units.from_trials(self.trials)
        chain_count, draw_count = self.parameters.shape[:2]
        coords = {
            "chain": range(chain_count),
            "draw": range(draw_count),
            units.kind: format_row_labels(units.table),
            "subject": (units.kind, units.table["subject"].astype(str).tolist()),
        }
        values = self.compute(units, np.arange(len(units))).reshape(chain_count, draw_count, -1)
        return xr.DataArray(values, coords, ("chain", "draw", units.kind))

    def _raise_non_finite(self, draw: FloatArray, row_mask: BoolArray) -> NoReturn:
        values = self.agent.label_inputs(draw[:, self.game_cell])
        # This raises a more specific error if the replay is also non-finite.
        compute_log_probabilities(self.agent, self.trials.restrict_scoring(row_mask), values)
        first_row = self.trials.describe_row(int(row_mask.argmax()))
        raise ValueError(
            f"{self.agent} has a non-finite log-likelihood under a posterior draw, in "
            f"{first_row}. Give its parameters tighter priors."
        )


def thin_draws(draws: FloatArray, max_count: int) -> FloatArray:
    """Return at most `max_count` evenly spaced elements along the first axis of `draws`."""
    indices = np.linspace(0, len(draws) - 1, min(max_count, len(draws))).astype(int)
    return np.take(draws, indices, axis=0)


def add_jitter(log_likelihood: FloatArray) -> FloatArray:
    """Break ties in place, by at most 1e-9, in each unit whose lowest draws are all equal.

    ArviZ's LOO raises on such a unit, as on a game's first trial. Dropping the unit instead would
    misalign the models in a comparison.
    """
    is_at_minimum = log_likelihood < log_likelihood.min(0) + _TIE_TOLERANCE
    has_tied_tail = np.count_nonzero(is_at_minimum, axis=0) >= _MIN_TAIL_LENGTH
    jitter = 10 * np.linspace(-_TIE_TOLERANCE, _TIE_TOLERANCE, len(log_likelihood))
    log_likelihood[:, has_tied_tail] += jitter[:, None]
    return log_likelihood


def _select_default_unit(trials: Trials) -> Unit:
    codes = trials.codes
    unscored_games = np.setdiff1d(codes.game[codes.free], codes.game[codes.scored])
    games = trials.games.drop(index=trials.games.index[unscored_games])
    # Leaving out a subject's only game in a condition would leave no data from which to predict it.
    keys = [column for column in games if column != "game"]
    return "game" if games.groupby(keys, observed=True).size().median() > 1 else "trial"

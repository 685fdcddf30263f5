"""Find the columns of a study's frame that are invalid (stale) in a replication of the study.

A column is stale unless its structure shows that it depends neither on the subjects' choices nor
on a schedule that the replication replaces.
"""

from collections.abc import Collection
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit._utils.frames import factorize_rows, find_first
from hierbandit.data import Trials
from hierbandit.data.codes import CHANNELS, format_seen_column
from hierbandit.data.parsing.choices import MAX_ARMS, find_arms
from hierbandit.tasks.schedules import Schedule, format_rate_column

_DESIGN_ROLES = ("subject", "condition", "game", "trial", "forced")
# With fewer subjects, a response's values could be equally frequent in all of them by chance.
_MIN_BALANCED_SUBJECTS = 4
# With fewer trials per offer, responses could be the same in all of them by chance.
_MIN_OFFER_REPEATS = 5
_Z_THRESHOLD = 3
# Lower: a column dropped in error only raises an error, but one kept in error biases a statistic.
_BEST_ARM_Z_THRESHOLD = 1.5
_MAX_OVERDISPERSION = 2


def find_stale_columns(
    trials: Trials, schedule: Schedule, covariates: Collection[str] = ()
) -> list[str]:
    """Return the columns that may depend on the recorded choices, outcomes or schedule.

    ``covariates`` are columns known not to depend on the choices, such as those of a formula.
    """
    structure = _StudyStructure(trials)
    valid_columns = {*_DESIGN_ROLES, *trials.input_columns, *schedule.columns}
    if repeats_payoffs(trials, schedule):
        valid_columns.update(trials.payoff_columns)
    known_columns = {*valid_columns, *_list_replaced_columns(trials, schedule)}
    design_columns: set[str] = set()
    has_schedule_in_design = False
    for name in trials.frame.columns.difference(list(known_columns), sort=False):
        column = trials.frame[name]
        if column.dtype == object:
            column = column.map(str, na_action="ignore")
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        is_covariate = (
            name in covariates or structure.is_covariate(codes) or structure.is_phase(codes)
        )
        numbers = _parse_numbers(column)
        arms = _parse_arms(column, trials)
        if _matches_schedule(trials, schedule, numbers) or _names_best_arm(trials, schedule, arms):
            valid_columns.add(name)
        elif name in trials.outcome_columns:
            continue
        elif not (is_covariate or structure.is_design(codes)):
            # What the offer determines may describe its arms' rates, so needs the same schedule.
            if not schedule.is_replacement and structure.is_determined_by_offer(codes):
                valid_columns.add(name)
        elif schedule.is_replacement and _predicts_arm_outcomes(trials, numbers):
            has_schedule_in_design |= not is_covariate
        elif not (schedule.is_replacement and _predicts_best_arm(trials, arms)):
            if is_covariate:
                valid_columns.add(name)
            else:
                design_columns.add(name)
    # If all subjects shared the replaced schedule, any design column may be derived from it.
    if not has_schedule_in_design:
        valid_columns |= design_columns
    return [name for name in trials.frame.columns if name not in valid_columns]


def repeats_payoffs(trials: Trials, schedule: Schedule) -> bool:
    """Return whether every draw of ``schedule`` equals the known ``trials.codes.payoffs``."""
    payoffs = trials.codes.payoffs
    if payoffs is None or schedule.fixed_outcomes is None:
        return False
    rows = trials.codes.seen.row
    is_equal = np.isclose(schedule.fixed_outcomes[rows], payoffs[rows])
    return bool((is_equal | np.isnan(payoffs[rows])).all())


def _list_replaced_columns(trials: Trials, schedule: Schedule) -> list[str]:
    """List the columns of the original play and its outcomes, which are stale even if constant."""
    names = ["choice", *CHANNELS[: 1 + trials.has_losses], "choice_probability"]
    names += [format_seen_column(channel, arm) for channel in CHANNELS for arm in trials.arms]
    if trials.simulated:
        names += [name for name in trials.frame.columns if name.startswith("true_")]
    if trials.simulated and schedule.is_replacement:
        names += [format_rate_column(channel, arm) for channel in (0, 1) for arm in trials.arms]
    return [*names, *trials.payoff_columns]


class _StudyStructure:
    """Groupings of a study's rows, to test a column's factorized ``codes`` against."""

    def __init__(self, trials: Trials) -> None:
        games = trials.games
        game = trials.codes.game
        time = trials.codes.time
        cells = games.groupby(list(games.columns.drop("game")), observed=True)
        condition = np.zeros_like(game)
        if trials.conditions:
            condition = pd.factorize(games["condition"])[0][game]
        game_index = cells.cumcount().to_numpy(np.int64)[game]
        self._subject = pd.factorize(games["subject"])[0][game]
        self._cell_first_row = _find_first_rows(self._subject, condition)
        positions = _find_first_rows(condition, time), _find_first_rows(condition, game_index, time)
        # Where most positions occur once, every column is trivially a function of them.
        self._position_first_rows = [
            first_rows
            for first_rows in positions
            if 2 * len(np.unique(first_rows)) <= len(first_rows) + 1
        ]
        self._has_choice = trials.codes.arm >= 0
        has_feedback = np.isin(np.arange(len(trials)), trials.codes.seen.row)
        phase = self._has_choice + 2 * has_feedback + 4 * trials.codes.free
        self._phase_first_row = _find_first_rows(phase)
        self._offer_first_row = None
        choice_sets = trials.choice_sets
        if not choice_sets.is_complete:
            _, offer = factorize_rows(pd.DataFrame(choice_sets.arm))
            first_rows = _find_first_rows(phase, choice_sets.context + 1, offer)
            if _MIN_OFFER_REPEATS * len(np.unique(first_rows)) <= len(first_rows):
                self._offer_first_row = first_rows

    def is_phase(self, codes: IntArray) -> bool:
        """Return whether a trial's value depends only on whether it is free and has feedback."""
        return bool((codes == codes[self._phase_first_row])[self._has_choice].all())

    def is_determined_by_offer(self, codes: IntArray) -> bool:
        """Return whether a trial's value depends only on its phase, context and offer."""
        if self._offer_first_row is None:
            return False
        return bool((codes == codes[self._offer_first_row])[self._has_choice].all())

    def is_covariate(self, codes: IntArray) -> bool:
        """Return whether each subject has one value in each condition."""
        return bool((codes == codes[self._cell_first_row]).all())

    def is_design(self, codes: IntArray) -> bool:
        """Return whether all subjects have the same values: in order, or equally often."""
        if any((codes == codes[first_row]).all() for first_row in self._position_first_rows):
            return True
        subject_count = self._subject.max() + 1
        value_count = codes.max() + 1
        counts = np.unique(self._subject * value_count + codes, return_counts=True)[1]
        if subject_count < _MIN_BALANCED_SUBJECTS or len(counts) < subject_count * value_count:
            return False
        return not np.ptp(counts.reshape(subject_count, value_count), axis=0).any()


def _find_first_rows(*keys: NDArray[np.integer]) -> IntArray:
    """Return, for each row, the index of the first row with the same keys."""
    group = np.ravel_multi_index(keys, [key.max() + 1 for key in keys])
    _, first_rows, inverse = np.unique(group, return_index=True, return_inverse=True)
    return first_rows[inverse]


def _parse_numbers(column: pd.Series) -> FloatArray:
    """Return a column's numbers, with NaN for any other value."""
    codes, labels = pd.factorize(column)
    numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").to_numpy(float)
    return np.append(np.where(np.isfinite(numbers), numbers, np.nan), np.nan)[codes]


def _parse_arms(column: pd.Series, trials: Trials) -> IntArray | None:
    """Return the arm index in each row, -1 if empty; or None unless the column holds arm labels."""
    codes, labels = pd.factorize(column)
    if not 0 < len(labels) <= len(trials.arms):
        return None
    arms = find_arms(trials.arms, labels.tolist())
    return None if None in arms else np.array([*arms, -1])[codes]


def _matches_schedule(trials: Trials, schedule: Schedule, numbers: FloatArray) -> bool:
    """Return whether ``numbers`` are the fixed means or rates of one position or one label."""
    rows = np.unique(trials.codes.seen.row)
    numbers = numbers[rows]
    if np.isnan(numbers).all():
        return False
    offered = trials.choice_sets.arm[rows]
    # A label's column is empty where that label is not offered, so its first number's row has it.
    first_offer = offered[find_first(~np.isnan(numbers))]
    for values in (schedule.fixed_means, schedule.fixed_rates):
        if values is None:
            continue
        candidates = [values[rows]]
        if trials.codes.offered is not None:
            for arm in first_offer[first_offer >= 0]:
                # `fmax` skips NaN, so this selects the one position that holds `arm`.
                masked = np.where(offered[:, None] == arm, candidates[0], np.nan)
                candidates.append(np.fmax.reduce(masked, axis=2, keepdims=True))
        scheduled = np.concatenate(candidates, axis=2)
        for unit in (1, 100):
            if np.isclose(scheduled * unit, numbers[:, None, None], equal_nan=True).all(0).any():
                return True
    return False


def _names_best_arm(trials: Trials, schedule: Schedule, arms: IntArray | None) -> bool:
    """Return whether ``arms`` has the highest fixed mean on every trial with feedback."""
    rows = np.unique(trials.codes.seen.row)
    if arms is None or schedule.fixed_means is None:
        return False
    means = schedule.fixed_means[rows]
    net_means = np.nan_to_num(means[:, 0] - means[:, 1:].sum(1), nan=-np.inf)
    positions = trials.choice_sets.find_positions(rows, arms[rows])
    is_best = net_means[np.arange(len(rows)), positions] == net_means.max(1)
    return bool((is_best & (positions >= 0)).all())


def _list_outcome_groups(trials: Trials) -> list[BoolArray]:
    """Return a mask of the observed outcomes of each position and, unless too many, each label."""
    row, arm, _ = trials.codes.seen
    position = trials.choice_sets.find_positions(row, arm)
    groups = [position == index for index in range(trials.choice_sets.position_count)]
    if trials.codes.offered is not None and len(trials.arms) <= MAX_ARMS:
        groups += [arm == index for index in range(len(trials.arms))]
    return groups


def _predicts_arm_outcomes(trials: Trials, numbers: FloatArray) -> bool:
    """Return whether ``numbers`` predict any arm's observed outcomes as well as their mean does."""
    row, _, outcomes = trials.codes.seen
    # Constant outcomes, such as the placeholders of a planned study, reveal no schedule.
    channels = np.flatnonzero((outcomes != outcomes[:1]).any(axis=0))
    for is_in_group, channel in product(_list_outcome_groups(trials), channels):
        is_used = is_in_group & ~np.isnan(numbers[row])
        if not is_used.any():
            continue
        predicted = numbers[row[is_used]]
        outcome = outcomes[is_used, channel]
        predicted = np.abs(predicted) if channel else predicted
        # Sampling error lets the true means' MSE exceed the sample variance by this factor.
        tolerance = 1 + _Z_THRESHOLD**2 / len(outcome)
        if np.mean((outcome - predicted) ** 2) <= tolerance * outcome.var():
            return True
        # Ages resemble percentages, so those must also explain how games differ from each other.
        residuals = outcome - predicted / 100
        game_residuals = np.bincount(trials.codes.game[row[is_used]], residuals)
        is_calibrated = (game_residuals**2).sum() < _MAX_OVERDISPERSION * (residuals**2).sum()
        if is_calibrated and np.mean(residuals**2) < outcome.var():
            return True
    return False


def _predicts_best_arm(trials: Trials, arms: IntArray | None) -> bool:
    """Return whether ``arms`` may name an arm by its observed outcomes, such as the best."""
    if arms is None:
        return False
    if all(isinstance(label, str) for label in trials.arms):
        return True
    # Numbers such as 1 and 2 also code groups and sessions, so test them against the outcomes.
    row, arm, outcomes = trials.codes.seen
    net_outcome = outcomes[:, 0] - outcomes[:, 1:].sum(1)
    game = trials.codes.game[row]
    pairs = pd.DataFrame({"is_named": (arms[row] == arm).astype(float), "outcome": net_outcome})
    for groups in (arm, game):
        pairs -= pairs.groupby(groups).transform("mean")
    products = pairs.prod(axis=1).to_numpy()
    game_products = np.bincount(game, products)
    # The z score clustered by game cannot exceed the square root of the number of games.
    game_threshold = min(_Z_THRESHOLD, np.sqrt(len(game_products)) / 3)
    return bool(
        abs(products.sum()) > _BEST_ARM_Z_THRESHOLD * np.linalg.norm(products)
        and abs(products.sum()) > game_threshold * np.linalg.norm(game_products)
    )

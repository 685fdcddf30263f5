"""Validate arms inferred from the choices. A spurious arm changes every choice probability."""

import math
import re
from collections.abc import Hashable, Sequence

import numpy as np

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit._utils.frames import find_first
from hierbandit._utils.text import format_values
from hierbandit.data.labels import Labels
from hierbandit.data.parsing.choices import MAX_ARMS
from hierbandit.data.table import Table
from hierbandit.data.validation import find_invalid_label, normalize_spelling

_MISSED_TRIAL_WORDS = re.compile(
    r"miss(ed)?|too ?(slow|late|fast|early)|no ?(resp|answer|choice|key)\w*|nr|omi(ssion|tted)"
    r"|timed ?out|invalid"
)
# Thresholds on a label's relative frequency: its count divided by the mean count of all labels.
# The threshold is higher for labels that resemble a missed-trial code.
_RARE_FREQUENCY = 0.1
_RARE_NUMBER_FREQUENCY = 0.25
_RARE_CODE_FREQUENCY = 0.5
_MINIMUM_CHOICE_COUNT = 100
_MINIMUM_OUTCOME_COUNT = 10
# Of the test, over all pairs of labels, that a pair shares no game by chance.
_SIGNIFICANCE_LEVEL = 1e-3


def check_arm_count(column: str, choices: Labels) -> None:
    """Raise unless at least two labels were chosen."""
    arms = choices.values
    if len(arms) < 2:
        content = f"only {arms[0]!r}" if arms else "no choice"
        raise ValueError(
            f"Column {column!r} contains {content} in all its rows, but a bandit has at least two "
            "arms. Check choice=, or list every arm in arms=."
        )


def check_arm_labels(table: Table, column: str, choices: Labels) -> None:
    """Raise for a label whose spelling or frequency suggests that it is not an arm."""
    arms = choices.values
    counts = np.bincount(choices.codes[choices.codes >= 0])
    for code, arm in enumerate(arms if len(arms) > 2 else ()):
        frequency = counts[code] / counts.mean()
        other_arms = [*arms[:code], *arms[code + 1 :]]
        if (
            (frequency < _RARE_FREQUENCY and counts.sum() >= _MINIMUM_CHOICE_COUNT)
            or (frequency < _RARE_NUMBER_FREQUENCY and _is_out_of_sequence(arm, other_arms))
            or (frequency < _RARE_CODE_FREQUENCY and _differs_in_type(arm, other_arms))
            or _MISSED_TRIAL_WORDS.fullmatch(normalize_spelling(arm))
        ):
            problem = f"is only {counts[code]:,} of {counts.sum():,} choices, so may not be an arm"
            raise _build_arm_error(table, column, choices, code, problem)
    check_arm_spellings(table, column, choices)


def check_arm_spellings(table: Table, column: str, choices: Labels) -> None:
    """Raise for a placeholder, a sentinel, a variant spelling, or a word for a missed trial."""
    for code, arm in enumerate(choices.values if len(choices.values) > 2 else ()):
        if _MISSED_TRIAL_WORDS.fullmatch(normalize_spelling(arm)):
            raise _build_arm_error(table, column, choices, code, "may not be an arm")
    invalid = find_invalid_label(choices.values, choices.codes)
    if invalid is not None:
        raise _build_arm_error(table, column, choices, *invalid)


def check_set_members(
    table: Table, column: str, choices: Labels, set_sizes: IntArray, outcomes: FloatArray
) -> None:
    """Raise for a never-rewarded label that resembles a missed-trial code and enlarges a set.

    `set_sizes` has the number of arms that each row offers, and `outcomes` shape (row, channel).
    """
    arms = choices.values
    # In natural order, such a code is the first or the last label.
    for code in (0, len(arms) - 1):
        is_chosen = choices.codes == code
        other_arms = [*arms[:code], *arms[code + 1 :]]
        arm_outcomes = np.nan_to_num(outcomes[is_chosen])
        if (
            (set_sizes[is_chosen] > 2).any()
            and (arm_outcomes == arm_outcomes[0]).all()
            and arm_outcomes[0, 0] <= 0
            and (
                _differs_in_type(arms[code], other_arms)
                or _is_out_of_sequence(arms[code], other_arms)
            )
        ):
            problem = "never has a reward and is unlike the other labels, so may not be an arm"
            raise _build_arm_error(table, column, choices, code, problem)


def check_arm_outcomes(table: Table, column: str, choices: Labels, outcomes: FloatArray) -> None:
    """Raise for a label that is never rewarded. `outcomes` has shape (row, channel)."""
    if len(choices.values) < 3:
        return
    counts = np.bincount(choices.codes[choices.codes >= 0])
    for code, count in enumerate(counts):
        arm_outcomes = np.nan_to_num(outcomes[choices.codes == code])
        other_outcomes = np.nan_to_num(outcomes[(choices.codes >= 0) & (choices.codes != code)])
        is_rare = count / counts.mean() < _RARE_CODE_FREQUENCY
        is_constant = (arm_outcomes == arm_outcomes[0]).all()
        do_others_vary = (other_outcomes != other_outcomes[0]).any()
        # The reward of a missed trial is zero, the minimum reward, or a separate penalty.
        is_lowest = arm_outcomes[0, 0] <= max(other_outcomes[:, 0].min(), 0)
        has_enough_evidence = is_rare or count >= _MINIMUM_OUTCOME_COUNT
        if is_constant and do_others_vary and is_lowest and has_enough_evidence:
            problem = f"never has a reward in its {count:,} rows, so may not be an arm"
            raise _build_arm_error(table, column, choices, code, problem)


def check_arm_sets(table: Table, column: str, choices: Labels, game_index: IntArray) -> None:
    """Raise if some labels never occur in the same game, which suggests separate arm sets."""
    arm_count = len(choices.values)
    if arm_count < 3:
        return
    has_choice = choices.codes >= 0
    is_chosen_in_game = np.zeros((game_index.max() + 1, arm_count), dtype=bool)
    is_chosen_in_game[game_index[has_choice], choices.codes[has_choice]] = True
    # A game with a single label says nothing about which labels were available together.
    informative_games = is_chosen_in_game[is_chosen_in_game.sum(axis=1) > 1]
    arm_sets = find_disconnected_arms(informative_games) or find_exclusive_pair(informative_games)
    if arm_sets is None:
        return
    reference_labels = [choices.values[arm] for arm in arm_sets[0]]
    table.raise_for_rows(
        np.isin(choices.codes, arm_sets[1]),
        column,
        f"never occurs in a game with any of {format_values(reference_labels)}",
        f"Without available=, all {arm_count} arms are on offer in every game. If each game "
        "offers its own set, pass available='game', or the columns of offered labels as "
        "available=[...]. If only the names differ between games or subjects, relabel the choices "
        "so that all games use the same ones, such as 1 and 2. If all were available, pass "
        f"arms=[{format_values(choices.values, arm_count)}].",
    )


def find_disconnected_arms(is_chosen_in_game: BoolArray) -> tuple[IntArray, IntArray] | None:
    """Return one component of the graph that links arms of the same game, and all other arms."""
    if not len(is_chosen_in_game):
        return None
    start_arm = find_first(is_chosen_in_game.any(axis=0))
    is_connected = np.arange(is_chosen_in_game.shape[1]) == start_arm
    while True:
        is_reached = is_chosen_in_game[is_chosen_in_game[:, is_connected].any(axis=1)].any(axis=0)
        if is_reached.all():
            return None
        if np.array_equal(is_reached, is_connected):
            return np.flatnonzero(is_connected), np.flatnonzero(~is_connected)
        is_connected = is_reached


def find_exclusive_pair(
    is_chosen_in_game: BoolArray, test_count: int = 1
) -> tuple[IntArray, IntArray] | None:
    """Return two arms that share no game, if a hypergeometric test rules out chance.

    `test_count` is the number of calls for one study, for a Bonferroni correction.
    """
    game_count, arm_count = is_chosen_in_game.shape
    indicators = is_chosen_in_game.astype(np.float32)
    game_counts = is_chosen_in_game.sum(axis=0).tolist()
    log_threshold = math.log(_SIGNIFICANCE_LEVEL / (test_count * math.comb(arm_count, 2)))
    for first, second in np.argwhere(np.triu(indicators.T @ indicators == 0, 1)):
        remaining = game_count - np.arange(game_counts[second])
        if np.log1p(-game_counts[first] / remaining).sum() < log_threshold:
            return np.array([first]), np.array([second])
    return None


def _differs_in_type(label: Hashable, other_labels: Sequence[Hashable]) -> bool:
    """Return whether `label` is text among numbers, a number among text, or negative."""
    numbers = [other_label for other_label in other_labels if isinstance(other_label, int | float)]
    if not isinstance(label, int | float):
        return 2 * len(numbers) >= len(other_labels)
    return label < 0 or 2 * len(numbers) <= len(other_labels)


def _is_out_of_sequence(label: Hashable, other_labels: Sequence[Hashable]) -> bool:
    """Return whether `label` is 0, or does not continue the consecutive `other_labels`."""
    numbers = [other_label for other_label in other_labels if isinstance(other_label, int)]
    if not isinstance(label, int) or len(numbers) < len(other_labels):
        return False
    are_consecutive = max(numbers) - min(numbers) == len(numbers) - 1
    return label == 0 or (are_consecutive and not min(numbers) - 1 <= label <= max(numbers) + 1)


def _build_arm_error(
    table: Table, column: str, choices: Labels, code: int, problem: str
) -> ValueError:
    arms = choices.values
    return table.build_cell_error(
        column,
        find_first(choices.codes == code),
        problem,
        f"Correct these cells, or pass missed=[{arms[code]!r}] if they mark missed trials. "
        f"If it is an arm, pass arms=[{format_values(arms, MAX_ARMS)}], or the columns of "
        "offered labels as available=[...] if it was not always on offer.",
    )

"""Find the columns of a frame that hold the label at each position."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import IntArray
from hierbandit.data.parsing.choices import find_arms
from hierbandit.data.trials import Trials


def index_position_columns(trials: Trials, columns: Iterable[str]) -> IntArray:
    """Return, for each position, the index among `columns` of one that has its labels, or -1."""
    has_choice = trials.codes.arm >= 0
    offered = trials.choice_sets.arm[has_choice]
    column_index = np.full(offered.shape[1], -1)
    for index, column in enumerate(columns):
        codes, labels = pd.factorize(trials.frame[column][has_choice])
        arms = [-1 if arm is None else arm for arm in find_arms(trials.arms, labels.tolist())]
        column_index[(offered == np.array([*arms, -1])[codes, None]).all(axis=0)] = index
    return column_index


def has_explicit_positions(trials: Trials) -> bool:
    """Return whether positions are the arms in order, or columns that ``available=`` listed."""
    if trials.codes.offered is None:
        return True
    return bool((index_position_columns(trials, trials.input_columns) >= 0).all())

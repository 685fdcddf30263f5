"""Stratified assignment of units to cross-validation folds."""

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import IntArray
from hierbandit._utils.frames import factorize_rows
from hierbandit._utils.validation import check_count


def assign_folds(labels: pd.DataFrame, fold_count: int, seed: int) -> IntArray:
    """Return a random, zero-based fold index for each row of `labels`.

    The assignment is stratified by all columns but the last: the rows of one stratum are
    distributed evenly over the folds.
    """
    check_count("folds", fold_count, 2)
    # The constant column gives a single stratum if `labels` has only one column.
    stratum_index = factorize_rows(labels.iloc[:, :-1].assign(_all=0))[1]
    sort_keys = np.random.default_rng(seed).random(len(stratum_index))
    order = np.lexsort((sort_keys, stratum_index))
    return np.argsort(order) % fold_count

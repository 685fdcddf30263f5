"""Measure the association of two categorical variables within strata, in linear time."""

from typing import NamedTuple

import numpy as np

from hierbandit._utils.arrays import IntArray
from hierbandit.data.parsing.row_keys import factorize_keys


class Association(NamedTuple):
    """Pearson's chi-square `statistic` and its `degrees_of_freedom`, summed over strata.

    Each stratum's term is scaled so that its mean under independence equals its degrees of
    freedom, however few rows it has.
    """

    statistic: float
    degrees_of_freedom: int
    row_count: int

    @property
    def effect_size(self) -> float:
        """The squared phi coefficient, less its mean under independence."""
        return (self.statistic - self.degrees_of_freedom) / self.row_count

    @property
    def z_score(self) -> float:
        """The Wilson-Hilferty normal approximation of `statistic`; 0 if nothing varies."""
        if self.degrees_of_freedom == 0:
            return 0.0
        variance = 2 / (9 * self.degrees_of_freedom)
        cube_root = np.cbrt(self.statistic / self.degrees_of_freedom)
        return float((cube_root - 1 + variance) / np.sqrt(variance))


def compute_association(first: IntArray, second: IntArray, stratum: IntArray) -> Association:
    """Return the association of `first` and `second` given `stratum`, all non-negative codes."""
    stratum = factorize_keys(np.zeros_like(stratum), stratum)
    first_counts = _count_equal_rows(stratum, first)
    second_counts = _count_equal_rows(stratum, second)
    cell_counts = _count_equal_rows(stratum, first, second)
    stratum_sizes = np.bincount(stratum)
    # Sums over rows instead of cells, so that no contingency table is allocated.
    squared_phi = np.bincount(stratum, cell_counts / (first_counts * second_counts)) - 1
    first_level_counts = np.rint(np.bincount(stratum, 1 / first_counts))
    second_level_counts = np.rint(np.bincount(stratum, 1 / second_counts))
    return Association(
        statistic=float((stratum_sizes - 1) @ squared_phi),
        degrees_of_freedom=int((first_level_counts - 1) @ (second_level_counts - 1)),
        row_count=len(stratum),
    )


def _count_equal_rows(*keys: IntArray) -> IntArray:
    """Return, for each row, the number of rows that have the same `keys`."""
    index = factorize_keys(*keys)
    return np.bincount(index)[index]

"""Correlations among subjects' random effects, under the LKJ prior.

A correlation matrix is parameterized by the partial correlations of a canonical vine. Those range
freely from -1 to 1, and under LKJ they are independent and Beta distributed (Lewandowski, Kurowicka
& Joe, 2009). Each is sampled as the odds (1 + r) / (1 - r), which is positive, like an SD.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from types import ModuleType
from typing import Any, Literal

import numpy as np

from hierbandit._utils.arrays import FloatArray
from hierbandit.specification.priors import Prior

type Correlate = Literal["parameters", "conditions", "all"]


@dataclass(frozen=True)
class Correlations:
    """The block structure of the correlation matrix of the pooled random effects.

    Attributes
    ----------
    labels
        The label of each of `Hierarchy.pooled_random_effects`.
    blocks
        The indices of mutually correlated random effects, in the order of the Cholesky
        factorization: each depends on its standard normal noise and on that of its predecessors.
    eta
        The shape parameter of each block's LKJ prior.
    """

    labels: tuple[str, ...]
    blocks: tuple[tuple[int, ...], ...] = ()
    eta: float = 1

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The indices of each correlated pair, in the order of its block."""
        return [pair for block in self.blocks for pair in combinations(block, 2)]

    @property
    def pair_labels(self) -> list[str]:
        """The label of each pair."""
        return [" & ".join(self.labels[index] for index in sorted(pair)) for pair in self.pairs]

    @property
    def correlated_indices(self) -> list[int]:
        """The indices of the random effects that are in a block."""
        return [index for block in self.blocks for index in block]

    @property
    def priors(self) -> tuple[Prior, ...]:
        """The prior of the odds of each pair's partial correlation."""
        return tuple(
            Prior("BetaPrime", (self.eta + (len(block) - 2 - block.index(earlier)) / 2,))
            for block in self.blocks
            for earlier, _ in combinations(block, 2)
        )

    def compute_cholesky_factor(self, odds: Any, xp: ModuleType) -> Any:
        """Return a factor L of the correlation matrix L @ L.T, for each row of ``odds``.

        ``odds`` is a vector or matrix of the array library ``xp``: NumPy, JAX or PyTensor. L is
        triangular in each block's order. It has an additional last row and column, for the random
        effects that have no estimated SD.
        """
        size = len(self.labels) + 1
        entry_mask, remainder_mask = self._pair_masks
        partial = xp.dot((odds - 1) / (odds + 1), entry_mask) + np.eye(size).ravel()
        # The product of sqrt(1 - r²) over the earlier partial correlations r in each entry's row.
        remainder = xp.exp(xp.dot(xp.log(4 * odds) / 2 - xp.log1p(odds), remainder_mask))
        return (partial * remainder).reshape((-1, size, size) if odds.ndim > 1 else (size, size))

    def build_matrix(self, correlations: FloatArray) -> FloatArray:
        """Return a correlation matrix for each draw of ``correlations`` (draw, pair)."""
        matrix = np.tile(np.eye(len(self.labels)), (len(correlations), 1, 1))
        for (row, column), draws in zip(self.pairs, correlations.T, strict=True):
            matrix[:, row, column] = matrix[:, column, row] = draws
        return matrix

    def compute_partial_odds(self, correlations: FloatArray) -> FloatArray:
        """Return the odds of the partial correlations, given ``correlations`` (draw, pair)."""
        matrix = self.build_matrix(correlations)
        pair_draws = []
        for block in self.blocks:
            cholesky = np.linalg.cholesky(matrix[:, block][:, :, block])
            remainder = np.sqrt(np.maximum(1 - (cholesky**2).cumsum(-1) + cholesky**2, 1e-300))
            pair_draws += [
                (cholesky / remainder)[:, later, earlier]
                for earlier, later in combinations(range(len(block)), 2)
            ]
        partial = np.reshape(pair_draws, (-1, len(matrix))).T
        return np.asarray((1 + partial) / (1 - partial))

    @cached_property
    def _pair_masks(self) -> FloatArray:
        """Two masks (pair, flat entry of L): the pair's entry, and the later entries of its row."""
        size = len(self.labels) + 1
        masks = np.zeros((2, len(self.pairs), size, size))
        for pair_index, (earlier, later) in enumerate(self.pairs):
            block = next(block for block in self.blocks if later in block)
            masks[0, pair_index, later, earlier] = 1
            masks[1, pair_index, later, block[block.index(earlier) + 1 :]] = 1
        return masks.reshape(2, len(self.pairs), size * size)

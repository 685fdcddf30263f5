"""The optimization variables of a point fit, and their partition into independent blocks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit._utils.frames import factorize_rows
from hierbandit.specification.hierarchy import Hierarchy
from hierbandit.specification.predictors import Predictor


@dataclass(frozen=True)
class ParameterBlocks:
    """The optimization variables: one per free parameter and set of cells that share its value.

    A variable is local to one block, such as a subject, or is shared among blocks. Given the shared
    variables, the blocks are independent problems.

    Attributes
    ----------
    variable_index
        By free parameter and cell, the index of the variable.
    parameter_index
        By variable, the index of its free parameter.
    shared_indices
        The indices of the shared variables.
    local_indices
        By block, the indices of its local variables, padded with the number of variables.
    cell_block
        By cell, the index of its block.
    """

    variable_index: IntArray
    parameter_index: IntArray
    shared_indices: IntArray
    local_indices: IntArray
    cell_block: IntArray

    @classmethod
    def from_hierarchy(cls, hierarchy: Hierarchy) -> "ParameterBlocks":
        """Give each parameter one variable per combination of the columns in its formula."""
        cells = hierarchy.cells
        partitions = np.array(
            [_partition_cells(predictor, cells) for predictor in hierarchy.predictors.values()]
        )
        variable_counts = partitions.max(1) + 1
        offsets = np.cumsum(variable_counts) - variable_counts
        variable_index = partitions + offsets[:, None]

        cell_block = pd.factorize(cells["subject"])[0]
        is_local = np.array([_is_nested(partition, cell_block) for partition in partitions])
        if not is_local.any():
            # No parameter is nested in subjects, so all are local to one block of all cells.
            is_local = ~is_local
            cell_block = np.zeros_like(cell_block)
        # If the local partitions are all nested in one of them, it gives the smallest blocks.
        coarsest = partitions[is_local][variable_counts[is_local].argmin()]
        if all(_is_nested(partition, coarsest) for partition in partitions[is_local]):
            cell_block = coarsest

        local_variables, first_index = np.unique(variable_index[is_local], return_index=True)
        block = cell_block[first_index % len(cells)]
        index_in_block = pd.Series(block).groupby(block).cumcount().to_numpy()
        shape = (cell_block.max() + 1, index_in_block.max() + 1)
        local_indices = np.full(shape, variable_counts.sum())
        local_indices[block, index_in_block] = local_variables
        parameter_index = np.repeat(np.arange(len(partitions)), variable_counts)
        shared_indices = np.unique(variable_index[~is_local])
        return cls(variable_index, parameter_index, shared_indices, local_indices, cell_block)

    def __len__(self) -> int:
        return len(self.parameter_index)

    def merge_values(self, shared: FloatArray, local: FloatArray) -> FloatArray:
        """Return one value per variable, given the ``shared`` values and the ``local`` by block."""
        values = np.zeros(len(self) + 1)  # The last entry receives the padding.
        values[self.shared_indices] = shared
        values[self.local_indices] = local
        return values[:-1]

    def gather_local(self, values: FloatArray) -> FloatArray:
        """Return the ``values`` of the local variables by block, padded with 0."""
        return np.append(values, 0)[self.local_indices]


def _partition_cells(predictor: Predictor, cells: pd.DataFrame) -> IntArray:
    """Return, by cell, the index of its combination of the factors in the predictor's formula."""
    formula = predictor.formula
    grouping_factors = [column for term in formula.random_terms for column in term.groups]
    non_numeric = [column for column in formula.columns if cells[column].dtype.kind not in "iuf"]
    factors = list(dict.fromkeys([*grouping_factors, *predictor.levels.columns, *non_numeric]))
    partition = np.zeros(len(cells), dtype=np.int64)
    if factors:
        _, partition = factorize_rows(cells[factors])
    for column in formula.columns:
        if not _is_nested(partition, cells[column].to_numpy()):
            raise ValueError(
                f"The formula of {predictor.parameter.name} has a slope on {column!r}, but a point "
                f"fit estimates only one value per factor level. Write C({column}) to treat the "
                "column as a factor, or use fit()."
            )
    return partition


def _is_nested(partition: IntArray, labels: IntArray) -> bool:
    """Return whether ``labels`` is constant within every set of ``partition``."""
    return bool(pd.Series(labels).groupby(partition).nunique().max() == 1)

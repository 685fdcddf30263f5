"""Multistart maximization of the likelihood or the posterior density.

A position is on the standardized link scale: a parameter's link value is ``origin + unit *
position``, with the ``origin_and_unit`` of its specification.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from hierbandit._utils.arrays import BoolArray, FloatArray
from hierbandit._utils.compilation import compile_once
from hierbandit.likelihood import Likelihood
from hierbandit.optimization.parameter_blocks import ParameterBlocks
from hierbandit.optimization.trust_region import (
    POSITION_BOUND,
    OptimizeResult,
    estimate_negative_hessian,
    maximize_batched,
)
from hierbandit.specification.hierarchy import Hierarchy

# In nats: the convergence tolerances of one block, and of the profile over the shared variables.
_BLOCK_TOLERANCE = 1e-6
_PROFILE_TOLERANCE = 1e-2
_PROFILE_DIFFERENCE_STEP = 0.1
# The SD of the starting points about the priors' locations.
_START_SD = 1.5
# By default, the stopping rule is applied after each of these numbers of starts.
_START_COUNTS = (8, 18, 30, 48, 64)
# In nats: local maxima whose values differ by less than this count as one.
_DISTINCT_MAXIMUM_GAP = 1e-2
# An estimate with a larger standard error is reported as undetermined.
_MAX_STANDARD_ERROR = 3
_INFORMATION_DIFFERENCE_STEP = 1e-6
_MIN_INFORMATION_EIGENVALUE = 1e-6


class Maximum(NamedTuple):
    """The result of `Maximizer.find_maximum`.

    Attributes
    ----------
    natural_values
        The estimates on the natural scale, by parameter (free or fixed) and cell.
    log_likelihood
        By cell.
    undetermined
        By free parameter and cell, whether the estimate is at `POSITION_BOUND`, or its standard
        error from the observed information is above 3 on the link scale.
    converged
        By cell, whether the optimizer converged.
    """

    natural_values: FloatArray
    log_likelihood: FloatArray
    undetermined: BoolArray
    converged: BoolArray


class Maximizer:
    """Maximizes each block over its local variables, and their sum over the shared variables.

    Parameters
    ----------
    use_priors
        Whether the log density of each variable's ``intercept`` prior is added to the
        log-likelihood. In either case, the starting points are centred on those priors.
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        blocks: ParameterBlocks,
        likelihood: Likelihood,
        use_priors: bool,
    ) -> None:
        self._hierarchy = hierarchy
        self._blocks = blocks
        self._use_priors = use_priors
        specifications = [predictor.specification for predictor in hierarchy.predictors.values()]
        scalings = [specification.origin_and_unit for specification in specifications]
        self._origin, self._unit = np.array(scalings, dtype=float).T
        self._priors = [specification.priors["intercept"] for specification in specifications]
        self._parameter_names = list(likelihood.agent.parameters)
        self._free_indices = [self._parameter_names.index(name) for name in hierarchy.predictors]
        self._value_and_gradient = compile_once(
            likelihood.value_and_gradient,
            np.zeros((len(self._parameter_names), likelihood.cell_count)),
            np.zeros(likelihood.cell_count, dtype=bool),
        )

    def find_maximum(self, starts: int | None, cores: int) -> Maximum:
        """Optimize from ``starts`` starting points on ``cores`` threads, and return the best.

        With ``starts=None``, each block gets starts until it is unlikely to have another maximum.
        """
        blocks = self._blocks
        start_counts = _START_COUNTS if starts is None else (starts,)
        points = self._generate_starting_points(start_counts[-1])
        first_start, *other_starts = map(blocks.gather_local, points)
        initial_shared = points[0, blocks.shared_indices]
        initial_local = self._maximize_local(initial_shared, first_start)
        shared, first_local = self._maximize_profile(initial_shared, initial_local)

        local = first_local
        values_by_start = [first_local.value]
        selected = np.ones(len(first_start), dtype=bool)
        with ThreadPoolExecutor(cores) as executor:
            for start_count in start_counts:
                maximize = partial(self._maximize_local, shared.position[0], selected=selected)
                new_starts = other_starts[len(values_by_start) - 1 : start_count - 1]
                for result in executor.map(maximize, new_starts):
                    local = local.select_better(result)
                    values_by_start.append(result.value)
                selected = selected & _may_have_other_maxima(np.array(values_by_start))
                if not selected.any():
                    break
        if (local.value - first_local.value).sum() > _PROFILE_TOLERANCE:
            shared, local = self._maximize_profile(
                shared.position[0], local, shared.negative_hessian
            )
        return self._build_maximum(shared, local)

    def _generate_starting_points(self, start_count: int) -> FloatArray:
        """Return positions by start and variable: the priors' locations, then Halton points."""
        location = np.array([prior.location_and_scale[0] for prior in self._priors])
        centre = (location - self._origin) / self._unit
        halton_points = stats.qmc.Halton(len(centre), scramble=False).random(start_count)
        # The first Halton point is 0, whose normal quantile is -inf.
        points = [centre, *(centre + _START_SD * special.ndtri(halton_points[1:]))]
        clipped = np.clip(points, -POSITION_BOUND, POSITION_BOUND)
        return np.asarray(clipped[:, self._blocks.parameter_index])

    def _build_maximum(self, shared: OptimizeResult, local: OptimizeResult) -> Maximum:
        blocks = self._blocks
        position = blocks.merge_values(shared.position[0], local.position)
        natural_values, _ = self._transform_to_natural(position[blocks.variable_index])
        all_cells = np.ones(len(blocks.cell_block), dtype=bool)
        log_likelihood, _ = self._value_and_gradient(natural_values, all_cells)
        undetermined = self._find_undetermined(shared.position[0], local.position)
        return Maximum(
            natural_values,
            np.asarray(log_likelihood),
            undetermined[blocks.variable_index],
            local.converged[blocks.cell_block] & shared.converged[0],
        )

    def _maximize_local(
        self,
        shared: FloatArray,
        initial_local: FloatArray,
        negative_hessian: FloatArray | None = None,
        selected: BoolArray | None = None,
    ) -> OptimizeResult:
        """Maximize the ``selected`` blocks, with the ``shared`` variables held constant."""

        def evaluate_blocks(local: FloatArray, active: BoolArray) -> tuple[FloatArray, FloatArray]:
            block_values, _, gradient = self._evaluate_objective(shared, local, active)
            return block_values, self._blocks.gather_local(gradient)

        return maximize_batched(
            evaluate_blocks, initial_local, _BLOCK_TOLERANCE, negative_hessian, selected=selected
        )

    def _maximize_profile(
        self,
        initial_shared: FloatArray,
        initial_local: OptimizeResult,
        negative_hessian: FloatArray | None = None,
    ) -> tuple[OptimizeResult, OptimizeResult]:
        """Maximize the profile objective, and return the shared and the local results.

        With every block at its maximum, the profile's gradient equals the partial derivative with
        respect to the shared variables (the envelope theorem).
        """
        if not len(initial_shared):
            empty_result = OptimizeResult(
                initial_shared[None], np.zeros(1), np.zeros((1, 0, 0)), np.ones(1, dtype=bool)
            )
            return empty_result, initial_local
        all_blocks = np.ones(len(initial_local.value), dtype=bool)
        best_local = initial_local
        best_total = -np.inf

        def evaluate_profile(position: FloatArray, _: BoolArray) -> tuple[FloatArray, FloatArray]:
            nonlocal best_local, best_total
            (shared,) = position
            local = self._maximize_local(shared, best_local.position, best_local.negative_hessian)
            block_values, shared_log_prior, gradient = self._evaluate_objective(
                shared, local.position, all_blocks
            )
            total = block_values.sum() + shared_log_prior
            if total > best_total:
                best_local = local
                best_total = total
            return np.array([total]), gradient[self._blocks.shared_indices][None]

        shared_result = maximize_batched(
            evaluate_profile,
            initial_shared[None],
            _PROFILE_TOLERANCE,
            negative_hessian,
            _PROFILE_DIFFERENCE_STEP,
        )
        local_result = self._maximize_local(
            shared_result.position[0], best_local.position, best_local.negative_hessian
        )
        return shared_result, local_result

    def _find_undetermined(self, shared: FloatArray, local: FloatArray) -> BoolArray:
        """Return a mask of the variables that are at the bound or have a large standard error.

        The priors are excluded, since they are not information from the data.
        """
        blocks = self._blocks

        def evaluate_blocks(
            position: FloatArray, active: BoolArray
        ) -> tuple[FloatArray, FloatArray]:
            merged = blocks.merge_values(shared, position)
            block_values, gradient = self._evaluate_likelihood(merged, active)
            return block_values, blocks.gather_local(gradient)

        information = estimate_negative_hessian(
            evaluate_blocks, local, _INFORMATION_DIFFERENCE_STEP, _MIN_INFORMATION_EIGENVALUE
        )
        local_variance = np.diagonal(np.linalg.inv(information), axis1=1, axis2=2)
        shared_variance = self._compute_shared_variance(shared, local, information)
        is_imprecise = blocks.merge_values(shared_variance, local_variance) > _MAX_STANDARD_ERROR**2
        is_at_bound = np.abs(blocks.merge_values(shared, local)) == POSITION_BOUND
        return np.asarray(is_imprecise | is_at_bound)

    def _compute_shared_variance(
        self, shared: FloatArray, local: FloatArray, information: FloatArray
    ) -> FloatArray:
        """Return the shared variables' variances, given each block's ``information`` matrix."""
        if not len(shared):
            return shared
        blocks = self._blocks
        all_blocks = np.ones(len(local), dtype=bool)

        def compute_gradient(position: FloatArray) -> FloatArray:
            return self._evaluate_likelihood(blocks.merge_values(position, local), all_blocks)[1]

        step_size = _INFORMATION_DIFFERENCE_STEP
        shifted = [compute_gradient(shared + step) for step in step_size * np.eye(len(shared))]
        # The rows of the full information matrix that belong to the shared variables.
        shared_rows = np.nan_to_num(compute_gradient(shared) - np.array(shifted)) / step_size
        cross_information = np.stack([blocks.gather_local(row) for row in shared_rows], axis=-1)
        # The Schur complement profiles out the local variables, except undetermined directions.
        eigenvalues, eigenvectors = np.linalg.eigh(information)
        inverse_eigenvalues = np.where(eigenvalues > _MAX_STANDARD_ERROR**-2, 1 / eigenvalues, 0)
        projected = eigenvectors.mT @ cross_information
        explained = np.einsum("bij,bi,bik->jk", projected, inverse_eigenvalues, projected)
        schur_complement = shared_rows[:, blocks.shared_indices] - explained
        eigenvalues, eigenvectors = np.linalg.eigh(schur_complement)
        eigenvalues = np.maximum(abs(eigenvalues), _MIN_INFORMATION_EIGENVALUE)
        return np.asarray(eigenvectors**2 @ (1 / eigenvalues))

    def _evaluate_objective(
        self, shared: FloatArray, local: FloatArray, active: BoolArray
    ) -> tuple[FloatArray, float, FloatArray]:
        """Return each block's objective, the shared variables' log prior, and the full gradient."""
        blocks = self._blocks
        position = blocks.merge_values(shared, local)
        block_values, gradient = self._evaluate_likelihood(position, active)
        if not self._use_priors:
            return block_values, 0, gradient
        log_prior = np.zeros(len(position))
        for index, prior in enumerate(self._priors):
            has_prior = blocks.parameter_index == index
            link = self._origin[index] + self._unit[index] * position[has_prior]
            log_prior[has_prior] = prior.compute_log_density(link)
            gradient[has_prior] += self._unit[index] * prior.compute_log_density_gradient(link)
        block_values = block_values + blocks.gather_local(log_prior).sum(1)
        return block_values, log_prior[blocks.shared_indices].sum(), gradient

    def _evaluate_likelihood(
        self, position: FloatArray, active: BoolArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return each block's log-likelihood, and the gradient with respect to ``position``."""
        blocks = self._blocks
        natural_values, derivatives = self._transform_to_natural(position[blocks.variable_index])
        cell_values, natural_gradient = map(
            np.asarray, self._value_and_gradient(natural_values, active[blocks.cell_block])
        )
        cell_gradient = natural_gradient[self._free_indices] * derivatives
        block_values = np.bincount(blocks.cell_block, cell_values)
        gradient = np.bincount(blocks.variable_index.ravel(), cell_gradient.ravel())
        return np.asarray(block_values, dtype=float), np.asarray(gradient, dtype=float)

    def _transform_to_natural(self, position: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Transform ``position``, by free parameter and cell, to the natural scale.

        Returns the values of all parameters, and the free ones' derivatives by ``position``.
        """
        values: dict[str, ArrayLike] = dict(self._hierarchy.fixed)
        derivatives = []
        links = self._origin[:, None] + self._unit[:, None] * position
        for (name, predictor), link in zip(self._hierarchy.predictors.items(), links, strict=True):
            values[name] = predictor.parameter.from_link(link)
            derivatives.append(predictor.parameter.compute_inverse_link_derivative(link))
        rows = np.broadcast_arrays(*(values[name] for name in self._parameter_names))
        return np.array(rows), self._unit[:, None] * np.array(derivatives)


def _may_have_other_maxima(values: FloatArray) -> BoolArray:
    """Apply Boender & Rinnooy Kan's (1987) stopping rule to maxima by start and block.

    After n starts that found w distinct maxima, the expected number is w (n - 1) / (n - w - 2).
    A block needs more starts while that exceeds w + 1/2.
    """
    start_count = len(values)
    gaps = np.diff(np.sort(np.nan_to_num(values, nan=-1e300, neginf=-1e300), axis=0), axis=0)
    distinct_count = 1 + (gaps > _DISTINCT_MAXIMUM_GAP).sum(0)
    threshold = (distinct_count + 0.5) * (start_count - distinct_count - 2)
    return np.asarray(distinct_count * (start_count - 1) > threshold)

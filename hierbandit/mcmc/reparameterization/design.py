"""A hierarchy as dense design arrays at three levels: population, subject and cell.

The linear predictors are linear in the effects, so the arrays are found by evaluating the
hierarchy's equations at unit vectors.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from types import ModuleType
from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit.specification.correlations import Correlations
from hierbandit.specification.equations import (
    PARTIAL_CORRELATIONS,
    Tensor,
    compute_linear_predictors,
    format_variable_name,
    iterate_variables,
)
from hierbandit.specification.hierarchy import Hierarchy
from hierbandit.specification.priors import Prior

NO_SCALE = -1
"""The scale index of an unpooled random effect, whose scale is always 1."""


class Effects(NamedTuple):
    """One value of every random variable, by level.

    Attributes
    ----------
    scales
        The random-effect SDs, and then the odds of the partial correlations.
    common
        The standardized common effects.
    subject, cell
        Standard normal random effects, by slot and subject or cell.
    """

    scales: Tensor
    common: Tensor
    subject: Tensor
    cell: Tensor


class _Location(NamedTuple):
    """A variable's field of `Effects`, and its indices in that field once flattened."""

    field: Literal["scales", "common", "subject", "cell"]
    indices: IntArray


@dataclass(frozen=True)
class HierarchyDesign:
    """The design arrays. Each parameter is in the unit of its ``origin_and_unit``.

    A slot is one random effect that every subject, or every cell, can have.

    Attributes
    ----------
    offset
        By parameter, the linear predictor at zero effects: an unpooled parameter's prior mean.
    common
        The design of the common effects, by parameter, effect and cell.
    subject, subject_scale_index
        The design of the subject-level slots by parameter, slot and cell, and each slot's index in
        ``Effects.scales``. A slot that a subject does not use is an auxiliary standard normal.
    cell, cell_scale_index
        The design of the cell-level slots by parameter and slot, and each slot's scale index.
    cell_subject
        The index of each cell's subject.
    common_priors, scale_priors, scale_unit
        The prior of each common effect and of each scale, and each scale's typical size.
    prior_mean, prior_sd
        A normal approximation to `common_priors`.
    locations
        Where each of the hierarchy's random variables is in `Effects`.
    """

    offset: FloatArray
    common: FloatArray
    prior_mean: FloatArray
    prior_sd: FloatArray
    subject: FloatArray
    subject_scale_index: IntArray
    cell_subject: IntArray
    cell: FloatArray
    cell_scale_index: IntArray
    common_priors: tuple[Prior, ...]
    scale_priors: tuple[Prior, ...]
    scale_unit: FloatArray
    correlations: Correlations
    locations: dict[str, _Location]

    @classmethod
    def from_hierarchy(cls, hierarchy: Hierarchy) -> "HierarchyDesign":
        """Assign the hierarchy's variables to levels, and compute each level's design."""
        cell_subject = pd.factorize(hierarchy.cells["subject"])[0]
        locations, scale_indices = _locate_random_effects(hierarchy, cell_subject)
        common_priors: list[Prior] = []
        sd_priors: list[Prior] = []
        for variable in iterate_variables(hierarchy):
            if variable.kind == "common":
                indices = len(common_priors) + np.arange(len(variable.priors))
                locations[variable.name] = _Location("common", indices)
                common_priors += variable.priors
            elif variable.kind == "sd":
                locations[variable.name] = _Location("scales", np.array(len(sd_priors)))
                sd_priors += variable.priors
        correlations = hierarchy.correlations
        pair_count = len(correlations.pairs)
        if pair_count:
            indices = len(sd_priors) + np.arange(pair_count)
            locations[PARTIAL_CORRELATIONS] = _Location("scales", indices)

        units = {
            name: predictor.specification.origin_and_unit[1]
            for name, predictor in hierarchy.predictors.items()
        }
        shapes = Effects(
            (len(sd_priors) + pair_count,),
            (len(common_priors),),
            (len(scale_indices["subject"]), int(cell_subject.max()) + 1),
            (len(scale_indices["cell"]), len(cell_subject)),
        )
        offset, common, subject, cell = _evaluate_designs(hierarchy, locations, shapes, units)
        prior_mean, prior_sd = np.reshape(
            [prior.location_and_scale for prior in common_priors], (-1, 2)
        ).T
        sd_units = [units[name] for name, _ in hierarchy.pooled_random_effects]
        return cls(
            offset=offset[:, 0, 0],
            common=common,
            prior_mean=prior_mean,
            prior_sd=prior_sd,
            subject=subject,
            subject_scale_index=np.array(scale_indices["subject"], dtype=int),
            cell_subject=cell_subject,
            cell=cell[..., 0],
            cell_scale_index=np.array(scale_indices["cell"], dtype=int),
            common_priors=tuple(common_priors),
            scale_priors=(*sd_priors, *correlations.priors),
            scale_unit=np.array(sd_units + [1.0] * pair_count),
            correlations=correlations,
            locations=locations,
        )

    @cached_property
    def shapes(self) -> Effects:
        """The shape of each field of `Effects`."""
        return Effects(
            (len(self.scale_priors),),
            self.prior_mean.shape,
            (len(self.subject_scale_index), int(self.cell_subject.max()) + 1),
            (len(self.cell_scale_index), len(self.cell_subject)),
        )

    @cached_property
    def size(self) -> int:
        """The number of coordinates in a position."""
        return sum(int(np.prod(shape)) for shape in self.shapes)

    @cached_property
    def population_size(self) -> int:
        """The number of population-level coordinates, which come first in a position."""
        return int(self.shapes.scales[0] + self.shapes.common[0])

    @property
    def is_odds(self) -> BoolArray:
        """The mask of the scales that are odds of partial correlations."""
        return np.arange(len(self.scale_priors)) >= len(self.correlations.labels)

    @property
    def subject_index(self) -> IntArray:
        """The indices of each subject's coordinates in a position, padded with `size`."""
        _, _, subject, cell = self.split(np.arange(self.size))
        rank = _count_within_groups(self.cell_subject)
        cells = np.full((subject.shape[1], rank.max() + 1, len(cell)), self.size)
        cells[self.cell_subject, rank] = cell.T
        return np.hstack([subject.T, cells.reshape(len(cells), -1)])

    @property
    def block_index(self) -> IntArray:
        """For each coordinate, 0 if it is population-level, or else its subject's index plus 1."""
        subject_index = self.subject_index
        blocks = np.zeros(self.size + 1, dtype=np.int64)
        blocks[subject_index] = np.arange(len(subject_index))[:, None] + 1
        return blocks[:-1]

    @cached_property
    def is_auxiliary(self) -> BoolArray:
        """The mask of the entries of ``Effects.subject`` that are no variable of the model."""
        mask = np.ones(self.shapes.subject, dtype=bool)
        for field, indices in self.locations.values():
            if field == "subject":
                mask.flat[indices] = False
        return mask

    def split(self, position: Tensor) -> Effects:
        """Split a flat `position` into levels."""
        bounds = pairwise(np.cumsum([0, *map(np.prod, self.shapes)]))
        return Effects._make(
            position[start:stop].reshape(shape)
            for (start, stop), shape in zip(bounds, self.shapes, strict=True)
        )

    def to_unconstrained(self, effects: Effects, xp: ModuleType = jnp) -> dict[str, Tensor]:
        """Return each variable's unconstrained value. `effects` may have a leading batch axis."""
        return _gather_variables(self.locations, effects._replace(scales=xp.log(effects.scales)))

    def from_unconstrained(
        self, values: Mapping[str, FloatArray], rng: np.random.Generator
    ) -> Effects:
        """Invert `to_unconstrained` for a batch of `values`. `rng` draws the auxiliary slots."""
        draw_count = len(next(iter(values.values())))
        effects = Effects._make(np.empty((draw_count, *shape)) for shape in self.shapes)
        auxiliary_shape = (draw_count, int(self.is_auxiliary.sum()))
        effects.subject[:, self.is_auxiliary] = rng.standard_normal(auxiliary_shape)
        for name, (field, indices) in self.locations.items():
            getattr(effects, field).reshape(draw_count, -1)[:, indices] = values[name]
        return effects._replace(scales=np.exp(effects.scales))

    def compute_loadings(self, scales: Tensor, xp: ModuleType = jnp) -> tuple[Tensor, Tensor]:
        """Return the factors of the random effects: a matrix for subjects, a vector for cells."""
        sds, index = xp.append(scales, 1), self.subject_scale_index
        subject = xp.diag(_take(sds, index))
        if self.correlations.pairs:
            odds = scales[len(self.correlations.labels) :]
            factor = self.correlations.compute_cholesky_factor(odds, xp)
            # Several slots of one random effect are independent of each other.
            can_correlate = (index[:, None] != index) | np.eye(len(index), dtype=bool)
            subject = sds[index, None] * factor[index][:, index] * can_correlate
        return subject, _take(sds, self.cell_scale_index)

    def widen_cell_scales(self, scales: FloatArray) -> FloatArray:
        """Raise each cell-level SD to the largest subject-level SD of the same parameter."""
        sds = np.append(scales, 1)
        is_same_parameter = (self.cell != 0).T @ self.subject.any(-1)
        largest = (is_same_parameter * sds[self.subject_scale_index]).max(1, initial=0)
        sds[self.cell_scale_index] = np.maximum(sds[self.cell_scale_index], largest)
        return sds[:-1]

    def compute_subject_design(self, scales: Array) -> Array:
        """Return the design of ``Effects.subject`` under `scales`, by parameter, slot and cell."""
        loading: Array = self.compute_loadings(scales)[0]
        if self.correlations.pairs:
            return (loading[..., None] * self.subject[:, :, None]).sum(1)
        return jnp.diag(loading)[:, None] * self.subject

    def compute_linear_predictors(self, effects: Effects) -> Array:
        """Return the linear predictors, by parameter and cell."""
        cell = effects.cell * self.compute_loadings(effects.scales)[1][:, None]
        shared = self.offset[:, None] + multiply_batched(self.common, effects.common[:, None])
        shared += multiply_batched(
            self.compute_subject_design(effects.scales), effects.subject[:, self.cell_subject]
        )
        return multiply_batched(self.cell[..., None], cell) + shared

    def compute_subject_log_prior(self, effects: Effects) -> Array:
        """Return the log density of each subject's random effects, up to a constant."""
        log_prior: Array = -(effects.subject**2).sum(0) / 2
        return log_prior.at[self.cell_subject].add(-(effects.cell**2).sum(0) / 2)

    def select_parameter(self, row: int) -> tuple["HierarchyDesign", Effects]:
        """Return the design of the parameter in `row`, and its effects' indices at each level."""
        common = np.flatnonzero(self.common[row].any(axis=1))
        subject = np.flatnonzero(self.subject[row].any(axis=1))
        cell = np.flatnonzero(self.cell[row])
        if self.subject_index.size:  # Moving a common effect would make subjects dependent.
            common = common[:0]
        design = replace(
            self,
            offset=np.zeros(1),
            common=self.common[[row]][:, common],
            prior_mean=np.zeros(len(common)),
            prior_sd=self.prior_sd[common],
            subject=self.subject[[row]][:, subject],
            subject_scale_index=self.subject_scale_index[subject],
            cell=self.cell[[row]][:, cell],
            cell_scale_index=self.cell_scale_index[cell],
        )
        return design, Effects(None, common, subject, cell)


def multiply_batched(matrices: Tensor, vectors: Tensor) -> Array:
    """Multiply `matrices` (i, j, batch) by `vectors` (j, batch). XLA vectorizes the last axis."""
    return jnp.sum(matrices * vectors, axis=1)


def _locate_random_effects(
    hierarchy: Hierarchy, cell_subject: IntArray
) -> tuple[dict[str, _Location], dict[str, list[int]]]:
    """Return the location of each ``z`` variable, and the scale index of each level's slots."""
    cell_count, subject_count = len(cell_subject), int(cell_subject.max()) + 1
    pooled = [format_variable_name(*pair, "z") for pair in hierarchy.pooled_random_effects]
    locations = {}
    scale_indices: dict[str, list[int]] = {"subject": [], "cell": []}
    for parameter_name, predictor in hierarchy.predictors.items():
        for effect in predictor.random_effects:
            name = format_variable_name(parameter_name, effect, "z")
            scale_index = pooled.index(name) if name in pooled else NO_SCALE
            is_independent = scale_index not in hierarchy.correlations.correlated_indices
            if (
                len(effect.group_labels) == cell_count
                and (effect.slope == 1).all()
                and is_independent
            ):
                first_index = len(scale_indices["cell"]) * cell_count
                locations[name] = _Location("cell", first_index + np.arange(cell_count))
                scale_indices["cell"].append(scale_index)
            else:
                group_subject = cell_subject[np.unique(effect.group_index, return_index=True)[1]]
                rank = _count_within_groups(group_subject)
                slot = len(scale_indices["subject"]) + rank
                locations[name] = _Location("subject", slot * subject_count + group_subject)
                scale_indices["subject"] += [scale_index] * (rank.max() + 1)
    return locations, scale_indices


def _evaluate_designs(
    hierarchy: Hierarchy,
    locations: Mapping[str, _Location],
    shapes: Effects,
    units: Mapping[str, float],
) -> list[FloatArray]:
    """Return the offset and the three levels' designs, each by parameter, slot and cell."""
    slot_counts = [1, *(shape[0] for shape in shapes[1:])]
    unit_vectors = np.split(np.eye(sum(slot_counts)), np.cumsum(slot_counts)[:-1], axis=1)
    _, common, subject, cell = unit_vectors
    # SDs of 1, and odds of 1, which are correlations of 0.
    effects = Effects(
        np.ones((len(common), *shapes.scales)),
        common,
        np.repeat(subject[..., None], shapes.subject[1], axis=-1),
        np.repeat(cell[..., None], shapes.cell[1], axis=-1),
    )
    by_name = compute_linear_predictors(hierarchy, _gather_variables(locations, effects))
    linear = np.array([by_name[name] / unit for name, unit in units.items()])
    linear[:, 1:] -= linear[:, :1]
    return np.split(linear, np.cumsum(slot_counts)[:-1], axis=1)


def _gather_variables(locations: Mapping[str, _Location], effects: Effects) -> dict[str, Tensor]:
    batch_shape = effects.common.shape[:-1]
    return {
        name: _take(getattr(effects, field).reshape(*batch_shape, -1), indices)
        for name, (field, indices) in locations.items()
    }


def _count_within_groups(group_index: IntArray) -> IntArray:
    return np.asarray(pd.Series(group_index).groupby(group_index).cumcount(), dtype=np.int64)


def _take(array: Tensor, indices: IntArray) -> Tensor:
    """Index the last axis, by a slice if possible, since a gather is slow to compile."""
    if indices.ndim == 1 and len(indices) and indices[0] >= 0 and (np.diff(indices) == 1).all():
        return array[..., indices[0] : indices[-1] + 1]
    return array[..., indices if indices.ndim else int(indices)]

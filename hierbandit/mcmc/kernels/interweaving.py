"""Update the hyperparameters in the centered parameterization, with all cells' parameters fixed.

The likelihood does not change, so an update does not evaluate it, and is unaffected by its
high-curvature regions. This kernel mixes best where the data determine the subjects' parameters,
and NUTS in the reparameterized coordinates where they do not. Alternating the two is the
interweaving strategy of Yu & Meng (2011).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit.mcmc.reparameterization.design import Effects, HierarchyDesign

type _Level = Literal["subject", "cell"]

_GRID_SIZE = 32
# The range of the grid's spacing, in approximate conditional standard deviations.
_GRID_SPACING_RANGE = (0.2, 0.6)


class _Compensation(NamedTuple):
    """Random effects that cancel a change in the common effect ``common_index``.

    Raising it by 1, and lowering those in ``slot`` of ``level`` by ``weights``, changes no cell.
    """

    common_index: int
    level: _Level
    slot: int
    weights: FloatArray


@dataclass(frozen=True)
class InterweavingKernel:
    """Griddy Gibbs updates of random-effect SDs, correlations and compensable common effects.

    ``is_slot_used`` marks the subject-level random effects (slot, subject) that enter any cell.
    """

    design: HierarchyDesign
    compensations: list[_Compensation]
    is_slot_used: BoolArray

    @classmethod
    def from_design(cls, design: HierarchyDesign) -> "InterweavingKernel":
        """Build the kernel, with a compensation for each common effect that has one."""
        compensations = [
            compensation
            for common_index in range(design.common.shape[1])
            if (compensation := _find_compensation(design, common_index)) is not None
        ]
        is_slot_used = np.zeros(design.shapes.subject, dtype=bool)
        np.logical_or.at(is_slot_used.T, design.cell_subject, design.subject.any(0).T)
        return cls(design, compensations, is_slot_used)

    def update_hyperparameters(self, effects: Effects, rng: np.random.Generator) -> Effects:
        """Return an updated copy of ``effects`` that gives every cell the same parameters."""
        effects = Effects._make(map(np.array, effects))
        correlations = self.design.correlations
        subject_loading, cell_loading = self.design.compute_loadings(effects.scales, np)
        inverse_loadings = {
            "subject": np.linalg.inv(subject_loading),
            "cell": np.diag(1 / cell_loading),
        }
        for compensation in self.compensations:
            direction = inverse_loadings[compensation.level][:, compensation.slot]
            self._update_common_effect(effects, compensation, direction, rng)
        for sd_index in range(len(correlations.labels)):
            if sd_index not in correlations.correlated_indices:
                self._update_sd(effects, sd_index, rng)
        for block in correlations.blocks:
            self._update_covariance(effects, list(block), rng)
        return effects

    def _update_common_effect(
        self,
        effects: Effects,
        compensation: _Compensation,
        direction: FloatArray,
        rng: np.random.Generator,
    ) -> None:
        """Shift a common effect, and the standardized random effects that cancel it, in place."""
        index = compensation.common_index
        prior = self.design.common_priors[index]
        noise = getattr(effects, compensation.level)
        noise_slope = np.outer(direction, compensation.weights)
        gradient = np.vdot(noise, noise_slope)
        precision = np.vdot(noise_slope, noise_slope)

        def compute_log_density(shift: FloatArray) -> FloatArray:
            log_prior = prior.compute_log_density(effects.common[index] + shift)
            return np.asarray(log_prior + shift * gradient - shift**2 * precision / 2)

        conditional_sd = (precision + self.design.prior_sd[index] ** -2) ** -0.5
        shift = _draw_grid_step(compute_log_density, conditional_sd, rng)
        effects.common[index] += shift
        noise -= shift * noise_slope

    def _update_sd(self, effects: Effects, sd_index: int, rng: np.random.Generator) -> None:
        """Rescale the SD of uncorrelated random effects, and inversely their noise, in place."""
        design = self.design
        subject_mask = (design.subject_scale_index == sd_index)[:, None] & self.is_slot_used
        cell_mask = design.cell_scale_index == sd_index
        noise = np.append(effects.subject[subject_mask], effects.cell[cell_mask])

        def compute_log_density(log_factor: FloatArray) -> FloatArray:
            sd = effects.scales[sd_index] * np.exp(log_factor)
            return np.asarray(
                design.scale_priors[sd_index].compute_log_density(sd)
                - (len(noise) - 1) * log_factor
                - np.exp(-2 * log_factor) * (noise @ noise) / 2
            )

        factor = np.exp(_draw_grid_step(compute_log_density, (2 * len(noise)) ** -0.5, rng))
        effects.scales[sd_index] *= factor
        effects.subject[subject_mask] /= factor
        effects.cell[cell_mask] /= factor

    def _update_covariance(
        self, effects: Effects, block: list[int], rng: np.random.Generator
    ) -> None:
        """Update each SD and partial correlation of a ``block`` of random effects, in place."""
        design = self.design
        correlations = design.correlations
        scales = effects.scales
        sd_count = len(correlations.labels)
        slots = [design.subject_scale_index.tolist().index(sd_index) for sd_index in block]

        def compute_loading(scales: FloatArray) -> FloatArray:
            cholesky = correlations.compute_cholesky_factor(scales[..., sd_count:], np)
            return np.asarray(scales[..., block, None] * cholesky[..., block, :][..., block])

        random_effects = compute_loading(scales) @ effects.subject[slots]
        scatter = random_effects @ random_effects.T
        subject_count = random_effects.shape[1]

        def compute_log_density(scale_index: int, log_factor: FloatArray) -> FloatArray:
            grid = scales * np.exp(np.outer(log_factor, np.arange(len(scales)) == scale_index))
            inverse_loading = np.linalg.inv(compute_loading(grid))
            log_determinant = np.log(np.diagonal(inverse_loading, axis1=1, axis2=2)).sum(1)
            prior = design.scale_priors[scale_index]
            log_prior = prior.compute_log_density(grid[:, scale_index]) + log_factor
            sum_of_squares = (inverse_loading @ scatter * inverse_loading).sum((1, 2))
            return np.asarray(log_prior + subject_count * log_determinant - sum_of_squares / 2)

        odds_indices = [
            sd_count + pair_index
            for pair_index, pair in enumerate(correlations.pairs)
            if pair[0] in block
        ]
        for scale_index in block + odds_indices:
            is_sd = scale_index < sd_count
            conditional_sd = (2 * subject_count) ** -0.5 if is_sd else 2 * subject_count**-0.5
            step = _draw_grid_step(partial(compute_log_density, scale_index), conditional_sd, rng)
            scales[scale_index] *= np.exp(step)
        effects.subject[slots] = np.linalg.solve(compute_loading(scales), random_effects)


def _find_compensation(design: HierarchyDesign, common_index: int) -> _Compensation | None:
    """Return the first slot whose design spans that of the common effect ``common_index``."""
    common_design = design.common[:, common_index]
    cell_index = np.arange(len(design.cell_subject))
    slots: list[tuple[_Level, int, FloatArray, IntArray]] = [
        ("subject", slot, design.subject[:, slot], design.cell_subject)
        for slot in range(len(design.subject_scale_index))
    ]
    slots += [
        ("cell", slot, design.cell[:, [slot]], cell_index)
        for slot in range(len(design.cell_scale_index))
    ]
    for level, slot, slot_design, group_index in slots:
        # Least squares within each group: a subject, or a cell.
        squares = np.broadcast_to((slot_design**2).sum(0), len(group_index))
        cross_products = np.bincount(group_index, (slot_design * common_design).sum(0))
        weights = cross_products / (np.bincount(group_index, squares) + 1e-300)
        residuals = slot_design * weights[group_index] - common_design
        if np.abs(residuals).max() < 1e-13 * np.abs(common_design).max():
            return _Compensation(common_index, level, slot, weights)
    return None


def _draw_grid_step(
    compute_log_density: Callable[[FloatArray], FloatArray],
    conditional_sd: float,
    rng: np.random.Generator,
) -> float:
    """Draw a step from a grid that has 0 at a uniformly random index, which makes it reversible."""
    offsets = np.arange(_GRID_SIZE) - rng.integers(_GRID_SIZE)
    steps = offsets * conditional_sd * rng.uniform(*_GRID_SPACING_RANGE)
    return float(steps[np.argmax(compute_log_density(steps) + rng.gumbel(size=_GRID_SIZE))])

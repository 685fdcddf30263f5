"""The compiled posterior, evaluated at batches of positions on a pool of threads."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax import Array

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit._utils.batching import map_and_stack
from hierbandit._utils.compilation import compile_once
from hierbandit.likelihood import Likelihood
from hierbandit.mcmc.chains import FocusedSweeps, Target
from hierbandit.mcmc.density import ReparameterizedDensity
from hierbandit.mcmc.kernels.interweaving import InterweavingKernel
from hierbandit.mcmc.reparameterization.design import Effects
from hierbandit.mcmc.reparameterization.estimation import GradientSample
from hierbandit.mcmc.reparameterization.transform import (
    Reparameterization,
    build_identity_reparameterization,
    transform_inverse,
)
from hierbandit.specification.hierarchy import Hierarchy

# A call costs as much as a small study's likelihood, so each takes this many positions.
_BATCH_SIZE = 16


class Posterior:
    """The operations that the kernels and the warm-up need of a posterior."""

    def __init__(self, hierarchy: Hierarchy, likelihood: Likelihood, workers: Executor) -> None:
        self._workers = workers
        self._density = density = ReparameterizedDensity.from_hierarchy(hierarchy, likelihood)
        self.design = design = density.design
        self.ridge = density.links.ridge
        self.evaluation_count = 0
        self._count_lock = threading.Lock()

        example = build_identity_reparameterization(design)
        position, positions = np.zeros(design.size), np.zeros((_BATCH_SIZE, design.size))
        self._evaluate_density = self._compile(density.evaluate, example, position)
        self._linearize = self._compile(density.linearize, example, position)
        self._evaluate_subject_batch = self._compile(
            density.evaluate_subject_batch, example, positions, np.int64(0)
        )
        self._transform_inverse = self._compile(
            partial(transform_inverse, design, self.ridge), example, design.split(position)
        )
        self._interweaving = InterweavingKernel.from_design(design)

    def build_target(self, reparameterization: Reparameterization) -> Target:
        """Return the density under `reparameterization`."""
        reparameterization = jax.device_put(reparameterization)

        def evaluate(position: FloatArray) -> tuple[Array, Array]:
            return self._evaluate(reparameterization, position)[:2]

        def evaluate_subjects(positions: FloatArray) -> FloatArray:
            return np.asarray(self._evaluate_subjects(map, reparameterization, positions).sum(0))

        def evaluate_as_one_block(positions: FloatArray) -> FloatArray:
            return np.array([evaluate(position)[:1] for position in positions])

        def update_hyperparameters(position: FloatArray, rng: np.random.Generator) -> FloatArray:
            effects = self.compute_effects(reparameterization, position)
            effects = self._interweaving.update_hyperparameters(effects, rng)
            return np.asarray(self._transform_inverse(reparameterization, effects))

        subject_index = self.design.subject_index
        if subject_index.size:
            return Target(evaluate, evaluate_subjects, subject_index, update_hyperparameters)
        # Without random effects, a Metropolis step proposes all coordinates together.
        return Target(evaluate, evaluate_as_one_block, np.arange(self.design.size)[None])

    def build_focus(
        self, reparameterization: Reparameterization, subjects: IntArray, sweeps: int
    ) -> FocusedSweeps:
        """Return `sweeps` extra Metropolis steps that evaluate only the cells of `subjects`."""
        cells = np.flatnonzero(np.isin(self.design.cell_subject, subjects))
        likelihood = self._density.likelihood.select_cells(cells)

        def evaluate_batch(reparameterization: Reparameterization, positions: Array) -> Array:
            evaluate = partial(
                self._density.evaluate_subjects, likelihood, cells, reparameterization, positions[0]
            )
            terms: Array = jax.lax.map(evaluate, positions, batch_size=_BATCH_SIZE)
            return terms.sum(1)[:, subjects]

        reparameterization = jax.device_put(reparameterization)
        example = np.zeros((sweeps + 1, self.design.size))
        compiled = compile_once(evaluate_batch, reparameterization, example)
        return FocusedSweeps(
            subjects, sweeps, lambda positions: np.asarray(compiled(reparameterization, positions))
        )

    def compute_effects(
        self, reparameterization: Reparameterization, position: FloatArray
    ) -> Effects:
        """Return the effects at `position`."""
        return Effects._make(map(np.asarray, self._linearize(reparameterization, position).effects))

    def draw_subjects(
        self,
        reparameterization: Reparameterization,
        population: Effects,
        position_count: int,
        rng: np.random.Generator,
    ) -> FloatArray:
        """Return positions with the hyperparameters of `population`, and subjects drawn from it."""
        noise = map(self.design.split, rng.standard_normal((position_count, self.design.size)))
        effects = [population._replace(subject=draw.subject, cell=draw.cell) for draw in noise]
        return self._compute_positions(reparameterization, effects)

    def permute_subjects(
        self,
        reparameterization: Reparameterization,
        positions: FloatArray,
        rng: np.random.Generator,
    ) -> FloatArray:
        """Return `positions` with the random effects of each permuted among the subjects."""
        reparameterization = jax.device_put(reparameterization)
        subject_index = self.design.subject_index

        def permute(position: FloatArray) -> Effects:
            effects = self.compute_effects(reparameterization, position)
            padded = np.concatenate([*map(np.ravel, effects), [0]])
            padded[subject_index] = padded[rng.permutation(subject_index)]
            return self.design.split(padded)

        return self._compute_positions(reparameterization, list(map(permute, positions)))

    def compute_subject_log_densities(
        self, reparameterization: Reparameterization, positions: FloatArray
    ) -> FloatArray:
        """Return the log priors and the log-likelihoods, each by position and subject.

        All `positions` must have the same population-level coordinates.
        """
        reparameterization = jax.device_put(reparameterization)
        return self._evaluate_subjects(self._workers.map, reparameterization, positions)

    def compute_gradients(
        self, reparameterization: Reparameterization, positions: FloatArray
    ) -> FloatArray:
        """Return the log density's gradient at `positions`, by chain and draw."""
        evaluate = partial(self._evaluate, jax.device_put(reparameterization))
        gradients: FloatArray = map_and_stack(
            self._workers, lambda position: evaluate(position)[1], np.concatenate(positions)
        )
        return gradients.reshape(positions.shape)

    def sample_gradients(
        self, reparameterization: Reparameterization, positions: FloatArray
    ) -> GradientSample:
        """Return the gradients of the likelihood and of the ridge at `positions`."""
        reparameterization = jax.device_put(reparameterization)
        points, input_gradient = map_and_stack(
            self._workers,
            lambda position: (
                self._linearize(reparameterization, position),
                self._evaluate(reparameterization, position)[2],
            ),
            positions,
        )
        return self._density.links.build_gradient_sample(points, input_gradient)

    def convert_positions(
        self, source: Reparameterization, target: Reparameterization, positions: FloatArray
    ) -> FloatArray:
        """Convert `positions` from the coordinates of `source` to those of `target`."""
        source, target = jax.device_put((source, target))
        converted: FloatArray = map_and_stack(
            self._workers,
            lambda position: self._transform_inverse(
                target, self._linearize(source, position).effects
            ),
            positions.reshape(-1, self.design.size),
        )
        return converted.reshape(positions.shape)

    def compute_unconstrained_draws(
        self, reparameterization: Reparameterization, positions: FloatArray
    ) -> dict[str, FloatArray]:
        """Return the model's unconstrained variables at `positions`, by chain and draw."""
        linearize = partial(self._linearize, jax.device_put(reparameterization))
        effects = map_and_stack(
            self._workers, lambda position: linearize(position).effects, np.concatenate(positions)
        )
        return {
            name: values.reshape(*positions.shape[:2], *values.shape[1:])
            for name, values in self.design.to_unconstrained(effects, np).items()
        }

    def _compile(self, function: Callable[..., Any], *example: object) -> Callable[..., Any]:
        """Compile `function` in the background. Only its first call waits for that."""
        get_program = cache(self._workers.submit(compile_once, function, *example).result)
        return lambda *arguments: get_program()(*arguments)

    def _compute_positions(
        self, reparameterization: Reparameterization, effects: list[Effects]
    ) -> FloatArray:
        transform = partial(self._transform_inverse, jax.device_put(reparameterization))
        positions: FloatArray = map_and_stack(self._workers, transform, effects)
        return positions

    def _evaluate(
        self, reparameterization: Reparameterization, position: FloatArray
    ) -> tuple[Array, Array, Array]:
        with self._count_lock:
            self.evaluation_count += 1
        results: tuple[Array, Array, Array] = self._evaluate_density(reparameterization, position)
        return results

    def _evaluate_subjects(
        self,
        mapper: Callable[..., Iterable[FloatArray]],
        reparameterization: Reparameterization,
        positions: FloatArray,
    ) -> FloatArray:
        def evaluate_batch(start: int) -> FloatArray:
            batch = positions[start : start + _BATCH_SIZE]
            padded = np.resize(batch, (_BATCH_SIZE, self.design.size))
            terms = self._evaluate_subject_batch(reparameterization, padded, np.int64(len(batch)))
            return np.asarray(terms)[: len(batch)]

        batches = mapper(evaluate_batch, range(0, len(positions), _BATCH_SIZE))
        return np.concatenate(list(batches)).swapaxes(0, 1)

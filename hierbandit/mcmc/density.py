"""The posterior density in the sampler's coordinates, as pure JAX functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from hierbandit._utils.arrays import IntArray
from hierbandit.likelihood import Likelihood
from hierbandit.mcmc.reparameterization.design import Effects, HierarchyDesign
from hierbandit.mcmc.reparameterization.links import Linearization, Links
from hierbandit.mcmc.reparameterization.transform import Reparameterization, transform_forward
from hierbandit.pymc_backend.jax_conversion import LogDensity, convert_log_density
from hierbandit.pymc_backend.model_builder import build_model
from hierbandit.specification.hierarchy import Hierarchy


@dataclass(frozen=True, eq=False)
class ReparameterizedDensity:
    """The PyMC model's density, composed with a `Reparameterization` that each method takes."""

    design: HierarchyDesign
    links: Links
    likelihood: Likelihood
    model_density: Callable[[Mapping[str, Array]], LogDensity]

    @classmethod
    def from_hierarchy(
        cls, hierarchy: Hierarchy, likelihood: Likelihood
    ) -> "ReparameterizedDensity":
        """Build and convert the PyMC model. PyTensor's rewriting is not thread-safe."""
        return cls(
            HierarchyDesign.from_hierarchy(hierarchy),
            Links(hierarchy, likelihood.agent),
            likelihood,
            convert_log_density(build_model(hierarchy, likelihood)),
        )

    def evaluate(
        self, reparameterization: Reparameterization, position: Array
    ) -> tuple[Array, Array, Array]:
        """Return the log density, its gradient, and the likelihood's gradient in its inputs."""

        def transform(position: Array) -> tuple[dict[str, Array], Array]:
            effects, log_correction = self._transform(reparameterization, position)
            if self.design.is_auxiliary.any():  # The PyMC model has no prior for these slots.
                log_correction -= (effects.subject[self.design.is_auxiliary] ** 2).sum() / 2
            return self.design.to_unconstrained(effects), log_correction

        (values, log_correction), pull_back = jax.vjp(transform, position)
        density = self.model_density(values)
        (gradient,) = pull_back((density.gradient, jnp.ones(())))
        return density.value + log_correction, gradient, density.input_gradient

    def linearize(self, reparameterization: Reparameterization, position: Array) -> Linearization:
        """Return the effects at `position`, with the derivatives of the links and the ridge."""
        return self.links.linearize(self.design, self._transform(reparameterization, position)[0])

    def evaluate_subject_batch(
        self, reparameterization: Reparameterization, positions: Array, position_count: Array
    ) -> Array:
        """Apply `evaluate_subjects` to the first `position_count` positions, ignoring padding."""
        evaluate = partial(
            self.evaluate_subjects, self.likelihood, slice(None), reparameterization, positions[0]
        )
        terms: Array = jax.lax.fori_loop(
            0,
            position_count,
            lambda index, terms: terms.at[index].set(evaluate(positions[index])),
            jnp.zeros((len(positions), 2, self.design.shapes.subject[1])),
        )
        return terms

    def evaluate_subjects(
        self,
        likelihood: Likelihood,
        cells: IntArray | slice,
        reparameterization: Reparameterization,
        population_position: Array,
        subject_position: Array,
    ) -> Array:
        """Return each subject's log prior, and the log-likelihood of their cells among `cells`.

        The population-level coordinates come from one position and the subjects' from another, so
        a loop over `subject_position` computes whatever depends on the population only once.
        """
        design, size = self.design, self.design.population_size
        position = jnp.append(population_position[:size], subject_position[size:])
        effects, _ = self._transform(reparameterization, position)
        linear = design.compute_linear_predictors(effects)[:, cells]
        by_cell = likelihood.value(self.links.compute_inputs(linear))
        log_prior = design.compute_subject_log_prior(effects)
        log_likelihood = jnp.zeros_like(log_prior).at[design.cell_subject[cells]].add(by_cell)
        return jnp.stack([log_prior, log_likelihood])

    def _transform(
        self, reparameterization: Reparameterization, position: Array
    ) -> tuple[Effects, Array]:
        return transform_forward(self.design, self.links.ridge, reparameterization, position)

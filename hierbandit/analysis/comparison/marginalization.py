"""Marginalize each subject's random effects, given the hyperparameters, by importance sampling.

The posterior draw of a subject's random effects is one of the importance samples. Ratios of the
integrals are then exact importance weights for leaving data out, at any sample size: their Monte
Carlo error lowers the precision, which Pareto k shows, but adds no bias.
"""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.special import logsumexp

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit._utils.batching import map_and_stack
from hierbandit._utils.compilation import compile_once
from hierbandit.likelihood import Likelihood
from hierbandit.mcmc.draws import merge_chains
from hierbandit.mcmc.kernels.independence_metropolis import MixtureProposal, select_candidates
from hierbandit.mcmc.reparameterization.design import Effects, HierarchyDesign
from hierbandit.mcmc.reparameterization.estimation import clip_gradients, estimate_by_regression
from hierbandit.mcmc.reparameterization.links import Linearization, Links
from hierbandit.mcmc.reparameterization.transform import (
    Reparameterization,
    build_identity_reparameterization,
    compute_subject_log_jacobian,
    transform_forward,
    transform_inverse,
)
from hierbandit.results.fit import Fit
from hierbandit.results.pointwise import Units, add_jitter, thin_draws

_MAX_DRAW_COUNT = 1000
_GRADIENT_DRAW_COUNT = 300
# The number of samples from the proposal, for each posterior draw.
_SAMPLE_COUNT = 7
_ADAPTATION_SAMPLE_COUNT = 3
_ADAPTATION_ROUNDS = 10
_MIN_LOG_WEIGHT = -1e300

type _LogLikelihoodFunction = Callable[[Array], tuple[FloatArray, FloatArray]]
"""Maps the agent's inputs by cell to the log-likelihood of each subject and of selected units."""


class _ImportanceSample(NamedTuple):
    """A posterior draw and then the samples from the proposal, along the first axis."""

    positions: FloatArray
    subject_log_weights: FloatArray
    unit_log_likelihood: FloatArray


class SubjectIntegrator:
    """Integrals over the random effects. The first axis of each result is over thinned draws.

    Attributes
    ----------
    has_random_effects
        Whether there is anything to marginalize.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._rng = np.random.default_rng(fit.options.seed)
        self._design = design = HierarchyDesign.from_hierarchy(fit.hierarchy)
        self._links = links = Links(fit.hierarchy, fit.agent)
        self._likelihood = Likelihood.from_trials(fit.agent, fit.trials, fit.hierarchy.game_cell)
        self.has_random_effects = bool(design.subject_index.size)

        stacked = design.from_unconstrained(merge_chains(fit.draws.unconstrained), self._rng)
        draws = [Effects(*draw) for draw in zip(*stacked, strict=True)]
        with ThreadPoolExecutor(fit.options.core_count) as executor:
            reparameterization = jax.device_put(
                fit.draws.importance_coordinates or self._estimate_coordinates(draws, executor)
            )
            self._compute_position = compile_once(
                partial(transform_inverse, design, links.ridge, reparameterization), draws[0]
            )
            positions = map_and_stack(executor, self._compute_position, draws)
        self._positions = thin_draws(positions, _MAX_DRAW_COUNT)
        # A proposal favours the draws to which it was fitted, so each half uses the other's.
        halves = np.array_split(positions, 2) if self.has_random_effects else []
        self._proposals = [
            MixtureProposal.fit(design.subject_index, half, self._rng) for half in reversed(halves)
        ]

        def compute_inputs_and_log_prior(position: Array) -> tuple[Array, Array]:
            effects, _ = transform_forward(design, links.ridge, reparameterization, position)
            log_jacobian = compute_subject_log_jacobian(design, reparameterization, effects.scales)
            inputs = links.compute_inputs(design.compute_linear_predictors(effects))
            return inputs, design.compute_subject_log_prior(effects) + log_jacobian

        self._compute_inputs_and_log_prior = compile_once(
            compute_inputs_and_log_prior, self._positions[0]
        )

    def compute_subject_evidence(self) -> tuple[FloatArray, FloatArray]:
        """Return each subject's log evidence, with the posterior draw (for LOO) and without it."""
        log_weights = self._compute_subject_log_weights(self._positions)
        return (
            add_jitter(log_mean_exp(log_weights, axis=1)),
            self._average_proposal_samples(log_weights),
        )

    def compute_subject_evidence_given(self, scales: FloatArray, common: FloatArray) -> FloatArray:
        """Return each subject's log evidence under the draws from `extract_hyperparameters`."""
        zeros = Effects._make(map(np.zeros, self._design.shapes))
        positions = [
            self._compute_position(zeros._replace(scales=scales_draw, common=common_draw))
            for scales_draw, common_draw in zip(scales, common, strict=True)
        ]
        log_weights = self._compute_subject_log_weights(np.array(positions))
        return self._average_proposal_samples(log_weights)

    def compute_unit_terms(
        self, units: Units, unit_indices: IntArray, adapt: bool, is_held_out: bool = False
    ) -> FloatArray:
        """Return the log density of each of `unit_indices`, given its subject's other choices.

        Parameters
        ----------
        adapt
            Whether to fit the proposals to the posteriors both with and without the units. The
            units must then belong to distinct subjects.
        is_held_out
            Whether the fit was sampled without the units.
        """
        subject_indices = units.subject_index[unit_indices]
        evaluate = self._compile_unit_log_likelihood(units, unit_indices)

        def compute_log_ratio(
            position: FloatArray, proposal: MixtureProposal, rng: np.random.Generator
        ) -> FloatArray:
            sample = self._draw_sample(evaluate, _SAMPLE_COUNT, position, proposal, rng)
            with_unit = sample.subject_log_weights[:, subject_indices]
            return log_mean_exp(with_unit) - log_mean_exp(with_unit - sample.unit_log_likelihood)

        positions, proposals = self._positions, self._proposals
        if adapt:
            training_positions, positions = np.split(positions, [len(positions) // 4])
            proposals = [
                self._adapt_proposal(evaluate, subject_indices, training_positions, is_held_out)
            ]
        return add_jitter(self._map_positions(compute_log_ratio, positions, proposals))

    def _estimate_coordinates(self, draws: list[Effects], executor: Executor) -> Reparameterization:
        """Return coordinates in which the subjects hardly depend on the hyperparameters."""
        design, links = self._design, self._links
        if not self.has_random_effects:
            return build_identity_reparameterization(design)

        def differentiate(effects: Effects) -> tuple[Linearization, Array]:
            point = links.linearize(design, effects)
            return point, self._likelihood.value_and_gradient(links.compute_inputs(point.linear))[1]

        stride = len(draws) // _GRADIENT_DRAW_COUNT + 1
        results = map_and_stack(executor, compile_once(differentiate, draws[0]), draws[::stride])
        sample = clip_gradients(links.build_gradient_sample(*results))
        return estimate_by_regression(links.ridge, sample, "flat")

    def _compile_unit_log_likelihood(
        self, units: Units, unit_indices: IntArray
    ) -> _LogLikelihoodFunction:
        """Return the log-likelihood of `unit_indices` and of their subjects; 0 for the others."""
        fit, unit_count = self._fit, len(unit_indices)
        subject_count = self._design.shapes.subject[1]
        subject_indices = units.subject_index[unit_indices]
        rows = units.get_row_mask(np.flatnonzero(np.isin(units.subject_index, subject_indices)))
        # There is a sum for each selected unit, and then one for the other units of each subject.
        sum_index = unit_count + units.subject_index
        sum_index[unit_indices] = np.arange(unit_count)
        likelihood = Likelihood.from_trials(
            fit.agent, fit.trials.restrict_scoring(rows), fit.hierarchy.game_cell
        )
        compute_sums = compile_once(
            likelihood.build_pointwise_function(sum_index[units.row_unit[rows]]),
            self._compute_inputs(self._positions[0]),
        )

        def evaluate(inputs: Array) -> tuple[FloatArray, FloatArray]:
            by_unit, remainders = np.split(np.asarray(compute_sums(inputs)), [unit_count])
            by_subject = np.bincount(subject_indices, by_unit, subject_count).astype(np.float64)
            by_subject[: len(remainders)] += remainders
            return by_subject, by_unit

        return evaluate

    def _adapt_proposal(
        self,
        evaluate: _LogLikelihoodFunction,
        subject_indices: IntArray,
        posterior_positions: FloatArray,
        is_held_out: bool,
    ) -> MixtureProposal:
        """Fit a proposal to the posteriors with and without the units.

        Importance resampling moves `posterior_positions` from the fit's posterior to the other.
        """
        coordinate_index = self._design.subject_index

        def resample(
            position: FloatArray, proposal: MixtureProposal, rng: np.random.Generator
        ) -> FloatArray:
            candidates, log_weights, unit_log_likelihood = self._draw_sample(
                evaluate, _ADAPTATION_SAMPLE_COUNT, position, proposal, rng
            )
            if not is_held_out:
                log_weights[:, subject_indices] -= unit_log_likelihood
            selected = (log_weights + rng.gumbel(size=log_weights.shape)).argmax(0)
            return select_candidates(coordinate_index, candidates, selected)

        proposal, resampled = self._proposals[0], posterior_positions
        for _ in range(_ADAPTATION_ROUNDS):
            resampled = self._map_positions(resample, resampled, [proposal])
            both_posteriors = np.array([posterior_positions, resampled])
            proposal = MixtureProposal.fit(coordinate_index, both_posteriors, self._rng)
        return proposal

    def _compute_subject_log_weights(self, positions: FloatArray) -> FloatArray:
        """Return the log importance weights by position, sample and subject."""
        compute_by_cell = compile_once(self._likelihood.value, self._compute_inputs(positions[0]))

        def evaluate(inputs: Array) -> tuple[FloatArray, FloatArray]:
            by_subject = np.bincount(self._design.cell_subject, compute_by_cell(inputs))
            return by_subject.astype(np.float64), np.zeros(0)

        def compute_log_weights(
            position: FloatArray, proposal: MixtureProposal, rng: np.random.Generator
        ) -> FloatArray:
            sample = self._draw_sample(evaluate, _SAMPLE_COUNT, position, proposal, rng)
            return sample.subject_log_weights

        if self.has_random_effects:
            return self._map_positions(compute_log_weights, positions, self._proposals)
        log_likelihood = [evaluate(self._compute_inputs(position))[0] for position in positions]
        return np.array(log_likelihood)[:, None]

    def _average_proposal_samples(self, log_weights: FloatArray) -> FloatArray:
        """Average over the samples other than the posterior draw, if there are any."""
        return log_mean_exp(log_weights[:, 1:] if self.has_random_effects else log_weights, axis=1)

    def _compute_inputs(self, position: FloatArray) -> Array:
        inputs: Array = self._compute_inputs_and_log_prior(position)[0]
        return inputs

    def _draw_sample(
        self,
        evaluate: _LogLikelihoodFunction,
        sample_count: int,
        position: FloatArray,
        proposal: MixtureProposal,
        rng: np.random.Generator,
    ) -> _ImportanceSample:
        """Weight `position`, and `sample_count` draws from `proposal` with its hyperparameters."""
        candidates, log_proposal = proposal.propose(position, sample_count, rng)
        inputs, log_prior = zip(*map(self._compute_inputs_and_log_prior, candidates), strict=True)
        by_subject, by_unit = zip(*map(evaluate, inputs), strict=True)
        log_weights = np.array(by_subject) + np.array(log_prior) - log_proposal
        # A wide proposal can overflow a parameter, where the posterior has no mass.
        return _ImportanceSample(
            candidates,
            np.nan_to_num(log_weights, nan=_MIN_LOG_WEIGHT, neginf=_MIN_LOG_WEIGHT),
            np.nan_to_num(np.array(by_unit), neginf=0),
        )

    def _map_positions(
        self,
        function: Callable[[FloatArray, MixtureProposal, np.random.Generator], FloatArray],
        positions: FloatArray,
        proposals: list[MixtureProposal],
    ) -> FloatArray:
        """Call `function` on each position. Each proposal serves one contiguous block of them."""
        count = len(positions)
        assigned = [proposals[index * len(proposals) // count] for index in range(count)]
        generators = self._rng.spawn(count)
        with ThreadPoolExecutor(self._fit.options.core_count) as executor:
            return np.array(list(executor.map(function, positions, assigned, generators)))


def extract_hyperparameters(fit: Fit) -> tuple[FloatArray, FloatArray]:
    """Return thinned draws of ``Effects.scales`` and ``Effects.common``."""
    design = HierarchyDesign.from_hierarchy(fit.hierarchy)
    rng = np.random.default_rng(fit.options.seed)
    effects = design.from_unconstrained(merge_chains(fit.draws.unconstrained), rng)
    return thin_draws(effects.scales, _MAX_DRAW_COUNT), thin_draws(effects.common, _MAX_DRAW_COUNT)


def log_mean_exp(values: FloatArray, axis: int = 0) -> FloatArray:
    """Return ``log(mean(exp(values), axis))`` without overflow."""
    result: FloatArray = logsumexp(values, axis=axis) - np.log(values.shape[axis])
    return result

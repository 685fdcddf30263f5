"""Markov chains that alternate independence Metropolis, interweaving and NUTS, in threads."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, wait
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit.mcmc.kernels.independence_metropolis import MixtureProposal, SubjectLogDensity
from hierbandit.mcmc.kernels.nuts import LogDensityAndGradient, NutsKernel, Transition

# The gradient correction of `NutsKernel` requires a step size below 1.
_MAX_STEP_SIZE = 0.9
_POPULATION_ONLY_STEP_SIZE = 0.5
_PROGRESS_INTERVAL_SECONDS = 0.1


class Target(NamedTuple):
    """The distribution that the chains sample.

    Attributes
    ----------
    subject_log_density
        The terms of the log density that depend on each subject's coordinates.
    subject_index
        Each subject's coordinates in a position; see `MixtureProposal`.
    update_hyperparameters
        An additional kernel that updates the population-level coordinates, and leaves the
        distribution invariant.
    """

    log_density_and_gradient: LogDensityAndGradient
    subject_log_density: SubjectLogDensity
    subject_index: IntArray
    update_hyperparameters: Callable[[FloatArray, np.random.Generator], FloatArray] | None = None


class FocusedSweeps(NamedTuple):
    """Additional independence Metropolis sweeps for a subset of the subjects.

    ``subject_log_density`` evaluates only ``subjects``, at all candidates in one call.
    """

    subjects: IntArray
    sweep_count: int
    subject_log_density: SubjectLogDensity


@dataclass(frozen=True)
class KernelParameters:
    """The parameters of the transition kernels, which all chains share.

    Attributes
    ----------
    step_size, sqrt_inverse_mass_matrix
        The step size and diagonal metric of a full NUTS transition, which updates all coordinates.
    proposal, sweep_count
        The proposal and the number of independence Metropolis sweeps before each NUTS transition.
    full_transition_period
        One of this many NUTS transitions is full. The others are population-only: they hold the
        subjects' coordinates fixed, which allows far longer steps where subjects' posteriors have
        high curvature.
    population_sqrt_inverse_mass_matrix
        The diagonal metric of a population-only transition. Required if the period exceeds 1.
    max_tree_depth
        The maximum number of doublings of a trajectory.
    focused_sweeps
        Additional sweeps for the subjects that switch modes most slowly.
    population_step_size
        The step size of the population-level coordinates, where it exceeds the transition's. They
        are too few to add much energy error.
    population_max_tree_depth
        The maximum tree depth of a population-only transition, if above ``max_tree_depth``.
    """

    step_size: float
    sqrt_inverse_mass_matrix: FloatArray
    proposal: MixtureProposal | None = None
    sweep_count: int = 0
    full_transition_period: int = 1
    population_sqrt_inverse_mass_matrix: FloatArray | None = None
    max_tree_depth: int = 10
    focused_sweeps: FocusedSweeps | None = None
    population_step_size: float = 0
    population_max_tree_depth: int = 0


class DrawBatch(NamedTuple):
    """The fields of consecutive `Transition`s. Every array has the leading axes (chain, draw)."""

    position: FloatArray
    stats: dict[str, NDArray[Any]]
    start_position: FloatArray
    start_gradient: FloatArray
    max_gradient_index: IntArray

    @staticmethod
    def concatenate(batches: Sequence["DrawBatch"]) -> "DrawBatch":
        """Concatenate ``batches`` along the draw axis."""
        batch: DrawBatch = jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=1), *batches)
        return batch


class Chains:
    """The positions and random generators of all chains.

    The draws do not depend on the number of threads in ``executor``. ``block_index`` is 0 for the
    population-level coordinates, which come first, and numbers the subjects from 1.
    """

    def __init__(
        self,
        initial_positions: FloatArray,
        block_index: IntArray,
        rng: np.random.Generator,
        executor: Executor,
    ) -> None:
        chain_count = len(initial_positions)
        self.positions = initial_positions
        self._executor = executor
        self._rngs = rng.spawn(chain_count)
        self._full_kernels = _build_nuts_kernels(block_index, rng.spawn(chain_count))
        self._population_kernels = _build_nuts_kernels(
            block_index[block_index == 0], rng.spawn(chain_count)
        )

    def run(
        self,
        target: Target,
        parameters: KernelParameters,
        draw_count: int,
        report_progress: Callable[[int], None],
        target_accept: float | None = None,
    ) -> DrawBatch:
        """Advance every chain by ``draw_count`` draws.

        ``report_progress`` is called periodically with the number of new draws in all chains. If
        ``target_accept`` is given, each chain adapts its step size by stochastic approximation.
        """
        transitions: list[list[Transition]] = [[] for _ in self._rngs]
        stop_event = threading.Event()

        def run_chain(chain: int) -> None:
            position = self.positions[chain]
            step_size = parameters.step_size
            while len(transitions[chain]) < draw_count and not stop_event.is_set():
                position = _apply_conditional_kernels(
                    target, parameters, position, self._rngs[chain]
                )
                cycle, phase = divmod(len(transitions[chain]), parameters.full_transition_period)
                is_full = phase == 0
                if is_full:
                    transition = self._step_full(chain, target, parameters, position, step_size)
                else:
                    transition = self._step_population(chain, target, parameters, position)
                position = transition.position
                transitions[chain].append(transition)
                if target_accept is not None and is_full:
                    acceptance_error = transition.stats["acceptance_rate"] - target_accept
                    step_size = _adapt_step_size(step_size, acceptance_error, cycle)

        futures = [self._executor.submit(run_chain, chain) for chain in range(len(transitions))]
        try:
            reported_count = 0
            is_running = True
            while is_running:
                is_running = bool(wait(futures, timeout=_PROGRESS_INTERVAL_SECONDS).not_done)
                completed_count = sum(map(len, transitions))
                report_progress(completed_count - reported_count)
                reported_count = completed_count
        finally:  # KeyboardInterrupt is raised here, in the main thread.
            stop_event.set()
        for future in futures:
            future.result()
        batch = _stack_transitions(transitions)
        self.positions = batch.position[:, -1]
        return batch

    def _step_full(
        self,
        chain: int,
        target: Target,
        parameters: KernelParameters,
        position: FloatArray,
        step_size: float,
    ) -> Transition:
        return self._full_kernels[chain].step(
            target.log_density_and_gradient,
            position,
            parameters.sqrt_inverse_mass_matrix,
            step_size,
            parameters.max_tree_depth,
            parameters.population_step_size,
        )

    def _step_population(
        self, chain: int, target: Target, parameters: KernelParameters, position: FloatArray
    ) -> Transition:
        assert parameters.population_sqrt_inverse_mass_matrix is not None
        return self._population_kernels[chain].step(
            target.log_density_and_gradient,
            position,
            parameters.population_sqrt_inverse_mass_matrix,
            _POPULATION_ONLY_STEP_SIZE,
            max(parameters.max_tree_depth, parameters.population_max_tree_depth),
            parameters.population_step_size,
        )


def _build_nuts_kernels(
    block_index: IntArray, rngs: Sequence[np.random.Generator]
) -> list[NutsKernel]:
    """Return a kernel for each chain, or none if ``block_index`` has no coordinates."""
    return [NutsKernel(block_index, rng) for rng in rngs] if len(block_index) else []


def _apply_conditional_kernels(
    target: Target, parameters: KernelParameters, position: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Update the subjects by independence Metropolis, and then the hyperparameters."""
    if (proposal := parameters.proposal) is not None:
        position = proposal.step(target.subject_log_density, position, parameters.sweep_count, rng)
        if (focused := parameters.focused_sweeps) is not None:
            position = proposal.select_subjects(focused.subjects).step(
                focused.subject_log_density, position, focused.sweep_count, rng
            )
    if target.update_hyperparameters is not None:
        position = target.update_hyperparameters(position, rng)
    return position


def _adapt_step_size(step_size: float, acceptance_error: float, iteration: int) -> float:
    """Apply one Robbins-Monro update to the logarithm of ``step_size``."""
    learning_rate = 1.5 / (iteration + 2) ** 0.6
    return float(min(step_size * np.exp(learning_rate * acceptance_error), _MAX_STEP_SIZE))


def _stack_transitions(transitions: Sequence[Sequence[Transition]]) -> DrawBatch:
    """Stack each field of ``transitions``, which is indexed by chain and draw."""
    chains = [jax.tree.map(lambda *leaves: np.array(leaves), *chain) for chain in transitions]
    return DrawBatch(*jax.tree.map(lambda *leaves: np.array(leaves), *chains))

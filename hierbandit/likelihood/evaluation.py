"""A study's log-likelihood, evaluated by the backend that is fastest for its agent and trials."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from hierbandit._utils.arrays import IntArray
from hierbandit._utils.numerics import check_float64
from hierbandit.agents.agent import Agent
from hierbandit.data import Trials
from hierbandit.data.parsing.games import MAX_TRIALS_PER_GAME
from hierbandit.likelihood.batched_scan import BatchedScan
from hierbandit.likelihood.prefix_tree.histories import Histories, find_histories
from hierbandit.likelihood.prefix_tree.kernel import PrefixTreeLikelihood

type BackendName = Literal["batched_scan", "prefix_tree"]
type Backend = PrefixTreeLikelihood | BatchedScan

# Measured costs, relative to one node or belief of the prefix tree.
_SCORE_ONLY_ARM_COST = 0.3  # One arm of an offer, if each belief has one score.
_SCAN_POSITION_COST = 0.83  # One position on one trial of the scan.
_SCAN_SLOT_COST = 0.11  # One slot on such a trial, if it offers only some of them.


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The log-likelihood of a study's choices, for parameters that are constant within cells.

    A cell is a set of games with the same parameters. `parameters` is one array on the natural
    scale, with a row for each of `Agent.input_names` (the complements are optional) and a column
    for each cell.
    """

    agent: Agent
    backend: Backend
    trials: Trials
    game_cell: IntArray

    @classmethod
    def from_trials(
        cls, agent: Agent, trials: Trials, game_cell: IntArray, backend: BackendName | None = None
    ) -> "Likelihood":
        """Build the likelihood of `trials`, where `game_cell` is each game's 0-based cell index.

        Both backends give the same result, and `backend=None` selects by estimated cost. The
        batched scan is always used unless `agent.can_share_histories`.
        """
        agent = agent.bind_to_trials(trials)
        if agent.policy.is_greedy:
            raise ValueError(
                f"policy={agent.policy} is deterministic (is_greedy=True) and cannot be fitted to "
                "choices: any non-maximizing choice has log-likelihood -inf. Use a stochastic "
                "policy such as hb.SoftKG()."
            )
        if not trials.codes.scored.any():
            raise ValueError(
                "Every trial is missed, forced or unscored, so there is no choice to model. "
                "Check choice=, forced= and scored=."
            )
        return cls.from_bound_agent(agent, trials, game_cell, backend)

    @classmethod
    def from_bound_agent(
        cls, agent: Agent, trials: Trials, game_cell: IntArray, backend: BackendName | None
    ) -> "Likelihood":
        """Build the likelihood of a study or a subset of it, keeping `agent.encoding`."""
        device_backend = jax.device_put(_build_backend(agent, trials, game_cell, backend))
        return cls(agent, device_backend, trials, game_cell)

    @property
    def cell_count(self) -> int:
        """The number of cells."""
        return int(self.game_cell.max()) + 1

    def select_cells(self, cells: IntArray) -> "Likelihood":
        """Return the likelihood of `cells`, which must be in ascending order."""
        is_selected = np.isin(self.game_cell, cells)
        trials = self.trials.select_games(is_selected)
        game_cell = np.searchsorted(cells, self.game_cell[is_selected])
        # The prefix tree needs at least one scored trial.
        backend: BackendName | None = None if trials.codes.scored.any() else "batched_scan"
        return self.from_bound_agent(self.agent, trials, game_cell, backend)

    def value_and_gradient(
        self, parameters: ArrayLike, is_active: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """Return each cell's log-likelihood, and its gradient in that cell's parameters.

        Cells for which the mask `is_active` is False may be skipped, and their results are then 0.
        """
        check_float64()
        value, gradient = _compute_value_and_gradient(
            self.agent, self.backend, parameters, is_active
        )
        return value, gradient

    def value(self, parameters: ArrayLike) -> Array:
        """Return each cell's log-likelihood."""
        check_float64()
        value: Array = _compute_value(self.agent, self.backend, parameters)
        return value

    def build_pointwise_function(self, unit: IntArray) -> Callable[[ArrayLike], Array]:
        """Return a function of `parameters` that sums the log-likelihood by unit.

        `unit` is the 0-based unit index of each scored trial.
        """
        unit_count = int(unit.max()) + 1
        device_unit = jnp.asarray(unit, jnp.int32)
        return partial(_sum_by_unit, self.agent, unit_count, self.backend, device_unit)


def _build_backend(
    agent: Agent, trials: Trials, game_cell: IntArray, backend: BackendName | None
) -> Backend:
    if backend == "batched_scan" or not agent.can_share_histories:
        return BatchedScan.from_trials(agent, trials, game_cell)
    histories = find_histories(agent, trials, game_cell)
    max_game_length = int(trials.codes.time.max()) + 1
    has_small_state = len(agent.learner.get_horizons(MAX_TRIALS_PER_GAME)) == 1
    if backend is None and has_small_state and _is_scan_faster(trials, histories):
        return BatchedScan.from_trials(agent, trials, game_cell)
    return PrefixTreeLikelihood.from_histories(agent, histories, max_game_length)


def _is_scan_faster(trials: Trials, histories: Histories) -> bool:
    arm_cost = _SCORE_ONLY_ARM_COST if histories.offer_inputs is None else 1
    offer_cost = histories.offers.size * arm_cost
    tree_cost = len(histories.nodes.cell) + len(histories.belief_node) + offer_cost
    choice_sets = trials.choice_sets
    trial_cost = _SCAN_POSITION_COST * choice_sets.position_count
    if choice_sets.slot_count > choice_sets.position_count:
        trial_cost += _SCAN_SLOT_COST * choice_sets.slot_count
    return bool(trial_cost * trials.codes.lengths.max() * len(trials.games) < tree_cost)


# The bodies below run only while JAX traces them, which can be long after the agent was bound.
@partial(jax.jit, static_argnums=0)
def _compute_value_and_gradient(
    agent: Agent, backend: Backend, parameters: Array, is_active: Array | None
) -> tuple[Array, Array]:
    agent.check_unchanged()
    return backend.compute_value_and_gradient(agent, parameters, is_active)


@partial(jax.jit, static_argnums=0)
def _compute_value(agent: Agent, backend: Backend, parameters: Array) -> Array:
    agent.check_unchanged()
    return backend.compute_value(agent, parameters)


@partial(jax.jit, static_argnums=(0, 1))
def _sum_by_unit(
    agent: Agent, unit_count: int, backend: Backend, unit: Array, parameters: Array
) -> Array:
    agent.check_unchanged()
    by_trial = backend.compute_pointwise(agent, parameters)
    return jax.ops.segment_sum(by_trial, unit, unit_count, mode="promise_in_bounds")

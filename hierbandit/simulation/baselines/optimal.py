"""The Bayes-optimal policy of a Bernoulli bandit with a known horizon, by backward induction."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from hierbandit._utils.arrays import BoolArray, FloatArray
from hierbandit._utils.numerics import TIE_TOLERANCE, Values
from hierbandit.agents.learners.base import PRIOR_MEAN, PRIOR_WEIGHT
from hierbandit.agents.state import Feedback
from hierbandit.agents.trial_inputs import GameInputs, TrialInputs
from hierbandit.simulation.baselines.states import MAX_STATE_ACTION_COUNT, Stage, enumerate_states
from hierbandit.simulation.simulator import SimulationInputs, Simulator
from hierbandit.tasks.rates import BetaRates
from hierbandit.tasks.task import Task

# The maximum number of priors times states times arms in one simulation.
_MAX_POLICY_TABLE_SIZE = 10 * MAX_STATE_ACTION_COUNT


class NoSuchPriorError(ValueError):
    """``prior_mean`` is too close to 0 or 1 for a Beta distribution with the true variance."""


@dataclass(frozen=True, eq=False)
class OptimalPolicy(Simulator):
    """The optimal policy for one design and prior, as returned by `optimal_policy`.

    Attributes
    ----------
    expected_total_reward
        The expected total reward of a game, if the rates are drawn from ``prior``.
    is_optimal_action
        For each stage of `enumerate_states`, a mask of the optimal actions by state and column.
    """

    n_arms: int
    n_trials: int
    prior: BetaRates
    expected_total_reward: float
    is_optimal_action: list[BoolArray] = field(repr=False)

    def expected_total_reward_in(self, rates: BetaRates) -> float:
        """Return the exact expected total reward of a game, if rates are drawn from ``rates``."""
        stages = enumerate_states(self.n_arms, self.n_trials)
        state_values = np.zeros(1)
        for stage, is_optimal in zip(stages[::-1], self.is_optimal_action[::-1], strict=True):
            weights = is_optimal.astype(float)
            # The last column also represents the unpulled arms that have no column.
            weights[:, -1] *= 1 + self.n_arms - is_optimal.shape[1]
            action_values = _compute_action_values(stage, state_values, rates, self.n_trials)
            state_values = (weights * action_values).sum(1) / weights.sum(1)
        return float(state_values[0])

    def build_inputs(
        self, task: Task, n_subjects: int, given: Mapping[str, FloatArray], rng: np.random.Generator
    ) -> SimulationInputs:
        """Return an `OptimalAgent` that assumes ``prior``, regardless of the task's rates."""
        if given or (task.n_arms, task.n_trials) != (self.n_arms, self.n_trials):
            raise ValueError(
                f"This policy is for {self.n_arms} arms and {self.n_trials} trials under "
                f"{self.prior}. For another design or prior, use hb.OptimalAgent()."
            )
        prior = {"prior_mean": self.prior.mean, "prior_weight": self.prior.alpha + self.prior.beta}
        game_count = len(task.build_game_table(n_subjects))
        by_game = {name: np.full(game_count, float(value)) for name, value in prior.items()}
        return OptimalAgent().build_inputs(task, n_subjects, by_game, rng)


def optimal_policy(n_arms: int, n_trials: int, alpha: float, beta: float) -> OptimalPolicy:
    """Solve a bandit whose arms' rates are drawn from Beta(alpha, beta), by dynamic programming.

    Raises
    ------
    ValueError
        If the design has too many states. The error gives their count, and precedes any solving.

    Examples
    --------
    >>> round(optimal_policy(n_arms=2, n_trials=2, alpha=1, beta=1).expected_total_reward, 4)
    1.0833
    """
    prior = BetaRates(alpha, beta)
    state_values = np.zeros(1)
    is_optimal_action = []
    for stage in reversed(enumerate_states(n_arms, n_trials)):
        action_values = _compute_action_values(stage, state_values, prior, n_trials)
        state_values = action_values.max(1)
        is_optimal_action.append(action_values >= state_values[:, None] * (1 - TIE_TOLERANCE))
    return OptimalPolicy(n_arms, n_trials, prior, float(state_values[0]), is_optimal_action[::-1])


class _BeliefState(NamedTuple):
    """By game, the index of the state among those of all stages, and the unsorted arm codes."""

    state_index: Array
    arm_codes: Array


@dataclass(frozen=True)
class OptimalAgent(Simulator):
    """Follows `optimal_policy` on any task, and breaks ties at random.

    By default its prior is the `BetaRates` of each condition. Pass ``prior_mean`` to `simulate`
    for a misspecified prior with the true variance, as in Guo & Yu (2018), and ``prior_weight`` to
    set the variance too. It assumes constant rates, and uses only the chosen arm's wins.
    """

    def build_inputs(
        self, task: Task, n_subjects: int, given: Mapping[str, FloatArray], rng: np.random.Generator
    ) -> SimulationInputs:
        """Solve the task once for each distinct prior."""
        if task.noise_sd:
            raise ValueError("OptimalAgent requires a task whose outcomes are 0 or 1.")
        parameters = _resolve_prior_parameters(task, n_subjects, given)
        priors, prior_index = np.unique(list(parameters.values()), axis=1, return_inverse=True)
        prior_count = priors.shape[1]
        stages = enumerate_states(task.n_arms, task.n_trials)
        if prior_count * sum(stage.arm_codes.size for stage in stages) > _MAX_POLICY_TABLE_SIZE:
            raise ValueError(
                f"{prior_count:,} distinct priors are too many to solve for this design. "
                "Give fewer distinct values of prior_mean and prior_weight."
            )
        policies = (
            optimal_policy(task.n_arms, task.n_trials, mean * weight, (1 - mean) * weight)
            for mean, weight in priors.T
        )
        masks = [np.concatenate(policy.is_optimal_action) for policy in policies]
        lookup_tables = {
            "prior_index": prior_index,
            "is_optimal_action": np.array(masks),
            "successors": _concatenate_successors(stages),
        }
        return SimulationInputs(self, parameters, lookup_tables)

    def initialize_state(self, values: Values, inputs: GameInputs) -> tuple[Values, _BeliefState]:
        """Return the initial state, in which no arm has been pulled."""
        n_arms, n_games = inputs.slot_arm.shape
        state = _BeliefState(jnp.zeros(n_games, dtype=jnp.int32), jnp.zeros((n_arms, n_games)))
        return {**values, "n_trials": inputs.trial_count}, state

    def compute_log_probabilities(
        self, values: Values, state: _BeliefState, inputs: TrialInputs
    ) -> Array:
        """Return log probabilities that are uniform over the optimal arms."""
        columns = _find_arm_columns(state.arm_codes)
        is_optimal = values["is_optimal_action"][values["prior_index"], state.state_index, columns]
        return jnp.log(is_optimal.astype(float) / is_optimal.sum(0))

    def update_state(
        self, values: Values, state: _BeliefState, inputs: TrialInputs, feedback: Feedback
    ) -> _BeliefState:
        """Return the successor state for the chosen arm and its reward."""
        chosen, _, channels = feedback
        reward = (chosen * channels[0]).sum(0).astype(int)
        column = (chosen * _find_arm_columns(state.arm_codes)).sum(0)
        return _BeliefState(
            values["successors"][state.state_index, column, reward],
            state.arm_codes + chosen * (values["n_trials"] + reward),
        )


def _compute_action_values(
    stage: Stage, next_state_values: FloatArray, prior: BetaRates, n_trials: int
) -> FloatArray:
    """Return the expected reward to the end of the game (Q-value), by state and column."""
    pulls, wins = np.divmod(stage.arm_codes, n_trials)
    win_probability = (float(prior.alpha) + wins) / (float(prior.alpha + prior.beta) + pulls)
    loss_value, win_value = np.moveaxis(next_state_values[stage.successors], -1, 0)
    return np.asarray(loss_value + win_probability * (1 + win_value - loss_value))


def _find_arm_columns(arm_codes: Array) -> Array:
    """Return each arm's column in `Stage.arm_codes`: the first column that has its code."""
    return (arm_codes[:, None] < arm_codes).sum(1)


def _concatenate_successors(stages: list[Stage]) -> NDArray[np.int32]:
    """Concatenate `Stage.successors`, as indices into the concatenated states of all stages."""
    successors = []
    next_stage_offset = 0
    for stage in stages:
        next_stage_offset += len(stage.arm_codes)
        successors.append(stage.successors + next_stage_offset)
    return np.concatenate(successors)


def _resolve_prior_parameters(
    task: Task, n_subjects: int, given: Mapping[str, FloatArray]
) -> dict[str, FloatArray]:
    """Return ``prior_mean`` and ``prior_weight`` by game, with defaults from the task's rates."""
    parameters = {parameter.name: parameter for parameter in (PRIOR_MEAN, PRIOR_WEIGHT)}
    unknown_names = [name for name in given if name not in parameters]
    if unknown_names:
        raise ValueError(
            f"OptimalAgent takes prior_mean and prior_weight, not {unknown_names[0]!r}."
        )
    values = {name: parameters[name].check_values(value) for name, value in given.items()}
    if len(values) < len(parameters):
        true_priors = [rates for rates in task.reward_distributions if isinstance(rates, BetaRates)]
        if len(true_priors) < len(task.reward_distributions):
            raise ValueError(
                "This task's rates are not drawn from a Beta distribution, so there is no true "
                "prior. Give the prior_mean and prior_weight that the agent should assume."
            )
        moments = np.transpose([(prior.mean, prior.variance) for prior in true_priors])
        true_mean, true_variance = np.tile(np.repeat(moments, task.n_games, axis=1), n_subjects)
        mean = values.setdefault("prior_mean", true_mean)
        weight = values.setdefault("prior_weight", mean * (1 - mean) / true_variance - 1)
        is_invalid = weight <= 0
        if is_invalid.any():
            raise NoSuchPriorError(
                f"No Beta distribution has the mean {mean[is_invalid][0]:g} and the true variance, "
                f"{true_variance[is_invalid][0]:.3g}. Give a prior_mean nearer 0.5, or a "
                "prior_weight too."
            )
    return {name: values[name] for name in parameters}

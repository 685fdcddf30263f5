"""Verify that every likelihood backend gives a rule's trial-by-trial value and gradient."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit._utils.numerics import Values
from hierbandit.agents.agent import Agent
from hierbandit.agents.learners import Learner, WinLoss
from hierbandit.agents.rules import COVARIATE_PLACEHOLDER, is_built_in
from hierbandit.agents.trial_inputs import GameInputs
from hierbandit.data import Trials
from hierbandit.likelihood.evaluation import Likelihood
from hierbandit.likelihood.finiteness import compute_log_probabilities

PROBE_COUNT = 3
"""The number of parameter sets at which a study's rules are verified."""

_GAME_COUNT = 6
# A nonsmooth point affects only the finite differences that span it, so the closest is used.
_RELATIVE_STEPS = (1e-6, 1e-8)
_BACKENDS_AGREE = "the fast path equals the plain loop over trials"
_ELEMENTWISE_HINT = (
    "Each method must treat every element of an array as another arm, without sums or indexing; "
    "scores must treat all arms alike; and drifts, starts_at_rest and looks_ahead must be accurate."
)
_GRADIENT_HINT = (
    "Look for stop_gradient, or for a log, root or division that is infinite even where "
    "jnp.where does not select it. update must stay finite on an outcome of 0."
)

_verified_keys: set[Hashable] = set()


class ContractError(AssertionError, ValueError):
    """A learner or a policy violates the contract on which the likelihood relies."""


class Comparison(NamedTuple):
    """Two pytrees that are equal if `requirement` holds, and the usual cause if they are not."""

    requirement: str
    actual: Any
    expected: Any
    hint: str
    tolerance: float = 1e-6


def verify_user_rules(
    agent: Agent, trials: Trials, probes: Mapping[str, FloatArray], free_names: Collection[str]
) -> None:
    """Raise a ValueError if user-defined rules cannot be fitted to `trials`.

    Every trial must have a finite log probability. The contract is verified on a few games, once
    per process for each rule, design and set of fixed values.

    Parameters
    ----------
    agent
        The result of `Agent.bind_to_trials`.
    probes
        `PROBE_COUNT` values of each parameter, on the natural scale.
    free_names
        The parameters whose gradient the fit uses.
    """
    if agent.policy.is_greedy or not trials.codes.scored.any():
        return  # `Likelihood.from_trials` rejects both with a specific message.
    check_finite(agent, trials, probes)
    key = (
        agent,
        tuple(free_names),
        tuple((name, *values) for name, values in probes.items() if name not in free_names),
    )
    if key not in _verified_keys:
        assert_comparisons(agent, compare_on_subset(agent, trials, probes, free_names))
        _verified_keys.add(key)


def check_finite(agent: Agent, trials: Trials, probes: Mapping[str, FloatArray]) -> None:
    """Raise a ValueError that names a trial whose log probability is not finite at a probe."""
    for point in zip(*probes.values(), strict=True):
        compute_log_probabilities(agent, trials, dict(zip(probes, point, strict=True)))


def assert_comparisons(agent: Agent, comparisons: Iterable[Comparison]) -> list[str]:
    """Return the distinct requirements that hold, or raise a ContractError at a violation."""
    passed = []
    for comparison in comparisons:
        actual, expected = (
            np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])
            for tree in (comparison.actual, comparison.expected)
        )
        tolerance = comparison.tolerance
        if not np.allclose(actual, expected, rtol=10 * tolerance, atol=tolerance):
            with np.errstate(invalid="ignore"):
                error = np.abs(actual - expected)[actual != expected].max()
            raise ContractError(
                f"{agent} violates the contract of a rule. This fails by {error:.3g}: "
                f"{comparison.requirement}. {comparison.hint}"
            )
        passed.append(comparison.requirement)
    return list(dict.fromkeys(passed))


def compare_on_subset(
    agent: Agent, trials: Trials, probes: Mapping[str, FloatArray], free_names: Collection[str]
) -> Iterator[Comparison]:
    """Compare the backends on a few games of `trials`, evenly spaced by length."""
    codes = trials.codes
    scored_games = np.unique(codes.game[codes.scored])
    by_length = scored_games[np.argsort(codes.lengths[scored_games], kind="stable")]
    selected = by_length[np.linspace(len(by_length) - 1, 0, _GAME_COUNT).round().astype(int)]
    subset = trials.select_games(np.isin(np.arange(len(trials.games)), selected))
    game_cell = np.arange(len(subset.games)) % PROBE_COUNT
    point = np.array([probes[name][: game_cell.max() + 1] for name in agent.parameters])
    yield from compare_idling(agent, subset, probes)
    yield from compare_backends(agent, subset, game_cell, point, free_names)


def compare_idling(
    agent: Agent, trials: Trials, probes: Mapping[str, FloatArray]
) -> Iterator[Comparison]:
    """Compare one call of `idle` with repeated calls, for every wait that `trials` allow."""
    outcomes = trials.codes.seen.outcome
    is_exempt = agent.learner.is_user_defined and not (
        agent.can_share_histories or _has_custom_idle(agent.learner)
    )
    if not len(outcomes) or is_exempt:
        return
    trial_count = max(int(trials.codes.time.max()), 1)
    net_outcomes = outcomes[:, 0] - outcomes[:, 1:].sum(1)
    outcome = outcomes[np.abs(net_outcomes).argmax()]
    # The arms matter only through the marked one, and one that is not marked.
    arms = (0,) if agent.marked_arm_index is None else (agent.marked_arm_index, -1)
    at_once, repeated = _run_idling(agent, trial_count, arms, dict(probes), outcome)
    yield Comparison(
        "idling for n trials at once equals idling for 1 trial n times, for n = 0 too",
        at_once,
        repeated,
        "idle must apply n_trials steps at once, as in value * decay ** n_trials.",
    )


def compare_backends(
    agent: Agent,
    trials: Trials,
    game_cell: IntArray,
    point: FloatArray,
    free_names: Collection[str],
) -> Iterator[Comparison]:
    """Compare the backends at `point`, an array with shape (parameter, cell)."""
    free_rows = [row for row, name in enumerate(agent.parameters) if name in free_names]
    scan = Likelihood.from_bound_agent(agent, trials, game_cell, backend="batched_scan")
    value, gradient = map(np.asarray, scan.value_and_gradient(point))
    tree_gradient = None
    if agent.can_share_histories:
        tree = Likelihood.from_bound_agent(agent, trials, game_cell, backend="prefix_tree")
        tree_value, tree_gradient = map(np.asarray, tree.value_and_gradient(point))
        yield Comparison(_BACKENDS_AGREE, tree_value, value, _ELEMENTWISE_HINT)
    # A reduction over the games' axis makes one cell depend on the parameters of the others.
    for cell in range(point.shape[1]):
        uniform_point = np.repeat(point[:, [cell]], point.shape[1], axis=1)
        isolated = np.asarray(scan.value_and_gradient(uniform_point)[0])[cell]
        yield Comparison(_BACKENDS_AGREE, isolated, value[cell], _ELEMENTWISE_HINT)
    if not free_rows:
        return
    yield Comparison(
        "the gradient equals finite differences",
        gradient[free_rows],
        [_estimate_derivative(scan, point, row, value, gradient[row]) for row in free_rows],
        _GRADIENT_HINT,
        tolerance=1e-4,
    )
    if tree_gradient is not None:
        yield Comparison(
            _BACKENDS_AGREE, tree_gradient[free_rows], gradient[free_rows], _GRADIENT_HINT, 1e-4
        )


def _has_custom_idle(learner: Learner[Any]) -> bool:
    is_wrapped = isinstance(learner, WinLoss) and _has_custom_idle(learner.learner)
    return is_wrapped or not is_built_in(learner.idle)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _run_idling(
    agent: Agent, trial_count: int, arms: tuple[int, ...], probes: Values, outcome: Array
) -> tuple[Any, Any]:
    """Return the beliefs after 0 to `trial_count - 1` trials: at once, and one trial at a time."""
    learner = agent.learner
    ones = jnp.ones((len(arms), len(next(iter(probes.values())))))
    inputs = GameInputs.from_shape(trial_count + 1, *ones.shape)
    inputs = inputs._replace(slot_arm=np.array(arms)[inputs.slot_arm])
    prepared, (initial, _) = agent.initialize_state(probes, inputs)
    values = {**prepared, **dict.fromkeys(learner.covariate_names, COVARIATE_PLACEHOLDER * ones)}
    encoded = agent.encode_outcomes(outcome[:, None, None] * ones)
    updated = learner.update(values, initial, encoded)

    def compute_beliefs(state: Any) -> Any:
        # A part of the state, such as a variance, may affect only the next update.
        states = [state, learner.update(values, state, encoded)] if trial_count > 1 else [state]
        beliefs = [learner.belief(values, arm_state) for arm_state in states]
        return [(belief.mean, belief.variance) for belief in beliefs]

    def run_step(state: Any, wait: Array) -> tuple[Any, Any]:
        at_once = learner.idle(values, updated, wait * ones)
        return learner.idle(values, state, ones), (compute_beliefs(at_once), compute_beliefs(state))

    beliefs: tuple[Any, Any] = jax.lax.scan(run_step, updated, jnp.arange(trial_count))[1]
    return beliefs


def _estimate_derivative(
    likelihood: Likelihood, point: FloatArray, row: int, value: FloatArray, derivative: FloatArray
) -> FloatArray:
    """Return, for each cell, the finite difference in `row` that is closest to `derivative`."""
    estimates = []
    for relative_step in _RELATIVE_STEPS:
        step = np.zeros_like(point)
        step[row] = relative_step * (np.abs(point[row]).max() or 1)
        above = np.asarray(likelihood.value_and_gradient(point + step)[0])
        below = np.asarray(likelihood.value_and_gradient(point - step)[0])
        differences = [above - value, value - below, (above - below) / 2]
        estimates += [difference / step[row] for difference in differences]
    errors = np.nan_to_num(np.abs(np.array(estimates) - derivative), nan=np.inf)
    return np.asarray(np.choose(errors.argmin(0), estimates))

"""Replay recorded games trial by trial, and return the agent's latent variables on each trial."""

import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from hierbandit._utils.arrays import BoolArray, FloatArray
from hierbandit._utils.numerics import Values
from hierbandit.agents.agent import Agent
from hierbandit.agents.slots import scatter_offered
from hierbandit.agents.state import AgentState, Feedback
from hierbandit.agents.trial_inputs import GameBatch, GameInputs, get_covariate
from hierbandit.agents.trial_loop import Decision, scan_trials
from hierbandit.data import Trials
from hierbandit.likelihood.buckets import bucket_games_by_length

type ReplayOutput = Literal["choices", "beliefs", "regressors"]

# A batch with this many (slot, game) pairs fits in the CPU cache, even with DBM's large states.
_MAX_BATCH_SIZE = 2048

_SD_SUFFIX = "_posterior_sd"
_POLICY_TABLES = ("log_probability", "probability", "choice_entropy")
_TABLES_WITH_SD = ("value", "chosen_value", "prediction_error")


def replay_trials(
    agent: Agent, trials: Trials, values: Mapping[str, ArrayLike], output: ReplayOutput = "choices"
) -> dict[str, FloatArray]:
    """Run `agent` on the recorded choices and outcomes. `values` may differ between games.

    Returns
    -------
    dict
        Tables of latent variables before each choice, with a row for each trial. For
        ``output="choices"``, each position's ``log_probability``; for ``"beliefs"``, each slot's
        ``value``, ``probability`` and details; and for ``"regressors"``, one-column tables that
        refer to the chosen arm.
    """
    by_game = agent.broadcast_to_games(values, len(trials.games))
    single_draw = {name: value[None] for name, value in by_game.items()}
    tables = average_replays(agent, trials, single_draw, output)
    return {name: table for name, table in tables.items() if not name.endswith(_SD_SUFFIX)}


def average_replays(
    agent: Agent, trials: Trials, draws: Values, output: ReplayOutput, core_count: int = 1
) -> dict[str, FloatArray]:
    """Average the tables of `replay_trials` over `draws`, whose arrays have shape (draw, game).

    Values and prediction errors also get their SD over draws, as ``<name>_posterior_sd``.
    """
    agent = agent.bind_to_trials(trials)
    tables: dict[str, FloatArray] = {}
    for bucket in bucket_games_by_length(trials):
        for name, padded in _replay_bucket(agent, bucket, draws, output, core_count).items():
            if name not in tables:
                tables[name] = np.empty((len(trials), padded.shape[1]))
            tables[name][bucket.rows] = bucket.extract_rows(padded)
    _mask_unknown_rows(agent, trials, tables)
    return tables


def replay_games(
    agent: Agent, output: ReplayOutput, values: Values, inputs: GameInputs, feedback: Feedback
) -> dict[str, Array]:
    """Return the tables of `replay_trials`, with a first axis of trials and a last of games."""

    def record_trial(
        decision: Decision[AgentState], trial_feedback: Feedback
    ) -> tuple[Feedback, dict[str, Array]]:
        if output == "choices":
            return trial_feedback, {"log_probability": decision.log_probability}
        if output == "beliefs":
            return trial_feedback, _compute_slot_tables(agent, decision)
        return trial_feedback, _compute_regressors(agent, decision, trial_feedback)

    return scan_trials(agent, values, inputs, record_trial, feedback)


def _mask_unknown_rows(agent: Agent, trials: Trials, tables: dict[str, FloatArray]) -> None:
    """Set to NaN what was computed from placeholders, on missed trials without inputs."""
    is_offered = trials.choice_sets.is_offered

    def find_unknown_rows(names: tuple[str, ...]) -> BoolArray:
        is_unknown = np.zeros(len(trials), dtype=bool)
        for name in names:
            values = get_covariate(trials.codes, name).reshape(len(trials), -1)
            is_unknown |= (np.isnan(values) & is_offered).any(axis=1)
        return is_unknown

    lacks_beliefs = find_unknown_rows(agent.learner.covariate_names)
    if agent.learner.covariate_names:
        lacks_beliefs |= ~is_offered.any(axis=1)
    lacks_probabilities = find_unknown_rows(agent.covariate_names) | ~is_offered.any(axis=1)
    for name, table in tables.items():
        table[lacks_probabilities if name in _POLICY_TABLES else lacks_beliefs] = np.nan


def _replay_bucket(
    agent: Agent, bucket: GameBatch, draws: Values, output: ReplayOutput, core_count: int
) -> dict[str, FloatArray]:
    """Return the averaged tables of `replay_games`. Padding may follow the last game."""
    games = bucket.games
    arrays = (bucket.build_inputs(agent.covariate_names), bucket.build_feedback())
    size = len(games) * bucket.trials.choice_sets.slot_count
    batch_width = math.ceil(len(games) / math.ceil(size / _MAX_BATCH_SIZE))
    batch_count = math.ceil(len(games) / batch_width)
    # The last batch repeats a few games, so that all batches share one compiled program.
    batches = np.resize(np.arange(len(games)), (batch_count, batch_width))

    def replay_batch(batch: np.ndarray) -> dict[str, FloatArray]:
        batch_draws = {name: values[:, games[batch]] for name, values in draws.items()}
        inputs, feedback = jax.tree.map(lambda array: array[..., batch], arrays)
        means = _average_over_draws(agent, output, batch_draws, inputs, feedback)
        tables: dict[str, FloatArray] = jax.device_get(means)
        return tables

    # The first batch compiles the program before the threads need it.
    results = [replay_batch(batches[0])]
    with ThreadPoolExecutor(core_count) as executor:
        results += executor.map(replay_batch, batches[1:])
    return {name: np.concatenate([result[name] for result in results], -1) for name in results[0]}


def _compute_belief_tables(agent: Agent, values: Values, arm_states: Any) -> dict[str, Array]:
    value = agent.learner.belief(values, arm_states).mean
    return {"value": value, **agent.learner.details(values, arm_states)}


def _compute_slot_tables(agent: Agent, decision: Decision[AgentState]) -> dict[str, Array]:
    """Return one trial's probabilities and beliefs, with shape (slot, game)."""
    values, state, inputs, log_probability = decision
    slot_shape = jax.tree.leaves(state.arms)[0].shape[-2:]

    def scatter_to_slots(by_position: Array, fill_value: float) -> Array:
        is_changed = jnp.ones(log_probability.shape, dtype=bool)
        return scatter_offered(jnp.full(slot_shape, fill_value), by_position, is_changed, inputs)

    if inputs.arm_covariates.keys().isdisjoint(agent.learner.covariate_names):
        tables = _compute_belief_tables(agent, {**values, **inputs.trial_covariates}, state.arms)
    else:
        # A belief may depend on an arm covariate, which only the offered arms have.
        offered = _compute_belief_tables(agent, *agent.select_offered(values, state, inputs))
        tables = {name: scatter_to_slots(table, jnp.nan) for name, table in offered.items()}
    return {"probability": scatter_to_slots(jnp.exp(log_probability), 0.0), **tables}


def _compute_regressors(
    agent: Agent, decision: Decision[AgentState], feedback: Feedback
) -> dict[str, Array]:
    """Return one trial's regressors, with shape (1, game)."""
    chosen, seen, channels = feedback
    inputs = decision.inputs
    offered = agent.select_offered(decision.values, decision.state, inputs)
    probability = jnp.exp(decision.log_probability)
    tables = {"probability": probability, **_compute_belief_tables(agent, *offered)}

    def sum_arms(mask: Array, table: Array) -> Array:
        """Sum `table` over the arms in `mask`, or return NaN if there are none."""
        return jnp.where(mask.any(0), jnp.where(mask, table, 0).sum(0), jnp.nan)[None]

    errors = agent.learner.errors(*offered, agent.encode_outcomes(channels))
    regressors = {name: sum_arms(chosen & seen, error) for name, error in errors.items()}
    for name, table in tables.items():
        if not name.endswith(("lower", "upper")):
            regressors[f"chosen_{name}"] = sum_arms(chosen, table)
    is_unchosen = ~chosen & chosen.any(0)
    if inputs.offers is not None:
        is_unchosen &= inputs.offers.is_offered
    regressors["unchosen_value"] = sum_arms(is_unchosen, tables["value"]) / is_unchosen.sum(0)
    regressors["choice_entropy"] = jax.scipy.special.entr(probability).sum(0)[None]
    return regressors


@partial(jax.jit, static_argnums=(0, 1))
def _average_over_draws(
    agent: Agent, output: ReplayOutput, draws: Values, inputs: GameInputs, feedback: Feedback
) -> dict[str, Array]:
    @jax.jit
    def compute_moments(values: Values) -> dict[str, Array]:
        """Return one draw's tables, and their squares under the names of the SDs."""
        tables = replay_games(agent, output, values, inputs, feedback)
        names = [name for name in _TABLES_WITH_SD if name in tables]
        return tables | {name + _SD_SUFFIX: tables[name] ** 2 for name in names}

    def add_draw(sums: dict[str, Array], values: Values) -> tuple[dict[str, Array], None]:
        return jax.tree.map(jnp.add, sums, compute_moments(values)), None

    draw_count = len(next(iter(draws.values())))
    first_draw = {name: values[0] for name, values in draws.items()}
    zeros = jax.tree.map(jnp.zeros_like, compute_moments.eval_shape(first_draw))
    sums, _ = jax.lax.scan(add_draw, zeros, draws)
    means = {name: total / draw_count for name, total in sums.items()}
    for name in _TABLES_WITH_SD:
        if name in means:
            variance = jnp.maximum(means[name + _SD_SUFFIX] - means[name] ** 2, 0)
            means[name + _SD_SUFFIX] = jnp.sqrt(variance * draw_count / max(draw_count - 1, 1))
    return means

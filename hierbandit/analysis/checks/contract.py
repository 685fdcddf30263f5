"""Check that a learner and a policy satisfy the contract on which the likelihood relies."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hierbandit._utils.arrays import FloatArray
from hierbandit.agents.learners import RL, Learner
from hierbandit.agents.policies import Policy, Softmax
from hierbandit.analysis.checks import contract_studies
from hierbandit.analysis.checks.contract_studies import (
    GAME_COUNT,
    LONG_GAME_TRIAL_COUNT,
    SUBJECT_COUNT,
)
from hierbandit.data import Trials
from hierbandit.likelihood import Likelihood
from hierbandit.likelihood.verification import (
    Comparison,
    assert_comparisons,
    check_finite,
    compare_backends,
    compare_idling,
    compare_on_subset,
)
from hierbandit.model import Model
from hierbandit.specification.parameter_specification import specify_parameter
from hierbandit.specification.probes import draw_probes, get_settings


def check_contract(
    learner: Learner[Any] | None = None,
    policy: Policy | None = None,
    *,
    trials: Trials | None = None,
    seed: int = 0,
) -> list[str]:
    """Test a learner, a policy or both on simulated games with offers and every type of trial.

    The checks compare the simulator and the likelihood backends with each other. They cannot verify
    that the rule implements the intended equations: for that, compare `Model.beliefs` with an
    independent calculation.

    Parameters
    ----------
    learner, policy
        By default ``hb.RL()`` and ``hb.Softmax()``.
    trials
        A study to test on, as a fit does, instead of simulated games of up to 600 trials that
        offer 3 arms at a time. Pass it for a rule that supports only one design.
    seed
        The random seed of the simulated study and of the parameter values.

    Returns
    -------
    list
        The checks that passed.

    Raises
    ------
    AssertionError
        For the first check that fails, with its likely cause.
    """
    model = Model(learner or RL(), policy or Softmax())
    if trials is None:
        return assert_comparisons(model.agent, _compare_on_simulations(model, seed))
    agent = model.agent.bind_to_trials(trials)
    hierarchy = model.hierarchy(trials)
    probes = draw_probes(get_settings(hierarchy), seed=seed)
    if agent.policy.is_greedy:
        return assert_comparisons(agent, compare_idling(agent, trials, probes))
    check_finite(agent, trials, probes)
    return assert_comparisons(agent, compare_on_subset(agent, trials, probes, hierarchy.predictors))


def _compare_on_simulations(model: Model, seed: int) -> Iterator[Comparison]:
    agent = model.agent
    # The simulation draws from `seed` itself, and the design must be independent of it.
    (rng,) = np.random.default_rng(seed).spawn(1)
    specifications = {
        name: specify_parameter(parameter, "1", {}) for name, parameter in agent.parameters.items()
    }
    probes = draw_probes(specifications, SUBJECT_COUNT, seed=seed)
    table = contract_studies.generate_irregular_table(agent, rng)
    trials = contract_studies.read_irregular_table(agent, table)
    arguments: dict[str, Any] = {"schedule": contract_studies.build_short_task(agent), **probes}
    simulated = model.simulate(trials, seed=seed, **arguments)
    game_cell = np.repeat(np.arange(SUBJECT_COUNT), GAME_COUNT)
    game_values = {name: values[game_cell] for name, values in probes.items()}
    scored = simulated.codes.scored
    yield Comparison(
        "a simulated agent's probabilities are the likelihood of its choices",
        np.log(simulated.frame["choice_probability"][scored]),
        model.log_likelihood(simulated, **game_values)[scored],
        "A method is not pure.",
    )
    yield from compare_idling(agent.bind_to_trials(simulated), simulated, probes)
    if agent.policy.is_greedy:
        return

    point = np.array(list(probes.values()))
    yield from compare_backends(agent.bind_to_trials(trials), trials, game_cell, point, probes)
    permuted = contract_studies.read_irregular_table(agent, table, is_reversed=True)
    yield Comparison(
        "the order of rows and arms changes neither value nor gradient",
        Likelihood.from_trials(
            agent, permuted, game_cell, backend="batched_scan"
        ).value_and_gradient(point),
        Likelihood.from_trials(agent, trials, game_cell, backend="batched_scan").value_and_gradient(
            point
        ),
        "A rule must treat all arms alike.",
    )
    for comparison in _compare_on_long_games(model, probes, rng):
        yield comparison._replace(
            hint=f"{comparison.hint} This occurs in games of up to {LONG_GAME_TRIAL_COUNT} "
            "trials; if the rule is only for shorter ones, give check_contract() your study as "
            "trials=."
        )


def _compare_on_long_games(
    model: Model, probes: dict[str, FloatArray], rng: np.random.Generator
) -> Iterator[Comparison]:
    """Compare the backends on one game for each of the learner's horizons, each in its own cell."""
    game_lengths = np.array(model.agent.learner.get_horizons(LONG_GAME_TRIAL_COUNT - 1)) + 1
    game_count = len(game_lengths)
    probes = {name: np.resize(values, game_count) for name, values in probes.items()}
    trials = contract_studies.generate_long_games(model.agent, game_lengths, rng)
    agent = model.agent.bind_to_trials(trials)
    point = np.array(list(probes.values()))
    yield from compare_idling(agent, trials, probes)
    yield from compare_backends(agent, trials, np.arange(game_count), point, probes)

"""The composition of a learner and a policy: compatibility, joint parameters and score scale."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierbandit._utils.numerics import Values
from hierbandit.agents.learners import Belief, Learner
from hierbandit.agents.parameters import Link, Parameter
from hierbandit.agents.policies import Policy
from hierbandit.agents.rules import COVARIATE_PLACEHOLDER


def format_rules(learner: Learner[Any], policy: Policy) -> str:
    """Return the name of an agent in messages and reports."""
    return f"{learner} with {policy}"


def check_compatibility(learner: Learner[Any], policy: Policy) -> None:
    """Check that `learner` provides every field of `Belief` that `policy` reads.

    Raises
    ------
    TypeError
        If the arguments are not a `Learner` instance and a `Policy` instance.
    ValueError
        If a field is missing, or if the rules have no parameters or duplicate parameter names.
    """
    if not (isinstance(learner, Learner) and isinstance(policy, Policy)):
        raise TypeError(
            "learner and policy must be a Learner instance and a Policy instance, such as "
            f"hb.DBM(), hb.PowerSoftmax(); got {learner!r}, {policy!r}."
        )
    names = [parameter.name for parameter in _get_declared_parameters(learner, policy)]
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"{format_rules(learner, policy)} needs at least one parameter and unique parameter "
            f"names, but has {names}."
        )
    if shared_names := set(names) & {*learner.covariate_names, *policy.covariate_names}:
        raise ValueError(
            f"{format_rules(learner, policy)} has both a parameter and a covariate called "
            f"{min(shared_names)!r}. Rename one of them."
        )
    # Equality does not cover everything that a user-defined learner reads, so it is not cached.
    trace_belief = _trace_belief if learner.is_user_defined else _trace_belief_cached
    belief = trace_belief(learner, tuple(names))
    if policy.needs_positive_values and (belief.log_mean is None or learner.accepts == "signed"):
        raise ValueError(
            f"For {learner}, an arm's value can be negative, but {policy} needs positive values. "
            "Use hb.Softmax(), as the named models that end in _win_loss do."
        )
    if policy.needs_rate_variance and (belief.variance is None or learner.accepts != "binary"):
        raise ValueError(
            f"{policy} needs the variance of each arm's reward rate, and {learner} "
            "has none. Use hb.DBM() or hb.FBM(), on outcomes without losses."
        )
    if (policy.bonus or policy.thompson) and belief.variance is None:
        raise ValueError(
            f"{policy} needs the variance of each arm's value, and {learner} has none. "
            "Use hb.Kalman() or, on outcomes without losses, hb.DBM() or hb.FBM()."
        )


def resolve_parameters(learner: Learner[Any], policy: Policy) -> dict[str, Parameter]:
    """Return both rules' parameters by name, with links and priors adapted to the combination."""
    parameters = {
        parameter.name: parameter for parameter in _get_declared_parameters(learner, policy)
    }
    if policy.needs_positive_values and "prior_mean" in parameters:
        link: Link = "logit" if parameters["prior_mean"].link == "logit" else "log"
        parameters["prior_mean"] = replace(parameters["prior_mean"], link=link, bounds=None)
    # Thompson scaling and outcome sensitivities make scores dimensionless, and so the gain too.
    has_sensitivity = any(
        parameter.units < 0 and parameter.covariate is None for parameter in learner.parameters
    )
    if policy.gain and (policy.thompson or has_sensitivity):
        prior = "Normal(0.5, 1)" if policy.thompson else "Normal(0, 1)"
        parameters[policy.gain] = replace(parameters[policy.gain], units=0, intercept=prior)
    # Bonuses in Gershman's (2018) experiments have means and SDs of up to 9 per outcome unit.
    if policy.thompson and policy.bonus:
        parameters["bonus"] = replace(parameters["bonus"], intercept="Normal(0, 13.5)")
    return parameters


def compute_score_contrast(learner: Learner[Any], policy: Policy, values: Values) -> Array:
    """Return an arm's score after one win minus its score after one loss, at a gain of 1."""
    ones = jnp.ones_like(next(iter(values.values())))
    values = _prepare_single_trial(learner, {**values, str(policy.gain): ones})
    values = {**values, **dict.fromkeys(policy.covariate_names, COVARIATE_PLACEHOLDER * ones)}
    outcomes = jax.tree.map(lambda outcome: outcome * ones, learner.extremes)
    states = [learner.update(values, learner.start(values), outcome) for outcome in outcomes]
    after_win, after_loss = (
        learner.belief(values, learner.idle(values, state, ones)) for state in states
    )
    return policy.score(values, after_win) - policy.score(values, after_loss)


def _get_declared_parameters(learner: Learner[Any], policy: Policy) -> tuple[Parameter, ...]:
    return (*learner.parameters, *policy.parameters, *policy.option_parameters)


def _prepare_single_trial(learner: Learner[Any], values: Values) -> Values:
    """Return the values of one trial with placeholder covariates, for an unmarked arm."""
    shape = jnp.shape(next(iter(values.values())))
    prepared = learner.prepare({**values, "is_marked": np.zeros(shape, dtype=bool)}, 1)
    placeholder = jnp.full(shape, COVARIATE_PLACEHOLDER)
    return {**prepared, **dict.fromkeys(learner.covariate_names, placeholder)}


def _trace_belief(learner: Learner[Any], parameter_names: tuple[str, ...]) -> Belief:
    """Return the shapes of the initial belief, with None for the fields that `learner` omits."""

    def compute_initial_belief(values: Values) -> Belief:
        prepared = _prepare_single_trial(learner, values)
        return learner.belief(prepared, learner.start(prepared))

    example_values = dict.fromkeys(parameter_names, np.ones(1))
    shapes: Belief = jax.eval_shape(compute_initial_belief, example_values)
    return shapes


_trace_belief_cached = lru_cache(maxsize=64)(_trace_belief)

"""Apply a policy to the arms on offer."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from hierbandit._utils.numerics import Values
from hierbandit.agents.learners import Belief
from hierbandit.agents.policies.base import ChoiceInputs, Policy


def evaluate_policy(policy: Policy, values: Values, beliefs: Belief, inputs: ChoiceInputs) -> Array:
    """Return the log probability of each position on the first axis; -inf if it holds no arm."""
    if inputs.offers is None or not policy.reads_several_arms:
        return policy.log_probabilities({**values, **inputs.covariates}, beliefs, inputs)

    # Such a policy knows no mask, so it is evaluated for each size of offer, on those arms alone.
    is_offered = inputs.offers.is_offered.astype(bool)
    offered_first = jnp.argsort(~is_offered, axis=0, stable=True)
    offer_size = is_offered.sum(0)

    def select_offered(by_position: Any, size: int) -> Any:
        return jax.tree.map(
            lambda leaf: jnp.take_along_axis(
                jnp.broadcast_to(leaf, is_offered.shape), offered_first[:size], 0
            ),
            by_position,
        )

    # A single arm has the log probability 0.
    compacted = jnp.zeros(is_offered.shape)
    for size in inputs.offers.sizes:
        by_position = inputs._replace(trials_left=None, offers=None)
        sized_inputs = select_offered(by_position, size)._replace(trials_left=inputs.trials_left)
        result = evaluate_policy(policy, values, select_offered(beliefs, size), sized_inputs)
        compacted = compacted.at[:size].set(jnp.where(offer_size == size, result, compacted[:size]))
    rank = jnp.maximum(is_offered.cumsum(0) - 1, 0)
    return jnp.where(is_offered, jnp.take_along_axis(compacted, rank, 0), -jnp.inf)

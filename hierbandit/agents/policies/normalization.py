"""Turn scores into log probabilities, along the first axis."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierbandit._utils.numerics import (
    expand_first_axis,
    mark_for_checkpoint,
    reduce_first_axis,
    sum_first_axis,
)

_PAIR_SIGNS = np.array([1.0, -1.0])


def log_softmax(scores: Array) -> Array:
    """Return `scores` minus their log-sum-exp."""
    if len(scores) == 2:
        return _log_softmax_pair(scores)
    shifted = _subtract_maximum(scores)
    return shifted - jnp.log(sum_first_axis(_exponentiate(shifted)))


def scale_softmax(scores: Array, total: Array) -> Array:
    """Return weights that are proportional to ``exp(scores)``, and sum to `total`."""
    weights = _exponentiate(_subtract_maximum(scores))
    return weights * (total / sum_first_axis(weights))


def _subtract_maximum(scores: Array) -> Array:
    return scores - jax.lax.stop_gradient(reduce_first_axis(jnp.maximum, scores))


@jax.custom_jvp
def _exponentiate(scores: Array) -> Array:
    """Return ``exp(scores)``, which is saved for the backward pass and not recomputed."""
    return jnp.exp(scores)


@_exponentiate.defjvp
def _exponentiate_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    weights = mark_for_checkpoint(jnp.exp(primals[0]))
    return weights, weights * tangents[0]


@jax.custom_vjp
def _log_softmax_pair(scores: Array) -> Array:
    """Return the log-sigmoids of two scores' difference, with one exponential and one residual."""
    return _log_softmax_pair_forward(scores)[0]


def _log_softmax_pair_forward(scores: Array) -> tuple[Array, Array]:
    log_odds = jax.lax.optimization_barrier(scores[0] - scores[1])
    smaller_odds = jnp.exp(-jnp.abs(log_odds))
    first_probability = jnp.where(log_odds > 0, 1, smaller_odds) / (1 + smaller_odds)
    shifted = jnp.minimum(expand_first_axis(_PAIR_SIGNS, log_odds) * log_odds, 0)
    return shifted - jnp.log(1 + smaller_odds), mark_for_checkpoint(first_probability)


def _log_softmax_pair_backward(first_probability: Array, cotangent: Array) -> tuple[Array]:
    first_gradient = cotangent[0] - first_probability * (cotangent[0] + cotangent[1])
    first_gradient = jax.lax.optimization_barrier(first_gradient)
    return (first_gradient * expand_first_axis(_PAIR_SIGNS, first_gradient),)


_log_softmax_pair.defvjp(_log_softmax_pair_forward, _log_softmax_pair_backward)

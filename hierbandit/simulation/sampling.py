"""Sample choices from their probabilities."""

import jax.numpy as jnp
from jax import Array


def sample_choice(probabilities: Array, uniform_noise: Array) -> Array:
    """Sample a one-hot choice by position and game, by inverting the CDF at ``uniform_noise``.

    A position of probability 0 is never chosen, however the cumulative sum is rounded.
    """
    positions = jnp.arange(len(probabilities))[:, None]
    cumulative = jnp.cumsum(probabilities, axis=0)
    is_possible = probabilities > 0
    last_possible = jnp.where(is_possible, positions, 0).max(0)
    is_candidate = is_possible & (uniform_noise * cumulative[-1] < cumulative)
    return positions == jnp.where(is_candidate, positions, last_possible).min(0)

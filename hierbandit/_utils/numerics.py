"""Numerical primitives for JAX. Importing this module enables float64."""

from collections.abc import Mapping
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.ad_checkpoint import checkpoint_name


def enable_float64() -> None:
    """Enable float64 globally: JAX's context manager is per thread, and chains run in threads."""
    jax.config.update("jax_enable_x64", True)


def check_float64() -> None:
    """Raise a ValueError if JAX's 64-bit mode has been disabled since hierbandit enabled it."""
    if not jax.config.jax_enable_x64:
        raise ValueError(
            "hierbandit needs float64, but jax_enable_x64 is False. Call "
            "jax.config.update('jax_enable_x64', True). PyTensor's JAX backend disables it on "
            "import if PYTENSOR_FLAGS or .pytensorrc sets floatX=float32."
        )


enable_float64()
# Each chain already has a thread. Dispatching small programs to another one only adds latency.
jax.config.update("jax_cpu_enable_async_dispatch", False)

type Values = Mapping[str, Any]
"""Parameter values by name, on the natural scale, and the constants that `prepare` adds."""

_CHECKPOINT_NAME = "saved"
CHECKPOINT_POLICY = jax.checkpoint_policies.save_only_these_names(_CHECKPOINT_NAME)
"""The `jax.checkpoint` policy that saves only the results of `mark_for_checkpoint`."""

TIE_TOLERANCE = 1e-12
"""The relative difference below which a greedy agent treats two values as equal."""

VECTOR_WIDTH = 4
"""The number of float64 values in an AVX2 register."""

_LOG_OFFSET = 1e-300
_MAX_UNROLLED_ROWS = 6
_MAX_EXPONENT_BITS = 4
_UNCHECKED_INDEXING: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


@jax.tree_util.register_static
class StaticInt(int):
    """An integer in a pytree that is a compile-time constant."""


def safe_log(array: Array) -> Array:
    """Return ``log(array + 1e-300)``, which is finite at 0, so that 0 times it is 0."""
    return jnp.log(array + _LOG_OFFSET)


def power(base: Array, exponent: Array, max_exponent: int | None = None) -> Array:
    """Return ``base ** exponent`` for a non-negative `base`, eight times faster than XLA's power.

    Pass `max_exponent` only for integer-valued exponents. Below 16, it selects binary
    exponentiation, which is faster still.
    """
    if max_exponent is None or max_exponent.bit_length() > _MAX_EXPONENT_BITS:
        return jnp.exp(exponent * safe_log(base))
    result: Array = _compute_binary_power(base + _LOG_OFFSET, exponent, max_exponent)
    return result


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def _compute_binary_power(base: Array, exponent: Array, max_exponent: int) -> Array:
    result = jnp.ones_like(base * exponent)
    for bit_index in reversed(range(max_exponent.bit_length())):
        bit_value = 2**bit_index
        is_set = exponent >= bit_value
        result = jnp.where(is_set, result * base**bit_value, result)
        exponent = jnp.where(is_set, exponent - bit_value, exponent)
    # Without the barrier, XLA recomputes the result in every consumer.
    materialized: Array = jax.lax.optimization_barrier(result)
    return materialized


@_compute_binary_power.defjvp
def _compute_binary_power_jvp(
    max_exponent: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    base, exponent = primals
    result = _compute_binary_power(base, exponent, max_exponent)
    return result, tangents[0] / base * (result * exponent)


def mark_maxima(array: Array) -> Array:
    """Return 1 for entries within `TIE_TOLERANCE` of the maximum along the first axis, else 0."""
    maximum = array.max(0)
    return jnp.where(array >= maximum - TIE_TOLERANCE * jnp.abs(maximum), 1.0, 0.0)


def expand_first_axis(vector: np.ndarray, reference: Array) -> np.ndarray:
    """Reshape `vector` so that it broadcasts against `reference` along a new first axis."""
    return vector.reshape(-1, *[1] * reference.ndim)


def mark_for_checkpoint(array: Array) -> Array:
    """Mark `array` to be saved for the backward pass, where that is faster than recomputing it."""
    marked: Array = checkpoint_name(array, _CHECKPOINT_NAME)
    return marked


def sum_rows(array: Array) -> Array:
    """Sum over the first axis as a dot product, which XLA computes faster than a long reduction."""
    return mark_for_checkpoint(jnp.tensordot(jnp.ones(len(array)), array, 1))


def repeat_rows(array: Array, row_count: int) -> Array:
    """Repeat `array` along a new first axis, such that the transpose is `sum_rows`."""
    return jnp.tensordot(jnp.ones((row_count, 1)), array[None], 1)


def take(array: Array, index: Array | np.ndarray) -> Array:
    """Return ``array[index]`` without bounds checks or wrapping of negative indices."""
    return array.at[index].get(**_UNCHECKED_INDEXING)


@jax.custom_vjp
def take_sum(vector: Array, index: Array) -> Array:
    """Return ``vector[index].sum(0)``. The backward pass does not copy the cotangent per row."""
    return take(vector, index).sum(0)


def _take_sum_forward(vector: Array, index: Array) -> tuple[Array, tuple[Array, Array]]:
    return take_sum(vector, index), (vector, index)


def _take_sum_backward(residuals: tuple[Array, Array], cotangent: Array) -> tuple[Array, None]:
    vector, index = residuals
    cotangent = jax.lax.optimization_barrier(cotangent.ravel())

    def scatter_row(gradient: Array, index_row: Array) -> tuple[Array, None]:
        return gradient.at[index_row.ravel()].add(cotangent, **_UNCHECKED_INDEXING), None

    gradient, _ = jax.lax.scan(
        scatter_row, jnp.zeros_like(vector), index, unroll=_MAX_UNROLLED_ROWS
    )
    return gradient, None


take_sum.defvjp(_take_sum_forward, _take_sum_backward)


def reduce_first_axis(ufunc: Any, array: Array) -> Array:
    """Reduce the first axis with a binary JAX `ufunc`. A short axis is unrolled, for fusion."""
    is_short = len(array) <= _MAX_UNROLLED_ROWS
    reduced: Array = reduce(ufunc, array) if is_short else ufunc.reduce(array, 0)
    return reduced


@jax.custom_vjp
def sum_first_axis(array: Array) -> Array:
    """Sum the first axis. The backward pass is a broadcast, even where the sum is unrolled."""
    return reduce_first_axis(jnp.add, array)


def _sum_first_axis_forward(array: Array) -> tuple[Array, Array]:
    return sum_first_axis(array), jnp.empty((len(array), 0))


def _sum_first_axis_backward(shape_carrier: Array, cotangent: Array) -> tuple[Array]:
    return (jnp.broadcast_to(cotangent, (len(shape_carrier), *cotangent.shape)),)


sum_first_axis.defvjp(_sum_first_axis_forward, _sum_first_axis_backward)

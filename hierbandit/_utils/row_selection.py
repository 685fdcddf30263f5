"""Read and write rows of a (..., row, column) array, at other indices in each column.

The two functions are each other's transpose. Automatic differentiation of their selections would
produce reductions and paddings, which XLA does not vectorize. Barriers keep XLA from recomputing
the producer of an operand for every row that reads it.
"""

import jax
import jax.numpy as jnp
from jax import Array

# Up to this many rows, a chain of vectorized selections is faster than a gather.
_MAX_SELECTED_ROWS = 12


@jax.custom_vjp
def take_rows(index: Array, array: Array) -> Array:
    """Return ``array[..., index[i, j], j]`` for every i and j; 0 where `index` is negative."""
    row_count = array.shape[-2]
    result = jnp.zeros((*array.shape[:-2], *index.shape), array.dtype)
    if row_count > _MAX_SELECTED_ROWS:
        rows = jnp.broadcast_to(jnp.maximum(index, 0), result.shape)
        taken = jnp.take_along_axis(array, rows, axis=-2, mode="promise_in_bounds")
        result = jnp.where(index >= 0, taken, result)
    else:
        for row in range(row_count):
            result = jnp.where(index == row, array[..., row : row + 1, :], result)
    materialized: Array = jax.lax.optimization_barrier(result)
    return materialized


def _take_rows_forward(index: Array, array: Array) -> tuple[Array, tuple[Array, Array]]:
    return take_rows(index, array), (index, _list_rows(index, array))


def _take_rows_backward(residuals: tuple[Array, Array], cotangent: Array) -> tuple[None, Array]:
    index, rows = residuals
    cotangent = jax.lax.optimization_barrier(cotangent)
    gradient = jnp.zeros(())
    for source in range(len(index)):
        gradient += jnp.where(index[source] == rows, cotangent[..., source : source + 1, :], 0)
    return None, gradient


@jax.custom_vjp
def put_rows(index: Array, new_rows: Array, array: Array) -> Array:
    """Return `array` with ``new_rows[..., i, j]`` in the row ``index[i, j]`` of each column j.

    Negative indices are skipped. The others must be distinct within a column.
    """
    rows = _list_rows(index, array)
    new_rows = jax.lax.optimization_barrier(new_rows)
    for source in range(len(index)):
        array = jnp.where(index[source] == rows, new_rows[..., source : source + 1, :], array)
    return array


def _put_rows_forward(index: Array, new_rows: Array, array: Array) -> tuple[Array, Array]:
    return put_rows(index, new_rows, array), index


def _put_rows_backward(index: Array, cotangent: Array) -> tuple[None, Array, Array]:
    is_replaced = jnp.zeros((), dtype=bool)
    for source_index in index:
        is_replaced |= source_index == _list_rows(index, cotangent)
    return None, take_rows(index, cotangent), jnp.where(is_replaced, 0, cotangent)


def _list_rows(index: Array, array: Array) -> Array:
    return jnp.arange(array.shape[-2], dtype=index.dtype)[:, None]


take_rows.defvjp(_take_rows_forward, _take_rows_backward)
put_rows.defvjp(_put_rows_forward, _put_rows_backward)

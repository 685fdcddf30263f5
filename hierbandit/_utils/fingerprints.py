"""Identify what a JAX function computes, including the constants that it closes over.

JAX embeds a small constant in a program's text. It passes a large one as a hidden argument, which
the text does not identify, and which can share memory with a NumPy array that is modified later.
A cache key therefore needs both the content and the address of such a constant.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, Literal, jaxprs_in_params

_OBJECT_ADDRESS = re.compile(r"0x[0-9a-fA-F]+")


class Fingerprint(NamedTuple):
    """The SHA-256 of a computation, and the addresses of the persistent arrays that it reads."""

    digest: bytes
    addresses: frozenset[int]


def compute_fingerprint(function: Callable[..., Any], *arguments: Any) -> Fingerprint:
    """Trace `function` for `arguments`, bypassing JAX's trace cache, and hash the result."""

    def trace_function() -> Any:
        return jax.make_jaxpr(lambda *traced: function(*traced))(*arguments)

    jaxpr = trace_function()
    digest = hashlib.sha256()
    for token in _serialize_jaxpr(jaxpr):
        digest.update(token.encode() + b"\0")
    addresses = _get_addresses(jaxpr)
    if addresses:
        # An array that `function` allocates has another address in a second, coexisting trace.
        addresses &= _get_addresses(trace_function())
    return Fingerprint(digest.digest(), addresses)


def identify_nested_constants(jaxpr: Jaxpr) -> tuple[tuple[str, int], ...]:
    """Return the hash and address of each hidden argument of the jits nested in `jaxpr`."""
    return tuple(
        (_hash_array(constant), constant.ctypes.data)
        for equation in jaxpr.eqns
        for nested in jaxprs_in_params(equation.params)
        for constant in _find_hoisted_constants(nested)
    )


def has_host_callback(jaxpr: Jaxpr) -> bool:
    """Return whether `jaxpr` calls a Python function, which the program text does not identify."""
    return any(
        "callback" in equation.primitive.name
        or any(map(has_host_callback, jaxprs_in_params(equation.params)))
        for equation in jaxpr.eqns
    )


def _find_hoisted_constants(jaxpr: Jaxpr) -> Iterator[np.ndarray]:
    max_embedded_bytes = jax.config.values["jax_embedded_constants_max_bytes"]
    for constant in jaxpr.consts:
        if getattr(constant, "nbytes", 0) > max_embedded_bytes:
            yield np.asarray(constant)
    for equation in jaxpr.eqns:
        for nested in jaxprs_in_params(equation.params):
            yield from _find_hoisted_constants(nested)


def _get_addresses(jaxpr: Jaxpr) -> frozenset[int]:
    return frozenset(constant.ctypes.data for constant in _find_hoisted_constants(jaxpr))


def _hash_array(value: Any) -> str:
    if jnp.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array = np.asarray(value)
    return f"{array.dtype}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"


def _serialize_jaxpr(jaxpr: Jaxpr) -> Iterator[str]:
    """Yield the operations, data flow and constants of `jaxpr`, without object identities."""
    indices: dict[Any, int] = {}

    def serialize_atom(atom: Any) -> str:
        if isinstance(atom, Literal):
            return _hash_array(atom.val)
        return f"{indices.setdefault(atom, len(indices))}:{atom.aval}"

    yield from map(_hash_array, jaxpr.consts)
    yield from map(serialize_atom, (*jaxpr.constvars, *jaxpr.invars))
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        yield from map(serialize_atom, (*equation.invars, *equation.outvars))
        for name, parameter in equation.params.items():
            nested_jaxprs = list(jaxprs_in_params({name: parameter}))
            yield name if nested_jaxprs else _OBJECT_ADDRESS.sub("", f"{name}={parameter!r}")
            for nested in nested_jaxprs:
                yield from _serialize_jaxpr(nested)
    yield from map(serialize_atom, jaxpr.outvars)

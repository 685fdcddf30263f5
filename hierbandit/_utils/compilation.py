"""Compile JAX functions ahead of time, with a cache of programs keyed by their lowered text."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from typing import Any

import jax
import numpy as np

from hierbandit._utils.fingerprints import has_host_callback, identify_nested_constants
from hierbandit._utils.numerics import check_float64, enable_float64

enable_float64()  # Importing PyTensor's JAX backend sets jax_enable_x64 from floatX.

_MAX_CACHED_PROGRAMS = 24
_XLA_OPTIONS: dict[str, str | int] = {
    "xla_cpu_experimental_ynn_fusion_type": "",  # YNN's fusions slow small reductions.
    "xla_cpu_prefer_vector_width": 512,  # XLA does not use AVX-512 by default.
    # This scheduler runs a program sequentially. The default moves operations between threads.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    # This pass splits each reduction into several, which take longer to compile and to run.
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}
# Ordered from least to most recently used.
_program_cache: OrderedDict[Hashable, jax.stages.Compiled] = OrderedDict()


def compile_once(function: Callable[..., Any], *example_arguments: Any) -> Callable[..., Any]:
    """Compile `function` for the shapes and dtypes of `example_arguments`, or reuse a program.

    The arrays that `function` closes over become arguments, so a program holds no data, and two
    studies of the same shape have the same program text. Arrays that a nested jit closes over stay
    in the program, so they are part of the cache key.
    """
    check_float64()
    traced, output_shapes = jax.make_jaxpr(function, return_shape=True)(*example_arguments)
    output_structure = jax.tree.structure(output_shapes)
    # Each argument adds call overhead, so the many empty arrays stay in the program.
    hoisted_constants = jax.device_put(
        [constant if np.size(constant) else None for constant in traced.consts]
    )

    def evaluate_jaxpr(hoisted_constants: list[jax.Array | None], *arguments: Any) -> Any:
        constants = [
            original if hoisted is None else hoisted
            for hoisted, original in zip(hoisted_constants, traced.consts, strict=True)
        ]
        return jax.core.eval_jaxpr(traced.jaxpr, constants, *jax.tree.leaves(arguments))

    lowered = jax.jit(evaluate_jaxpr, keep_unused=True).lower(hoisted_constants, *example_arguments)
    key = (
        hashlib.sha256(lowered.as_text().encode()).digest(),
        identify_nested_constants(traced.jaxpr),
        # The program text does not identify a callback, so such a program is never reused.
        object() if has_host_callback(traced.jaxpr) else None,
    )
    program = _program_cache.pop(key, None) or lowered.compile(_find_supported_options())
    _program_cache[key] = program
    while len(_program_cache) > _MAX_CACHED_PROGRAMS:
        _program_cache.popitem(last=False)

    def run_program(*arguments: Any) -> Any:
        return jax.tree.unflatten(output_structure, program(hoisted_constants, *arguments))

    return run_program


@cache
def _find_supported_options() -> dict[str, Any]:
    """Return the entries of `_XLA_OPTIONS` that the installed XLA accepts."""
    supported = {}
    for name, value in _XLA_OPTIONS.items():
        with suppress(jax.errors.JaxRuntimeError):
            jax.jit(abs).lower(1.0).compile({name: value})
            supported[name] = value
    return supported

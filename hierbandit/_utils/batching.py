"""Apply a compiled function to many inputs on a pool of threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import jax
import numpy as np

from hierbandit._utils.arrays import FloatArray

_TASK_COUNT = 64


def map_and_stack(
    workers: Executor, function: Callable[[Any], Any], items: Sequence[Any] | FloatArray
) -> Any:
    """Return the pytrees that `function` gives for `items`, stacked along a new first axis."""
    batch_size = len(items) // _TASK_COUNT + 1

    def map_batch(start: int) -> Any:
        results = map(function, items[start : start + batch_size])
        return jax.tree.map(lambda *leaves: np.stack([*map(np.asarray, leaves)]), *results)

    batches = workers.map(map_batch, range(0, len(items), batch_size))
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *batches)

"""The trial likelihood as a PyTensor Op."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op, Variable
from pytensor.link.jax.dispatch import jax_funcify

from hierbandit._utils.numerics import enable_float64
from hierbandit.likelihood import Likelihood

enable_float64()  # Importing PyTensor's JAX backend sets jax_enable_x64 from floatX.

_IMPORTING_PROCESS_ID = os.getpid()


class LikelihoodOp(Op):
    """Maps parameters by cell to each cell's log-likelihood and its gradient.

    Both come from one JAX evaluation, and `pullback` reuses the second. The Op holds its data, so
    it must not declare ``__props__``: PyTensor would then consider it equal to an Op for other
    data, and merge the two or reuse the other's cached code.

    Parameters
    ----------
    has_complements
        Whether the input has a row for each of `Agent.input_names`, or only for each parameter.
    """

    def __init__(self, likelihood: Likelihood, has_complements: bool = True) -> None:
        if pytensor.config.floatX != "float64":
            raise ValueError(
                f"hierbandit needs float64, but PyTensor has floatX={pytensor.config.floatX}. "
                "Remove floatX from PYTENSOR_FLAGS or .pytensorrc, or set "
                "pytensor.config.floatX = 'float64'."
            )
        self.likelihood = likelihood
        agent = likelihood.agent
        self.input_count = len(agent.input_names if has_complements else agent.parameters)

    def make_node(self, *inputs: Any) -> Apply:
        """Take one matrix, with `input_count` rows and a column for each cell."""
        shape = (self.input_count, self.likelihood.cell_count)
        (parameters,) = inputs
        parameters = pt.specify_shape(pt.as_tensor(parameters).astype("float64"), shape)
        log_likelihood = pt.tensor(dtype="float64", shape=shape[1:])
        gradient = pt.tensor(dtype="float64", shape=shape)
        return Apply(self, [parameters], [log_likelihood, gradient])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[list[Any]]) -> None:
        """Evaluate the Op under any backend other than JAX."""
        if os.getpid() != _IMPORTING_PROCESS_ID:
            raise RuntimeError(
                "JAX would deadlock in this forked process. Pass backend='jax' or "
                "mp_ctx='spawn' to pm.sample()."
            )
        results = self.likelihood.value_and_gradient(inputs[0])
        for storage, result in zip(output_storage, results, strict=True):
            storage[0] = np.array(result)

    def pullback(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        cotangents: Sequence[Variable],
    ) -> list[Variable]:
        """Scale each cell's gradient by its cotangent, since the Jacobian is block diagonal."""
        if not isinstance(cotangents[1].type, DisconnectedType):
            return [grad_not_implemented(self, 0, inputs[0], "Only first derivatives exist.")]
        return [pt.mul(cotangents[0], outputs[1])]


@jax_funcify.register(LikelihoodOp)
def _convert_to_jax(op: LikelihoodOp, **_: Any) -> Callable[..., Any]:
    return op.likelihood.value_and_gradient

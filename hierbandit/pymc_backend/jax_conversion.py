"""Convert a PyMC model's log density to a JAX function."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import pymc as pm
import pytensor.tensor as pt
from jax import Array
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import JAX
from pytensor.graph import FunctionGraph
from pytensor.graph.traversal import ancestors
from pytensor.link.jax.dispatch import jax_funcify

from hierbandit.pymc_backend.op import LikelihoodOp


class LogDensity(NamedTuple):
    """A log density, its gradient by variable, and the likelihood's gradient in its inputs."""

    value: Array
    gradient: dict[str, Array]
    input_gradient: Array


def convert_log_density(model: pm.Model) -> Callable[[Mapping[str, Array]], LogDensity]:
    """Return a JAX function of the free random variables' unconstrained values, by their names.

    PyMC's own route, `pymc.sampling.jax.get_jaxified_graph`, is not used because importing that
    module forces JAX to create 100 CPU devices.
    """
    names = [variable.name for variable in model.free_RVs]
    inputs = [model.rvs_to_values[variable] for variable in model.free_RVs]
    log_density = model.logp()
    nodes = (variable.owner for variable in ancestors([log_density]) if variable.owner)
    likelihood_node = next(node for node in nodes if isinstance(node.op, LikelihoodOp))
    outputs = [log_density, likelihood_node.outputs[1], *pt.grad(log_density, inputs)]
    graph = FunctionGraph(inputs, [rewrite_pregrad(output) for output in outputs])
    JAX.excluding("inplace").optimizer.rewrite(graph)
    with jax.ensure_compile_time_eval():  # The function's constants must outlive any open trace.
        function = jax_funcify(graph)

    def evaluate(values: Mapping[str, Array]) -> LogDensity:
        value, input_gradient, *gradients = function(*(values[name] for name in names))
        return LogDensity(value, dict(zip(names, gradients, strict=True)), input_gradient)

    return evaluate

"""One transition of PyMC's NUTS, for a target that is close to a standard normal.

In a thousand dimensions, the leapfrog integrator's energy error on the standard normal alone would
limit the step size. With step size e, multiplying the gradient by 2 / (1 + sqrt(1 - e²)) removes
that error. The integrator is reversible and volume-preserving under any vector field, and NUTS
weights each state by the true density, so the target stays invariant.

For the same reason the gradient can be clipped. The likelihood of a nearly deterministic subject
has high-curvature regions, where the true gradient would make a trajectory diverge. A clipped
gradient reflects the trajectory instead.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.model.core import ValueGradFunction
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, Op, Variable

from hierbandit._utils.arrays import FloatArray, IntArray

type LogDensityAndGradient = Callable[[FloatArray], tuple[ArrayLike, ArrayLike]]
"""Maps a position to its log density and gradient, as NumPy or JAX arrays."""

# A block's gradient is clipped to the norm sqrt(size) + _NORM_MARGIN + _REFLECTION_IMPULSE / step.
# A standard normal seldom exceeds the first two terms, and the third reverses the momentum.
_NORM_MARGIN = 3
_REFLECTION_IMPULSE = 3
# The recorded sample statistics: ArviZ's name -> PyMC's name.
_PYMC_STAT_NAMES = {
    "lp": "model_logp",
    "diverging": "diverging",
    "energy": "energy",
    "max_energy_error": "max_energy_error",
    "n_steps": "tree_size",
    "tree_depth": "depth",
    "acceptance_rate": "mean_tree_accept",
}


class Transition(NamedTuple):
    """The result of one NUTS transition.

    Attributes
    ----------
    stats
        The sample statistics, under ArviZ's names. ``moved_all`` marks a transition that updated
        all coordinates.
    max_gradient_index
        The coordinate with the largest scaled gradient on the trajectory, to which an energy error
        is attributed.
    """

    position: FloatArray
    stats: dict[str, float]
    start_position: FloatArray
    start_gradient: FloatArray
    max_gradient_index: int


class NutsKernel:
    """NUTS without adaptation, on the first ``len(block_index)`` coordinates of any position.

    ``block_index`` is 0 for a population-level coordinate and numbers the subjects from 1. The
    gradient is clipped by block.
    """

    def __init__(self, block_index: IntArray, rng: np.random.Generator) -> None:
        size = len(block_index)
        self._block_index = block_index
        self._op = _LogDensityOp()
        self._step_size = 0.0
        self._rng = rng.spawn(1)[0]
        with pm.Model(model=None) as model:
            position = model.rvs_to_values[pm.Flat("position", shape=size)]
        initial_point = {"position": np.zeros(size)}
        # Compile only the Op: the sums in a model's logp graph are slow in the Python linker.
        logp_dlogp_function = ValueGradFunction(
            [self._op(position)[0]],
            [position],
            model=model,
            mode=Mode("py", "merge"),
            ravel_inputs=True,
            initial_point=initial_point,
        )
        self._sampler = pm.NUTS(
            model=model,
            scaling=np.ones(size),
            adapt_step_size=False,
            step_rand=lambda _, rng: self._step_size,
            rng=rng,
            initial_point=initial_point,
            logp_dlogp_func=logp_dlogp_function,
        )

    def step(
        self,
        log_density_and_gradient: LogDensityAndGradient,
        position: FloatArray,
        sqrt_inverse_mass_matrix: FloatArray,
        step_size: float,
        max_tree_depth: int,
        population_step_size: float = 0,
    ) -> Transition:
        """Make one transition from ``position``, with a diagonal mass matrix.

        Block 0 uses ``population_step_size`` if that exceeds ``step_size``. Both must be below 1.
        """
        block_index = self._block_index
        size = len(sqrt_inverse_mass_matrix)
        block_step_size = np.append(
            max(step_size, population_step_size), np.full(block_index.max(), step_size)
        )
        scale = sqrt_inverse_mass_matrix * (block_step_size / step_size)[block_index]
        correction = 2 / (1 + np.sqrt(1 - block_step_size**2))
        max_norm = (
            np.sqrt(np.bincount(block_index)) + _NORM_MARGIN + _REFLECTION_IMPULSE / step_size
        )
        gradients: list[FloatArray] = []

        def restore_position(scaled_position: FloatArray) -> FloatArray:
            return np.concatenate([scale * scaled_position, position[size:]])

        def evaluate_scaled(scaled_position: FloatArray) -> tuple[FloatArray, FloatArray]:
            log_density, gradient = map(
                np.asarray, log_density_and_gradient(restore_position(scaled_position))
            )
            gradients.append(gradient)
            scaled_gradient = scale * gradient[:size]
            norm = np.sqrt(np.bincount(block_index, scaled_gradient**2))
            multiplier = correction * max_norm / np.maximum(norm, max_norm)
            return log_density, scaled_gradient * multiplier[block_index]

        self._op.evaluate = evaluate_scaled
        self._step_size = step_size
        self._sampler.max_treedepth = self._sampler.early_max_treedepth = max_tree_depth
        with np.errstate(all="ignore"):
            point, (pymc_stats,) = self._sampler.step({"position": position[:size] / scale})
            max_gradient = np.fmax.reduce(np.abs(gradients))[:size] * scale
        stats = {name: pymc_stats[pymc_name] for name, pymc_name in _PYMC_STAT_NAMES.items()}
        stats["step_size"] = step_size
        # BFMI compares successive energies, so add the kinetic energy of the fixed coordinates.
        stats["energy"] += self._rng.gamma((len(position) - size) / 2)
        stats["moved_all"] = size == len(position)
        return Transition(
            position=restore_position(point["position"]),
            stats=stats,
            start_position=position,
            start_gradient=gradients[0],
            max_gradient_index=int(max_gradient.argmax()),
        )


class _LogDensityOp(Op):
    """Passes PyMC the log density, and the corrected and clipped gradient as its derivative."""

    evaluate: LogDensityAndGradient

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, inputs, [pt.dscalar(), inputs[0].type()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[list[Any]]) -> None:
        output_storage[0][0], output_storage[1][0] = self.evaluate(inputs[0])

    def pullback(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        cotangents: Sequence[Variable],
    ) -> list[Variable]:
        return [outputs[1]]  # The log density is the whole cost, so its cotangent is 1.

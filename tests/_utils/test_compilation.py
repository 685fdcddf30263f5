import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from hierbandit._utils.compilation import compile_once

ARGUMENT = np.array([[0.3, 0.6], [0.2, 0.5], [2.0, 4.0]])


def compile_multiplication(constant):
    return compile_once(jax.jit(lambda array: array * constant), ARGUMENT)


@pytest.mark.parametrize("constants", [(2.0, 2.0 + 1e-12), (np.eye(3, 2), np.ones((3, 2)))])
def test_compile_once_functions_differ_in_constant_gives_distinct_results(constants):
    functions = [compile_multiplication(constant) for constant in constants]
    for function, constant in zip(functions, constants, strict=True):
        assert_allclose(function(ARGUMENT), ARGUMENT * constant, rtol=1e-15)

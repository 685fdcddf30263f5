"""Row selection by column, against NumPy's indexing and finite differences."""

from functools import partial

import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_array_equal

from hierbandit._utils.numerics import enable_float64
from hierbandit._utils.row_selection import put_rows, take_rows


@pytest.mark.parametrize("row_count", [4, 15])
def test_take_rows_and_put_rows_equal_a_loop_and_have_correct_gradients(row_count):
    enable_float64()
    rng = np.random.default_rng(row_count)
    array = rng.normal(size=(2, row_count, 5))
    new_rows = rng.normal(size=(2, 3, 5))
    index = rng.permuted(np.tile(np.arange(-1, row_count)[:, None], 5), axis=0)[:3]
    index[0, 0] = -1
    expected_taken = np.zeros_like(new_rows)
    expected_put = array.copy()
    for source, column in np.argwhere(index >= 0):
        expected_taken[:, source, column] = array[:, index[source, column], column]
        expected_put[:, index[source, column], column] = new_rows[:, source, column]
    assert_array_equal(take_rows(index, array), expected_taken)
    assert_array_equal(put_rows(index, new_rows, array), expected_put)
    check_grads(partial(take_rows, index), (array,), order=1, modes=["rev"])
    check_grads(partial(put_rows, index), (new_rows, array), order=1, modes=["rev"])

"""Padded widths are bounded, avoid cache conflicts, and do not depend on earlier evaluations."""

import jax
import numpy as np
import oracles
import pytest
from numpy.testing import assert_array_equal
from studies import Study

import hierbandit as hb
from hierbandit.agents.agent import Agent
from hierbandit.likelihood.prefix_tree.padding import compute_padded_width

REQUIRED_WIDTHS = np.arange(1, 5000)


def compute_padded_widths(cell_count):
    return np.array([compute_padded_width(width, cell_count) for width in REQUIRED_WIDTHS])


@pytest.mark.parametrize(("cell_count", "ratio"), [(1, 1.5), (16, 1.5), (17, 1.25), (428, 1.1)])
def test_compute_padded_width_any_width_is_within_one_bucket(cell_count, ratio):
    widths = compute_padded_widths(cell_count)
    assert (widths >= REQUIRED_WIDTHS).all()
    assert (widths <= ratio * REQUIRED_WIDTHS + 12).all()
    assert len(set(widths)) <= 3 + np.log(REQUIRED_WIDTHS.max()) / np.log(ratio)


@pytest.mark.parametrize("cell_count", [1, 428])
def test_compute_padded_width_above_two_is_aligned_without_a_conflicting_stride(cell_count):
    widths = compute_padded_widths(cell_count)
    assert widths[:2].tolist() == [1, 2]
    assert (widths[2:] % 4 == 0).all()
    assert (widths % 64 != 0).all()


def test_likelihood_after_other_studies_has_identical_shapes_and_values():
    def evaluate_study(game_count):
        table = oracles.generate_trial_table(0, 3, [12] * game_count)
        study = Study(Agent(hb.RL(), hb.Softmax()), table)
        shapes = [array.shape for array in jax.tree.leaves(study.likelihood.backend.layout)]
        return shapes, np.vstack(study.likelihood.value_and_gradient(study.draw_parameters()))

    # The larger study has the same learner, arms, game length and cells, and wider arrays.
    expected_shapes, expected_values = evaluate_study(game_count=40)
    larger_shapes, _ = evaluate_study(game_count=64)
    assert larger_shapes != expected_shapes
    shapes, values = evaluate_study(game_count=40)
    assert shapes == expected_shapes
    assert_array_equal(values, expected_values)

import numpy as np
from numpy.testing import assert_array_equal

from hierbandit.simulation.sampling import sample_choice


def test_sample_choice_uniform_grid_gives_exact_frequencies():
    probabilities = np.array([0, 0.25, 0, 0.125, 0.625, 0])[:, None]
    chosen = sample_choice(probabilities, (np.arange(8) + 0.5) / 8)
    assert_array_equal(chosen.sum(1), [0, 2, 0, 1, 5, 0])


def test_sample_choice_extreme_noise_skips_positions_of_probability_zero():
    chosen = sample_choice(np.array([0, 0.3, 0.7, 0])[:, None], np.array([0.0, 1.0]))
    assert_array_equal(chosen.argmax(0), [1, 2])

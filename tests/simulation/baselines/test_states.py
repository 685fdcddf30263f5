import itertools

import numpy as np
import pytest

import hierbandit as hb
from hierbandit.simulation.baselines.states import count_states, enumerate_states


@pytest.mark.parametrize(("n_arms", "n_trials"), [(2, 6), (3, 5), (5, 3)])
def test_count_states_small_design_matches_brute_force(n_arms, n_trials):
    arm_counts = [(wins, pulls - wins) for pulls in range(n_trials) for wins in range(pulls + 1)]
    states = itertools.combinations_with_replacement(arm_counts, n_arms)
    expected = sum(np.sum(state) < n_trials for state in states)
    assert count_states(n_arms, n_trials) == expected
    assert sum(len(stage.arm_codes) for stage in enumerate_states(n_arms, n_trials)) == expected


@pytest.mark.parametrize(
    ("design", "message"),
    # Two arms have about half as many states as the 404! / (400! 4!) ordered ones.
    [((2, 401), "546,\\d{3},\\d{3} states"), ((100, 10**9), "more than .*e\\+\\d+ states")],
)
def test_optimal_policy_too_many_states_raises_with_count(design, message):
    with pytest.raises(ValueError, match=message):
        hb.optimal_policy(*design, 1, 1)

"""The populations from which simulated studies draw their subjects."""

import numpy as np
import pytest

import hierbandit as hb


@pytest.mark.parametrize("typical", [{"a": 0.3, "b": 0.4}, np.array([[0.3, 0.4]] * 3)])
def test_population_condition_effect_requires_condition_sd(typical):
    with pytest.raises(ValueError, match=r"differs between conditions.* condition_sd="):
        hb.Population(typical, sd=0.5)
    assert hb.Population(typical, sd=0.5, condition_sd=0).condition_sd == 0
    assert hb.Population({"a": 0.3, "b": 0.3}, sd=0.5).sd == 0.5

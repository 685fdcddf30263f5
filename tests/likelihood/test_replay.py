import pandas as pd
from numpy.testing import assert_allclose

import hierbandit as hb


def test_beliefs_on_each_trial_precede_its_outcome():
    table = pd.DataFrame({"subject": 1, "choice": ["f", "f", "j"], "reward": [1, 0, 1]})
    model = hb.Model(hb.RL(), hb.PowerSoftmax(), prior_mean=0.4, b=1)
    beliefs = model.beliefs(hb.read_trials(table), epsilon=0.5)
    assert_allclose(beliefs["value_f"], [0.4, 0.7, 0.35])
    assert_allclose(beliefs["value_j"], 0.4)
    assert_allclose(beliefs["probability_f"], [0.5, 0.7 / 1.1, 0.35 / 0.75])

import numpy as np
import pytest

import hierbandit as hb


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: hb.BetaRates(0, 1), "above 0"),
        (lambda: hb.BetaRates(1, np.nan), "above 0"),
        (lambda: hb.FixedRates([0.5, 1.2]), "between 0 and 1"),
        (lambda: hb.Task(3, 5, 1, hb.FixedRates([0, 1])).draw_rates(None, 1), "give 3 rates"),
        (lambda: hb.ScheduledRates([0.2, 0.8]), "a row for each trial"),
        (lambda: hb.ScheduledRates([[0.2, np.nan]]), "between 0 and 1"),
        (lambda: hb.Task(2, 5, 1, hb.ScheduledRates(np.eye(2))).draw_rates(None, 1), "5 trials"),
    ],
)
def test_rate_distribution_invalid_values_or_shape_raises(build, message):
    with pytest.raises(ValueError, match=message):
        build()

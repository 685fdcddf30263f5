"""The stratified chi-square statistic."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hierbandit.data.parsing.association import Association, compute_association


@pytest.mark.parametrize("seed", range(5))
def test_compute_association_random_codes_matches_scipy_by_stratum(seed):
    rng = np.random.default_rng(seed)
    first, second, stratum = (rng.integers(count, size=60) for count in (3, 4, 10))
    expected_statistic = expected_degrees = 0
    for value in np.unique(stratum):
        is_selected = stratum == value
        counts = pd.crosstab(first[is_selected], second[is_selected])
        result = stats.chi2_contingency(counts, correction=False)
        expected_statistic += result.statistic * (1 - 1 / is_selected.sum())
        expected_degrees += result.dof
    association = compute_association(first, second, 7 * stratum)
    assert association == pytest.approx((expected_statistic, expected_degrees, 60))


def test_z_score_chi_square_quantile_matches_normal_quantile():
    statistic = stats.chi2.isf(stats.norm.sf(4), 30)
    assert Association(statistic, 30, 1000).z_score == pytest.approx(4, abs=0.05)

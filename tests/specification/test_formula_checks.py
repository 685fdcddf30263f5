"""Columns whose values a formula would misinterpret."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from factorial_study import TABLE, build_hierarchy, build_predictor, get_design_matrix
from numpy.testing import assert_allclose

import hierbandit as hb


def read_trials_with_column(name, subject_values):
    values = pd.Series(subject_values).take(TABLE["subject"] - 1).array
    return hb.read_trials(TABLE.assign(**{name: values}), game="game")


@pytest.mark.parametrize(
    "values",
    [
        pd.to_datetime(["2024-01-05", "2024-02-01"] * 6),
        pd.to_datetime(["2024-01-05", "2024-02-01"] * 6).date,
        pd.to_timedelta([1, 30] * 6, unit="D"),
    ],
    ids=["datetime64", "date", "timedelta"],
)
def test_hierarchy_date_covariate_raises_with_alternatives(values):
    trials = read_trials_with_column("tested", values)
    with pytest.raises(ValueError, match=r"'tested', which holds dates .* days .* C\(tested\)"):
        build_hierarchy("tested", trials)
    assert len(build_predictor("C(tested)", trials).coefficient_labels) == 2


def test_hierarchy_decimal_objects_are_not_read_as_factor():
    trials = read_trials_with_column("income", [Decimal(index) / 4 for index in range(12)])
    with pytest.raises(ValueError, match=r"'income'.* pd\.to_numeric"):
        build_hierarchy("income", trials)


def test_hierarchy_joined_group_codes_require_factor_or_slope():
    trials = hb.read_trials(TABLE.query("subject <= 6"), game="game")
    trials = trials.join(Path(__file__).with_name("people_codes.csv"))
    with pytest.raises(ValueError, match=r"'group'.* 1, 2, 3 .* C\(group\) .* scale\(group\)"):
        build_hierarchy("group + (1|subject)", trials)
    assert build_predictor("C(group)", trials).coefficient_labels[1:] == [
        "C(group)[2]",
        "C(group)[3]",
    ]
    slope = get_design_matrix(build_hierarchy("scale(group)", trials))[::4, 1]
    assert_allclose(slope, np.array([-1, 0, 1] * 2) * 1.5**0.5, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "values", "formula"),
    [
        ("v", [0, 1, 2] * 4, "v"),
        ("v", [1.0, 2.0, 3.0, 4.0] * 3, "condition * v"),
        ("v", [1, 2, 4] * 4, "(0 + v | subject)"),
        ("SiteID", [1, 2, 3, 4, 5, 6] * 2, "SiteID"),
        ("patient_group", [10, 20, 30] * 4, "patient_group"),
    ],
)
def test_hierarchy_other_group_codes_raise(name, values, formula):
    with pytest.raises(ValueError, match="may be codes for groups"):
        build_hierarchy(formula, read_trials_with_column(name, values))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("group", [0, 1] * 6),
        ("group", [1, 2] * 6),
        ("grade", [7, 8, 9] * 4),
        ("anxiety", [1, 2, 3, 4, 5, 3] * 2),
        ("item_score", [0, 1, 2, 3] * 3),
        ("dose", [0.5, 1, 2] * 4),
    ],
)
def test_hierarchy_two_valued_column_or_measurement_is_slope(name, values):
    matrix = get_design_matrix(build_hierarchy(name, read_trials_with_column(name, values)))
    assert_allclose(matrix[::4, 1], values, atol=1e-9)

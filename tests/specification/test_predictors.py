"""The priors and random slopes of a parameter's linear predictor."""

import pytest
from factorial_study import build_hierarchy, build_predictor

import hierbandit as hb
from hierbandit.reporting.methods import format_fit_methods


def test_hierarchy_column_named_like_general_prior_takes_effects_prior():
    effect = build_predictor("sd").common_effects[1]
    assert (str(effect.prior), effect.is_standardized) == ("Normal(0, 0.75)", True)


@pytest.mark.parametrize(
    ("formula", "columns", "expected"),
    [
        ("dx * condition + (1|subject)", ["dx"], []),
        ("dx * condition + (1|subject)", ["dx", "condition"], ["condition"]),
        ("auto + visit", ["condition"], []),
        ("auto + visit", ["visit"], ["visit"]),
        ("condition * visit + (condition + visit|subject)",
         ["condition", "visit"], ["condition", "visit"]),
        ("condition + (0 + condition|subject)", ["condition"], []),
        ("x + (1|subject)", ["x"], ["x"]),
        ("x + (x|subject)", ["x"], []),
    ],
)  # fmt: skip
def test_find_missing_random_slope_lists_within_subject_columns(formula, columns, expected):
    hierarchy = build_hierarchy(formula)
    predictor = hierarchy.predictors["epsilon"]
    assert predictor.find_missing_random_slope(columns, hierarchy.cells) == expected


@pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning")
@pytest.mark.extended
def test_contrasts_without_by_subject_term_state_constant_effect(short_fit):
    table = hb.contrasts(short_fit, "condition")
    assert table.columns.name == "simulated data, NOT CONVERGED, assumes one effect for everybody"
    expected = "one effect for everybody: the formula has no (1 | subject:condition)"
    assert table["assumes"].tolist() == [expected]
    methods = format_fit_methods(short_fit)
    assert "For epsilon, this assumes one effect of condition for everybody." in methods

"""Contrast coding through `hb.Model`. Expected columns are those of lme4's lFormula()."""

import numpy as np
import pandas as pd
import pytest
from factorial_study import TABLE, build_hierarchy, build_predictor, get_design_matrix
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.linalg import matrix_rank
from numpy.testing import assert_allclose


def test_hierarchy_three_way_interaction_alone_spans_all_cells():
    matrix = get_design_matrix(build_hierarchy("dx:condition:visit"))
    assert matrix.shape[1] == matrix_rank(matrix) == 12


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("(0 + condition + visit | subject)", "condition[a] condition[b] visit[s2]"),
        ("(0 + condition + visit || subject)", "condition[a] condition[b] visit[s1] visit[s2]"),
        ("(0 + condition * visit | subject)",
         "condition[a] condition[b] visit[s2] condition[b]:visit[s2]"),
        ("(0 + x / visit | subject)", "scale(x) scale(x:visit[s2])"),
        ("(x || subject)", "1 scale(x)"),
        ("(x - 1 | subject)", "scale(x)"),
        ("(-1 + x | subject)", "scale(x)"),
    ],
)  # fmt: skip
def test_hierarchy_random_slopes_are_coded_as_in_lme4(term, expected):
    predictor = build_predictor(term)
    assert [effect.term.slope for effect in predictor.random_effects] == expected.split()
    reparsed = build_predictor(str(predictor.formula))
    assert [effect.term.slope for effect in reparsed.random_effects] == expected.split()


def build_indicator_products(term):
    """Return every product of a term's level indicators and slopes, which together span it."""
    columns = np.ones((len(TABLE), 1))
    for name in term:
        values = TABLE[[name]] if name == "x" else pd.get_dummies(TABLE[name])
        columns = np.einsum("ri,rj->rij", columns, values.to_numpy(float)).reshape(len(TABLE), -1)
    return columns


@pytest.mark.parametrize("is_random", [False, True], ids=["common", "random"])
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    terms=st.lists(
        st.lists(st.sampled_from(["dx", "condition", "visit", "x"]), min_size=1, unique=True),
        min_size=1,
        max_size=4,
    ),
    has_intercept=st.booleans(),
)
def test_hierarchy_any_terms_give_full_rank_basis_of_their_span(is_random, terms, has_intercept):
    # A random intercept rewrites factor slopes as nested groups, so it is tested elsewhere.
    has_intercept = has_intercept and not is_random
    formula = " + ".join([str(int(has_intercept)), *map(":".join, terms)])
    if is_random:
        hierarchy = build_hierarchy(f"({formula} | subject)", beta="1")
        effects = hierarchy.predictors["epsilon"].random_effects
        matrix = np.transpose([effect.slope for effect in effects])[hierarchy.game_cell]
    else:
        matrix = get_design_matrix(build_hierarchy(formula, beta="1"))
    all_terms = [*terms, []] if has_intercept else terms
    expected = np.hstack([build_indicator_products(term) for term in all_terms])
    joint_rank = matrix_rank(np.hstack([matrix, expected]), tol=1e-8)
    assert matrix.shape[1] == matrix_rank(matrix) == matrix_rank(expected) == joint_rank


@pytest.mark.parametrize("term", ["drug", "C(drug)"])
def test_hierarchy_unordered_categorical_takes_first_category_as_reference(term):
    hierarchy = build_hierarchy(term)
    expected = ["Intercept", f"{term}[low]", f"{term}[high]"]
    assert hierarchy.predictors["epsilon"].coefficient_labels == expected
    assert_allclose(get_design_matrix(hierarchy)[:, 2], TABLE["drug"] == "high", atol=1e-9)


def test_hierarchy_int8_covariates_are_evaluated_in_float64():
    assert_allclose(get_design_matrix(build_hierarchy("age * years"))[0], [1, 54, 12, 648])
    assert_allclose(get_design_matrix(build_hierarchy("log(age)"))[0], [1, np.log(54)])

"""Cells, design matrices and priors that `Hierarchy.from_settings` derives from formulas."""

import formulae
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import hierbandit as hb
from hierbandit.specification.hierarchy import CorrelationOptions, Hierarchy
from hierbandit.specification.parameter_specification import specify_parameter


def build_table():
    """Return nine subjects in unequal groups, each with three conditions of two one-trial games."""
    index = pd.MultiIndex.from_product(
        [range(9), list("xyz"), [1, 2]], names=["subject", "condition", "game"]
    )
    table = index.to_frame(index=False)
    subject = table["subject"].to_numpy()
    age = np.array([19, 55, 23, 31, 64, 28, 47, 36, 72.0])[subject]
    return table.assign(
        choice=table["game"],
        reward=1,
        age=age,
        group=np.array(list("aabbbcccc"))[subject],
        patient=subject % 3 == 0,
        dose=np.array([0, 5, 20])[subject % 3],
        day=table["game"],
        site="here",
        **{"age in years": age, "test group": np.array(list("pq"))[subject % 2]},
    )


TABLE = build_table()
PARAMETER = hb.PowerSoftmax.parameters[0]


def build_hierarchy(formula, table=TABLE, **priors):
    trials = hb.read_trials(table)
    return Hierarchy.from_settings(
        {"b": specify_parameter(PARAMETER, formula, priors)},
        trials.games,
        trials.by_game,
        CorrelationOptions(),
    )


def build_predictor(formula, table=TABLE, **priors):
    return build_hierarchy(formula, table, **priors).predictors["b"]


def compute_prior_covariance(formula, table=TABLE):
    """Return the prior covariance between games that the common terms imply."""
    hierarchy = build_hierarchy(formula, table)
    covariance_factor = np.hstack(
        [
            effect.columns * effect.prior.arguments["sigma"]
            for effect in hierarchy.predictors["b"].common_effects
        ]
    )[hierarchy.game_cell]
    return covariance_factor @ covariance_factor.T


@pytest.mark.parametrize(
    ("rows", "expected", "cell_count"),
    [
        ("subject == 0 and condition == 'x'", "1", 1),
        ("subject == 0", "1 + condition", 3),
        ("condition == 'x'", "1 + (1 | subject)", 9),
        ("(subject < 4 and condition == 'x') or (subject > 3 and condition == 'y')",
         "1 + condition + (1 | subject)", 9),
        ("subject >= 0", "1 + condition + (1 | subject) + (1 | subject:condition)", 27),
    ],
)  # fmt: skip
def test_from_settings_default_formula_matches_study_design(rows, expected, cell_count):
    hierarchy = build_hierarchy(None, TABLE.query(rows))
    assert str(hierarchy.predictors["b"].formula) == expected
    assert len(hierarchy.cells) == cell_count


def test_from_settings_single_subject_has_no_random_effects():
    assert (
        build_predictor("condition + (1 | subject)", TABLE.query("subject == 0")).random_effects
        == []
    )


def test_from_settings_formula_columns_define_cells():
    hierarchy = build_hierarchy("age + day")
    columns = ["subject", "condition", "age", "day"]
    assert hierarchy.cell_keys == ["subject", "condition", "day"]
    assert hierarchy.cell_labels[:3] == ["0, x, 1", "0, x, 2", "0, y, 1"]
    assert_array_equal(hierarchy.cells.loc[hierarchy.game_cell, columns], TABLE[columns])


@pytest.mark.parametrize(
    "formula",
    [
        "1",
        "condition",
        "0 + condition",
        "0 + age",
        "0 + age + condition",
        "age + group",
        "condition * group",
        "condition * age",
        "0 + condition:group",
        "condition:group",
        "condition + condition:age",
        "C(dose)",
        "C(dose) + dose:age",
        "center(age) + scale(day)",
        "log(age)",
        "`age in years` + `test group`",
        "log(`age in years`)",
    ],
)
@pytest.mark.parametrize(
    "has_explicit_prior", [False, True], ids=["default priors", "explicit prior"]
)
def test_basis_any_formula_matches_formulae_design_matrix(formula, has_explicit_prior):
    last_term = formula.split(" + ")[-1].replace(" * ", ":")
    priors = {last_term: "Normal(0, 3)"} if has_explicit_prior and last_term != "1" else {}
    hierarchy = build_hierarchy(formula, **priors)
    predictor = hierarchy.predictors["b"]
    expected = formulae.design_matrices(formula, hierarchy.cells, extra_namespace={"log": np.log})
    assert predictor.coefficient_labels == list(expected.common.as_dataframe().columns)
    columns = np.hstack([effect.columns for effect in predictor.common_effects])
    assert_allclose(columns, expected.common.design_matrix @ predictor.basis, atol=1e-10)
    assert np.linalg.matrix_rank(predictor.basis) == len(predictor.coefficient_labels)
    assert [effect.prior.arguments["sigma"] for effect in predictor.common_effects].count(3) == len(
        priors
    )


@pytest.mark.parametrize(
    "formula",
    ["age", "group", "age + group", "age * group", "condition * group", "0 + group + age"],
)
def test_default_prior_changed_units_and_level_order_is_invariant(formula):
    changed = TABLE.assign(
        age=1000 - 365 * TABLE["age"], group=TABLE["group"].map({"a": "m", "b": "z", "c": "d"})
    )
    assert_allclose(
        compute_prior_covariance(formula, changed), compute_prior_covariance(formula), atol=1e-9
    )


@pytest.mark.parametrize("term", ["age", "group", "condition", "patient", "C(dose)"])
def test_default_prior_added_term_has_prior_variance_and_zero_mean(term):
    added_covariance = compute_prior_covariance(term) - compute_prior_covariance("1")
    assert_allclose(np.diag(added_covariance).mean(), 0.75**2)
    assert_allclose(added_covariance.mean(axis=0), 0, atol=1e-12)


def test_from_settings_no_intercept_gives_levels_the_intercept_prior():
    predictor = build_predictor("0 + condition", intercept="Normal(2, 0.5)")
    assert [str(effect.prior) for effect in predictor.common_effects] == ["Normal(2, 0.5)"]
    assert_array_equal(predictor.basis, np.eye(3))
    assert_array_equal(predictor.level_weights, np.eye(3))


def test_basis_explicit_term_prior_keeps_column_units():
    predictor = build_predictor("age", age="Normal(0, 0.01)")
    assert_allclose(predictor.basis, [[1, -TABLE["age"].mean()], [0, 1]])


def test_level_weights_covariate_is_at_its_mean():
    predictor = build_predictor("group + age")
    age = TABLE["age"].mean()
    assert predictor.levels["group"].tolist() == ["a", "b", "c"]
    assert_allclose(predictor.level_weights, [[1, 0, 0, age], [1, 1, 0, age], [1, 0, 1, age]])


@pytest.mark.parametrize(
    ("formula", "levels", "level_weights"),
    [
        ("patient", [False, True], [[1, 0], [1, 1]]),
        ("C(patient)", [False, True], [[1, 0], [1, 1]]),
        ("0 + patient", [False, True], [[1, 0], [0, 1]]),
        ("C(dose)", [0, 5, 20], [[1, 0, 0], [1, 1, 0], [1, 0, 1]]),
        ("`test group`", ["p", "q"], [[1, 0], [1, 1]]),
    ],
)
def test_levels_boolean_or_declared_factor_lists_levels(formula, levels, level_weights):
    predictor = build_predictor(formula)
    assert predictor.levels.iloc[:, 0].tolist() == levels
    assert_array_equal(predictor.level_weights, level_weights)


@pytest.mark.parametrize(
    ("term", "slopes"),
    [
        ("(day | subject)", {"1": "day > 0", "day": "day"}),
        ("(0 + day | subject)", {"day": "day"}),
        (
            "(condition | subject)",
            {
                "1": "day > 0",
                "condition[y]": "condition == 'y'",
                "condition[z]": "condition == 'z'",
            },
        ),
        (
            "(0 + condition | subject)",
            {f"condition[{level}]": f"condition == '{level}'" for level in "xyz"},
        ),
    ],
)
def test_random_slope_explicit_prior_keeps_design_columns(term, slopes):
    priors = {f"{term[1:].split()[-3]}|subject": "HalfNormal(1)"}
    hierarchy = build_hierarchy(f"1 + {term}", **priors)
    effects = hierarchy.predictors["b"].random_effects
    assert [effect.name for effect in effects] == [f"{name}|subject" for name in slopes]
    for effect, expression in zip(effects, slopes.values(), strict=True):
        assert_array_equal(effect.slope[hierarchy.game_cell], TABLE.eval(expression))
        assert_array_equal(effect.group_index[hierarchy.game_cell], TABLE["subject"])


@pytest.mark.parametrize(
    "term", ["(day | subject)", "(condition | subject)", "(0 + group | subject)"]
)
def test_random_slope_changed_units_and_level_order_is_invariant(term):
    def compute_game_covariance(table):
        hierarchy = build_hierarchy(f"1 + {term}", table)
        total = sum(
            np.outer(effect.slope, effect.slope)
            * (effect.group_index[:, None] == effect.group_index)
            for effect in hierarchy.predictors["b"].random_effects
        )
        cell = hierarchy.game_cell[hb.read_trials(table).codes.game]
        return total[cell][:, cell]

    changed = TABLE.replace({"x": "zz", "a": "zz"}).assign(day=TABLE["day"] * 24 + 100)
    assert_allclose(compute_game_covariance(changed), compute_game_covariance(TABLE), atol=1e-12)


def test_from_settings_nested_groups_have_separate_effects_and_priors():
    hierarchy = build_hierarchy("(1 | subject/day)", **{"1 | subject:day": "Exponential(2)"})
    outer, inner = hierarchy.predictors["b"].random_effects
    assert (str(outer.prior), str(inner.prior)) == ("HalfNormal(1)", "Exponential(2)")
    labels = np.array(inner.group_labels)[inner.group_index[hierarchy.game_cell]]
    assert labels.tolist() == [f"{row.subject}, {row.day}" for row in TABLE.itertuples()]


def test_to_pymc_reported_coefficients_reproduce_cell_values():
    model = hb.Model(
        hb.RL(), hb.Softmax(), prior_mean=0.5, beta=2, epsilon="patient + age + (0 + day | subject)"
    )
    pymc_model = model.to_pymc(hb.read_trials(TABLE))
    rng = np.random.default_rng(0)
    point = {
        variable: rng.random(variable.shape.eval(mode="FAST_COMPILE"))
        for variable in pymc_model.free_RVs
    }

    def evaluate_variable(name):
        return pymc_model[name].eval(point, mode="FAST_COMPILE", on_unused_input="ignore")

    intercept, patient, age = evaluate_variable("epsilon_coefficient")
    slope = (
        evaluate_variable("epsilon_sd")
        * point[pymc_model["epsilon_scale(day)|subject_z"]][TABLE["subject"]]
    )
    linear = (
        intercept
        + patient * TABLE["patient"]
        + age * TABLE["age"]
        + slope * TABLE["day"] / 2.5**0.5
    )
    assert_allclose(evaluate_variable("epsilon_cell"), special.expit(linear))
    median = intercept + patient * np.array([0, 1]) + age * TABLE["age"].mean()
    assert_allclose(evaluate_variable("epsilon"), special.expit(median))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("subject + age", "subject must be a grouping factor"),
        ("agee", "agee"),
        ("site", "'site', which has one value"),
        ("reward", "'reward' is collinear"),
        ("age + `age in years`", "'age in years' is collinear"),
        ("group * C(dose)", "combination of levels with no games"),
        ("log(dose)", "log.. needs values above 0"),
        ("scale(reward)", "needs a column that varies"),
        ("log(group)", "'group'.* numbers"),
        ("scale(group)", "'group'.* numbers"),
        ("(center(group) | subject)", "'group'.* numbers"),
        ("(site | subject)", "'site', which has one value"),
        ("(1 | group)", "groups different subjects together"),
        ("0 + (1 | subject)", "needs a population-level term"),
    ],
)
def test_from_settings_unsupported_formula_raises(formula, message):
    with pytest.raises(ValueError, match=message):
        build_hierarchy(formula)

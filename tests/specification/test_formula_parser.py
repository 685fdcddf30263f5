"""Formula syntax through `hb.Model`. Expected terms are those of R's terms()."""

import pytest
from factorial_study import TABLE, TRIALS, build_hierarchy, build_predictor

import hierbandit as hb


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("condition + dx age + (1|subject)", "character 16: 'age' is unexpected. Join terms"),
        ("condition, dx + (1|subject)", "character 10: ',' is unexpected"),
        ("condition) + (1|subject)", r"character 10: '\)' is unexpected"),
        ("condition % dx + (1|subject)", "character 11: '%' is unexpected"),
        ("condition (1|subject)", r"character 1: it calls condition\(\)"),
        ("(1|subject) dx", "character 13: 'dx' is unexpected"),
        ("dx + 1 | subject", "character 8: .* in parentheses"),
        ("dx['p']", "character 3: .* Subscripts are not supported"),
        ("dx + Intercept", "character 6: 'Intercept' is the name of the term 1"),
        ("age + age^2", "character 10: .* Compute the power as a column"),
        ("age + age**2", "character 10: .* Compute the power as a column"),
        ("dx:(1|subject)", "character 3: : applies only to columns"),
        ("(1 | scale(x))", "character 4: . needs terms before it and columns after it"),
        ("*".join("abcdefghijk"), "limits are 1000 terms and 8 columns"),
        ("(" * 500 + "dx" + ")" * 500, "character 21: at most 20 levels"),
    ],
    ids=lambda text: text[:32],
)
def test_model_invalid_formula_raises_with_position(formula, message):
    with pytest.raises(ValueError, match=message):
        hb.Model.load("delta", epsilon=formula)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("dx*condition - condition:dx", "Intercept dx condition"),
        ("dx:condition + dx", "Intercept dx dx:condition"),
        ("dx*condition + condition*dx", "Intercept dx condition dx:condition"),
        ("dx + condition %in% dx", "Intercept dx dx:condition"),
        ("(dx+condition+visit)^2",
         "Intercept dx condition visit dx:condition dx:visit condition:visit"),
        ("(dx+condition)*(dx+condition)", "Intercept dx condition dx:condition"),
        ("~ dx", "Intercept dx"),
        ("-1 + dx", "dx"),
        ("dx + -1", "dx"),
        ("dx + (age - 1)", "dx age"),
        ("dx - (age - 1)", "Intercept dx"),
        ("0 + dx + 1", "Intercept dx"),
    ],
)  # fmt: skip
def test_hierarchy_r_operators_give_r_terms(formula, expected):
    assert [effect.name for effect in build_predictor(formula).common_effects] == expected.split()


def test_hierarchy_subtracted_unknown_column_raises():
    with pytest.raises(ValueError, match="conditon"):
        build_hierarchy("dx*condition - dx:conditon")


def test_hierarchy_double_bar_with_correlated_terms_raises():
    with pytest.raises(ValueError, match=r"\|\| in the formula of epsilon .* correlate='all'"):
        build_hierarchy("(x || subject)", correlate="all")


@pytest.mark.parametrize(
    ("formula", "rows", "correlate", "expected"),
    [
        ("auto + dx", "subject > 0", None, "condition + dx + (1|subject) + (1|subject:condition)"),
        ("dx * auto", "subject > 0", None, "dx * condition + (1|subject) + (1|subject:condition)"),
        ("auto + dx", "subject > 0", "conditions", "condition + dx + (0 + condition|subject)"),
        ("auto * dx", "condition == 'a'", None, "dx + (1|subject)"),
        ("auto + visit", "subject == 1", None, "condition + visit"),
        ("auto - (1|subject:condition)", "subject > 0", None, "condition + (1|subject)"),
        ("auto - condition", "condition == 'a'", None, "(1|subject)"),
    ],
)
def test_describe_auto_term_equals_explicit_formula(formula, rows, correlate, expected):
    trials = hb.read_trials(TABLE.query(rows), game="game")
    actual, explicit = (
        hb.Model.load("delta", epsilon=text, correlate=correlate).describe(trials)
        for text in (formula, expected)
    )
    assert actual == explicit


def test_model_auto_term_is_explained_and_can_be_unpooled():
    model = hb.Model.load("delta", epsilon="auto + dx", beta="1")
    assert "auto: condition + (1 | subject) + (1 | subject:condition)" in repr(model)
    assert not model.unpooled().hierarchy(TRIALS).predictors["epsilon"].is_pooled

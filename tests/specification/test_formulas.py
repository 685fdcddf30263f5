"""Parsing and printing of formulas, and the expansion of ``auto``."""

import pandas as pd
import pytest

from hierbandit.specification.formulas import Formula, resolve_formula


@pytest.mark.parametrize(
    ("subjects", "conditions", "expected"),
    [
        ("aa", None, "1"),
        ("aa", "xx", "1"),
        ("aa", "xy", "condition"),
        ("ab", None, "1 + (1 | subject)"),
        ("ab", "xx", "1 + (1 | subject)"),
        ("aabb", "xxyy", "condition + (1 | subject)"),
        ("aabb", "xyxy", "condition + (1 | subject) + (1 | subject:condition)"),
        ("aabb", "xyxx", "condition + (1 | subject) + (1 | subject:condition)"),
    ],
)
def test_resolve_formula_auto_matches_study_design(subjects, conditions, expected):
    games = pd.DataFrame({"subject": list(subjects)})
    if conditions:
        games["condition"] = list(conditions)
    assert resolve_formula("auto", games) == expected


@pytest.mark.parametrize(
    ("text", "common_terms", "random_terms"),
    [
        ("1", ["1"], []),
        ("a * b", ["1", "a", "b", "a:b"], []),
        ("0 + a", ["a"], []),
        ("a - 1", ["a"], []),
        ("C(a) + log(`age in years`)", ["1", "C(a)", "log(`age in years`)"], []),
        ("(1 | subject)", ["1"], ["1|subject"]),
        ("(a | subject)", ["1"], ["1|subject", "a|subject"]),
        ("(0 + a | subject)", ["1"], ["a|subject"]),
        ("(1 | subject/day)", ["1"], ["1|subject", "1|subject:day"]),
        ("(1 | subject:`test day`)", ["1"], ["1|subject:test day"]),
    ],
)
def test_parse_valid_formula_gives_lme4_terms_and_round_trips(text, common_terms, random_terms):
    formula = Formula.parse(text)
    assert list(formula.common_terms) == common_terms
    assert [str(term) for term in formula.random_terms] == random_terms
    assert Formula.parse(str(formula)) == formula


def test_parse_transformed_columns_lists_columns_and_factors():
    formula = Formula.parse("C(dose) + scale(age):sex + (`time on task` | subject:day)")
    assert set(formula.columns) == {"dose", "age", "sex", "time on task", "subject", "day"}
    assert formula.factor_columns == {"dose"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Cannot read"),
        ("a +", "Cannot read"),
        ("(1 | subject", "Cannot read"),
        ("gamma ~ a", "only what follows the ~"),
        ("0", "no terms"),
        ("exp(a)", "Only C, center, scale, log"),
        ("log(a + 1)", "of one column"),
        ("C(a, levels=b)", "of one column"),
    ],
)
def test_parse_invalid_formula_raises(text, message):
    with pytest.raises(ValueError, match=message):
        Formula.parse(text)


@pytest.mark.parametrize(
    "template",
    [
        "{}",
        "log({})",
        "{{{}}}",
        "a:{}",
        "({} | subject)",
        "(1 | {})",
        "C(a, {})",
        "C(a, levels={})",
        "np.{}",
    ],
)
def test_parse_python_code_raises(template):
    with pytest.raises(ValueError, match="formula"):
        Formula.parse(template.format("print('ran')"))

"""Check that the columns of a formula hold the kind of values that its terms assume."""

import re

import pandas as pd

from hierbandit._utils.text import format_values
from hierbandit.specification.formula_parser import Variable
from hierbandit.specification.formulas import Formula, parse_term

# Three or four distinct integers up to 5 are more often codes than measurements. Longer runs,
# such as 1 to 7, are more often ratings, so there the column's name decides.
_MAX_CODE_COUNT = 4
_MAX_CODE = 5
_FACTOR_NAME = re.compile(
    r"(^| )(group|grp|diagnosis|diag|dx|site|cent(er|re)|cohort|category|condition|cond|treatment"
    r"|drug|arm|type|sex|gender|race|ethnicity|code|id)s?$"
)
_QUANTITY_NAME = re.compile(r"\b(score|age|rating|total|count|years)s?\b")
_TIME_TYPES = ("date", "datetime", "datetime64", "period", "time", "timedelta", "timedelta64")


def check_formula_columns(name: str, formula: Formula, cells: pd.DataFrame) -> None:
    """Raise a ValueError if the formula of the parameter ``name`` would misread a column."""
    terms = [*formula.common_terms, *(term.slope for term in formula.random_terms)]
    for variable in dict.fromkeys(variable for term in terms for variable in parse_term(term)):
        if problem := _find_problem(variable, formula, cells):
            raise ValueError(f"The formula of {name} uses {variable.column!r}, {problem}")


def _find_problem(variable: Variable, formula: Formula, cells: pd.DataFrame) -> str | None:
    values = cells[variable.column]
    quoted = str(Variable(variable.column))
    is_numeric = values.dtype.kind in "iuf"
    inferred_type = pd.api.types.infer_dtype(values)
    if variable.function != "C" and inferred_type in _TIME_TYPES:
        return (
            "which holds dates or times. For a slope, compute a numeric column, such as the days "
            f"since the first date; for one level per value, write C({quoted})."
        )
    if variable.function not in ("", "C") and not is_numeric:
        return f"which is not numeric, but {variable} needs numbers. Use the plain column name."
    if (variable.function == "C" or not is_numeric) and values.nunique() < 2:
        return "which has one value for all games. Remove the term."
    if variable.function or variable.column in formula.factor_columns:
        return None
    if not is_numeric and inferred_type not in ("string", "boolean", "categorical"):
        return (
            f"which holds Python objects ({inferred_type}). Convert them with pd.to_numeric() for "
            f"a slope, or write C({quoted}) for one level per value."
        )
    if is_numeric and _is_group_code(variable.column, cells):
        codes = format_values(sorted(values.unique().tolist()))
        return (
            f"whose values {codes} may be codes for groups. "
            f"Write C({quoted}) for a factor, or scale({quoted}) or center({quoted}) for a slope."
        )
    return None


def _is_group_code(column: str, cells: pd.DataFrame) -> bool:
    """Tell whether a numeric column has at least three integer values that look like labels."""
    values = cells[column].drop_duplicates().to_numpy(dtype=float)
    if len(values) < 3 or (values % 1).any():
        return False
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column)).lower()
    if _QUANTITY_NAME.search(words):
        return False
    is_small = len(values) <= _MAX_CODE_COUNT and values.min() >= 0 and values.max() <= _MAX_CODE
    is_repeated = cells.groupby(column)["subject"].nunique().max() > 1
    return bool(_FACTOR_NAME.search(words) or (is_small and is_repeated))

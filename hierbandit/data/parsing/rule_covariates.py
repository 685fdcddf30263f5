"""Read the arm and trial covariates, which learners and policies receive on every trial."""

from collections.abc import Sequence

import numpy as np

from hierbandit._utils.arrays import BoolArray, FloatArray
from hierbandit.data.codes import CHANNELS, FORCED
from hierbandit.data.columns import ColumnsByRole, require_column
from hierbandit.data.parsing.arm_columns import resolve_arm_columns
from hierbandit.data.parsing.design_arguments import DesignArguments, list_column_names
from hierbandit.data.parsing.offers import Offers
from hierbandit.data.table import Table
from hierbandit.data.validation import find_invalid_number
from hierbandit.data.values import read_numbers


def read_rule_covariates(
    table: Table, roles: ColumnsByRole, design: DesignArguments, offers: Offers
) -> dict[str, FloatArray]:
    """Return the covariates by name, as in `Codes.covariates`."""
    trial_covariate_names = list_column_names(design.trial_covariates)
    _check_names([*design.arm_covariates, *trial_covariate_names])
    covariates = {}
    for name, argument in design.arm_covariates.items():
        arm_columns = resolve_arm_columns(table, argument, f"arm_covariates[{name!r}]", offers)
        _check_not_responses(arm_columns.columns, roles, "arm_covariates")
        numbers = {
            column: _read_column(table, column, is_used & offers.has_choice, "arm_covariates")
            for column, is_used in arm_columns.find_used_rows().items()
        }
        covariates[name] = arm_columns.gather_numbers(numbers)
    for name in trial_covariate_names:
        column = require_column(table, name, "trial_covariates")
        _check_not_responses([column], roles, "trial_covariates")
        covariates[name] = _read_column(table, column, offers.has_choice, "trial_covariates")
    return covariates


def _check_names(names: Sequence[object]) -> None:
    for index, name in enumerate(names):
        if not (isinstance(name, str) and name.isidentifier()):
            problem = "is not a Python identifier, such as 'pupil_size'"
        elif name == FORCED:
            problem = "is reserved: rules always receive the flags of forced="
        elif name in names[:index]:
            problem = "is used twice"
        else:
            continue
        raise ValueError(
            f"The covariate name {name!r} {problem}. Rename the key of arm_covariates=, or the "
            "column in trial_covariates=."
        )


def _check_not_responses(columns: Sequence[str], roles: ColumnsByRole, argument_name: str) -> None:
    """Raise for the column of the choice or of its outcome, which is unknown before the choice."""
    for role in ("choice", *CHANNELS):
        role_columns = roles.get(role, [])
        if len(role_columns) == 1 and role_columns[0] in columns:
            none_hint = ", or loss=None" if role == "loss" else ""
            raise ValueError(
                f"Column {role_columns[0]!r} is both the {role} and in {argument_name}=, but a "
                f"covariate must not depend on the choice. Pass another column{none_hint}."
            )


def _read_column(
    table: Table, column: str, is_required: BoolArray, argument_name: str
) -> FloatArray:
    """Return the numbers in `column`. Rows outside `is_required` are NaN unless they are valid."""
    numbers, _ = read_numbers(table, column)
    is_finite = np.isfinite(numbers)
    table.raise_for_rows(
        is_required & ~is_finite,
        column,
        "is not a finite, unambiguous number",
        f"{argument_name}= needs a number or a boolean on every trial with a choice, with no unit "
        "or thousands separator. Fill in or recode these cells.",
    )
    distinct = np.unique(numbers[is_required])
    invalid = None if table.is_verbatim(column) else find_invalid_number(distinct)
    if invalid is not None:
        table.raise_for_rows(
            is_required & (numbers == distinct[invalid.code]),
            column,
            invalid.problem,
            f"Correct these cells. If it is a valid value, pass verbatim={column!r}.",
        )
    return np.where(is_finite, numbers, np.nan)

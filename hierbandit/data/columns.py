"""Match column names, assign columns to roles, and name the remaining columns."""

import difflib
import enum
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from hierbandit._utils.text import format_values
from hierbandit.data.codes import CHANNELS
from hierbandit.data.table import Table


class Default(enum.Enum):
    """The default of a column argument. It differs from None, which disables the role."""

    BY_NAME = enum.auto()

    def __repr__(self) -> str:
        return "<by name>"


type ColumnArgument = str | Sequence[str] | Mapping[Hashable, str] | Default | None
type ColumnsByRole = dict[str, list[str]]

ROLES = ("subject", "condition", "game", "trial", "choice", "reward", "loss", "forced")
# These roles may share a column, for example when each condition is one game.
GROUPING_ROLES = ("subject", "condition", "game")

# hBayesDM's column names, used only if no column has the name of the role.
_ALIASES = {"subject": ("subjID",), "reward": ("outcome", "gain")}


def normalize_name(name: str) -> str:
    """Return the column `name` stripped and case-folded, for matching."""
    return name.strip().casefold()


def list_requested_columns(role: str, argument: ColumnArgument) -> list[str]:
    """Return the column names that the `read_trials` `argument` for `role` refers to."""
    if argument is None:
        return []
    if argument is Default.BY_NAME:
        return [role]
    if isinstance(argument, Mapping) and argument and role in CHANNELS:
        return list(dict.fromkeys(str(name) for name in argument.values()))
    if isinstance(argument, str) or not isinstance(argument, Iterable):
        return [str(argument)]
    names = [str(name) for name in argument]
    if not names or (len(names) > 1 and role not in ("game", "condition", *CHANNELS)):
        raise ValueError(
            f"{role}= got {len(names)} column names. Pass one; only game= and condition= accept "
            "several, and reward= and loss= one for each arm."
        )
    return names


def get_role_names(role: str) -> list[str]:
    """Return the default column names for `role`: its name, followed by its aliases."""
    return [role, *_ALIASES.get(role, ())]


def find_default_column(role: str, columns: Sequence[str]) -> str | None:
    """Return the column that has `role` if its argument is omitted, or None."""
    role_column = find_column(role, columns)
    alias_matches = [find_column(alias, columns) for alias in _ALIASES.get(role, ())]
    alias_columns = [column for column in alias_matches if column is not None]
    if role_column is not None:
        return role_column
    if len(alias_columns) > 1:
        raise ValueError(
            f"Both {format_values(alias_columns)} could be the {role} column. Select one with "
            f"{role}=."
        )
    return alias_columns[0] if alias_columns else None


def find_column(name: str, columns: Sequence[str]) -> str | None:
    """Return the exact match for `name`, else the match ignoring case and spaces, else None."""
    matches = [column for column in columns if column == name.strip()]
    if not matches:
        matches = [column for column in columns if normalize_name(column) == normalize_name(name)]
    if len(matches) > 1:
        raise ValueError(
            f"Several columns match {name!r}: {format_values(matches)}. Rename or drop all but one."
        )
    return matches[0] if matches else None


def require_column(table: Table, name: str, argument_name: str) -> str:
    """Return the column that matches `name`, or raise an error that names the argument."""
    columns = table.cells.columns
    # The index lookup avoids a linear search when each of many arms has a column.
    if columns.is_unique and name in columns:
        return name
    column = find_column(name, list(columns))
    if column is None:
        raise build_column_error(name, list(columns), f"Correct {argument_name}=.")
    return column


def resolve_verbatim(names: str | Iterable[str], *tables: Table) -> list[Table]:
    """Return `tables` with `verbatim_columns` set. Each of `names` must match a column."""
    names = [names] if isinstance(names, str) else list(names)
    all_columns = [column for table in tables for column in table.cells.columns]
    for name in names:
        if normalize_name(name) not in map(normalize_name, all_columns):
            raise build_column_error(name, all_columns, "Correct verbatim=.")
    marked_tables = []
    for table in tables:
        matches = (find_column(name, list(table.cells.columns)) for name in names)
        marked_tables.append(replace(table, verbatim_columns=tuple(filter(None, matches))))
    return marked_tables


def build_column_error(name: str, columns: Sequence[str], hint: str) -> ValueError:
    """Return the error for the unknown column `name`, with its close matches among `columns`."""
    column_by_normalized_name = {normalize_name(column): column for column in columns}
    matches = difflib.get_close_matches(normalize_name(name), column_by_normalized_name)
    alternatives = " or ".join(repr(column_by_normalized_name[match]) for match in matches)
    suggestion = f" Did you mean {alternatives}?" if matches else ""
    return ValueError(
        f"There is no column {name!r}.{suggestion} {hint} The columns are "
        f"{format_values(columns, 40)}."
    )


def assign_roles(
    column_arguments: Mapping[str, ColumnArgument],
    columns: Sequence[str],
    arm_columns: Collection[str] = (),
    *,
    has_payoffs: bool = False,
) -> ColumnsByRole:
    """Return the columns of each role. Roles without a column are omitted.

    `arm_columns` hold offers, arm covariates or payoffs, and are never outcomes by default.
    With `has_payoffs`, the reward column is optional.
    """
    arm_names = {normalize_name(name) for name in arm_columns}
    outcome_candidates = [name for name in columns if normalize_name(name) not in arm_names]
    roles: ColumnsByRole = {}
    # Explicit arguments take precedence: with game="trial", that column is not the trial number.
    for role in sorted(ROLES, key=lambda role: column_arguments[role] is Default.BY_NAME):
        is_default = column_arguments[role] is Default.BY_NAME
        candidates = outcome_candidates if role in CHANNELS else columns
        for name in list_requested_columns(role, column_arguments[role]):
            column = (
                find_default_column(role, candidates) if is_default else find_column(name, columns)
            )
            conflicting_role = _find_conflicting_role(role, column, roles)
            if column is not None and conflicting_role is None:
                roles.setdefault(role, []).append(column)
            elif not is_default and conflicting_role is not None:
                raise ValueError(
                    f"Column {column!r} is passed as both {conflicting_role}= and {role}=. "
                    "Pass a different column for each."
                )
            elif not is_default:
                raise build_column_error(name, columns, f"Correct {role}=.")

    for role in ("choice",) if has_payoffs else ("choice", "reward"):
        if role not in roles:
            raise build_column_error(role, columns, f"Pass the {role} column as {role}='...'.")
    if "subject" not in roles and column_arguments["subject"] is not None:
        raise build_column_error(
            "subject",
            columns,
            "Pass the column of subject IDs as subject='...', "
            "or pass subject=None if all rows belong to one subject.",
        )
    return roles


def name_extra_columns(
    roles: ColumnsByRole, columns: Sequence[str], reserved_names: Collection[str] = ROLES
) -> dict[int, str]:
    """Map the index of each column that no role replaces to a unique name for `Trials.frame`.

    The columns of a multi-column game or condition are kept, so that formulas can use them.
    """
    replaced_columns = {names[0] for names in roles.values() if len(names) == 1}
    name_by_index: dict[int, str] = {}
    for column_index, column in enumerate(columns):
        if column in replaced_columns:
            continue
        is_reserved = normalize_name(column) in reserved_names
        stem = f"{column}_original" if is_reserved else column or "unnamed"
        name = stem
        suffix_number = 1
        while name in name_by_index.values() or (name != column and name in columns):
            suffix_number += 1
            name = f"{stem}_{suffix_number}"
        name_by_index[column_index] = name
    return name_by_index


def _find_conflicting_role(role: str, column: str | None, roles: ColumnsByRole) -> str | None:
    """Return a role that already has `column` and cannot share it with `role`, or None."""
    for other_role, columns in roles.items():
        can_share = role in GROUPING_ROLES and other_role in GROUPING_ROLES
        if column in columns and not can_share:
            return other_role
    return None

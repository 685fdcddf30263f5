"""Convert parsed command-line options to keyword arguments of `read_trials` and `Model.load`."""

import math
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from hierbandit.cli.arguments import (
    COLUMN_OPTIONS,
    OUTCOME_CODE_OPTIONS,
    OUTCOME_ROLES,
    READER_OPTIONS,
)


def build_reader_arguments(options: Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `read_trials` for the options that were given."""
    arguments: dict[str, Any] = {}
    for name in READER_OPTIONS:
        if (value := getattr(options, name)) is None:
            continue
        if name in (*COLUMN_OPTIONS, "context") and value in ("none", "None", ["none"], ["None"]):
            arguments[name] = None
        elif name in OUTCOME_ROLES:
            arguments[name] = _parse_outcome_columns(name, value, options.available is not None)
        elif name in ("forced", "scored"):
            arguments[name] = _parse_row_selector(name, value)
        elif name == "available":
            arguments[name] = "game" if value == ["game"] else _parse_arm_columns(name, value)
        elif name in ("payoffs", "loss_payoffs"):
            arguments[name] = _parse_arm_sources(name, value)
        elif name == "arm_covariates":
            pairs = [(key, _parse_arm_sources(name, sources)) for key, *sources in value]
            arguments[name] = _build_mapping(name, pairs)
        elif name in OUTCOME_CODE_OPTIONS:
            arguments[name] = _build_mapping(name, value)
        else:
            arguments[name] = value
    if options.where:
        arguments["where"] = _group_by_column(options.where)
    return arguments


def parse_parameter_settings(options: Namespace) -> dict[str, Any]:
    """Return ``--set`` as keyword arguments of `Model.load`.

    A number is a fixed value and anything else a formula. A leading tilde forces a formula, as in
    ``b=~1``.
    """
    settings: dict[str, float | str] = {}
    for name, text in options.set:
        try:
            settings[name] = float(text)
        except ValueError:
            settings[name] = text.removeprefix("~").strip()
    return settings


def _group_by_column(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for column, value in pairs:
        values.setdefault(column, []).append(value)
    return values


def _split_pairs(option: str, form: str, values: list[str]) -> list[tuple[str, str]]:
    """Split the ``values`` of a repeated option, each of which must have the ``form`` A=B."""
    if not all("=" in value for value in values):
        raise ValueError(f"Give --{option} once as COLUMN, or each time as {form}.")
    parts = (value.partition("=") for value in values)
    return [(left.strip(), right.strip()) for left, _, right in parts]


def _parse_row_selector(option: str, values: list[str]) -> str | dict[str, list[str]]:
    """Return the single column name in ``values``, or their ``COLUMN=VALUE`` pairs by column."""
    if len(values) == 1 and "=" not in values[0]:
        return values[0]
    return _group_by_column(_split_pairs(option, "COLUMN=VALUE", values))


def _parse_arm_columns(name: str, values: list[str]) -> list[str] | dict[str, str]:
    """Return ``values`` as columns by position, or their ``ARM=COLUMN`` pairs as a dict."""
    pair_count = sum("=" in value for value in values)
    if pair_count == 0:
        return values
    if pair_count < len(values):
        raise ValueError(
            f"Give all values of --{name.replace('_', '-')} as ARM=COLUMN, or all as COLUMN."
        )
    return _build_mapping(name, _split_pairs(name, "ARM=COLUMN", values))


def _parse_arm_sources(name: str, values: list[str]) -> list[str | float] | dict[str, str | float]:
    """Apply `_parse_arm_columns`, and convert each number in place of a column to a float."""
    columns = _parse_arm_columns(name, values)
    if isinstance(columns, dict):
        return {arm: _parse_source(column) for arm, column in columns.items()}
    return [_parse_source(column) for column in columns]


def _parse_source(text: str) -> str | float:
    try:
        number = float(text)
    except ValueError:
        return text
    return number if math.isfinite(number) else text


def _parse_outcome_columns(
    role: str, values: list[str], has_offers: bool
) -> str | list[str] | dict[str, str]:
    """Return the single column name in ``values``, or a column for each arm."""
    if len(values) == 1:
        return values[0]
    if has_offers:
        return _parse_arm_columns(role, values)
    return _build_mapping(role, _split_pairs(role, "ARM=COLUMN", values))


def _build_mapping[T](name: str, pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    """Return ``pairs`` as a dict, or raise a ValueError if a key has two different values."""
    mapping: dict[str, T] = {}
    for key, value in pairs:
        if key in mapping and mapping[key] != value:
            raise ValueError(
                f"--{name.replace('_', '-')} maps {key!r} to both {mapping[key]!r} and {value!r}."
            )
        mapping[key] = value
    return mapping

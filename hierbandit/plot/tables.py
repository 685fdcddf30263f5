"""Figures of any table's means and standard errors, as bars by condition or as curves."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hierbandit._utils.frames import format_row_labels
from hierbandit._utils.result_labels import format_warning_label
from hierbandit.plot import style
from hierbandit.tasks.task import get_condition_values

type Tables = pd.DataFrame | Mapping[str, pd.DataFrame]


class _DataSeries(NamedTuple):
    """One column of one table, drawn in one colour under the legend entry ``label``."""

    label: str
    table: pd.DataFrame
    column: str


def by_condition(
    tables: Tables,
    column: str | Sequence[str],
    *,
    reference: float | Mapping[Hashable, float] | None = None,
    colors: Sequence[str] = style.PALETTE,
    ax: Axes | None = None,
) -> Axes:
    """Draw bars of the mean over rows in each condition, with its standard error.

    Parameters
    ----------
    tables
        A table with a row for each subject and condition, or a dict of such tables by name.
        `PointFit.subjects` and the functions of `hierbandit.behaviour` return them. Each
        categorical key of `behaviour.accuracy`, such as ``offer``, gets its own bars.
    column
        The column to draw, or a list of columns. Each table must have at least one of them.
    reference
        A value to mark with a dotted line: a scalar, or a dict by condition.
    colors
        The colours of the series, in order.
    ax
        The axes to draw on. By default, those of a new figure.
    """
    all_series = [
        part
        for series in _select_series(tables, column)
        for part in _split_series(series, _find_group_keys(series.table))
    ]
    ax = style.prepare_axes(ax, format_warning_label(*(series.table for series in all_series)))
    grouped_series = [
        table[name].groupby(table.get("condition", np.full(len(table), "all")), observed=True)
        for _, table, name in all_series
    ]
    conditions = list(dict.fromkeys(key for grouped in grouped_series for key in grouped.groups))
    positions = np.arange(len(conditions))
    bar_width = 0.8 / len(all_series)
    bars = []
    for index, (grouped, color) in enumerate(zip(grouped_series, cycle(colors))):
        mean = grouped.mean().reindex(conditions).to_numpy()
        sem = grouped.sem().reindex(conditions).to_numpy()
        centres = positions - 0.4 + (index + 0.5) * bar_width
        bars.append(ax.bar(centres, mean, bar_width, yerr=sem, color=color, error_kw={"lw": 1}))
    if reference is not None:
        reference_values = get_condition_values(reference, conditions, "reference")
        ax.hlines(reference_values, positions - 0.45, positions + 0.45, "black", ":")
    style.set_category_ticks(ax.xaxis, conditions)
    _add_labels_and_legend(ax, "condition", column, all_series, bars)
    return ax


def curves(
    tables: Tables,
    x: str,
    column: str | Sequence[str] = "earned",
    *,
    colors: Sequence[str] = style.PALETTE,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean of `column` against `x` for each table and condition, ± 1 standard error.

    Use ``x="trial"`` for `behaviour.learning_curve`, and ``x="prior_mean"`` for
    `reward_by_prior_mean`. Each other key of `behaviour.accuracy`, such as ``offer``, gets its own
    curves. The other arguments are those of `by_condition`.
    """
    all_series = []
    for series in _select_series(tables, column):
        keys = [key for key in _find_group_keys(series.table) if key != x]
        if "condition" in series.table and series.table["condition"].nunique() > 1:
            keys.insert(0, "condition")
        all_series += _split_series(series, keys)
    ax = style.prepare_axes(ax, format_warning_label(*(series.table for series in all_series)))
    lines = []
    for series, color in zip(all_series, cycle(colors)):
        grouped = series.table.groupby(x, observed=True)
        mean = grouped[series.column].mean()
        sem = grouped["sem"].mean() if "sem" in series.table else grouped[series.column].sem()
        x_values = np.asarray(mean.index)
        lines += ax.plot(x_values, mean, color=color)
        ax.fill_between(x_values, mean - sem, mean + sem, color=color, alpha=0.2, lw=0)
    _add_labels_and_legend(ax, x, column, all_series, lines)
    return ax


def _select_series(tables: Tables, column: str | Sequence[str]) -> list[_DataSeries]:
    """Return a series for each table in `tables` and each name in `column` that it has."""
    tables_by_name = {"": tables} if isinstance(tables, pd.DataFrame) else tables
    requested_columns = [column] if isinstance(column, str) else column
    all_series = []
    for table_name, table in tables_by_name.items():
        present_columns = [name for name in requested_columns if name in table]
        if not present_columns:
            raise ValueError(
                f"The table {table_name!r} has no column {column!r}. "
                f"It has {', '.join(table.columns)}."
            )
        for name in present_columns:
            label = f"{table_name} {name}".strip() if len(present_columns) > 1 else table_name
            all_series.append(_DataSeries(label, table, name))
    return all_series


def _find_group_keys(table: pd.DataFrame) -> list[str]:
    """Return the categorical keys that vary within a subject, in a table of `hierbandit.behaviour`.

    Pooling over them would count a subject several times in a standard error.
    """
    if "subject" not in table or "n" not in table:
        return []
    cell_keys = [key for key in ("subject", "condition") if key in table]
    cells = table.groupby(cell_keys, observed=True)
    categorical_columns = table.drop(columns=cell_keys).select_dtypes("category")
    return [column for column in categorical_columns.columns if cells[column].nunique().max() > 1]


def _split_series(series: _DataSeries, keys: list[str]) -> list[_DataSeries]:
    """Return a series for each combination of the columns `keys` of `series`."""
    if not keys:
        return [series]
    label, table, column = series
    return [
        _DataSeries(f"{label} {format_row_labels(rows[keys].head(1))[0]}".strip(), rows, column)
        for _, rows in table.groupby(keys, observed=True, sort=False)
    ]


def _add_labels_and_legend(
    ax: Axes,
    x_label: str,
    column: str | Sequence[str],
    all_series: Sequence[_DataSeries],
    handles: Sequence[style.LegendHandle],
) -> None:
    style.set_axis_labels(ax, x_label, column if isinstance(column, str) else "mean")
    labels = [series.label for series in all_series]
    if any(labels):
        style.add_legend(ax, handles, labels)

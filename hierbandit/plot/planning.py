"""Figures of parameter recovery, model recovery and power."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hierbandit._utils.result_labels import format_warning_label
from hierbandit.analysis.planning.recovery import ModelRecovery, ParameterRecovery
from hierbandit.plot import style


def recovery(result: ParameterRecovery, *, ax: style.Panels = None) -> Figure:
    """Draw posterior medians against true values, one panel per parameter."""
    if not isinstance(result, ParameterRecovery):
        raise ValueError(
            f"Expected the result of hb.recover_parameters(), but got a {type(result).__name__}."
        )
    summary = result.summary()
    panels = style.get_or_create_panels(ax, len(summary), 2.3, max_columns=2)
    for name, panel in zip(summary.index, panels, strict=True):
        rows = result.estimates[result.estimates["parameter"] == name]
        style.prepare_axes(panel, format_warning_label(summary) if panel is panels[0] else "")
        panel.plot(rows["truth"], rows["median"], ".", ms=4, mew=0, alpha=0.6, color=style.BLUE)
        value_range = np.quantile(rows[["truth", "median"]], [0, 1])
        panel.plot(value_range, value_range, "k:", lw=1)
        x_label = f"true {name}"
        correlation = summary.loc[name, "correlation"]
        if pd.notna(correlation):
            x_label += f" (r = {correlation:.2f})"
        style.set_axis_labels(panel, x_label, "posterior median")
    return style.get_root_figure(panels[0])


def confusion(result: ModelRecovery, *, inverse: bool = False, ax: Axes | None = None) -> Axes:
    """Draw P(winning model | true model) or, with ``inverse=True``, P(true | winning)."""
    if not isinstance(result, ModelRecovery):
        raise ValueError(
            f"Expected the result of hb.recover_models(), but got a {type(result).__name__}."
        )
    table = result.inversion() if inverse else result.confusion()
    ax = style.prepare_axes(ax, format_warning_label(table), 2.5)
    ax.imshow(table, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), proportion in np.ndenumerate(table.to_numpy()):
        ax.text(
            column,
            row,
            "" if np.isnan(proportion) else f"{proportion:.2f}",
            ha="center",
            va="center",
            color="white" if proportion > 0.6 else "black",
            fontsize=style.SMALL_FONT_SIZE,
        )
    style.set_category_ticks(ax.xaxis, table.columns)
    style.set_category_ticks(ax.yaxis, table.index)
    if inverse:
        style.set_axis_labels(ax, "true model", "winner")
    else:
        style.set_axis_labels(ax, "winner", "true model")
    return ax


def power(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the table of `hierbandit.power`, with a line for each value of ``n_games``."""
    style.check_table(table, "hb.power()", "power", "lower", "upper")
    ax = style.prepare_axes(ax, format_warning_label(table))
    handles = {}
    for (n_games, rows), color, marker in zip(
        table.groupby("n_games"), cycle(style.PALETTE), cycle("os^Dv")
    ):
        n_subjects = rows.index.get_level_values("n_subjects")
        ax.vlines(n_subjects, rows["lower"], rows["upper"], color, alpha=0.5)
        (line,) = ax.plot(n_subjects, rows["power"], marker=marker, ms=4, color=color)
        handles[f"{n_games} games"] = line
    ax.set_ylim(-0.03, 1.03)
    ax.locator_params(axis="x", integer=True, nbins=6, min_n_ticks=1)
    style.set_axis_labels(ax, "subjects", "power, with 95% interval")
    style.add_legend(ax, handles.values(), handles)
    return ax

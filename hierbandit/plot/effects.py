"""Figures of contrasts, slopes and pessimism."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hierbandit._utils.frames import format_row_labels
from hierbandit._utils.result_labels import format_warning_label
from hierbandit.plot import style


def contrasts(table: pd.DataFrame, *, ax: style.Panels = None) -> Figure:
    """Draw a table of `hierbandit.contrasts` or `hierbandit.slopes`, one panel per parameter."""
    style.check_table(table, "hb.contrasts() or hb.slopes()", "parameter", "contrast", "of")
    by_parameter = table.groupby("parameter", sort=False)
    height = 0.6 + 0.4 * by_parameter.size().max()
    panels = style.get_or_create_panels(ax, len(by_parameter), height)
    for (parameter, rows), panel in zip(by_parameter, panels, strict=True):
        style.prepare_axes(panel, format_warning_label(table) if panel is panels[0] else "")
        # The columns after "parameter", up to and including "contrast", identify a row.
        key_columns = rows.loc[:, :"contrast"].iloc[:, 1:]
        style.draw_intervals(panel, rows, format_row_labels(key_columns))
        panel.axvline(0, color="black", ls=":", lw=1)
        estimand = rows["of"].iloc[0] if rows["scale"].iloc[0] == "natural" else "link scale"
        style.set_axis_labels(panel, parameter, "contrast")
        panel.set_xlabel(f"{parameter}\n({estimand})")
    return style.get_root_figure(panels[0])


def pessimism(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the table of `hierbandit.pessimism`: prior and reported means minus the true means."""
    style.check_table(table, "hb.pessimism()", "true_mean", "mean")
    ax = style.prepare_axes(ax, format_warning_label(table))
    positions = np.arange(len(table))
    errors = [table["mean"] - table["lower"], table["upper"] - table["mean"]]
    handles = {
        "prior mean, with its interval": ax.errorbar(
            positions, table["mean"], errors, fmt="o", ms=4, color=style.BLUE
        )
    }
    tick_offset = 0.0
    if "reported" in table:
        handles["reported, ±1 s.e.m."] = ax.errorbar(
            positions + 0.2,
            table["reported"],
            table["reported_sem"],
            fmt="s",
            ms=4,
            color=style.RED,
        )
        tick_offset = 0.1
    ax.axhline(0, color="black", ls=":")
    index_names = [str(name) for name in table.index.names if name]
    row_labels = format_row_labels(table.index.to_frame()) if index_names else ["everybody"]
    style.set_category_ticks(ax.xaxis, row_labels, tick_offset)
    ax.set_xlim(-0.5, len(table) - 0.3)
    style.set_axis_labels(ax, ", ".join(index_names) or "group", "expectation less true mean")
    style.add_legend(ax, handles.values(), handles)
    return ax

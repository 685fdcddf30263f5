"""Figures of model comparisons and predictive checks."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hierbandit._utils.frames import format_row_labels
from hierbandit._utils.result_labels import format_warning_label
from hierbandit.plot import style


def comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the table of `hierbandit.compare`: each model's ``elpd_diff``, ± 1 ``dse``."""
    style.check_table(table, "hb.compare()", "elpd_diff", "dse")
    ax = style.prepare_axes(ax, format_warning_label(table), 0.7 + 0.3 * len(table))
    intervals = table.assign(
        lower=table["elpd_diff"] - table["dse"], upper=table["elpd_diff"] + table["dse"]
    )
    style.draw_intervals(ax, intervals, table.index, "elpd_diff")
    ax.axvline(0, color="black", ls=":", lw=1)
    style.set_axis_labels(ax, "elpd less the best, ±1 s.e.", "model")
    return ax


def comparison_by_subject(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the table of `hierbandit.compare_subjects`: elpd relative to the overall best model."""
    style.check_table(table, "hb.compare_subjects()", "best", "lead")
    elpd = table.filter(regex="^elpd_").rename(columns=lambda name: name.removeprefix("elpd_"))
    best_model = elpd.sum().idxmax()
    differences = elpd.drop(columns=best_model).sub(elpd[best_model], axis=0)
    subject_count, model_count = differences.shape
    ax = style.prepare_axes(ax, format_warning_label(table), 0.9 + 0.5 * model_count)
    jitter = np.linspace(-0.25, 0.25, subject_count)
    marker_size = 6 if subject_count < 50 else 3
    for index, (_, difference) in enumerate(differences.items()):
        ax.plot(difference, index + jitter, ".", ms=marker_size, mew=0, color=style.BLUE, alpha=0.7)
    ax.axvline(0, color="black", ls=":", lw=1)
    style.set_category_ticks(ax.yaxis, differences.columns)
    ax.set_ylim(model_count - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=5)
    style.set_axis_labels(ax, f"each subject's elpd, less that under {best_model}", "model")
    return ax


def predictive(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw a table of `hierbandit.predictive_check`: observed values and predictive intervals."""
    style.check_table(table, "hb.predictive_check()", "observed", "lower", "upper")
    time_keys = [key for key in ("trial", "presentation") if key in table.index.names]
    if time_keys:
        ax = style.prepare_axes(ax, format_warning_label(table))
        _draw_predictive_curves(ax, table, time_keys[0])
        return ax
    ax = style.prepare_axes(ax, format_warning_label(table), 0.9 + 0.28 * len(table))
    intervals = style.draw_intervals(ax, table, format_row_labels(table.index.to_frame()))
    (observed,) = ax.plot(table["observed"], np.arange(len(table)), "x", color=style.RED)
    style.set_axis_labels(ax, "value", "statistic")
    style.add_legend(ax, [intervals, observed], ["model", "observed"])
    return ax


def _draw_predictive_curves(ax: Axes, table: pd.DataFrame, time_key: str) -> None:
    """Draw a line and a band over `time_key` for each combination of the other index levels."""
    curve_keys = table.index.to_frame(index=False).drop(columns=time_key)
    row_labels = format_row_labels(curve_keys) or ["observed"] * len(table)
    statistics = curve_keys.get("statistic", pd.Series("", curve_keys.index))
    # The chance level of `behaviour.accuracy` is a reference line, not a prediction.
    is_chance = (statistics == "chance").to_numpy() & (statistics == "accuracy").any()
    colors = cycle(style.PALETTE)
    handles = {}
    for (label, is_reference), rows in table.groupby([np.array(row_labels), is_chance], sort=False):
        time = np.asarray(rows.index.get_level_values(time_key))
        if is_reference:
            (handles["chance"],) = ax.plot(time, rows["observed"], "k:", lw=1)
            continue
        color = next(colors)
        ax.fill_between(time, rows["lower"], rows["upper"], color=color, alpha=0.25, lw=0)
        (handles[str(label)],) = ax.plot(time, rows["observed"], color=color, lw=1)
    style.set_axis_labels(ax, time_key, "observed (lines) and model (bands)")
    style.add_legend(ax, handles.values(), handles)


def calibration(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the table of `hierbandit.calibration`: observed against predicted choice rates."""
    style.check_table(table, "hb.calibration()", "predicted", "observed")
    ax = style.prepare_axes(ax, format_warning_label(table))
    ax.plot([0, 1], [0, 1], "k:", lw=1)
    ax.plot(table["predicted"], table["observed"], "o-", ms=4, color=style.BLUE)
    style.set_axis_labels(ax, "predicted probability of an arm", "share chosen")
    return ax

"""Colours, sizes, and the helpers that give all figures one layout."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from os import PathLike
from typing import IO, Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.collections import LineCollection
from matplotlib.container import Container
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

# Okabe and Ito's palette, which colour-blind readers can distinguish.
BLUE = "#0072B2"
GREEN = "#009E73"
GREY = "#777777"
ORANGE = "#E69F00"
RED = "#D55E00"
PALETTE = (BLUE, ORANGE, GREEN, "#CC79A7", RED, "#56B4E9", GREY, "#000000")

SMALL_FONT_SIZE = 7.5
LARGE_FONT_SIZE = 8.5
_PANEL_WIDTH = 3.4  # One column of a journal, in inches.
_CHARACTERS_PER_PANEL = 46  # The number that fit across a panel at SMALL_FONT_SIZE.

type Panels = Axes | Sequence[Axes] | None
type LegendHandle = Artist | Container | tuple[Artist, ...]


def save(drawing: Axes | Figure, file: str | PathLike[str] | IO[Any], **options: Any) -> None:
    """Save a figure, or the figure of some axes, to `file` with editable text in PDF and SVG.

    `options` are passed to Matplotlib's ``savefig``. The ``savefig`` method of a figure that
    hierbandit created has the same effect.
    """
    with mpl.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}):
        Figure.savefig(get_root_figure(drawing), file, **{"dpi": 300, **options})


class _EditableTextFigure(Figure):
    savefig = save  # type: ignore[assignment]


def get_root_figure(drawing: Axes | Figure) -> Figure:
    """Return the top-level figure that contains `drawing`."""
    figure = drawing.get_figure(root=True)
    assert figure is not None
    return figure


def get_or_create_panels(
    ax: Panels, count: int, height: float, max_columns: int = 1, sharex: bool = False
) -> list[Axes]:
    """Return `count` axes: those in `ax` or, if it is None, those of a new figure.

    A new panel is one journal column wide and `height` inches high.
    """
    if ax is not None:
        given_axes = list(np.ravel(np.array(ax, dtype=object)))
        if len(given_axes) != count:
            raise ValueError(
                f"This figure has {count} panels, so ax= must hold {count} axes, but it holds "
                f"{len(given_axes)}."
            )
        return given_axes
    column_count = min(max_columns, count)
    row_count = math.ceil(count / max_columns)
    size = _PANEL_WIDTH * column_count, height * row_count + 0.4
    figure = plt.figure(figsize=size, layout="constrained", FigureClass=_EditableTextFigure)
    panels = list(figure.subplots(row_count, column_count, squeeze=False, sharex=sharex).flat)
    for unused_panel in panels[count:]:
        unused_panel.remove()
    return panels[:count]


def prepare_axes(ax: Axes | None, warning_label: str, height: float = 2.3) -> Axes:
    """Style `ax`, or new axes of `height` inches, and set `warning_label` as the right title."""
    (ax,) = get_or_create_panels(ax, 1, height)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(which="both", labelsize=SMALL_FONT_SIZE)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_offset_text().set_fontsize(SMALL_FONT_SIZE)
    lines = warning_label.replace(": ", ":\n").splitlines()
    title = "\n".join(textwrap.fill(line, 34) for line in lines)
    ax.set_title(title, fontsize=SMALL_FONT_SIZE, loc="right", parse_math=False)
    return ax


def set_axis_labels(ax: Axes, x_label: object, y_label: object) -> None:
    """Label both axes with wrapped text that is not parsed as mathtext."""
    ax.set_xlabel(textwrap.fill(str(x_label), 36), fontsize=LARGE_FONT_SIZE, parse_math=False)
    ax.set_ylabel(textwrap.fill(str(y_label), 26), fontsize=LARGE_FONT_SIZE, parse_math=False)


def set_category_ticks(axis: Axis, categories: Iterable[object], offset: float = 0) -> None:
    """Label the ticks at `offset` + 0, 1, 2, ... with `categories`, wrapped or rotated to fit."""
    labels = [str(category) for category in categories]
    width = 22
    text_options: dict[str, Any] = {}
    if isinstance(axis, XAxis):
        width = _CHARACTERS_PER_PANEL // len(labels) - 2
        longest_word = max((len(word) for label in labels for word in label.split()), default=1)
        if longest_word > width:
            width = 24
            text_options = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    wrapped_labels = [textwrap.fill(label, width, break_on_hyphens=False) for label in labels]
    positions = np.arange(len(labels)) + offset
    axis.set_ticks(positions, wrapped_labels, parse_math=False, **text_options)


def draw_intervals(
    ax: Axes, table: pd.DataFrame, row_labels: Iterable[object], point_column: str = "mean"
) -> tuple[LineCollection, Line2D]:
    """Draw a forest plot of `point_column`, ``lower`` and ``upper``, with the first row on top."""
    positions = np.arange(len(table))
    bars = ax.hlines(positions, table["lower"], table["upper"], BLUE, lw=1.5)
    (points,) = ax.plot(table[point_column], positions, "o", ms=4, color=BLUE)
    set_category_ticks(ax.yaxis, row_labels)
    ax.set_ylim(len(positions) - 0.4, -0.6)
    ax.locator_params(axis="x", nbins=4)
    return bars, points


def add_legend(ax: Axes, handles: Iterable[LegendHandle], labels: Iterable[object]) -> None:
    """Add a plain-text legend above `ax` and its warning label, where it covers no data."""
    wrapped_labels = [textwrap.fill(str(label), 30) for label in labels]
    entry_width = max(map(len, wrapped_labels)) + 5
    max_columns = max((_CHARACTERS_PER_PANEL - 4) // entry_width, 1)
    title_height = 1.3 * SMALL_FONT_SIZE * len(ax.get_title("right").splitlines())
    above_title = offset_copy(ax.transAxes, get_root_figure(ax), y=title_height + 2, units="points")
    legend = ax.legend(
        handles,
        wrapped_labels,
        ncols=min(max_columns, len(wrapped_labels)),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        bbox_transform=above_title,
        frameon=False,
        fontsize=SMALL_FONT_SIZE,
        borderaxespad=0,
        columnspacing=1,
        handlelength=1.4,
    )
    plt.setp(legend.get_texts(), parse_math=False)


def check_table(table: object, source: str, *columns: str) -> None:
    """Raise a ValueError that names `source` unless `table` is a DataFrame with `columns`."""
    if not (isinstance(table, pd.DataFrame) and set(columns) <= set(table) and len(table)):
        raise ValueError(
            f"table must be the result of {source}: a non-empty DataFrame with the columns "
            f"{', '.join(columns)}."
        )

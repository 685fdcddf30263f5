"""The figure of an agent's beliefs over the trials of one game."""

import textwrap
from collections.abc import Hashable, Mapping, Sequence
from itertools import product, takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hierbandit._utils.result_labels import SIMULATED, format_warning_label
from hierbandit._utils.text import format_values
from hierbandit.plot import style


class _OutcomeChannel(NamedTuple):
    """The column names, without the arm's suffix, for one kind of outcome, and its colour."""

    expectation: str
    interval_prefix: str
    outcome: str
    true_rate: str
    color: str


_REWARD_CHANNELS = (_OutcomeChannel("value", "", "reward", "rate", style.BLUE),)
_WIN_LOSS_CHANNELS = (
    _OutcomeChannel("win", "win_", "reward", "rate", style.GREEN),
    _OutcomeChannel("loss", "loss_", "loss", "loss_rate", style.RED),
)


class _ArmPanel(NamedTuple):
    """One arm's label, its context (None without contexts), and the rows of that context."""

    arm: str
    context: Hashable
    rows: pd.DataFrame


def beliefs(
    table: pd.DataFrame,
    *,
    arms: Sequence[Hashable] | None = None,
    ax: style.Panels = None,
    **game: Hashable,
) -> Figure:
    """Draw each arm's expected outcome and its uncertainty, with the choices and the outcomes.

    Only the arms of the game are drawn. With contexts, each is drawn on the trials of its context.

    Parameters
    ----------
    table
        The result of `Model.beliefs` or `Fit.beliefs`. True rates are drawn too if it is simulated.
    arms
        The labels of the arms to draw. By default, all that the game holds.
    ax
        One axes for each arm or, with losses, two. By default, those of a new figure.
    **game
        The game's ``subject``, ``condition`` and ``game``. Each defaults to the first in `table`.
        ``context`` selects one context; by default all are drawn.
    """
    rows, game_keys = _select_game(table, game)
    arm_panels = _list_arm_panels(rows, arms)
    first_arm = arm_panels[0].arm
    has_losses = f"loss_{first_arm}" in rows and f"win_{first_arm}" in rows
    arm_channels = list(product(arm_panels, _WIN_LOSS_CHANNELS if has_losses else _REWARD_CHANNELS))
    is_simulated = "simulated" in rows and bool(rows["simulated"].isin([True, 1]).all())

    height = 1.05 + 0.5 / len(arm_channels)
    panels = style.get_or_create_panels(ax, len(arm_channels), height, sharex=True)
    handles: dict[str, style.LegendHandle] = {}
    for panel, ((arm, context, arm_rows), channel) in zip(panels, arm_channels, strict=True):
        style.prepare_axes(panel, "")
        handles |= _draw_arm(panel, arm_rows, arm, channel, is_simulated)
        style.set_axis_labels(panel, "trial" if panel is panels[-1] else "", f"arm {arm}")
        context_line = "" if context is None else "\n" + textwrap.fill(f"context {context}", 18)
        panel.set_ylabel(f"{channel.expectation},\n{panel.get_ylabel()}{context_line}")
    panels[-1].locator_params(axis="x", integer=True, nbins=6)

    title = ", ".join(f"{key} {label}" for key, label in game_keys.items())
    if warning_label := format_warning_label(rows) or (SIMULATED if is_simulated else ""):
        title += f" ({warning_label})"
    figure = style.get_root_figure(panels[0])
    if ax is None:
        figure.suptitle(title, fontsize=style.SMALL_FONT_SIZE, parse_math=False, wrap=True)
    else:
        style.prepare_axes(panels[0], title)
    style.add_legend(panels[0], handles.values(), handles)
    return figure


def _select_game(
    table: pd.DataFrame, requested: Mapping[str, Hashable]
) -> tuple[pd.DataFrame, dict[str, Hashable]]:
    """Return the `requested` game's rows in trial order, and its label in each key column."""
    keys = [key for key in ("subject", "condition", "game") if key in table]
    if "context" in requested and _has_contexts(table):
        keys.append("context")
    if unknown_keys := [key for key in requested if key not in keys]:
        raise ValueError(f"A game is selected by {', '.join(keys)}, not by {unknown_keys[0]!r}.")
    labels = {}
    for key in keys:
        first_label = table[key].iloc[0]
        labels[key] = requested.get(key, first_label)
        matches = table[key].astype(str) == str(labels[key])
        if not matches.any():
            raise ValueError(f"There is no {key} {labels[key]!r}; the first is {first_label}.")
        table = table[matches]
    sparse_types = {
        column: dtype.subtype
        for column, dtype in table.dtypes.items()
        if isinstance(dtype, pd.SparseDtype)
    }
    return table.astype(sparse_types).sort_values("trial"), labels


def _has_contexts(table: pd.DataFrame) -> bool:
    """Return whether ``context`` precedes ``choice``. Any other such column is the user's own."""
    return "context" in takewhile(lambda column: column != "choice", table.columns)


def _list_arm_panels(rows: pd.DataFrame, requested: Sequence[Hashable] | None) -> list[_ArmPanel]:
    """Return the `requested` arms, by default all, in each context of the game that holds them."""
    labels = _find_arms(rows)
    contexts = rows.groupby("context", observed=True) if _has_contexts(rows) else [(None, rows)]
    panels = []
    for context, context_rows in contexts:
        panels += [
            _ArmPanel(arm, context, context_rows)
            for arm in labels
            if context_rows[f"value_{arm}"].notna().any()
        ]
    if requested is None:
        return panels
    game_labels = list(dict.fromkeys(panel.arm for panel in panels))
    requested_labels = {str(arm) for arm in requested}
    if not requested_labels or not requested_labels <= set(game_labels):
        raise ValueError(
            f"arms={requested!r} must list arms of this game: {format_values(game_labels)}."
        )
    return [panel for panel in panels if panel.arm in requested_labels]


def _find_arms(table: pd.DataFrame) -> list[str]:
    """Return the arms' labels from the ``probability_<arm>`` columns, which hold each arm once."""
    suffixes = [
        column.removeprefix("probability_")
        for column in table.columns
        if column.startswith("probability_")
    ]
    arms = [arm for arm in suffixes if f"value_{arm}" in table and not arm.endswith("_original")]
    if not arms:
        raise ValueError(
            "table must be the result of model.beliefs() or fit.beliefs(), with the columns "
            "probability_<arm> and value_<arm>."
        )
    return arms


def _draw_arm(
    ax: Axes, rows: pd.DataFrame, arm: str, channel: _OutcomeChannel, is_simulated: bool
) -> dict[str, style.LegendHandle]:
    """Draw the panel of one `arm` and `channel`, and return its legend handles by label."""
    trial = rows["trial"]
    is_chosen = rows["choice"].astype(str) == arm
    handles: dict[str, style.LegendHandle] = {}
    handles["chosen"] = ax.scatter(
        trial[is_chosen],
        np.full(is_chosen.sum(), 0.04),
        14,
        "black",
        marker="|",
        lw=0.8,
        transform=ax.get_xaxis_transform(),
    )
    expectation = rows[f"{channel.expectation}_{arm}"]
    (handles["expected"],) = ax.plot(trial, expectation, color=channel.color, lw=1)
    if f"{channel.interval_prefix}lower_{arm}" in rows:
        lower = rows[f"{channel.interval_prefix}lower_{arm}"]
        upper = rows[f"{channel.interval_prefix}upper_{arm}"]
        handles["its ±1 sd"] = ax.fill_between(
            trial, lower, upper, color=channel.color, alpha=0.2, lw=0
        )
    if is_simulated and f"{channel.true_rate}_{arm}" in rows:
        true_rate = rows[f"{channel.true_rate}_{arm}"]
        is_known = true_rate.notna()
        (handles["true rate"],) = ax.plot(trial[is_known], true_rate[is_known], "k--", lw=0.8)

    counterfactual_outcomes = rows.get(f"seen_{channel.outcome}_{arm}", np.nan)
    outcomes = rows[channel.outcome].where(is_chosen, counterfactual_outcomes)
    outcomes = outcomes.where(rows["choice"].notna())
    if channel.outcome == "loss":
        outcomes = outcomes.abs()
    (handles["outcome seen"],) = ax.plot(trial, outcomes, ".", ms=3, color=style.GREY)
    ax.margins(y=0.15)
    return handles

"""Figures of parameters' posteriors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator
from numpy.typing import ArrayLike
from scipy.stats import gaussian_kde

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.frames import format_row_labels
from hierbandit._utils.result_labels import format_warning_label
from hierbandit.plot import style
from hierbandit.pymc_backend.model_builder import draw_quantities
from hierbandit.results.fit import Fit, check_fit

_PRIOR_DRAW_COUNT = 600
_MAX_KDE_DRAWS = 2000
_LOWER_QUANTILE = 0.025
_UPPER_QUANTILE = 0.975
_LEGEND_LOCATION: Any = "outside lower center"  # Matplotlib's stubs lack the "outside" locations.


def posterior(
    fit: Fit, parameter: str, *, truth: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the posterior of a parameter's population median at each level of its predictors.

    The prior's 95% interval is to its left, and the subjects' posterior means are to its right.

    Parameters
    ----------
    fit, parameter
        The fit, and the name of a parameter that it estimated.
    truth
        True values to mark: a scalar, or one for each level in the order of ``fit.summary()``.
    ax
        The axes to draw on. By default, those of a new figure.
    """
    check_fit(fit)
    if parameter not in fit.hierarchy.predictors:
        estimated = ", ".join(fit.hierarchy.predictors)
        raise ValueError(f"This fit did not estimate {parameter!r}. It estimated {estimated}.")
    ax = style.prepare_axes(ax, format_warning_label(fit))
    prior_draws = _sample_priors(fit, [parameter])[parameter]
    handles = _draw_parameter(ax, fit, parameter, prior_draws, truth)
    style.add_legend(ax, handles.values(), handles)
    return ax


def posteriors(
    fit: Fit, *, truth: Mapping[str, ArrayLike] | None = None, ax: style.Panels = None
) -> Figure:
    """Draw `posterior` for every estimated parameter. `ax`, if given, holds axes for each."""
    check_fit(fit)
    warning_label = format_warning_label(fit)
    priors = _sample_priors(fit, list(fit.hierarchy.predictors))
    panels = style.get_or_create_panels(ax, len(priors), 2, max_columns=2)
    handles: dict[str, style.LegendHandle] = {}
    for (name, prior_draws), panel in zip(priors.items(), panels, strict=True):
        style.prepare_axes(panel, "" if ax is None else warning_label)
        handles |= _draw_parameter(panel, fit, name, prior_draws, (truth or {}).get(name))
    figure = style.get_root_figure(panels[0])
    if ax is not None:
        style.add_legend(panels[0], handles.values(), handles)
        return figure

    is_wide = len(panels) > 1
    figure.legend(
        handles.values(),  # type: ignore[arg-type]  # The stubs omit containers.
        handles,
        loc=_LEGEND_LOCATION,
        ncols=4 if is_wide else 2,
        frameon=False,
        fontsize=style.SMALL_FONT_SIZE,
    )
    title = str(fit.agent)
    if warning_label:
        separator = " " if is_wide else "\n"
        title += f"{separator}({warning_label})"
    figure.suptitle(title, fontsize=style.LARGE_FONT_SIZE, parse_math=False, wrap=True)
    return figure


def _sample_priors(fit: Fit, names: list[str]) -> dict[str, FloatArray]:
    """Return prior draws of each parameter in `names`, with shape (draw, level).

    They are of the population median or, for an unpooled parameter, of a subject's value.
    """
    predictors = fit.hierarchy.predictors
    variables = [name if predictors[name].is_pooled else f"{name}_cell" for name in names]
    rng = np.random.default_rng(0)
    draws = draw_quantities(fit.hierarchy, variables, rng, _PRIOR_DRAW_COUNT)
    return {
        name: draws[variable][:, : len(predictors[name].levels)]
        for name, variable in zip(names, variables, strict=True)
    }


def _draw_parameter(
    ax: Axes, fit: Fit, name: str, prior_draws: FloatArray, truth: ArrayLike | None
) -> dict[str, style.LegendHandle]:
    """Draw the panel of the parameter `name`, and return its legend handles by label."""
    predictor = fit.hierarchy.predictors[name]
    levels = predictor.levels
    link = predictor.parameter.link
    positions = np.arange(len(levels))
    draws = fit.population_draws[name].to_numpy().reshape(-1, len(levels))
    if link == "log":
        ax.set_yscale("log")

    _draw_violins(ax, draws)
    lower, median, upper = np.quantile(draws, (_LOWER_QUANTILE, 0.5, _UPPER_QUANTILE), axis=0)
    errors = [median - lower, upper - median]
    handles: dict[str, style.LegendHandle] = {
        "group, 95%": ax.errorbar(positions, median, errors, fmt="o", ms=3, color=style.BLUE)
    }
    if predictor.random_effects:
        handles["subjects' means"] = _draw_subject_means(ax, fit, name)
    if truth is not None:
        true_values = np.broadcast_to(truth, len(levels))
        (handles["truth"],) = ax.plot(positions, true_values, "_", ms=14, mew=2, color=style.RED)

    # The limits are frozen first, so that a wide prior is clipped and does not set the scale.
    ax.set_ylim((-0.02, 1.02) if link in ("logit", "probit") else ax.get_ylim())
    prior_lower, prior_upper = np.quantile(prior_draws, (_LOWER_QUANTILE, _UPPER_QUANTILE), axis=0)
    handles["prior, 95%"] = ax.vlines(
        positions - 0.3, prior_lower, prior_upper, style.ORANGE, lw=1.5
    )

    if link == "log":
        _set_log_ticks(ax)
    level_labels = ["everybody"] if levels.columns.empty else format_row_labels(levels)
    style.set_category_ticks(ax.xaxis, level_labels)
    style.set_axis_labels(ax, ", ".join(levels.columns) or "group", name)
    ax.set_xlim(-0.55, len(levels) - 0.45)
    return handles


def _draw_violins(ax: Axes, draws: FloatArray) -> None:
    """Draw a violin for each column of `draws`, estimating its density on the y axis's scale."""
    transform = ax.yaxis.get_transform()
    for position, level_draws in enumerate(draws.T):
        scaled_draws = transform.transform(level_draws)
        grid = np.linspace(np.quantile(scaled_draws, 0.001), np.quantile(scaled_draws, 0.999), 60)
        stride = len(scaled_draws) // _MAX_KDE_DRAWS + 1
        density = gaussian_kde(scaled_draws[::stride])(grid) if np.ptp(grid) else np.ones(len(grid))
        left, right = position + np.outer([-0.2, 0.2], density / density.max())
        heights = transform.inverted().transform(grid)
        ax.fill_betweenx(heights, left, right, color=style.BLUE, alpha=0.25, lw=0)


def _draw_subject_means(ax: Axes, fit: Fit, name: str) -> Line2D:
    """Draw each cell's posterior mean of `name` to the right of its level's violin."""
    levels = fit.hierarchy.predictors[name].levels
    means = fit.cell_draws[name].mean(("chain", "draw")).to_numpy()
    level_index = np.zeros(len(means))
    if not levels.columns.empty:
        numbered_levels = levels.assign(_level=np.arange(len(levels)))
        level_index = fit.hierarchy.cells.merge(numbered_levels, how="left")["_level"].to_numpy()
    positions = level_index + 0.33 + np.linspace(-0.07, 0.07, len(means))
    marker_size = 4 if len(means) < 120 else 2.5
    (points,) = ax.plot(positions, means, ".", ms=marker_size, mew=0, color=style.GREY)
    return points


def _set_log_ticks(ax: Axes) -> None:
    """Tick the logarithmic y axis more densely the fewer decades it spans."""
    bottom, top = ax.get_ylim()
    decades = np.log10(top / bottom)
    if decades > 2.5:
        locator = LogLocator(subs=(1,), numticks=6)
    elif decades > 0.8:
        locator = LogLocator(subs=(1, 2, 5), numticks=6)
    else:
        locator = LogLocator(subs="all", numticks=6)
    ax.yaxis.set_major_locator(locator)
    ax.yaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_formatter("{x:g}")

"""Differences between groups and conditions, and slopes on covariates."""

from collections.abc import Hashable, Sequence
from itertools import combinations, product
from typing import Literal, NamedTuple, TypedDict, Unpack

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.result_labels import mark_table
from hierbandit.results.fit import Fit, check_fit
from hierbandit.results.summaries import summarize_draws
from hierbandit.specification.formulas import Formula
from hierbandit.specification.population import (
    POPULATION_STATISTIC_LABELS,
    PopulationStatistic,
    compute_population_values,
)
from hierbandit.specification.predictors import Predictor

type Names = str | Sequence[str]
type _Weights = dict[Hashable, float]
"""Maps values of one column to their coefficients in a linear contrast."""

_FINITE_DIFFERENCE_STEP = 1e-4
"""In standard deviations of the covariate."""
_NO_RANDOM_SLOPE_ASSUMPTION = "one effect for everybody"


class ContrastOptions(TypedDict, total=False):
    """The keyword arguments that `slopes` passes to `contrasts`."""

    by: Names
    parameters: Names | None
    of: PopulationStatistic
    scale: Literal["natural", "link"]
    prob: float


class _ColumnContrast(NamedTuple):
    label: str
    weights: _Weights


def contrasts(
    fit: Fit,
    columns: Names,
    *,
    by: Names = (),
    parameters: Names | None = None,
    of: PopulationStatistic = "typical",
    scale: Literal["natural", "link"] = "natural",
    prob: float = 0.95,
) -> pd.DataFrame:
    """Summarise the pairwise differences between the levels of a factor.

    Other factors are averaged over with equal weights, and covariates are held at their means.

    Parameters
    ----------
    fit
        A fit whose formulas contain `columns`.
    columns
        A factor, such as ``"diagnosis"``. Several columns give their interaction: a difference of
        differences or, if one is numeric, of slopes.
    by
        Factors to condition on. The contrast is computed at each combination of their levels.
    parameters
        By default, all parameters whose formula has a term in `columns`.
    of
        ``"typical"`` for the population median, at which all random effects are 0, or ``"mean"``
        for the population mean.
    scale
        ``"link"`` for the scale of the linear predictor, on which median and mean are equal.
    prob
        The probability mass of the equal-tailed intervals.

    Returns
    -------
    DataFrame
        A row for each ``parameter``, level of `by` and ``contrast``. It has the posterior's
        ``mean``, ``sd``, ``lower`` and ``upper``; ``p_positive``; ``p_direction``, the probability
        of the more probable sign; and ``of`` and ``scale``. If a formula has no by-subject term
        for a column that varies within subjects, a further column, ``assumes``, states that its
        rows assume the same effect in every subject, and names the missing term.
    """
    check_fit(fit)
    if scale not in ("natural", "link"):
        raise ValueError(f"scale must be 'natural' or 'link', not {scale!r}.")
    columns = _to_list(columns)
    by = _to_list(by)
    predictors = _select_predictors(fit, columns, by, parameters)

    rows = []
    contrast_draws = []
    for name, predictor in predictors.items():
        column_contrasts = [_build_column_contrasts(predictor, column) for column in columns]
        for by_levels in product(*(_get_levels(predictor, column) for column in by)):
            for combination in product(*column_contrasts):
                weights: dict[str, _Weights] = {
                    column: contrast.weights
                    for column, contrast in zip(columns, combination, strict=True)
                }
                weights |= {column: {level: 1} for column, level in zip(by, by_levels, strict=True)}
                contrast_draws.append(_compute_contrast(fit, name, weights, of, scale == "natural"))
                rows.append([name, *by_levels, _format_contrast(combination)])

    draws = np.transpose(contrast_draws)
    p_positive = (draws > 0).mean(0)
    table = pd.DataFrame(rows, columns=["parameter", *by, "contrast"]).assign(
        **summarize_draws(draws, prob),
        p_positive=p_positive,
        p_direction=np.maximum(p_positive, (draws < 0).mean(0)),
        of=POPULATION_STATISTIC_LABELS[of],
        scale=scale,
    )
    assumptions = {
        name: _describe_assumption(predictor, columns, fit.hierarchy.cells)
        for name, predictor in predictors.items()
    }
    if not any(assumptions.values()):
        return mark_table(table, fit)
    table["assumes"] = table["parameter"].map(assumptions)
    return mark_table(table, fit, f"assumes {_NO_RANDOM_SLOPE_ASSUMPTION}")


def slopes(fit: Fit, covariate: str, **options: Unpack[ContrastOptions]) -> pd.DataFrame:
    """Summarise the derivative of a parameter with respect to `covariate`, at its mean.

    `options` and the result are those of `contrasts`.
    """
    check_fit(fit)
    if any(covariate in predictor.levels for predictor in fit.hierarchy.predictors.values()):
        raise ValueError(
            f"covariate={covariate!r} holds labels, so it has no slope. Use hb.contrasts()."
        )
    return contrasts(fit, covariate, **options)


def _to_list(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _select_predictors(
    fit: Fit, columns: list[str], by: list[str], parameters: Names | None
) -> dict[str, Predictor]:
    """Return the predictors of `parameters` or, by default, all that can estimate the contrast."""
    if not columns or len({*columns, *by}) < len(columns) + len(by):
        raise ValueError(
            "columns must name at least one column, and columns and by must name each column "
            f"once, but got columns={columns} and by={by}."
        )
    predictors = fit.hierarchy.predictors
    estimable_names = [
        name for name, predictor in predictors.items() if _is_estimable(predictor, columns, by)
    ]
    names = estimable_names if parameters is None else _to_list(parameters)
    if not names or not set(names) <= set(estimable_names):
        required_factors = "".join(f" and the factor {factor}" for factor in by)
        formulas = "; ".join(
            f"{name} ~ {predictor.formula if predictor.is_pooled else 'unpooled'}"
            for name, predictor in predictors.items()
        )
        example = " * ".join([*columns, *by])
        raise ValueError(
            f"The contrast requires a pooled parameter with the term {':'.join(columns)}"
            f"{required_factors}, but the fit has {formulas}. "
            f"Refit with a formula such as '{example} + auto'."
        )
    return {name: predictors[name] for name in names}


def _is_estimable(predictor: Predictor, columns: list[str], by: list[str]) -> bool:
    if not predictor.is_pooled or not set(by) <= set(predictor.levels):
        return False
    # Without an interaction term, an interaction contrast would measure only the link's curvature.
    terms = predictor.formula.common_terms
    return any(set(columns) <= set(Formula.parse(term).columns) for term in terms)


def _get_levels(predictor: Predictor, factor: str) -> list[Hashable]:
    return list(predictor.levels[factor].drop_duplicates().sort_values())


def _build_column_contrasts(predictor: Predictor, column: str) -> list[_ColumnContrast]:
    """Return the pairwise differences of a factor, or the central difference of a covariate."""
    if column in predictor.levels:
        return [
            _ColumnContrast(f"{second} - {first}", {second: 1, first: -1})
            for first, second in combinations(_get_levels(predictor, column), 2)
        ]
    values = predictor.common_table[column]
    mean = values.mean()
    step = _FINITE_DIFFERENCE_STEP * values.std()
    weights: _Weights = {mean + step: 0.5 / step, mean - step: -0.5 / step}
    return [_ColumnContrast(f"slope on {column}", weights)]


def _compute_contrast(
    fit: Fit,
    name: str,
    contrast_weights: dict[str, _Weights],
    statistic: PopulationStatistic,
    is_natural_scale: bool,
) -> FloatArray:
    """Return draws of a contrast in parameter `name`, averaged over the factors that it omits."""
    predictor = fit.hierarchy.predictors[name]
    weights: dict[str, _Weights] = {}
    for factor in predictor.levels.columns:
        levels = _get_levels(predictor, factor)
        weights[factor] = dict.fromkeys(levels, 1 / len(levels))
    weights |= contrast_weights

    grid = pd.DataFrame(list(product(*weights.values())), columns=list(weights))
    grid = grid.astype(predictor.levels.dtypes)
    coefficients = [list(column_weights.values()) for column_weights in weights.values()]
    grid_weights = np.prod(list(product(*coefficients)), axis=1)
    values = compute_population_values(
        fit.hierarchy, fit.population_draws, name, grid, statistic, is_natural_scale
    )
    return np.asarray(values @ grid_weights)


def _format_contrast(combination: Sequence[_ColumnContrast]) -> str:
    if len(combination) == 1:
        return combination[0].label
    return " x ".join(f"({contrast.label})" for contrast in combination)


def _describe_assumption(predictor: Predictor, columns: list[str], cells: pd.DataFrame) -> str:
    """Return the ``assumes`` entry, which is empty unless a by-subject term is missing."""
    within_columns = predictor.find_missing_random_slope(columns, cells)
    if not within_columns:
        return ""
    interaction = ":".join(within_columns)
    is_categorical = set(within_columns) <= set(predictor.levels)
    term = f"(1 | subject:{interaction})" if is_categorical else f"({interaction} | subject)"
    return f"{_NO_RANDOM_SLOPE_ASSUMPTION}: the formula has no {term}"

"""Restore the hierarchy of a fit that hierbandit 0.3.4 or earlier saved.

Those releases parsed and coded some formulas differently. The stored draws belong to the design
that was sampled, so this module rebuilds it from the fit's description and coefficient labels.
"""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.frames import factorize_rows
from hierbandit.data import Trials
from hierbandit.data.columns import find_column
from hierbandit.model import Model
from hierbandit.specification.design_matrices import (
    DesignColumn,
    Multiplicand,
    evaluate_design,
    is_factor,
    iterate_subsets,
    list_multiplicands,
)
from hierbandit.specification.formula_parser import AUTO, Variable
from hierbandit.specification.formulas import UNPOOLED, Formula, normalize_term, parse_term
from hierbandit.specification.hierarchy import CorrelationOptions, Hierarchy, build_correlations
from hierbandit.specification.parameter_specification import GENERAL_PRIORS, ParameterSpecification
from hierbandit.specification.predictor_builder import (
    assemble_predictor,
    build_means_formula,
    build_random_effect,
    build_unpooled_predictor,
)
from hierbandit.specification.predictors import Predictor, RandomEffect

# In a description: "  link(name) ~ formula" or, without pooling, that and "each subject:x ~ prior".
_FORMULA_LINE = re.compile(r"^  (?:\w+\()?(\w+)\)? ~ (.+)(?:\n {6}each (.+?) +~ )?", re.MULTILINE)
_BONUS_DEFAULT_PRIOR = "Normal(0, 4.5)"
_NOTE_PREFIX = "An earlier release fitted"
_FIXED_LINE = re.compile(r"^  (\w+) = (\S+)$", re.MULTILINE)


def restore_legacy_hierarchy(
    arguments: Mapping[str, Any], trials: Trials, description: str, posterior: xr.Dataset
) -> tuple[Model, Hierarchy, tuple[str, ...]]:
    """Return the model, the hierarchy that was sampled, and a note for each misread formula.

    ``arguments`` are the stored arguments of `Model`.
    """
    fitted_formulas = {
        name: _parse_fitted_formula(text, unpooled_columns)
        for name, text, unpooled_columns in _FORMULA_LINE.findall(description)
    }
    syntax_errors = {name: _find_syntax_error(name, arguments) for name in fitted_formulas}
    replacements = {
        name: str(fitted_formulas[name]) for name, error in syntax_errors.items() if error
    }
    model = Model(**{**arguments, **replacements})
    specifications = _restore_specifications(model, trials)
    columns = _list_cell_columns(trials, specifications, fitted_formulas)
    cells, game_cell = factorize_rows(_build_game_table(trials, columns))
    predictors = {
        name: _restore_predictor(specification, fitted_formulas[name], cells, posterior)
        for name, specification in specifications.items()
    }
    stored = model.arguments
    options = CorrelationOptions(stored["correlate"], stored["lkj"], model.agent.policy.gain)
    # A nominal value is taken as it was printed, since its rounding has changed.
    fixed = {name: float(value) for name, value in _FIXED_LINE.findall(description)}
    fixed |= {name: value for name, value in stored.items() if name in model.fixed_values}
    correlations = build_correlations(predictors, options)
    hierarchy = Hierarchy(cells, game_cell, predictors, fixed, correlations)

    notes = []
    for name, predictor in predictors.items():
        problem = syntax_errors[name] or _compare_with_current(name, hierarchy, trials, options)
        if problem:
            notes.append(
                f"{_NOTE_PREFIX} {name} ~ {arguments.get(name, AUTO)!r} as "
                f"{fitted_formulas[name]}, with the coefficients "
                f"{', '.join(predictor.coefficient_labels)}. The stored results are of that "
                f"design; check it, and fit again if it is not the intended one. {problem}"
            )
    return model, hierarchy, tuple(notes)


def warn_if_misread(notes: Sequence[str]) -> None:
    """Issue a warning for each of a fit's ``notes`` that `restore_legacy_hierarchy` added."""
    for note in notes:
        if note.startswith(_NOTE_PREFIX):
            warnings.warn(note, UserWarning, stacklevel=3)


def _parse_fitted_formula(text: str, unpooled_columns: str) -> Formula:
    """Parse a description's formula, in which ``auto`` can only be a column."""
    if text == UNPOOLED:
        text = "0 + " + ":".join(str(Variable(column)) for column in unpooled_columns.split(":"))
    # It has parentheses for each random-effect term, and a:b was not a duplicate of b:a.
    random_terms = tuple(
        Formula.parse(f"({part}", f"`{AUTO}`").random_terms[-1] for part in text.split(" + (")[1:]
    )
    return replace(Formula.parse(text, f"`{AUTO}`"), random_terms=random_terms)


def _find_syntax_error(name: str, arguments: Mapping[str, Any]) -> str:
    """Return why `Model` rejects the stored formula and priors of ``name``, or an empty string."""
    try:
        formula = Formula.parse(arguments.get(name, AUTO))
    except ValueError as error:
        return str(error)
    valid_keys = {
        normalize_term(str(term))
        for term in (*GENERAL_PRIORS, *formula.common_terms, *formula.random_terms)
    }
    priors = arguments.get("priors", {}).get(name, {})
    unknown = [key for key in priors if normalize_term(key) not in valid_keys]
    return f"That formula does not have the term {unknown[0]!r}." if unknown else ""


def _restore_specifications(model: Model, trials: Trials) -> dict[str, ParameterSpecification]:
    """Return the specification of each free parameter, with the legacy default priors."""
    settings = model.scale_settings(model.agent.bind_to_trials(trials), trials.codes.seen.outcome)
    specifications = {
        name: setting
        for name, setting in settings.items()
        if isinstance(setting, ParameterSpecification)
    }
    bonus = specifications.get("bonus")
    if model.agent.policy.bonus and bonus is not None and bonus.parameter.units:
        parameter = replace(bonus.parameter, intercept=_BONUS_DEFAULT_PRIOR)
        specifications["bonus"] = replace(bonus, parameter=parameter)
    return specifications


def _list_cell_columns(
    trials: Trials,
    specifications: Mapping[str, ParameterSpecification],
    fitted_formulas: Mapping[str, Formula],
) -> list[str]:
    """Return the columns whose combinations defined the cells, possibly with duplicates."""
    columns = [column for column in ("subject", "condition") if column in trials.games]
    for name, specification in specifications.items():
        columns += fitted_formulas[name].columns
        if len(trials.subjects) == 1:
            # A single subject's random effects were dropped, but their columns still defined cells.
            written = Formula.parse(specification.formula)
            if written.random_terms and not written.has_auto:
                columns += written.columns
    return columns


def _build_game_table(trials: Trials, columns: Sequence[str]) -> pd.DataFrame:
    """Return the table of `Trials.by_game`, whose validation is stricter than it was."""
    games = trials.frame.iloc[np.unique(trials.codes.game, return_index=True)[1]]
    available = list(games.columns)
    return pd.DataFrame({name: games[find_column(name, available)].array for name in columns})


def _restore_predictor(
    specification: ParameterSpecification,
    formula: Formula,
    cells: pd.DataFrame,
    posterior: xr.Dataset,
) -> Predictor:
    name = specification.parameter.name
    if unpooled_columns := formula.unpooled_columns:
        means_formula = build_means_formula(unpooled_columns, cells)
        means = _restore_predictor(specification, means_formula, cells, posterior)
        return build_unpooled_predictor(means, unpooled_columns, cells)
    # A column with the name of a general prior used to take that prior.
    shadowed_priors = {
        f"`{key}`": specification.priors[key]
        for key in GENERAL_PRIORS
        if key in formula.common_terms
    }
    specification = replace(
        specification, explicit_priors={**specification.explicit_priors, **shadowed_priors}
    )
    columns_by_label = {
        column.label: column
        for term in formula.common_terms
        for column in _iterate_columns(term, cells)
    }
    design = [columns_by_label[label] for label in posterior[f"{name}_term"].to_numpy()]
    effect_labels = list(posterior[f"{name}_effect"].to_numpy()) if formula.random_terms else []
    random_effects = [
        _restore_effect(specification, formula, label, cells) for label in effect_labels
    ]
    return assemble_predictor(specification, formula, design, random_effects, cells)


def _restore_effect(
    specification: ParameterSpecification, formula: Formula, label: str, cells: pd.DataFrame
) -> RandomEffect:
    # A column belongs to the lowest-order term that can have it.
    for term in sorted(formula.random_terms, key=lambda term: len(parse_term(term.slope))):
        for column in _iterate_columns(term.slope, cells):
            slopes = (column.label, f"scale({column.label})") if column.term else ("1",)
            if label in (str(replace(term, slope=slope)) for slope in slopes):
                effect = build_random_effect(specification, formula, term, column, cells)
                if effect.name == label:
                    return effect
    raise LookupError(f"The formula {formula} has no random effect {label!r}.")


def _iterate_columns(term: str, cells: pd.DataFrame) -> Iterator[DesignColumn]:
    """Yield every column that any coding of ``term`` can have, in the covariates' dtypes."""
    written = parse_term(term)
    # An inserted lower-order term has its factors first.
    reordered = sorted(written, key=lambda variable: not is_factor(variable, cells))
    for variables in dict.fromkeys([*iterate_subsets(written), *iterate_subsets(reordered)]):
        options = [_list_legacy_multiplicands(variable, cells) for variable in variables]
        yield from (DesignColumn(multiplicands, dtype=None) for multiplicands in product(*options))


def _list_legacy_multiplicands(variable: Variable, cells: pd.DataFrame) -> list[Multiplicand]:
    multiplicands = list_multiplicands(variable, cells)
    if cells[variable.column].dtype.kind == "b":  # A boolean random slope used to be numeric.
        return [*multiplicands, Multiplicand(variable)]
    return multiplicands


def _compare_with_current(
    name: str, stored: Hierarchy, trials: Trials, options: CorrelationOptions
) -> str:
    """Return how the stored design of ``name`` differs from its current one, or an empty string."""
    settings = {name: stored.predictors[name].specification}
    try:
        current = Hierarchy.from_settings(settings, trials.games, trials.by_game, options)
    except ValueError as error:
        return str(error)
    old, new = _build_design_matrices(stored, name), _build_design_matrices(current, name)
    if old.keys() == new.keys() and all(_have_same_span(old[key], new[key]) for key in old):
        return ""
    predictor = current.predictors[name]
    labels = [
        *predictor.coefficient_labels,
        *(effect.name for effect in predictor.pooled_random_effects),
    ]
    return f"That formula now gives another design matrix, with {', '.join(labels)}."


def _build_design_matrices(hierarchy: Hierarchy, name: str) -> dict[frozenset[str], FloatArray]:
    """Return a matrix, with a row for each game, for the common terms and for each grouping."""
    predictor = hierarchy.predictors[name]
    columns_by_grouping = {
        frozenset[str](): [evaluate_design(predictor.design_columns, predictor.common_table)]
    }
    for effect in predictor.random_effects:
        columns_by_grouping.setdefault(frozenset(effect.term.groups), []).append(effect.slope)
    return {
        grouping: np.column_stack(columns)[hierarchy.game_cell]
        for grouping, columns in columns_by_grouping.items()
    }


def _have_same_span(first: FloatArray, second: FloatArray) -> bool:
    if first.shape != second.shape:
        return False
    residuals = second - first @ np.linalg.lstsq(first, second)[0]
    return bool((np.abs(residuals) <= 1e-5 * np.abs(second).max(0)).all())

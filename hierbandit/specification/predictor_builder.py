"""Build a parameter's `Predictor` from its formula and the cells of a study."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.frames import factorize_rows, format_row_labels
from hierbandit.specification.design_matrices import (
    DesignColumn,
    build_design,
    evaluate_design,
    evaluate_design_at_means,
    get_term_slices,
    is_factor,
)
from hierbandit.specification.formula_checks import check_formula_columns
from hierbandit.specification.formula_parser import INTERCEPT, Variable
from hierbandit.specification.formulas import Formula, RandomEffectTerm, normalize_term, parse_term
from hierbandit.specification.parameter_specification import GENERAL_PRIORS, ParameterSpecification
from hierbandit.specification.predictors import CommonEffect, Predictor, RandomEffect


def build_predictor(
    specification: ParameterSpecification,
    formula: Formula,
    cells: pd.DataFrame,
    has_sd_per_level: bool = False,
) -> Predictor:
    """Apply ``formula`` to ``cells``.

    With ``has_sd_per_level``, ``(factor | subject)`` gives each level of the factor a random
    effect with a separate SD, and has no random intercept.
    """
    name = specification.parameter.name
    if unpooled_columns := formula.unpooled_columns:
        means_formula = build_means_formula(unpooled_columns, cells)
        means = build_predictor(specification, means_formula, cells)
        return build_unpooled_predictor(means, unpooled_columns, cells)
    if "subject" in formula.common_columns:
        raise ValueError(
            f"In the formula of {name}, subject must be a grouping factor, as in (1 | subject), "
            "or the only term: '0 + subject' gives each subject a value without pooling."
        )
    if cells["subject"].nunique() == 1:
        # A single subject does not identify a between-subject SD.
        within_terms = tuple(term for term in formula.random_terms if term.groups != ("subject",))
        formula = replace(formula, random_terms=within_terms)
    if not formula.common_terms:
        raise ValueError(f"The formula of {name} needs a population-level term. Remove its '0 +'.")
    check_formula_columns(name, formula, cells)
    formula = _symmetrize_factor_slopes(specification, formula, cells, has_sd_per_level)
    term_texts = {parse_term(text): text for text in formula.common_terms}
    design = build_design(list(term_texts), cells)
    sorted_terms = tuple(term_texts[term] for term in get_term_slices(design) if term in term_texts)
    formula = replace(formula, common_terms=sorted_terms)
    random_effects = [
        build_random_effect(specification, formula, term, column, cells)
        for term in formula.random_terms
        for column in _build_slope_design(formula, term, cells)
    ]
    return assemble_predictor(specification, formula, design, random_effects, cells)


def assemble_predictor(
    specification: ParameterSpecification,
    formula: Formula,
    design: list[DesignColumn],
    random_effects: list[RandomEffect],
    cells: pd.DataFrame,
) -> Predictor:
    """Return the predictor with the common ``design`` columns and ``random_effects``."""
    table = cells[formula.common_columns]
    factors = [name for name in formula.common_columns if _is_factor_column(name, formula, cells)]
    table = table.astype({name: "category" for name in factors if table[name].dtype.kind == "b"})
    common_effects, basis = _build_common_effects(specification, design, table)
    # Without factors there is one level, which is a row with no columns.
    levels = table[factors].drop_duplicates() if factors else table[[]].head(1)
    levels = levels.sort_values(factors).reset_index(drop=True)
    return Predictor(
        specification=specification,
        formula=formula,
        common_effects=common_effects,
        random_effects=random_effects,
        design_columns=design,
        basis=basis,
        common_table=table,
        levels=levels,
        level_weights=evaluate_design_at_means(design, levels, table),
    )


def build_means_formula(unpooled_columns: Sequence[str], cells: pd.DataFrame) -> Formula:
    """Return the formula that averages over subjects, given `Formula.unpooled_columns`."""
    factors = (
        Variable(column, "C" if cells[column].dtype.kind in "iufmM" else "")
        for column in unpooled_columns
        if column != "subject"
    )
    return Formula.parse(" + ".join(["1", *map(str, factors)]))


def build_unpooled_predictor(
    means: Predictor, unpooled_columns: tuple[str, ...], cells: pd.DataFrame
) -> Predictor:
    """Return a predictor with an independent value for each combination of ``unpooled_columns``.

    Each value has the intercept's prior. The reported coefficients are the least-squares fit of
    the design of ``means`` to the cells' values.
    """
    specification = means.specification
    prior = specification.priors["intercept"]
    if prior.family != "Normal":
        raise ValueError(
            f"Without pooling, the intercept prior of {specification.parameter.name} must be "
            f"Normal, not {prior}."
        )
    groups, group_index = factorize_rows(cells[list(unpooled_columns)])
    term = RandomEffectTerm("1", unpooled_columns)
    effect = RandomEffect(term, prior, np.ones(len(cells)), group_index, format_row_labels(groups))
    return replace(
        means,
        formula=replace(means.formula, random_terms=(term,), columns=unpooled_columns),
        common_effects=[],
        random_effects=[effect],
        basis=np.linalg.pinv(means.compute_weights(means.common_table)),
    )


def build_random_effect(
    specification: ParameterSpecification,
    formula: Formula,
    term: RandomEffectTerm,
    column: DesignColumn,
    cells: pd.DataFrame,
) -> RandomEffect:
    """Return the random effect of one design ``column`` of ``term``.

    A numeric slope is standardized, unless ``term`` has an explicit prior.
    """
    groups, group_index = factorize_rows(cells[list(term.groups)])
    if cells.groupby(group_index)["subject"].nunique().max() > 1:
        grouping = ":".join(term.groups)
        raise ValueError(
            f"In the formula of {specification.parameter.name}, ({term}) groups different subjects "
            f"together. Nest it within subjects, as in ({term.slope} | subject:{grouping}), or use "
            f"{grouping} as a population-level term."
        )
    prior = specification.priors.get(str(term), specification.priors["sd"])
    slope = column.evaluate(cells)
    label = column.label if column.term else "1"
    is_numeric = not all(
        _is_factor_column(variable.column, formula, cells) for variable in parse_term(term.slope)
    )
    if is_numeric and str(term) not in specification.explicit_priors:
        if formula.has_intercept(term):
            slope = slope - slope.mean()
        root_mean_square = np.sqrt((slope**2).mean())
        if root_mean_square == 0:
            raise ValueError(f"The slope in ({term}) is constant. Remove the term.")
        slope = slope / root_mean_square
        if "scale(" not in label:
            label = f"scale({label})"
    return RandomEffect(
        replace(term, slope=label), prior, slope, group_index, format_row_labels(groups)
    )


def _is_factor_column(column: str, formula: Formula, cells: pd.DataFrame) -> bool:
    """Tell whether ``column`` is not numeric, or is inside ``C()`` anywhere in ``formula``."""
    return column in formula.factor_columns or is_factor(Variable(column), cells)


def _symmetrize_factor_slopes(
    specification: ParameterSpecification,
    formula: Formula,
    cells: pd.DataFrame,
    has_sd_per_level: bool,
) -> Formula:
    """Rewrite ``(factor | group)``, under which the reference level has the lowest variance.

    The slope becomes ``(1 | group:factor)`` or, with ``has_sd_per_level``, loses its intercept.
    """
    terms = list(formula.random_terms)
    for term in formula.random_terms:
        columns = Formula.parse(term.slope).columns
        is_factor_slope = bool(columns) and all(
            _is_factor_column(column, formula, cells) for column in columns
        )
        has_default_prior = str(term) not in specification.explicit_priors
        if is_factor_slope and has_default_prior and formula.has_intercept(term):
            intercept = RandomEffectTerm("1", term.groups)
            if has_sd_per_level and intercept in terms:
                terms.remove(intercept)
            else:
                terms[terms.index(term)] = RandomEffectTerm("1", (*term.groups, *columns))
    distinct_terms: dict[tuple[str, frozenset[str]], RandomEffectTerm] = {}
    for term in terms:
        distinct_terms.setdefault((term.slope, frozenset(term.groups)), term)
    return replace(formula, random_terms=tuple(distinct_terms.values()))


def _build_slope_design(
    formula: Formula, term: RandomEffectTerm, cells: pd.DataFrame
) -> list[DesignColumn]:
    """Return the design columns of a random slope, contrast-coded jointly with its block."""
    slope = parse_term(term.slope)
    if not slope:
        return [DesignColumn(())]
    block = [
        parse_term(other.slope)
        for other in formula.random_terms
        if (other.block, other.groups) == (term.block, term.groups) and other.slope != "1"
    ]
    design = build_design([(), *block] if formula.has_intercept(term) else block, cells)
    # An inserted lower-order term belongs to the slope that follows it.
    columns: list[DesignColumn] = []
    for coded_term, term_slice in get_term_slices(design).items():
        columns += design[term_slice]
        if coded_term == slope:
            break
        if not coded_term or coded_term in block:
            columns = []
    return columns


def _build_common_effects(
    specification: ParameterSpecification, design: list[DesignColumn], table: pd.DataFrame
) -> tuple[list[CommonEffect], FloatArray]:
    """Return the common effects, and `Predictor.basis`.

    A term with the default prior is residualized on the intercept and its lower-order terms, and
    whitened, so that its prior depends on neither the covariates' units nor the order of levels.
    A term with an explicit prior is only centered.
    """
    matrix = evaluate_design(design, table)
    term_slices = get_term_slices(design)
    basis = np.eye(matrix.shape[1])
    # A column may be named like a general prior, such as "sd", without taking that prior.
    term_priors = {
        normalize_term(key): prior
        for key, prior in specification.explicit_priors.items()
        if key not in GENERAL_PRIORS
    }
    effects: list[CommonEffect] = []
    is_intercept_column = np.zeros(len(basis), dtype=bool)
    for term, term_slice in term_slices.items():
        name = ":".join(variable.label for variable in term) or INTERCEPT
        columns = matrix[:, term_slice]
        if not _has_full_column_rank(matrix[:, : term_slice.stop]):
            raise ValueError(
                f"In the formula of {specification.parameter.name}, the term {name!r} is collinear "
                "with the others: it is constant, duplicates another term, or has a combination "
                "of levels with no games. Remove it."
            )
        prior = term_priors.get(normalize_term(name))
        is_covariate = len(term) == 1 and not is_factor(term[0], table)
        if not is_intercept_column.any() and not is_covariate and _is_one_hot(columns):
            # The intercept, or the level indicators that replace it after "0 +".
            is_intercept_column[term_slice] = True
            prior = prior or specification.priors["intercept"]
        else:
            is_regressor = is_intercept_column.copy()
            for other_term, other_slice in term_slices.items():
                if prior is None and other_term and set(other_term) < set(term):
                    is_regressor[other_slice] = True
            basis[is_regressor, term_slice] = -np.linalg.lstsq(matrix[:, is_regressor], columns)[0]
        is_standardized = prior is None
        if prior is None:
            prior = specification.priors["effects"]
            residuals = matrix @ basis[:, term_slice]
            # Uncorrelated columns, whose sum has the prior's variance for any number of columns.
            covariance = residuals.T @ residuals / len(residuals)
            cholesky = np.linalg.cholesky(covariance * residuals.shape[1])
            basis[:, term_slice] = basis[:, term_slice] @ np.linalg.inv(cholesky).T
        effects.append(CommonEffect(name, prior, matrix @ basis[:, term_slice], is_standardized))
    return effects, basis


def _has_full_column_rank(matrix: FloatArray) -> bool:
    normalized = matrix / (np.abs(matrix).max(0) + 1e-300)
    return bool(np.linalg.matrix_rank(normalized) == matrix.shape[1])


def _is_one_hot(columns: FloatArray) -> bool:
    return bool(np.isin(columns, (0, 1)).all() and (columns.sum(1) == 1).all())

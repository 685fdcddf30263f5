"""The resolved hierarchical model of a study: its cells, predictors and correlations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from hierbandit._utils.arrays import IntArray
from hierbandit._utils.frames import factorize_rows, format_row_labels
from hierbandit.specification.correlations import Correlate, Correlations
from hierbandit.specification.formulas import AUTO, Formula, resolve_formula
from hierbandit.specification.parameter_specification import ParameterSpecification
from hierbandit.specification.predictor_builder import build_predictor
from hierbandit.specification.predictors import Predictor, RandomEffect


class CorrelationOptions(NamedTuple):
    """The ``correlate`` and ``lkj`` arguments of `Model`, and the name of the policy's gain."""

    correlate: Correlate | None = None
    eta: float = 1
    gain_parameter: str | None = None


@dataclass(frozen=True)
class Hierarchy:
    """The parameters of a study. A cell is a set of games that share all parameter values."""

    cells: pd.DataFrame
    game_cell: IntArray
    predictors: dict[str, Predictor]
    fixed: dict[str, float]
    correlations: Correlations

    @classmethod
    def from_settings(
        cls,
        settings: Mapping[str, ParameterSpecification | float],
        games: pd.DataFrame,
        get_game_columns: Callable[[Sequence[str]], pd.DataFrame],
        options: CorrelationOptions,
    ) -> "Hierarchy":
        """Apply ``settings`` to ``games``. ``get_game_columns`` returns named columns by game."""
        specifications = {
            name: setting
            for name, setting in settings.items()
            if isinstance(setting, ParameterSpecification)
        }
        has_sd_per_level = options.correlate in ("conditions", "all")
        auto_text = resolve_formula(AUTO, games, has_sd_per_level)
        formulas = {
            name: Formula.parse(
                resolve_formula(specification.formula, games, has_sd_per_level), auto_text
            )
            for name, specification in specifications.items()
        }
        for name, formula in formulas.items():
            if has_sd_per_level and any(term.has_double_bar for term in formula.random_terms):
                raise ValueError(
                    f"|| in the formula of {name} makes its random effects independent, but "
                    f"correlate={options.correlate!r} correlates them. Replace || by |, or use "
                    "correlate='parameters' or None."
                )
            # As in R, a misspelled column is an error even in a term that is subtracted.
            get_game_columns(
                [column for column in formula.subtracted_columns if column != "condition"]
            )
        columns = [column for column in ("subject", "condition") if column in games]
        columns += [column for formula in formulas.values() for column in formula.columns]
        cells, game_cell = factorize_rows(get_game_columns(list(dict.fromkeys(columns))))
        predictors = {
            name: build_predictor(specification, formulas[name], cells, has_sd_per_level)
            for name, specification in specifications.items()
        }
        fixed = {name: setting for name, setting in settings.items() if isinstance(setting, float)}
        return cls(cells, game_cell, predictors, fixed, build_correlations(predictors, options))

    @property
    def pooled_random_effects(self) -> list[tuple[str, RandomEffect]]:
        """Each random effect whose SD is estimated, with the name of its parameter."""
        return _list_pooled_random_effects(self.predictors)

    @property
    def cell_labels(self) -> list[str]:
        """A label for each cell, from its values of `cell_keys`."""
        return format_row_labels(self.cells[self.cell_keys])

    @property
    def cell_keys(self) -> list[str]:
        """The columns that identify a cell: subject, condition and any that vary within those."""
        keys = [column for column in ("subject", "condition") if column in self.cells]
        is_varying = self.cells.groupby(keys, observed=True).nunique().max() > 1
        return [*keys, *is_varying.index[is_varying]]


def build_correlations(
    predictors: Mapping[str, Predictor], options: CorrelationOptions
) -> Correlations:
    """Return the blocks of by-subject random effects that ``options.correlate`` selects."""
    effects = _list_pooled_random_effects(predictors)
    # With the gain's random effects last in each block, the sampler can move them along a ridge of
    # the likelihood without changing the others.
    is_gain = [name == options.gain_parameter for name, _ in effects]
    blocks: dict[str, list[int]] = {}
    for index in sorted(range(len(effects)), key=lambda index: is_gain[index]):
        name, effect = effects[index]
        if options.correlate and effect.term.groups == ("subject",):
            key = {"parameters": effect.name, "conditions": name, "all": ""}[options.correlate]
            blocks.setdefault(key, []).append(index)
    labels = tuple(
        name if effect.term.slope == "1" else f"{name} {effect.term.slope}"
        for name, effect in effects
    )
    correlated_blocks = tuple(tuple(block) for block in blocks.values() if len(block) > 1)
    return Correlations(labels, correlated_blocks, options.eta)


def _list_pooled_random_effects(
    predictors: Mapping[str, Predictor],
) -> list[tuple[str, RandomEffect]]:
    return [
        (name, effect)
        for name, predictor in predictors.items()
        for effect in predictor.pooled_random_effects
    ]

"""The linear predictor of one parameter: its common effects, random effects and their priors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit._utils.frames import factorize_rows
from hierbandit.agents.parameters import Parameter
from hierbandit.specification.design_matrices import DesignColumn, evaluate_design_at_means
from hierbandit.specification.formulas import Formula, RandomEffectTerm, parse_term
from hierbandit.specification.parameter_specification import ParameterSpecification
from hierbandit.specification.priors import Prior


@dataclass(frozen=True)
class CommonEffect:
    """A population-level term (a fixed effect in lme4).

    Attributes
    ----------
    prior
        The prior of each of its coefficients.
    columns
        Its design matrix, with a row for each cell.
    is_standardized
        Whether ``columns`` are centered and whitened, as they are under the default prior.
    """

    name: str
    prior: Prior
    columns: FloatArray
    is_standardized: bool


@dataclass(frozen=True)
class RandomEffect:
    """A normally distributed coefficient for each level of a grouping factor.

    Attributes
    ----------
    prior
        The prior of the random-effect SD or, without pooling, of the coefficients themselves.
    slope
        The covariate that the coefficient multiplies, for each cell; 1 for a random intercept.
    group_index
        Each cell's index into ``group_labels``.
    """

    term: RandomEffectTerm
    prior: Prior
    slope: FloatArray
    group_index: IntArray
    group_labels: list[str]

    @property
    def name(self) -> str:
        """The term as text, such as ``1|subject``."""
        return str(self.term)


@dataclass(frozen=True)
class Predictor:
    """One parameter on its link scale, as the sum of its common and random effects.

    The reported coefficients are those of ``design_columns``, in the data's units and with
    treatment contrasts. The sampled ones are those of ``common_effects``.

    Attributes
    ----------
    design_columns
        The design column of each reported coefficient.
    basis
        The matrix that maps the sampled coefficients or, without pooling, the cells' values to the
        reported coefficients.
    common_table
        The cells' values of the columns in the common terms.
    levels
        The observed combinations of the factors in the common terms.
    level_weights
        For each row of ``levels``, the weights on the reported coefficients that give the
        population median at the covariates' means.
    """

    specification: ParameterSpecification
    formula: Formula
    common_effects: list[CommonEffect]
    random_effects: list[RandomEffect]
    design_columns: list[DesignColumn]
    basis: FloatArray
    common_table: pd.DataFrame
    levels: pd.DataFrame
    level_weights: FloatArray

    @property
    def parameter(self) -> Parameter:
        """The parameter, with the link of ``specification``."""
        return self.specification.parameter

    @property
    def coefficient_labels(self) -> list[str]:
        """The labels of the reported coefficients."""
        return [column.label for column in self.design_columns]

    @property
    def is_pooled(self) -> bool:
        """Whether subjects share population-level parameters."""
        return bool(self.common_effects)

    @property
    def pooled_random_effects(self) -> list[RandomEffect]:
        """The random effects whose SD is estimated."""
        return self.random_effects if self.is_pooled else []

    def compute_weights(self, rows: pd.DataFrame) -> FloatArray:
        """Return weights on the reported coefficients for ``rows``, at other covariates' means."""
        return evaluate_design_at_means(self.design_columns, rows, self.common_table)

    def find_missing_random_slope(self, columns: Sequence[str], cells: pd.DataFrame) -> list[str]:
        """Return the within-subject ``columns``, unless their effect varies by subject.

        It does under ``(columns | subject)`` or ``(1 | subject:columns)``.
        """
        by_subject = cells.groupby("subject", observed=True)
        within_columns = [column for column in columns if by_subject[column].nunique().max() > 1]
        if not within_columns or by_subject.ngroups == 1:
            return []
        _, partition = factorize_rows(cells[["subject", *within_columns]])
        for term in self.formula.random_terms:
            slope_columns = [variable.column for variable in parse_term(term.slope)]
            keys = list(dict.fromkeys(["subject", *term.groups, *slope_columns]))
            _, term_partition = factorize_rows(cells[keys])
            if set(within_columns) <= set(keys) or np.array_equal(term_partition, partition):
                return []
        return within_columns

"""Design matrices of formula terms, with treatment contrasts under the marginality rule."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, groupby, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hierbandit._utils.arrays import FloatArray
from hierbandit.specification.formula_parser import INTERCEPT, Term, Variable

type _Coding = dict[Variable, bool]
"""For each factor, True for an indicator of every level and False for treatment contrasts."""


class Multiplicand(NamedTuple):
    """The indicator of a factor's ``level`` or, if that is None, a numeric variable.

    ``center()`` and ``scale()`` subtract ``mean`` and divide by ``sd``.
    """

    variable: Variable
    level: Hashable = None
    mean: float = 0
    sd: float = 1

    def evaluate(self, table: pd.DataFrame, dtype: str | None) -> NDArray[Any]:
        """Return its value in each row of ``table``, with numeric variables cast to ``dtype``."""
        column = table[self.variable.column]
        function = self.variable.function
        if self.level is not None:
            return (column == self.level).to_numpy(dtype=np.int64)
        values: NDArray[Any] = column.to_numpy(dtype=dtype)
        if function == "log":
            return np.log(values)
        return (values - self.mean) / self.sd if function else values


@dataclass(frozen=True)
class DesignColumn:
    """One column of a design matrix: a product, which is empty for the intercept.

    Numeric variables are cast to ``dtype`` first; None keeps their dtype, which can overflow.
    """

    multiplicands: tuple[Multiplicand, ...]
    dtype: str | None = "float64"

    @property
    def term(self) -> Term:
        """The variables of the product."""
        return tuple(multiplicand.variable for multiplicand in self.multiplicands)

    @property
    def label(self) -> str:
        """The coefficient's name, such as ``diagnosis[patient]:age``."""
        parts = (
            variable.label if level is None else f"{variable.label}[{level}]"
            for variable, level, _, _ in self.multiplicands
        )
        return ":".join(parts) or INTERCEPT

    def evaluate(self, table: pd.DataFrame) -> FloatArray:
        """Return its value in each row of ``table``."""
        if not self.multiplicands:
            return np.ones(len(table))
        with np.errstate(all="ignore"):
            operands = (
                multiplicand.evaluate(table, self.dtype) for multiplicand in self.multiplicands
            )
            values = np.asarray(reduce(np.multiply, operands), dtype=float)
        if not np.isfinite(values).all():
            raise ValueError(
                f"The term {self.label!r} is not finite for every game: log() needs values above "
                "0, and scale() needs a column that varies."
            )
        return values


def build_design(terms: Sequence[Term], table: pd.DataFrame) -> list[DesignColumn]:
    """Return the columns that span the terms, with no structural redundancy.

    A factor takes treatment contrasts where the term without it is already spanned, and an
    indicator for each level otherwise. Where one coding cannot span a term, as for ``1 + a:b``,
    lower-order terms are inserted before it.
    """
    factors = {variable for term in terms for variable in term if is_factor(variable, table)}
    # The intercept and purely numeric terms are margins of their interactions in any position.
    spanned = {frozenset(term) for term in terms if factors.isdisjoint(term)}
    columns: list[DesignColumn] = []
    for term in _sort_terms(terms, factors):
        term_factors = [variable for variable in term if variable in factors]
        covariates = [variable for variable in term if variable not in factors]
        codings = _choose_codings(term_factors, frozenset(covariates), spanned)
        for coding in codings if term_factors else [{}]:
            is_inserted = len(coding) < len(term_factors)
            operands = []
            for variable in (*coding, *covariates) if is_inserted else term:
                multiplicands = list_multiplicands(variable, table)
                drops_reference_level = not coding.get(variable, True)
                operands.append(multiplicands[1:] if drops_reference_level else multiplicands)
            columns += map(DesignColumn, product(*operands))
    return columns


def evaluate_design(design: Sequence[DesignColumn], table: pd.DataFrame) -> FloatArray:
    """Return the design matrix, with a row for each row of ``table``."""
    return np.column_stack([column.evaluate(table) for column in design])


def evaluate_design_at_means(
    design: Sequence[DesignColumn], rows: pd.DataFrame, table: pd.DataFrame
) -> FloatArray:
    """Return the design matrix of ``rows``, with missing columns at their means in ``table``."""
    means = {str(column): table[column].mean() for column in table if column not in rows}
    return evaluate_design(design, rows.assign(**means))


def get_term_slices(design: Sequence[DesignColumn]) -> dict[Term, slice]:
    """Return the range of each term's columns."""
    slices = {}
    start = 0
    for term, columns in groupby(design, lambda column: column.term):
        stop = start + len(list(columns))
        slices[term] = slice(start, stop)
        start = stop
    return slices


def is_factor(variable: Variable, table: pd.DataFrame) -> bool:
    """Tell whether a variable is categorical."""
    return variable.function == "C" or table[variable.column].dtype.kind not in "iuf"


def list_multiplicands(variable: Variable, table: pd.DataFrame) -> list[Multiplicand]:
    """Return a numeric variable, or a factor's levels: sorted, or in a Categorical's order."""
    column = table[variable.column]
    if is_factor(variable, table):
        levels = pd.Categorical(column).remove_unused_categories().categories.tolist()
        return [Multiplicand(variable, level) for level in levels]
    values = column.to_numpy(dtype=float)
    sd = values.std() if variable.function == "scale" else 1
    return [Multiplicand(variable, None, values.mean(), sd)]


def iterate_subsets(variables: Sequence[Variable]) -> Iterator[Term]:
    """Yield every subset, smallest first."""
    for size in range(len(variables) + 1):
        yield from combinations(variables, size)


def _sort_terms(terms: Sequence[Term], factors: set[Variable]) -> Sequence[Term]:
    """Sort by interaction order if an earlier term would span a later one."""
    for earlier, later in combinations(map(set, terms), 2):
        if later & factors and later < earlier and earlier - later <= factors:
            return sorted(terms, key=len)
    return terms


def _choose_codings(
    factors: list[Variable], covariates: frozenset[Variable], spanned: set[frozenset[Variable]]
) -> list[_Coding]:
    """Return codings for the margins of a term that are not in ``spanned``, and add those to it."""
    margins = [
        margin for margin in iterate_subsets(factors) if covariates.union(margin) not in spanned
    ]
    spanned.update(map(covariates.union, margins))
    pending = [dict.fromkeys(margin, False) for margin in margins]
    codings: list[_Coding] = []
    while pending:
        smaller = pending.pop(0)
        # A margin, plus its product with a factor's contrasts, is its product with the indicators.
        for larger in pending:
            extra = [factor for factor in larger if factor not in smaller]
            if len(extra) == 1 and smaller.items() <= larger.items() and not larger[extra[0]]:
                larger[extra[0]] = True
                pending = [*codings, *pending]
                codings = []
                break
        else:
            codings.append(smaller)
    return codings

"""Parsed lme4-style formulas, and the default formula for a study design."""

from dataclasses import dataclass, field
from itertools import groupby

import pandas as pd

from hierbandit.specification.formula_parser import AUTO, Parser, Term, Variable

__all__ = [
    "AUTO",
    "UNPOOLED",
    "Formula",
    "RandomEffectTerm",
    "normalize_term",
    "parse_term",
    "resolve_formula",
]

UNPOOLED = "unpooled"
_WITHIN_SUBJECT_AUTO = "condition + (1 | subject) + (1 | subject:condition)"


@dataclass(frozen=True)
class RandomEffectTerm:
    """A term ``(slope | groups)``. The slope is ``"1"`` for an intercept.

    Slopes with the same ``block`` and ``groups`` share one ``|``, and are contrast-coded jointly.
    """

    slope: str
    groups: tuple[str, ...]
    block: int = field(default=0, compare=False)
    has_double_bar: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return f"{self.slope}|{':'.join(self.groups)}"


@dataclass(frozen=True)
class Formula:
    """The right-hand side of a formula.

    Attributes
    ----------
    common_terms
        The population-level terms (lme4's fixed effects), with ``"1"`` for the intercept.
    random_terms
        The random-effect terms.
    columns
        The columns in either kind of term.
    factor_columns
        The columns that ``C()`` makes categorical.
    numeric_columns
        The arguments of the other functions, which must be numeric.
    subtracted_columns
        The columns that occur only in terms that ``-`` removed.
    has_auto
        Whether the text had the term ``auto``.
    """

    common_terms: tuple[str, ...]
    random_terms: tuple[RandomEffectTerm, ...]
    columns: tuple[str, ...]
    factor_columns: frozenset[str]
    numeric_columns: frozenset[str]
    subtracted_columns: tuple[str, ...] = field(default=(), compare=False)
    has_auto: bool = field(default=False, compare=False)

    @classmethod
    def parse(cls, text: str, auto_text: str = _WITHIN_SUBJECT_AUTO) -> "Formula":
        """Parse the text without evaluating it. The term ``auto`` expands to ``auto_text``."""
        parser = Parser(text, auto_text)
        parsed = parser.parse()
        if not (parsed.terms_with_intercept or parsed.random):
            raise ValueError(f"The formula {text!r} has no terms. Use '1' for one shared value.")
        variables = [variable for term in parsed.common for variable in term]
        for random_term in parsed.random:
            variables += [*random_term.slope, *map(Variable, random_term.groups)]
        columns = tuple(dict.fromkeys(variable.column for variable in variables))
        return cls(
            common_terms=tuple(map(_format_term, parsed.terms_with_intercept)),
            random_terms=tuple(
                RandomEffectTerm(
                    _format_term(term.slope), term.groups, term.block, term.has_double_bar
                )
                for term in parsed.random
            ),
            columns=columns,
            factor_columns=frozenset(column for column, function in variables if function == "C"),
            numeric_columns=frozenset(
                column for column, function in variables if function not in ("", "C")
            ),
            subtracted_columns=tuple(column for column in parser.columns if column not in columns),
            has_auto=parser.has_auto,
        )

    def __str__(self) -> str:
        parts = list(self.common_terms if "1" in self.common_terms else ("0", *self.common_terms))
        blocks = groupby(
            self.random_terms, lambda term: (term.slope == "1", term.block, term.groups)
        )
        for _, block in blocks:
            terms = list(block)
            slopes = [term.slope for term in terms]
            if not self.has_intercept(terms[0]):
                slopes.insert(0, "0")
            grouping = _format_term(tuple(map(Variable, terms[0].groups)))
            parts.append(f"({' + '.join(slopes)} | {grouping})")
        return " + ".join(parts)

    @property
    def common_columns(self) -> list[str]:
        """The columns of the common terms."""
        variables = (variable for term in self.common_terms for variable in parse_term(term))
        return list(dict.fromkeys(variable.column for variable in variables))

    @property
    def unpooled_columns(self) -> tuple[str, ...]:
        """The columns of an unpooled formula, such as ``0 + subject:day``, with subject first.

        It is empty for any other formula.
        """
        terms = [term for term in self.common_terms if term != "1"]
        if self.random_terms or len(terms) != 1 or "subject" not in self.columns:
            return ()
        return tuple(dict.fromkeys(["subject", *self.columns]))

    def has_intercept(self, term: RandomEffectTerm) -> bool:
        """Tell whether the grouping factor of ``term`` has a random intercept."""
        return any(
            other.slope == "1" and set(other.groups) == set(term.groups)
            for other in self.random_terms
        )


def resolve_formula(setting: str, games: pd.DataFrame, has_sd_per_level: bool = False) -> str:
    """Expand ``"auto"`` or ``"unpooled"`` for the design of ``games``; return other text as it is.

    ``"auto"`` has every effect of subject and condition that the design identifies.
    ``has_sd_per_level`` gives each condition a separate between-subject SD.
    """
    if setting not in (AUTO, UNPOOLED):
        return setting
    has_conditions = "condition" in games and games["condition"].nunique() > 1
    if setting == UNPOOLED:
        return "0 + subject:condition" if has_conditions else "0 + subject"
    common_term = "condition" if has_conditions else "1"
    if games["subject"].nunique() <= 1:
        return common_term
    is_within_subject = (
        has_conditions and games.groupby("subject", observed=True)["condition"].nunique().max() > 1
    )
    if not is_within_subject:
        return f"{common_term} + (1 | subject)"
    return "condition + (0 + condition | subject)" if has_sd_per_level else _WITHIN_SUBJECT_AUTO


def normalize_term(term: str) -> str:
    """Return a term without the spaces and backticks in which its spellings differ."""
    return term.replace(" ", "").replace("`", "")


def parse_term(text: str) -> Term:
    """Return the variables of one of `Formula.common_terms`, or of a `RandomEffectTerm.slope`."""
    return Parser(text, "").parse().terms_with_intercept[-1]


def _format_term(term: Term) -> str:
    return ":".join(map(str, term)) or "1"

"""A recursive-descent parser for the right-hand side of an lme4 formula. It evaluates no code.

The grammar has R's operator precedence::

    formula     = ["~"] sum
    sum         = {"+" | "-"} product {("+" | "-") {"+" | "-"} product}
    product     = nesting {("*" | "/") nesting}
    nesting     = interaction {"%in%" interaction}
    interaction = power {":" power}
    power       = atom [("^" | "**") integer]
    atom        = "0" | "1" | "auto" | column | function "(" column ")"
                | "(" sum [("|" | "||") sum] ")"
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

AUTO = "auto"
INTERCEPT = "Intercept"
FUNCTIONS = ("C", "center", "scale", "log")
MAX_TERM_COUNT = 1000
MAX_INTERACTION_ORDER = 8
_MAX_PARENTHESIS_DEPTH = 20

_TOKEN = re.compile(
    r"(?P<name>[^\W\d][\w.]*)|(?P<quoted>`[^`]+`)|(?P<number>\d*\.?\d+)"
    r"|(?P<symbol>%in%|\|\||\*\*|\S)"
)
_OPERATOR_HINT = "Join terms with + - * : / ^ or %in%, and put backticks round a name with spaces."
_FUNCTION_HINT = (
    f"Only {', '.join(FUNCTIONS)} of one column are allowed; compute anything else as a column "
    "of your table."
)
_HINTS = {
    "~": "Give only what follows the ~.",
    ")": "It closes no parenthesis, or a term is missing before it.",
    "[": "Subscripts are not supported. To set the reference level, make the column a pandas "
    "Categorical with that level first; to select a level, compute a boolean column.",
    **dict.fromkeys(("|", "||"), "Put each random-effect term in parentheses: (1 | subject)."),
}


class Variable(NamedTuple):
    """A column, and the function in `FUNCTIONS` that is applied to it, if any."""

    column: str
    function: str = ""

    @property
    def label(self) -> str:
        """The name in coefficient labels, which has no backticks."""
        return f"{self.function}({self.column})" if self.function else self.column

    def __str__(self) -> str:
        is_plain = self.column.isidentifier() and self.column != AUTO
        return self._replace(column=self.column if is_plain else f"`{self.column}`").label


type Term = tuple[Variable, ...]
"""A product of variables. The empty product is the intercept."""


class RandomTerm(NamedTuple):
    """One slope of ``(slopes | groups)``. Slopes with one ``block`` are contrast-coded jointly."""

    slope: Term
    groups: tuple[str, ...]
    block: int
    has_double_bar: bool

    @property
    def key(self) -> tuple[frozenset[Variable], frozenset[str]]:
        """The identity of the term, which ignores the order of variables."""
        return frozenset(self.slope), frozenset(self.groups)


@dataclass(frozen=True)
class Expression:
    """The distinct terms of a subexpression, in order of appearance.

    Attributes
    ----------
    intercept
        True after ``+ 1``, False after ``+ 0`` or ``- 1``, and None if neither occurs.
    is_auto
        Whether it is the keyword ``auto``, whose common terms can be crossed with ``*``.
    """

    common: tuple[Term, ...] = ()
    random: tuple[RandomTerm, ...] = ()
    intercept: bool | None = None
    is_auto: bool = False

    @property
    def terms_with_intercept(self) -> tuple[Term, ...]:
        """The common terms, after the intercept unless that was removed."""
        return self.common if self.intercept is False else ((), *self.common)


class _Token(NamedTuple):
    kind: str
    text: str
    offset: int


class Parser:
    """The parser of one formula. ``auto_text`` is the formula that the keyword ``auto`` stands for.

    Attributes
    ----------
    columns
        After `parse`, every column in the text, including those of subtracted terms.
    has_auto
        After `parse`, whether the text contains the keyword ``auto``.
    """

    def __init__(self, text: str, auto_text: str) -> None:
        self._text = text
        self._auto_text = auto_text
        self._tokens = [
            _Token(str(match.lastgroup), match[0], match.start()) for match in _TOKEN.finditer(text)
        ]
        self._tokens.append(_Token("end", "", len(text)))
        self._index = 0
        self._depth = 0
        self.columns: list[str] = []
        self.has_auto = False

    def parse(self) -> Expression:
        """Consume the whole text, or raise a ValueError that gives the position of the error."""
        self._accept("~")
        expression = self._parse_sum()
        if self._next_token.kind != "end":
            raise self._build_unexpected_error(_OPERATOR_HINT)
        return expression

    @property
    def _next_token(self) -> _Token:
        return self._tokens[self._index]

    def _accept(self, *symbols: str) -> _Token | None:
        if (token := self._next_token).text not in symbols:
            return None
        self._index += 1
        return token

    def _parse_sum(self) -> Expression:
        total = Expression()
        while True:
            start = self._next_token
            is_negative = False
            while sign := self._accept("+", "-"):
                is_negative ^= sign.text == "-"
            operand = self._parse_product()
            total = _subtract(total, operand) if is_negative else _add(total, operand)
            self._check_size(start, len(total.common) + len(total.random))
            if self._next_token.text not in ("+", "-"):
                return total

    def _parse_product(self) -> Expression:
        left = self._parse_nesting()
        while operator := self._accept("*", "/"):
            right = self._parse_nesting()
            if operator.text == "/":
                left = _add(left, self._multiply(operator, _merge_terms(left), right))
                continue
            operands = (Expression(side.common) if side.is_auto else side for side in (left, right))
            product = _add(_add(left, right), self._multiply(operator, *operands))
            left = replace(product, is_auto=left.is_auto or right.is_auto)
        return left

    def _parse_nesting(self) -> Expression:
        left = self._parse_interaction()
        while operator := self._accept("%in%"):
            left = self._multiply(operator, _merge_terms(self._parse_interaction()), left)
        return left

    def _parse_interaction(self) -> Expression:
        left = self._parse_power()
        while operator := self._accept(":"):
            left = self._multiply(operator, left, self._parse_power())
        return left

    def _parse_power(self) -> Expression:
        result = base = self._parse_atom()
        if not (operator := self._accept("^", "**")):
            return base
        exponent = self._next_token.text
        if not re.fullmatch(r"[1-9]\d?", exponent):
            raise self._build_unexpected_error("The exponent must be an integer from 1 to 99.")
        self._index += 1
        if len(base.common) < 2:  # R returns x for x^2, which is never what was meant.
            raise self._build_error(
                operator,
                f"{operator.text} crosses the terms of a sum, as in (a + b + c)^2, and does not "
                "raise a number to a power. Compute the power as a column of your table.",
            )
        for _ in range(1, min(int(exponent), len(base.common))):
            result = _add(result, self._multiply(operator, result, base))
        return result

    def _parse_atom(self) -> Expression:
        token = self._next_token
        if self._accept("("):
            return self._parse_parentheses(token)
        if self._accept("0", "1"):
            return Expression(intercept=token.text == "1")
        if token.kind == "number":
            raise self._build_error(
                token,
                "it has a number for a term. To fix a parameter, give the number without quotes.",
            )
        if self._accept(AUTO):
            self.has_auto = True
            return replace(Parser(self._auto_text, "").parse(), intercept=None, is_auto=True)
        name = self._parse_name("An example is 'condition + age + (1 | subject)'.")
        variable = Variable(name)
        if token.kind == "name" and self._accept("("):
            if name not in FUNCTIONS:
                raise self._build_error(token, f"it calls {name}(). {_FUNCTION_HINT}")
            hint = f"It calls {name}() with something other than a column. {_FUNCTION_HINT}"
            variable = Variable(self._parse_name(hint), name)
            if not self._accept(")"):
                raise self._build_unexpected_error(hint)
        if variable.label == INTERCEPT:
            raise self._build_error(
                token, f"{INTERCEPT!r} is the name of the term 1. Write 1, or rename the column."
            )
        self.columns.append(variable.column)
        return Expression(((variable,),))

    def _parse_name(self, hint: str) -> str:
        if (token := self._next_token).kind not in ("name", "quoted"):
            raise self._build_unexpected_error(hint)
        self._index += 1
        return token.text.strip("`")

    def _parse_parentheses(self, opening: _Token) -> Expression:
        self._depth += 1
        if self._depth > _MAX_PARENTHESIS_DEPTH:
            raise self._build_error(opening, f"at most {_MAX_PARENTHESIS_DEPTH} levels can nest.")
        inner = self._parse_sum()
        if bar := self._accept("|", "||"):
            inner = self._build_random_terms(bar, inner, self._parse_sum())
        if self._next_token.kind == "end":
            raise self._build_error(opening, "this parenthesis is not closed.")
        if not self._accept(")"):
            raise self._build_unexpected_error(_OPERATOR_HINT)
        self._depth -= 1
        return inner

    def _build_random_terms(
        self, bar: _Token, slopes: Expression, groups: Expression
    ) -> Expression:
        terms = slopes.terms_with_intercept
        has_covariates = any(
            variable.function not in ("", "C") for term in groups.common for variable in term
        )
        is_grouping = groups.common and groups.intercept is None and not has_covariates
        if slopes.random or groups.random or not terms or not is_grouping:
            raise self._build_error(
                bar, f"{bar.text} needs terms before it and columns after it: (1 + x | subject)."
            )
        self._check_size(bar, len(terms) * len(groups.common))
        is_double_bar = bar.text == "||"
        first_block = self._index * (MAX_TERM_COUNT + 1)  # Distinct for each bar in the text.
        # lme4 expands (a + b || g) to a separate term for each slope, so each is a separate block.
        random = [
            RandomTerm(
                slope,
                tuple(dict.fromkeys(variable.column for variable in grouping)),
                first_block + slope_index if is_double_bar else first_block,
                is_double_bar and len(terms) > 1,
            )
            for slope_index, slope in enumerate(terms)
            for grouping in groups.common
        ]
        return Expression(random=tuple(random))

    def _multiply(self, operator: _Token, left: Expression, right: Expression) -> Expression:
        if any(side.random or side.is_auto or side.intercept is not None for side in (left, right)):
            raise self._build_error(
                operator,
                f"{operator.text} applies only to columns. Add 0, 1, auto and random-effect terms "
                "with +, as in '0 + a:b + (1 | subject)'.",
            )
        products = _deduplicate(
            tuple(dict.fromkeys((*first, *second)))
            for first in left.common
            for second in right.common
        )
        term_count = len(left.common) + len(right.common) + len(products)
        self._check_size(operator, term_count, max(map(len, products), default=0))
        return Expression(products)

    def _check_size(self, token: _Token, term_count: int, order: int = 0) -> None:
        if term_count > MAX_TERM_COUNT or order > MAX_INTERACTION_ORDER:
            raise self._build_error(
                token,
                f"the limits are {MAX_TERM_COUNT} terms and {MAX_INTERACTION_ORDER} columns in an "
                "interaction. Use + in place of *, or limit the order: (a + b + c)^2.",
            )

    def _build_unexpected_error(self, hint: str) -> ValueError:
        token = self._next_token
        problem = f"{token.text!r} is unexpected" if token.text else "it ends too early"
        return self._build_error(token, f"{problem}. {_HINTS.get(token.text, hint)}")

    def _build_error(self, token: _Token, problem: str) -> ValueError:
        return ValueError(
            f"Cannot read the formula {self._text!r} at character {token.offset + 1}: {problem}"
        )


def _deduplicate(terms: Iterable[Term]) -> tuple[Term, ...]:
    """Keep the first of the terms that have the same variables in any order."""
    distinct: dict[frozenset[Variable], Term] = {}
    for term in terms:
        distinct.setdefault(frozenset(term), term)
    return tuple(distinct.values())


def _add(left: Expression, right: Expression) -> Expression:
    random = {term.key: term for term in left.random}
    for term in right.random:
        random.setdefault(term.key, term)
    return Expression(
        _deduplicate((*left.common, *right.common)),
        tuple(random.values()),
        left.intercept if right.intercept is None else right.intercept,
    )


def _subtract(left: Expression, right: Expression) -> Expression:
    common = set(map(frozenset, right.common))
    random = {term.key for term in right.random}
    return Expression(
        tuple(term for term in left.common if frozenset(term) not in common),
        tuple(term for term in left.random if term.key not in random),
        left.intercept if right.intercept is None else not right.intercept,
    )


def _merge_terms(expression: Expression) -> Expression:
    """Return the interaction of all its variables, within which ``/`` and ``%in%`` nest."""
    variables = dict.fromkeys(variable for term in expression.common for variable in term)
    return replace(expression, common=(tuple(variables),))

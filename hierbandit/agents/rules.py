"""The base class of learners and policies: options, name and equality."""

from abc import ABC
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, fields
from functools import partial
from types import FunctionType, MethodType
from typing import Any, ClassVar, Self

import numpy as np

from hierbandit.agents.parameters import Parameter

type OptionPhrases = Mapping[str | tuple[str, object], str]

COVARIATE_PLACEHOLDER = 1.0
"""A covariate's value where a rule's result is discarded. Its log, root and inverse are finite."""


@dataclass(frozen=True, eq=False)
class Rule(ABC):
    """A learner or a policy. Its dataclass fields are options, which enable its components.

    Attributes
    ----------
    parameters
        The parameters that its methods read from ``values``.
    required_covariates
        The names of the arm and trial covariates that its methods also read from ``values``.
    methods_phrase
        For a built-in rule, its noun phrase in a report's methods paragraph, with any equation.
    option_phrases
        For a built-in rule, that paragraph's phrase for each non-default option, keyed by name or
        by (name, value). ``{}`` is replaced by the value. Options without a phrase are omitted.
    citation
        For a built-in rule, a short citation of its source, if it has one. A report's reference
        list uses the model's ``citation`` instead.
    """

    parameters: ClassVar[tuple[Parameter, ...]]
    required_covariates: ClassVar[Sequence[str]] = ()
    methods_phrase: ClassVar[str]
    option_phrases: ClassVar[OptionPhrases] = {}
    citation: ClassVar[str | None] = None

    @property
    def options(self) -> dict[str, Any]:
        """The constructor arguments that differ from their defaults."""
        return {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if field.repr and not _are_equal(getattr(self, field.name), field.default)
        }

    @property
    def covariate_names(self) -> tuple[str, ...]:
        """The names of all covariates that it reads."""
        return list_names(self.required_covariates)

    @property
    def is_user_defined(self) -> bool:
        """Whether its class, or any of its methods, is defined outside hierbandit."""
        rule_classes = [base for base in type(self).__mro__ if issubclass(base, Rule)]
        methods = (
            member
            for namespace in map(vars, (self, *rule_classes))
            for name, member in namespace.items()
            if not name.startswith("__") and isinstance(member, FunctionType | MethodType | partial)
        )
        return not all(map(is_built_in, (type(self), *methods)))

    def __str__(self) -> str:
        arguments = ", ".join(
            name if value is True else f"{name}={value!r}" for name, value in self.options.items()
        )
        return f"{type(self).__name__}({arguments})" if arguments else type(self).__name__

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and _are_equal(vars(self), vars(other))

    def __hash__(self) -> int:
        return hash(type(self))

    @classmethod
    def reset_inherited_flag(cls, flag: str, method: str, value: bool) -> None:
        """Set `flag` to `value` if `method` is overridden below the class that declares `flag`."""
        defining_class = next(base for base in cls.__mro__ if {flag, method} & vars(base).keys())
        if flag not in vars(defining_class):
            setattr(cls, flag, value)

    def copy_with(self, **attributes: Any) -> Self:
        """Return a shallow copy with other `attributes`, without calling a subclass's __init__."""
        duplicate = copy(self)
        vars(duplicate).update(attributes)
        return duplicate

    def set_derived_attributes(self, declaring_class: type, **attributes: Any) -> None:
        """Set `attributes` on the instance, except those that a subclass overrides.

        `declaring_class` is the class that derives them from its options.
        """
        mro = type(self).__mro__
        subclasses = mro[: mro.index(declaring_class)]
        overridden_names = {name for subclass in subclasses for name in vars(subclass)}
        for name, value in attributes.items():
            if name not in overridden_names:
                vars(self)[name] = value

    def check_options(self, **allowed_values: tuple[object, ...]) -> None:
        """Raise a ValueError if an option's value is not among its `allowed_values`."""
        for name, values in allowed_values.items():
            if getattr(self, name) not in values:
                raise ValueError(
                    f"The option {name} of {type(self).__name__} must be one of "
                    f"{', '.join(map(repr, values))}, not {getattr(self, name)!r}. To set a "
                    "parameter's value, give it to hb.Model()."
                )


def list_names(names: str | Sequence[str]) -> tuple[str, ...]:
    """Return one name, or a sequence of names, as a tuple."""
    return tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)


def is_built_in(definition: object) -> bool:
    """Return whether a class, function or method is defined in hierbandit."""
    return str(getattr(definition, "__module__", "")).startswith("hierbandit.")


def _are_equal(first: Any, second: Any) -> bool:
    """Compare attribute values, which may be arrays or contain them."""
    if first is second:
        return True
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(
            _are_equal(first[key], second[key]) for key in first
        )
    if isinstance(first, list | tuple) and type(first) is type(second):
        return len(first) == len(second) and all(map(_are_equal, first, second))
    try:
        if hasattr(first, "__array__") or hasattr(second, "__array__"):
            return np.array_equal(first, second)
        return bool(first == second)
    except ValueError:  # An object whose __eq__ takes the truth value of an array.
        return False

"""Record the options of a user-defined rule, and find the rule in ``rules=`` that has them."""

import inspect
import math
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import fields, is_dataclass
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np

from hierbandit.agents.learners import WinLoss
from hierbandit.agents.rules import Rule

# The values of a larger array are left to the log-likelihood check.
_MAX_ARRAY_SIZE = 10_000


def describe_rule(rule: Rule) -> dict[str, Any]:
    """Return JSON for the constructor arguments of ``rule``, and for its parameters' defaults."""
    parameters = {
        parameter.name: f"link {parameter.link}, prior {parameter.intercept}"
        for parameter in rule.parameters
    }
    return {"options": _describe_options(rule), "parameters": parameters}


def find_rule(role: str, name: str, stored: Mapping[str, Any], rules: Iterable[Rule]) -> Rule:
    """Return the rule of the class ``name`` that matches the `describe_rule` result ``stored``.

    Raises
    ------
    ValueError
        If ``rules`` has no such rule.
    """
    unwrapped = (rule.learner if type(rule) is WinLoss else rule for rule in rules)
    candidates = [rule for rule in unwrapped if type(rule).__name__ == name]
    options = stored.get("options", {})
    arguments = ", ".join(f"{key}={reprlib.repr(value)}" for key, value in options.items())
    call = f"{name}({arguments})"
    if not candidates:
        raise ValueError(
            f"Its {role} {name} is not part of hierbandit. Define it again, and pass "
            f"rules=[{call}] to hb.load()."
        )
    for rule in candidates:
        mismatches = _find_mismatches(stored, describe_rule(rule))
        if not mismatches:
            return rule
    raise ValueError(
        f"Its {role} {name} differs from the one in rules=: {'; '.join(mismatches)}. Pass "
        f"rules=[{call}], defined as it was for the fit, or fit again."
    )


def _find_mismatches(stored: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    """Compare the entries that both have: a class may have gained or lost an option since."""
    mismatches = []
    for section, entries in given.items():
        format_value = reprlib.repr if section == "options" else str
        mismatches += [
            f"{key} was {format_value(value)} in the fit, and is now {format_value(entries[key])}"
            for key, value in stored.get(section, {}).items()
            if key in entries and entries[key] != value
        ]
    return mismatches


def _describe_options(instance: Any) -> dict[str, Any]:
    """Describe each attribute of a dataclass instance that is an argument of its constructor."""
    names = [field.name for field in fields(instance) if field.init]
    names += inspect.signature(type(instance).__init__).parameters
    return {
        name: _describe_value(getattr(instance, name))
        for name in names
        if not name.startswith("_") and hasattr(instance, name)
    }


def _describe_value(value: object) -> Any:
    """Return JSON that is equal for equivalent values, such as 1 and 1.0, or a list and a tuple."""
    if isinstance(value, Enum):
        return str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Real):
        # Computed options may differ in their last digits between platforms.
        return float(f"{float(value):.12g}") if math.isfinite(value) else str(float(value))
    if isinstance(value, Mapping):
        return {str(key): _describe_value(item) for key, item in value.items()}
    if isinstance(value, Set):
        return sorted(map(_describe_value, value), key=str)
    if isinstance(value, Sequence):
        is_large = len(value) > _MAX_ARRAY_SIZE
        return f"<{len(value)} values>" if is_large else list(map(_describe_value, value))
    if isinstance(value, type) or not (is_dataclass(value) or hasattr(value, "__array__")):
        return "<function>" if callable(value) else f"<{type(value).__name__}>"
    if is_dataclass(value):
        return {type(value).__name__: _describe_options(value)}
    array = np.asarray(value)
    if array.size > _MAX_ARRAY_SIZE:
        return f"<{len(array)} values>"
    return _describe_value(array.tolist())

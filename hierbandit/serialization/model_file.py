"""Model files: TOML that names a learner, a policy, formulas and priors."""

from collections.abc import Mapping, Sequence
from types import UnionType
from typing import Any

from hierbandit.agents.agent import Agent
from hierbandit.agents.learners import Learner, WinLoss
from hierbandit.agents.policies import Policy
from hierbandit.agents.registry import get_built_in_rules, is_registered
from hierbandit.agents.rules import Rule
from hierbandit.serialization.user_rules import describe_rule, find_rule

FORMAT_VERSION = 2
# The type of each key that is an argument of `Model` as it stands.
_ARGUMENT_TYPES: dict[str, type | UnionType] = {
    "citation": str,
    "correlate": str,
    "lkj": int | float,
    "links": dict,
    "priors": dict,
}
_KEY_TYPES: dict[str, type | UnionType] = _ARGUMENT_TYPES | {
    "format": int,
    "learner": str | dict,
    "policy": str | dict,
    "separate": list,
    "formulas": dict,
    "summary": str,
    "aliases": list,
}
_USER_DEFINED_KEY = "own"


def decode_model(content: Mapping[str, Any], rules: Sequence[Rule] = ()) -> dict[str, Any]:
    """Return the keyword arguments of `Model`. A user-defined rule must be one of `rules`."""
    _validate_content(content)
    arguments = {key: content[key] for key in _ARGUMENT_TYPES if key in content}
    for role, base_class in (("learner", Learner), ("policy", Policy)):
        entry = content.get(role)
        options: dict[str, Any] = dict(entry) if isinstance(entry, dict) else {"name": entry}
        built_in_rules = get_built_in_rules(base_class)
        name = str(options.pop("name", None))
        if options.pop(_USER_DEFINED_KEY, False):
            arguments[role] = find_rule(role, name, options, rules)
        elif name in built_in_rules:
            arguments[role] = built_in_rules[name](**options)
        else:
            raise ValueError(f"{role!r} must be one of {', '.join(built_in_rules)}.")
    if "separate" in content:
        arguments["learner"] = WinLoss(arguments["learner"], content["separate"])
    formulas = content.get("formulas", {})
    for name in formulas:
        # Raises for an unknown name, which could otherwise be taken for another argument.
        Agent(arguments["learner"], arguments["policy"]).get_parameter(name)
    return {**formulas, **arguments}


def encode_model(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the content of a model file with these `arguments`: the inverse of `decode_model`."""
    remaining = dict(arguments)
    content: dict[str, Any] = {"format": FORMAT_VERSION}
    for role in ("learner", "policy"):
        rule = remaining.pop(role)
        if type(rule) is WinLoss:
            content["separate"] = list(rule.separate)
            rule = rule.learner
        if is_registered(rule):
            options = rule.options
        else:
            options = {_USER_DEFINED_KEY: True, **describe_rule(rule)}
        content[role] = {"name": type(rule).__name__, **options}
    for key in _ARGUMENT_TYPES:
        value = remaining.pop(key)
        if value is not None:
            content[key] = value
    return content | {"formulas": remaining}


def _validate_content(content: Mapping[str, Any]) -> None:
    """Raise a ValueError for an unknown key, a value of the wrong type or an unknown format."""
    for key, value in content.items():
        if key not in _KEY_TYPES:
            raise ValueError(f"{key!r} is not one of the keys {', '.join(_KEY_TYPES)}.")
        expected_type = _KEY_TYPES[key]
        if not isinstance(value, expected_type):
            type_name = getattr(expected_type, "__name__", expected_type)
            raise ValueError(f"{key!r} must be of the type {type_name}.")
    if content.get("format") not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"The first line must be 'format = {FORMAT_VERSION}'. "
            "If the file has a higher format version, upgrade hierbandit."
        )

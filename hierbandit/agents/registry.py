"""The registry of built-in learners and policies, discovered from their modules."""

import inspect
import pkgutil
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from types import ModuleType

from hierbandit.agents import learners, policies
from hierbandit.agents.rules import Rule


def get_built_in_rules[Base: Rule](base_class: type[Base]) -> dict[str, type[Base]]:
    """Return the built-in subclasses of `base_class`, by the class name that model files use.

    `WinLoss` is not included: it wraps another learner, and files select it with ``separate``.
    """
    return {
        rule_class.__name__: rule_class
        for rule_class in _discover_rule_classes()
        if issubclass(rule_class, base_class)
    }


def is_registered(rule: Rule) -> bool:
    """Return whether the class of `rule` is a built-in rule itself, and not a subclass of one."""
    return type(rule) in _discover_rule_classes()


def get_methods_phrases(rule: Rule) -> tuple[str, list[str]]:
    """Return the methods paragraph's phrases for `rule` and for its non-default options.

    A user-defined rule is only named: the text that it inherits may not describe its methods.
    """
    if not is_registered(rule):
        return f"the rule {rule}", []
    option_phrases = []
    for name, value in rule.options.items():
        template = rule.option_phrases.get((name, value), rule.option_phrases.get(name))
        if template is not None:
            text = " and ".join(value) if name == "covariates" else value
            option_phrases.append(template.format(text))
    return rule.methods_phrase, option_phrases


@cache
def _discover_rule_classes() -> tuple[type[Rule], ...]:
    """Return the rule classes of the packages `learners` and `policies`, sorted by name."""
    rule_classes: list[type[Rule]] = []
    for package in (learners, policies):
        for module_info in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            rule_classes += _find_rule_classes(import_module(module_info.name))
    return tuple(sorted(rule_classes, key=lambda rule_class: rule_class.__name__))


def _find_rule_classes(module: ModuleType) -> Iterator[type[Rule]]:
    """Yield the public, concrete rule classes that `module` defines.

    Raises
    ------
    TypeError
        If such a class does not set `Rule.methods_phrase` in its body.
    """
    for name, member in inspect.getmembers(module, inspect.isclass):
        if member.__module__ != module.__name__ or not issubclass(member, Rule):
            continue
        if name.startswith("_") or inspect.isabstract(member) or member is learners.WinLoss:
            continue
        if "methods_phrase" not in vars(member):
            raise TypeError(f"The built-in rule {module.__name__}.{name} must set methods_phrase.")
        yield member

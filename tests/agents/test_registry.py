"""Discovery of built-in rules, and their phrases in the methods paragraph."""

import sys
from dataclasses import fields

import pytest

import hierbandit as hb
from hierbandit.agents import learners, registry
from hierbandit.agents.rules import Rule

NEW_LEARNER_SOURCE = """
from hierbandit.agents.learners import FBM

class NewLearner(FBM):
    {body}
"""


@pytest.fixture
def add_learner_module(tmp_path, monkeypatch):
    """Return a function that adds a module with `NewLearner` to the package `learners`."""

    def write_module(body):
        (tmp_path / "new_learner.py").write_text(NEW_LEARNER_SOURCE.format(body=body))
        monkeypatch.setattr(learners, "__path__", [*learners.__path__, str(tmp_path)])
        registry._discover_rule_classes.cache_clear()

    yield write_module
    sys.modules.pop(f"{learners.__name__}.new_learner", None)
    vars(learners).pop("new_learner", None)
    registry._discover_rule_classes.cache_clear()


def test_get_built_in_rules_new_module_is_discovered(add_learner_module):
    add_learner_module('methods_phrase = "a new learner"')
    learner_class = registry.get_built_in_rules(hb.Learner)["NewLearner"]
    assert registry.get_methods_phrases(learner_class()) == ("a new learner", [])
    assert "NewLearner" not in registry.get_built_in_rules(hb.Policy)


def test_get_built_in_rules_inherited_methods_phrase_raises(add_learner_module):
    add_learner_module("pass")
    with pytest.raises(TypeError, match="NewLearner must set methods_phrase"):
        registry.get_built_in_rules(hb.Learner)


def test_get_methods_phrases_user_subclass_with_a_built_in_name_is_only_named():
    learner = type("RL", (hb.RL,), {})(fictitious=True)
    assert not registry.is_registered(learner)
    assert registry.get_methods_phrases(learner) == ("the rule RL(fictitious)", [])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (hb.RL(net=True), []),
        (hb.RL(forgetting="epsilon"), ["forgetting of unseen arms at the learning rate"]),
        (hb.Kalman(certain="safe"), ["the arm safe known for certain"]),
        (hb.SoftKG(lapse=True, bonus=True), ["an uncertainty bonus", "lapses"]),
    ],
    ids=str,
)
def test_get_methods_phrases_built_in_rule_describes_its_options(rule, expected):
    assert registry.get_methods_phrases(rule) == (rule.methods_phrase, expected)


@pytest.mark.parametrize("rule_class", registry.get_built_in_rules(Rule).values())
def test_option_phrases_keys_are_options_of_the_class(rule_class):
    names = {key if isinstance(key, str) else key[0] for key in rule_class.option_phrases}
    assert names <= {field.name for field in fields(rule_class)}

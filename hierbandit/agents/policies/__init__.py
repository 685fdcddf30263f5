"""Policies, which map beliefs to choice probabilities. `registry` discovers these modules."""

from hierbandit.agents.policies.base import ChoiceInputs, OfferMask, Policy
from hierbandit.agents.policies.knowledge_gradient import KG, SoftKG
from hierbandit.agents.policies.offers import evaluate_policy
from hierbandit.agents.policies.power_softmax import PowerSoftmax
from hierbandit.agents.policies.softmax import Softmax

__all__ = [
    "KG",
    "ChoiceInputs",
    "OfferMask",
    "Policy",
    "PowerSoftmax",
    "SoftKG",
    "Softmax",
    "evaluate_policy",
]

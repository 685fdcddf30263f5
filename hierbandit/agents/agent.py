"""The agent: a validated pair of a learner and a policy, optionally bound to a study."""

from dataclasses import dataclass

import numpy as np
from jax import Array

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.numerics import Values, check_float64
from hierbandit.agents import composition
from hierbandit.agents.binding import StudyProperties, bind_rules
from hierbandit.agents.outcome_encoding import OutcomeScale
from hierbandit.agents.parameter_lookup import ParameterLookup
from hierbandit.agents.parameters import Parameter
from hierbandit.agents.signature import RuleSignature, check_signature, compute_signature
from hierbandit.agents.trial_step import TrialStep
from hierbandit.data import Trials
from hierbandit.tasks.task import Task


@dataclass(frozen=True)
class Agent(TrialStep, ParameterLookup):
    """A compatible learner and policy. It is hashable, and serves as a key of JAX's caches.

    `bind_to_trials` and `bind_to_task` set `encoding`, `marked_arm_index` and `signature`.

    Attributes
    ----------
    signature
        The fingerprint of user-defined rules at the time of binding. None for built-in rules.
    """

    signature: RuleSignature | None = None

    def __post_init__(self) -> None:
        composition.check_compatibility(self.learner, self.policy)

    def __str__(self) -> str:
        return composition.format_rules(self.learner, self.policy)

    @property
    def parameters(self) -> dict[str, Parameter]:
        """The learner's parameters and then the policy's, by name."""
        return composition.resolve_parameters(self.learner, self.policy)

    @property
    def is_user_defined(self) -> bool:
        """Whether the learner or the policy runs code from outside hierbandit."""
        return self.learner.is_user_defined or self.policy.is_user_defined

    @property
    def can_share_histories(self) -> bool:
        """Whether the prefix-tree backend is valid for these rules."""
        is_marked = self.marked_arm_index is not None
        distinguishes_arms = is_marked or self.policy.overrides_log_probabilities
        return self.learner.can_share_histories and not (self.learner.couples or distinguishes_arms)

    def bind_to_trials(self, trials: Trials) -> "Agent":
        """Return the agent for `trials`, or raise a ValueError if its rules do not support them."""
        return self._bind_to_study(StudyProperties.from_trials(trials))

    def bind_to_task(self, task: Task) -> "Agent":
        """Return the agent for `task`, or raise a ValueError if its rules do not support it."""
        return self._bind_to_study(StudyProperties.from_task(task))

    def check_unchanged(self) -> None:
        """Raise a ValueError if the rules no longer compute what `signature` records."""
        if self.signature is not None:
            check_signature(self, self.signature)

    def measure_outcome_scale(self, outcomes: FloatArray) -> OutcomeScale:
        """Return the scale of `outcomes`, with shape (observation, channel), after encoding."""
        return OutcomeScale.from_outcomes(np.ravel(self.encoding.encode_channels(outcomes.T)))

    def compute_score_contrast(self, values: Values) -> Array:
        """Return an arm's score after one win minus its score after one loss, at a gain of 1."""
        return composition.compute_score_contrast(self.learner, self.policy, values)

    def _bind_to_study(self, study: StudyProperties) -> "Agent":
        check_float64()
        self.check_unchanged()
        step = bind_rules(self.learner, self.policy, study)
        is_user_defined = step.learner.is_user_defined or step.policy.is_user_defined
        signature = compute_signature(step, study.shape) if is_user_defined else None
        return Agent(step.learner, step.policy, step.encoding, step.marked_arm_index, signature)

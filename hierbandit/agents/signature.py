"""The signature of user-defined rules: a fingerprint of everything that they compute.

An agent is a key of JAX's caches. A user-defined rule can read globals, class attributes and
mutable arrays that its equality does not cover, so its signature is part of that key.
"""

from typing import NamedTuple

import numpy as np

from hierbandit._utils.fingerprints import Fingerprint, compute_fingerprint
from hierbandit._utils.numerics import Values
from hierbandit.agents.composition import format_rules, resolve_parameters
from hierbandit.agents.parameters import Parameter
from hierbandit.agents.state import Feedback
from hierbandit.agents.trial_inputs import GameInputs, TrialInputs
from hierbandit.agents.trial_step import TrialStep


class GameShape(NamedTuple):
    """The sizes for which the rules are traced."""

    trial_count: int
    arm_count: int
    channel_count: int


class RuleSignature(NamedTuple):
    """The parameters of a learner and a policy, and their trace for games of one shape."""

    shape: GameShape
    parameters: tuple[Parameter, ...]
    fingerprint: Fingerprint


def compute_signature(step: TrialStep, shape: GameShape) -> RuleSignature:
    """Trace one trial of `step`, including the learner's trajectory outputs."""
    learner = step.learner

    def run_trial(values: Values, feedback: Feedback, inputs: TrialInputs) -> tuple[object, ...]:
        game_inputs = GameInputs.from_shape(shape.trial_count, shape.arm_count, 1)
        prepared, state = step.initialize_state(values, game_inputs)
        offered = step.select_offered(prepared, state, inputs)
        return (
            step.compute_log_probabilities(prepared, state, inputs),
            step.update_state(prepared, state, inputs, feedback),
            learner.belief(*offered),
            learner.details(*offered),
            learner.errors(*offered, step.encode_outcomes(feedback.channels)),
        )

    parameters = resolve_parameters(learner, step.policy)
    mask = np.ones((shape.arm_count, 1), dtype=bool)
    covariates = dict.fromkeys(step.covariate_names, np.ones((1, 1)))
    fingerprint = compute_fingerprint(
        run_trial,
        dict.fromkeys(parameters, np.ones(1)),
        Feedback(mask, mask, np.ones((shape.channel_count, shape.arm_count, 1))),
        TrialInputs(np.ones(1, dtype=np.int64), trial_covariates=covariates),
    )
    return RuleSignature(shape, tuple(parameters.values()), fingerprint)


def check_signature(step: TrialStep, recorded: RuleSignature) -> None:
    """Raise a ValueError if the trace of `step` differs from the `recorded` one."""
    current = compute_signature(step, recorded.shape)
    if current.fingerprint.digest != recorded.fingerprint.digest:
        raise ValueError(
            f"{format_rules(step.learner, step.policy)} has changed since it was applied to these "
            "trials: an attribute, array or global variable that it reads has another value, or a "
            "method is not pure. Restore that value or fit again. Use a separate rule instance "
            "for each variant."
        )

"""Binding of rules to a study: the learner variant, outcome encoding and marked arm."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.text import format_values
from hierbandit.agents.composition import check_compatibility, format_rules
from hierbandit.agents.learners import Learner, WinLoss
from hierbandit.agents.outcome_encoding import OutcomeEncoding, UnsupportedOutcomeError
from hierbandit.agents.policies import Policy
from hierbandit.agents.signature import GameShape
from hierbandit.agents.trial_step import TrialStep
from hierbandit.data import Trials
from hierbandit.data.codes import CHANNELS, FORCED, format_seen_column
from hierbandit.data.parsing.choices import find_arm
from hierbandit.tasks.task import Task


class StudyProperties(NamedTuple):
    """The properties of recorded trials or of a task on which binding depends.

    Attributes
    ----------
    arms
        The arms' labels.
    arm_count
        The number of arms that the rules see at once.
    trial_count
        The length of the longest game.
    outcomes
        Outcomes with shape (observation, channel).
    describe_outcome
        Maps an observation index and a channel index to the start of an error message.
    arm_covariates, trial_covariates
        The names of the covariates.
    """

    arms: Sequence[Hashable]
    arm_count: int
    trial_count: int
    outcomes: FloatArray
    describe_outcome: Callable[[int, int], str]
    arm_covariates: Collection[str] = ()
    trial_covariates: Collection[str] = (FORCED,)

    @classmethod
    def from_trials(cls, trials: Trials) -> "StudyProperties":
        """Collect the observed outcomes of `trials`."""
        rows, arm_indices, outcomes = trials.codes.seen

        def describe_outcome(observation_index: int, channel_index: int) -> str:
            row = rows[observation_index]
            arm_index = arm_indices[observation_index]
            column = CHANNELS[channel_index]
            if arm_index != trials.codes.arm[row]:
                column = format_seen_column(column, trials.arms[arm_index])
            value = outcomes[observation_index, channel_index]
            return f"Column {column!r} has {value:g} in {trials.origin.describe_row(row)}"

        covariates = trials.codes.covariates
        return cls(
            arms=trials.arms,
            arm_count=min(trials.choice_sets.position_count, trials.choice_sets.slot_count),
            trial_count=int(trials.codes.time.max()) + 1,
            outcomes=outcomes,
            describe_outcome=describe_outcome,
            arm_covariates=[name for name in covariates if covariates[name].ndim == 2],
            trial_covariates=[FORCED, *(name for name in covariates if covariates[name].ndim == 1)],
        )

    @classmethod
    def from_task(cls, task: Task) -> "StudyProperties":
        """Collect representative outcomes of `task`, whose arms are labelled from 1."""
        return cls(
            range(1, task.n_arms + 1),
            task.n_arms,
            task.n_trials,
            task.get_typical_outcomes(),
            lambda *_: "This task has continuous rewards",
        )

    @property
    def shape(self) -> GameShape:
        """The numbers of trials, arms and outcome channels."""
        return GameShape(self.trial_count, self.arm_count, self.outcomes.shape[1])


def bind_rules(learner: Learner[Any], policy: Policy, study: StudyProperties) -> TrialStep:
    """Return the trial step of `learner` and `policy` for `study`.

    Raises
    ------
    ValueError
        If the rules cannot process the outcomes, or their marked arm or a covariate is missing.
    """
    has_losses = study.shape.channel_count == 2
    if isinstance(learner, WinLoss):
        if not has_losses:
            raise ValueError(
                f"{format_rules(learner, policy)} needs losses, and these outcomes have none. "
                "Pass their column to read_trials() as loss=, or pass losses= to the Task."
            )
    elif has_losses and not learner.net:
        learner = WinLoss(learner)
    variant = learner if policy.needs_positive_values else learner.select_linear_variant()
    check_compatibility(variant, policy)
    _check_covariates(learner, policy, study)
    marked_arm_index = _find_marked_arm(learner, study.arms)
    try:
        encoding = OutcomeEncoding.from_outcomes(
            learner, policy.needs_positive_values, study.outcomes
        )
    except UnsupportedOutcomeError as error:
        location = study.describe_outcome(error.observation_index, error.channel_index)
        raise ValueError(f"{location}. For {format_rules(variant, policy)}, {error}.") from None
    return TrialStep(variant, policy, encoding, marked_arm_index)


def _check_covariates(learner: Learner[Any], policy: Policy, study: StudyProperties) -> None:
    """Raise a ValueError if a covariate is missing, or would cancel out of the probabilities."""
    for rule in (learner, policy):
        for name in rule.covariate_names:
            if name not in (*study.arm_covariates, *study.trial_covariates):
                raise ValueError(
                    f"{rule} reads the covariate {name!r}, which this study lacks. Pass it to "
                    f"read_trials() as arm_covariates={{{name!r}: {{arm: column, ...}}}} or "
                    f"trial_covariates=[{name!r}]. To simulate, pass those trials in place of a "
                    "Task."
                )
    for name in policy.covariates:
        if name in study.trial_covariates:
            raise ValueError(
                f"{policy} would add the trial covariate {name!r} to every arm's score, which "
                "changes no choice. For a bias towards one arm, give read_trials() that arm's "
                f"column and 0 for the others: arm_covariates={{{name!r}: {{arm: column, "
                "other_arm: 0}}."
            )


def _find_marked_arm(learner: Learner[Any], arms: Sequence[Hashable]) -> int | None:
    """Return the index of ``learner.marked_arm`` in `arms`, or None if it marks no arm."""
    if learner.marked_arm is None:
        return None
    arm_index = find_arm(arms, learner.marked_arm)
    if arm_index is None:
        raise ValueError(
            f"{learner} names the arm {learner.marked_arm!r}, which is not among "
            f"{format_values(arms)}."
        )
    return arm_index

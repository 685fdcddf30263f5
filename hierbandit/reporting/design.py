"""The sentences of a methods paragraph that describe the study's design."""

from collections.abc import Iterator

import numpy as np

from hierbandit.agents.agent import Agent
from hierbandit.data import Trials
from hierbandit.reporting.phrases import format_count, join_with_and


def describe_data(trials: Trials) -> Iterator[str]:
    """Yield sentences on the subjects, the arms, and the trials that were not scored."""
    subject_noun = "simulated agent" if trials.simulated else "subject"
    subjects = format_count(len(trials.subjects), subject_noun)
    games = format_count(len(trials.games), "game")
    if trials.conditions:
        games += f", in {format_count(len(trials.conditions), 'condition')}"
    yield (
        f"We modelled {trials.codes.scored.sum():,} free choices among {_describe_offers(trials)}, "
        f"made by {subjects} in {games}."
    )
    if trials.codes.context is not None:
        context_count = len(np.unique(trials.codes.context[trials.codes.context >= 0]))
        yield (
            f"Trials belonged to {format_count(context_count, 'context')}, and each context had "
            "its own arms."
        )
    if trials.excluded:
        excluded = format_count(len(trials.excluded), f"further {subject_noun}")
        reason_counts = trials.exclusions.groupby("reason", sort=False).size()
        reasons = "; ".join(f"{reason}: {count}" for reason, count in reason_counts.items())
        yield f"We had excluded {excluded} ({reasons})."
    yield from _describe_trial_types(trials)


def describe_design_inputs(agent: Agent, trials: Trials) -> Iterator[str]:
    """Yield sentences on how the rules of `agent` use the offers, contexts and covariates."""
    codes = trials.codes
    if codes.offered is not None:
        yield "Choice probabilities were normalized over the arms offered on each trial."
    covariate_names = agent.covariate_names
    arm_covariates = [name for name, values in codes.covariates.items() if values.ndim == 2]
    names_by_noun = {
        "arm covariate": [name for name in covariate_names if name in arm_covariates],
        "trial covariate": [name for name in covariate_names if name not in arm_covariates],
    }
    for noun, names in names_by_noun.items():
        if names:
            suffix = "s" if len(names) > 1 else ""
            yield f"The model read the {noun}{suffix} {join_with_and(names)}."
    if agent.policy.side_bias:
        yield f"A positive side bias favoured {_describe_first_position(trials)}."
    if agent.policy.perseveration and codes.context is not None:
        yield "Perseveration referred to the last choice in the same context."


def _describe_offers(trials: Trials) -> str:
    """Return the number of arms that the scored trials offered, as in "2 arms per trial"."""
    codes = trials.codes
    if codes.offered is None:
        return f"{len(trials.arms)} arms"
    offered = codes.offered[codes.scored]
    counts = (offered >= 0).sum(axis=1)
    count_range = " to ".join(map(str, dict.fromkeys([counts.min(), counts.max()])))
    return f"{count_range} arms per trial, out of {len(np.unique(offered[offered >= 0])):,}"


def _describe_trial_types(trials: Trials) -> Iterator[str]:
    codes = trials.codes
    has_choice = codes.arm >= 0
    has_alternative = trials.choice_sets.is_offered.sum(axis=1) > 1
    if missed_count := codes.lengths.sum() - has_choice.sum():
        yield f"Missed trials ({missed_count:,}) were neither scored nor learned from."
    unscored_masks = {
        "Forced trials": has_choice & has_alternative & ~codes.free,
        "Trials that offered one arm": has_choice & ~has_alternative,
        "Other free choices": codes.free & ~codes.scored,
    }
    for name, mask in unscored_masks.items():
        if mask.any():
            yield f"{name} ({mask.sum():,}) were learned from but not scored."
    has_outcome = np.bincount(codes.seen.row, minlength=len(trials)) > 0
    if withheld_count := int((has_choice & ~has_outcome).sum()):
        yield f"No outcome was shown after {format_count(withheld_count, 'choice')}."


def _describe_first_position(trials: Trials) -> str:
    offered = trials.choice_sets.arm[trials.codes.scored, 0]
    first_arms = np.unique(offered[offered >= 0])
    if len(first_arms) == 1:
        return f"the arm {trials.arms[first_arms[0]]}"
    return "the first position of each trial, whichever arm it held"
